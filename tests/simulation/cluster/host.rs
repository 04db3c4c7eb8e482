//! A machine with one server, which is started again after every crash.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use epochline::cluster::{Cluster, ClusterConfig, Role, Route, Secret};
use epochline::mysql::ConnectOptions;
use epochline::runtime::{self, Backend, Cores};
use epochline::server::{self, Node, ROOT, Settings, Shared};
use epochline::txn::Durability;
use tokio::sync::mpsc;
use uuid::Uuid;

use crate::disk::Disk;
use crate::process::{Crash, Process, is_failed_sync};
use crate::site::{PASSWORD, accounts, serve_clients};
use crate::world::World;

pub const TIMEOUT_MS: u64 = 200;
const CLUSTER_PORTS: u32 = 100;

pub struct Host {
    pub name: &'static str,
    /// Also its server id, and its port for clients.
    pub id: u32,
    pub role: Role,
    world: Rc<World>,
    settings: Settings,
    durability: Durability,
    folder: PathBuf,
    disk: RefCell<Rc<RefCell<Disk>>>,
    /// The folder's own id, and its history.
    identity: Cell<(Uuid, Uuid)>,
    process: RefCell<Rc<Process>>,
    cluster: RefCell<Option<Arc<Cluster>>>,
    running: RefCell<Option<(Node, Arc<Shared>)>>,
    is_leaving: Cell<bool>,
    is_calm: Cell<bool>,
    loses_disk: Cell<bool>,
}

impl Host {
    pub fn lone(world: &Rc<World>, folder: &Path, name: &'static str, id: u32) -> Rc<Self> {
        Self::launch(world, folder, name, (id, Role::Data), Durability::Disk, vec![format!("--server-id={id}")])
    }

    pub fn node(
        world: &Rc<World>,
        folder: &Path,
        name: &'static str,
        (id, shape): (u32, &[Role]),
        durability: Durability,
        keeps_redo: bool,
    ) -> Rc<Self> {
        let entry = |(id, role): (u32, &Role)| format!("{id}=host:{}/{}", CLUSTER_PORTS + id, role.name());
        let flags = vec![
            format!("--node-id={id}"),
            format!("--cluster={}", (1..).zip(shape).map(entry).collect::<Vec<_>>().join(",")),
            format!("--no-of-replicas={}", shape.iter().filter(|&&role| role == Role::Data).count()),
            format!("--cluster-redo-keep-size={}", if keeps_redo { "1G" } else { "0" }),
        ];
        Self::launch(world, folder, name, (id, shape[id as usize - 1]), durability, flags)
    }

    fn launch(
        world: &Rc<World>,
        folder: &Path,
        name: &'static str,
        (id, role): (u32, Role),
        durability: Durability,
        mut flags: Vec<String>,
    ) -> Rc<Self> {
        flags.extend(["--datadir=.".into(), "--data-memory=1G".into()]);
        let (folder, own) = (folder.join(name), Uuid::from_u128(u128::from(id) << 64));
        let disk = Rc::new(RefCell::new(Disk::new(folder.clone())));
        let host = Rc::new(Self {
            name,
            id,
            role,
            world: world.clone(),
            settings: Settings::parse(&flags).unwrap(),
            durability,
            folder,
            process: Process::node(world, name, disk.clone()).into(),
            disk: disk.into(),
            identity: (own, own).into(),
            cluster: None.into(),
            running: None.into(),
            is_leaving: false.into(),
            is_calm: false.into(),
            loses_disk: false.into(),
        });
        runtime::spawn(host.clone().supervise());
        host
    }

    pub fn login(&self) -> ConnectOptions {
        let (host, user, password) = ("host".into(), ROOT.into(), PASSWORD.into());
        ConnectOptions { host, port: self.id as u16, user, password, ..ConnectOptions::default() }
    }

    pub fn process(&self) -> Rc<Process> {
        self.process.borrow().clone()
    }

    /// `None` unless it is up, and will stay so.
    pub fn running(&self) -> Option<Node> {
        self.running
            .borrow()
            .clone()
            .filter(|_| self.process().is_alive() && !self.is_leaving.get())
            .map(|(node, _)| node)
    }

    pub fn leads(&self) -> bool {
        self.cluster.borrow().as_ref().is_some_and(|cluster| cluster.route_now() == Some(Route::Here))
    }

    pub fn obstacle(&self) -> Option<String> {
        self.cluster.borrow().as_ref().map_or(Some("it is down".into()), |cluster| cluster.obstacle())
    }

    pub fn calm(&self) {
        let process = self.process();
        (_, _, _) = (process.doom.take(), process.good_syncs.take(), self.is_calm.replace(true));
    }

    pub fn replace_disk(&self) {
        self.loses_disk.set(true);
        self.process().crash(Crash::Kill);
    }

    /// As on SIGTERM.
    pub fn shut_down(&self) {
        let (Some((node, shared)), process) = (self.running.borrow().clone(), self.process()) else { return };
        if !self.is_leaving.replace(true) {
            self.world.count(self.name, "shutdown");
            process.clone().spawn_thread(async move {
                server::leave(&node, &shared).await;
                process.crash(Crash::Kill);
            });
        }
    }

    pub fn take_checkpoint(&self) {
        let (Some(node), world, name) = (self.running(), self.world.clone(), self.name) else { return };
        self.process().spawn_thread(async move {
            match node.checkpoint().await {
                Ok(()) => world.count(name, "checkpoint"),
                Err(error) => assert!(is_failed_sync(&error), "a checkpoint of {name} fails: {error}"),
            }
        });
    }

    async fn supervise(self: Rc<Self>) {
        let world = &self.world;
        loop {
            let process = self.process();
            let ((cores, threads), (own_thread, own)) = (Cores::simulated(world.within(1..=2)), Cores::simulated(1));
            threads.into_iter().chain(own).for_each(|thread| process.spawn_thread(thread));
            let (host, started) = (self.clone(), process.clone());
            process.spawn_thread(async move {
                match host.run(&own_thread, &cores).await {
                    Err(error) if started.is_alive() && !is_failed_sync(&error) => {
                        panic!("{} fails: {error}", host.name)
                    }
                    _ => started.crash(Crash::Kill),
                }
            });
            process.ended().await;
            (_, _, _) = (self.cluster.take(), self.running.take(), self.is_leaving.take());
            // Sometimes it is back before anyone has missed it.
            runtime::sleep(Duration::from_millis(1) + world.delay(world.pick(&[20, 3 * TIMEOUT_MS]))).await;
            self.disk.borrow().borrow_mut().thaw();
            if self.loses_disk.take() {
                std::fs::remove_dir_all(&self.folder).unwrap();
                self.disk.replace(Rc::new(Disk::new(self.folder.clone()).into()));
                self.identity.set([Uuid::from_u128(world.within(0..=u128::MAX)); 2].into());
            }
            let process = Process::node(world, self.name, self.disk.borrow().clone());
            if !self.is_calm.get() && world.one_in(6) {
                process.doom.set(Some((Crash::Kill, world.within(0..60))));
            }
            self.process.replace(process);
        }
    }

    /// The process's main thread.
    async fn run(&self, own_thread: &Cores, cores: &Cores) -> std::io::Result<()> {
        let (world, options, (folder_id, history)) = (&self.world, &self.settings.cluster, self.identity.get());
        if let Some(layout) = options.layout.clone() {
            let config = ClusterConfig {
                node_id: self.id,
                layout,
                secret: Secret::new(b"a simulated cluster's secret")?,
                // TLS draws numbers that no seed can repeat.
                uses_tls: false,
                timeout: Duration::from_millis(TIMEOUT_MS),
                kept_redo_bytes: options.kept_redo_bytes,
                folder: self.folder.clone(),
                folder_id,
                history,
                server_id: self.id,
            };
            let (mut listener, (arrived, arrivals)) =
                (world.network.listen(self.name, (CLUSTER_PORTS + self.id) as u16), mpsc::channel(8));
            runtime::spawn(async move {
                while let Some(socket) = listener.recv().await {
                    let _ = arrived.send(socket).await;
                }
            });
            let cluster = Cluster::start(config, (own_thread, cores), arrivals).await?;
            self.cluster.replace(Some(cluster.clone()));
            let adopt = |founding: epochline::cluster::Founding| {
                self.identity.set((folder_id, founding.history));
                Ok(())
            };
            cluster.admit(adopt).await?;
        }
        if self.role == Role::Arbiter {
            return std::future::pending().await;
        }

        let (cluster, history) = (self.cluster.borrow().clone(), self.identity.get().1.as_u128());
        let mut config = self.settings.node_config(self.folder.clone(), history, folder_id.to_string(), self.id as u16);
        config.membership = cluster.as_deref().map(Cluster::membership);
        config.durability = self.durability;
        config.time_between_epochs = Duration::from_millis(world.pick(&[10, 25, 60]));
        config.time_between_global_checkpoints = config.time_between_epochs * world.pick(&[1, 4]);
        config.max_buffered_epochs = world.pick(&[2, 100]);
        config.max_buffered_epoch_bytes = world.pick(&[300, 1 << 20, 1 << 20]);
        config.max_binlog_size = world.pick(&[8 << 10, 1 << 20]);
        config.checkpoint_redo_bytes = world.pick(&[2 << 10, 1 << 20]);
        config.replica.net_timeout = Duration::from_millis(2 * TIMEOUT_MS);
        let globals = self.settings.globals(&config, &[], Backend::Epoll);
        world.note(self.name, format_args!("starts on {} cores", cores.count()));
        let node = Node::start(config, cores).await?;
        let shared = Shared::new(&self.settings, &node, globals, accounts(), None, cluster.clone())?;
        server::take_part(&node, &shared, cores, None)?;
        if let Some(cluster) = cluster {
            cluster.ready().await;
        }
        world.note(self.name, format_args!("serves"));
        self.running.replace(Some((node, shared.clone())));
        serve_clients(world.network.listen(self.name, self.id as u16), self.id << 24, &shared, cores).await;
        Ok(())
    }
}
