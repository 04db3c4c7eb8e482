//! Makes a data folder from a backup.
//!
//! A node without a listener runs in a subfolder, and the backup is committed to it. Its files then get
//! their place in the data folder, the identity last, so no server starts on a part of them.
//!
//! The new server's id and its binlog's name are not known yet. So the changes are left in the redo log,
//! beside an empty binlog, which the first start takes over and refills as it would after a crash.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::datadir::{self, DataFolder, IDENTITY_FILE};
use super::{Node, NodeConfig, Settings};
use crate::backup::{self, Backup, Describe, Epochs, Target};
use crate::epoch::{Epoch, Original};
use crate::replica::{self, Applier};
use crate::runtime::{self, Backend, Cores, about};
use crate::sql::admin;
use crate::txn::system;

const WORK_FOLDER: &str = "restore.unfinished";
/// The empty binlog's base name. No user's has a dot.
const EMPTY_BINLOG: &str = "restore.binlog";

pub struct Restore<'a> {
    pub backup: &'a Backup,
    pub datadir: &'a Path,
    /// To roll forward through, as far as `target`.
    pub binlog_files: &'a [PathBuf],
    pub target: Target,
    pub records_epoch: bool,
    pub is_logged: bool,
    pub data_memory: Option<&'a str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Rows,
    Epochs,
}

pub struct Restored {
    /// The source's last epoch that the data holds.
    pub epoch: Epoch,
    /// The file with root's password, if one was made.
    pub option_file: Option<PathBuf>,
}

/// `progress` is told how much of a stage is done, out of how much.
pub fn restore(restore: &Restore, progress: impl FnMut(Stage, u64, u64)) -> io::Result<Restored> {
    // Whatever can be refused comes before the first write to the data folder.
    let (password, settings) = (datadir::password_from_environment()?, restore.settings()?);
    let epoch_count = restore.epochs()?.check()?;
    let (folder, _lock) = datadir::lock(restore.datadir)?;
    make_room(&folder).map_err(about(&folder))?;

    runtime::ignore_file_size_signal();
    let work = DataFolder::open(&folder.join(WORK_FOLDER), password.as_deref())?;
    let config = restore.node_config(&settings, &work);
    let cores = Cores::start(&Cores::available_cpus(), Backend::detect())?;
    let epoch = runtime::block_on(Backend::Epoll, restore.fill(config, &cores, epoch_count, progress))?;
    let epoch = epoch.inspect_err(|_| drop(fs::remove_dir_all(&work.path)))?;

    let option_file = work.option_file().and_then(|file| Some(folder.join(file.file_name()?)));
    move_up(&work.path, &folder).map_err(about(&folder))?;
    Ok(Restored { epoch, option_file })
}

impl Restore<'_> {
    fn epochs(&self) -> io::Result<Epochs<'_>> {
        Epochs::new(&self.backup.manifest.origin, self.binlog_files, self.target)
    }

    fn settings(&self) -> io::Result<Settings> {
        let memory = self.data_memory.map(|size| format!("--data-memory={size}"));
        let options: Vec<_> = [format!("--datadir={WORK_FOLDER}")].into_iter().chain(memory).collect();
        Settings::parse(&options).map_err(io::Error::other)
    }

    fn node_config(&self, settings: &Settings, work: &DataFolder) -> NodeConfig {
        let (history, uuid) = (work.identity.history.as_u128(), work.identity.server_uuid.to_string());
        NodeConfig {
            server_id: 0,
            log_bin: self.is_logged.then(|| EMPTY_BINLOG.into()),
            // All is written by appliers.
            log_replica_updates: self.is_logged,
            log_apply_status: false,
            checkpoint_redo_bytes: u64::MAX,
            ..settings.node_config(work.path.clone(), history, uuid, 0)
        }
    }

    async fn fill(
        &self,
        config: NodeConfig,
        cores: &Cores,
        epoch_count: u64,
        mut progress: impl FnMut(Stage, u64, u64),
    ) -> io::Result<Epoch> {
        let Node { engine, binlog, replica, .. } = Node::start(config, cores).await?;
        if let Some(binlog) = binlog {
            binlog.close().await;
        }
        let (manifest, mut rows, mut epochs) = (&self.backup.manifest, 0, 0);
        let describe = Describe { database: admin::create_database_sql, table: admin::create_table_sql };
        let loaded = |count| {
            rows += count;
            progress(Stage::Rows, rows, manifest.rows)
        };
        backup::load(self.backup, &engine, cores, describe, loaded).await?;

        engine.set_source(true, true);
        let applier = Applier::new(engine.clone(), cores, 0, &[], replica.tuning.clone()).replaying();
        let applied = || {
            epochs += 1;
            progress(Stage::Epochs, epochs, epoch_count)
        };
        let epoch = backup::roll_forward(self.epochs()?, &engine, applier, applied).await?;
        system::delete_all(&engine, &[system::APPLY_STATUS, system::SOURCES]).await.map_err(io::Error::other)?;
        let history = manifest.origin.history.as_u128();
        replica::record_original(&engine, Original { history, epoch }).await.map_err(io::Error::other)?;
        if self.records_epoch {
            replica::record_restored_epoch(&engine, history, epoch).await.map_err(io::Error::other)?;
        }
        engine.sync().await;
        Ok(epoch)
    }
}

/// Removes what an interrupted restore has left, unless the folder holds anything else.
fn make_room(folder: &Path) -> io::Result<()> {
    let (work, mut links) = (folder.join(WORK_FOLDER), Vec::new());
    for entry in fs::read_dir(folder)? {
        match entry?.file_name() {
            name if name == WORK_FOLDER || name == "lost+found" => {}
            name if name != IDENTITY_FILE && work.join(&name).exists() => links.push(folder.join(name)),
            name => return Err(io::Error::other(format!("holds {name:?}; choose a new or empty --datadir"))),
        }
    }
    links.iter().try_for_each(fs::remove_file)?;
    remove_work_folder(folder)
}

fn remove_work_folder(folder: &Path) -> io::Result<()> {
    match fs::remove_dir_all(folder.join(WORK_FOLDER)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// Links, not renames: until the identity is there, the work folder tells which files are a restore's.
fn move_up(work: &Path, folder: &Path) -> io::Result<()> {
    let (handle, link) = (File::open(folder)?, |name: &Path| fs::hard_link(work.join(name), folder.join(name)));
    handle.set_permissions(fs::metadata(work)?.permissions())?;
    runtime::sync_parent(folder)?;
    for entry in fs::read_dir(work)? {
        let name = entry?.file_name();
        if name != IDENTITY_FILE {
            link(name.as_ref())?;
        }
    }
    handle.sync_all()?;
    link(IDENTITY_FILE.as_ref())?;
    handle.sync_all()?;
    remove_work_folder(folder)
}

/// Before a server starts: gives the empty binlog of a restore, if there is one, this server's name for it.
pub(super) fn take_over(config: &NodeConfig) -> io::Result<()> {
    let folder = &config.datadir;
    remove_work_folder(folder).map_err(about(folder))?;
    let file = |base_name: &str, extension: &str| folder.join(format!("{base_name}.{extension}"));
    let Some(name) = config.log_bin.as_deref().filter(|_| file(EMPTY_BINLOG, "state").exists()) else { return Ok(()) };
    // The state holds only the files' numbers, and the start writes the index.
    for extension in ["000001", "state"] {
        let empty = file(EMPTY_BINLOG, extension);
        runtime::write_atomically(&file(name, extension), &fs::read(&empty).map_err(about(&empty))?)?;
    }
    let empty_files = ["state", "index", "000001"].map(|extension| file(EMPTY_BINLOG, extension));
    empty_files.iter().try_for_each(fs::remove_file).map_err(about(folder))?;
    runtime::sync_parent(&empty_files[0])
}
