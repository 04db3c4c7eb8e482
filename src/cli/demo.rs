//! `epochline demo`: two servers that replicate each other, a load, conflicting writes, and a check of the copies.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use indicatif::HumanCount;
use tokio::signal::unix::{SignalKind, signal};

use super::CliResult;
use super::child::ChildServer;
use super::load::{self, Keys, Options, Workload};
use super::target::connect;
use crate::error::Code;
use crate::mysql::{Client, ConnectOptions, quote_string};
use crate::runtime::{self, Backend};
use crate::server::{client_command, new_password, write_option_file};

const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(60);
const CONTESTED_TABLE: &str = "demo.stock";
const CONTESTED_ROWS: u32 = 50;
const CONTESTED_WRITES: u32 = 300;
const SHOWN_LOSSES: usize = 3;
const COMPARED_ROWS_PER_QUERY: usize = 10_000;

#[derive(clap::Args)]
pub struct Arguments {
    /// Leave both servers up until Ctrl-C, and print how to connect
    #[arg(long)]
    keep: bool,
    /// How long the load runs
    #[arg(long, default_value = "5s", value_parser = load::duration)]
    duration: Duration,
    /// Rows loaded before it
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u64).range(2..=10_000_000))]
    rows: u64,
}

pub fn main(arguments: Arguments) -> CliResult<()> {
    runtime::block_on(Backend::Epoll, async {
        // From here on a signal only ends the waiting, so the servers and the folder are always dropped.
        let (termination, mut hang_up) = (runtime::termination()?, signal(SignalKind::hangup())?);
        let mut interrupt = std::pin::pin!(async {
            tokio::select! {
                () = termination => {}
                _ = hang_up.recv() => {}
            }
        });
        let folder = tempfile::Builder::new().prefix("epochline-demo-").tempdir()?;
        let password = new_password();
        let a = ChildServer::start(&folder.path().join("a"), &password, &["--server-id=1"])?;
        let b = ChildServer::start(&folder.path().join("b"), &password, &["--server-id=2"])?;
        say(format!("Started A on {} and B on {}. Each replicates from the other.", a.address, b.address))?;

        tokio::select! {
            shown = show(&arguments, &a.login, &b.login) => shown.map_err(|error| {
                format!("{error}\n\nA's log:\n{}\nB's log:\n{}", a.log(), b.log())
            })?,
            () = &mut interrupt => return Err("interrupted".into()),
        }
        if arguments.keep {
            say_how_to_connect(folder.path(), &a, &b)?;
            interrupt.await;
        }
        Ok(())
    })?
}

/// Unlike `println!`, this does not abort on a closed pipe, which would leave the folder behind.
fn say(line: String) -> CliResult<()> {
    Ok(writeln!(std::io::stdout(), "{line}")?)
}

async fn show(arguments: &Arguments, a_login: &ConnectOptions, b_login: &ConnectOptions) -> CliResult<()> {
    let (mut a, mut b) = (connect(a_login).await?, connect(b_login).await?);
    follow(&mut b, a_login).await?;
    follow(&mut a, b_login).await?;

    let options = load_options(arguments);
    let (rows, duration) = (HumanCount(options.rows), options.duration);
    say(format!("Loading {rows} rows on A, then reading, updating, inserting and deleting there for {duration:?}."))?;
    let report = load::run(&options, a_login, Some(b_login), std::future::pending()).await?;
    say(format!("\n{report}"))?;
    report.verdict()?;

    let writes = HumanCount(CONTESTED_WRITES.into());
    say(format!("Now A and B each make {writes} writes to the same {CONTESTED_ROWS} rows. The latest one wins.\n"))?;
    contend(&mut a, &mut b).await?;
    show_losses("A", &mut a).await?;
    show_losses("B", &mut b).await?;

    let rows = compare(&mut a, &mut b, &report.table).await? + compare(&mut a, &mut b, CONTESTED_TABLE).await?;
    say(format!("Compared all {} rows of both tables: the copies are equal.", HumanCount(rows)))
}

async fn follow(replica: &mut Client, source: &ConnectOptions) -> CliResult<()> {
    let ConnectOptions { host, port, user, password, .. } = source;
    let [host, user, password] = [host, user, password].map(|text| quote_string(text));
    let change = format!(
        "CHANGE REPLICATION SOURCE TO SOURCE_HOST={host}, SOURCE_PORT={port}, SOURCE_USER={user}, \
         SOURCE_PASSWORD={password}"
    );
    replica.query(&change).await?;
    Ok(replica.query("START REPLICA").await.map(drop)?)
}

/// Writes the same few rows on both servers at once, and waits until each has the other's writes.
async fn contend(a: &mut Client, b: &mut Client) -> CliResult<()> {
    a.query("CREATE DATABASE demo").await?;
    a.query(&format!("CREATE TABLE {CONTESTED_TABLE} (id INT PRIMARY KEY, writer CHAR(1), count INT)")).await?;
    catch_up(b, a).await?;
    let write = async |client: &mut Client, name: &str| {
        let (id, count) = (rand::random_range(1..=CONTESTED_ROWS), rand::random_range(0..100));
        let change = match count {
            0..10 => format!("DELETE FROM {CONTESTED_TABLE} WHERE id = {id}"),
            _ => format!("UPDATE {CONTESTED_TABLE} SET writer = '{name}', count = {count} WHERE id = {id}"),
        };
        if client.query(&change).await?.affected_rows > 0 {
            return Ok(());
        }
        match client.query(&format!("INSERT INTO {CONTESTED_TABLE} VALUES ({id}, '{name}', {count})")).await {
            Err(error) if error.code() != Code::DUPLICATE_ENTRY => Err(error),
            _ => Ok(()),
        }
    };
    for _ in 0..CONTESTED_WRITES {
        tokio::try_join!(write(a, "A"), write(b, "B"))?;
    }
    catch_up(b, a).await?;
    catch_up(a, b).await
}

async fn show_losses(name: &str, server: &mut Client) -> CliResult<()> {
    let count = server.query("SELECT COUNT(*) FROM epochline.conflicts").await?.first(0).ok_or("no count came")?;
    say(format!("{name} refused {} changes, and keeps them in epochline.conflicts. The last:", HumanCount(count)))?;
    let last = format!(
        "SELECT operation, cause, COALESCE(after_row, before_row) FROM epochline.conflicts \
         ORDER BY id DESC LIMIT {SHOWN_LOSSES}"
    );
    for row in server.query(&last).await?.rows {
        let fields = row.iter().flatten().map(|field| format!("  {:10}", String::from_utf8_lossy(field)));
        say(fields.collect())?;
    }
    say(String::new())
}

fn load_options(arguments: &Arguments) -> Options {
    Options {
        workload: Workload::Mixed,
        keys: Keys::Uniform,
        zipf_exponent: None,
        rows: arguments.rows,
        batch: 10,
        connections: 8,
        duration: arguments.duration,
        rate: None,
        replica_timeout: CATCH_UP_TIMEOUT,
        seed: None,
        keep_tables: true,
        json: false,
    }
}

async fn catch_up(replica: &mut Client, source: &mut Client) -> CliResult<()> {
    let status = source.query("SHOW BINARY LOG STATUS").await?;
    let (file, offset): (String, u64) =
        status.first(0).zip(status.first(1)).ok_or("a server has no binlog position")?;
    let wait = format!("SELECT SOURCE_POS_WAIT({}, {offset}, {})", quote_string(&file), CATCH_UP_TIMEOUT.as_secs());
    let waited = replica.query(&wait).await?.first::<u64>(0);
    Ok(waited.map(drop).ok_or("a server did not reach the end of the other's binlog")?)
}

/// Reads the table from both servers in key order and compares every value. Returns the number of rows.
async fn compare(a: &mut Client, b: &mut Client, table: &str) -> CliResult<u64> {
    let (mut compared, mut last_id) = (0, 0u64);
    loop {
        let page = format!("SELECT * FROM {table} WHERE id > {last_id} ORDER BY id LIMIT {COMPARED_ROWS_PER_QUERY}");
        let (original, copy) = tokio::try_join!(a.query(&page), b.query(&page))?;
        if original.rows != copy.rows {
            return Err(format!("the copies of {table} differ after id {last_id}").into());
        }
        let Some(last) = original.rows.last() else { return Ok(compared) };
        last_id = str::from_utf8(last.first().and_then(Option::as_deref).unwrap_or_default())?.parse()?;
        compared += original.rows.len() as u64;
    }
}

fn say_how_to_connect(folder: &Path, a: &ChildServer, b: &ChildServer) -> CliResult<()> {
    let option_file = folder.join("client.cnf");
    write_option_file(&option_file, &a.login.password)?;
    let [a, b] = [a, b].map(|server| client_command(Some(&option_file), server.address));
    say(format!("\nA: {a}\nB: {b}\nCtrl-C stops both servers and removes their data."))
}
