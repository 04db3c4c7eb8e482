//! MySQL's binary form of JSON, which row images hold.
//!
//! ```text
//! document: type (1) | value
//! object:   count | size | (key offset | key length (2))* | (type (1) | value offset)* | keys | values
//! array:    count | size | (type (1) | value offset)* | values
//! string:   length, 7 bits a byte | UTF-8
//! opaque:   column type (1) | length, 7 bits a byte | bytes
//! ```
//!
//! Numbers are little-endian. Counts, sizes and offsets take 2 bytes in a small container and 4 in a large one. Offsets
//! count from the container's start. A literal or an integer that fits in an offset takes its place.

use bytes::BufMut;

use super::{Json, MAX_DEPTH, key_order, too_deep};
use crate::error::{Code, Error, Result};
use crate::value::{DateTime, Decimal, Time};

const SMALL_OBJECT: u8 = 0;
const LARGE_OBJECT: u8 = 1;
const SMALL_ARRAY: u8 = 2;
const LARGE_ARRAY: u8 = 3;
const LITERAL: u8 = 4;
const INT16: u8 = 5;
const UINT16: u8 = 6;
const INT32: u8 = 7;
const UINT32: u8 = 8;
const INT64: u8 = 9;
const UINT64: u8 = 10;
const DOUBLE: u8 = 11;
const STRING: u8 = 12;
const OPAQUE: u8 = 15;

const OPAQUE_TIMESTAMP: u8 = 7;
const OPAQUE_DATE: u8 = 10;
const OPAQUE_TIME: u8 = 11;
const OPAQUE_DATETIME: u8 = 12;
const OPAQUE_DECIMAL: u8 = 246;

fn is_inline(ty: u8, width: usize) -> bool {
    matches!((ty, width), (LITERAL | INT16 | UINT16, _) | (INT32 | UINT32, 4))
}

impl Json {
    pub fn encode(&self, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        out.push(0);
        out[start] = self.encode_value(out, 0)?;
        Ok(())
    }

    /// Returns the type.
    fn encode_value(&self, out: &mut Vec<u8>, depth: usize) -> Result<u8> {
        let mut fixed = |ty, bits: u64, bytes| {
            out.put_uint_le(bits, bytes);
            ty
        };
        Ok(match *self {
            Self::Null => fixed(LITERAL, 0, 1),
            Self::Bool(truth) => fixed(LITERAL, 2 - u64::from(truth), 1),
            Self::Int(number) if i16::try_from(number).is_ok() => fixed(INT16, number as u64, 2),
            Self::Int(number) if i32::try_from(number).is_ok() => fixed(INT32, number as u64, 4),
            Self::Int(number) => fixed(INT64, number as u64, 8),
            Self::UInt(number @ ..=0xffff) => fixed(UINT16, number, 2),
            Self::UInt(number @ ..=0xffff_ffff) => fixed(UINT32, number, 4),
            Self::UInt(number) => fixed(UINT64, number, 8),
            Self::Double(number) => fixed(DOUBLE, number.to_bits(), 8),
            Self::String(ref text) => {
                put_counted(text.as_bytes(), out);
                STRING
            }
            Self::Decimal(ref number) => {
                let scale = number.shown_scale();
                let mut bytes = vec![number.whole_digits().max(1) + scale, scale];
                number.append_field(bytes[0], scale, &mut bytes);
                put_opaque(OPAQUE_DECIMAL, &bytes, out)
            }
            Self::Date(date) => put_opaque(OPAQUE_DATE, &date.packed().to_le_bytes(), out),
            Self::DateTime(moment) => put_opaque(OPAQUE_DATETIME, &moment.packed().to_le_bytes(), out),
            Self::Time(time) => put_opaque(OPAQUE_TIME, &time.packed().to_le_bytes(), out),
            Self::Opaque(ty, ref bytes) => put_opaque(ty, bytes, out),
            Self::Array(_) => SMALL_ARRAY + u8::from(self.encode_container(&[], out, depth)?),
            Self::Object(ref members) => SMALL_OBJECT + u8::from(self.encode_container(members, out, depth)?),
        })
    }

    /// Returns whether the container is large.
    fn encode_container(&self, members: &[(String, Json)], out: &mut Vec<u8>, depth: usize) -> Result<bool> {
        if depth >= MAX_DEPTH {
            return Err(too_deep());
        }
        if members.iter().any(|(key, _)| key.len() > u16::MAX.into()) {
            return Err(Error::new(Code::JSON_KEY_TOO_BIG, "The JSON object contains a key name that is too long."));
        }
        let (mut bytes, mut values) = (Vec::new(), Vec::new());
        for child in self.children() {
            let start = bytes.len();
            values.push((child.encode_value(&mut bytes, depth + 1)?, start..bytes.len()));
        }
        let apart = |width| values.iter().filter(move |(ty, _)| !is_inline(*ty, width));
        let header = |width| 2 * width + members.len() * (width + 2) + values.len() * (width + 1);
        let key_bytes: usize = members.iter().map(|(key, _)| key.len()).sum();
        let size = |width| header(width) + key_bytes + apart(width).map(|(_, range)| range.len()).sum::<usize>();
        let width = if size(2) > u16::MAX.into() { 4 } else { 2 };
        out.put_uint_le(values.len() as u64, width);
        out.put_uint_le(size(width) as u64, width);
        let mut offset = header(width);
        for (key, _) in members {
            out.put_uint_le(offset as u64, width);
            out.put_u16_le(key.len() as u16);
            offset += key.len();
        }
        for (ty, range) in &values {
            out.push(*ty);
            if is_inline(*ty, width) {
                out.extend_from_slice(&bytes[range.clone()]);
                out.put_bytes(if *ty == INT16 && bytes[range.end - 1] >= 0x80 { 0xff } else { 0 }, width - range.len());
            } else {
                out.put_uint_le(offset as u64, width);
                offset += range.len();
            }
        }
        members.iter().for_each(|(key, _)| out.extend_from_slice(key.as_bytes()));
        apart(width).for_each(|(_, range)| out.extend_from_slice(&bytes[range.clone()]));
        Ok(width == 4)
    }

    pub fn decode(document: &[u8]) -> Result<Self> {
        Encoded::new(document).decode()
    }
}

fn put_counted(bytes: &[u8], out: &mut Vec<u8>) {
    let mut length = bytes.len();
    while length >= 0x80 {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
    out.extend_from_slice(bytes);
}

fn put_opaque(ty: u8, bytes: &[u8], out: &mut Vec<u8>) -> u8 {
    out.push(ty);
    put_counted(bytes, out);
    OPAQUE
}

fn counted(bytes: &[u8]) -> Option<&[u8]> {
    let (length, rest) = bytes.split_at(bytes.iter().take(5).position(|&byte| byte < 0x80)? + 1);
    rest.get(..length.iter().rev().fold(0, |length, &byte| length << 7 | usize::from(byte & 0x7f)))
}

/// A value within a document that is still in its binary form, and may be malformed.
#[derive(Clone, Copy)]
pub(super) struct Encoded<'a> {
    ty: u8,
    /// From the value's start to the document's end.
    bytes: &'a [u8],
}

impl<'a> Encoded<'a> {
    /// An empty field is the JSON null.
    pub fn new(document: &'a [u8]) -> Self {
        document.split_first().map_or(Self { ty: LITERAL, bytes: &[0] }, |(&ty, bytes)| Self { ty, bytes })
    }

    fn number(self, at: usize, bytes: usize) -> Option<usize> {
        Some(self.bytes.get(at..at + bytes)?.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    fn width(self) -> usize {
        if matches!(self.ty, LARGE_OBJECT | LARGE_ARRAY) { 4 } else { 2 }
    }

    fn key(self, position: usize) -> Option<&'a str> {
        let entry = 2 * self.width() + position * (self.width() + 2);
        let (offset, length) = (self.number(entry, self.width())?, self.number(entry + self.width(), 2)?);
        str::from_utf8(self.bytes.get(offset..offset + length)?).ok()
    }

    fn child(self, position: usize) -> Option<Self> {
        let width = self.width();
        let keys = if self.ty <= LARGE_OBJECT { self.number(0, width)? } else { 0 };
        let entry = 2 * width + keys * (width + 2) + position * (width + 1);
        let ty = *self.bytes.get(entry)?;
        let start = if is_inline(ty, width) { entry + 1 } else { self.number(entry + 1, width)? };
        Some(Self { ty, bytes: self.bytes.get(start..)? })
    }

    /// An object's member.
    pub fn member(self, key: &str) -> Option<Self> {
        let mut range = 0..self.number(0, self.width()).filter(|_| self.ty <= LARGE_OBJECT)?;
        while !range.is_empty() {
            let middle = range.start.midpoint(range.end);
            match key_order(self.key(middle)?, key) {
                std::cmp::Ordering::Less => range.start = middle + 1,
                std::cmp::Ordering::Equal => return self.child(middle),
                std::cmp::Ordering::Greater => range.end = middle,
            }
        }
        None
    }

    pub fn decode(self) -> Result<Json> {
        let invalid = || Error::new(Code::INVALID_JSON_BINARY, "The JSON binary value contains invalid data.");
        self.read(0, &mut { self.bytes.len() }).ok_or_else(invalid)
    }

    /// Offsets could overlap, so that few bytes stand for a huge tree. `budget` is the bytes that may still be read.
    fn read(self, depth: usize, budget: &mut usize) -> Option<Json> {
        let mut spend = |bytes: usize| budget.checked_sub(bytes).map(|left| *budget = left);
        Some(match self.ty {
            LITERAL => [Json::Null, Json::Bool(true), Json::Bool(false)].into_iter().nth(self.number(0, 1)?)?,
            INT16 => Json::Int((self.number(0, 2)? as i16).into()),
            INT32 => Json::Int((self.number(0, 4)? as i32).into()),
            INT64 => Json::Int(self.number(0, 8)? as i64),
            UINT16 => Json::UInt(self.number(0, 2)? as u64),
            UINT32 => Json::UInt(self.number(0, 4)? as u64),
            UINT64 => Json::UInt(self.number(0, 8)? as u64),
            DOUBLE => {
                Json::Double(Some(f64::from_bits(self.number(0, 8)? as u64)).filter(|number| number.is_finite())?)
            }
            STRING => {
                let text = counted(self.bytes)?;
                spend(text.len())?;
                Json::String(String::from_utf8_lossy(text).into())
            }
            OPAQUE => {
                let bytes = counted(self.bytes.get(1..)?)?;
                spend(bytes.len())?;
                read_opaque(self.bytes[0], bytes)?
            }
            SMALL_OBJECT..=LARGE_ARRAY if depth < MAX_DEPTH => {
                let count = self.number(0, self.width())?;
                spend(count)?;
                if self.ty > LARGE_OBJECT {
                    return (0..count)
                        .map(|at| self.child(at)?.read(depth + 1, budget))
                        .collect::<Option<_>>()
                        .map(Json::Array);
                }
                let member = |at| {
                    let key = self.key(at)?;
                    *budget = budget.checked_sub(key.len())?;
                    Some((key.into(), self.child(at)?.read(depth + 1, budget)?))
                };
                Json::Object((0..count).map(member).collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }
}

fn read_opaque(ty: u8, bytes: &[u8]) -> Option<Json> {
    let packed = || bytes.try_into().ok().map(i64::from_le_bytes);
    Some(match (ty, bytes) {
        (OPAQUE_DECIMAL, &[precision @ ..=82, scale @ ..=81, ref field @ ..]) => {
            Json::Decimal(Decimal::from_field(field, precision, scale))
        }
        (OPAQUE_DATE, _) => Json::Date(DateTime::from_packed(packed()?)),
        (OPAQUE_DATETIME | OPAQUE_TIMESTAMP, _) => Json::DateTime(DateTime::from_packed(packed()?)),
        (OPAQUE_TIME, _) => Json::Time(Time::from_packed(packed()?)),
        _ => Json::Opaque(ty, bytes.into()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn documents_read_back_and_no_damage_panics() {
        let long = "x".repeat(70_000);
        for text in [r#"{"a": [1, -2, 70000, 2.5, null], "bb": {"c": true}}"#, &format!(r#"[-1, 70000, "{long}"]"#)] {
            let (json, mut bytes) = (Json::parse(text).unwrap(), Vec::new());
            json.encode(&mut bytes).unwrap();
            assert_eq!(Json::decode(&bytes).unwrap().to_string(), text);
            for at in 0..bytes.len().min(80) {
                for byte in [0, 2, 0x7f, 0xff] {
                    let kept = std::mem::replace(&mut bytes[at], byte);
                    let _ = Json::decode(&bytes);
                    bytes[at] = kept;
                }
            }
        }
    }
}
