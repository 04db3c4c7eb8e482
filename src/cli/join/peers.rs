//! `--both-ways`: the return channel of a pair, or a place in a circle, and what writers must agree on.
//!
//! A `circle` here is the source, then its source, and so on. Its last cluster follows the source, until the
//! target steps in between them.

use std::time::Duration;

use super::checks;
use crate::cli::CliResult;
use crate::cli::link::Account;
use crate::cli::password::PasswordSource;
use crate::cli::progress::tell;
use crate::cli::remote::address;
use crate::cli::site::{Site, sources_in};
use crate::epoch::Epoch;
use crate::mysql::ConnectOptions;
use crate::runtime;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Numbering {
    pub increment: u64,
    pub offset: u64,
}

/// Adds the source's sources to `circle`, logging in as at the source. Returns whether they lead to the target.
pub async fn walk_upstream(circle: &mut Vec<Site>, target: &Site, passwords: &PasswordSource) -> CliResult<bool> {
    loop {
        let last = circle.len() - 1;
        let status = circle[last].replica_status().await?;
        let source = &circle[0];
        let status = match status {
            Some(status) if target.is_source_in(&status) => return Ok(true),
            Some(status) if source.is_source_in(&status) => return Ok(false),
            None if last == 0 => return Ok(false),
            Some(status) if !circle.iter().any(|member| member.is_source_in(&status)) => status,
            _ => return Err(format!("{source} is a replica and in no circle; name a cluster that writes").into()),
        };
        let login = |(host, port): (String, u16)| {
            let password = passwords.own_password(&address(&host, port))?.unwrap_or(source.login.password.clone());
            CliResult::Ok(ConnectOptions { host, port, password, ..source.login.clone() })
        };
        let logins: Vec<_> = sources_in(&status).into_iter().map(login).collect::<CliResult<_>>()?;
        let member = Site::connect(&logins, Duration::ZERO).await;
        let member = member.map_err(|error| format!("cannot reach the source of {}: {error}", circle[last]))?;
        member.require_epochline()?;
        if member.uuid == target.uuid {
            return Ok(true);
        } else if member.uuid == source.uuid {
            return Ok(false);
        } else if circle.iter().any(|known| known.uuid == member.uuid) {
            return Err(format!("{source} follows a circle but is no part of it; name a cluster that writes").into());
        }
        checks::distinct_ids(target, &member)?;
        circle.push(member);
    }
}

async fn numbering(site: &mut Site) -> CliResult<Numbering> {
    let row = site.query("SELECT @@GLOBAL.auto_increment_increment, @@GLOBAL.auto_increment_offset").await?;
    Ok(Numbering { increment: row.first(0).unwrap_or(1), offset: row.first(1).unwrap_or(1) })
}

/// The numbering of each member, then of the newcomer. Members that had numbers of their own keep a part of
/// just those, so it does not matter in which order they change over.
fn deal(members: &[Numbering], newcomer: Numbering) -> Vec<Numbering> {
    let mut increment = members.iter().map(|it| it.increment).max().unwrap_or(1);
    let mut offsets: Vec<_> = members.iter().map(|it| it.offset).collect();
    let is_apart = |(at, it): (usize, &Numbering)| {
        it.offset <= it.increment && increment.is_multiple_of(it.increment) && !offsets[..at].contains(&it.offset)
    };
    if !members.iter().enumerate().all(is_apart) {
        (increment, offsets) = (members.len() as u64 + 1, (1..=members.len() as u64).collect());
    } else if increment == members.len() as u64 {
        increment *= 2;
    }
    let wished = (newcomer.increment == increment).then_some(newcomer.offset);
    offsets.extend(wished.into_iter().chain(1..).find(|offset| *offset <= increment && !offsets.contains(offset)));
    offsets.into_iter().map(|offset| Numbering { increment, offset }).collect()
}

/// Gives every writer auto-increment values of its own, and returns the target's.
pub async fn share_numbers(target: &mut Site, circle: &mut [Site]) -> CliResult<Numbering> {
    let mut present = Vec::new();
    for member in circle.iter_mut() {
        present.push(numbering(member).await?);
    }
    let dealt = deal(&present, numbering(target).await?);
    for (site, Numbering { increment, offset }) in circle.iter_mut().chain([target]).zip(&dealt) {
        site.run(&format!("SET PERSIST auto_increment_increment = {increment}, auto_increment_offset = {offset}"))
            .await?;
    }
    Ok(dealt[present.len()])
}

/// Under NDB$EPOCH2 an applier without a role stops.
pub async fn give_roles(target: &mut Site, source: &mut Site, both_ways: bool) -> CliResult<()> {
    if !source.is_epochline() {
        return Ok(());
    }
    if source.is_on("ndb_log_transaction_id").await? {
        target.run("SET PERSIST ndb_log_transaction_id = ON").await?;
    }
    let rules = source.records("SELECT conflict_fn FROM mysql.ndb_replication").await?;
    let has_rule = rules.iter().any(|rule| rule.text("conflict_fn").to_ascii_uppercase().contains("EPOCH2"));
    let role = match (source.role().await?.as_str(), both_ways) {
        ("NONE", _) if !has_rule => return Ok(()),
        (_, false) if target.role().await? == "SECONDARY" => return Ok(()),
        (_, false) => "PASS",
        ("SECONDARY", true) => "PRIMARY",
        (_, true) => {
            source.set_role("PRIMARY").await?;
            "SECONDARY"
        }
    };
    Ok(target.set_role(role).await?)
}

/// The target is read-only and has caught up, so its binlog holds nothing that the source lacks.
pub async fn connect_back(account: &Account, target: &mut Site, circle: &mut [Site]) -> CliResult<()> {
    let (source, others) = circle.split_first_mut().expect("it has the source");
    let Some(successor) = others.last_mut() else {
        tell(format_args!("Making {source} follow {target}"));
        let link = account.link_for(target, source).await?;
        source.forget_source().await?;
        link.point(source, &target.mark().await?.position).await?;
        source.run("START REPLICA").await?;
        return source.await_link().await;
    };
    tell(format_args!("Making {successor} follow {target} in place of {source}"));
    let stepped_in = step_in(account, target, source, successor).await;
    // Whichever source it has now, the circle must not stay open.
    let started = successor.run("START REPLICA").await.and(target.run("START REPLICA").await);
    stepped_in.and(started.map_err(Into::into))?;
    successor.await_link().await
}

/// Stops both replicas of the source after the same epoch, which gives the place in the target's binlog.
async fn step_in(account: &Account, target: &mut Site, source: &mut Site, successor: &mut Site) -> CliResult<()> {
    let link = account.link_for(target, successor).await?;
    target.run("STOP REPLICA").await?;
    successor.run("START REPLICA").await?;
    successor.catch_up(source).await?;
    successor.run("STOP REPLICA").await?;
    let last_epoch = async |site: &mut Site| {
        CliResult::Ok(Epoch(site.applied_of(&source.ids).await?.and_then(|row| row.get("epoch")).unwrap_or(0)))
    };
    let epoch = last_epoch(successor).await?;
    if last_epoch(target).await? < epoch {
        target.run(&format!("START REPLICA UNTIL SOURCE_EPOCH = {}", epoch.0)).await?;
        while target.replica_status().await?.is_some_and(|status| status.text("Replica_SQL_Running") == "Yes") {
            target.await_link().await?;
            runtime::sleep(Duration::from_millis(5)).await;
        }
    }
    let reached = last_epoch(target).await?;
    if reached != epoch {
        return Err(format!("{target} stopped at epoch {reached} and {successor} at {epoch}; run this again").into());
    }
    let (start, knows_the_id) = (target.mark().await?.position, successor.applied_of(&target.ids).await?.is_some());
    link.point(successor, &start).await?;
    if knows_the_id {
        // It would hold the target to the history that this id had before.
        successor.run("RESET REPLICA").await?;
        link.point(successor, &start).await?;
    }
    Ok(())
}

/// Waits until all that any cluster has committed so far has reached the target.
pub async fn go_round(target: &mut Site, circle: &mut [Site]) -> CliResult<()> {
    let mut downstream: Vec<_> = circle.iter_mut().rev().collect();
    let mut upstream = downstream.remove(0);
    for site in downstream {
        site.catch_up(upstream).await?;
        upstream = site;
    }
    if target.follows(upstream).await? {
        target.catch_up(upstream).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dealt(members: &[(u64, u64)], newcomer: (u64, u64)) -> Vec<(u64, u64)> {
        let numbering = |&(increment, offset): &(u64, u64)| Numbering { increment, offset };
        let members: Vec<_> = members.iter().map(numbering).collect();
        deal(&members, numbering(&newcomer)).iter().map(|it| (it.increment, it.offset)).collect()
    }

    #[test]
    fn members_keep_their_offsets_and_a_second_run_changes_nothing() {
        assert_eq!(dealt(&[(1, 1)], (1, 1)), [(2, 1), (2, 2)]);
        assert_eq!(dealt(&[(2, 2), (2, 1)], (1, 1)), [(4, 2), (4, 1), (4, 3)]);
        assert_eq!(dealt(&[(4, 2), (2, 1)], (1, 1)), [(4, 2), (4, 1), (4, 3)]);
        assert_eq!(dealt(&[(4, 2), (4, 1)], (4, 4)), [(4, 2), (4, 1), (4, 4)]);
        assert_eq!(dealt(&[(10, 5)], (10, 5)), [(10, 5), (10, 1)]);
        assert_eq!(dealt(&[(1, 1), (1, 1)], (1, 1)), [(3, 1), (3, 2), (3, 3)]);
    }
}
