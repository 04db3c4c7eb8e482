//! Purging and expiry of binlog files, trimming of relay logs, and what a restart does about gaps.

mod common;
mod support;

use std::fs;

use common::{Server, error_code, wait_until};
use mysql::prelude::Queryable;
use support::numbers::{self, ids, log, pair};
use support::{applier_error, binlog, folder};

fn name(number: u32) -> String {
    format!("binlog.{number:06}")
}

fn files(server: &Server) -> Vec<String> {
    server.rows("SHOW BINARY LOGS").into_iter().map(|(name, _, _): (String, u64, String)| name).collect()
}

fn indexed_files(server: &Server) -> Vec<String> {
    server.rows("SELECT DISTINCT File FROM mysql.ndb_binlog_index ORDER BY File")
}

/// Leaves each row in a file of its own, and an empty file open.
fn log_and_rotate(server: &Server, ids: impl IntoIterator<Item = i32>) {
    for id in ids {
        log(server, id);
        server.run("FLUSH BINARY LOGS");
    }
}

/// Rows 1 to 3 in files 1 to 3; file 4 is open.
fn four_files() -> Server {
    let server = Server::start(1, &[]);
    numbers::create(&server);
    log_and_rotate(&server, 1..=3);
    server
}

fn receiver_error(replica: &Server) -> String {
    wait_until("the receiver has stopped", || replica.replica_status("Replica_IO_Running") == "No");
    replica.replica_status("Last_IO_Errno")
}

#[test]
fn purge_to_removes_files_and_their_index_rows_for_good() {
    let mut server = four_files();
    server.run("PURGE BINARY LOGS TO 'binlog.000003'");
    assert_eq!((files(&server), indexed_files(&server)), (vec![name(3), name(4)], vec![name(3)]));
    let stored = folder::read(&server.datadir());
    assert!(!stored.contains_key(&name(1)) && !stored.contains_key(&name(2)));
    assert_eq!(stored["binlog.index"], b"./binlog.000003\n./binlog.000004\n");
    for unknown in ["binlog.000002", "binlog.000005", "binlog.3", "../identity.json"] {
        assert_eq!(error_code(server.connect().query_drop(format!("PURGE BINARY LOGS TO '{unknown}'"))), 1373);
    }
    server.restart();
    assert_eq!((files(&server), indexed_files(&server)), (vec![name(3), name(4), name(5)], vec![name(3)]));
    assert_eq!(ids(&server), [1, 2, 3]);
}

#[test]
fn purge_before_goes_by_the_last_event_and_spares_the_open_file() {
    let server = four_files();
    server.run("PURGE BINARY LOGS BEFORE '2001-01-01 00:00:00'");
    server.run("PURGE BINARY LOGS BEFORE NOW() - INTERVAL 1 DAY");
    assert_eq!(files(&server).len(), 4);
    server.run("PURGE BINARY LOGS BEFORE '2999-01-01'");
    assert_eq!((files(&server), indexed_files(&server)), (vec![name(4)], vec![]));
}

#[test]
fn a_start_finishes_a_purge_that_was_cut_short_but_refuses_a_hole() {
    let mut server = four_files();
    server.kill();
    fs::remove_file(server.datadir().join(name(2))).unwrap();
    assert!(server.try_restart().unwrap_err().contains(&name(2)));
    fs::remove_file(server.datadir().join(name(1))).unwrap();
    server.restart();
    assert_eq!((files(&server), indexed_files(&server)), (vec![name(3), name(4), name(5)], vec![name(3)]));
}

#[test]
fn set_global_changes_the_size_and_the_age_of_files() {
    let server = Server::start(1, &["--binlog-expire-logs-seconds=0"]);
    let settings = "SELECT @@max_binlog_size, @@binlog_expire_logs_seconds";
    assert_eq!(server.one::<(u64, u64)>(settings), (1 << 30, 0));
    numbers::create(&server);
    server.run("SET GLOBAL max_binlog_size = 1");
    server.run(&numbers::insertion(1, 4000));
    assert_eq!(server.position().0, name(2));
    server.run("SET GLOBAL binlog_expire_logs_seconds = 1");
    assert_eq!(server.one::<(u64, u64)>(settings), (4096, 1));
    wait_until("the first file has expired", || files(&server) == [name(2)] && indexed_files(&server).is_empty());
}

#[test]
fn a_replica_that_needs_a_purged_transaction_gets_1236() {
    let (source, replica) = pair(&[], &[]);
    replica.run("STOP REPLICA");
    log_and_rotate(&source, [1]);
    source.run("PURGE BINARY LOGS TO 'binlog.000002'");
    replica.run("START REPLICA");
    assert_eq!(receiver_error(&replica), "1236");
}

#[test]
fn a_replica_whose_position_is_in_a_purged_file_goes_on_if_it_lost_nothing() {
    let (mut source, mut replica) = pair(&[], &[]);
    log(&source, 1);
    replica.catch_up(&source);
    replica.kill();
    source.run("FLUSH LOGS");
    source.run("FLUSH LOGS");
    log(&source, 2);
    source.run("PURGE BINARY LOGS TO 'binlog.000003'");
    source.restart();
    replica.restart();
    replica.catch_up(&source);
    assert_eq!(ids(&replica), [1, 2]);
}

#[test]
fn expiry_keeps_what_a_replica_has_received_but_not_applied_across_restarts_of_both() {
    let (mut source, mut replica) = pair(&[], &[]);
    replica.run("STOP REPLICA");
    replica.run("CHANGE REPLICATION SOURCE TO SOURCE_HEARTBEAT_PERIOD = 0.05");
    replica.run("START REPLICA");
    log_and_rotate(&source, [1]);
    replica.catch_up(&source);
    replica.run("STOP REPLICA SQL_THREAD");
    log_and_rotate(&source, [2, 3]);
    wait_until("all is received", || replica.replica_status("Source_Log_File") == name(4));
    // Asking anew for file 4 does not mean that the earlier ones are applied.
    replica.run("STOP REPLICA IO_THREAD");
    replica.run("START REPLICA IO_THREAD");
    source.run("SET GLOBAL binlog_expire_logs_seconds = 1");
    wait_until("the applied file has expired", || indexed_files(&source)[0] != name(1));
    replica.kill();

    source.flags.push("--binlog-expire-logs-seconds=1".into());
    source.restart();
    // Long enough for all closed files to expire.
    source.run("SELECT SLEEP(3)");
    assert_eq!(files(&source)[0], name(2));
    replica.restart();
    replica.catch_up(&source);
    assert_eq!(ids(&replica), [1, 2, 3]);
    wait_until("all closed files have expired", || files(&source) == [name(5)]);
}

#[test]
fn expiry_gives_up_on_a_replica_that_needs_too_much() {
    let (source, replica) = pair(&["--binlog-expire-logs-seconds=1", "--binlog-replica-keep-size=100"], &[]);
    replica.run("STOP REPLICA");
    log_and_rotate(&source, [1]);
    wait_until("the file has expired", || files(&source) == [name(2)]);
    assert!(source.log().contains("replica with server id 2"));
    replica.run("START REPLICA");
    assert_eq!(receiver_error(&replica), "1236");
}

#[test]
fn the_relay_log_is_removed_once_it_is_applied() {
    let (source, replica) = pair(&[], &[]);
    replica.run("STOP REPLICA SQL_THREAD");
    log(&source, 1);
    let end = source.position().1.to_string();
    wait_until("all is received", || replica.replica_status("Read_Source_Log_Pos") == end);
    assert_eq!(folder::read(&replica.datadir().join("relay")).len(), 1);
    replica.run("START REPLICA");
    replica.catch_up(&source);
    assert_eq!(replica.replica_status("Relay_Log_Space"), "0");
    assert!(folder::read(&replica.datadir().join("relay")).is_empty());
}

#[test]
fn commits_that_a_crash_kept_from_the_binlog_are_logged_and_indexed_by_the_next_start() {
    let (mut source, replica) = pair(&["--time-between-epochs=32000"], &[]);
    source.run(&numbers::insertion(1, 0));
    source.restart();
    replica.catch_up(&source);
    assert_eq!(ids(&replica), [1]);
    let logged = binlog::groups(&source).pop().unwrap();
    let sql = "SELECT File, Position, epoch FROM mysql.ndb_binlog_index ORDER BY epoch DESC";
    assert_eq!(source.one::<(String, u64, u64)>(sql), (name(2), logged.start, logged.status_rows[0].1));
}

#[test]
fn a_run_without_a_binlog_leaves_a_gap_only_if_it_wrote_and_the_remedy_works() {
    let (mut source, replica) = pair(&[], &[]);
    let mut run_without_binlog = |sql: &str| {
        source.flags = vec!["--skip-log-bin".into()];
        source.restart();
        source.run(sql);
        source.flags.clear();
        replica.run("STOP REPLICA");
        source.restart();
        replica.run("START REPLICA");
        log(&source, ids(&source).len() as i32 + 1);
    };
    replica.run("STOP REPLICA");
    run_without_binlog("SELECT * FROM d.t");
    wait_until("the replica has the first row", || ids(&replica) == [1]);
    run_without_binlog(&numbers::insertion(2, 0));

    let (code, message) = applier_error(&replica);
    assert!(code == 13119 && message.contains("LOST_EVENTS") && message.contains("new backup"), "{code}: {message}");
    assert_eq!(ids(&replica), [1]);
    message.split_once("accept the loss with: ").unwrap().1.split("; ").take(2).for_each(|sql| replica.run(sql));
    replica.catch_up(&source);
    assert_eq!(ids(&replica), [1, 3]);
}
