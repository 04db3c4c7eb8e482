//! A statement that was given up may still wait in its server, and take effect after it has been undone.
//! So undoing begins by ending the connection that sent it.

use std::time::Duration;

use crate::cli::CliResult;
use crate::cli::remote::Record;
use crate::cli::site::Site;
use crate::error::{Code, Result};
use crate::runtime::{self, Instant};

const POLL: Duration = Duration::from_millis(10);

/// A connection as its server lists it. The id alone could be a stranger's after a restart, or on another node.
pub struct Connection {
    id: u64,
    client_address: Option<String>,
}

async fn listed(site: &mut Site, id: u64) -> Result<Option<Record>> {
    Ok(site.records("SHOW PROCESSLIST").await?.into_iter().find(|process| process.get("Id") == Some(id)))
}

impl Connection {
    /// Notes the site's present connection, and has MySQL give up on a lock before this program gives up on MySQL.
    pub async fn prepare(site: &mut Site) -> Result<Self> {
        if !site.is_epochline() {
            let seconds = site.timeout.as_secs().saturating_sub(1).max(1);
            site.run(&format!("SET SESSION lock_wait_timeout = {seconds}")).await?;
        }
        let id = site.value("SELECT CONNECTION_ID()").await?.unwrap_or(0);
        Ok(Self { id, client_address: listed(site, id).await?.and_then(|process| process.get("Host")) })
    }

    /// Gives the site a new connection, and returns once the server has ended this one.
    pub async fn replace(&mut self, site: &mut Site) -> CliResult<()> {
        site.reconnect().await?;
        let (successor, start) = (Self::prepare(site).await?, Instant::now());
        let is_this = |process: Record| successor.id != self.id && process.get("Host") == self.client_address;
        while listed(site, self.id).await?.is_some_and(is_this) {
            if start.elapsed() > site.timeout {
                return Err(format!("connection {} on {site} does not end", self.id).into());
            }
            match site.run(&format!("KILL {}", self.id)).await {
                Err(error) if error.code() != Code::UNKNOWN_THREAD => return Err(error.into()),
                _ => runtime::sleep(POLL).await,
            }
        }
        *self = successor;
        Ok(())
    }
}
