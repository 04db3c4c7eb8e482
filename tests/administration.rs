//! SHOW statements and system variables, through the protocol.

mod common;

use common::{Server, error_code};
use mysql::prelude::Queryable;

#[test]
fn show_lists_databases_tables_columns_and_indexes() {
    let server = Server::start(1, &[]);
    server.run("CREATE DATABASE d");
    server.run("CREATE TABLE d.t (id INT AUTO_INCREMENT KEY, a CHAR(2) DEFAULT 'é' UNIQUE, b TINYINT, KEY (b, a))");
    server.run("CREATE TABLE d.U (id SERIAL PRIMARY KEY)");
    assert_eq!(server.rows::<String>("SHOW DATABASES"), ["d", "epochline", "information_schema", "mysql"]);
    assert_eq!(
        server.rows::<String>("SHOW TABLES FROM mysql"),
        ["ndb_apply_status", "ndb_binlog_index", "ndb_replication"]
    );
    assert_eq!(server.rows::<String>("SHOW TABLES FROM d"), ["U", "t"]);
    assert!(server.rows::<String>("SHOW TABLES FROM d LIKE 'u%'").is_empty());

    let lines = |sql| {
        let text = |value| mysql::from_value::<Option<String>>(value).unwrap_or("NULL".into());
        let line = |row: mysql::Row| row.unwrap().into_iter().take(6).map(text).collect::<Vec<_>>().join("|");
        server.rows(sql).into_iter().map(line).collect::<Vec<_>>()
    };
    assert_eq!(
        lines("DESCRIBE d.t"),
        ["id|int|NO|PRI|NULL|auto_increment", "a|char(2)|YES|UNI|é|", "b|tinyint|YES|MUL|NULL|"]
    );
    assert_eq!(lines("SHOW INDEX FROM d.t"), ["t|0|PRIMARY|1|id|A", "t|0|a|1|a|A", "t|1|b|1|b|A", "t|1|b|2|a|A"]);
    for (sql, code) in [("SHOW TABLES", 1046), ("SHOW TABLES FROM e", 1049), ("DESCRIBE d.u", 1146)] {
        assert_eq!(error_code(server.connect().query_drop(sql)), code, "{sql}");
    }
}

#[test]
fn variables_follow_the_command_line_and_set() {
    let server = Server::start(7, &["--skip-log-bin", "--ndb-replica-batch-size=4096"]);
    let mut conn = server.connect();
    conn.query_drop("SET autocommit = OFF").unwrap();
    for (sql, expected) in [
        ("SHOW VARIABLES LIKE 'AUTOCOMMIT'", "OFF"),
        ("SHOW GLOBAL VARIABLES LIKE 'autocommit'", "ON"),
        ("SHOW VARIABLES LIKE 'server\\_i%'", "7"),
        ("SHOW VARIABLES LIKE 'log_bin'", "OFF"),
        ("SHOW VARIABLES LIKE 'ndb_log_apply_status'", "ON"),
        ("SHOW VARIABLES LIKE 'ndb_replica_batch_size'", "4096"),
    ] {
        assert_eq!(conn.query_map(sql, |(_, value): (String, String)| value).unwrap(), [expected], "{sql}");
    }
    assert!(server.rows::<mysql::Row>("SHOW BINARY LOG STATUS").is_empty());
    assert_eq!(error_code(conn.query_drop("SHOW BINARY LOGS")), 1381);
}
