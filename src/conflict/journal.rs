//! `epochline.conflicts`: each losing change that no exceptions table takes, whole. The oldest make room.

use std::collections::VecDeque;
use std::fmt::Write;
use std::sync::Arc;

use crate::epoch::Epoch;
use crate::schema::TableSchema;
use crate::stamp::Stamp;
use crate::store::{Access, Cause, Incoming, Operation};
use crate::txn::{Engine, system};
use crate::value::{Collation, Datum};

pub const MAX_ROWS: usize = 100_000;
/// The newest row stays whatever its size.
pub const MAX_BYTES: usize = 64 << 20;

/// The applier's account of the table, which it keeps as it runs ahead of what is visible.
#[derive(Default)]
pub struct Journal {
    /// Each row's id and size, oldest first.
    rows: VecDeque<(u64, usize)>,
    bytes: usize,
}

/// What one transaction does to the table.
#[derive(Default)]
pub struct Entries {
    /// Each with its id.
    pub(super) added: VecDeque<(u64, Vec<u8>)>,
    added_bytes: usize,
    /// How many of the journal's rows go.
    evicted: usize,
    evicted_bytes: usize,
}

/// A row as a JSON object, with the columns that it came with. Binary strings are in hexadecimal.
fn as_json(table: &TableSchema, image: &[u8], present: Option<&[bool]>) -> Option<String> {
    let (mut json, quoted) = (String::from("{"), |text: String| serde_json::Value::String(text).to_string());
    let columns = table.def.columns.iter().zip(table.layout.fields(Some(image).filter(|image| !image.is_empty())?));
    for (_, (column, field)) in columns.enumerate().filter(|(at, _)| present.is_none_or(|present| present[*at])) {
        let value = match column.ty.value(field) {
            Datum::Null => "null".into(),
            Datum::Text(bytes, Collation::Binary) => quoted(bytes.iter().fold("0x".into(), |mut hex, byte| {
                let _ = write!(hex, "{byte:02x}");
                hex
            })),
            Datum::Int(number) => number.to_string(),
            other => quoted(other.to_string()),
        };
        let _ = write!(json, "{}{}: {value}", if json.len() > 1 { ", " } else { "" }, quoted(column.name.clone()));
    }
    Some(json + "}")
}

pub(super) struct Loss<'a> {
    pub table: &'a TableSchema,
    pub change: Incoming<'a>,
    pub cause: Cause,
    pub winner: Option<Stamp>,
}

impl Journal {
    pub fn load(engine: &Arc<Engine>) -> Self {
        let (table, snapshot) = (engine.catalog().system_table(system::CONFLICTS), engine.snapshot(None));
        let mut scan = snapshot.scan(&table, Access::Primary(Default::default()), false);
        let next = || scan.next_row().map(|row| (system::number(table.layout(), row.image, 0), row.image.len()));
        let rows: VecDeque<_> = std::iter::from_fn(next).collect();
        Self { bytes: rows.iter().map(|(_, bytes)| bytes).sum(), rows }
    }

    pub(super) fn add(&self, entries: &mut Entries, own: &TableSchema, (source_id, epoch): (u32, Epoch), loss: Loss) {
        let Loss { table, change, cause, winner } = loss;
        let id = entries.added.back().map(|(id, _)| id).or(self.rows.back().map(|(id, _)| id)).map_or(1, |id| id + 1);
        let shown = |stamp: Stamp| (stamp != Stamp::PENDING && stamp != Stamp::ZERO).then(|| stamp.to_string());
        let (name, shape) = (&table.def.name, change.source.shape.as_deref());
        let operation = match change.operation {
            Operation::Write => "WRITE_ROW",
            Operation::Update => "UPDATE_ROW",
            Operation::Delete => "DELETE_ROW",
        };
        let (before, after) = (shape.map(|shape| &*shape.before), shape.map(|shape| &*shape.after));
        let texts = [
            shown(change.stamp),
            winner.and_then(shown),
            as_json(table, change.before, before),
            as_json(table, change.after, after),
        ];

        let mut image = Vec::new();
        let mut builder = own.layout.builder(&mut image);
        let fields: [&[u8]; 8] = [
            &id.to_le_bytes(),
            &source_id.to_le_bytes(),
            &epoch.0.to_le_bytes(),
            name.database.as_bytes(),
            name.table.as_bytes(),
            operation.as_bytes(),
            cause.name().as_bytes(),
            &change.source.origin.to_le_bytes(),
        ];
        fields
            .map(Some)
            .into_iter()
            .chain(texts.iter().map(|text| text.as_deref().map(str::as_bytes)))
            .for_each(|field| builder.push(field));
        entries.added_bytes += image.len();
        entries.added.push_back((id, image));
        self.make_room(entries);
    }

    fn make_room(&self, entries: &mut Entries) {
        loop {
            let rows = self.rows.len() - entries.evicted + entries.added.len();
            if rows == 1 || (rows <= MAX_ROWS && self.bytes - entries.evicted_bytes + entries.added_bytes <= MAX_BYTES)
            {
                return;
            }
            match self.rows.get(entries.evicted) {
                Some((_, bytes)) => {
                    (entries.evicted, entries.evicted_bytes) = (entries.evicted + 1, entries.evicted_bytes + bytes)
                }
                None => entries.added_bytes -= entries.added.pop_front().map_or(0, |(_, image)| image.len()),
            }
        }
    }

    pub(super) fn evicted_ids(&self, entries: &Entries) -> impl Iterator<Item = u64> {
        self.rows.range(..entries.evicted).map(|(id, _)| *id)
    }

    /// Notes that the entries have committed.
    pub fn record(&mut self, entries: Entries) {
        self.rows.drain(..entries.evicted);
        self.rows.extend(entries.added.iter().map(|(id, image)| (*id, image.len())));
        self.bytes = self.bytes - entries.evicted_bytes + entries.added_bytes;
    }
}
