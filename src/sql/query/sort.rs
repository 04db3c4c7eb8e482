//! Sorts rows by key without holding up the core: short runs are sorted as they fill, and merged as they are read.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use super::held::{Unpacker, pack_value};
use crate::error::Result;
use crate::sql::buffer::{Arena, Place, check_size};
use crate::sql::scalar::{Context, Row, Scalar};
use crate::syntax::tree::Order;
use crate::value::Datum;

/// A few milliseconds of sorting.
const RUN_ROWS: usize = 1 << 15;
const LEAD_BYTES: usize = 16;

/// Writes a key that sorts as some values do, each of which may be descending.
#[inline]
pub fn write_key<'a>(
    parts: impl Iterator<Item = (&'a Scalar, bool)>,
    context: &'a Context,
    row: &Row<'a>,
    key: &mut Vec<u8>,
) -> Result<()> {
    key.clear();
    for (scalar, descending) in parts {
        let start = key.len();
        scalar.eval(context, row)?.append_sort_key(key);
        check_size(key.len())?;
        if descending {
            key[start..].iter_mut().for_each(|byte| *byte = !*byte);
        }
    }
    Ok(())
}

pub fn directed(order: &[Order<Scalar>]) -> impl Iterator<Item = (&Scalar, bool)> {
    order.iter().map(|item| (&item.expr, item.descending))
}

pub fn ascending<'a>(scalars: impl IntoIterator<Item = &'a Scalar>) -> impl Iterator<Item = (&'a Scalar, bool)> {
    scalars.into_iter().map(|scalar| (scalar, false))
}

#[derive(Clone, Copy)]
struct Entry {
    /// The start of the key, which decides most comparisons.
    lead: u128,
    /// The rest of the key, then the values.
    place: Place,
    rest_bytes: u32,
}

impl Entry {
    #[inline]
    fn split(self, arena: &Arena) -> (&[u8], &[u8]) {
        arena.get(self.place).split_at(self.rest_bytes as usize)
    }

    /// Rows with equal keys stay in the order they came in.
    #[inline]
    fn compare(&self, other: &Self, arena: &Arena) -> Ordering {
        let rests = || match self.rest_bytes | other.rest_bytes {
            0 => Ordering::Equal,
            _ => self.split(arena).0.cmp(other.split(arena).0),
        };
        self.lead.cmp(&other.lead).then_with(rests).then_with(|| self.place.cmp(&other.place))
    }
}

#[inline]
fn split_key(key: &[u8]) -> (u128, &[u8]) {
    let (start, rest) = key.split_at(key.len().min(LEAD_BYTES));
    let mut lead = [0; LEAD_BYTES];
    lead[..start.len()].copy_from_slice(start);
    (u128::from_be_bytes(lead), rest)
}

pub struct Sorter {
    arena: Arena,
    sorted: Vec<Vec<Entry>>,
    filling: Vec<Entry>,
    /// How many of the first rows will be read.
    wanted: usize,
    /// The last of `wanted` rows, once that many are known.
    cutoff: Option<Entry>,
}

impl Sorter {
    pub fn new(wanted: usize) -> Self {
        Self { arena: Arena::default(), sorted: Vec::new(), filling: Vec::new(), wanted, cutoff: None }
    }

    /// Whether a row with this key can be among the wanted ones.
    #[inline]
    pub fn admits(&self, key: &[u8]) -> bool {
        self.cutoff.is_none_or(|cutoff| split_key(key) < (cutoff.lead, cutoff.split(&self.arena).0))
    }

    /// The values are appended to `key`. No key may be a prefix of another.
    #[inline]
    pub fn push<'v>(&mut self, key: &mut Vec<u8>, values: impl Iterator<Item = Result<Datum<'v>>>) -> Result<()> {
        let (lead, rest_bytes) = (split_key(key).0, split_key(key).1.len());
        let rest_start = key.len() - rest_bytes;
        for value in values {
            pack_value(&value?, key)?;
        }
        let place = self.arena.push(&key[rest_start..], size_of::<Entry>())?;
        self.filling.push(Entry { lead, place, rest_bytes: rest_bytes as u32 });
        if self.filling.len() / 2 >= self.wanted.max(32) && self.sorted.is_empty() {
            self.prune()?;
        } else if self.filling.len() == RUN_ROWS {
            self.end_run();
        }
        Ok(())
    }

    fn sort_filling(&mut self) {
        self.filling.sort_unstable_by(|left, right| left.compare(right, &self.arena));
    }

    fn end_run(&mut self) {
        self.sort_filling();
        self.sorted.push(std::mem::take(&mut self.filling));
    }

    /// Drops the rows that cannot be among the wanted ones, so that LIMIT bounds the memory.
    fn prune(&mut self) -> Result<()> {
        self.sort_filling();
        self.filling.truncate(self.wanted);
        let old = std::mem::take(&mut self.arena);
        for entry in &mut self.filling {
            entry.place = self.arena.push(old.get(entry.place), size_of::<Entry>())?;
        }
        self.cutoff = self.filling.last().copied();
        Ok(())
    }

    pub fn rows(&mut self) -> impl Iterator<Item = Unpacker<'_>> {
        self.end_run();
        let arena = &self.arena;
        let head = |run| Some(Reverse(Head { entry: *<[Entry]>::first(run)?, rest: &run[1..], arena }));
        let mut heads: BinaryHeap<_> = self.sorted.iter().map(Vec::as_slice).filter_map(head).collect();
        std::iter::from_fn(move || {
            let mut least = heads.peek_mut()?;
            let entry = least.0.entry;
            match head(least.0.rest) {
                Some(next) => *least = next,
                None => drop(PeekMut::pop(least)),
            }
            Some(Unpacker(entry.split(arena).1))
        })
    }
}

/// What is left of a run.
struct Head<'a> {
    entry: Entry,
    rest: &'a [Entry],
    arena: &'a Arena,
}

impl Ord for Head<'_> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.entry.compare(&other.entry, self.arena)
    }
}

impl PartialOrd for Head<'_> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Head<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Head<'_> {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_come_in_key_order_and_ties_in_the_order_of_arrival() {
        let rank = |number: i128| (number * 7919 % 1000) as u16;
        for (count, wanted) in
            [(0, usize::MAX), (2 * RUN_ROWS + 5, usize::MAX), (5000, 70), (2 * RUN_ROWS, RUN_ROWS / 2)]
        {
            let (mut sorter, mut expected) = (Sorter::new(wanted), Vec::from_iter(0..count as i128));
            for &number in &expected {
                // The rank lies half in the lead.
                let mut key = [&[0; LEAD_BYTES - 1][..], &rank(number).to_be_bytes()].concat();
                if sorter.admits(&key) {
                    sorter.push(&mut key, [Ok(Datum::Int(number))].into_iter()).unwrap();
                }
            }
            expected.sort_by_key(|&number| rank(number));
            assert!(sorter.rows().flatten().take(wanted).eq(expected.into_iter().map(Datum::Int).take(wanted)));
        }
    }
}
