//! COUNT, SUM, AVG, MIN and MAX over all rows of a query.

use super::arithmetic;
use super::buffer::KeySet;
use super::scalar::{Context, Row, Scalar};
use super::shape::Shape;
use crate::error::Result;
use crate::syntax::statement::Arithmetic;
use crate::value::{Datum, Rules, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    Count,
    Sum,
    Average,
    Min,
    Max,
}

impl Fold {
    pub fn find(name: &str) -> Option<Self> {
        Some(match name {
            "COUNT" => Self::Count,
            "SUM" => Self::Sum,
            "AVG" => Self::Average,
            "MIN" => Self::Min,
            "MAX" => Self::Max,
            _ => return None,
        })
    }
}

#[derive(Debug, PartialEq)]
pub struct Aggregate {
    pub fold: Fold,
    pub arg: Scalar,
    pub distinct: bool,
}

impl Aggregate {
    pub fn shape(&self, context: &Context) -> Shape {
        match self.fold {
            Fold::Count => Shape::SIGNED,
            Fold::Sum => self.arg.shape(context).sum(),
            Fold::Average => self.arg.shape(context).average(),
            Fold::Min | Fold::Max => self.arg.shape(context).or_null(),
        }
    }
}

/// An aggregate of the rows so far.
#[derive(Default)]
pub struct Total {
    count: u64,
    /// The sum of the integers, which 2^63 rows cannot overflow.
    integers: i128,
    /// The sum of other numbers, or the extreme value.
    value: Value,
    seen: KeySet,
    key: Vec<u8>,
}

impl Total {
    #[inline]
    pub fn add<'a>(&mut self, aggregate: &'a Aggregate, context: &'a Context, row: &Row<'a>) -> Result<()> {
        let value = aggregate.arg.eval(context, row)?;
        if value.is_null() {
            return Ok(());
        }
        if aggregate.distinct {
            self.key.clear();
            value.append_sort_key(&mut self.key);
            if !self.seen.insert(&self.key)? {
                return Ok(());
            }
        }
        self.count += 1;
        match (aggregate.fold, value) {
            (Fold::Count, _) => {}
            (Fold::Sum | Fold::Average, Datum::Int(number)) => self.integers += number,
            (Fold::Sum | Fold::Average, value) => {
                self.value = arithmetic::apply(Arithmetic::Add, &self.sum(), &value, false, context.rules)?;
            }
            (fold, value) => {
                let order = value.compare(&self.value, None, context.rules)?;
                if order.is_none_or(|order| if fold == Fold::Min { order.is_lt() } else { order.is_gt() }) {
                    self.value = value.into_owned();
                }
            }
        }
        Ok(())
    }

    /// An expression yields integers only, or none.
    fn sum(&self) -> Value {
        if self.value.is_null() { Value::Decimal(self.integers.into()) } else { self.value.clone() }
    }

    pub fn result(&self, fold: Fold) -> Result<Value> {
        let count = Value::Int(self.count.into());
        match fold {
            Fold::Count => Ok(count),
            _ if self.count == 0 => Ok(Value::Null),
            Fold::Sum => Ok(self.sum()),
            Fold::Average => arithmetic::apply(Arithmetic::Divide, &self.sum(), &count, false, Rules::LENIENT),
            Fold::Min | Fold::Max => Ok(self.value.clone()),
        }
    }
}
