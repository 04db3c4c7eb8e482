//! Copying the rows of a table that has no writers into a new one, with their hidden columns.

use super::{Key, RowId, Table};

const ROWS_PER_STEP: RowId = 1024;

/// Both tables must have the same columns and primary key, so that a row keeps its partition.
pub struct TableCopy<'a> {
    from: &'a Table,
    to: &'a Table,
    partition: usize,
    next: RowId,
    key: Vec<u8>,
}

impl<'a> TableCopy<'a> {
    pub fn new(from: &'a Table, to: &'a Table) -> Self {
        to.raise_auto_increment(from.peek_auto_increment() - 1);
        Self { from, to, partition: 0, next: 0, key: Vec::new() }
    }

    /// Copies some rows. Returns false when all are done.
    pub fn step(&mut self) -> bool {
        let (from, to) = (self.from.latch(self.partition), &mut *self.to.latch(self.partition));
        let end = from.rows.slots().min(self.next.saturating_add(ROWS_PER_STEP));
        for row in (self.next..end).filter_map(|id| from.newest(id)) {
            to.load(Key::new(from.schema.primary_key_of(row.image, &mut self.key)), row);
        }
        (self.partition, self.next) =
            if end < from.rows.slots() { (self.partition, end) } else { (self.partition + 1, 0) };
        self.partition < self.from.partitions()
    }
}
