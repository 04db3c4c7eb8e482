//! Pairs and circles of real servers that all write, with `kill -9`, link cuts and clocks an hour apart.
//!
//! `EPOCHLINE_CONVERGENCE_ROUNDS` sets the number of rounds for each rule and topology.

mod common;
mod support;

use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::{Duration, Instant};

use common::{PASSWORD, PATIENCE, Server, wait_until};
use mysql::prelude::Queryable;
use mysql::{Conn, OptsBuilder};
use rand::prelude::*;
use support::active_active::{self, DATABASE, Plan, REFUSALS, Rows, Rule, Session};
use support::relay::Link;
use support::{DURABILITIES, clock, cpus};

const DEFAULT_ROUNDS: u64 = 1;
const FAULTS_PER_ROUND: usize = 8;
const HOUR_S: i64 = 3600;

impl Session for Conn {
    type Error = mysql::Error;

    async fn query(&mut self, sql: &str) -> mysql::Result<Rows> {
        let text = |field| mysql::from_value::<Option<String>>(field).unwrap_or("NULL".into());
        self.query_map(sql, |row: mysql::Row| row.unwrap().into_iter().map(text).collect())
    }

    async fn pause(&mut self) {
        thread::sleep(Duration::from_millis(100));
    }
}

/// These sessions block, so their futures never wait.
fn finish<T>(work: impl Future<Output = T>) -> T {
    let Poll::Ready(result) = pin!(work).poll(&mut Context::from_waker(Waker::noop())) else { unreachable!() };
    result
}

/// Each server replicates from the one before it, and the first from the last.
struct Circle {
    servers: Vec<Server>,
    /// By the server that reads through it.
    links: Vec<Link>,
}

impl Circle {
    /// Each server is given by its flags, and by how many seconds its clock is ahead.
    fn start(servers: impl IntoIterator<Item = (Vec<String>, i64)>) -> Self {
        let start = |(id, (flags, ahead_s))| {
            let mut server = Server::stopped(id, &["--time-between-epochs=20", &cpus(2)]);
            server.flags.extend(flags);
            clock::start_ahead(&mut server, ahead_s);
            server
        };
        let servers: Vec<_> = (1..).zip(servers).map(start).collect();
        let sources = servers.iter().cycle().skip(servers.len() - 1).take(servers.len());
        let links: Vec<_> = sources.map(|source| Link::to(source.port)).collect();
        for (server, link) in servers.iter().zip(&links) {
            server.run(&format!(
                "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {}, SOURCE_USER = 'root', \
                 SOURCE_PASSWORD = '{PASSWORD}', SOURCE_CONNECT_RETRY = 1; START REPLICA",
                link.port
            ));
        }
        Self { servers, links }
    }

    fn connect(&self) -> Vec<Conn> {
        self.servers.iter().map(Server::connect).collect()
    }

    fn come_to_rest(&self) {
        self.links.iter().for_each(Link::mend);
        finish(active_active::come_to_rest(&mut self.connect())).unwrap();
    }

    fn strike(&mut self, chance: &mut StdRng) {
        let at = chance.random_range(0..self.servers.len());
        match chance.random_range(0..6) {
            0 | 1 => self.servers[at].restart(),
            2 | 3 => self.links[at].cut(),
            4 => self.links.iter().for_each(Link::cut),
            _ => self.links.iter().for_each(Link::mend),
        }
    }
}

/// Tells the writers to stop when it is dropped, which a failure does too.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

fn keep_writing(plan: &Plan, login: OptsBuilder, mut chance: StdRng, commits: &AtomicUsize, stop: &AtomicBool) {
    let deadline = Instant::now() + 2 * PATIENCE;
    let goes_on = || !stop.load(Relaxed) && Instant::now() < deadline;
    let mut work = || {
        let mut conn = Conn::new(login.clone())?;
        while goes_on() {
            match finish(active_active::write(plan, &mut conn, &mut chance)) {
                Ok(()) => _ = commits.fetch_add(1, Relaxed),
                Err(mysql::Error::MySqlError(error)) if REFUSALS.contains(&error.code) => {
                    conn.query_drop("ROLLBACK")?
                }
                Err(error) => return Err(error),
            }
            thread::sleep(Duration::from_millis(chance.random_range(0..4)));
        }
        Ok(())
    };
    while goes_on() {
        if let Err(mysql::Error::MySqlError(error)) = work() {
            panic!("a client gets {error}");
        }
        thread::sleep(Duration::from_millis(10));
    }
}

fn play(rule: Rule, servers: u32, round: u64) {
    let mut chance = StdRng::seed_from_u64(round << 8 | (rule as u64) << 4 | u64::from(servers));
    let plan = &Plan::draw(rule, servers, &mut chance);
    println!("round {round}: {plan:?}");
    let mut clocks = [-HOUR_S, 0, HOUR_S];
    clocks.shuffle(&mut chance);
    let mut circle = Circle::start((1..=servers).zip(clocks).map(|(id, ahead_s)| {
        let own = [DURABILITIES.choose(&mut chance).unwrap(), "--checkpoint-redo-size=8K", "--max-binlog-size=16K"];
        (plan.flags(id).into_iter().chain(own.map(Into::into)).collect(), ahead_s)
    }));
    circle.servers[0].run(&plan.schema().join("; "));
    circle.come_to_rest();

    let (commits, stop) = (&AtomicUsize::new(0), &AtomicBool::new(false));
    thread::scope(|threads| {
        let _stop = Stop(stop);
        for server in circle.servers.iter().chain(&circle.servers) {
            let (login, chance) = (server.options().db_name(Some(DATABASE)), StdRng::from_rng(&mut chance));
            threads.spawn(move || keep_writing(plan, login, chance, commits, stop));
        }
        for _ in 0..FAULTS_PER_ROUND {
            let goal = commits.load(Relaxed) + chance.random_range(20..120);
            wait_until("the writers have gone on", || commits.load(Relaxed) >= goal);
            circle.strike(&mut chance);
        }
    });
    circle.come_to_rest();
    let met = finish(active_active::verify(plan, &mut circle.connect())).unwrap();
    println!("round {round}: {commits:?} commits met {met:?}");
    assert!(!met.is_empty(), "round {round} had no conflict");
}

fn play_rounds(rule: Rule, servers: u32) {
    let rounds = std::env::var("EPOCHLINE_CONVERGENCE_ROUNDS").map_or(DEFAULT_ROUNDS, |rounds| rounds.parse().unwrap());
    (0..rounds).for_each(|round| play(rule, servers, round));
}

#[test]
fn a_pair_converges_under_the_default_rule() {
    play_rounds(Rule::LatestWins, 2);
}

#[test]
fn a_circle_of_three_converges_under_the_default_rule() {
    play_rounds(Rule::LatestWins, 3);
}

#[test]
fn a_pair_converges_under_epoch2() {
    play_rounds(Rule::Epoch2, 2);
}

#[test]
fn a_pair_converges_under_epoch2_trans() {
    play_rounds(Rule::Epoch2Trans, 2);
}

#[test]
fn a_delete_beats_an_older_update_after_a_restart_and_a_sweep() {
    let mut circle = Circle::start([(Vec::new(), 0), (vec!["--checkpoint-redo-size=4K".into()], HOUR_S)]);
    let tombstones = |server: &Server| server.one::<(String, u64)>("SHOW STATUS LIKE 'Epochline_tombstones'").1;
    circle.servers[0].run("CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY, note TEXT)");
    circle.servers[0].run("INSERT INTO d.t VALUES (1, 'contested'), (2, 'swept')");
    circle.come_to_rest();

    // B's tombstone of row 2 can go once A's acknowledgement arrives, which waits in B's relay log.
    let [a, b] = &mut circle.servers[..] else { unreachable!() };
    b.run("STOP REPLICA SQL_THREAD; DELETE FROM d.t WHERE id = 2");
    a.catch_up(b);
    let (_, acknowledged) = a.position();
    wait_until("B has the acknowledgement", || b.replica_status("Read_Source_Log_Pos") == acknowledged.to_string());
    circle.links.iter().for_each(Link::cut);
    a.run("UPDATE d.t SET note = 'updated on A' WHERE id = 1");
    b.run("DELETE FROM d.t WHERE id = 1");
    wait_until("B has both tombstones", || tombstones(b) == 2);
    b.run("START REPLICA");
    wait_until("B has swept the older one", || tombstones(b) == 1);
    b.run("INSERT INTO d.t VALUES (3, REPEAT('x', 20000))");
    b.restart();
    assert!(tombstones(b) >= 1);

    circle.come_to_rest();
    for server in &circle.servers {
        assert_eq!(server.rows::<i32>("SELECT id FROM d.t"), [3]);
    }
    let losses: Vec<(String, String)> = circle.servers[1].rows("SELECT operation, cause FROM epochline.conflicts");
    assert_eq!(losses, [("UPDATE_ROW".into(), "LATER_WRITE_WINS".into())]);
}

#[test]
fn a_loser_that_is_relayed_in_one_epoch_with_its_winner_is_still_recorded() {
    let circle = Circle::start([0, 0, HOUR_S].map(|ahead_s| (vec!["--time-between-epochs=30000".into()], ahead_s)));
    let [a, _, c] = &circle.servers[..] else { unreachable!() };
    a.run("CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY, writer CHAR(1) UNIQUE)");
    circle.come_to_rest();
    circle.links[2].cut();
    a.run("INSERT INTO d.t VALUES (1, 'A')");
    c.run("INSERT INTO d.t VALUES (1, 'C')");
    a.catch_up(c);

    circle.come_to_rest();
    for server in &circle.servers {
        assert_eq!(server.rows::<String>("SELECT writer FROM d.t"), ["C"]);
    }
    assert_eq!(c.rows::<String>("SELECT after_row FROM epochline.conflicts"), [r#"{"id": 1, "writer": "A"}"#]);
}
