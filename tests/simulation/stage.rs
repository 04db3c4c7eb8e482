//! What every kind of run has: servers, their clients and operators, and a storm of faults that ends in calm.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use epochline::runtime::{self, sleep};

use crate::process::{Crash, Process};
use crate::site::Site;
use crate::workload;
use crate::world::World;

const STORM: Duration = Duration::from_millis(700);
/// Virtual time is free while nothing happens, so this is far more than is needed.
const PATIENCE: Duration = Duration::from_secs(30);
pub const POLL: Duration = Duration::from_millis(20);
/// Its links are never cut, so that no statement of its own is still running when it sends the next.
pub const OPERATOR: &str = "operator";

pub struct Stage {
    pub world: Rc<World>,
    pub sites: Vec<Rc<Site>>,
    busy_clients: Cell<usize>,
    /// The world's age at which the storm ends.
    calm_at: Cell<Duration>,
}

impl Stage {
    pub fn new(world: &Rc<World>, sites: Vec<Rc<Site>>) -> Rc<Self> {
        Rc::new(Self { world: world.clone(), sites, busy_clients: 0.into(), calm_at: Duration::ZERO.into() })
    }

    pub fn is_stormy(&self) -> bool {
        self.world.age() < self.calm_at.get()
    }

    pub fn begin_storm(self: &Rc<Self>) {
        self.calm_at.set(self.world.age() + STORM);
        self.sites.iter().for_each(|site| site.is_spared.set(false));
        let watcher = self.clone();
        runtime::spawn(async move {
            while watcher.is_stormy() {
                watcher.world.wait(40).await;
                watcher.world.pick(&watcher.sites).inspect();
            }
        });
    }

    pub async fn strike_until_calm(&self, gap_ms: u64) {
        let left = || self.calm_at.get().saturating_sub(self.world.age());
        while runtime::timeout(left(), self.world.wait(gap_ms)).await.is_ok() && self.is_stormy() {
            self.strike();
        }
        self.calm();
        self.finish_clients("the clients get their answers").await;
    }

    pub fn calm(&self) {
        self.world.note("all", format_args!("calm"));
        for site in &self.sites {
            site.is_spared.set(true);
            site.process.borrow().doom.take();
            site.process.borrow().good_syncs.take();
            site.disk.borrow_mut().is_full = false;
        }
    }

    pub fn spawn_client(self: &Rc<Self>, name: &'static str, work: impl AsyncFnOnce(&Self) + 'static) {
        let stage = self.clone();
        self.busy_clients.update(|count| count + 1);
        Process::client(&self.world, name).spawn_thread(async move {
            work(&stage).await;
            stage.busy_clients.update(|count| count - 1);
        });
    }

    pub async fn finish_clients(&self, what: &str) {
        while self.busy_clients.get() > 0 {
            if self.world.age() > PATIENCE {
                // A check of a server may have more to say.
                self.sites.iter().for_each(|site| drop(site.inspect()));
                panic!("promise 7: long after the last fault, still waiting until {what}");
            }
            sleep(POLL).await;
        }
    }

    /// An operator's doings during the storm. One that `rewinds` sends a replica back to its source's oldest file.
    pub async fn operate(&self, site: &Site, source_id: Option<u32>, rewinds: bool) {
        let (world, is_replica) = (&*self.world, source_id.is_some());
        let gap_ms = if is_replica { 300 } else { world.pick(&[30, 300]) };
        while self.is_stormy() {
            world.wait(gap_ms).await;
            let thread = world.pick(&["", "IO_THREAD", "SQL_THREAD"]);
            match world.within(0..if is_replica { 6 } else { 2 }) {
                0 => _ = workload::operate(world, site, &["FLUSH BINARY LOGS"]).await,
                1 => _ = workload::operate(world, site, &["SHOW BINARY LOG STATUS"]).await,
                2 if rewinds && let Some(id) = source_id => _ = workload::point_at_source(world, site, id).await,
                _ => {
                    workload::operate(world, site, &[&format!("STOP REPLICA {thread}")]).await;
                    world.wait(100).await;
                    workload::operate(world, site, &["START REPLICA"]).await;
                }
            }
        }
    }

    fn strike(&self) {
        let (world, site) = (&self.world, self.world.pick(&self.sites));
        let (process, crash) =
            (site.process.borrow().clone(), world.pick(&[Crash::Kill, Crash::PowerCut, Crash::PowerCut]));
        let mut links = world.network.links_of(site.name);
        links.retain(|link| link.ends[0] != OPERATOR);
        match world.within(0..16) {
            0..2 => {
                site.inspect();
                process.crash(crash);
            }
            2..6 => process.doom.set(Some((crash, world.within(0..30)))),
            6 if world.one_in(2) => self.sites.iter().for_each(|site| site.process.borrow().crash(Crash::PowerCut)),
            6 => site.shut_down(),
            7..9 if !links.is_empty() => {
                world.count(site.name, "link cut");
                world.pick(&links).cut(world.delay(50));
            }
            9 if !links.is_empty() => {
                world.count(site.name, "link stall");
                world.pick(&links).stall(world.delay(400));
            }
            10..12 => {
                world.count(site.name, "full disk");
                site.disk.borrow_mut().is_full = true;
                let duration = world.delay(300);
                runtime::spawn(async move {
                    sleep(duration).await;
                    site.disk.borrow_mut().is_full = false;
                });
            }
            12..14 => {
                process.good_syncs.set(Some(world.within(0..12)));
                if world.one_in(3) {
                    site.take_checkpoint();
                }
            }
            _ => {
                site.take_checkpoint();
                if !world.one_in(3) {
                    process.doom.set(Some((crash, world.within(0..80))));
                }
            }
        }
    }
}
