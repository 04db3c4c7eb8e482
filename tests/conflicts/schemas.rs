//! Tables that the two sides made differently.

use crate::{Pair, deliver, read, support, write};

fn pair(on_a: &str, on_b: &str) -> Pair {
    let pair = Pair::new(&[], "SELECT 1");
    write(&pair.a, &format!("SET sql_log_bin = 0; CREATE TABLE r ({on_a})"));
    write(&pair.b, &format!("SET sql_log_bin = 0; CREATE TABLE r ({on_b})"));
    pair
}

#[test]
fn columns_match_by_name_and_added_ones_are_tolerated() {
    let pair = pair(
        "id INT PRIMARY KEY, x INT, only_a DECIMAL(20, 3) NOT NULL DEFAULT 1.5, y INT",
        "y INT, only_b VARCHAR(5), X INT, id INT PRIMARY KEY",
    );
    write(&pair.a, "INSERT INTO r VALUES (1, 10, 2.5, 20)");
    write(&pair.b, "INSERT INTO r VALUES (21, 'b', 11, 2)");
    pair.ends_with("SELECT id, x, y FROM t.r ORDER BY id", &["1 10 20", "2 11 21"]);
    write(&pair.b, "UPDATE r SET x = 0");
    pair.ends_with("SELECT x FROM t.r", &["0", "0"]);
    assert_eq!(read(&pair.a, "SELECT only_a FROM t.r ORDER BY id"), ["2.500", "1.500"]);
    assert_eq!(read(&pair.b, "SELECT only_b FROM t.r ORDER BY id"), ["NULL", "b"]);
}

#[test]
fn any_other_difference_stops_the_applier_until_it_is_mended() {
    let columns = "id INT PRIMARY KEY, x INT NOT NULL, e ENUM('p', 'q')";
    let pair = pair(columns, columns);
    write(&pair.a, "INSERT INTO r VALUES (1, 2, NULL)");
    let define = |columns| write(&pair.b, &format!("SET sql_log_bin = 0; DROP TABLE r; CREATE TABLE r ({columns})"));
    for (columns, named) in [
        ("id INT PRIMARY KEY, x INT UNSIGNED NOT NULL", "'x'"),
        ("id INT PRIMARY KEY, x BIGINT NOT NULL", "'x'"),
        ("id INT PRIMARY KEY", "'x'"),
        ("id INT PRIMARY KEY, x INT, z INT NOT NULL", "'z'"),
        ("id INT PRIMARY KEY, x INT, e ENUM('q', 'p')", "'e'"),
        ("id INT PRIMARY KEY, x INT, e ENUM('p', 'q') NOT NULL", "'e'"),
        ("id INT, x INT PRIMARY KEY", "(x)"),
    ] {
        define(columns);
        pair.b.run("START REPLICA");
        let (code, message) = support::applier_error(&pair.b);
        assert!(code == 13146 && message.contains("'t.r'") && message.contains(named), "{columns}: {message}");
    }
    define(columns);
    deliver(&pair.a, &pair.b);
    assert_eq!(read(&pair.b, "SELECT * FROM t.r"), ["1 2 NULL"]);
}

#[test]
fn both_sides_may_create_the_same_table() {
    let pair = Pair::new(&[], "SELECT 1");
    for server in [&pair.a, &pair.b] {
        let id = server.server_id;
        write(
            server,
            &format!("CREATE DATABASE d; CREATE TABLE d.r (id INT PRIMARY KEY); INSERT INTO d.r VALUES ({id})"),
        );
    }
    pair.ends_with("SELECT * FROM d.r ORDER BY id", &["1", "2"]);

    write(&pair.a, "CREATE TABLE s (id INT PRIMARY KEY, v INT)");
    write(&pair.b, "CREATE TABLE s (id INT PRIMARY KEY, v TEXT); START REPLICA");
    assert!(support::applier_error(&pair.b).1.contains("column 'v'"));
}

#[test]
fn a_unique_key_that_the_source_lacks_removes_none_of_its_rows() {
    let pair = pair("id INT PRIMARY KEY, v INT", "id INT PRIMARY KEY, v INT UNIQUE");
    write(&pair.a, "INSERT INTO r VALUES (1, 7), (2, 7)");
    pair.b.run("START REPLICA");
    assert_eq!(support::applier_error(&pair.b).0, 1062);
    write(&pair.b, "SET sql_log_bin = 0; ALTER TABLE r DROP INDEX v");
    pair.ends_with("SELECT id FROM t.r ORDER BY id", &["1", "2"]);
}
