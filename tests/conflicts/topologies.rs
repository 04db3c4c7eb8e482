//! Chains and circles.

use crate::common::{Server, wait_until};
use crate::{deliver, read, settle, start, status, support, write};

const ROWS: &str = "SELECT * FROM t.r ORDER BY id";

/// Each follows the one before it.
fn chain() -> [Server; 3] {
    let servers = [1, 2, 3].map(|id| start(id, &[]));
    servers.windows(2).for_each(|link| link[1].point_at(&link[0], &link[0].position()));
    write(&servers[0], "CREATE TABLE r (id INT PRIMARY KEY, v INT, ts INT UNSIGNED NOT NULL DEFAULT 0)");
    servers.windows(2).for_each(|link| deliver(&link[0], &link[1]));
    servers
}

#[test]
fn a_delete_reaches_a_row_that_is_still_on_its_way_round() {
    let [a, b, c] = &chain();
    a.point_at(c, &c.position());
    write(c, "INSERT INTO r (id) VALUES (1)");
    write(a, "BEGIN; INSERT INTO r (id) VALUES (1), (2); DELETE FROM r WHERE id = 1; COMMIT");
    settle(&[a, b, c]);
    [a, b, c].iter().for_each(|server| assert_eq!(read(server, ROWS), ["2 NULL 0"]));
}

#[test]
fn the_changes_of_a_server_that_has_left_the_circle_can_be_ignored() {
    let [a, b, c] = &chain();
    let position = c.position();
    write(a, "INSERT INTO r (id, v) VALUES (1, 1)");
    deliver(a, b);
    deliver(b, c);
    b.point_at(c, &position);
    b.run("CHANGE REPLICATION SOURCE TO IGNORE_SERVER_IDS = (1, 7)");
    assert_eq!(b.replica_status("Replicate_Ignore_Server_Ids"), "1, 7");
    write(c, "INSERT INTO r (id, v) VALUES (2, 3)");
    settle(&[b, c]);
    [b, c].iter().for_each(|server| assert_eq!(read(server, ROWS), ["1 1 0", "2 3 0"]));
}

#[test]
fn a_replica_without_rules_follows_whatever_its_source_has_decided() {
    let [a, b, c] = &chain();
    write(b, "SET sql_log_bin = 0; INSERT INTO mysql.ndb_replication VALUES ('t', 'r', 0, 7, 'NDB$MAX_INS(ts)')");
    c.run("SET GLOBAL super_read_only = ON");
    write(a, "INSERT INTO r VALUES (1, 1, 9)");
    write(b, "INSERT INTO r VALUES (1, 2, 5)");
    deliver(a, b);
    deliver(b, c);
    assert_eq!((read(c, ROWS), status(c, "Epochline_conflicts")), (vec!["1 1 9".into()], 0));
    assert_eq!(support::failure(&mut c.connect(), "DELETE FROM t.r"), Some(1290));
}

#[test]
fn in_a_chain_tombstones_go_with_the_heads_next_epoch() {
    let [a, b, c] = &chain();
    write(c, "INSERT INTO r (id) VALUES (1); DELETE FROM r");
    wait_until("it is a tombstone", || status(c, "Epochline_tombstones") == 1);
    write(a, "INSERT INTO r (id) VALUES (2); DELETE FROM r");
    deliver(a, b);
    deliver(b, c);
    wait_until("none is left", || [a, b, c].map(|server| status(server, "Epochline_tombstones")) == [0; 3]);
}

#[test]
fn a_replica_that_lags_behind_a_truncate_under_a_function_rejects_nothing() {
    let [a, b, _] = &chain();
    write(a, "INSERT INTO mysql.ndb_replication VALUES ('t', 'r', 0, 7, 'NDB$MAX(ts)'); TRUNCATE r");
    write(a, "DELETE FROM mysql.ndb_replication");
    write(a, "INSERT INTO r (id) VALUES (1)");
    deliver(a, b);
    assert_eq!(read(b, ROWS), ["1 NULL 0"]);
}
