//! JSON as text.

use std::fmt::{self, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use super::{Json, MAX_DEPTH, too_deep};
use crate::error::{Code, Error};
use crate::value::Datum;

/// Why a text is no JSON.
#[derive(Debug)]
pub enum Malformed {
    TooDeep,
    Syntax { reason: String, position: usize },
}

impl Malformed {
    /// `message` is given the reason in quotes and its position.
    pub fn into_error(self, code: Code, message: impl FnOnce(String) -> String) -> Error {
        match self {
            Self::TooDeep => too_deep(),
            Self::Syntax { reason, position } => {
                Error::new(code, message(format!("\"{reason}\" at position {position}")))
            }
        }
    }
}

impl Json {
    pub fn parse(text: &str) -> Result<Self, Malformed> {
        let json: Self = serde_json::from_str(text).map_err(|error| {
            let line_start: usize = text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
            match error.to_string().split(" at line").next().unwrap_or_default() {
                "recursion limit exceeded" => Malformed::TooDeep,
                reason => {
                    Malformed::Syntax { reason: reason.into(), position: line_start + error.column().saturating_sub(1) }
                }
            }
        })?;
        if json.nesting() > MAX_DEPTH { Err(Malformed::TooDeep) } else { Ok(json) }
    }

    /// How many containers lie within one another.
    fn nesting(&self) -> usize {
        usize::from(matches!(self, Self::Array(_) | Self::Object(_)))
            + self.children().map(Self::nesting).max().unwrap_or(0)
    }

    /// With `indent`, each element has a line of its own.
    fn write(&self, f: &mut fmt::Formatter, indent: Option<usize>) -> fmt::Result {
        let (members, brackets) = match self {
            Self::Null => return f.write_str("null"),
            Self::Bool(truth) => return write!(f, "{truth}"),
            Self::Int(number) => return write!(f, "{number}"),
            Self::UInt(number) => return write!(f, "{number}"),
            Self::Decimal(number) => return write!(f, "{number}"),
            Self::Double(number) => {
                let text = Datum::Double(*number).to_string();
                return write!(f, "{text}{}", if text.contains(['.', 'e']) { "" } else { ".0" });
            }
            Self::String(text) => return write!(f, "{}", quote(text)),
            Self::Date(date) => return write!(f, "\"{}\"", date.display(None)),
            Self::DateTime(moment) => return write!(f, "\"{}\"", moment.display(Some(6))),
            Self::Time(time) => return write!(f, "\"{}\"", time.display(6)),
            Self::Opaque(ty, bytes) => return write!(f, "\"base64:type{ty}:{}\"", BASE64_STANDARD.encode(bytes)),
            Self::Array(_) => (&[][..], ['[', ']']),
            Self::Object(members) => (&members[..], ['{', '}']),
        };
        let inner = indent.map(|indent| indent + 2);
        f.write_char(brackets[0])?;
        for (position, child) in self.children().enumerate() {
            let comma = if position == 0 { "" } else { "," };
            match inner {
                Some(inner) => write!(f, "{comma}\n{:inner$}", "")?,
                None => f.write_str(if position == 0 { "" } else { ", " })?,
            }
            if let Some((key, _)) = members.get(position) {
                write!(f, "{}: ", quote(key))?;
            }
            child.write(f, inner)?;
        }
        if let (Some(indent), Some(_)) = (indent, self.children().next()) {
            write!(f, "\n{:indent$}", "")?;
        }
        f.write_char(brackets[1])
    }
}

/// `{:#}` is `JSON_PRETTY`.
impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, f.alternate().then_some(0))
    }
}

/// A string in quotes, with JSON's escapes.
pub fn quote(text: &str) -> String {
    serde_json::to_string(text).unwrap_or_default()
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Builder)
    }
}

struct Builder;

impl<'de> Visitor<'de> for Builder {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_bool<E>(self, truth: bool) -> Result<Json, E> {
        Ok(Json::Bool(truth))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Json, E> {
        Ok(Json::Int(number))
    }

    /// MySQL calls a number unsigned once it needs over 32 bits.
    fn visit_u64<E>(self, number: u64) -> Result<Json, E> {
        Ok(u32::try_from(number).map_or(Json::UInt(number), |number| Json::Int(number.into())))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Json, E> {
        Ok(Json::Double(number))
    }

    fn visit_str<E>(self, text: &str) -> Result<Json, E> {
        Ok(Json::String(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Json, A::Error> {
        std::iter::from_fn(|| elements.next_element().transpose()).collect::<Result<_, _>>().map(Json::Array)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Json, A::Error> {
        std::iter::from_fn(|| members.next_entry().transpose()).collect::<Result<_, _>>().map(Json::object)
    }
}
