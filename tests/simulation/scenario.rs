//! One run: a chain of servers under load and faults, then calm, in which the copies must become equal.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use epochline::runtime::{self, sleep};

use crate::backups;
use crate::model::{Commitments, Model};
use crate::process::{Crash, Process};
use crate::site::{SOURCE_ID, Site};
use crate::view::{self, View};
use crate::workload::{self, Writer};
use crate::world::World;

const STORM: Duration = Duration::from_millis(700);
/// Virtual time is free while nothing happens, so this is far more than is needed.
const PATIENCE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(20);
/// Its links are never cut, so that no statement of its own is still running when it sends the next.
const OPERATOR: &str = "operator";

struct Scenario {
    world: Rc<World>,
    model: Rc<RefCell<Model>>,
    /// Each replicates from the one before.
    sites: Vec<Rc<Site>>,
    busy_clients: Cell<usize>,
    /// Then no replica is sent back to the oldest file, which might be gone before it is read.
    purges: bool,
    /// What the source's backups hold.
    backups: RefCell<Commitments>,
}

pub async fn play(world: Rc<World>, folder: PathBuf) {
    let (model, servers) = (Rc::default(), if world.one_in(4) { 3 } else { 2 });
    let sites = (SOURCE_ID..).take(servers).map(|id| Site::launch(&world, &model, &folder, id)).collect();
    let (busy_clients, purges, backups) = (0.into(), world.one_in(3), RefCell::default());
    let scenario = Rc::new(Scenario { world: world.clone(), model, sites, busy_clients, purges, backups });

    for number in 0..world.within(1..=3) {
        let makes_large_changes = number == 0 && world.one_in(5);
        scenario.spawn_client("writer", async move |scenario| scenario.write(makes_large_changes).await);
    }
    scenario.spawn_client(OPERATOR, async |scenario| scenario.change_schema().await);
    for site in scenario.sites.clone() {
        scenario.spawn_client(OPERATOR, async move |scenario| scenario.operate(&site).await);
    }
    if purges {
        scenario.spawn_client(OPERATOR, async |scenario| scenario.purge().await);
    }
    if world.one_in(3) {
        scenario.spawn_client(OPERATOR, async move |scenario| scenario.back_up(&folder).await);
    }
    let watcher = scenario.clone();
    runtime::spawn(async move {
        while watcher.is_stormy() {
            watcher.world.wait(40).await;
            watcher.world.pick(&watcher.sites).inspect();
        }
    });

    // Mostly the tables are made first, so that the faults meet more commits.
    sleep(Duration::from_millis(world.pick(&[0, 150, 150]))).await;
    let fault_gap_ms = world.pick(&[80, 200, 400]);
    while runtime::timeout(STORM.saturating_sub(world.age()), world.wait(fault_gap_ms)).await.is_ok()
        && scenario.is_stormy()
    {
        scenario.strike();
    }
    world.note("all", format_args!("calm"));
    for site in &scenario.sites {
        site.is_spared.set(true);
        site.process.borrow().doom.take();
        site.process.borrow().good_syncs.take();
        site.disk.borrow_mut().is_full = false;
    }
    scenario.until("the clients get their answers", || (scenario.busy_clients.get() == 0).then_some(())).await;
    scenario.spawn_client(OPERATOR, async |scenario| scenario.settle().await);
    scenario.until("the copies become equal", || (scenario.busy_clients.get() == 0).then_some(())).await;
}

impl Scenario {
    fn is_stormy(&self) -> bool {
        self.world.age() < STORM
    }

    fn spawn_client(self: &Rc<Self>, name: &'static str, work: impl AsyncFnOnce(&Self) + 'static) {
        let scenario = self.clone();
        self.busy_clients.update(|count| count + 1);
        Process::client(&self.world, name).spawn_thread(async move {
            work(&scenario).await;
            scenario.busy_clients.update(|count| count - 1);
        });
    }

    async fn until<T>(&self, what: &str, mut answer: impl FnMut() -> Option<T>) -> T {
        loop {
            if let Some(answer) = answer() {
                return answer;
            } else if self.world.age() > PATIENCE {
                // A check of a server may have more to say.
                self.sites.iter().for_each(|site| drop(site.inspect()));
                panic!("promise 7: long after the last fault, still waiting until {what}");
            }
            sleep(POLL).await;
        }
    }

    fn writer(&self, makes_large_changes: bool) -> Writer {
        Writer {
            world: self.world.clone(),
            model: self.model.clone(),
            source: self.sites[0].clone(),
            makes_large_changes,
        }
    }

    async fn write(&self, makes_large_changes: bool) {
        let (writer, mut connection) = (self.writer(makes_large_changes), None);
        while self.is_stormy() {
            // In bursts, so that epochs hold several transactions and the run stays short.
            let goes_on = writer.attempt(&mut connection).await && !self.world.one_in(5);
            self.world.wait(if goes_on { 3 } else { 50 }).await;
        }
    }

    async fn change_schema(&self) {
        let gap_ms = self.world.pick(&[120, 500]);
        while self.is_stormy() {
            let is_set_up = workload::change_schema(&self.world, &self.sites[0]).await;
            self.world.wait(if is_set_up { gap_ms } else { 2 }).await;
        }
    }

    async fn purge(&self) {
        while self.is_stormy() {
            self.world.wait(60).await;
            let at = self.world.within(0..self.sites.len());
            workload::purge(&self.world, &self.sites[at], self.sites.get(at + 1).map(|site| &**site)).await;
        }
    }

    async fn back_up(&self, folder: &Path) {
        for number in (0..).take_while(|_| self.is_stormy()) {
            sleep(Duration::from_millis(self.world.within(50..300))).await;
            let folder = folder.join(format!("backup {number}"));
            if let Some(view) = backups::take_and_restore(&self.world, &self.sites[0], folder).await {
                self.model.borrow().check("a backup", &view);
                self.backups.borrow_mut().note_applied("a backup", &view);
            }
        }
    }

    async fn operate(&self, site: &Site) {
        let (world, is_replica) = (&*self.world, site.id != SOURCE_ID);
        while is_replica && !workload::point_at_source(world, site).await {
            sleep(POLL).await;
        }
        site.keeps_its_place.set(self.purges);
        let gap_ms = if is_replica { 300 } else { world.pick(&[30, 300]) };
        while self.is_stormy() {
            world.wait(gap_ms).await;
            let thread = world.pick(&["", "IO_THREAD", "SQL_THREAD"]);
            match world.within(0..if is_replica { 6 } else { 2 }) {
                0 => _ = workload::operate(world, site, &["FLUSH BINARY LOGS"]).await,
                1 => _ = workload::operate(world, site, &["SHOW BINARY LOG STATUS"]).await,
                2 if !self.purges => _ = workload::point_at_source(world, site).await,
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

    /// The servers take work again, and each ends up with the source's rows and a binlog of them all.
    async fn settle(&self) {
        let (world, writer) = (&*self.world, self.writer(false));
        while !writer.attempt(&mut None).await {
            workload::change_schema(world, &self.sites[0]).await;
            sleep(POLL).await;
        }
        let source = self.bring_to_rest(&self.sites[0], None).await;
        self.backups.borrow().check_whole_epochs("a backup", &source);
        for pair in self.sites.windows(2) {
            let (replica, name) = (self.bring_to_rest(&pair[1], Some(&pair[0])).await, pair[1].name);
            // The model has tied the rows to the journal.
            assert!(replica.journal.keys().eq(source.journal.keys()), "{name} differs from the source");
            assert_eq!(replica.schema_steps, source.schema_steps, "the schema of {name} differs from the source's");
            pair[1].commitments.borrow().check_whole_epochs(name, &source);
        }
    }

    /// Waits until `site` has applied and logged everything. A shutdown that began in the storm may get in between.
    async fn bring_to_rest(&self, site: &Site, upstream: Option<&Site>) -> View {
        let attempt = async || {
            if let Some(upstream) = upstream {
                workload::operate(&self.world, site, &["START REPLICA"]).await.then_some(())?;
                (site.node()?.replica.status()?.applied >= upstream.binlog_end()?).then_some(())?;
            }
            workload::operate(&self.world, site, &["SHOW BINARY LOG STATUS"]).await.then_some(())?;
            let (node, view, audit) = (site.node()?, site.inspect()?, site.audit.borrow());
            let is_logged = view.journal.values().all(|&epoch| epoch <= audit.last_logged(view.indexed));
            (is_logged && audit.has_caught_up(&site.binlog_end()?)).then_some(())?;
            let (first_file, _) = node.binlog.as_ref()?.files().remove(0);
            audit.check_complete(site.name, &view, &view::binlog_index(&node), &first_file);
            Some(view)
        };
        loop {
            sleep(POLL).await;
            if let Some(view) = attempt().await {
                return view;
            }
        }
    }
}
