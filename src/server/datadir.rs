//! The data folder: its lock, the server's identity, and root's first password.
//!
//! The identity file is written last, so a folder without one has not been set up yet.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rand::distr::{Alphanumeric, SampleString};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::mysql::{MAX_PASSWORD_BYTES, PasswordHash};
use crate::runtime::{about, load_checked, save_checked, sync_parent, write_atomically};

pub const PASSWORD_VARIABLE: &str = "EPOCHLINE_ROOT_PASSWORD";
pub const ROOT: &str = "root";
pub(super) const IDENTITY_FILE: &str = "identity.json";
const OPTION_FILE: &str = "client.cnf";
const FORMAT: u32 = 1;
const FOLDER_MODE: u32 = 0o700;

#[derive(Serialize, Deserialize)]
pub struct Identity {
    pub server_uuid: Uuid,
    /// Names this folder's sequence of epochs. A number of 128 random bits, which JSON cannot hold as such.
    pub history: Uuid,
    pub root_password: PasswordHash,
    /// Its redo may hold commits that the cluster has disowned, which only the cluster can tell.
    #[serde(default)]
    pub is_in_cluster: bool,
}

pub struct DataFolder {
    pub path: PathBuf,
    pub identity: Identity,
    /// Root's password, if this start chose it.
    pub first_password: Option<String>,
    /// The kernel releases it when the process ends, however that happens.
    _lock: File,
}

/// Root's password for a first start, if the environment gives one.
pub fn password_from_environment() -> io::Result<Option<String>> {
    let refuse = |why: &str| Err(io::Error::other(format!("{PASSWORD_VARIABLE} {why}; unset it to have one made")));
    match std::env::var(PASSWORD_VARIABLE) {
        Err(std::env::VarError::NotPresent) => Ok(None),
        Err(std::env::VarError::NotUnicode(_)) => refuse("is not UTF-8"),
        Ok(password) if password.is_empty() => refuse("is empty, and root needs a password"),
        Ok(password) if password.len() > MAX_PASSWORD_BYTES => refuse(&format!("is over {MAX_PASSWORD_BYTES} bytes")),
        Ok(password) => Ok(Some(password)),
    }
}

impl DataFolder {
    /// Locks the folder, and sets it up if this is its first start.
    pub fn open(path: &Path, password: Option<&str>) -> io::Result<Self> {
        let (path, lock) = lock(path)?;
        let (identity, first_password) = match load_checked(&path.join(IDENTITY_FILE), FORMAT)? {
            Some(identity) => (identity, None),
            None => set_up(&path, password).map(|(identity, password)| (identity, Some(password)))?,
        };
        Ok(Self { path, identity, first_password, _lock: lock })
    }

    /// Makes it the folder of a node in a cluster with this history. Only the founder's root keeps its password.
    pub fn enter_cluster(&mut self, history: Uuid) -> io::Result<()> {
        if let Some(file) = self.option_file().filter(|_| history != self.identity.history) {
            fs::remove_file(&file).map_err(about(&file))?;
        }
        (self.identity.history, self.identity.is_in_cluster) = (history, true);
        save_checked(&self.path.join(IDENTITY_FILE), FORMAT, &self.identity)
    }

    /// The file that holds a generated password, unless there is none or the user has removed it.
    pub fn option_file(&self) -> Option<PathBuf> {
        Some(self.path.join(OPTION_FILE)).filter(|file| file.exists())
    }
}

/// Makes the folder if need be, and keeps servers and restores away from it. Returns its full path.
pub(super) fn lock(path: &Path) -> io::Result<(PathBuf, File)> {
    const IN_USE: &str = "another server is using this data folder, or a restore; stop it, or choose another --datadir";
    DirBuilder::new().recursive(true).mode(FOLDER_MODE).create(path).map_err(about(path))?;
    let path = path.canonicalize().map_err(about(path))?;
    let lock = File::open(&path).map_err(about(&path))?;
    lock.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => refusal(&path, IN_USE),
        TryLockError::Error(error) => about(&path)(error),
    })?;
    Ok((path, lock))
}

fn refusal(path: &Path, why: &str) -> io::Error {
    about(path)(io::Error::other(why))
}

fn set_up(folder: &Path, password: Option<&str>) -> io::Result<(Identity, String)> {
    for entry in fs::read_dir(folder).map_err(about(folder))? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        // A first start that was cut short may have left the option file, or drafts.
        if ![".", "lost+found", OPTION_FILE, IDENTITY_FILE].iter().any(|harmless| name.starts_with(harmless)) {
            return Err(refusal(folder, &format!("holds {name:?} but no {IDENTITY_FILE}; choose an empty --datadir")));
        }
    }
    fs::set_permissions(folder, Permissions::from_mode(FOLDER_MODE)).map_err(about(folder))?;
    sync_parent(folder)?;
    let password = match password {
        Some(password) => password.to_owned(),
        None => {
            let password = new_password();
            write_option_file(&folder.join(OPTION_FILE), &password)?;
            password
        }
    };
    let identity = Identity {
        server_uuid: Uuid::new_v4(),
        history: Uuid::from_u128(rand::random()),
        root_password: PasswordHash::new(password.as_bytes()),
        is_in_cluster: false,
    };
    save_checked(&folder.join(IDENTITY_FILE), FORMAT, &identity)?;
    Ok((identity, password))
}

pub fn new_password() -> String {
    Alphanumeric.sample_string(&mut rand::rng(), 24)
}

/// Writes a MySQL option file for a password from [`new_password`], which needs no quoting.
pub fn write_option_file(file: &Path, password: &str) -> io::Result<()> {
    write_atomically(file, format!("[client]\nuser={ROOT}\npassword={password}\n").as_bytes())
}

/// The shell command that connects the stock client.
pub fn client_command(option_file: Option<&Path>, address: std::net::SocketAddr) -> String {
    let host = if address.ip().is_unspecified() { "127.0.0.1".into() } else { address.ip().to_string() };
    let login = match option_file {
        Some(file) => format!("--defaults-file='{}'", file.to_string_lossy().replace('\'', r"'\''")),
        None => format!("-u {ROOT} -p"),
    };
    format!("mysql {login} -h {host} -P {}", address.port())
}
