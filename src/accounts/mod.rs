//! Accounts and their privileges.
//!
//! [`Accounts`] holds the server's `Roster`, which each statement that changes it replaces whole, on
//! disk first. A session's [`Access`] keeps its own account and looks it up again when the roster's
//! version has moved, so a check costs one atomic load and a REVOKE holds from the next statement.
//!
//! Accounts belong to one server, or one cluster of nodes: they are in neither the binlog nor a backup.

mod access;
mod describe;
mod grants;
mod host;
mod roster;
mod statements;

use std::io;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use crate::error::{Code, Error, Result};
use crate::mysql::Secret;
use crate::runtime;
pub use crate::syntax::Privileges;
use crate::syntax::Transport;
pub use access::{Access, Credential, Need};
pub use describe::accounts_table;
pub use roster::Account;
pub use roster::Roster;

pub const ROOT: &str = "root";
const FILE: &str = "accounts.json";
const FORMAT: u32 = 1;

pub struct Accounts {
    roster: Mutex<Arc<Roster>>,
    version: AtomicU64,
    /// One change at a time is worked out and saved.
    turn: tokio::sync::Mutex<()>,
    file: Option<PathBuf>,
}

impl Accounts {
    /// Until the first change there is no file, and only root with its `first` secret.
    pub fn open(folder: &Path, first: Secret) -> io::Result<Arc<Self>> {
        let file = folder.join(FILE);
        let roster = runtime::load_checked(&file, FORMAT)?.unwrap_or_else(|| Roster::default().with_root(first));
        Ok(Self::new(roster, Some(file)))
    }

    /// Accounts that leave nothing on disk: for tests and benchmarks.
    pub fn temporary(root: Secret) -> Arc<Self> {
        Self::new(Roster::default().with_root(root), None)
    }

    fn new(roster: Roster, file: Option<PathBuf>) -> Arc<Self> {
        Arc::new(Self { roster: Mutex::new(Arc::new(roster)), version: 0.into(), turn: Default::default(), file })
    }

    pub fn roster(&self) -> Arc<Roster> {
        self.roster.lock().clone()
    }

    /// Saves nothing: a node that takes its leader's accounts has them in its data.
    pub fn replace_all(&self, mut roster: Arc<Roster>) {
        Arc::make_mut(&mut roster).keep_secrets_of(&self.roster());
        let _previous = std::mem::replace(&mut *self.roster.lock(), roster);
        self.version.fetch_add(1, Ordering::Release);
    }

    /// The access of a client that has logged in on another node.
    pub fn access(self: &Arc<Self>, Credential { id, name, host, tls }: Credential) -> Access {
        // The first check looks the account up, and finds no privileges if it is gone.
        let (secret, grants) = Default::default();
        let account = Account { id, name, secret, transport: Transport::Plain, locked: false, grants };
        Access::new(self.clone(), Arc::new(account), host, tls)
    }

    /// Read it before the roster that it is to stand for.
    #[inline]
    fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    /// The account that a client would log in to: of those with its name, the one with the narrowest host.
    pub fn find(&self, user: &str, peer: IpAddr) -> Option<Arc<Account>> {
        let roster = self.roster();
        let matching = roster.of_user(user).filter_map(|it| Some((host::closeness(&it.name.host, peer)?, it)));
        matching.max_by_key(|(closeness, _)| *closeness).map(|(_, account)| account.clone())
    }

    /// `'root'@'%'`, unless it has been dropped.
    pub fn root(&self) -> Option<Arc<Account>> {
        self.roster().get(&roster::root_name()).cloned()
    }

    /// Makes `'root'@'%'` as it was at the first start, with this secret.
    pub async fn reset_root(&self, secret: Secret) -> Result<()> {
        self.change(|roster| Ok(roster.with_root(secret))).await
    }

    /// Nothing changes unless `edit` succeeds and the result is on disk. The caller must not abandon it.
    async fn change(&self, edit: impl FnOnce(Roster) -> Result<Roster>) -> Result<()> {
        let _turn = self.turn.lock().await;
        let roster = Arc::new(edit(Roster::clone(&self.roster()))?);
        if let Some(file) = self.file.clone() {
            let roster = roster.clone();
            runtime::off_core(move || runtime::save_checked(&file, FORMAT, &*roster)).await.map_err(|error| {
                let code = if runtime::is_disk_full(&error) { Code::DISK_FULL } else { Code::STORAGE };
                Error::new(code, format!("Cannot save the accounts: {error}"))
            })?;
        }
        self.replace_all(roster);
        Ok(())
    }
}
