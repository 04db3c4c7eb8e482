//! The replication channel: its settings, and starting and stopping its two threads.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot, watch};

use serde::{Deserialize, Serialize};

use super::ledger::Ledger;
use super::place::Place;
use super::relay::Relay;
use super::settings::{Rotation, Settings};
use super::{Applier, ApplyRules, ReceiverState, ReplicaStatus};
use crate::binlog::Position;
use crate::binlog::event::{Header, kind};
use crate::conflict::{Monitor, Role};
use crate::epoch::Epoch;
use crate::error::{Code, Error, Result};
use crate::runtime::{self, Cores};
use crate::schema::FilterKind;
use crate::stamp::Time;
use crate::store::Lsn;
use crate::syntax::SourceOptions;
use crate::txn::{Engine, system};

/// How many transactions the applier may be ahead of the disk.
const PIPELINE_DEPTH: usize = 16;

#[derive(Clone, Debug)]
pub struct ReplicaConfig {
    pub allow_batching: bool,
    pub batch_bytes: usize,
    pub allow_skip_epoch: bool,
    pub conflict_role: Role,
    pub net_timeout: Duration,
    pub relay_log_space_limit: u64,
    pub skip_start: bool,
    pub server_uuid: String,
    pub report_port: u16,
    pub rules: ApplyRules,
}

/// What SET GLOBAL can change while the applier runs.
pub struct Tuning {
    pub allow_batching: AtomicBool,
    pub batch_bytes: AtomicUsize,
    pub allow_skip_epoch: AtomicBool,
    pub conflicts: Mutex<Monitor>,
    /// `sql_replica_skip_counter`.
    pub events_to_skip: AtomicU64,
    /// Read when the applier starts.
    pub rules: Mutex<ApplyRules>,
}

impl Default for Tuning {
    fn default() -> Self {
        let (allow_skip_epoch, conflicts, events_to_skip, rules) = Default::default();
        Self {
            allow_batching: true.into(),
            batch_bytes: (2 << 20).into(),
            allow_skip_epoch,
            conflicts,
            events_to_skip,
            rules,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Threads {
    pub receiver: bool,
    pub applier: bool,
}

impl Threads {
    pub const BOTH: Self = Self { receiver: true, applier: true };
}

/// A task that is asked to stop, and says when it has.
struct Task {
    stop: watch::Sender<bool>,
    done: oneshot::Receiver<()>,
}

#[derive(Clone)]
struct Stop(watch::Receiver<bool>);

impl Stop {
    async fn requested(&self) {
        let _ = self.0.clone().wait_for(|&stop| stop).await;
    }
}

impl Task {
    fn start<F>(cores: &Cores, core: usize, make: impl FnOnce(Stop) -> F + Send + 'static) -> Option<Self>
    where
        F: Future<Output = ()> + 'static,
    {
        let (stop, stopped) = watch::channel(false);
        Some(Self { stop, done: cores.spawn(core, move || make(Stop(stopped))) })
    }

    async fn stop(task: &mut Option<Self>) {
        if let Some(running) = task {
            running.stop.send_replace(true);
            let _ = (&mut running.done).await;
            *task = None;
        }
    }
}

#[derive(Default)]
struct Tasks {
    receiver: Option<Task>,
    applier: Option<Task>,
}

pub struct Replica {
    pub tuning: Arc<Tuning>,
    /// The id under which it registers with a source.
    pub(super) server_id: u32,
    pub(super) config: ReplicaConfig,
    pub(super) settings: Mutex<Option<Settings>>,
    pub(super) progress: Mutex<ReplicaStatus>,
    /// Those to start if this node takes over.
    pub(super) handed_threads: Mutex<Threads>,
    /// The applier was started with UNTIL.
    pub(super) is_bounded: AtomicBool,
    pub(super) progressed: Notify,
    pub(super) relay: Relay,
    pub(super) engine: Arc<Engine>,
    pub(super) cores: Cores,
    pub(super) folder: PathBuf,
    /// Held throughout each administration statement.
    tasks: tokio::sync::Mutex<Tasks>,
}

fn unsaved(error: io::Error) -> Error {
    Error::new(Code::STORAGE, format!("Cannot save the replica's settings: {error}"))
}

impl Replica {
    /// Fails if `open` would find damage. Changes nothing.
    pub fn verify(folder: &Path) -> io::Result<()> {
        Settings::load(folder).map(drop)
    }

    /// Goes on where the data stands. The threads are not started.
    pub fn open(
        engine: Arc<Engine>,
        cores: Cores,
        folder: PathBuf,
        server_id: u32,
        config: ReplicaConfig,
    ) -> io::Result<Arc<Self>> {
        let tuning = Tuning {
            allow_batching: config.allow_batching.into(),
            batch_bytes: config.batch_bytes.into(),
            allow_skip_epoch: config.allow_skip_epoch.into(),
            rules: config.rules.clone().into(),
            ..Tuning::default()
        };
        tuning.conflicts.lock().role = config.conflict_role;
        let settings = Settings::load(&folder)?;
        engine.set_source(settings.is_some(), false);
        let replica = Arc::new(Self {
            tuning: Arc::new(tuning),
            server_id,
            settings: settings.clone().into(),
            progress: Mutex::default(),
            handed_threads: Threads::BOTH.into(),
            is_bounded: false.into(),
            progressed: Notify::new(),
            relay: Relay::new(&folder, config.relay_log_space_limit)?,
            config,
            engine,
            cores,
            folder,
            tasks: Default::default(),
        });
        settings.into_iter().for_each(|settings| replica.resume(settings));
        Ok(replica)
    }

    pub(super) fn resume(&self, settings: Settings) {
        // A missing status row is reported by START REPLICA.
        let applied = Ledger::load(&self.engine, settings.channel).place().unwrap_or_default();
        self.move_to(settings.resume_from(applied));
    }

    fn move_to(&self, place: Place) {
        let position = place.position.clone();
        self.relay.clear(place);
        self.report(|status| {
            *status = ReplicaStatus { received: position.clone(), applied: position, ..Default::default() }
        });
    }

    /// Waits for the threads that have stopped by themselves. Fails if one is running.
    async fn expect_stopped(&self, tasks: &mut Tasks) -> Result<()> {
        let status = self.progress.lock().clone();
        if status.applier_running || status.receiver != ReceiverState::Stopped {
            let message = "This operation cannot be performed with running replication threads; run STOP REPLICA first";
            return Err(Error::new(Code::REPLICA_MUST_STOP, message));
        }
        Task::stop(&mut tasks.receiver).await;
        Task::stop(&mut tasks.applier).await;
        Ok(())
    }

    pub async fn change_source(&self, change: SourceOptions) -> Result<()> {
        let mut tasks = self.tasks.lock().await;
        self.expect_stopped(&mut tasks).await?;
        let known = self.settings.lock().clone();
        let (is_first, mut settings) = (known.is_none(), known.unwrap_or_else(Settings::new));
        let source = (settings.host.clone(), settings.port);
        let moves = settings.change(change, &self.progress.lock().applied);
        settings.save(&self.folder).map_err(unsaved)?;
        self.engine.set_source(true, source != (settings.host.clone(), settings.port));
        if moves || is_first {
            self.move_to(Place::given(settings.start.clone()));
        }
        *self.settings.lock() = Some(settings);
        Ok(())
    }

    /// Forgets the position and all that was applied; with `all`, the source too.
    pub async fn reset(&self, all: bool) -> Result<()> {
        self.forget(all, system::delete_all(&self.engine, &[system::APPLY_STATUS, system::SOURCES])).await
    }

    /// As `reset` with `all`, but `mysql.ndb_apply_status` still says how far the data had come.
    pub async fn forget_source(&self) -> Result<()> {
        self.forget(true, super::origins::forget_all(&self.engine)).await
    }

    async fn forget(&self, all: bool, clear_ledger: impl Future<Output = Result<()>>) -> Result<()> {
        let mut tasks = self.tasks.lock().await;
        self.expect_stopped(&mut tasks).await?;
        let mut settings = self.settings.lock().clone();
        if let Some(settings) = &mut settings {
            settings.restart_at(Settings::oldest());
            if all { Settings::remove(&self.folder) } else { settings.save(&self.folder) }.map_err(unsaved)?;
        }
        *self.settings.lock() = settings.filter(|_| !all);
        self.move_to(Place::given(Settings::oldest()));
        self.tuning.conflicts.lock().max_replicated_epoch = None;
        if all {
            self.engine.set_source(false, true);
            self.engine.drop_tombstones(Time::MAX).await;
        }
        clear_ledger.await
    }

    pub async fn start(self: &Arc<Self>, threads: Threads) -> Result<()> {
        self.start_threads(threads, None).await
    }

    /// Starts both threads. The applier stops without an error once it has the source's `epoch`, or a later one.
    pub async fn start_until(self: &Arc<Self>, epoch: Epoch) -> Result<()> {
        self.stop(Threads { receiver: false, applier: true }).await;
        self.start_threads(Threads::BOTH, Some(epoch)).await
    }

    async fn start_threads(self: &Arc<Self>, threads: Threads, until: Option<Epoch>) -> Result<()> {
        let mut tasks = self.tasks.lock().await;
        let settings = self.settings.lock().clone().filter(|settings| !settings.host.is_empty()).ok_or_else(|| {
            let message = "The server is not configured as replica; fix with CHANGE REPLICATION SOURCE TO";
            Error::new(Code::NOT_A_REPLICA, message)
        })?;
        Ledger::load(&self.engine, settings.channel).place()?;

        if threads.applier && !self.progress.lock().applier_running {
            Task::stop(&mut tasks.applier).await;
            self.is_bounded.store(until.is_some(), Relaxed);
            self.report(|status| (status.applier_running, status.applier_error) = (true, None));
            let (replica, settings) = (self.clone(), settings.clone());
            tasks.applier =
                Task::start(&self.cores, self.cores.count() - 1, move |stop| replica.apply(settings, until, stop));
        }
        if threads.receiver && self.progress.lock().receiver == ReceiverState::Stopped {
            Task::stop(&mut tasks.receiver).await;
            self.report(|status| (status.receiver, status.receiver_error) = (ReceiverState::Connecting, None));
            let replica = self.clone();
            tasks.receiver = Task::start(&self.cores, 0, |stop| async move {
                tokio::select! {
                    biased;
                    () = stop.requested() => replica.report(|status| status.receiver = ReceiverState::Stopped),
                    () = replica.receive(&settings) => {}
                }
            });
        }
        Ok(())
    }

    pub fn change_role(&self, role: Role) -> Result<()> {
        let status = self.progress.lock();
        self.tuning.conflicts.lock().change_role(role, status.applier_running)
    }

    /// Replaces the rules of each kind that is named.
    pub async fn change_filters(&self, changes: &[(FilterKind, Vec<String>)]) -> Result<()> {
        let _tasks = self.tasks.lock().await;
        if self.progress.lock().applier_running {
            let message = "This operation cannot be performed with a running replica sql thread; run STOP REPLICA SQL_THREAD first";
            return Err(Error::new(Code::APPLIER_MUST_STOP, message));
        }
        let mut filters = self.tuning.rules.lock().filters.clone();
        for (kind, rules) in changes {
            filters.clear(*kind);
            rules.iter().try_for_each(|rule| filters.add(*kind, rule))?;
        }
        self.tuning.rules.lock().filters = filters;
        Ok(())
    }

    /// The applier finishes the transaction that it is in, or rolls it back if that has to wait for a lock.
    pub async fn stop(&self, threads: Threads) {
        let mut tasks = self.tasks.lock().await;
        if threads.receiver {
            Task::stop(&mut tasks.receiver).await;
        }
        if threads.applier {
            Task::stop(&mut tasks.applier).await;
        }
    }

    /// Without it a restart only asks for an earlier file, so a failure stops nothing.
    fn save_rotation(&self, rotation: Option<Rotation>) {
        let Some(mut settings) = self.settings.lock().clone() else { return };
        settings.rotation = rotation;
        if let Err(error) = settings.save(&self.folder) {
            tracing::warn!(%error, "cannot save the source's move to a new file");
        }
        *self.settings.lock() = Some(settings);
    }

    /// The applier's thread. It goes on to the next transaction while the last is still on its way to disk.
    async fn apply(self: Arc<Self>, settings: Settings, until: Option<Epoch>, stop: Stop) {
        let (commits, mut pending) = runtime::ring::<(Lsn, (u32, Position), usize, Option<Rotation>)>(PIPELINE_DEPTH);
        let publish = async {
            while let Some((lsn, (server_id, end), transactions, rotation)) = pending.pop().await {
                self.engine.make_durable(lsn).await;
                if rotation.is_some() && self.progress.lock().applied.file != end.file {
                    self.save_rotation(rotation);
                }
                self.report(|status| {
                    (status.applied_server_id, status.applied) = (server_id, end);
                    status.groups_applied += transactions as u64;
                });
            }
        };
        let apply = async {
            let commits = commits;
            let mut applier = Applier::new(
                self.engine.clone(),
                &self.cores,
                settings.channel,
                &settings.ignored_ids,
                self.tuning.clone(),
            );
            // As in MySQL, the counter takes effect at a start.
            let mut to_skip = self.tuning.events_to_skip.load(Relaxed);
            loop {
                if until.is_some_and(|epoch| applier.last_epoch() >= Some(epoch)) {
                    return Ok(());
                }
                let group = tokio::select! {
                    biased;
                    () = stop.requested() => return Ok(()),
                    group = self.relay.front() => group?,
                };
                self.progress.lock().news.begin(&group);
                let (transactions, stopped) = (group.transactions(), async || stop.requested().await);
                let applied = match to_skip {
                    0 => Some(applier.apply(&group, stopped).await),
                    _ if transactions > 1 => None,
                    _ => Some(applier.skip(&group, stopped).await),
                };
                // Taken one by one, those before the transaction that fails are applied, and it is named.
                let is_final = |error: &Error| transactions <= 1 || error.code() == Code::INTERRUPTED;
                let Some(applied) = applied.filter(|applied| applied.as_ref().err().is_none_or(is_final)) else {
                    self.relay.split_front();
                    continue;
                };
                let lsn = applied.map_err(|error| {
                    let place = format!("in the transaction at position {} of '{}'", group.start, group.end.file);
                    Error::new(error.code(), format!("{}; {place}", error.message()))
                })?;
                if to_skip > 0 && transactions > 0 {
                    tracing::warn!(group.start, group.end.file, "sql_replica_skip_counter skips a transaction");
                    let counts = |header: &Header| !kind::is_gtid(header.kind) && header.kind != kind::IGNORABLE;
                    let events = group.events.iter().flat_map(|event| Header::decode(event)).filter(counts).count();
                    to_skip = to_skip.saturating_sub(events as u64);
                    self.tuning.events_to_skip.store(to_skip, Relaxed);
                }
                self.relay.pop();
                let (server_id, end) = (group.source_id, group.end.clone());
                let rotation =
                    (transactions == 0).then(|| Rotation { after: applier.position(), to: end.clone(), server_id });
                commits.push((lsn, (server_id, end), transactions, rotation)).await;
                runtime::yield_now().await;
            }
        };
        let (result, ()): (Result<()>, ()) = tokio::join!(apply, publish);
        let error = result.err().filter(|error| error.code() != Code::INTERRUPTED);
        error.as_ref().inspect(|error| tracing::error!(error = error.message(), "the applier stops"));
        self.report(|status| {
            (status.applier_running, status.applier_error) = (false, error.map(|error| (error, SystemTime::now())));
        });
    }
}
