//! All that `join` refuses, asked before it changes anything.

use super::Arguments;
use crate::backup::MYSQL_SYSTEM_DATABASES;
use crate::cli::CliResult;
use crate::cli::site::{Site, Writers, source_name};

fn clash(id: u32, target: &Site, other: impl std::fmt::Display) -> CliResult<()> {
    Err(format!("server id {id} is that of both {target} and {other}; restart {target} with another --server-id")
        .into())
}

pub fn distinct_ids(target: &Site, other: &Site) -> CliResult<()> {
    if target.uuid == other.uuid {
        return Err(format!("{target} and {other} are the same server").into());
    }
    target.ids.iter().find(|id| other.ids.contains(id)).map_or(Ok(()), |&id| clash(id, target, other))
}

/// Whether the two servers can replicate at all.
pub async fn servers(arguments: &Arguments, target: &mut Site, source: &mut Site) -> CliResult<()> {
    target.require_epochline()?;
    distinct_ids(target, source)?;
    source.mark().await?;
    if source.is_epochline() && source.is_on("epochline_copy_unfinished").await? {
        return Err(format!("{source} holds only a part of a copy; finish its own join first").into());
    }
    let format: Option<String> = source.value("SELECT @@GLOBAL.binlog_format").await?;
    if format.as_deref() != Some("ROW") {
        return Err(format!("{source} must have binlog_format=ROW").into());
    }
    if arguments.both_ways {
        source.require_epochline().map_err(|error| format!("--both-ways needs Epochline at both ends; {error}"))?;
        target.mark().await?;
    }
    for replica in source.records("SHOW REPLICAS").await? {
        // Each of a cluster's nodes has a UUID of its own, so one of another node's id may be the target itself.
        if replica.get("Server_Id") == Some(target.server_id) && replica.text("Replica_UUID") != target.uuid {
            return clash(target.server_id, target, format_args!("a replica of {source}"));
        }
    }
    Ok(())
}

/// A member of a circle that was told to drop a former member's changes would drop the target's.
pub async fn is_heard(target: &Site, circle: &mut [Site]) -> CliResult<()> {
    for member in circle {
        let status = member.replica_status().await?.unwrap_or_default();
        let mut ignored = status.text("Replicate_Ignore_Server_Ids").split(", ").filter_map(|id| id.parse().ok());
        if let Some(id) = ignored.find(|id| target.ids.contains(id)) {
            let why = format!("{member} has server id {id} in its IGNORE_SERVER_IDS");
            return Err(format!("{why}; restart {target} with another --server-id").into());
        }
    }
    Ok(())
}

pub async fn holds_tables(site: &mut Site) -> CliResult<bool> {
    let tables = format!(
        "SELECT COUNT(*) FROM information_schema.tables WHERE table_schema NOT IN ({MYSQL_SYSTEM_DATABASES}, 'epochline')"
    );
    Ok(site.value::<u64>(&tables).await? != Some(0))
}

/// Returns whether the target has its copy already. `leads_to_target` says that the last of `circle` follows it.
pub async fn state(
    arguments: &Arguments,
    target: &mut Site,
    circle: &mut [Site],
    leads_to_target: bool,
) -> CliResult<bool> {
    let (status, is_pair) = (target.replica_status().await?, circle.len() == 1);
    let follows = |member: &Site| status.as_ref().is_some_and(|status| member.is_source_in(status));
    // Others may have joined the circle between the two since.
    let is_in_place = leads_to_target && target.writers().await? == Writers::All;
    let is_joined = !arguments.replace && (follows(&circle[0]) || (is_in_place && status.is_some()));
    let last = circle[circle.len() - 1].to_string();
    let source = &mut circle[0];
    if is_joined {
        if arguments.both_ways && !leads_to_target && target.writers().await? != Writers::None {
            let why = format!("{target} follows {source} but is not read-only, so it may hold writes of its own");
            return Err(format!("{why}; add --replace, which saves them").into());
        }
        return Ok(true);
    }

    if !arguments.replace {
        const REMEDY: &str = "join an empty cluster, or add --replace, which first saves what the source lacks";
        if let Some(status) = status {
            return Err(format!("{target} follows {}; {REMEDY}", source_name(&status)).into());
        }
        if holds_tables(target).await? && !target.is_on("epochline_copy_unfinished").await? {
            return Err(format!("{target} is not empty: it holds data; {REMEDY}").into());
        }
    }
    if leads_to_target && !is_pair {
        return Err(
            format!("{last} still follows {target}; close the circle without {target} before it joins anew").into()
        );
    }
    let Some(upstream) = source.replica_status().await? else { return Ok(false) };
    if target.is_source_in(&upstream) {
        // In a pair that is how it should be. Otherwise the two URLs may have been mixed up.
        if !arguments.both_ways || source.writers().await? != Writers::All {
            return Err(format!("{source} is a replica of {target}; `epochline promote` it first").into());
        }
    } else if let Some(id) = upstream.get("Source_Server_Id").filter(|id| target.ids.contains(id)) {
        clash(id, target, source_name(&upstream))?;
    } else if !arguments.replace && !arguments.both_ways && source.is_epochline() {
        // Changes under its own id would be dropped without a word.
        if let Some(id) = source.applied_of(&target.ids).await?.and_then(|row| row.get("server_id")) {
            clash(id, target, format_args!("a server whose changes reach {source}"))?;
        }
    }
    Ok(false)
}

/// A note on what a MySQL source has that Epochline lacks.
pub async fn left_behind(source: &mut Site) -> CliResult<Option<String>> {
    if source.is_epochline() {
        return Ok(None);
    }
    let mut kinds = Vec::new();
    for (view, column) in [("views", "table"), ("triggers", "trigger"), ("routines", "routine"), ("events", "event")] {
        let sql = format!(
            "SELECT COUNT(*) FROM information_schema.{view} WHERE {column}_schema NOT IN ({MYSQL_SYSTEM_DATABASES})"
        );
        kinds.extend(
            source.value::<u64>(&sql).await?.filter(|&count| count > 0).map(|count| format!("{view} ({count})")),
        );
    }
    Ok((!kinds.is_empty())
        .then(|| format!("Epochline has no {}, so those of {source} are not copied", kinds.join(", "))))
}
