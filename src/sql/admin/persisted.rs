//! SET PERSIST: global variables that outlast a restart, and then override the server's options.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use parking_lot::Mutex;

use super::{Admin, Scope, Variables};
use crate::conflict::Role;
use crate::error::{Code, Error, Result};
use crate::runtime;
use crate::txn::ReadOnly;
use crate::value::Value;

const FILE: &str = "persisted.json";
const FORMAT: u32 = 1;
const ROLE: &str = "ndb_applier_conflict_role";
const READ_ONLY: [&str; 2] = ["read_only", "super_read_only"];

type Stored = BTreeMap<String, serde_json::Value>;

#[derive(Default)]
pub(super) struct Persistence {
    /// Held while the file is replaced.
    turn: tokio::sync::Mutex<()>,
    /// Rises when open sessions are to take over the global `auto_increment_*`.
    numbering_version: AtomicU32,
    /// By its options.
    starts_read_only: AtomicBool,
    /// `epochline_switchover`.
    pub switchover: Mutex<String>,
}

fn load(folder: &Path) -> io::Result<Stored> {
    Ok(runtime::load_checked(&folder.join(FILE), FORMAT)?.unwrap_or_default())
}

/// The applier starts before the other variables are set, and needs this one. Damage is reported with them.
pub fn persisted_conflict_role(folder: &Path) -> Option<Role> {
    load(folder).ok()?.get(ROLE)?.as_str()?.parse().ok()
}

/// The names under which a change of this variable is stored.
fn stored_names(name: &str) -> Vec<&str> {
    match name {
        "read_only" | "super_read_only" => READ_ONLY.into(),
        "ndb_slave_conflict_role" => vec![ROLE],
        _ => vec![name],
    }
}

impl Admin {
    fn data_folder(&self) -> Result<PathBuf> {
        let folder = self.settings.iter().find(|(name, _)| *name == "datadir");
        folder
            .map(|(_, path)| path.to_string().into())
            .ok_or_else(|| Error::unsupported("SET PERSIST without a folder"))
    }

    /// Sets the stored variables. One that no longer fits the server's options is reported and left out.
    pub fn apply_persisted(&self) -> io::Result<()> {
        self.persistence.starts_read_only.store(self.engine.read_only() != ReadOnly::Off, Ordering::Relaxed);
        let Ok(folder) = self.data_folder() else { return Ok(()) };
        for (name, stored) in load(&folder)? {
            let value = match &stored {
                serde_json::Value::String(text) => Value::text(text),
                other => other.as_u64().map_or(Value::Null, |number| Value::Int(number.into())),
            };
            if name == ROLE && stored != self.conflict_role().name() {
                // PASS is entered and left only through NONE. A refusal is repeated below.
                let _ = self.change_conflict_role("NONE");
            }
            match self.set(&mut self.session_variables(), Scope::Global, &name, Some(value)) {
                Ok(()) => {
                    self.note_changed_global(&name);
                    tracing::info!("{name} is {stored}, by SET PERSIST");
                }
                Err(error) => tracing::warn!("{FILE}: {name} is not set: {:?}", error.message()),
            }
        }
        Ok(())
    }

    /// Stores a global variable's present value.
    pub(in crate::sql) async fn persist(&self, name: &str) -> Result<()> {
        if name.starts_with("auto_increment_") {
            self.renumber_sessions();
        }
        // A stored OFF would defeat the option with which an operator later fences the server.
        let is_writable = self.engine.read_only() == ReadOnly::Off;
        if stored_names(name) == READ_ONLY && is_writable && !self.persistence.starts_read_only.load(Ordering::Relaxed)
        {
            let remove = |stored: &mut Stored| {
                stored.retain(|key, _| !READ_ONLY.contains(&key.as_str()));
                Ok(())
            };
            return self.change_stored(remove).await;
        }
        self.change_stored(|stored| {
            // It is used up by the next start of the applier.
            for name in stored_names(name).into_iter().filter(|name| !name.ends_with("_skip_counter")) {
                let value = match self.get(&Variables::default(), Scope::Global, name)? {
                    Value::Int(number) => (number as u64).into(),
                    Value::Null => serde_json::Value::Null,
                    text => text.to_string().into(),
                };
                stored.insert(name.into(), value);
            }
            Ok(())
        })
        .await
    }

    /// RESET PERSIST. The variables keep their values until the server stops.
    pub(super) async fn reset_persisted(&self, name: Option<&str>, if_exists: bool) -> Result<()> {
        // A cluster keeps every SET GLOBAL, whichever node had it.
        let was_kept = self.forget_changed_globals(|key| name.is_none_or(|name| stored_names(name).contains(&key)));
        let if_exists = if_exists || was_kept;
        self.change_stored(|stored| {
            let count = stored.len();
            stored.retain(|key, _| name.is_some_and(|name| !stored_names(name).contains(&key.as_str())));
            match name.filter(|_| stored.len() == count && !if_exists) {
                Some(name) => {
                    let message = format!("Variable {name:.64} does not exist in persisted config file");
                    Err(Error::new(Code::NOT_PERSISTED, message))
                }
                None => Ok(()),
            }
        })
        .await
    }

    async fn change_stored(&self, change: impl FnOnce(&mut Stored) -> Result<()>) -> Result<()> {
        let failed = |error: io::Error| {
            let code = if runtime::is_disk_full(&error) { Code::DISK_FULL } else { Code::STORAGE };
            Error::new(code, format!("Cannot save the persisted variables: {error}"))
        };
        let (_turn, folder) = (self.persistence.turn.lock().await, self.data_folder()?);
        let mut stored = load(&folder).map_err(failed)?;
        change(&mut stored)?;
        runtime::off_core(move || runtime::save_checked(&folder.join(FILE), FORMAT, &stored)).await.map_err(failed)
    }

    pub(super) fn renumber_sessions(&self) {
        self.persistence.numbering_version.fetch_add(1, Ordering::Release);
    }

    /// Variables that come from another node are up to date, whatever that node's count.
    pub(in crate::sql) fn keep_numbering(&self, session: &mut Variables) {
        session.numbering_version = self.persistence.numbering_version.load(Ordering::Acquire);
    }

    /// When a cluster gains a peer that writes, an open session must not go on with numbers that the peer now uses.
    #[inline]
    pub(in crate::sql) fn refresh_numbering(&self, session: &mut Variables) {
        let version = self.persistence.numbering_version.load(Ordering::Acquire);
        if session.numbering_version != version {
            let global = self.defaults.lock();
            session.numbering_version = version;
            session.auto_increment_increment = global.auto_increment_increment;
            session.auto_increment_offset = global.auto_increment_offset;
        }
    }
}
