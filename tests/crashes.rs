//! Rounds of `kill -9` on a source, its replica or both, under load, across checkpoints and rotations.
//!
//! `EPOCHLINE_CRASH_ROUNDS` sets the number of rounds for each durability mode.

mod common;
mod support;

use mysql::binlog::EventType;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use support::bank::{self, ACCOUNTS, Books, OPENING_BALANCE, Tellers, audit};
use support::{DURABILITIES, binlog, busy_server};

const DEFAULT_ROUNDS: usize = 6;

fn crash_repeatedly(durability: &str) {
    let rounds = std::env::var("EPOCHLINE_CRASH_ROUNDS").map_or(DEFAULT_ROUNDS, |rounds| rounds.parse().unwrap());
    let flags = [durability, "--checkpoint-redo-size=8K", "--max-binlog-size=16K"];
    let (mut source, mut replica) = (busy_server(1, &flags), busy_server(2, &flags));
    replica.follow(&source);
    bank::open(&source);
    replica.catch_up(&source);

    let (mut random, mut acknowledged) = (StdRng::seed_from_u64(3), Vec::new());
    for round in 0..rounds {
        let (kills_source, kills_replica) = [(true, false), (false, true), (true, true)][round % 3];
        let tellers = Tellers::start(&source);
        tellers.wait_for_more(random.random_range(1..150));
        if kills_source {
            source.kill();
        }
        if kills_replica {
            replica.restart();
        }
        let total: i64 = replica.one("SELECT SUM(balance) FROM bank.accounts");
        assert_eq!(total, ACCOUNTS * OPENING_BALANCE, "round {round}: the replica shows part of a transaction");
        acknowledged.extend(tellers.stop());
        if kills_source {
            source.restart();
        }

        let books = Books::read(&source);
        books.assert_balanced();
        let lost = acknowledged.iter().find(|id| !books.ledger.contains_key(id));
        assert_eq!(lost, None, "round {round}: an acknowledged commit is lost");
        replica.catch_up(&source);
        assert!(Books::read(&replica) == books, "round {round}: the copies differ");
    }
    for server in [&source, &replica] {
        let is_gap =
            |event: &mysql::binlog::events::Event| event.header().event_type() == Ok(EventType::INCIDENT_EVENT);
        assert!(!binlog::events(server).iter().any(is_gap));
        assert!(audit(&binlog::groups(server)) == Books::read(server), "the binlog does not lead to the data");
    }
}

#[test]
fn promise_3_kill_9_loses_nothing_with_disk_durability() {
    crash_repeatedly(DURABILITIES[0]);
}

#[test]
fn promise_3_kill_9_loses_nothing_with_epoch_durability() {
    crash_repeatedly(DURABILITIES[1]);
}
