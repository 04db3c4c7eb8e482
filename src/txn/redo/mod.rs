//! The redo log, with group commit.
//!
//! Commits append to a queue in memory. No thread is set aside for the file: whoever needs a commit
//! written or synced, and finds nobody doing it, does it for all that are queued. The rest wait.
//! Each checkpoint begins a new file, so that trimming the log is removing files.

mod copies;
pub mod format;
mod queue;

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use bytes::Bytes;
use copies::Copies;
pub use copies::{Reached, WrittenEnd};
use format::{FIRST_RECORD_AT, Header};
use parking_lot::Mutex;
use queue::{BULK_BYTES, LogFile, Queue};
use tokio::sync::Notify;

use crate::runtime::{self, File};
use crate::store::Lsn;

/// Commits wait while this much is queued.
const MAX_QUEUED_BYTES: u64 = 64 << 20;

/// When a commit is acknowledged and seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// Once it is synced.
    Disk,
    /// Once the operating system has it. Syncing follows when its epoch closes.
    Epoch,
}

pub struct Redo {
    durability: Durability,
    queue: Mutex<Queue>,
    /// The file that holds all from `synced` to `written`, and the limit on epoch numbers for its header.
    current: Mutex<(Arc<LogFile>, u32)>,
    /// Invariant: synced <= written <= appended.
    appended: AtomicU64,
    written: AtomicU64,
    synced: AtomicU64,
    writing: AtomicBool,
    syncing: AtomicBool,
    /// For the one who is writing, to swap with the queue's buffer.
    spare: Mutex<Vec<u8>>,
    /// The limit on epoch numbers that is on disk.
    gci_limit: AtomicU32,
    copies: Copies,
    advanced: Notify,
}

/// What was still to go into a file when the queue moved on to the next.
pub(super) struct Remainder {
    pieces: Vec<Bytes>,
    pub end: Lsn,
    next: Arc<LogFile>,
}

fn or_halt(result: io::Result<()>) {
    result.unwrap_or_else(|error| runtime::halt("redo log", error))
}

impl Redo {
    /// Goes on with a file that is synced, and ends, where its header says.
    pub fn resume(file: File, header: Header, durability: Durability) -> Arc<Self> {
        let (file, end) = (Arc::new(LogFile { file, number: header.number, start: 0 }), header.synced_bytes);
        Arc::new(Self {
            durability,
            queue: Queue::new(file.clone(), end).into(),
            current: (file, header.gci_limit).into(),
            appended: end.into(),
            written: end.into(),
            synced: end.into(),
            writing: false.into(),
            syncing: false.into(),
            spare: Mutex::default(),
            gci_limit: header.gci_limit.into(),
            copies: Copies::new(),
            advanced: Notify::new(),
        })
    }

    /// Queues one transaction, unless the disk has no room for it. `placed` learns its position before
    /// anyone can write it out. The server's own bookkeeping may use room that is kept from others.
    pub(super) fn append<'a>(
        &self,
        records: impl Iterator<Item = &'a Bytes> + Clone,
        commit: &[u8],
        is_bookkeeping: bool,
        placed: impl FnOnce(Lsn),
    ) -> io::Result<Lsn> {
        let bytes = records.clone().map(Bytes::len).sum::<usize>() + commit.len();
        let queue = &mut *self.queue.lock();
        let lsn = self.appended() + bytes as u64;
        queue.make_room(lsn, is_bookkeeping)?;
        records.for_each(|record| queue.push(record));
        queue.tail.extend_from_slice(commit);
        placed(lsn);
        self.appended.store(lsn, SeqCst);
        Ok(lsn)
    }

    pub fn appended(&self) -> Lsn {
        self.appended.load(SeqCst)
    }

    /// The number of the file that commits go to, and how many bytes it has.
    pub(super) fn open_file(&self) -> (u32, u64) {
        let queue = self.queue.lock();
        (queue.file.number, self.appended() - queue.file.start)
    }

    /// Commits up to here are as durable as the server promises, and readers see them.
    #[inline]
    pub(super) fn durable(&self) -> Lsn {
        match self.durability {
            Durability::Disk => self.synced.load(SeqCst).min(self.copies.synced.load(SeqCst)),
            Durability::Epoch => self.written.load(SeqCst).min(self.copies.written.load(SeqCst)),
        }
    }

    pub(super) async fn make_durable(self: &Arc<Self>, lsn: Lsn) {
        match self.durability {
            Durability::Disk => self.sync_through(lsn).await,
            Durability::Epoch => {
                self.write_through(lsn).await;
                if self.copies.written.load(SeqCst) < lsn {
                    self.copied(&self.copies.written, lsn).await;
                }
            }
        }
    }

    /// Where writing must get to before more may be queued.
    pub(super) fn backlog_limit(&self) -> Option<Lsn> {
        let lsn = self.appended().saturating_sub(MAX_QUEUED_BYTES);
        (lsn > self.written.load(SeqCst)).then_some(lsn)
    }

    pub async fn write_through(self: &Arc<Self>, lsn: Lsn) {
        self.lead_or_follow(&self.written, lsn, &self.writing, Self::write_queue).await
    }

    /// Here, and on every node that commits wait for.
    pub async fn sync_through(self: &Arc<Self>, lsn: Lsn) {
        self.write_through(lsn).await;
        if self.durability == Durability::Epoch && self.copies.sync_wanted.fetch_max(lsn, SeqCst) < lsn {
            self.stir();
        }
        self.lead_or_follow(&self.synced, lsn, &self.syncing, Self::start_sync).await;
        if self.copies.synced.load(SeqCst) < lsn {
            self.copied(&self.copies.synced, lsn).await;
        }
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

    async fn take_lead(&self, busy: &AtomicBool) {
        runtime::wait_until(&self.advanced, || (!busy.swap(true, SeqCst)).then_some(())).await
    }

    fn advance(&self, progress: &AtomicU64, lsn: Lsn, busy: &AtomicBool) {
        progress.fetch_max(lsn, SeqCst);
        busy.store(false, SeqCst);
        self.advanced.notify_waiters();
    }

    // The slow halves of these two are tasks of their own, so that they finish even if the leader's client is gone.

    fn write_queue(self: &Arc<Self>) {
        let mut tail = std::mem::take(&mut *self.spare.lock());
        let (log, mut pieces, end) = {
            let queue = &mut *self.queue.lock();
            std::mem::swap(&mut queue.tail, &mut tail);
            (queue.file.clone(), std::mem::take(&mut queue.pieces), self.appended())
        };
        let offset = self.written.load(SeqCst) - log.start;
        if pieces.is_empty() && tail.len() < BULK_BYTES {
            or_halt(log.file.write_now(&tail, offset));
            tail.clear();
            *self.spare.lock() = tail;
            return self.advance(&self.written, end, &self.writing);
        }
        pieces.push(tail.into());
        let redo = self.clone();
        runtime::spawn(async move {
            or_halt(log.file.write(pieces, offset).await);
            redo.advance(&redo.written, end, &redo.writing);
        });
    }

    fn start_sync(self: &Arc<Self>) {
        let redo = self.clone();
        runtime::spawn(async move { redo.sync_written().await });
    }

    async fn sync_written(&self) {
        let (written, log) = (self.written.load(SeqCst), self.current.lock().0.clone());
        or_halt(log.file.sync().await);
        self.advance(&self.synced, written, &self.syncing);
    }

    /// Stops all writing and syncing, for `switch` and then `finish_switch`.
    pub(super) async fn begin_switch(self: &Arc<Self>) -> io::Result<()> {
        self.queue.lock().make_room(self.appended(), true)?;
        // Commits will wait for the old file's last sync, so leave it little to do.
        self.sync_through(self.appended()).await;
        self.take_lead(&self.syncing).await;
        self.take_lead(&self.writing).await;
        Ok(())
    }

    /// Ends the open file, and sends later commits to `next`, which is on disk and has no records.
    pub(super) fn switch(&self, next: File) -> Remainder {
        let (queue, record) = (&mut *self.queue.lock(), format::end_record());
        let end = self.appended.fetch_add(record.len() as u64, SeqCst) + record.len() as u64;
        let next = Arc::new(LogFile { file: next, number: queue.file.number + 1, start: end - FIRST_RECORD_AT });
        let Queue { mut pieces, tail, .. } = std::mem::replace(queue, Queue::new(next.clone(), FIRST_RECORD_AT));
        pieces.push([tail, record].concat().into());
        Remainder { pieces, end, next }
    }

    /// Nothing goes into the new file before the old one is synced to its end. So a restart that finds
    /// records in a file knows that a flaw in an earlier one is damage.
    pub(super) async fn finish_switch(&self, Remainder { pieces, end, next }: Remainder) {
        let old = self.current.lock().0.clone();
        or_halt(old.file.write(pieces, self.written.load(SeqCst) - old.start).await);
        or_halt(old.file.sync().await);
        let mut current = self.current.lock();
        current.0 = next;
        self.advance(&self.written, end, &self.writing);
        self.advance(&self.synced, end, &self.syncing);
    }

    pub(super) fn gci_limit(&self) -> u32 {
        self.gci_limit.load(SeqCst)
    }

    /// Notes in the header how far the log is synced. The next sync carries the note to the disk.
    pub(super) fn note_synced(&self) {
        let (log, gci_limit) = &*self.current.lock();
        let header =
            Header { number: log.number, synced_bytes: self.synced.load(SeqCst) - log.start, gci_limit: *gci_limit };
        or_halt(log.file.write_now(&header.encode(), 0));
    }

    /// Makes the header durable, with a limit on epoch numbers that is at least `gci_limit`.
    pub(super) async fn save_header(self: &Arc<Self>, gci_limit: u32) {
        let redo = self.clone();
        let save = async move {
            // The kernel reports a failed write-back to only one of two concurrent syncs, so take turns.
            redo.take_lead(&redo.syncing).await;
            {
                let (_, wanted) = &mut *redo.current.lock();
                *wanted = gci_limit.max(*wanted);
            }
            redo.note_synced();
            redo.sync_written().await;
            redo.gci_limit.fetch_max(gci_limit, SeqCst);
        };
        if runtime::spawn(save).await.is_err() {
            // Only the end of the process cancels the task.
            std::future::pending().await
        }
    }
}
