//! `epochline join`: fills a cluster from a live one, and makes it a replica or a peer.
//!
//! Nothing is remembered between runs. Each step looks at what the servers hold, so a run that was interrupted
//! is simply made again. The target is read-only from before the copy until its return channel works.

pub mod accounts;
mod checks;
mod holdings;
mod peers;
mod rescue;

use std::env;
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use serde_json::json;

use super::backup::counted;
use super::link::{Account, Link};
use super::password::PasswordSource;
use super::progress::{self, Display, tell};
use super::remote::at;
use super::site::{self, Site, Writers};
use super::{CliResult, target};
use crate::backup::Copied;
use crate::epoch::Epoch;
use crate::error::{Code, Error, Result};
use crate::mysql::{ConnectOptions, Reader};
use crate::runtime::{self, Backend, Instant};

const SOURCE_PASSWORD_VARIABLE: &str = "EPOCHLINE_SOURCE_PASSWORD";
/// Longer than the target waits for its source, so that it can say what went wrong.
const COPY_SILENCE: Duration = Duration::from_secs(180);
const CLEANUP_TIME: Duration = Duration::from_secs(10);
const INTERRUPTED: &str = "interrupted; run the same command again to finish";
const UNREVOKED: &str = "the replication account may still have the privileges for a copy";

#[derive(clap::Args)]
pub struct Arguments {
    /// The cluster to fill: mysql://user@host:port, or several of its nodes with commas between
    url: String,
    /// The cluster or MySQL server to copy and follow. Its password may also be in EPOCHLINE_SOURCE_PASSWORD
    #[arg(long, value_name = "URL[,URL]")]
    source: String,
    /// Let both write: set up the return channel, or a place in the source's circle, and auto-increment offsets
    #[arg(long)]
    both_ways: bool,
    /// Replace the data that the cluster holds, after saving as SQL the transactions that the source lacks
    #[arg(long)]
    replace: bool,
    /// Where to save them [default: unsent-SERVER_ID-EPOCH.sql]
    #[arg(long, value_name = "FILE", requires = "replace")]
    save: Option<PathBuf>,
    /// Replace the data even if the source may lack some that cannot be saved
    #[arg(long, requires = "replace")]
    accept_loss: bool,
    /// Wait this long for servers that do not answer yet
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    wait: u64,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    account: Account,
    #[command(flatten)]
    passwords: PasswordSource,
}

#[derive(Default)]
struct Outcome {
    /// With the time that it took.
    copied: Option<(Copied, Duration)>,
    saved: Option<rescue::Saved>,
    numbering: Option<peers::Numbering>,
    notes: Vec<String>,
}

pub fn main(arguments: Arguments) -> CliResult<()> {
    arguments.account.check()?;
    let (target, source) = (site::logins(&arguments.url, &arguments.passwords)?, source_logins(&arguments)?);
    runtime::block_on(Backend::Epoll, async {
        let (mut interrupt, patience) = (pin!(runtime::termination()?), Duration::from_secs(arguments.wait));
        let connect =
            async { CliResult::Ok((Site::connect(&target, patience).await?, Site::connect(&source, patience).await?)) };
        let (mut target, source) = tokio::select! {
            sites = connect => sites?,
            () = &mut interrupt => return Err(INTERRUPTED.into()),
        };
        let mut circle = vec![source];
        let work = async {
            let outcome = join(&arguments, &mut target, &mut circle).await?;
            report(&arguments, &mut target, &circle[0], outcome).await
        };
        tokio::select! {
            done = work => return done,
            () = interrupt => {}
        }
        let note = runtime::timeout(CLEANUP_TIME, end_copy(&arguments, &target, &mut circle[0])).await;
        let note = note.unwrap_or_else(|_| Some(format!("{UNREVOKED}: the source does not answer")));
        note.iter().for_each(|note| tell(format_args!("note: {note}")));
        Err(INTERRUPTED.into())
    })?
}

fn source_logins(arguments: &Arguments) -> CliResult<Vec<ConnectOptions>> {
    let Ok(password) = env::var(SOURCE_PASSWORD_VARIABLE) else {
        return site::logins(&arguments.source, &arguments.passwords);
    };
    let resolve =
        |url: &String| target::parse_with(url, arguments.passwords.options("client")?, |_| Ok(password.clone()));
    site::urls(&arguments.source).iter().map(resolve).collect()
}

/// `circle` has the source, and gains the other clusters that write.
async fn join(arguments: &Arguments, target: &mut Site, circle: &mut Vec<Site>) -> CliResult<Outcome> {
    let mut outcome = Outcome::default();
    checks::servers(arguments, target, &mut circle[0]).await?;
    let leads_to_target = arguments.both_ways && peers::walk_upstream(circle, target, &arguments.passwords).await?;
    checks::is_heard(target, circle).await?;
    let is_joined = checks::state(arguments, target, circle, leads_to_target).await?;
    let has_return = is_joined && leads_to_target;

    if !is_joined {
        target.admit(Writers::None).await?;
        target.run("STOP REPLICA").await?;
        if leads_to_target {
            circle[0].run("STOP REPLICA").await?;
        }
        if arguments.replace {
            outcome.saved = rescue::save(arguments, target, &mut circle[0], &mut outcome.notes).await?;
        }
        if leads_to_target {
            circle[0].forget_source().await?;
        }
        target.forget_source().await?;
        // The note of a switchover that was broken off is about the data that goes.
        target.run("SET PERSIST epochline_switchover = ''").await?;
    }
    if arguments.both_ways {
        // Before the copy, whose counters then cover all numbers that were handed out in the old way.
        outcome.numbering = Some(peers::share_numbers(target, circle).await?);
    }
    let source = &mut circle[0];
    if !is_joined {
        outcome.notes.extend(checks::left_behind(source).await?);
        let link = arguments.account.link_for(source, target).await?;
        let copied = copy(target, source, &link, arguments.replace).await;
        if copied.is_err() {
            end_copy(arguments, target, source).await.iter().for_each(|note| tell(format_args!("note: {note}")));
        }
        outcome.copied = Some(copied?);
    }
    // Also without a copy: that of a run that was killed may have gone on to its end.
    outcome.notes.extend(end_copy(arguments, target, source).await);
    // After the copy, as a grant needs its table.
    outcome.notes.extend(accounts::copy(source, target).await);
    if !has_return {
        peers::give_roles(target, source, arguments.both_ways).await?;
    }
    tell(format_args!("Catching up with {source}"));
    target.run("START REPLICA").await?;
    if !has_return {
        target.catch_up(source).await?;
    }
    if arguments.both_ways {
        if !has_return {
            peers::connect_back(&arguments.account, target, circle).await?;
        }
        peers::go_round(target, circle).await?;
        target.admit(Writers::All).await?;
    }
    Ok(outcome)
}

async fn copy(target: &mut Site, source: &mut Site, link: &Link, replaces: bool) -> CliResult<(Copied, Duration)> {
    link.allow_copy(source).await?;
    tell(format_args!("Copying {source} to {target}"));
    let (start, mut display) = (Instant::now(), Display::new("copying", "rows"));
    let sql = format!("COPY FROM SOURCE {} {}", if replaces { "REPLACE" } else { "" }, link.options);
    let name = target.to_string();
    let read_progress = async {
        let mut copied = Copied::default();
        let silent = |_| Error::new(Code::CONNECTION_LOST, format!("no word of the copy within {COPY_SILENCE:?}"));
        runtime::timeout(COPY_SILENCE, target.client.begin_query(&sql)).await.map_err(silent)??;
        while let Some(row) = runtime::timeout(COPY_SILENCE, target.client.next_row()).await.map_err(silent)?? {
            let mut cells = Reader(&row);
            let number = |_| str::from_utf8(cells.text_cell().ok()??).ok()?.parse().ok();
            let [rows, estimated_rows, tables, epoch] = std::array::from_fn(number).map(Option::unwrap_or_default);
            copied = Copied { rows, estimated_rows, tables, epoch: Epoch(epoch) };
            display.show(rows, estimated_rows);
        }
        Result::Ok(copied)
    };
    let (copied, time) = (read_progress.await, start.elapsed());
    let copied = copied.map_err(|error| {
        format!("{}\n{name} stays read-only. Remove the cause and run this command again", at(&target.login, error))
    })?;
    Ok((copied, time))
}

/// Returns a note if it fails.
async fn end_copy(arguments: &Arguments, target: &Site, source: &mut Site) -> Option<String> {
    let revoke = async {
        // The connection may have been idle for longer than the source allows, or be in the middle of an answer.
        source.reconnect().await?;
        arguments.account.end_copy(source, &target.ids).await
    };
    revoke.await.err().map(|error| format!("{UNREVOKED}: {error}"))
}

async fn report(arguments: &Arguments, target: &mut Site, source: &Site, outcome: Outcome) -> CliResult<()> {
    let Outcome { copied, saved, numbering, notes } = outcome;
    notes.iter().for_each(|note| tell(format_args!("note: {note}")));
    let is_read_only = target.writers().await? != Writers::All;
    let mut lines = Vec::new();
    if let Some(saved) = &saved {
        let count = counted(saved.transactions, "transaction");
        lines.push(format!("Saved {count} that never reached {source} in {}.", saved.file.display()));
    }
    lines.push(match copied {
        Some((it, time)) => {
            format!("Copied {} in {} in {time:.1?}.", counted(it.rows, "row"), counted(it.tables, "table"))
        }
        None => "There was nothing to copy.".into(),
    });
    lines.push(match numbering {
        Some(peers::Numbering { increment, offset }) => {
            format!(
                "{target} and {source} both take writes; {target} numbers rows from {offset} in steps of {increment}."
            )
        }
        None => format!("{target} is a {}replica of {source}.", if is_read_only { "read-only " } else { "" }),
    });
    let copied = copied.map(|(it, time)| {
        let epoch = (it.epoch != Epoch::NONE).then_some(it.epoch.0);
        json!({ "rows": it.rows, "tables": it.tables, "epoch": epoch, "seconds": time.as_secs_f64() })
    });
    let json = json!({
        "target": target.to_string(), "source": source.to_string(), "read_only": is_read_only,
        "copied": copied, "saved": saved, "auto_increment": numbering, "notes": notes,
    });
    progress::conclude(arguments.json, json, &lines.join("\n"))
}
