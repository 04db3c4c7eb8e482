//! What `join` must not lose or leave behind: the only copy of rows, another replica's access, and privileges.

use std::process::Stdio;

use rustix::process::Signal;

use super::common::Process;
use super::*;

/// The saved SQL.
fn replace_accepting_loss(target: &Server, source: &Server) -> String {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("unsent.sql");
    succeeds(join(target, source, &["--replace", "--accept-loss", "--save", file.to_str().unwrap()]));
    std::fs::read_to_string(file).unwrap()
}

#[test]
fn a_source_that_has_lost_its_data_or_never_had_it_replaces_nothing() {
    let mut east = primary();
    let west = replica_of(&east, 2);
    east.run("INSERT INTO d.t (n) VALUES (4)");
    west.catch_up(&east);
    east.kill();
    let (reborn, stranger) = (server(1), server(3));
    fails(join(&west, &reborn, &["--replace"]), "--accept-loss");
    succeeds(promote(&west));
    for source in [&reborn, &stranger] {
        fails(join(&west, source, &["--replace"]), "--accept-loss");
    }
    assert_eq!(rows(&west).len(), 4);
    assert!(replace_accepting_loss(&west, &reborn).contains("VALUES (4, 4);"));
}

#[test]
fn rows_from_a_copy_that_is_later_than_the_source_are_not_given_up_unasked() {
    let mut east = primary();
    let west = replica_of(&east, 2);
    west.run("STOP REPLICA IO_THREAD");
    east.run("INSERT INTO d.t (n) VALUES (4)");
    let north = replica_of(&east, 3);
    east.run("INSERT INTO d.t (n) VALUES (5)");
    north.catch_up(&east);
    east.kill();
    succeeds(promote(&west));
    fails(join(&north, &west, &["--replace"]), "has from a copy");
    assert_eq!(rows(&north).len(), 5);
    assert!(replace_accepting_loss(&north, &west).contains("VALUES (5, 5);"));
}

#[test]
fn a_replica_that_is_offline_keeps_its_access_when_another_joins_with_its_id() {
    let east = primary();
    let mut west = replica_of(&east, 2);
    west.kill();
    wait_until("the source has noticed", || {
        east.run("INSERT INTO d.t (n) VALUES (0)");
        east.rows::<Row>("SHOW REPLICAS").is_empty()
    });
    replica_of(&east, 2).run("STOP REPLICA");
    west.restart();
    east.run("INSERT INTO d.t (n) VALUES (4)");
    west.catch_up(&east);
    assert_eq!(rows(&west), rows(&east));
}

#[test]
fn privileges_for_a_copy_go_on_an_interruption_and_on_every_run() {
    let (east, west) = (primary(), server(2));
    let user = || east.rows::<String>("SELECT User FROM mysql.user WHERE User LIKE 'epochline%'").pop();
    let may_copy = || {
        user().is_some_and(|it| east.rows::<String>(&format!("SHOW GRANTS FOR {it}")).concat().contains("BACKUP_ADMIN"))
    };
    succeeds(join(&west, &east, &[]));
    // The copy cannot drop the table meanwhile.
    let mut blocker = west.connect();
    blocker.query_drop("LOCK TABLES d.t READ").unwrap();
    let mut run = Process(join(&west, &east, &["--replace"]).stderr(Stdio::null()).spawn().unwrap());
    wait_until("the copy has begun", || west.one("SELECT @@epochline_copy_unfinished"));
    assert!(may_copy());
    run.signal(Signal::INT);
    run.wait();
    assert!(!may_copy());
    drop(blocker);
    wait_until("a run finishes it", || join(&west, &east, &[]).output().unwrap().status.success());

    // As a run that was killed leaves things.
    east.run(&format!("GRANT BACKUP_ADMIN ON *.* TO {}", user().unwrap()));
    east.run("CREATE USER app IDENTIFIED BY 'its own'; GRANT SELECT ON d.t TO app WITH GRANT OPTION");
    west.run(
        "SET sql_log_bin = 0; CREATE USER epochline_draft@'0.0.0.0'; GRANT RELOAD ON *.* TO epochline_draft@'0.0.0.0'",
    );
    assert_eq!(succeeds(join(&west, &east, &[]))["copied"], Value::Null);
    assert!(!may_copy());
    assert_eq!(west.rows::<String>("SHOW GRANTS FOR app"), east.rows::<String>("SHOW GRANTS FOR app"));
    assert_eq!(west.rows::<String>("SELECT User FROM mysql.user WHERE User LIKE 'epochline%'"), [""; 0]);
}

#[test]
fn the_saved_sql_shows_no_control_character_of_any_name_and_runs() {
    let east = primary();
    let west = replica_of(&east, 2);
    west.run("STOP REPLICA");
    succeeds(command(&["promote", &url(&west), "--force"]));
    let (database, table, column) = ("`b\x1b[2J`", "`e\x1b[31m\nx`", "`c\r\u{202e}\u{9b}`");
    east.run(&format!(
        "CREATE DATABASE {database}; USE {database};
         CREATE TABLE {table} (id INT PRIMARY KEY, {column} INT) COMMENT '\x07';
         INSERT INTO {table} VALUES (1, 1), (2, 2); UPDATE {table} SET {column} = 3; DELETE FROM {table} WHERE id = 1"
    ));
    let sql = replace_accepting_loss(&east, &west);
    assert!(!sql.contains(|c: char| c == '\u{202e}' || (c.is_control() && c != '\n')), "{sql:?}");
    west.run(&sql);
    assert_eq!(west.rows::<(u8, u8)>(&format!("SELECT id, {column} FROM {database}.{table}")), [(2, 3)]);
}

#[test]
fn a_schema_change_that_follows_another_is_saved() {
    let east = primary();
    let (north, west) = (replica_of(&east, 3), replica_of(&east, 2));
    east.run("CREATE TABLE d.early (a INT); INSERT INTO d.t (n) VALUES (4); CREATE TABLE d.sent (a INT)");
    west.catch_up(&east);
    west.run("STOP REPLICA");
    east.run("CREATE TABLE d.unsent (a INT)");
    north.catch_up(&east);
    succeeds(command(&["promote", &url(&west), "--force"]));
    let sql = replace_accepting_loss(&north, &west);
    assert!(sql.contains("d.unsent") && !sql.contains("d.early") && !sql.contains("INSERT"), "{sql}");
}
