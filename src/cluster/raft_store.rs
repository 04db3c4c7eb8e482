//! Raft's vote, log and snapshot, in one small file that is replaced whole; and its state machine, the view.

use std::cell::RefCell;
use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, IOFlushed, LogState, RaftLogStorage, RaftStateMachine};
use openraft::type_config::alias::{EntryOf, LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf, VoteOf};
use openraft::{EntryPayload, RaftLogReader, RaftSnapshotBuilder};
use serde::{Deserialize, Serialize};

use super::agreement::Types;
use super::{Cluster, ClusterConfig, NodeId, Role, View};
use crate::recovery::{self, Membership};
use crate::runtime::{self, Instant};

const FILE: &str = "cluster.json";
const FORMAT: u32 = 1;
/// One after the other, on all nodes, from a vote to the first word of the leader that it makes.
const SAVES_PER_ELECTION: u32 = 4;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Stored {
    node_id: NodeId,
    shape: String,
    vote: Option<VoteOf<Types>>,
    purged: Option<LogIdOf<Types>>,
    log: Vec<EntryOf<Types>>,
    snapshot: Applied,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Applied {
    meta: SnapshotMetaOf<Types>,
    view: View,
}

impl Applied {
    fn snapshot(&self) -> SnapshotOf<Types, View> {
        SnapshotOf::<Types, View> { meta: self.meta.clone(), snapshot: self.view.clone() }
    }
}

/// What a data node's folder is to be read by, as far as it knows by itself.
pub fn stored_membership(folder: &Path) -> io::Result<Membership> {
    let Stored { node_id, shape, log, snapshot, .. } =
        runtime::load_checked(&folder.join(FILE), FORMAT)?.unwrap_or_default();
    let mut view = snapshot.view;
    for entry in log {
        if let EntryPayload::Normal(proposed) = entry.payload {
            view.take(proposed);
        }
    }
    if view.founding.is_none()
        || !shape.split(',').any(|node| node == format!("{node_id}/data"))
        || !recovery::has_data(folder)?
    {
        return Err(runtime::about(folder)(io::Error::other("this is no folder of a cluster's data node with data")));
    }
    Ok(view.membership(Role::Data, u64::MAX))
}

#[derive(Clone)]
pub(super) struct Store(Rc<Inner>);

struct Inner {
    cluster: Arc<Cluster>,
    stored: RefCell<Stored>,
    applied: RefCell<Applied>,
    /// Held while it saves. Says until when the last save counts as recent.
    saving: tokio::sync::Mutex<Instant>,
}

impl Store {
    pub fn load(config: &ClusterConfig) -> io::Result<Stored> {
        let (path, node_id, shape) = (config.folder.join(FILE), config.node_id, config.layout.shape());
        let stored = runtime::load_checked(&path, FORMAT)?;
        let stored = stored.unwrap_or_else(|| Stored { node_id, shape: shape.clone(), ..Stored::default() });
        if (stored.node_id, &stored.shape) != (node_id, &shape) {
            return Err(runtime::about(&path)(io::Error::other(format!(
                "this folder is that of node {} among {}, not of node {node_id} among {shape}; \
                 to change a cluster's nodes, restore its backup into a new one",
                stored.node_id, stored.shape
            ))));
        }
        Ok(stored)
    }

    pub fn new(cluster: Arc<Cluster>, stored: Stored) -> Self {
        cluster.learn(stored.snapshot.view.clone());
        let applied = stored.snapshot.clone().into();
        Self(Rc::new(Inner { cluster, stored: stored.into(), applied, saving: Instant::now().into() }))
    }

    /// Whether it has no entry but the first, which every node writes by itself.
    pub fn is_blank(&self) -> bool {
        let stored = self.0.stored.borrow();
        stored.log.len() <= 1 && stored.snapshot.meta.last_log_id.is_none()
    }

    /// Whether it saves, or did so recently that others with disks like its own may still be busy with the same.
    pub fn has_just_saved(&self) -> bool {
        self.0.saving.try_lock().map_or(true, |recent_until| Instant::now() < *recent_until)
    }

    async fn change(&self, change: impl FnOnce(&mut Stored)) -> io::Result<()> {
        change(&mut self.0.stored.borrow_mut());
        let (mut recent_until, config) = (self.0.saving.lock().await, &self.0.cluster.config);
        loop {
            let began = Instant::now();
            let (path, stored) = (config.folder.join(FILE), self.0.stored.borrow().clone());
            match runtime::off_core(move || runtime::save_checked(&path, FORMAT, &stored)).await {
                Ok(()) => {
                    *recent_until = began + (1 + SAVES_PER_ELECTION) * began.elapsed().min(config.timeout);
                    return Ok(());
                }
                // The other nodes can agree without this one meanwhile.
                Err(error) if runtime::is_disk_full(&error) => runtime::sleep(config.timeout).await,
                Err(error) => runtime::halt("cluster's agreements", error),
            }
        }
    }
}

impl RaftLogReader<Types> for Store {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<EntryOf<Types>>> {
        Ok(self.0.stored.borrow().log.iter().filter(|entry| range.contains(&entry.log_id.index())).cloned().collect())
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        Ok(self.0.stored.borrow().vote)
    }
}

impl RaftLogStorage<Types> for Store {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let Stored { purged, ref log, .. } = *self.0.stored.borrow();
        Ok(LogState { last_purged_log_id: purged, last_log_id: log.last().map(|entry| entry.log_id).or(purged) })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        self.change(|stored| stored.vote = Some(*vote)).await
    }

    async fn append<I: IntoIterator<Item = EntryOf<Types>>>(
        &mut self,
        entries: I,
        flushed: IOFlushed<Types>,
    ) -> io::Result<()> {
        self.change(|stored| stored.log.extend(entries)).await?;
        flushed.io_completed(Ok(()));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<Types>>) -> io::Result<()> {
        self.change(|stored| stored.log.retain(|entry| last.is_some_and(|last| entry.log_id.index() <= last.index())))
            .await
    }

    async fn purge(&mut self, last: LogIdOf<Types>) -> io::Result<()> {
        let purge = |stored: &mut Stored| {
            stored.log.retain(|entry| entry.log_id.index() > last.index());
            stored.purged = Some(last);
        };
        self.change(purge).await
    }
}

impl RaftStateMachine<Types> for Store {
    type SnapshotData = View;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        let meta = self.0.applied.borrow().meta.clone();
        Ok((meta.last_log_id, meta.last_membership))
    }

    async fn apply<S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin>(
        &mut self,
        mut entries: S,
    ) -> io::Result<()> {
        while let Some((entry, responder)) = entries.try_next().await? {
            let Applied { meta, view } = &mut *self.0.applied.borrow_mut();
            meta.last_log_id = Some(entry.log_id);
            match entry.payload {
                EntryPayload::Normal(proposed) => view.take(proposed),
                EntryPayload::Membership(voters) => {
                    meta.last_membership = StoredMembershipOf::<Types>::new(meta.last_log_id, voters)
                }
                EntryPayload::Blank => {}
            }
            self.0.cluster.learn(view.clone());
            responder.into_iter().for_each(|responder| responder.send(view.clone()));
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMetaOf<Types>, view: View) -> io::Result<()> {
        self.0.cluster.learn(view.clone());
        self.0.applied.replace(Applied { meta: meta.clone(), view });
        self.build_snapshot().await.map(drop)
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, View>>> {
        let applied = &self.0.stored.borrow().snapshot;
        Ok(applied.meta.last_log_id.map(|_| applied.snapshot()))
    }
}

impl RaftSnapshotBuilder<Types> for Store {
    type SnapshotData = View;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, View>> {
        let applied = self.0.applied.borrow().clone();
        let snapshot = applied.snapshot();
        self.change(|stored| stored.snapshot = applied).await.map(|()| snapshot)
    }
}
