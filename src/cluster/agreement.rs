//! openraft, which puts proposed views in one order. Its leader may be any node, and need not be the cluster's.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use openraft::async_runtime::watch::WatchReceiver;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{RPCOption, RaftNetworkFactory, RaftNetworkV2};
use openraft::raft::{AppendEntriesRequest, AppendError, AppendResult, SnapshotResponse, VoteRequest, VoteResponse};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, VoteOf};
use openraft::{AnyError, Config, EmptyNode, Raft, SnapshotPolicy};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::calls::{Call, Caller, to_json};
use super::raft_store::{Store, Stored};
use super::{Cluster, NodeId, Role, View};
use crate::error::{Code, Error, Result};
use crate::runtime;

/// The whole log is one small file, so it is kept short.
const ENTRIES_PER_SNAPSHOT: u64 = 8;

openraft::declare_raft_types!(
    pub(super) Types: D = View, R = View, NodeId = NodeId, Node = EmptyNode, AsyncRuntime = super::raft_runtime::Runtime
);

#[derive(Serialize, Deserialize)]
pub(super) enum RaftCall {
    Append(AppendEntriesRequest<Types>),
    Vote {
        request: VoteRequest<Types>,
        is_trial: bool,
    },
    Snapshot {
        vote: VoteOf<Types>,
        meta: SnapshotMetaOf<Types>,
        view: View,
    },
    /// One that `may_pass` is passed on to Raft's leader, which its sender may be unable to reach.
    Propose {
        view: View,
        may_pass: bool,
    },
}

/// `AppendResult`, which has no serde form.
#[derive(Serialize, Deserialize)]
enum Appended {
    Through(Option<LogIdOf<Types>>),
    Conflict(LogIdOf<Types>),
    HigherVote(VoteOf<Types>),
}

pub(super) struct Agreement {
    pub cluster: Arc<Cluster>,
    raft: Raft<Types, Store>,
    store: Store,
}

fn failed(error: impl ToString) -> Error {
    Error::new(Code::NODE_FAILURE, error.to_string())
}

impl Agreement {
    pub async fn start(cluster: Arc<Cluster>, stored: Stored) -> io::Result<Self> {
        let (id, nodes) = (cluster.config.node_id, &cluster.config.layout.0);
        // Nodes stand for election in a fixed order, so that no vote is split. Arbiters go first: their death
        // stops no commit, so a data node's death then needs no election.
        let mut order: Vec<_> = nodes.iter().map(|(&id, node)| (node.role != Role::Arbiter, id)).collect();
        order.sort_unstable();
        let rank = order.iter().position(|&(_, other)| other == id).unwrap_or(0) as u64;
        let beat_ms = cluster.config.beat().as_millis() as u64;
        let election_ms = 3 * beat_ms + 3 * beat_ms * rank / (2 * nodes.len() as u64);
        let config = Config {
            heartbeat_interval: beat_ms,
            election_timeout_min: election_ms,
            election_timeout_max: election_ms + 1,
            install_snapshot_timeout: 8 * beat_ms,
            snapshot_policy: SnapshotPolicy::LogsSinceLast(ENTRIES_PER_SNAPSHOT),
            max_in_snapshot_log_to_keep: ENTRIES_PER_SNAPSHOT / 2,
            enable_pre_vote: Some(true),
            // A node may come back with an empty disk.
            allow_log_reversion: Some(true),
            ..Config::default()
        };
        let (config, store) = (config.validate().map_err(io::Error::other)?, Store::new(cluster.clone(), stored));
        let raft = Raft::new(
            id,
            Arc::new(config),
            Network { cluster: cluster.clone(), store: store.clone() },
            store.clone(),
            store.clone(),
        )
        .await;
        let raft = raft.map_err(io::Error::other)?;
        let mut metrics = raft.metrics();
        runtime::spawn(async move {
            if let Ok(Err(fatal)) = metrics.wait_until(|it| it.running_state.is_err()).await.map(|it| it.running_state)
            {
                runtime::halt("cluster's agreements", io::Error::other(fatal));
            }
        });
        if !raft.is_initialized().await.map_err(io::Error::other)? {
            // Every node writes the same first entry, so it does not matter which does.
            let voters: BTreeMap<_, _> = nodes.keys().map(|&id| (id, EmptyNode::default())).collect();
            raft.initialize(voters).await.map_err(io::Error::other)?;
        }
        Ok(Self { cluster, raft, store })
    }

    /// Returns the view after the proposal. `None` leaves open whether it was taken, or will be.
    pub async fn propose(&self, view: &View) -> Option<View> {
        self.pass_on(view, true).await
    }

    async fn pass_on(&self, view: &View, may_detour: bool) -> Option<View> {
        let (leader, config) = (self.raft.current_leader().await, &self.cluster.config);
        if leader == Some(config.node_id) {
            let written = runtime::timeout(config.timeout, self.raft.client_write(view.clone())).await;
            return Some(written.ok()?.ok()?.data);
        }
        let is_near = |id: &NodeId| self.cluster.state.lock().has_heard(*id, 3 * config.beat());
        let detour = || config.layout.0.keys().copied().find(is_near).filter(|_| may_detour);
        let peer = leader.filter(is_near).or_else(detour)?;
        let call = RaftCall::Propose { view: view.clone(), may_pass: may_detour };
        Caller::new(&self.cluster, peer, config.timeout).call(&Call::Raft(call.into())).await.ok()?
    }

    pub async fn answer(&self, call: RaftCall) -> Result<Vec<u8>> {
        Ok(match call {
            RaftCall::Append(request) => to_json(&match self.raft.append_entries(request).await.map_err(failed)? {
                Ok(last) => Appended::Through(last),
                Err(AppendError::Conflict { log_id, .. }) => Appended::Conflict(log_id),
                Err(AppendError::HigherVote(vote)) => Appended::HigherVote(vote),
            }),
            // This node may have had a disk before, and helped to agree on what the candidate lacks.
            RaftCall::Vote { request, .. }
                if self.store.is_blank() && request.last_log_id.is_some_and(|id| id.index() > 1) =>
            {
                return Err(failed("a node that has agreed on nothing does not vote in a cluster that has"));
            }
            RaftCall::Vote { request, is_trial: true } => to_json(&self.raft.pre_vote(request).await.map_err(failed)?),
            RaftCall::Vote { request, is_trial: false } => to_json(&self.raft.vote(request).await.map_err(failed)?),
            RaftCall::Snapshot { vote, meta, view } => {
                let snapshot = SnapshotOf::<Types, View> { meta, snapshot: view };
                to_json(&self.raft.install_full_snapshot(vote, snapshot).await.map_err(failed)?)
            }
            RaftCall::Propose { view, may_pass } => {
                let leads = self.raft.current_leader().await == Some(self.cluster.config.node_id);
                to_json(&if leads || may_pass { self.pass_on(&view, false).await } else { None })
            }
        })
    }
}

struct Network {
    cluster: Arc<Cluster>,
    store: Store,
}

struct Peer {
    caller: Caller,
    store: Store,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Peer;

    async fn new_client(&mut self, target: NodeId, _: &EmptyNode) -> Peer {
        // An answer may have to wait for several syncs of a slow disk.
        Peer { caller: Caller::new(&self.cluster, target, self.cluster.patience()), store: self.store.clone() }
    }
}

fn unreachable(error: Error) -> Unreachable<Types> {
    Unreachable::new(&AnyError::new(&error))
}

impl Peer {
    async fn ask<T: DeserializeOwned>(&mut self, call: RaftCall) -> Result<T, Unreachable<Types>> {
        self.caller.call(&Call::Raft(call.into())).await.map_err(unreachable)
    }
}

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = View;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        Ok(match self.ask(RaftCall::Append(request)).await? {
            Appended::Through(last) => Ok(last),
            Appended::Conflict(log_id) => Err(AppendError::Conflict { log_id, hint: None }),
            Appended::HigherVote(vote) => Err(AppendError::HigherVote(vote)),
        })
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Ok(self.ask(RaftCall::Vote { request, is_trial: false }).await?)
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        // Where a vote takes longer to save than an election lasts, each election would cut short the one before.
        if self.store.has_just_saved() {
            return Err(unreachable(failed("the last election may not be over")).into());
        }
        Ok(self.ask(RaftCall::Vote { request, is_trial: true }).await?)
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: SnapshotOf<Types, View>,
        _: impl Future<Output = ReplicationClosed> + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        Ok(self.ask(RaftCall::Snapshot { vote, meta: snapshot.meta, view: snapshot.snapshot }).await?)
    }
}
