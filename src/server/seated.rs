//! A server as a node of a cluster: its options, and its life from following to leading.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;

use super::{DataFolder, Metrics, Node, Phase, Settings, Shared, client_watch, listener};
use crate::cluster::{Cluster, ClusterConfig, Layout, NodeId, Role, SECRET_VARIABLE, Secret};
use crate::mysql;
use crate::runtime::{self, Backend, Cores, TcpListener};
use crate::sql::{self, Sharing};

/// What the channel changes by itself, such as the source's file, is shared this often.
const SHARING_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, Default, PartialEq)]
pub struct ClusterOptions {
    pub node_id: Option<NodeId>,
    pub layout: Option<Layout>,
    pub replicas: usize,
    pub uses_tls: bool,
    pub timeout_ms: u64,
    pub kept_redo_bytes: u64,
    pub salvages: bool,
}

impl ClusterOptions {
    pub(super) fn check(&self) -> Result<(), String> {
        let (id, layout) = match (self.node_id, &self.layout) {
            (None, None) => return Ok(()),
            _ if self.salvages => {
                return Err("--salvage opens a folder alone: leave out --node-id and --cluster".into());
            }
            (Some(id), Some(layout)) => (id, layout),
            _ => return Err("--node-id and --cluster go together".into()),
        };
        let (data_nodes, replicas) = (layout.data_nodes().count(), self.replicas);
        if !layout.0.contains_key(&id) {
            return Err(format!("--cluster has no node {id}"));
        }
        if data_nodes != replicas {
            return Err(format!(
                "--cluster has {data_nodes} data nodes and --no-of-replicas is {replicas}. They must be equal: \
                 every data node holds all rows, as more than one node group is not supported yet"
            ));
        }
        Ok(())
    }

    /// `None` for a lone server.
    pub fn role(&self) -> Option<Role> {
        Some(self.layout.as_ref()?.0[&self.node_id?].role)
    }
}

/// What a node needs before it touches its folder.
pub(super) struct Reservation {
    node_id: NodeId,
    layout: Layout,
    secret: Secret,
    socket: std::net::TcpListener,
}

impl Reservation {
    /// `None` for a lone server. A node listens on its address in `--cluster`, or on all if `--bind-address` says so.
    pub fn new(settings: &Settings) -> io::Result<Option<Self>> {
        let Some((node_id, layout)) = settings.cluster.node_id.zip(settings.cluster.layout.clone()) else {
            return Ok(None);
        };
        let secret = Secret::new(std::env::var_os(SECRET_VARIABLE).unwrap_or_default().as_encoded_bytes())?;
        let (own, clients) = (&layout.0[&node_id], settings.address().ip());
        let address = || match clients.is_unspecified() {
            true => Ok(SocketAddr::new(clients, own.port)),
            false => (own.host.as_str(), own.port).to_socket_addrs()?.next().ok_or(io::ErrorKind::NotFound.into()),
        };
        let socket = address().and_then(TcpListener::bind).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot listen on {own}: {error}; check --cluster and --node-id"))
        })?;
        if layout.0.len() == 2 {
            tracing::warn!("two nodes stop when either fails, as one is no majority; add an arbiter");
        }
        Ok(Some(Self { node_id, layout, secret, socket }))
    }

    /// Returns once the cluster has admitted this node, and the folder holds data to start from.
    pub fn take(
        self,
        settings: &Settings,
        folder: &mut DataFolder,
        cores: &Cores,
        metrics: &Metrics,
    ) -> io::Result<Arc<Cluster>> {
        let (Self { node_id, layout, secret, socket }, options) = (self, &settings.cluster);
        let config = ClusterConfig {
            node_id,
            layout,
            secret,
            uses_tls: options.uses_tls,
            timeout: Duration::from_millis(options.timeout_ms),
            kept_redo_bytes: options.kept_redo_bytes,
            folder: folder.path.clone(),
            folder_id: folder.identity.server_uuid,
            history: folder.identity.history,
            server_id: settings.server_id(),
        };
        metrics.enter(Phase::WaitingForCluster);
        let (thread, (arrived, arrivals)) = (Cores::unpinned("cluster")?, mpsc::channel(64));
        let kept = thread.clone();
        let listening = thread.spawn(0, move || async move {
            let listener = TcpListener::from_std(socket)?;
            runtime::spawn(async move {
                // The thread would end with its last handle.
                let _kept = kept;
                while arrived.send(listener::next(&listener).await.0).await.is_ok() {}
            });
            io::Result::Ok(())
        });
        runtime::block_on(Backend::Epoll, async {
            listening.await.map_err(io::Error::other)??;
            let cluster = Cluster::start(config, (&thread, cores), arrivals).await?;
            cluster.admit(|founding| folder.enter_cluster(founding.history)).await?;
            metrics.enter(Phase::Recovering);
            Ok(cluster)
        })?
    }

    /// An arbiter's whole life.
    pub fn arbitrate(self, settings: &Settings) -> io::Result<()> {
        let metrics = Metrics::start(settings.reporting.metrics_address)?;
        let mut folder = DataFolder::open(&settings.datadir, None)?;
        self.take(settings, &mut folder, &Cores::unpinned("spare")?, &metrics)?;
        metrics.enter(Phase::Arbiter);
        tracing::info!("voting, with {:?}", folder.path);
        runtime::block_on(Backend::Epoll, async {
            runtime::termination()?.await;
            Ok(())
        })?
    }
}

/// Opens a node's data for reading and for backups. It commits nothing, so the node may still rejoin its cluster.
pub(super) async fn salvage(node: &Node) {
    let engine = &node.engine;
    engine.stop_commits();
    engine.lead(engine.unused_gci().max(engine.open_epoch().gci() + 1), u32::MAX).await;
    tracing::warn!("this data ends in epoch {}, and its cluster may have acknowledged more", engine.last_place().epoch);
}

/// Follows until this node is to lead, and then leads. `root` becomes root's secret then.
pub fn take_part(node: &Node, shared: &Arc<Shared>, cores: &Cores, root: Option<mysql::Secret>) -> io::Result<()> {
    let Some(cluster) = shared.services.cluster().cloned() else { return Ok(()) };
    shared.services.take_shared().map_err(io::Error::other)?;
    let (node, shared) = (node.clone(), shared.clone());
    cores.spawn(0, move || async move {
        let services = shared.services.clone();
        // Going on would mean taking over with other accounts, or another source.
        let take_shared =
            || services.take_shared().unwrap_or_else(|error| runtime::halt("shared settings", io::Error::other(error)));
        let has_served = cluster.follow(node.engine.clone(), take_shared).await;
        if let Some(root) = root
            && let Err(error) = super::reset_root(&shared.accounts, root).await
        {
            tracing::error!("root's password is not reset: {error}");
        }
        if let Err(error) = node.replica.take_over(!has_served).await {
            tracing::error!("the replica does not start: {error}");
        }
        services.set_sharing(Sharing::Leads).await;
        while let Err(error) = services.share().await {
            tracing::warn!("cannot share this node's settings yet: {error}");
            runtime::sleep(SHARING_INTERVAL).await;
        }
        let hosted = services.clone();
        cluster.lead(Box::new(move |link, socket| {
            let host = sql::host(hosted.clone(), link, client_watch::hang_up(socket));
            Box::pin(async move { drop(host.await) })
        }));
        loop {
            runtime::sleep(SHARING_INTERVAL).await;
            let _ = services.share().await;
        }
    });
    Ok(())
}

/// Keeps readiness true to whether the node can serve.
pub(super) async fn report_readiness(shared: &Shared, metrics: &Metrics) -> std::convert::Infallible {
    let Some(cluster) = shared.services.cluster() else { return std::future::pending().await };
    loop {
        cluster.falls_behind().await;
        metrics.enter(Phase::WaitingForCluster);
        cluster.ready().await;
        metrics.serve(&shared.services);
    }
}

/// Stops a node so that another goes on at once.
pub async fn leave(node: &Node, shared: &Shared) {
    let Some(cluster) = shared.services.cluster() else { return node.shutdown().await };
    // Without the other nodes the last epoch is never settled. The next start then logs it.
    let stop = async {
        shared.services.set_sharing(Sharing::Leaves).await;
        node.shutdown().await
    };
    if runtime::timeout(cluster.patience(), stop).await.is_ok() {
        cluster.resign().await;
    }
}
