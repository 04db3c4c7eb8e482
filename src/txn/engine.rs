//! The engine: what all of a server's transactions share.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering};

use parking_lot::Mutex;

use super::clock::Clock;
use super::redo::format::{FIRST_RECORD_AT, Header};
use super::redo::{Durability, Redo};
use super::rules::Rules;
use super::snapshot::Snapshots;
use super::sweeper::Sweeper;
use super::{Cadence, Catalog, Place};
use crate::epoch::Epoch;
use crate::runtime::{Cores, File};
use crate::schema::LogFormat;
use crate::stamp::Time;
use crate::store::{Growth, Lsn, Table};
use crate::suma::{Limits, Suma};

/// Which changes go to the binlog.
#[derive(Clone, Copy, Debug)]
pub struct LogPolicy {
    pub binlog: bool,
    pub replica_updates: bool,
    pub apply_status: bool,
    /// For tables whose rule names no `binlog_type`.
    pub format: LogFormat,
}

impl LogPolicy {
    pub const NO_BINLOG: Self =
        Self { binlog: false, replica_updates: true, apply_status: false, format: LogFormat::FULL };
}

/// The options of the binlog that are read for each epoch or statement.
#[derive(Default)]
pub struct LogSwitches {
    pub transaction_id: AtomicBool,
    pub empty_update: AtomicBool,
    pub empty_epochs: AtomicBool,
    pub origins: AtomicBool,
    pub transaction_dependency: AtomicBool,
    pub compression: AtomicBool,
    /// `binlog-do-db` and `binlog-ignore-db`. Set before the rule book.
    pub filters: Mutex<crate::schema::Filters>,
}

/// Where recovery left off.
#[derive(Clone, Copy)]
pub struct Resumption {
    /// The global checkpoint that the first epoch opens.
    pub first_gci: u32,
    pub last_loggable: Epoch,
    pub last_place: Place,
    pub clock: Time,
    pub horizon: Time,
}

#[derive(Clone, Copy)]
pub struct EngineConfig {
    pub server_id: u32,
    pub history: u128,
    pub log: LogPolicy,
    pub buffer_limits: Limits,
}

pub struct Engine {
    catalog: Mutex<Arc<Catalog>>,
    catalog_version: AtomicU64,
    /// One DDL statement at a time works out and commits its change.
    pub(super) schema_turn: tokio::sync::Mutex<()>,
    /// A `ReadOnly`.
    pub(super) read_only: AtomicU8,
    /// The id that stamps carry.
    pub server_id: u32,
    own_server_ids: Mutex<Arc<[u32]>>,
    /// Names its sequence of epochs.
    pub history: u128,
    pub log: LogPolicy,
    pub switches: LogSwitches,
    pub(super) rules: Rules,
    /// Whether a replication source is set.
    pub(super) has_source: AtomicBool,
    pub(super) horizon_rose: tokio::sync::Notify,
    pub(super) redo: Arc<Redo>,
    pub(super) clock: Clock,
    pub(super) snapshots: Snapshots,
    pub(super) sweepers: Box<[Sweeper]>,
    /// Held while the wait-for graph is searched or gains an edge.
    pub(super) wait_graph: Mutex<()>,
    pub suma: Arc<Suma>,
}

impl Engine {
    /// An engine over recovered tables.
    pub fn new(config: EngineConfig, catalog: Catalog, redo: Arc<Redo>, from: Resumption) -> Arc<Self> {
        let partitions = catalog.partitions();
        Arc::new(Self {
            catalog: Mutex::new(Arc::new(catalog)),
            catalog_version: 1.into(),
            schema_turn: Default::default(),
            read_only: 0.into(),
            server_id: config.server_id,
            own_server_ids: Mutex::new([config.server_id].into()),
            history: config.history,
            log: config.log,
            switches: LogSwitches::default(),
            rules: Rules::default(),
            has_source: false.into(),
            horizon_rose: Default::default(),
            redo,
            clock: Clock::new(from),
            snapshots: Snapshots::new(),
            sweepers: (0..partitions).map(|_| Sweeper::default()).collect(),
            wait_graph: Mutex::new(()),
            suma: Suma::new(partitions, config.buffer_limits),
        })
    }

    /// An empty engine that leaves nothing on disk and closes no epochs: for tests and benchmarks.
    pub fn temporary(partitions: usize) -> Arc<Self> {
        let redo = || -> io::Result<_> {
            let file = File::open(tempfile::NamedTempFile::new()?.path())?;
            Ok(Redo::resume(
                file,
                Header { number: 1, synced_bytes: FIRST_RECORD_AT, gci_limit: u32::MAX },
                Durability::Epoch,
            ))
        };
        let config = EngineConfig {
            server_id: 1,
            history: 1,
            log: LogPolicy::NO_BINLOG,
            buffer_limits: Limits { max_epochs: 1, max_bytes: 1 },
        };
        let from = Resumption {
            first_gci: 1,
            last_loggable: Epoch::NONE,
            last_place: Place::default(),
            clock: 0,
            horizon: Time::MAX,
        };
        Self::new(config, Catalog::new(partitions, u64::MAX), redo().expect("a temporary file"), from)
    }

    /// Starts closing epochs on the last core, and purging each partition on its own.
    pub fn start(self: &Arc<Self>, cores: &Cores, cadence: Cadence) {
        let engine = self.clone();
        cores.spawn(cores.count() - 1, move || engine.run_clock(cadence));
        let engine = self.clone();
        cores.spawn(0, move || engine.sweep_tombstones());
        for partition in 0..self.partitions() {
            let engine = self.clone();
            cores.spawn(partition, move || engine.run_sweeper(partition));
        }
    }

    /// Every id under which this history is logged, `server_id` among them.
    pub fn own_server_ids(&self) -> Arc<[u32]> {
        self.own_server_ids.lock().clone()
    }

    pub fn is_own_server(&self, id: u32) -> bool {
        self.own_server_ids.lock().contains(&id)
    }

    /// Rules name servers, so this comes before the rule book is set.
    pub fn set_own_server_ids(&self, ids: impl IntoIterator<Item = u32>) {
        let others = ids.into_iter().filter(|&id| id != self.server_id);
        *self.own_server_ids.lock() = [self.server_id].into_iter().chain(others).collect();
    }

    pub fn partitions(&self) -> usize {
        self.sweepers.len()
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.catalog.lock().clone()
    }

    /// Changes whenever the catalog does. Read it before the catalog that it is to stand for.
    #[inline]
    pub fn catalog_version(&self) -> u64 {
        self.catalog_version.load(Ordering::Acquire)
    }

    pub(super) fn install(&self, catalog: Catalog) {
        let _previous = std::mem::replace(&mut *self.catalog.lock(), Arc::new(catalog));
        self.catalog_version.fetch_add(1, Ordering::Release);
    }

    /// What rows, their old versions and their indexes take, as counted against the limit.
    pub fn memory_used(&self) -> u64 {
        self.catalog().memory().used()
    }

    /// Whether there is room for an update's old versions.
    pub fn has_spare_memory(&self) -> bool {
        self.catalog().memory().allows(Growth::Passing)
    }

    /// Whether a write that found no room may find some soon, as old versions are purged.
    pub fn may_free_memory(&self) -> bool {
        let has_old_versions = |table: &Arc<Table>| (0..table.partitions()).any(|at| table.latch(at).has_unpurged());
        self.catalog().all_tables().any(has_old_versions) || self.has_spare_memory()
    }

    /// While set, commits that need the binlog are refused with error 1021.
    pub fn set_disk_full(&self, is_full: bool) {
        self.suma.set_stuck(is_full);
    }

    /// Waits until the commit at `lsn` is durable, and so visible.
    pub async fn make_durable(&self, lsn: Lsn) {
        self.redo.make_durable(lsn).await
    }

    /// Puts everything committed so far on disk, and notes that it is there.
    pub async fn sync(&self) {
        self.redo.sync_through(self.redo.appended()).await;
        self.redo.save_header(0).await;
    }
}
