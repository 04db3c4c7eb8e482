//! What a transaction shares with the rows that it changed and the transactions that wait for it.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::epoch::Epoch;
use crate::stamp::{Stamp, Time};

/// An offset in the redo log. A commit is known by the offset of its end, which orders all commits.
pub type Lsn = u64;

pub(super) const UNCOMMITTED: Lsn = Lsn::MAX;

/// What a transaction is given at the moment of its commit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Commit {
    pub epoch: Epoch,
    pub stamp: Stamp,
    /// No write from before this time can arrive from another cluster any more. `Time::MAX` without a source.
    pub horizon: Time,
}

pub struct TxnState {
    commit_lsn: AtomicU64,
    commit: OnceLock<Commit>,
    /// Rises whenever the transaction may have stopped being in someone's way.
    releases: AtomicU64,
    pub released: Notify,
    /// How often others have run into one of its row locks.
    collisions: AtomicU64,
    /// The edges of the wait-for graph. An applier has one for each waiting worker.
    pub waits_for: Mutex<Vec<Blocker>>,
    /// Set to make a waiting transaction give up.
    pub interrupted: AtomicBool,
    pub is_applier: bool,
}

impl TxnState {
    pub fn new(is_applier: bool) -> Arc<Self> {
        Arc::new(Self {
            commit_lsn: UNCOMMITTED.into(),
            commit: OnceLock::new(),
            releases: 0.into(),
            released: Notify::new(),
            collisions: 0.into(),
            waits_for: Mutex::default(),
            interrupted: false.into(),
            is_applier,
        })
    }

    /// Commits every row of the transaction at once, and so unlocks them.
    pub fn commit(&self, lsn: Lsn, commit: Commit) {
        self.commit.get_or_init(|| commit);
        self.commit_lsn.store(lsn, SeqCst);
    }

    pub fn is_committed(&self) -> bool {
        self.commit_lsn() != UNCOMMITTED
    }

    pub(super) fn commit_lsn(&self) -> Lsn {
        self.commit_lsn.load(SeqCst)
    }

    /// Until the commit: no epoch, and a pending stamp.
    #[inline]
    pub fn committed(&self) -> Commit {
        self.commit.get().copied().unwrap_or(Commit { stamp: Stamp::PENDING, ..Commit::default() })
    }

    /// Wakes those that wait for this transaction, to look again.
    pub fn release(&self) {
        self.releases.fetch_add(1, SeqCst);
        self.released.notify_waiters();
    }

    pub fn collisions(&self) -> u64 {
        self.collisions.load(SeqCst)
    }

    /// This transaction as an obstacle, until its next `release`.
    pub fn blocker(self: &Arc<Self>) -> Blocker {
        Blocker { releases: self.releases.load(SeqCst), holder: self.clone() }
    }

    /// The commit's position, or the obstacle that the transaction's locks still are.
    pub(super) fn outcome(self: &Arc<Self>) -> Result<Lsn, Blocker> {
        // Read first: a commit right after this also counts a release, so no wait can miss it.
        let releases = self.releases.load(SeqCst);
        match self.commit_lsn() {
            UNCOMMITTED => {
                self.collisions.fetch_add(1, SeqCst);
                Err(Blocker { releases, holder: self.clone() })
            }
            lsn => Ok(lsn),
        }
    }
}

/// A transaction that was in the way.
#[derive(Clone)]
pub struct Blocker {
    pub holder: Arc<TxnState>,
    releases: u64,
}

impl Blocker {
    /// False once it is worth trying again.
    pub fn stands(&self) -> bool {
        self.holder.releases.load(SeqCst) == self.releases
    }
}

impl PartialEq for Blocker {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.holder, &other.holder) && self.releases == other.releases
    }
}

/// What a reader sees: the commits up to `lsn`, and its own changes.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub lsn: Lsn,
    pub own: Option<&'a Arc<TxnState>>,
}

impl View<'_> {
    /// All commits, durable or not. It needs no snapshot, as the versions that it sees are never purged.
    pub const COMMITTED: Self = Self { lsn: UNCOMMITTED - 1, own: None };

    pub(super) fn sees(&self, writer: &Arc<TxnState>) -> bool {
        writer.commit_lsn() <= self.lsn || self.own.is_some_and(|own| Arc::ptr_eq(own, writer))
    }
}
