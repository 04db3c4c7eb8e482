//! The slots that hold a fragment's rows. Indexes refer to a row by its slot.

use std::ops::{Index, IndexMut};

use super::row::Row;

pub type RowId = u32;

const CHUNK_ROWS: usize = 1 << 10;

/// Grows a chunk at a time, so that no insert waits for a large copy.
#[derive(Default)]
pub(super) struct Rows {
    chunks: Vec<Vec<Row>>,
    /// Each free slot names the next.
    first_free: RowId,
    free: RowId,
    slots: RowId,
}

impl Rows {
    #[inline]
    pub fn add(&mut self, row: Row) -> RowId {
        if self.free > 0 {
            let id = self.first_free;
            (self.first_free, self.free) = (std::mem::replace(&mut self[id], row).next_free(), self.free - 1);
            self.prefetch_slot(self.first_free);
            return id;
        }
        let id = self.slots;
        self.slots = id.checked_add(1).expect("memory ends before a partition holds 2^32 rows");
        let chunk = id as usize / CHUNK_ROWS;
        if chunk == self.chunks.len() {
            self.chunks.push(Vec::with_capacity(if chunk == 0 { 0 } else { CHUNK_ROWS }));
        }
        self.chunks[chunk].push(row);
        id
    }

    #[inline]
    pub fn remove(&mut self, id: RowId) -> Row {
        let next = std::mem::replace(&mut self.first_free, id);
        self.free += 1;
        std::mem::replace(&mut self[id], Row::free(next))
    }

    /// One more than the highest id.
    pub fn slots(&self) -> RowId {
        self.slots
    }

    pub fn count(&self) -> usize {
        (self.slots - self.free) as usize
    }

    #[inline]
    pub fn prefetch_slot(&self, id: RowId) {
        self[id].prefetch();
    }

    /// Loads the start of the image; for a longer one the CPU follows by itself.
    #[inline]
    pub fn prefetch_image(&self, id: RowId, bytes: usize) {
        let image = &self[id].image;
        crate::runtime::prefetch(&image[..image.len().min(bytes)]);
    }
}

impl Index<RowId> for Rows {
    type Output = Row;

    #[inline]
    fn index(&self, id: RowId) -> &Row {
        &self.chunks[id as usize / CHUNK_ROWS][id as usize % CHUNK_ROWS]
    }
}

impl IndexMut<RowId> for Rows {
    #[inline]
    fn index_mut(&mut self, id: RowId) -> &mut Row {
        &mut self.chunks[id as usize / CHUNK_ROWS][id as usize % CHUNK_ROWS]
    }
}
