//! The `load` and `demo` subcommands.

mod common;

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Output, Stdio};

use common::{PASSWORD, Process, Server, epochline, wait_until};
use rustix::process::Signal;
use serde_json::Value;

fn load(url: &str, options: &str) -> Output {
    let small = ["--rows=200", "--connections=4", "--duration=500ms", "--json"];
    epochline().args(["load", url]).args(small).args(options.split_whitespace()).output().unwrap()
}

fn report(output: &Output) -> Value {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn failure(output: &Output) -> String {
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8_lossy(&output.stderr).into_owned()
}

#[test]
fn the_report_counts_what_the_server_holds() {
    let server = Server::start(1, &[]);
    for (workload, measure) in [("insert", "COUNT(*)"), ("update --keys=zipf", "SUM(k)")] {
        let report = report(&load(&server.url(), &format!("--workload={workload} --batch=3 --keep-tables")));
        let held: u64 = server.one(&format!("SELECT {measure} FROM {}", report["table"].as_str().unwrap()));
        assert_eq!(report["rows_changed"], held);
        assert_eq!(report["latency_ms"]["samples"], report["transactions"]);
    }
}

#[test]
fn a_run_removes_its_own_tables_and_no_others() {
    let server = Server::start(1, &[]);
    server.run("CREATE DATABASE `my ``db`");
    server.run("CREATE TABLE `my ``db`.load_mine (id INT PRIMARY KEY)");
    let url = format!("{}/my%20%60db", server.url());
    assert_eq!(report(&load(&url, "--workload=mixed"))["workload"], "mixed");
    assert_eq!(report(&load(&url, "--workload=bank --keys=zipf --batch=2"))["bank_balanced"], true);
    assert_eq!(server.rows::<String>("SHOW TABLES FROM `my ``db`"), ["load_mine"]);
}

#[test]
fn a_rate_that_cannot_be_met_still_accounts_for_every_transaction() {
    let server = Server::start(1, &[]);
    let report = report(&load(&server.url(), "--workload=update --rate=100000000"));
    assert_eq!(report["latency_ms"]["samples"], 50_000_000);
    assert_eq!(report["transactions"].as_u64().unwrap() + report["unsent"].as_u64().unwrap(), 50_000_000);
}

#[test]
fn lag_is_measured_on_a_replica_that_follows_and_refused_on_one_that_does_not() {
    let (source, replica) = (Server::start(1, &[]), Server::start(2, &[]));
    replica.follow(&source);
    let report = report(&load(&source.url(), &format!("--rate=100 --replica={}", replica.url())));
    assert_eq!(report["replica_caught_up"], true);
    assert!(report["lag_ms"]["samples"].as_u64().unwrap() > 0);

    replica.run("STOP REPLICA");
    let output = load(&source.url(), &format!("--replica={} --replica-timeout=50ms", replica.url()));
    assert!(failure(&output).contains("check SHOW REPLICA STATUS"));
    assert!(source.rows::<String>("SHOW TABLES FROM epochline_load").is_empty());
}

#[test]
fn the_password_may_come_from_the_environment_and_an_interrupt_cleans_up() {
    let server = Server::start(1, &[]);
    let url = format!("mysql://root@127.0.0.1:{}", server.port);
    assert!(failure(&load(&url, "")).contains("set MYSQL_PWD"));

    let mut command = epochline();
    command.args(["load", &url, "--rows=10", "--rate=50", "--duration=5m"]).env("MYSQL_PWD", PASSWORD);
    let mut process = Process(command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap());
    let mut progress = BufReader::new(process.0.stderr.take().unwrap()).lines();
    assert!(progress.next().unwrap().unwrap().contains("transactions/s"));
    process.signal(Signal::INT);
    assert!(process.wait().success());
    assert!(server.rows::<String>("SHOW TABLES FROM epochline_load").is_empty());
}

/// Starts a demo whose temporary folder is inside `folder`, and reads its output up to the last of the `awaited` lines.
fn demo(folder: &Path, options: &[&str], awaited: &[&str]) -> Process {
    let mut command = epochline();
    command.args(["demo", "--rows=500"]).args(options).env("TMPDIR", folder);
    let mut process = Process(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let mut lines = BufReader::new(process.0.stdout.as_mut().unwrap()).lines();
    for awaited in awaited {
        assert!(lines.any(|line| line.unwrap().contains(awaited)), "the demo ended before {awaited:?}");
    }
    process
}

/// The demo's data folders, opened. A folder can be locked once its server is gone.
fn data_folders(folder: &Path) -> [fs::File; 2] {
    let demo = fs::read_dir(folder).unwrap().next().unwrap().unwrap().path();
    ["a", "b"].map(|name| fs::File::open(demo.join(name)).unwrap())
}

#[test]
fn the_demo_shows_conflicts_finds_equal_copies_and_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    assert!(demo(folder.path(), &["--duration=300ms"], &["LATER_WRITE_WINS", "the copies are equal"]).wait().success());
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn the_demos_servers_end_with_it_however_it_ends() {
    for (options, awaited, signal, code) in [
        (&["--keep", "--duration=100ms"][..], "Ctrl-C stops", Signal::INT, Some(0)),
        (&["--duration=5m"], "Loading", Signal::INT, Some(1)),
        (&["--duration=5m"], "Loading", Signal::KILL, None),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let mut demo = demo(folder.path(), options, &[awaited]);
        let data_folders = data_folders(folder.path());
        assert!(data_folders.iter().all(|folder| folder.try_lock().is_err()));
        demo.signal(signal);
        assert_eq!(demo.wait().code(), code);
        wait_until("both servers are gone", || data_folders.iter().all(|folder| folder.try_lock().is_ok()));
        assert!(signal == Signal::KILL || fs::read_dir(folder.path()).unwrap().next().is_none());
    }
}
