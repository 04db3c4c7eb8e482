//! The limits of docs/limits.md: each refuses with its error, and the server lives on.
//!
//! `protocol.rs` and `server.rs` have those on packets, prepared statements and connections.

mod common;
mod support;

use std::time::Duration;

use common::{Server, error_code, wait_until};
use mysql::Conn;
use mysql::prelude::Queryable;
use support::numbers::{self, ids, insertion, log, pair};
use support::{binlog, failure};

const MEGABYTE: usize = 1 << 20;

fn blob_server(flags: &[&str]) -> Server {
    let server = Server::start(1, flags);
    server.run("CREATE DATABASE d");
    server.run("CREATE TABLE d.blobs (id INT PRIMARY KEY, n INT, data LONGBLOB)");
    server
}

fn insert_blob(conn: &mut Conn, id: usize, bytes: usize) -> mysql::Result<()> {
    conn.exec_drop("INSERT INTO d.blobs VALUES (?, 0, ?)", (id, vec![b'x'; bytes]))
}

#[test]
fn statements_and_definitions_past_a_limit_are_refused() {
    let server = blob_server(&[]);
    let nested = |open: &str, close: &str| format!("SELECT {}1{}", open.repeat(50_000), close.repeat(50_000));
    let columns = |count| (0..count).map(|at| format!(", c{at} INT")).collect::<String>();
    let mut conn = server.connect();
    for (sql, code) in [
        (nested("(", ")"), 1436),
        (nested("NOT ", ""), 1436),
        (nested("", " + 1"), 1436),
        (format!("SELECT {}@a{}", "((".repeat(22), ", 1) < (2, @b))".repeat(22)), 1235),
        (format!("SELECT {}@a{}", "((".repeat(15), ", 1) IN ((1, 2), (3, 4), (5, 6)))".repeat(15)), 1235),
        (format!("SELECT 1 IN (1{})", ",@a".repeat(300_000)), 3170),
        (format!("SELECT 1{}", ", 1".repeat(4096)), 1117),
        (format!("CREATE TABLE d.t (id INT KEY{})", columns(1017)), 1117),
        ("CREATE TABLE d.t (id INT KEY, a VARBINARY(40000), b VARBINARY(40000))".into(), 1118),
        ("CREATE TABLE d.t (id VARBINARY(3073) KEY)".into(), 1071),
        (format!("CREATE TABLE d.t (id INT KEY{})", ", KEY (id)".repeat(65)), 1069),
        (format!("SHOW TABLES LIKE '{}'", "d".repeat(MEGABYTE)), 1235),
        (format!("CREATE DATABASE {}", "d".repeat(65)), 1059),
    ] {
        assert_eq!(failure(&mut conn, &sql), Some(code), "{sql:.60}");
    }
    let quadratic = "SELECT REGEXP_REPLACE(REPEAT('A', 200000), '.*[^A-Z]|[A-Z]', 'b')";
    assert_eq!(error_code(conn.query::<String, _>(quadratic)), 1235);
}

#[test]
fn rows_and_variables_past_their_limits_are_refused() {
    let server = blob_server(&[]);
    server.run("CREATE TABLE d.wide (id INT PRIMARY KEY, a LONGBLOB, b LONGBLOB)");
    let mut conn = server.connect();
    conn.exec_drop("SET @big = ?", (vec![b'x'; 40 * MEGABYTE],)).unwrap();
    assert_eq!(failure(&mut conn, "INSERT INTO d.wide VALUES (1, @big, @big)"), Some(1118));
    assert_eq!(failure(&mut conn, &format!("SELECT @big{}", ", @big".repeat(4000))), Some(1153));
    conn.query_drop("INSERT INTO d.wide VALUES (1, @big, NULL)").unwrap();
    assert_eq!(failure(&mut conn, "UPDATE d.wide SET b = a"), Some(1118));
    assert_eq!(error_code(conn.query::<mysql::Row, _>("SELECT a, a, a, a, a, a, a FROM d.wide")), 1153);
}

#[test]
#[ignore = "takes 1 GB of memory"]
fn a_transaction_past_its_limit_is_refused() {
    let server = blob_server(&["--data-memory=4G"]);
    let mut conn = server.connect();
    conn.query_drop("BEGIN").unwrap();
    let refusal = (0..65).map(|id| insert_blob(&mut conn, id, 16 * MEGABYTE)).find(Result::is_err);
    assert_eq!(error_code(refusal.unwrap()), 1197);
    conn.query_drop("ROLLBACK").unwrap();
    insert_blob(&mut conn, 0, 1).unwrap();
}

#[test]
fn full_data_memory_gives_1114_until_rows_are_deleted() {
    let server = blob_server(&["--data-memory=8M"]);
    let mut conn = server.connect();
    let mut attempts = (0..200).map(|id| (id, insert_blob(&mut conn, id, 100_000)));
    let (stored, refusal) = attempts.find(|(_, result)| result.is_err()).unwrap();
    assert_eq!(error_code(refusal), 1114);
    assert!(stored > 20 && server.one::<usize>("SELECT COUNT(*) FROM d.blobs") == stored, "{stored}");
    // The binlog's index rows still find room.
    server.position();
    server.run("DELETE FROM d.blobs");
    wait_until("the memory is free again", || insert_blob(&mut conn, 0, 100_000).is_ok());
}

#[test]
fn a_client_that_leaves_during_a_long_wait_frees_its_connection_and_its_locks() {
    let (source, server) = pair(&[], &["--max-connections=3"]);
    drop(source);
    let connect = |options| {
        let mut conn = None;
        wait_until("a connection is free", || {
            conn = Conn::new(mysql::OptsBuilder::clone(options)).ok();
            conn.is_some()
        });
        conn.unwrap()
    };
    let (patient, impatient) = (server.options(), server.options().read_timeout(Some(Duration::from_millis(500))));
    let mut holder = connect(&patient);
    for sql in ["SET GLOBAL innodb_lock_wait_timeout = 9999", "BEGIN", &insertion(1, 0)] {
        holder.query_drop(sql).unwrap();
    }
    for wait in [
        "SELECT SLEEP(9999)",
        "SELECT SOURCE_POS_WAIT('binlog.999999', 4)",
        "INSERT INTO d.t VALUES (2, ''), (1, '')",
        "DROP TABLE d.t",
    ] {
        let result = connect(&impatient).query_drop(wait);
        assert!(!matches!(result, Ok(()) | Err(mysql::Error::MySqlError(_))), "{wait}: {result:?}");
    }
    let mut both = [connect(&patient), connect(&patient)];
    both[0].query_drop(insertion(2, 0)).unwrap();
}

#[test]
fn a_client_that_stalls_in_a_result_is_dropped_after_net_write_timeout() {
    let server = blob_server(&[]);
    let mut conn = server.connect();
    (0..48).for_each(|id| insert_blob(&mut conn, id, MEGABYTE).unwrap());
    conn.query_drop("SET net_write_timeout = 1").unwrap();
    let rows = conn.query_iter("SELECT * FROM d.blobs").unwrap();
    wait_until("the server has given up", || server.log().contains("net_write_timeout"));
    assert!(rows.map_while(Result::ok).count() < 48);
}

#[test]
fn stalled_dumps_cost_little_memory_and_hold_nothing_up() {
    let server = blob_server(&[]);
    let mut conn = server.connect();
    insert_blob(&mut conn, 0, 100_000).unwrap();
    let mut log_40_megabytes = || (0..200).for_each(|_| conn.query_drop("UPDATE d.blobs SET n = n + 1").unwrap());
    log_40_megabytes();
    server.position();
    let before = server.heap_bytes();
    let stall = |id| server.connect().get_binlog_stream(mysql::BinlogRequest::new(id)).unwrap();
    let mut stalled: Vec<_> = (100..120).map(stall).collect();
    stalled.iter_mut().for_each(|dump| drop(dump.next().unwrap().unwrap()));
    log_40_megabytes();
    server.position();
    // Together they are over 1,500 MB behind.
    assert!(server.heap_bytes() < before + 200 * MEGABYTE, "{} after {before}", server.heap_bytes());
}

#[test]
#[ignore = "slow without optimisation"]
fn an_epoch_of_a_million_rows_replicates() {
    let (source, replica) = pair(&[], &[]);
    let mut conn = source.connect();
    conn.query_drop("BEGIN").unwrap();
    for first in (0..1_000_000).step_by(10_000) {
        let rows: Vec<_> = (first..first + 10_000).map(|id| format!("({id})")).collect();
        conn.query_drop(format!("INSERT INTO d.t (id) VALUES {}", rows.join(","))).unwrap();
    }
    conn.query_drop("COMMIT").unwrap();
    replica.catch_up(&source);
    assert_eq!(source.one::<u64>("SELECT MAX(inserts) FROM mysql.ndb_binlog_index"), 1_000_000);
    assert_eq!(replica.one::<(u64, u64)>("SELECT COUNT(*), SUM(id) FROM d.t"), (1_000_000, 499_999_500_000));
}

/// Small epochs make the binlog longer than the redo log, so a limit on files can stop it alone.
fn pair_with_long_binlog() -> (Server, Server, Vec<i32>) {
    let (source, replica) = pair(&[], &[]);
    (1..=60).for_each(|id| log(&source, id));
    (source, replica, (1..=60).collect())
}

/// Inserts rows until one is refused, and notes those that were not.
fn insert_until_refused(server: &Server, stored: &mut Vec<i32>) {
    let mut conn = server.connect();
    wait_until("a commit is refused", || {
        let id = stored.len() as i32 + 1;
        let refusal = failure(&mut conn, &insertion(id, 0)).inspect(|&code| assert_eq!(code, 1021));
        stored.extend(refusal.is_none().then_some(id));
        refusal.is_some()
    });
}

#[test]
fn a_binlog_without_space_refuses_writes_serves_reads_and_goes_on_when_space_returns() {
    let (source, replica, mut stored) = pair_with_long_binlog();
    source.limit_file_size(Some(source.position().1 + 10));
    insert_until_refused(&source, &mut stored);
    assert!(source.log().contains("cannot write the binlog"));
    assert_eq!(ids(&source), stored);
    for sql in ["SHOW BINARY LOG STATUS", "FLUSH LOGS", "CREATE TABLE d.u (id INT PRIMARY KEY)"] {
        assert_eq!(error_code(source.connect().query_drop(sql)), 1021, "{sql}");
    }
    source.limit_file_size(None);
    wait_until("a commit is taken", || source.connect().query_drop(insertion(1000, 0)).is_ok());
    stored.push(1000);
    replica.catch_up(&source);
    assert_eq!(ids(&replica), stored);
}

#[test]
fn a_server_on_a_full_disk_stops_on_sigterm_and_has_lost_nothing() {
    let (mut source, replica, mut stored) = pair_with_long_binlog();
    source.limit_file_size(Some(source.position().1 + 10));
    insert_until_refused(&source, &mut stored);
    assert_eq!(source.terminate().code(), Some(0));
    source.restart();
    replica.catch_up(&source);
    assert_eq!([ids(&source), ids(&replica)], [stored.clone(), stored]);
}

#[test]
fn a_rotation_waits_for_space_and_a_purge_works_meanwhile() {
    let server = Server::start(1, &[]);
    numbers::create(&server);
    server.run("FLUSH LOGS");
    (1..=60).for_each(|id| log(&server, id));
    server.limit_file_size(Some(server.position().1));
    assert_eq!(error_code(server.connect().query_drop("FLUSH LOGS")), 1021);
    server.run("PURGE BINARY LOGS TO 'binlog.000002'");
    assert!(!server.datadir().join("binlog.000001").exists());

    server.limit_file_size(None);
    wait_until("a commit is taken", || server.connect().query_drop(insertion(61, 0)).is_ok());
    assert_eq!(binlog::groups(&server).pop().unwrap().file, "binlog.000003");
    wait_until("only 61 epochs are indexed", || server.one::<u64>("SELECT COUNT(*) FROM mysql.ndb_binlog_index") == 61);
}

#[test]
fn a_replica_on_a_full_disk_gives_up_its_relay_log_and_catches_up_later() {
    let (source, replica) = pair(&[], &[]);
    replica.run("STOP REPLICA SQL_THREAD");
    replica.limit_file_size(Some(20_000));
    for id in 1..=20 {
        source.run(&insertion(id, 4000));
        source.position();
    }
    wait_until("the relay log has met the limit", || replica.log().contains("Cannot write the relay log"));
    replica.limit_file_size(None);
    replica.run("START REPLICA");
    replica.catch_up(&source);
    assert_eq!(ids(&replica), ids(&source));
}
