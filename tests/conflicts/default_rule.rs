//! Tables without a function: the latest write wins.

use crate::common::{PASSWORD, Server, epochline, wait_until};
use crate::{Pair, deliver, read, status, support, write};

const TABLE: &str = "CREATE TABLE r (id INT PRIMARY KEY, v INT)";
const ROWS: &str = "SELECT * FROM t.r ORDER BY id";
const LOSSES: &str = "SELECT operation, cause, before_row, after_row FROM epochline.conflicts ORDER BY id";

fn pair_with_rows(flags: &[&str]) -> Pair {
    let pair = Pair::new(flags, TABLE);
    write(&pair.a, "INSERT INTO r VALUES (1, 0), (2, 0), (3, 0)");
    pair.ends_with(ROWS, &["1 0", "2 0", "3 0"]);
    pair
}

#[test]
fn the_later_change_wins_and_the_other_is_kept_whole() {
    for flags in [&[][..], &["--skip-log-replica-updates"]] {
        let pair = pair_with_rows(flags);
        write(&pair.a, "UPDATE r SET v = 1 WHERE id < 3; DELETE FROM r WHERE id = 3; INSERT INTO r VALUES (4, 1)");
        write(&pair.b, "DELETE FROM r WHERE id = 2; UPDATE r SET v = 2; INSERT INTO r VALUES (4, 2)");
        pair.ends_with(ROWS, &["1 2", "3 2", "4 2"]);
        let mut losses = read(&pair.b, LOSSES);
        losses.sort();
        let expected = [
            r#"DELETE_ROW LATER_WRITE_WINS {"id": 3, "v": 0} NULL"#,
            r#"UPDATE_ROW LATER_WRITE_WINS {"id": 1, "v": 0} {"id": 1, "v": 1}"#,
            r#"UPDATE_ROW LATER_WRITE_WINS {"id": 2, "v": 0} {"id": 2, "v": 1}"#,
            r#"WRITE_ROW LATER_WRITE_WINS NULL {"id": 4, "v": 1}"#,
        ];
        assert_eq!(losses, expected);
        assert_eq!([&pair.a, &pair.b].map(|server| status(server, "Epochline_conflicts")), [0, 4]);
    }
}

#[test]
fn partial_logging_gives_way_to_whole_rows() {
    let pair = Pair::new(&["--ndb-log-updated-only"], "CREATE TABLE r (id INT PRIMARY KEY, x INT, y INT)");
    write(&pair.a, "INSERT INTO r VALUES (1, 0, 0)");
    pair.ends_with(ROWS, &["1 0 0"]);
    write(&pair.a, "UPDATE r SET x = 1");
    write(&pair.b, "UPDATE r SET y = 2");
    pair.ends_with(ROWS, &["1 0 2"]);
}

#[test]
fn a_row_that_came_and_went_in_one_transaction_still_beats_an_earlier_insert() {
    let pair = Pair::new(&[], TABLE);
    write(&pair.a, "INSERT INTO r VALUES (1, 1)");
    write(&pair.b, "BEGIN; INSERT INTO r VALUES (1, 2); DELETE FROM r; COMMIT");
    pair.ends_with(ROWS, &[]);
    assert!(
        support::binlog::groups(&pair.b).iter().all(|group| group.changes.is_empty()),
        "a stock reader sees no row"
    );
}

#[test]
fn tombstones_outlive_restarts_and_checkpoints_and_go_once_acknowledged() {
    let mut pair = pair_with_rows(&[]);
    write(&pair.a, "UPDATE r SET v = 1");
    write(&pair.b, "DELETE FROM r WHERE id = 1; FLUSH ENGINE LOGS; DELETE FROM r WHERE id = 2");
    pair.b.restart();
    assert_eq!(status(&pair.b, "Epochline_tombstones"), 2);
    pair.ends_with(ROWS, &["3 1"]);
    assert_eq!(read(&pair.b, "SELECT cause FROM epochline.conflicts"), ["LATER_WRITE_WINS"; 2]);

    for server in [&pair.b, &pair.a] {
        write(server, "UPDATE r SET v = v + 1");
        crate::settle(&[&pair.a, &pair.b]);
    }
    wait_until("the tombstones have gone", || {
        [&pair.a, &pair.b].map(|it| status(it, "Epochline_tombstones")) == [0, 0]
    });
}

fn restored_copy(original: &Server) -> Server {
    let (folder, mut copy) = (tempfile::tempdir().unwrap(), Server::stopped(3, &[]));
    assert!(epochline().args(["backup", &original.url()]).arg(folder.path()).output().unwrap().status.success());
    let mut restore = epochline();
    restore.arg("restore").arg(folder.path()).arg("--datadir").arg(copy.datadir());
    assert!(restore.env("EPOCHLINE_ROOT_PASSWORD", PASSWORD).output().unwrap().status.success());
    copy.restart();
    copy
}

#[test]
fn a_server_that_follows_its_own_copy_does_not_get_its_past_back() {
    let original = crate::start(1, &[]);
    write(&original, &format!("{TABLE}; CREATE TABLE gone (id INT); INSERT INTO r VALUES (1, 0), (2, 0)"));
    let copy = restored_copy(&original);
    write(&original, "DELETE FROM r WHERE id = 1; DROP TABLE gone");
    write(&copy, "INSERT INTO r VALUES (3, 0)");
    original.point_at(&copy, &("binlog.000001".into(), 4));
    deliver(&copy, &original);
    assert_eq!([read(&original, ROWS), read(&original, "SHOW TABLES FROM t")], [vec!["2 0", "3 0"], vec!["r"]]);
}

#[test]
fn a_backup_keeps_stamps_tombstones_and_rules() {
    let pair = pair_with_rows(&[]);
    let before = pair.a.position();
    write(&pair.a, "UPDATE r SET v = 1");
    write(&pair.b, "DELETE FROM r WHERE id = 1; UPDATE r SET v = 2 WHERE id = 2");
    write(&pair.b, "INSERT INTO mysql.ndb_replication VALUES ('t', 'other', 0, 7, 'NDB$MAX(ts)')");

    let copy = restored_copy(&pair.b);
    copy.point_at(&pair.a, &before);
    deliver(&pair.a, &copy);
    assert_eq!(read(&copy, ROWS), ["2 2", "3 1"]);
    assert_eq!(read(&copy, "SELECT cause FROM epochline.conflicts"), ["LATER_WRITE_WINS"; 2]);
    assert_eq!(read(&copy, "SELECT conflict_fn FROM mysql.ndb_replication"), ["NDB$MAX(ts)"]);
}

#[test]
fn without_a_source_none_is_kept_and_no_row_comes_back_silently() {
    let pair = Pair::apart(&[], &format!("{TABLE}; INSERT INTO r VALUES (1, 0)"));
    let start = pair.a.position();
    write(&pair.a, "UPDATE r SET v = 1; INSERT INTO r VALUES (2, 1)");
    write(&pair.b, "INSERT INTO r VALUES (2, 2); DELETE FROM r");
    assert_eq!(status(&pair.b, "Epochline_tombstones"), 0);
    pair.b.point_at(&pair.a, &start);
    deliver(&pair.a, &pair.b);
    assert_eq!(read(&pair.b, ROWS), ["2 1"]);
    let causes = read(&pair.b, "SELECT operation, cause FROM epochline.conflicts ORDER BY id");
    assert_eq!(causes, ["UPDATE_ROW MAY_BE_DELETED", "WRITE_ROW MAY_BE_DELETED"]);
}

#[test]
fn truncate_removes_what_is_earlier_and_spares_what_is_later() {
    let mut pair = pair_with_rows(&[]);
    write(&pair.b, "INSERT INTO r VALUES (4, 2)");
    write(&pair.a, "TRUNCATE r");
    write(&pair.b, "INSERT INTO r VALUES (5, 2); UPDATE r SET v = 2 WHERE id = 1");
    pair.a.restart();
    pair.ends_with(ROWS, &["1 2", "5 2"]);
    pair.b.restart();
    pair.ends_with(ROWS, &["1 2", "5 2"]);
}

#[test]
fn the_later_row_keeps_a_unique_value() {
    let pair = Pair::new(&[], "CREATE TABLE r (id INT PRIMARY KEY, v VARCHAR(9), UNIQUE (v))");
    write(&pair.a, "INSERT INTO r VALUES (1, 'Émile'), (3, NULL)");
    write(&pair.b, "INSERT INTO r VALUES (2, 'emile'), (4, NULL)");
    pair.ends_with(ROWS, &["2 emile", "3 NULL", "4 NULL"]);
    assert_eq!(read(&pair.b, LOSSES)[0], r#"WRITE_ROW UNIQUE_VALUE_TAKEN NULL {"id": 1, "v": "Émile"}"#);
}

#[test]
fn equal_rows_without_a_key_stay_apart() {
    let pair = Pair::new(&[], "CREATE TABLE r (id INT, v INT)");
    write(&pair.a, "INSERT INTO r VALUES (1, 0), (1, 0)");
    write(&pair.b, "INSERT INTO r VALUES (1, 0)");
    pair.ends_with(ROWS, &["1 0"; 3]);
    write(&pair.a, "UPDATE r SET v = 1");
    write(&pair.b, "UPDATE r SET v = 2");
    pair.ends_with(ROWS, &["1 2"; 3]);
}

#[test]
fn neither_an_unlogged_change_nor_a_tracked_read_beats_a_write() {
    let pair = pair_with_rows(&[]);
    write(&pair.a, "UPDATE r SET v = 1");
    write(&pair.b, "SET sql_log_bin = 0; UPDATE r SET v = 9 WHERE id = 1");
    write(&pair.b, "SET ndb_log_exclusive_reads = 1; SELECT * FROM r WHERE id = 2 FOR UPDATE");
    pair.ends_with(ROWS, &["1 1", "2 1", "3 1"]);
    assert_eq!(status(&pair.a, "Epochline_conflicts"), 0);
}

#[test]
fn the_oldest_records_make_room() {
    let mut pair = Pair::new(&[], "CREATE TABLE r (id INT PRIMARY KEY, v LONGTEXT)");
    for (id, restarts) in [(1, false), (2, false), (3, true)] {
        write(&pair.a, &format!("INSERT INTO r VALUES ({id}, REPEAT('a', 25000000))"));
        write(&pair.b, &format!("INSERT INTO r VALUES ({id}, 'b')"));
        if restarts {
            pair.b.restart();
        }
        deliver(&pair.a, &pair.b);
    }
    assert_eq!(
        read(&pair.b, "SELECT id, LENGTH(after_row) FROM epochline.conflicts ORDER BY id"),
        ["2 25000018", "3 25000018"]
    );
}
