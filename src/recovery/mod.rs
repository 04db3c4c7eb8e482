//! Restart: rebuilds the tables from the redo log, and collects the epochs that the binlog lacks.

mod loader;

use std::io;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use loader::Loader;

use crate::binlog::Backlog;
use crate::epoch::Epoch;
use crate::runtime::{self, File, Segment};
use crate::store::{Lsn, TableCopy};
use crate::suma::{EpochChanges, Piece};
use crate::txn::redo::format::{FIRST_LSN, Header, Logging, Record};
use crate::txn::redo::{Durability, Redo};
use crate::txn::{Catalog, Engine, EngineConfig, GCI_LEASE, SchemaRecord};

const REDO_FILE: &str = "redo.000001";

pub struct Restart<'a> {
    pub folder: &'a Path,
    pub partitions: usize,
    pub durability: Durability,
    pub engine: EngineConfig,
    /// How far the binlog goes, if there is one to go on with.
    pub binlog_covers: Option<Epoch>,
}

struct Replay {
    log: Bytes,
    catalog: Catalog,
    loader: Loader,
    binlog_covers: Option<Epoch>,
    backlog: Backlog,
}

pub fn recover(restart: Restart) -> io::Result<(Arc<Engine>, Backlog)> {
    let path = restart.folder.join(REDO_FILE);
    if !path.try_exists().map_err(runtime::about(&path))? {
        if restart.binlog_covers.is_some() {
            return Err(runtime::about(&path)(io::Error::other("the redo log is missing, and with it all data")));
        }
        let mut empty = Header { synced_lsn: FIRST_LSN, gci_limit: 1 }.encode();
        empty.resize(FIRST_LSN as usize, 0);
        runtime::write_atomically(&path, &empty)?;
    }
    let mut replay = Replay {
        log: Arc::new(Segment::open(&path)?).share(),
        catalog: Catalog::new(restart.partitions),
        loader: Loader::new(restart.partitions),
        binlog_covers: restart.binlog_covers,
        backlog: Backlog::default(),
    };
    let (header, end) = replay.run().map_err(|problem| runtime::about(&path)(io::Error::other(problem)))?;

    // Cut the torn tail, so that nothing beyond it can come back to life. Only then say that all is synced.
    let (file, first_gci) = (File::open(&path)?, header.gci_limit);
    file.set_size(end)?;
    file.sync_now()?;
    let header = Header { synced_lsn: end, gci_limit: first_gci + GCI_LEASE };
    file.write_now(&header.encode(), 0)?;
    file.sync_now()?;
    let redo = Redo::resume(file, header, restart.durability);
    Ok((Engine::new(restart.engine, replay.catalog, redo, first_gci), replay.backlog))
}

impl Replay {
    /// Replays every whole transaction. Returns the log's header and where the last of them ends.
    fn run(&mut self) -> Result<(Header, Lsn), String> {
        let log = self.log.clone();
        let header = Header::decode(&log)?;
        let (mut at, mut end, mut records) = (FIRST_LSN as usize, FIRST_LSN, Vec::new());
        while let Some((record, size)) = log.get(at..).and_then(Record::decode) {
            at += size;
            let Record::Commit(epoch) = record else {
                records.push(record);
                continue;
            };
            for record in records.drain(..) {
                let replayed = self.replay(record, at as Lsn, epoch);
                replayed.map_err(|problem| format!("the transaction at offset {end} {problem}"))?;
            }
            (end, self.backlog.last_epoch) = (at as Lsn, epoch);
        }
        if end < header.synced_lsn || log.len() < FIRST_LSN as usize {
            return Err(format!("damaged at offset {at}, though it was synced up to {}", header.synced_lsn));
        }
        self.loader.flush();
        Ok((header, end))
    }

    fn replay(&mut self, record: Record, lsn: Lsn, epoch: Epoch) -> Result<(), String> {
        match record {
            Record::Changes { table, logging, entries } => {
                let table = self.catalog.table_by_id(table).ok_or("changes an unknown table")?.clone();
                let changes = self.log.slice_ref(entries);
                self.loader.add(&table, &changes, epoch).ok_or("holds a malformed row")?;
                if let Some(unlogged) = self.note_logging(logging, epoch) {
                    let passive = logging == Logging::Passive;
                    unlogged.partitions[0].push(Piece { lsn, table: table.schema.clone(), changes, passive });
                }
            }
            Record::Schema(json) => {
                let record: SchemaRecord =
                    serde_json::from_slice(json).map_err(|error| format!("holds an unreadable schema: {error}"))?;
                self.change_schema(&record);
                let logging = match (&record.logged, record.missed) {
                    (Some(_), _) => Logging::Logged,
                    (None, true) => Logging::Missed,
                    (None, false) => Logging::Unlogged,
                };
                if let Some(unlogged) = self.note_logging(logging, epoch) {
                    unlogged.ddl = record.logged;
                }
            }
            Record::Commit(_) => {}
        }
        Ok(())
    }

    fn change_schema(&mut self, record: &SchemaRecord) {
        let old = record.copies_rows().then(|| self.catalog.clone());
        record.changes.iter().for_each(|change| self.catalog.apply(change));
        if let Some(old) = old {
            self.loader.flush();
            for (from, to) in record.copies(&old, &self.catalog) {
                let mut copy = TableCopy::new(from, to);
                while copy.step() {}
            }
        }
    }

    /// Returns the epoch to add the change to, if it belongs in the binlog and is not there.
    fn note_logging(&mut self, logging: Logging, epoch: Epoch) -> Option<&mut EpochChanges> {
        let backlog = &mut self.backlog;
        if matches!(logging, Logging::Logged | Logging::Missed) {
            backlog.last_loggable = epoch;
        }
        self.binlog_covers.filter(|&covered| epoch > covered)?;
        backlog.has_gap |= logging == Logging::Missed;
        if !logging.reaches_binlog() || backlog.has_gap {
            return None;
        }
        if backlog.epochs.last().is_none_or(|last| last.epoch != epoch) {
            backlog.epochs.push(EpochChanges { epoch, partitions: vec![Vec::new()], ddl: None });
        }
        backlog.epochs.last_mut()
    }
}
