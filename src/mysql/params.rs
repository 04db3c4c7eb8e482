//! The parameters of prepared statements.
//!
//! ```text
//! NULL bitmap | types follow (1) | [type (1), unsigned flag (1)]... | values
//! ```
//!
//! A client may leave the types out when they have not changed, and may send a value ahead of the
//! execution, in pieces. [`Bindings`] remembers both.

use std::collections::BTreeMap;

use bytes::BufMut;
use smallvec::SmallVec;

use serde::{Deserialize, Serialize};

use super::MAX_ALLOWED_PACKET;
use super::codec::{Put, Reader, malformed};
use super::column::{Layout, type_code};
use super::temporal::{put_datetime, put_time, read_datetime, read_time};
use crate::error::{Code, Error, Result};
use crate::value::{DateTime, Time};

const UNSIGNED: u8 = 0x80;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Param<'a> {
    Null,
    Int(i64),
    UInt(u64),
    Double(f64),
    Decimal(&'a [u8]),
    Text(&'a [u8]),
    Blob(&'a [u8]),
    /// These three are as the client sent them, valid or not.
    Date(DateTime),
    DateTime(DateTime),
    Time(Time),
}

impl<'a> Param<'a> {
    /// Reads a value of the binary protocol.
    pub(super) fn decode(reader: &mut Reader<'a>, code: u8, unsigned: bool) -> Result<Self> {
        Ok(match Layout::of(code) {
            Layout::Integer { width } if unsigned => Self::UInt(reader.uint(width.into())?),
            Layout::Integer { width } => {
                let unused_bits = 64 - 8 * width;
                Self::Int((reader.uint(width.into())? << unused_bits) as i64 >> unused_bits)
            }
            Layout::Float => Self::Double(f32::from_bits(reader.u32()?).into()),
            Layout::Double => Self::Double(f64::from_bits(reader.uint(8)?)),
            Layout::DateTime if code == type_code::DATE => Self::Date(read_datetime(reader.counted()?).date()),
            Layout::DateTime => Self::DateTime(read_datetime(reader.counted()?)),
            Layout::Time => Self::Time(read_time(reader.counted()?)),
            Layout::Counted if code == type_code::NULL => Self::Null,
            Layout::Counted => Self::from_bytes(code, reader.counted()?)?,
        })
    }

    fn from_bytes(code: u8, bytes: &'a [u8]) -> Result<Self> {
        use type_code::*;
        match code {
            DECIMAL | NEWDECIMAL => Ok(Self::Decimal(bytes)),
            TINY_BLOB | MEDIUM_BLOB | LONG_BLOB | BLOB | BIT => Ok(Self::Blob(bytes)),
            VARCHAR | VAR_STRING | STRING | ENUM | SET | JSON => Ok(Self::Text(bytes)),
            _ => Err(Error::unsupported(format_args!("strings as values of protocol type {code}"))),
        }
    }

    fn wire_type(&self) -> [u8; 2] {
        match self {
            Self::Null => [type_code::NULL, 0],
            Self::Int(_) => [type_code::LONGLONG, 0],
            Self::UInt(_) => [type_code::LONGLONG, UNSIGNED],
            Self::Double(_) => [type_code::DOUBLE, 0],
            Self::Decimal(_) => [type_code::NEWDECIMAL, 0],
            Self::Text(_) => [type_code::VAR_STRING, 0],
            Self::Blob(_) => [type_code::BLOB, 0],
            Self::Date(_) => [type_code::DATE, 0],
            Self::DateTime(_) => [type_code::DATETIME, 0],
            Self::Time(_) => [type_code::TIME, 0],
        }
    }
}

pub(super) fn encode(params: &[Param<'_>], out: &mut Vec<u8>) {
    if params.is_empty() {
        return;
    }
    for eight in params.chunks(8) {
        out.push(eight.iter().rev().fold(0, |bits, param| bits << 1 | u8::from(matches!(param, Param::Null))));
    }
    out.push(1);
    out.extend(params.iter().flat_map(Param::wire_type));
    for param in params {
        match *param {
            Param::Null => {}
            Param::Int(value) => out.put_i64_le(value),
            Param::UInt(value) => out.put_u64_le(value),
            Param::Double(value) => out.put_f64_le(value),
            Param::Decimal(bytes) | Param::Text(bytes) | Param::Blob(bytes) => out.put_counted(bytes),
            Param::Date(moment) | Param::DateTime(moment) => put_datetime(moment, out),
            Param::Time(time) => put_time(time, out),
        }
    }
}

pub(super) fn is_set(bitmap: &[u8], bit: usize) -> bool {
    bitmap[bit / 8] >> (bit % 8) & 1 == 1
}

/// What a server remembers of one statement's parameters.
pub struct Bindings {
    count: usize,
    types: Vec<u8>,
    long_data: BTreeMap<usize, Vec<u8>>,
    long_data_bytes: usize,
    /// Long data gets no reply, so its error waits for the execution.
    deferred_error: Option<Error>,
}

impl Bindings {
    pub fn new(count: usize) -> Self {
        Self { count, types: Vec::new(), long_data: BTreeMap::new(), long_data_bytes: 0, deferred_error: None }
    }

    /// Takes a piece of a value. `pending` counts such bytes over all statements of the connection.
    pub fn append_long_data(&mut self, index: usize, piece: &[u8], pending: &mut usize) {
        if index >= self.count {
            let message = format!("Long data for parameter {index} of a statement that has {}", self.count);
            self.deferred_error = Some(Error::new(Code::WRONG_ARGUMENTS, message));
        } else if *pending + piece.len() > MAX_ALLOWED_PACKET {
            let message = "Parameters sent as long data are longer than 'max_allowed_packet' bytes";
            self.deferred_error = Some(Error::new(Code::UNKNOWN, message));
        } else {
            self.long_data.entry(index).or_default().extend_from_slice(piece);
            self.long_data_bytes += piece.len();
            *pending += piece.len();
        }
    }

    /// Forgets long data, as after each execution.
    pub fn reset(&mut self, pending: &mut usize) {
        *pending -= std::mem::take(&mut self.long_data_bytes);
        self.long_data.clear();
        self.deferred_error = None;
    }

    /// Reads the parameters of one execution.
    pub fn decode<'a>(&'a mut self, packet: &'a [u8]) -> Result<SmallVec<[Param<'a>; 32]>> {
        let mut reader = Reader(packet);
        let nulls = reader.take(self.count.div_ceil(8))?;
        if self.count > 0 && reader.u8()? != 0 {
            reader.take(2 * self.count)?.clone_into(&mut self.types);
        }
        if self.types.len() != 2 * self.count {
            return Err(malformed("the first execution of a statement must give its parameters' types"));
        }
        if let Some(error) = self.deferred_error.take() {
            return Err(error);
        }
        let mut params = SmallVec::with_capacity(self.count);
        for (index, &[code, flags]) in self.types.as_chunks().0.iter().enumerate() {
            params.push(match self.long_data.get(&index) {
                Some(bytes) => Param::from_bytes(code, bytes)?,
                None if is_set(nulls, index) => Param::Null,
                None => match Param::decode(&mut reader, code, flags & UNSIGNED != 0)? {
                    Param::Double(value) if !value.is_finite() => {
                        return Err(Error::new(Code::WRONG_ARGUMENTS, format!("A parameter cannot be {value}")));
                    }
                    param => param,
                },
            });
        }
        Ok(params)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_read_back_and_every_truncation_is_malformed() {
        use Param::*;
        let params =
            [Int(-7), Null, UInt(u64::MAX), Double(0.5), Decimal(b"1.50"), Text(b"a"), Null, Null, Blob(b"\0")];
        let mut packet = Vec::new();
        encode(&params, &mut packet);
        assert_eq!(Bindings::new(9).decode(&packet).unwrap()[..], params);
        for end in 0..packet.len() {
            assert_eq!(Bindings::new(9).decode(&packet[..end]).unwrap_err().code(), Code::MALFORMED_PACKET);
        }
    }

    #[test]
    fn types_are_remembered_and_narrow_integers_keep_their_sign() {
        let mut bindings = Bindings::new(1);
        assert!(bindings.decode(&[0, 0, 0xff]).is_err());
        assert_eq!(bindings.decode(&[0, 1, type_code::TINY, 0, 0xff]).unwrap()[..], [Param::Int(-1)]);
        assert_eq!(bindings.decode(&[0, 0, 0x80]).unwrap()[..], [Param::Int(-128)]);
    }

    #[test]
    fn long_data_is_joined_and_bounded() {
        let (mut bindings, mut pending, packet) = (Bindings::new(1), 0, [0, 1, type_code::BLOB, 0]);
        bindings.append_long_data(0, b"ab", &mut pending);
        bindings.append_long_data(0, b"c", &mut pending);
        assert_eq!(bindings.decode(&packet).unwrap()[..], [Param::Blob(b"abc")]);
        bindings.reset(&mut pending);
        assert_eq!(pending, 0);
        bindings.append_long_data(0, b"ab", &mut (MAX_ALLOWED_PACKET - 1));
        assert_eq!(bindings.decode(&packet).unwrap_err().code(), Code::UNKNOWN);
    }
}
