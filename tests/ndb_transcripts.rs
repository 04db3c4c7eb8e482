//! Plays the two-cluster transcripts in `tests/ndb`, and compares each answer with the one that NDB gave.
//!
//! A has server id 100 and B 200. Each replicates from the other, but applies only when told to. They are lone
//! servers, and then clusters of two data nodes each.
//!
//! ```text
//! == NAME       starts a case: an empty database `t` and an empty mysql.ndb_replication on both
//! both: SQL     runs on A and on B with sql_log_bin=0
//! A: SQL; SQL   runs on A (or B); no two lines share an epoch
//! A? SQL        a query; its rows follow, indented, with | between columns
//! deliver A>B   B applies all that A has logged
//! settle        delivers both ways in turn until neither binlog grows
//! counters A    the Ndb_conflict_* counts that moved since the case began, indented
//! ```
//!
//! A statement that fails answers `error NUMBER`, indented.

mod common;
mod support;

use std::collections::BTreeMap;

use common::{Server, error_code};
use mysql::prelude::Queryable;
use mysql::{Conn, Row};
use support::nodes::Nodes;

const FLAGS: [&str; 5] = [
    "--ndb-log-transaction-id",
    "--ndb-log-empty-update",
    "--ndb-applier-allow-skip-epoch",
    "--time-between-epochs=10",
    "--commit-durability=epoch",
];
/// These depend on how many passes an applier makes, or are epoch numbers.
const NOT_COMPARED: [&str; 3] = ["last_", "detect_iter", "row_conflict"];

struct Site {
    /// A cluster's sessions and replicas use its follower, so that all they do crosses between its nodes.
    server: Server,
    _other_nodes: Option<Nodes>,
    session: Conn,
    baseline: BTreeMap<String, u64>,
}

impl Site {
    fn lone(server_id: u32) -> Self {
        let server = Server::start(server_id, &FLAGS);
        Self { session: server.connect(), server, _other_nodes: None, baseline: BTreeMap::new() }
    }

    /// The transcripts name one server id for each side: that of the node whose binlog is read.
    fn of_nodes(server_id: u32) -> Self {
        let mut nodes = Nodes::start(server_id, &["data", "data", "arbiter"], &[&FLAGS[..], &[Nodes::STEADY]].concat());
        nodes.hand_over();
        let server = nodes.servers.remove(0);
        Self { session: server.connect(), server, _other_nodes: Some(nodes), baseline: BTreeMap::new() }
    }

    #[track_caller]
    fn run(&mut self, sql: &str) {
        self.session.query_drop(sql).unwrap();
    }

    fn unlogged(&mut self, sql: &str) -> mysql::Result<()> {
        self.run("SET sql_log_bin=0");
        let result = self.session.query_drop(sql);
        self.run("SET sql_log_bin=1");
        result
    }

    fn position(&mut self) -> (String, u64) {
        let status: Row = self.session.query_first("SHOW BINARY LOG STATUS").unwrap().unwrap();
        (status.get(0).unwrap(), status.get(1).unwrap())
    }

    fn counters(&mut self) -> BTreeMap<String, u64> {
        let rows: Vec<(String, u64)> = self.session.query("SHOW GLOBAL STATUS LIKE 'Ndb_conflict%'").unwrap();
        rows.into_iter().filter(|(name, _)| !NOT_COMPARED.iter().any(|part| name.contains(part))).collect()
    }

    fn apply_up_to(&mut self, (file, offset): (String, u64)) {
        self.run("START REPLICA");
        let wait = format!("SELECT SOURCE_POS_WAIT('{file}', {offset}, 120)");
        let waited: Option<i64> = self.session.query_first(wait).unwrap().unwrap();
        assert!(waited >= Some(0), "{}", self.server.replica_status("Last_SQL_Error"));
        self.run("STOP REPLICA");
        self.position();
    }
}

struct Pair([Site; 2]);

impl Pair {
    fn site(&mut self, name: &str) -> &mut Site {
        &mut self.0[usize::from(name.starts_with('B'))]
    }

    fn begin(&mut self) {
        for site in &mut self.0 {
            site.run("STOP REPLICA");
            site.run("SET GLOBAL ndb_applier_conflict_role='NONE'");
            site.run("SET ndb_log_exclusive_reads=0");
            for sql in [
                "DROP DATABASE IF EXISTS t",
                "CREATE DATABASE t CHARACTER SET latin1",
                "DELETE FROM mysql.ndb_replication",
            ] {
                site.unlogged(sql).unwrap();
            }
            site.run("USE t");
            site.baseline = site.counters();
        }
        for [own, peer] in [[0, 1], [1, 0]] {
            let position = self.0[peer].position();
            self.0[own].server.point_at(&self.0[peer].server, &position);
        }
    }

    fn deliver(&mut self, from: &str, to: &str) {
        let position = self.site(from).position();
        self.site(to).apply_up_to(position);
    }

    fn settle(&mut self) {
        let is_silent = |_| {
            let before = self.0.each_mut().map(Site::position);
            self.deliver("A", "B");
            self.deliver("B", "A");
            before == self.0.each_mut().map(Site::position)
        };
        assert!((0..12).any(is_silent), "the clusters never fall silent");
    }

    fn step(&mut self, line: &str) -> mysql::Result<Vec<String>> {
        let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
        match word {
            "both:" => self.0.iter_mut().try_for_each(|site| site.unlogged(rest))?,
            "A:" | "B:" => {
                rest.split("; ").try_for_each(|sql| self.site(word).session.query_drop(sql))?;
                self.site(word).position();
            }
            "A?" | "B?" => {
                let cell = |value| mysql::from_value::<Option<String>>(value).unwrap_or("NULL".into());
                let shown = |row: Row| row.unwrap().into_iter().map(cell).collect::<Vec<_>>().join(" | ");
                return self.site(word).session.query_map(rest, shown);
            }
            "deliver" => self.deliver(&rest[..1], &rest[2..]),
            "settle" => self.settle(),
            "counters" => {
                let site = self.site(rest);
                let moved = site.counters().into_iter().map(|(name, count)| (count - site.baseline[&name], name));
                return Ok(moved.filter(|(by, _)| *by > 0).map(|(by, name)| format!("{name} +{by}")).collect());
            }
            _ => assert!(["#", ""].contains(&word), "not a transcript line: {line}"),
        }
        Ok(Vec::new())
    }
}

fn play(transcript: &str) {
    for start in [Site::lone, Site::of_nodes] {
        play_on(Pair([100, 200].map(start)), transcript);
    }
}

fn play_on(mut pair: Pair, transcript: &str) {
    for case in transcript.split("\n== ").skip(1) {
        let (name, mut lines) = case.split_once('\n').map(|(name, rest)| (name, rest.lines().peekable())).unwrap();
        pair.begin();
        while let Some(line) = lines.next() {
            let recorded: Vec<_> =
                std::iter::from_fn(|| lines.next_if(|line| line.starts_with("  "))).map(|row| &row[2..]).collect();
            let answer =
                pair.step(line).unwrap_or_else(|error| vec![format!("error {}", error_code::<()>(Err(error)))]);
            assert_eq!(answer, recorded, "in '{name}', after: {line}");
        }
    }
}

#[test]
fn examples() {
    play(include_str!("ndb/examples.txt"));
}

#[test]
fn epoch_functions() {
    play(include_str!("ndb/epoch.txt"));
}

#[test]
fn timestamp_functions() {
    play(include_str!("ndb/timestamp.txt"));
}
