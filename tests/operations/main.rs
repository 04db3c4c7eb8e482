//! `join`, `switchover` and `promote` on real servers, and the commands of the how-to pages.

mod clusters;
#[path = "../common/mod.rs"]
mod common;
mod failover;
mod guards;
mod join;
mod join_safety;
mod pages;
mod peers;
mod replace;
#[path = "../support/mod.rs"]
mod support;

use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use common::{PASSWORD, Server, epochline, wait_until};
use mysql::prelude::Queryable;
use mysql::{Conn, Opts, Row};
use serde_json::Value;

const TABLE: &str = "CREATE DATABASE d; CREATE TABLE d.t (id BIGINT AUTO_INCREMENT PRIMARY KEY, n BIGINT NOT NULL)";

fn server(id: u32) -> Server {
    Server::start(id, &["--time-between-epochs=5"])
}

/// With the rows 1 to 3 in `d.t`.
fn primary() -> Server {
    let server = server(1);
    server.run(&format!("{TABLE}; INSERT INTO d.t (n) VALUES (-1), (-2), (-3)"));
    server
}

fn url(server: &Server) -> String {
    format!("mysql://root@127.0.0.1:{}", server.port)
}

fn command(words: &[&str]) -> Command {
    let mut command = epochline();
    command.args(words).env("MYSQL_PWD", PASSWORD);
    command
}

fn join(target: &Server, source: &Server, options: &[&str]) -> Command {
    command(&[&["join", &url(target), "--source", &url(source)], options].concat())
}

fn switchover(from: &Server, to: &Server) -> Command {
    command(&["switchover", "--from", &url(from), "--to", &url(to), "--timeout=100"])
}

fn promote(replica: &Server) -> Command {
    command(&["promote", &url(replica)])
}

fn forced(mut command: Command) -> Command {
    command.arg("--force");
    command
}

/// The report of a command that must succeed.
#[track_caller]
fn succeeds(mut command: Command) -> Value {
    let output = command.arg("--json").output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[track_caller]
fn fails(mut command: Command, why: &str) {
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && message.contains(why), "{}: {message}", output.status);
}

fn verify(first: &Server, second: &Server) {
    assert_eq!(succeeds(command(&["verify", &url(first), &url(second)]))["verdict"], "equal");
}

fn replica_of(source: &Server, id: u32) -> Server {
    let replica = server(id);
    succeeds(join(&replica, source, &[]));
    replica
}

fn rows(server: &Server) -> Vec<(i64, i64)> {
    server.rows("SELECT id, n FROM d.t ORDER BY id")
}

fn is_read_only(server: &Server) -> bool {
    server.one("SELECT @@super_read_only")
}

fn has_source(server: &Server) -> bool {
    !server.rows::<Row>("SHOW REPLICA STATUS").is_empty()
}

/// Writers that insert ever new values of `n` wherever that works, and note those that were acknowledged.
#[derive(Default)]
struct Load {
    is_over: AtomicBool,
    next: AtomicU64,
    acknowledged: Mutex<Vec<i64>>,
}

/// Ends the load even if the test fails.
struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

impl Load {
    /// One writer for each server. Returns what was acknowledged.
    fn during(servers: Vec<Opts>, steps: impl FnOnce(&Self)) -> Vec<i64> {
        let load = Self::default();
        std::thread::scope(|scope| {
            let _ending = Ending(&load.is_over);
            servers.iter().for_each(|server| drop(scope.spawn(|| load.write(server))));
            load.goes_on();
            steps(&load);
        });
        load.acknowledged.into_inner().unwrap()
    }

    fn write(&self, server: &Opts) {
        let mut connection = None;
        while !self.is_over.load(Relaxed) {
            connection = connection.or_else(|| Conn::new(server.clone()).ok());
            let n = self.next.fetch_add(1, Relaxed) as i64;
            match connection.as_mut().map(|it| it.query_drop(format!("INSERT INTO d.t (n) VALUES ({n})"))) {
                Some(Ok(())) => self.acknowledged.lock().unwrap().push(n),
                Some(Err(mysql::Error::MySqlError(_))) => {}
                _ => connection = None,
            }
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }

    /// Waits for some more acknowledged writes.
    fn goes_on(&self) {
        let count = || self.acknowledged.lock().unwrap().len();
        let before = count();
        wait_until("writes go on", || count() >= before + 10);
    }
}
