//! The report as plain text, and the phrases that the live view shares with it.

use indicatif::{HumanBytes, HumanCount};

use super::model::{Channel, Facts, Problem, Receiver, Server};
use super::topology::{self, Branch, End};
use crate::epoch::Epoch;
use crate::inert;

pub fn page(servers: &[Server]) -> String {
    let mut lines = Vec::new();
    if servers.iter().any(|server| server.channel().is_some()) {
        for branch in topology::branches(servers) {
            let link = branch.channel.map(|channel| format!("  {}", link(channel))).unwrap_or_default();
            lines.push(format!("{}{}  {}{link}", branch.stem, branch.name, role(&branch)));
        }
        lines.push(String::new());
    }
    for server in servers {
        lines.push(server.address.clone());
        let rows = server.facts.iter().flat_map(details).chain(server.problems.iter().flat_map(problem));
        lines.extend(rows.map(|(label, text)| format!("  {label:<10} {text}")));
        lines.push(String::new());
    }
    lines.push(summary(servers));
    lines.iter().map(|line| inert::text(line)).collect::<Vec<_>>().join("\n")
}

pub fn summary(servers: &[Server]) -> String {
    match servers.iter().map(|server| server.problems.len()).sum() {
        0 => "No problems.".into(),
        1 => "1 problem.".into(),
        count => format!("{count} problems."),
    }
}

pub fn problem(problem: &Problem) -> [(&'static str, String); 3] {
    [("PROBLEM", problem.what.into()), ("  cause", problem.cause.clone()), ("  next", problem.next_step.into())]
}

pub fn role(branch: &Branch) -> String {
    match branch.end {
        End::Server(Server { facts: Some(facts), .. }) => format!("(id {}, {})", facts.server_id, access(facts)),
        End::Server(_) => "(no answer)".into(),
        End::Outside => "(not asked)".into(),
        End::Start => "(back to the start)".into(),
    }
}

fn access(facts: &Facts) -> &'static str {
    if facts.read_only { "read-only" } else { "writable" }
}

pub fn link(channel: &Channel) -> String {
    let state = match (channel.receiver, channel.applier_running) {
        (Receiver::Stopped, false) => "STOPPED",
        (_, false) => "APPLIER STOPPED",
        (Receiver::Stopped, true) => "RECEIVER STOPPED",
        (Receiver::Connecting, true) => "LINK DOWN",
        (Receiver::Silent, true) => "LINK SILENT",
        (Receiver::Streaming, true) => "streaming",
    };
    format!("{state}, lag {}", span(channel.lag_ms))
}

pub fn span(ms: Option<u64>) -> String {
    match ms {
        None => "unknown".into(),
        Some(ms @ ..1000) => format!("{ms} ms"),
        Some(ms @ ..120_000) => format!("{:.1} s", ms as f64 / 1000.0),
        Some(ms @ ..7_200_000) => format!("{} min", ms / 60_000),
        Some(ms @ ..172_800_000) => format!("{} h", ms / 3_600_000),
        Some(ms) => format!("{} days", ms / 86_400_000),
    }
}

pub fn epoch(number: Option<u64>) -> String {
    number.filter(|&number| number != 0).map_or("none".into(), |number| Epoch(number).to_string())
}

fn details(facts: &Facts) -> Vec<(&'static str, String)> {
    let Facts { version, server_id, connections, .. } = facts;
    let (access, uptime) = (access(facts), span(Some(facts.uptime_s.saturating_mul(1000))));
    let mut rows =
        vec![("server", format!("id {server_id}, {access}, {version}, up {uptime}, connections {connections}"))];
    for node in &facts.nodes {
        let id = node.server_id.map(|id| format!(", server id {id}")).unwrap_or_default();
        rows.push(("node", format!("{} at {}: {}, {}{id}", node.node_id, node.address, node.role, node.state)));
    }
    if facts.open_epoch.is_some() {
        rows.push(("epochs", format!("open {}, last logged {}", epoch(facts.open_epoch), epoch(facts.logged_epoch))));
    }
    if let (Some(bytes), Some(logged), Some(replicas)) = (facts.binlog_bytes, facts.rows_logged, facts.replicas) {
        rows.push((
            "binlog",
            format!("{}, rows logged {}, replicas {replicas}", HumanBytes(bytes), HumanCount(logged)),
        ));
    }
    if let Some((epochs, bytes)) = facts.buffered_epochs.zip(facts.buffered_bytes) {
        let [used, limit] = [bytes.used, bytes.limit].map(HumanBytes);
        rows.push(("buffers", format!("{} of {} epochs, {used} of {limit}", epochs.used, epochs.limit)));
    }
    rows.extend(
        facts.memory_bytes.map(|it| ("memory", format!("{} of {}", HumanBytes(it.used), HumanBytes(it.limit)))),
    );
    if let Some(channel) = &facts.channel {
        let Channel { source, source_server_id, received_position, applied_position, .. } = channel;
        let (epoch, relay) = (epoch(channel.applied_epoch), HumanBytes(channel.relay_bytes));
        rows.push(("channel", format!("from {source} (id {source_server_id}): {}", link(channel))));
        rows.extend(channel.sources.contains(',').then(|| ("  sources", channel.sources.clone())));
        rows.push(("  received", format!("{received_position}, relay log {relay}")));
        rows.push(("  applied", format!("{applied_position}, epoch {epoch}")));
    }
    if let Some(conflicts) = &facts.conflicts {
        let functions: String = conflicts.by_function.iter().map(|(name, count)| format!(", {name} {count}")).collect();
        let [recorded, tombstones] = [conflicts.recorded, conflicts.tombstones].map(HumanCount);
        rows.push(("conflicts", format!("recorded {recorded}{functions}, tombstones {tombstones}")));
    }
    rows
}
