//! Reads redo files while they grow, for another node of the cluster.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::files::{self, CHECKPOINT, REDO};
use super::image::{ImageDecoder, Part};
use crate::runtime::{self, about};
use crate::store::Lsn;
use crate::txn::redo::WrittenEnd;
use crate::txn::redo::format::{self, FIRST_RECORD_AT, FRAME_BYTES, Record};
use crate::txn::{Engine, Lineage, Place};

/// Read at a time, unless one record is larger.
const STEP_BYTES: u64 = 1 << 20;

/// It always stands between two records.
pub struct RedoReader {
    folder: PathBuf,
    number: u32,
    file: File,
    offset: u64,
}

fn unreadable() -> io::Error {
    io::Error::other("a record is damaged, or its file is being removed")
}

/// The number of the first redo file after the last checkpoint, and that checkpoint's last commit.
fn last_checkpoint(folder: &Path) -> io::Result<(u32, Place)> {
    let Some(number) = files::numbers(folder, CHECKPOINT)?.pop() else { return Ok((1, Place::default())) };
    let (file, mut frame) = (File::open(files::path(folder, CHECKPOINT, number))?, [0; FRAME_BYTES]);
    file.read_exact_at(&mut frame, 0)?;
    let mut head = vec![0; format::record_bytes(&frame)];
    file.read_exact_at(&mut head, 0)?;
    match ImageDecoder::default().decode(head.into()) {
        Ok(Part::Head(head)) => Ok((number, head.place)),
        _ => Err(unreadable()),
    }
}

impl RedoReader {
    fn open(folder: &Path, number: u32) -> io::Result<Self> {
        let path = files::path(folder, REDO, number);
        Ok(Self {
            folder: folder.into(),
            number,
            file: File::open(&path).map_err(about(&path))?,
            offset: FIRST_RECORD_AT,
        })
    }

    /// A reader that has every commit after `place` before it. `None` if redo no longer reaches so far back.
    pub async fn after(folder: &Path, engine: &Engine, lineage: &Lineage, place: Place) -> io::Result<Option<Self>> {
        let (first_needed, checkpointed) = last_checkpoint(folder)?;
        for number in (1..=engine.redo().written_end().file).rev() {
            let mut reader = match Self::open(folder, number) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => break,
                opened => opened?,
            };
            if reader.skip_through(engine, lineage, place).await? || (number == first_needed && place >= checkpointed) {
                return Ok(Some(reader));
            }
        }
        Ok(None)
    }

    /// Moves past this file's commits up to `place`. Returns whether it has any.
    async fn skip_through(&mut self, engine: &Engine, lineage: &Lineage, place: Place) -> io::Result<bool> {
        let (mut found, mut is_local, mut bytes) = (None, false, Vec::new());
        'file: loop {
            let mut at = self.offset;
            bytes.clear();
            let is_closed = self.read_in_file(engine.redo().written_end(), &mut bytes)?;
            let mut rest = &bytes[..];
            while !rest.is_empty() {
                let (record, size) = Record::decode(rest).ok_or_else(unreadable)?;
                (rest, at, is_local) = (&rest[size..], at + size as u64, is_local || record.is_local());
                match record {
                    Record::Commit(commit) if std::mem::take(&mut is_local) || !lineage.holds(commit.into()) => {}
                    Record::Commit(commit) if Place::from(commit) > place => break 'file,
                    Record::Commit(_) => found = Some(at),
                    _ => {}
                }
            }
            if is_closed || bytes.is_empty() {
                break;
            }
            runtime::yield_now().await;
        }
        self.offset = found.unwrap_or(FIRST_RECORD_AT);
        Ok(found.is_some())
    }

    /// Appends whole records of this file, but not the one that ends it. Returns whether it has met that.
    fn read_in_file(&mut self, end: WrittenEnd, out: &mut Vec<u8>) -> io::Result<bool> {
        let limit = if self.number == end.file { end.offset } else { self.file.metadata()?.len() };
        let (start, left) = (out.len(), limit.checked_sub(self.offset).ok_or_else(unreadable)?);
        out.resize(start + left.min(STEP_BYTES) as usize, 0);
        self.file.read_exact_at(&mut out[start..], self.offset)?;
        let (mut at, mut is_closed) = (start, false);
        while let Some(size) = out[at..].first_chunk().map(format::record_bytes) {
            if size == FRAME_BYTES || (at - start + size) as u64 > left {
                return Err(unreadable());
            } else if at + size > out.len() && at > start {
                break;
            } else if at + size > out.len() {
                out.resize(at + size, 0);
                self.file.read_exact_at(&mut out[at..], self.offset)?;
            }
            is_closed = size == FRAME_BYTES + 1 && matches!(Record::decode(&out[at..]), Some((Record::End, _)));
            if is_closed {
                break;
            }
            at += size;
        }
        if at == start && !is_closed && self.number != end.file {
            return Err(unreadable());
        }
        out.truncate(at);
        self.offset += (at - start) as u64;
        Ok(is_closed)
    }

    /// Appends the next whole records before `end`. Returns the position after them, or 0 in an earlier file.
    pub fn read(&mut self, end: WrittenEnd, out: &mut Vec<u8>) -> io::Result<Lsn> {
        if self.read_in_file(end, out)? {
            *self = Self::open(&self.folder, self.number + 1)?;
        }
        Ok(if self.number == end.file { end.lsn - (end.offset - self.offset) } else { 0 })
    }
}
