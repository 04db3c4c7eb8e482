//! When transactions are due at a fixed rate.
//!
//! The nth is due n/rate after the start, whatever became of the earlier ones, and its latency
//! counts from then. So a stall shows in every transaction that it delayed, not only in the few that
//! were under way: there is no coordinated omission.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::report::Times;

const NANOS_PER_SECOND: u128 = 1_000_000_000;
/// A backlog is recorded in at most this many groups.
const BACKLOG_GROUPS: u64 = 10_000;

/// Times count from the start of the run.
pub struct Schedule {
    rate: u32,
    claimed: AtomicU64,
}

impl Schedule {
    pub fn new(rate: u32) -> Self {
        Self { rate, claimed: AtomicU64::new(0) }
    }

    fn due(&self, number: u64) -> Duration {
        Duration::from_secs(number) / self.rate
    }

    /// Takes the next transaction, and says when it is due.
    pub fn claim(&self) -> Duration {
        self.due(self.claimed.fetch_add(1, Relaxed))
    }

    /// Counts the transactions that were due before `end` and never taken, recording how long they had waited.
    pub fn record_backlog(&self, end: Duration, latency: &mut Times) -> u64 {
        let first = self.claimed.load(Relaxed);
        let due = (end.as_nanos() * u128::from(self.rate)).div_ceil(NANOS_PER_SECOND) as u64;
        let backlog = due.saturating_sub(first);
        let group = backlog.div_ceil(BACKLOG_GROUPS).max(1);
        for number in (first..due).step_by(group as usize) {
            latency.record_many(end.saturating_sub(self.due(number)), group.min(due - number));
        }
        backlog
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn transactions_that_a_stall_kept_unsent_count_in_the_latency() {
        let (schedule, mut latency) = (Schedule::new(1000), Times::default());
        assert_eq!([schedule.claim(), schedule.claim()], [Duration::ZERO, Duration::from_millis(1)]);
        assert_eq!(schedule.record_backlog(Duration::from_secs(100), &mut latency), 99_998);
        let summary = latency.summary();
        assert_eq!(summary.samples, 99_998);
        assert!((49_900.0..50_100.0).contains(&summary.p50), "{}", summary.p50);
    }
}
