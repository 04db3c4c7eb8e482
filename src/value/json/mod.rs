//! JSON documents. A column and a [`Datum`] hold the binary form; functions work on the tree.

mod binary;
mod path;
mod text;

use std::cmp::Ordering;

pub use path::{Leg, Path};
pub use text::{Malformed, quote};

use super::decimal::append_digits_key;
use super::{Collation, DateTime, Datum, Decimal, Time, Value};
use crate::error::{Code, Error, Result};

const MAX_DEPTH: usize = 100;
/// The protocol's type numbers, which label opaque values.
const VARCHAR: u8 = 15;
const BIT: u8 = 16;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Json {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    UInt(u64),
    Double(f64),
    Decimal(Decimal),
    String(String),
    Array(Vec<Json>),
    /// Keys are distinct, and in the order of [`key_order`].
    Object(Vec<(String, Json)>),
    Date(DateTime),
    DateTime(DateTime),
    Time(Time),
    /// A column type's number, and bytes.
    Opaque(u8, Vec<u8>),
}

/// Shorter keys come first.
fn key_order(left: &str, right: &str) -> Ordering {
    (left.len(), left).cmp(&(right.len(), right))
}

/// Where a key is among an object's members, or where it would go.
pub fn find_key(members: &[(String, Json)], key: &str) -> Result<usize, usize> {
    members.binary_search_by(|(other, _)| key_order(other, key))
}

fn too_deep() -> Error {
    Error::new(Code::JSON_TOO_DEEP, "The JSON document exceeds the maximum depth.")
}

impl Json {
    /// Of members with the same key, the last counts.
    pub fn object(mut members: Vec<(String, Json)>) -> Self {
        members.reverse();
        members.sort_by(|left, right| key_order(&left.0, &right.0));
        members.dedup_by(|later, earlier| later.0 == earlier.0);
        Self::Object(members)
    }

    /// The JSON value that stands for an SQL value. A string is not parsed.
    pub fn from_datum(value: &Datum) -> Result<Self> {
        Ok(match value {
            Datum::Null => Self::Null,
            Datum::Int(number) => i64::try_from(*number).map_or(Self::UInt(*number as u64), Self::Int),
            Datum::Decimal(number) => Self::Decimal(number.rounded()),
            Datum::Double(number) => Self::Double(*number),
            Datum::Float(number) => Self::Double((*number).into()),
            Datum::Bit(..) => Self::Opaque(BIT, value.bytes().into()),
            Datum::Text(bytes, Collation::Binary) | Datum::Hex(bytes) => Self::Opaque(VARCHAR, bytes.to_vec()),
            Datum::Text(..) | Datum::Member(..) => Self::String(value.to_string()),
            Datum::Date(date) => Self::Date(*date),
            Datum::DateTime(moment, _) => Self::DateTime(*moment),
            Datum::Time(time, _) => Self::Time(*time),
            Datum::Json(bytes) => Self::decode(bytes)?,
        })
    }

    /// The SQL value of a scalar. Anything else becomes its text.
    pub fn into_datum(self) -> Value {
        match self {
            Self::Bool(truth) => truth.into(),
            Self::Int(number) => Datum::Int(number.into()),
            Self::UInt(number) => Datum::Int(number.into()),
            Self::Double(number) => Datum::Double(number),
            Self::Decimal(number) => Datum::Decimal(number),
            Self::String(text) => Datum::Text(text.into_bytes().into(), Collation::Utf8mb4Bin),
            Self::Date(date) => Datum::Date(date),
            Self::DateTime(moment) => Datum::DateTime(moment, 6),
            Self::Time(time) => Datum::Time(time, 6),
            other => Self::String(other.to_string()).into_datum(),
        }
    }

    /// The document as a value of type JSON.
    pub fn to_value(&self) -> Result<Value> {
        let mut bytes = Vec::new();
        self.encode(&mut bytes)?;
        Ok(Datum::Json(bytes.into()))
    }

    /// `JSON_TYPE`.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "NULL",
            Self::Bool(_) => "BOOLEAN",
            Self::Int(_) => "INTEGER",
            Self::UInt(_) => "UNSIGNED INTEGER",
            Self::Double(_) => "DOUBLE",
            Self::Decimal(_) => "DECIMAL",
            Self::String(_) => "STRING",
            Self::Array(_) => "ARRAY",
            Self::Object(_) => "OBJECT",
            Self::Date(_) => "DATE",
            Self::DateTime(_) => "DATETIME",
            Self::Time(_) => "TIME",
            Self::Opaque(BIT, _) => "BIT",
            Self::Opaque(..) => "BLOB",
        }
    }

    /// An array's elements or an object's values.
    pub fn children(&self) -> impl Iterator<Item = &Json> {
        let (elements, members) = match self {
            Self::Array(elements) => (elements.as_slice(), [].as_slice()),
            Self::Object(members) => ([].as_slice(), members.as_slice()),
            _ => Default::default(),
        };
        elements.iter().chain(members.iter().map(|(_, value)| value))
    }

    /// The elements, where anything but an array counts as an array of itself.
    pub fn as_array(&self) -> &[Json] {
        if let Self::Array(elements) = self { elements } else { std::slice::from_ref(self) }
    }

    pub fn depth(&self) -> usize {
        1 + self.children().map(Self::depth).max().unwrap_or(0)
    }

    pub fn key(&self) -> Vec<u8> {
        let mut key = Vec::new();
        self.append_key(&mut key);
        key
    }

    /// Appends bytes that sort as MySQL compares documents: by type first, with all numbers as one type.
    pub fn append_key(&self, key: &mut Vec<u8>) {
        let mut timed = |rank: u8, packed: i64| {
            key.push(rank);
            key.extend_from_slice(&(packed ^ i64::MIN).to_be_bytes());
        };
        match self {
            Self::Date(date) => timed(7, date.packed()),
            Self::Time(time) => timed(8, time.packed()),
            Self::DateTime(moment) => timed(9, moment.packed()),
            Self::Null => key.push(1),
            Self::Int(number) => Self::Decimal(i128::from(*number).into()).append_key(key),
            Self::UInt(number) => Self::Decimal(i128::from(*number).into()).append_key(key),
            Self::Decimal(number) => {
                key.push(2);
                number.append_key(key);
            }
            Self::Double(number) => {
                let text = format!("{:e}", number.abs()).replace('.', "");
                let (digits, exponent) = text.split_once('e').unwrap_or_default();
                key.push(2);
                append_digits_key(*number < 0.0, digits, exponent.parse::<i16>().unwrap_or(0) + 1, key);
            }
            Self::String(text) => {
                key.push(3);
                Collation::Binary.append_key(text.as_bytes(), key);
            }
            Self::Object(members) => {
                key.push(4);
                key.extend_from_slice(&(members.len() as u32).to_be_bytes());
                for (name, value) in members {
                    Collation::Binary.append_key(name.as_bytes(), key);
                    value.append_key(key);
                }
            }
            Self::Array(elements) => {
                key.push(5);
                elements.iter().for_each(|element| element.append_key(key));
                key.push(0);
            }
            Self::Bool(truth) => key.extend([6, u8::from(*truth)]),
            Self::Opaque(ty, bytes) => {
                key.push(if *ty == BIT { 10 } else { 11 });
                Collation::Binary.append_key(bytes, key);
            }
        }
    }
}

/// Error 3144, for a binary string where a document is wanted.
pub fn binary_charset() -> Error {
    Error::new(Code::INVALID_JSON_CHARSET, "Cannot create a JSON value from a string with CHARACTER SET 'binary'.")
}
