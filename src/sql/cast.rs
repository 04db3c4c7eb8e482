//! CAST, CONVERT and COLLATE.

use super::function::{json, too_long};
use super::scalar::Scalar;
use super::shape::{Shape, Standing};
use crate::error::{Code, Error, Result};
use crate::mysql::MAX_ALLOWED_PACKET;
use crate::syntax::statement::Cast;
use crate::value::temporal::full_year;
use crate::value::{Charset, Collation, ColumnType, Datum, Decimal, Rules, Value, truncated};

pub fn shape(target: Cast, operand: Shape) -> Shape {
    match target {
        Cast::Text { chars, collation } => {
            let per_char = if collation == Collation::Binary {
                operand.collation().map_or(1, Collation::max_char_bytes)
            } else {
                1
            };
            let chars = chars.unwrap_or(operand.chars.saturating_mul(per_char));
            Shape { standing: Standing::Column, ..Shape::text(chars, collation).or_null() }
        }
        Cast::Typed(ColumnType::Int { unsigned, .. }) => Shape::integer(21, unsigned).with_nullable(operand.nullable),
        Cast::Typed(ty) => {
            Shape::computed(ty).with_nullable(operand.nullable || ty.is_unsigned().is_none() || ty == ColumnType::Year)
        }
    }
}

pub fn apply<'a>(target: Cast, source: &Scalar, value: Datum<'a>, rules: Rules) -> Result<Datum<'a>> {
    let ty = match target {
        _ if value.is_null() => return Ok(value),
        Cast::Text { chars, collation } => return to_text(&value, chars, collation, rules),
        Cast::Typed(ty) => ty,
    };
    Ok(match ty {
        ColumnType::Int { unsigned, .. } => Datum::Int(to_integer(&value, unsigned, rules)?),
        ColumnType::Decimal { precision, scale, .. } => {
            let number = value.to_decimal(rules)?.rescale(scale);
            if number.fits(precision - scale) {
                return Ok(Datum::Decimal(number));
            }
            rules.complain(Error::new(Code::OUT_OF_RANGE, "Out of range value for column 'CAST' at row 1"))?;
            Datum::Decimal(Decimal::limit(precision, scale, number.is_negative()))
        }
        ColumnType::Float { bytes: 4, .. } => match value.to_f64(rules)? as f32 {
            number if number.is_finite() => Datum::Float(number),
            _ => {
                return Err(Error::new(
                    Code::ARITHMETIC_OUT_OF_RANGE,
                    format!("DOUBLE value is out of range in 'cast({value} as float)'"),
                ));
            }
        },
        ColumnType::Year => to_year(&value, rules)?,
        ColumnType::Json if value.collation().is_some() => json::document(&value, 1, "cast_as_json")?.to_value()?,
        ColumnType::Json => json::element(source, &value)?.to_value()?,
        ColumnType::Date | ColumnType::DateTime { .. } if !value.is_temporal() && !value.is_allowed_date(rules) => {
            rules.give_up(value.incorrect_datetime())?
        }
        _ => Shape::computed(ty).coerce(value, rules)?,
    })
}

/// An integer of the other sign keeps its bits. Other numbers saturate.
pub fn to_integer(value: &Datum, unsigned: bool, rules: Rules) -> Result<i128> {
    let mut number = value.to_integer(rules)?;
    if let Datum::Decimal(_) = value {
        let nearest = number.clamp(i64::MIN.into(), if unsigned { u64::MAX.into() } else { i64::MAX.into() });
        if std::mem::replace(&mut number, nearest) != nearest {
            rules.complain(truncated("DECIMAL", value))?;
        }
    }
    let result = if unsigned { (number as u64).into() } else { (number as i64).into() };
    if result != number && matches!(value, Datum::Text(..)) {
        rules.warn(Error::new(Code::UNKNOWN, "Cast converted an integer to its complement of the other sign"));
    }
    Ok(result)
}

fn to_year(value: &Datum, rules: Rules) -> Result<Value> {
    let is_text = value.collation().is_some();
    let year = match value {
        Datum::Date(_) | Datum::DateTime(..) | Datum::Time(..) => {
            return Ok(value.to_datetime(rules)?.map_or(Datum::Null, |reading| Datum::Int(reading.value.year.into())));
        }
        _ if is_text && !value.bytes().trim_ascii_start().first().is_some_and(u8::is_ascii_digit) => {
            return rules
                .give_up(Error::new(Code::WRONG_VALUE, format!("Incorrect YEAR value: '{:.128}'", value.to_string())));
        }
        _ => value.to_integer(rules)?,
    };
    match year {
        0 if !is_text => Ok(Datum::Int(0)),
        0..100 => Ok(Datum::Int(full_year(year as i64).into())),
        1901..=2155 => Ok(Datum::Int(year)),
        _ => rules.give_up(truncated("YEAR", value)),
    }
}

fn to_text(value: &Datum, chars: Option<u32>, collation: Collation, rules: Rules) -> Result<Value> {
    let (bytes, from, to) = (value.bytes(), value.text_collation().charset(), collation.charset());
    if from == Charset::Binary
        && to.is_utf8()
        && let Err(invalid) = to.decode(&bytes)
    {
        rules.warn(invalid);
        return Ok(Datum::Null);
    }
    let text = from.convert_lossy(&bytes, to);
    let (kept, excess) = to.split_at(&text, chars.map_or(usize::MAX, |chars| chars as usize));
    let (mut kept, chars) = (kept.to_vec(), chars.unwrap_or(0) as usize);
    if !excess.is_empty() {
        rules.complain(truncated(
            &format!("{}({chars})", if to == Charset::Binary { "BINARY" } else { "CHAR" }),
            value,
        ))?;
    }
    if to == Charset::Binary && chars > kept.len() {
        if chars > MAX_ALLOWED_PACKET {
            return too_long(rules);
        }
        kept.resize(chars, 0);
    }
    Ok(Datum::Text(kept.into(), collation))
}

/// Error 1253 unless `collation` is one of `charset`.
pub fn check_collation(collation: Collation, charset: Option<Charset>) -> Result<()> {
    charset.filter(|&charset| charset != collation.charset()).map_or(Ok(()), |charset| {
        let message = format!("COLLATION '{}' is not valid for CHARACTER SET '{}'", collation.name(), charset.name());
        Err(Error::new(Code::COLLATION_CHARSET_MISMATCH, message))
    })
}

pub fn collate(value: Datum, collation: Collation) -> Result<Datum> {
    check_collation(collation, value.collation().map(Collation::charset))?;
    Ok(if value.is_null() { value } else { Datum::Text(value.into_bytes(), collation) })
}
