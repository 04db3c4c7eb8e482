//! `epochline demo`: two servers in a temporary folder, a replicated load, and a check of the copies.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use indicatif::HumanCount;
use tokio::signal::unix::{SignalKind, signal};

use super::CliResult;
use super::child::ChildServer;
use super::load::{self, Keys, Options, Workload};
use super::target::connect;
use crate::mysql::{Client, ConnectOptions, quote_string};
use crate::runtime::{self, Backend};
use crate::server::{client_command, new_password, write_option_file};

const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(60);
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
        let source = ChildServer::start(&folder.path().join("source"), &password, &["--server-id=1"])?;
        let replica =
            ChildServer::start(&folder.path().join("replica"), &password, &["--server-id=2", "--skip-log-bin"])?;
        say(format!("Started a source on {} and a replica on {}.", source.address, replica.address))?;

        tokio::select! {
            shown = show(&arguments, &source.login, &replica.login) => shown.map_err(|error| {
                format!("{error}\n\nThe source's log:\n{}\nThe replica's log:\n{}", source.log(), replica.log())
            })?,
            () = &mut interrupt => return Err("interrupted".into()),
        }
        if arguments.keep {
            say_how_to_connect(folder.path(), &source, &replica)?;
            interrupt.await;
        }
        Ok(())
    })?
}

/// Unlike `println!`, this does not abort on a closed pipe, which would leave the folder behind.
fn say(line: String) -> CliResult<()> {
    Ok(writeln!(std::io::stdout(), "{line}")?)
}

async fn show(arguments: &Arguments, source_login: &ConnectOptions, replica_login: &ConnectOptions) -> CliResult<()> {
    let (mut source, mut replica) = (connect(source_login).await?, connect(replica_login).await?);
    let (file, offset) = binlog_position(&mut source).await?;
    let ConnectOptions { host, port, user, password, .. } = source_login;
    let [host, user, password, file] = [host, user, password, &file].map(|text| quote_string(text));
    let change = format!(
        "CHANGE REPLICATION SOURCE TO SOURCE_HOST={host}, SOURCE_PORT={port}, SOURCE_USER={user}, \
         SOURCE_PASSWORD={password}, SOURCE_LOG_FILE={file}, SOURCE_LOG_POS={offset}"
    );
    replica.query(&change).await?;
    replica.query("START REPLICA").await?;

    let options = load_options(arguments);
    let (rows, duration) = (HumanCount(options.rows), options.duration);
    say(format!("Loading {rows} rows, then reading, updating, inserting and deleting for {duration:?}."))?;
    let report = load::run(&options, source_login, Some(replica_login), std::future::pending()).await?;
    say(format!("\n{report}"))?;
    report.verdict()?;

    let (file, offset) = binlog_position(&mut source).await?;
    let wait = format!("SELECT SOURCE_POS_WAIT({}, {offset}, {})", quote_string(&file), CATCH_UP_TIMEOUT.as_secs());
    replica.query(&wait).await?.first::<u64>(0).ok_or("the replica did not reach the end of the source's binlog")?;
    let rows = compare(&mut source, &mut replica, &report.table).await?;
    say(format!("Compared all {} rows of {}: the copies are equal.", HumanCount(rows), report.table))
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

async fn binlog_position(source: &mut Client) -> CliResult<(String, u64)> {
    let status = source.query("SHOW BINARY LOG STATUS").await?;
    Ok(status.first(0).zip(status.first(1)).ok_or("the source has no binlog position")?)
}

/// Reads the table from both servers in key order and compares every value. Returns the number of rows.
async fn compare(source: &mut Client, replica: &mut Client, table: &str) -> CliResult<u64> {
    let (mut compared, mut last_id) = (0, 0u64);
    loop {
        let page = format!("SELECT * FROM {table} WHERE id > {last_id} ORDER BY id LIMIT {COMPARED_ROWS_PER_QUERY}");
        let (original, copy) = tokio::try_join!(source.query(&page), replica.query(&page))?;
        if original.rows != copy.rows {
            return Err(format!("the copies of {table} differ after id {last_id}").into());
        }
        let Some(last) = original.rows.last() else { return Ok(compared) };
        last_id = str::from_utf8(last.first().and_then(Option::as_deref).unwrap_or_default())?.parse()?;
        compared += original.rows.len() as u64;
    }
}

fn say_how_to_connect(folder: &Path, source: &ChildServer, replica: &ChildServer) -> CliResult<()> {
    let option_file = folder.join("client.cnf");
    write_option_file(&option_file, &source.login.password)?;
    let [source, replica] = [source, replica].map(|server| client_command(Some(&option_file), server.address));
    say(format!("\nSource:  {source}\nReplica: {replica}\nCtrl-C stops both servers and removes their data."))
}
