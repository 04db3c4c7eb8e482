//! Keys and rows that a statement holds on to, packed end to end so that none costs an allocation.

use std::hash::BuildHasher;
use std::ops::Range;

use hashbrown::{DefaultHashBuilder, HashTable, hash_table::Entry};

use crate::epoch::Epoch;
use crate::error::{Code, Error, Result};
use crate::store::RowRef;

/// The most that one sort or one DISTINCT may hold.
const MAX_BYTES: usize = 1 << 30;
/// What a session's buffer keeps between statements.
pub const KEPT_BYTES: usize = 64 << 10;

pub fn check_size(bytes: usize) -> Result<()> {
    let message = "Out of sort memory: ORDER BY, DISTINCT and FOR UPDATE may each hold 1 GB";
    if bytes > MAX_BYTES { Err(Error::new(Code::SORT_MEMORY, message)) } else { Ok(()) }
}

/// Empties a buffer, and gives back what a large statement made it grow to.
#[inline]
pub fn recycle<T>(buffer: &mut Vec<T>) {
    buffer.clear();
    buffer.shrink_to(KEPT_BYTES / size_of::<T>());
}

#[derive(Default)]
pub struct KeyList {
    bytes: Vec<u8>,
    spans: Vec<Range<usize>>,
}

impl KeyList {
    pub fn push(&mut self, key: &[u8]) {
        self.spans.push(self.bytes.len()..self.bytes.len() + key.len());
        self.bytes.extend_from_slice(key);
    }

    pub fn get(&self, position: usize) -> Option<&[u8]> {
        self.spans.get(position).map(|span| &self.bytes[span.clone()])
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.spans.iter().map(|span| &self.bytes[span.clone()])
    }

    /// Sorts the keys and drops repeats.
    pub fn sort(&mut self, reverse: bool) {
        self.spans.sort_unstable_by_key(|span| &self.bytes[span.clone()]);
        self.spans.dedup_by_key(|span| &self.bytes[span.clone()]);
        if reverse {
            self.spans.reverse();
        }
    }
}

#[derive(Default)]
pub struct KeySet {
    bytes: Vec<u8>,
    /// Each key's hash and place.
    table: HashTable<(u64, Range<usize>)>,
    hasher: DefaultHashBuilder,
}

impl KeySet {
    /// Whether the key is new.
    pub fn insert(&mut self, key: &[u8]) -> Result<bool> {
        let hash = self.hasher.hash_one(key);
        let is_key = |(_, span): &(u64, Range<usize>)| self.bytes[span.clone()] == *key;
        let Entry::Vacant(entry) = self.table.entry(hash, is_key, |(hash, _)| *hash) else { return Ok(false) };
        check_size(self.bytes.len() + key.len())?;
        entry.insert((hash, self.bytes.len()..self.bytes.len() + key.len()));
        self.bytes.extend_from_slice(key);
        Ok(true)
    }

    pub fn recycle(&mut self) {
        recycle(&mut self.bytes);
        self.table.clear();
        self.table.shrink_to(KEPT_BYTES / 64, |(hash, _)| *hash);
    }
}

/// Copies of rows, each behind its sort key.
#[derive(Default)]
pub struct RowBuffer {
    bytes: Vec<u8>,
    rows: Vec<Held>,
}

struct Held {
    /// The start of the key, which decides most comparisons.
    lead: u64,
    key_start: u32,
    image_start: u32,
    image_end: u32,
    author: u8,
    gci: Epoch,
}

impl RowBuffer {
    pub fn push(&mut self, key: &[u8], row: RowRef) -> Result<()> {
        let (key_start, image_start) = (self.bytes.len(), self.bytes.len() + key.len());
        check_size(image_start + row.image.len() + self.rows.len() * size_of::<Held>())?;
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(row.image);
        self.rows.push(Held {
            lead: (0..8).fold(0, |lead, at| lead << 8 | u64::from(key.get(at).copied().unwrap_or(0))),
            key_start: key_start as u32,
            image_start: image_start as u32,
            image_end: self.bytes.len() as u32,
            author: row.author,
            gci: row.gci,
        });
        Ok(())
    }

    fn key<'a>(bytes: &'a [u8], held: &Held) -> &'a [u8] {
        &bytes[held.key_start as usize..held.image_start as usize]
    }

    fn row(&self, held: &Held) -> RowRef<'_> {
        let image = &self.bytes[held.image_start as usize..held.image_end as usize];
        RowRef { image, gci: held.gci, author: held.author }
    }

    /// Rows with equal keys stay in the order they came in.
    pub fn sort(&mut self) {
        let rest = |held: &Held| (Self::key(&self.bytes, held), held.key_start);
        self.rows.sort_unstable_by(|left, right| left.lead.cmp(&right.lead).then_with(|| rest(left).cmp(&rest(right))));
    }

    /// Now and then drops the rows that cannot be among the first `wanted`, so that LIMIT bounds the memory.
    pub fn prune(&mut self, wanted: usize) -> Result<()> {
        if self.rows.len() / 2 > wanted.max(512) {
            self.sort();
            let all = std::mem::take(self);
            for held in &all.rows[..wanted] {
                self.push(Self::key(&all.bytes, held), all.row(held))?;
            }
        }
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = RowRef<'_>> {
        self.rows.iter().map(|held| self.row(held))
    }

    pub fn recycle(&mut self) {
        recycle(&mut self.bytes);
        recycle(&mut self.rows);
    }
}
