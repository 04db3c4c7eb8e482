//! Evaluates a call: the operators here, and functions through their table.

use std::cmp::Ordering;

use super::call::{Call, Callee};
use super::member_set::MemberSet;
use super::scalar::{Context, Row, Scalar};
use super::{arithmetic, cast, function, row_comparison};
use crate::error::{Code, Error, Result};
use crate::syntax::statement::{Comparison, Operator};
use crate::value::{ColumnType, Datum};

impl Call {
    pub fn eval<'a>(&'a self, context: &'a Context, row: &Row<'a>) -> Result<Datum<'a>> {
        let operator = match self.callee {
            Callee::Operator(operator) => operator,
            Callee::Function(function) => return function.eval(self, context, row),
        };
        let (value, rules) = (|position: usize| self.args[position].eval(context, row), context.rules);
        let truth = match operator {
            Operator::And => connect(false, self.args.iter().map(|arg| arg.truth(context, row)))?,
            Operator::Or => connect(true, self.args.iter().map(|arg| arg.truth(context, row)))?,
            Operator::Not => self.args[0].truth(context, row)?.map(|truth| !truth),
            Operator::IsNull => Some(value(0)?.is_null()),
            Operator::IsTrue => Some(self.args[0].truth(context, row)? == Some(true)),
            Operator::IsFalse => Some(self.args[0].truth(context, row)? == Some(false)),
            Operator::Compare(comparison) => {
                self.order(&value(0)?, &value(1)?, context)?.map(|order| holds(comparison, order))
            }
            Operator::Same => {
                let (left, right) = (value(0)?, value(1)?);
                Some(self.order(&left, &right, context)?.map_or(left.is_null() && right.is_null(), Ordering::is_eq))
            }
            Operator::Between => self.is_between(context, row)?,
            Operator::In => self.is_member(&value(0)?, context, row)?,
            Operator::Like => function::like(self, context, row)?,
            Operator::Negate => return arithmetic::negate(&value(0)?, self.args[0].is_literal(), rules),
            Operator::Arithmetic(operation) => {
                return arithmetic::apply(operation, &value(0)?, &value(1)?, self.unsigned, rules);
            }
            Operator::Cast(target) => return cast::apply(target, &self.args[0], value(0)?, rules),
            Operator::Collate(collation) => return cast::collate(value(0)?, collation),
            Operator::Opaque => return value(0),
            Operator::Row => return Err(row_comparison::wrong_width(1)),
        };
        Ok(truth.map_or(Datum::Null, Datum::from))
    }

    /// Compares the two operands.
    #[inline]
    fn order(&self, left: &Datum, right: &Datum, context: &Context) -> Result<Option<Ordering>> {
        if left.is_temporal() || right.is_temporal() {
            check_date(left, right, &self.args[1], context)?;
            check_date(right, left, &self.args[0], context)?;
        }
        match self.args[..] {
            [Scalar::Column(_, ColumnType::Year), ref other] if other.is_constant() => {
                left.compare(&as_year(right), None, context.rules)
            }
            _ => left.compare(right, self.collation, context.rules),
        }
    }

    fn is_between<'a>(&'a self, context: &'a Context, row: &Row<'a>) -> Result<Option<bool>> {
        let value = |position: usize| self.args[position].eval(context, row);
        let (mut tested, low, high) = (value(0)?, value(1)?, value(2)?);
        // One number makes both comparisons numeric, even one that is NULL here.
        let is_number =
            |value: &Datum, arg: &Scalar| value.is_number() || (value.is_null() && arg.shape(context).is_number());
        if tested.collation().is_some() && (is_number(&low, &self.args[1]) || is_number(&high, &self.args[2])) {
            tested = tested.comparand(context.rules)?;
        }
        let above = tested.compare(&low, self.collation, context.rules)?.map(Ordering::is_ge);
        let below = tested.compare(&high, self.collation, context.rules)?.map(Ordering::is_le);
        Ok(if above == Some(false) || below == Some(false) { Some(false) } else { above.and(below) })
    }

    fn is_member<'a>(&'a self, tested: &Datum, context: &'a Context, row: &Row<'a>) -> Result<Option<bool>> {
        let list = &self.args[1..];
        if let Some(place) = self.set.and_then(|place| context.sets.get(place))
            && !tested.is_null()
            && let Some(set) = place.get_or_init(|| MemberSet::new(list, tested, self.collation, context))
            && let Some(truth) = set.contains(tested)
        {
            return Ok(truth);
        }
        let equals = |member: &'a Scalar| {
            Ok(tested.compare(&member.eval(context, row)?, self.collation, context.rules)?.map(Ordering::is_eq))
        };
        connect(true, list.iter().map(equals))
    }
}

/// A constant string that is compared with a date must be one.
fn check_date(date: &Datum, other: &Datum, source: &Scalar, context: &Context) -> Result<()> {
    let kind = match date {
        Datum::Date(_) => "DATE",
        Datum::DateTime(..) => "DATETIME",
        _ => return Ok(()),
    };
    if other.collation().is_some() && source.is_constant() && !other.is_allowed_date(context.rules) {
        context.rules.complain(other.incorrect_datetime())?;
        return Err(Error::new(Code::WRONG_VALUE, format!("Incorrect {kind} value: '{:.128}'", other.to_string())));
    }
    Ok(())
}

/// A constant that is compared with a YEAR may have two digits.
fn as_year<'a>(constant: &'a Datum) -> Datum<'a> {
    let mut field = Vec::new();
    match (constant, ColumnType::Year.fit(constant, "", 0, &mut field)) {
        (Datum::Int(_) | Datum::Text(..), Ok(())) => ColumnType::Year.value(Some(&field)).into_owned(),
        _ => constant.borrowed(),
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
pub fn holds(comparison: Comparison, order: Ordering) -> bool {
    match comparison {
        Comparison::Equal => order.is_eq(),
        Comparison::NotEqual => order.is_ne(),
        Comparison::Less => order.is_lt(),
        Comparison::LessOrEqual => order.is_le(),
        Comparison::Greater => order.is_gt(),
        Comparison::GreaterOrEqual => order.is_ge(),
    }
}
