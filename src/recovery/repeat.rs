//! Repeats another node's redo on a running engine, a transaction at a time.

use std::sync::Arc;

use bytes::Bytes;

use super::image::Tombstones;
use super::loader;
use crate::error::{Code, Error, Result};
use crate::schema::TableKind;
use crate::store::{Batches, Commit, Judge};
use crate::txn::redo::format::{self, Record};
use crate::txn::{Engine, Lineage, Place, SchemaRecord, Sealed, system};

pub struct Repeater {
    engine: Arc<Engine>,
    lineage: Lineage,
    keeps_rows: bool,
    /// The records of the transaction that is arriving: each whole, and decoded.
    records: Vec<(Bytes, Part)>,
    is_local: bool,
    judge: Judge,
    key: Vec<u8>,
}

enum Part {
    Changes { table: u32, logging: format::Logging, format: crate::schema::LogFormat, entries: Bytes },
    Schema(Bytes),
    Tombstones(Bytes),
    Receipt(Bytes),
}

/// What the caller may have to act on.
#[derive(Default)]
pub struct Repeated {
    pub receipts: Vec<Bytes>,
    /// Of `system::SHARED`.
    pub changes_shared: bool,
}

fn malformed(what: &str) -> Error {
    Error::new(Code::STORAGE, format!("The leader's redo holds {what}"))
}

impl Repeater {
    pub fn new(engine: Arc<Engine>, lineage: Lineage, keeps_rows: bool) -> Self {
        let (records, judge, key) = Default::default();
        Self { engine, lineage, keeps_rows, records, is_local: false, judge, key }
    }

    /// Takes whole records. What it commits is not yet durable. It must not be abandoned half way.
    pub async fn repeat(&mut self, mut log: Bytes, repeated: &mut Repeated) -> Result<()> {
        while !log.is_empty() {
            let (record, size) = Record::decode(&log).ok_or_else(|| malformed("a damaged record"))?;
            self.is_local |= record.is_local();
            let part = match record {
                Record::Changes { table, logging, format, entries } => {
                    Some(Part::Changes { table, logging, format, entries: log.slice_ref(entries) })
                }
                Record::Schema(json) => Some(Part::Schema(log.slice_ref(json))),
                Record::Tombstones(payload) => Some(Part::Tombstones(log.slice_ref(payload))),
                Record::Receipt(note) => Some(Part::Receipt(log.slice_ref(note))),
                Record::Commit(commit) => {
                    let place = Place::from(commit);
                    if !std::mem::take(&mut self.is_local)
                        && self.lineage.holds(place)
                        && place > self.engine.last_place()
                    {
                        self.commit(commit, repeated).await?;
                    }
                    self.records.clear();
                    None
                }
                // Only a restore writes the first, and a copy of the data begins after it.
                Record::Restored(_) | Record::End => return Err(malformed("a stray record")),
            };
            let whole = log.split_to(size);
            self.records.extend(part.map(|part| (whole, part)));
        }
        Ok(())
    }

    async fn commit(&mut self, commit: Commit, repeated: &mut Repeated) -> Result<()> {
        let (mut transaction, catalog) = (self.engine.begin_repeating(commit), self.engine.catalog());
        let (mut sealed, mut schema, mut receipt) = (Vec::with_capacity(self.records.len()), None, None);
        for (whole, part) in self.records.drain(..) {
            match part {
                Part::Changes { table, logging, format, entries } => {
                    repeated.changes_shared |= table == system::SHARED;
                    let table = catalog.table_by_id(table).ok_or_else(|| malformed("changes to an unknown table"))?;
                    sealed.push(transaction.adopt(table, logging, format, whole).await?);
                    if table.kind() == TableKind::User && !self.keeps_rows {
                        continue;
                    }
                    let mut batches = Batches::new(table);
                    loader::sort_changes(&mut batches, &entries, commit, logging.reaches_binlog(), &mut self.key)
                        .ok_or_else(|| malformed("a malformed row"))?;
                    for (partition, batch) in batches.by_partition.iter().enumerate().filter(|(_, it)| !it.is_empty()) {
                        transaction.share(table, partition).await?.apply(batch, &self.judge).await?;
                    }
                }
                Part::Schema(json) => {
                    schema = Some(
                        serde_json::from_slice::<SchemaRecord>(&json).map_err(|_| malformed("an unreadable schema"))?,
                    )
                }
                Part::Tombstones(payload) => {
                    let tombstones = Tombstones::decode(payload).ok_or_else(|| malformed("a malformed tombstone"))?;
                    let table = catalog.table_by_id(tombstones.table);
                    tombstones.load(table.ok_or_else(|| malformed("tombstones of an unknown table"))?);
                    sealed.push(Sealed::unlogged(whole));
                }
                Part::Receipt(note) => {
                    // A third node may catch up from this one's redo.
                    transaction.attach_receipt(&note);
                    receipt = Some(note);
                }
            }
        }
        match schema {
            Some(schema) => transaction.repeat_schema_change(&schema, &sealed).await?,
            None => drop(transaction.commit_sealed(&sealed, None).await?),
        }
        repeated.receipts.extend(receipt);
        Ok(())
    }
}
