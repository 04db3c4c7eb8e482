//! Arithmetic as MySQL does it: in integers if it can, else in decimals, else in doubles.

use std::ops::RangeInclusive;

use super::call::Typing;
use super::scalar::{Context, Scalar};
use super::shape::Shape;
use crate::error::{Code, Error, Result};
use crate::syntax::statement::Arithmetic::{self, *};
use crate::value::{ColumnType, Datum, Decimal, Rounding, Rules, SqlMode, Value};

pub const SIGNED: RangeInclusive<i128> = i64::MIN as i128..=i64::MAX as i128;
const UNSIGNED: RangeInclusive<i128> = 0..=u64::MAX as i128;

/// Whether the operands' types make an integer result BIGINT UNSIGNED.
pub fn is_unsigned(operation: Arithmetic, operands: &[Scalar]) -> bool {
    let is_unsigned = |operand: &Scalar| match operand {
        Scalar::Constant(Datum::Hex(_)) => true,
        Scalar::Call(call) => call.unsigned,
        _ => operand.shape(&Context::default()).is_unsigned(),
    };
    operands.iter().take(if operation == Remainder { 1 } else { 2 }).any(is_unsigned)
}

pub fn shape(operation: Arithmetic, typing: &Typing) -> Shape {
    let (left, right) = (typing.number(0), typing.number(1));
    let unsigned = left.is_unsigned() || (operation != Remainder && right.is_unsigned());
    let (one, other) = (left.whole_digits(), right.whole_digits());
    let digits = match operation {
        Add | Subtract => one.max(other) + 1,
        Multiply => one + other,
        Divide | Quotient => one + u32::from(right.scale().unwrap_or(0)),
        Remainder => one.max(other),
    };
    let shape = match (operation, left.scale().zip(right.scale())) {
        (Quotient, _) => Shape::integer(digits.min(20) + 1, unsigned),
        (_, None) => double_shape(operation, left, right),
        (Divide, Some((scale, _))) => Shape::decimal(digits, scale + Decimal::DIVISION_SCALE),
        _ if left.is_integer() && right.is_integer() => Shape::integer(digits + u32::from(!unsigned), unsigned),
        (Multiply, Some((left, right))) => Shape::decimal(digits, left + right),
        (_, Some((left, right))) => Shape::decimal(digits, left.max(right)),
    };
    shape.with_nullable(typing.any_nullable() || matches!(operation, Divide | Quotient | Remainder))
}

/// FLOAT(M,D) and DOUBLE(M,D) pass on how many digits are shown.
fn double_shape(operation: Arithmetic, left: Shape, right: Shape) -> Shape {
    let shown = |shape: Shape| match shape.ty {
        Some(ColumnType::Float { digits, .. }) => digits.map(|(_, scale)| scale),
        _ => shape.scale(),
    };
    let added = if operation == Divide { Decimal::DIVISION_SCALE } else { 0 };
    let scale = shown(left).zip(shown(right)).map(|(left, right)| left.max(right) + added);
    let digits = scale.filter(|&scale| scale <= Decimal::MAX_SCALE).map(|scale| (17 + scale, scale));
    Shape { ty: Some(ColumnType::Float { bytes: 8, digits, unsigned: false }), ..Shape::DOUBLE }
}

pub fn out_of_range(ty: &str, expression: std::fmt::Arguments) -> Error {
    Error::new(Code::ARITHMETIC_OUT_OF_RANGE, format!("{ty} value is out of range in '{expression}'"))
}

/// `unsigned` says that an integer result is BIGINT UNSIGNED. So does an operand beyond BIGINT.
pub fn apply(operation: Arithmetic, left: &Datum, right: &Datum, unsigned: bool, rules: Rules) -> Result<Value> {
    let operand = |value: &Datum| match value {
        Datum::Int(_) | Datum::Null => value.numeric(rules),
        _ if operation == Quotient => value.to_decimal(rules).map(Value::Decimal),
        _ => value.numeric(rules),
    };
    let (left, right) = (operand(left)?, operand(right)?);
    if left.is_null() || right.is_null() {
        return Ok(Value::Null);
    }
    if matches!(operation, Divide | Quotient | Remainder) && right.to_f64(rules)? == 0.0 {
        return division_by_zero(rules);
    }
    let overflow = |ty: &str| out_of_range(ty, format_args!("({left} {} {right})", symbol(operation)));
    let integer = |result: Option<i128>| {
        let is_huge = |operand: &Value| matches!(operand, Value::Int(number) if !SIGNED.contains(number));
        let unsigned = unsigned || is_huge(&left) || (operation != Remainder && is_huge(&right));
        let (range, ty) = if unsigned { (UNSIGNED, "BIGINT UNSIGNED") } else { (SIGNED, "BIGINT") };
        result.filter(|result| range.contains(result)).map(Value::Int).ok_or_else(|| overflow(ty))
    };
    if let (&Value::Int(left), &Value::Int(right), false) = (&left, &right, operation == Divide) {
        return integer(match operation {
            Add => left.checked_add(right),
            Subtract => left.checked_sub(right),
            Multiply => left.checked_mul(right),
            Divide | Quotient => left.checked_div(right),
            Remainder => left.checked_rem(right),
        });
    }
    if let (Some(left), Some(right)) = (left.exact(), right.exact()) {
        let result = match operation {
            Add => left.checked_add(&right),
            Subtract => left.checked_sub(&right),
            Multiply => left.checked_mul(&right),
            Divide => left.checked_div(&right),
            Remainder => left.checked_rem(&right),
            Quotient => return integer(left.checked_div(&right).map(|it| it.to_integer(Rounding::Truncate))),
        };
        return result.map(Value::Decimal).ok_or_else(|| overflow("DECIMAL"));
    }
    let (left, right) = (left.to_f64(rules)?, right.to_f64(rules)?);
    let result = match operation {
        Add => left + right,
        Subtract => left - right,
        Multiply => left * right,
        Divide | Quotient => left / right,
        Remainder => left % right,
    };
    if result.is_finite() { Ok(Value::Double(result)) } else { Err(overflow("DOUBLE")) }
}

fn division_by_zero(rules: Rules) -> Result<Value> {
    match rules.mode().has(SqlMode::ERROR_FOR_DIVISION_BY_ZERO) {
        true => rules.give_up(Error::new(Code::DIVISION_BY_ZERO, "Division by 0")),
        false => Ok(Value::Null),
    }
}

pub fn negation_shape(typing: &Typing) -> Shape {
    let operand = typing.number(0);
    // MySQL makes a decimal of any constant whose top bit is set, but for the least BIGINT.
    let overflows = typing.known_integer(0).is_some_and(|number| number < 0 || !SIGNED.contains(&-number));
    match operand.scale() {
        Some(_) if operand.is_integer() && !overflows => Shape::integer(operand.whole_digits() + 1, false),
        Some(scale) => Shape::decimal(operand.whole_digits(), scale),
        None => double_shape(Subtract, operand, operand),
    }
}

/// A `constant` that falls below BIGINT becomes a decimal.
pub fn negate(value: &Datum, constant: bool, rules: Rules) -> Result<Value> {
    match value.numeric(rules)? {
        Value::Int(number) if SIGNED.contains(&-number) => Ok(Value::Int(-number)),
        Value::Int(number) if constant => Ok(Value::Decimal((-number).into())),
        Value::Int(number) => Err(out_of_range("BIGINT", format_args!("-({number})"))),
        Value::Double(number) => Ok(Value::Double(-number)),
        Value::Decimal(number) => Ok(Value::Decimal(number.negated())),
        null => Ok(null),
    }
}

fn symbol(operation: Arithmetic) -> &'static str {
    match operation {
        Add => "+",
        Subtract => "-",
        Multiply => "*",
        Divide => "/",
        Quotient => "DIV",
        Remainder => "%",
    }
}
