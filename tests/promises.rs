//! What Epochline promises about epochs, isolation, durability and applying, on real server processes.
//!
//! `kill -9` spares the page cache, so these tests cannot tell a synced write from one that is only written.
//! Promise 3 is in `crashes.rs`.

mod common;
mod support;

use std::sync::mpsc;
use std::thread;

use common::{Server, wait_until};
use mysql::binlog::events::Event;
use mysql::binlog::{EventFlags, EventType};
use mysql::prelude::Queryable;
use support::bank::{self, ACCOUNTS, Books, OPENING_BALANCE, Rows, Tellers, audit};
use support::binlog::{self, Group};
use support::{DURABILITIES, applier_error, busy_server, cpus};

const SOURCE: u32 = 1;
const REPLICA: u32 = 2;

fn bank_server(flags: &[&str]) -> Server {
    let server = busy_server(SOURCE, flags);
    bank::open(&server);
    server
}

fn bank_pair() -> (Server, Server) {
    let (source, replica) = (busy_server(SOURCE, &[]), busy_server(REPLICA, &[]));
    replica.follow(&source);
    bank::open(&source);
    replica.catch_up(&source);
    (source, replica)
}

#[test]
fn promise_1_an_epoch_holds_whole_transactions() {
    let server = bank_server(&[]);
    let tellers = Tellers::start(&server);
    tellers.wait_for_more(500);
    tellers.stop();
    let groups = binlog::groups(&server);
    assert_eq!(audit(&groups), Books::read(&server));
    assert!(groups.iter().filter(|group| group.ddl.is_empty()).all(|group| group.status_rows.len() == 1));
}

#[test]
fn promise_1_no_transaction_lies_before_one_whose_writes_it_saw() {
    let server = Server::start(SOURCE, &["--time-between-epochs=1", &cpus(3)]);
    server.run("CREATE DATABASE d");
    server.run("CREATE TABLE d.counter (id INT PRIMARY KEY, n INT)");
    server.run("CREATE TABLE d.seen (id INT PRIMARY KEY AUTO_INCREMENT, n INT)");
    server.run("INSERT INTO d.counter VALUES (1, 0)");
    thread::scope(|scope| {
        for _ in 0..3 {
            let mut conn = server.connect();
            scope.spawn(move || {
                for _ in 0..150 {
                    conn.query_drop("UPDATE d.counter SET n = n + 1 WHERE id = 1").unwrap();
                    let n: i32 = conn.query_first("SELECT n FROM d.counter WHERE id = 1").unwrap().unwrap();
                    conn.exec_drop("INSERT INTO d.seen (n) VALUES (?)", (n,)).unwrap();
                }
            });
        }
    });
    let (mut counter, mut seen) = (Rows::new(), Rows::new());
    for group in binlog::groups(&server) {
        for change in &group.changes {
            change.apply(if change.table == "seen" { &mut seen } else { &mut counter });
        }
        assert!(seen.values().all(|row| row[1] <= counter[&1][1]), "{group:?} came too early");
    }
    assert_eq!((counter[&1][1], seen.len()), (450, 450));
}

#[test]
fn promise_1_ddl_takes_an_epoch_of_its_own_and_every_epoch_has_an_index_row() {
    let server = bank_server(&[]);
    let tellers = Tellers::start(&server);
    let ddl = ["CREATE TABLE bank.notes (id INT PRIMARY KEY)", "TRUNCATE bank.notes", "DROP TABLE bank.notes"];
    for statement in ddl {
        tellers.wait_for_more(30);
        server.run(statement);
    }
    tellers.stop();

    let groups = binlog::groups(&server);
    let sql = "SELECT epoch, File, Position, next_position, inserts + updates + deletes, schemaops \
               FROM mysql.ndb_binlog_index ORDER BY epoch";
    let index: Vec<(u64, String, u64, u64, usize, usize)> = server.rows(sql);
    let mut logged = groups.iter().peekable();
    for (epoch, file, start, end, changes, schema_changes) in index {
        let within = |group: &&Group| file.ends_with(&group.file) && start <= group.start && group.end <= end;
        let own: Vec<_> = std::iter::from_fn(|| logged.next_if(within)).collect();
        assert_eq!(own.last().map(|group| group.end), Some(end), "epoch {epoch}");
        assert!(own.iter().flat_map(|group| &group.status_rows).all(|&row| row == (SOURCE, epoch)));
        assert_eq!(own.iter().map(|group| group.changes.len()).sum::<usize>(), changes);
        assert_eq!(own.iter().map(|group| group.ddl.len()).sum::<usize>(), schema_changes);
        assert!(matches!((changes, schema_changes), (1.., 0) | (0, 1)), "epoch {epoch} mixes rows and DDL");
    }
    assert!(logged.next().is_none(), "an epoch has no index row");
    assert!(groups.iter().flat_map(|group| &group.ddl).skip(3).eq(ddl));
}

#[test]
fn promise_1_epoch_numbers_are_never_reused() {
    let mut server = bank_server(&["--commit-durability=epoch"]);
    let mut newest_seen = 0;
    for _ in 0..3 {
        server.run("UPDATE bank.accounts SET balance = balance + 1");
        assert!(server.one::<u64>("SELECT MIN(ROW_GCI64) FROM bank.accounts") > newest_seen);
        newest_seen = server.one::<(String, u64)>("SHOW STATUS LIKE 'Open_epoch'").1;
        server.kill();
        server.restart();
    }
    let epochs = binlog::epochs(&binlog::groups(&server), SOURCE);
    assert!(epochs.len() >= 3 && epochs.is_sorted_by(|earlier, later| earlier < later), "{epochs:?}");
}

#[test]
fn promise_2_the_sum_of_balances_never_changes_on_source_or_replica() {
    let (source, replica) = bank_pair();
    let ids: Vec<_> = (0..ACCOUNTS).map(|id| id.to_string()).collect();
    let paths = [String::new(), "WHERE balance > -1000000".into(), format!("WHERE id IN ({})", ids.join(", "))];
    let tellers = Tellers::start(&source);
    let mut readers = [source.connect(), replica.connect()];
    let mut reads = 0;
    while reads < 600 || tellers.count() < 500 {
        let sql = format!("SELECT SUM(balance), COUNT(*) FROM bank.accounts {}", paths[reads % 3]);
        let sum: Option<(i64, i64)> = readers[reads % 2].query_first(&sql).unwrap();
        assert_eq!(sum, Some((ACCOUNTS * OPENING_BALANCE, ACCOUNTS)), "read {reads}: {sql}");
        reads += 1;
        assert!(tellers.are_working());
    }
    tellers.stop();
    replica.catch_up(&source);
    assert_eq!(Books::read(&replica), Books::read(&source));
}

#[test]
fn promise_2_a_replica_shows_only_whole_epochs() {
    let (source, replica) = bank_pair();
    let tellers = Tellers::start(&source);
    let (mut reader, mut counts) = (replica.connect(), Vec::new());
    wait_until("the replica has 500 transfers", || {
        counts.extend(
            (0..20).map(|_| reader.query_first::<usize, _>("SELECT COUNT(*) FROM bank.ledger").unwrap().unwrap()),
        );
        counts.last() >= Some(&500)
    });
    tellers.stop();
    let transfers = |group: &Group| group.changes.iter().filter(|change| change.table == "ledger").count();
    let mut at_epoch_ends = vec![0];
    for group in binlog::groups(&source) {
        at_epoch_ends.push(at_epoch_ends.last().unwrap() + transfers(&group));
    }
    assert_eq!(counts.iter().find(|count| !at_epoch_ends.contains(count)), None);
}

/// Whether the event lies in a file, rather than being made up for one connection.
fn is_stored(event: &Event) -> bool {
    let header = event.header();
    !header.flags().contains(EventFlags::LOG_EVENT_ARTIFICIAL_F)
        && header.event_type() != Ok(EventType::HEARTBEAT_EVENT)
}

#[test]
fn promise_4_what_was_sent_is_the_same_after_a_crash() {
    let bytes = |event: &Event| (event.header(), event.data().to_vec(), event.checksum());
    for durability in DURABILITIES {
        let mut server = bank_server(&[durability, "--max-binlog-size=16384"]);
        for _ in 0..2 {
            let (stream, (sender, receiver)) = (binlog::follow(&server), mpsc::channel());
            thread::spawn(move || stream.map_while(Result::ok).try_for_each(|event| sender.send(event)).is_ok());
            let tellers = Tellers::start(&server);
            tellers.wait_for_more(150);
            let mut sent: Vec<_> = receiver.iter().take(20).collect();
            server.kill();
            tellers.stop();
            sent.extend(receiver);
            server.restart();

            let mut kept = binlog::events(&server).into_iter().filter(is_stored);
            for event in sent.into_iter().filter(is_stored) {
                assert_eq!(kept.next().as_ref().map(bytes), Some(bytes(&event)), "{durability}");
            }
        }
    }
}

#[test]
fn promise_5_each_epoch_is_applied_once_through_crashes_of_both_sides() {
    let (mut source, mut replica) = bank_pair();
    for round in 0..3 {
        let tellers = Tellers::start(&source);
        tellers.wait_for_more(60);
        // Applying this twice would fail.
        source.run(&format!("CREATE TABLE bank.round_{round} (id INT PRIMARY KEY)"));
        tellers.wait_for_more(20 * round);
        replica.kill();
        replica.restart();
        tellers.wait_for_more(60);
        source.kill();
        tellers.stop();
        source.restart();
    }
    replica.catch_up(&source);
    assert_eq!(Books::read(&replica), Books::read(&source));

    // The replica's own binlog records what it applied.
    let (logged, applied) = (binlog::groups(&source), binlog::groups(&replica));
    assert_eq!(audit(&applied), Books::read(&source));
    let with_rows =
        |groups: Vec<Group>| -> Vec<_> { groups.into_iter().filter(|group| !group.changes.is_empty()).collect() };
    let newest: u64 = source.one("SELECT MAX(epoch) FROM mysql.ndb_binlog_index");
    assert_eq!(replica.one::<u64>("SELECT epoch FROM mysql.ndb_apply_status WHERE server_id = 1"), newest);
    let applied_epochs = binlog::epochs(&applied, SOURCE);
    assert!(applied_epochs.is_sorted_by(|earlier, later| earlier < later), "{applied_epochs:?}");
    assert_eq!(binlog::epochs(&with_rows(logged), SOURCE).iter().find(|epoch| !applied_epochs.contains(epoch)), None);
}

#[test]
fn promise_5_a_skipped_epoch_stops_the_applier_unless_allowed() {
    let (source, replica) = bank_pair();
    replica.run("STOP REPLICA");
    source.run("INSERT INTO bank.ledger VALUES (1, 0, 0, 0)");
    replica.follow(&source);
    source.run("INSERT INTO bank.ledger VALUES (2, 0, 0, 0)");
    assert_eq!(applier_error(&replica).0, 1296);
    assert!(Books::read(&replica).ledger.is_empty());

    replica.run("SET GLOBAL ndb_applier_allow_skip_epoch = ON");
    replica.run("START REPLICA");
    replica.catch_up(&source);
    assert!(Books::read(&replica).ledger.keys().eq(&[2]));
}

#[test]
fn promise_5_an_epoch_that_comes_again_is_not_applied_again() {
    let (source, replica) = bank_pair();
    let earlier = source.position();
    source.run("INSERT INTO bank.ledger VALUES (1, 0, 0, 0)");
    replica.catch_up(&source);
    replica.run("STOP REPLICA");
    replica.run("DELETE FROM bank.ledger");
    replica.point_at(&source, &earlier);
    replica.run("START REPLICA");
    let (file, offset) = source.position();
    // Returns once the applier has passed the epoch or stopped at it.
    replica.run(&format!("SELECT SOURCE_POS_WAIT('{file}', {offset}, 60)"));
    assert!(Books::read(&replica).ledger.is_empty());
}

#[test]
fn promise_5_a_source_with_another_history_stops_the_applier() {
    let (_source, replica) = bank_pair();
    let impostor = bank_server(&[]);
    replica.run("STOP REPLICA");
    replica.run("SET GLOBAL ndb_applier_allow_skip_epoch = ON");
    replica.follow(&impostor);
    impostor.run("INSERT INTO bank.ledger VALUES (1, 0, 0, 0)");
    let (code, message) = applier_error(&replica);
    assert!(code == 1296 && message.contains("history"), "{code}: {message}");
    assert!(Books::read(&replica).ledger.is_empty());
}
