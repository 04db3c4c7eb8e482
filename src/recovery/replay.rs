//! Replays a checkpoint and redo files into a catalog. It is given bytes, and does no I/O.

use bytes::Bytes;

use super::image::{self, ImageDecoder, ImageHead, Part, Tombstones};
use super::loader::{self, Loader};
use super::{Membership, Restart};
use crate::binlog::Backlog;
use crate::epoch::Epoch;
use crate::schema::TableKind;
use crate::stamp::Time;
use crate::store::{Commit, Lsn};
use crate::suma::{EpochChanges, Piece};
use crate::txn::redo::format::{FIRST_RECORD_AT, Logging, Record};
use crate::txn::{Catalog, Place, SchemaChange, SchemaRecord};

pub struct Replay {
    catalog: Catalog,
    loader: Loader,
    binlog_covers: Option<Epoch>,
    membership: Option<Membership>,
    backlog: Backlog,
    pub last_place: Place,
    /// Gives the commit order.
    commits: Lsn,
    /// The latest stamp's time, and the last commit's horizon.
    pub clock: Time,
    pub horizon: Time,
}

/// Where a redo file's last whole transaction ends.
pub struct FileEnd {
    pub offset: u64,
    /// The log goes on in the next file.
    pub is_closed: bool,
}

impl Replay {
    pub fn new(catalog: Catalog, restart: &Restart) -> Self {
        Self {
            loader: Loader::new(catalog.partitions()),
            catalog,
            binlog_covers: restart.binlog_covers,
            membership: restart.membership.cloned(),
            last_place: Place::default(),
            backlog: Backlog::default(),
            commits: 0,
            clock: 0,
            horizon: Time::MAX,
        }
    }

    pub fn finish(mut self) -> (Catalog, Backlog) {
        self.loader.flush();
        (self.catalog, self.backlog)
    }

    pub fn load_image(&mut self, file: Bytes) -> Result<(), String> {
        let (mut decoder, mut at, mut records) = (ImageDecoder::default(), 0, Vec::new());
        while at < file.len() || !decoder.is_complete() {
            let damaged = |problem: &str| format!("damaged at offset {at}: {problem}");
            let size = file[at..].first_chunk().map(image::record_bytes).filter(|size| at + size <= file.len());
            let size = size.ok_or_else(|| damaged("it ends too soon"))?;
            match decoder.decode(file.slice(at..at + size)).map_err(|problem| damaged(&problem))? {
                Part::Head(head) => self.create_schema(head).ok_or_else(|| damaged("an impossible schema"))?,
                Part::Rows { table, rows } => {
                    let table = self.catalog.table_by_id(table).ok_or_else(|| damaged("rows of an unknown table"))?;
                    records.push((at, table.clone(), rows));
                }
                Part::Tombstones(tombstones) => self.bury(&tombstones).map_err(damaged)?,
                Part::End => {}
            }
            at += size;
        }
        loader::load_rows(self.catalog.partitions(), &records)
            .map_err(|at| format!("damaged at offset {at}: a malformed row"))
    }

    fn bury(&self, tombstones: &Tombstones) -> Result<(), &'static str> {
        self.catalog
            .table_by_id(tombstones.table)
            .map(|table| tombstones.load(table))
            .ok_or("has tombstones of an unknown table")
    }

    fn create_schema(&mut self, head: ImageHead) -> Option<()> {
        let tables = head.tables.into_iter().map(|table| SchemaChange::CreateTable {
            id: table.id,
            def: table.def,
            rows_of: None,
            reshape: None,
        });
        for change in head.databases.into_iter().map(SchemaChange::CreateDatabase).chain(tables) {
            self.catalog.admits(&change).then(|| self.catalog.apply(&change))?;
        }
        self.catalog.raise_next_id(head.next_table_id);
        self.last_place = head.place;
        self.clock = head.clock.min(crate::stamp::MAX_TIME);
        // Redo no longer has these epochs, so if the binlog lacks one, it is gone.
        self.backlog.has_gap = self.binlog_covers.is_some_and(|covered| head.last_loggable > covered);
        (self.backlog.last_epoch, self.backlog.last_loggable) = (head.epoch, head.last_loggable);
        Some(())
    }

    /// Replays every whole transaction of a file that is known to be synced up to `synced_bytes`.
    pub fn replay_file(&mut self, log: &Bytes, synced_bytes: u64) -> Result<FileEnd, String> {
        let (mut at, mut end, mut records) = (FIRST_RECORD_AT as usize, FIRST_RECORD_AT, Vec::new());
        while let Some((record, size)) = log.get(at..).and_then(Record::decode) {
            at += size;
            match record {
                Record::End if records.is_empty() => return Ok(FileEnd { offset: at as u64, is_closed: true }),
                Record::Commit(commit) => {
                    let (is_local, lineage) =
                        (records.iter().any(Record::is_local), self.membership.as_ref().map(|it| &it.lineage));
                    // A node's own commits lie in no epoch of its cluster.
                    let (is_aside, is_disowned) = (
                        is_local && lineage.is_some(),
                        !is_local && lineage.is_some_and(|it| !it.holds(commit.into())),
                    );
                    self.commits += 1;
                    for record in records.drain(..).filter(|_| !is_disowned) {
                        let replayed = self.replay(log, record, commit);
                        replayed.map_err(|problem| format!("damaged at offset {end}: the transaction {problem}"))?;
                    }
                    (end, self.clock) = (at as u64, self.clock.max(commit.stamp.time));
                    if !is_aside && !is_disowned {
                        (self.backlog.last_epoch, self.horizon) = (commit.epoch, commit.horizon);
                    }
                    if !is_local && !is_disowned {
                        self.last_place = self.last_place.max(commit.into());
                    }
                }
                record => records.push(record),
            }
        }
        if end < synced_bytes {
            return Err(format!("damaged at offset {at}, though it was synced up to {synced_bytes}"));
        }
        Ok(FileEnd { offset: end, is_closed: false })
    }

    fn replay(&mut self, log: &Bytes, record: Record, commit: Commit) -> Result<(), String> {
        match record {
            Record::Changes { table, logging, format, entries } => {
                let table = self.catalog.table_by_id(table).ok_or("changes an unknown table")?.clone();
                let (changes, lsn) = (log.slice_ref(entries), self.commits);
                if table.kind() != TableKind::User || self.membership.as_ref().is_none_or(|it| it.keeps_rows) {
                    self.loader
                        .add(&table, &changes, commit, logging.reaches_binlog())
                        .ok_or("holds a malformed row")?;
                }
                if let Some(unlogged) = self.note_logging(logging, commit) {
                    let passive = logging == Logging::Passive;
                    unlogged.partitions[0].push(Piece {
                        lsn,
                        stamp: commit.stamp,
                        table: table.schema.clone(),
                        format,
                        changes,
                        passive,
                    });
                }
            }
            Record::Schema(json) => {
                let record: SchemaRecord =
                    serde_json::from_slice(json).map_err(|error| format!("holds an unreadable schema: {error}"))?;
                self.change_schema(&record).ok_or("makes an impossible schema change")?;
                if let Some(unlogged) = self.note_logging(record.logging(), commit) {
                    unlogged.ddl = record.logged;
                }
            }
            Record::Tombstones(payload) => {
                self.bury(&Tombstones::decode(log.slice_ref(payload)).ok_or("holds a malformed tombstone")?)?
            }
            Record::Restored(original) => {
                self.backlog.epochs.iter_mut().for_each(|epoch| epoch.original = Some(original))
            }
            Record::Receipt(_) => {}
            Record::Commit(_) | Record::End => return Err("has no commit".into()),
        }
        Ok(())
    }

    fn change_schema(&mut self, record: &SchemaRecord) -> Option<()> {
        if record.copies_rows() {
            self.loader.flush();
        }
        record.replay(&mut self.catalog)
    }

    /// Returns the epoch to add the change to, if it belongs in the binlog and is not there.
    fn note_logging(
        &mut self,
        logging: Logging,
        Commit { epoch, stamp, horizon }: Commit,
    ) -> Option<&mut EpochChanges> {
        let backlog = &mut self.backlog;
        if logging.is_loggable() {
            backlog.last_loggable = epoch;
        }
        self.binlog_covers.filter(|&covered| epoch > covered)?;
        backlog.has_gap |= logging == Logging::Missed;
        if !logging.reaches_binlog() || backlog.has_gap {
            return None;
        }
        if backlog.epochs.last().is_none_or(|last| last.epoch != epoch) {
            backlog.epochs.push(EpochChanges { epoch, partitions: vec![Vec::new()], ..EpochChanges::default() });
        }
        let unlogged = backlog.epochs.last_mut()?;
        (unlogged.clock, unlogged.horizon) = (stamp.time, horizon.min(stamp.time));
        Some(unlogged)
    }
}
