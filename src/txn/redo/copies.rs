//! How far other nodes have the log. A commit is as durable as its least advanced copy.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::Mutex;

use super::{Durability, Redo};
use crate::runtime;
use crate::store::Lsn;

#[derive(Clone, Copy, Default)]
pub struct Reached {
    pub written: Lsn,
    pub synced: Lsn,
}

pub(super) struct Copies {
    /// By node, those that commits wait for.
    awaited: Mutex<BTreeMap<u32, Reached>>,
    /// `Lsn::MAX` without any. Read them after this node's own positions, so that durability never seems to fall.
    pub written: AtomicU64,
    pub synced: AtomicU64,
    /// Someone waits for the copies to be synced up to here.
    pub sync_wanted: AtomicU64,
}

impl Copies {
    pub fn new() -> Self {
        Self { awaited: Mutex::default(), written: Lsn::MAX.into(), synced: Lsn::MAX.into(), sync_wanted: 0.into() }
    }
}

/// The end of what has been written.
#[derive(Clone, Copy)]
pub struct WrittenEnd {
    pub file: u32,
    pub offset: u64,
    pub lsn: Lsn,
}

impl Redo {
    fn change_copies(&self, change: impl FnOnce(&mut BTreeMap<u32, Reached>)) {
        let awaited = &mut *self.copies.awaited.lock();
        change(awaited);
        self.copies.written.store(awaited.values().map(|copy| copy.written).min().unwrap_or(Lsn::MAX), SeqCst);
        self.copies.synced.store(awaited.values().map(|copy| copy.synced).min().unwrap_or(Lsn::MAX), SeqCst);
        self.advanced.notify_waiters();
    }

    /// Makes all later commits wait for `node`. It has every acknowledged one once it reaches the result.
    pub fn await_copy(&self, node: u32) -> Lsn {
        let _no_commits = self.queue.lock();
        let from = self.appended();
        self.change_copies(|awaited| _ = awaited.insert(node, Reached { written: from, synced: from }));
        from
    }

    pub fn note_copy(&self, node: u32, Reached { written, synced }: Reached) {
        self.change_copies(|awaited| {
            if let Some(copy) = awaited.get_mut(&node) {
                *copy = Reached { written: copy.written.max(written), synced: copy.synced.max(synced) };
            }
        });
    }

    pub fn forget_copy(&self, node: u32) {
        self.change_copies(|awaited| _ = awaited.remove(&node));
    }

    pub(super) async fn copied(&self, progress: &AtomicU64, lsn: Lsn) {
        Box::pin(runtime::wait_until(&self.advanced, || (progress.load(SeqCst) >= lsn).then_some(()))).await
    }

    /// While a write or a sync is under way, where it began.
    pub fn work_under_way(&self) -> Option<Lsn> {
        let work = [(&self.syncing, &self.synced), (&self.writing, &self.written)];
        work.into_iter().find(|(busy, _)| busy.load(SeqCst)).map(|(_, progress)| progress.load(SeqCst))
    }

    pub fn written_end(&self) -> WrittenEnd {
        let (log, _) = &*self.current.lock();
        let lsn = self.written.load(SeqCst);
        WrittenEnd { file: log.number, offset: lsn - log.start, lsn }
    }

    /// Whether a copy that is synced only so far must be synced further.
    pub fn wants_sync(&self, synced: Lsn) -> bool {
        self.durability == Durability::Disk || self.copies.sync_wanted.load(SeqCst) > synced
    }

    /// Waits until a copy that has come so far has more to write or to sync, or until `is_due` says so.
    pub async fn outruns(&self, copy: Reached, is_due: impl Fn() -> bool) {
        let has_work = || {
            self.written.load(SeqCst) > copy.written
                || (copy.synced < copy.written && self.wants_sync(copy.synced))
                || is_due()
        };
        runtime::wait_until(&self.advanced, || has_work().then_some(())).await
    }

    /// Makes those in `outruns` look again.
    pub(in crate::txn) fn stir(&self) {
        self.advanced.notify_waiters();
    }
}
