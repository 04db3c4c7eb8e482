//! Aggregate functions: how they are bound, their types, and their running totals.

use super::frame::Origin;
use super::held::pack_scalar;
use super::sort::{Sorter, directed, write_key};
use crate::error::{Code, Error, Result};
use crate::sql::arithmetic;
use crate::sql::bind::{Binder, Clause};
use crate::sql::plain::Plain;
use crate::sql::scalar::{Context, Row, Scalar};
use crate::sql::shape::Shape;
use crate::syntax::statement::{Arithmetic, Expr};
use crate::syntax::tree::{GroupConcat, Order};
use crate::value::{Collation, ColumnType, Datum, Value};

const MAX_AGGREGATES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    Count,
    Sum,
    Average,
    Min,
    Max,
    BitAnd,
    BitOr,
    BitXor,
    Variance { of_sample: bool, root: bool },
    Concat,
}

impl Fold {
    pub fn find(name: &str) -> Option<Self> {
        Some(match name {
            "COUNT" => Self::Count,
            "SUM" => Self::Sum,
            "AVG" => Self::Average,
            "MIN" => Self::Min,
            "MAX" => Self::Max,
            "BIT_AND" => Self::BitAnd,
            "BIT_OR" => Self::BitOr,
            "BIT_XOR" => Self::BitXor,
            "VARIANCE" | "VAR_POP" | "VAR_SAMP" => Self::Variance { of_sample: name == "VAR_SAMP", root: false },
            "STD" | "STDDEV" | "STDDEV_POP" | "STDDEV_SAMP" => {
                Self::Variance { of_sample: name == "STDDEV_SAMP", root: true }
            }
            _ => return None,
        })
    }
}

#[derive(PartialEq)]
pub struct Aggregate {
    pub fold: Fold,
    /// A row counts if none is NULL.
    pub args: Vec<Scalar>,
    pub distinct: bool,
    concat: Option<Concat>,
}

#[derive(PartialEq)]
struct Concat {
    /// The arguments as one string.
    text: Scalar,
    order: Vec<Order<Scalar>>,
    separator: Scalar,
}

impl Binder<'_> {
    pub fn aggregate(&mut self, fold: Fold, distinct: bool, args: Vec<Expr>) -> Result<Scalar> {
        let takes_distinct = matches!(fold, Fold::Count | Fold::Sum | Fold::Average | Fold::Min | Fold::Max);
        if args.is_empty() || (args.len() > 1 && !(distinct && fold == Fold::Count)) || (distinct && !takes_distinct) {
            return Err(Error::new(
                Code::SYNTAX,
                "You have an error in your SQL syntax: an aggregate takes one argument",
            ));
        }
        let distinct = distinct && !matches!(fold, Fold::Min | Fold::Max);
        self.add_aggregate(|binder| Ok(Aggregate { fold, args: binder.scalars(args)?, distinct, concat: None }))
    }

    pub fn group_concat(&mut self, GroupConcat { distinct, args, order, separator }: GroupConcat) -> Result<Scalar> {
        self.add_aggregate(|binder| {
            let args = binder.scalars(args)?;
            let item = |Order { expr, descending }| {
                let expr = match binder.listed(&expr, args.len())? {
                    Some(position) => args[position].clone(),
                    None => binder.scalar(expr)?,
                };
                Ok(Order { expr, descending })
            };
            let order = order.into_iter().map(item).collect::<Result<_>>()?;
            let concat = Concat {
                text: binder.call_function("CONCAT", args.clone())?,
                order,
                separator: binder.scalar(separator)?,
            };
            Ok(Aggregate { fold: Fold::Concat, args, distinct, concat: Some(concat) })
        })
    }

    fn add_aggregate(&mut self, bind: impl FnOnce(&mut Self) -> Result<Aggregate>) -> Result<Scalar> {
        let misplaced = || Error::new(Code::MISPLACED_AGGREGATE, "Invalid use of group function");
        if std::mem::replace(&mut self.scope().in_aggregate, true) {
            return Err(misplaced());
        }
        let aggregate = bind(self)?;
        let (is_outermost, scope, mut slots) = (self.is_outermost(), self.scope(), Vec::new());
        scope.in_aggregate = false;
        aggregate.scalars().for_each(|scalar| scalar.add_slots(&mut slots));
        if !slots.is_empty() && slots.iter().all(|slot| slot.is_in(&(Default::default()..scope.start))) {
            return Err(Error::unsupported("an aggregate of an outer query's columns in a subquery"));
        }
        if is_outermost
            || !matches!(scope.clause, Clause::Items | Clause::Having | Clause::Order)
            || aggregate.scalars().any(Scalar::has_aggregate)
        {
            return Err(misplaced());
        }
        let is_same = |known: &&Scalar| matches!(known.aggregate(), Some(known) if *known == aggregate);
        if let Some(known) = scope.aggregates.iter().find(is_same) {
            return Ok(known.clone());
        }
        if scope.aggregates.len() == MAX_AGGREGATES {
            return Err(Error::new(Code::TOO_MANY_COLUMNS, "Too many columns"));
        }
        let scalar = self.computed(Origin::Aggregate(aggregate), false);
        self.scope().aggregates.push(scalar.clone());
        Ok(scalar)
    }
}

impl Scalar {
    pub(super) fn aggregate(&self) -> Option<&Aggregate> {
        let Self::Computed(computed) = self else { return None };
        if let Origin::Aggregate(aggregate) = &computed.origin { Some(aggregate) } else { None }
    }
}

impl Aggregate {
    /// All that it evaluates on a row.
    pub fn scalars(&self) -> impl Iterator<Item = &Scalar> {
        self.args.iter().chain(self.concat.iter().flat_map(|concat| &concat.order).map(|item| &item.expr))
    }

    pub fn shape(&self, context: &Context) -> Shape {
        let arg = self.concat.as_ref().map_or(&self.args[0], |concat| &concat.text).shape(context);
        let shape = match self.fold {
            Fold::Count => return Shape::SIGNED,
            Fold::BitAnd | Fold::BitOr | Fold::BitXor => return Shape::UNSIGNED,
            Fold::Sum => arg.sum(),
            Fold::Average => arg.average(),
            Fold::Min | Fold::Max => arg,
            Fold::Variance { .. } => Shape::DOUBLE,
            Fold::Concat => Shape::computed(ColumnType::Varchar { chars: u32::MAX, collation: collation_of(arg) }),
        };
        Shape { nullable: true, ..shape }
    }

    pub fn new_total(&self) -> Total {
        let state = match self.fold {
            Fold::Count | Fold::Sum | Fold::Average => State::Sum(0, Value::Null),
            Fold::Min | Fold::Max => State::Extreme(Value::Null),
            Fold::BitAnd => State::Bits(u64::MAX),
            Fold::BitOr | Fold::BitXor => State::Bits(0),
            Fold::Variance { .. } => State::Spread { mean: 0.0, squares: 0.0 },
            Fold::Concat => State::Pieces(Box::new(Sorter::new(usize::MAX))),
        };
        Total { count: 0, state }
    }

    /// Whether it is `COUNT(*)`.
    pub fn counts_rows(&self) -> bool {
        self.fold == Fold::Count
            && !self.distinct
            && matches!(&self.args[..], [Scalar::Constant(value)] if !value.is_null())
    }

    /// Adds a row that needs only to be counted, or to have an integer added or compared. False for any other.
    #[inline(always)]
    pub fn add_plain<'a>(&'a self, total: &mut Total, context: &'a Context, row: &Row<'a>) -> bool {
        let ([arg], false) = (&self.args[..], self.distinct) else { return false };
        match (self.fold, arg.plain(context, row), &mut total.state) {
            (Fold::Count, Plain::Int(_) | Plain::Text(..), _) => {}
            (_, Plain::Int(number), State::Sum(integers, _)) => *integers += i128::from(number),
            (Fold::Min, Plain::Int(number), State::Extreme(Datum::Int(least))) => *least = (*least).min(number.into()),
            (Fold::Max, Plain::Int(number), State::Extreme(Datum::Int(most))) => *most = (*most).max(number.into()),
            _ => return false,
        }
        total.count += 1;
        true
    }

    /// Adds a row whose first argument is `value`, which is not NULL. Returns the bytes that the total grew by.
    #[inline]
    pub fn add<'a>(
        &'a self,
        total: &mut Total,
        value: Datum,
        context: &'a Context,
        row: &Row<'a>,
        key: &mut Vec<u8>,
    ) -> Result<usize> {
        let rules = context.rules;
        total.count += 1;
        match (&mut total.state, value) {
            _ if self.fold == Fold::Count => {}
            (State::Sum(integers, _), Datum::Int(number)) => *integers += number,
            (State::Sum(_, rest), value) => {
                let value = value.numeric(rules)?;
                *rest = match (&*rest, value) {
                    (Datum::Null, value) => value.exact().map_or(value, Datum::Decimal),
                    (rest, value) => arithmetic::apply(Arithmetic::Add, rest, &value, false, rules)?,
                };
            }
            (State::Extreme(extreme), value) => {
                let order = value.compare(extreme, None, rules)?;
                if order.is_none_or(|order| if self.fold == Fold::Min { order.is_lt() } else { order.is_gt() }) {
                    let grown = value.byte_count().saturating_sub(extreme.byte_count());
                    *extreme = value.into_owned();
                    return Ok(grown);
                }
            }
            (State::Bits(bits), value) => {
                let other = value.to_integer(rules)? as u64;
                *bits = match self.fold {
                    Fold::BitAnd => *bits & other,
                    Fold::BitOr => *bits | other,
                    _ => *bits ^ other,
                };
            }
            (State::Spread { mean, squares }, value) => {
                let number = value.to_f64(rules)?;
                let distance = number - *mean;
                *mean += distance / total.count as f64;
                *squares += distance * (number - *mean);
            }
            (State::Pieces(pieces), _) => {
                const OVERHEAD_BYTES: usize = 128;
                let Some(Concat { text, order, .. }) = &self.concat else { return Ok(0) };
                write_key(directed(order), context, row, key)?;
                pieces.push(key, |out| pack_scalar(text, context, row, out))?;
                return Ok(key.len() + OVERHEAD_BYTES);
            }
        }
        Ok(0)
    }

    pub fn result(&self, Total { count, state }: Total, max_concat_bytes: usize, context: &Context) -> Result<Value> {
        let rows = Value::Int(count.into());
        match (self.fold, state) {
            (Fold::Count, _) => Ok(rows),
            (_, State::Bits(bits)) => Ok(Value::Int(bits.into())),
            _ if count == 0 => Ok(Value::Null),
            (fold, State::Sum(integers, rest)) => {
                // An expression yields integers only, or none.
                let sum = if rest.is_null() { Value::Decimal(integers.into()) } else { rest };
                let sum = if fold == Fold::Sum {
                    sum
                } else {
                    arithmetic::apply(Arithmetic::Divide, &sum, &rows, false, context.rules)?
                };
                self.shape_if_inexact(sum, context)
            }
            (_, State::Extreme(Datum::Member(text, collation, _))) => Ok(Datum::Text(text, collation)),
            (_, State::Extreme(extreme)) => Ok(extreme),
            (Fold::Variance { of_sample, root }, State::Spread { squares, .. }) => {
                let variance = squares / (count - u64::from(of_sample)) as f64;
                Ok(if variance.is_finite() {
                    Value::Double(if root { variance.sqrt() } else { variance })
                } else {
                    Value::Null
                })
            }
            (_, State::Pieces(mut pieces)) => self.join(&mut pieces, max_concat_bytes, context),
            (_, State::Spread { .. }) => Ok(Value::Null),
        }
    }

    /// An ENUM's numbers add up exactly, but their sum is a DOUBLE.
    fn shape_if_inexact(&self, sum: Value, context: &Context) -> Result<Value> {
        match (&sum, self.shape(context).ty) {
            (Datum::Decimal(_) | Datum::Float(_), Some(ColumnType::Float { .. })) => {
                sum.to_f64(context.rules).map(Value::Double)
            }
            _ => Ok(sum),
        }
    }

    fn join(&self, pieces: &mut Sorter, max_bytes: usize, context: &Context) -> Result<Value> {
        let Some(Concat { text, separator, .. }) = &self.concat else { return Ok(Value::Null) };
        let (collation, separator) = (collation_of(text.shape(context)), separator.eval_constant(context)?);
        let (separator, mut joined) = (separator.bytes_in(collation)?, Vec::new());
        for (position, piece) in pieces.rows().flatten().enumerate() {
            joined.extend_from_slice(if position == 0 { &[] } else { &separator });
            joined.extend_from_slice(&piece.bytes());
            if joined.len() > max_bytes {
                let is_inside_char = |end: usize| collation.max_char_bytes() > 1 && joined[end] & 0xc0 == 0x80;
                joined.truncate((0..=max_bytes).rfind(|&end| !is_inside_char(end)).unwrap_or(0));
                let message = format!("Row {} was cut by GROUP_CONCAT()", position + 1);
                context.rules.complain(Error::new(Code::CUT_BY_GROUP_CONCAT, message))?;
                break;
            }
        }
        Ok(Value::Text(joined.into(), collation))
    }
}

fn collation_of(shape: Shape) -> Collation {
    shape.ty.and_then(ColumnType::collation).unwrap_or(Collation::Binary)
}

/// An aggregate of the rows so far.
pub struct Total {
    pub count: u64,
    state: State,
}

enum State {
    /// Of the integers, which 2^63 rows cannot overflow, and of other numbers.
    Sum(i128, Value),
    Extreme(Value),
    Bits(u64),
    Spread {
        mean: f64,
        squares: f64,
    },
    Pieces(Box<Sorter>),
}
