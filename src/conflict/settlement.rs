//! What follows from an epoch's verdicts: counts, rejected transactions, refreshes and records.
//!
//! NDB applies an epoch up to three times to reject a transaction. Here the epoch's locks are kept, and the
//! refresh that each rejected row needs anyway is also what takes its changes back.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use hashbrown::{HashMap, HashSet};

use super::function::Function;
use super::journal::{Entries, Loss};
use super::{Counter, Counts, Handling, Journal, rejection};
use crate::epoch::Epoch;
use crate::error::Result;
use crate::runtime;
use crate::schema::TableId;
use crate::stamp::{Marks, Provenance, Stamp};
use crate::store::{Batch, Batches, Cause, Findings, Images, Incoming, Judge, Operation, Source, Table, Verdict};
use crate::txn::{Claimed, Engine, Share, Transaction, system};

const ROWS_PER_TURN: usize = 2048;

/// A batch that has been applied, if it has verdicts or may have to be taken back.
pub struct Applied {
    pub share: Share,
    pub handling: Arc<Handling>,
    pub batch: Batch,
    pub findings: Findings,
}

/// A change that has lost.
struct Case<'a> {
    applied: &'a Applied,
    at: usize,
    cause: Cause,
    winner: Option<Stamp>,
    needs_refresh: bool,
}

pub struct Settlement<'a> {
    pub(super) engine: &'a Engine,
    pub(super) txn: &'a mut Transaction,
    /// The direct source's id and epoch.
    source: (u32, Epoch),
    counts: &'a mut Counts,
    journal: &'a Journal,
    entries: Entries,
    /// Rows for exceptions tables and the journal.
    records: BTreeMap<TableId, Batches>,
    key: Vec<u8>,
}

fn is_delete_delete(change: &Incoming, cause: Cause) -> bool {
    change.operation == Operation::Delete && cause == Cause::RowDoesNotExist
}

impl Applied {
    /// Each direct conflict with a function, and whether it rejects its whole transaction.
    fn conflicts(&self) -> impl Iterator<Item = (Function, Incoming<'_>, Cause, bool)> {
        self.findings.verdicts.iter().filter_map(|&(at, verdict, _)| {
            let (function, Verdict::Reject(cause)) = (self.handling.detects?, verdict) else { return None };
            let change = self.batch.get(at);
            let is_harmless = function == Function::EpochTrans && is_delete_delete(&change, cause);
            Some((function, change, cause, function.is_transactional() && !is_harmless))
        })
    }
}

impl<'a> Settlement<'a> {
    pub fn new(
        engine: &'a Engine,
        txn: &'a mut Transaction,
        source: (u32, Epoch),
        counts: &'a mut Counts,
        journal: &'a Journal,
    ) -> Self {
        Self {
            engine,
            txn,
            source,
            counts,
            journal,
            entries: Entries::default(),
            records: BTreeMap::new(),
            key: Vec::new(),
        }
    }

    /// Each partition's batches must be in the order in which they were applied.
    pub async fn settle(&mut self, applied: &[Applied]) -> Result<()> {
        let rejected = self.count(applied);
        let cases = self.find_cases(applied, &rejected);
        self.refresh(&cases).await?;
        for (done, case) in cases.iter().enumerate() {
            self.record(case)?;
            if (done + 1) % ROWS_PER_TURN == 0 {
                runtime::yield_now().await;
            }
        }
        Ok(())
    }

    /// Counts the direct conflicts, and returns the transactions to reject.
    fn count(&mut self, applied: &[Applied]) -> HashSet<u64> {
        let (conflicts, counts, mut rejected) =
            (|| applied.iter().flat_map(Applied::conflicts), &mut *self.counts, HashSet::new());
        for (_, change, ..) in conflicts().filter(|&(.., rejects)| rejects) {
            counts[Counter::TransRowConflicts] += 1;
            rejected.insert(change.source.transaction);
        }
        if !rejected.is_empty() {
            rejection::add_dependents(applied, &mut rejected);
            counts[Counter::TransRejects] += rejected.len() as u64;
            counts[Counter::TransDetectIterations] += 1;
            counts[Counter::TransConflictCommits] += 1;
        }
        for (function, change, cause, _) in conflicts() {
            // NDB meets these in two of its passes, and counts them in both.
            let times = 1 + u64::from(!rejected.is_empty() && !rejected.contains(&change.source.transaction));
            counts[Counter::Conflicts(function)] += times;
            counts[Counter::DeleteDeletes] +=
                times * u64::from(function.uses_epochs() && is_delete_delete(&change, cause));
        }
        rejected
    }

    /// In the order of the stream, as far as that is kept between partitions.
    fn find_cases<'b>(&mut self, applied: &'b [Applied], rejected: &HashSet<u64>) -> Vec<Case<'b>> {
        let mut cases = Vec::new();
        for applied in applied {
            let Applied { batch, findings, handling, .. } = applied;
            let is_rejected = |at: usize| !findings.undo_counts.is_empty() && rejected.contains(&batch.touch(at).1);
            // Between two primaries, answering a refresh with a refresh would never end.
            let mut refused_refreshes = HashSet::new();
            for &(at, verdict, row_stamp) in &findings.verdicts {
                let change = batch.get(at);
                let is_refresh = change.source.marks.has(Marks::REFRESH);
                match verdict {
                    Verdict::Discard => self.counts[Counter::ReflectedDiscarded] += 1,
                    Verdict::Reject(_) if is_rejected(at) && is_refresh => drop(refused_refreshes.insert(at)),
                    _ if is_rejected(at) => {}
                    // A read has changed nothing that could be lost.
                    _ if handling.is_latest_wins && change.source.marks.has(Marks::READ) => {}
                    Verdict::Reject(cause) | Verdict::Report(cause) => {
                        let needs_refresh = handling.refreshes() && !is_refresh && !is_delete_delete(&change, cause);
                        cases.push(Case { applied, at, cause, winner: Some(row_stamp), needs_refresh });
                    }
                    Verdict::Apply | Verdict::Skip => {}
                }
            }
            for at in (0..if rejected.is_empty() { 0 } else { batch.len() }).filter(|&at| is_rejected(at)) {
                self.counts[Counter::TransRowRejects] += 1;
                let needs_refresh = !refused_refreshes.contains(&at);
                cases.push(Case { applied, at, cause: Cause::TransInConflict, winner: None, needs_refresh });
            }
        }
        cases.sort_by_key(|case| (case.applied.batch.get(case.at).source.ordinal, case.at));
        cases
    }

    /// Logs each row as it stands without the rejected transactions, stamped above what was rejected.
    async fn refresh(&mut self, cases: &[Case<'_>]) -> Result<()> {
        let (mut rows, mut position_of) = (Vec::new(), HashMap::new());
        for case in cases.iter().filter(|case| case.needs_refresh) {
            let (share, change) = (&case.applied.share, case.applied.batch.get(case.at));
            let position = *position_of.entry((share.table().schema.id, change.key.bytes)).or_insert_with(|| {
                rows.push((share, change, u32::MAX));
                rows.len() - 1
            });
            let (_, first, undo_count) = &mut rows[position];
            first.stamp = first.stamp.max(change.stamp);
            if case.cause == Cause::TransInConflict {
                *undo_count = case.applied.findings.undo_counts[case.at].min(*undo_count);
            }
        }
        let mut image = Vec::new();
        for (done, (share, change, undo_count)) in rows.into_iter().enumerate() {
            let refresh = |Claimed { fragment, writer, row }: Claimed| {
                let stamp = fragment.stamp_of(change.key, row).max(change.stamp).just_above(self.engine.server_id);
                let by = Provenance { origin: 0, marks: Marks::REFRESH, stamp };
                match row.and_then(|id| fragment.image_without(writer, id, |position, _| position >= undo_count)) {
                    Some(kept) => {
                        kept.clone_into(&mut image);
                        fragment.put(writer, change.key, row, &image, by);
                    }
                    None => fragment.remove(writer, change.key, row, change.image(), by),
                }
            };
            share.with_row(change.key, refresh).await?;
            if (done + 1) % ROWS_PER_TURN == 0 {
                runtime::yield_now().await;
            }
        }
        Ok(())
    }

    fn record(&mut self, case: &Case) -> Result<()> {
        let Case { applied, cause, winner, .. } = *case;
        let (base, change) = (applied.share.table(), applied.batch.get(case.at));
        let Some(exceptions) = applied.handling.rule.exceptions.as_ref() else {
            self.journal(Loss { table: &base.schema, change, cause, winner });
            return Ok(());
        };
        let (count, mut image) = (base.exceptions.fetch_add(1, Relaxed).wrapping_add(1), Vec::new());
        // The key must be new after a restart too, when the count begins again.
        let epoch = if self.source.1 == Epoch::NONE { self.engine.open_epoch() } else { self.source.1 };
        let fixed = [self.engine.server_id.into(), self.source.0.into(), epoch.0, count.into()];
        exceptions.row(fixed, &base.schema, &change, cause, &mut image)?;
        self.add_record(&exceptions.table, Operation::Write, image);
        Ok(())
    }

    pub(super) fn journal(&mut self, loss: Loss) {
        let table = self.engine.catalog().system_table(system::CONFLICTS);
        self.counts[Counter::Journaled] += 1;
        self.journal.add(&mut self.entries, &table.schema, self.source, loss);
    }

    /// `bytes` are the image to write, or the key to delete.
    fn add_record(&mut self, table: &Arc<Table>, operation: Operation, bytes: Vec<u8>) {
        let batches = self.records.entry(table.schema.id).or_insert_with(|| Batches::new(table));
        let source = Source { buffer: bytes.into(), ..Source::default() };
        let (key, after) = match operation {
            Operation::Delete => (&source.buffer[..], 0..0),
            _ => (table.schema.primary_key_of(&source.buffer, &mut self.key), 0..source.buffer.len()),
        };
        batches.push(operation, key, &source, Images { before: 0..0, after }, Stamp::PENDING);
    }

    /// Writes the records. Returns what the journal must be told once they have committed.
    pub async fn finish(mut self) -> Result<Entries> {
        let (entries, table) =
            (std::mem::take(&mut self.entries), self.engine.catalog().system_table(system::CONFLICTS));
        for id in self.journal.evicted_ids(&entries) {
            let mut key = Vec::new();
            table.primary_key().append_part(0, Some(&id.to_le_bytes()), &mut key);
            self.add_record(&table, Operation::Delete, key);
        }
        entries.added.iter().for_each(|(_, image)| self.add_record(&table, Operation::Write, image.clone()));
        for batches in self.records.values_mut() {
            for (partition, batch) in batches.take() {
                self.txn.share(&batches.table, partition).await?.apply(&batch, &Judge::default()).await?;
            }
        }
        Ok(entries)
    }
}
