//! A commit's row changes to one table in one partition, as redo and the epoch buffers both hold them.
//!
//! ```text
//! entry = kind u8 | origin server id, varint | [marks u8] | [stamp 12] | for each byte string: length varint, bytes
//! ```
//!
//! Two bits of the kind say whether marks and a stamp are there. A stamp holds until the next one; before the
//! first, changes have their commit's. An update may have a third string: the columns that were assigned, each a u16.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::stamp::{Marks, Provenance, Stamp};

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
const UPDATE_WITH_COLUMNS: u8 = 5;
const HAS_MARKS: u8 = 0x40;
const HAS_STAMP: u8 = 0x80;

#[inline]
fn put_varint(mut value: u32, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

impl Change<&[u8]> {
    /// The size of its byte strings.
    #[inline]
    pub fn bytes(self) -> usize {
        match self {
            Change::Update { before, after } => before.len() + after.len(),
            Change::Write { after: only } | Change::Delete { before: only } | Change::DeleteKey { key: only } => {
                only.len()
            }
        }
    }

    /// As `encode`, and an update also says which columns were assigned.
    pub fn encode_assigned(
        self,
        columns: impl Iterator<Item = u16>,
        by: Provenance,
        last_stamp: &mut Stamp,
        out: &mut Vec<u8>,
    ) {
        let (start, columns) = (out.len(), BTreeSet::from_iter(columns));
        self.encode(by, last_stamp, out);
        if matches!(self, Change::Update { .. }) && !columns.is_empty() {
            out[start] += UPDATE_WITH_COLUMNS - UPDATE;
            put_varint(2 * columns.len() as u32, out);
            out.extend(columns.into_iter().flat_map(u16::to_le_bytes));
        }
    }

    /// `last_stamp` is that of the entry before, or `PENDING`.
    #[inline]
    pub fn encode(self, by: Provenance, last_stamp: &mut Stamp, out: &mut Vec<u8>) {
        let (kind, first, second) = match self {
            Change::Write { after } => (WRITE, after, None),
            Change::Update { before, after } => (UPDATE, before, Some(after)),
            Change::Delete { before } => (DELETE, before, None),
            Change::DeleteKey { key } => (DELETE_KEY, key, None),
        };
        let (has_marks, has_stamp) = (by.marks != Marks::NONE, std::mem::replace(last_stamp, by.stamp) != by.stamp);
        out.push(kind | if has_marks { HAS_MARKS } else { 0 } | if has_stamp { HAS_STAMP } else { 0 });
        put_varint(by.origin, out);
        out.extend(has_marks.then_some(by.marks.0));
        if has_stamp {
            out.extend_from_slice(&by.stamp.encode());
        }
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

/// Reads entries back: each one's provenance, and where its byte strings lie.
pub struct Changes<'a> {
    bytes: &'a [u8],
    at: usize,
    stamp: Stamp,
}

impl<'a> Changes<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0, stamp: Stamp::PENDING }
    }

    /// After the last entry: whether there was no malformed one.
    pub fn is_finished(&self) -> bool {
        self.at == self.bytes.len()
    }

    /// The after-image and the assigned columns of each update that has them.
    pub fn assigned(mut self) -> impl Iterator<Item = (&'a [u8], &'a [[u8; 2]])> {
        std::iter::from_fn(move || {
            loop {
                if let (_, Change::Update { after, .. }) = self.next()?
                    && after.end < self.at
                {
                    let columns = self.string(&mut after.end.clone())?;
                    return Some((&self.bytes[after], self.bytes[columns].as_chunks().0));
                }
            }
        })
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
    type Item = (Provenance, Change<Range<usize>>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (kind, mut at) = (*self.bytes.get(self.at)?, self.at + 1);
        let mut by = Provenance { origin: self.varint(&mut at)?, marks: Marks::NONE, stamp: self.stamp };
        if kind & HAS_MARKS != 0 {
            (by.marks, at) = (Marks(*self.bytes.get(at)?), at + 1);
        }
        if kind & HAS_STAMP != 0 {
            (by.stamp, at) = (Stamp::decode(&self.bytes[at..])?, at + Stamp::BYTES);
        }
        let first = self.string(&mut at)?;
        let change = match kind & !(HAS_MARKS | HAS_STAMP) {
            WRITE => Change::Write { after: first },
            UPDATE => Change::Update { before: first, after: self.string(&mut at)? },
            UPDATE_WITH_COLUMNS => {
                let (after, _columns) = (self.string(&mut at)?, self.string(&mut at)?);
                Change::Update { before: first, after }
            }
            DELETE => Change::Delete { before: first },
            DELETE_KEY => Change::DeleteKey { key: first },
            _ => return None,
        };
        (self.at, self.stamp) = (at, by.stamp);
        Some((by, change))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_read_back_and_a_cut_one_is_noticed() {
        let (short, long) = (&b"ab"[..], &[7; 20_000][..]);
        let applied = Provenance { origin: u32::MAX, marks: Marks::READ, stamp: Stamp { time: 5, server_id: 2 } };
        let written = [
            (Provenance::LOCAL, Change::Write { after: long }),
            (applied, Change::Update { before: short, after: long }),
            (Provenance { origin: 128, ..applied }, Change::Delete { before: short }),
            (Provenance::LOCAL, Change::DeleteKey { key: short }),
        ];
        let (mut bytes, mut last_stamp) = (Vec::new(), Stamp::PENDING);
        written.iter().for_each(|(by, change)| change.encode(*by, &mut last_stamp, &mut bytes));

        let read = Changes::new(&bytes).map(|(by, change)| (by, change.within(&bytes)));
        assert!(read.eq(written));

        let mut cut = Changes::new(&bytes[..bytes.len() - 1]);
        assert_eq!(cut.by_ref().count(), 3);
        assert!(!cut.is_finished());
    }
}
