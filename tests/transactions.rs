//! Row locks, rollback and isolation, as clients of one server see them.

mod common;
mod support;

use std::sync::Barrier;
use std::thread;

use common::Server;
use mysql::Conn;
use mysql::prelude::Queryable;
use support::bank::{self, Books, Tellers};
use support::{binlog, cpus, failure};

/// A server with rows (1, 10) and (2, 20) in `d.t`.
fn server() -> Server {
    let server = Server::start(1, &[&cpus(2)]);
    server.run("CREATE DATABASE d");
    server.run("CREATE TABLE d.t (id INT PRIMARY KEY, v INT, UNIQUE KEY (v))");
    server.run("INSERT INTO d.t VALUES (1, 10), (2, 20)");
    server
}

fn begin(server: &Server, statements: &[&str]) -> Conn {
    let mut conn = server.connect();
    for statement in ["BEGIN"].iter().chain(statements) {
        conn.query_drop(statement).unwrap();
    }
    conn
}

fn rows(conn: &mut Conn) -> Vec<(i32, i32)> {
    conn.query("SELECT id, v FROM d.t ORDER BY id").unwrap()
}

/// Runs `client` on four connections at once.
fn race<T: Send>(server: &Server, client: impl Fn(usize, &mut Conn) -> T + Sync) -> Vec<T> {
    let mut conns = [(); 4].map(|()| server.connect());
    let (ready, client) = (&Barrier::new(conns.len()), &client);
    thread::scope(|scope| {
        let start = |(number, conn)| {
            scope.spawn(move || {
                ready.wait();
                client(number, conn)
            })
        };
        let threads: Vec<_> = conns.iter_mut().enumerate().map(start).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn a_lock_wait_times_out_with_1205_and_undoes_only_its_statement() {
    let server = server();
    let mut holder = begin(&server, &["SELECT v FROM d.t WHERE id = 2 FOR UPDATE"]);
    let mut waiter = begin(&server, &["SET innodb_lock_wait_timeout = 1", "INSERT INTO d.t VALUES (3, 30)"]);
    assert_eq!(failure(&mut waiter, "UPDATE d.t SET v = v + 1 WHERE id IN (1, 2)"), Some(1205));
    waiter.query_drop("COMMIT").unwrap();
    assert_eq!(rows(&mut holder), [(1, 10), (2, 20), (3, 30)]);
}

#[test]
fn a_deadlock_rolls_back_exactly_one_transaction_with_1213() {
    let server = server();
    let mut first = begin(&server, &["UPDATE d.t SET v = v + 1 WHERE id = 1"]);
    let mut second = begin(&server, &["UPDATE d.t SET v = v + 2 WHERE id = 2"]);
    let codes = thread::scope(|scope| {
        let other = scope.spawn(|| failure(&mut first, "UPDATE d.t SET v = v + 1 WHERE id = 2"));
        let code = failure(&mut second, "UPDATE d.t SET v = v + 2 WHERE id = 1");
        (other.join().unwrap(), code)
    });
    first.query_drop("COMMIT").unwrap();
    second.query_drop("COMMIT").unwrap();
    match codes {
        (None, Some(1213)) => assert_eq!(rows(&mut first), [(1, 11), (2, 21)]),
        (Some(1213), None) => assert_eq!(rows(&mut first), [(1, 12), (2, 22)]),
        other => panic!("{other:?}"),
    }
}

#[test]
fn locks_keep_read_modify_write_from_losing_updates() {
    let server = server();
    race(&server, |_, conn| {
        for _ in 0..50 {
            conn.query_drop("BEGIN").unwrap();
            let v: i32 = conn.query_first("SELECT v FROM d.t WHERE id = 2 FOR UPDATE").unwrap().unwrap();
            conn.exec_drop("UPDATE d.t SET v = ? WHERE id = 2", (v + 1,)).unwrap();
            conn.query_drop("COMMIT").unwrap();
            conn.query_drop("UPDATE d.t SET v = v - 1 WHERE id = 1").unwrap();
        }
    });
    assert_eq!(rows(&mut server.connect()), [(1, -190), (2, 220)]);
}

#[test]
fn a_failed_statement_is_undone_and_the_transaction_goes_on() {
    let server = server();
    let mut conn = begin(&server, &["UPDATE d.t SET v = 11 WHERE id = 1"]);
    assert_eq!(failure(&mut conn, "INSERT INTO d.t VALUES (3, 30), (4, 10), (5, 20)"), Some(1062));
    assert_eq!(failure(&mut conn, "UPDATE d.t SET v = v * 150000000"), Some(1264));
    conn.query_drop("INSERT INTO d.t VALUES (4, 30)").unwrap();
    conn.query_drop("COMMIT").unwrap();
    assert_eq!(rows(&mut server.connect()), [(1, 11), (2, 20), (4, 30)]);
}

#[test]
fn rollback_and_disconnection_undo_everything_and_free_the_locks() {
    let server = server();
    let changes =
        ["UPDATE d.t SET id = 5 WHERE id = 1", "DELETE FROM d.t WHERE id = 2", "INSERT INTO d.t VALUES (3, 20)"];
    let mut conn = begin(&server, &changes);
    assert_eq!(rows(&mut conn), [(3, 20), (5, 10)]);
    conn.query_drop("ROLLBACK").unwrap();
    drop(begin(&server, &changes));
    conn.query_drop("UPDATE d.t SET v = v + 1").unwrap();
    assert_eq!(rows(&mut conn), [(1, 11), (2, 21)]);
}

#[test]
fn readers_never_wait_and_see_each_commit_from_their_next_statement() {
    let server = server();
    let changes =
        ["UPDATE d.t SET v = 11 WHERE id = 1", "DELETE FROM d.t WHERE id = 2", "INSERT INTO d.t VALUES (3, 30)"];
    let mut writer = begin(&server, &changes);
    let mut reader = begin(&server, &["SET innodb_lock_wait_timeout = 1"]);
    assert_eq!(rows(&mut reader), [(1, 10), (2, 20)]);
    assert_eq!(reader.query::<i32, _>("SELECT v FROM d.t WHERE id = 1").unwrap(), [10]);
    assert_eq!(reader.query::<i32, _>("SELECT id FROM d.t WHERE v BETWEEN 11 AND 30").unwrap(), [2]);
    writer.query_drop("COMMIT").unwrap();
    assert_eq!(rows(&mut reader), [(1, 11), (3, 30)]);
}

#[test]
fn of_concurrent_inserts_of_a_unique_value_exactly_one_wins() {
    let server = server();
    let wins = race(&server, |client, conn| {
        let insert = |v: usize| failure(conn, &format!("INSERT INTO d.t VALUES ({}, {v})", v * 10 + client));
        (100..200).map(insert).filter(|code| code.inspect(|&code| assert_eq!(code, 1062)).is_none()).count()
    });
    assert_eq!(wins.iter().sum::<usize>(), 100);
    let values: Vec<i32> = server.rows("SELECT v FROM d.t WHERE id >= 1000 ORDER BY id");
    assert_eq!(values, (100..200).collect::<Vec<_>>());
}

#[test]
fn a_unique_value_stays_taken_until_its_release_commits() {
    let server = server();
    let mut releaser = begin(&server, &["UPDATE d.t SET v = 11 WHERE id = 1"]);
    let mut taker = begin(&server, &["SET innodb_lock_wait_timeout = 1"]);
    assert_eq!(failure(&mut taker, "INSERT INTO d.t VALUES (3, 10)"), Some(1205));
    releaser.query_drop("COMMIT").unwrap();
    taker.query_drop("INSERT INTO d.t VALUES (3, 10)").unwrap();
    assert_eq!(rows(&mut taker), [(1, 11), (2, 20), (3, 10)]);
}

#[test]
fn hidden_columns_give_the_epoch_and_the_author_of_the_last_write() {
    let (source, replica) = (Server::start(1, &[]), Server::start(2, &[]));
    replica.follow(&source);
    source.run("CREATE DATABASE d");
    source.run("CREATE TABLE d.t (id INT PRIMARY KEY, v INT)");
    source.run("INSERT INTO d.t VALUES (1, 10), (2, 20)");
    source.position();
    source.run("UPDATE d.t SET v = 21 WHERE id = 2");
    replica.catch_up(&source);
    replica.run("UPDATE d.t SET v = 11 WHERE id = 1");

    let hidden =
        |server: &Server| -> Vec<(u64, u8)> { server.rows("SELECT ROW_GCI64, ROW_AUTHOR FROM d.t ORDER BY id") };
    let groups = binlog::groups(&source);
    let written = groups.iter().filter(|group| !group.changes.is_empty());
    assert_eq!(hidden(&source), written.map(|group| (group.status_rows[0].1, 0)).collect::<Vec<_>>());
    assert_eq!(hidden(&replica).iter().map(|row| row.1).collect::<Vec<_>>(), [0, 1]);
}

#[test]
fn indexes_built_beside_writers_miss_no_row() {
    let server = Server::start(1, &[&cpus(2)]);
    bank::open(&server);
    let tellers = Tellers::start(&server);
    for _ in 0..3 {
        for ddl in ["CREATE INDEX by_payer ON bank.ledger (payer)", "DROP INDEX by_payer ON bank.ledger"] {
            tellers.wait_for_more(20);
            server.run(ddl);
        }
    }
    server.run("ALTER TABLE bank.ledger ADD INDEX (payee), ADD UNIQUE (amount, id)");
    tellers.wait_for_more(20);
    let mut acknowledged = tellers.stop();
    acknowledged.sort();

    Books::read(&server).assert_balanced();
    for column in ["id", "payee", "amount"] {
        let sql = format!("SELECT id FROM bank.ledger WHERE {column} >= 0 ORDER BY {column}");
        let mut found: Vec<i64> = server.rows(&sql);
        found.sort();
        assert_eq!(found, acknowledged, "through {column}");
    }
}

#[test]
fn a_failed_schema_change_leaves_the_table_as_it_was() {
    let server = server();
    server.run("ALTER TABLE d.t DROP INDEX v");
    server.run("UPDATE d.t SET v = 7");
    let mut conn = server.connect();
    let definition = |conn: &mut Conn| conn.query_first::<(String, String), _>("SHOW CREATE TABLE d.t").unwrap();
    let before = definition(&mut conn);
    assert_eq!(failure(&mut conn, "ALTER TABLE d.t ADD INDEX (v, id), ADD UNIQUE (v)"), Some(1062));
    assert_eq!(failure(&mut conn, "DROP TABLE d.t, d.missing"), Some(1051));
    assert_eq!(definition(&mut conn), before);
    assert_eq!(rows(&mut conn), [(1, 7), (2, 7)]);
}

#[test]
fn a_locking_statement_never_meets_half_of_another_transaction() {
    let cases: [(&str, &[(i32, i32)]); 4] = [
        ("SELECT SUM(v) FROM d.t WHERE id >= 0 FOR UPDATE", &[(2, 20), (3, 10)]),
        ("DELETE FROM d.t", &[]),
        ("UPDATE d.t SET v = v + 1", &[(2, 21), (3, 11)]),
        ("UPDATE d.t SET v = v + 1 WHERE id IN (0, 1, 3)", &[(2, 20), (3, 11)]),
    ];
    for (statement, expected) in cases {
        let server = server();
        server.run("INSERT INTO d.t VALUES (0, 0)");
        let mut mover = begin(&server, &["DELETE FROM d.t WHERE id = 1", "INSERT INTO d.t VALUES (3, 10)"]);
        let mut conn = server.connect();
        thread::scope(|scope| {
            scope.spawn(|| {
                let sum: Option<i32> = conn.query_first(statement).unwrap();
                assert_eq!(sum, statement.starts_with("SELECT").then_some(30));
            });
            // Each locks in key order. Once it holds row 0, it has its snapshot and is about to wait for row 1.
            let mut probe = server.connect();
            probe.query_drop("SET innodb_lock_wait_timeout = 1").unwrap();
            common::wait_until("the statement has begun", || {
                failure(&mut probe, "SELECT v FROM d.t WHERE id = 0 FOR UPDATE") == Some(1205)
            });
            mover.query_drop("COMMIT").unwrap();
        });
        assert_eq!(
            server.rows::<(i32, i32)>("SELECT id, v FROM d.t WHERE id > 0 ORDER BY id"),
            expected,
            "{statement}"
        );
    }
}

#[test]
fn a_row_with_many_uncommitted_index_entries_is_found_once() {
    let server = server();
    let mut writer = begin(&server, &[]);
    for _ in 0..300 {
        writer.query_drop("UPDATE d.t SET v = v - 1 WHERE id = 1").unwrap();
    }
    assert_eq!(server.rows::<i32>("SELECT v FROM d.t WHERE v > -1000 ORDER BY v"), [10, 20]);
    assert_eq!(writer.query::<i32, _>("SELECT v FROM d.t WHERE v > -1000 ORDER BY v DESC").unwrap(), [20, -290]);
}

#[test]
fn nowait_and_skip_locked_are_part_of_no_deadlock() {
    let server = server();
    let mut first = begin(&server, &["UPDATE d.t SET v = v + 1 WHERE id = 1"]);
    let mut second = begin(&server, &["UPDATE d.t SET v = v + 2 WHERE id = 2"]);
    thread::scope(|scope| {
        let waiter = scope.spawn(|| failure(&mut first, "UPDATE d.t SET v = v + 1 WHERE id = 2"));
        for _ in 0..200 {
            assert_eq!(failure(&mut second, "SELECT v FROM d.t WHERE id = 1 FOR UPDATE NOWAIT"), Some(3572));
            assert_eq!(second.query("SELECT id FROM d.t FOR UPDATE SKIP LOCKED").ok(), Some(vec![2]));
        }
        second.query_drop("COMMIT").unwrap();
        assert_eq!(waiter.join().unwrap(), None);
    });
}

#[test]
fn racing_workers_take_each_job_once_with_skip_locked() {
    let server = server();
    server.run("CREATE TABLE d.jobs (id INT PRIMARY KEY, done INT DEFAULT 0, KEY (done, id))");
    server.run(&format!(
        "INSERT INTO d.jobs (id) VALUES (0){}",
        String::from_iter((1..300).map(|id| format!(",({id})")))
    ));
    race(&server, |_, conn| {
        for _ in 0..50 {
            conn.query_drop("BEGIN").unwrap();
            let next = "SELECT id FROM d.jobs WHERE done = 0 ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED";
            let id: i32 = conn.query_first(next).unwrap().unwrap();
            conn.query_drop(format!("UPDATE d.jobs SET done = 1 WHERE id = {id}")).unwrap();
            conn.query_drop("COMMIT").unwrap();
        }
    });
    assert_eq!(server.one::<i32>("SELECT COUNT(*) FROM d.jobs WHERE done"), 200);
}
