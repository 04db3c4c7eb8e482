//! Finds the held rows that may equal some values: the table of a hash join, and the set of an IN.
//!
//! Only hashes are kept. Equal values have equal hashes, and the caller tests each row that it is given.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable, hash_table::Entry};

use super::frame::Slot;
use super::held::RowList;
use super::run::Run;
use crate::error::Result;
use crate::sql::plain::Plain;
use crate::sql::scalar::{Context, Row, Scalar};
use crate::syntax::statement::{Comparison, Operator};
use crate::value::{Collation, ColumnType, Datum, Rules};

/// The end of a chain.
const NONE: u32 = u32::MAX;

/// An equality between a scalar of the held rows and one that probes them.
pub struct Equal {
    pub held: Scalar,
    pub probe: Scalar,
    /// The one that strings are compared by, if the comparison names it.
    pub collation: Option<Collation>,
}

impl Equal {
    /// The two ways to read a condition as such an equality.
    pub fn both_ways(condition: &Scalar) -> Option<[Self; 2]> {
        let (Scalar::Call(call), (Operator::Compare(Comparison::Equal), [left, right])) =
            (condition, condition.operator()?)
        else {
            return None;
        };
        Some([(left, right), (right, left)].map(|(held, probe)| Self {
            held: held.clone(),
            probe: probe.clone(),
            collation: call.collation,
        }))
    }

    /// `None` where no key does justice to the comparison.
    fn equality(&self, context: &Context) -> Option<Equality> {
        use ColumnType::*;
        let (held, probe) = (self.held.shape(context).ty?, self.probe.shape(context).ty?);
        match (held, probe) {
            (Int { .. }, Int { .. }) | (Json, Json) | (Time { .. }, Time { .. }) => Some(Equality::Alike),
            (Json | Time { .. }, _) | (_, Json | Time { .. }) => None,
            _ if held.is_temporal() || probe.is_temporal() => {
                (held.is_temporal() == probe.is_temporal()).then_some(Equality::Alike)
            }
            _ => Some(match held.collation().zip(probe.collation()) {
                Some((held, probe)) => Equality::Text(self.collation.unwrap_or(held.merge(probe))),
                None => Equality::Number,
            }),
        }
    }
}

#[derive(Clone, Copy)]
enum Equality {
    /// Both sides have the same sort keys.
    Alike,
    Text(Collation),
    Number,
}

impl Equality {
    #[inline]
    fn append_key(self, value: &Datum, key: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Alike => value.append_sort_key(key),
            Self::Text(collation) => collation.append_key(&value.bytes_in(collation)?, key),
            Self::Number => Datum::Double(value.to_f64(Rules::LENIENT)?).append_sort_key(key),
        }
        Ok(())
    }
}

pub struct HashIndex {
    /// For each [`Equal`].
    equalities: Vec<Option<Equality>>,
    hasher: DefaultHashBuilder,
    /// Each hash, with its first row.
    chains: HashTable<(u64, u32)>,
    next: Vec<u32>,
    /// The rows with a NULL among their keys.
    with_null: u32,
}

/// The rows still to be tested.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Candidates {
    Chain(u32),
    From(usize),
}

impl Candidates {
    pub const NONE: Self = Self::Chain(NONE);

    #[inline]
    pub fn next(&mut self, rows: &RowList, index: Option<&HashIndex>) -> Option<usize> {
        match self {
            Self::Chain(NONE) => None,
            Self::Chain(row) => Some(std::mem::replace(row, index?.next[*row as usize]) as usize),
            Self::From(row) => (*row < rows.len()).then(|| std::mem::replace(row, *row + 1)),
        }
    }
}

impl HashIndex {
    /// Each row fills `slots`.
    pub async fn new(keys: &[Equal], rows: &RowList, slots: &[Slot], run: &mut Run<'_>) -> Result<Self> {
        let mut index = Self {
            equalities: keys.iter().map(|key| key.equality(run.context)).collect(),
            hasher: DefaultHashBuilder::default(),
            chains: HashTable::with_capacity(rows.len()),
            next: vec![NONE; rows.len()],
            with_null: NONE,
        };
        // Backwards, so that a chain runs forwards.
        for row in (0..rows.len()).rev() {
            rows.restore(row, slots, run.frame);
            let held = keys.iter().map(|key| &key.held);
            let first = match index.hash(held, run.context, &Row::of_frame(run.frame), &mut run.key)? {
                None => &mut index.with_null,
                Some(hash) => match index.chains.entry(hash, |chain| chain.0 == hash, |chain| chain.0) {
                    Entry::Occupied(chain) => &mut chain.into_mut().1,
                    Entry::Vacant(chain) => &mut chain.insert((hash, NONE)).into_mut().1,
                },
            };
            index.next[row] = std::mem::replace(first, row as u32);
            run.pacer.step().await;
        }
        Ok(index)
    }

    /// `None` if a probing value is NULL.
    #[inline]
    pub fn find<'a>(
        &self,
        keys: &'a [Equal],
        context: &'a Context,
        row: &Row<'a>,
        key: &mut Vec<u8>,
    ) -> Result<Option<Candidates>> {
        let chain = |hash| self.chains.find(hash, |chain| chain.0 == hash).map_or(NONE, |chain| chain.1);
        Ok(self.hash(keys.iter().map(|key| &key.probe), context, row, key)?.map(|hash| Candidates::Chain(chain(hash))))
    }

    pub fn with_null(&self) -> Candidates {
        Candidates::Chain(self.with_null)
    }

    #[inline]
    fn hash<'a>(
        &self,
        scalars: impl Iterator<Item = &'a Scalar>,
        context: &'a Context,
        row: &Row<'a>,
        key: &mut Vec<u8>,
    ) -> Result<Option<u64>> {
        key.clear();
        for (scalar, equality) in scalars.zip(&self.equalities) {
            // A sole integer is hashed without a key.
            let is_sole = matches!(self.equalities[..], [Some(Equality::Alike)]);
            if is_sole && let Plain::Int(number) = scalar.plain(context, row) {
                return Ok(Some(self.hasher.hash_one(number)));
            }
            let value = scalar.eval(context, row)?;
            if is_sole && let Datum::Int(number) = value {
                return Ok(Some(self.hasher.hash_one(number as i64)));
            }
            if value.is_null() {
                return Ok(None);
            }
            if let Some(equality) = equality {
                equality.append_key(&value, key)?;
            }
        }
        Ok(Some(self.hasher.hash_one(key.as_slice())))
    }
}
