//! An ordered index of one fragment: (key, row) pairs, each counted.
//!
//! It holds a pair for every version that a reader may still need, so a row that returns to an earlier
//! key adds the same pair again, and a reader checks that the version it sees has the pair's key.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::ControlFlow;

use super::RowId;
use super::sorted_set::SortedSet;
use crate::schema::KeyLayout;

trait Entry: Ord + Clone {
    fn new(key: &[u8], row: RowId) -> Self;
    fn visit<R>(&self, visit: impl FnOnce(&[u8], RowId) -> R) -> R;
}

/// A key of up to four bytes, padded as a [`Short`] is, above its row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Tiny(u64);

impl Entry for Tiny {
    #[inline]
    fn new(key: &[u8], row: RowId) -> Self {
        Self(Short::new(key, row).key >> 32 << 32 | u64::from(row))
    }

    #[inline]
    fn visit<R>(&self, visit: impl FnOnce(&[u8], RowId) -> R) -> R {
        visit(&self.0.to_be_bytes()[..4], self.0 as RowId)
    }
}

/// A key of up to eight bytes, padded with zeros. No key is a prefix of another, so the order holds.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C, packed(4))]
struct Short {
    key: u64,
    row: RowId,
}

impl Ord for Short {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let whole = |entry: &Self| u128::from(entry.key) << 64 | u128::from(entry.row);
        whole(self).cmp(&whole(other))
    }
}

impl PartialOrd for Short {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Entry for Short {
    #[inline]
    fn new(key: &[u8], row: RowId) -> Self {
        let key = key.iter().zip((0..8).rev()).fold(0, |key, (&byte, place)| key | u64::from(byte) << (8 * place));
        Self { key, row }
    }

    #[inline]
    fn visit<R>(&self, visit: impl FnOnce(&[u8], RowId) -> R) -> R {
        visit(&{ self.key }.to_be_bytes(), self.row)
    }
}

/// Any key. Its first bytes are repeated inline, which settles most comparisons without a cache miss.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Long {
    head: u64,
    key: Box<[u8]>,
    row: RowId,
}

impl Entry for Long {
    fn new(key: &[u8], row: RowId) -> Self {
        Self { head: Short::new(key, row).key, key: key.into(), row }
    }

    fn visit<R>(&self, visit: impl FnOnce(&[u8], RowId) -> R) -> R {
        visit(&self.key, self.row)
    }
}

struct Counted<E> {
    entries: SortedSet<E>,
    /// How often an entry was added beyond the first time.
    repeats: BTreeMap<E, u32>,
}

/// A place between entries: just before this key and row.
pub(super) type Place<'a> = (&'a [u8], RowId);

impl<E: Entry> Counted<E> {
    fn new() -> Self {
        Self { entries: SortedSet::new(), repeats: BTreeMap::new() }
    }

    fn add(&mut self, key: &[u8], row: RowId) {
        if !self.entries.insert(E::new(key, row)) {
            *self.repeats.entry(E::new(key, row)).or_default() += 1;
        }
    }

    fn remove(&mut self, key: &[u8], row: RowId) {
        let entry = E::new(key, row);
        match self.repeats.get_mut(&entry) {
            Some(1) => drop(self.repeats.remove(&entry)),
            Some(repeats) => *repeats -= 1,
            None => assert!(self.entries.remove(&entry), "an index lacks the entry of a stored version"),
        }
    }

    fn scan(&self, from: Place, to: Option<Place>, reverse: bool, mut visit: impl FnMut(&[u8], RowId) -> bool) {
        let (from, to) = (E::new(from.0, from.1), to.map(|(key, row)| E::new(key, row)));
        let mut step = |entry: &E, inside: bool| match inside && entry.visit(&mut visit) {
            true => ControlFlow::Continue(()),
            false => ControlFlow::Break(()),
        };
        match reverse {
            false => self.entries.ascend(&from, |entry| step(entry, to.as_ref().is_none_or(|to| entry < to))),
            true => self.entries.descend(to.as_ref(), |entry| step(entry, *entry >= from)),
        }
    }
}

pub(super) struct OrderedIndex {
    width: Width,
    /// About what the entries take, with their share of free places and inner nodes.
    pub bytes: usize,
}

enum Width {
    Tiny(Counted<Tiny>),
    Short(Counted<Short>),
    Long(Counted<Long>),
}

impl OrderedIndex {
    pub fn new(key: &KeyLayout) -> Self {
        let width = match key.fixed_bytes() {
            Some(..=4) => Width::Tiny(Counted::new()),
            Some(..=8) => Width::Short(Counted::new()),
            _ => Width::Long(Counted::new()),
        };
        Self { width, bytes: 0 }
    }

    fn entry_bytes(&self, key: &[u8]) -> usize {
        match self.width {
            Width::Tiny(_) => size_of::<Tiny>() * 5 / 4,
            Width::Short(_) => size_of::<Short>() * 5 / 4,
            Width::Long(_) => size_of::<Long>() * 5 / 4 + key.len().next_multiple_of(16),
        }
    }

    pub fn add(&mut self, key: &[u8], row: RowId) {
        self.bytes += self.entry_bytes(key);
        match &mut self.width {
            Width::Tiny(index) => index.add(key, row),
            Width::Short(index) => index.add(key, row),
            Width::Long(index) => index.add(key, row),
        }
    }

    pub fn remove(&mut self, key: &[u8], row: RowId) {
        self.bytes -= self.entry_bytes(key);
        match &mut self.width {
            Width::Tiny(index) => index.remove(key, row),
            Width::Short(index) => index.remove(key, row),
            Width::Long(index) => index.remove(key, row),
        }
    }

    /// Visits the entries between two places while `visit` returns true. Keys may come with padding.
    pub fn scan(&self, from: Place, to: Option<Place>, reverse: bool, visit: impl FnMut(&[u8], RowId) -> bool) {
        match &self.width {
            Width::Tiny(index) => index.scan(from, to, reverse, visit),
            Width::Short(index) => index.scan(from, to, reverse, visit),
            Width::Long(index) => index.scan(from, to, reverse, visit),
        }
    }
}
