//! A session on a follower behaves as one on a lone server, and outlives the leader.

use std::io::Write;
use std::thread;

use mysql::prelude::Queryable;
use mysql::{Conn, LocalInfileHandler, Row};

use crate::common::{Server, error_code, wait_until};
use crate::support::nodes::Nodes;
use crate::{follow, steady_pair};

const SCRIPT: &str = "CREATE DATABASE d; USE d; \
    CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, at TIMESTAMP(3) NULL, price DECIMAL(8,2), note VARCHAR(4) UNIQUE); \
    SET time_zone = 'Europe/Berlin', sql_mode = '', @price = 10 / 4, auto_increment_increment = 5; \
    INSERT INTO t VALUES (NULL, '2024-07-01 12:00:00.5', @price, 'too long'), (NULL, NULL, -1, 'é'); \
    SHOW WARNINGS; SELECT LAST_INSERT_ID(), ROW_COUNT(), @@warning_count; SELECT *, UNIX_TIMESTAMP(at) FROM t ORDER BY id; \
    INSERT INTO t (note) VALUES ('é'); SHOW ERRORS; SELECT MAX(price) INTO @most FROM t; SELECT @most, DATABASE(); \
    BEGIN; UPDATE t SET price = 0; SAVEPOINT s; DELETE FROM t; ROLLBACK TO s; SELECT 1; SELECT price FROM t; ROLLBACK; \
    SET autocommit = 0; DELETE FROM t WHERE id = 1; FLUSH LOGS; ROLLBACK; SET autocommit = 1; SELECT COUNT(*) FROM t; \
    SET TRANSACTION READ ONLY; DELETE FROM t; SELECT GET_LOCK('a', 0), IS_FREE_LOCK('a'); SET NAMES latin1; \
    SELECT note FROM t; SELECT * FROM missing; SELEKT; SHOW CREATE TABLE t; SHOW TABLES";

fn transcript(server: &Server, prepares: bool) -> Vec<String> {
    let mut connection = server.connect();
    let answer = |sql: &str| {
        let rows: mysql::Result<Vec<Row>> =
            if prepares && !sql.starts_with("SHOW") { connection.exec(sql, ()) } else { connection.query(sql) };
        let outcome =
            rows.is_ok().then(|| (connection.affected_rows(), connection.last_insert_id(), connection.warnings()));
        format!("{sql}: {rows:?} {outcome:?}")
    };
    let lines = SCRIPT.split("; ").map(answer).collect();
    connection.query_drop("DROP DATABASE d").unwrap();
    lines
}

#[test]
fn every_node_answers_as_a_lone_server_does() {
    let (nodes, lone) = (Nodes::start(1, &["data", "data", "binlog"], &[Nodes::STEADY]), Server::start(9, &[]));
    for prepares in [false, true] {
        let expected = transcript(&lone, prepares);
        for server in &nodes.servers {
            transcript(server, prepares).iter().zip(&expected).for_each(|(line, expected)| assert_eq!(line, expected));
        }
    }
    for server in &nodes.servers {
        let (file, end) = server.position();
        let last =
            "SELECT @@server_id, next_file, next_position FROM mysql.ndb_binlog_index ORDER BY epoch DESC LIMIT 1";
        assert_eq!(server.one::<(u32, String, u64)>(last), (server.server_id, file, end));
        let (mut connection, database) = (server.connect(), format!("of_{}", server.server_id));
        nodes.servers[0].run(&format!("CREATE DATABASE {database}; CREATE TABLE {database}.t (v INT)"));
        connection.select_db(&database).unwrap();
        connection.exec_drop("INSERT INTO t VALUES (@@server_id)", ()).unwrap();
        assert_eq!(connection.query_first("SELECT v FROM t").unwrap(), Some(server.server_id));
    }
}

#[test]
fn files_large_results_and_kill_cross_to_the_leader() {
    let nodes = steady_pair();
    let follower = &nodes.servers[1];
    follower.run("CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY, text TEXT)");
    let mut connection = follower.connect();
    let lines = |_: &[u8], out: &mut mysql::LocalInfile| (0..5000).try_for_each(|id| writeln!(out, "{id}\t{id:0>100}"));
    connection.set_local_infile_handler(Some(LocalInfileHandler::new(lines)));
    connection.query_drop("LOAD DATA LOCAL INFILE 'rows' INTO TABLE d.t").unwrap();
    let rows: Vec<(usize, String)> = connection.query("SELECT * FROM d.t ORDER BY id").unwrap();
    assert_eq!(rows, (0..5000).map(|id| (id, format!("{id:0>100}"))).collect::<Vec<_>>());

    let mut holder = nodes.servers[0].connect();
    holder.query_drop("BEGIN; DELETE FROM d.t WHERE id = 1").unwrap();
    connection.query_drop("BEGIN; DELETE FROM d.t WHERE id = 2").unwrap();
    let id = connection.connection_id();
    thread::scope(|scope| {
        let waiter = scope.spawn(|| error_code(connection.query_drop("DELETE FROM d.t WHERE id = 1")));
        wait_until("the statement is killed", || {
            follower.run(&format!("KILL QUERY {id}"));
            waiter.is_finished()
        });
        assert_eq!(waiter.join().unwrap(), 1317);
    });
    connection.query_drop("COMMIT").unwrap();
    assert_eq!(follower.rows::<i32>("SELECT id FROM d.t WHERE id < 3"), [0, 1]);
}

#[test]
fn a_session_loses_only_its_transaction_with_the_leader() {
    let mut nodes = steady_pair();
    nodes.servers[1].run("CREATE DATABASE d; CREATE TABLE d.t (id INT AUTO_INCREMENT PRIMARY KEY, v INT)");
    let [mut busy, mut idle, mut locker] = [(); 3].map(|()| nodes.servers[1].connect());
    let insert = busy.prep("INSERT INTO d.t (v) VALUES (? + @base)").unwrap();
    busy.query_drop("INSERT INTO d.t (v) VALUES (1); SELECT 10 * MAX(v) INTO @base FROM d.t; BEGIN").unwrap();
    busy.exec_drop(&insert, (2,)).unwrap();
    idle.query_drop("USE d; SELECT * FROM t").unwrap();
    locker.query_drop("DO GET_LOCK('a', 0)").unwrap();
    nodes.hand_over();

    assert_eq!(error_code(busy.query_drop("COMMIT")), 1297);
    assert_eq!(error_code(locker.query_drop("DELETE FROM d.t")), 1297);
    busy.exec_drop(&insert, (3,)).unwrap();
    assert_eq!(idle.query::<i32, _>("SELECT v FROM t ORDER BY id").unwrap(), [1, 13]);
}

#[test]
fn accounts_globals_and_the_channel_belong_to_the_cluster() {
    let (mut nodes, source) = (steady_pair(), Server::start(9, &[]));
    nodes.servers[1].run("CREATE USER app IDENTIFIED BY 'secret'; GRANT ALL ON d.* TO app; SET GLOBAL read_only = ON");
    nodes.servers[1].run("CHANGE REPLICATION FILTER REPLICATE_IGNORE_TABLE = (d.unwanted)");
    follow(&nodes.servers[1], &format!("127.0.0.1:{}", source.port));
    source.run("CREATE DATABASE d; CREATE TABLE d.t (v INT)");
    for round in 1..=3 {
        source.run(&format!("INSERT INTO d.t VALUES ({round}); CREATE TABLE IF NOT EXISTS d.unwanted (v INT)"));
        for server in &nodes.servers[..2] {
            server.catch_up(&source);
            let mut app = Conn::new(server.options().user(Some("app")).pass(Some("secret"))).unwrap();
            assert_eq!(app.query::<i32, _>("SELECT v FROM d.t ORDER BY v").unwrap(), Vec::from_iter(1..=round));
            assert_eq!(app.query::<String, _>("SHOW TABLES FROM d").unwrap(), ["t"]);
            assert_eq!(error_code(app.query_drop("DELETE FROM d.t")), 1290);
            assert_eq!(error_code(app.query_drop("SELECT * FROM mysql.ndb_apply_status")), 1142);
        }
        if round == 1 { nodes.hand_over() } else { nodes.restart_all() }
    }
    nodes.servers[0].run("STOP REPLICA");
    nodes.hand_over();
    assert_eq!(nodes.servers[0].replica_status("Replica_SQL_Running"), "No");
}
