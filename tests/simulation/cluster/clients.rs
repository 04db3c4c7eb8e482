//! The clients of a cluster, each of which checks what it is told against what all have been told.
//!
//! Every write adds a numbered row to `d.journal`, which has no key, so that one that ran twice would show.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use epochline::error::{Code, Error, Result};
use epochline::mysql::{Client, Param, Rows};
use epochline::runtime::sleep;

use super::host::Host;
use super::{POLL, Run};
use crate::site::PASSWORD;

const ACCOUNTS: i64 = 4;

#[derive(Default)]
pub struct Record {
    last_number: Cell<i64>,
    /// Acknowledged, or seen by a reader.
    pub certain: RefCell<BTreeSet<i64>>,
    /// Answered with an error, which must mean that they did not happen.
    refused: RefCell<BTreeSet<i64>>,
    pub upstream_rows: Cell<i64>,
    pub users: RefCell<Vec<String>>,
}

pub fn numbers(rows: &Rows) -> Vec<i64> {
    rows.rows.iter().map(|row| str::from_utf8(row[0].as_ref().unwrap()).unwrap().parse().unwrap()).collect()
}

fn is_cut_off(error: &Error) -> bool {
    [Code::CONNECTION_LOST, Code::CANNOT_CONNECT].contains(&error.code())
}

fn expect_refusal(run: &Run, error: &Error) {
    run.world.note("client", format_args!("gets {error}"));
    let refusals = [Code::NODE_FAILURE, Code::SHUTTING_DOWN, Code::DEADLOCK];
    assert!(is_cut_off(error) || refusals.contains(&error.code()), "a client gets {error:?}");
    if error.code() == Code::NODE_FAILURE {
        run.world.count("client", "error 1297");
    }
}

/// Runs statements that may be repeated, until they have succeeded.
pub async fn insist(run: &Run, host: &Host, sql: &str) -> Rows {
    loop {
        match async { Client::connect(&host.login()).await?.query(sql).await }.await {
            Ok(rows) => return rows,
            Err(error) => expect_refusal(run, &error),
        }
        sleep(POLL).await;
    }
}

pub async fn set_up(run: &Run) {
    let servers = run.servers();
    while !servers.iter().all(|server| server.running().is_some()) {
        sleep(POLL).await;
    }
    let follow = |sources: &[std::rc::Rc<Host>]| {
        let hosts = sources.iter().map(|source| format!("host:{}", source.id)).collect::<Vec<_>>().join(",");
        format!("CHANGE REPLICATION SOURCE TO SOURCE_HOST='{hosts}', SOURCE_USER='root', SOURCE_PASSWORD='{PASSWORD}'")
    };
    for sql in [
        "CREATE DATABASE IF NOT EXISTS d",
        "CREATE TABLE IF NOT EXISTS d.journal (number BIGINT)",
        "CREATE TABLE IF NOT EXISTS d.accounts (id BIGINT PRIMARY KEY, balance BIGINT NOT NULL DEFAULT 0)",
        "INSERT IGNORE INTO d.accounts (id) VALUES (0), (1), (2), (3)",
        &follow(std::slice::from_ref(&run.upstream)),
        "START REPLICA",
    ] {
        insist(run, &servers[run.world.within(0..servers.len())], sql).await;
    }
    for sql in [&follow(&servers), "START REPLICA"] {
        insist(run, &run.downstream, sql).await;
    }
    for sql in ["CREATE DATABASE up", "CREATE TABLE up.journal (number BIGINT)"] {
        insist(run, &run.upstream, sql).await;
    }
}

pub async fn write_upstream(run: &Run) {
    let (mut client, rows) = (Client::connect(&run.upstream.login()).await.unwrap(), &run.record.upstream_rows);
    while run.is_stormy() {
        client.query(&format!("INSERT INTO up.journal VALUES ({})", rows.replace(rows.get() + 1))).await.unwrap();
        run.world.wait(150).await;
    }
}

pub async fn administer(run: &Run) {
    let world = &run.world;
    for step in (0..).take_while(|_| run.is_stormy()) {
        let (host, user) = (world.pick(&run.servers()), format!("user{step}"));
        let sql = match world.within(0..5) {
            0 => format!("CREATE USER {user}"),
            1 => format!("CREATE TABLE d.t{step} (id INT PRIMARY KEY)"),
            2 => format!("ALTER TABLE d.accounts ADD c{step} INT DEFAULT {step}, ADD KEY (c{step}, balance)"),
            3 => "FLUSH LOGS".into(),
            _ => "SHOW BINARY LOG STATUS".into(),
        };
        match async { Client::connect(&host.login()).await?.query(&sql).await }.await {
            Ok(_) if sql.starts_with("CREATE USER") => run.record.users.borrow_mut().push(user),
            Ok(_) => {}
            Err(error) => expect_refusal(run, &error),
        }
        world.wait(400).await;
    }
}

pub async fn work(run: &Run) {
    while run.is_stormy() {
        let host = run.world.pick(&run.servers());
        let Err(error) = use_connection(run, &host).await else { return };
        expect_refusal(run, &error);
        run.world.wait(50).await;
    }
}

async fn use_connection(run: &Run, host: &Host) -> Result<()> {
    let (world, mut client) = (&run.world, Client::connect(&host.login()).await?);
    // These must outlive every leader.
    client.query("USE d").await?;
    client.query("SELECT COUNT(*) FROM accounts INTO @accounts").await?;
    let insert = client.prepare("INSERT INTO journal VALUES (? + @accounts - 4)").await?;
    while run.is_stormy() {
        let number = run.record.last_number.replace(run.record.last_number.get() + 1);
        let attempt = async {
            match world.within(0..5) {
                0 => return read(run, &mut client).await.map(|()| false),
                1..3 => assert_eq!(client.execute(insert, &[Param::Int(number)]).await?.affected_rows, 1),
                _ => {
                    client.query("BEGIN").await?;
                    for amount in [number, -number] {
                        let id = world.within(0..ACCOUNTS);
                        client
                            .query(&format!("UPDATE accounts SET balance = balance + {amount} WHERE id = {id}"))
                            .await?;
                    }
                    client.query(&format!("INSERT INTO journal VALUES ({number})")).await?;
                    client.query("COMMIT").await?;
                }
            }
            Ok(true)
        };
        match attempt.await {
            Ok(false) => {}
            Ok(true) => {
                world.count(host.name, "commit");
                run.record.certain.borrow_mut().insert(number);
            }
            Err(error) if is_cut_off(&error) => return Err(error),
            Err(error) => {
                run.record.refused.borrow_mut().insert(number);
                expect_refusal(run, &error);
            }
        }
        world.wait(60).await;
    }
    Ok(())
}

pub async fn read(run: &Run, client: &mut Client) -> Result<()> {
    let known = run.record.certain.borrow().clone();
    let journal = numbers(&client.query("SELECT number FROM d.journal").await?);
    let seen = BTreeSet::from_iter(journal.iter().copied());
    assert_eq!(seen.len(), journal.len(), "a write has run twice");
    assert!(run.may_lose_commits || known.is_subset(&seen), "promise 3: a read misses {:?}", &known - &seen);
    assert_eq!(run.record.refused.borrow().intersection(&seen).next(), None, "a refused write has happened");
    run.record.certain.borrow_mut().extend(seen);
    let sum = numbers(&client.query("SELECT SUM(balance) FROM d.accounts").await?);
    assert_eq!(sum, [0], "promise 2: a transaction is torn");
    Ok(())
}
