//! What CHANGE REPLICATION SOURCE TO sets. It holds a password, so it lives in a file of its own, mode 0600.

use std::io;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::place::Place;
use crate::binlog::Position;
use crate::mysql::{DEFAULT_ZSTD_LEVEL, TlsFiles, TlsMode, TlsOptions};
use crate::runtime;
use crate::syntax::{SourceOptions, source_addresses};

const FILE: &str = "replica.json";
const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SourceTls {
    pub is_on: bool,
    pub verifies_host: bool,
    pub files: TlsFiles,
}

impl SourceTls {
    /// As in MySQL, naming a CA asks for its check, and a relative path starts in the data folder.
    pub(super) fn options(&self, folder: &Path) -> TlsOptions {
        let [ca, cert, key] =
            [&self.files.ca, &self.files.cert, &self.files.key].map(|file| file.as_ref().map(|file| folder.join(file)));
        let mode = match ca {
            _ if !self.is_on => TlsMode::Disabled,
            _ if self.verifies_host => TlsMode::VerifyIdentity,
            Some(_) => TlsMode::VerifyCa,
            None => TlsMode::Required,
        };
        TlsOptions { mode, files: TlsFiles { ca, cert, key } }
    }

    fn change(&mut self, change: &SourceOptions) {
        self.is_on = change.ssl.unwrap_or(self.is_on);
        self.verifies_host = change.ssl_verifies_host.unwrap_or(self.verifies_host);
        let (files, given) = (&mut self.files, change.ssl_files.clone());
        for (file, given) in [(&mut files.ca, given.ca), (&mut files.cert, given.cert), (&mut files.key, given.key)] {
            *file = given.or(file.take()).filter(|file| !file.as_os_str().is_empty());
        }
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Compression {
    is_allowed: bool,
    pub is_required: bool,
    level: Option<u8>,
}

impl Compression {
    pub fn zstd_level(self) -> Option<u8> {
        self.is_allowed.then_some(self.level.unwrap_or(DEFAULT_ZSTD_LEVEL))
    }

    fn change(&mut self, change: &SourceOptions) {
        self.level = change.zstd_level.or(self.level);
        if let Some((allows_zstd, allows_none)) = change.compression {
            (self.is_allowed, self.is_required) = (allows_zstd, !allows_none);
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Settings {
    /// One host, or a list of addresses.
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: String,
    /// The longest pause between attempts to connect.
    pub connect_retry: Duration,
    /// 0 for no limit.
    pub retry_count: u64,
    /// `None` for the default; zero for no heartbeats.
    pub heartbeat_period: Option<Duration>,
    /// Servers whose changes are dropped, as this server's own are.
    #[serde(default)]
    pub ignored_ids: Vec<u32>,
    #[serde(default)]
    pub tls: SourceTls,
    #[serde(default)]
    pub compression: Compression,
    /// Where to start, until an epoch has been applied under this `channel`.
    pub start: Position,
    /// Drawn anew whenever `start` is set. The applier stores it with its first epoch, so one look at
    /// the data tells which of `start` and the status row is the later word.
    pub channel: u64,
    #[serde(default)]
    pub rotation: Option<Rotation>,
}

/// The source's move to a new file, which no status row records. It may purge the old one.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Rotation {
    /// The status row's position at the time. No transaction lies between the two.
    pub after: Option<Position>,
    pub to: Position,
    /// Whose file it is. 0 for the server of the status row.
    #[serde(default)]
    pub server_id: u32,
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
            tls: SourceTls::default(),
            compression: Compression::default(),
            start: Self::oldest(),
            channel: runtime::random(),
            rotation: None,
        }
    }

    /// The start of the source's oldest file.
    pub fn oldest() -> Position {
        Position { file: String::new(), offset: 4 }
    }

    pub fn restart_at(&mut self, start: Position) {
        (self.start, self.channel, self.rotation) = (start, runtime::random(), None);
    }

    /// At least one.
    pub fn addresses(&self) -> Vec<(String, u16)> {
        source_addresses(&self.host, self.port).unwrap_or_else(|| vec![(self.host.clone(), self.port)])
    }

    /// `applied` is the place in the status row.
    pub fn resume_from(self, applied: Option<Place>) -> Place {
        let rotation = self.rotation.filter(|it| it.after.as_ref() == applied.as_ref().map(|place| &place.position));
        let place = applied.unwrap_or(Place::given(self.start));
        match rotation {
            Some(Rotation { to, server_id: 0, .. }) => Place { position: to, ..place },
            Some(Rotation { to, server_id, .. }) => Place { position: to, server_id, ..place },
            None => place,
        }
    }

    /// `applied` is the position so far. Returns whether the change moves it.
    pub fn change(&mut self, change: SourceOptions, applied: &Position) -> bool {
        self.tls.change(&change);
        self.compression.change(&change);
        // As in MySQL, naming a host or a port means another source, even if they are the same as before.
        let is_new_source = change.host.is_some() || change.port.is_some();
        let moves = is_new_source || change.log_file.is_some() || change.log_pos.is_some();
        if moves {
            let from = if is_new_source || change.log_file.is_some() { Self::oldest() } else { applied.clone() };
            let offset = change.log_pos.unwrap_or(from.offset).max(4);
            self.restart_at(Position { file: change.log_file.unwrap_or(from.file), offset });
        }
        let texts = [
            (&mut self.host, change.host),
            (&mut self.user, change.user),
            (&mut self.password, change.password.map(|it| it.0)),
        ];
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
