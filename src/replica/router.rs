//! Sorts the rows of a transaction into a batch for each table and partition. A row whose table is the
//! same on both sides, and that comes whole, is neither copied nor decoded.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use hashbrown::{HashMap, HashSet};

use super::ApplyRules;
use super::dependent::Dependents;
use super::keyless::ContentIndex;
use super::reshape::Reshaper;
use crate::binlog::event::{kind, malformed};
use crate::binlog::{self, Matched, Notes, RowsEvent, TableMap, is_set};
use crate::conflict::{Counter, Counts, Handling, Handlings};
use crate::error::{Code, Error, Result};
use crate::schema::{EngineName, RowLayout, TableId, TableKind, TableSchema};
use crate::stamp::{Marks, Stamp};
use crate::store::{Batches, Images, Operation, Source, Table};
use crate::txn::system::StatusRow;
use crate::txn::{Catalog, Engine};

/// A source with minimal images may choose other columns for each statement.
const KEPT_RESHAPERS: usize = 8;

/// A table that the transaction writes, and its rows that no worker has been given yet.
pub(super) struct Target {
    pub table: Arc<Table>,
    pub handling: Arc<Handling>,
    pub batches: Batches,
}

/// The bitmaps of an event's images, and whether its rows are MySQL's inserts.
type ImageForm<'a> = ([&'a [u8]; 2], bool);

/// How the rows of one of the source's tables are read.
struct Mapping<'a> {
    target: usize,
    columns: Vec<Matched>,
    /// Its whole images are this server's too.
    is_alike: bool,
    reshapers: Vec<(ImageForm<'a>, Reshaper)>,
}

/// A map is looked into only when a row needs it.
enum Fate<'a> {
    Open,
    Skipped,
    Applied(Mapping<'a>),
}

struct SourceTable<'a> {
    body: &'a [u8],
    map: TableMap<'a>,
    fate: Fate<'a>,
}

/// A row of an event.
#[derive(Default)]
pub(super) struct Row {
    /// In the event's buffer. The second is empty but for an update.
    pub images: [Range<usize>; 2],
    pub marks: Marks,
    pub stamp: Stamp,
    /// The JSON columns in which the second image has edits instead of a document.
    pub edited: Vec<usize>,
}

/// What the applier keeps from one attempt at a transaction to the next.
#[derive(Default)]
pub(super) struct Memory {
    pub handlings: Handlings,
    pub contents: HashMap<TableId, ContentIndex>,
    /// The keys of rows whose writes are skipped, as they would take a unique value that another row has.
    pub duplicates: HashMap<TableId, HashSet<Vec<u8>>>,
}

pub(super) struct Router<'a> {
    engine: &'a Engine,
    catalog: &'a Catalog,
    rules: &'a ApplyRules,
    handlings: &'a mut Handlings,
    pub contents: &'a mut HashMap<TableId, ContentIndex>,
    pub duplicates: &'a mut HashMap<TableId, HashSet<Vec<u8>>>,
    /// The body of the marker, if the source stamps its rows.
    stamping_marker: Option<&'a [u8]>,
    /// The transaction maps `mysql.ndb_apply_status`, as those of NDB and Epochline do before their first row.
    is_epoch: bool,
    /// It is an epoch, or else its tables have no transactions.
    pub lacks_xid: bool,
    pub notes: Notes<'a>,
    /// By the source's table id.
    tables: HashMap<u64, SourceTable<'a>>,
    pub targets: Vec<Target>,
    target_of: HashMap<TableId, usize>,
    /// The rows of `mysql.ndb_apply_status`, each with its origin. They are the applier's to deal with.
    pub status_rows: Vec<(u32, StatusRow)>,
    pub counts: Counts,
    events: u32,
    rows: Vec<Row>,
    keys: [Vec<u8>; 2],
}

impl<'a> Router<'a> {
    pub fn new(
        engine: &'a Engine,
        (catalog, rules): (&'a Catalog, &'a ApplyRules),
        Memory { handlings, contents, duplicates }: &'a mut Memory,
        stamping_marker: Option<&'a [u8]>,
    ) -> Self {
        contents.retain(|&id, _| catalog.table_by_id(id).is_some());
        contents.values_mut().for_each(|index| index.is_fresh = false);
        let (notes, tables, targets, target_of, status_rows, counts, events, rows, keys) = Default::default();
        Self {
            engine,
            catalog,
            rules,
            handlings,
            contents,
            duplicates,
            stamping_marker,
            is_epoch: stamping_marker.is_some(),
            lacks_xid: false,
            notes,
            tables,
            targets,
            target_of,
            status_rows,
            counts,
            events,
            rows,
            keys,
        }
    }

    /// MySQL repeats a map for each statement, and what was found out about it then still holds.
    pub fn map_table(&mut self, body: &'a [u8]) -> Result<()> {
        let map = TableMap::decode(body)?;
        if self.tables.get(&map.id).is_none_or(|known| known.body != body) {
            self.is_epoch |= map.is_apply_status();
            self.tables.insert(map.id, SourceTable { body, map, fate: Fate::Open });
        }
        Ok(())
    }

    pub(super) fn target(&mut self, table: &Arc<Table>) -> Result<usize> {
        if !self.target_of.contains_key(&table.schema.id) {
            let handling = self.handlings.of(self.engine, self.catalog, table)?;
            let batches = Batches::new(table);
            self.target_of.insert(table.schema.id, self.targets.len());
            self.targets.push(Target { table: table.clone(), handling, batches });
        }
        Ok(self.target_of[&table.schema.id])
    }

    fn decide_fate(&mut self, table_id: u64) -> Result<Fate<'a>> {
        let map = &self.tables[&table_id].map;
        let (name, found) = (map.name(), self.catalog.table(&map.name()));
        if !self.rules.filters.admits_table(&name)
            && !found.as_ref().is_ok_and(|it| it.kind() == TableKind::ApplyStatus)
        {
            return Ok(Fate::Skipped);
        }
        let table = found.map_err(|error| {
            Error::new(
                error.code(),
                format!(
                    "{}. Create it as the source has it, with sql_log_bin = 0, then START REPLICA",
                    error.message()
                ),
            )
        })?;
        if !table.kind().is_replicated() && table.kind() != TableKind::ApplyStatus {
            return Err(Error::new(Code::READ_ONLY_TABLE, format!("Table '{name}' is read only")));
        }
        if self.lacks_xid && !self.is_epoch && table.def().labels.engine == EngineName::Unnamed {
            return Err(Error::unsupported(format_args!(
                "rows of '{name}', which the source made in a default engine without transactions, perhaps BLACKHOLE; \
                 if that keeps its rows, run ALTER TABLE ... ENGINE=InnoDB here, or else filter the table out"
            )));
        }
        let defaulted = self.stamping_marker.map(|marker| binlog::defaulted_columns(marker, table_id));
        let columns = map.match_columns(table.def(), defaulted)?;
        let is_alike = columns.iter().map(|column| column.position).eq((0..table.def().columns.len()).map(Some))
            && !table.layout().has_hidden_key()
            && !map.allows_more_nulls(table.def());
        Ok(Fate::Applied(Mapping { target: self.target(table)?, columns, is_alike, reshapers: Vec::new() }))
    }

    /// Adds a row that the applier itself writes into a system table.
    pub fn add_own_row(&mut self, table: TableId, image: Vec<u8>, origin: u32) -> Result<()> {
        let row = Row { images: [0..image.len(), 0..0], stamp: Stamp::PENDING, ..Row::default() };
        let target = self.target(&self.catalog.system_table(table))?;
        self.push(target, Operation::Write, &Source { buffer: image.into(), origin, ..Source::default() }, &row);
        Ok(())
    }

    /// Adds the rows of the event whose body begins at `body_at`. Returns those that must wait for the others.
    pub fn add_rows(
        &mut self,
        event_kind: u8,
        origin: u32,
        event: &'a Bytes,
        body_at: usize,
    ) -> Result<Option<Dependents>> {
        let front = RowsEvent::decode(event_kind, &event[body_at..])?;
        let known = self.tables.get(&front.table_id).ok_or_else(|| malformed("rows came without their table map"))?;
        if let Fate::Open = known.fate {
            let fate =
                self.decide_fate(front.table_id).or_else(|why| self.rules.tolerate(why).map(|()| Fate::Skipped))?;
            self.tables.entry(front.table_id).and_modify(|table| table.fate = fate);
        }
        self.events += 1;
        let (marks, transaction) = (front.extra.conflict_flags, front.extra.transaction_id.unwrap_or(0));
        let mut source = Source { buffer: Bytes::new(), origin, marks, transaction, ordinal: self.events, shape: None };
        let Some(target) = self.read_rows(&front, event_kind, (event, body_at), &mut source)? else { return Ok(None) };
        let (Target { table, handling, .. }, buffer) = (&self.targets[target], &source.buffer);
        let last_image =
            |Row { images: [first, second], .. }: &Row| &buffer[if second.is_empty() { first } else { second }.clone()];
        let operation = match event_kind {
            kind::WRITE_ROWS => Operation::Write,
            kind::DELETE_ROWS => Operation::Delete,
            _ => Operation::Update,
        };
        let schema = table.schema.clone();
        if schema.kind == TableKind::ApplyStatus {
            let written = self.rows.iter().filter(|_| operation != Operation::Delete);
            self.status_rows.extend(written.map(|row| (origin, StatusRow::decode(&schema.layout, last_image(row)))));
            return Ok(None);
        }
        handling.check_event(&schema, operation, front.extra.transaction_id.is_some(), source.shape.as_deref())?;
        let keeps_ghosts = handling.keeps_ghosts();
        self.rows.retain(|row| !row.marks.has(Marks::SHADOW) && (keeps_ghosts || !row.marks.has(Marks::GHOST)));
        if let Some(keys) = self.duplicates.get(&schema.id).filter(|_| operation != Operation::Delete) {
            self.rows.retain(|row| !keys.contains(schema.primary_key_of(last_image(row), &mut self.keys[0])));
        }
        self.counts[Counter::Rows] += self.rows.len() as u64;
        self.counts[Counter::ReflectedPrepared] += self.rows.len() as u64 * u64::from(marks.has(Marks::REFLECTED));
        self.counts[Counter::Refreshes] += self.rows.len() as u64 * u64::from(marks.has(Marks::REFRESH));

        let mut rows = std::mem::take(&mut self.rows);
        let lacks_keys = schema.layout.has_hidden_key() && self.stamping_marker.is_none();
        let is_partial = source.shape.as_ref().is_some_and(|shape| shape.after.contains(&false));
        let changes_key = |Row { images: [before, after], .. }: &Row| {
            !schema.primary_key.same_fields(&schema.layout, &buffer[before.clone()], &buffer[after.clone()])
        };
        let first_dependent = match operation {
            Operation::Update | Operation::Delete if lacks_keys => Some(0),
            Operation::Update if is_partial || event_kind == kind::PARTIAL_UPDATE_ROWS => {
                rows.iter().position(|row| !row.edited.is_empty() || (is_partial && changes_key(row)))
            }
            _ => None,
        };
        let dependent = first_dependent.map(|first| rows.split_off(first));
        rows.iter().for_each(|row| self.push(target, operation, &source, row));
        if lacks_keys {
            rows.iter().for_each(|row| self.note_contents(&schema, last_image(row)));
        }
        self.rows = rows;
        Ok(dependent.map(|rows| Dependents { target, operation, source, rows }))
    }

    /// Notes a row that is written, if its table's rows are found by their contents.
    pub fn note_contents(&mut self, table: &TableSchema, image: &[u8]) {
        self.contents.get_mut(&table.id).into_iter().for_each(|index| index.add(table, image));
    }

    /// An update that changes the key becomes a delete and a write.
    #[inline]
    pub fn push(&mut self, target: usize, operation: Operation, source: &Source, row: &Row) {
        let (Target { table, batches, .. }, [key, new_key]) = (&mut self.targets[target], &mut self.keys);
        let (schema, [first, second], stamp) = (&table.schema, row.images.clone(), row.stamp);
        let (before, after) =
            if operation == Operation::Write { (second, first.clone()) } else { (first.clone(), second) };
        let (first, second) = (&source.buffer[first], &source.buffer[after.clone()]);
        let key = schema.primary_key_of(first, key);
        if operation != Operation::Update
            || schema.primary_key.same_fields(&schema.layout, first, second)
            || schema.primary_key_of(second, new_key) == key
        {
            batches.push(operation, key, source, Images { before, after }, stamp);
        } else {
            batches.push(Operation::Delete, key, source, Images { before, after: 0..0 }, stamp);
            batches.push(Operation::Write, new_key, source, Images { before: 0..0, after }, stamp);
        }
    }

    /// Fills `self.rows`, and the buffer and the shape of `source`. Returns their target, unless they are skipped.
    fn read_rows(
        &mut self,
        front: &RowsEvent<'a>,
        event_kind: u8,
        (event, body_at): (&'a Bytes, usize),
        source: &mut Source,
    ) -> Result<Option<usize>> {
        let (table, mut at) = (self.tables.get_mut(&front.table_id).expect("it was mapped"), body_at + front.images_at);
        let is_update = event_kind == kind::UPDATE_ROWS;
        let Fate::Applied(mapping) = &mut table.fate else {
            if self.stamping_marker.is_some() {
                skip_notes(&mut self.notes, &table.map, &front.present[..1 + usize::from(is_update)], &event[at..])?;
            }
            return Ok(None);
        };
        let (schema, count) = (&self.targets[mapping.target].table.schema, mapping.columns.len());
        if front.columns != count as u64 {
            return Err(malformed("a rows event and its table map disagree on the number of columns"));
        }
        let is_noted = self.stamping_marker.is_some() && schema.kind != TableKind::ApplyStatus;
        let notes = |notes: &mut Notes| if is_noted { notes.next_row() } else { Ok((Marks::NONE, Stamp::PENDING)) };
        self.rows.clear();

        let is_whole = front.present.iter().all(|present| (0..count).all(|column| is_set(present, column)));
        if mapping.is_alike && is_whole && event_kind != kind::PARTIAL_UPDATE_ROWS {
            let next_image = |at: &mut usize| match schema.layout.measure(&event[*at..]) {
                Some(length) => Ok(std::mem::replace(at, *at + length)..*at),
                None => Err(malformed(format_args!("a row does not fit the columns of '{}'", schema.def.name))),
            };
            while at < event.len() {
                let images = [next_image(&mut at)?, if is_update { next_image(&mut at)? } else { 0..0 }];
                let (marks, stamp) = notes(&mut self.notes)?;
                self.rows.push(Row { images, marks, stamp, edited: Vec::new() });
            }
            source.buffer = event.clone();
            return Ok(Some(mapping.target));
        }

        let form = (front.present, event_kind == kind::WRITE_ROWS && !self.is_epoch);
        let known = mapping.reshapers.iter().position(|(known, _)| *known == form);
        if known.is_none() {
            mapping.reshapers.truncate(KEPT_RESHAPERS - 1);
            mapping.reshapers.insert(0, (form, Reshaper::new(schema, &mapping.columns, form.0, form.1)?));
        }
        let (reshaper, mut rest, mut buffer) = (&mapping.reshapers[known.unwrap_or(0)].1, &event[at..], Vec::new());
        while !rest.is_empty() {
            let hidden_key = match (schema.layout.has_hidden_key(), is_noted) {
                (false, _) => &[][..],
                (true, true) => self.notes.next_hidden_key()?,
                // Only an insert keeps it.
                (true, false) => &self.engine.new_stamp().encode(),
            };
            let row = reshaper.row(&mut rest, event_kind, hidden_key, &mut buffer)?;
            let (marks, stamp) = notes(&mut self.notes)?;
            self.rows.push(Row { marks, stamp, ..row });
        }
        (source.buffer, source.shape) = (buffer.into(), reshaper.shape.clone());
        Ok(Some(mapping.target))
    }
}

/// Passes over the notes about rows that are not applied. `present` has a bitmap for each of a row's images.
fn skip_notes(notes: &mut Notes, map: &TableMap, present: &[&[u8]], mut images: &[u8]) -> Result<()> {
    let storages = map.storages()?;
    let layout = |present: &&[u8]| {
        RowLayout::of(storages.iter().enumerate().filter(|(at, _)| is_set(present, *at)).map(|(_, &it)| (it, true)))
    };
    let layouts: Vec<_> = present.iter().map(layout).collect();
    while !images.is_empty() {
        for layout in &layouts {
            let length = layout.measure(images).filter(|&length| length > 0);
            images = &images[length.ok_or_else(|| malformed("a row does not fit its table map"))?..];
        }
        if !map.names_primary_key() {
            notes.next_hidden_key()?;
        }
        notes.next_row()?;
    }
    Ok(())
}
