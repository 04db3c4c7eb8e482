//! The horizon: the time before which no write can arrive from another cluster any more. Tombstones from
//! before it are dropped.
//!
//! It rises in two ways. Each epoch of the source brings a promise: a server without a source of its own
//! promises its clock, and any other passes on its horizon. And where replication comes back round, the
//! acknowledgement of an epoch shows that all clusters on the way have seen its clock and sent what was earlier.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Engine, Transaction};
use crate::epoch::Epoch;
use crate::runtime;
use crate::stamp::Time;
use crate::store::Lsn;

const MAX_UNACKNOWLEDGED: usize = 4096;
const SWEEP_PAUSE: Duration = Duration::from_millis(200);
const TOMBSTONES_PER_LATCH: usize = 512;

pub(super) struct Horizon {
    /// `Time::MAX` without a source.
    pub time: Time,
    /// The commit that raised it.
    lsn: Lsn,
    /// Logged epochs with their clocks, oldest first.
    unacknowledged: VecDeque<(Epoch, Time)>,
}

impl Horizon {
    pub fn new(time: Time) -> Self {
        Self { time, lsn: 0, unacknowledged: VecDeque::new() }
    }

    /// Returns whether it rose.
    #[inline]
    pub fn raise(&mut self, time: Time, lsn: Lsn) -> bool {
        let rises = time > self.time;
        if rises {
            (self.time, self.lsn) = (time, lsn);
        }
        rises
    }

    pub fn await_acknowledgement(&mut self, epoch: Epoch, clock: Time) {
        // The oldest and the newest are enough to make progress.
        self.unacknowledged.truncate(MAX_UNACKNOWLEDGED - 1);
        self.unacknowledged.push_back((epoch, clock));
    }

    /// The clock that an acknowledgement of `epoch` shows to have gone round.
    fn acknowledge(&mut self, epoch: Epoch) -> Time {
        let count = self.unacknowledged.partition_point(|&(logged, _)| logged <= epoch);
        self.unacknowledged.drain(..count).next_back().map_or(0, |(_, clock)| clock)
    }
}

impl Transaction {
    /// With this commit, the source promises `time`, and has acknowledged this server's epochs up to `epoch`.
    pub fn raise_horizon(&mut self, time: Time, epoch: Epoch) {
        self.horizon = time.max(self.engine.clock.with_horizon(|horizon| horizon.acknowledge(epoch)));
    }
}

impl Engine {
    #[inline]
    pub fn has_source(&self) -> bool {
        self.has_source.load(Relaxed)
    }

    /// Says whether a source is set. What a different one promised no longer holds.
    pub fn set_source(&self, has_source: bool, is_different: bool) {
        self.has_source.store(has_source, Relaxed);
        self.clock.with_horizon(|horizon| match has_source {
            false => horizon.time = Time::MAX,
            true if is_different || horizon.time == Time::MAX => horizon.time = 0,
            true => {}
        });
    }

    /// Drops the tombstones from before `time`.
    pub async fn drop_tombstones(&self, time: Time) {
        for table in self.catalog().all_tables() {
            for partition in 0..table.partitions() {
                while table.latch(partition).sweep_tombstones(time, TOMBSTONES_PER_LATCH) {
                    runtime::yield_now().await;
                }
            }
        }
    }

    pub fn tombstone_count(&self) -> u64 {
        let catalog = self.catalog();
        let fragments = catalog.all_tables().flat_map(|table| (0..table.partitions()).map(|at| table.latch(at)));
        fragments.map(|fragment| fragment.tombstones.len()).sum()
    }

    pub(super) async fn sweep_tombstones(self: Arc<Self>) {
        loop {
            self.horizon_rose.notified().await;
            let (time, lsn) = self.clock.with_horizon(|horizon| (horizon.time, horizon.lsn));
            // A checkpoint or a backup from before that commit needs them.
            loop {
                runtime::sleep(SWEEP_PAUSE).await;
                if self.horizon() >= lsn {
                    break;
                }
            }
            self.drop_tombstones(time).await;
        }
    }
}
