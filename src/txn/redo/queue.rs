//! Redo that is committed but not yet written, and the disk space that is set aside for it.
//!
//! Space is reserved before a transaction commits, so a full disk refuses it rather than fail its write.

use std::io;
use std::sync::Arc;

use bytes::Bytes;

use crate::runtime::File;
use crate::store::Lsn;

/// Less than this is copied into the queue and written on the core; more is shared and goes through the ring.
pub(super) const BULK_BYTES: usize = 32 << 10;
/// The file grows by its own size, within these bounds.
const GROWTH_BYTES: (u64, u64) = (16 << 10, 64 << 20);
/// Always left free, for the record that ends the file.
const END_BYTES: u64 = 16;
/// Left free by clients, so that on a full disk the epochs that they did commit can still be indexed.
const BOOKKEEPING_BYTES: u64 = 16 << 10;

pub(super) struct LogFile {
    pub file: File,
    pub number: u32,
    /// The position in the log of the file's first byte.
    pub start: Lsn,
}

/// The bytes are `pieces`, then `tail`.
pub(super) struct Queue {
    pub file: Arc<LogFile>,
    pub pieces: Vec<Bytes>,
    pub tail: Vec<u8>,
    pub file_bytes: u64,
}

impl Queue {
    pub fn new(file: Arc<LogFile>, file_bytes: u64) -> Self {
        Self { file, pieces: Vec::new(), tail: Vec::new(), file_bytes }
    }

    /// Makes the file large enough for the log up to `end`.
    pub fn make_room(&mut self, end: Lsn, is_bookkeeping: bool) -> io::Result<()> {
        let needed = end - self.file.start + END_BYTES + if is_bookkeeping { 0 } else { BOOKKEEPING_BYTES };
        if needed > self.file_bytes {
            let grow_to = |size| self.file.file.extend(self.file_bytes, size - self.file_bytes).map(|()| size);
            let ample = needed + self.file_bytes.clamp(GROWTH_BYTES.0, GROWTH_BYTES.1);
            self.file_bytes = grow_to(ample).or_else(|_| grow_to(needed))?;
        }
        Ok(())
    }

    pub fn push(&mut self, record: &Bytes) {
        if record.len() < BULK_BYTES {
            self.tail.extend_from_slice(record);
        } else {
            self.pieces.extend((!self.tail.is_empty()).then(|| std::mem::take(&mut self.tail).into()));
            self.pieces.push(record.clone());
        }
    }
}
