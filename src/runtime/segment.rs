//! Memory-mapped, append-only files: the binlog's and the relay log's.
//!
//! One writer appends through the map and then publishes a length. Readers on any core see the
//! published bytes, which never change again. The data folder's lock keeps other servers away.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use memmap2::{MmapOptions, MmapRaw};

use super::{File, about};

/// Disk space is reserved this far ahead, so that the file stays in few extents.
const RESERVE_AHEAD_BYTES: usize = 8 << 20;

pub struct Segment {
    file: File,
    map: MmapRaw,
    published: AtomicUsize,
}

impl Segment {
    /// Maps a file that is no longer written.
    pub fn open(path: &Path) -> io::Result<Self> {
        std::fs::metadata(path).map_err(about(path))?;
        let file = File::open(path)?;
        let size = file.size()? as usize;
        let map = MmapOptions::new().len(size).map_raw_read_only(file.as_std()).map_err(about(path))?;
        Ok(Self { file, map, published: size.into() })
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the published bytes lie inside the map and the file, and the writer touches only later ones.
        unsafe { std::slice::from_raw_parts(self.map.as_ptr(), self.published.load(Ordering::Acquire)) }
    }

    pub fn file(&self) -> &File {
        &self.file
    }
}

pub struct SegmentWriter {
    segment: Arc<Segment>,
    /// Invariant: published <= written <= size <= reserved, and size <= the map's length.
    written: usize,
    size: usize,
    reserved: usize,
}

impl SegmentWriter {
    /// Starts an empty file that can grow to `capacity` bytes.
    pub fn create(path: &Path, capacity: usize) -> io::Result<Self> {
        let file = File::open(path)?;
        file.set_size(0)?;
        let map = MmapOptions::new().len(capacity).map_raw(file.as_std()).map_err(about(path))?;
        Ok(Self { segment: Arc::new(Segment { file, map, published: 0.into() }), written: 0, size: 0, reserved: 0 })
    }

    pub fn segment(&self) -> &Arc<Segment> {
        &self.segment
    }

    pub fn written(&self) -> usize {
        self.written
    }

    /// Grows the file by exactly what will be appended: stock readers reject a tail of zeros.
    /// Blocks are reserved first, because a full disk under a map is SIGBUS rather than an error.
    pub fn grow(&mut self, bytes: usize) -> io::Result<()> {
        let file = &self.segment.file;
        let size = self.written + bytes;
        if size > self.segment.map.len() {
            return Err(about(file.path())(io::ErrorKind::FileTooLarge.into()));
        }
        if size > self.reserved {
            let reserved = size + size.min(RESERVE_AHEAD_BYTES);
            file.reserve(self.reserved as u64, (reserved - self.reserved) as u64)?;
            self.reserved = reserved;
        }
        if size > self.size {
            file.set_size(size as u64)?;
            self.size = size;
        }
        Ok(())
    }

    /// Appends into the room that `grow` made.
    pub fn append(&mut self, bytes: &[u8]) {
        assert!(self.written + bytes.len() <= self.size, "append without room");
        // SAFETY: the range lies inside the map and the file, past all that readers can see, and only
        // this writer, borrowed mutably, touches it.
        unsafe {
            self.segment.map.as_mut_ptr().add(self.written).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        };
        self.written += bytes.len();
    }

    /// Shows readers all that was appended.
    pub fn publish(&self) {
        self.segment.published.store(self.written, Ordering::Release);
    }
}
