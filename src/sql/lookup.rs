//! Turns a path and a statement's values into keys or key ranges, and walks the rows in them.

use std::ops::Bound::{Excluded, Included};

use smallvec::SmallVec;

use super::buffer::KeyList;
use super::path::{Condition, Path};
use super::query::Held;
use super::scalar::{Context, Row, Scalar};
use crate::error::Result;
use crate::runtime;
use crate::schema::{KeyLayout, KeyRange};
use crate::store::{Access, RowRef, Scan, Table};
use crate::syntax::statement::Comparison;
use crate::txn::Snapshot;
use crate::value::{Datum, Probe};

/// Where the rows of one execution are.
pub struct Lookup {
    pub places: Places,
    /// Whether the rows come as ORDER BY wants them.
    pub ordered: bool,
    reverse: bool,
}

pub enum Places {
    /// Distinct primary keys, which need not exist.
    Keys(KeyList),
    /// Disjoint, with the first to read last.
    Scans(Vec<Access>),
}

/// A longer list of a subquery's values is not sorted into keys, but tested on each row.
const MAX_LISTED_VALUES: usize = 50_000;

impl Lookup {
    pub fn everything() -> Self {
        Self { places: Places::Scans(vec![Access::Unordered]), ordered: false, reverse: false }
    }

    pub fn turn_around(&mut self) {
        self.reverse = !self.reverse;
        match &mut self.places {
            Places::Keys(keys) => keys.reverse(),
            Places::Scans(scans) => scans.reverse(),
        }
    }
}

impl Path {
    /// Writes the only primary key that can match into `key`. False if [`Self::lookup`] is needed.
    #[inline]
    pub fn point_key<'a>(
        &'a self,
        table: &Table,
        context: &'a Context,
        row: &Row<'a>,
        key: &mut Vec<u8>,
    ) -> Result<bool> {
        key.clear();
        Ok(self.is_point()
            && Prober { path: self, layout: table.primary_key(), context, row }.prefix(key)? == Probe::Exact)
    }

    /// `row` has what the path reads of other tables, and `held` the rows of subqueries.
    pub fn lookup<'a>(&'a self, table: &Table, context: &'a Context, row: &Row<'a>, held: &[Held]) -> Result<Lookup> {
        let layout = self.index.map_or(table.primary_key(), |index| table.index_key(index));
        let (prober, mut key) = (Prober { path: self, layout, context, row }, Vec::new());
        let found = |places| {
            let mut lookup = Lookup { places, ordered: self.ordered, reverse: false };
            if self.reverse {
                lookup.turn_around();
            }
            Ok(lookup)
        };
        match prober.prefix(&mut key)? {
            Probe::Null => return found(Places::Scans(Vec::new())),
            Probe::Unusable => return Ok(Lookup::everything()),
            Probe::Exact | Probe::Near => {}
        }
        let listed = match (&self.next, self.list().map(|subquery| &held[subquery.number].rows)) {
            (Some(Condition::In(list)), _) => {
                prober.keys(list.iter().map(|value| value.eval(context, row)), &mut key)?
            }
            (_, Some(rows)) if rows.len() <= MAX_LISTED_VALUES.min(table.row_count_estimate() / 8 + 1) => {
                prober.keys(rows.iter().flatten().map(Ok), &mut key)?
            }
            _ => None,
        };
        let ranges = match (listed, &self.next) {
            (Some(keys), _) if self.lists_keys() => return found(Places::Keys(keys)),
            (Some(keys), _) => keys.iter().map(KeyRange::with_prefix).collect(),
            (None, Some(condition)) => prober.ranges(condition, &mut key)?,
            (None, None) => vec![KeyRange::with_prefix(&key)],
        };
        if !self.ordered && matches!(&ranges[..], [KeyRange { start, end: None }] if start.is_empty()) {
            return Ok(Lookup::everything());
        }
        let access = |range| match self.index {
            Some(index) => Access::Secondary(index, range),
            None => Access::Primary(range),
        };
        found(Places::Scans(ranges.into_iter().rev().map(access).collect()))
    }
}

struct Prober<'a, 'row> {
    path: &'row Path,
    layout: &'a KeyLayout,
    context: &'row Context<'row>,
    row: &'a Row<'row>,
}

impl<'row> Prober<'_, 'row> {
    /// Appends the parts of the prefix. Rows that match are among those that begin with an `Exact` one.
    #[inline]
    fn prefix(&self, key: &mut Vec<u8>) -> Result<Probe> {
        for (position, value) in self.path.prefix.iter().enumerate() {
            if let failure @ (Probe::Null | Probe::Unusable) = self.append(position, value, key)? {
                return Ok(failure);
            }
        }
        Ok(Probe::Exact)
    }

    #[inline]
    fn append(&self, position: usize, value: &'row Scalar, key: &mut Vec<u8>) -> Result<Probe> {
        self.append_value(position, &value.eval(self.context, self.row)?, key)
    }

    #[inline]
    fn append_value(&self, position: usize, value: &Datum, key: &mut Vec<u8>) -> Result<Probe> {
        let ty = self.path.parts[position].ty;
        // The field is built behind the key, then moved out of the way.
        let start = key.len();
        let probe = ty.probe(value, self.context.rules, key)?;
        if let Probe::Exact | Probe::Near = probe {
            let field = SmallVec::<[u8; 256]>::from_slice(&key[start..]);
            key.truncate(start);
            self.layout.append_part(position, Some(&field), key);
        }
        Ok(probe)
    }

    /// The prefix in `key` with each of some values after it, in order. `None` if the index cannot serve one.
    fn keys<'v>(&self, values: impl Iterator<Item = Result<Datum<'v>>>, key: &mut Vec<u8>) -> Result<Option<KeyList>> {
        let (mut keys, prefix_bytes) = (KeyList::default(), key.len());
        for value in values {
            match self.append_value(self.path.prefix.len(), &value?, key)? {
                Probe::Exact | Probe::Near => keys.push(key),
                Probe::Null => {}
                Probe::Unusable => return Ok(None),
            }
            key.truncate(prefix_bytes);
        }
        keys.sort();
        Ok(Some(keys))
    }

    /// Sorted and disjoint ranges under the prefix in `key`, which is left as it was.
    fn ranges(&self, condition: &'row Condition, key: &mut Vec<u8>) -> Result<Vec<KeyRange>> {
        let mut ranges = Vec::new();
        match condition {
            Condition::Compare(comparison, value) => ranges.extend(self.range(*comparison, value, key)?),
            Condition::Between(low, high) => ranges.extend(self.between(low, high, key)?),
            Condition::In(list) => {
                for value in list {
                    ranges.extend(self.range(Comparison::Equal, value, key)?);
                }
            }
            Condition::Among(_) => ranges.push(KeyRange::with_prefix(key)),
            Condition::Like(pattern) => ranges.extend(self.like(pattern, key)?),
            Condition::IsNull => ranges.extend(self.null_key(key).map(|null| KeyRange::with_prefix(&null))),
            Condition::Any(conditions) => {
                for condition in conditions {
                    ranges.append(&mut self.ranges(condition, key)?);
                }
            }
            Condition::All(conditions) => {
                let each = conditions.iter().map(|condition| self.ranges(condition, key));
                return each.reduce(|left, right| Ok(intersection(&left?, &right?))).unwrap_or(Ok(ranges));
            }
        }
        Ok(union(ranges))
    }

    /// The keys of the strings that begin with what a pattern has before its first wildcard.
    fn like(&self, pattern: &'row Scalar, prefix: &[u8]) -> Result<Option<KeyRange>> {
        let (position, pattern) = (self.path.prefix.len(), pattern.eval(self.context, self.row)?);
        let (Some(collation), false) = (self.path.parts[position].ty.collation(), pattern.is_null()) else {
            return Ok(None);
        };
        let (pattern, mut key, mut terminator) = (pattern.bytes_in(collation)?, prefix.to_vec(), Vec::new());
        let start = pattern.split(|byte| b"%_\\".contains(byte)).next().unwrap_or_default();
        if !start.is_empty()
            && self.append_value(position, &Datum::Text(start.into(), collation), &mut key)? != Probe::Unusable
        {
            collation.append_key(&[], &mut terminator);
            key.truncate(key.len() - terminator.len());
        }
        Ok(Some(KeyRange::with_prefix(&key)))
    }

    fn null_key(&self, prefix: &[u8]) -> Option<Vec<u8>> {
        let position = self.path.prefix.len();
        self.path.parts[position].nullable.then(|| {
            let mut key = prefix.to_vec();
            self.layout.append_part(position, None, &mut key);
            key
        })
    }

    fn between(&self, low: &'row Scalar, high: &'row Scalar, prefix: &[u8]) -> Result<Option<KeyRange>> {
        let (position, mut start, mut last) = (self.path.prefix.len(), prefix.to_vec(), prefix.to_vec());
        Ok(match (self.append(position, low, &mut start)?, self.append(position, high, &mut last)?) {
            (Probe::Null, _) | (_, Probe::Null) => None,
            (Probe::Unusable, _) | (_, Probe::Unusable) => Some(KeyRange::with_prefix(prefix)),
            _ => Some(KeyRange::new(Included(&start), Included(&last))),
        })
    }

    fn range(&self, comparison: Comparison, value: &'row Scalar, key: &mut Vec<u8>) -> Result<Option<KeyRange>> {
        let prefix_bytes = key.len();
        let probe = self.append(self.path.prefix.len(), value, key)?;
        let (prefix, whole) = (&key[..prefix_bytes], key.as_slice());
        let open = probe == Probe::Exact && matches!(comparison, Comparison::Less | Comparison::Greater);
        let bound = if open { Excluded(whole) } else { Included(whole) };
        let range = match (probe, comparison) {
            (Probe::Null, _) => None,
            (Probe::Unusable, _) | (_, Comparison::NotEqual) => Some(KeyRange::with_prefix(prefix)),
            (_, Comparison::Equal) => Some(KeyRange::with_prefix(whole)),
            (_, Comparison::Greater | Comparison::GreaterOrEqual) => Some(KeyRange::new(bound, Included(prefix))),
            (_, Comparison::Less | Comparison::LessOrEqual) => {
                Some(KeyRange::new(self.null_key(prefix).as_deref().map_or(Included(prefix), Excluded), bound))
            }
        };
        key.truncate(prefix_bytes);
        Ok(range)
    }
}

/// Orders the ends of ranges, with an open end last.
fn end_of(range: &KeyRange) -> (bool, Option<&[u8]>) {
    (range.end.is_none(), range.end.as_deref())
}

fn ends_after(range: &KeyRange, key: &[u8]) -> bool {
    range.end.as_deref().is_none_or(|end| end > key)
}

fn union(mut ranges: Vec<KeyRange>) -> Vec<KeyRange> {
    ranges.retain(|range| ends_after(range, &range.start));
    ranges.sort_unstable_by(|left, right| left.start.cmp(&right.start));
    ranges.dedup_by(|later, earlier| {
        let overlaps = ends_after(earlier, &later.start);
        if overlaps && end_of(later) > end_of(earlier) {
            earlier.end = later.end.take();
        }
        overlaps
    });
    ranges
}

fn intersection<'a>(mut left: &'a [KeyRange], mut right: &'a [KeyRange]) -> Vec<KeyRange> {
    let mut common = Vec::new();
    while let (Some(one), Some(other)) = (left.first(), right.first()) {
        if end_of(one) > end_of(other) {
            std::mem::swap(&mut left, &mut right);
        }
        let start = (&one.start).max(&other.start);
        if ends_after(&left[0], start) {
            common.push(KeyRange { start: start.clone(), end: left[0].end.clone() });
        }
        left = &left[1..];
    }
    common
}

/// Walks the rows of a lookup as a snapshot sees them.
pub struct Cursor<'a> {
    snapshot: &'a Snapshot,
    table: &'a Table,
    lookup: Lookup,
    next_key: usize,
    scan: Option<Scan<'a>>,
}

impl<'a> Cursor<'a> {
    pub fn new(snapshot: &'a Snapshot, table: &'a Table, lookup: Lookup) -> Self {
        Self { snapshot, table, lookup, next_key: 0, scan: None }
    }

    /// Shows `visit` the next row, perhaps under a latch. `None` after the last.
    #[inline(always)]
    pub fn next<R>(&mut self, mut visit: impl FnMut(RowRef) -> Result<R>) -> Result<Option<R>> {
        loop {
            if let Some(scan) = &mut self.scan
                && let Some(row) = scan.next_row()
            {
                return visit(row).map(Some);
            }
            match &mut self.lookup.places {
                Places::Scans(scans) => {
                    let Some(access) = scans.pop() else { return Ok(None) };
                    match &mut self.scan {
                        Some(scan) => scan.restart(access),
                        None => self.scan = Some(self.snapshot.scan(self.table, access, self.lookup.reverse)),
                    }
                }
                Places::Keys(keys) => {
                    let Some(key) = keys.get(self.next_key) else { return Ok(None) };
                    self.next_key += 1;
                    if let Some(result) = self.snapshot.read(self.table, key, |row| row.map(&mut visit)) {
                        return result.map(Some);
                    }
                }
            }
        }
    }
}

/// Counts rows, so that a long statement shares its core.
#[derive(Default)]
pub struct Pacer(u32);

impl Pacer {
    const ROWS_PER_TURN: u32 = 2_000;

    /// Counts a row. True if the turn is over.
    #[inline(always)]
    pub fn is_due(&mut self) -> bool {
        self.0 = if self.0 == Self::ROWS_PER_TURN { 0 } else { self.0 + 1 };
        self.0 == 0
    }

    pub async fn pause() {
        Box::pin(runtime::yield_now()).await;
    }

    #[inline]
    pub async fn step(&mut self) {
        if self.is_due() {
            Self::pause().await;
        }
    }
}
