//! Many changes to one fragment, applied with their cache misses overlapped.
//!
//! The applier, recovery and table copies all write this way. Images stay in the buffers they arrived in.

use std::ops::Range;

use bytes::Bytes;

use super::{Blocker, Fragment, Key, WriterId};

/// Rows whose buckets, slots and images are requested together, one step at a time.
const WAVE_ROWS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Inserts the row, or overwrites it.
    Write,
    /// Overwrites the row if it exists.
    Update,
    /// Deletes the row if it exists.
    Delete,
}

struct Item {
    hash: u64,
    key: Range<u32>,
    buffer: u32,
    image: Range<u32>,
    origin: u32,
    operation: Operation,
}

#[derive(Default)]
pub struct Batch {
    items: Vec<Item>,
    keys: Vec<u8>,
    buffers: Vec<Bytes>,
}

impl Batch {
    /// Adds a change whose image is `buffer[image]`; a delete needs none.
    #[inline]
    pub fn push(&mut self, operation: Operation, key: Key, buffer: &Bytes, image: Range<usize>, origin: u32) {
        if !self.buffers.last().is_some_and(|last| std::ptr::eq::<[u8]>(&**last, &**buffer)) {
            self.buffers.push(buffer.clone());
        }
        let key_start = self.keys.len() as u32;
        self.keys.extend_from_slice(key.bytes);
        self.items.push(Item {
            hash: key.hash,
            key: key_start..self.keys.len() as u32,
            buffer: self.buffers.len() as u32 - 1,
            image: image.start as u32..image.end as u32,
            origin,
            operation,
        });
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn only_deletes(&self) -> bool {
        self.items.iter().all(|item| item.operation == Operation::Delete)
    }

    /// The hash of a change's key.
    pub fn hash(&self, at: usize) -> u64 {
        self.items[at].hash
    }

    #[inline]
    fn key(&self, item: &Item) -> Key<'_> {
        Key { hash: item.hash, bytes: &self.keys[item.key.start as usize..item.key.end as usize] }
    }

    #[inline]
    fn image(&self, item: &Item) -> &[u8] {
        &self.buffers[item.buffer as usize][item.image.start as usize..item.image.end as usize]
    }
}

impl Fragment {
    /// Applies the changes in `range`, moving its start past each, until one meets a locked row.
    /// Raises `auto_increment` to the highest such value written.
    pub(super) fn apply(
        &mut self,
        writer: WriterId,
        batch: &Batch,
        range: &mut Range<usize>,
        auto_increment: &mut u64,
    ) -> Result<(), Blocker> {
        self.versions[writer].undos.reserve(batch.len() - range.start);
        for wave in batch.items[range.clone()].chunks(WAVE_ROWS) {
            self.prefetch(batch, wave);
            for item in wave {
                let key = batch.key(item);
                let row = self.find(key);
                self.claim(writer, key, row)?;
                match (item.operation, row.filter(|&id| self.rows[id].live)) {
                    (Operation::Write, _) | (Operation::Update, Some(_)) => {
                        let image = batch.image(item);
                        self.put(writer, key, row, image, item.origin);
                        *auto_increment = self.schema.auto_increment_of(image).max(*auto_increment);
                    }
                    (Operation::Delete, Some(id)) => self.delete(writer, id, item.origin),
                    (_, None) => {}
                }
                range.start += 1;
            }
        }
        Ok(())
    }

    #[inline]
    fn prefetch(&self, batch: &Batch, wave: &[Item]) {
        for item in wave {
            self.by_hash.prefetch(item.hash);
            let image = batch.image(item);
            crate::runtime::prefetch(&image[..image.len().min(256)]);
        }
        let mut likely_rows = [None; WAVE_ROWS];
        for (item, likely) in wave.iter().zip(&mut likely_rows) {
            *likely = self.by_hash.find(item.hash, |_| true).inspect(|&id| self.rows.prefetch_slot(id));
        }
        for id in likely_rows.into_iter().flatten() {
            self.rows.prefetch_image(id, 64);
        }
    }
}
