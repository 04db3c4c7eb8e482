//! Privileges hold on every path to the data.

use std::collections::HashMap;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use mysql::prelude::Queryable;
use mysql::{BinlogRequest, Conn, Row};

use crate::common::{Server, epochline, error_code, wait_until};
use crate::{ann, log_in, server_with_ann};

fn answer(connection: &mut Conn, sql: &str) -> String {
    let show = |row: Row| row.unwrap().into_iter().map(mysql::from_value).collect::<Vec<String>>().join(", ");
    match connection.query_map(sql, show) {
        Ok(rows) => rows.join("; "),
        failed => format!("error {}", error_code(failed)),
    }
}

#[test]
fn the_transcript_holds() {
    // One core, so that all sessions share one cache of plans.
    let server = Server::start(1, &[&format!("--cpus={}", epochline::runtime::Cores::available_cpus()[0])]);
    let (mut connections, mut differences) = (HashMap::from([("root", server.connect())]), Vec::new());
    for line in include_str!("privileges.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (user, rest) = line.split_once(": ").unwrap();
        let (sql, expected) = rest.split_once(" =>").unwrap_or((rest, ""));
        let given = answer(connections.entry(user).or_insert_with(|| log_in(&server, user, "pw").unwrap()), sql);
        if given != expected.trim() {
            differences.push(format!("{line}\n    ours: {given}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn a_prepared_statement_follows_each_change_of_its_account() {
    let server = server_with_ann("SELECT, CREATE ON *.*");
    let mut ann = ann(&server);
    let statements =
        ["SELECT * FROM d.t", "CREATE TABLE IF NOT EXISTS d.u (id INT PRIMARY KEY)"].map(|sql| ann.prep(sql).unwrap());
    for (change, is_allowed) in [
        ("RENAME USER ann TO anne", true),
        ("REVOKE ALL ON *.* FROM anne", false),
        ("GRANT SELECT, CREATE ON d.* TO anne", true),
        ("DROP USER anne", false),
        ("CREATE USER anne, ann; GRANT ALL ON *.* TO anne, ann", false),
    ] {
        server.run(change);
        for result in statements.each_ref().map(|statement| ann.exec_drop(statement, ())) {
            assert_eq!(
                result.err().map(|error| error_code::<()>(Err(error))),
                (!is_allowed).then_some(1142),
                "{change}"
            );
        }
    }
}

#[test]
fn a_write_that_reads_columns_needs_select() {
    let server = server_with_ann("UPDATE, DELETE ON d.*");
    for sql in [
        "UPDATE d.t SET id = id + 1",
        "UPDATE d.t SET id = 1 WHERE id = 2",
        "DELETE FROM d.t WHERE id = 2",
        "DELETE FROM d.t ORDER BY id LIMIT 1",
    ] {
        assert_eq!(error_code(ann(&server).query_drop(sql)), 1142, "{sql}");
    }
}

#[test]
fn a_dump_needs_its_privilege_for_as_long_as_it_runs() {
    let server = server_with_ann("SELECT ON *.*");
    let dump = || ann(&server).get_binlog_stream(BinlogRequest::new(9));
    assert_eq!(error_code(dump()), 1227);
    server.run("GRANT REPLICATION SLAVE ON *.* TO ann");
    let mut events = dump().unwrap();
    events.next().unwrap().unwrap();
    server.run("REVOKE REPLICATION SLAVE ON *.* FROM ann; CREATE DATABASE confidential");
    let is_leak = |event: &mysql::binlog::events::Event| event.data().windows(12).any(|bytes| bytes == b"confidential");
    assert_eq!(error_code(events.find(|event| event.as_ref().map_or(true, is_leak)).unwrap()), 1227);
}

#[test]
fn a_backup_needs_backup_admin() {
    let (server, folder) = (server_with_ann("SELECT ON *.*"), tempfile::tempdir().unwrap());
    let url = format!("mysql://ann:pw@127.0.0.1:{}?ssl-mode=REQUIRED", server.port);
    let back_up = |name| epochline().args(["backup", &url]).arg(folder.path().join(name)).output().unwrap();
    let refusal = String::from_utf8(back_up("a").stderr).unwrap();
    assert!(refusal.contains("BACKUP_ADMIN"), "{refusal}");
    server.run("GRANT BACKUP_ADMIN ON *.* TO ann");
    assert!(back_up("b").status.success());
}

#[test]
fn no_commit_appears_after_read_only_is_set() {
    let (server, next) = (server_with_ann("INSERT ON d.t"), AtomicU32::new(0));
    let mut root = server.connect();
    for _ in 0..10 {
        let (start, writers) = (next.load(Relaxed), [(); 4].map(|()| ann(&server)));
        let count = std::thread::scope(|scope| {
            for mut writer in writers {
                let next = &next;
                let mut insert =
                    move || writer.query_drop(format!("INSERT INTO d.t VALUES ({})", next.fetch_add(1, Relaxed)));
                scope.spawn(move || {
                    assert_eq!(error_code(std::iter::repeat_with(&mut insert).find(Result::is_err).unwrap()), 1290)
                });
            }
            wait_until("the writers are under way", || next.load(Relaxed) > start + 20);
            root.query_drop("SET GLOBAL read_only = ON").unwrap();
            answer(&mut root, "SELECT COUNT(*) FROM d.t")
        });
        assert_eq!(answer(&mut root, "SELECT COUNT(*) FROM d.t"), count);
        root.query_drop("SET GLOBAL read_only = OFF").unwrap();
    }
}

#[test]
fn the_applier_writes_under_super_read_only() {
    let (source, replica) = (Server::start(1, &[]), Server::start(2, &["--super-read-only"]));
    replica.follow(&source);
    source.run("CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY); INSERT INTO d.t VALUES (1)");
    replica.catch_up(&source);
    assert_eq!(error_code(replica.connect().query_drop("DELETE FROM d.t")), 1290);
    assert_eq!(replica.rows::<u32>("SELECT id FROM d.t"), [1]);
}
