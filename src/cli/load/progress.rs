//! The progress display, on standard error: a bar on a terminal, else a line a second.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use indicatif::HumanCount;

use super::Run;
use crate::cli::progress::bar;
use crate::runtime;

/// Shows the current rate and lag until it is dropped.
pub async fn show(run: &Run, with_lag: bool) -> ! {
    let bar = bar("running", run.options.duration.as_millis() as u64);
    let interval = Duration::from_millis(if bar.is_hidden() { 1000 } else { 250 });
    let (start, mut before) = (Instant::now(), [0, 0]);
    loop {
        let since = Instant::now();
        runtime::sleep(interval).await;
        let now = [run.counters.transactions.load(Relaxed), run.counters.rows_changed.load(Relaxed)];
        let rate =
            |which: usize| HumanCount(((now[which] - before[which]) as f64 / since.elapsed().as_secs_f64()) as u64);
        let mut line = format!("{} transactions/s, {} rows/s", rate(0), rate(1));
        if with_lag {
            line += &format!(", lag up to {} ms", run.markers.take_recent_lag().as_millis());
        }
        before = now;
        if bar.is_hidden() && !run.options.json {
            eprintln!("{:>4} s  {line}", start.elapsed().as_secs());
        }
        bar.set_message(line);
        bar.set_position(start.elapsed().as_millis() as u64);
    }
}
