//! The SQL that `join --replace` saves.

use super::*;

const KINDS: &str = r#"CREATE TABLE d.`odd
-- name` (id INT PRIMARY KEY, u INT UNIQUE, s VARCHAR(40), l CHAR(5) CHARSET latin1, b BLOB, fixed BINARY(3), f FLOAT,
    g DOUBLE, m DECIMAL(9, 3), bits BIT(9), e ENUM('a', 'é') CHARSET latin1, o SET('x', 'y'), y YEAR, d DATE, t TIME(2),
    dt DATETIME(6), ts TIMESTAMP NULL, j JSON, big BIGINT UNSIGNED);
    CREATE TABLE d.keyless (a INT, b TEXT)"#;
const WRITES: &str = r#"SET time_zone = '+03:00';
    INSERT INTO d.`odd
-- name` VALUES (1, 1, 'it''s \\ \n名\Z', 'é', X'00FF', 'a', 1.2345678, 1e-300, -1.5, 300, 'é', 'x,y', 2027, '2027-01-02',
        '-01:02:03.45', '2027-01-02 03:04:05.678901', '2027-01-02 03:04:05', '{"a": [1, "\\n"]}', 18446744073709551615);
    INSERT INTO d.`odd
-- name` (id, u) VALUES (2, 2), (3, 3);
    BEGIN; UPDATE d.t SET n = 0 WHERE id = 1; DELETE FROM d.t WHERE id = 2; COMMIT;
    UPDATE d.`odd
-- name` SET s = '; DROP DATABASE d; --\n' WHERE id = 3;
    INSERT INTO d.keyless VALUES (1, NULL), (1, NULL), (2, 'b'); DELETE FROM d.keyless WHERE a = 1 LIMIT 1;
    USE d; ALTER TABLE t ADD COLUMN more INT DEFAULT 5 -- a comment
    ; UPDATE t SET more = 6"#;

fn contents(server: &Server) -> Vec<Vec<Vec<mysql::Value>>> {
    let queries = ["*, f + 0e0 FROM d.`odd\n-- name`", "* FROM d.keyless", "* FROM d.t"];
    let read = |query| server.rows::<Row>(&format!("SELECT {query} ORDER BY 1")).into_iter().map(Row::unwrap).collect();
    queries.map(read).into()
}

/// A primary that has died with `writes` unsent, and its promoted replica.
fn split(writes: &str) -> (Server, Server) {
    let east = primary();
    east.run(KINDS);
    let west = replica_of(&east, 2);
    west.run("STOP REPLICA");
    succeeds(forced(promote(&west)));
    east.run(writes);
    (east, west)
}

#[test]
fn running_the_saved_sql_gives_what_the_old_primary_had() {
    let ((east, west), folder) = (split(WRITES), tempfile::tempdir().unwrap());
    let (expected, file) = (contents(&east), folder.path().join("unsent.sql"));
    let replace = || join(&east, &west, &["--replace", "--save", file.to_str().unwrap()]);
    std::fs::write(&file, "earlier").unwrap();
    fails(replace(), "exists");
    std::fs::remove_file(&file).unwrap();
    assert_eq!(succeeds(replace())["saved"]["transactions"], 8);
    assert_eq!(rows(&east).len(), 3);
    assert_eq!(succeeds(replace())["saved"], Value::Null);

    let sql = std::fs::read_to_string(file).unwrap();
    assert!(sql.contains("DELETE FROM `d`.`t` WHERE `id` = 2; -- was `n` = -2\n") && !sql.contains('\x1a'), "{sql}");
    west.run(&sql);
    east.catch_up(&west);
    assert_eq!((contents(&west), contents(&east)), (expected.clone(), expected));
}

#[test]
fn data_is_not_replaced_when_unsent_transactions_have_been_purged() {
    let (east, west) = split("INSERT INTO d.t (n) VALUES (4); FLUSH BINARY LOGS");
    east.run(&format!("PURGE BINARY LOGS TO '{}'", east.position().0));
    fails(join(&east, &west, &["--replace"]), "--accept-loss");
    assert_eq!(rows(&east).len(), 4);
    succeeds(join(&east, &west, &["--replace", "--accept-loss"]));
    assert_eq!(rows(&east).len(), 3);
}

#[test]
fn another_replica_saves_what_only_it_had_received() {
    let (east, folder) = (primary(), tempfile::tempdir().unwrap());
    let (west, north) = (replica_of(&east, 2), replica_of(&east, 3));
    for (n, replica) in [(4, &west), (5, &north)] {
        east.run(&format!("INSERT INTO d.t (n) VALUES ({n})"));
        replica.catch_up(&east);
        north.catch_up(&east);
        replica.run("STOP REPLICA");
    }
    succeeds(forced(promote(&west)));
    let mut replace = join(&north, &west, &["--replace"]);
    replace.current_dir(folder.path());
    let saved = &succeeds(replace)["saved"];
    let sql = std::fs::read_to_string(saved["file"].as_str().unwrap()).unwrap();
    assert!(saved["transactions"] == 1 && sql.contains("VALUES (5, 5);"), "{sql}");
}
