//! Arithmetic as MySQL does it: in integers if it can, else in decimals, else in doubles.

use std::ops::RangeInclusive;

use crate::error::{Code, Error, Result};
use crate::syntax::statement::Arithmetic;
use crate::value::{Datum, Decimal, Value, too_many_digits};

const SIGNED: RangeInclusive<i128> = i64::MIN as i128..=i64::MAX as i128;
const UNSIGNED: RangeInclusive<i128> = 0..=u64::MAX as i128;

/// `unsigned` says that an integer result is BIGINT UNSIGNED. So does an operand beyond BIGINT.
pub fn apply(operation: Arithmetic, left: &Datum, right: &Datum, unsigned: bool, strict: bool) -> Result<Value> {
    use Arithmetic::*;
    if left.is_null() || right.is_null() {
        return Ok(Value::Null);
    }
    let operand = |value: &Datum| if operation == Quotient { exactly(value, strict) } else { value.numeric(strict) };
    let (left, right) = (operand(left)?, operand(right)?);
    if matches!(operation, Divide | Quotient | Remainder) && right.to_f64(strict)? == 0.0 {
        return if strict { Err(Error::new(Code::DIVISION_BY_ZERO, "Division by 0")) } else { Ok(Value::Null) };
    }
    let out_of_range = |ty: &str| {
        let message = format!("{ty} value is out of range in '({left} {} {right})'", symbol(operation));
        Error::new(Code::ARITHMETIC_OUT_OF_RANGE, message)
    };
    let integer = |result: Option<i128>| {
        let is_huge = |operand: &Value| matches!(operand, Value::Int(number) if !SIGNED.contains(number));
        let unsigned = unsigned || is_huge(&left) || (operation != Remainder && is_huge(&right));
        let (range, ty) = if unsigned { (UNSIGNED, "BIGINT UNSIGNED") } else { (SIGNED, "BIGINT") };
        result.filter(|result| range.contains(result)).map(Value::Int).ok_or_else(|| out_of_range(ty))
    };
    let on_integers = match operation {
        Add => i128::checked_add,
        Subtract => i128::checked_sub,
        Multiply => i128::checked_mul,
        Divide | Quotient => i128::checked_div,
        Remainder => i128::checked_rem,
    };
    if let (Value::Int(left), Value::Int(right), false) = (&left, &right, operation == Divide) {
        return integer(on_integers(*left, *right));
    }
    if let (Some(left), Some(right)) = (left.exact(), right.exact()) {
        let result = match operation {
            Add | Subtract | Remainder => left.aligned(right, on_integers),
            Multiply => left.checked_mul(right),
            Divide => left.checked_div(right),
            Quotient => return integer(left.aligned(right, on_integers).map(Decimal::units)),
        };
        return result.map(Value::Decimal).ok_or_else(too_many_digits);
    }
    let (left, right) = (left.to_f64(strict)?, right.to_f64(strict)?);
    let result = match operation {
        Add => left + right,
        Subtract => left - right,
        Multiply => left * right,
        Divide => left / right,
        Remainder => left % right,
        Quotient => return integer(Some((left / right) as i128)),
    };
    if result.is_finite() { Ok(Value::Double(result)) } else { Err(out_of_range("DOUBLE")) }
}

/// DIV works in decimals whatever its operands are, as far as they fit.
fn exactly(value: &Datum, strict: bool) -> Result<Value> {
    Ok(match value.comparand(strict)? {
        Value::Double(number) => Decimal::parse(&number.to_string()).map_or(Value::Double(number), Value::Decimal),
        exact => exact,
    })
}

/// A `constant` that falls below BIGINT becomes a decimal, as a literal would.
pub fn negate(value: &Datum, constant: bool, strict: bool) -> Result<Value> {
    let zero = Value::Int(0);
    match value.numeric(strict)? {
        Value::Int(number) if SIGNED.contains(&-number) => Ok(Value::Int(-number)),
        Value::Int(number) if constant => Ok(Value::Decimal((-number).into())),
        Value::Int(number) => {
            Err(Error::new(Code::ARITHMETIC_OUT_OF_RANGE, format!("BIGINT value is out of range in '-({number})'")))
        }
        Value::Double(number) => Ok(Value::Double(-number)),
        other => apply(Arithmetic::Subtract, &zero, &other, false, strict),
    }
}

fn symbol(operation: Arithmetic) -> &'static str {
    match operation {
        Arithmetic::Add => "+",
        Arithmetic::Subtract => "-",
        Arithmetic::Multiply => "*",
        Arithmetic::Divide => "/",
        Arithmetic::Quotient => "DIV",
        Arithmetic::Remainder => "%",
    }
}
