//! `epochline promote`: makes a replica the primary when its source is dead.

use std::time::Duration;

use serde_json::json;

use super::CliResult;
use super::password::PasswordSource;
use super::progress::{self, tell};
use super::remote::{self, Record};
use super::site::{self, Site, Writers, source_name, sources_in};
use crate::epoch::Epoch;
use crate::mysql::Channel;
use crate::runtime::{self, Backend, Instant, TcpStream};

/// A receiver may need a moment to notice that its source has died.
const NOTICE_TIME: Duration = Duration::from_secs(2);
const GREETING_TIME: Duration = Duration::from_secs(3);
const GREETING_LIMIT: usize = 1 << 12;
const POLL: Duration = Duration::from_millis(10);

#[derive(clap::Args)]
pub struct Arguments {
    /// The replica: mysql://user@host:port
    url: String,
    /// Go on although the source still seems alive, or the applier cannot apply all that was received
    #[arg(long)]
    force: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    passwords: PasswordSource,
}

pub fn main(arguments: Arguments) -> CliResult<()> {
    let logins = site::logins(&arguments.url, &arguments.passwords)?;
    runtime::block_on(Backend::Epoll, async {
        let mut replica = Site::connect(&logins, Duration::ZERO).await?;
        let last = promote(&mut replica, arguments.force).await?.unwrap_or_default();
        let (epoch, source_id) = (last.get("epoch").filter(|&epoch| epoch != 0), last.get::<u32>("server_id"));
        let (file, offset) = (last.get::<String>("log_name"), last.get::<u64>("end_pos"));
        let reached = match (source_id, epoch) {
            (Some(id), Some(epoch)) => format!("The last epoch it has of server {id} is {} ({epoch}).", Epoch(epoch)),
            (Some(id), None) => {
                format!("It has server {id} up to {:?}, {}.", last.text("log_name"), last.text("end_pos"))
            }
            (None, _) => "It has applied nothing from any source.".into(),
        };
        let json = json!({
            "primary": replica.to_string(), "source_server_id": source_id, "last_epoch": epoch,
            "source_file": file, "source_position": offset,
        });
        let next = "When the old primary returns, keep applications off it and run `epochline join --replace`.";
        progress::conclude(arguments.json, json, &format!("{replica} takes writes. {reached}\n{next}"))
    })?
}

/// Returns the old source's row in `mysql.ndb_apply_status`.
async fn promote(replica: &mut Site, force: bool) -> CliResult<Option<Record>> {
    replica.require_epochline()?;
    let mut status = replica.replica_status().await?;
    if status.is_some() {
        if !force {
            expect_dead_source(replica).await?;
        }
        status = Some(apply_received(replica, force).await?);
    } else if replica.is_on("epochline_copy_unfinished").await? {
        return Err(format!("{replica} holds only a part of a copy; finish its `epochline join` first").into());
    }
    replica.forget_source().await?;
    if replica.role().await? != "NONE" {
        replica.set_role("PRIMARY").await?;
    }
    replica.run("SET PERSIST epochline_switchover = ''").await?;
    replica.admit(Writers::All).await?;

    let (status, mut rows) = (status.unwrap_or_default(), replica.applied().await?);
    let applied = status.position("Relay_Source_Log_File", "Exec_Source_Log_Pos");
    rows.retain(|row| row.get("server_id").is_some_and(|id| !replica.ids.contains(&id)));
    rows.sort_by_key(|row| {
        (row.position("log_name", "end_pos") != applied, row.text("server_id") != status.text("Source_Server_Id"))
    });
    Ok(rows.into_iter().next())
}

async fn expect_dead_source(replica: &mut Site) -> CliResult<()> {
    let (start, advice) =
        (Instant::now(), "use `epochline switchover`, or --force if you know that it takes no writes");
    while let Some(status) = replica.replica_status().await?.filter(|it| it.text("Replica_IO_Running") == "Yes") {
        if start.elapsed() > NOTICE_TIME {
            let why = format!("{replica} is still connected to its source, {}", source_name(&status));
            return Err(format!("{why}; {advice}").into());
        }
        runtime::sleep(POLL).await;
    }
    // A receiver that was stopped, or cannot log in, says nothing about its source.
    for (host, port) in sources_in(&replica.replica_status().await?.unwrap_or_default()) {
        if greets(&host, port).await {
            let source = remote::address(&host, port);
            return Err(format!("the source of {replica}, {source}, still answers; {advice}").into());
        }
    }
    Ok(())
}

/// An open port is not enough, as it may be a proxy's. No password goes to an address that the operator did not name.
async fn greets(host: &str, port: u16) -> bool {
    let greeting = async {
        let Ok(stream) = TcpStream::connect(host, port).await else { return false };
        Channel::new(stream, GREETING_LIMIT).receive().await.is_ok()
    };
    runtime::timeout(GREETING_TIME, greeting).await.unwrap_or(false)
}

/// Returns the replica's status at the end.
async fn apply_received(replica: &mut Site, force: bool) -> CliResult<Record> {
    tell(format_args!("Applying what {replica} has received"));
    replica.run("STOP REPLICA IO_THREAD").await?;
    replica.run("START REPLICA SQL_THREAD").await?;
    loop {
        let status = replica.replica_status().await?.unwrap_or_default();
        let received = status.position("Source_Log_File", "Read_Source_Log_Pos");
        if status.position("Relay_Source_Log_File", "Exec_Source_Log_Pos") == received {
            return Ok(status);
        }
        if status.text("Replica_SQL_Running") != "Yes" {
            let why = format!("{replica} cannot apply all that it has received: {:?}", status.text("Last_SQL_Error"));
            if !force {
                return Err(
                    format!("{why}; remove the cause and run this again, or give up the rest with --force").into()
                );
            }
            tell(format_args!("note: {why}"));
            return Ok(status);
        }
        runtime::sleep(POLL).await;
    }
}
