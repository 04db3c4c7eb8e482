//! SQL through a real server: what the golden files cannot show.

mod common;

use common::{Server, error_code};
use mysql::prelude::Queryable;
use mysql::{Conn, Value};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

/// A server with an empty table `d.t`, and a connection that uses `d`.
fn with_table(columns: &str) -> (Server, Conn) {
    let server = Server::start(1, &[]);
    let mut connection = server.connect();
    for sql in ["CREATE DATABASE d", "USE d", &format!("CREATE TABLE t ({columns})")] {
        connection.query_drop(sql).unwrap();
    }
    (server, connection)
}

fn random_condition(rng: &mut StdRng, depth: u32) -> String {
    if depth > 0 && rng.random_bool(0.6) {
        let connective = ["AND", "AND", "OR"].choose(rng).unwrap();
        return format!("({} {connective} {})", random_condition(rng, depth - 1), random_condition(rng, depth - 1));
    }
    let column = *["a", "b", "k", "s", "x"].choose(rng).unwrap();
    let values: &[&str] = match column {
        "s" | "x" => &["''", "'a'", "'A '", "'a\\t'", "'a\\0'", "'a\\0\\0'", "'ab'", "'b'", "0", "NULL"],
        _ => &["-1000", "-128", "-1", "0", "1", "2", "2.5", "'3'", "'1x'", "3e0", "127", "1000", "NULL"],
    };
    let shape = rng.random_range(0..9);
    let mut value = || *values.choose(rng).unwrap();
    match shape {
        0 => format!("{column} IS NULL"),
        1 => format!("{column} BETWEEN {} AND {}", value(), value()),
        2 => format!("{column} IN ({})", [(); 3].map(|()| value()).join(",")),
        3 => format!("{} <= {column}", value()),
        _ => format!("{column} {} {}", ["=", "=", "<", ">", "<="][shape - 4], value()),
    }
}

#[test]
fn indexes_find_the_rows_that_a_full_scan_finds() {
    let (_server, mut connection) = with_table(
        "a TINYINT, b TINYINT UNSIGNED, k TINYINT, s VARCHAR(3) CHARACTER SET latin1, x BINARY(3), \
         PRIMARY KEY (a, b), KEY (k, s), KEY (s), KEY (x)",
    );
    let mut rng = StdRng::seed_from_u64(1);
    for (a, b) in [-128, -1, 0, 1, 2, 3, 127].into_iter().flat_map(|a| [0, 1, 2, 3, 255].map(|b| (a, b))) {
        let k = ["NULL", "-128", "0", "1", "2", "3", "127"].choose(&mut rng).unwrap();
        let text = ["NULL", "''", "'a'", "'A'", "'a\\t'", "'ab'", "'b '"].choose(&mut rng).unwrap();
        connection.query_drop(format!("INSERT INTO t VALUES ({a}, {b}, {k}, {text}, {text})")).unwrap();
    }
    for _ in 0..1500 {
        let condition = random_condition(&mut rng, 2);
        let order = ["a, b", "a DESC, b DESC", "b DESC, a", "k, s, a, b"].choose(&mut rng).unwrap();
        let mut rows = |sql: String| connection.query::<(i32, i32), _>(sql).unwrap();
        // No index serves IS TRUE or a sum.
        let scanned = rows(format!("SELECT a, b FROM t WHERE ({condition}) IS TRUE ORDER BY a * 0, {order}"));
        assert_eq!(rows(format!("SELECT a, b FROM t WHERE {condition} ORDER BY {order}")), scanned, "{condition}");
    }
}

#[test]
fn parameters_of_each_type_are_stored_and_found() {
    let (_server, mut connection) = with_table("id BIGINT UNSIGNED PRIMARY KEY, k INT, s VARCHAR(9), x BLOB");
    connection
        .exec_drop("INSERT INTO t VALUES (?, ?, ?, ?), (1, ?, ?, NULL)", (u64::MAX, "-7", 12, [0, 0xff], 2.6, "é"))
        .unwrap();
    let mut find =
        |id: Value| connection.exec_first("SELECT k, s, x, k + ? FROM t WHERE id = ? LIMIT ?", (1, id, 1)).unwrap();
    assert_eq!(find(u64::MAX.into()), Some((-7, "12".to_owned(), Some(vec![0u8, 0xff]), -6)));
    assert_eq!(find("1".into()), Some((3, "é".to_owned(), None, 4)));
    assert_eq!(find(1.5.into()), None);
    assert_eq!(find(Value::NULL), None);
}

#[test]
fn plans_follow_the_schema_and_the_current_database() {
    let (_server, mut connection) = with_table("id INT PRIMARY KEY, k INT DEFAULT 1");
    let select = connection.prep("SELECT * FROM t").unwrap();
    let recreate = ["DROP TABLE t", "CREATE TABLE t (id INT PRIMARY KEY, k INT DEFAULT 2)"].as_slice();
    let elsewhere = ["CREATE DATABASE e", "USE e", "CREATE TABLE t (id INT PRIMARY KEY, k INT DEFAULT 3)"].as_slice();
    for (statements, as_text, as_prepared) in [([].as_slice(), 1, 1), (recreate, 2, 2), (elsewhere, 3, 2)] {
        statements.iter().for_each(|sql| connection.query_drop(sql).unwrap());
        connection.query_drop("INSERT INTO t (id) VALUES (5)").unwrap();
        assert_eq!(connection.query("SELECT * FROM t").ok(), Some(vec![(5, as_text)]));
        assert_eq!(connection.exec(&select, ()).ok(), Some(vec![(5, as_prepared)]));
    }
}

#[test]
fn many_rows_are_inserted_sorted_and_streamed() {
    let (_server, mut connection) = with_table("id INT PRIMARY KEY, k INT, c CHAR(20) DEFAULT 'none'");
    let row = |id: i32| format!("({id}, {}, {})", -id, ["'text'", "NULL", "DEFAULT", "1 + 1"][id as usize % 4]);
    connection
        .query_drop(format!("INSERT INTO t VALUES {}", (0..20_000).map(row).collect::<Vec<_>>().join(",")))
        .unwrap();
    assert_eq!(connection.query("SELECT id FROM t ORDER BY id").ok(), Some((0..20_000).collect::<Vec<i32>>()));
    let last =
        [(19_998, Some("none")), (19_997, None), (19_996, Some("text"))].map(|(id, c)| (id, c.map(String::from)));
    assert_eq!(connection.query("SELECT id, c FROM t ORDER BY k LIMIT 1, 3").ok(), Some(last.to_vec()));
}

#[test]
fn hidden_columns_are_read_by_name_only() {
    let (_server, mut connection) = with_table("id INT PRIMARY KEY");
    connection.query_drop("INSERT INTO t VALUES (1)").unwrap();
    assert_eq!(connection.query("SELECT *, ROW_GCI64 > 0, row_author FROM t").ok(), Some(vec![(1, true, 0)]));
    assert_eq!(error_code(connection.query_drop("UPDATE t SET ROW_AUTHOR = 1")), 1054);
}

#[test]
fn a_latin1_client_shares_text_with_a_utf8_client() {
    let (_server, mut connection) = with_table("id INT PRIMARY KEY, s VARCHAR(5)");
    connection.query_drop("INSERT INTO t VALUES (1, 'é€日')").unwrap();
    connection.query_drop("SET NAMES latin1").unwrap();
    assert_eq!(connection.query("SELECT s FROM t").ok(), Some(vec![b"\xe9\x80?".to_vec()]));
    connection.exec_drop("UPDATE t SET s = ?", (b"\xfc\x80",)).unwrap();
    connection.query_drop("SET NAMES utf8mb4").unwrap();
    assert_eq!(connection.query("SELECT s FROM t").ok(), Some(vec!["ü€".to_owned()]));
}

#[test]
fn unsupported_sql_is_refused_by_name() {
    let (_server, mut connection) = with_table("id INT PRIMARY KEY, k INT");
    for (sql, feature) in [
        ("SELECT k FROM t GROUP BY k WITH ROLLUP", "ROLLUP"),
        ("SELECT 1 EXCEPT SELECT 2", "EXCEPT"),
        ("WITH RECURSIVE c AS (SELECT 1) SELECT * FROM c", "RECURSIVE"),
        ("SELECT SQL_CALC_FOUND_ROWS k FROM t", "SQL_CALC_FOUND_ROWS"),
        ("SELECT k INTO OUTFILE 'k' FROM t", "OUTFILE"),
        ("SELECT SLEEP(1) FROM t", "SLEEP"),
        ("SELECT (SELECT MAX(t.k)) FROM t", "outer query"),
        ("UPDATE t, t AS u SET t.k = u.k", "several tables"),
        ("LOAD DATA INFILE 'k' INTO TABLE t", "LOCAL"),
        ("EXPLAIN ANALYZE SELECT 1", "EXPLAIN"),
        ("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", "SERIALIZABLE"),
    ] {
        let Err(mysql::Error::MySqlError(error)) = connection.query_drop(sql) else { panic!("{sql} was not refused") };
        assert!(error.code == 1235 && error.message.contains(feature), "{sql}: {error}");
    }
}

#[test]
fn deep_expressions_are_refused_and_long_lists_are_not() {
    let (_server, mut connection) = with_table("id INT PRIMARY KEY");
    for count in [100, 3_900, 100_000] {
        let wrapped = |before: &str, after: &str| format!("SELECT {}1{}", before.repeat(count), after.repeat(count));
        for sql in
            [wrapped("(", ")"), wrapped("1+", ""), wrapped("NOT ", ""), wrapped("- ", ""), wrapped("", " IS NULL")]
        {
            assert_eq!(error_code(connection.query_drop(&sql)), 1436, "{sql:.40}");
        }
    }
    assert_eq!(connection.query(format!("SELECT {}1", "1+".repeat(60))).ok(), Some(vec![61]));
    connection.query_drop("INSERT INTO t VALUES (7), (-7)").unwrap();
    let listed = |count: i32, separator| (0..count).map(|id| id.to_string()).collect::<Vec<_>>().join(separator);
    for filter in [format!("id = {}", listed(1_900, " OR id = ")), format!("id IN ({})", listed(20_000, ","))] {
        assert_eq!(connection.query(format!("SELECT id FROM t WHERE {filter}")).ok(), Some(vec![7]));
    }
}
