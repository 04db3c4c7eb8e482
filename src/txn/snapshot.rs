//! Snapshots: a position in the redo log, registered so that the versions it sees are not purged.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;

use super::{Engine, Transaction};
use crate::store::{Access, Key, Lsn, RowRef, Scan, Table, TxnState, View};

pub(super) struct Snapshots {
    /// Ascending.
    registered: Mutex<Vec<Lsn>>,
    oldest: AtomicU64,
}

impl Snapshots {
    pub fn new() -> Self {
        Self { registered: Mutex::default(), oldest: Lsn::MAX.into() }
    }

    fn change<R>(&self, change: impl FnOnce(&mut Vec<Lsn>) -> R) -> R {
        let mut registered = self.registered.lock();
        let result = change(&mut registered);
        self.oldest.store(registered.first().copied().unwrap_or(Lsn::MAX), SeqCst);
        result
    }
}

pub struct Snapshot {
    engine: Arc<Engine>,
    registered: Lsn,
    lsn: Lsn,
    own: Option<Arc<TxnState>>,
}

impl Engine {
    /// All that is committed now, and the changes of `own`.
    pub fn snapshot(self: &Arc<Self>, own: Option<&Transaction>) -> Snapshot {
        let registered = self.snapshots.change(|registered| {
            let lsn = self.redo.durable();
            registered.push(lsn);
            lsn
        });
        // Read again: a purge that missed the registration has gone no further than this.
        let lsn = self.redo.durable();
        Snapshot { engine: self.clone(), registered, lsn, own: own.map(|own| own.state().clone()) }
    }

    /// Reads one row as it is committed now. The latch holds off the purge, so this needs no snapshot.
    #[inline]
    pub fn read<R>(
        &self,
        table: &Table,
        key: &[u8],
        own: Option<&Transaction>,
        visit: impl FnOnce(Option<RowRef>) -> R,
    ) -> R {
        let key = Key::new(key);
        let mut fragment = table.latch(table.partition_of(key));
        visit(fragment.read(key, View { lsn: self.redo.durable(), own: own.map(Transaction::state) }))
    }

    /// Every present and future reader sees the commits up to here.
    pub(super) fn horizon(&self) -> Lsn {
        let durable = self.redo.durable();
        durable.min(self.snapshots.oldest.load(SeqCst))
    }
}

impl Transaction {
    /// All that is committed now, and its own changes.
    pub fn snapshot(&self) -> Snapshot {
        self.engine.snapshot(Some(self))
    }
}

impl Snapshot {
    /// The same commits, and the changes of `own`.
    pub fn with_own(&self, own: Option<&Transaction>) -> Self {
        let Self { ref engine, registered, lsn, .. } = *self;
        engine.snapshots.change(|all| all.insert(all.partition_point(|&other| other < registered), registered));
        Self { engine: engine.clone(), registered, lsn, own: own.map(|own| own.state().clone()) }
    }

    /// The registration keeps every later version too, so a snapshot may move forward.
    pub(super) fn advanced_to(mut self, lsn: Lsn) -> Self {
        self.lsn = lsn;
        self
    }

    /// Whether `txn` has locked, or tried to lock, a row that was changed after this snapshot. What it
    /// found through the snapshot may then be only a part of what that change's transaction left.
    pub fn is_overtaken(&self, txn: &Transaction) -> bool {
        txn.seen > self.lsn
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    pub(super) fn lsn(&self) -> Lsn {
        self.lsn
    }

    fn view(&self) -> View<'_> {
        View { lsn: self.lsn, own: self.own.as_ref() }
    }

    pub fn read<R>(&self, table: &Table, key: &[u8], visit: impl FnOnce(Option<RowRef>) -> R) -> R {
        let key = Key::new(key);
        visit(table.latch(table.partition_of(key)).read(key, self.view()))
    }

    pub async fn count(&self, table: &Table) -> u64 {
        let mut count = 0;
        for partition in 0..table.partitions() {
            let mut next = 0;
            while table.count_some(partition, self.view(), &mut next, &mut count) {
                crate::runtime::yield_now().await;
            }
        }
        count
    }

    pub fn scan<'a>(&'a self, table: &'a Table, access: Access, reverse: bool) -> Scan<'a> {
        Scan::new(table, self.view(), access, reverse)
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        self.engine.snapshots.change(|registered| {
            registered.remove(registered.partition_point(|&lsn| lsn < self.registered));
        });
    }
}
