//! Purging old versions. A committer drops its own while they are still cached; what is too much for it,
//! or is still being read, falls to the partition's sweeper.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Engine;
use crate::runtime;
use crate::store::{Lsn, Table, WriterId};

const ROWS_PER_LATCH: usize = 256;
const LATCHES_PER_TURN: usize = 16;
/// Between passes, so that a busy server's sweeper is not woken for each commit.
const PAUSE: Duration = Duration::from_millis(5);

#[derive(Default)]
pub(super) struct Sweeper {
    tables: Mutex<Vec<Arc<Table>>>,
    needed: Notify,
}

/// Notices when commits have stopped. The allocator returns memory only while it is in use, so it must be told then.
#[derive(Default)]
struct Lull {
    redo_end: Option<Lsn>,
    quiet_checks: u32,
}

impl Lull {
    const TIME: Duration = Duration::from_secs(1);

    /// True twice, as one core frees what another has allocated.
    fn has_begun(&mut self, redo_end: Lsn) -> bool {
        let is_quiet = self.redo_end.replace(redo_end) == Some(redo_end);
        self.quiet_checks = if is_quiet { self.quiet_checks.saturating_add(1) } else { 0 };
        matches!(self.quiet_checks, 1 | 2)
    }
}

impl Engine {
    /// Ends a writer that has committed, or whose changes are all undone.
    pub(super) fn finish(&self, table: &Arc<Table>, partition: usize, writer: WriterId) {
        let mut fragment = table.latch(partition);
        fragment.finish(writer);
        fragment.purge(self.horizon(), ROWS_PER_LATCH);
        if fragment.has_unpurged() && !std::mem::replace(&mut fragment.awaits_sweep, true) {
            drop(fragment);
            self.sweep_later(table.clone(), partition);
        }
    }

    fn sweep_later(&self, table: Arc<Table>, partition: usize) {
        self.sweepers[partition].tables.lock().push(table);
        self.sweepers[partition].needed.notify_one();
    }

    pub(super) async fn run_sweeper(self: Arc<Self>, partition: usize) {
        let sweeper = &self.sweepers[partition];
        let mut lull = Lull::default();
        loop {
            while runtime::timeout(Lull::TIME, sweeper.needed.notified()).await.is_err() {
                if lull.has_begun(self.redo.appended()) {
                    runtime::release_free_memory(self.memory_used()).await;
                }
            }
            runtime::sleep(PAUSE).await;
            let tables = std::mem::take(&mut *sweeper.tables.lock());
            for table in tables {
                while (0..LATCHES_PER_TURN).all(|_| table.latch(partition).purge(self.horizon(), ROWS_PER_LATCH)) {
                    runtime::yield_now().await;
                }
                let mut fragment = table.latch(partition);
                fragment.awaits_sweep = fragment.has_unpurged();
                if fragment.awaits_sweep {
                    self.sweep_later(table.clone(), partition);
                }
            }
        }
    }
}
