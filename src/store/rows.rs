//! The slots that hold a fragment's rows. Indexes refer to a row by its slot.

use std::ops::{Index, IndexMut};

use super::versions::Link;
use crate::epoch::Epoch;
use crate::stamp::Stamp;

pub type RowId = u32;

/// The newest version of a row, committed or not. The default is a free slot.
#[derive(Default)]
pub(super) struct Row {
    /// Kept after a delete, for its key, until no reader can need the row.
    pub image: Box<[u8]>,
    /// While `link` is set, these two still describe the version before the linked change.
    pub gci: Epoch,
    pub author: u8,
    /// `PENDING` stands for the stamp of the linked change's commit.
    pub stamp: Stamp,
    pub live: bool,
    /// The undo record of the last change, until every reader sees that change.
    pub link: Option<Link>,
}

const CHUNK_ROWS: usize = 1 << 12;

/// Grows a chunk at a time, so that no insert waits for a large copy.
#[derive(Default)]
pub(super) struct Rows {
    chunks: Vec<Vec<Row>>,
    free: Vec<RowId>,
    slots: RowId,
}

impl Rows {
    pub fn add(&mut self, row: Row) -> RowId {
        if let Some(id) = self.free.pop() {
            self[id] = row;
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

    pub fn remove(&mut self, id: RowId) -> Row {
        self.free.push(id);
        std::mem::take(&mut self[id])
    }

    /// One more than the highest id.
    pub fn slots(&self) -> RowId {
        self.slots
    }

    pub fn count(&self) -> usize {
        self.slots as usize - self.free.len()
    }

    #[inline]
    pub fn prefetch_slot(&self, id: RowId) {
        crate::runtime::prefetch(std::slice::from_ref(&self[id]));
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
