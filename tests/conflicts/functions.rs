//! What the transcripts leave out: several transactions in one epoch, stops, and the max replicated epoch.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use mysql::prelude::Queryable;

use crate::{Pair, deliver, read, status, support, write};

const ROWS: &str = "SELECT id, v FROM t.r ORDER BY id";
const EXCEPTIONS: &str = "CREATE TABLE r$EX (NDB$a INT UNSIGNED, NDB$b INT UNSIGNED, NDB$c BIGINT UNSIGNED, NDB$d INT UNSIGNED, \
    id BIGINT NOT NULL, NDB$OP_TYPE INT UNSIGNED, NDB$CFT_CAUSE INT UNSIGNED, NDB$ORIG_TRANSID BIGINT UNSIGNED, \
    PRIMARY KEY (NDB$a, NDB$b, NDB$c, NDB$d))";

/// Epochs end only when `write` ends them.
fn pair(function: &str, flags: &[&str]) -> Pair {
    let setup = format!(
        "INSERT INTO mysql.ndb_replication VALUES ('t', 'r', 0, 7, '{function}'); {EXCEPTIONS}; \
         CREATE TABLE r (id INT PRIMARY KEY, v INT, ts BIGINT UNSIGNED NOT NULL DEFAULT 0, slot INT UNIQUE); \
         CREATE TABLE note (id INT PRIMARY KEY, v INT)"
    );
    let slow = ["--time-between-epochs=32000", "--time-between-global-checkpoints=32000"];
    let pair = Pair::new(&[&slow, flags].concat(), &setup).with_roles();
    write(
        &pair.a,
        "INSERT INTO r (id, v, slot) VALUES (1, 0, 1), (2, 0, 2), (3, 0, 3), (4, 0, 4); INSERT INTO note VALUES (1, 0)",
    );
    crate::settle(&[&pair.a, &pair.b]);
    pair
}

#[test]
fn dependents_in_one_epoch_are_rejected_and_earlier_changes_to_their_rows_stay() {
    for flags in [&[][..], &["--skip-log-replica-updates"]] {
        let pair = pair("NDB$EPOCH2_TRANS()", flags);
        write(&pair.a, "UPDATE r SET v = 1 WHERE id = 1");
        write(
            &pair.b,
            "UPDATE r SET v = 5 WHERE id = 2; \
             BEGIN; UPDATE r SET v = 6 WHERE id <= 2; UPDATE note SET v = 6; COMMIT; \
             BEGIN; UPDATE note SET v = 7; DELETE FROM r WHERE id = 3; INSERT INTO r (id, v) VALUES (9, 7); COMMIT; \
             UPDATE r SET v = 8 WHERE id = 4",
        );
        pair.ends_with(ROWS, &["1 1", "2 5", "3 0", "4 8"]);
        pair.ends_with("SELECT * FROM t.note", &["1 0"]);
        assert_eq!(
            read(&pair.a, "SELECT id, NDB$OP_TYPE, NDB$CFT_CAUSE FROM t.r$EX ORDER BY id"),
            ["1 2 4", "2 2 4", "3 3 4", "9 1 4"]
        );
        assert_eq!(
            read(&pair.a, "SELECT COUNT(DISTINCT NDB$ORIG_TRANSID), COUNT(DISTINCT NDB$c) FROM t.r$EX"),
            ["2 1"]
        );
        assert_eq!(read(&pair.a, "SELECT table_name, cause FROM epochline.conflicts"), ["note TRANS_IN_CONFLICT"; 2]);
        let counts = ["reject_count", "row_reject_count", "row_conflict_count", "conflict_commit_count"];
        assert_eq!(counts.map(|name| status(&pair.a, &format!("Ndb_conflict_trans_{name}"))), [2, 6, 1, 1]);
    }
}

#[test]
fn a_swap_of_unique_values_is_judged_as_two_updates() {
    let pair = pair("NDB$MAX(ts)", &[]);
    let set = |id, slot| format!("UPDATE r SET slot = {slot}, ts = 18446744073709551615 WHERE id = {id}");
    write(&pair.b, &format!("BEGIN; {}; {}; {}; COMMIT", set(1, 0), set(2, 1), set(1, 2)));
    pair.ends_with("SELECT id, slot FROM t.r WHERE id < 3 ORDER BY id", &["1 2", "2 1"]);
    assert_eq!(status(&pair.a, "Ndb_conflict_fn_max"), 0);
}

#[test]
fn the_max_replicated_epoch_survives_a_restart_and_not_a_reset() {
    let mut pair = pair("NDB$EPOCH2()", &[]);
    let acknowledged = status(&pair.a, "Ndb_replica_max_replicated_epoch");
    assert_eq!(acknowledged, pair.a.one::<u64>("SELECT MAX(epoch) FROM mysql.ndb_binlog_index"));
    assert_eq!(status(&pair.a, "Ndb_conflict_last_stable_epoch"), acknowledged);
    pair.a.flags.push("--ndb-applier-conflict-role=PRIMARY".into());
    pair.a.restart();
    write(&pair.b, "UPDATE r SET v = 2 WHERE id = 1");
    pair.ends_with("SELECT v FROM t.r WHERE id = 1", &["2"]);

    pair.a.run("RESET REPLICA");
    pair.a.point_at(&pair.b, &pair.b.position());
    write(&pair.b, "UPDATE r SET v = 2 WHERE id = 2");
    pair.ends_with("SELECT v FROM t.r WHERE id = 2", &["0"]);
    assert!(status(&pair.a, "Ndb_conflict_last_conflict_epoch") > acknowledged);
}

#[test]
fn an_acknowledgement_from_another_history_counts_for_nothing() {
    let pair = pair("NDB$EPOCH2()", &[]);
    let position = pair.b.position();
    write(&pair.a, "UPDATE r SET v = 1");
    deliver(&pair.a, &pair.b);
    let successor = crate::start(1, &[]);
    write(
        &successor,
        "CREATE TABLE r (id INT PRIMARY KEY); INSERT INTO r VALUES (1); FLUSH ENGINE LOGS; DELETE FROM r",
    );
    successor.point_at(&pair.b, &position);
    deliver(&pair.b, &successor);
    assert_eq!(status(&successor, "Ndb_replica_max_replicated_epoch"), 0);
}

#[test]
fn the_applier_stops_without_a_role_or_without_transaction_ids() {
    let pair = pair("NDB$EPOCH2_TRANS()", &[]);
    pair.a.run("SET GLOBAL ndb_applier_conflict_role = NONE");
    write(&pair.b, "SET GLOBAL ndb_log_transaction_id = OFF; UPDATE r SET v = 2");
    for (role, code) in [("NONE", 1794), ("PRIMARY", 1610)] {
        pair.a.run(&format!("SET GLOBAL ndb_applier_conflict_role = '{role}'; START REPLICA"));
        let (stopped_with, message) = support::applier_error(&pair.a);
        assert!(stopped_with == code && message.contains("t.r"), "{message}");
    }
    pair.a.run("SET GLOBAL ndb_applier_conflict_role = NONE; SET GLOBAL ndb_applier_conflict_role = PASS");
    pair.ends_with(ROWS, &["1 2", "2 2", "3 2", "4 2"]);
}

#[test]
fn two_primaries_fall_silent() {
    let pair = pair("NDB$EPOCH2_TRANS()", &[]);
    pair.b.run("SET GLOBAL ndb_applier_conflict_role = 'PRIMARY'");
    write(&pair.a, "UPDATE r SET v = 1 WHERE id = 1; UPDATE r SET v = 1 WHERE id = 2");
    write(&pair.b, "UPDATE r SET v = 2 WHERE id = 1");
    crate::settle(&[&pair.a, &pair.b]);
    assert!(status(&pair.a, "Ndb_conflict_fn_epoch2_trans") > 0);
}

#[test]
fn local_transactions_that_lock_the_same_rows_in_any_order_do_not_hold_the_applier_up() {
    let (pair, is_done) =
        (Pair::new(&[], "CREATE TABLE r (id INT PRIMARY KEY, v INT, slot INT UNIQUE)"), AtomicBool::new(false));
    write(&pair.a, "INSERT INTO r VALUES (1, 0, 1), (2, 0, 2), (3, 0, 3)");
    deliver(&pair.a, &pair.b);
    std::thread::scope(|scope| {
        for ids in [[1, 2, 3], [3, 2, 1], [2, 3, 1], [2, 1, 3]] {
            let (mut conn, is_done) = (pair.b.connect(), &is_done);
            scope.spawn(move || {
                let locks = ids.map(|id| format!("SELECT v FROM t.r WHERE id = {id} FOR UPDATE"));
                while !is_done.load(Relaxed) {
                    conn.query_drop("BEGIN").unwrap();
                    assert!(matches!(locks.iter().find_map(|sql| support::failure(&mut conn, sql)), None | Some(1213)));
                }
            });
        }
        let applied = scope.spawn(|| {
            for _ in 0..20 {
                write(&pair.a, "UPDATE r SET v = v + 1, slot = slot + 3");
                deliver(&pair.a, &pair.b);
            }
        });
        let outcome = applied.join();
        is_done.store(true, Relaxed);
        outcome.unwrap();
    });
    assert_eq!(read(&pair.b, ROWS), ["1 20", "2 20", "3 20"]);
}

#[test]
fn a_reflection_does_not_stop_a_secondary_that_has_given_its_unique_value_to_another_row() {
    let pair = pair("NDB$EPOCH2()", &[]);
    write(&pair.b, "INSERT INTO r (id, v, slot) VALUES (7, 0, 7)");
    deliver(&pair.b, &pair.a);
    write(&pair.b, "DELETE FROM r WHERE id = 7; INSERT INTO r (id, v, slot) VALUES (8, 0, 7)");
    pair.ends_with("SELECT id FROM t.r WHERE slot = 7", &["8"]);
}

#[test]
fn a_secondarys_truncate_spares_what_it_had_not_seen() {
    for (function, rows) in
        [("NDB$EPOCH2()", &["5 1"][..]), ("NDB$EPOCH2_TRANS()", &["1 0", "2 0", "3 0", "4 0", "5 1", "6 2"])]
    {
        let pair = pair(function, &[]);
        write(&pair.b, "INSERT INTO r (id, v) VALUES (6, 2)");
        deliver(&pair.b, &pair.a);
        write(&pair.a, "INSERT INTO r (id, v) VALUES (5, 1)");
        write(&pair.b, "TRUNCATE r");
        pair.ends_with(ROWS, rows);
    }
}

#[test]
fn an_exceptions_table_takes_any_stored_value_and_its_own_defaults() {
    let exceptions =
        EXCEPTIONS.replace("id BIGINT", "day DATE, at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP, id BIGINT");
    let rule = "INSERT INTO mysql.ndb_replication VALUES ('t', 'r', 0, 7, 'NDB$OLD(ts)')";
    let pair = Pair::new(
        &[],
        &format!("{rule}; {exceptions}; CREATE TABLE r (id INT PRIMARY KEY, day DATE, ts INT UNSIGNED)"),
    );
    write(&pair.a, "SET sql_mode = ''; INSERT INTO r VALUES (1, '2020-00-01', 0)");
    write(&pair.b, "INSERT INTO r VALUES (1, NULL, 0)");
    deliver(&pair.a, &pair.b);
    assert_eq!(read(&pair.b, "SELECT day, at > '2020-01-01' FROM t.r$EX"), ["2020-00-01 1"]);
}
