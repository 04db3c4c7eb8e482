//! Queries and changes of rows through a real server: plans, large inputs, files, locks and races.

mod common;

use std::io::Write;
use std::thread;

use common::{Server, error_code, run_all, wait_until};
use mysql::prelude::Queryable;
use mysql::{Conn, LocalInfileHandler, Row};

fn connect(server: &Server) -> Conn {
    let mut connection = server.connect();
    connection.query_drop("USE d").unwrap();
    connection
}

/// A server whose table `d.t` has the ids from 1 to `2^doublings`, each with `k = id % 100` and `v = id`.
fn with_rows(doublings: u32) -> (Server, Conn) {
    let server = Server::start(1, &[]);
    server.run("CREATE DATABASE d");
    server.run("CREATE TABLE d.t (id INT PRIMARY KEY, k INT, v INT, s VARCHAR(9), KEY (k), UNIQUE KEY (s))");
    server.run("INSERT INTO d.t VALUES (1, 1, 1, NULL)");
    for count in (0..doublings).map(|doubling| 1 << doubling) {
        server.run(&format!("INSERT INTO d.t SELECT id + {count}, (id + {count}) % 100, v + {count}, NULL FROM d.t"));
    }
    let connection = connect(&server);
    (server, connection)
}

#[test]
fn explain_shows_the_index_and_the_join_order() {
    let (_server, mut connection) = with_rows(10);
    for (sql, expected) in [
        ("SELECT * FROM t WHERE id = 1", "t const PRIMARY -"),
        ("SELECT * FROM t WHERE k = 1 AND v > 0 ORDER BY v", "t ref k Using where; Using filesort"),
        ("SELECT * FROM t WHERE s LIKE 'a%'", "t range s Using where"),
        ("SELECT * FROM t ORDER BY k DESC LIMIT 3", "t index k Backward index scan"),
        ("SELECT v FROM t GROUP BY v", "t ALL - Using temporary"),
        ("SELECT * FROM t a JOIN t b ON a.id = b.v WHERE b.s = 'x'", "b const s - / a eq_ref PRIMARY -"),
        ("SELECT * FROM t a LEFT JOIN t b ON b.k = a.v", "a ALL - - / b ref k -"),
        ("SELECT * FROM t a JOIN t b ON b.v = a.v", "a ALL - - / b ALL - Using where; Using join buffer (hash join)"),
        ("SELECT * FROM t WHERE id IN (SELECT v FROM t u WHERE k = 1)", "t range PRIMARY Using where / u ref k -"),
        ("SELECT * FROM (SELECT id, v FROM t) d WHERE id = 1", "t const PRIMARY -"),
        ("DELETE FROM t WHERE id > 5 ORDER BY id LIMIT 1", "t range PRIMARY Using where"),
    ] {
        let step = |row: Row| {
            let text = |name| row.get::<Option<String>, _>(name).unwrap().unwrap_or("-".into());
            ["table", "type", "key", "Extra"].map(text).join(" ")
        };
        assert_eq!(connection.query_map(format!("EXPLAIN {sql}"), step).unwrap().join(" / "), expected, "{sql}");
    }
    assert_eq!(connection.query_first("SELECT COUNT(*) FROM t").unwrap(), Some(1024));
}

/// Any of these would take minutes if it compared each row with each.
#[test]
fn large_joins_and_subqueries_take_linear_time() {
    let (_server, mut connection) = with_rows(15);
    for (sql, expected) in [
        ("SELECT COUNT(*) FROM t a JOIN t b ON b.v = a.v + 1", 32_767),
        ("SELECT COUNT(*) FROM t a LEFT JOIN t b ON b.k = a.k AND b.v = a.v AND b.id > 1 WHERE b.id IS NULL", 1),
        ("SELECT COUNT(*) FROM t a WHERE NOT EXISTS (SELECT 1 FROM t WHERE v = a.v * 2)", 16_384),
        ("SELECT COUNT(*) FROM t WHERE v IN (SELECT v * 4 FROM t)", 8_192),
        ("SELECT COUNT(*) FROM t WHERE v >= ALL (SELECT v FROM t)", 1),
        ("SELECT COUNT(*) FROM (SELECT v FROM t UNION SELECT v + 1 FROM t) u", 32_769),
        ("SELECT v FROM (SELECT v FROM t UNION ALL SELECT -v FROM t) u ORDER BY v DESC LIMIT 40000, 1", -7_233),
    ] {
        assert_eq!(connection.query_first(sql).unwrap(), Some(expected), "{sql}");
    }
}

#[test]
fn an_endless_join_shares_its_core_and_can_be_killed() {
    let (server, mut connection) = with_rows(10);
    let (id, sql) = (connection.connection_id(), "SELECT SUM(a.v) FROM t a, t b, t c, t d");
    thread::scope(|scope| {
        let query = scope.spawn(|| error_code(run_all(&mut connection, sql)));
        wait_until("the query has ended", || {
            server.run(&format!("KILL QUERY {id}"));
            query.is_finished()
        });
        assert_eq!(query.join().unwrap(), 1317);
    });
}

#[test]
fn deep_queries_are_refused_and_those_within_the_limits_run() {
    let (_server, mut connection) = with_rows(0);
    let nest = |count: usize, before: &str, after: &str| {
        format!("{}SELECT 1 AS a{}", before.repeat(count), after.repeat(count))
    };
    for (before, after) in
        [("SELECT (", ") AS a FROM t"), ("SELECT MAX(a) AS a FROM (", ") d"), ("(", " UNION SELECT 1)")]
    {
        let answers = (1..80).map(|count| connection.query(nest(count, before, after)));
        let (run, refused): (Vec<_>, Vec<mysql::Result<Vec<i32>>>) = answers.partition(Result::is_ok);
        assert!(run.len() >= 20 && run.into_iter().all(|rows| rows.unwrap() == [1]), "{before}");
        assert!(!refused.is_empty() && refused.into_iter().all(|answer| error_code(answer) == 1436), "{before}");
    }
    assert_eq!(error_code(connection.query_drop(nest(40, "SELECT a + a + a AS a FROM (", ") d"))), 1436);
    let doubled = String::from_iter((1..28).map(|n| format!(", c{n} AS (SELECT 1 FROM c{0} a, c{0} b)", n - 1)));
    assert_eq!(error_code(connection.query_drop(format!("WITH c0 AS (SELECT 1){doubled} SELECT * FROM c27"))), 3170);
    let join = |count| {
        format!("SELECT COUNT(*) FROM t{}", String::from_iter((1..count).map(|n| format!(" JOIN t t{n} USING (id)"))))
    };
    assert_eq!(connection.query_first(join(61)).unwrap(), Some(1));
    assert_eq!(error_code(connection.query_drop(join(62))), 1116);
}

#[test]
fn racing_upserts_lose_no_change() {
    let (server, mut connection) = with_rows(0);
    thread::scope(|scope| {
        for client in 1..=4 {
            let mut connection = connect(&server);
            scope.spawn(move || {
                for round in 0..60 {
                    let (id, key) = (client * 100 + round, round % 3);
                    connection
                        .query_drop(format!(
                            "INSERT INTO t VALUES ({id}, 0, 1, 'k{key}') ON DUPLICATE KEY UPDATE v = v + 1"
                        ))
                        .unwrap();
                    connection.query_drop(format!("REPLACE INTO t VALUES (-{id}, 0, 0, 'r')")).unwrap();
                }
            });
        }
    });
    let rows: Vec<(String, i32)> = connection.query("SELECT s, v FROM t WHERE k = 0 ORDER BY s").unwrap();
    assert_eq!(rows, [("k0", 80), ("k1", 80), ("k2", 80), ("r", 0)].map(|(key, count)| (key.into(), count)));
}

#[test]
fn a_table_lock_keeps_out_other_writers_until_it_ends() {
    let (server, mut holder) = with_rows(1);
    let mut other = connect(&server);
    other.query_drop("SET innodb_lock_wait_timeout = 1").unwrap();
    run_all(&mut holder, "LOCK TABLES t WRITE; ALTER TABLE t ADD KEY (v); DELETE FROM t WHERE id = 1").unwrap();
    for sql in ["DELETE FROM t", "DROP TABLE t", "LOCK TABLES t READ"] {
        assert_eq!(error_code(other.query_drop(sql)), 1205, "{sql}");
    }
    assert_eq!(other.query("SELECT id FROM t").ok(), Some(vec![2]));
    drop(holder);
    run_all(&mut other, "SET innodb_lock_wait_timeout = 50; DELETE FROM t").unwrap();
}

fn load(connection: &mut Conn, file: Vec<u8>, clauses: &str) -> mysql::Result<String> {
    connection.set_local_infile_handler(Some(LocalInfileHandler::new(move |_, stream| stream.write_all(&file))));
    connection.query_drop(format!("LOAD DATA LOCAL INFILE 'file' {clauses}"))?;
    Ok(connection.info_str().into())
}

#[test]
fn a_file_is_loaded_whole_or_not_at_all() {
    let (_server, mut connection) = with_rows(0);
    let lines = String::from_iter((1..=20_000).map(|id| format!("{id},\"{id}\"\r\n")));
    let clauses = "INTO TABLE t FIELDS TERMINATED BY ',' ENCLOSED BY '\"' LINES TERMINATED BY '\\r\\n' IGNORE 1 LINES (id, @v) SET v = @v * 2";
    let failed = load(&mut connection, format!("id,v\r\n7,7\r\nx,0\r\n{lines}").into(), &format!("REPLACE {clauses}"));
    assert_eq!(error_code(failed), 1366);
    let info = load(&mut connection, format!("id,v\r\n{lines}").into(), clauses).unwrap();
    assert_eq!(info, "Records: 20000  Deleted: 0  Skipped: 1  Warnings: 1");
    assert_eq!(connection.query_first("SELECT COUNT(*) FROM t WHERE v = 2 * id").unwrap(), Some(19_999));
}

#[test]
fn a_required_timestamp_that_a_file_leaves_out_gets_the_time() {
    let (_server, mut connection) = with_rows(0);
    let table = "CREATE TABLE s (id INT PRIMARY KEY, t TIMESTAMP NOT NULL DEFAULT NOW(), n TIMESTAMP NULL)";
    run_all(&mut connection, &format!("{table}; SET timestamp = 1700000000")).unwrap();
    let info = load(&mut connection, b"1\t\\N\t\\N\n2\n".into(), "INTO TABLE s").unwrap();
    assert_eq!(info, "Records: 2  Deleted: 0  Skipped: 0  Warnings: 2");
    let rows: Vec<(i64, Option<String>)> = connection.query("SELECT UNIX_TIMESTAMP(t), n FROM s").unwrap();
    assert_eq!(rows, [(1_700_000_000, None), (1_700_000_000, None)]);
}
