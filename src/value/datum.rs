//! The values that expressions compute, and their form as text.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Collation, DateTime, Decimal, Json, Time};
use crate::error::{Code, Error, Result};

/// A value whose text may be borrowed from a row or a packet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Datum<'a> {
    #[default]
    Null,
    /// Within BIGINT or BIGINT UNSIGNED.
    Int(i128),
    Decimal(Decimal),
    /// Always finite.
    Double(f64),
    /// A double that shows only six digits.
    Float(f32),
    /// In the collation's character set.
    Text(Cow<'a, [u8]>, Collation),
    /// A literal such as `x'41'`: a binary string that counts as an integer among numbers.
    Hex(Cow<'a, [u8]>),
    /// Of an ENUM or a SET: a string that sorts by its number, and counts as that among numbers.
    Member(Cow<'a, [u8]>, Collation, u64),
    /// Of a BIT column: an integer that counts as this many bytes among strings.
    Bit(u64, u8),
    Date(DateTime),
    /// With the digits after the point.
    DateTime(DateTime, u8),
    Time(Time, u8),
    /// In the binary form.
    Json(Cow<'a, [u8]>),
}

/// A value that owns its text.
pub type Value = Datum<'static>;

/// A copy of a datum whose bytes, if it has any, are `$copy` of `$bytes`.
macro_rules! rebuild {
    ($datum:expr, $bytes:ident => $copy:expr) => {
        match $datum {
            Datum::Null => Datum::Null,
            Datum::Int(number) => Datum::Int(number.clone()),
            Datum::Decimal(number) => Datum::Decimal(number.clone()),
            Datum::Double(number) => Datum::Double(number.clone()),
            Datum::Float(number) => Datum::Float(number.clone()),
            Datum::Text($bytes, collation) => Datum::Text($copy, collation.clone()),
            Datum::Hex($bytes) => Datum::Hex($copy),
            Datum::Member($bytes, collation, number) => Datum::Member($copy, collation.clone(), number.clone()),
            Datum::Bit(bits, length) => Datum::Bit(bits.clone(), length.clone()),
            Datum::Date(date) => Datum::Date(date.clone()),
            Datum::DateTime(moment, fraction) => Datum::DateTime(moment.clone(), fraction.clone()),
            Datum::Time(time, fraction) => Datum::Time(time.clone(), fraction.clone()),
            Datum::Json($bytes) => Datum::Json($copy),
        }
    };
}

impl<'a> Datum<'a> {
    /// A utf8mb4 string.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into().into_bytes().into(), Collation::Utf8mb4AiCi)
    }

    /// A double with `places` digits after the point. Digits beyond those that identify it are zeros.
    pub fn fixed_point(number: f64, places: u8) -> String {
        let (shortest, places) = (number.to_string(), usize::from(places));
        match shortest.split_once('.').unwrap_or((&shortest, "")) {
            (whole, fraction) if fraction.len() <= places && places > 0 => format!("{whole}.{fraction:0<places$}"),
            (whole, "") => whole.into(),
            _ => format!("{number:.places$}"),
        }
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
        let number = match text.contains(['e', 'E']) {
            true => text.parse().ok().filter(|number: &f64| number.is_finite()).map(Self::Double),
            false => Decimal::parse(&text).map(Self::Decimal),
        };
        number.ok_or_else(|| {
            Error::new(Code::ILLEGAL_DOUBLE, format!("Illegal double '{text:.192}' value found during parsing"))
        })
    }

    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Int(_) | Self::Decimal(_) | Self::Double(_) | Self::Float(_) | Self::Bit(..))
    }

    pub fn is_temporal(&self) -> bool {
        matches!(self, Self::Date(_) | Self::DateTime(..) | Self::Time(..))
    }

    #[inline]
    pub fn borrowed(&self) -> Datum<'_> {
        rebuild!(self, bytes => Cow::Borrowed(bytes))
    }

    pub fn into_owned(self) -> Value {
        rebuild!(self, bytes => Cow::Owned(bytes.into_owned()))
    }

    /// The size of a string or a document, and zero for other values, which are small.
    #[inline]
    pub fn byte_count(&self) -> usize {
        match self {
            Self::Text(bytes, _) | Self::Hex(bytes) | Self::Member(bytes, ..) | Self::Json(bytes) => bytes.len(),
            _ => 0,
        }
    }

    /// `None` unless this is a string.
    #[inline]
    pub fn collation(&self) -> Option<Collation> {
        match self {
            Self::Text(_, collation) | Self::Member(_, collation, _) => Some(*collation),
            Self::Hex(_) => Some(Collation::Binary),
            _ => None,
        }
    }

    /// The collation that [`Self::bytes`] are in.
    #[inline]
    pub fn text_collation(&self) -> Collation {
        match self {
            Self::Json(_) => Collation::Utf8mb4Bin,
            Self::Bit(..) => Collation::Binary,
            _ => self.collation().unwrap_or(Collation::AsciiGeneralCi),
        }
    }

    /// A string's own bytes, or anything else as text.
    #[inline]
    pub fn bytes(&self) -> Cow<'_, [u8]> {
        match self {
            Self::Text(bytes, _) | Self::Hex(bytes) | Self::Member(bytes, ..) => Cow::Borrowed(bytes),
            Self::Bit(bits, length) => bits.to_be_bytes()[8 - usize::from(*length)..].to_vec().into(),
            _ => self.to_string().into_bytes().into(),
        }
    }

    /// As [`Self::bytes`], and borrowed for as long as the value was.
    pub fn into_bytes(self) -> Cow<'a, [u8]> {
        match self {
            Self::Text(bytes, _) | Self::Hex(bytes) | Self::Member(bytes, ..) => bytes,
            _ => self.bytes().into_owned().into(),
        }
    }

    /// The value as text in the character set of `to`, or error 1267 if that cannot hold it.
    #[inline]
    pub fn bytes_in(&self, to: Collation) -> Result<Cow<'_, [u8]>> {
        let (text, from) = (self.bytes(), self.text_collation());
        if from.charset() == to.charset() || from == Collation::Binary {
            return Ok(text);
        }
        let converted = match from.charset().convert(&text, to.charset()) {
            Some(Cow::Owned(converted)) => converted,
            Some(Cow::Borrowed(_)) => return Ok(text),
            None => {
                let message = format!("Illegal mix of collations ({}) and ({})", to.name(), from.name());
                return Err(Error::new(Code::MIXED_COLLATIONS, message));
            }
        };
        Ok(converted.into())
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
            Self::Double(number) => {
                let size = number.abs();
                let is_plain = size == 0.0 || (1e-15..1e15).contains(&size) || (size > 1.0 && size.fract() != 0.0);
                if is_plain { write!(f, "{number}") } else { write!(f, "{number:e}") }
            }
            Self::Float(number) => Self::Double(format!("{number:.5e}").parse().unwrap_or_default()).fmt(f),
            Self::Text(text, collation) | Self::Member(text, collation, _) => {
                f.write_str(&collation.charset().decode_lossy(text))
            }
            Self::Hex(_) | Self::Bit(..) => f.write_str(&String::from_utf8_lossy(&self.bytes())),
            Self::Date(date) => write!(f, "{}", date.display(None)),
            Self::DateTime(moment, fraction) => write!(f, "{}", moment.display(Some(*fraction))),
            Self::Time(time, fraction) => write!(f, "{}", time.display(*fraction)),
            Self::Json(bytes) => write!(f, "{}", Json::decode(bytes).unwrap_or_default()),
        }
    }
}
