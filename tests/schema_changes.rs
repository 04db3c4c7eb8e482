//! DDL beside writers, after a crash and on a replica. What it answers is in the golden files.

mod common;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use common::{Server, error_code, wait_until};
use mysql::prelude::Queryable;
use mysql::{Conn, Row, Value};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

fn run_all(connection: &mut Conn, script: &str) {
    for sql in script.split(';') {
        connection.query_drop(sql).unwrap_or_else(|error| panic!("{sql}: {error}"));
    }
}

/// A source with the database `d`, a replica of it, and a connection that uses `d`.
fn pair() -> (Server, Server, Conn) {
    let (source, replica) = (Server::start(1, &["--commit-durability=epoch"]), Server::start(2, &[]));
    replica.follow(&source);
    let mut connection = source.connect();
    run_all(&mut connection, "CREATE DATABASE d; USE d");
    (source, replica, connection)
}

/// Each table's definition and sorted rows.
fn contents(server: &Server) -> Vec<(String, Vec<String>)> {
    let table = |name: String| {
        let (_, definition): (String, String) = server.one(&format!("SHOW CREATE TABLE d.{name}"));
        let rows = server.rows::<Row>(&format!("SELECT * FROM d.{name}")).into_iter();
        let mut rows: Vec<_> =
            rows.map(|row| row.unwrap().iter().map(|it: &Value| it.as_sql(false) + ",").collect()).collect();
        rows.sort();
        (definition, rows)
    };
    server.rows("SHOW TABLES FROM d").into_iter().map(table).collect()
}

fn assert_same_on_replica_and_after_a_crash(source: &mut Server, replica: &mut Server) {
    let expected = contents(source);
    replica.catch_up(source);
    assert_eq!(contents(replica), expected);
    for server in [source, replica] {
        server.restart();
        assert_eq!(contents(server), expected);
    }
}

#[test]
fn every_form_gives_the_same_rows_on_a_replica_and_from_redo() {
    let (mut source, mut replica, mut connection) = pair();
    run_all(
        &mut connection,
        "SET time_zone = '+05:30', collation_server = latin1_bin;
        CREATE DATABASE e; CREATE TABLE e.t (s CHAR(1)); RENAME TABLE e.t TO inherited;
        CREATE TABLE t (k VARCHAR(9) PRIMARY KEY, at DATETIME, s VARCHAR(9), n INT, KEY (n));
        INSERT INTO t VALUES ('c', '2020-01-01 10:00', 'abcdef', NULL), ('a', NULL, 'é', 300), ('b', NULL, 'x', 1);
        ALTER TABLE t ADD made TIMESTAMP(6) DEFAULT NOW(6), ADD local DATETIME(3) DEFAULT NOW(3), MODIFY at TIMESTAMP;
        ALTER TABLE t ADD fixed TIMESTAMP DEFAULT '2021-01-01 00:00' FIRST;
        SET sql_mode = '';
        ALTER TABLE t MODIFY s CHAR(2), MODIFY n TINYINT NOT NULL, ADD day DATE NOT NULL;
        ALTER TABLE t DROP PRIMARY KEY;
        UPDATE t SET n = 5 WHERE k = 'a'; DELETE FROM t WHERE k = 'b'; INSERT INTO t (k) VALUES ('c'), ('d');
        ALTER TABLE t CONVERT TO CHARACTER SET latin1;
        ALTER TABLE t ADD id INT AUTO_INCREMENT PRIMARY KEY, DROP KEY n, ADD UNIQUE (s(1), id);
        ALTER DATABASE d CHARSET ascii;
        CREATE TABLE u LIKE t; CREATE TABLE v (s TEXT); INSERT INTO v VALUES ('gone'); TRUNCATE v;
        RENAME TABLE t TO swap, u TO t, swap TO u;
        ALTER TABLE u RENAME COLUMN k TO name, COMMENT 'shares its rows';
        INSERT INTO u (name) VALUES ('last'); DELETE FROM u WHERE id = 2",
    );
    assert_eq!(source.one::<u32>("SELECT COUNT(*) FROM d.u"), 4);
    assert_same_on_replica_and_after_a_crash(&mut source, &mut replica);
}

#[test]
fn changes_made_during_a_copy_reach_the_new_table() {
    const ROWS: i64 = 6000;
    let (mut source, mut replica, mut connection) = pair();
    let rows: Vec<_> = (0..ROWS).map(|id| format!("({id}, {id}, 0)")).collect();
    run_all(&mut connection, "CREATE TABLE t (id INT PRIMARY KEY, u INT NOT NULL, n INT)");
    run_all(&mut connection, &format!("INSERT INTO t VALUES {}", rows.join(",")));

    let (stop, commits) = (AtomicBool::new(false), AtomicU64::new(0));
    // Each transaction adds one to the sum of `n`, and keeps the number of rows and the set of `u`.
    let write = |mut writer: Conn, parity: i64| {
        let mut rng = StdRng::seed_from_u64(parity as u64);
        for _ in (0..100_000).take_while(|_| !stop.load(SeqCst)) {
            let id = rng.random_range(0..ROWS / 2) * 2 + parity;
            writer.query_drop("BEGIN").unwrap();
            let (u, n): (i64, i64) =
                writer.query_first(format!("SELECT u, n FROM d.t WHERE id = {id}")).unwrap().unwrap();
            let change = match rng.random_range(0..3) {
                0 => format!("UPDATE d.t SET n = n + 1 WHERE id = {id}"),
                1 => format!("UPDATE d.t SET n = n + 1, u = -u WHERE id = {id}"),
                _ => format!("DELETE FROM d.t WHERE id = {id}; INSERT INTO d.t (id, u, n) VALUES ({id}, {u}, {n} + 1)"),
            };
            run_all(&mut writer, &format!("{change}; COMMIT"));
            commits.fetch_add(1, SeqCst);
        }
    };
    std::thread::scope(|scope| {
        for (writer, parity) in [(source.connect(), 0), (source.connect(), 1)] {
            scope.spawn(move || write(writer, parity));
        }
        let forms = ["ADD x INT DEFAULT 7 FIRST", "ADD UNIQUE (u)", "ADD KEY (n)", "MODIFY id BIGINT", "COMMENT 'c'"];
        for form in forms.into_iter().chain(["DROP PRIMARY KEY, ADD PRIMARY KEY (u), ADD KEY (id)", "DROP x"]) {
            let before = commits.load(SeqCst);
            wait_until("the writers go on", || commits.load(SeqCst) > before);
            run_all(&mut connection, &format!("ALTER TABLE t {form}"));
        }
        stop.store(true, SeqCst);
    });
    let expected = (ROWS, commits.into_inner(), ROWS * (ROWS - 1) / 2);
    for filter in ["TRUE", "n >= 0", "id >= 0"] {
        assert_eq!(
            source.one::<(i64, u64, i64)>(&format!("SELECT COUNT(*), SUM(n), SUM(ABS(u)) FROM d.t WHERE {filter}")),
            expected
        );
    }
    assert_same_on_replica_and_after_a_crash(&mut source, &mut replica);
}

#[test]
fn a_duplicate_that_commits_after_the_copy_fails_a_new_unique_index() {
    let server = Server::start(1, &[]);
    let (mut writer, mut changer) = (server.connect(), server.connect());
    run_all(
        &mut writer,
        "CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY, u INT); INSERT INTO d.t VALUES (1, 1)",
    );
    run_all(&mut writer, "BEGIN; INSERT INTO d.t VALUES (2, 1)");
    let change = std::thread::spawn(move || error_code(changer.query_drop("ALTER TABLE d.t ADD UNIQUE (u)")));
    let mut prober = server.connect();
    run_all(&mut prober, "SET innodb_lock_wait_timeout = 1");
    wait_until("the gate is closed", || prober.query_drop("UPDATE d.t SET u = 1 WHERE id = 1").is_err());
    run_all(&mut writer, "COMMIT");
    assert_eq!(change.join().unwrap(), 1062);
    run_all(&mut writer, "INSERT INTO d.t VALUES (3, 1)");
}

#[test]
fn auto_increment_reissues_nothing_after_a_crash_or_a_promotion() {
    let (mut source, mut replica, mut connection) = pair();
    let histories = [
        "DELETE FROM t WHERE id > 1",
        "DELETE FROM t; FLUSH ENGINE LOGS",
        "DELETE FROM t; ALTER TABLE t ADD x INT",
        "DELETE FROM t; RENAME TABLE t TO u; RENAME TABLE u TO t",
        "BEGIN; INSERT INTO t () VALUES (); DELETE FROM t; COMMIT",
    ];
    let mut next = Vec::new();
    for (number, history) in histories.into_iter().enumerate() {
        run_all(&mut connection, "CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY); INSERT INTO t VALUES (), (), ()");
        run_all(&mut connection, history);
        next.push(connection.query_first::<u64, _>("SELECT GREATEST(LAST_INSERT_ID(), 3) + 1").unwrap().unwrap());
        run_all(&mut connection, &format!("RENAME TABLE t TO t{number}"));
    }
    replica.catch_up(&source);
    replica.run("STOP REPLICA");
    replica.run("RESET REPLICA ALL");
    for server in [&mut source, &mut replica] {
        server.restart();
        let mut connection = server.connect();
        for (number, &next) in next.iter().enumerate() {
            run_all(&mut connection, &format!("INSERT INTO d.t{number} () VALUES ()"));
            assert_eq!(connection.last_insert_id(), next, "server {}: {}", server.server_id, histories[number]);
        }
    }
}

#[test]
fn a_change_that_the_replica_has_made_too_is_passed_over_unless_it_differs() {
    let (source, replica, mut connection) = pair();
    run_all(
        &mut connection,
        "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT, KEY k (b)); INSERT INTO t VALUES (1, 2, 3)",
    );
    for change in [
        "ALTER TABLE d.t ADD c INT DEFAULT 4 UNIQUE AFTER id, DROP a",
        "CREATE INDEX i ON d.t (b, c)",
        "ALTER TABLE d.t DROP KEY k, RENAME KEY i TO j, CHANGE b bb BIGINT, RENAME COLUMN c TO cc",
        "ALTER TABLE d.t RENAME d.u",
        "RENAME TABLE d.u TO d.t",
    ] {
        replica.catch_up(&source);
        replica.run(change);
        source.run(change);
    }
    replica.catch_up(&source);
    assert_eq!(contents(&replica), contents(&source));

    replica.run("ALTER TABLE d.t ADD odd INT");
    source.run("ALTER TABLE d.t ADD odd TEXT");
    wait_until("the applier stops", || replica.replica_status("Last_SQL_Error").contains("column 'odd'"));
}

#[test]
fn a_copy_remembers_deletes_so_that_an_older_write_revives_no_row() {
    let (source, replica, mut connection) = pair();
    run_all(&mut connection, "CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 0), (2, 0)");
    replica.catch_up(&source);
    replica.run("STOP REPLICA");
    source.run("UPDATE d.t SET v = 1");
    run_all(&mut replica.connect(), "DELETE FROM d.t WHERE id = 1; CREATE INDEX v ON d.t (v); START REPLICA");
    replica.catch_up(&source);
    assert_eq!(replica.rows::<(i32, i32)>("SELECT id, v FROM d.t"), [(2, 1)]);
}

#[test]
fn renumbered_rows_are_logged_again_for_stock_readers_only() {
    let (mut source, replica, mut connection) = pair();
    run_all(&mut connection, "CREATE TABLE t (v INT); INSERT INTO t VALUES (7), (5)");
    let (file, offset) = source.position();
    run_all(&mut connection, "ALTER TABLE t ADD id INT AUTO_INCREMENT UNIQUE");
    source.position();
    // A start must take the three transactions for one epoch.
    source.restart();
    let events: Vec<Row> = source.rows(&format!("SHOW BINLOG EVENTS IN '{file}' FROM {offset}"));
    let queries = events.iter().filter(|event| event.get(2) == Some("Query".to_owned()));
    let queries: Vec<String> = queries.map(|event| event.get(5).unwrap()).collect();
    assert_eq!(queries[1..], ["use `d`; TRUNCATE `t`", "BEGIN", "COMMIT"]);
    source.run("UPDATE d.t SET v = 6 WHERE id = 2");
    replica.catch_up(&source);
    assert_eq!(replica.rows::<(i32, i32)>("SELECT * FROM d.t ORDER BY id"), [(7, 1), (6, 2)]);
}
