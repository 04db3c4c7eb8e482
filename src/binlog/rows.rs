//! The front of a rows event. Its images follow: one a row, or before and after for an update.
//!
//! ```text
//! table id u48 | flags u16 | length of the extra information u16, itself included | extra information |
//! length-encoded column count | a bitmap of the columns present, two for an update
//! ```

use bytes::BufMut;

use super::event::{kind, malformed};
use crate::error::{Error, Result};
use crate::mysql::{Put, Reader};

pub(super) const FLAGS_AT: usize = 6;
pub(super) const STATEMENT_END: u8 = 1;

fn bitmaps(event_kind: u8) -> usize {
    if event_kind == kind::UPDATE_ROWS { 2 } else { 1 }
}

pub(super) fn encode_front(event_kind: u8, table_id: u64, columns: usize, out: &mut Vec<u8>) {
    out.put_uint_le(table_id, 6);
    out.put_u16_le(0);
    out.put_u16_le(2);
    out.put_varint(columns as u64);
    out.put_bytes(0xff, columns.div_ceil(8) * bitmaps(event_kind));
}

pub struct RowsEvent {
    pub table_id: u64,
    pub columns: u64,
    pub has_all_columns: bool,
    /// Where the images begin in the body.
    pub images_at: usize,
}

impl RowsEvent {
    pub fn decode(event_kind: u8, body: &[u8]) -> Result<Self> {
        let read = |mut rest: Reader| {
            let (table_id, _flags, extra_bytes) = (rest.uint(6)?, rest.u16()?, rest.u16()?);
            rest.take(usize::from(extra_bytes).wrapping_sub(2))?;
            let (columns, mut has_all_columns) = (rest.varint()?, true);
            for _ in 0..bitmaps(event_kind) {
                let present = rest.take(columns.div_ceil(8) as usize)?;
                has_all_columns &= (0..columns as usize).all(|column| present[column / 8] >> (column % 8) & 1 != 0);
            }
            Ok(Self { table_id, columns, has_all_columns, images_at: body.len() - rest.0.len() })
        };
        read(Reader(body)).map_err(|_: Error| malformed("a rows event ends too soon"))
    }
}
