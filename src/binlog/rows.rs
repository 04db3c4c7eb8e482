//! The front of a rows event. Its images follow: one a row, or before and after for an update.
//!
//! ```text
//! table id u48 | flags u16 | length of the extra information u16, itself included | extra information |
//! length-encoded column count | a bitmap of the columns present, two for an update
//!
//! NDB's extra information = tag 0 | length u8 | format 0 | presence u16 | [transaction id u64] | [conflict flags u16]
//! ```

use bytes::BufMut;

use super::event::{kind, malformed};
use crate::error::{Error, Result};
use crate::mysql::{Put, Reader};
use crate::stamp::Marks;

pub(super) const FLAGS_AT: usize = 6;
pub(super) const STATEMENT_END: u8 = 1;
const HAS_TRANSACTION_ID: u16 = 1;
const HAS_CONFLICT_FLAGS: u16 = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extra {
    pub transaction_id: Option<u64>,
    pub conflict_flags: Marks,
}

impl Extra {
    fn encode(self, out: &mut Vec<u8>) {
        if self == Self::default() {
            return out.put_u16_le(2);
        }
        let (has_id, has_flags) =
            (u8::from(self.transaction_id.is_some()), u8::from(self.conflict_flags != Marks::NONE));
        let length = 4 + 8 * has_id + 2 * has_flags;
        out.put_u16_le(3 + u16::from(length));
        out.extend([0, length, 0]);
        out.put_u16_le(u16::from(has_id) * HAS_TRANSACTION_ID + u16::from(has_flags) * HAS_CONFLICT_FLAGS);
        self.transaction_id.into_iter().for_each(|id| out.put_u64_le(id));
        if has_flags != 0 {
            out.put_u16_le(self.conflict_flags.0.into());
        }
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        let (mut extra, [0, _, 0, rest @ ..]) = (Self::default(), bytes) else { return Ok(Self::default()) };
        let mut rest = Reader(rest);
        let presence = rest.u16()?;
        if presence & HAS_TRANSACTION_ID != 0 {
            extra.transaction_id = Some(rest.uint(8)?).filter(|&id| id != u64::MAX);
        }
        if presence & HAS_CONFLICT_FLAGS != 0 {
            extra.conflict_flags = Marks(rest.u16()? as u8 & Marks::CONFLICT_FLAGS.0);
        }
        Ok(extra)
    }
}

/// Packs bits into bytes, the lowest first.
pub(super) fn put_bitmap(bits: &[bool], out: &mut Vec<u8>) {
    out.extend(bits.chunks(8).map(|bits| bits.iter().rev().fold(0, |byte, &bit| byte << 1 | u8::from(bit))));
}

/// `present` says which columns the first and the second image have; an empty one stands for all.
pub(super) fn encode_front(
    event_kind: u8,
    table_id: u64,
    extra: Extra,
    columns: usize,
    present: &[Vec<bool>; 2],
    out: &mut Vec<u8>,
) {
    out.put_uint_le(table_id, 6);
    out.put_u16_le(0);
    extra.encode(out);
    out.put_varint(columns as u64);
    for present in &present[..1 + usize::from(event_kind == kind::UPDATE_ROWS)] {
        if present.is_empty() { out.put_bytes(0xff, columns.div_ceil(8)) } else { put_bitmap(present, out) }
    }
}

pub struct RowsEvent<'a> {
    pub table_id: u64,
    pub extra: Extra,
    pub columns: u64,
    /// The bitmaps of the columns that the first and the second image have. Without a second, both are the first's.
    pub present: [&'a [u8]; 2],
    /// Where the images begin in the body.
    pub images_at: usize,
}

impl<'a> RowsEvent<'a> {
    pub fn decode(event_kind: u8, body: &'a [u8]) -> Result<Self> {
        let read = |mut rest: Reader<'a>| {
            let (table_id, _flags, extra_bytes) = (rest.uint(6)?, rest.u16()?, rest.u16()?);
            let (extra, columns) =
                (Extra::decode(rest.take(usize::from(extra_bytes).wrapping_sub(2))?)?, rest.varint()?);
            let first = rest.take(columns.div_ceil(8) as usize)?;
            let is_update = matches!(event_kind, kind::UPDATE_ROWS | kind::PARTIAL_UPDATE_ROWS);
            let second = if is_update { rest.take(first.len())? } else { first };
            Ok(Self { table_id, extra, columns, present: [first, second], images_at: body.len() - rest.0.len() })
        };
        read(Reader(body)).map_err(|_: Error| malformed("a rows event ends too soon"))
    }
}
