//! The values that expressions compute, and MySQL's conversions between strings and numbers.

use std::borrow::Cow;
use std::fmt;

use super::{Collation, Decimal};
use crate::error::{Code, Error, Result};

/// A value whose text may be borrowed from a row or a packet.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Datum<'a> {
    #[default]
    Null,
    /// Within BIGINT or BIGINT UNSIGNED.
    Int(i128),
    Decimal(Decimal),
    /// Always finite.
    Double(f64),
    /// In the collation's character set.
    Text(Cow<'a, [u8]>, Collation),
    /// A literal such as `x'41'`: a binary string that counts as an integer among numbers.
    Hex(Cow<'a, [u8]>),
}

/// A value that owns its text.
pub type Value = Datum<'static>;

impl<'a> Datum<'a> {
    /// A utf8mb4 string.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into().into_bytes().into(), Collation::Utf8mb4AiCi)
    }

    /// Reads a number as SQL writes it: an integer, an exact fraction, or with an exponent a double.
    pub fn parse_number(text: &[u8]) -> Result<Self> {
        let text = String::from_utf8_lossy(text);
        if let Ok(number) = text.parse::<i64>() {
            return Ok(Self::Int(number.into()));
        }
        if let Ok(number) = text.parse::<u64>() {
            return Ok(Self::Int(number.into()));
        }
        if text.contains(['e', 'E']) {
            let illegal = || format!("Illegal double '{text:.192}' value found during parsing");
            let number = text.parse().ok().filter(|number: &f64| number.is_finite());
            return number.map(Self::Double).ok_or_else(|| Error::new(Code::ILLEGAL_DOUBLE, illegal()));
        }
        Decimal::parse(&text).map(Self::Decimal).ok_or_else(too_many_digits)
    }

    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Int(_) | Self::Decimal(_) | Self::Double(_))
    }

    #[inline]
    pub fn borrowed(&self) -> Datum<'_> {
        match self {
            Self::Null => Datum::Null,
            Self::Int(number) => Datum::Int(*number),
            Self::Decimal(number) => Datum::Decimal(*number),
            Self::Double(number) => Datum::Double(*number),
            Self::Text(text, collation) => Datum::Text(Cow::Borrowed(text), *collation),
            Self::Hex(bytes) => Datum::Hex(Cow::Borrowed(bytes)),
        }
    }

    pub fn into_owned(self) -> Value {
        match self {
            Self::Null => Datum::Null,
            Self::Int(number) => Datum::Int(number),
            Self::Decimal(number) => Datum::Decimal(number),
            Self::Double(number) => Datum::Double(number),
            Self::Text(text, collation) => Datum::Text(text.into_owned().into(), collation),
            Self::Hex(bytes) => Datum::Hex(bytes.into_owned().into()),
        }
    }

    /// `None` unless this is a string.
    #[inline]
    pub fn collation(&self) -> Option<Collation> {
        match self {
            Self::Text(_, collation) => Some(*collation),
            Self::Hex(_) => Some(Collation::Binary),
            _ => None,
        }
    }

    /// A string's own bytes, or a number in ASCII.
    #[inline]
    pub fn bytes(&self) -> Cow<'_, [u8]> {
        match self {
            Self::Text(bytes, _) | Self::Hex(bytes) => Cow::Borrowed(bytes),
            _ => self.to_string().into_bytes().into(),
        }
    }

    /// The value as text in the character set of `to`, or error 1267 if that cannot hold it.
    #[inline]
    pub fn bytes_in(&self, to: Collation) -> Result<Cow<'_, [u8]>> {
        match self {
            Self::Text(text, from) if from.charset() != to.charset() && *from != Collation::Binary => {
                from.charset().convert(text, to.charset()).ok_or_else(|| {
                    let message = format!("Illegal mix of collations ({}) and ({})", to.name(), from.name());
                    Error::new(Code::MIXED_COLLATIONS, message)
                })
            }
            _ => Ok(self.bytes()),
        }
    }

    /// The value as a number or NULL. A string counts as the double it begins with; if more follows,
    /// that is an error in a `strict` statement, one that changes rows.
    pub fn numeric(&self, strict: bool) -> Result<Value> {
        Ok(match self {
            Self::Text(text, _) => {
                let (number, rest) = split_number(text);
                if strict && !rest.is_empty() {
                    let message = format!("Truncated incorrect DOUBLE value: '{:.128}'", self.to_string());
                    return Err(Error::new(Code::TRUNCATED_VALUE, message));
                }
                Datum::Double(number.parse().unwrap_or(0f64).clamp(f64::MIN, f64::MAX))
            }
            Self::Hex(bytes) if bytes.len() > 8 => return Err(Error::unsupported("a hexadecimal number over 64 bits")),
            Self::Hex(bytes) => Datum::Int(bytes.iter().fold(0, |number, &byte| number << 8 | i128::from(byte))),
            _ => self.borrowed().into_owned(),
        })
    }

    /// `None` unless this is an integer or a decimal.
    pub fn exact(&self) -> Option<Decimal> {
        match *self {
            Self::Int(number) => Some(number.into()),
            Self::Decimal(number) => Some(number),
            _ => None,
        }
    }

    /// NULL counts as zero.
    pub fn to_f64(&self, strict: bool) -> Result<f64> {
        Ok(match self.numeric(strict)? {
            Datum::Double(number) => number,
            number => number.exact().map_or(0.0, Decimal::to_f64),
        })
    }
}

impl From<bool> for Datum<'_> {
    #[inline]
    fn from(truth: bool) -> Self {
        Self::Int(truth.into())
    }
}

impl fmt::Display for Datum<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Int(number) => write!(f, "{number}"),
            Self::Decimal(number) => write!(f, "{number}"),
            Self::Double(number) if *number == 0.0 || (1e-15..1e15).contains(&number.abs()) => write!(f, "{number}"),
            Self::Double(number) => write!(f, "{number:e}"),
            Self::Text(text, collation) => f.write_str(&collation.charset().decode_lossy(text)),
            Self::Hex(bytes) => f.write_str(&String::from_utf8_lossy(bytes)),
        }
    }
}

pub fn too_many_digits() -> Error {
    Error::unsupported("a decimal of more than 38 digits, or 30 after the point")
}

/// The length of the unsigned number that `text` begins with, or zero.
#[inline]
pub fn number_length(text: &[u8]) -> usize {
    let digits_end = |from: usize| from + text[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let whole = digits_end(0);
    let end = if text.get(whole) == Some(&b'.') { digits_end(whole + 1) } else { whole };
    match text[end..] {
        _ if whole == 0 && end <= 1 => 0,
        [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => digits_end(end + 2),
        _ => end,
    }
}

/// The signed number that `text` begins with, and the rest, without surrounding spaces.
pub(super) fn split_number(text: &[u8]) -> (Cow<'_, str>, &[u8]) {
    let text = text.trim_ascii();
    let sign = usize::from(matches!(text.first(), Some(b'+' | b'-')));
    let (number, rest) = match number_length(&text[sign..]) {
        0 => text.split_at(0),
        length => text.split_at(sign + length),
    };
    (String::from_utf8_lossy(number), rest)
}
