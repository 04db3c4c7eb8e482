//! Applies one transaction of the source as one local transaction, together with its status row.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::ledger::Ledger;
use super::router::Router;
use super::workers::{Step, Workers};
use super::{Group, Tuning};
use crate::binlog::event::{HEADER_BYTES, Header, flag, kind};
use crate::binlog::{self, Marker, Position, Query};
use crate::error::{Code, Error, Result};
use crate::mysql::quote_string;
use crate::runtime::{self, Cores};
use crate::schema::Ddl;
use crate::store::{Growth, Lsn};
use crate::syntax;
use crate::txn::system::StatusRow;
use crate::txn::{Catalog, DdlText, Engine, Sealed, Share, Transaction};
use crate::value::Collation;

const FULL_PAUSE: Duration = Duration::from_millis(250);

pub struct Applier {
    engine: Arc<Engine>,
    server_id: u32,
    tuning: Arc<Tuning>,
    ledger: Ledger,
    workers: Workers,
}

/// What a pass over a group's events has found and begun.
struct Pass<'a> {
    router: Router<'a>,
    /// For each of the router's targets, its share of each partition that has had rows.
    shares: Vec<Vec<Option<Share>>>,
    rows: usize,
    /// Whether the tables had room when it began. Its own versions do not count, or an epoch that
    /// fitted on the source could never be applied.
    has_memory: bool,
    ddl: Option<(Ddl, DdlText, u32)>,
}

fn find_marker(group: &Group) -> Result<Option<Marker>> {
    const LATEST_PLACE: usize = 3;
    for event in group.events.iter().take(LATEST_PLACE) {
        if Header::decode(event)?.kind == kind::IGNORABLE {
            return Marker::decode(&event[HEADER_BYTES..]);
        }
    }
    Ok(None)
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

fn parse_ddl(query: &Query, catalog: &Catalog) -> Result<(Ddl, DdlText)> {
    let text =
        |bytes| str::from_utf8(bytes).map_err(|_| Error::unsupported("replicated statements that are not UTF-8"));
    let (sql, database) = (text(query.sql)?, Some(text(query.database)?).filter(|name| !name.is_empty()));
    let collation_of = |name: &str| catalog.database(name).map(|database| database.collation);
    let ddl =
        syntax::parse_ddl(&syntax::strip_versioned_comments(sql), database, collation_of, Collation::Utf8mb4AiCi)?;
    let ddl = ddl.ok_or_else(|| Error::unsupported("statement-based replication"))?;
    Ok((ddl, DdlText { sql: sql.into(), database: database.map(Into::into) }))
}

impl Applier {
    pub fn new(engine: Arc<Engine>, cores: &Cores, server_id: u32, channel: u64, tuning: Arc<Tuning>) -> Self {
        let (ledger, workers) = (Ledger::load(&engine, channel), Workers::start(cores, engine.partitions()));
        Self { engine, server_id, tuning, ledger, workers }
    }

    /// Applies all of a group or nothing. Returns the position in redo from which it is visible.
    ///
    /// Once `stop` is ready, waiting for a lock ends with `Code::INTERRUPTED`, and waiting for disk
    /// space with `Code::DISK_FULL`.
    pub async fn apply(&mut self, group: &Group, stop: impl AsyncFn()) -> Result<Lsn> {
        let engine = self.engine.clone();
        loop {
            let txn = engine.begin_applying();
            let interrupt = txn.interrupter();
            let mut attempt = std::pin::pin!(self.attempt(group, txn));
            let result = tokio::select! {
                biased;
                result = &mut attempt => result,
                () = stop() => {
                    interrupt();
                    attempt.await
                }
            };
            match result.as_ref().map_err(Error::code) {
                // Local DDL replaced a table in between.
                Err(Code::TABLE_CHANGED) => {}
                Err(Code::TABLE_FULL) if !engine.may_free_memory() => return result,
                Err(Code::DISK_FULL | Code::TABLE_FULL) if runtime::timeout(FULL_PAUSE, stop()).await.is_err() => {}
                _ => return result,
            }
        }
    }

    async fn attempt(&mut self, group: &Group, mut txn: Transaction) -> Result<Lsn> {
        let Some(first) = group.events.first() else { return Ok(0) };
        let (source_id, marker) = (Header::decode(first)?.server_id, find_marker(group)?);
        let allow_skip = self.tuning.allow_skip_epoch.load(Relaxed);
        if !marker.as_ref().map_or(Ok(true), |marker| self.ledger.admits(source_id, marker, allow_skip))? {
            return Ok(0);
        }
        let catalog = self.engine.catalog();
        let has_memory = self.engine.has_spare_memory();
        let mut pass =
            Pass { has_memory, router: Router::new(&catalog, source_id), shares: Vec::new(), rows: 0, ddl: None };
        let history = marker.map_or(0, |marker| marker.history);

        let written = async {
            self.read_events(group, &catalog, &mut pass, &mut txn).await?;
            let epoch = marker.map(|marker| marker.epoch).or(pass.router.source_epoch);
            let status = StatusRow {
                server_id: source_id,
                epoch: epoch.unwrap_or_else(|| self.ledger.last_epoch(source_id)),
                log_name: group.end.file.clone(),
                start_pos: group.start,
                end_pos: group.end.offset,
            };
            for (table, image) in self.ledger.rows_for(&catalog, &status, history) {
                pass.router.add_own_row(table, image);
            }
            self.last_rounds(&mut pass, &mut txn).await.map(|()| status)
        };
        let (status, sealed): (Result<StatusRow>, Result<Vec<Sealed>>) = (written.await, self.workers.finish().await);
        let (status, sealed) = (status?, sealed?);
        let lsn = match pass.ddl {
            Some((ddl, text, origin)) => txn.commit_schema_change(ddl, text, origin, sealed).await.map(|()| 0)?,
            None => txn.commit_sealed(&sealed, None).await?,
        };
        self.ledger.record(status, history);
        Ok(lsn)
    }

    async fn read_events<'a>(
        &mut self,
        group: &'a Group,
        catalog: &Catalog,
        pass: &mut Pass<'a>,
        txn: &mut Transaction,
    ) -> Result<()> {
        let batching = self.tuning.allow_batching.load(Relaxed);
        let batch_bytes = if batching { self.tuning.batch_bytes.load(Relaxed) } else { 0 };
        let mut pending_bytes = 0;
        for event in &group.events {
            let (header, body) = (Header::decode(event)?, &event[HEADER_BYTES..]);
            match header.kind {
                kind::GTID | kind::ANONYMOUS_GTID | kind::XID => {}
                kind::TABLE_MAP => pass.router.map_table(body)?,
                // Our own changes have come back round.
                _ if header.server_id == self.server_id => {}
                kind::WRITE_ROWS | kind::UPDATE_ROWS | kind::DELETE_ROWS => {
                    pass.router.add_rows(&header, event)?;
                    pending_bytes += event.len();
                    if pending_bytes >= batch_bytes {
                        let (steps, rows) = pass.take_steps(txn).await?;
                        self.workers.start_round(steps, rows).await?;
                        pending_bytes = 0;
                        runtime::yield_now().await;
                    }
                }
                kind::QUERY => match Query::decode(body)? {
                    Query { sql: b"BEGIN" | b"COMMIT", .. } => {}
                    _ if !std::ptr::eq(event, &group.events[group.events.len() - 1])
                        || !pass.router.targets.is_empty() =>
                    {
                        return Err(Error::unsupported("statement-based replication"));
                    }
                    query => {
                        pass.ddl = Some(parse_ddl(&query, catalog).map(|(ddl, text)| (ddl, text, header.server_id))?)
                    }
                },
                kind::INCIDENT => return Err(incident(body, &group.end)),
                _ if header.flags & flag::IGNORABLE != 0 => {}
                other => return Err(Error::unsupported(format_args!("binlog events of type {other}"))),
            }
        }
        Ok(())
    }

    /// Applies the remaining rows and encodes the redo. Unique keys need only hold once all rows are in.
    async fn last_rounds(&mut self, pass: &mut Pass<'_>, txn: &mut Transaction) -> Result<()> {
        let (mut steps, _) = pass.take_steps(txn).await?;
        for (shares, target) in pass.shares.iter().zip(&pass.router.targets) {
            for share in shares.iter().flatten() {
                // Asked for anew: how status rows are logged depends on all that the transaction wrote.
                steps.push((txn.share(&target.table, share.partition()).await?, Step::Seal));
            }
        }
        self.workers.start_round(steps, pass.rows).await?;

        let tables = pass.shares.iter().zip(&pass.router.targets);
        let unique = tables.filter(|(_, target)| target.table.schema.unique_mask != 0).flat_map(|(shares, _)| shares);
        let checks = unique.flatten().map(|share| (share.clone(), Step::CheckUnique)).collect();
        self.workers.start_round(checks, pass.rows).await
    }
}

impl Pass<'_> {
    /// The rows routed since the last call, as steps for the workers, and their number.
    async fn take_steps(&mut self, txn: &mut Transaction) -> Result<(Vec<(Share, Step)>, usize)> {
        let (mut steps, mut rows) = (Vec::new(), 0);
        self.shares.resize_with(self.router.targets.len(), Vec::new);
        for (target, shares) in self.router.targets.iter_mut().zip(&mut self.shares) {
            shares.resize(target.batches.len(), None);
            for (partition, batch) in target.batches.iter_mut().enumerate().filter(|(_, batch)| !batch.is_empty()) {
                let share = match &shares[partition] {
                    Some(share) => share,
                    None => shares[partition].insert(txn.share(&target.table, partition).await?),
                };
                if !self.has_memory && !batch.only_deletes() {
                    target.table.check_memory(Growth::Passing)?;
                }
                rows += batch.len();
                steps.push((share.clone(), Step::Apply(std::mem::take(batch))));
            }
        }
        self.rows += rows;
        Ok((steps, rows))
    }
}
