//! The smallest workload: a table of numbers, `d.t`.

use crate::common::Server;

pub fn create(server: &Server) {
    server.run("CREATE DATABASE d");
    server.run("CREATE TABLE d.t (id INT PRIMARY KEY, filler VARCHAR(4000))");
}

/// A source with the table, and a replica that has caught up with it.
pub fn pair(source_flags: &[&str], replica_flags: &[&str]) -> (Server, Server) {
    let (source, replica) = (Server::start(1, source_flags), Server::start(2, replica_flags));
    replica.follow(&source);
    create(&source);
    replica.catch_up(&source);
    (source, replica)
}

pub fn insertion(id: i32, filler_bytes: usize) -> String {
    format!("INSERT INTO d.t VALUES ({id}, '{}')", "x".repeat(filler_bytes))
}

/// Inserts a row, and waits until its epoch is logged.
pub fn log(server: &Server, id: i32) {
    server.run(&insertion(id, 0));
    server.position();
}

pub fn ids(server: &Server) -> Vec<i32> {
    server.rows("SELECT id FROM d.t ORDER BY id")
}
