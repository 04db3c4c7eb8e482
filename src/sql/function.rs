//! String functions and LIKE. Each is NULL if an argument is.

use std::ops::RangeInclusive;

use memchr::memmem;
use smallvec::SmallVec;

use super::scalar::{Call, Context, Row};
use crate::error::{Code, Error, Result};
use crate::mysql::MAX_ALLOWED_PACKET;
use crate::value::{Collation, Datum, Decimal};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    CharLength,
    Concat,
    Hex,
    Length,
    Repeat,
    SubstringIndex,
}

impl Function {
    /// The function of this name, and how many arguments it takes.
    pub fn find(name: &str) -> Option<(Self, RangeInclusive<usize>)> {
        Some(match name {
            "CHAR_LENGTH" | "CHARACTER_LENGTH" => (Self::CharLength, 1..=1),
            "CONCAT" => (Self::Concat, 1..=usize::MAX),
            "HEX" => (Self::Hex, 1..=1),
            "LENGTH" | "OCTET_LENGTH" => (Self::Length, 1..=1),
            "REPEAT" => (Self::Repeat, 2..=2),
            "SUBSTRING_INDEX" => (Self::SubstringIndex, 3..=3),
            _ => return None,
        })
    }

    /// How many of the first arguments pass their collation on to the result.
    pub fn collating_args(self) -> usize {
        match self {
            Self::CharLength | Self::Hex | Self::Length => 0,
            Self::Repeat | Self::SubstringIndex => 1,
            Self::Concat => usize::MAX,
        }
    }

    pub fn eval<'a>(self, call: &'a Call, context: &'a Context, row: &Row<'a>) -> Result<Datum<'a>> {
        let Some(args) = arguments(call, context, row)? else { return Ok(Datum::Null) };
        let collation = collation_of(call, args.iter().take(self.collating_args()).map(Datum::collation));
        let text = match self {
            Self::Length => return Ok(Datum::Int(args[0].bytes().len() as i128)),
            Self::CharLength => {
                let charset = args[0].collation().unwrap_or(Collation::Binary).charset();
                return Ok(Datum::Int(charset.char_count(&args[0].bytes()) as i128));
            }
            Self::Hex if args[0].collation().is_none() => {
                format!("{:X}", integer(&args[0], context)?.clamp(i64::MIN.into(), u64::MAX.into()) as u64).into()
            }
            Self::Hex => {
                let bytes = args[0].bytes();
                if 2 * bytes.len() > MAX_ALLOWED_PACKET {
                    return too_long(context);
                }
                let digit = |nibble: u8| b"0123456789ABCDEF"[usize::from(nibble)];
                bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]).collect()
            }
            Self::Concat => {
                let mut joined = Vec::new();
                for arg in &args {
                    joined.extend_from_slice(&arg.bytes_in(collation)?);
                    if joined.len() > MAX_ALLOWED_PACKET {
                        return too_long(context);
                    }
                }
                joined
            }
            Self::Repeat => {
                let (text, count) = (args[0].bytes(), integer(&args[1], context)?.clamp(0, i32::MAX.into()) as usize);
                if text.len() * count > MAX_ALLOWED_PACKET {
                    return too_long(context);
                }
                text.repeat(count)
            }
            Self::SubstringIndex => {
                substring_index(&args[0].bytes(), &args[1].bytes_in(collation)?, integer(&args[2], context)?).into()
            }
        };
        Ok(Datum::Text(text.into(), collation))
    }
}

/// The collation that a call works in, given those of its arguments.
pub fn collation_of(call: &Call, args: impl Iterator<Item = Option<Collation>>) -> Collation {
    call.collation.or_else(|| args.flatten().reduce(Collation::merge)).unwrap_or(Collation::Utf8mb4AiCi)
}

pub fn like<'a>(call: &'a Call, context: &'a Context, row: &Row<'a>) -> Result<Option<bool>> {
    let Some(args) = arguments(call, context, row)? else { return Ok(None) };
    let collation = collation_of(call, args.iter().take(2).map(Datum::collation));
    let escape = args.get(2).map_or(Ok(b"\\".into()), |escape| escape.bytes_in(collation))?;
    if collation.charset().char_count(&escape) > 1 {
        return Err(Error::new(Code::WRONG_ARGUMENTS, "Incorrect arguments to ESCAPE"));
    }
    let matches = collation.like(&args[0].bytes_in(collation)?, &args[1].bytes_in(collation)?, &escape);
    matches.map(Some).ok_or_else(|| Error::unsupported("a LIKE pattern this costly"))
}

/// `None` if one is NULL.
fn arguments<'a>(call: &'a Call, context: &'a Context, row: &Row<'a>) -> Result<Option<SmallVec<[Datum<'a>; 3]>>> {
    let (mut values, mut computed_bytes) = (SmallVec::new(), 0);
    for arg in &call.args {
        let value = arg.eval(context, row)?;
        match &value {
            Datum::Null => return Ok(None),
            Datum::Text(std::borrow::Cow::Owned(text), _) => computed_bytes += text.len(),
            _ => {}
        }
        if computed_bytes > 2 * MAX_ALLOWED_PACKET {
            return too_long(context).map(|_| None);
        }
        values.push(value);
    }
    Ok(Some(values))
}

/// A value where a function wants an integer: numbers round, strings lose their fraction.
pub fn integer(value: &Datum, context: &Context) -> Result<i128> {
    Ok(match value.comparand(context.strict)? {
        Datum::Double(number) if value.collation().is_some() => number as i128,
        Datum::Double(number) => number.round_ties_even() as i128,
        exact => exact.exact().map_or(0, Decimal::round),
    })
}

fn too_long(context: &Context) -> Result<Datum<'static>> {
    let message = "Result of a string function was larger than max_allowed_packet";
    if context.strict { Err(Error::new(Code::RESULT_TOO_LARGE, message)) } else { Ok(Datum::Null) }
}

fn substring_index<'a>(text: &'a [u8], delimiter: &[u8], count: i128) -> &'a [u8] {
    let skipped = usize::try_from(count.unsigned_abs().saturating_sub(1)).unwrap_or(usize::MAX);
    match count {
        _ if delimiter.is_empty() => &[],
        0 => &[],
        1.. => memmem::find_iter(text, delimiter).nth(skipped).map_or(text, |at| &text[..at]),
        _ => memmem::rfind_iter(text, delimiter).nth(skipped).map_or(text, |at| &text[at + delimiter.len()..]),
    }
}
