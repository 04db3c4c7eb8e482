//! Evaluates a call: the operators here, and functions through their table.

use std::cmp::Ordering;

use super::call::{Call, Callee};
use super::member_set::MemberSet;
use super::plain::Plain;
use super::scalar::{Context, Row, Scalar};
use super::{arithmetic, cast, function, row_comparison};
use crate::error::{Code, Error, Result};
use crate::syntax::statement::{Comparison, Operator};
use crate::value::{Collation, ColumnType, DateTime, Datum, Rules};

impl Call {
    pub fn eval<'a>(&'a self, context: &'a Context, row: &Row<'a>) -> Result<Datum<'a>> {
        let operator = match self.callee {
            Callee::Operator(operator) => operator,
            Callee::Function(function) => return function.eval(self, context, row),
        };
        let (value, rules) = (|position: usize| self.args[position].eval(context, row), context.rules);
        match operator {
            Operator::Negate => arithmetic::negate(&value(0)?, self.constant, rules),
            Operator::Arithmetic(operation) => {
                arithmetic::apply(operation, &value(0)?, &value(1)?, self.unsigned, rules)
            }
            Operator::Cast(target) => cast::apply(target, &self.args[0], value(0)?, rules),
            Operator::Collate(collation) => cast::collate(value(0)?, collation),
            Operator::Opaque => value(0),
            Operator::Row => Err(row_comparison::wrong_width(1)),
            _ => Ok(self.truth(context, row)?.map_or(Datum::Null, Datum::from)),
        }
    }

    /// `None` for NULL.
    pub fn truth<'a>(&'a self, context: &'a Context, row: &Row<'a>) -> Result<Option<bool>> {
        if let (Callee::Operator(Operator::Compare(comparison)), [left, right]) = (&self.callee, &self.args[..]) {
            match (left.plain(context, row), right.plain(context, row)) {
                (Plain::Int(left), Plain::Int(right)) => return Ok(Some(holds(*comparison, left.cmp(&right)))),
                (Plain::Text(left, one), Plain::Text(right, other)) => {
                    if let Some(collation) = self.shared_collation(one, other) {
                        return Ok(Some(holds(*comparison, collation.compare(left, right))));
                    }
                }
                _ => {}
            }
        }
        self.test(context, row)
    }

    /// The collation that it works in, if strings in these two need no conversion to it.
    #[inline(always)]
    pub(super) fn shared_collation(&self, one: Collation, other: Collation) -> Option<Collation> {
        let collation = self.collation.unwrap_or_else(|| one.merge(other));
        let fits = |own: Collation| own == collation || own.charset() == collation.charset();
        (fits(one) && fits(other)).then_some(collation)
    }

    #[inline(never)]
    fn test<'a>(&'a self, context: &'a Context, row: &Row<'a>) -> Result<Option<bool>> {
        let value = |position: usize| self.args[position].eval(context, row);
        let Callee::Operator(operator) = self.callee else { return self.eval(context, row)?.truth(context.rules) };
        Ok(match operator {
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
            Operator::Negate
            | Operator::Arithmetic(_)
            | Operator::Cast(_)
            | Operator::Collate(_)
            | Operator::Opaque
            | Operator::Row => self.eval(context, row)?.truth(context.rules)?,
        })
    }

    /// Compares the two operands.
    #[inline]
    fn order(&self, left: &Datum, right: &Datum, context: &Context) -> Result<Option<Ordering>> {
        match (left, right) {
            (Datum::Date(date) | Datum::DateTime(date, _), Datum::Text(..)) if self.args[1].is_constant() => {
                return Ok(Some(date.cmp(&constant_date(right, left, context.rules)?)));
            }
            (Datum::Text(..), Datum::Date(date) | Datum::DateTime(date, _)) if self.args[0].is_constant() => {
                return Ok(Some(constant_date(left, right, context.rules)?.cmp(date)));
            }
            _ => {}
        }
        self.compare(left, right, &self.args[1], context)
    }

    /// Compares the first operand's value with that of `source`.
    #[inline]
    fn compare(&self, tested: &Datum, other: &Datum, source: &Scalar, context: &Context) -> Result<Option<Ordering>> {
        match self.args[0] {
            Scalar::Column(_, ColumnType::Year) if source.is_constant() => {
                tested.compare(&as_year(other), None, context.rules)
            }
            _ => tested.compare(other, self.collation, context.rules),
        }
    }

    fn is_between<'a>(&'a self, context: &'a Context, row: &Row<'a>) -> Result<Option<bool>> {
        if let Plain::Int(tested) = self.args[0].plain(context, row)
            && let Plain::Int(low) = self.args[1].plain(context, row)
            && let Plain::Int(high) = self.args[2].plain(context, row)
        {
            return Ok(Some((low..=high).contains(&tested)));
        }
        let value = |position: usize| self.args[position].eval(context, row);
        let (mut tested, low, high) = (value(0)?, value(1)?, value(2)?);
        // One number makes both comparisons numeric, even one that is NULL here.
        let is_number =
            |value: &Datum, arg: &Scalar| value.is_number() || (value.is_null() && arg.shape(context).is_number());
        if tested.collation().is_some() && (is_number(&low, &self.args[1]) || is_number(&high, &self.args[2])) {
            tested = tested.comparand(context.rules)?;
        }
        let above = self.compare(&tested, &low, &self.args[1], context)?.map(Ordering::is_ge);
        let below = self.compare(&tested, &high, &self.args[2], context)?.map(Ordering::is_le);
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
            Ok(self.compare(tested, &member.eval(context, row)?, member, context)?.map(Ordering::is_eq))
        };
        connect(true, list.iter().map(equals))
    }
}

/// A constant string that is compared with a date must be one.
fn constant_date(text: &Datum, beside: &Datum, rules: Rules) -> Result<DateTime> {
    match text.read_datetime(rules) {
        Ok(reading) if rules.allows(reading.value) => {
            if reading.truncated {
                rules.complain(text.incorrect_datetime())?;
            }
            Ok(reading.value)
        }
        _ => {
            rules.complain(text.incorrect_datetime())?;
            let kind = if let Datum::Date(_) = beside { "DATE" } else { "DATETIME" };
            Err(Error::new(Code::WRONG_VALUE, format!("Incorrect {kind} value: '{:.128}'", text.to_string())))
        }
    }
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
