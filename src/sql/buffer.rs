//! Keys and rows that a statement holds on to, packed end to end so that none costs an allocation.

use std::hash::BuildHasher;
use std::ops::Range;

use hashbrown::{DefaultHashBuilder, HashTable, hash_table::Entry};

use crate::error::{Code, Error, Result};

/// The most that one sort, grouping or DISTINCT may hold, and all of a statement's hash joins and subqueries together.
const MAX_BYTES: usize = 1 << 30;
/// What a session's buffer keeps between statements.
pub const KEPT_BYTES: usize = 64 << 10;

#[inline]
pub fn check_size(bytes: usize) -> Result<()> {
    let message = "Out of sort memory: a sort, a grouping, a DISTINCT, a hash join or a subquery may hold 1 GB";
    if bytes > MAX_BYTES { Err(Error::new(Code::SORT_MEMORY, message)) } else { Ok(()) }
}

/// Empties a buffer, and gives back what a large statement made it grow to.
#[inline]
pub fn recycle<T>(buffer: &mut Vec<T>) {
    buffer.clear();
    buffer.shrink_to(KEPT_BYTES / size_of::<T>());
}

/// Byte strings in chunks, so that growing never copies them.
#[derive(Default)]
pub struct Arena {
    chunks: Vec<Vec<u8>>,
    bytes: usize,
}

/// Places are ordered as their strings were added.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    chunk: u32,
    start: u32,
    end: u32,
}

impl Arena {
    const CHUNK_BYTES: std::ops::RangeInclusive<usize> = 256..=1 << 20;

    /// `overhead` is what the caller spends on the string besides.
    #[inline]
    pub fn push(&mut self, bytes: &[u8], overhead: usize) -> Result<Place> {
        self.bytes += bytes.len() + overhead;
        check_size(self.bytes)?;
        if self.chunks.last().is_none_or(|chunk| chunk.capacity() - chunk.len() < bytes.len()) {
            let size = (4 * self.bytes).clamp(*Self::CHUNK_BYTES.start(), *Self::CHUNK_BYTES.end());
            self.chunks.push(Vec::with_capacity(size.max(bytes.len())));
        }
        let number = self.chunks.len() - 1;
        let chunk = &mut self.chunks[number];
        chunk.extend_from_slice(bytes);
        Ok(Place { chunk: number as u32, start: (chunk.len() - bytes.len()) as u32, end: chunk.len() as u32 })
    }

    #[inline]
    pub fn get(&self, place: Place) -> &[u8] {
        &self.chunks[place.chunk as usize][place.start as usize..place.end as usize]
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn clear(&mut self) {
        self.chunks.truncate(1);
        self.chunks.iter_mut().for_each(Vec::clear);
        self.bytes = 0;
    }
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
    pub fn sort(&mut self) {
        self.spans.sort_unstable_by_key(|span| &self.bytes[span.clone()]);
        self.spans.dedup_by_key(|span| &self.bytes[span.clone()]);
    }

    pub fn reverse(&mut self) {
        self.spans.reverse();
    }
}

/// Numbers the keys that it is given, from zero.
#[derive(Default)]
pub struct KeySet {
    keys: Arena,
    /// One table at first. A large set is spread over many, so that no table takes long to grow.
    tables: Vec<HashTable<Member>>,
    count: u32,
    hasher: DefaultHashBuilder,
}

struct Member {
    hash: u64,
    place: Place,
    number: u32,
}

impl KeySet {
    const SPREAD_AT: u32 = 100_000;
    const MANY_TABLES: usize = 64;

    /// The key's number, and whether the key is new.
    #[inline]
    pub fn insert(&mut self, key: &[u8]) -> Result<(usize, bool)> {
        if self.tables.is_empty() {
            self.tables.push(HashTable::new());
        }
        let hash = self.hasher.hash_one(key);
        let is_key = |member: &Member| member.hash == hash && self.keys.get(member.place) == key;
        match Self::table_of(&mut self.tables, hash).entry(hash, is_key, |member| member.hash) {
            Entry::Occupied(entry) => return Ok((entry.get().number as usize, false)),
            Entry::Vacant(entry) => {
                entry.insert(Member { hash, place: self.keys.push(key, 2 * size_of::<Member>())?, number: self.count })
            }
        };
        self.count += 1;
        if self.count == Self::SPREAD_AT {
            let many = std::iter::repeat_with(HashTable::new).take(Self::MANY_TABLES).collect();
            for member in std::mem::replace(&mut self.tables, many).into_iter().flatten() {
                Self::table_of(&mut self.tables, member.hash).insert_unique(member.hash, member, |member| member.hash);
            }
        }
        Ok((self.count as usize - 1, true))
    }

    /// A table itself uses the lowest and the highest bits of a hash.
    #[inline]
    fn table_of(tables: &mut [HashTable<Member>], hash: u64) -> &mut HashTable<Member> {
        &mut tables[(hash >> 40) as usize & (tables.len() - 1)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_keep_their_numbers_when_the_set_is_spread() {
        let mut set = KeySet::default();
        for is_new in [true, false] {
            for number in 0..KeySet::SPREAD_AT as usize + 1000 {
                assert_eq!(set.insert(&number.to_le_bytes()), Ok((number, is_new)));
            }
        }
    }
}
