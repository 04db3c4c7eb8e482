//! A cluster of nodes that keep the same data synchronously.
//!
//! One data node *leads*: it runs every transaction and closes the epochs. The others *follow*: they repeat its
//! redo (`feed`, `follow`), and hand it their clients' statements. A commit is acknowledged once every *member*
//! has it, so any member can take over.
//!
//! Who leads and who is a member is the [`View`], which openraft agrees on (`agreement`). Rows never pass through
//! it. `state` decides what to propose, from what the nodes hear of each other (`contact`). All of that runs on a
//! thread of its own, so that a busy core is not taken for a dead node.

mod agreement;
mod calls;
mod contact;
mod feed;
mod follow;
mod layout;
mod link;
mod raft_runtime;
mod raft_store;
mod receipts;
mod state;
mod view;

use std::io;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use agreement::Agreement;
pub use layout::{Address, Layout, NodeId, Role};
use link::{Doorman, Purpose};
pub use link::{Link, SECRET_VARIABLE, Secret, decode};
use parking_lot::Mutex;
pub use raft_store::stored_membership;
pub use receipts::{Receipt, ReceiptBox};
pub use state::{NodeReport, Route};
use state::{Stance, State, Step};
use tokio::sync::{Notify, mpsc};
use uuid::Uuid;
pub use view::{Founding, View};

use crate::error::{Code, Error, Result};
use crate::recovery::{self, Membership};
use crate::runtime::{self, Cores, Instant};
use crate::txn::Engine;

/// In timeouts: how long a statement waits for the cluster to be able to serve.
const PATIENCE: u32 = 5;

#[derive(Clone)]
pub struct ClusterConfig {
    pub node_id: NodeId,
    pub layout: Layout,
    pub secret: Secret,
    pub uses_tls: bool,
    /// The silence after which a node counts as gone.
    pub timeout: Duration,
    pub kept_redo_bytes: u64,
    pub folder: PathBuf,
    /// Tells this folder from one that takes its place.
    pub folder_id: Uuid,
    /// The folder's.
    pub history: Uuid,
    pub server_id: u32,
}

impl ClusterConfig {
    pub fn role(&self) -> Role {
        self.layout.0[&self.node_id].role
    }

    /// Of pings, and of everything else that is done again and again.
    fn beat(&self) -> Duration {
        self.timeout / 8
    }
}

/// Serves a session that another node forwards, given the link and its socket.
pub type Host = Box<dyn Fn(Link, std::os::fd::RawFd) -> std::pin::Pin<Box<dyn Future<Output = ()>>> + Send + Sync>;

pub struct Cluster {
    pub config: ClusterConfig,
    doorman: Doorman,
    cores: Cores,
    state: Mutex<State>,
    /// Notified whenever `state` has changed.
    changed: Notify,
    began: Instant,
    /// Until when this node leads for certain, in microseconds since `began`.
    leads_until_us: AtomicU64,
    engine: OnceLock<Arc<Engine>>,
    host: OnceLock<Host>,
    receipts: receipts::Receipts,
    /// Counts the batches that brought this node level with the leader.
    level_batches: AtomicU64,
}

impl Cluster {
    /// Takes part from now on, on `thread`. `arrivals` are the connections to this node's address.
    pub async fn start(
        config: ClusterConfig,
        (thread, cores): (&Cores, &Cores),
        arrivals: mpsc::Receiver<std::net::TcpStream>,
    ) -> io::Result<Arc<Self>> {
        let (has_data, now) = (recovery::has_data(&config.folder)?, Instant::now());
        let stored = raft_store::Store::load(&config)?;
        let cluster = Arc::new(Self {
            doorman: Doorman::new(&config)?,
            state: State::new(config.clone(), has_data, now).into(),
            config,
            cores: cores.clone(),
            changed: Notify::new(),
            began: now,
            leads_until_us: 0.into(),
            engine: OnceLock::new(),
            host: OnceLock::new(),
            receipts: Default::default(),
            level_batches: 0.into(),
        });
        let started = cluster.clone();
        let start = move || async move {
            let agreement = Rc::new(Agreement::start(started.clone(), stored).await?);
            runtime::spawn(calls::accept(agreement.clone(), arrivals));
            contact::keep_in_touch(&started);
            runtime::spawn(started.steer(agreement));
            io::Result::Ok(())
        };
        thread.spawn(0, start).await.map_err(io::Error::other)??;
        Ok(cluster)
    }

    fn change<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.state.lock();
        let result = change(&mut state);
        let until = state.leads_until().map(|until| until.saturating_duration_since(self.began));
        self.leads_until_us.store(until.unwrap_or_default().as_micros() as u64, SeqCst);
        drop(state);
        self.changed.notify_waiters();
        result
    }

    /// What `check` reads may also change with time alone.
    async fn wait_for<T>(&self, mut check: impl FnMut(&mut State) -> Option<T>) -> T {
        loop {
            let look = runtime::wait_until(&self.changed, || check(&mut self.state.lock()));
            if let Ok(found) = runtime::timeout(self.config.beat() / 2, look).await {
                return found;
            }
        }
    }

    /// Proposes what the state asks for, one view at a time.
    async fn steer(self: Arc<Self>, agreement: Rc<Agreement>) {
        let author = runtime::random();
        loop {
            let open_gci = || self.engine.get().map_or(0, |engine| engine.open_epoch().gci());
            match self.wait_for(|state| state.next_step(Instant::now(), open_gci)).await {
                Step::Restart(why) => runtime::restart(why),
                Step::Turned => self.change(|_| ()),
                Step::Propose(view) => {
                    let view = View { author, ..view };
                    self.state.lock().proposed = Some(view.clone());
                    match agreement.propose(&view).await {
                        Some(agreed) => self.learn(agreed),
                        None => runtime::sleep(self.config.beat() / 4).await,
                    }
                }
            }
        }
    }

    /// Takes in a view that has been agreed.
    fn learn(&self, view: View) {
        self.change(|state| state.learn(view, self.engine.get()));
    }

    /// Waits until the cluster has been founded and knows this node, and until the folder holds data to start from.
    /// `adopt` must make the founding's history the folder's. An arbiter needs no data.
    pub async fn admit(self: &Arc<Self>, adopt: impl FnOnce(Founding) -> io::Result<()>) -> io::Result<Founding> {
        let founding = self.wait_for(|state| state.admission()).await.map_err(io::Error::other)?;
        adopt(founding)?;
        if self.state.lock().needs_copy() {
            let cluster = self.clone();
            self.cores.spawn(0, || cluster.copy_data()).await.map_err(io::Error::other)??;
        }
        Ok(founding)
    }

    /// What the folder is to be read by.
    pub fn membership(&self) -> Membership {
        self.state.lock().view.membership(self.config.role(), self.config.kept_redo_bytes)
    }

    /// Of all nodes that log.
    fn server_ids(&self) -> Vec<u32> {
        self.state.lock().view.server_ids()
    }

    /// Starts to serve as the leader, once `follow` has returned.
    pub fn lead(&self, host: Host) {
        self.host.get_or_init(|| host);
        self.change(|state| state.stance = Stance::Leading { is_open: false });
    }

    /// Hands over to another member, if there is one. Commits must have been stopped.
    pub async fn resign(&self) {
        let Some(reign) = self.change(State::resign) else { return };
        // Until then its vote may be needed.
        let succeeded = self.wait_for(|state| (state.view.reign() > reign).then_some(()));
        let _ = runtime::timeout(self.patience(), succeeded).await;
    }

    pub fn patience(&self) -> Duration {
        PATIENCE * self.config.timeout
    }

    /// Whether no other node can have acknowledged a commit that this one lacks.
    #[inline]
    pub fn leads_now(&self) -> bool {
        (self.began.elapsed().as_micros() as u64) < self.leads_until_us.load(SeqCst)
    }

    /// Where statements run, if they can now.
    pub fn route_now(&self) -> Option<Route> {
        self.state.lock().route(Instant::now())
    }

    /// Waits without limit until statements can run.
    pub async fn ready(&self) -> Route {
        self.wait_for(|state| state.route(Instant::now())).await
    }

    /// Waits a while until statements can run in a reign after `ended`, which may be 0.
    pub async fn route_after(&self, ended: usize) -> Result<Route> {
        let find = |state: &mut State| state.route(Instant::now()).filter(|_| state.view.reign() > ended);
        if let Some(route) = find(&mut self.state.lock()) {
            return Ok(route);
        }
        runtime::timeout(self.patience(), self.wait_for(find)).await.map_err(|_| self.cannot_serve())
    }

    fn cannot_serve(&self) -> Error {
        let (id, why) = (self.config.node_id, self.obstacle().unwrap_or("the leader does not answer".into()));
        Error::new(Code::NODE_FAILURE, format!("Node {id} cannot serve: {why}"))
    }

    /// Why this node cannot serve, if it cannot.
    pub fn obstacle(&self) -> Option<String> {
        self.state.lock().obstacle(Instant::now())
    }

    /// Ends once this node has been unable to serve for longer than a takeover lasts.
    pub async fn falls_behind(&self) {
        loop {
            self.wait_for(|state| state.route(Instant::now()).is_none().then_some(())).await;
            if runtime::timeout(2 * self.config.timeout, self.ready()).await.is_err() {
                return;
            }
        }
    }

    /// Ends once the leader of this reign has been replaced, or has long been silent.
    pub async fn loses(&self, leader: NodeId, reign: usize) {
        let is_lost = |state: &mut State| state.view.reign() != reign || !state.has_heard(leader, self.patience());
        // Most answers come long before the first look, which spares them a place among the waiters.
        runtime::sleep(self.config.beat()).await;
        self.wait_for(|state| is_lost(state).then_some(())).await
    }

    /// Ends once a node has been silent for longer than the timeout.
    pub async fn misses(&self, node: NodeId) {
        loop {
            runtime::sleep(self.config.timeout / 2).await;
            if !self.state.lock().has_heard(node, self.config.timeout) {
                return;
            }
        }
    }

    /// Nobody waits for a binlog server, so it may lack a table or an account that a client knows of. There this
    /// waits for all that is committed by now, and returns true.
    pub async fn catch_up(&self) -> Result<bool> {
        if self.config.role() != Role::Binlog {
            return Ok(false);
        }
        // The next batch may have been on its way already.
        let goal = self.level_batches.load(SeqCst) + 2;
        let is_level = self.wait_for(|_| (self.level_batches.load(SeqCst) >= goal).then_some(true));
        runtime::timeout(self.patience(), is_level).await.map_err(|_| self.cannot_serve())
    }

    /// A link on which `leader` serves one session.
    pub async fn open_session(&self, leader: NodeId) -> Result<Link> {
        self.doorman.connect(leader, Purpose::Session).await
    }

    pub fn nodes(&self) -> Vec<NodeReport> {
        self.state.lock().reports()
    }
}
