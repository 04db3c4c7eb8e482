//! One pass over a transaction's events, which deals its rows to the workers a round at a time.

use std::sync::atomic::Ordering::Relaxed;

use super::router::Router;
use super::statement::parse_ddl;
use super::workers::{Step, Workers};
use super::{Group, Tuning};
use crate::binlog::event::{HEADER_BYTES, Header, flag, kind};
use crate::binlog::{self, Notes, Position, Query};
use crate::error::{Code, Error, Result};
use crate::mysql::quote_string;
use crate::runtime;
use crate::schema::Ddl;
use crate::store::{Growth, Judge};
use crate::txn::{Catalog, DdlText, Transaction};

pub(super) struct Pass<'a> {
    pub router: Router<'a>,
    pub workers: &'a mut Workers,
    pub judge: Judge,
    /// Whether the tables had room when it began. Its own versions do not count, or an epoch that
    /// fitted on the source could never be applied.
    pub has_memory: bool,
    pub rows: usize,
    /// With its origin.
    pub ddl: Option<(Ddl, DdlText, u32)>,
}

/// The source's binlog lacks changes. `after` is where the incident ends.
fn incident(body: &[u8], after: &Position) -> Error {
    let message = format!(
        "The incident LOST_EVENTS occurred on the source. Message: {}. Restore this replica from a new backup of the \
         source, or accept the loss with: STOP REPLICA; CHANGE REPLICATION SOURCE TO SOURCE_LOG_FILE={}, \
         SOURCE_LOG_POS={}; SET GLOBAL ndb_applier_allow_skip_epoch=ON; START REPLICA",
        binlog::decode_incident(body),
        quote_string(&after.file),
        after.offset
    );
    Error::new(Code::REPLICA_INCIDENT, message)
}

impl<'a> Pass<'a> {
    /// Events under one of `dropped_ids` have come back round.
    pub async fn read_events(
        &mut self,
        group: &'a Group,
        catalog: &Catalog,
        tuning: &Tuning,
        dropped_ids: &[u32],
        txn: &mut Transaction,
    ) -> Result<()> {
        let batch_bytes = if tuning.allow_batching.load(Relaxed) { tuning.batch_bytes.load(Relaxed) } else { 0 };
        let mut pending_bytes = 0;
        for event in &group.events {
            let header = Header::decode(event)?;
            let hidden = binlog::unhide(&event[HEADER_BYTES..]).filter(|_| header.kind == kind::IGNORABLE);
            let (event_kind, body_at) =
                hidden.map_or((header.kind, HEADER_BYTES), |(kind, at)| (kind, HEADER_BYTES + at));
            let body = &event[body_at..];
            match event_kind {
                kind::GTID | kind::ANONYMOUS_GTID | kind::XID => {}
                kind::TABLE_MAP => self.router.map_table(body)?,
                _ if dropped_ids.contains(&header.server_id) => {}
                kind::WRITE_ROWS | kind::UPDATE_ROWS | kind::DELETE_ROWS => {
                    self.router.add_rows(event_kind, header.server_id, event, body_at)?;
                    pending_bytes += event.len();
                    if pending_bytes >= batch_bytes {
                        self.start_round(txn).await?;
                        pending_bytes = 0;
                        runtime::yield_now().await;
                    }
                }
                kind::QUERY => match Query::decode(body)? {
                    Query { sql: b"BEGIN" | b"COMMIT", .. } => {}
                    // Accounts belong to each server.
                    Query { sql, .. } if crate::syntax::changes_accounts(sql) => {}
                    _ if !std::ptr::eq(event, &group.events[group.events.len() - 1])
                        || !self.router.targets.is_empty() =>
                    {
                        return Err(Error::unsupported("statement-based replication"));
                    }
                    query => {
                        let (ddl, text) = parse_ddl(&query, Query::settings(body, header.timestamp)?, catalog)?;
                        self.ddl = Some((ddl, text, header.server_id));
                    }
                },
                kind::INCIDENT => return Err(incident(body, &group.end)),
                kind::IGNORABLE => Notes::decode(body)?.into_iter().for_each(|notes| self.router.notes = notes),
                _ if header.flags & flag::IGNORABLE != 0 && hidden.is_none() => {}
                other => return Err(Error::unsupported(format_args!("binlog events of type {other}"))),
            }
        }
        Ok(())
    }

    /// Gives the workers the rows that were routed since the last round.
    pub async fn start_round(&mut self, txn: &mut Transaction) -> Result<()> {
        let (mut steps, mut rows) = (Vec::new(), 0);
        for target in &mut self.router.targets {
            for (partition, batch) in target.batches.take() {
                if !self.has_memory && !batch.only_deletes() {
                    target.table.check_memory(Growth::Passing)?;
                }
                rows += batch.len();
                let (handling, judge) = (target.handling.clone(), target.handling.judge(&target.table, &self.judge));
                steps.push((txn.share(&target.table, partition).await?, Step::Apply(batch, handling, judge)));
            }
        }
        self.rows += rows;
        self.workers.start_round(steps, rows).await
    }
}
