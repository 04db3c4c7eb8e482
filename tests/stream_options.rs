//! Filters, skipping, compression and the other options of the stream, between Epochline servers.

mod common;
mod support;

use common::{Server, wait_until};
use mysql::binlog::events::{EventData, RowsEventData};
use support::{applier_error, binlog, failure};

/// A source and its replica, both with the database `d`.
fn pair(source_flags: &[&str], replica_flags: &[&str]) -> (Server, Server) {
    let (source, replica) = (Server::start(1, source_flags), Server::start(2, replica_flags));
    replica.follow(&source);
    source.run("CREATE DATABASE d");
    (source, replica)
}

fn run(server: &Server, statements: &[&str]) {
    server.run(&statements.join("; "));
}

fn ids(server: &Server, table: &str) -> Vec<i32> {
    server.rows(&format!("SELECT id FROM {table} ORDER BY id"))
}

#[test]
fn filters_leave_out_tables_and_their_ddl_but_never_the_status_row() {
    let (source, replica) = pair(&[], &["--replicate-wild-do-table=d.%", "--replicate-ignore-table=d.a"]);
    run(
        &source,
        &[
            "CREATE DATABASE e",
            "CREATE TABLE e.t (id INT PRIMARY KEY)",
            "CREATE TABLE d.a (id INT)",
            "CREATE TABLE d.b (id INT)",
            "ALTER TABLE d.a ADD v INT",
            "BEGIN",
            "INSERT INTO e.t VALUES (1)",
            "INSERT INTO d.a VALUES (1, 1), (2, 2)",
            "INSERT INTO d.b VALUES (1), (2)",
            "COMMIT",
            "UPDATE d.a SET v = 0",
            "DELETE FROM d.b WHERE id = 2",
        ],
    );
    replica.catch_up(&source);
    assert_eq!((replica.rows::<String>("SHOW TABLES FROM d"), ids(&replica, "d.b")), (vec!["b".into()], vec![1]));
    assert_eq!(failure(&mut replica.connect(), "USE e"), Some(1049));
    assert_eq!(replica.one::<u64>("SELECT end_pos FROM mysql.ndb_apply_status"), source.position().1);

    let change = "CHANGE REPLICATION FILTER REPLICATE_WILD_DO_TABLE = (), REPLICATE_IGNORE_DB = (d, x)";
    assert_eq!(failure(&mut replica.connect(), change), Some(3017));
    run(&replica, &["STOP REPLICA SQL_THREAD", change, "START REPLICA"]);
    run(&source, &["INSERT INTO d.b VALUES (3)", "CREATE DATABASE f"]);
    replica.catch_up(&source);
    replica.run("USE f");
    assert_eq!((ids(&replica, "d.b"), replica.replica_status("Replicate_Ignore_DB")), (vec![1], "d,x".into()));
}

#[test]
fn an_ignored_database_stays_out_of_the_binlog() {
    let (source, replica) = pair(&["--binlog-ignore-db=e"], &[]);
    run(
        &source,
        &[
            "CREATE DATABASE e",
            "CREATE TABLE e.t (id INT PRIMARY KEY)",
            "INSERT INTO e.t VALUES (1)",
            "CREATE TABLE d.t (id INT PRIMARY KEY)",
            "INSERT INTO d.t VALUES (1)",
        ],
    );
    replica.catch_up(&source);
    assert_eq!((ids(&replica, "d.t"), binlog::groups(&source).len()), (vec![1], 3));
}

#[test]
fn skipped_errors_cost_only_the_changes_that_meet_them() {
    let (source, replica) = pair(&[], &["--replica-skip-errors=ddl_exist_errors"]);
    run(&source, &["CREATE TABLE d.a (id INT PRIMARY KEY)", "CREATE TABLE d.b (id INT PRIMARY KEY)"]);
    replica.catch_up(&source);
    run(&replica, &["DROP TABLE d.a", "ALTER TABLE d.b ADD v INT"]);
    run(
        &source,
        &[
            "ALTER TABLE d.b ADD v INT",
            "TRUNCATE d.a",
            "BEGIN",
            "INSERT INTO d.a VALUES (1)",
            "INSERT INTO d.b VALUES (2, 2)",
            "COMMIT",
        ],
    );
    replica.catch_up(&source);
    assert_eq!(ids(&replica, "d.b"), [2]);
}

#[test]
fn the_skip_counter_passes_one_epoch_and_the_next_follows_on() {
    let (source, replica) = pair(&[], &[]);
    run(&source, &["CREATE TABLE d.a (id INT PRIMARY KEY)", "CREATE TABLE d.b (id INT PRIMARY KEY)"]);
    replica.catch_up(&source);
    replica.run("DROP TABLE d.a");
    source.run("INSERT INTO d.a VALUES (1)");
    assert_eq!(applier_error(&replica).0, 1146);
    source.run("INSERT INTO d.b VALUES (2)");
    run(&replica, &["SET GLOBAL sql_replica_skip_counter = 1", "START REPLICA"]);
    replica.catch_up(&source);
    assert_eq!(ids(&replica, "d.b"), [2]);
}

#[test]
fn compressed_epochs_cross_a_compressed_link_and_outlive_a_crash() {
    let (mut source, replica) = pair(&["--ndb-log-transaction-compression"], &[]);
    run(
        &replica,
        &["STOP REPLICA", "CHANGE REPLICATION SOURCE TO SOURCE_COMPRESSION_ALGORITHMS='zstd'", "START REPLICA"],
    );
    source.run("CREATE TABLE d.t (id INT PRIMARY KEY, v LONGTEXT)");
    source.run("INSERT INTO d.t VALUES (1, REPEAT('ab', 1000000)), (2, REPEAT('c', 300000))");
    assert!(source.position().1 < 10_000);
    source.kill();
    source.restart();
    run(&source, &["SET GLOBAL ndb_log_transaction_compression = OFF", "UPDATE d.t SET v = CONCAT(v, 'd')"]);
    replica.catch_up(&source);
    assert_eq!(replica.rows::<u32>("SELECT LENGTH(v) FROM d.t ORDER BY id"), [2_000_001, 300_001]);
    assert_eq!(source.one::<u32>("SELECT COUNT(*) FROM mysql.ndb_binlog_index"), 4);
}

#[test]
fn an_epoch_depends_on_the_last_one_that_touched_its_keys() {
    let source = Server::start(1, &["--ndb-log-transaction-dependency"]);
    for sql in [
        "CREATE DATABASE d",
        "CREATE TABLE d.t (id INT PRIMARY KEY, name CHAR(1) UNIQUE)",
        "INSERT INTO d.t VALUES (1, 'a')",
        "INSERT INTO d.t VALUES (2, 'b')",
        "DELETE FROM d.t WHERE id = 1",
        "INSERT INTO d.t VALUES (3, 'A')",
    ] {
        source.run(sql);
        source.position();
    }
    let last_committed = |event: &mysql::binlog::events::Event| match event.read_data().unwrap() {
        Some(EventData::AnonymousGtidEvent(gtid)) => Some(gtid.0.last_committed()),
        _ => None,
    };
    assert_eq!(binlog::events(&source).iter().filter_map(last_committed).collect::<Vec<_>>(), [0, 1, 2, 2, 3, 5]);
}

#[test]
fn index_rows_name_each_origin_and_its_epoch() {
    let (source, replica) = pair(&[], &["--ndb-log-orig"]);
    run(&source, &["CREATE TABLE d.t (id INT PRIMARY KEY)", "INSERT INTO d.t VALUES (1), (2)"]);
    replica.catch_up(&source);
    replica.run("INSERT INTO d.t VALUES (3)");
    replica.position();
    let epoch: u64 = source.one("SELECT MAX(epoch) FROM mysql.ndb_binlog_index");
    let sql = "SELECT orig_server_id, orig_epoch, inserts FROM mysql.ndb_binlog_index WHERE inserts > 0 ORDER BY 1";
    assert_eq!(replica.rows::<(u32, u64, u32)>(sql), [(1, epoch, 2), (2, 0, 1)]);
}

#[test]
fn idle_epochs_get_index_rows_that_a_restart_accepts() {
    let (mut source, replica) = pair(&["--ndb-log-empty-epochs", "--time-between-epochs=10"], &[]);
    let (_, end) = source.position();
    let idle = format!("SELECT COUNT(*) FROM mysql.ndb_binlog_index WHERE Position = {end} AND next_position = {end}");
    wait_until("idle epochs are indexed", || source.one::<u32>(&idle) > 3);
    source.kill();
    source.restart();
    run(&source, &["CREATE TABLE d.t (id INT PRIMARY KEY)", "INSERT INTO d.t VALUES (1)"]);
    replica.catch_up(&source);
    assert_eq!(ids(&replica, "d.t"), [1]);
}

#[test]
fn rows_that_outlive_a_truncate_are_logged_again_for_stock_readers() {
    let (source, mut replica) = pair(&[], &[]);
    source.run("CREATE TABLE d.t (id INT PRIMARY KEY)");
    let downstream = Server::start(3, &[]);
    downstream.point_at(&replica, &("binlog.000001".into(), 4));
    replica.catch_up(&source);
    run(&replica, &["STOP REPLICA", "INSERT INTO d.t VALUES (1)"]);
    source.run("TRUNCATE d.t");
    run(&replica, &["INSERT INTO d.t VALUES (2)", "START REPLICA"]);
    replica.catch_up(&source);
    replica.position();
    replica.kill();
    replica.restart();
    let groups = binlog::groups(&replica);
    let [.., truncate, again] = &groups[..] else { panic!("{groups:?}") };
    assert_eq!((&*truncate.ddl[0], again.changes.len(), &again.changes[0].after), ("TRUNCATE d.t", 1, &Some(vec![2])));
    replica.run("INSERT INTO d.t VALUES (3)");
    downstream.run("START REPLICA");
    downstream.catch_up(&replica);
    assert_eq!(ids(&downstream, "d.t"), [2, 3]);
}

#[test]
fn a_source_lists_its_replicas_and_its_events() {
    let (source, replica) = pair(&[], &[]);
    run(&source, &["CREATE TABLE d.t (id INT PRIMARY KEY)", "INSERT INTO d.t VALUES (1)"]);
    replica.catch_up(&source);
    let uuid: String = replica.one("SELECT @@server_uuid");
    assert_eq!(
        source.rows::<(u32, String, u16, u32, String)>("SHOW SLAVE HOSTS"),
        [(2, "".into(), replica.port, 1, uuid)]
    );

    type Listed = (String, u64, String, u32, u64, String);
    let events: Vec<Listed> = source.rows("SHOW BINLOG EVENTS");
    assert!(events.windows(2).all(|pair| pair[0].4 == pair[1].1));
    let last = events.last().unwrap();
    assert_eq!((last.4, &*last.5), (source.position().1, "COMMIT"));
    let some = format!("SHOW BINLOG EVENTS IN 'binlog.000001' FROM {} LIMIT 1, 2", events[3].1);
    assert_eq!(source.rows::<Listed>(&some), events[4..6]);
    assert_eq!(failure(&mut source.connect(), "SHOW BINLOG EVENTS FROM 5"), Some(1220));
}

#[test]
fn partial_images_have_the_assigned_columns_also_down_a_chain() {
    let flags = ["--ndb-log-updated-only"];
    let (source, replica) = (Server::start(1, &flags), Server::start(2, &flags));
    // A server with a source logs whole rows unless the table has a conflict function.
    replica.run("INSERT INTO mysql.ndb_replication VALUES ('d', 't', 7, 0, 'NDB$MAX_DELETE_WIN(id)')");
    replica.follow(&source);
    source.run("CREATE DATABASE d; CREATE TABLE d.t (id INT UNSIGNED PRIMARY KEY, a INT, b INT, c INT UNIQUE, e INT)");
    for script in [
        "INSERT INTO d.t VALUES (1, 1, 1, 1, 1), (2, 2, 2, 2, 2)",
        "UPDATE d.t SET a = 1, b = 5 WHERE id = 1",
        "INSERT INTO d.t (id) VALUES (1) ON DUPLICATE KEY UPDATE c = 1, e = 6",
        "BEGIN; UPDATE d.t SET a = 1, b = 7 WHERE id = 1; SAVEPOINT s; UPDATE d.t SET c = 1, b = 8 WHERE id = 1; \
         ROLLBACK TO s; UPDATE d.t SET e = 9 WHERE id = 1; COMMIT",
    ] {
        source.run(script);
        replica.catch_up(&source);
        replica.position();
    }
    for server in [&source, &replica] {
        let updates = binlog::events(server).into_iter().filter_map(|event| match event.read_data().unwrap() {
            Some(EventData::RowsEvent(RowsEventData::UpdateRowsEvent(rows))) => {
                Some(rows.columns_after_image().iter_ones().collect::<Vec<_>>())
            }
            _ => None,
        });
        assert_eq!(updates.collect::<Vec<_>>(), [vec![0, 1, 2], vec![0, 3, 4], vec![0, 1, 2, 4]]);
    }
}

#[test]
fn a_swap_through_an_ignored_database_is_applied() {
    for (source_flags, replica_flags) in [(&["--binlog-ignore-db=x"][..], &[][..]), (&[], &["--replicate-ignore-db=x"])]
    {
        let (source, replica) = pair(source_flags, replica_flags);
        source
            .run("CREATE DATABASE x; CREATE TABLE d.a (id INT); CREATE TABLE d.b (id INT); INSERT INTO d.a VALUES (1)");
        source.run("RENAME TABLE d.a TO x.tmp, d.b TO d.a, x.tmp TO x.again, x.again TO d.b");
        replica.catch_up(&source);
        assert_eq!((ids(&replica, "d.a"), ids(&replica, "d.b")), (vec![], vec![1]));
    }
}

#[test]
fn a_table_that_is_renamed_out_of_the_filter_is_dropped() {
    let (source, replica) = pair(&[], &["--replicate-ignore-db=x"]);
    source.run("CREATE DATABASE x");
    for table in ["a", "b", "c", "e"] {
        source.run(&format!("CREATE TABLE d.{table} (id INT)"));
    }
    source.run("RENAME TABLE d.a TO x.a; ALTER TABLE d.b ADD v INT, RENAME x.b");
    replica.catch_up(&source);
    assert_eq!(replica.rows::<String>("SHOW TABLES FROM d"), ["c", "e"]);

    source.run("RENAME TABLE d.c TO x.c, d.e TO d.c");
    let (number, message) = applier_error(&replica);
    assert!(number == 1235 && message.contains("create the database 'x'"), "{message}");
    replica.run("CREATE DATABASE x; START REPLICA");
    replica.catch_up(&source);
    assert_eq!(replica.rows::<String>("SHOW TABLES FROM d"), ["c"]);
}

#[test]
fn numbering_rows_that_a_replica_has_in_another_order_stops_it() {
    let (source, replica) = pair(&[], &[]);
    source.run("CREATE TABLE d.same (v INT); INSERT INTO d.same VALUES (7), (5); ALTER TABLE d.same ADD id SERIAL");
    source.run("CREATE TABLE d.t (v INT)");
    replica.catch_up(&source);
    source.run("SET sql_log_bin = 0; INSERT INTO d.t VALUES (7); INSERT INTO d.t VALUES (5); SET sql_log_bin = 1");
    replica.run("INSERT INTO d.t VALUES (5); INSERT INTO d.t VALUES (7)");
    source.run("ALTER TABLE d.t ADD id SERIAL");
    let (number, message) = applier_error(&replica);
    assert!(number == 1235 && message.contains("numbering the rows of 'd.t'"), "{message}");
    assert_eq!(failure(&mut replica.connect(), "SELECT id FROM d.t"), Some(1054));
}
