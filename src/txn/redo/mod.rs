//! The redo log, with group commit.
//!
//! Commits append to a queue in memory. No thread is set aside for the file: whoever needs a commit
//! written or synced, and finds nobody doing it, does it for all that are queued. The rest wait.

pub mod format;

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use bytes::Bytes;
use format::Header;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::runtime::{self, File};
use crate::store::Lsn;

/// Less than this is copied into the queue and written on the core; more is shared and goes through the ring.
const BULK_BYTES: usize = 32 << 10;
/// Commits wait while this much is queued.
const MAX_QUEUED_BYTES: u64 = 64 << 20;
/// The file grows by its own size, within these bounds.
const GROWTH_BYTES: (u64, u64) = (1 << 20, 64 << 20);

/// When a commit is acknowledged and seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// Once it is synced.
    Disk,
    /// Once the operating system has it. Syncing follows when its epoch closes.
    Epoch,
}

pub struct Redo {
    file: File,
    durability: Durability,
    queue: Mutex<Queue>,
    /// Invariant: synced <= written <= appended.
    appended: AtomicU64,
    written: AtomicU64,
    synced: AtomicU64,
    writing: AtomicBool,
    syncing: AtomicBool,
    /// Only the one who is writing uses these: the file's size, and a buffer to swap with the queue's.
    size: AtomicU64,
    spare: Mutex<Vec<u8>>,
    header: Mutex<Header>,
    advanced: Notify,
}

/// The bytes from `written` to `appended`: `pieces`, then `tail`.
#[derive(Default)]
struct Queue {
    pieces: Vec<Bytes>,
    tail: Vec<u8>,
}

impl Redo {
    /// Goes on with a log that is synced, and ends, at `header.synced_lsn`.
    pub fn resume(file: File, header: Header, durability: Durability) -> Arc<Self> {
        let end = header.synced_lsn;
        Arc::new(Self {
            file,
            durability,
            queue: Mutex::default(),
            appended: end.into(),
            written: end.into(),
            synced: end.into(),
            writing: false.into(),
            syncing: false.into(),
            size: end.into(),
            spare: Mutex::default(),
            header: header.into(),
            advanced: Notify::new(),
        })
    }

    /// Queues one transaction. `placed` learns its position before anyone can write it out.
    pub(super) fn append<'a>(
        &self,
        records: impl Iterator<Item = &'a Bytes>,
        commit: &[u8],
        placed: impl FnOnce(Lsn),
    ) -> Lsn {
        let queue = &mut *self.queue.lock();
        let mut lsn = self.appended.load(SeqCst) + commit.len() as u64;
        for record in records {
            lsn += record.len() as u64;
            if record.len() < BULK_BYTES {
                queue.tail.extend_from_slice(record);
            } else {
                queue.pieces.extend((!queue.tail.is_empty()).then(|| std::mem::take(&mut queue.tail).into()));
                queue.pieces.push(record.clone());
            }
        }
        queue.tail.extend_from_slice(commit);
        placed(lsn);
        self.appended.store(lsn, SeqCst);
        lsn
    }

    pub(super) fn appended(&self) -> Lsn {
        self.appended.load(SeqCst)
    }

    /// Commits up to here are as durable as the server promises, and readers see them.
    #[inline]
    pub(super) fn durable(&self) -> Lsn {
        match self.durability {
            Durability::Disk => self.synced.load(SeqCst),
            Durability::Epoch => self.written.load(SeqCst),
        }
    }

    pub(super) async fn make_durable(self: &Arc<Self>, lsn: Lsn) {
        match self.durability {
            Durability::Disk => self.sync_through(lsn).await,
            Durability::Epoch => self.write_through(lsn).await,
        }
    }

    /// Where writing must get to before more may be queued.
    pub(super) fn backlog_limit(&self) -> Option<Lsn> {
        let lsn = self.appended().saturating_sub(MAX_QUEUED_BYTES);
        (lsn > self.written.load(SeqCst)).then_some(lsn)
    }

    pub(super) async fn write_through(self: &Arc<Self>, lsn: Lsn) {
        self.lead_or_follow(&self.written, lsn, &self.writing, Self::write_queue).await
    }

    pub(super) async fn sync_through(self: &Arc<Self>, lsn: Lsn) {
        self.write_through(lsn).await;
        self.lead_or_follow(&self.synced, lsn, &self.syncing, Self::start_sync).await
    }

    /// Waits for `progress` to reach `lsn`, and calls `lead` whenever nobody is `busy` advancing it.
    async fn lead_or_follow(self: &Arc<Self>, progress: &AtomicU64, lsn: Lsn, busy: &AtomicBool, lead: fn(&Arc<Self>)) {
        let reached = || progress.load(SeqCst) >= lsn;
        let step = || {
            if !reached() && !busy.swap(true, SeqCst) {
                lead(self);
            }
            reached().then_some(())
        };
        if step().is_none() {
            runtime::wait_until(&self.advanced, step).await
        }
    }

    fn advance(&self, progress: &AtomicU64, lsn: Lsn, busy: &AtomicBool, result: io::Result<()>) {
        result.unwrap_or_else(|error| runtime::halt("redo log", error));
        progress.fetch_max(lsn, SeqCst);
        busy.store(false, SeqCst);
        self.advanced.notify_waiters();
    }

    // The slow halves of these two are tasks of their own, so that they finish even if the leader's client is gone.

    fn write_queue(self: &Arc<Self>) {
        let mut tail = std::mem::take(&mut *self.spare.lock());
        let (mut pieces, end) = {
            let queue = &mut *self.queue.lock();
            std::mem::swap(&mut queue.tail, &mut tail);
            (std::mem::take(&mut queue.pieces), self.appended())
        };
        let start = self.written.load(SeqCst);
        let grown = self.grow_past(end);
        if grown.is_err() || (pieces.is_empty() && tail.len() < BULK_BYTES) {
            let result = grown.and_then(|()| self.file.write_now(&tail, start));
            tail.clear();
            *self.spare.lock() = tail;
            return self.advance(&self.written, end, &self.writing, result);
        }
        pieces.push(tail.into());
        let redo = self.clone();
        runtime::spawn(async move {
            let result = redo.file.write(pieces, start).await;
            redo.advance(&redo.written, end, &redo.writing, result);
        });
    }

    fn start_sync(self: &Arc<Self>) {
        let redo = self.clone();
        runtime::spawn(async move { redo.sync_written().await });
    }

    async fn sync_written(&self) {
        let written = self.written.load(SeqCst);
        self.advance(&self.synced, written, &self.syncing, self.file.sync().await);
    }

    fn grow_past(&self, end: Lsn) -> io::Result<()> {
        let size = self.size.load(SeqCst);
        if end > size {
            let larger = end + size.clamp(GROWTH_BYTES.0, GROWTH_BYTES.1);
            self.file.extend(size, larger - size)?;
            self.size.store(larger, SeqCst);
        }
        Ok(())
    }

    pub(super) fn gci_limit(&self) -> u32 {
        self.header.lock().gci_limit
    }

    /// Notes in the header how far the log is synced. The next sync carries the note to the disk.
    pub(super) fn note_synced(&self) {
        let mut header = self.header.lock();
        header.synced_lsn = self.synced.load(SeqCst);
        self.file.write_now(&header.encode(), 0).unwrap_or_else(|error| runtime::halt("redo log", error));
    }

    /// Makes the header durable, with a limit on epoch numbers that is at least `gci_limit`.
    pub(super) async fn save_header(self: &Arc<Self>, gci_limit: u32) {
        // The kernel reports a failed write-back to only one of two concurrent syncs, so take turns.
        runtime::wait_until(&self.advanced, || (!self.syncing.swap(true, SeqCst)).then_some(())).await;
        {
            let mut header = self.header.lock();
            header.gci_limit = header.gci_limit.max(gci_limit);
        }
        self.note_synced();
        self.sync_written().await;
    }
}
