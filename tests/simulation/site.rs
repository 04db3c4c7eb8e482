//! One server: started again after every crash, and watched while it is up.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::net::TcpStream;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use epochline::accounts::Accounts;
use epochline::binlog::{Binlog, DumpRequest, Position};
use epochline::error::{Code, Error};
use epochline::mysql::{ConnectOptions, PasswordHash, Secret};
use epochline::runtime::{self, Backend, Cores};
use epochline::server::{self, Node, NodeConfig, ROOT, Settings, Shared};
use epochline::suma::{Limits, Piece};
use epochline::txn::Durability;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::audit::Audit;
use crate::disk::Disk;
use crate::model::{Commitments, Model};
use crate::process::{Clock, Crash, Process, is_failed_sync};
use crate::view::View;
use crate::world::World;

pub const SOURCE_ID: u32 = 1;
pub const PASSWORD: &str = "simulated";
const NAMES: [&str; 3] = ["source", "replica", "second replica"];
/// Beyond `max_buffered_epochs`: the open epoch, and those that the clock, DDL and FLUSH are closing.
const EPOCHS_IN_THE_MAKING: usize = 4;

pub fn accounts() -> Arc<Accounts> {
    // Never consulted, as the password is remembered. A cluster stores it, so it must be the same in every run.
    let hash = serde_json::json!({ "rounds": 1, "salt": vec![0; 16], "pbkdf2_sha256": vec![0; 32] });
    Accounts::temporary(
        Secret::from(serde_json::from_value::<PasswordHash>(hash).unwrap()).knowing(PASSWORD.as_bytes()),
    )
}

/// Connections are numbered from one above `id`.
pub async fn serve_clients(
    mut arrivals: UnboundedReceiver<TcpStream>,
    mut id: u32,
    shared: &Arc<Shared>,
    cores: &Cores,
) {
    while let Some(socket) = arrivals.recv().await {
        id += 1;
        let shared = shared.clone();
        cores.spawn(id as usize, move || server::serve(shared, socket, ([127, 0, 0, 1], 0).into(), id));
    }
}

/// What sets one server apart from others, at every start.
pub struct Habits {
    pub name: &'static str,
    pub flags: Vec<String>,
    /// Each start draws one.
    pub clocks: Vec<Clock>,
}

pub struct Site {
    pub name: &'static str,
    /// Also its port.
    pub id: u32,
    world: Rc<World>,
    model: Rc<RefCell<Model>>,
    settings: Settings,
    clocks: Vec<Clock>,
    durability: Durability,
    buffer_limits: Limits,
    pub disk: Rc<RefCell<Disk>>,
    pub process: RefCell<Rc<Process>>,
    node: RefCell<Option<Node>>,
    pub commitments: RefCell<Commitments>,
    pub audit: RefCell<Audit>,
    /// Since it was last up.
    had_power_cut: Cell<bool>,
    /// Since its start.
    pub was_told_to_stop: Cell<bool>,
    pub is_shutting_down: Cell<bool>,
    /// It has its source, and will not be sent back to the oldest file.
    pub keeps_its_place: Cell<bool>,
    /// The storm is over.
    pub is_spared: Cell<bool>,
}

impl Site {
    pub fn launch(world: &Rc<World>, model: &Rc<RefCell<Model>>, folder: &Path, id: u32) -> Rc<Self> {
        let habits =
            Habits { name: NAMES[(id - SOURCE_ID) as usize], flags: Vec::new(), clocks: vec![Clock::Ahead(0)] };
        Self::launch_with(world, model, folder, id, habits)
    }

    pub fn launch_with(
        world: &Rc<World>,
        model: &Rc<RefCell<Model>>,
        folder: &Path,
        id: u32,
        habits: Habits,
    ) -> Rc<Self> {
        let Habits { name, mut flags, clocks } = habits;
        flags.extend(["--datadir=.".into(), "--data-memory=1G".into(), format!("--server-id={id}")]);
        let disk = Rc::new(RefCell::new(Disk::new(folder.join(name))));
        let site = Rc::new(Self {
            name,
            id,
            world: world.clone(),
            model: model.clone(),
            settings: Settings::parse(&flags).unwrap(),
            clocks,
            durability: world.pick(&[Durability::Disk, Durability::Epoch]),
            buffer_limits: Limits {
                max_epochs: world.pick(&[1, 3, 100]),
                max_bytes: world.pick(&[200, 1 << 20, 1 << 20]),
            },
            process: Process::server(world, name, disk.clone()).into(),
            disk,
            node: None.into(),
            commitments: RefCell::default(),
            audit: RefCell::default(),
            had_power_cut: false.into(),
            was_told_to_stop: false.into(),
            is_shutting_down: false.into(),
            keeps_its_place: false.into(),
            is_spared: false.into(),
        });
        runtime::spawn(site.clone().supervise());
        site
    }

    pub fn login(&self) -> ConnectOptions {
        let (host, user, password) = (self.name.into(), ROOT.into(), PASSWORD.into());
        ConnectOptions { host, port: self.id as u16, user, password, ..ConnectOptions::default() }
    }

    /// `None` while it is down or starting.
    pub fn node(&self) -> Option<Node> {
        self.node.borrow().clone().filter(|_| self.process.borrow().is_alive())
    }

    pub fn binlog_end(&self) -> Option<Position> {
        self.node()?.binlog?.files().pop().map(|(file, offset)| Position { file, offset })
    }

    async fn supervise(self: Rc<Self>) {
        let world = &self.world;
        loop {
            let process = self.process.borrow().clone();
            process.clock.set(world.pick(&self.clocks));
            if !self.is_spared.get() && world.one_in(4) {
                process.doom.set(Some((world.pick(&[Crash::Kill, Crash::PowerCut]), world.within(0..40))));
            }
            if !self.is_spared.get() && world.one_in(20) {
                process.good_syncs.set(Some(world.within(0..12)));
            }
            let (cores, threads) = Cores::simulated(world.within(1..=3));
            threads.into_iter().for_each(|thread| process.spawn_thread(thread));
            process.spawn_thread(self.clone().run(process.clone(), cores));

            if process.ended().await == Crash::PowerCut {
                self.had_power_cut.set(true);
            }
            match self.node.take() {
                Some(node) => self.commitments.borrow_mut().learn_epochs(&View::of(&node)),
                None => world.count(self.name, "crash during a start"),
            }
            runtime::sleep(Duration::from_millis(1) + world.delay(30)).await;
            self.disk.borrow_mut().thaw();
            self.process.replace(Process::server(world, self.name, self.disk.clone()));
        }
    }

    /// Most limits are far below what the command line allows, so that a short run meets them.
    fn choose_config(&self, settings: &Settings) -> NodeConfig {
        let (world, folder) = (&self.world, self.disk.borrow().folder.clone());
        let mut config = settings.node_config(folder, self.id.into(), self.name.into(), self.id as u16);
        config.durability = self.durability;
        config.time_between_epochs = Duration::from_millis(world.pick(&[3, 10, 25, 60]));
        config.time_between_global_checkpoints = config.time_between_epochs * world.pick(&[1, 1, 4]);
        config.max_buffered_epochs = self.buffer_limits.max_epochs;
        config.max_buffered_epoch_bytes = self.buffer_limits.max_bytes;
        config.max_binlog_size = world.pick(&[2 << 10, 16 << 10, 1 << 20]);
        config.checkpoint_redo_bytes = world.pick(&[1 << 10, 8 << 10, 1 << 20]);
        config.replica.allow_batching = world.one_in(2);
        config.replica.net_timeout = Duration::from_millis(world.pick(&[200, 2000]));
        config.replica.relay_log_space_limit = world.pick(&[2 << 10, 1 << 20]);
        config
    }

    /// The process's main thread.
    async fn run(self: Rc<Self>, process: Rc<Process>, cores: Cores) {
        let settings = &self.settings;
        let config = self.choose_config(settings);
        let globals = settings.globals(&config, &[], Backend::Epoll);
        self.world.note(self.name, format_args!("starts on {} cores, {:?}", cores.count(), self.durability));
        if self.disk.borrow().has_file("checkpoint.0") {
            self.world.count(self.name, "start from a checkpoint");
        }
        let node = match Node::start(config, &cores).await {
            _ if !process.is_alive() => return,
            Ok(node) => node,
            Err(error) if runtime::is_disk_full(&error) || is_failed_sync(&error) => return process.crash(Crash::Kill),
            Err(error) => panic!("{} does not start: {error}", self.name),
        };
        self.check_recovery(&View::of(&node));
        self.node.replace(Some(node.clone()));
        self.was_told_to_stop.set(false);
        self.is_shutting_down.set(false);
        process.spawn_thread(self.clone().follow(process.clone(), node.binlog.clone().unwrap()));

        let shared = Shared::new(settings, &node, globals, accounts(), None, None).unwrap();
        serve_clients(self.world.network.listen(self.name, self.id as u16), 0, &shared, &cores).await
    }

    async fn follow(self: Rc<Self>, process: Rc<Process>, binlog: Arc<Binlog>) {
        let request = DumpRequest { offset: 4, server_id: 99, checksum: Some(true), ..DumpRequest::default() };
        let mut dump = binlog.dump(request).unwrap();
        self.audit.borrow_mut().rewind();
        let check = |event: &[u8]| {
            if process.is_alive() {
                self.audit.borrow_mut().check_event(self.name, event, &self.disk.borrow());
            }
        };
        while dump.next_events(check).await.unwrap() {}
    }

    pub fn take_checkpoint(&self) {
        let Some(node) = self.node() else { return };
        let (world, name) = (self.world.clone(), self.name);
        self.process.borrow().spawn_thread(async move {
            match node.checkpoint().await {
                Ok(()) => world.count(name, "checkpoint"),
                Err(error) => {
                    let is_excused = runtime::is_disk_full(&error) || is_failed_sync(&error);
                    assert!(is_excused, "a checkpoint of {name} fails: {error}")
                }
            }
        });
    }

    /// As on SIGTERM.
    pub fn shut_down(&self) {
        let Some(node) = self.node() else { return };
        self.world.count(self.name, "shutdown");
        self.was_told_to_stop.set(true);
        self.is_shutting_down.set(true);
        let process = self.process.borrow().clone();
        process.clone().spawn_thread(async move {
            node.shutdown().await;
            process.crash(Crash::Kill);
        });
    }

    fn check_recovery(&self, view: &View) {
        if self.had_power_cut.take()
            && self.durability == Durability::Epoch
            && self.commitments.borrow_mut().forgive_last_epochs(self.name, view)
        {
            self.world.count(self.name, "commit lost with its epoch");
        }
        self.check_view(view, true);
        if self.id == SOURCE_ID {
            self.model.borrow_mut().source_has_recovered(view);
        }
    }

    fn check_view(&self, view: &View, has_restarted: bool) {
        let (name, mut commitments) = (self.name, self.commitments.borrow_mut());
        let View { journal, schema_steps, open_epoch, .. } = view;
        self.world.note(name, format_args!("shows {} commits, {schema_steps} steps, {open_epoch}", journal.len()));
        commitments.check(name, view, has_restarted);
        self.model.borrow().check(name, view);
        self.audit.borrow().check_view(name, view);
        if self.id != SOURCE_ID {
            commitments.note_applied(name, view);
        }
        self.check_backlog(view);
    }

    /// Promise 7: commits wait for a binlog that has fallen behind.
    fn check_backlog(&self, view: &View) {
        let (name, Limits { max_epochs, max_bytes }) = (self.name, self.buffer_limits);
        let logged = self.audit.borrow().last_logged(view.indexed);
        let unlogged = view.journal.values().filter(|&&epoch| epoch > logged);
        let (commits, epochs) = (unlogged.clone().count(), unlogged.collect::<BTreeSet<_>>().len());
        assert!(
            epochs <= max_epochs + EPOCHS_IN_THE_MAKING,
            "promise 7: {name} is {epochs} epochs ahead of its binlog"
        );
        // A replica commits many of the source's transactions as one.
        let fit = self.id != SOURCE_ID || commits <= max_bytes / size_of::<Piece>() + 1;
        assert!(fit, "promise 7: {name} buffers {commits} commits in {max_bytes} bytes");
    }

    /// Takes a snapshot, if the server is up, and checks it.
    pub fn inspect(&self) -> Option<View> {
        let node = self.node()?;
        if let Some(status) = node.replica.status() {
            // One that is stopped while it waits for disk space says so, as does one started during a shutdown.
            let is_excused = |error: &Error| {
                [Code::DISK_FULL, Code::SHUTTING_DOWN].contains(&error.code()) && self.was_told_to_stop.get()
            };
            let error = status.applier_error.map(|(error, _)| error);
            assert!(error.as_ref().is_none_or(is_excused), "the applier of {} stops: {error:?}", self.name);
            let error = status.receiver_error.map(|(error, _)| error);
            let is_expected = |code| [Code::CONNECTION_LOST, Code::CANNOT_CONNECT, Code::DISK_FULL].contains(&code);
            assert!(error.as_ref().is_none_or(|error| is_expected(error.code())), "{} receives {error:?}", self.name);
        }
        Some(View::of(&node)).inspect(|view| self.check_view(view, false))
    }
}
