//! What CHANGE REPLICATION SOURCE TO sets. It holds a password, so it lives in a file of its own, mode 0600.

use std::io;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::binlog::Position;
use crate::runtime;

const FILE: &str = "replica.json";
const FORMAT: u32 = 1;

/// The options that one statement names.
#[derive(Clone, Default)]
pub struct SourceChange {
    pub host: Option<String>,
    pub port: Option<u16>,
    pub user: Option<String>,
    pub password: Option<String>,
    pub log_file: Option<String>,
    pub log_pos: Option<u64>,
    pub connect_retry: Option<Duration>,
    pub heartbeat_period: Option<Duration>,
    pub retry_count: Option<u64>,
    pub ignored_ids: Option<Vec<u32>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Settings {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: String,
    /// The longest pause between attempts to connect.
    pub connect_retry: Duration,
    /// 0 for no limit.
    pub retry_count: u64,
    /// `None` for half the network timeout; zero for no heartbeats.
    pub heartbeat_period: Option<Duration>,
    /// Servers whose changes are dropped, as this server's own are.
    #[serde(default)]
    pub ignored_ids: Vec<u32>,
    /// Where to start, until an epoch has been applied under this `channel`.
    pub start: Position,
    /// Drawn anew whenever `start` is set. The applier stores it with its first epoch, so one look at
    /// the data tells which of `start` and the status row is the later word.
    pub channel: u64,
}

impl Settings {
    pub fn new() -> Self {
        Self {
            host: String::new(),
            port: 3306,
            user: String::new(),
            password: String::new(),
            connect_retry: Duration::from_secs(1),
            retry_count: 0,
            heartbeat_period: None,
            ignored_ids: Vec::new(),
            start: Self::oldest(),
            channel: runtime::random(),
        }
    }

    /// The start of the source's oldest file.
    pub fn oldest() -> Position {
        Position { file: String::new(), offset: 4 }
    }

    pub fn restart_at(&mut self, start: Position) {
        (self.start, self.channel) = (start, runtime::random());
    }

    /// `applied` is the position so far. Returns whether the change moves it.
    pub fn change(&mut self, change: SourceChange, applied: &Position) -> bool {
        // As in MySQL, naming a host or a port means another source, even if they are the same as before.
        let is_new_source = change.host.is_some() || change.port.is_some();
        let moves = is_new_source || change.log_file.is_some() || change.log_pos.is_some();
        if moves {
            let from = if is_new_source || change.log_file.is_some() { Self::oldest() } else { applied.clone() };
            let offset = change.log_pos.unwrap_or(from.offset).max(4);
            self.restart_at(Position { file: change.log_file.unwrap_or(from.file), offset });
        }
        let texts =
            [(&mut self.host, change.host), (&mut self.user, change.user), (&mut self.password, change.password)];
        for (setting, value) in texts {
            *setting = value.unwrap_or_else(|| std::mem::take(setting));
        }
        self.port = change.port.unwrap_or(self.port);
        self.connect_retry = change.connect_retry.unwrap_or(self.connect_retry);
        self.retry_count = change.retry_count.unwrap_or(self.retry_count);
        self.heartbeat_period = change.heartbeat_period.or(self.heartbeat_period);
        change.ignored_ids.into_iter().for_each(|ids| self.ignored_ids = ids);
        moves
    }

    pub fn load(folder: &Path) -> io::Result<Option<Self>> {
        runtime::load_checked(&folder.join(FILE), FORMAT)
    }

    pub fn save(&self, folder: &Path) -> io::Result<()> {
        runtime::save_checked(&folder.join(FILE), FORMAT, self)
    }

    pub fn remove(folder: &Path) -> io::Result<()> {
        let path = folder.join(FILE);
        std::fs::remove_file(&path).map_err(runtime::about(&path))?;
        runtime::sync_parent(&path)
    }
}
