//! Operating a replica: its statements, topologies and settings, and sources that misbehave.

mod common;
mod support;

use std::sync::mpsc;

use common::{PATIENCE, Server, wait_until};
use mysql::binlog::EventType;
use mysql::prelude::Queryable;
use support::bank::{self, Books, Tellers};
use support::relay::{self, EVENT_HEADER_BYTES, EVENT_TYPE};
use support::{applier_error, binlog, cpus, failure};

const SHORT_EPOCHS: &str = "--time-between-epochs=5";

/// A source with the empty table `d.t`, and a replica that has caught up with it.
fn pair(source_flags: &[&str], replica_flags: &[&str]) -> (Server, Server) {
    let (source, replica) = (Server::start(1, source_flags), Server::start(2, replica_flags));
    replica.follow(&source);
    source.run("CREATE DATABASE d");
    source.run("CREATE TABLE d.t (id INT PRIMARY KEY, v INT UNIQUE)");
    replica.catch_up(&source);
    (source, replica)
}

fn insert(server: &Server, id: i32) {
    server.run(&format!("INSERT INTO d.t VALUES ({id}, {id})"));
}

fn ids(server: &Server) -> Vec<i32> {
    server.rows("SELECT id FROM d.t ORDER BY id")
}

fn running(replica: &Server) -> [String; 2] {
    ["Replica_IO_Running", "Replica_SQL_Running"].map(|column| replica.replica_status(column))
}

fn number(replica: &Server, column: &str) -> u64 {
    replica.replica_status(column).parse().unwrap()
}

/// Restarts a stopped replica from a position of the source, which it now reaches through `port`.
fn follow_through(replica: &Server, port: u16, (file, offset): &(String, u64)) {
    replica
        .run(&format!("CHANGE MASTER TO MASTER_PORT = {port}, MASTER_LOG_FILE = '{file}', MASTER_LOG_POS = {offset}"));
    replica.run("START REPLICA");
}

fn received(replica: &Server) -> (String, u64) {
    (replica.replica_status("Source_Log_File"), number(replica, "Read_Source_Log_Pos"))
}

fn applied(replica: &Server) -> (String, u64) {
    (replica.replica_status("Relay_Source_Log_File"), number(replica, "Exec_Source_Log_Pos"))
}

fn pos_wait(replica: &Server, (file, offset): &(String, u64), seconds: f64) -> Option<i64> {
    replica.one(&format!("SELECT SOURCE_POS_WAIT('{file}', {offset}, {seconds})"))
}

/// Makes transfers on the source of a bank, and checks that the replica ends with the same books.
fn assert_replicates_transfers(source: &Server, replica: &Server) {
    let tellers = Tellers::start(source);
    tellers.wait_for_more(150);
    tellers.stop();
    replica.catch_up(source);
    assert_eq!(Books::read(replica), Books::read(source));
}

#[test]
fn the_receiver_alone_fills_the_relay_log_and_the_applier_alone_drains_it() {
    let (mut source, replica) = pair(&[], &[]);
    replica.run("STOP REPLICA SQL_THREAD");
    insert(&source, 1);
    let end = source.position();
    wait_until("the receiver has everything", || received(&replica) == end);
    assert_eq!(running(&replica), ["Yes", "No"]);
    assert!(ids(&replica).is_empty() && applied(&replica) < end && number(&replica, "Relay_Log_Space") > 0);

    replica.run("STOP REPLICA IO_THREAD");
    insert(&source, 2);
    source.kill();
    replica.run("START REPLICA SQL_THREAD");
    assert!(pos_wait(&replica, &end, 60.0) >= Some(0));
    assert_eq!(running(&replica), ["No", "Yes"]);
    assert_eq!((ids(&replica), applied(&replica)), (vec![1], end));

    source.restart();
    replica.run("START REPLICA IO_THREAD");
    replica.catch_up(&source);
    assert_eq!(ids(&replica), [1, 2]);
}

#[test]
fn a_replica_must_be_set_up_to_start_and_stopped_to_change() {
    let (source, replica) = pair(&[], &[]);
    assert_eq!(failure(&mut source.connect(), "START REPLICA"), Some(1200));
    for statement in ["RESET REPLICA", "CHANGE REPLICATION SOURCE TO SOURCE_LOG_POS = 4"] {
        assert_eq!(failure(&mut replica.connect(), statement), Some(3081), "{statement}");
    }
}

#[test]
fn reset_replica_forgets_the_position_and_with_all_the_source() {
    let (source, mut replica) = pair(&[], &[]);
    insert(&source, 1);
    replica.catch_up(&source);
    replica.run("STOP REPLICA");
    replica.run("RESET REPLICA");
    assert_eq!(replica.one::<u32>("SELECT COUNT(*) FROM mysql.ndb_apply_status"), 0);
    assert_eq!((number(&replica, "Source_Port"), received(&replica).0), (source.port.into(), String::new()));

    replica.run("DROP DATABASE d");
    replica.run("START REPLICA");
    replica.catch_up(&source);
    assert_eq!(ids(&replica), [1]);

    replica.run("STOP REPLICA");
    replica.run("RESET REPLICA ALL");
    replica.kill();
    replica.restart();
    assert_eq!(replica.rows::<mysql::Row>("SHOW REPLICA STATUS"), []);
}

#[test]
fn source_pos_wait_tells_reached_from_timed_out_from_not_applying() {
    let (source, replica) = pair(&[], &[]);
    let end = source.position();
    let beyond = (end.0.clone(), end.1 + 1);
    assert_eq!(pos_wait(&replica, &end, 60.0), Some(0));
    assert_eq!(pos_wait(&replica, &beyond, 0.05), Some(-1));
    assert_eq!(pos_wait(&source, &end, 60.0), None);
    replica.run("STOP REPLICA SQL_THREAD");
    assert_eq!(pos_wait(&replica, &beyond, 60.0), None);
}

#[test]
fn the_receiver_reconnects_by_itself() {
    let (mut source, replica) = pair(&[], &[]);
    source.kill();
    wait_until("the receiver has noticed", || running(&replica) == ["Connecting", "Yes"]);
    source.restart();
    insert(&source, 1);
    replica.catch_up(&source);
    assert_eq!((ids(&replica), number(&replica, "Last_IO_Errno")), (vec![1], 0));
}

#[test]
fn a_wrong_password_is_reported_and_never_shown() {
    let (_source, replica) = pair(&[], &[]);
    replica.run("STOP REPLICA");
    replica.run("CHANGE REPLICATION SOURCE TO SOURCE_PASSWORD = 'not-the-password'");
    replica.run("START REPLICA");
    wait_until("the login has failed", || number(&replica, "Last_IO_Errno") == 1045);
    let status: mysql::Row = replica.one("SHOW REPLICA STATUS");
    assert!(status.unwrap().iter().all(|value| !value.as_sql(true).contains("not-the-password")));
}

#[test]
fn a_replica_follows_rotations_by_size_and_by_flush() {
    let (source, replica) = pair(&["--max-binlog-size=4096", SHORT_EPOCHS], &[]);
    let files = || source.rows::<(String, u64, String)>("SHOW BINARY LOGS");
    let before = files().len();
    source.run("FLUSH LOGS");
    source.run("FLUSH BINARY LOGS");
    assert_eq!(files().len(), before + 2);
    replica.catch_up(&source);

    bank::open(&source);
    assert_replicates_transfers(&source, &replica);
    assert!(files().len() > before + 2);
    assert_eq!(applied(&replica), source.position());
}

#[test]
fn an_idle_source_sends_heartbeats() {
    let (source, replica) = pair(&[], &[]);
    let (sender, event_types) = mpsc::channel();
    let port = relay::start(source.port, move |event| _ = sender.send(event[EVENT_TYPE]));
    replica.run("STOP REPLICA");
    replica.run("CHANGE REPLICATION SOURCE TO SOURCE_HEARTBEAT_PERIOD = 0.02");
    follow_through(&replica, port, &source.position());
    let event_types = std::iter::from_fn(|| event_types.recv_timeout(PATIENCE).ok());
    assert_eq!(event_types.filter(|event_type| matches!(event_type, 27 | 41)).take(3).count(), 3);
    insert(&source, 1);
    replica.catch_up(&source);
    assert_eq!(ids(&replica), [1]);
}

#[test]
fn a_chain_passes_changes_on_under_their_origin() {
    let [first, middle, last] = [1, 2, 3].map(|id| Server::start(id, &["--log-replica-updates=ON", SHORT_EPOCHS]));
    middle.follow(&first);
    last.follow(&middle);
    bank::open(&first);
    assert_replicates_transfers(&first, &middle);
    last.catch_up(&middle);
    assert_eq!(Books::read(&last), Books::read(&first));
    assert!(binlog::groups(&last).iter().flat_map(|group| &group.changes).all(|change| change.origin == 1));
    let sources: Vec<u32> = last.rows("SELECT server_id FROM mysql.ndb_apply_status ORDER BY server_id");
    assert_eq!(sources, [1, 2]);
}

#[test]
fn without_log_replica_updates_applied_changes_go_no_further() {
    let (source, replica) = pair(&[], &["--log-replica-updates=OFF"]);
    insert(&source, 1);
    replica.catch_up(&source);
    insert(&replica, 2);
    let groups = binlog::groups(&replica);
    let written: Vec<_> = groups.iter().flat_map(|group| &group.changes).map(|change| change.after.clone()).collect();
    assert_eq!(written, [Some(vec![2, 2])]);
    assert!(groups.iter().all(|group| group.ddl.is_empty()));
}

#[test]
fn two_servers_that_follow_each_other_fall_silent() {
    let (east, west) = (Server::start(1, &[]), Server::start(2, &[]));
    let exchange = || {
        west.catch_up(&east);
        east.catch_up(&west);
        (east.position(), west.position())
    };
    east.follow(&west);
    west.follow(&east);
    east.run("CREATE DATABASE d");
    east.run("CREATE TABLE d.t (id INT PRIMARY KEY, v INT)");
    for id in [1, 3] {
        exchange();
        insert(&east, id);
        insert(&west, id + 1);
    }
    exchange();
    let settled = exchange();
    assert_eq!(exchange(), settled);
    assert_eq!([ids(&east), ids(&west)], [[1, 2, 3, 4]; 2]);
}

#[test]
fn changes_under_sql_log_bin_0_stay_local_and_survive_a_crash() {
    let (mut source, replica) = pair(&[], &[]);
    let mut conn = source.connect();
    for statement in
        ["SET sql_log_bin = 0", "CREATE TABLE d.local (id INT PRIMARY KEY)", "INSERT INTO d.t VALUES (1, 1)"]
    {
        conn.query_drop(statement).unwrap();
    }
    insert(&source, 2);
    source.kill();
    source.restart();
    replica.catch_up(&source);
    assert_eq!((ids(&source), ids(&replica)), (vec![1, 2], vec![2]));
    let tables = |server: &Server| server.rows::<String>("SHOW TABLES FROM d");
    assert_eq!(tables(&source), ["local", "t"]);
    assert_eq!(tables(&replica), ["t"]);
}

#[test]
fn definitions_and_moved_keys_arrive_as_the_source_has_them() {
    let (source, replica) = pair(&[], &[]);
    let mut conn = source.connect();
    for statement in [
        "CREATE DATABASE `é` CHARACTER SET latin1",
        "USE `é`",
        "CREATE TABLE u (id INT PRIMARY KEY, a CHAR(3) DEFAULT 'é', b TEXT) /*! ENGINE = ndb */",
        "CREATE INDEX a ON u (a)",
        "INSERT INTO u (id) VALUES (1)",
        "TRUNCATE u",
        "INSERT INTO u (id, b) VALUES (2, 'ü')",
        "INSERT INTO d.t VALUES (1, 1), (2, 2)",
        "SHOW BINARY LOG STATUS",
        // Two rows swap a unique value, and one takes a new primary key.
        "BEGIN",
        "UPDATE d.t SET v = NULL WHERE id = 1",
        "UPDATE d.t SET v = 1 WHERE id = 2",
        "UPDATE d.t SET v = 2 WHERE id = 1",
        "COMMIT",
        "UPDATE d.t SET id = 3 WHERE id = 2",
    ] {
        conn.query_drop(statement).unwrap();
    }
    replica.catch_up(&source);
    for sql in ["SHOW CREATE TABLE `é`.u", "SELECT * FROM `é`.u", "SELECT * FROM d.t WHERE v > 0 ORDER BY v"] {
        let rows = |server: &Server| server.connect().query_map(sql, mysql::Row::unwrap).unwrap();
        assert_eq!(rows(&replica), rows(&source), "{sql}");
    }
    assert_eq!(ids(&replica), [1, 3]);
}

#[test]
fn every_batching_setting_gives_the_same_copy() {
    let (source, replica) = pair(&[], &["--replica-allow-batching=OFF"]);
    assert!(!replica.one::<bool>("SELECT @@replica_allow_batching"));
    bank::open(&source);
    for setting in ["replica_allow_batching = OFF", "replica_allow_batching = ON", "ndb_replica_batch_size = 100"] {
        replica.run(&format!("SET GLOBAL {setting}"));
        assert_replicates_transfers(&source, &replica);
    }
    assert_eq!(replica.one::<u64>("SELECT @@ndb_replica_batch_size"), 100);
}

#[test]
fn the_number_of_cores_may_differ_between_servers_and_between_runs() {
    let (mut source, mut replica) = pair(&[&cpus(3)], &[&cpus(1)]);
    bank::open(&source);
    assert_replicates_transfers(&source, &replica);
    for (server, cores) in [(&mut source, 2), (&mut replica, 5)] {
        server.flags = vec![cpus(cores)];
        server.restart();
    }
    assert_replicates_transfers(&source, &replica);
    Books::read(&replica).assert_balanced();
}

#[test]
fn an_epoch_that_does_not_fit_stops_the_applier_until_the_cause_is_gone() {
    let (source, replica) = pair(&[], &[]);
    replica.run("DROP TABLE d.t");
    // The default rule would settle the unique value.
    replica.run("INSERT INTO mysql.ndb_replication VALUES ('d', 't', 0, 7, 'NDB$EPOCH()')");
    source.run("INSERT INTO d.t VALUES (1, 1), (2, 2)");
    for (code, repairs) in [
        (1146, &["CREATE TABLE d.t (id INT PRIMARY KEY, v CHAR(4))"][..]),
        (13146, &["DROP TABLE d.t", "CREATE TABLE d.t (id INT KEY, v INT UNIQUE)", "INSERT INTO d.t VALUES (9, 2)"]),
        (1062, &["DELETE FROM d.t WHERE id = 9"]),
    ] {
        assert_eq!(applier_error(&replica).0, code);
        repairs.iter().for_each(|repair| replica.run(repair));
        assert!(!ids(&replica).contains(&1));
        replica.run("START REPLICA");
    }
    replica.catch_up(&source);
    assert_eq!((ids(&replica), number(&replica, "Last_SQL_Errno")), (vec![1, 2], 0));
}

#[test]
fn a_malformed_event_stops_replication_with_the_reason_and_changes_nothing() {
    type Damage = fn(&mut [u8]);
    let damages: [(&str, EventType, Damage); 4] = [
        ("a wrong checksum", EventType::UPDATE_ROWS_EVENT, |event| event[EVENT_HEADER_BYTES] ^= 1),
        ("an unmapped table", EventType::UPDATE_ROWS_EVENT, |event| {
            event[EVENT_HEADER_BYTES + 3] ^= 0x55;
            relay::reseal(event);
        }),
        ("a row that overruns its event", EventType::UPDATE_ROWS_EVENT, |event| {
            // The last image is a NULL bitmap and an INT, before the checksum. Now it claims two.
            event[event.len() - 9] = 0;
            relay::reseal(event);
        }),
        ("a garbled table map", EventType::TABLE_MAP_EVENT, |event| {
            event[EVENT_HEADER_BYTES + 8..].fill(0xfe);
            relay::reseal(event);
        }),
    ];
    let (source, replica) = pair(&[], &[]);
    insert(&source, 1);
    replica.catch_up(&source);
    replica.run("STOP REPLICA");
    let start = source.position();
    source.run("UPDATE d.t SET v = NULL");

    for (what, event_type, damage) in damages {
        let port = relay::start(source.port, move |event| {
            if event[EVENT_TYPE] == event_type as u8 {
                damage(event);
            }
        });
        follow_through(&replica, port, &start);
        wait_until(what, || running(&replica).contains(&"No".into()));
        let reason = replica.replica_status("Last_IO_Error") + &replica.replica_status("Last_SQL_Error");
        assert!(!reason.is_empty(), "{what}");
        assert_eq!(replica.one::<Option<i32>>("SELECT v FROM d.t"), Some(1), "{what}");
        replica.run("STOP REPLICA");
    }
    follow_through(&replica, source.port, &start);
    replica.catch_up(&source);
    assert_eq!(replica.one::<Option<i32>>("SELECT v FROM d.t"), None);
}
