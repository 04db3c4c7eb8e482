//! Sorts rows by key without holding up the core: short runs are sorted as they fill, and merged as they are read.

use std::cmp::Ordering;
use std::hint::select_unpredictable;

use super::held::Unpacker;
use crate::error::Result;
use crate::runtime;
use crate::sql::buffer::{Arena, Place, check_size};
use crate::sql::plain::Plain;
use crate::sql::scalar::{Context, Row, Scalar};
use crate::syntax::tree::Order;
use crate::value::Datum;

/// A few milliseconds of sorting.
const RUN_ROWS: usize = 1 << 15;
const LEAD_BYTES: usize = 16;
/// A run's values lie in the order they came in, so they are asked for this far ahead.
const PREFETCHED_ROWS: usize = 8;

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
        match scalar.plain(context, row) {
            Plain::Int(number) => Datum::append_integer_key(number.into(), key),
            Plain::Text(text, collation) => Datum::Text(text.into(), collation).append_sort_key(key),
            _ => scalar.eval(context, row)?.append_sort_key(key),
        }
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
    #[inline(always)]
    fn precedes(&self, other: &Self, arena: &Arena) -> bool {
        if self.lead == other.lead { self.break_tie(other, arena).is_lt() } else { self.lead < other.lead }
    }

    #[inline(always)]
    fn compare(&self, other: &Self, arena: &Arena) -> Ordering {
        if self.lead == other.lead { self.break_tie(other, arena) } else { self.lead.cmp(&other.lead) }
    }

    #[inline(never)]
    fn break_tie(&self, other: &Self, arena: &Arena) -> Ordering {
        let rests = || match self.rest_bytes | other.rest_bytes {
            0 => Ordering::Equal,
            _ => self.split(arena).0.cmp(other.split(arena).0),
        };
        rests().then_with(|| self.place.cmp(&other.place))
    }
}

#[inline]
fn split_key(key: &[u8]) -> (u128, &[u8]) {
    if let Some((lead, rest)) = key.split_first_chunk::<LEAD_BYTES>() {
        return (u128::from_be_bytes(*lead), rest);
    }
    let lead = key.iter().fold(0u128, |lead, &byte| lead << 8 | u128::from(byte));
    (lead.unbounded_shl(8 * (LEAD_BYTES - key.len()) as u32), &[])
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

    /// `pack` appends the values to `key`. No key may be a prefix of another.
    #[inline]
    pub fn push(&mut self, key: &mut Vec<u8>, pack: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
        let (lead, rest) = split_key(key);
        let (rest_bytes, rest_start) = (rest.len(), key.len() - rest.len());
        pack(key)?;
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
        let mut merge = Merge::new(self.sorted.iter().map(Vec::as_slice).collect(), arena);
        std::iter::from_fn(move || Some(Unpacker(merge.next()?.split(arena).1)))
    }
}

/// A tournament between runs, which takes one comparison a level for each row.
struct Merge<'a> {
    /// What is left of each. Run `n` is node `runs.len() + n`, and the parent of a node has half its number.
    runs: Vec<&'a [Entry]>,
    /// The run that lost at each inner node. The overall winner is at 0.
    losers: Vec<usize>,
    arena: &'a Arena,
}

impl<'a> Merge<'a> {
    /// There is at least one run.
    fn new(runs: Vec<&'a [Entry]>, arena: &'a Arena) -> Self {
        let mut merge = Self { losers: vec![0; runs.len()], runs, arena };
        merge.losers[0] = merge.play(1);
        merge
    }

    /// The winner below a node.
    fn play(&mut self, node: usize) -> usize {
        node.checked_sub(self.runs.len()).unwrap_or_else(|| {
            let (left, right) = (self.play(2 * node), self.play(2 * node + 1));
            let (winner, loser) = if self.beats(left, right) { (left, right) } else { (right, left) };
            self.losers[node] = loser;
            winner
        })
    }

    #[inline(always)]
    fn beats(&self, one: usize, other: usize) -> bool {
        match (self.runs[one], self.runs[other]) {
            ([one, ..], [other, ..]) => one.precedes(other, self.arena),
            (_, other) => other.is_empty(),
        }
    }

    #[inline]
    fn next(&mut self) -> Option<&'a Entry> {
        let mut winner = self.losers[0];
        let entry = self.runs[winner].split_off_first()?;
        if let Some(later) = self.runs[winner].get(PREFETCHED_ROWS) {
            let bytes = self.arena.get(later.place);
            runtime::prefetch(&bytes[..bytes.len().min(128)]);
        }
        let mut node = (self.runs.len() + winner) / 2;
        while node > 0 {
            let rival = self.losers[node];
            (winner, self.losers[node]) =
                select_unpredictable(self.beats(rival, winner), (rival, winner), (winner, rival));
            node /= 2;
        }
        self.losers[0] = winner;
        Some(entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::query::held::pack_value;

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
                    sorter.push(&mut key, |out| pack_value(&Datum::Int(number), out)).unwrap();
                }
            }
            expected.sort_by_key(|&number| rank(number));
            assert!(sorter.rows().flatten().take(wanted).eq(expected.into_iter().map(Datum::Int).take(wanted)));
        }
    }
}
