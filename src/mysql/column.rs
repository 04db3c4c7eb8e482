//! What a statement answers: column definitions, cells and an outcome.

use bytes::BufMut;

use serde::{Deserialize, Serialize};

use super::codec::{Put, Reader};
use crate::error::Result;
use crate::value::{DateTime, Time};

/// Column types as the protocol numbers them.
pub mod type_code {
    use crate::value::ColumnType;

    pub const DECIMAL: u8 = 0;
    pub const TINY: u8 = 1;
    pub const SHORT: u8 = 2;
    pub const LONG: u8 = 3;
    pub const FLOAT: u8 = 4;
    pub const DOUBLE: u8 = 5;
    pub const NULL: u8 = 6;
    pub const TIMESTAMP: u8 = 7;
    pub const LONGLONG: u8 = 8;
    pub const INT24: u8 = 9;
    pub const DATE: u8 = 10;
    pub const TIME: u8 = 11;
    pub const DATETIME: u8 = 12;
    pub const YEAR: u8 = 13;
    pub const VARCHAR: u8 = 15;
    pub const BIT: u8 = 16;
    pub const JSON: u8 = 245;
    pub const NEWDECIMAL: u8 = 246;
    pub const ENUM: u8 = 247;
    pub const SET: u8 = 248;
    pub const TINY_BLOB: u8 = 249;
    pub const MEDIUM_BLOB: u8 = 250;
    pub const LONG_BLOB: u8 = 251;
    pub const BLOB: u8 = 252;
    pub const VAR_STRING: u8 = 253;
    pub const STRING: u8 = 254;

    /// As a result's column has it.
    pub fn of(ty: ColumnType) -> u8 {
        match ty {
            ColumnType::Int { bytes: 1, .. } => TINY,
            ColumnType::Int { bytes: 2, .. } => SHORT,
            ColumnType::Int { bytes: 3, .. } => INT24,
            ColumnType::Int { bytes: 4, .. } => LONG,
            ColumnType::Int { .. } => LONGLONG,
            ColumnType::Char { .. } | ColumnType::Enum { .. } | ColumnType::Set { .. } => STRING,
            ColumnType::Varchar { .. } => VAR_STRING,
            ColumnType::Text { .. } => BLOB,
            ColumnType::Bit { .. } => BIT,
            ColumnType::Decimal { .. } => NEWDECIMAL,
            ColumnType::Float { bytes: 4, .. } => FLOAT,
            ColumnType::Float { .. } => DOUBLE,
            ColumnType::Date => DATE,
            ColumnType::Time { .. } => TIME,
            ColumnType::DateTime { .. } => DATETIME,
            ColumnType::Timestamp { .. } => TIMESTAMP,
            ColumnType::Year => YEAR,
            ColumnType::Json => JSON,
        }
    }
}

pub mod column_flag {
    pub const NOT_NULL: u16 = 0x0001;
    pub const PRIMARY_KEY: u16 = 0x0002;
    pub const UNIQUE_KEY: u16 = 0x0004;
    pub const MULTIPLE_KEY: u16 = 0x0008;
    pub const BLOB: u16 = 0x0010;
    pub const UNSIGNED: u16 = 0x0020;
    pub const ZEROFILL: u16 = 0x0040;
    pub const BINARY: u16 = 0x0080;
    pub const ENUM: u16 = 0x0100;
    pub const AUTO_INCREMENT: u16 = 0x0200;
    pub const TIMESTAMP: u16 = 0x0400;
    pub const SET: u16 = 0x0800;
    pub const NO_DEFAULT_VALUE: u16 = 0x1000;
    pub const ON_UPDATE_NOW: u16 = 0x2000;
    pub const PART_KEY: u16 = 0x4000;
    pub const NUM: u16 = 0x8000;
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColumnInfo {
    pub database: String,
    pub table: String,
    pub name: String,
    pub type_code: u8,
    pub collation: u16,
    pub length: u32,
    pub flags: u16,
    pub decimals: u8,
}

impl ColumnInfo {
    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        // Table and column come twice: as the query names them, and as they were created.
        for text in ["def", &self.database, &self.table, &self.table, &self.name, &self.name] {
            out.put_counted(text.as_bytes());
        }
        out.push(12); // The length of the rest.
        out.put_u16_le(self.collation);
        out.put_u32_le(self.length);
        out.push(self.type_code);
        out.put_u16_le(self.flags);
        out.extend_from_slice(&[self.decimals, 0, 0]);
    }

    pub(super) fn decode(packet: &[u8]) -> Result<Self> {
        let mut reader = Reader(packet);
        let mut text = || reader.counted().map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        let [_catalog, database, table, _, name, _] = [text()?, text()?, text()?, text()?, text()?, text()?];
        let mut fixed = Reader(reader.counted()?);
        let (collation, length, type_code) = (fixed.u16()?, fixed.u32()?, fixed.u8()?);
        Ok(Self { database, table, name, collation, length, type_code, flags: fixed.u16()?, decimals: fixed.u8()? })
    }
}

/// How the binary protocol lays out a value of some type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Layout {
    Integer { width: u8 },
    Float,
    Double,
    DateTime,
    Time,
    Counted,
}

impl Layout {
    pub fn of(code: u8) -> Self {
        use type_code::*;
        match code {
            TINY => Self::Integer { width: 1 },
            SHORT | YEAR => Self::Integer { width: 2 },
            LONG | INT24 => Self::Integer { width: 4 },
            LONGLONG => Self::Integer { width: 8 },
            FLOAT => Self::Float,
            DOUBLE => Self::Double,
            TIMESTAMP | DATE | DATETIME => Self::DateTime,
            TIME => Self::Time,
            _ => Self::Counted,
        }
    }
}

/// One value of a result.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cell<'a> {
    Null,
    Int(i64),
    UInt(u64),
    Double(f64),
    Float(f32),
    /// With the digits after the point, or `None` for a date.
    DateTime(DateTime, Option<u8>),
    Time(Time, u8),
    /// Text in the client's character set, binary data, or a decimal's digits.
    Bytes(&'a [u8]),
}

/// Takes the rows of a result as they are produced.
#[expect(async_fn_in_trait, reason = "futures never leave their core, so they need no Send bound")]
pub trait ResultSink {
    fn columns(&mut self, columns: &[ColumnInfo]);
    /// Cells come in column order; the last one ends the row.
    fn cell(&mut self, cell: Cell<'_>);
    /// How many warnings the statement ended with.
    fn warnings(&mut self, _count: u64) {}
    fn is_full(&self) -> bool;
    /// Call between rows when the sink is full.
    async fn flush(&mut self) -> Result<()>;

    /// For LOAD DATA LOCAL. The whole file must then be read.
    async fn ask_for_file(&mut self, _name: &[u8]) -> Result<()> {
        Err(super::local_file::refusal())
    }

    /// Appends the next piece of that file to `input`. False if none is left.
    async fn read_file(&mut self, _input: &mut Vec<u8>) -> Result<bool> {
        Ok(false)
    }
}

/// What a statement without a result set reports.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub affected_rows: u64,
    pub last_insert_id: u64,
    pub info: String,
}
