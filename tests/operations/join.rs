//! `join` for a replica: the copy, the refusals, and runs that are interrupted or repeated.

use std::process::Stdio;

use rustix::process::Signal;

use super::common::Process;
use super::support::{applier_error, failure};
use super::*;

#[test]
fn a_replica_of_an_idle_source_has_its_data_and_accounts_and_stays_read_only() {
    let (source, mut replica) = (primary(), server(2));
    source.run("CREATE TABLE d.keyless (a INT); INSERT INTO d.keyless VALUES (1), (1)");
    source.run("CREATE USER app IDENTIFIED BY 'its own'; GRANT SELECT ON d.t TO app");
    let report = succeeds(join(&replica, &source, &[]));
    assert_eq!((&report["copied"]["rows"], &report["copied"]["tables"]), (&5.into(), &2.into()));
    assert_eq!(replica.rows::<u8>("SELECT DISTINCT ROW_AUTHOR FROM d.t"), [1]);

    replica.restart();
    assert_eq!(failure(&mut replica.connect(), "DELETE FROM d.t"), Some(1290));
    source.run("UPDATE d.t SET n = 7 WHERE id = 1; DELETE FROM d.keyless LIMIT 1");
    replica.catch_up(&source);
    assert_eq!((rows(&replica), replica.rows("SELECT a FROM d.keyless")), (rows(&source), vec![1]));
    let mut app = Conn::new(replica.options().user(Some("app")).pass(Some("its own"))).unwrap();
    assert_eq!(app.query_first("SELECT COUNT(*) FROM d.t").unwrap(), Some(3));

    let user = replica.replica_status("Source_User");
    let grants: Vec<String> = source.rows(&format!("SHOW GRANTS FOR {user}"));
    assert_eq!(grants, [format!("GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO `{user}`@`%`")]);
    let stored = std::fs::read_to_string(replica.datadir().join("replica.json")).unwrap();
    assert!(![stored, replica.log(), source.log()].iter().any(|text| text.contains(PASSWORD)));
    assert_eq!(succeeds(join(&replica, &source, &[]))["copied"], Value::Null);
}

#[test]
fn what_would_lose_data_is_refused_and_nothing_changes() {
    let (source, same_id, full) = (primary(), server(1), server(3));
    full.run(TABLE);
    fails(join(&same_id, &source, &[]), "server id 1 is that of both");
    fails(join(&source, &source, &[]), "the same server");
    fails(join(&full, &source, &[]), "holds data");
    let replica = replica_of(&source, 2);
    fails(join(&server(2), &source, &[]), "a replica of");
    fails(join(&same_id, &replica, &[]), "server id 1 is that of both");
    fails(join(&replica, &full, &[]), "follows");
    fails(join(&source, &replica, &["--replace"]), "promote");
    fails(join(&server(4), &replica, &["--both-ways"]), "in no circle");
    fails(join(&server(4), &Server::start(5, &["--skip-log-bin"]), &[]), "no binlog");
    assert!([&source, &same_id, &full].into_iter().all(|server| !is_read_only(server) && !has_source(server)));
    assert_eq!(rows(&source).len(), 3);
}

#[test]
fn a_copy_that_is_cut_short_is_made_again() {
    let (source, mut replica) = (primary(), Server::start(2, &["--data-memory=4M"]));
    source.run("CREATE TABLE d.wide (id INT AUTO_INCREMENT PRIMARY KEY, pad TEXT); INSERT INTO d.wide (pad) VALUES (REPEAT('x', 4000))");
    (0..12).for_each(|_| source.run("INSERT INTO d.wide (pad) SELECT pad FROM d.wide"));
    fails(join(&replica, &source, &[]), "is full");
    replica.flags.clear();
    replica.restart();
    assert!(is_read_only(&replica) && !has_source(&replica));
    fails(promote(&replica), "a part of a copy");

    let history = || replica.one::<String>("SELECT @@epochline_history");
    let before = history();
    let mut run = Process(join(&replica, &source, &[]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    wait_until("the next copy has begun", || history() != before);
    run.signal(Signal::KILL);
    run.wait();

    succeeds(join(&replica, &source, &[]));
    assert_eq!((rows(&replica), replica.one("SELECT COUNT(*) FROM d.wide")), (rows(&source), 4096));
}

#[test]
fn a_join_begins_a_new_history_that_no_earlier_reader_follows() {
    let (source, mut middle, downstream) = (primary(), server(2), server(3));
    let history = |server: &Server| server.one::<String>("SELECT @@epochline_history");
    let first = history(&middle);
    downstream.follow(&middle);
    succeeds(join(&middle, &source, &[]));
    assert_eq!(applier_error(&downstream).0, 13119);

    let renewed = history(&middle);
    middle.restart();
    assert!(first != renewed && renewed == history(&middle));
    succeeds(join(&downstream, &middle, &["--replace"]));
    source.run("INSERT INTO d.t (n) VALUES (4)");
    middle.catch_up(&source);
    downstream.catch_up(&middle);
    assert_eq!(rows(&downstream), rows(&source));
}

#[test]
fn a_given_account_another_password_tls_and_filters_are_used() {
    let (source, replica) = (primary(), Server::start(2, &["--replicate-ignore-table=d.local"]));
    source.run("CREATE TABLE d.local (a INT); CREATE USER boss IDENTIFIED BY 'a,b'; GRANT ALL ON *.* TO boss");
    source.run("CREATE USER feed IDENTIFIED BY 'it''s' REQUIRE SSL");
    source.run("GRANT REPLICATION SLAVE, REPLICATION CLIENT, BACKUP_ADMIN ON *.* TO feed");
    let closed = Server::stopped(9, &[]);
    let node = |port| format!("mysql://boss@127.0.0.1:{port}?ssl-ca={}", source.datadir().join("ca.pem").display());
    let nodes = format!("{},{}", node(closed.port), node(source.port));
    let mut run = command(&["join", &url(&replica), "--source", &nodes, "--replication-user=feed"]);
    run.env("EPOCHLINE_SOURCE_PASSWORD", "a,b").env("EPOCHLINE_REPLICATION_PASSWORD", "it's");
    succeeds(run);
    assert_eq!(["Source_User", "Source_SSL_Allowed"].map(|column| replica.replica_status(column)), ["feed", "Yes"]);
    assert_eq!(replica.replica_status("Source_List").split(',').count(), 2);
    assert_eq!(replica.rows::<String>("SHOW TABLES FROM d"), ["t"]);
}

#[test]
fn persisted_variables_override_options_until_they_are_reset() {
    let mut server = Server::start(1, &["--read-only", "--auto-increment-increment=3"]);
    let read =
        |server: &Server| server.one::<(u8, u8, String)>("SELECT @@read_only, @@auto_increment_increment, @@time_zone");
    server.run("SET PERSIST read_only = OFF, auto_increment_increment = 5; SET @@PERSIST.time_zone = '+02:00'");
    server.restart();
    assert_eq!(read(&server), (0, 5, "+02:00".into()));
    server.run("RESET PERSIST auto_increment_increment; RESET PERSIST IF EXISTS nothing");
    assert_eq!(failure(&mut server.connect(), "RESET PERSIST nothing"), Some(3615));
    server.restart();
    assert_eq!(read(&server), (0, 3, "+02:00".into()));

    server.run("RESET PERSIST; CREATE USER plain IDENTIFIED BY 'p'");
    server.restart();
    assert_eq!(read(&server).0, 1);
    let mut plain = Conn::new(server.options().user(Some("plain")).pass(Some("p"))).unwrap();
    for sql in
        ["SET PERSIST read_only = 0", "RESET PERSIST", "RESET REPLICA SOURCE", "COPY FROM SOURCE SOURCE_PORT = 1"]
    {
        assert_eq!(failure(&mut plain, sql), Some(1227), "{sql}");
    }
}
