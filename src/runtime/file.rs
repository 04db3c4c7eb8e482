//! Files whose slow operations run off the core: through the ring, or on a helper thread under epoll.

use std::collections::VecDeque;
use std::fs::{self, OpenOptions};
use std::io;
use std::num::NonZeroU64;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use bytes::{Buf, Bytes};
use rustix::fs::{Advice, FallocateFlags};

use super::{Backend, sim};

const LARGEST_PAGE_BYTES: u64 = 64 << 10;

/// A file that any core may use. Its errors name its path.
pub struct File {
    file: fs::File,
    path: PathBuf,
}

/// Puts the file's name into an error about it.
pub fn about(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

impl File {
    /// Opens a file to read and write, creating it with mode 0600 if it is missing.
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(path);
        Ok(Self { file: file.map_err(about(path))?, path: path.to_owned() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn as_std(&self) -> &fs::File {
        &self.file
    }

    pub fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata().map_err(about(&self.path))?.len())
    }

    pub fn set_size(&self, bytes: u64) -> io::Result<()> {
        sim::machine().inspect(|machine| machine.resize(&self.file, bytes));
        self.file.set_len(bytes).map_err(about(&self.path))
    }

    /// Reserves disk blocks without changing the file's size.
    pub fn reserve(&self, offset: u64, bytes: u64) -> io::Result<()> {
        self.allocate(FallocateFlags::KEEP_SIZE, offset, bytes)
    }

    /// Reserves disk blocks and grows the file over them, so that a later sync has no size to record.
    pub fn extend(&self, offset: u64, bytes: u64) -> io::Result<()> {
        self.allocate(FallocateFlags::empty(), offset, bytes)
    }

    /// A simulated disk may be full.
    fn claim_space(&self, end: u64) -> io::Result<()> {
        sim::machine().map_or(Ok(()), |machine| machine.claim_space(&self.file, end).map_err(about(&self.path)))
    }

    fn allocate(&self, flags: FallocateFlags, offset: u64, bytes: u64) -> io::Result<()> {
        self.claim_space(offset + bytes)?;
        match rustix::io::retry_on_intr(|| rustix::fs::fallocate(&self.file, flags, offset, bytes)) {
            // Some file systems cannot reserve; they still take the writes.
            Ok(()) | Err(rustix::io::Errno::OPNOTSUPP) => Ok(()),
            Err(errno) => Err(about(&self.path)(errno.into())),
        }
    }

    /// Copies into the page cache on this core. For a small write that is cheaper than the ring,
    /// which hands every buffered write to a kernel thread.
    pub fn write_now(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let end = offset + bytes.len() as u64;
        self.claim_space(end)?;
        sim::machine().inspect(|machine| machine.write(&self.file, offset..end));
        self.file.write_all_at(bytes, offset).map_err(about(&self.path))
    }

    /// Writes bytes again as they are, so that the next sync covers them. After a failed sync, Linux goes
    /// on showing what it could not write, and never tries again by itself.
    pub fn rewrite(&self, range: Range<u64>) -> io::Result<()> {
        const STEP_BYTES: usize = 1 << 20;
        let mut bytes = Vec::new();
        for offset in range.clone().step_by(STEP_BYTES) {
            bytes.resize(STEP_BYTES.min((range.end - offset) as usize), 0);
            self.file.read_exact_at(&mut bytes, offset).map_err(about(&self.path))?;
            self.write_now(&bytes, offset)?;
        }
        Ok(())
    }

    /// Writes `pieces` one after the other, from `offset`.
    pub async fn write(&self, pieces: Vec<Bytes>, mut offset: u64) -> io::Result<()> {
        if let Some(machine) = sim::machine() {
            machine.pause().await;
            return self.write_now(&pieces.concat(), offset);
        }
        let file = self.file.try_clone()?;
        let written = match Backend::current() {
            Backend::Uring => write_through_ring(tokio_uring::fs::File::from_std(file), pieces.into(), offset).await,
            Backend::Epoll => {
                let write = move || {
                    for piece in pieces {
                        file.write_all_at(&piece, offset)?;
                        offset += piece.len() as u64;
                    }
                    Ok(())
                };
                tokio::task::spawn_blocking(write).await?
            }
        };
        written.map_err(about(&self.path))
    }

    /// Puts everything written so far on disk, writes through a map included.
    pub async fn sync(&self) -> io::Result<()> {
        if let Some(machine) = sim::machine() {
            return machine.sync(&self.file).await.map_err(about(&self.path));
        }
        let file = self.file.try_clone()?;
        let synced = match Backend::current() {
            Backend::Uring => tokio_uring::fs::File::from_std(file).sync_data().await,
            Backend::Epoll => tokio::task::spawn_blocking(move || file.sync_data()).await?,
        };
        synced.map_err(about(&self.path))
    }

    /// Gives back the memory that caches the first `synced_bytes`. A large file that is written once then
    /// cycles through a few pages, and never sets the kernel to reclaiming memory on the cores.
    pub fn uncache(&self, synced_bytes: u64) {
        // The last page stays, or the next append would have to read it back.
        if let Some(bytes) = NonZeroU64::new(synced_bytes.saturating_sub(LARGEST_PAGE_BYTES)) {
            let _ = rustix::fs::fadvise(&self.file, 0, Some(bytes), Advice::DontNeed);
        }
    }

    /// As `sync`, but blocks the thread: for start-up.
    pub fn sync_now(&self) -> io::Result<()> {
        let synced = sim::machine().map_or_else(|| self.file.sync_data(), |machine| machine.sync_now(&self.file));
        synced.map_err(about(&self.path))
    }
}

/// Not `writev_at_all`, which panics on a short write, as on a disk that fills up.
async fn write_through_ring(
    file: tokio_uring::fs::File,
    mut pieces: VecDeque<Bytes>,
    mut offset: u64,
) -> io::Result<()> {
    const MAX_IOVECS: usize = 1024;
    pieces.retain(|piece| !piece.is_empty());
    while !pieces.is_empty() {
        let mut written = match file.writev_at(pieces.iter().take(MAX_IOVECS).cloned().collect(), offset).await.0? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            written => written,
        };
        offset += written as u64;
        while let Some(piece) = pieces.pop_front_if(|piece| piece.len() <= written) {
            written -= piece.len();
        }
        if let Some(piece) = pieces.front_mut() {
            piece.advance(written);
        }
    }
    Ok(())
}

/// When the file or its attributes last changed, in nanoseconds. Unlike the time of modification, no call
/// sets it back. `None` if that is unknown, as on a simulated machine.
pub fn change_time_ns(path: &Path) -> Option<i64> {
    let metadata = fs::metadata(path).ok().filter(|_| sim::machine().is_none())?;
    metadata.ctime().checked_mul(1_000_000_000)?.checked_add(metadata.ctime_nsec())
}

/// Makes the creation, renaming or removal of `path` durable.
pub fn sync_parent(path: &Path) -> io::Result<()> {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let sync = || fs::File::open(parent).and_then(|folder| folder.sync_all());
    sim::machine().map_or_else(sync, |machine| machine.sync_folder(parent)).map_err(about(parent))
}

/// Replaces a small file, with mode 0600, so that a crash leaves either the old one or the new one.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = File::open(&path.with_added_extension("draft"))?;
    draft.set_size(0)?;
    draft.write_now(bytes, 0)?;
    draft.sync_now()?;
    // The new file may name others, as the binlog's index does. They must not be lost while it survives.
    sync_parent(path)?;
    fs::rename(draft.path(), path).map_err(about(path))?;
    sync_parent(path)
}
