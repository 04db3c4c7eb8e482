//! `switchover` and `promote`.

use std::collections::BTreeSet;
use std::process::Stdio;

use rustix::process::Signal;

use super::common::Process;
use super::*;

#[test]
fn under_load_no_acknowledged_write_is_lost_from_join_to_rejoin() {
    let (mut east, west, folder) = (primary(), server(2), tempfile::tempdir().unwrap());
    let file = folder.path().join("unsent.sql");
    let acknowledged = Load::during(vec![east.options().into(), west.options().into()], |load| {
        succeeds(join(&west, &east, &[]));
        verify(&east, &west);
        for (from, to) in [(&east, &west), (&west, &east)] {
            load.goes_on();
            assert!(succeeds(switchover(from, to))["pause_ms"].is_u64());
            assert!(is_read_only(from) && has_source(from) && !has_source(to));
        }
        fails(promote(&west), "still connected");

        // The primary dies with writes that it has not sent, and takes more when it returns.
        west.run("STOP REPLICA IO_THREAD");
        load.goes_on();
        east.kill();
        let promoted = succeeds(promote(&west));
        assert!(promoted["source_server_id"] == 1 && promoted["last_epoch"].is_u64());
        assert_eq!(succeeds(promote(&west)), promoted);
        load.goes_on();
        east.restart();
        fails(join(&east, &west, &[]), "holds data");
        succeeds(join(&east, &west, &["--replace", "--save", file.to_str().unwrap()]));
        verify(&west, &east);
        load.goes_on();
    });
    east.catch_up(&west);
    assert_eq!(rows(&east), rows(&west));

    let kept: BTreeSet<_> = rows(&west).into_iter().map(|(_, n)| n).collect();
    let sql = std::fs::read_to_string(file).unwrap();
    let value = |line: &str| line.strip_prefix("INSERT")?.strip_suffix(");")?.rsplit(' ').next()?.parse().ok();
    let saved: BTreeSet<i64> = sql.lines().filter_map(value).collect();
    assert!(!saved.is_empty() && saved.is_disjoint(&kept));
    assert_eq!(acknowledged.iter().find(|n| !kept.contains(n) && !saved.contains(n)), None);
}

/// East's next writes cannot be applied on west until the returned connection ends.
fn block_applier(west: &Server) -> Conn {
    let mut blocker = west.connect();
    blocker.query_drop("LOCK TABLES d.t READ").unwrap();
    blocker
}

#[test]
fn a_switchover_that_fails_leaves_the_old_primary_writing() {
    let east = primary();
    let west = replica_of(&east, 2);
    fails(switchover(&west, &server(3)), "is no primary");
    fails(switchover(&east, &server(3)), "is no replica");

    let blocker = block_applier(&west);
    east.run("INSERT INTO d.t (n) VALUES (4)");
    fails(command(&["switchover", "--from", &url(&east), "--to", &url(&west), "--timeout=1"]), "was undone");
    east.run("INSERT INTO d.t (n) VALUES (5)");
    assert!(!has_source(&east) && is_read_only(&west));
    drop(blocker);
    west.catch_up(&east);
    assert_eq!(rows(&west), rows(&east));
}

#[test]
fn a_switchover_that_was_killed_is_finished_or_undone_by_the_next() {
    let east = primary();
    let mut west = replica_of(&east, 2);
    let kill_one = |west: &Server| {
        let blocker = block_applier(west);
        east.run("INSERT INTO d.t (n) VALUES (4)");
        let mut run = Process(switchover(&east, west).stderr(Stdio::null()).spawn().unwrap());
        wait_until("the return channel is set", || has_source(&east));
        run.signal(Signal::KILL);
        run.wait();
        // As if it had come one step further.
        east.run("SET PERSIST super_read_only = ON");
        blocker
    };
    let blocker = kill_one(&west);
    fails(command(&["switchover", "--from", &url(&east), "--to", &url(&west), "--timeout=1"]), "was undone");
    assert!(!is_read_only(&east) && !has_source(&east));
    drop(blocker);

    drop(kill_one(&west));
    west.restart();
    succeeds(switchover(&east, &west));
    west.run("INSERT INTO d.t (n) VALUES (5)");
    east.catch_up(&west);
    assert!(rows(&east) == rows(&west) && rows(&east).len() == 6 && !has_source(&west));
    assert_eq!(succeeds(switchover(&east, &west))["pause_ms"], Value::Null);
}

#[test]
fn promote_applies_all_that_was_received() {
    let mut east = primary();
    let mut west = replica_of(&east, 2);
    west.run("STOP REPLICA SQL_THREAD");
    east.run("INSERT INTO d.t (n) VALUES (4)");
    let (end, epoch) = (east.position(), east.one::<u64>("SELECT MAX(epoch) FROM mysql.ndb_binlog_index"));
    wait_until("it is received", || west.replica_status("Read_Source_Log_Pos") == end.1.to_string());
    east.kill();
    assert_eq!(succeeds(promote(&west))["last_epoch"], epoch);
    west.restart();
    assert!(rows(&west).len() == 4 && !is_read_only(&west) && !has_source(&west));
    west.flags.push("--super-read-only".into());
    west.restart();
    assert!(is_read_only(&west));
}
