//! Nodes die, pause and are cut off under load, while another cluster follows.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use mysql::Conn;
use mysql::prelude::Queryable;
use rustix::process::Signal;

use crate::common::{PATIENCE, Server, error_code, wait_until};
use crate::support::bank::{self, Books};
use crate::support::binlog;
use crate::support::nodes::Nodes;
use crate::{PAIR, follow};

const FLAGS: &[&str] = &["--time-between-epochs=20", "--checkpoint-redo-size=64K"];

#[derive(Default)]
struct Load {
    next: AtomicI64,
    acknowledged: Mutex<BTreeSet<i64>>,
    refused: Mutex<BTreeSet<i64>>,
    is_over: AtomicBool,
}

impl Load {
    fn run(&self, options: mysql::OptsBuilder) {
        let (mut connection, end) = (None, Instant::now() + 3 * PATIENCE);
        while !self.is_over.load(Relaxed) && Instant::now() < end {
            thread::sleep(Duration::from_millis(5));
            connection = connection.or_else(|| Conn::new(options.clone()).ok());
            let (Some(session), id) = (&mut connection, self.next.fetch_add(1, Relaxed)) else { continue };
            match bank::transfer(session, id) {
                Ok(()) => drop(self.acknowledged.lock().unwrap().insert(id)),
                Err(mysql::Error::MySqlError(error)) => {
                    assert!([1053, 1213, 1297].contains(&error.code), "{error}");
                    self.refused.lock().unwrap().insert(id);
                }
                Err(_) => connection = None,
            }
        }
    }

    fn await_commits(&self) {
        let goal = self.acknowledged.lock().unwrap().len() + 20;
        wait_until("writes go on", || self.acknowledged.lock().unwrap().len() >= goal);
    }
}

/// Ends the load when a check fails, too.
struct Running<'a>(&'a Load);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, Relaxed);
    }
}

fn under_load(roles: &[&'static str], faults: impl FnOnce(&mut Nodes, &Load)) {
    let (mut nodes, replica, load) = (Nodes::start(1, roles, FLAGS), Server::start(9, &[]), Load::default());
    follow(&replica, &nodes.hosts());
    bank::open(&nodes.servers[0]);
    thread::scope(|scope| {
        let _running = Running(&load);
        for at in nodes.serving() {
            let (options, load) = (nodes.servers[at].options(), &load);
            scope.spawn(move || load.run(options));
        }
        load.await_commits();
        faults(&mut nodes, &load);
        load.await_commits();
    });
    let leader = &nodes.servers[nodes.await_whole()];
    let books = Books::read(leader);
    books.assert_balanced();
    assert!(load.acknowledged.lock().unwrap().iter().all(|id| books.ledger.contains_key(id)), "a commit is lost");
    assert!(!load.refused.lock().unwrap().iter().any(|id| books.ledger.contains_key(id)), "a refused commit counts");

    let mut logged_epochs = Vec::new();
    for server in nodes.serving().into_iter().map(|at| &nodes.servers[at]) {
        let groups = binlog::groups(server);
        assert_eq!(bank::audit(&groups), books);
        logged_epochs.push(binlog::epochs(&groups, server.server_id));
    }
    assert!(logged_epochs.iter().all(|epochs| *epochs == logged_epochs[0]), "the binlogs have different epochs");
    wait_until("the replica has the last epoch", || {
        assert_eq!(replica.replica_status("Last_SQL_Error"), "");
        replica.one::<Option<u64>>("SELECT MAX(epoch) FROM mysql.ndb_apply_status").as_ref() >= logged_epochs[0].last()
    });
    assert_eq!(Books::read(&replica), books);
}

#[test]
fn each_role_is_killed_paused_and_cut_off() {
    under_load(&["data", "data", "binlog", "arbiter"], |nodes, load| {
        for fault in ["kill", "pause", "split"] {
            for role in ["leader", "member", "binlog", "arbiter"] {
                let leader = nodes.await_whole();
                let at = [leader, 1 - leader, 2, 3]
                    [["leader", "member", "binlog"].iter().take_while(|&&it| it != role).count()];
                match fault {
                    "kill" => nodes.servers[at].kill(),
                    "pause" => nodes.servers[at].signal(Signal::STOP),
                    _ => nodes.cut_off(at),
                }
                load.await_commits();
                match fault {
                    "kill" => nodes.servers[at].launch(),
                    "pause" => nodes.servers[at].signal(Signal::CONT),
                    _ => nodes.mend(),
                }
            }
        }
    });
}

#[test]
fn all_nodes_crash_and_are_restarted_in_turn() {
    under_load(PAIR, |nodes, load| {
        nodes.restart_all();
        for at in [0, 1, 2, 0] {
            load.await_commits();
            nodes.await_whole();
            assert!(nodes.servers[at].terminate().success());
            nodes.servers[at].launch();
        }
    });
}

#[test]
fn a_node_that_is_cut_off_answers_nothing() {
    let nodes = Nodes::start(1, PAIR, FLAGS);
    nodes.servers[0].run("CREATE DATABASE d; CREATE TABLE d.t (v INT)");
    let leader = nodes.await_whole();
    let mut stale = nodes.servers[leader].connect();
    nodes.cut_off(leader);
    let write = || Conn::new(nodes.servers[1 - leader].options())?.query_drop("INSERT INTO d.t VALUES (1)");
    wait_until("the other side goes on", || write().is_ok());
    assert_eq!(error_code(stale.query_drop("SELECT * FROM d.t")), 1297);
    assert_eq!(error_code(Conn::new(nodes.servers[leader].options())), 1297);
}

#[test]
fn a_transaction_does_not_outlive_its_leader_through_a_statement_on_the_binlog() {
    let nodes = Nodes::start(1, &["data", "data", "binlog"], &[]);
    nodes.servers[2].run("CREATE DATABASE d; CREATE TABLE d.t (v INT)");
    let (leader, mut session) = (nodes.await_whole(), nodes.servers[2].connect());
    session.query_drop("BEGIN; INSERT INTO d.t VALUES (1)").unwrap();
    nodes.servers[leader].signal(Signal::STOP);
    assert_eq!(error_code(session.query_drop("SHOW BINARY LOG STATUS")), 1297);
    session.query_drop("COMMIT").unwrap();
    assert_eq!(nodes.servers[2].rows::<i32>("SELECT v FROM d.t"), [0; 0]);
}

#[test]
fn the_cluster_waits_for_the_node_that_has_the_last_commit_and_names_it() {
    let mut nodes = Nodes::start(1, PAIR, &["--checkpoint-redo-size=4K", "--cluster-redo-keep-size=0"]);
    nodes.servers[1].kill();
    nodes.servers[0].run("CREATE DATABASE d; CREATE TABLE d.t (v INT); INSERT INTO d.t VALUES (7); FLUSH ENGINE LOGS");
    nodes.servers[0].kill();
    nodes.servers[1].launch();
    wait_until("node 2 says why it waits", || nodes.servers[1].log().contains("it needs node 1, with its data folder"));
    nodes.servers[0].restart();
    nodes.servers[1].await_ready().unwrap();
    assert!(nodes.servers[1].log().contains("no longer reaches back"));

    // An empty disk takes its place, and is then the only one.
    nodes.servers[0].kill();
    std::fs::remove_dir_all(nodes.servers[0].datadir()).unwrap();
    nodes.servers[0].restart();
    nodes.servers[1].kill();
    wait_until("node 1 leads", || nodes.states(0).is_some_and(|states| states[0] == "leader"));
    assert_eq!(nodes.servers[0].rows::<i32>("SELECT v FROM d.t"), [7]);
}
