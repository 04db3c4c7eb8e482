//! What `switchover`, `promote` and `verify` must refuse or point out.

use std::process::Stdio;

use super::common::Process;
use super::*;

#[test]
fn the_note_of_a_switchover_that_a_promotion_overtook_hides_nothing() {
    let (mut east, folder) = (primary(), tempfile::tempdir().unwrap());
    let west = replica_of(&east, 2);
    let mut blocker = west.connect();
    blocker.query_drop("LOCK TABLES d.t READ").unwrap();
    east.run("INSERT INTO d.t (n) VALUES (4)");
    let mut run = Process(switchover(&east, &west).stderr(Stdio::null()).spawn().unwrap());
    wait_until("the return channel is set", || has_source(&east));
    east.kill();
    run.wait();
    drop(blocker);
    succeeds(promote(&west));
    east.restart();
    fails(switchover(&east, &west), "join --replace");

    // Read-only and pointed at west, it may still hold writes that west never got.
    east.run("SET PERSIST super_read_only = ON");
    fails(switchover(&east, &west), "join --replace");
    assert!(is_read_only(&east) && !is_read_only(&west));

    let mut replace = join(&east, &west, &["--replace"]);
    replace.current_dir(folder.path());
    succeeds(replace);
    assert!(succeeds(switchover(&west, &east))["pause_ms"].is_u64());
}

#[test]
fn filters_on_either_side_stop_a_switchover_and_leave_verify_unsure() {
    for (on_east, on_west) in [(&[][..], &["--replicate-ignore-db=d"][..]), (&["--binlog-ignore-db=d"], &[])] {
        let (east, west) = (Server::start(1, on_east), Server::start(2, on_west));
        succeeds(join(&west, &east, &[]));
        east.run(TABLE);
        let verified = command(&["verify", &url(&east), &url(&west)]).output().unwrap();
        let report = String::from_utf8_lossy(&verified.stdout);
        assert!(verified.status.code() == Some(2) && report.contains("every table was skipped"), "{report}");

        fails(switchover(&east, &west), "--force");
        assert!(!is_read_only(&east) && !has_source(&east) && is_read_only(&west));
        assert!(succeeds(forced(switchover(&east, &west)))["notes"][0].as_str().unwrap().contains("filters"));
        assert!(is_read_only(&east) && !is_read_only(&west));
    }
}

#[test]
fn promote_asks_a_source_that_the_replica_is_not_connected_to() {
    let mut east = primary();
    let west = replica_of(&east, 2);
    west.run("STOP REPLICA");
    fails(promote(&west), "still answers");
    west.run("CHANGE REPLICATION SOURCE TO SOURCE_PASSWORD = 'wrong'; START REPLICA");
    fails(promote(&west), "still answers");
    assert!(is_read_only(&west) && has_source(&west));
    east.kill();
    succeeds(promote(&west));
    assert!(!is_read_only(&west));
}

#[test]
fn a_switchover_names_the_accounts_that_have_drifted() {
    let east = primary();
    for user in ["same", "granted", "rekeyed", "dropped"] {
        east.run(&format!("CREATE USER {user} IDENTIFIED BY 'old'"));
    }
    let west = replica_of(&east, 2);
    east.run("GRANT SELECT ON d.* TO granted; ALTER USER rekeyed IDENTIFIED BY 'new'");
    east.run("DROP USER dropped; CREATE USER added");
    let (old, new) = (format!("127.0.0.1:{}", east.port), format!("127.0.0.1:{}", west.port));
    let notes = [
        format!(r#"{new} lacks these accounts of {old}: "'added'@'%'""#),
        format!(r#"{new} has these accounts, which {old} lacks: "'dropped'@'%'""#),
        format!(r#"these accounts have other privileges on {new} than on {old}: "'granted'@'%'""#),
        format!(
            r#"these accounts have another password hash, lock or TLS rule on {new} than on {old}: "'rekeyed'@'%'""#
        ),
    ];
    assert_eq!(succeeds(switchover(&east, &west))["notes"], serde_json::json!(notes));
}
