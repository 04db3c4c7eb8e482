//! Waiting for another transaction: time limits, and deadlocks found as they form.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use hashbrown::HashSet;

use super::Engine;
use crate::error::{Code, Error, Result};
use crate::runtime::{self, Instant};
use crate::store::{Blocker, Table, TxnState};

/// One operation's waiting, over all its attempts.
pub(super) struct Patience {
    limit: Duration,
    deadline: Option<Instant>,
}

impl Patience {
    pub fn new(limit: Duration) -> Self {
        const FOR_EVER: Duration = Duration::from_secs(1 << 30);
        Self { limit: limit.min(FOR_EVER), deadline: None }
    }
}

fn deadlock() -> Error {
    Error::new(Code::DEADLOCK, "Deadlock found when trying to get lock; try restarting transaction")
}

fn timeout() -> Error {
    Error::new(Code::LOCK_WAIT_TIMEOUT, "Lock wait timeout exceeded; try restarting transaction")
}

/// An edge of the wait-for graph, removed when the wait ends in any way.
struct Edge<'a>(&'a TxnState, &'a Blocker);

impl Drop for Edge<'_> {
    fn drop(&mut self) {
        let mut edges = self.0.waits_for.lock();
        if let Some(at) = edges.iter().position(|edge| edge == self.1) {
            edges.swap_remove(at);
        }
    }
}

/// A place in the queue for a row, given up when the operation ends in any way.
pub(super) struct QueuePlace {
    pub table: Arc<Table>,
    pub partition: usize,
    pub hash: u64,
    pub state: Arc<TxnState>,
}

impl Drop for QueuePlace {
    fn drop(&mut self) {
        self.table.latch(self.partition).leave_queue(&self.state, self.hash);
        self.state.release();
    }
}

/// Whether `from` waits, directly or through others, for `target`.
fn waits_for(from: &Arc<TxnState>, target: &Arc<TxnState>) -> bool {
    let (mut open, mut seen) = (vec![from.clone()], HashSet::new());
    while let Some(txn) = open.pop() {
        if Arc::ptr_eq(&txn, target) {
            return true;
        }
        if seen.insert(Arc::as_ptr(&txn)) && !txn.interrupted.load(SeqCst) {
            open.extend(txn.waits_for.lock().iter().filter(|edge| edge.stands()).map(|edge| edge.holder.clone()));
        }
    }
    false
}

/// Makes a transaction's present and future waits fail.
pub(super) fn interrupt(txn: &TxnState) {
    txn.interrupted.store(true, SeqCst);
    for edge in txn.waits_for.lock().iter() {
        edge.holder.released.notify_waiters();
    }
}

impl Engine {
    /// Waits until it is worth trying again. In a deadlock the transaction that closes the cycle gives
    /// up, unless it is the applier's: then the one that it waits for does.
    pub(super) async fn wait(&self, me: &Arc<TxnState>, blocker: Blocker, patience: &mut Patience) -> Result<()> {
        // NOWAIT and SKIP LOCKED never wait, so they close no cycle, and leave no edge for others to find.
        if patience.limit.is_zero() {
            return Err(timeout());
        }
        {
            let _graph = self.wait_graph.lock();
            if blocker.stands() && waits_for(&blocker.holder, me) {
                if !me.is_applier {
                    return Err(deadlock());
                }
                interrupt(&blocker.holder);
            }
            me.waits_for.lock().push(blocker.clone());
        }
        let _edge = Edge(me, &blocker);
        let check = || match me.interrupted.load(SeqCst) {
            true if me.is_applier => Some(Err(Error::new(Code::INTERRUPTED, "Query execution was interrupted"))),
            true => Some(Err(deadlock())),
            false => (!blocker.stands()).then_some(Ok(())),
        };
        let deadline = *patience.deadline.get_or_insert_with(|| Instant::now() + patience.limit);
        runtime::timeout_at(deadline, runtime::wait_until(&blocker.holder.released, check))
            .await
            .unwrap_or_else(|_| Err(timeout()))
    }
}
