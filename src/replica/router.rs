//! Sorts the rows of a transaction into a batch for each table and partition. A row whose table is the
//! same on both sides, and that comes whole, is neither copied nor decoded.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use hashbrown::HashMap;

use super::reshape::Reshaper;
use crate::binlog::event::{kind, malformed};
use crate::binlog::{self, Matched, Notes, RowsEvent, TableMap, is_set};
use crate::conflict::{Counter, Counts, Handling, Handlings};
use crate::error::{Code, Error, Result};
use crate::schema::{TableId, TableKind};
use crate::stamp::{Marks, Stamp};
use crate::store::{Batches, Images, Operation, Source, Table};
use crate::txn::system::StatusRow;
use crate::txn::{Catalog, Engine};

/// A table that the transaction writes, and its rows that no worker has been given yet.
pub(super) struct Target {
    pub table: Arc<Table>,
    pub handling: Arc<Handling>,
    pub batches: Batches,
}

/// One of the source's tables that has had rows.
struct Mapping<'a> {
    target: usize,
    columns: Vec<Matched>,
    /// Its whole images are this server's too.
    is_alike: bool,
    /// The last one that was needed, with the bitmaps that it is for.
    reshaper: Option<([&'a [u8]; 2], Reshaper)>,
}

/// A row of an event: where its images lie, and its notes.
type Row = ([Range<usize>; 2], Marks, Stamp);

pub(super) struct Router<'a> {
    engine: &'a Engine,
    catalog: &'a Catalog,
    handlings: &'a mut Handlings,
    /// The body of the marker, if the source stamps its rows.
    stamping_marker: Option<&'a [u8]>,
    pub notes: Notes<'a>,
    /// By the source's table id. A map is looked into only when a row needs it.
    maps: HashMap<u64, (TableMap<'a>, Option<Mapping<'a>>)>,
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
        catalog: &'a Catalog,
        handlings: &'a mut Handlings,
        stamping_marker: Option<&'a [u8]>,
    ) -> Self {
        let (notes, maps, targets, target_of, status_rows, counts, events, rows, keys) = Default::default();
        Self {
            engine,
            catalog,
            handlings,
            stamping_marker,
            notes,
            maps,
            targets,
            target_of,
            status_rows,
            counts,
            events,
            rows,
            keys,
        }
    }

    pub fn map_table(&mut self, body: &'a [u8]) -> Result<()> {
        let map = TableMap::decode(body)?;
        self.maps.insert(map.id, (map, None));
        Ok(())
    }

    fn target(&mut self, table: &Arc<Table>) -> Result<usize> {
        if !self.target_of.contains_key(&table.schema.id) {
            let handling = self.handlings.of(self.engine, self.catalog, table)?;
            let batches = Batches::new(table);
            self.target_of.insert(table.schema.id, self.targets.len());
            self.targets.push(Target { table: table.clone(), handling, batches });
        }
        Ok(self.target_of[&table.schema.id])
    }

    fn look_into_map(&mut self, table_id: u64) -> Result<()> {
        let (map, None) = self.maps.get(&table_id).ok_or_else(|| malformed("rows came without their table map"))?
        else {
            return Ok(());
        };
        let table = self.catalog.table(&map.name())?;
        if !table.kind().is_replicated() && table.kind() != TableKind::ApplyStatus {
            return Err(Error::new(Code::READ_ONLY_TABLE, format!("Table '{}' is read only", table.def().name)));
        }
        let defaulted = self.stamping_marker.map(|marker| binlog::defaulted_columns(marker, table_id));
        let columns = map.match_columns(table.def(), defaulted)?;
        let is_alike = columns.iter().map(|column| column.position).eq((0..table.def().columns.len()).map(Some))
            && !table.layout().has_hidden_key()
            && !map.allows_more_nulls(table.def());
        let mapping = Mapping { target: self.target(table)?, columns, is_alike, reshaper: None };
        self.maps.entry(table_id).and_modify(|(_, mapped)| *mapped = Some(mapping));
        Ok(())
    }

    /// Adds a row that the applier itself writes into a system table.
    pub fn add_own_row(&mut self, table: TableId, image: Vec<u8>, origin: u32) -> Result<()> {
        let (table, source) =
            (self.catalog.system_table(table), Source { buffer: image.into(), origin, ..Source::default() });
        let (target, images) = (self.target(&table)?, Images { before: 0..0, after: 0..source.buffer.len() });
        let key = table.schema.primary_key_of(&source.buffer, &mut self.keys[0]);
        self.targets[target].batches.push(Operation::Write, key, &source, images, Stamp::PENDING);
        Ok(())
    }

    /// Adds the rows of the event whose body begins at `body_at`.
    pub fn add_rows(&mut self, event_kind: u8, origin: u32, event: &'a Bytes, body_at: usize) -> Result<()> {
        let front = RowsEvent::decode(event_kind, &event[body_at..])?;
        self.look_into_map(front.table_id)?;
        self.events += 1;
        let (marks, transaction) = (front.extra.conflict_flags, front.extra.transaction_id.unwrap_or(0));
        let mut source = Source { buffer: Bytes::new(), origin, marks, transaction, ordinal: self.events, shape: None };
        let target = self.read_rows(&front, event_kind == kind::UPDATE_ROWS, (event, body_at), &mut source)?;
        let (target, [key, new_key]) = (&mut self.targets[target], &mut self.keys);
        let (schema, buffer) = (target.table.schema.clone(), &source.buffer);
        if schema.kind == TableKind::ApplyStatus {
            let status = |([first, second], ..): Row| {
                StatusRow::decode(&schema.layout, &buffer[if second.is_empty() { first } else { second }])
            };
            let written = self.rows.drain(..).filter(|_| event_kind != kind::DELETE_ROWS);
            self.status_rows.extend(written.map(|row| (origin, status(row))));
            return Ok(());
        }
        let operation =
            [Operation::Write, Operation::Update, Operation::Delete][usize::from(event_kind - kind::WRITE_ROWS)];
        target.handling.check_event(
            &schema,
            operation,
            front.extra.transaction_id.is_some(),
            source.shape.as_deref(),
        )?;
        let keeps_ghosts = target.handling.keeps_ghosts();
        self.rows.retain(|(_, marks, _)| !marks.has(Marks::SHADOW) && (keeps_ghosts || !marks.has(Marks::GHOST)));
        self.counts[Counter::ReflectedPrepared] += self.rows.len() as u64 * u64::from(marks.has(Marks::REFLECTED));
        self.counts[Counter::Refreshes] += self.rows.len() as u64 * u64::from(marks.has(Marks::REFRESH));

        for ([first, second], _, stamp) in self.rows.drain(..) {
            let (before, after) =
                if operation == Operation::Write { (second, first.clone()) } else { (first.clone(), second) };
            let (first, second) = (&buffer[first], &buffer[after.clone()]);
            let key = schema.primary_key_of(first, key);
            if operation != Operation::Update
                || schema.primary_key.same_fields(&schema.layout, first, second)
                || schema.primary_key_of(second, new_key) == key
            {
                target.batches.push(operation, key, &source, Images { before, after }, stamp);
            } else if source.shape.as_ref().is_some_and(|shape| shape.is_partial) {
                return Err(Error::unsupported("a change of the primary key in a partial row image"));
            } else {
                target.batches.push(Operation::Delete, key, &source, Images { before, after: 0..0 }, stamp);
                target.batches.push(Operation::Write, new_key, &source, Images { before: 0..0, after }, stamp);
            }
        }
        Ok(())
    }

    /// Fills `self.rows`, and the buffer and the shape of `source`. Returns their target.
    fn read_rows(
        &mut self,
        front: &RowsEvent<'a>,
        is_update: bool,
        (event, body_at): (&'a Bytes, usize),
        source: &mut Source,
    ) -> Result<usize> {
        let mapping =
            self.maps.get_mut(&front.table_id).and_then(|(_, mapping)| mapping.as_mut()).expect("it was looked into");
        let (schema, count) = (&self.targets[mapping.target].table.schema, mapping.columns.len());
        if front.columns != count as u64 {
            return Err(malformed("a rows event and its table map disagree on the number of columns"));
        }
        let is_noted = self.stamping_marker.is_some() && schema.kind != TableKind::ApplyStatus;
        let notes = |notes: &mut Notes| if is_noted { notes.next_row() } else { Ok((Marks::NONE, Stamp::PENDING)) };
        let mut at = body_at + front.images_at;
        self.rows.clear();

        if mapping.is_alike && front.present.iter().all(|present| (0..count).all(|column| is_set(present, column))) {
            let next_image = |at: &mut usize| match schema.layout.measure(&event[*at..]) {
                Some(length) => Ok(std::mem::replace(at, *at + length)..*at),
                None => Err(malformed(format_args!("a row does not fit the columns of '{}'", schema.def.name))),
            };
            while at < event.len() {
                let images = [next_image(&mut at)?, if is_update { next_image(&mut at)? } else { 0..0 }];
                let (marks, stamp) = notes(&mut self.notes)?;
                self.rows.push((images, marks, stamp));
            }
            source.buffer = event.clone();
            return Ok(mapping.target);
        }

        let reshaper = match mapping.reshaper.take().filter(|(present, _)| *present == front.present) {
            Some((_, reshaper)) => reshaper,
            None => Reshaper::new(schema, &mapping.columns, front.present)?,
        };
        let (reshaper, mut rest, mut buffer) =
            (&mapping.reshaper.insert((front.present, reshaper)).1, &event[at..], Vec::new());
        while !rest.is_empty() {
            let hidden_key = match (schema.layout.has_hidden_key(), is_noted) {
                (false, _) => &[][..],
                (true, true) => self.notes.next_hidden_key()?,
                (true, false) => {
                    return Err(Error::unsupported(
                        "rows of a table without a primary key from a source that is not Epochline",
                    ));
                }
            };
            let images = reshaper.row(&mut rest, 1 + usize::from(is_update), hidden_key, &mut buffer)?;
            let (marks, stamp) = notes(&mut self.notes)?;
            self.rows.push((images, marks, stamp));
        }
        (source.buffer, source.shape) = (buffer.into(), reshaper.shape.clone());
        Ok(mapping.target)
    }
}
