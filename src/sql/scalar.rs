//! Expressions with their names looked up, and their evaluation on the borrowed fields of a row.

use std::cell::{OnceCell, RefCell};
use std::cmp::Ordering;
use std::rc::Rc;

use super::arithmetic;
use super::function::{self, Function};
use super::member_set::MemberSet;
use crate::epoch::Epoch;
use crate::error::Result;
use crate::schema::{Fields, RowLayout};
use crate::store::RowRef;
use crate::syntax::statement::{Comparison, Operator};
use crate::value::{Collation, ColumnType, Datum, Value};

#[derive(Clone, Debug, PartialEq)]
pub enum Scalar {
    Constant(Value),
    Param(usize),
    /// One of the plan's inputs, which are computed before the statement runs.
    Input(usize),
    Column(usize, ColumnType),
    RowGci,
    RowAuthor,
    /// What an earlier assignment of the same UPDATE gave a column.
    Assigned(usize, ColumnType),
    Aggregate(usize),
    Call(Rc<Call>),
}

#[derive(Debug, PartialEq)]
pub struct Call {
    pub callee: Callee,
    pub args: Vec<Scalar>,
    /// The collation of the columns among the arguments, which outranks that of literals.
    pub collation: Option<Collation>,
    /// Whether integer results are BIGINT UNSIGNED.
    pub unsigned: bool,
    /// Whether it is the same for all rows.
    pub constant: bool,
    /// For a long constant IN list, its place in [`Context::sets`].
    pub set: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Callee {
    Operator(Operator),
    Function(Function),
}

/// What stays the same while a statement runs.
#[derive(Default)]
pub struct Context<'a> {
    pub params: &'a [Datum<'a>],
    pub inputs: &'a [Value],
    pub sets: Vec<OnceCell<Option<MemberSet>>>,
    /// In a statement that changes rows, what would be a warning is an error.
    pub strict: bool,
}

/// A field that is being written.
#[derive(Default)]
pub struct FieldBuffer {
    pub is_null: bool,
    pub bytes: Vec<u8>,
}

impl FieldBuffer {
    #[inline]
    pub fn get(&self) -> Option<&[u8]> {
        (!self.is_null).then_some(&self.bytes)
    }
}

/// What changes from row to row. The default serves constant expressions.
#[derive(Default)]
pub struct Row<'a> {
    stored: Option<(&'a RowLayout, RowRef<'a>)>,
    /// The next column and the fields from there on, so that reading columns in order is linear.
    unread: RefCell<Option<(usize, Fields<'a>)>>,
    assigned: &'a [FieldBuffer],
    aggregates: &'a [Value],
}

impl<'a> Row<'a> {
    #[inline]
    pub fn new(layout: &'a RowLayout, row: RowRef<'a>) -> Self {
        Self { stored: Some((layout, row)), ..Self::default() }
    }

    #[inline]
    pub fn with_assigned(self, assigned: &'a [FieldBuffer]) -> Self {
        Self { assigned, ..self }
    }

    pub fn of_aggregates(aggregates: &'a [Value]) -> Self {
        Self { aggregates, ..Self::default() }
    }

    #[inline]
    fn field(&self, column: usize) -> Option<&'a [u8]> {
        let (layout, row) = self.stored?;
        let mut unread = self.unread.borrow_mut();
        let (next, fields) = match &mut *unread {
            Some(place) if place.0 <= column => place,
            behind => behind.insert((0, layout.fields(row.image))),
        };
        fields.nth(column - std::mem::replace(next, column + 1)).flatten()
    }
}

impl Scalar {
    pub fn is_constant(&self) -> bool {
        match self {
            Self::Constant(_) | Self::Param(_) | Self::Input(_) => true,
            Self::Call(call) => call.constant,
            _ => false,
        }
    }

    /// The operator and its operands, if this applies one.
    pub fn operator(&self) -> Option<(Operator, &[Scalar])> {
        let Self::Call(call) = self else { return None };
        let Callee::Operator(operator) = call.callee else { return None };
        Some((operator, &call.args))
    }

    #[inline]
    pub fn eval<'a>(&'a self, context: &'a Context, row: &Row<'a>) -> Result<Datum<'a>> {
        Ok(match *self {
            Self::Constant(ref value) => value.borrowed(),
            Self::Param(number) => context.params[number].borrowed(),
            Self::Input(number) => context.inputs[number].borrowed(),
            Self::Column(column, ty) => ty.value(row.field(column)),
            Self::RowGci => Datum::Int(row.stored.map_or(Epoch::NONE, |(_, row)| row.gci).0.into()),
            Self::RowAuthor => Datum::Int(row.stored.map_or(0, |(_, row)| row.author).into()),
            Self::Assigned(number, ty) => ty.value(row.assigned[number].get()),
            Self::Aggregate(number) => row.aggregates[number].borrowed(),
            Self::Call(ref call) => return call.eval(context, row),
        })
    }

    #[inline]
    pub fn eval_constant<'a>(&'a self, context: &'a Context) -> Result<Datum<'a>> {
        self.eval(context, &Row::default())
    }

    /// `None` for NULL.
    #[inline]
    pub fn truth<'a>(&'a self, context: &'a Context, row: &Row<'a>) -> Result<Option<bool>> {
        Ok(match self.eval(context, row)? {
            Datum::Null => None,
            Datum::Int(number) => Some(number != 0),
            other => Some(other.to_f64(context.strict)? != 0.0),
        })
    }
}

impl Call {
    fn eval<'a>(&'a self, context: &'a Context, row: &Row<'a>) -> Result<Datum<'a>> {
        let operator = match self.callee {
            Callee::Operator(operator) => operator,
            Callee::Function(function) => return function.eval(self, context, row),
        };
        let value = |position: usize| self.args[position].eval(context, row);
        let order = |left: &Datum, right: &Datum| left.compare(right, self.collation, context.strict);
        let truth = match operator {
            Operator::And => connect(false, self.args.iter().map(|arg| arg.truth(context, row)))?,
            Operator::Or => connect(true, self.args.iter().map(|arg| arg.truth(context, row)))?,
            Operator::Not => self.args[0].truth(context, row)?.map(|truth| !truth),
            Operator::IsNull => Some(value(0)?.is_null()),
            Operator::IsTrue => Some(self.args[0].truth(context, row)? == Some(true)),
            Operator::IsFalse => Some(self.args[0].truth(context, row)? == Some(false)),
            Operator::Compare(comparison) => order(&value(0)?, &value(1)?)?.map(|order| holds(comparison, order)),
            Operator::Same => {
                let (left, right) = (value(0)?, value(1)?);
                Some(order(&left, &right)?.map_or(left.is_null() && right.is_null(), Ordering::is_eq))
            }
            Operator::Between => {
                let (mut tested, low, high) = (value(0)?, value(1)?, value(2)?);
                // One number makes both comparisons numeric.
                if tested.collation().is_some() && (low.is_number() || high.is_number()) {
                    tested = tested.comparand(context.strict)?;
                }
                let above = order(&tested, &low)?.map(Ordering::is_ge);
                let below = order(&tested, &high)?.map(Ordering::is_le);
                if above == Some(false) || below == Some(false) { Some(false) } else { above.and(below) }
            }
            Operator::In => self.is_member(&value(0)?, context, row)?,
            Operator::Like => function::like(self, context, row)?,
            Operator::Negate => return arithmetic::negate(&value(0)?, self.constant, context.strict),
            Operator::Arithmetic(operation) => {
                return arithmetic::apply(operation, &value(0)?, &value(1)?, self.unsigned, context.strict);
            }
        };
        Ok(truth.map_or(Datum::Null, Datum::from))
    }

    fn is_member<'a>(&'a self, tested: &Datum, context: &'a Context, row: &Row<'a>) -> Result<Option<bool>> {
        let list = &self.args[1..];
        if let Some(place) = self.set
            && let Some(set) = context.sets[place].get_or_init(|| MemberSet::new(list, tested, self.collation, context))
            && let Some(truth) = set.contains(tested)
        {
            return Ok(truth);
        }
        let equals = |member: &'a Scalar| {
            Ok(tested.compare(&member.eval(context, row)?, self.collation, context.strict)?.map(Ordering::is_eq))
        };
        connect(true, list.iter().map(equals))
    }
}

/// AND, which `false` decides, or OR, which `true` decides.
#[inline]
fn connect(decisive: bool, truths: impl Iterator<Item = Result<Option<bool>>>) -> Result<Option<bool>> {
    let mut result = Some(!decisive);
    for truth in truths {
        match truth? {
            Some(truth) if truth == decisive => return Ok(Some(decisive)),
            Some(_) => {}
            None => result = None,
        }
    }
    Ok(result)
}

#[inline]
fn holds(comparison: Comparison, order: Ordering) -> bool {
    match comparison {
        Comparison::Equal => order.is_eq(),
        Comparison::NotEqual => order.is_ne(),
        Comparison::Less => order.is_lt(),
        Comparison::LessOrEqual => order.is_le(),
        Comparison::Greater => order.is_gt(),
        Comparison::GreaterOrEqual => order.is_ge(),
    }
}
