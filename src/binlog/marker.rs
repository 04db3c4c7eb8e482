//! What MySQL's format has no field for, in an Ignorable event, which stock readers skip.
//!
//! ```text
//! "EPLN" | version u8 | fields, each: tag u8 | length-encoded length | bytes
//! ```
//!
//! Readers skip tags that they do not know. The version rises only for a change that they must not skip.

use super::event::malformed;
use crate::epoch::{Epoch, Original};
use crate::error::{Error, Result};
use crate::mysql::{Put, Reader};
use crate::schema::{TableDef, TableKind, TableSchema};
use crate::stamp::{MAX_TIME, Stamp, Time};
use crate::suma::LoggedDdl;
use crate::txn::RowsDigest;

const MAGIC: &[u8] = b"EPLN";
const VERSION: u8 = 1;

const HISTORY: u8 = 1;
const EPOCHS: u8 = 2;
const COUNTS: u8 = 3;
const TIMES: u8 = 4;
const TRUNCATED: u8 = 5;
/// One for each table that needs it: its id u32, then a bitmap of its NOT NULL columns with a default.
const DEFAULTED: u8 = 6;
/// One for each of the epoch's index rows, with `ndb_log_orig`.
pub(super) const ORIGIN: u8 = 7;
const ORIGINAL: u8 = 8;
/// The digest u128 of the rows without a key that its ALTER TABLE has numbered.
const NUMBERED: u8 = 9;

/// One opens each epoch's transaction. Another opens each file: its `epoch` is the last one that
/// earlier files have dealt with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marker {
    /// Epoch numbers mean something only within one history.
    pub history: u128,
    pub epoch: Epoch,
    /// The epoch that was logged before.
    pub previous: Epoch,
    /// Inserts, updates, deletes and schema changes, as in `mysql.ndb_binlog_index`.
    pub counts: [u32; 4],
    /// No stamp in the epoch is later. 0 if its rows have none.
    pub clock: Time,
    /// No later epoch brings a write from before this time.
    pub horizon: Time,
    /// The stamp of its TRUNCATE.
    pub truncated: Option<Stamp>,
    /// If a restore made the epoch.
    pub original: Option<Original>,
}

pub fn defaulted_bitmap(def: &TableDef) -> Vec<u8> {
    let defaulted: Vec<_> =
        def.columns.iter().map(|column| !column.nullable && (column.default.is_some() || column.default_now)).collect();
    let mut bitmap = Vec::new();
    super::rows::put_bitmap(&defaulted, &mut bitmap);
    bitmap
}

/// Adds to an encoded marker what a reader needs to know before it drops a column that it lacks.
pub(super) fn add_defaulted_columns(table: &TableSchema, out: &mut Vec<u8>) {
    let bitmap = defaulted_bitmap(&table.def);
    if bitmap.iter().any(|&byte| byte != 0) {
        out.push(DEFAULTED);
        out.put_counted(&[&table.id.to_le_bytes(), &bitmap[..]].concat());
    }
}

/// Adds to an encoded marker what a replica needs to check that it has numbered rows as the source did.
pub(super) fn add_numbered_rows(ddl: &LoggedDdl, out: &mut Vec<u8>) {
    let LoggedDdl { survivors: Some(rows), stamp: None, .. } = ddl else { return };
    let (table, mut digest) = (TableSchema::new(rows.id, TableKind::User, rows.def.clone()), RowsDigest::default());
    rows.images.iter().for_each(|image| digest.add(&table, image));
    out.push(NUMBERED);
    out.put_counted(&digest.0.to_le_bytes());
}

pub fn numbered_rows(marker: &[u8]) -> Option<RowsDigest> {
    Some(RowsDigest(u128::from_le_bytes(*fields(marker, NUMBERED).next()?.first_chunk()?)))
}

pub(super) fn fields(marker: &[u8], wanted: u8) -> impl Iterator<Item = &[u8]> {
    let mut fields = Reader(marker.get(MAGIC.len() + 1..).unwrap_or_default());
    let fields = std::iter::from_fn(move || Some((fields.u8().ok()?, fields.counted().ok()?)));
    fields.filter_map(move |(tag, field)| (tag == wanted).then_some(field))
}

pub fn defaulted_columns(marker: &[u8], table_id: u64) -> &[u8] {
    fields(marker, DEFAULTED).find_map(|field| field.strip_prefix(&(table_id as u32).to_le_bytes())).unwrap_or_default()
}

impl Marker {
    /// Whether it is that of DDL after which more transactions, of the same epoch, give stock readers some rows again.
    pub fn is_continued(&self) -> bool {
        self.counts[3] > 0 && self.counts[0] > 0
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        out.extend(MAGIC);
        out.push(VERSION);
        let epochs = [self.epoch.0, self.previous.0].map(u64::to_le_bytes);
        let counts = self.counts.map(u32::to_le_bytes);
        let (times, truncated) = ([self.clock, self.horizon].map(u64::to_le_bytes), self.truncated.map(Stamp::encode));
        let fields = [
            (HISTORY, &self.history.to_le_bytes()[..]),
            (EPOCHS, epochs.as_flattened()),
            (COUNTS, counts.as_flattened()),
            (TIMES, times.as_flattened()),
        ];
        for (tag, bytes) in fields.into_iter().chain(truncated.as_ref().map(|stamp| (TRUNCATED, &stamp[..]))) {
            out.push(tag);
            out.put_counted(bytes);
        }
        if let Some(original) = self.original {
            out.push(ORIGINAL);
            out.put_counted(&original.encode());
        }
    }

    /// `None` if the Ignorable event is somebody else's.
    pub fn decode(body: &[u8]) -> Result<Option<Self>> {
        let Some([version, fields @ ..]) = body.strip_prefix(MAGIC) else { return Ok(None) };
        if *version > VERSION {
            return Err(Error::unsupported(format_args!("epoch markers of version {version}")));
        }
        let read = |mut fields: Reader| {
            let mut marker = Self::default();
            while !fields.is_empty() {
                let (tag, mut field) = (fields.u8()?, Reader(fields.counted()?));
                match tag {
                    HISTORY => marker.history = u128::from(field.uint(8)?) | u128::from(field.uint(8)?) << 64,
                    EPOCHS => (marker.epoch, marker.previous) = (Epoch(field.uint(8)?), Epoch(field.uint(8)?)),
                    COUNTS => marker.counts = [field.u32()?, field.u32()?, field.u32()?, field.u32()?],
                    TIMES => (marker.clock, marker.horizon) = (field.uint(8)?, field.uint(8)?),
                    ORIGINAL => marker.original = Original::decode(field.rest()),
                    TRUNCATED => marker.truncated = Stamp::decode(field.take(Stamp::BYTES)?),
                    _ => {}
                }
            }
            Ok(marker)
        };
        let marker = read(Reader(fields)).map_err(|_: Error| malformed("an epoch marker ends too soon"))?;
        if marker.clock.max(marker.truncated.map_or(0, |stamp| stamp.time)) > MAX_TIME - (1 << 56) {
            return Err(malformed("an epoch marker has an impossible time"));
        }
        Ok(Some(marker))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_fields_are_skipped_and_a_later_version_is_not() {
        let marker = Marker {
            history: 7 << 64 | 3,
            epoch: Epoch::new(5, 1),
            previous: Epoch(9),
            counts: [1, 2, 3, 0],
            clock: 8,
            horizon: 6,
            truncated: Some(Stamp::ZERO),
            original: Some(Original { history: 4, epoch: Epoch(2) }),
        };
        let mut body = Vec::new();
        marker.encode(&mut body);
        body.extend([200, 2, 0xaa, 0xbb]);
        assert_eq!(Marker::decode(&body), Ok(Some(marker)));
        assert!(Marker::decode(&body[..body.len() - 1]).is_err());
        body[MAGIC.len()] += 1;
        assert!(Marker::decode(&body).is_err());
        assert_eq!(Marker::decode(b"other"), Ok(None));
    }
}
