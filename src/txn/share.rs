//! A transaction's work in one fragment, in a form that another core can carry out.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::commit::{SEALED_UNDOS, Sealed, Sealer};
use super::locks::{Patience, QueuePlace};
use super::transaction::find_duplicate;
use super::{Engine, Transaction};
use crate::error::Result;
use crate::runtime;
use crate::store::{Batch, Blocker, Findings, Fragment, Judge, Key, RowId, Superseded, Table, TxnState, WriterId};

const ROWS_PER_LATCH: usize = 256;
const LATCHES_PER_TURN: usize = 16;

/// The transaction must outlive all work on its shares.
#[derive(Clone)]
pub struct Share {
    engine: Arc<Engine>,
    state: Arc<TxnState>,
    table: Arc<Table>,
    partition: usize,
    writer: WriterId,
    sealer: Sealer,
    lock_wait: Duration,
}

/// The right to change a key's row, under its latch.
pub struct Claimed<'a> {
    pub fragment: &'a mut Fragment,
    pub writer: WriterId,
    pub row: Option<RowId>,
}

impl Transaction {
    /// Writes through a share are undone with the whole transaction only, and their unique keys are the
    /// caller's to check, with [`Share::find_suspects`].
    pub async fn share(&mut self, table: &Arc<Table>, partition: usize) -> Result<Share> {
        let part = self.join(table, partition).await?;
        Ok(self.share_of(part))
    }

    /// One for each fragment that it has joined.
    pub fn shares(&self) -> impl Iterator<Item = Share> {
        (0..self.parts.len()).map(|part| self.share_of(part))
    }

    fn share_of(&self, at: usize) -> Share {
        let part = &self.parts[at];
        Share {
            engine: self.engine.clone(),
            state: self.state.clone(),
            table: self.tables[part.table].clone(),
            partition: part.partition,
            writer: part.writer,
            sealer: self.sealer(at),
            lock_wait: self.options.lock_wait,
        }
    }
}

fn runs(count: usize, length: usize) -> impl Iterator<Item = Range<usize>> {
    (0..count).step_by(length).map(move |start| start..count.min(start + length))
}

impl Share {
    pub fn table(&self) -> &Arc<Table> {
        &self.table
    }

    pub fn partition(&self) -> usize {
        self.partition
    }

    /// Repeats an attempt that has met a locked row, keeping its place in that row's queue.
    async fn in_turn<R>(
        &self,
        hash: u64,
        mut blocker: Blocker,
        mut attempt: impl FnMut() -> Result<R, Blocker>,
    ) -> Result<R> {
        let _place =
            QueuePlace { table: self.table.clone(), partition: self.partition, hash, state: self.state.clone() };
        let mut patience = Patience::new(self.lock_wait);
        loop {
            self.engine.wait(&self.state, blocker, &mut patience).await?;
            match attempt() {
                Ok(done) => return Ok(done),
                Err(next) => blocker = next,
            }
        }
    }

    pub async fn apply(&self, batch: &Batch, judge: &Judge) -> Result<Findings> {
        let (table, partition, mut findings) = (&self.table, self.partition, Findings::default());
        // Old versions make room for the new ones here, while their memory may still be cached.
        table.latch(partition).purge(self.engine.horizon(), ROWS_PER_LATCH);
        for (latches, mut run) in runs(batch.len(), ROWS_PER_LATCH).enumerate() {
            while let Err(blocker) = table.apply(partition, self.writer, (batch, judge), &mut run, &mut findings) {
                let at = run.start;
                let one = || table.apply(partition, self.writer, (batch, judge), &mut (at..at + 1), &mut findings);
                self.in_turn(batch.touch(at).0, blocker, one).await?;
                run.start += 1;
            }
            table.latch(partition).purge(self.engine.horizon(), ROWS_PER_LATCH);
            if (latches + 1) % LATCHES_PER_TURN == 0 {
                runtime::yield_now().await;
            }
        }
        Ok(findings)
    }

    /// Waits until the row of a key in this partition is free, and acts on it.
    pub async fn with_row<R>(&self, key: Key<'_>, mut act: impl FnMut(Claimed) -> R) -> Result<R> {
        let mut attempt = || {
            let fragment = &mut *self.table.latch(self.partition);
            let row = fragment.find(key);
            fragment.claim(self.writer, key, row)?;
            Ok(act(Claimed { fragment, writer: self.writer, row }))
        };
        match attempt() {
            Ok(done) => Ok(done),
            Err(blocker) => Box::pin(self.in_turn(key.hash, blocker, attempt)).await,
        }
    }

    fn undo_count(&self) -> usize {
        self.table.latch(self.partition).undo_count(self.writer)
    }

    /// The keys of the rows written here whose unique values another row has, or may come to have.
    /// Call it once all shares of the table are written.
    pub async fn find_suspects(&self) -> Vec<Vec<u8>> {
        let (table, mut key, mut suspects) = (&self.table, Vec::new(), Vec::new());
        for (latches, run) in runs(self.undo_count(), ROWS_PER_LATCH).enumerate() {
            let mut written = Vec::new();
            table.latch(self.partition).net_changes(
                self.writer,
                run,
                |_| Superseded::Netted,
                |change| {
                    let keeps = |index: &usize| {
                        let images = change.before.zip(change.after);
                        images.is_some_and(|(old, new)| table.index_key(*index).same_fields(table.layout(), old, new))
                    };
                    let kept: u64 = (0..table.def().indexes.len()).filter(keeps).map(|index| 1 << index).sum();
                    let rekeyed = table.schema.unique_mask & !kept;
                    written.extend(
                        change.after.filter(|_| rekeyed != 0).map(|image| (change.row, image.to_vec(), rekeyed)),
                    );
                },
            );
            for (row, image, rekeyed) in written {
                let found = find_duplicate(&self.state, table, (self.partition, row), &image, rekeyed, &mut key);
                if !found.is_ok_and(|(duplicate, _)| duplicate.is_none()) {
                    suspects.push(table.schema.primary_key_of(&image, &mut key).to_vec());
                }
            }
            if (latches + 1) % LATCHES_PER_TURN == 0 {
                runtime::yield_now().await;
            }
        }
        suspects
    }

    /// Encodes this share's redo, for [`Transaction::commit_sealed`]. Nothing may be written here afterwards.
    pub async fn seal(&self) -> Vec<Sealed> {
        let mut sealed = Vec::new();
        for (latches, run) in runs(self.undo_count(), SEALED_UNDOS).enumerate() {
            self.sealer.seal(&self.table, &self.table.latch(self.partition), self.writer, run, &mut sealed);
            if (latches + 1) % (LATCHES_PER_TURN / 2) == 0 {
                runtime::yield_now().await;
            }
        }
        sealed
    }
}
