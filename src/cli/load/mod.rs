//! `epochline load`: a load generator for any server that speaks MySQL's protocol.
//!
//! A run makes tables of its own, fills them, sends transactions for a set time, and drops them.
//! `docs/load.md` describes the workloads and how latency and lag are measured.

mod lag;
mod options;
mod progress;
mod report;
mod run;
mod schedule;
mod tables;
mod workload;

use std::io::Write;
use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::SmallRng;

use super::CliResult;
use super::password::PasswordSource;
use super::progress::bar;
use super::target::{self, connect};
use crate::mysql::{Client, ConnectOptions};
use crate::runtime;
pub use options::{Keys, Options, Workload, duration};
use report::Report;
use run::Run;
use tables::Tables;

const DEFAULT_DATABASE: &str = "epochline_load";
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Arguments {
    /// mysql://user@host:port[/database]; the password comes from the URL, MYSQL_PWD, an option file or a prompt
    url: String,
    /// Also measure how long commits take to become visible on this replica
    #[arg(long, value_name = "URL")]
    replica: Option<String>,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    passwords: PasswordSource,
}

pub fn main(Arguments { url, replica, options, passwords }: Arguments) -> CliResult<()> {
    options.check()?;
    crate::server::raise_open_file_limit();
    let resolve = |url| target::resolve(url, &passwords);
    let (source, replica) = (resolve(&url)?, replica.as_deref().map(resolve).transpose()?);
    runtime::block_on(runtime::Backend::Epoll, async {
        let first_signal = runtime::termination()?;
        let second_signal = async {
            runtime::termination()?.await;
            runtime::termination()?.await;
            CliResult::Ok(())
        };
        let report = tokio::select! {
            report = run(&options, &source, replica.as_ref(), first_signal) => report?,
            signal = second_signal => return signal.and(Err("interrupted twice; the run's tables may be left".into())),
        };
        let text = if options.json { serde_json::to_string(&report)? + "\n" } else { report.to_string() };
        std::io::stdout().write_all(text.as_bytes())?;
        if options.keep_tables {
            eprintln!("The rows are in {}", report.table);
        }
        Ok(report.verdict()?)
    })?
}

/// One whole run. When `interrupt` ends, it stops early, and still reports and cleans up.
pub async fn run(
    options: &Options,
    source: &ConnectOptions,
    replica: Option<&ConnectOptions>,
    interrupt: impl Future<Output = ()>,
) -> CliResult<Report> {
    let mut made = Vec::new();
    let report = set_up_and_measure(options, source, replica, interrupt, &mut made).await;
    if !options.keep_tables && !made.is_empty() {
        // On a new connection: an interrupt may have left the first in the middle of a request.
        let cleanup = async {
            let mut client = connect(source).await?;
            for table in &made {
                client.query(&format!("DROP TABLE {table}")).await?;
            }
            CliResult::Ok(())
        };
        if let Err(error) = runtime::timeout(CLEANUP_TIMEOUT, cleanup).await.unwrap_or_else(|late| Err(late.into())) {
            eprintln!("warning: could not drop {}: {error}", made.join(" and "));
        }
    }
    report
}

async fn set_up_and_measure(
    options: &Options,
    source: &ConnectOptions,
    replica: Option<&ConnectOptions>,
    interrupt: impl Future<Output = ()>,
    made: &mut Vec<String>,
) -> CliResult<Report> {
    let tables = Tables::in_database(source.database.as_deref().unwrap_or(DEFAULT_DATABASE));
    let (seed, mut interrupt) = (options.seed.unwrap_or_else(|| rand::random::<u32>().into()), pin!(interrupt));
    let mut client = tokio::select! {
        client = set_up(options, source, replica, &tables, seed, made) => client?,
        () = &mut interrupt => return Err("interrupted".into()),
    };
    let run = Run::new(options.clone(), tables);
    let measured = run.measure(source, replica, seed, interrupt).await?;
    let bank_balanced = match options.workload {
        Workload::Bank => Some(run.tables.is_balanced(&mut client, options.rows).await?),
        _ => None,
    };
    let (counters, seconds) = (&run.counters, measured.elapsed.as_secs_f64());
    let (transactions, rows_changed) = (counters.transactions.load(Relaxed), counters.rows_changed.load(Relaxed));
    Ok(Report {
        server_version: client.server_version().into(),
        table: run.tables.data.clone(),
        workload: options.workload,
        keys: options.keys,
        connections: options.connections,
        batch: options.batch,
        seed,
        target_rate: options.rate,
        seconds,
        interrupted: measured.interrupted,
        transactions,
        transactions_per_second: transactions as f64 / seconds,
        rows_changed,
        rows_per_second: rows_changed as f64 / seconds,
        unsent: measured.unsent,
        deadlock_retries: counters.deadlocks.load(Relaxed),
        lock_timeout_retries: counters.lock_timeouts.load(Relaxed),
        latency_ms: measured.latency.summary(),
        lag_ms: replica.map(|_| measured.lag.summary()),
        replica_caught_up: replica.map(|_| measured.unseen_markers == 0),
        bank_balanced,
    })
}

/// Makes and fills the tables, and waits until the replica has them.
async fn set_up(
    options: &Options,
    source: &ConnectOptions,
    replica: Option<&ConnectOptions>,
    tables: &Tables,
    seed: u64,
    made: &mut Vec<String>,
) -> CliResult<Client> {
    let mut client = connect(source).await?;
    let replica = match replica {
        Some(replica) => Some(connect(replica).await.map_err(|error| format!("replica: {error}"))?),
        None => None,
    };
    tables.create(&mut client, options.workload, made).await?;
    tables.fill(&mut client, options, SmallRng::seed_from_u64(seed), &bar("loading", options.rows)).await?;
    if let Some(mut replica) = replica {
        let timeout = options.replica_timeout;
        runtime::timeout(timeout, lag::wait_for_tables(&mut replica, tables)).await.map_err(|_| {
            format!("the replica did not show the run's tables within {timeout:?}; check SHOW REPLICA STATUS there")
        })??;
    }
    Ok(client)
}
