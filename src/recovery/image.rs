//! An image: the schema and all rows at a cut. A checkpoint file is one, and so is a backup's stream.
//!
//! It is a run of records, framed and checksummed as in the redo log:
//!
//! ```text
//! head: magic 8 | version u32 | `ImageHead` as JSON
//! rows: table id u32 | for each row: ROW_GCI64 u64 | ROW_AUTHOR u8 | length u32 | stamp 12 | image
//! tombstones: see `tombstones`
//! end:  the number of records before it, u64
//! ```
//!
//! Version 1 had no tombstones, and rows without a stamp, under another kind.

use std::ops::Range;

use bytes::{Buf, BufMut, Bytes};
use serde::{Deserialize, Serialize};

use super::tombstones::TombstoneEncoder;
pub use super::tombstones::Tombstones;
use crate::epoch::Epoch;
use crate::schema::{DatabaseDef, TableDef, TableId, TableKind};
use crate::stamp::{Stamp, Time};
use crate::store::{Access, Scan, Table, Version};
use crate::txn::redo::format;
pub use crate::txn::redo::format::{FRAME_BYTES, record_bytes};
use crate::txn::{Cut, Place, system};

const MAGIC: &[u8] = b"EPLIMAGE";
const VERSION: u32 = 2;
const HEAD: u8 = 16;
const UNSTAMPED_ROWS: u8 = 17;
const END: u8 = 18;
const ROWS: u8 = 19;
const ROW_FRONT_BYTES: usize = 13;
/// Small enough that making one delays no commit noticeably.
pub(super) const RECORD_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ImageHead {
    pub epoch: Epoch,
    pub last_loggable: Epoch,
    pub next_table_id: TableId,
    /// No stamp in the image is later.
    #[serde(default)]
    pub clock: Time,
    /// Of its last commit.
    #[serde(default)]
    pub place: Place,
    /// System databases and tables are left out; the rows of system tables are not.
    pub databases: Vec<DatabaseDef>,
    pub tables: Vec<TableImage>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableImage {
    pub id: TableId,
    /// Its `first_auto_increment` is the next value to hand out.
    pub def: TableDef,
}

pub struct ImageEncoder<'a> {
    cut: &'a Cut,
    /// Those still to be read, last first.
    tables: Vec<&'a Table>,
    /// The table that is being read: its rows, until they are done, and its tombstones.
    reading: Option<(TableId, Option<Scan<'a>>, TombstoneEncoder<'a>)>,
    records: u64,
    has_ended: bool,
}

impl<'a> ImageEncoder<'a> {
    /// For a backup: without the accounts and passwords that a cluster's nodes share.
    pub fn new(cut: &'a Cut) -> Self {
        Self::with_rows_of(cut, |table| table.schema.id != system::SHARED)
    }

    pub fn with_rows_of(cut: &'a Cut, is_wanted: impl Fn(&Table) -> bool) -> Self {
        let mut tables: Vec<&Table> =
            cut.catalog.all_tables().map(|table| &**table).filter(|it| is_wanted(it)).collect();
        tables.reverse();
        Self { cut, tables, reading: None, records: 0, has_ended: false }
    }

    pub fn next_record(&mut self) -> Option<Vec<u8>> {
        let record = match self.records {
            _ if self.has_ended => return None,
            0 => self.head(),
            count => self.rows().unwrap_or_else(|| {
                self.has_ended = true;
                format::record(END, &count.to_le_bytes())
            }),
        };
        self.records += 1;
        Some(record)
    }

    fn head(&self) -> Vec<u8> {
        let Cut { epoch, last_loggable, catalog, .. } = self.cut;
        let describe = |table: &Table| TableImage {
            id: table.schema.id,
            def: TableDef { first_auto_increment: table.peek_auto_increment(), ..table.def().clone() },
        };
        let head = ImageHead {
            epoch: *epoch,
            last_loggable: *last_loggable,
            place: self.cut.place,
            next_table_id: catalog.next_id(),
            clock: self.cut.snapshot.engine().clock_time(),
            databases: catalog
                .databases()
                .filter(|database| !system::is_system_database(&database.name))
                .cloned()
                .collect(),
            tables: catalog
                .all_tables()
                .filter(|table| table.kind() == TableKind::User)
                .map(|table| describe(table))
                .collect(),
        };
        let json = serde_json::to_vec(&head).expect("the head has no map that JSON could refuse");
        format::record(HEAD, &[MAGIC, &VERSION.to_le_bytes(), &json].concat())
    }

    /// The next rows or tombstones of one table, unless none has any left.
    fn rows(&mut self) -> Option<Vec<u8>> {
        loop {
            if self.reading.is_none() {
                let table = self.tables.pop()?;
                let scan = self.cut.snapshot.scan(table, Access::Unordered, false).with_deleted();
                self.reading = Some((
                    table.schema.id,
                    Some(scan),
                    TombstoneEncoder::new(table, self.cut.snapshot.engine().has_source()),
                ));
            }
            let (table, scan, tombstones) = self.reading.as_mut()?;
            // Stored tombstones come after the rows, as a purge turns deleted rows into them.
            if scan.is_none() || tombstones.is_full() {
                match tombstones.next_record(scan.is_none()) {
                    None => self.reading = None,
                    record => return record,
                }
                continue;
            }
            let mut record = Vec::with_capacity(RECORD_BYTES + RECORD_BYTES / 16);
            record.put_bytes(0, FRAME_BYTES);
            record.put_u8(ROWS);
            record.put_u32_le(*table);
            let empty = record.len();
            while record.len() < RECORD_BYTES && !tombstones.is_full() {
                let Some(Version { row, stamp, is_deleted }) = scan.as_mut()?.next_version() else {
                    *scan = None;
                    break;
                };
                if is_deleted {
                    tombstones.add_row(row.image, stamp);
                    continue;
                }
                record.put_u64_le(row.gci.0);
                record.put_u8(row.author);
                record.put_u32_le(row.image.len() as u32);
                record.extend_from_slice(&stamp.encode());
                record.extend_from_slice(row.image);
            }
            if record.len() > empty {
                format::frame(&mut record);
                return Some(record);
            }
        }
    }
}

pub enum Part {
    Head(ImageHead),
    Rows { table: TableId, rows: Rows },
    Tombstones(Tombstones),
    End,
}

/// The rows of one record. Their images have not been checked against the table's layout.
pub struct Rows {
    pub bytes: Bytes,
    stamp_bytes: usize,
}

impl Rows {
    /// Each row's ROW_GCI64, ROW_AUTHOR and stamp, and where its image lies in `bytes`.
    pub fn iter(&self) -> impl Iterator<Item = (Epoch, u8, Stamp, Range<usize>)> {
        let mut at = 0;
        std::iter::from_fn(move || {
            let mut front = self.bytes.get(at..at + ROW_FRONT_BYTES + self.stamp_bytes)?;
            let (gci, author, length) = (Epoch(front.get_u64_le()), front.get_u8(), front.get_u32_le() as usize);
            let stamp = Stamp::decode(front).unwrap_or_default();
            at += ROW_FRONT_BYTES + self.stamp_bytes + length;
            (at <= self.bytes.len() && stamp.time <= crate::stamp::MAX_TIME).then_some((
                gci,
                author,
                stamp,
                at - length..at,
            ))
        })
    }
}

#[derive(Default)]
pub struct ImageDecoder {
    records: u64,
    is_complete: bool,
}

impl ImageDecoder {
    /// Takes exactly one record, the next. An error says what is wrong with it.
    pub fn decode(&mut self, record: Bytes) -> Result<Part, String> {
        let whole = format::unframe(&record).filter(|(_, _, size)| *size == record.len());
        let (kind, mut payload, _) = whole.ok_or("a record's checksum is wrong")?;
        let part = match (kind, self.records) {
            _ if self.is_complete => return Err("a record follows the last".into()),
            (HEAD, 0) => Part::Head(decode_head(payload)?),
            (format::TOMBSTONES, 1..) => Part::Tombstones(
                Tombstones::decode(record.slice_ref(payload)).ok_or("a record ends inside a tombstone")?,
            ),
            (ROWS | UNSTAMPED_ROWS, 1..) => {
                let table = payload.try_get_u32_le().map_err(|_| "a record of rows names no table")?;
                let rows =
                    Rows { bytes: record.slice_ref(payload), stamp_bytes: if kind == ROWS { Stamp::BYTES } else { 0 } };
                if rows.iter().last().map_or(0, |(.., image)| image.end) != rows.bytes.len() {
                    return Err("a record ends inside a row".into());
                }
                Part::Rows { table, rows }
            }
            (END, count @ 1..) if payload == count.to_le_bytes() => Part::End,
            _ => return Err("a record is missing or out of its place".into()),
        };
        self.records += 1;
        self.is_complete = matches!(part, Part::End);
        Ok(part)
    }

    pub fn is_complete(&self) -> bool {
        self.is_complete
    }
}

fn decode_head(payload: &[u8]) -> Result<ImageHead, String> {
    let mut rest = payload.strip_prefix(MAGIC).ok_or("it is no image")?;
    let head: ImageHead = match rest.try_get_u32_le().unwrap_or(0) {
        1..=VERSION => serde_json::from_slice(rest).map_err(|error| format!("its schema is unreadable: {error}"))?,
        other => return Err(format!("format version {other} is unknown to this release, which reads up to {VERSION}")),
    };
    match head.tables.iter().find(|table| !table.def.is_well_formed()) {
        Some(table) => Err(format!("the definition of table {:?} is malformed", table.def.name.to_string())),
        None => Ok(head),
    }
}
