//! What one look at a server finds. The names are those of `--json`, so they must stay.

use std::collections::BTreeMap;

use serde::Serialize;

#[derive(Serialize)]
pub struct Report<'a> {
    time: String,
    healthy: bool,
    servers: &'a [Server],
}

impl<'a> Report<'a> {
    pub fn new(servers: &'a [Server]) -> Self {
        let healthy = servers.iter().all(|server| server.problems.is_empty());
        Self { time: format!("{:.3}", jiff::Timestamp::now()), healthy, servers }
    }
}

#[derive(Clone, Default, Serialize)]
pub struct Server {
    pub address: String,
    pub reachable: bool,
    /// `None` if it could not be asked; the first problem says why.
    #[serde(flatten)]
    pub facts: Option<Facts>,
    pub problems: Vec<Problem>,
}

impl Server {
    pub fn channel(&self) -> Option<&Channel> {
        self.facts.as_ref()?.channel.as_ref()
    }
}

/// What a MySQL server, or one without a binlog, cannot tell is `None`.
#[derive(Clone, Default, Serialize)]
pub struct Facts {
    pub version: String,
    pub server_id: u32,
    pub server_uuid: String,
    pub read_only: bool,
    pub uptime_s: u64,
    pub connections: u64,
    pub statements: u64,
    pub open_epoch: Option<u64>,
    pub logged_epoch: Option<u64>,
    pub rows_logged: Option<u64>,
    pub binlog_bytes: Option<u64>,
    pub replicas: Option<u64>,
    pub disk_full: bool,
    pub memory_bytes: Option<Usage>,
    pub buffered_epochs: Option<Usage>,
    pub buffered_bytes: Option<Usage>,
    pub conflicts: Option<Conflicts>,
    pub nodes: Vec<Node>,
    pub channel: Option<Channel>,
}

#[derive(Clone, Copy, Serialize)]
pub struct Usage {
    pub used: u64,
    pub limit: u64,
}

#[derive(Clone, Serialize)]
pub struct Conflicts {
    /// Rows made for `epochline.conflicts`.
    pub recorded: u64,
    /// Only the functions that have found any.
    pub by_function: BTreeMap<String, u64>,
    pub tombstones: u64,
}

impl Conflicts {
    /// The two counts overlap, for a function without an exceptions table.
    pub fn at_least(&self) -> u64 {
        self.by_function.values().copied().fold(0, u64::saturating_add).max(self.recorded)
    }
}

#[derive(Clone, Serialize)]
pub struct Node {
    pub node_id: u32,
    pub address: String,
    pub role: String,
    pub state: String,
    pub server_id: Option<u32>,
}

#[derive(Clone, Default, Serialize)]
pub struct Channel {
    /// The address in use.
    pub source: String,
    /// All addresses to choose from, with commas between.
    pub sources: String,
    pub source_server_id: u32,
    pub source_uuid: String,
    pub receiver: Receiver,
    pub applier_running: bool,
    /// `None` if it cannot be known. Never 0.
    pub lag_ms: Option<u64>,
    pub silence_ms: Option<u64>,
    pub applied_epoch: Option<u64>,
    pub received_position: String,
    pub applied_position: String,
    pub relay_bytes: u64,
    pub rows_applied: Option<u64>,
    pub receiver_error: Option<Failure>,
    pub applier_error: Option<Failure>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Receiver {
    Streaming,
    /// Connected, but a heartbeat is overdue.
    Silent,
    Connecting,
    #[default]
    Stopped,
}

impl Channel {
    pub fn is_sound(&self) -> bool {
        self.receiver == Receiver::Streaming && self.applier_running
    }
}

#[derive(Clone, Serialize)]
pub struct Failure {
    pub code: u16,
    pub message: String,
}

#[derive(Clone, Serialize)]
pub struct Problem {
    pub what: &'static str,
    pub cause: String,
    pub next_step: &'static str,
}
