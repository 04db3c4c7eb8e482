//! Copying the rows of a table that has no writers into a new one, with their hidden columns and tombstones.

use super::{Key, RowId, Table};
use crate::stamp::Stamp;

const ROWS_PER_STEP: RowId = 1024;

/// Both tables must have the same columns and primary key, so that a row keeps its partition.
pub struct TableCopy<'a> {
    from: &'a Table,
    to: &'a Table,
    /// Only what is later than this is copied.
    truncated: Option<Stamp>,
    partition: usize,
    next_row: RowId,
    next_tombstone: u64,
    key: Vec<u8>,
}

impl<'a> TableCopy<'a> {
    pub fn new(from: &'a Table, to: &'a Table, truncated: Option<Stamp>) -> Self {
        if truncated.is_none() {
            to.raise_auto_increment(from.peek_auto_increment() - 1);
        }
        Self { from, to, truncated, partition: 0, next_row: 0, next_tombstone: 0, key: Vec::new() }
    }

    /// Copies some rows. Returns false when all are done.
    pub fn step(&mut self) -> bool {
        let is_kept = |stamp: Stamp| self.truncated.is_none_or(|truncated| stamp > truncated);
        let (from, mut to) = (self.from.latch(self.partition), self.to.latch(self.partition));
        let end = from.rows.slots().min(self.next_row.saturating_add(ROWS_PER_STEP));
        if self.next_row < end {
            for id in (self.next_row..end).filter(|&id| !from.rows[id].image.is_empty()) {
                let (stamp, image) = (from.versions.stamp(&from.rows[id]), &from.rows[id].image);
                let key = Key::new(from.schema.primary_key_of(image, &mut self.key));
                match from.newest(id) {
                    _ if !is_kept(stamp) => {}
                    Some(row) => {
                        to.load(key, row, stamp);
                        self.to.raise_auto_increment(from.schema.auto_increment_of(image));
                    }
                    None => to.bury(key, stamp, from.horizon_of(id)),
                }
            }
            self.next_row = end;
            return true;
        }
        // After the rows, as a purge turns deleted rows into tombstones.
        let copy = |key: &[u8], stamp| {
            to.bury(Key::new(key), stamp, self.truncated.map_or(0, |stamp| stamp.time.saturating_sub(1)))
        };
        if let Some(next) = from.tombstones.visit(self.next_tombstone, ROWS_PER_STEP as usize, copy) {
            self.next_tombstone = next;
            return true;
        }
        let forgotten = from.tombstones.forgotten;
        drop((from, to));
        self.to.remember(forgotten);
        (self.partition, self.next_row, self.next_tombstone) = (self.partition + 1, 0, 0);
        self.partition < self.from.partitions()
    }
}
