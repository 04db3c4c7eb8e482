//! Clusters that both write, in histories that are spelled out. NDB's own answers are in `ndb_transcripts`.

#[path = "../common/mod.rs"]
mod common;
#[path = "../support/mod.rs"]
mod support;

mod default_rule;
mod functions;
mod rules;
mod schemas;
mod topologies;

use common::Server;
use mysql::Row;
use mysql::prelude::Queryable;

/// Two servers that follow each other, but apply only when told to. Statements run in the database `t`.
struct Pair {
    a: Server,
    b: Server,
}

fn start(id: u32, flags: &[&str]) -> Server {
    let server = support::busy_server(id, &[&["--skip-replica-start", "--ndb-log-transaction-id"], flags].concat());
    server.run("SET sql_log_bin = 0; CREATE DATABASE t");
    server
}

/// Runs statements in one session. No two calls share an epoch.
#[track_caller]
fn write(server: &Server, sql: &str) {
    let mut conn = server.connect();
    for sql in ["USE t"].into_iter().chain(sql.split("; ")) {
        conn.query_drop(sql).unwrap_or_else(|error| panic!("{sql}: {error}"));
    }
    server.position();
}

/// The rows of a query, each with spaces between its columns.
#[track_caller]
fn read(server: &Server, sql: &str) -> Vec<String> {
    let cell = |value| mysql::from_value::<Option<String>>(value).unwrap_or("NULL".into());
    let shown = |row: Row| row.unwrap().into_iter().map(cell).collect::<Vec<_>>().join(" ");
    server.rows(sql).into_iter().map(shown).collect()
}

fn status(server: &Server, name: &str) -> u64 {
    server.one::<(String, u64)>(&format!("SHOW STATUS LIKE '{name}'")).1
}

#[track_caller]
fn deliver(from: &Server, to: &Server) {
    to.run("START REPLICA");
    to.catch_up(from);
    to.run("STOP REPLICA");
}

/// Delivers round the circle until no binlog grows.
#[track_caller]
fn settle(circle: &[&Server]) {
    let positions = || circle.iter().map(|server| server.position()).collect::<Vec<_>>();
    for _ in 0..10 {
        let before = positions();
        (0..circle.len()).for_each(|at| deliver(circle[at], circle[(at + 1) % circle.len()]));
        if before == positions() {
            return;
        }
    }
    panic!("the circle never falls silent");
}

impl Pair {
    /// `setup` runs on both, unlogged.
    fn new(flags: &[&str], setup: &str) -> Self {
        let pair = Self::apart(flags, setup);
        pair.a.point_at(&pair.b, &pair.b.position());
        pair.b.point_at(&pair.a, &pair.a.position());
        pair
    }

    /// Neither has a source yet.
    fn apart(flags: &[&str], setup: &str) -> Self {
        let pair = Self { a: start(1, flags), b: start(2, flags) };
        [&pair.a, &pair.b].iter().for_each(|server| write(server, &format!("SET sql_log_bin = 0; {setup}")));
        pair
    }

    fn with_roles(self) -> Self {
        self.a.run("SET GLOBAL ndb_applier_conflict_role = 'PRIMARY'");
        self.b.run("SET GLOBAL ndb_applier_conflict_role = 'secondary'");
        self
    }

    /// Settles, and checks that both then answer a query so.
    #[track_caller]
    fn ends_with(&self, sql: &str, rows: &[&str]) {
        settle(&[&self.a, &self.b]);
        assert_eq!(read(&self.a, sql), rows, "on A");
        assert_eq!(read(&self.b, sql), rows, "on B");
    }
}
