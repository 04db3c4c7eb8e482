//! What the binlog says about commits whose rows depend on each other, and about applied ones.

mod common;
mod support;

use std::collections::HashSet;

use common::Server;
use mysql::prelude::Queryable;
use support::bank::Rows;
use support::{binlog, cpus};

/// Replays the binlog row by row, as InnoDB would, and checks that column 1 stays unique throughout.
fn replay_uniquely(server: &Server) -> Rows {
    let mut rows = Rows::new();
    for change in binlog::groups(server).iter().flat_map(|group| &group.changes) {
        change.apply(&mut rows);
        assert_eq!(rows.values().map(|row| row[1]).collect::<HashSet<_>>().len(), rows.len(), "after {change:?}");
    }
    rows
}

fn transaction(server: &Server, statements: &[&str]) {
    let mut conn = server.connect();
    for statement in ["BEGIN"].iter().chain(statements).chain(&["COMMIT"]) {
        conn.query_drop(statement).unwrap();
    }
}

#[test]
fn no_unique_value_is_held_twice_at_any_point_of_the_binlog() {
    let (source, replica) = (Server::start(1, &[&cpus(3)]), Server::start(2, &[&cpus(2)]));
    replica.follow(&source);
    source.run("CREATE DATABASE d");
    source.run("CREATE TABLE d.t (id INT PRIMARY KEY, u INT, UNIQUE KEY (u))");
    let values: Vec<_> = (1..=40).map(|id| format!("({id}, {id})")).collect();
    source.run(&format!("INSERT INTO d.t VALUES {}", values.join(",")));
    source.position();
    source.run("UPDATE d.t SET u = u - 1");
    let chain = binlog::groups(&source).pop().unwrap().changes;
    assert!(chain.iter().all(|change| change.before.is_some() && change.after.is_some()), "a chain stays updates");

    // Every value moves on to the next row, and the last to the first.
    transaction(&source, &["UPDATE d.t SET u = u + 100", "UPDATE d.t SET u = id % 40"]);
    transaction(&source, &["DELETE FROM d.t WHERE id = 7", "INSERT INTO d.t VALUES (41, 7)"]);
    source.run("DELETE FROM d.t WHERE id = 8");
    source.run("INSERT INTO d.t VALUES (42, 8)");
    replica.catch_up(&source);
    for server in [&source, &replica] {
        let logged: Vec<_> = replay_uniquely(server).into_values().map(|row| (row[0], row[1])).collect();
        assert_eq!(logged, source.rows::<(i64, i64)>("SELECT id, u FROM d.t ORDER BY id"));
    }
}

#[test]
fn in_a_ring_a_delete_reaches_the_server_that_inserted_the_row() {
    // Epochs end only when the test asks for a position, so the insert and the delete share one.
    let [first, second, third] = [1, 2, 3].map(|id| Server::start(id, &["--time-between-epochs=32000"]));
    second.follow(&first);
    third.follow(&second);
    first.follow(&third);
    first.run("CREATE DATABASE d");
    first.run("CREATE TABLE d.t (id INT PRIMARY KEY)");
    first.run("INSERT INTO d.t VALUES (1)");
    second.catch_up(&first);
    second.run("DELETE FROM d.t");
    third.catch_up(&second);
    first.catch_up(&third);
    assert_eq!([&first, &second, &third].map(|server| server.one::<i32>("SELECT COUNT(*) FROM d.t")), [0; 3]);
}

#[test]
fn an_applied_epoch_logs_its_status_row_even_without_its_rows() {
    let (source, replica) = (Server::start(1, &[]), Server::start(2, &["--log-replica-updates=OFF"]));
    replica.follow(&source);
    source.run("CREATE DATABASE d");
    source.run("CREATE TABLE d.t (id INT PRIMARY KEY)");
    source.run("INSERT INTO d.t VALUES (1)");
    replica.catch_up(&source);
    let applied = *binlog::epochs(&binlog::groups(&source), 1).last().unwrap();
    assert!(binlog::groups(&replica).iter().any(|group| group.status_rows.contains(&(1, applied))));
}

#[test]
fn an_epoch_whose_versions_exceed_the_memory_limit_still_applies() {
    let flags = ["--data-memory=16M", "--time-between-epochs=32000"];
    let (source, replica) = (Server::start(1, &flags), Server::start(2, &flags));
    replica.follow(&source);
    source.run("CREATE DATABASE d");
    source.run("CREATE TABLE d.t (id INT PRIMARY KEY, n INT, body LONGBLOB)");
    source.run("INSERT INTO d.t VALUES (1, 0, REPEAT('x', 1000000))");
    for _ in 0..25 {
        source.run("UPDATE d.t SET n = n + 1");
    }
    replica.catch_up(&source);
    assert_eq!(replica.one::<i32>("SELECT n FROM d.t"), 25);
}
