//! A commit's row changes to one table in one partition, as redo and the epoch buffers both hold them.
//!
//! ```text
//! entry = kind u8 | origin server id, varint | for each byte string of the kind: length varint, bytes
//! ```

use std::ops::Range;

/// The origin of rows that count as written by an applier, but are logged as this server's. No server id is this high.
pub const RESTORED: u32 = 1 << 31;

/// One row's net change. Images are whole rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change<B> {
    /// An insert. Where nothing is logged, also an update: recovery needs no before-image.
    Write {
        after: B,
    },
    Update {
        before: B,
        after: B,
    },
    Delete {
        before: B,
    },
    /// A delete that is not logged.
    DeleteKey {
        key: B,
    },
}

const WRITE: u8 = 1;
const UPDATE: u8 = 2;
const DELETE: u8 = 3;
const DELETE_KEY: u8 = 4;

#[inline]
fn put_varint(mut value: u32, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

impl Change<&[u8]> {
    #[inline]
    pub fn encode(self, origin: u32, out: &mut Vec<u8>) {
        let (kind, first, second) = match self {
            Change::Write { after } => (WRITE, after, None),
            Change::Update { before, after } => (UPDATE, before, Some(after)),
            Change::Delete { before } => (DELETE, before, None),
            Change::DeleteKey { key } => (DELETE_KEY, key, None),
        };
        out.push(kind);
        put_varint(origin, out);
        for bytes in [Some(first), second].into_iter().flatten() {
            put_varint(bytes.len() as u32, out);
            out.extend_from_slice(bytes);
        }
    }
}

impl Change<Range<usize>> {
    /// The change with its byte strings looked up in the entries that it was read from.
    #[inline]
    pub fn within(self, bytes: &[u8]) -> Change<&[u8]> {
        match self {
            Change::Write { after } => Change::Write { after: &bytes[after] },
            Change::Update { before, after } => Change::Update { before: &bytes[before], after: &bytes[after] },
            Change::Delete { before } => Change::Delete { before: &bytes[before] },
            Change::DeleteKey { key } => Change::DeleteKey { key: &bytes[key] },
        }
    }
}

/// Reads entries back: each one's origin, and where its byte strings lie.
pub struct Changes<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl<'a> Changes<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0 }
    }

    /// After the last entry: whether there was no malformed one.
    pub fn is_finished(&self) -> bool {
        self.at == self.bytes.len()
    }

    #[inline]
    fn varint(&self, at: &mut usize) -> Option<u32> {
        let mut value = 0;
        for shift in [0, 7, 14, 21, 28] {
            let byte = *self.bytes.get(*at)?;
            *at += 1;
            value |= u32::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    #[inline]
    fn string(&self, at: &mut usize) -> Option<Range<usize>> {
        let length = self.varint(at)? as usize;
        *at += length;
        (*at <= self.bytes.len()).then(|| *at - length..*at)
    }
}

impl Iterator for Changes<'_> {
    type Item = (u32, Change<Range<usize>>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (kind, mut at) = (*self.bytes.get(self.at)?, self.at + 1);
        let (origin, first) = (self.varint(&mut at)?, self.string(&mut at)?);
        let change = match kind {
            WRITE => Change::Write { after: first },
            UPDATE => Change::Update { before: first, after: self.string(&mut at)? },
            DELETE => Change::Delete { before: first },
            DELETE_KEY => Change::DeleteKey { key: first },
            _ => return None,
        };
        self.at = at;
        Some((origin, change))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_read_back_and_a_cut_one_is_noticed() {
        let (short, long) = (&b"ab"[..], &[7; 20_000][..]);
        let written = [
            (0, Change::Write { after: long }),
            (u32::MAX, Change::Update { before: short, after: long }),
            (128, Change::Delete { before: short }),
            (1, Change::DeleteKey { key: short }),
        ];
        let mut bytes = Vec::new();
        written.iter().for_each(|(origin, change)| change.encode(*origin, &mut bytes));

        let read = Changes::new(&bytes).map(|(origin, change)| (origin, change.within(&bytes)));
        assert!(read.eq(written));

        let mut cut = Changes::new(&bytes[..bytes.len() - 1]);
        assert_eq!(cut.by_ref().count(), 3);
        assert!(!cut.is_finished());
    }
}
