//! What rows events have no place for, in Ignorable events under the same server id as the rows.
//!
//! ```text
//! notes  = "EPLR" | fields, each: tag u8 | length-encoded length | bytes       (unknown tags are skipped)
//!   1: runs of rows, each: length-encoded count | marks u8 | stamp 12
//!   2: the hidden keys of the rows that have one
//! hidden = "EPLH" | an event's type u8 | its body
//! ```
//!
//! Notes are about the rows that follow, up to the next notes; status rows have none. A hidden event is one
//! that a stock reader must not act on.

use super::event::malformed;
use crate::error::{Error, Result};
use crate::mysql::{Put, Reader};
use crate::stamp::{MAX_TIME, Marks, Stamp};

const NOTES: &[u8] = b"EPLR";
const HIDDEN: &[u8] = b"EPLH";
const RUNS: u8 = 1;
const KEYS: u8 = 2;

pub(super) const HIDDEN_FRONT_BYTES: usize = HIDDEN.len() + 1;

pub(super) fn begin_hidden(kind: u8, out: &mut Vec<u8>) {
    out.extend(HIDDEN);
    out.push(kind);
}

/// If this Ignorable event's body hides an event: that one's type, and where its body begins.
pub fn unhide(body: &[u8]) -> Option<(u8, usize)> {
    Some((*body.strip_prefix(HIDDEN)?.first()?, HIDDEN_FRONT_BYTES))
}

#[derive(Default)]
pub(super) struct NotesWriter {
    runs: Vec<u8>,
    open_run: Option<(u64, Marks, Stamp)>,
    keys: Vec<u8>,
}

impl NotesWriter {
    #[inline]
    pub fn add(&mut self, marks: Marks, stamp: Stamp, hidden_key: &[u8]) {
        self.keys.extend_from_slice(hidden_key);
        match &mut self.open_run {
            Some((count, run_marks, run_stamp)) if (*run_marks, *run_stamp) == (marks, stamp) => *count += 1,
            _ => {
                self.end_run();
                self.open_run = Some((1, marks, stamp));
            }
        }
    }

    fn end_run(&mut self) {
        if let Some((count, marks, stamp)) = self.open_run.take() {
            self.runs.put_varint(count);
            self.runs.push(marks.0);
            self.runs.extend(stamp.encode());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.open_run.is_none()
    }

    pub fn finish(&mut self, out: &mut Vec<u8>) {
        self.end_run();
        out.extend(NOTES);
        for (tag, field) in [(RUNS, &mut self.runs), (KEYS, &mut self.keys)] {
            if !field.is_empty() {
                out.push(tag);
                out.put_counted(field);
                field.clear();
            }
        }
    }
}

/// The notes that are still to be used.
#[derive(Default)]
pub struct Notes<'a> {
    runs: &'a [u8],
    run: (u64, Marks, Stamp),
    keys: &'a [u8],
}

impl<'a> Notes<'a> {
    /// `None` if the Ignorable event is something else.
    pub fn decode(body: &'a [u8]) -> Result<Option<Self>> {
        let read = |fields| {
            let (mut notes, mut fields) = (Self::default(), Reader(fields));
            while !fields.is_empty() {
                match (fields.u8()?, fields.counted()?) {
                    (RUNS, bytes) => notes.runs = bytes,
                    (KEYS, bytes) => notes.keys = bytes,
                    _ => {}
                }
            }
            Ok(notes)
        };
        body.strip_prefix(NOTES).map(read).transpose().map_err(|_: Error| malformed("row notes end too soon"))
    }

    #[inline]
    pub fn next_row(&mut self) -> Result<(Marks, Stamp)> {
        if self.run.0 == 0 {
            self.run = self.next_run().ok_or_else(|| malformed("a row has no valid stamp"))?;
        }
        self.run.0 -= 1;
        Ok((self.run.1, self.run.2))
    }

    fn next_run(&mut self) -> Option<(u64, Marks, Stamp)> {
        let mut runs = Reader(self.runs);
        let (count, marks, stamp) =
            (runs.varint().ok()?, runs.u8().ok()?, Stamp::decode(runs.take(Stamp::BYTES).ok()?)?);
        self.runs = runs.0;
        (count > 0 && stamp.time <= MAX_TIME).then_some((count, Marks(marks), stamp))
    }

    pub fn next_hidden_key(&mut self) -> Result<&'a [u8]> {
        self.keys.split_off(..Stamp::BYTES).ok_or_else(|| malformed("a row lacks its hidden key"))
    }
}
