//! One run of a cluster of nodes, between a lone source and a lone replica, under crashes, splits and pauses.

mod checks;
mod clients;
mod host;

use std::cell::Cell;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use clients::Record;
use epochline::cluster::Role;
use epochline::runtime::{self, Instant, sleep};
use epochline::txn::Durability;
use host::{Host, TIMEOUT_MS};

use crate::process::{Crash, Process};
use crate::world::World;

const NAMES: [&str; 5] = ["node 1", "node 2", "node 3", "node 4", "node 5"];
const SHAPES: [&[Role]; 6] = {
    use Role::{Arbiter, Binlog, Data};
    [
        &[Data, Data, Arbiter],
        &[Data, Data, Arbiter],
        &[Data, Data, Binlog],
        &[Binlog, Data, Arbiter, Data, Binlog],
        &[Data, Data, Data],
        &[Data, Data, Data, Data, Arbiter],
    ]
};
const STORM: Duration = Duration::from_millis(10 * TIMEOUT_MS);
/// Virtual time is free while nothing happens, so this is far more than is needed.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(20);

pub struct Run {
    world: Rc<World>,
    nodes: Vec<Rc<Host>>,
    /// The cluster's source, and its replica.
    upstream: Rc<Host>,
    downstream: Rc<Host>,
    cuts_power: bool,
    /// With epoch durability a power cut may take acknowledged commits.
    may_lose_commits: bool,
    /// No node ever needs a full copy, so no binlog may have a gap.
    keeps_redo: bool,
    record: Record,
    calm_at: Cell<Duration>,
    busy_clients: Cell<usize>,
}

pub async fn play(world: Rc<World>, folder: PathBuf) {
    let (shape, keeps_redo) = (world.pick(&SHAPES), !world.one_in(4));
    let durability = world.pick(&[Durability::Disk, Durability::Disk, Durability::Epoch]);
    let cuts_power = durability == Durability::Disk || world.one_in(2);
    world.note("all", format_args!("{shape:?}, {durability:?}, keeps redo: {keeps_redo}"));
    let launch = |id: u32| Host::node(&world, &folder, NAMES[id as usize - 1], (id, shape), durability, keeps_redo);
    let run = Rc::new(Run {
        nodes: (1..=shape.len() as u32).map(launch).collect(),
        upstream: Host::lone(&world, &folder, "upstream", 10),
        downstream: Host::lone(&world, &folder, "downstream", 20),
        world: world.clone(),
        cuts_power,
        may_lose_commits: cuts_power && durability == Durability::Epoch,
        keeps_redo,
        record: Record::default(),
        calm_at: Duration::ZERO.into(),
        busy_clients: 0.into(),
    });
    run.perform("the cluster is set up", clients::set_up).await;

    run.calm_at.set(world.age() + STORM);
    for _ in 0..3 {
        run.spawn_client(clients::work);
    }
    run.spawn_client(clients::administer);
    run.spawn_client(clients::write_upstream);
    let gap_ms = world.pick(&[1, 3, 6]) * TIMEOUT_MS;
    while runtime::timeout(run.calm_at.get().saturating_sub(world.age()), world.wait(gap_ms)).await.is_ok()
        && run.is_stormy()
    {
        run.strike();
    }
    world.note("all", format_args!("calm"));
    world.network.heal();
    run.nodes.iter().for_each(|node| node.calm());
    run.perform("all copies are equal", checks::all).await;

    if world.one_in(4) {
        world.count("all", "replaced disk");
        world.pick(&run.nodes).replace_disk();
        run.perform("the node has copied everything", checks::nodes_only).await;
    }
}

impl Run {
    fn is_stormy(&self) -> bool {
        self.world.age() < self.calm_at.get()
    }

    /// Those that take clients.
    fn servers(&self) -> Vec<Rc<Host>> {
        self.nodes.iter().filter(|node| node.role != Role::Arbiter).cloned().collect()
    }

    fn spawn_client(self: &Rc<Self>, work: impl AsyncFnOnce(&Self) + 'static) {
        let run = self.clone();
        self.busy_clients.update(|count| count + 1);
        Process::client(&self.world, "client").spawn_thread(async move {
            work(&run).await;
            run.busy_clients.update(|count| count - 1);
        });
    }

    /// Once all other clients are done.
    async fn perform(self: &Rc<Self>, goal: &str, work: impl AsyncFnOnce(&Self) + 'static) {
        self.finish_clients("the clients get their answers").await;
        self.spawn_client(work);
        self.finish_clients(goal).await;
    }

    async fn finish_clients(&self, goal: &str) {
        while self.busy_clients.get() > 0 {
            let obstacles = || self.nodes.iter().map(|node| node.obstacle()).collect::<Vec<_>>();
            assert!(
                self.world.age() < PATIENCE,
                "long after the last fault, still waiting until {goal}: {:?}",
                obstacles()
            );
            sleep(POLL).await;
        }
    }

    fn strike(&self) {
        let world = &self.world;
        let leader = self.nodes.iter().find(|node| node.leads()).filter(|_| world.one_in(2));
        let node = leader.cloned().unwrap_or_else(|| world.pick(&self.nodes));
        let crash = if self.cuts_power && world.one_in(2) { Crash::PowerCut } else { Crash::Kill };
        let (process, until) = (node.process(), Instant::now() + world.delay(4 * TIMEOUT_MS));
        let others = self.nodes.iter().map(|other| other.name).filter(|&name| name != node.name);
        match world.within(0..16) {
            0..2 => process.crash(crash),
            2..5 => process.doom.set(Some((crash, world.within(0..30)))),
            5 if world.one_in(2) => {
                world.count("all", "crash of all nodes");
                self.nodes.iter().for_each(|node| node.process().crash(crash));
            }
            5 if world.one_in(2) => {
                world.count(node.name, "stuck disk");
                process.is_disk_stuck.set(true);
                let time = world.delay(20 * TIMEOUT_MS).min(20 * Duration::from_millis(TIMEOUT_MS));
                runtime::spawn(async move {
                    sleep(time).await;
                    process.is_disk_stuck.set(false);
                });
            }
            5 => process.good_syncs.set(Some(world.within(0..12))),
            6..8 => node.shut_down(),
            8..10 => {
                world.count(node.name, "pause");
                process.paused_until.set(Some(until));
            }
            10..13 => {
                let [blocks_out, blocks_in] = world.pick(&[[true, true], [true, true], [true, false], [false, true]]);
                world.count(node.name, if blocks_out == blocks_in { "split" } else { "one-way split" });
                let spares_some = world.one_in(3);
                for other in others.filter(|_| !spares_some || world.one_in(2)) {
                    let ways = [(blocks_out, [node.name, other]), (blocks_in, [other, node.name])];
                    ways.into_iter().filter(|(blocks, _)| *blocks).for_each(|(_, way)| world.network.block(way, until));
                }
            }
            13..15 => {
                for link in world.network.links_of(node.name).iter().filter(|_| world.one_in(2)) {
                    world.count(node.name, "link cut");
                    link.cut(world.delay(50));
                }
            }
            _ => node.take_checkpoint(),
        }
    }
}
