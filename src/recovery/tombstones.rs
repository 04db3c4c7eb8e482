//! Tombstones as an image holds them. A restore puts the same records into redo.
//!
//! ```text
//! table id u32 | time of the latest dropped one u64 | stamp of the latest TRUNCATE 12 |
//! for each: stamp 12 | length u32 | key
//! ```

use bytes::{Buf, BufMut, Bytes};

use super::image::RECORD_BYTES;
use crate::schema::TableId;
use crate::stamp::{MAX_TIME, Stamp};
use crate::store::{Forgotten, Key, Table};
use crate::txn::redo::format;

const TOMBSTONES_PER_LATCH: usize = 256;

pub struct Tombstones {
    pub table: TableId,
    forgotten: Forgotten,
    entries: Bytes,
}

fn take_stamp(bytes: &mut &[u8]) -> Option<Stamp> {
    Stamp::decode(bytes.split_off(..Stamp::BYTES)?).filter(|stamp| stamp.time <= MAX_TIME)
}

fn take_entry<'a>(bytes: &mut &'a [u8]) -> Option<(Stamp, &'a [u8])> {
    let (stamp, length) = (take_stamp(bytes)?, bytes.try_get_u32_le().ok()?);
    Some((stamp, bytes.split_off(..length as usize)?))
}

fn put_entry(key: &[u8], stamp: Stamp, out: &mut Vec<u8>) {
    out.extend(stamp.encode());
    out.put_u32_le(key.len() as u32);
    out.extend_from_slice(key);
}

impl Tombstones {
    pub(super) fn decode(payload: Bytes) -> Option<Self> {
        let mut rest = &payload[..];
        let (table, dropped, truncated) =
            (rest.try_get_u32_le().ok()?, rest.try_get_u64_le().ok()?, take_stamp(&mut rest)?);
        let entries = payload.slice_ref(rest);
        while !rest.is_empty() {
            take_entry(&mut rest)?;
        }
        Some(Self { table, forgotten: Forgotten { dropped, truncated }, entries })
    }

    pub fn record(&self) -> Vec<u8> {
        let Forgotten { dropped, truncated } = self.forgotten;
        let fields = [&self.table.to_le_bytes()[..], &dropped.to_le_bytes(), &truncated.encode(), &self.entries];
        format::record(format::TOMBSTONES, &fields.concat())
    }

    pub fn load(&self, table: &Table) {
        table.remember(self.forgotten);
        let mut rest = &self.entries[..];
        while let Some((stamp, key)) = take_entry(&mut rest) {
            let key = Key::new(key);
            table.latch(table.partition_of(key)).bury(key, stamp, 0);
        }
    }
}

pub(super) struct TombstoneEncoder<'a> {
    table: &'a Table,
    has_source: bool,
    entries: Vec<u8>,
    forgotten: Forgotten,
    /// The partition, and the number of its next tombstone.
    next: (usize, u64),
    key: Vec<u8>,
}

impl<'a> TombstoneEncoder<'a> {
    pub fn new(table: &'a Table, has_source: bool) -> Self {
        Self { table, has_source, entries: Vec::new(), forgotten: Forgotten::default(), next: (0, 0), key: Vec::new() }
    }

    /// Adds a deleted row that is not a tombstone yet.
    pub fn add_row(&mut self, image: &[u8], stamp: Stamp) {
        match self.has_source {
            _ if !self.table.kind().is_replicated() => {}
            true => put_entry(self.table.schema.primary_key_of(image, &mut self.key), stamp, &mut self.entries),
            false => self.forgotten.dropped = self.forgotten.dropped.max(stamp.time),
        }
    }

    pub fn is_full(&self) -> bool {
        self.entries.len() >= RECORD_BYTES
    }

    /// What was added, and `with_stored` the next of the table's tombstones. `None` if there is nothing.
    pub fn next_record(&mut self, with_stored: bool) -> Option<Vec<u8>> {
        while with_stored && !self.is_full() && self.next.0 < self.table.partitions() {
            let ((partition, from), entries) = (self.next, &mut self.entries);
            let stored = &self.table.latch(partition).tombstones;
            let next = stored.visit(from, TOMBSTONES_PER_LATCH, |key, stamp| put_entry(key, stamp, entries));
            self.next = next.map_or((partition + 1, 0), |next| (partition, next));
            self.forgotten = self.forgotten.with(stored.forgotten);
        }
        let (forgotten, entries) =
            (std::mem::take(&mut self.forgotten), Bytes::from(std::mem::take(&mut self.entries)));
        let has_any = !entries.is_empty() || forgotten != Forgotten::default();
        has_any.then(|| Tombstones { table: self.table.schema.id, forgotten, entries }.record())
    }
}
