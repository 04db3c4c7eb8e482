//! One pass over a transaction's events, which deals its rows to the workers a round at a time.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::router::Router;
use super::statement::{Statement, read_statement};
use super::workers::{Step, Workers};
use super::{ApplyRules, Group, Tuning};
use crate::binlog::event::{HEADER_BYTES, Header, flag, kind};
use crate::binlog::{self, Notes, Query};
use crate::error::{Code, Error, Result};
use crate::runtime;
use crate::schema::Ddl;
use crate::store::{Growth, Judge};
use crate::txn::{Catalog, DdlText, Engine, Issuer, Transaction};

pub(super) struct Pass<'a> {
    pub engine: &'a Arc<Engine>,
    pub rules: &'a ApplyRules,
    pub router: Router<'a>,
    pub workers: &'a mut Workers,
    pub judge: Judge,
    /// Whether the tables had room when it began. Its own versions do not count, or an epoch that
    /// fitted on the source could never be applied.
    pub has_memory: bool,
    /// The source is not Epochline.
    pub is_foreign: bool,
    pub rows: usize,
    /// With its origin.
    pub ddl: Option<(Ddl, DdlText, u32)>,
}

/// The source's binlog lacks changes.
fn incident(body: &[u8]) -> Error {
    let message = format!(
        "The incident LOST_EVENTS occurred on the source. Message: {}. Restore this replica from a new backup of the \
         source, or accept the loss with: SET GLOBAL sql_replica_skip_counter=1; START REPLICA",
        binlog::decode_incident(body),
    );
    Error::new(Code::REPLICA_INCIDENT, message)
}

fn statement_based() -> Error {
    Error::unsupported("statement-based replication; set binlog_format=ROW on the source")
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
        self.router.lacks_xid =
            group.events.last().is_some_and(|it| Header::decode(it).is_ok_and(|it| it.kind != kind::XID));
        for event in &group.events {
            let header = Header::decode(event)?;
            let hidden = binlog::unhide(&event[HEADER_BYTES..]).filter(|_| header.kind == kind::IGNORABLE);
            let (event_kind, body_at) =
                hidden.map_or((header.kind, HEADER_BYTES), |(kind, at)| (kind, HEADER_BYTES + at));
            let body = &event[body_at..];
            match event_kind {
                kind::GTID | kind::ANONYMOUS_GTID | kind::TAGGED_GTID | kind::XID => {}
                kind::TABLE_MAP => self.router.map_table(body)?,
                _ if dropped_ids.contains(&header.server_id) => {}
                kind::WRITE_ROWS | kind::UPDATE_ROWS | kind::DELETE_ROWS | kind::PARTIAL_UPDATE_ROWS => {
                    if let Some(dependents) = self.router.add_rows(event_kind, header.server_id, event, body_at)? {
                        self.add_dependents(dependents, txn).await?;
                    }
                    pending_bytes += event.len();
                    if pending_bytes >= batch_bytes {
                        self.start_round(txn).await?;
                        pending_bytes = 0;
                        runtime::yield_now().await;
                    }
                }
                kind::QUERY if matches!(Query::decode(body)?.sql, b"BEGIN" | b"COMMIT") => {}
                kind::QUERY => {
                    let is_alone = group.events.last().is_some_and(|last| std::ptr::eq(event, last))
                        && self.router.targets.is_empty();
                    let taken = self.take_statement(&header, body, catalog, is_alone).await;
                    taken.or_else(|error| self.rules.tolerate(error))?;
                }
                kind::INCIDENT => self.rules.tolerate(incident(body))?,
                // The statement that follows is refused, unless it is filtered out.
                other if kind::STATEMENT_CONTEXT.contains(&other) => {}
                kind::IGNORABLE => Notes::decode(body)?.into_iter().for_each(|notes| self.router.notes = notes),
                _ if header.flags & flag::IGNORABLE != 0 && hidden.is_none() => {}
                other => return Err(Error::unsupported(format_args!("binlog events of type {other}"))),
            }
        }
        Ok(())
    }

    async fn take_statement(&mut self, header: &Header, body: &[u8], catalog: &Catalog, is_alone: bool) -> Result<()> {
        match read_statement((body, header.timestamp), self.is_foreign, catalog, &self.rules.filters)? {
            Statement::Skipped => {}
            Statement::Ddl(ddl, text) if is_alone => self.ddl = Some((ddl, text, header.server_id)),
            // The table comes first, in a commit of its own. Should its rows fail, the next attempt finds it there.
            Statement::CreateForRows(ddl, text) => {
                let issuer = Issuer { origin: header.server_id, ..Issuer::default() };
                self.engine.begin_applying().commit_schema_change(&ddl, text, issuer, Vec::new()).await?;
                return Err(Error::new(Code::TABLE_CHANGED, "The transaction has made a table"));
            }
            Statement::Ddl(..) | Statement::Other => return Err(statement_based()),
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
