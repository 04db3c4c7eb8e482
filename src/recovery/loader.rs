//! Puts replayed changes into tables: sorted by partition as they are read, then a thread to a partition.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use super::image::Rows;
use crate::epoch::Epoch;
use crate::schema::TableId;
use crate::store::{
    Batch, Batches, Commit, Findings, Images, Judge, Key, Lsn, Operation, RowRef, Source, Table, TxnState,
};
use crate::suma::{Change, Changes};

/// Collected before the threads are set to work.
const ROUND_ROWS: usize = 1 << 18;

pub(super) struct Loader {
    partitions: usize,
    /// A row carries its epoch, so epochs do not share batches.
    pending: BTreeMap<(Epoch, TableId), (Commit, Batches)>,
    rows: usize,
    key: Vec<u8>,
}

impl Loader {
    pub fn new(partitions: usize) -> Self {
        Self { partitions, pending: BTreeMap::new(), rows: 0, key: Vec::new() }
    }

    /// `None` if the changes are malformed. Those that are `for_binlog` need all their images.
    pub fn add(&mut self, table: &Arc<Table>, bytes: &Bytes, commit: Commit, for_binlog: bool) -> Option<()> {
        let new = || (commit, Batches::new(table));
        let (last_commit, batches) = self.pending.entry((commit.epoch, table.schema.id)).or_insert_with(new);
        *last_commit = commit;
        self.rows += sort_changes(batches, bytes, commit, for_binlog, &mut self.key)?;
        if self.rows >= ROUND_ROWS {
            self.flush();
        }
        Some(())
    }

    pub fn flush(&mut self) {
        let pending = &std::mem::take(&mut self.pending);
        self.rows = 0;
        if !pending.is_empty() {
            in_parallel(self.partitions, |partition| {
                for (commit, batches) in pending.values() {
                    load(&batches.table, partition, &batches.by_partition[partition], *commit);
                }
            });
        }
    }
}

/// Adds a redo record's changes to their batches, and counts them.
pub(super) fn sort_changes(
    batches: &mut Batches,
    bytes: &Bytes,
    commit: Commit,
    for_binlog: bool,
    key_buffer: &mut Vec<u8>,
) -> Option<usize> {
    let (table, mut rows) = (batches.table.clone(), 0);
    let mut source = Source { buffer: bytes.clone(), ..Source::default() };
    let mut changes = Changes::new(bytes);
    let is_row = |image: &[u8]| table.layout().measure(image) == Some(image.len());
    for (by, change) in &mut changes {
        let (operation, image, key) = match change {
            Change::Update { before, .. } if !is_row(&bytes[before.clone()]) => return None,
            Change::DeleteKey { .. } if for_binlog => return None,
            Change::Write { after } | Change::Update { after, .. } => (Operation::Write, after, None),
            Change::Delete { before } => (Operation::Delete, before, None),
            Change::DeleteKey { key } => (Operation::Delete, 0..0, Some(&bytes[key])),
        };
        let row = &bytes[image.clone()];
        let key = match key {
            Some(key) => key,
            None if is_row(row) => table.schema.primary_key_of(row, key_buffer),
            None => return None,
        };
        let images = if operation == Operation::Delete {
            Images { before: image, after: 0..0 }
        } else {
            Images { before: 0..0, after: image }
        };
        let stamp = Some(by.stamp.or_commit(commit.stamp)).filter(|stamp| stamp.time <= crate::stamp::MAX_TIME)?;
        source.origin = by.origin;
        batches.push(operation, key, &source, images, stamp);
        rows += 1;
    }
    changes.is_finished().then_some(rows)
}

fn in_parallel<T: Send>(partitions: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let work = &work;
    std::thread::scope(|scope| {
        let others: Vec<_> = (1..partitions).map(|partition| scope.spawn(move || work(partition))).collect();
        [work(0)]
            .into_iter()
            .chain(others.into_iter().map(|thread| thread.join().expect("a loader panicked")))
            .collect()
    })
}

/// Loads an image's records, each given with its offset, into empty tables. Fails with the offset of a
/// malformed one. Every thread reads all rows and keeps its own, so none waits for another.
pub(super) fn load_rows(partitions: usize, records: &[(usize, Arc<Table>, Rows)]) -> Result<(), usize> {
    let load_partition = |partition| {
        let mut key = Vec::new();
        for (offset, table, rows) in records {
            let mut fragment = table.latch(partition);
            for (gci, author, stamp, image) in rows.iter() {
                let image = &rows.bytes[image];
                if table.layout().measure(image) != Some(image.len()) {
                    return Err(*offset);
                }
                let key = Key::new(table.schema.primary_key_of(image, &mut key));
                if table.partition_of(key) == partition {
                    fragment.load(key, RowRef { image, gci, author }, stamp);
                }
            }
        }
        Ok(())
    };
    in_parallel(partitions, load_partition).into_iter().collect()
}

/// A few rows at a time, so that new images take the places of old ones instead of leaving them as holes.
fn load(table: &Table, partition: usize, batch: &Batch, commit: Commit) {
    const PURGED_ROWS: usize = 4096;
    for start in (0..batch.len()).step_by(PURGED_ROWS) {
        let (state, mut run) = (TxnState::new(false), start..batch.len().min(start + PURGED_ROWS));
        let writer = table.latch(partition).join(&state);
        let applied = table.apply(partition, writer, (batch, &Judge::default()), &mut run, &mut Findings::default());
        assert!(applied.is_ok(), "nobody else writes during recovery");
        state.commit(0, commit);
        let mut fragment = table.latch(partition);
        fragment.finish(writer);
        fragment.purge(Lsn::MAX, usize::MAX);
    }
}
