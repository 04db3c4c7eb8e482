//! Many changes to one fragment, to be applied together.
//!
//! The applier, recovery and restore all write this way. Images stay in the buffers they arrived in.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::{Key, Table};
use crate::stamp::{Marks, Stamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Write,
    Update,
    Delete,
}

/// Which columns some changes brought. Their images hold defaults or blanks in the others.
#[derive(Debug)]
pub struct Shape {
    pub before: Box<[bool]>,
    pub after: Box<[bool]>,
    /// The source has columns that it left out of the after-images.
    pub is_partial: bool,
    /// Each column that the after-images lack has a default.
    pub can_insert: bool,
}

/// What the changes of one event have in common.
#[derive(Clone, Default)]
pub struct Source {
    pub buffer: Bytes,
    pub origin: u32,
    pub marks: Marks,
    /// The id of the transaction that made them.
    pub transaction: u64,
    /// Rises from one event to the next.
    pub ordinal: u32,
    /// `None` if they have all columns.
    pub shape: Option<Arc<Shape>>,
}

/// Where a change's images lie in its source's buffer. One that it lacks is empty.
#[derive(Clone, Default)]
pub struct Images {
    pub before: Range<usize>,
    pub after: Range<usize>,
}

struct Item {
    hash: u64,
    key: Range<u32>,
    source: u32,
    before: Range<u32>,
    after: Range<u32>,
    stamp: Stamp,
    operation: Operation,
}

/// One change of a batch.
#[derive(Clone, Copy)]
pub struct Incoming<'a> {
    pub operation: Operation,
    pub key: Key<'a>,
    pub before: &'a [u8],
    pub after: &'a [u8],
    pub stamp: Stamp,
    pub source: &'a Source,
}

impl<'a> Incoming<'a> {
    /// An image with the row's key.
    pub fn image(&self) -> &'a [u8] {
        if self.operation == Operation::Delete { self.before } else { self.after }
    }
}

#[derive(Default)]
pub struct Batch {
    items: Vec<Item>,
    keys: Vec<u8>,
    sources: Vec<Source>,
}

/// Changes to one table, with a batch for each partition.
pub struct Batches {
    pub table: Arc<Table>,
    pub by_partition: Vec<Batch>,
}

impl Batches {
    pub fn new(table: &Arc<Table>) -> Self {
        Self { table: table.clone(), by_partition: (0..table.partitions()).map(|_| Batch::default()).collect() }
    }

    /// A delete needs an image only to leave a tombstone where the row is missing.
    #[inline]
    pub fn push(&mut self, operation: Operation, key: &[u8], source: &Source, images: Images, stamp: Stamp) {
        let key = Key::new(key);
        self.by_partition[self.table.partition_of(key)].push(operation, key, source, images, stamp);
    }

    /// Takes out each batch that has changes, with its partition.
    pub fn take(&mut self) -> Vec<(usize, Batch)> {
        self.by_partition.iter_mut().map(std::mem::take).enumerate().filter(|(_, batch)| !batch.is_empty()).collect()
    }
}

impl Batch {
    #[inline]
    fn push(&mut self, operation: Operation, key: Key, source: &Source, images: Images, stamp: Stamp) {
        let is_same = |last: &Source| {
            std::ptr::eq::<[u8]>(&*last.buffer, &*source.buffer)
                && (last.origin, last.marks, last.ordinal) == (source.origin, source.marks, source.ordinal)
        };
        if !self.sources.last().is_some_and(is_same) {
            self.sources.push(source.clone());
        }
        let (key_start, narrow) = (self.keys.len(), |range: Range<usize>| range.start as u32..range.end as u32);
        self.keys.extend_from_slice(key.bytes);
        self.items.push(Item {
            hash: key.hash,
            key: narrow(key_start..self.keys.len()),
            source: self.sources.len() as u32 - 1,
            before: narrow(images.before),
            after: narrow(images.after),
            stamp,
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

    /// The hash of a change's key, and its transaction.
    #[inline]
    pub fn touch(&self, at: usize) -> (u64, u64) {
        (self.items[at].hash, self.sources[self.items[at].source as usize].transaction)
    }

    #[inline]
    pub fn get(&self, at: usize) -> Incoming<'_> {
        let (item, wide) = (&self.items[at], |range: &Range<u32>| range.start as usize..range.end as usize);
        let source = &self.sources[item.source as usize];
        Incoming {
            operation: item.operation,
            key: Key { hash: item.hash, bytes: &self.keys[wide(&item.key)] },
            before: &source.buffer[wide(&item.before)],
            after: &source.buffer[wide(&item.after)],
            stamp: item.stamp,
            source,
        }
    }
}
