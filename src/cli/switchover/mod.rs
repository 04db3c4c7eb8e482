//! `epochline switchover`: moves the writes from a live primary to its replica.
//!
//! Whatever may be slow or fail is tried while the old primary still writes. The one step that decides is
//! opening the new primary; a failure before it puts everything back. How things stood is noted on the old
//! primary, so a run that was killed can be finished or undone by the next.

mod connection;
mod drift;

use std::pin::{Pin, pin};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use self::connection::Connection;
use super::CliResult;
use super::link::{Account, Link};
use super::password::PasswordSource;
use super::progress::{self, tell};
use super::site::{self, Mark, Site, Writers, source_name};
use crate::mysql::quote_string;
use crate::runtime::{self, Backend, Instant};

/// Writes are stopped once the replica catches up within this time, or has had its rounds to.
const CLOSE_ENOUGH: Duration = Duration::from_millis(100);
const APPROACH_ROUNDS: usize = 10;

#[derive(clap::Args)]
pub struct Arguments {
    /// The primary: mysql://user@host:port, or several of its nodes with commas between
    #[arg(long, value_name = "URL")]
    from: String,
    /// Its replica, which becomes the primary
    #[arg(long, value_name = "URL")]
    to: String,
    /// Give up when a step, such as catching up, takes longer than this
    #[arg(long, value_name = "SECONDS", default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    timeout: u64,
    /// Go on although filters keep tables from the replica
    #[arg(long)]
    force: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    account: Account,
    #[command(flatten)]
    passwords: PasswordSource,
}

/// How things stood. The pairs are for the old primary and the new.
#[derive(Serialize, Deserialize)]
struct Before {
    new_ids: Vec<u32>,
    /// Each followed the other.
    is_pair: bool,
    writers: [Writers; 2],
    roles: [String; 2],
    /// The new primary was opened by the switchover, and not by a promotion.
    #[serde(default)]
    is_opened: bool,
}

struct Switchover<'a> {
    old: Site,
    new: Site,
    connections: [Connection; 2],
    timeout: Duration,
    interrupt: Pin<&'a mut dyn Future<Output = ()>>,
}

pub fn main(arguments: Arguments) -> CliResult<()> {
    arguments.account.check()?;
    let [old, new] = [&arguments.from, &arguments.to].map(|urls| site::logins(urls, &arguments.passwords));
    let (old, new, timeout) = (old?, new?, Duration::from_secs(arguments.timeout));
    runtime::block_on(Backend::Epoll, async {
        let (mut old, mut new) =
            (Site::connect(&old, Duration::ZERO).await?, Site::connect(&new, Duration::ZERO).await?);
        (old.timeout, new.timeout) = (timeout, timeout);
        let mut notes = Vec::from_iter(filters(&mut old, &mut new).await?);
        let objection = notes.first().filter(|_| !arguments.force);
        let connections = [Connection::prepare(&mut old).await?, Connection::prepare(&mut new).await?];
        let mut switchover = Switchover { old, new, connections, timeout, interrupt: pin!(runtime::termination()?) };
        let done = switchover.run(&arguments.account, objection).await?;
        let Switchover { mut old, mut new, .. } = switchover;
        notes.extend(drift::notes(&mut old, &mut new).await);
        notes.iter().for_each(|note| tell(format_args!("note: {note}")));

        let (pause_ms, last_epoch) = done.map(|(pause, mark)| (pause.as_millis() as u64, mark.epoch.0)).unzip();
        let follows = if old.is_epochline() { "its read-only replica" } else { "read-only" };
        let pause = pause_ms.map_or("That was so already.".into(), |ms| format!("Writes paused for {ms} ms."));
        let json = json!({
            "primary": new.to_string(), "replica": old.to_string(), "pause_ms": pause_ms, "last_epoch": last_epoch,
            "notes": notes,
        });
        progress::conclude(arguments.json, json, &format!("{new} is the primary, and {old} is {follows}. {pause}"))
    })?
}

/// A note on a replica that does not get all tables.
async fn filters(primary: &mut Site, replica: &mut Site) -> CliResult<Option<String>> {
    let status = replica.replica_status().await?.unwrap_or_default();
    let kinds = ["Do_DB", "Ignore_DB", "Do_Table", "Ignore_Table", "Wild_Do_Table", "Wild_Ignore_Table"];
    let has_any = kinds.iter().any(|kind| !status.text(&format!("Replicate_{kind}")).is_empty());
    if has_any {
        return Ok(Some(format!("{replica} has replication filters, and lacks the tables that they leave out")));
    }
    let is_8_0 = primary.client.server_version().starts_with("8.0.");
    let log = primary.record(if is_8_0 { "SHOW MASTER STATUS" } else { "SHOW BINARY LOG STATUS" }).await?;
    let has_any = log.is_some_and(|log| ["Binlog_Do_DB", "Binlog_Ignore_DB"].iter().any(|it| !log.text(it).is_empty()));
    Ok(has_any.then(|| format!("{primary} has binlog filters, and {replica} lacks the changes that they leave out")))
}

impl Switchover<'_> {
    /// Returns the pause and the old primary's last mark, unless the writes had moved before.
    async fn run(&mut self, account: &Account, objection: Option<&String>) -> CliResult<Option<(Duration, Mark)>> {
        let Some(mut before) = self.begin(objection).await? else { return Ok(None) };
        let mut moved = None;
        // In a pair both may write from the start, and doing it all again does no harm.
        if before.is_pair || self.new.writers().await? != Writers::All {
            let (stopped_at, last, new_end) = match self.hand_over(account, &before).await {
                Ok(handed_over) => handed_over,
                Err(error) => return Err(self.undo(&before, error.to_string()).await.into()),
            };
            if let Err(error) = self.new.admit(Writers::All).await {
                return Err(self.undo_if_unused(&before, &new_end, error.to_string()).await.into());
            }
            moved = Some((stopped_at.elapsed(), last));
        }
        let tidied = async {
            if !before.is_pair {
                before.is_opened = true;
                self.note(&serde_json::to_string(&before)?).await?;
                self.new.forget_source().await?;
            }
            self.note("").await
        };
        let tidied = tidied.await;
        tidied.map_err(|error| format!("{} takes writes, but: {error}; run this again to finish", self.new))?;
        Ok(moved)
    }

    async fn note(&mut self, text: &str) -> CliResult<()> {
        if self.old.is_epochline() {
            self.old.run(&format!("SET PERSIST epochline_switchover = {}", quote_string(text))).await?;
        }
        Ok(())
    }

    /// Fails if the servers have moved on since the note was made, as by a promotion.
    async fn resume(&mut self, before: Before) -> CliResult<Before> {
        let (old, new) = (&mut self.old, &mut self.new);
        let is_following = new.follows(old).await?;
        let is_current = if !before.is_pair && new.writers().await? == Writers::All {
            (is_following || before.is_opened) && old.writers().await? != Writers::All && old.follows(new).await?
        } else {
            is_following
        };
        let stale = format!(
            "{new} has moved on since a switchover from {old} broke off, so each may hold writes that the other lacks. \
             Keep applications off {old}, and make it a replica of {new} with `epochline join --replace`"
        );
        is_current.then_some(before).ok_or_else(|| stale.into())
    }

    /// `None` if there is nothing to do. An objection stops only a switchover that has not begun.
    async fn begin(&mut self, objection: Option<&String>) -> CliResult<Option<Before>> {
        let (old, new) = (&mut self.old, &mut self.new);
        new.require_epochline()?;
        if old.uuid == new.uuid {
            return Err(format!("{old} and {new} are the same server").into());
        }
        let (mut upstream, mut roles) = (None, [String::new(), new.role().await?]);
        if old.is_epochline() {
            let noted: String = old.value("SELECT @@epochline_switchover").await?.unwrap_or_default();
            match serde_json::from_str::<Before>(&noted) {
                Ok(before) if before.new_ids.contains(&new.server_id) => return self.resume(before).await.map(Some),
                Ok(before) => {
                    let other = before.new_ids;
                    return Err(
                        format!("{old} is in a switchover to the server ids {other:?}; finish that first").into()
                    );
                }
                Err(_) => (upstream, roles[0]) = (old.replica_status().await?, old.role().await?),
            }
            new.mark().await?;
        }
        if let Some(upstream) = upstream.as_ref().filter(|upstream| !new.is_source_in(upstream)) {
            return Err(format!("{old} is no primary: it follows {}", source_name(upstream)).into());
        }
        let (is_pair, is_following) = (upstream.is_some(), new.follows(old).await?);
        let writers = [old.writers().await?, new.writers().await?];
        let has_moved = writers[0] != Writers::All && writers[1] == Writers::All;
        if has_moved && (is_pair || (!old.is_epochline() && new.replica_status().await?.is_none())) {
            return Ok(None);
        } else if !is_following {
            return Err(format!("{new} is no replica of {old}; make it one with `epochline join`").into());
        } else if let Some(objection) = objection {
            return Err(format!("{objection}; to move the writes all the same, use --force").into());
        }
        if !is_pair {
            new.admit(Writers::None).await?;
        }
        let before = Before { new_ids: new.ids.clone(), is_pair, writers, roles, is_opened: false };
        self.note(&serde_json::to_string(&before)?).await?;
        Ok(Some(before))
    }

    /// One catches up with the other, and in a pair that one with it in turn. Returns the marks of both.
    async fn exchange(&mut self, is_pair: bool) -> CliResult<[Option<Mark>; 2]> {
        let (old, new, timeout) = (&mut self.old, &mut self.new, self.timeout);
        let late = format!("{new} did not catch up within {timeout:?}; see `epochline status`, or raise --timeout");
        let both =
            async { Ok([Some(new.catch_up(old).await?), if is_pair { Some(old.catch_up(new).await?) } else { None }]) };
        // Only these waits may be cut short: a statement that changes something could arrive after its undoing.
        tokio::select! {
            biased;
            () = &mut self.interrupt => Err("interrupted".into()),
            marks = runtime::timeout(timeout, both) => marks.map_err(|_| late)?,
        }
    }

    /// Shows that the old primary can reach the new.
    async fn try_return_channel(&mut self, account: &Account) -> CliResult<Link> {
        let (old, new) = (&mut self.old, &mut self.new);
        let link = account.link_for(new, old).await?;
        old.forget_source().await?;
        link.point(old, &new.mark().await?.position).await?;
        old.run("START REPLICA IO_THREAD").await?;
        old.await_link().await?;
        old.run("STOP REPLICA").await?;
        Ok(link)
    }

    /// All but opening the new primary. Returns when writes stopped, and the ends of both binlogs.
    async fn hand_over(&mut self, account: &Account, before: &Before) -> CliResult<(Instant, Mark, Option<Mark>)> {
        let is_epochline = self.old.is_epochline();
        tell(format_args!("Letting {} catch up", self.new));
        self.new.run("START REPLICA").await?;
        let link = if is_epochline && !before.is_pair { Some(self.try_return_channel(account).await?) } else { None };
        if before.is_pair {
            self.old.run("START REPLICA").await?;
        }
        for _ in 0..APPROACH_ROUNDS {
            let start = Instant::now();
            self.exchange(before.is_pair).await?;
            if start.elapsed() < CLOSE_ENOUGH {
                break;
            }
        }

        tell(format_args!("Stopping writes on {}", self.old));
        let stopped_at = Instant::now();
        self.old.admit(Writers::None).await?;
        if before.is_pair {
            self.new.admit(Writers::None).await?;
        }
        let mut marks = self.exchange(before.is_pair).await?;
        // Settling a conflict makes changes that must go round too, before the roles may be swapped.
        while before.is_pair && std::mem::replace(&mut marks, self.exchange(true).await?) != marks {
            if stopped_at.elapsed() > self.timeout {
                return Err("the pair does not come to rest".into());
            }
        }
        let [last, _] = marks;
        let (old, new, last) = (&mut self.old, &mut self.new, last.expect("the old primary has a mark"));
        if !is_epochline {
            return Ok((stopped_at, last, None));
        }
        let new_end = new.mark().await?;
        if let Some(link) = link {
            link.point(old, &new_end.position).await?;
        }
        old.set_role(&before.roles[1]).await?;
        new.set_role(&before.roles[0]).await?;
        old.run("START REPLICA").await?;
        if before.is_pair {
            new.run("START REPLICA").await?;
        }
        Ok((stopped_at, last, Some(new_end)))
    }

    /// Opening the new primary has failed, but may have taken effect. Two primaries are worse than none.
    async fn undo_if_unused(&mut self, before: &Before, new_end: &Option<Mark>, error: String) -> String {
        let new = &mut self.new;
        let is_unused = async {
            self.connections[1].replace(new).await?;
            new.admit(Writers::None).await?;
            CliResult::Ok(new_end.is_some() && Some(new.mark().await?) == *new_end)
        };
        if is_unused.await.unwrap_or(false) {
            return self.undo(before, error).await;
        }
        let (old, new) = (&self.old, &self.new);
        format!(
            "{error}\n{new} may have taken writes, so {old} stays read-only. Run this again, or if {new} is dead, promote {old}"
        )
    }

    /// Returns the error with a word on how things stand. The old primary comes first, as the new may be dead.
    async fn undo(&mut self, before: &Before, error: String) -> String {
        let old_undone = async {
            self.connections[0].replace(&mut self.old).await?;
            if self.old.is_epochline() {
                self.old.set_role(&before.roles[0]).await?;
                if before.is_pair { self.old.run("START REPLICA").await } else { self.old.forget_source().await }?;
            }
            self.old.admit(before.writers[0]).await?;
            self.note("").await
        };
        if let Err(failure) = old_undone.await {
            let (old, new) = (&self.old, &self.new);
            return format!(
                "{error}\nUndoing failed too: {failure}. Run this again, or if {old} is dead, promote {new}"
            );
        }
        let outcome = format!("{error}\nThe switchover was undone: {} is still the primary", self.old);
        tell(format_args!("{} is as it was; putting {} back", self.old, self.new));
        let (new, timeout) = (&mut self.new, self.timeout);
        let new_undone = async {
            self.connections[1].replace(new).await?;
            new.set_role(&before.roles[1]).await?;
            new.run("START REPLICA").await?;
            CliResult::Ok(new.admit(before.writers[1]).await?)
        };
        match runtime::timeout(timeout, new_undone).await {
            Ok(Ok(())) => outcome,
            _ => format!("{outcome}. Check {new} with `epochline status`"),
        }
    }
}
