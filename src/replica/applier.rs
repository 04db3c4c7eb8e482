//! Applies one transaction of the source as one local transaction, together with its status row.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use smallvec::SmallVec;

use super::ledger::Ledger;
use super::pass::Pass;
use super::router::{Memory, Router};
use super::workers::{Step, Workers};
use super::{ApplyRules, Group, Tuning};
use crate::binlog::event::Header;
use crate::binlog::{self, Position};
use crate::conflict::{Journal, JournalEntries, Settlement, Stream};
use crate::epoch::{Epoch, Original};
use crate::error::{Code, Error, Result};
use crate::runtime::{self, Cores};
use crate::stamp::Time;
use crate::store::Lsn;
use crate::txn::system::{self, StatusRow};
use crate::txn::{Engine, Issuer, Transaction};

const FULL_PAUSE: Duration = Duration::from_millis(250);

pub struct Applier {
    engine: Arc<Engine>,
    /// IGNORE_SERVER_IDS.
    ignored_ids: Vec<u32>,
    is_replaying: bool,
    tuning: Arc<Tuning>,
    ledger: Ledger,
    journal: Journal,
    rules: ApplyRules,
    memory: Memory,
    workers: Workers,
}

/// Changes under these ids have come back round. A node may return under a new one while the applier runs.
fn dropped_ids(engine: &Engine, ignored_ids: &[u32]) -> SmallVec<[u32; 8]> {
    engine.own_server_ids().iter().chain(ignored_ids).copied().collect()
}

/// Stores the status rows that came from beyond the source. Returns the highest epoch among them that is this
/// cluster's, and the highest under any of `dropped_ids`.
fn take_status_rows(
    engine: &Arc<Engine>,
    router: &mut Router,
    is_source: impl Fn(u32) -> bool,
    dropped_ids: &[u32],
) -> Result<[Epoch; 2]> {
    let (table, mut highest) = (engine.catalog().system_table(system::APPLY_STATUS), [Epoch::NONE; 2]);
    for (origin, status) in std::mem::take(&mut router.status_rows) {
        let is_own = engine.is_own_server(status.server_id);
        if is_source(status.server_id) || (is_own && !binlog::is_own_epoch(engine, &status)) {
            continue;
        }
        if dropped_ids.contains(&status.server_id) && status.epoch <= engine.open_epoch() {
            highest[usize::from(!is_own)..].iter_mut().for_each(|epoch| *epoch = status.epoch.max(*epoch));
        }
        router.add_own_row(system::APPLY_STATUS, status.encode(table.layout()), origin)?;
    }
    Ok(highest)
}

/// Once all rows are routed: applies the rest, and settles their conflicts. Unique keys need only hold then.
async fn settle(
    engine: &Engine,
    pass: &mut Pass<'_>,
    txn: &mut Transaction,
    source: (u32, Epoch),
    journal: &Journal,
    skips_duplicates: bool,
) -> Result<JournalEntries> {
    pass.start_round(txn).await?;
    let applied = pass.workers.finish().await?.applied;
    let unique: Vec<_> = txn.shares().filter(|share| share.table().schema.unique_mask != 0).collect();
    let mut settlement = Settlement::new(engine, txn, source, &mut pass.router.counts, journal);
    settlement.settle(&applied).await?;
    pass.workers.start_round(unique.into_iter().map(|share| (share, Step::FindSuspects)).collect(), pass.rows).await?;
    let mut is_hopeless = false;
    for (id, key) in pass.workers.finish().await?.suspects {
        let target = pass.router.targets.iter().find(|target| target.table.schema.id == id).expect("it had rows");
        let skips = skips_duplicates && !target.table.layout().has_hidden_key();
        match settlement.settle_unique(&target.table, &target.handling, key.clone()).await {
            Err(error) if skips && error.code() == Code::DUPLICATE_ENTRY => {
                let is_new = pass.router.duplicates.entry(id).or_default().insert(key);
                if is_new {
                    pass.rules.tolerate(error)?
                } else {
                    return Err(error);
                }
                is_hopeless = true;
            }
            settled => settled?,
        }
    }
    if is_hopeless {
        return Err(Error::new(Code::TABLE_CHANGED, "The transaction must be applied without some of its rows"));
    }
    settlement.finish().await
}

impl Applier {
    pub fn new(engine: Arc<Engine>, cores: &Cores, channel: u64, ignored_ids: &[u32], tuning: Arc<Tuning>) -> Self {
        let (ledger, workers) = (Ledger::load(&engine, channel), Workers::start(cores, engine.partitions()));
        let (dropped_ids, journal) = (dropped_ids(&engine, ignored_ids), Journal::load(&engine));
        let acknowledged =
            dropped_ids.iter().map(|&id| ledger.last_epoch(id)).filter(|&epoch| epoch <= engine.open_epoch());
        tuning.conflicts.lock().start(acknowledged.max().unwrap_or_default());
        let (rules, memory) = (tuning.rules.lock().clone(), Memory::default());
        Self {
            engine,
            ignored_ids: ignored_ids.into(),
            is_replaying: false,
            tuning,
            ledger,
            journal,
            rules,
            memory,
            workers,
        }
    }

    /// For the binlog of the data's own past: it judges nothing.
    pub fn replaying(self) -> Self {
        Self { is_replaying: true, rules: ApplyRules::default(), ..self }
    }

    /// Where the status row says that the channel stands.
    pub(super) fn position(&self) -> Option<Position> {
        self.ledger.place().unwrap_or_default().map(|place| place.position)
    }

    /// The last epoch of the source, once this channel has applied one.
    pub(super) fn last_epoch(&self) -> Option<Epoch> {
        let place = self.ledger.place().ok()??;
        Some(place.epoch.map_or(self.ledger.last_epoch(place.server_id), |last| last.epoch))
    }

    /// Applies all of a group or nothing. Returns the position in redo from which it is visible.
    ///
    /// Once `stop` is ready, waiting for a lock ends with `Code::INTERRUPTED`, and waiting for disk
    /// space with `Code::DISK_FULL`.
    pub async fn apply(&mut self, group: &Group, stop: impl AsyncFn()) -> Result<Lsn> {
        self.commit(group, false, stop).await
    }

    /// Commits only the position after a group, and its epoch.
    pub async fn skip(&mut self, group: &Group, stop: impl AsyncFn()) -> Result<Lsn> {
        self.commit(group, true, stop).await
    }

    async fn commit(&mut self, group: &Group, mut skips: bool, stop: impl AsyncFn()) -> Result<Lsn> {
        let engine = self.engine.clone();
        self.memory.duplicates.clear();
        loop {
            let txn = engine.begin_applying();
            let interrupt = txn.interrupter();
            let mut attempt = std::pin::pin!(self.attempt(group, &mut skips, txn));
            let result = tokio::select! {
                biased;
                result = &mut attempt => result,
                () = stop() => {
                    interrupt();
                    attempt.await
                }
            };
            match result.as_ref().map_err(Error::code) {
                // Local DDL replaced a table in between, or the attempt has prepared the next one.
                Err(Code::TABLE_CHANGED) => {}
                Err(Code::TABLE_FULL) if !engine.may_free_memory() => return result,
                Err(Code::DISK_FULL | Code::TABLE_FULL) if runtime::timeout(FULL_PAUSE, stop()).await.is_err() => {}
                _ => return result,
            }
        }
    }

    async fn attempt(&mut self, group: &Group, skips: &mut bool, mut txn: Transaction) -> Result<Lsn> {
        let Some(first) = group.events.first() else { return Ok(0) };
        let (marker, marker_body) = group.marker()?.unzip();
        // MySQL passes on another server's transaction under that server's id, GTID event and all.
        let is_ours = marker.is_some() || group.source_id == 0;
        let source_id = if is_ours { Header::decode(first)?.server_id } else { group.source_id };
        let allow_skip = self.tuning.allow_skip_epoch.load(Relaxed);
        if !marker.as_ref().map_or(Ok(true), |marker| self.ledger.admits(source_id, marker, allow_skip))? {
            return Ok(0);
        }
        let lost = group.lost_epochs();
        // Another server of that history has sent what this one lost.
        if lost.is_some_and(|lost| self.ledger.covers(lost)) {
            return Ok(0);
        }
        let (engine, monitor, told) = (&self.engine, *self.tuning.conflicts.lock(), marker.unwrap_or_default());
        let stream = match (self.is_replaying, told.clock) {
            (true, _) => Stream::Replayed,
            (false, 0) => Stream::Unstamped,
            (false, _) => Stream::Stamped,
        };
        engine.observe_time(told.clock);
        let catalog = self.memory.handlings.update(engine, monitor.role, stream);
        let mut pass = Pass {
            engine,
            rules: &self.rules,
            judge: self.memory.handlings.judge(engine.server_id, monitor.max_replicated_epoch.unwrap_or_default()),
            router: Router::new(
                engine,
                (&catalog, &self.rules),
                &mut self.memory,
                marker_body.filter(|_| told.clock != 0),
            ),
            workers: &mut self.workers,
            has_memory: engine.has_spare_memory(),
            is_foreign: marker.is_none(),
            rows: 0,
            ddl: None,
        };

        // A GAP has no marker, and is part of the history that it interrupts.
        let history = match (group.gap(), self.ledger.history(source_id)) {
            (None, _) => told.history,
            (Some(_), 0) => lost.map_or(0, |lost| lost.history),
            (Some(_), known) => known,
        };
        let last_lost = lost.map(|lost| lost.epoch);
        let skips_duplicates = self.rules.skips(Code::DUPLICATE_ENTRY) && group.transactions() == 1;
        // What a restore has logged is old news to a server that has the original.
        let is_known =
            |original: Original| Result::Ok(original.history == engine.history() || self.ledger.has(original)?);
        let is_known = told.original.map_or(Ok(false), is_known)?;
        let dropped_ids = dropped_ids(engine, &self.ignored_ids);
        let written = async {
            if !*skips && !is_known {
                pass.read_events(group, &catalog, &self.tuning, &dropped_ids, &mut txn).await?;
            }
            if let Some((ddl, _, origin)) = &pass.ddl
                && pass.router.take_truncate(ddl, &catalog, *origin, told.truncated).await?
            {
                pass.ddl = None;
            }
            let own_row = pass.router.status_rows.iter().find(|(_, status)| status.server_id == source_id);
            let epoch = marker.map(|marker| marker.epoch).or(last_lost).or(own_row.map(|(_, status)| status.epoch));
            let is_source = |id| id == source_id || (history != 0 && self.ledger.history(id) == history);
            let acknowledged = take_status_rows(engine, &mut pass.router, is_source, &dropped_ids)?;
            let status = StatusRow {
                server_id: source_id,
                epoch: epoch.unwrap_or_else(|| self.ledger.last_epoch(source_id)),
                log_name: group.end.file.clone(),
                start_pos: group.start,
                end_pos: group.end.offset,
            };
            for (table, image) in self.ledger.rows_for(&catalog, &status, history) {
                pass.router.add_own_row(table, image, 0)?;
            }
            let source = (source_id, epoch.unwrap_or_default());
            let entries = settle(engine, &mut pass, &mut txn, source, &self.journal, skips_duplicates).await?;
            pass.workers.start_round(txn.shares().map(|share| (share, Step::Seal)).collect(), pass.rows).await?;
            Result::Ok((status, acknowledged, entries))
        };
        let (written, output) = (written.await, pass.workers.finish().await);
        let ((status, [own_epoch, replicated_epoch], entries), sealed) = (written?, output?.sealed);
        // A stream without stamps is applied in order, so it needs no tombstones.
        txn.raise_horizon(if told.clock == 0 && history == 0 { Time::MAX } else { told.horizon }, own_epoch);
        let (lsn, epoch) = match pass.ddl {
            Some((ddl, text, origin)) => {
                let numbered = marker_body.and_then(binlog::numbered_rows);
                let issuer = Issuer { origin, stamp: told.truncated, numbered };
                if let Err(error) = txn.commit_schema_change(&ddl, text, issuer, sealed).await {
                    self.rules.tolerate(error)?;
                    *skips = true;
                    return Err(Error::new(Code::TABLE_CHANGED, "The statement must be skipped"));
                }
                (0, engine.open_epoch())
            }
            None => (txn.commit_sealed(&sealed, None).await?, txn.epoch()),
        };
        self.tuning.conflicts.lock().add(&pass.router.counts, epoch, replicated_epoch);
        self.ledger.record(status, history);
        self.journal.record(entries);
        Ok(lsn)
    }
}
