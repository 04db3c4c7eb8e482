//! A cluster as `join`, `switchover` and `promote` see it: who it is, whom it follows, and how far it has come.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use super::password::PasswordSource;
use super::progress::tell;
use super::remote::{self, Record, Remote};
use super::{CliResult, target};
use crate::binlog::Position;
use crate::epoch::Epoch;
use crate::error::{Code, Result};
use crate::mysql::{ConnectOptions, quote_string};
use crate::runtime::{self, Instant};
use crate::syntax::source_addresses;

const POLL: Duration = Duration::from_millis(5);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(500);
/// For this long a receiver may fail to connect before a wait for it is given up.
const LINK_PATIENCE: Duration = Duration::from_secs(10);

/// A connection to one of its nodes.
pub struct Site {
    remote: Remote,
    /// One for each node that was named, the connected one first.
    pub logins: Vec<ConnectOptions>,
    pub server_id: u32,
    pub uuid: String,
    /// Of all its nodes.
    pub ids: Vec<u32>,
}

/// The end of a cluster's binlog at some moment.
#[derive(Clone, PartialEq)]
pub struct Mark {
    pub position: Position,
    pub epoch: Epoch,
    server_id: u32,
    ids: String,
}

#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Writers {
    All,
    Administrators,
    None,
}

/// The URLs in a list with commas. A password may hold a comma too.
pub fn urls(list: &str) -> Vec<String> {
    let mut parts = list.split(",mysql://");
    parts.next().map(String::from).into_iter().chain(parts.map(|rest| format!("mysql://{rest}"))).collect()
}

pub fn logins(list: &str, passwords: &PasswordSource) -> CliResult<Vec<ConnectOptions>> {
    urls(list).iter().map(|url| target::resolve(url, passwords)).collect()
}

/// The addresses that a replica has been told of.
pub fn sources_in(status: &Record) -> Vec<(String, u16)> {
    let list = Some(status.text("Source_List")).filter(|list| !list.is_empty());
    source_addresses(list.unwrap_or(status.text("Source_Host")), status.get("Source_Port").unwrap_or(0))
        .unwrap_or_default()
}

pub fn source_name(status: &Record) -> String {
    remote::address(status.text("Source_Host"), status.get("Source_Port").unwrap_or(0))
}

impl Deref for Site {
    type Target = Remote;

    fn deref(&self) -> &Remote {
        &self.remote
    }
}

impl DerefMut for Site {
    fn deref_mut(&mut self) -> &mut Remote {
        &mut self.remote
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.remote.fmt(f)
    }
}

impl Site {
    /// Takes the first node that answers, and goes on trying for `patience`.
    pub async fn connect(logins: &[ConnectOptions], patience: Duration) -> CliResult<Self> {
        if logins.iter().any(|login| login.database.is_some()) {
            return Err("this command is about all databases; leave the database out of the URL".into());
        }
        let (start, mut logins) = (Instant::now(), logins.to_vec());
        for attempt in 1.. {
            match Remote::connect(&logins[0]).await {
                Ok(remote) => return Ok(Self::identify(remote, logins).await?),
                Err(error) if ![Code::CANNOT_CONNECT, Code::CONNECTION_LOST].contains(&error.code()) => Err(error)?,
                Err(_) if attempt % logins.len() != 0 => {}
                Err(_) if start.elapsed() < patience => runtime::sleep(RETRY).await,
                Err(error) => Err(error)?,
            }
            logins.rotate_left(1);
        }
        unreachable!("the attempts have no end")
    }

    async fn identify(mut remote: Remote, logins: Vec<ConnectOptions>) -> Result<Self> {
        let facts = remote.query("SELECT @@server_id, @@server_uuid").await?;
        let (server_id, uuid) = (facts.first(0).unwrap_or(0), facts.first(1).unwrap_or_default());
        let nodes = match remote.records("SHOW CLUSTER NODES").await {
            Err(error) if [Code::SYNTAX, Code::UNSUPPORTED].contains(&error.code()) => Vec::new(),
            nodes => nodes?,
        };
        let others = nodes.iter().filter_map(|node| node.get("Server_id")).filter(|id| ![0, server_id].contains(id));
        Ok(Self { remote, logins, server_id, uuid, ids: [server_id].into_iter().chain(others).collect() })
    }

    /// Takes a new connection, as the old one may be in the middle of an answer.
    pub async fn reconnect(&mut self) -> CliResult<()> {
        let timeout = self.timeout;
        *self = Self::connect(&self.logins, Duration::ZERO).await?;
        self.timeout = timeout;
        Ok(())
    }

    pub fn require_epochline(&self) -> CliResult<()> {
        let version = self.client.server_version();
        self.is_epochline().then_some(()).ok_or_else(|| format!("{self} is not Epochline but {version:?}").into())
    }

    /// Whether a replica with this status has this cluster as its source.
    pub fn is_source_in(&self, status: &Record) -> bool {
        let is_here = |(host, port): &(String, u16)| self.logins.iter().any(|it| (&it.host, it.port) == (host, *port));
        let is_node = self.ids.len() > 1 && status.get("Source_Server_Id").is_some_and(|id| self.ids.contains(&id));
        status.text("Source_UUID") == self.uuid || is_node || sources_in(status).iter().any(is_here)
    }

    pub async fn follows(&mut self, source: &Site) -> Result<bool> {
        Ok(self.replica_status().await?.is_some_and(|status| source.is_source_in(&status)))
    }

    pub async fn is_on(&mut self, variable: &str) -> Result<bool> {
        Ok(self.value::<u8>(&format!("SELECT @@GLOBAL.{variable}")).await? == Some(1))
    }

    pub async fn writers(&mut self) -> Result<Writers> {
        Ok(match self.value("SELECT @@GLOBAL.read_only + @@GLOBAL.super_read_only").await? {
            Some(0) => Writers::All,
            Some(1) => Writers::Administrators,
            _ => Writers::None,
        })
    }

    /// It lasts over a restart. Once this returns, all commits of those who are shut out are visible.
    pub async fn admit(&mut self, writers: Writers) -> Result<()> {
        self.run(match writers {
            Writers::All => "SET PERSIST read_only = OFF",
            Writers::Administrators => "SET PERSIST read_only = ON, super_read_only = OFF",
            Writers::None => "SET PERSIST super_read_only = ON",
        })
        .await
    }

    pub async fn role(&mut self) -> Result<String> {
        Ok(self.value("SELECT @@GLOBAL.ndb_applier_conflict_role").await?.unwrap_or_default())
    }

    /// It lasts over a restart. A change leaves the replica stopped.
    pub async fn set_role(&mut self, role: &str) -> Result<()> {
        if self.role().await? != role {
            self.run("STOP REPLICA").await?;
            self.run("SET GLOBAL ndb_applier_conflict_role = NONE").await?;
        } else if role == "NONE" {
            return Ok(());
        }
        self.run(&format!("SET PERSIST ndb_applier_conflict_role = {}", quote_string(role))).await
    }

    /// Leaves in `mysql.ndb_apply_status` how far it had come.
    pub async fn forget_source(&mut self) -> Result<()> {
        self.run("STOP REPLICA").await?;
        self.run("RESET REPLICA SOURCE").await
    }

    /// The rows of `mysql.ndb_apply_status`, the latest epoch first.
    pub async fn applied(&mut self) -> Result<Vec<Record>> {
        self.records("SELECT * FROM mysql.ndb_apply_status WHERE server_id <> 0 ORDER BY epoch DESC").await
    }

    /// The last epoch that it has applied of a cluster's.
    pub async fn applied_of(&mut self, ids: &[u32]) -> Result<Option<Record>> {
        Ok(self.applied().await?.into_iter().find(|row| row.get("server_id").is_some_and(|id| ids.contains(&id))))
    }

    /// Covers all that is committed.
    pub async fn mark(&mut self) -> CliResult<Mark> {
        let position = match self.client.server_version().starts_with("8.0.") {
            true => self.record("SHOW MASTER STATUS").await?.map(|status| status.position("File", "Position")),
            false => self.log_end().await?,
        };
        let position = position.ok_or_else(|| format!("{self} has no binlog; start it with --log-bin"))?;
        let last =
            "SELECT epoch FROM mysql.ndb_binlog_index WHERE Position <> next_position ORDER BY epoch DESC LIMIT 1";
        let epoch = if self.is_epochline() { self.value(last).await? } else { None };
        let ids = self.ids.iter().map(u32::to_string).collect::<Vec<_>>().join(", ");
        Ok(Mark { position, epoch: Epoch(epoch.unwrap_or(0)), server_id: self.server_id, ids })
    }

    /// Waits until all that `source` has committed is visible here.
    pub async fn catch_up(&mut self, source: &mut Site) -> CliResult<Mark> {
        let mark = source.mark().await?;
        self.reach(&mark).await.map(|()| mark)
    }

    /// Fails if replication stops on the way.
    pub async fn reach(&mut self, mark: &Mark) -> CliResult<()> {
        let (Position { file, offset }, mut last_streaming) = (&mark.position, Instant::now());
        let by_position = format!("SELECT SOURCE_POS_WAIT({}, {offset}, 0.2)", quote_string(file));
        let by_epoch = format!("SELECT MAX(epoch) FROM mysql.ndb_apply_status WHERE server_id IN ({})", mark.ids);
        let mut last_word = last_streaming;
        loop {
            let status = self.replica_status().await?.ok_or_else(|| format!("{self} has no source"))?;
            // A position means something only in the binlog of the node that gave it.
            let is_same_node = status.get("Source_Server_Id") == Some(mark.server_id);
            let is_there = if is_same_node && sources_in(&status).len() == 1 {
                self.value::<i64>(&by_position).await? >= Some(0)
            } else {
                let epoch = self.value(&by_epoch).await?.map(Epoch).filter(|_| mark.epoch != Epoch::NONE);
                epoch >= Some(mark.epoch)
                    || (is_same_node
                        && status.position("Relay_Source_Log_File", "Exec_Source_Log_Pos") == mark.position)
            };
            if is_there {
                return Ok(());
            }
            if last_word.elapsed() > PROGRESS_INTERVAL {
                last_word = Instant::now();
                let (at_file, at_offset) = (status.text("Relay_Source_Log_File"), status.text("Exec_Source_Log_Pos"));
                tell(format_args!("{self} has applied up to {at_file}:{at_offset}, and needs {file}:{offset}"));
            }
            if status.text("Replica_SQL_Running") != "Yes" {
                return Err(self.stopped("applier", status.text("Last_SQL_Error")));
            }
            if !self.is_receiving(&status, last_streaming)? {
                runtime::sleep(10 * POLL).await;
                continue;
            }
            last_streaming = Instant::now();
            runtime::sleep(POLL).await;
        }
    }

    /// Waits until the receiver is connected to its source.
    pub async fn await_link(&mut self) -> CliResult<()> {
        let start = Instant::now();
        loop {
            let status = self.replica_status().await?.unwrap_or_default();
            if self.is_receiving(&status, start)? {
                return Ok(());
            }
            runtime::sleep(POLL).await;
        }
    }

    fn is_receiving(&self, status: &Record, failing_since: Instant) -> CliResult<bool> {
        match status.text("Replica_IO_Running") {
            "Yes" => Ok(true),
            "Connecting" if failing_since.elapsed() < LINK_PATIENCE => Ok(false),
            _ => Err(self.stopped("receiver", status.text("Last_IO_Error"))),
        }
    }

    fn stopped(&self, thread: &str, error: &str) -> Box<dyn std::error::Error + Send + Sync> {
        match error {
            "" => format!("the {thread} of {self} is not at work; see `epochline status`, then START REPLICA").into(),
            error => format!("the {thread} of {self} has failed: {error:?}").into(),
        }
    }
}
