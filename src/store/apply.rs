//! Judges and applies a batch, with the cache misses of its rows overlapped.

use std::ops::Range;
use std::sync::Arc;

use super::program::Facts;
use super::{Batch, Blocker, Fragment, Incoming, Operation, Program, RowId, Verdict, WriterId};
use crate::epoch::Epoch;
use crate::stamp::{ADOPTED, Marks, Provenance, Stamp};

/// Rows whose buckets, slots and images are requested together, one step at a time.
const WAVE_ROWS: usize = 32;

/// How a batch is to be applied. By default every change is, exactly as it comes.
#[derive(Clone, Default)]
pub struct Judge {
    pub program: Arc<Program>,
    pub max_replicated_epoch: Epoch,
    /// Logs what it accepts as its own, marked as reflected.
    pub reflects: bool,
    /// Asks for [`Findings::undo_counts`].
    pub may_revert: bool,
    /// With this server id, an accepted change that is older than its row is stamped anew. So a row's stamps
    /// never fall, and a replica that has only the default rule follows whatever was decided here.
    pub restamps_as: Option<u32>,
}

/// What applying a batch found.
#[derive(Default)]
pub struct Findings {
    /// For each change that was not simply applied or skipped: its position, the verdict and the row's stamp.
    pub verdicts: Vec<(usize, Verdict, Stamp)>,
    /// For each change, how many undo records the writer had before it.
    pub undo_counts: Vec<u32>,
    pub(super) auto_increment: u64,
}

impl Fragment {
    /// Applies the changes in `range`, moving its start past each, until one meets a locked row.
    pub(super) fn apply(
        &mut self,
        writer: WriterId,
        (batch, judge): (&Batch, &Judge),
        range: &mut Range<usize>,
        findings: &mut Findings,
    ) -> Result<(), Blocker> {
        self.versions[writer].undos.reserve(batch.len() - range.start);
        while range.start < range.end {
            let wave = range.start..range.end.min(range.start + WAVE_ROWS);
            self.prefetch(batch, wave.clone());
            for at in wave {
                let change = batch.get(at);
                let row = self.find(change.key);
                self.claim(writer, change.key, row)?;
                if judge.may_revert {
                    findings.undo_counts.push(self.undo_count(writer) as u32);
                }
                let row_stamp = self.stamp_of(change.key, row);
                let verdict = match change.source.marks.has(Marks::REPAIR) {
                    false => judge.program.run(change.operation, &self.facts(&change, row, row_stamp, judge)),
                    true => self.repair(writer, &change, row, row_stamp, findings),
                };
                if matches!(verdict, Verdict::Apply | Verdict::Report(_)) {
                    self.carry_out(writer, &change, row, judge.provenance(&change, row_stamp), findings);
                }
                if !matches!(verdict, Verdict::Apply | Verdict::Skip) {
                    findings.verdicts.push((at, verdict, row_stamp));
                }
                range.start += 1;
            }
        }
        Ok(())
    }

    /// Applies a repair unless the row has been written since, and passes it on as one. Nothing is left to do.
    #[cold]
    fn repair(
        &mut self,
        writer: WriterId,
        change: &Incoming,
        row: Option<RowId>,
        row_stamp: Stamp,
        findings: &mut Findings,
    ) -> Verdict {
        let wanted = (change.operation != Operation::Delete).then_some(change.after);
        let marks = match row.and_then(|id| self.newest(id)).map(|row| row.image) {
            // It will be netted with a change that others must see and judge.
            _ if row.is_some_and(|id| self.has_written(writer, id)) => Marks::NONE,
            stored if stored == wanted => Marks::IDLE_REPAIR,
            _ => Marks::REPAIR,
        };
        if change.stamp >= row_stamp {
            let by = Provenance { origin: change.source.origin, marks, stamp: change.stamp };
            self.carry_out(writer, change, row, by, findings);
        }
        Verdict::Skip
    }

    #[inline]
    fn facts<'a>(&'a self, change: &Incoming<'a>, row: Option<RowId>, row_stamp: Stamp, judge: &Judge) -> Facts<'a> {
        Facts {
            schema: &self.schema,
            stored: row.and_then(|id| self.newest(id)),
            row_stamp,
            dropped: self.tombstones.forgotten.dropped,
            before: change.before,
            after: change.after,
            stamp: change.stamp,
            marks: change.source.marks,
            is_partial: change.source.shape.as_ref().is_some_and(|shape| shape.is_partial),
            max_replicated_epoch: judge.max_replicated_epoch,
        }
    }

    #[inline]
    fn carry_out(
        &mut self,
        writer: WriterId,
        change: &Incoming,
        row: Option<RowId>,
        by: Provenance,
        found: &mut Findings,
    ) {
        let (live, mut merged) = (row.filter(|&id| self.rows[id].is_live()), Vec::new());
        let image = match (change.operation, &change.source.shape, live) {
            (Operation::Delete, _, None) if change.before.is_empty() => return,
            (Operation::Delete, ..) => {
                if live.is_none() {
                    found.auto_increment = self.schema.auto_increment_of(change.before).max(found.auto_increment);
                }
                return self.remove(writer, change.key, row, change.before, by);
            }
            (_, Some(shape), Some(id)) => {
                self.schema.layout.merge(&self.rows[id].image, change.after, &shape.after, &mut merged);
                &merged
            }
            (_, Some(shape), None) if !shape.can_insert => return,
            _ => change.after,
        };
        let (id, _) = self.put(writer, change.key, row, image, by);
        if let Some(shape) = change.source.shape.as_ref().filter(|shape| shape.is_partial && self.format.updated_only) {
            self.note_assigned(id, shape.after.iter().copied());
        }
        found.auto_increment = self.schema.auto_increment_of(image).max(found.auto_increment);
    }

    #[inline]
    fn prefetch(&self, batch: &Batch, wave: Range<usize>) {
        for change in wave.clone().map(|at| batch.get(at)) {
            self.by_hash.prefetch(change.key.hash);
            crate::runtime::prefetch(&change.after[..change.after.len().min(256)]);
        }
        let mut likely_rows = [None; WAVE_ROWS];
        for (at, likely) in wave.zip(&mut likely_rows) {
            *likely = self.by_hash.find(batch.get(at).key.hash, |_| true).inspect(|&id| self.rows.prefetch_slot(id));
        }
        for id in likely_rows.into_iter().flatten() {
            self.rows.prefetch_image(id, 64);
        }
    }
}

impl Judge {
    #[inline]
    fn provenance(&self, change: &Incoming, row_stamp: Stamp) -> Provenance {
        let stamp = match self.restamps_as {
            Some(server_id) if change.stamp < row_stamp => row_stamp.just_above(server_id),
            _ => change.stamp,
        };
        // Two primaries would otherwise reflect each other for ever.
        match (change.source.marks.has(Marks::REFLECTED), self.reflects) {
            (true, _) => Provenance { origin: change.source.origin, marks: Marks::ECHO, stamp },
            (false, true) => Provenance { origin: ADOPTED, marks: Marks::REFLECTED, stamp },
            (false, false) => Provenance { origin: change.source.origin, marks: Marks::NONE, stamp },
        }
    }
}
