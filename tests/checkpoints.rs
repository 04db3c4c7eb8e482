//! Checkpoints, on real server processes: they trim redo, and a restart from one finds everything.

mod common;

use common::{Server, error_code, wait_until};
use mysql::prelude::Queryable;

const SMALL_REDO: [&str; 2] = ["--checkpoint-redo-size=8K", "--time-between-epochs=5"];

/// The names and sizes of the data folder's files that begin with `prefix`, sorted.
fn files(server: &Server, prefix: &str) -> Vec<(String, u64)> {
    let entries = std::fs::read_dir(server.datadir()).unwrap().map(Result::unwrap);
    let sized = entries.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.metadata().ok()?.len())));
    let mut files: Vec<_> = sized.filter(|(name, _)| name.starts_with(prefix)).collect();
    files.sort();
    files
}

fn force_checkpoint(server: &Server) {
    let newest = files(server, "redo.").pop().unwrap().0;
    server.run("FLUSH ENGINE LOGS");
    assert!(files(server, "redo.").iter().all(|(name, _)| *name > newest), "the redo so far is trimmed");
}

#[test]
fn a_restart_from_a_checkpoint_keeps_rows_hidden_columns_indexes_and_counters_on_other_cores() {
    let mut server = Server::start(1, &SMALL_REDO);
    server.run("CREATE DATABASE d CHARACTER SET latin1");
    server.run("CREATE TABLE d.t (id INT AUTO_INCREMENT PRIMARY KEY, k INT, name VARCHAR(9), UNIQUE KEY (name))");
    server.run("CREATE TABLE d.dropped (id INT PRIMARY KEY)");
    for row in 0..50 {
        server.run(&format!("INSERT INTO d.t (k, name) VALUES ({}, 'n{row}')", row % 7));
    }
    server.run("DELETE FROM d.t WHERE id > 40");
    server.run("DROP TABLE d.dropped");
    force_checkpoint(&server);
    server.run("CREATE INDEX k ON d.t (k)");
    server.run("UPDATE d.t SET k = k + 10 WHERE id < 5");

    let state = |server: &Server| {
        let rows: Vec<(i32, i32, String, u64, u8)> =
            server.rows("SELECT id, k, name, ROW_GCI64, ROW_AUTHOR FROM d.t ORDER BY id");
        (
            rows,
            server.rows::<i32>("SELECT id FROM d.t WHERE k = 3 ORDER BY id"),
            server.rows::<String>("SHOW TABLES FROM d"),
        )
    };
    let before = state(&server);
    assert_eq!(before.0.len(), 40);
    server.kill();
    server.flags.push("--cpus=0,0,0".into());
    server.restart();
    assert_eq!(state(&server), before);
    assert_eq!(server.one::<i32>("SELECT id FROM d.t WHERE name = 'N7'"), 8);
    server.run("INSERT INTO d.t (k, name) VALUES (0, 'new')");
    assert_eq!(server.one::<i32>("SELECT MAX(id) FROM d.t"), 51, "no AUTO_INCREMENT value is issued twice");
}

#[test]
fn disk_use_follows_the_data_and_not_its_history() {
    let server = Server::start(1, &[&SMALL_REDO[..], &["--skip-log-bin", "--commit-durability=epoch"]].concat());
    server.run("CREATE DATABASE d");
    server.run("CREATE TABLE d.t (id INT PRIMARY KEY, n INT, text VARCHAR(9000))");
    server.run("INSERT INTO d.t VALUES (1, 0, REPEAT('x', 9000))");
    for _ in 0..500 {
        server.run("UPDATE d.t SET n = n + 1");
    }
    let stored =
        || files(&server, "redo.").iter().chain(&files(&server, "checkpoint.")).map(|(_, size)| size).sum::<u64>();
    wait_until("4 MB of history are trimmed", || stored() < 100_000);
}

#[test]
fn a_replica_goes_on_after_both_sides_restart_from_checkpoints() {
    let (mut source, mut replica) = (Server::start(1, &SMALL_REDO), Server::start(2, &SMALL_REDO));
    replica.follow(&source);
    source.run("CREATE DATABASE d");
    source.run("CREATE TABLE d.t (id INT PRIMARY KEY)");
    for round in 0..2 {
        source.run(&format!("INSERT INTO d.t VALUES ({round})"));
        force_checkpoint(&source);
        replica.catch_up(&source);
        force_checkpoint(&replica);
        for server in [&mut source, &mut replica] {
            server.kill();
            server.restart();
        }
    }
    source.run("INSERT INTO d.t VALUES (2)");
    replica.catch_up(&source);
    assert_eq!(replica.rows::<(i32, u8)>("SELECT id, ROW_AUTHOR FROM d.t ORDER BY id"), [(0, 1), (1, 1), (2, 1)]);
}

#[test]
fn a_checkpoint_that_runs_out_of_space_fails_alone_and_a_later_one_succeeds() {
    let mut server = Server::start(1, &["--skip-log-bin"]);
    server.run("CREATE DATABASE d");
    server.run("CREATE TABLE d.t (id INT PRIMARY KEY, body LONGBLOB)");
    server.run("INSERT INTO d.t VALUES (1, REPEAT('x', 900000))");
    force_checkpoint(&server);
    // In the middle of a record, so that its write comes up short.
    server.limit_file_size(Some(500_000));
    assert_eq!(error_code(server.connect().query_drop("FLUSH ENGINE LOGS")), 1021);
    assert!(files(&server, "checkpoint.draft").is_empty());
    server.run("INSERT INTO d.t VALUES (2, 'y')");
    server.restart();
    force_checkpoint(&server);
    assert_eq!(server.one::<u64>("SELECT SUM(LENGTH(body)) FROM d.t"), 900_001);
}
