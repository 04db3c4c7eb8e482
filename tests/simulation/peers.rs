//! One run of a pair or a circle of three in which every server writes, under faults and with clocks that disagree.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use epochline::error::{Code, Error, Result};
use epochline::mysql::{Client, ConnectOptions};
use epochline::runtime::sleep;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

use crate::active_active::{self, DATABASE, Plan, REFUSALS, Rows, Rule, Session};
use crate::process::Clock;
use crate::site::{Habits, Site};
use crate::stage::{OPERATOR, POLL, Stage};
use crate::workload::{self, expect_refusal};
use crate::world::World;

const HOUR_S: i64 = 3600;
const PAUSE: Duration = Duration::from_millis(250);

struct Connection {
    world: Rc<World>,
    name: &'static str,
    client: Client,
}

impl Session for Connection {
    type Error = Error;

    async fn query(&mut self, sql: &str) -> Result<Rows> {
        let text = |field: Option<Vec<u8>>| field.map_or("NULL".into(), |bytes| String::from_utf8(bytes).unwrap());
        let rows = self.client.query(sql).await.map(|answer| answer.rows);
        let rows = rows.map(|rows| rows.into_iter().map(|row| row.into_iter().map(text).collect()).collect());
        self.world.note(self.name, format_args!("answers {sql} with {rows:?}"));
        rows
    }

    async fn pause(&mut self) {
        sleep(PAUSE).await;
    }
}

async fn connect(world: &Rc<World>, site: &Site, database: Option<&str>) -> Result<Connection> {
    let client = Client::connect(&ConnectOptions { database: database.map(Into::into), ..site.login() }).await?;
    Ok(Connection { world: world.clone(), name: site.name, client })
}

async fn connect_to_all(stage: &Stage) -> Result<Vec<Connection>> {
    let mut connections = Vec::new();
    for site in &stage.sites {
        connections.push(connect(&stage.world, site, None).await?);
    }
    Ok(connections)
}

fn generator(world: &World) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(world.within(0..=u64::MAX))
}

pub async fn play(world: Rc<World>, folder: PathBuf) {
    let (rule, servers) =
        world.pick(&[(Rule::LatestWins, 2), (Rule::LatestWins, 3), (Rule::Epoch2, 2), (Rule::Epoch2Trans, 2)]);
    let plan = Rc::new(Plan::draw(rule, servers, &mut generator(&world)));
    let skewed = [-HOUR_S, 0, HOUR_S].map(Clock::Ahead);
    let weather = world.within(0..4);
    let launch = |id| {
        let clocks = match weather {
            0 => vec![Clock::Ahead(0)],
            1 => vec![Clock::Frozen],
            2 => vec![skewed[id as usize - 1]],
            _ => skewed.into(),
        };
        world.note("all", format_args!("server {id} has {clocks:?} and {:?}", plan.flags(id)));
        let habits = Habits { name: ["A", "B", "C"][id as usize - 1], flags: plan.flags(id), clocks };
        Site::launch_with(&world, &Rc::default(), &folder, id, habits)
    };
    let stage = Stage::new(&world, (1..=servers).map(launch).collect());
    world.note("all", format_args!("{plan:?}"));

    stage.calm();
    let own_plan = plan.clone();
    stage.spawn_client(OPERATOR, async move |stage| set_up(stage, &own_plan).await.unwrap());
    stage.finish_clients("the circle is set up").await;

    stage.begin_storm();
    for site in &stage.sites {
        for _ in 0..world.within(1..=2) {
            let (site, plan) = (site.clone(), plan.clone());
            stage.spawn_client("writer", async move |stage| write(stage, &site, &plan).await);
        }
        let (site, source_id) = (site.clone(), plan.source_of(site.id));
        stage.spawn_client(OPERATOR, async move |stage| stage.operate(&site, Some(source_id), true).await);
    }
    stage.strike_until_calm(world.pick(&[60, 200, 1000])).await;
    stage.spawn_client(OPERATOR, async move |stage| verify(stage, &plan).await);
    stage.finish_clients("the copies become equal").await;
}

async fn set_up(stage: &Stage, plan: &Plan) -> Result<()> {
    for site in &stage.sites {
        while !workload::point_at_source(&stage.world, site, plan.source_of(site.id)).await {
            sleep(POLL).await;
        }
    }
    let mut connections = connect_to_all(stage).await?;
    for statement in plan.schema() {
        connections[0].query(&statement).await?;
    }
    active_active::come_to_rest(&mut connections).await.map(drop)
}

async fn write(stage: &Stage, site: &Site, plan: &Plan) {
    let (world, mut chance) = (&stage.world, generator(&stage.world));
    let mut work = async || {
        let mut connection = connect(world, site, Some(DATABASE)).await?;
        while stage.is_stormy() {
            match active_active::write(plan, &mut connection, &mut chance).await {
                Ok(()) => world.count(site.name, "commit"),
                Err(error) if REFUSALS.contains(&error.code().0) => _ = connection.query("ROLLBACK").await?,
                Err(error) => return Err(error),
            }
            // In bursts, so that epochs hold several transactions.
            world.wait(if world.one_in(5) { 50 } else { 3 }).await;
        }
        Ok(())
    };
    while stage.is_stormy() {
        work().await.unwrap_or_else(|error| expect_refusal(world, &error, &[]));
        world.wait(20).await;
    }
}

async fn verify(stage: &Stage, plan: &Plan) {
    let attempt = async || {
        let mut connections = connect_to_all(stage).await?;
        for connection in &mut connections {
            connection.query("START REPLICA").await?;
        }
        active_active::verify(plan, &mut connections).await
    };
    loop {
        // A shutdown that began in the storm may still be under way.
        if stage.sites.iter().all(|site| site.inspect().is_some() && !site.is_shutting_down.get()) {
            match attempt().await {
                Ok(met) => return met.into_iter().for_each(|event| stage.world.count("all", event)),
                Err(error) => expect_refusal(&stage.world, &error, &[Code::STORAGE]),
            }
        }
        sleep(POLL).await;
    }
}
