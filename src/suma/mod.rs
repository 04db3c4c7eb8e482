//! SUMA, the subscription manager: it holds each epoch's changes until every subscriber has them.
//!
//! A commit adds its [`Piece`]s to the buffers of the partitions that it touched. Once an epoch is
//! complete and on disk, its buffers are frozen and shared, without a copy, through each subscriber's
//! ring. They are kept until all have acknowledged the epoch. At the limits, commits wait.

mod changes;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use bytes::Bytes;
pub use changes::{Change, Changes};
use crossbeam::utils::CachePadded;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::epoch::{Epoch, Original};
use crate::runtime::{self, Consumer, Producer};
use crate::schema::{DdlSettings, LogFormat, TableDef, TableId, TableKind, TableSchema};
use crate::stamp::{Marks, Provenance, Stamp, Time};

/// One commit's changes to one table in one partition.
pub struct Piece {
    /// The commit's position in the redo log, which gives the commit order.
    pub lsn: u64,
    /// The commit's. Its time is also the transaction's id.
    pub stamp: Stamp,
    pub table: Arc<TableSchema>,
    pub format: LogFormat,
    /// Encoded [`Change`]s.
    pub changes: Bytes,
    /// Logged only if the epoch has something else to log. Without this, status rows would echo for ever.
    pub passive: bool,
}

/// A DDL statement as the binlog shows it. Stored in the redo log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LoggedDdl {
    pub sql: String,
    pub database: Option<String>,
    /// The server where it was issued; 0 for this one.
    pub origin: u32,
    /// Of a TRUNCATE.
    #[serde(default)]
    pub stamp: Option<Stamp>,
    #[serde(default)]
    pub settings: DdlSettings,
    #[serde(default)]
    pub survivors: Option<Survivors>,
}

/// Rows that outlive another cluster's TRUNCATE, as they were written later. A stock reader knows of no such
/// thing, so it is given them again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Survivors {
    pub id: TableId,
    pub def: TableDef,
    pub images: Vec<Vec<u8>>,
}

/// A complete epoch.
#[derive(Default)]
pub struct EpochChanges {
    pub epoch: Epoch,
    /// Each partition's buffer.
    pub partitions: Vec<Vec<Piece>>,
    pub ddl: Option<LoggedDdl>,
    /// No stamp in it is later.
    pub clock: Time,
    /// No later epoch brings a write from before this time.
    pub horizon: Time,
    /// If a restore made it.
    pub original: Option<Original>,
}

impl EpochChanges {
    /// The survivors of its TRUNCATE, as inserts that Epochline's applier skips.
    pub fn survivors(&self) -> Option<Self> {
        let (Survivors { id, def, images }, stamp) =
            self.ddl.as_ref().and_then(|ddl| ddl.survivors.as_ref().zip(ddl.stamp))?;
        let (by, mut last_stamp, mut changes) = (Provenance::LOCAL.marked(Marks::SHADOW), Stamp::PENDING, Vec::new());
        images.iter().for_each(|image| Change::Write { after: &image[..] }.encode(by, &mut last_stamp, &mut changes));
        let table = Arc::new(TableSchema::new(*id, TableKind::User, def.clone()));
        let piece = Piece { lsn: 0, stamp, table, format: LogFormat::FULL, changes: changes.into(), passive: false };
        Some(Self { partitions: vec![vec![piece]], ddl: None, ..*self })
    }

    pub fn pieces(&self) -> impl Iterator<Item = &Piece> {
        self.partitions.iter().flatten()
    }
}

fn footprint(piece: &Piece) -> usize {
    piece.changes.len() + size_of::<Piece>()
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub max_epochs: usize,
    pub max_bytes: usize,
}

pub struct Usage {
    pub epochs: usize,
    pub bytes: usize,
}

/// One partition's pieces of the epochs that are not complete: the open one, and any being closed.
type OpenBuffers = Vec<(Epoch, Vec<Piece>)>;

pub struct Suma {
    limits: Limits,
    open: Box<[CachePadded<Mutex<OpenBuffers>>]>,
    retention: Mutex<Retention>,
    buffered_bytes: AtomicUsize,
    buffered_epochs: AtomicUsize,
    is_stuck: AtomicBool,
    freed: Notify,
}

#[derive(Default)]
struct Retention {
    /// Oldest first, each with its size.
    epochs: VecDeque<(Arc<EpochChanges>, usize)>,
    subscribers: Vec<Subscriber>,
}

struct Subscriber {
    ring: Arc<Producer<Arc<EpochChanges>>>,
    acknowledged: Epoch,
}

pub struct Subscription {
    suma: Arc<Suma>,
    number: usize,
    ring: Consumer<Arc<EpochChanges>>,
}

impl Suma {
    pub fn new(partitions: usize, limits: Limits) -> Arc<Self> {
        Arc::new(Self {
            limits,
            open: (0..partitions).map(|_| CachePadded::default()).collect(),
            retention: Mutex::default(),
            buffered_bytes: 0.into(),
            buffered_epochs: 0.into(),
            is_stuck: false.into(),
            freed: Notify::new(),
        })
    }

    /// The subscriber gets every epoch that is completed from now on.
    pub fn subscribe(self: &Arc<Self>) -> Subscription {
        let (producer, ring) = runtime::ring(self.limits.max_epochs.min(1024));
        let retention = &mut *self.retention.lock();
        let acknowledged = retention.epochs.back().map_or(Epoch::NONE, |(changes, _)| changes.epoch);
        retention.subscribers.push(Subscriber { ring: Arc::new(producer), acknowledged });
        Subscription { suma: self.clone(), number: retention.subscribers.len() - 1, ring }
    }

    pub fn usage(&self) -> (Usage, Limits) {
        (Usage { epochs: self.buffered_epochs.load(SeqCst), bytes: self.buffered_bytes.load(SeqCst) }, self.limits)
    }

    pub fn has_room(&self) -> bool {
        self.buffered_bytes.load(SeqCst) < self.limits.max_bytes
            && self.buffered_epochs.load(SeqCst) < self.limits.max_epochs
    }

    /// Returns false, at once, while a subscriber is stuck. A node that `follows` waits only for its
    /// subscribers: its open epochs are bounded by the leader's, and are not completed unless it goes on.
    pub async fn wait_for_room(&self, follows: bool) -> bool {
        let may_go_on = || self.has_room() || (follows && self.buffered_epochs.load(SeqCst) == 0);
        runtime::wait_until(&self.freed, || if self.is_stuck() { Some(false) } else { may_go_on().then_some(true) })
            .await
    }

    pub fn is_stuck(&self) -> bool {
        self.is_stuck.load(SeqCst)
    }

    /// Says that a subscriber can take nothing for now, so that commits are refused rather than left waiting.
    pub fn set_stuck(&self, is_stuck: bool) {
        self.is_stuck.store(is_stuck, SeqCst);
        self.freed.notify_waiters();
    }

    pub fn add(&self, partition: usize, epoch: Epoch, piece: Piece) {
        self.buffered_bytes.fetch_add(footprint(&piece), SeqCst);
        let mut buffers = self.open[partition].lock();
        match buffers.iter_mut().find(|(buffered, _)| *buffered == epoch) {
            Some((_, pieces)) => pieces.push(piece),
            None => buffers.push((epoch, vec![piece])),
        }
    }

    /// Fills in and sends an epoch to which nothing more will be added. Epochs are completed in order.
    pub async fn complete(&self, closed: EpochChanges) {
        let epoch = closed.epoch;
        let below_limit = || (self.buffered_epochs.load(SeqCst) < self.limits.max_epochs).then_some(());
        runtime::wait_until(&self.freed, below_limit).await;

        let take = |buffers: &CachePadded<Mutex<OpenBuffers>>| {
            buffers.lock().extract_if(.., |(buffered, _)| *buffered == epoch).next().unwrap_or_default().1
        };
        let changes = Arc::new(EpochChanges { partitions: self.open.iter().map(take).collect(), ..closed });
        let bytes = changes.pieces().map(footprint).sum();
        let rings: Vec<_> = {
            let mut retention = self.retention.lock();
            self.buffered_epochs.fetch_add(1, SeqCst);
            retention.epochs.push_back((changes.clone(), bytes));
            self.free_acknowledged(&mut retention);
            retention.subscribers.iter().map(|subscriber| subscriber.ring.clone()).collect()
        };
        for ring in rings {
            ring.push(changes.clone()).await;
        }
    }

    fn free_acknowledged(&self, retention: &mut Retention) {
        let acknowledged = retention.subscribers.iter().map(|subscriber| subscriber.acknowledged).min();
        let is_free = |(changes, _): &mut (Arc<EpochChanges>, _)| acknowledged.is_none_or(|upto| changes.epoch <= upto);
        while let Some((_, bytes)) = retention.epochs.pop_front_if(is_free) {
            self.buffered_bytes.fetch_sub(bytes, SeqCst);
            self.buffered_epochs.fetch_sub(1, SeqCst);
        }
        self.freed.notify_waiters();
    }
}

impl Subscription {
    pub async fn next(&mut self) -> Arc<EpochChanges> {
        self.ring.pop().await.expect("the subscription keeps the ring's other end alive")
    }

    /// Lets go of all epochs up to this one.
    pub fn acknowledge(&self, epoch: Epoch) {
        let mut retention = self.suma.retention.lock();
        retention.subscribers[self.number].acknowledged = epoch;
        self.suma.free_acknowledged(&mut retention);
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.acknowledge(Epoch(u64::MAX));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::{Backend, block_on};
    use crate::schema::{TableDef, TableKind, TableName};
    use crate::value::Collation;

    fn piece(bytes: usize) -> Piece {
        let def = TableDef {
            name: TableName::new("d", "t"),
            collation: Collation::Binary,
            columns: Vec::new(),
            primary_key: Vec::new(),
            indexes: Vec::new(),
            first_auto_increment: 1,
            primary_options: Default::default(),
            labels: Default::default(),
        };
        let table = Arc::new(TableSchema::new(9, TableKind::User, def));
        Piece {
            lsn: 1,
            stamp: Stamp::ZERO,
            table,
            format: LogFormat::FULL,
            changes: vec![0; bytes].into(),
            passive: false,
        }
    }

    #[test]
    fn an_epoch_is_kept_until_every_subscriber_has_acknowledged_it() {
        let suma = Suma::new(2, Limits { max_epochs: 2, max_bytes: 1000 });
        let (mut quick, mut slow) = (suma.subscribe(), suma.subscribe());
        let play = async {
            suma.add(1, Epoch(2), piece(10));
            suma.add(0, Epoch(1), piece(1000));
            assert!(!suma.has_room(), "past the byte limit");
            suma.complete(EpochChanges { epoch: Epoch(1), ..Default::default() }).await;
            assert_eq!(quick.next().await.pieces().map(|piece| piece.changes.len()).collect::<Vec<_>>(), [1000]);
            quick.acknowledge(Epoch(1));
            assert!(!suma.has_room());
            assert_eq!(slow.next().await.epoch, Epoch(1));
            slow.acknowledge(Epoch(1));
            assert!(suma.has_room());

            suma.complete(EpochChanges { epoch: Epoch(2), ..Default::default() }).await;
            suma.complete(EpochChanges { epoch: Epoch(3), ..Default::default() }).await;
            quick.acknowledge(Epoch(3));
            assert!(!suma.has_room(), "at the epoch limit");
            assert_eq!(slow.next().await.epoch, Epoch(2));
            drop(slow);
            assert!(suma.has_room());
        };
        block_on(Backend::Epoll, play).unwrap();
    }
}
