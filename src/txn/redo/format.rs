//! The bytes of the redo log. Integers are little-endian.
//!
//! ```text
//! file   = header, padded to 4096 bytes | records | zeros
//! header = magic 8 | version u32 | file number u32 | synced bytes u64 | gci_limit u32 | CRC-32 of all that
//! record = length u32 | CRC-32 | kind u8 | payload          (both cover the kind and the payload)
//!
//! changes: table id u32 | logging u8 | `LogFormat` 3 | entries (see `suma::Change`)
//! schema:  `SchemaRecord` as JSON
//! commit:  epoch u64 | horizon u64 | stamp 12
//! end:     nothing; the log goes on in the next file
//! tombstones: as in an image (see `recovery::image`); a restore writes them
//! restored: history u128 | epoch u64; all before it is a copy of that history, up to that epoch
//! receipt: for the node of a cluster that forwarded the transaction (see `cluster::Receipt`); a restart ignores it
//! ```
//!
//! Version 1 had changes without a format, under another kind, and commits with only the epoch. A file that
//! was begun then goes on in the new form.
//!
//! A transaction is a run of records that ends with a commit record. Transactions never interleave.

use bytes::{Buf, BufMut};

use crate::epoch::{Epoch, Original};
use crate::schema::{LogFormat, TableId};
use crate::stamp::{Stamp, Time};
use crate::store::Commit;

const MAGIC: &[u8; 8] = b"EPLREDO\n";
const VERSION: u32 = 2;
const HEADER_BYTES: usize = 32;
pub const FIRST_RECORD_AT: u64 = 4096;

pub const FRAME_BYTES: usize = 8;
const FULL_CHANGES: u8 = 1;
const SCHEMA: u8 = 2;
const COMMIT: u8 = 3;
const END: u8 = 4;
const CHANGES: u8 = 5;
pub const TOMBSTONES: u8 = 6;
const RESTORED: u8 = 7;
pub const RECEIPT: u8 = 8;
/// Where the entries of a changes record begin.
pub const ENTRIES_AT: usize = FRAME_BYTES + 6 + LogFormat::BYTES;
pub const COMMIT_BYTES: usize = FRAME_BYTES + 17 + Stamp::BYTES;

/// Rewritten in place. It lies within one sector, which the disk writes whole or not at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub number: u32,
    /// A bad record before this offset is damage; after it, a torn tail.
    pub synced_bytes: u64,
    /// No epoch has reached this global checkpoint, so a restart goes on from it and reuses no number.
    pub gci_limit: u32,
}

impl Header {
    pub fn encode(self) -> Vec<u8> {
        let mut bytes = MAGIC.to_vec();
        bytes.put_u32_le(VERSION);
        bytes.put_u32_le(self.number);
        bytes.put_u64_le(self.synced_bytes);
        bytes.put_u32_le(self.gci_limit);
        bytes.put_u32_le(crc32fast::hash(&bytes));
        bytes
    }

    /// A file without records.
    pub fn empty_file(number: u32, gci_limit: u32) -> Vec<u8> {
        let mut bytes = Self { number, synced_bytes: FIRST_RECORD_AT, gci_limit }.encode();
        bytes.resize(FIRST_RECORD_AT as usize, 0);
        bytes
    }

    pub fn decode(file: &[u8]) -> Result<Self, String> {
        let damaged = |offset: usize| format!("damaged at offset {offset}, in the header");
        let (bytes, padding) = file.get(..FIRST_RECORD_AT as usize).ok_or(damaged(file.len()))?.split_at(HEADER_BYTES);
        let mut fields = bytes.strip_prefix(MAGIC).ok_or(damaged(0))?;
        let version = fields.get_u32_le();
        let header =
            Self { number: fields.get_u32_le(), synced_bytes: fields.get_u64_le(), gci_limit: fields.get_u32_le() };
        if crc32fast::hash(&bytes[..HEADER_BYTES - 4]) != fields.get_u32_le() {
            return Err(damaged(0));
        }
        if !(1..=VERSION).contains(&version) {
            return Err(format!("format version {version} is unknown to this release, which reads up to {VERSION}"));
        }
        padding.iter().position(|&byte| byte != 0).map_or(Ok(header), |at| Err(damaged(HEADER_BYTES + at)))
    }
}

/// What becomes of a record's changes in the binlog.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Logging {
    Unlogged = 0,
    Logged = 1,
    /// See `suma::Piece::passive`.
    Passive = 2,
    /// It would have been logged, but the server ran without a binlog.
    Missed = 3,
}

impl Logging {
    pub fn reaches_binlog(self) -> bool {
        matches!(self, Self::Logged | Self::Passive)
    }

    /// Whether a binlog that lacks the change has a gap.
    pub fn is_loggable(self) -> bool {
        matches!(self, Self::Logged | Self::Missed)
    }

    fn decode(byte: u8) -> Option<Self> {
        [Self::Unlogged, Self::Logged, Self::Passive, Self::Missed].get(usize::from(byte)).copied()
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Record<'a> {
    Changes { table: TableId, logging: Logging, format: LogFormat, entries: &'a [u8] },
    Tombstones(&'a [u8]),
    Restored(Original),
    Receipt(&'a [u8]),
    Schema(&'a [u8]),
    Commit(Commit),
    End,
}

/// Starts a changes record. The caller appends entries, then calls [`frame`].
pub fn begin_changes(table: TableId, logging: Logging, format: LogFormat, entry_bytes: usize) -> Vec<u8> {
    let mut record = Vec::with_capacity(ENTRIES_AT + entry_bytes);
    record.extend([0; FRAME_BYTES]);
    record.push(CHANGES);
    record.extend(table.to_le_bytes());
    record.push(logging as u8);
    record.extend(format.encode());
    record
}

/// A whole record of any kind.
pub fn record(kind: u8, payload: &[u8]) -> Vec<u8> {
    let mut record = [&[0; FRAME_BYTES][..], &[kind], payload].concat();
    frame(&mut record);
    record
}

pub fn schema_record(json: &[u8]) -> Vec<u8> {
    record(SCHEMA, json)
}

pub fn restored_record(original: Original) -> Vec<u8> {
    record(RESTORED, &original.encode())
}

pub fn end_record() -> Vec<u8> {
    record(END, &[])
}

pub fn commit_record(commit: Commit) -> [u8; COMMIT_BYTES] {
    let mut record = [COMMIT; COMMIT_BYTES];
    let mut payload = &mut record[FRAME_BYTES + 1..];
    payload.put_u64_le(commit.epoch.0);
    payload.put_u64_le(commit.horizon);
    payload.put_slice(&commit.stamp.encode());
    frame(&mut record);
    record
}

/// Fills in the length and the checksum.
pub fn frame(record: &mut [u8]) {
    let (frame, body) = record.split_at_mut(FRAME_BYTES);
    frame[..4].copy_from_slice(&(body.len() as u32).to_le_bytes());
    frame[4..].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
}

/// The whole size of the record that begins with this frame.
pub fn record_bytes(frame: &[u8; FRAME_BYTES]) -> usize {
    FRAME_BYTES + (&frame[..]).get_u32_le() as usize
}

/// The kind, payload and size of the record at the front of `bytes`, if an intact one is there.
pub fn unframe(bytes: &[u8]) -> Option<(u8, &[u8], usize)> {
    let frame = bytes.first_chunk()?;
    let body = bytes.get(FRAME_BYTES..record_bytes(frame))?;
    let (&kind, payload) = body.split_first().filter(|_| crc32fast::hash(body) == (&frame[4..]).get_u32_le())?;
    Some((kind, payload, FRAME_BYTES + body.len()))
}

fn decode_commit(mut payload: &[u8]) -> Option<Commit> {
    let epoch = Epoch(payload.try_get_u64_le().ok()?);
    if payload.is_empty() {
        return Some(Commit { epoch, stamp: Stamp::ZERO, horizon: Time::MAX });
    }
    let (horizon, stamp) = (payload.try_get_u64_le().ok()?, Stamp::decode(payload)?);
    (stamp.time <= crate::stamp::MAX_TIME).then_some(Commit { epoch, horizon, stamp })
}

impl<'a> Record<'a> {
    /// Whether its transaction is about one node's own binlog, and so no part of what a cluster shares.
    pub fn is_local(&self) -> bool {
        matches!(self, Self::Changes { table: crate::txn::system::BINLOG_INDEX, .. })
    }

    /// The record at the front of `bytes` and its size, if an intact one is there.
    pub fn decode(bytes: &'a [u8]) -> Option<(Self, usize)> {
        let (kind, payload, size) = unframe(bytes)?;
        let record = match kind {
            CHANGES | FULL_CHANGES => {
                let (table, rest) = payload.split_first_chunk()?;
                let (&logging, entries) = rest.split_first()?;
                let (format, entries) = match kind {
                    CHANGES => entries.split_first_chunk().map(|(format, rest)| (LogFormat::decode(*format), rest))?,
                    _ => (LogFormat::FULL, entries),
                };
                Self::Changes { table: u32::from_le_bytes(*table), logging: Logging::decode(logging)?, format, entries }
            }
            SCHEMA => Self::Schema(payload),
            TOMBSTONES => Self::Tombstones(payload),
            RESTORED => Self::Restored(Original::decode(payload)?),
            RECEIPT => Self::Receipt(payload),
            COMMIT => Self::Commit(decode_commit(payload)?),
            END => Self::End,
            _ => return None,
        };
        Some((record, size))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_changed_byte_is_noticed() {
        let mut record = begin_changes(7, Logging::Passive, LogFormat::FULL, 3);
        record.extend(b"abc");
        frame(&mut record);
        let expected =
            Record::Changes { table: 7, logging: Logging::Passive, format: LogFormat::FULL, entries: b"abc" };
        assert_eq!(Record::decode(&record), Some((expected, record.len())));
        let file = Header::empty_file(3, 9);
        assert_eq!(Header::decode(&file), Ok(Header { number: 3, synced_bytes: FIRST_RECORD_AT, gci_limit: 9 }));

        let flipped = |bytes: &[u8], at: usize| [&bytes[..at], &[bytes[at] ^ 1], &bytes[at + 1..]].concat();
        assert!((0..record.len()).all(|at| Record::decode(&flipped(&record, at)).is_none()));
        assert!((0..file.len()).all(|at| Header::decode(&flipped(&file, at)).is_err()));
        assert_eq!(Record::decode(&[0; 64]), None);
    }
}
