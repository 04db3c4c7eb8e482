//! One run: a chain of servers under load and faults, then calm, in which the copies must become equal.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use epochline::runtime::sleep;

use crate::backups;
use crate::model::{Commitments, Model};
use crate::site::{SOURCE_ID, Site};
use crate::stage::{OPERATOR, POLL, Stage};
use crate::view::{self, View};
use crate::workload::{self, Writer};
use crate::world::World;

struct Scenario {
    world: Rc<World>,
    model: Rc<RefCell<Model>>,
    /// Each of its sites replicates from the one before.
    stage: Rc<Stage>,
    /// Then no replica is sent back to the oldest file, which might be gone before it is read.
    purges: bool,
    /// What the source's backups hold.
    backups: RefCell<Commitments>,
}

pub async fn play(world: Rc<World>, folder: PathBuf) {
    let (model, servers) = (Rc::default(), if world.one_in(4) { 3 } else { 2 });
    let sites = (SOURCE_ID..).take(servers).map(|id| Site::launch(&world, &model, &folder, id)).collect();
    let (stage, purges, backups) = (Stage::new(&world, sites), world.one_in(3), RefCell::default());
    let scenario = Rc::new(Scenario { world: world.clone(), model, stage: stage.clone(), purges, backups });
    stage.begin_storm();

    for number in 0..world.within(1..=3) {
        let makes_large_changes = number == 0 && world.one_in(5);
        scenario.spawn_client("writer", async move |scenario| scenario.write(makes_large_changes).await);
    }
    scenario.spawn_client(OPERATOR, async |scenario| scenario.change_schema().await);
    for site in stage.sites.clone() {
        scenario.spawn_client(OPERATOR, async move |scenario| scenario.operate(&site).await);
    }
    if purges {
        scenario.spawn_client(OPERATOR, async |scenario| scenario.purge().await);
    }
    if world.one_in(3) {
        scenario.spawn_client(OPERATOR, async move |scenario| scenario.back_up(&folder).await);
    }

    // Mostly the tables are made first, so that the faults meet more commits.
    sleep(Duration::from_millis(world.pick(&[0, 150, 150]))).await;
    stage.strike_until_calm(world.pick(&[80, 200, 400])).await;
    scenario.spawn_client(OPERATOR, async |scenario| scenario.settle().await);
    stage.finish_clients("the copies become equal").await;
}

impl Scenario {
    fn spawn_client(self: &Rc<Self>, name: &'static str, work: impl AsyncFnOnce(&Self) + 'static) {
        let scenario = self.clone();
        self.stage.spawn_client(name, async move |_| work(&scenario).await);
    }

    fn writer(&self, makes_large_changes: bool) -> Writer {
        Writer {
            world: self.world.clone(),
            model: self.model.clone(),
            source: self.stage.sites[0].clone(),
            makes_large_changes,
        }
    }

    async fn write(&self, makes_large_changes: bool) {
        let (writer, mut connection) = (self.writer(makes_large_changes), None);
        while self.stage.is_stormy() {
            // In bursts, so that epochs hold several transactions and the run stays short.
            let goes_on = writer.attempt(&mut connection).await && !self.world.one_in(5);
            self.world.wait(if goes_on { 3 } else { 50 }).await;
        }
    }

    async fn change_schema(&self) {
        let gap_ms = self.world.pick(&[120, 500]);
        while self.stage.is_stormy() {
            let is_set_up = workload::change_schema(&self.world, &self.stage.sites[0]).await;
            self.world.wait(if is_set_up { gap_ms } else { 2 }).await;
        }
    }

    async fn purge(&self) {
        while self.stage.is_stormy() {
            self.world.wait(60).await;
            let at = self.world.within(0..self.stage.sites.len());
            workload::purge(&self.world, &self.stage.sites[at], self.stage.sites.get(at + 1).map(|site| &**site)).await;
        }
    }

    async fn back_up(&self, folder: &Path) {
        for number in (0..).take_while(|_| self.stage.is_stormy()) {
            sleep(Duration::from_millis(self.world.within(50..300))).await;
            let folder = folder.join(format!("backup {number}"));
            if let Some(view) = backups::take_and_restore(&self.world, &self.stage.sites[0], folder).await {
                self.model.borrow().check("a backup", &view);
                self.backups.borrow_mut().note_applied("a backup", &view);
            }
        }
    }

    async fn operate(&self, site: &Site) {
        let source_id = (site.id != SOURCE_ID).then(|| site.id - 1);
        while let Some(id) = source_id
            && !workload::point_at_source(&self.world, site, id).await
        {
            sleep(POLL).await;
        }
        site.keeps_its_place.set(self.purges);
        self.stage.operate(site, source_id, !self.purges).await;
    }

    /// The servers take work again, and each ends up with the source's rows and a binlog of them all.
    async fn settle(&self) {
        let (world, writer) = (&*self.world, self.writer(false));
        while !writer.attempt(&mut None).await {
            workload::change_schema(world, &self.stage.sites[0]).await;
            sleep(POLL).await;
        }
        let source = self.bring_to_rest(&self.stage.sites[0], None).await;
        self.backups.borrow().check_whole_epochs("a backup", &source);
        for pair in self.stage.sites.windows(2) {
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
