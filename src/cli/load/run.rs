//! The timed part of a load: its threads, and the state that they share.
//!
//! Each connection has a thread. An executor's timers are up to a millisecond late, which at a fixed
//! rate would be charged to the server; a thread's sleep is late by some tens of microseconds.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rand::SeedableRng;
use rand::rngs::SmallRng;
use tokio::sync::{Semaphore, SetOnce, mpsc};

use super::lag::{self, Markers};
use super::options::Options;
use super::progress;
use super::report::Times;
use super::schedule::Schedule;
use super::tables::Tables;
use super::workload::Worker;
use crate::cli::CliResult;
use crate::cli::target::connect;
use crate::mysql::ConnectOptions;
use crate::runtime::{self, Backend};

/// How long a request may take once the run is over: longer than a default lock wait.
const LAST_ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
/// A sleeping thread notices the end of the run within this time.
const LONGEST_SLEEP: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Counters {
    pub transactions: AtomicU64,
    pub rows_changed: AtomicU64,
    pub deadlocks: AtomicU64,
    pub lock_timeouts: AtomicU64,
}

pub struct Run {
    pub options: Options,
    pub tables: Tables,
    pub counters: Counters,
    pub markers: Markers,
    pub next_id: AtomicU64,
    schedule: Option<Schedule>,
    /// Gains a permit for each thread that has connected and prepared.
    ready: Semaphore,
    started: SetOnce<Instant>,
    stopped: SetOnce<Instant>,
}

#[derive(Default)]
pub struct Measurements {
    pub elapsed: Duration,
    pub latency: Times,
    pub lag: Times,
    pub unsent: u64,
    pub unseen_markers: usize,
    pub interrupted: bool,
}

#[derive(Clone, Copy)]
enum Role {
    Worker { seed: u64 },
    MarkerWriter,
    MarkerWatcher,
}

/// Stops the threads however the run ends.
struct StopOnDrop<'a>(&'a Run);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        let now = Instant::now();
        let _ = (self.0.stopped.set(now), self.0.started.set(now));
    }
}

impl Run {
    pub fn new(options: Options, tables: Tables) -> Arc<Self> {
        Arc::new(Self {
            next_id: AtomicU64::new(options.rows + 1),
            schedule: options.rate.map(Schedule::new),
            options,
            tables,
            counters: Counters::default(),
            markers: Markers::default(),
            ready: Semaphore::new(0),
            started: SetOnce::new(),
            stopped: SetOnce::new(),
        })
    }

    pub fn is_stopping(&self) -> bool {
        self.stopped.initialized()
    }

    pub async fn wait_for_start(&self) -> Instant {
        self.ready.add_permits(1);
        *self.started.wait().await
    }

    /// Runs the load for its duration, or until `interrupt` ends.
    pub async fn measure(
        self: &Arc<Self>,
        source: &ConnectOptions,
        replica: Option<&ConnectOptions>,
        seed: u64,
        interrupt: impl Future<Output = ()>,
    ) -> CliResult<Measurements> {
        let stop = StopOnDrop(self);
        let workers = (1..=self.options.connections).map(|n| Role::Worker { seed: seed.wrapping_add(n.into()) });
        let mut roles: Vec<_> = workers.map(|role| (role, source)).collect();
        roles
            .extend(replica.iter().flat_map(|&replica| [(Role::MarkerWriter, source), (Role::MarkerWatcher, replica)]));
        let (report, mut reports) = mpsc::channel(roles.len());
        for &(role, target) in &roles {
            let (run, target, report) = (self.clone(), target.clone(), report.clone());
            std::thread::Builder::new().name("load".into()).spawn(move || {
                let played = runtime::block_on(Backend::Epoll, run.play(role, &target));
                let _ = report.try_send((role, played.unwrap_or_else(|error| Err(error.into())), Instant::now()));
            })?;
        }
        drop(report);

        let timed = async {
            let _ = self.ready.acquire_many(roles.len() as u32).await;
            let start = Instant::now();
            let _ = self.started.set(start);
            let _ =
                runtime::timeout_at((start + self.options.duration).into(), progress::show(self, replica.is_some()))
                    .await;
        };
        let interrupted = tokio::select! {
            () = timed => false,
            () = interrupt => true,
            // Only a failure ends a thread early.
            Some((_, Err(error), _)) = reports.recv() => return Err(error),
        };
        drop(stop);

        let (start, end) = (*self.started.wait().await, *self.stopped.wait().await);
        let mut all = Measurements { interrupted, elapsed: end - start, ..Measurements::default() };
        while let Some((role, times, finished)) = reports.recv().await {
            if let Role::Worker { .. } = role {
                all.latency.add(&times?);
                all.elapsed = all.elapsed.max(finished - start);
            } else {
                all.lag.add(&times?);
            }
        }
        if let Some(schedule) = &self.schedule {
            all.unsent = schedule.record_backlog(self.options.duration.min(end - start), &mut all.latency);
        }
        all.unseen_markers = self.markers.record_seen(i64::MAX, &mut all.lag);
        Ok(all)
    }

    async fn play(&self, role: Role, target: &ConnectOptions) -> CliResult<Times> {
        let (client, mut times) = (connect(target).await?, Times::default());
        let work = async {
            match role {
                Role::Worker { seed } => {
                    self.transact(Worker::new(self, client, SmallRng::seed_from_u64(seed)).await?, &mut times).await
                }
                Role::MarkerWriter => lag::write_markers(self, client).await,
                Role::MarkerWatcher => lag::watch_markers(self, client, &mut times).await,
            }
        };
        let is_watcher = matches!(role, Role::MarkerWatcher);
        let overdue = async {
            self.stopped.wait().await;
            runtime::sleep(if is_watcher { self.options.replica_timeout } else { LAST_ANSWER_TIMEOUT }).await;
        };
        let server = format!("{}:{}", target.host, target.port);
        tokio::select! {
            done = work => done.map_err(|error| format!("{server}: {error}"))?,
            // A replica that is too slow is a finding, which the report shows.
            () = overdue => if !is_watcher {
                return Err(format!("{server} did not answer within {LAST_ANSWER_TIMEOUT:?}").into());
            }
        }
        Ok(times)
    }

    async fn transact(&self, mut worker: Worker<'_>, latency: &mut Times) -> crate::error::Result<()> {
        let start = self.wait_for_start().await;
        while let Some(due) = self.wait_until_due(start) {
            let changed = worker.transact().await?;
            latency.record(due.elapsed());
            if let Some(rows) = changed {
                self.counters.transactions.fetch_add(1, Relaxed);
                self.counters.rows_changed.fetch_add(rows, Relaxed);
            }
        }
        self.stopped.wait().await;
        Ok(())
    }

    /// Blocks until the next transaction is due. `None` if the run has no more.
    fn wait_until_due(&self, start: Instant) -> Option<Instant> {
        if self.is_stopping() {
            return None;
        }
        let Some(schedule) = &self.schedule else { return Some(Instant::now()) };
        let due = Some(schedule.claim()).filter(|&due| due < self.options.duration)?;
        loop {
            let wait = due.saturating_sub(start.elapsed());
            if wait.is_zero() {
                return Some(start + due);
            }
            if self.is_stopping() {
                return None;
            }
            std::thread::sleep(wait.min(LONGEST_SLEEP));
        }
    }
}
