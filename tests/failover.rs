//! A replica of several servers that log one history. Mostly, a copy of a server's folder stands in for its sibling.

mod common;
mod support;

use common::{PASSWORD, Server, wait_until};
use rustix::process::Signal;
use support::nodes::Nodes;
use support::{applier_error, folder};

/// A source with the keyless table `d.t`, in which a row that is applied twice would show; its sibling, which has
/// not started; and a replica of both that has the row 1.
fn servers(flags: &[&str]) -> [Server; 3] {
    let (first, second, replica) = (Server::start(1, flags), Server::stopped(2, flags), Server::start(9, &[]));
    follow(&replica, &[&first, &second]);
    first.run("CREATE DATABASE d; CREATE TABLE d.t (v INT)");
    insert(&first, 1);
    assert_reaches(&replica, &first, &[1]);
    [first, second, replica]
}

fn follow(replica: &Server, sources: &[&Server]) {
    let hosts: Vec<_> = sources.iter().map(|source| format!("127.0.0.1:{}", source.port)).collect();
    let login = format!("SOURCE_USER='root', SOURCE_PASSWORD='{PASSWORD}'");
    replica.run(&format!("CHANGE REPLICATION SOURCE TO SOURCE_HOST='{}', {login}; START REPLICA", hosts.join(",")));
}

/// Leaves `from` stopped.
fn hand_over(from: &mut Server, to: &mut Server) {
    from.kill();
    to.kill();
    folder::replace(&to.datadir(), &folder::read(&from.datadir()));
    to.restart();
}

/// In an epoch of its own.
fn insert(server: &Server, value: i32) {
    server.run(&format!("INSERT INTO d.t (v) VALUES ({value})"));
    server.position();
}

fn last_epoch(replica: &Server) -> Option<u64> {
    replica.one("SELECT MAX(epoch) FROM mysql.ndb_apply_status")
}

#[track_caller]
fn assert_reaches(replica: &Server, source: &Server, values: &[i32]) {
    let last: Option<u64> = source.one("SELECT MAX(epoch) FROM mysql.ndb_binlog_index");
    wait_until("the replica has the last epoch", || {
        assert_eq!(replica.replica_status("Last_SQL_Error"), "");
        assert_ne!(replica.replica_status("Replica_IO_Running"), "No", "{}", replica.replica_status("Last_IO_Error"));
        last_epoch(replica) >= last
    });
    assert_eq!(replica.rows::<i32>("SELECT v FROM d.t ORDER BY v"), values);
}

fn wait_until_streaming(replica: &Server, source: &Server) {
    let expected = [source.port.to_string(), source.server_id.to_string(), "Yes".into()];
    let state = || ["Source_Port", "Source_Server_Id", "Replica_IO_Running"].map(|it| replica.replica_status(it));
    wait_until("the replica reads that source", || state() == expected);
}

#[test]
fn a_replica_finds_its_epoch_on_the_other_server() {
    for flags in [&[][..], &["--ndb-log-transaction-compression"]] {
        let [mut first, mut second, mut replica] = servers(flags);
        // What is received and not applied counts too, and it ends in DDL.
        replica.run("STOP REPLICA SQL_THREAD");
        first.run("FLUSH LOGS; INSERT INTO d.t VALUES (2); ALTER TABLE d.t ADD a INT");
        let end = first.position().1.to_string();
        wait_until("all is received", || replica.replica_status("Read_Source_Log_Pos") == end);
        replica.run("STOP REPLICA");
        first.run("ALTER TABLE d.t ADD b INT; INSERT INTO d.t (v) VALUES (3); FLUSH LOGS");
        hand_over(&mut first, &mut second);
        insert(&second, 4);
        replica.run("START REPLICA");
        assert_reaches(&replica, &second, &[1, 2, 3, 4]);
        assert_eq!(replica.rows::<u32>("SELECT server_id FROM mysql.ndb_apply_status ORDER BY 1"), [1, 2]);

        hand_over(&mut second, &mut first);
        insert(&first, 5);
        assert_reaches(&replica, &first, &[1, 2, 3, 4, 5]);
        replica.restart();
        insert(&first, 6);
        assert_reaches(&replica, &first, &[1, 2, 3, 4, 5, 6]);
    }
}

#[test]
fn a_silent_source_is_left() {
    let [mut first, mut second, replica] = servers(&[]);
    replica.run("STOP REPLICA");
    hand_over(&mut first, &mut second);
    first.restart();
    replica.run("START REPLICA");
    wait_until_streaming(&replica, &first);
    first.signal(Signal::STOP);
    insert(&second, 2);
    assert_reaches(&replica, &second, &[1, 2]);
}

#[test]
fn a_gap_stops_the_applier_only_once_every_source_has_it() {
    let [mut first, mut second, replica] = servers(&[]);
    replica.run("STOP REPLICA");
    hand_over(&mut first, &mut second);
    for (flags, value) in [(vec!["--skip-log-bin".into()], 2), (Vec::new(), 3)] {
        first.flags = flags;
        first.restart();
        first.run(&format!("INSERT INTO d.t VALUES ({value})"));
    }
    first.position();
    replica.run("START REPLICA");
    wait_until_streaming(&replica, &second);
    second.kill();
    wait_until("the GAP is named", || replica.replica_status("Last_IO_Error").contains("has a GAP"));
    assert_eq!(replica.replica_status("Replica_SQL_Running"), "Yes");

    hand_over(&mut first, &mut second);
    first.restart();
    assert_eq!(applier_error(&replica).0, 13119);
    replica.run("SET GLOBAL sql_replica_skip_counter = 1; START REPLICA");
    assert_reaches(&replica, &first, &[1, 3]);
}

#[test]
fn sources_that_lack_the_epoch_refuse() {
    let [mut first, mut second, replica] = servers(&[]);
    replica.run("STOP REPLICA");
    first.run("INSERT INTO d.t VALUES (2); FLUSH LOGS; PURGE BINARY LOGS TO 'binlog.000002'");
    second.restart();
    let refusal = |start| {
        replica.run(start);
        wait_until("the receiver gives up", || replica.replica_status("Replica_IO_Running") == "No");
        assert_eq!(replica.replica_status("Last_IO_Errno"), "1236");
        replica.replica_status("Last_IO_Error")
    };
    assert!(refusal("START REPLICA").contains("another history"));
    hand_over(&mut first, &mut second);
    first.restart();
    assert!(refusal("START REPLICA").contains("does not reach back"));
    assert_eq!(replica.rows::<i32>("SELECT v FROM d.t"), [1]);
}

#[test]
fn an_operator_cuts_over_with_or_without_a_position() {
    let [mut first, mut second, replica] = servers(&[]);
    replica.run("STOP REPLICA");
    insert(&first, 2);
    hand_over(&mut first, &mut second);
    insert(&second, 3);
    let epoch = last_epoch(&replica).unwrap();
    let next = "SELECT SUBSTRING_INDEX(next_file, '/', -1), next_position FROM mysql.ndb_binlog_index";
    replica.point_at(&second, &second.one(&format!("{next} WHERE epoch = {epoch}")));
    replica.run("START REPLICA");
    assert_reaches(&replica, &second, &[1, 2, 3]);

    replica.run("STOP REPLICA");
    second.run("FLUSH LOGS; INSERT INTO d.t VALUES (4)");
    second.run(&format!("PURGE BINARY LOGS TO '{}'", second.position().0));
    hand_over(&mut second, &mut first);
    follow(&replica, &[&first]);
    assert_reaches(&replica, &first, &[1, 2, 3, 4]);
}

#[test]
fn a_cluster_knows_its_epochs_and_changes_under_any_of_its_ids() {
    let mut nodes = Nodes::start(11, &["data", "data", "arbiter"], &[Nodes::STEADY]);
    let (at, peer) = (nodes.await_whole(), Server::start(2, &[]));
    let (leader, follower) = match nodes.servers.split_at_mut(1) {
        ([first], [second, _]) if at == 0 => (first, second),
        ([first], [second, _]) => (second, first),
        _ => unreachable!("there are three"),
    };
    follow(&peer, &[follower, leader]);
    follow(leader, &[&peer]);
    for id in [11, 12] {
        leader.run(&format!("INSERT INTO mysql.ndb_replication VALUES ('d', 'k', {id}, 7, 'NDB$EPOCH()')"));
    }
    leader.run("CREATE DATABASE d; CREATE TABLE d.t (v INT); CREATE TABLE d.k (id INT PRIMARY KEY, v INT)");
    let status = |server: &Server, name: &str| server.one::<(String, u64)>(&format!("SHOW STATUS LIKE '{name}'")).1;
    for turn in 1..=2 {
        leader.run(&format!("INSERT INTO d.k VALUES ({turn}, 0); INSERT INTO d.t VALUES ({turn})"));
        leader.position();
        let epoch: u64 = leader.one("SELECT MAX(epoch) FROM mysql.ndb_binlog_index");
        wait_until("the epoch has come back", || status(leader, "Ndb_replica_max_replicated_epoch") >= epoch);
        peer.run(&format!("UPDATE d.k SET v = 1 WHERE id = {turn}"));
        leader.catch_up(&peer);
        if turn == 1 {
            wait_until_streaming(&peer, follower);
            follower.terminate();
        }
    }
    assert_eq!(status(leader, "Ndb_conflict_fn_epoch"), 0);
    for server in [&*leader, &peer] {
        assert_eq!(server.rows::<i32>("SELECT v FROM d.t ORDER BY v"), [1, 2]);
        assert_eq!(server.rows::<i32>("SELECT v FROM d.k"), [1, 1]);
    }
}
