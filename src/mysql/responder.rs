//! The server's end of a connection after login: it reads requests and writes their answers.
//!
//! ```text
//! result set: column count | definitions | EOF | rows | EOF
//! ```
//!
//! A client with DEPRECATE_EOF gets no first EOF, and an OK packet as the last. Rows are text after
//! a query and binary after an execution. Cells go straight into the output buffer.

use std::fmt::Display;
use std::io::Write;

use bytes::{BufMut, BytesMut};

use super::codec::Put;
use super::column::Layout;
use super::handshake::status;
use super::local_file::LocalFile;
use super::temporal::{put_datetime, put_time};
use super::{Cell, Channel, ColumnInfo, Outcome, ResultSink, column_flag, marker, type_code};
use crate::error::{Code, Error, Result};
use crate::value::{Datum, Decimal};

/// A result is sent in pieces of about this size.
const FULL_BYTES: usize = 64 << 10;
const BINARY_COLLATION: u16 = 63;
/// Clients keep error messages in a buffer of this size.
const MAX_MESSAGE_BYTES: usize = 511;

pub struct Responder {
    pub(super) channel: Channel,
    deprecate_eof: bool,
    pub(super) status: u16,
    pub(super) local_file: LocalFile,
    binary: bool,
    /// The columns of the result under way; empty if there is none.
    layouts: Vec<Format>,
    warnings: u16,
    next_column: usize,
    row_start: usize,
    /// Set once a cell did not fit its column. Later cells are dropped, and the result ends with it.
    fault: Option<Error>,
}

impl Responder {
    pub(super) fn new(channel: Channel, deprecate_eof: bool) -> Self {
        let (status, layouts) = (status::AUTOCOMMIT, Vec::new());
        Self {
            channel,
            deprecate_eof,
            status,
            local_file: LocalFile::Refused,
            binary: false,
            layouts,
            warnings: 0,
            next_column: 0,
            row_start: 0,
            fault: None,
        }
    }

    /// Sends the last answer and waits for a request, for [`super::Command::decode`].
    pub async fn next_request(&mut self) -> Result<BytesMut> {
        self.channel.flush().await?;
        self.channel.begin_request();
        self.binary = false;
        self.channel.receive().await
    }

    /// Answers the current request in the binary protocol.
    pub fn use_binary_rows(&mut self) {
        self.binary = true;
    }

    /// The session's state, which every OK and EOF packet reports.
    pub fn set_status(&mut self, in_transaction: bool, autocommit: bool) {
        self.status = u16::from(in_transaction) * status::IN_TRANSACTION + u16::from(autocommit) * status::AUTOCOMMIT;
    }

    /// Ends the answer: with an error, with the end of the rows if there were columns, or with OK.
    pub fn finish(&mut self, result: Result<Outcome>) {
        if std::mem::take(&mut self.next_column) > 0 {
            self.channel.output.truncate(self.row_start);
        }
        match self.fault.take().map_or(result, Err) {
            Err(error) => self.channel.packet(|out| encode_error(&error, out)),
            Ok(outcome) if self.layouts.is_empty() => self.ok(marker::OK, &outcome),
            Ok(_) => self.end_of_stream(),
        }
        self.layouts.clear();
        self.warnings = 0;
    }

    /// Ends a result's rows or a dump's events.
    pub fn end_of_stream(&mut self) {
        if self.deprecate_eof { self.ok(marker::EOF, &Outcome::default()) } else { self.eof() }
    }

    /// Answers a request to prepare.
    pub fn prepared(&mut self, id: u32, param_count: usize, columns: &[ColumnInfo]) -> Result<()> {
        let (Ok(params), Ok(column_count)) = (u16::try_from(param_count), u16::try_from(columns.len())) else {
            let message = "Prepared statement contains too many placeholders or columns";
            return Err(Error::new(Code::TOO_MANY_PLACEHOLDERS, message));
        };
        self.channel.packet(|out| {
            out.push(marker::OK);
            out.put_u32_le(id);
            out.put_u16_le(column_count);
            out.put_u16_le(params);
            out.put_bytes(0, 3); // A filler, and no warnings.
        });
        let placeholder = ColumnInfo {
            name: "?".into(),
            type_code: type_code::VAR_STRING,
            collation: BINARY_COLLATION,
            flags: column_flag::BINARY,
            ..ColumnInfo::default()
        };
        self.definitions(std::iter::repeat_n(&placeholder, param_count));
        self.definitions(columns.iter());
        Ok(())
    }

    /// Queues one event of a binlog dump, or one packet of a backup.
    pub fn event(&mut self, event: &[u8]) {
        self.channel.packet(|out| {
            out.push(marker::OK);
            out.extend_from_slice(event);
        });
    }

    fn definitions<'a>(&mut self, columns: impl ExactSizeIterator<Item = &'a ColumnInfo>) {
        let needs_eof = columns.len() > 0 && !self.deprecate_eof;
        columns.for_each(|column| self.channel.packet(|out| column.encode(out)));
        if needs_eof {
            self.eof();
        }
    }

    fn ok(&mut self, first_byte: u8, outcome: &Outcome) {
        self.channel.packet(|out| {
            out.push(first_byte);
            out.put_varint(outcome.affected_rows);
            out.put_varint(outcome.last_insert_id);
            out.put_u16_le(self.status);
            out.put_u16_le(self.warnings);
            if !outcome.info.is_empty() {
                out.put_counted(outcome.info.as_bytes());
            }
        });
    }

    fn eof(&mut self) {
        let ([low, high], warnings) = (self.status.to_le_bytes(), self.warnings.to_le_bytes());
        self.channel.packet(|out| out.extend_from_slice(&[marker::EOF, warnings[0], warnings[1], low, high]));
    }

    fn bitmap_bytes(&self) -> usize {
        (self.layouts.len() + 2).div_ceil(8)
    }

    fn binary_cell(&mut self, cell: Cell<'_>) {
        let out = &mut self.channel.output;
        let format = self.layouts[self.next_column];
        match (format.layout, cell) {
            (_, Cell::Null) => {
                // The bitmap follows the frame's header and a marker; its first two bits are unused.
                let bit = self.next_column + 2;
                out[self.row_start + 5 + bit / 8] |= 1 << (bit % 8);
            }
            (Layout::Integer { width }, Cell::Int(value)) => out.put_int_le(value, width.into()),
            (Layout::Integer { width }, Cell::UInt(value)) => out.put_uint_le(value, width.into()),
            (Layout::Float, Cell::Double(value)) => out.put_f32_le(value as f32),
            (Layout::Double, Cell::Double(value)) => out.put_f64_le(value),
            (Layout::Float, Cell::Float(value)) => out.put_f32_le(value),
            (Layout::Double, Cell::Float(value)) => out.put_f64_le(value.into()),
            (Layout::DateTime, Cell::DateTime(moment, _)) => put_datetime(moment, out),
            (Layout::Time, Cell::Time(time, _)) => put_time(time, out),
            (Layout::Counted, cell) => text_cell(cell, format, out),
            (layout, _) => {
                let message = format!("A value of column {} is not of its type, {layout:?}", self.next_column + 1);
                self.fault = Some(Error::new(Code::UNKNOWN, message));
            }
        }
    }
}

impl ResultSink for Responder {
    fn columns(&mut self, columns: &[ColumnInfo]) {
        self.layouts.extend(columns.iter().map(Format::of));
        self.channel.packet(|out| out.put_varint(columns.len() as u64));
        self.definitions(columns.iter());
    }

    #[inline(always)]
    fn cell(&mut self, cell: Cell<'_>) {
        if self.fault.is_some() {
            return;
        }
        if self.next_column == 0 {
            self.row_start = self.channel.begin_packet();
            if self.binary {
                let marker_and_bitmap = 1 + self.bitmap_bytes();
                self.channel.output.put_bytes(0, marker_and_bitmap);
            }
        }
        let (format, out) = (&self.layouts[self.next_column], &mut self.channel.output);
        // The commonest cells come first, where a caller that knows their kind has them inlined.
        match (cell, self.binary, format.layout) {
            (Cell::Bytes(bytes), false, _) | (Cell::Bytes(bytes), _, Layout::Counted) => out.put_counted(bytes),
            (Cell::Int(value), false, _) if !format.is_year => {
                out.put_counted(itoa::Buffer::new().format(value).as_bytes())
            }
            (Cell::Int(value), true, Layout::Integer { width: 4 }) => {
                out.extend_from_slice(&(value as i32).to_le_bytes())
            }
            (_, true, _) => self.binary_cell(cell),
            (_, false, _) => text_cell(cell, *format, out),
        }
        self.next_column += 1;
        if self.next_column == self.layouts.len() && self.fault.is_none() {
            self.next_column = 0;
            self.channel.end_packet(self.row_start);
        }
    }

    fn warnings(&mut self, count: u64) {
        self.warnings = count.min(u16::MAX.into()) as u16;
    }

    #[inline]
    fn is_full(&self) -> bool {
        self.channel.output.len() >= FULL_BYTES
    }

    async fn flush(&mut self) -> Result<()> {
        match &self.fault {
            Some(fault) => Err(fault.clone()),
            None => self.channel.flush().await,
        }
    }
}

/// How a column's values are written.
#[derive(Clone, Copy)]
struct Format {
    layout: Layout,
    /// The digits after the point, if a double has a fixed number of them.
    decimals: Option<u8>,
    is_year: bool,
}

impl Format {
    fn of(column: &ColumnInfo) -> Self {
        let decimals = Some(column.decimals).filter(|&decimals| decimals <= Decimal::MAX_SCALE);
        Self { layout: Layout::of(column.type_code), decimals, is_year: column.flags & column_flag::ZEROFILL != 0 }
    }
}

fn text_cell(cell: Cell<'_>, format: Format, out: &mut Vec<u8>) {
    match (cell, format.decimals) {
        (Cell::Null, _) => out.push(marker::NULL),
        (Cell::Int(0), _) if format.is_year => out.put_counted(b"0000"),
        (Cell::Int(value), _) => out.put_counted(itoa::Buffer::new().format(value).as_bytes()),
        (Cell::UInt(value), _) => out.put_counted(itoa::Buffer::new().format(value).as_bytes()),
        (Cell::Bytes(bytes), _) => out.put_counted(bytes),
        (Cell::Double(value), Some(decimals)) => out.put_counted(Datum::fixed_point(value, decimals).as_bytes()),
        (Cell::Double(value), None) => short_text(Datum::Double(value), out),
        (Cell::Float(value), _) => short_text(Datum::Float(value), out),
        (Cell::DateTime(moment, fraction), _) => short_text(moment.display(fraction), out),
        (Cell::Time(time, fraction), _) => short_text(time.display(fraction), out),
    }
}

/// The text's length takes one byte.
fn short_text(value: impl Display, out: &mut Vec<u8>) {
    let start = out.len();
    out.push(0);
    write!(out, "{value}").expect("a Vec takes any bytes");
    out[start] = (out.len() - start - 1) as u8;
}

pub(super) fn encode_error(error: &Error, out: &mut Vec<u8>) {
    let message = error.message();
    out.push(marker::ERROR);
    out.put_u16_le(error.code().0);
    out.push(b'#');
    out.extend_from_slice(error.code().sql_state().as_bytes());
    out.extend_from_slice(&message.as_bytes()[..message.floor_char_boundary(MAX_MESSAGE_BYTES)]);
}
