//! A transaction's work in one fragment, in a form that another core can carry out.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::commit::{SEALED_UNDOS, Sealed, seal};
use super::locks::{Patience, QueuePlace};
use super::redo::format::Logging;
use super::transaction::{duplicate_entry, find_duplicate};
use super::{Engine, Transaction};
use crate::error::Result;
use crate::runtime;
use crate::store::{Batch, Table, TxnState, WriterId};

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
    part: usize,
    logging: Logging,
    lock_wait: Duration,
}

impl Transaction {
    /// Writes through a share are undone with the whole transaction only, and their unique keys are
    /// not checked until [`Share::check_unique`].
    pub async fn share(&mut self, table: &Arc<Table>, partition: usize) -> Result<Share> {
        let part = self.join(table, partition).await?;
        Ok(Share {
            engine: self.engine.clone(),
            state: self.state.clone(),
            table: table.clone(),
            partition,
            writer: self.parts[part].writer,
            part,
            logging: self.logging(table),
            lock_wait: self.options.lock_wait,
        })
    }
}

fn runs(count: usize, length: usize) -> impl Iterator<Item = Range<usize>> {
    (0..count).step_by(length).map(move |start| start..count.min(start + length))
}

impl Share {
    pub fn partition(&self) -> usize {
        self.partition
    }

    pub async fn apply(&self, batch: &Batch) -> Result<()> {
        let (table, partition) = (&self.table, self.partition);
        // Old versions make room for the new ones here, while their memory may still be cached.
        table.latch(partition).purge(self.engine.horizon(), ROWS_PER_LATCH);
        for (latches, mut run) in runs(batch.len(), ROWS_PER_LATCH).enumerate() {
            while let Err(mut blocker) = table.apply(partition, self.writer, batch, &mut run) {
                let (hash, mut patience) = (batch.hash(run.start), Patience::new(self.lock_wait));
                let _place = QueuePlace { table: table.clone(), partition, hash, state: self.state.clone() };
                loop {
                    self.engine.wait(&self.state, blocker, &mut patience).await?;
                    match table.apply(partition, self.writer, batch, &mut (run.start..run.start + 1)) {
                        Ok(()) => break run.start += 1,
                        Err(next) => blocker = next,
                    }
                }
            }
            table.latch(partition).purge(self.engine.horizon(), ROWS_PER_LATCH);
            if (latches + 1) % LATCHES_PER_TURN == 0 {
                runtime::yield_now().await;
            }
        }
        Ok(())
    }

    fn undo_count(&self) -> usize {
        self.table.latch(self.partition).undo_count(self.writer)
    }

    /// Checks the unique keys of the rows written here. Call it once all shares of the table are written.
    pub async fn check_unique(&self) -> Result<()> {
        let (table, mut key) = (&self.table, Vec::new());
        let undos = if table.schema.unique_mask == 0 { 0 } else { self.undo_count() };
        for (latches, run) in runs(undos, ROWS_PER_LATCH).enumerate() {
            let mut written = Vec::new();
            table.latch(self.partition).net_changes(self.writer, run, false, |change| {
                let keeps = |index: &usize| {
                    let images = change.before.zip(change.after);
                    images.is_some_and(|(old, new)| table.index_key(*index).same_fields(table.layout(), old, new))
                };
                let kept: u64 = (0..table.def().indexes.len()).filter(keeps).map(|index| 1 << index).sum();
                let rekeyed = table.schema.unique_mask & !kept;
                written
                    .extend(change.after.filter(|_| rekeyed != 0).map(|image| (change.row, image.to_vec(), rekeyed)));
            });
            for (row, image, rekeyed) in written {
                let mut patience = Patience::new(self.lock_wait);
                loop {
                    match find_duplicate(&self.state, table, (self.partition, row), &image, rekeyed, &mut key) {
                        Ok((None, _)) => break,
                        Ok((duplicate, _)) => return Err(duplicate_entry(table, duplicate, &image)),
                        Err(blocker) => self.engine.wait(&self.state, blocker, &mut patience).await?,
                    }
                }
            }
            if (latches + 1) % LATCHES_PER_TURN == 0 {
                runtime::yield_now().await;
            }
        }
        Ok(())
    }

    /// Encodes this share's redo, for [`Transaction::commit_sealed`]. Nothing may be written here afterwards.
    pub async fn seal(&self) -> Vec<Sealed> {
        let mut sealed = Vec::new();
        for (latches, run) in runs(self.undo_count(), SEALED_UNDOS).enumerate() {
            sealed.extend(seal(
                &self.table,
                &self.table.latch(self.partition),
                self.writer,
                run,
                self.part,
                self.logging,
            ));
            if (latches + 1) % (LATCHES_PER_TURN / 2) == 0 {
                runtime::yield_now().await;
            }
        }
        sealed
    }
}
