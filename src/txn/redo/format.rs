//! The bytes of the redo log. Integers are little-endian.
//!
//! ```text
//! file   = header, padded to 4096 bytes | records | zeros
//! header = magic 8 | version u32 | synced_lsn u64 | gci_limit u32 | CRC-32 of all that
//! record = length u32 | CRC-32 | kind u8 | payload          (both cover the kind and the payload)
//!
//! changes: table id u32 | logging u8 | entries (see `suma::Change`)
//! schema:  `SchemaRecord` as JSON
//! commit:  epoch u64
//! ```
//!
//! A transaction is a run of records that ends with a commit record. Transactions never interleave.

use crate::epoch::Epoch;
use crate::schema::TableId;
use crate::store::Lsn;

const MAGIC: &[u8; 8] = b"EPLREDO\n";
const VERSION: u32 = 1;
pub const FIRST_LSN: Lsn = 4096;

const FRAME_BYTES: usize = 8;
const CHANGES: u8 = 1;
const SCHEMA: u8 = 2;
const COMMIT: u8 = 3;
/// Where the entries of a changes record begin.
pub const ENTRIES_AT: usize = FRAME_BYTES + 6;
pub const COMMIT_BYTES: usize = FRAME_BYTES + 9;

/// Rewritten in place. It lies within one sector, which the disk writes whole or not at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// A bad record before this point is damage; after it, a torn tail.
    pub synced_lsn: Lsn,
    /// No epoch has reached this global checkpoint, so a restart goes on from it and reuses no number.
    pub gci_limit: u32,
}

impl Header {
    pub fn encode(self) -> Vec<u8> {
        let mut bytes =
            [&MAGIC[..], &VERSION.to_le_bytes(), &self.synced_lsn.to_le_bytes(), &self.gci_limit.to_le_bytes()]
                .concat();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    pub fn decode(file: &[u8]) -> Result<Self, String> {
        let bytes = file.first_chunk::<28>().filter(|bytes| bytes.starts_with(MAGIC)).ok_or("not a redo log")?;
        let u32_at = |at: usize| u32::from_le_bytes(bytes[at..at + 4].try_into().expect("four bytes"));
        if u32_at(8) != VERSION {
            return Err(format!("format version {} is unknown to this release, which reads {VERSION}", u32_at(8)));
        }
        if crc32fast::hash(&bytes[..24]) != u32_at(24) {
            return Err("the header is damaged".into());
        }
        Ok(Self { synced_lsn: u64::from(u32_at(16)) << 32 | u64::from(u32_at(12)), gci_limit: u32_at(20) })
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

    fn decode(byte: u8) -> Option<Self> {
        [Self::Unlogged, Self::Logged, Self::Passive, Self::Missed].get(usize::from(byte)).copied()
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Record<'a> {
    Changes { table: TableId, logging: Logging, entries: &'a [u8] },
    Schema(&'a [u8]),
    Commit(Epoch),
}

/// Starts a changes record. The caller appends entries, then calls [`frame`].
pub fn begin_changes(table: TableId, logging: Logging, entry_bytes: usize) -> Vec<u8> {
    let mut record = Vec::with_capacity(ENTRIES_AT + entry_bytes);
    record.extend([0; FRAME_BYTES]);
    record.push(CHANGES);
    record.extend(table.to_le_bytes());
    record.push(logging as u8);
    record
}

pub fn schema_record(json: &[u8]) -> Vec<u8> {
    let mut record = [&[0; FRAME_BYTES][..], &[SCHEMA], json].concat();
    frame(&mut record);
    record
}

pub fn commit_record(epoch: Epoch) -> [u8; COMMIT_BYTES] {
    let mut record = [COMMIT; COMMIT_BYTES];
    record[FRAME_BYTES + 1..].copy_from_slice(&epoch.0.to_le_bytes());
    frame(&mut record);
    record
}

/// Fills in the length and the checksum.
pub fn frame(record: &mut [u8]) {
    let (frame, body) = record.split_at_mut(FRAME_BYTES);
    frame[..4].copy_from_slice(&(body.len() as u32).to_le_bytes());
    frame[4..].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
}

impl<'a> Record<'a> {
    /// The record at the front of `bytes` and its size, if an intact one is there.
    pub fn decode(bytes: &'a [u8]) -> Option<(Self, usize)> {
        let (length, rest) = bytes.split_first_chunk()?;
        let (checksum, rest) = rest.split_first_chunk()?;
        let body = rest.get(..u32::from_le_bytes(*length) as usize)?;
        let (&kind, payload) = body.split_first().filter(|_| crc32fast::hash(body) == u32::from_le_bytes(*checksum))?;
        let record = match kind {
            CHANGES => {
                let (table, rest) = payload.split_first_chunk()?;
                let (&logging, entries) = rest.split_first()?;
                Self::Changes { table: u32::from_le_bytes(*table), logging: Logging::decode(logging)?, entries }
            }
            SCHEMA => Self::Schema(payload),
            COMMIT => Self::Commit(Epoch(u64::from_le_bytes(payload.try_into().ok()?))),
            _ => return None,
        };
        Some((record, FRAME_BYTES + body.len()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_changed_byte_is_noticed() {
        let mut record = begin_changes(7, Logging::Passive, 3);
        record.extend(b"abc");
        frame(&mut record);
        let expected = Record::Changes { table: 7, logging: Logging::Passive, entries: b"abc" };
        assert_eq!(Record::decode(&record), Some((expected, record.len())));
        let header = Header { synced_lsn: 1 << 40 | 5, gci_limit: 9 };
        assert_eq!(Header::decode(&header.encode()), Ok(header));

        let flipped = |bytes: &[u8], at: usize| [&bytes[..at], &[bytes[at] ^ 1], &bytes[at + 1..]].concat();
        assert!((0..record.len()).all(|at| Record::decode(&flipped(&record, at)).is_none()));
        assert!((0..28).all(|at| Header::decode(&flipped(&header.encode(), at)).is_err()));
        assert_eq!(Record::decode(&[0; 64]), None);
    }
}
