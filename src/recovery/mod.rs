//! Checkpoints and restart.
//!
//! A restart first only reads: the last checkpoint, then the redo after it, collecting the epochs that the
//! binlog lacks. Damage stops it there, with the folder untouched. Only then is a torn tail cut off.

mod checkpoint;
mod copy;
mod files;
pub mod image;
mod loader;
mod reader;
mod repeat;
mod replay;
mod tombstones;

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
pub use checkpoint::{Checkpointer, Last, RedoLimits};
pub use copy::{Copy, has_data, want_copy};
use files::{CHECKPOINT, REDO};
pub use reader::RedoReader;
pub use repeat::{Repeated, Repeater};
use replay::Replay;

use crate::binlog::Backlog;
use crate::epoch::Epoch;
use crate::runtime::{self, File, Segment};
use crate::stamp::Time;
use crate::txn::redo::format::{FIRST_RECORD_AT, Header, Record};
use crate::txn::redo::{Durability, Redo};
use crate::txn::{Catalog, Engine, EngineConfig, GCI_LEASE, Lineage, Place, Resumption};

pub struct Restart<'a> {
    pub folder: &'a Path,
    pub partitions: usize,
    pub data_memory: u64,
    /// How far the binlog goes, if there is one to go on with.
    pub binlog_covers: Option<Epoch>,
    pub membership: Option<&'a Membership>,
}

/// What a node of a cluster reads its folder by.
#[derive(Clone, Debug)]
pub struct Membership {
    pub lineage: Lineage,
    /// The first is the one that stamps carry.
    pub server_ids: Vec<u32>,
    /// A binlog server has only the schema and the system tables.
    pub keeps_rows: bool,
    /// As in `RedoLimits`.
    pub kept_redo_bytes: u64,
}

/// What a data folder holds.
pub struct Recovered {
    folder: PathBuf,
    pub catalog: Catalog,
    pub backlog: Backlog,
    pub last_checkpoint: Last,
    /// The number of the first redo file that is needed.
    first: u32,
    /// Of the file to go on with; it is as long as `synced_bytes` says.
    header: Header,
    /// For each redo file that was replayed, the bytes that are not known to be on disk.
    unproven: Vec<(PathBuf, Range<u64>)>,
    clock: Time,
    horizon: Time,
    last_place: Place,
    kept_redo_bytes: u64,
}

fn map(path: &Path) -> io::Result<Bytes> {
    Ok(Arc::new(Segment::open(path)?).share())
}

fn refusal(path: &Path) -> impl FnOnce(String) -> io::Error {
    move |problem| runtime::about(path)(io::Error::other(problem))
}

/// Rebuilds the tables, and changes nothing on disk.
pub fn read(restart: Restart) -> io::Result<Recovered> {
    let folder = restart.folder;
    let (checkpoint, redo_files) = (files::numbers(folder, CHECKPOINT)?.pop(), files::numbers(folder, REDO)?);
    let mut replay = Replay::new(Catalog::new(restart.partitions, restart.data_memory), &restart);
    let (first, mut last_checkpoint) = (checkpoint.unwrap_or(1), Last::default());
    if let Some(number) = checkpoint {
        let path = files::path(folder, CHECKPOINT, number);
        let image = map(&path)?;
        last_checkpoint.checkpoint_bytes = image.len() as u64;
        replay.load_image(image).map_err(refusal(&path))?;
    }

    let mut header = Header { number: first, synced_bytes: FIRST_RECORD_AT, gci_limit: 1 };
    let is_new = checkpoint.is_none() && redo_files.is_empty() && restart.binlog_covers.is_none();
    // Where a file stopped short of its end record. That is a torn tail only if no later file was used.
    let mut stopped: Option<(PathBuf, u64)> = None;
    let mut unproven = Vec::new();
    for number in (first..).take_while(|_| !is_new) {
        if stopped.is_some() && redo_files.last() < Some(&number) {
            break;
        }
        let path = files::path(folder, REDO, number);
        let log = map(&path)?;
        let found = Header::decode(&log).map_err(refusal(&path))?;
        if found.number != number {
            return Err(refusal(&path)(format!("its header says that it is file {}", found.number)));
        }
        header.gci_limit = header.gci_limit.max(found.gci_limit);
        if let Some((earlier, offset)) = &stopped {
            if found.synced_bytes > FIRST_RECORD_AT || Record::decode(&log[FIRST_RECORD_AT as usize..]).is_some() {
                return Err(refusal(earlier)(format!("damaged at offset {offset}, though the log goes on")));
            }
            continue;
        }
        let end = replay.replay_file(&log, found.synced_bytes).map_err(refusal(&path))?;
        (header.number, header.synced_bytes) = (number, end.offset);
        unproven.push((path.clone(), found.synced_bytes..end.offset));
        match end.is_closed {
            true => last_checkpoint.closed_redo_bytes += end.offset,
            false => stopped = Some((path, end.offset)),
        }
    }
    let (clock, horizon, last_place) = (replay.clock, replay.horizon, replay.last_place);
    let (folder, (catalog, backlog)) = (folder.into(), replay.finish());
    let kept_redo_bytes = restart.membership.map_or(0, |membership| membership.kept_redo_bytes);
    Ok(Recovered {
        folder,
        catalog,
        backlog,
        last_checkpoint,
        first,
        header,
        unproven,
        clock,
        horizon,
        last_place,
        kept_redo_bytes,
    })
}

impl Recovered {
    /// Mends the folder, and makes an engine that goes on from it.
    pub fn open(self, config: EngineConfig, durability: Durability) -> io::Result<(Arc<Engine>, Backlog)> {
        let (folder, first_gci) = (&self.folder, self.header.gci_limit);
        let path = files::path(folder, REDO, self.header.number);
        if !path.exists() {
            runtime::write_atomically(&path, &Header::empty_file(self.header.number, first_gci))?;
        }
        // A process that was killed may have left what we have just read in the page cache only.
        runtime::sync_parent(&path)?;
        for (path, range) in self.unproven {
            let file = File::open(&path)?;
            file.rewrite(range).and_then(|()| file.sync_now())?;
        }
        // Cut the torn tail, so that nothing beyond it can come back to life. Only then say that all is synced.
        let (file, header) = (File::open(&path)?, Header { gci_limit: first_gci + GCI_LEASE, ..self.header });
        file.set_size(header.synced_bytes)?;
        file.sync_now()?;
        file.write_now(&header.encode(), 0)?;
        file.sync_now()?;

        let unused = files::numbers(folder, REDO)?.into_iter().rev().take_while(|&number| number > header.number);
        let unused = unused.map(|number| files::path(folder, REDO, number));
        unused
            .chain(files::outdated(folder, self.first, self.kept_redo_bytes)?)
            .try_for_each(|path| files::remove(&path))?;
        let redo = Redo::resume(file, header, durability);
        let from = Resumption {
            first_gci,
            last_loggable: self.backlog.last_loggable,
            last_place: self.last_place,
            clock: self.clock,
            horizon: self.horizon,
        };
        Ok((Engine::new(config, self.catalog, redo, from), self.backlog))
    }
}
