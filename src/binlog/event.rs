//! The frame around every event. Integers are little-endian.
//!
//! ```text
//! timestamp u32 | type u8 | server id u32 | size u32 | position of its end u32 | flags u16 | body | CRC-32
//! ```

use std::fmt::Display;

use bytes::BufMut;

use crate::error::{Code, Error, Result};

pub const MAGIC: &[u8; 4] = b"\xfebin";
pub const HEADER_BYTES: usize = 19;
pub const CHECKSUM_BYTES: usize = 4;
pub(super) const FLAGS_AT: usize = 17;

pub mod kind {
    pub const QUERY: u8 = 2;
    pub const STOP: u8 = 3;
    pub const ROTATE: u8 = 4;
    pub const FORMAT_DESCRIPTION: u8 = 15;
    pub const XID: u8 = 16;
    pub const TABLE_MAP: u8 = 19;
    pub const INCIDENT: u8 = 26;
    pub const HEARTBEAT: u8 = 27;
    pub const IGNORABLE: u8 = 28;
    pub const WRITE_ROWS: u8 = 30;
    pub const UPDATE_ROWS: u8 = 31;
    pub const DELETE_ROWS: u8 = 32;
    pub const GTID: u8 = 33;
    pub const ANONYMOUS_GTID: u8 = 34;
    pub const PREVIOUS_GTIDS: u8 = 35;
    pub const XA_PREPARE: u8 = 38;
    pub const PARTIAL_UPDATE_ROWS: u8 = 39;
    pub const TRANSACTION_PAYLOAD: u8 = 40;
    pub const HEARTBEAT_V2: u8 = 41;
    pub const TAGGED_GTID: u8 = 42;
    /// What a statement needs in order to be repeated: INSERT_ID, seeds, user variables, a file to load.
    pub const STATEMENT_CONTEXT: [u8; 5] = [5, 13, 14, 17, 18];

    pub fn is_gtid(kind: u8) -> bool {
        matches!(kind, GTID | ANONYMOUS_GTID | TAGGED_GTID)
    }
}

pub mod flag {
    /// On the format description of the open file. It is left out of the checksum.
    pub const IN_USE: u16 = 0x01;
    pub const SUPPRESS_USE: u16 = 0x08;
    /// Made up by a dump; in no file.
    pub const ARTIFICIAL: u16 = 0x20;
    pub const IGNORABLE: u16 = 0x80;
}

#[cold]
pub fn malformed(reason: impl Display) -> Error {
    Error::new(Code::MALFORMED_EVENT, format!("Malformed binlog event: {reason}"))
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Header {
    pub timestamp: u32,
    pub kind: u8,
    pub server_id: u32,
    pub size: u32,
    pub end: u32,
    pub flags: u16,
}

impl Header {
    #[inline]
    pub fn decode(event: &[u8]) -> Result<Self> {
        let bytes = event.first_chunk::<HEADER_BYTES>().ok_or_else(|| malformed("it is shorter than a header"))?;
        let u32_at = |at: usize| u32::from_le_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]]);
        Ok(Self {
            timestamp: u32_at(0),
            kind: bytes[4],
            server_id: u32_at(5),
            size: u32_at(9),
            end: u32_at(13),
            flags: u16::from_le_bytes([bytes[FLAGS_AT], bytes[FLAGS_AT + 1]]),
        })
    }

    pub fn encode(&self) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        let mut rest = &mut bytes[..];
        rest.put_u32_le(self.timestamp);
        rest.put_u8(self.kind);
        rest.put_u32_le(self.server_id);
        rest.put_u32_le(self.size);
        rest.put_u32_le(self.end);
        rest.put_u16_le(self.flags);
        bytes
    }

    /// An event that is sent but not stored, with this header but for its size.
    pub fn frame(self, body: &[u8], with_checksum: bool) -> Vec<u8> {
        let size = HEADER_BYTES + body.len() + if with_checksum { CHECKSUM_BYTES } else { 0 };
        let mut event = [&Self { size: size as u32, ..self }.encode()[..], body].concat();
        if with_checksum {
            event.put_u32_le(crc32fast::hash(&event));
        }
        event
    }
}

/// The whole event at the front of `bytes`, if there is one.
#[inline]
pub fn first(bytes: &[u8]) -> Option<&[u8]> {
    let size = Header::decode(bytes).ok()?.size as usize;
    bytes.get(..size).filter(|_| size >= HEADER_BYTES + CHECKSUM_BYTES)
}

/// Checks an event's checksum, and returns the event without it.
pub fn verified(event: &[u8]) -> Result<&[u8]> {
    let mut header = Header::decode(event)?;
    let (body, stored) = event[HEADER_BYTES..].split_last_chunk().ok_or_else(|| malformed("it has no checksum"))?;
    let covered = &event[..event.len() - CHECKSUM_BYTES];
    let checksum = if header.kind == kind::FORMAT_DESCRIPTION {
        header.flags &= !flag::IN_USE;
        crc32fast::hash(&[&header.encode()[..], body].concat())
    } else {
        crc32fast::hash(covered)
    };
    if checksum != u32::from_le_bytes(*stored) {
        return Err(malformed("its checksum is wrong"));
    }
    Ok(covered)
}

/// Events on their way into a file. Positions and checksums are filled in as each one ends.
pub struct EventBuffer {
    pub bytes: Vec<u8>,
    /// Where `bytes` begin in the file.
    pub offset: u64,
    pub timestamp: u32,
    /// The header and the start of the event that is being written.
    open: (Header, usize),
}

impl EventBuffer {
    pub fn new(offset: u64) -> Self {
        Self { bytes: Vec::new(), offset, timestamp: 0, open: Default::default() }
    }

    /// The position after the last byte.
    pub fn position(&self) -> u64 {
        self.offset + self.bytes.len() as u64
    }

    pub fn begin(&mut self, kind: u8, server_id: u32, flags: u16) {
        self.open = (Header { timestamp: self.timestamp, kind, server_id, flags, size: 0, end: 0 }, self.bytes.len());
        self.bytes.extend([0; HEADER_BYTES]);
    }

    /// The body of the open event so far.
    pub fn body(&mut self) -> &mut [u8] {
        &mut self.bytes[self.open.1 + HEADER_BYTES..]
    }

    pub fn end(&mut self) {
        let (mut header, start) = self.open;
        header.size = (self.bytes.len() + CHECKSUM_BYTES - start) as u32;
        header.end = (self.position() + CHECKSUM_BYTES as u64) as u32;
        self.bytes[start..start + HEADER_BYTES].copy_from_slice(&header.encode());
        self.bytes.put_u32_le(crc32fast::hash(&self.bytes[start..]));
    }

    pub fn event(&mut self, kind: u8, server_id: u32, flags: u16, body: impl FnOnce(&mut Vec<u8>)) {
        self.begin(kind, server_id, flags);
        body(&mut self.bytes);
        self.end();
    }

    /// Forgets the bytes, which have gone into the file.
    pub fn advance(&mut self) {
        self.offset = self.position();
        self.bytes.clear();
    }
}
