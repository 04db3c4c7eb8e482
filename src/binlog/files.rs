//! The binlog as its readers see it: a list of files, and an end that only ever covers synced bytes.

use std::cmp::Ordering;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use hashbrown::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::dump::Presence;
use super::list::FileList;
use super::writer::Writer;
use super::{Backlog, Identity, Retention, Tail};
use crate::epoch::Epoch;
use crate::runtime::{self, Segment};
use crate::suma::Subscription;
use crate::txn::Engine;

#[derive(Clone)]
pub struct BinlogConfig {
    pub folder: PathBuf,
    pub base_name: String,
    pub max_file_bytes: u64,
    pub retention: Retention,
    pub identity: Identity,
}

impl BinlogConfig {
    pub(super) fn name(&self, number: u64) -> String {
        format!("{}.{number:06}", self.base_name)
    }

    /// The number of one of this binlog's files.
    pub(super) fn number(&self, name: &str) -> Option<u64> {
        split_name(name).map(|(_, number)| number).filter(|&number| self.name(number) == name)
    }

    pub(super) fn path(&self, number: u64) -> PathBuf {
        self.folder.join(self.name(number))
    }

    pub(super) fn side_file(&self, extension: &str) -> PathBuf {
        self.folder.join(&self.base_name).with_added_extension(extension)
    }
}

/// What SET GLOBAL can change.
pub struct BinlogTuning {
    pub max_file_bytes: AtomicU64,
    /// As in `Retention`.
    pub expire_s: AtomicU64,
    pub replica_bytes: AtomicU64,
    pub compression_level: AtomicU64,
}

/// A place in a binlog. An empty file name stands for the start of the oldest file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub file: String,
    pub offset: u64,
}

/// A file name's base and number.
pub(super) fn split_name(file: &str) -> Option<(&str, u64)> {
    file.rsplit_once('.').and_then(|(base, number)| Some((base, number.parse().ok()?)))
}

/// Positions in differently named binlogs have no order.
impl PartialOrd for Position {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        if self.file == other.file {
            return Some(self.offset.cmp(&other.offset));
        }
        match (split_name(&self.file), split_name(&other.file)) {
            (Some(own), Some(other)) if own.0 == other.0 && own.1 != other.1 => Some(own.1.cmp(&other.1)),
            (None, Some(_)) if self.file.is_empty() => Some(Ordering::Less),
            (Some(_), None) if other.file.is_empty() => Some(Ordering::Greater),
            _ => None,
        }
    }
}

/// What the writer shows to readers.
#[derive(Default)]
pub(super) struct Published {
    pub list: Mutex<FileList>,
    /// The last of the list's files. Changed and read under the list's lock.
    pub open: Mutex<Option<Arc<Segment>>>,
    /// Held while files join or leave the list, or it is saved. Readers do not wait for that.
    pub list_turn: Mutex<()>,
    /// The writer is waiting for disk space.
    pub is_full: AtomicBool,
    /// The last epoch that the writer is done with.
    pub handled: AtomicU64,
    /// The last epoch that is in the binlog, and the row changes that this process has logged.
    pub logged: Mutex<(Epoch, u64)>,
    pub changed: Notify,
}

pub struct Binlog {
    pub tuning: Arc<BinlogTuning>,
    pub(super) config: BinlogConfig,
    pub(super) published: Arc<Published>,
    /// By each replica's UUID, or else its server id.
    pub(super) dumps: Mutex<HashMap<String, Weak<Presence>>>,
    pub(super) engine: Arc<Engine>,
    /// The stored list or the index rows are behind the list in memory.
    pub(super) is_untidy: AtomicBool,
    pub(super) needs_changed: Notify,
    /// `None` once the binlog is closed.
    writer: tokio::sync::Mutex<Option<Writer>>,
}

fn or_halt(result: io::Result<()>) {
    result.unwrap_or_else(|error| runtime::halt("binlog", error))
}

impl Binlog {
    /// Brings the binlog level with the recovered data, then goes on logging on the calling core.
    /// `tail` has passed `Tail::verify`.
    pub async fn start(
        config: BinlogConfig,
        engine: Arc<Engine>,
        tail: Tail,
        backlog: Backlog,
    ) -> io::Result<Arc<Self>> {
        let (subscription, published) = (engine.suma.subscribe(), Arc::new(Published::default()));
        let tuning = Arc::new(BinlogTuning {
            max_file_bytes: config.max_file_bytes.into(),
            expire_s: config.retention.expire_s.into(),
            replica_bytes: config.retention.replica_bytes.into(),
            compression_level: 3.into(),
        });
        let writer = Writer::start(config.clone(), tuning.clone(), engine.clone(), published.clone(), tail, backlog);
        let binlog = Arc::new(Self {
            writer: Some(writer.await?).into(),
            tuning,
            config,
            published,
            dumps: Mutex::default(),
            engine,
            is_untidy: false.into(),
            needs_changed: Notify::new(),
        });
        runtime::spawn(binlog.clone().expire());
        runtime::spawn(binlog.clone().stir_idle_epochs());
        runtime::spawn(binlog.clone().run(subscription));
        Ok(binlog)
    }

    async fn run(self: Arc<Self>, mut subscription: Subscription) {
        loop {
            let changes = subscription.next().await;
            let Some(writer) = &mut *self.writer.lock().await else { return };
            or_halt(writer.follow_history(changes.epoch).await);
            or_halt(writer.log(&changes).await);
            or_halt(writer.index_if_empty(changes.epoch).await);
            subscription.acknowledge(changes.epoch);
            self.published.handled.store(changes.epoch.0, SeqCst);
            self.published.changed.notify_waiters();
        }
    }

    /// An epoch without a commit never reaches the writer. Once one has, its index row is a commit in the next.
    async fn stir_idle_epochs(self: Arc<Self>) {
        while !self.is_closed() {
            if self.engine.switches.empty_epochs.load(SeqCst) {
                let _ = self.engine.begin(Default::default()).commit_sealed(&[], None).await;
            }
            runtime::sleep(std::time::Duration::from_secs(1)).await;
        }
    }

    /// Closes the open epoch, waits until it is logged, and returns the binlog's end.
    pub async fn flush(&self) -> Position {
        let (epoch, published) = (self.engine.close_epoch().await, &self.published);
        runtime::wait_until(&published.changed, || (published.handled.load(SeqCst) >= epoch.0).then_some(())).await;
        let open = *published.list.lock().files.last().expect("a binlog has an open file");
        Position { file: self.config.name(open.number), offset: open.bytes }
    }

    /// Starts a new file, after all that is committed so far.
    pub async fn rotate(self: &Arc<Self>) {
        self.flush().await;
        // Waiting here keeps clients that give up from piling up rotations.
        drop(self.writer.lock().await);
        let binlog = self.clone();
        // A task of its own: a rotation must not stop half way because its client is gone.
        let rotation = runtime::spawn(async move {
            if let Some(writer) = &mut *binlog.writer.lock().await {
                or_halt(writer.rotate().await);
            }
        });
        let _ = rotation.await;
    }

    /// Logs all that is committed so far, and closes the open file. Later commits are logged by the next start.
    pub async fn close(&self) {
        let close = async {
            self.flush().await;
            if let Some(writer) = self.writer.lock().await.take() {
                or_halt(writer.stop().await);
            }
        };
        if self.unless_disk_full(close).await.is_err() {
            tracing::warn!("the disk is full, so the next start will complete the binlog");
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.writer.try_lock().is_ok_and(|writer| writer.is_none())
    }

    /// The last epoch that is in the binlog, and the row changes that this process has logged.
    pub fn logged(&self) -> (Epoch, u64) {
        *self.published.logged.lock()
    }

    /// Names and sizes, oldest first.
    pub fn files(&self) -> Vec<(String, u64)> {
        self.published.list.lock().files.iter().map(|file| (self.config.name(file.number), file.bytes)).collect()
    }
}
