//! Memory-mapped, append-only files: the binlog's and the relay log's.
//!
//! One writer appends through the map and then publishes a length. Readers on any core see the
//! published bytes, which never change again. The data folder's lock keeps other servers away.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering, fence};
use std::time::Duration;

use bytes::Bytes;
use memmap2::{Advice, MmapOptions, MmapRaw, UncheckedAdvice};

use super::{File, about};

/// Disk space is reserved this far ahead, so that the file stays in few extents.
const RESERVE_AHEAD_BYTES: usize = 8 << 20;
/// Address space only. It is far beyond any file, so that the map never has to move.
const CAPACITY_BYTES: usize = 64 << 30;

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

    /// The bytes published so far, in a form that keeps the map alive.
    pub fn share(self: &Arc<Self>) -> Bytes {
        Bytes::from_owner(Shared(self.clone()))
    }

    pub fn file(&self) -> &File {
        &self.file
    }
}

pub struct SegmentWriter {
    segment: Arc<Segment>,
    /// Invariant: published <= written <= reserved, and written <= the sizes of the file and the map.
    written: usize,
    reserved: usize,
}

impl Drop for Segment {
    /// Unmapping a full binlog file takes about 100 ms, which no core can spare.
    fn drop(&mut self) {
        const LARGE_BYTES: usize = 16 << 20;
        if *self.published.get_mut() >= LARGE_BYTES
            && let Ok(placeholder) = MmapOptions::new().len(1).map_anon()
        {
            let map = std::mem::replace(&mut self.map, placeholder.into());
            super::drop_off_core(Retired { map, bytes: *self.published.get_mut() });
        }
    }
}

/// A map that lets go of its pages in steps: the thread that drops it shares a CPU with a core, and
/// holds up the other threads' changes to the address space while it is in the kernel.
struct Retired {
    map: MmapRaw,
    bytes: usize,
}

impl Drop for Retired {
    fn drop(&mut self) {
        const STEP_BYTES: usize = 2 << 20;
        for start in (0..self.bytes).step_by(STEP_BYTES) {
            let bytes = STEP_BYTES.min(self.bytes - start);
            // SAFETY: the range lies inside a shared map of a file, which nobody refers to any more.
            let _ = unsafe { self.map.unchecked_advise_range(UncheckedAdvice::DontNeed, start, bytes) };
            std::thread::sleep(Duration::from_micros(500));
        }
    }
}

struct Shared(Arc<Segment>);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes()
    }
}

impl SegmentWriter {
    /// Starts an empty file.
    pub fn create(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        file.set_size(0)?;
        let map = MmapOptions::new().len(CAPACITY_BYTES).map_raw(file.as_std()).map_err(about(path))?;
        Ok(Self { segment: Arc::new(Segment { file, map, published: 0.into() }), written: 0, reserved: 0 })
    }

    pub fn segment(&self) -> &Arc<Segment> {
        &self.segment
    }

    pub fn written(&self) -> usize {
        self.written
    }

    /// Appends `bytes`, growing the file by exactly that much: stock readers reject a tail of zeros.
    ///
    /// Other processes that read the file meanwhile find `stand_in` in place of the first bytes, until
    /// all the rest is there.
    pub fn append(&mut self, bytes: &[u8], stand_in: &[u8]) -> io::Result<()> {
        let (file, start, end) = (&self.segment.file, self.written, self.written + bytes.len());
        if end > self.segment.map.len() {
            return Err(about(file.path())(io::ErrorKind::FileTooLarge.into()));
        }
        // Blocks are reserved first, because a full disk under a map is SIGBUS rather than an error.
        if end > self.reserved {
            let reserved = end + end.min(RESERVE_AHEAD_BYTES);
            file.reserve(self.reserved as u64, (reserved - self.reserved) as u64)?;
            self.reserved = reserved;
        }
        let (head, rest) = bytes.split_at(stand_in.len());
        file.write_now(stand_in, start as u64)?;
        file.set_size(end as u64)?;
        // One call maps all the new pages, rather than a fault for each. Kernels before 5.14 lack it, and
        // it fails where a store would be SIGBUS, as on a file system that cannot reserve. A write names the error.
        if self.segment.map.advise_range(Advice::PopulateWrite, start, bytes.len()).is_err() {
            file.write_now(rest, (start + head.len()) as u64)?;
            file.write_now(head, start as u64)?;
            self.written = end;
            return Ok(());
        }
        // SAFETY: the range lies inside the map and the file, past all that readers can see, and only
        // this writer, borrowed mutably, touches it.
        let target = unsafe { std::slice::from_raw_parts_mut(self.segment.map.as_mut_ptr().add(start), bytes.len()) };
        target[head.len()..].copy_from_slice(rest);
        fence(Ordering::Release);
        target[..head.len()].copy_from_slice(head);
        self.written = end;
        Ok(())
    }

    /// Shows readers all that was appended.
    pub fn publish(&self) {
        self.segment.published.store(self.written, Ordering::Release);
    }
}
