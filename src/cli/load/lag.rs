//! Commit-to-visible lag, measured with a marker row.
//!
//! One connection raises the marker on the source and notes when each commit is acknowledged.
//! Another reads it on the replica about every half millisecond. Each value's lag ends with the first
//! read that shows it or a later one, so the error is one polling interval, and always upwards.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::sleep;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Run;
use super::report::Times;
use super::tables::Tables;
use crate::error::{Code, Result};
use crate::mysql::{Client, Param};
use crate::runtime;

const POLL_INTERVAL: Duration = Duration::from_micros(500);
/// Random, so that markers fall evenly over an epoch of any length.
const MARKER_INTERVAL_US: std::ops::Range<u64> = 1_000..9_000;

#[derive(Default)]
pub struct Markers {
    /// Committed on the source and not yet seen on the replica, oldest first.
    unseen: Mutex<VecDeque<(i64, Instant)>>,
    all_written: AtomicBool,
    worst_recent_lag_us: AtomicU64,
}

impl Markers {
    /// The worst lag since the last call, counting markers still on their way.
    pub fn take_recent_lag(&self) -> Duration {
        let waiting = self.unseen.lock().front().map(|(_, committed)| committed.elapsed()).unwrap_or_default();
        waiting.max(Duration::from_micros(self.worst_recent_lag_us.swap(0, Relaxed)))
    }

    /// Records the markers up to `sequence` as seen now, and says how many there were.
    pub fn record_seen(&self, sequence: i64, lag: &mut Times) -> usize {
        let mut unseen = self.unseen.lock();
        let seen = unseen.partition_point(|&(written, _)| written <= sequence);
        for (_, committed) in unseen.drain(..seen) {
            let elapsed = committed.elapsed();
            lag.record(elapsed);
            self.worst_recent_lag_us.fetch_max(elapsed.as_micros() as u64, Relaxed);
        }
        seen
    }
}

fn read_marker(tables: &Tables) -> String {
    format!("SELECT sequence FROM {} WHERE id = 1", tables.marker)
}

/// Waits until the replica has the run's tables and their rows.
pub async fn wait_for_tables(replica: &mut Client, tables: &Tables) -> Result<()> {
    loop {
        match replica.query(&read_marker(tables)).await {
            Ok(found) if !found.rows.is_empty() => return Ok(()),
            Err(error) if ![Code::UNKNOWN_DATABASE, Code::UNKNOWN_TABLE].contains(&error.code()) => return Err(error),
            _ => runtime::sleep(Duration::from_millis(10)).await,
        }
    }
}

/// Runs on a thread of its own, which it blocks between markers.
pub async fn write_markers(run: &Run, mut source: Client) -> Result<()> {
    let raise = source.prepare(&format!("UPDATE {} SET sequence = ? WHERE id = 1", run.tables.marker)).await?;
    run.wait_for_start().await;
    for sequence in 1.. {
        source.execute(raise, &[Param::Int(sequence)]).await?;
        run.markers.unseen.lock().push_back((sequence, Instant::now()));
        if run.is_stopping() {
            break;
        }
        sleep(Duration::from_micros(rand::random_range(MARKER_INTERVAL_US)));
    }
    run.markers.all_written.store(true, Relaxed);
    Ok(())
}

/// Runs on a thread of its own, until the replica has shown the last marker.
pub async fn watch_markers(run: &Run, mut replica: Client, lag: &mut Times) -> Result<()> {
    let read = replica.prepare(&read_marker(&run.tables)).await?;
    run.wait_for_start().await;
    while !(run.markers.all_written.load(Relaxed) && run.markers.unseen.lock().is_empty()) {
        run.markers.record_seen(replica.execute(read, &[]).await?.first(0).unwrap_or(0), lag);
        sleep(POLL_INTERVAL);
    }
    Ok(())
}
