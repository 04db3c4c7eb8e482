//! Turns an epoch into a binlog transaction. It does no I/O, and works in steps so that its caller can.
//!
//! ```text
//! Anonymous_Gtid | BEGIN | marker | table maps | the status row | notes and rows, in commit order | COMMIT
//! Anonymous_Gtid | marker | the statement                                                  (DDL)
//! ```

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::sync::atomic::Ordering::Relaxed;

use super::epoch_rows::{EpochRows, Row, event_kind};
use super::event::{EventBuffer, flag, kind};
use super::notes::{self, NotesWriter};
use super::origins::Origin;
use super::rows::Extra;
use super::{Marker, Query, control, marker, rows, table_map};
use crate::epoch::Epoch;
use crate::schema::{TableId, TableKind, TableSchema};
use crate::stamp::{ADOPTED, Marks};
use crate::suma::{Changes, EpochChanges};
use crate::syntax::{self, Subject};
use crate::txn::LogSwitches;
use crate::txn::system::StatusRow;

/// MySQL's `binlog_row_event_max_size`. One larger row gets an event to itself.
const ROWS_EVENT_BYTES: usize = 8192;
/// Of the rows that one event of notes is about.
const NOTED_BYTES: usize = 64 << 10;

/// Whose binlog it is.
#[derive(Clone, Copy)]
pub struct Identity {
    pub server_id: u32,
    pub history: u128,
}

/// What rows must have in common to share an event, besides their columns.
#[derive(Clone, Copy, PartialEq)]
struct Heading {
    table: TableId,
    kind: u8,
    server_id: u32,
    extra: Extra,
    is_hidden: bool,
}

pub struct EpochEncoder<'a> {
    server_id: u32,
    changes: &'a EpochChanges,
    pub marker: Marker,
    /// Empty without `ndb_log_orig`.
    pub(super) origins: Vec<Origin>,
    /// The number of the last transaction that a parallel replica must finish first, unless it is the one before.
    pub(super) depends_on: Option<u64>,
    logs_transaction_ids: bool,
    logs_empty_updates: bool,
    tables: BTreeMap<TableId, &'a TableSchema>,
    rows: Peekable<EpochRows<'a>>,
    /// The body of the event with the epoch's status row, until the transaction is complete.
    status_event: Vec<u8>,
    /// Of the open rows event. That of the status row has none, as readers expect it alone.
    open: Option<Option<Heading>>,
    open_columns: [Vec<bool>; 2],
    columns: [Vec<bool>; 2],
}

impl<'a> EpochEncoder<'a> {
    /// `None` if the epoch has nothing to log.
    pub fn new(identity: Identity, changes: &'a EpochChanges, previous: Epoch, switches: &LogSwitches) -> Option<Self> {
        if changes.ddl.is_none() && changes.pieces().all(|piece| piece.passive) {
            return None;
        }
        let (rows, mut tables) = (EpochRows::new(changes), BTreeMap::new());
        let mut counts = [0, 0, 0, u32::from(changes.ddl.is_some())];
        for piece in rows.pieces.iter().filter(|piece| piece.table.kind != TableKind::ApplyStatus) {
            tables.insert(piece.table.id, &*piece.table);
            for (_, change) in Changes::new(&piece.changes).filter(|(by, _)| !by.marks.has(Marks::GHOST)) {
                counts[usize::from(event_kind(&change) - kind::WRITE_ROWS)] += 1;
            }
        }
        counts[0] += changes.ddl.iter().flat_map(|ddl| &ddl.survivors).map(|it| it.images.len() as u32).sum::<u32>();
        let EpochChanges { epoch, clock, horizon, original, .. } = *changes;
        let truncated = changes.ddl.as_ref().and_then(|ddl| ddl.stamp);
        Some(Self {
            server_id: identity.server_id,
            changes,
            marker: Marker { history: identity.history, epoch, previous, counts, clock, horizon, truncated, original },
            origins: Vec::new(),
            depends_on: None,
            logs_transaction_ids: switches.transaction_id.load(Relaxed),
            logs_empty_updates: switches.empty_update.load(Relaxed),
            tables,
            rows: rows.peekable(),
            status_event: Vec::new(),
            open: None,
            open_columns: Default::default(),
            columns: Default::default(),
        })
    }

    /// Encodes all up to the first user row. `sequence` counts the file's transactions from 1.
    pub fn begin(&mut self, status_table: &TableSchema, sequence: u64, now_us: u64, out: &mut EventBuffer) {
        let (own, ddl) = (self.server_id, self.changes.ddl.as_ref());
        out.timestamp = (now_us / 1_000_000) as u32;
        let order = [self.depends_on.unwrap_or(sequence - 1), sequence];
        out.event(kind::ANONYMOUS_GTID, own, 0, |body| control::anonymous_gtid(order, ddl.is_none(), now_us, body));
        if ddl.is_none() {
            self.bracket(b"BEGIN", out);
        }
        out.event(kind::IGNORABLE, own, flag::IGNORABLE, |body| {
            self.marker.encode(body);
            self.origins.iter().for_each(|origin| origin.encode(body));
            self.tables.values().for_each(|table| marker::add_defaulted_columns(table, body));
            ddl.into_iter().for_each(|ddl| marker::add_numbered_rows(ddl, body));
        });
        if let Some(ddl) = ddl {
            // As in MySQL, a statement about a database is logged under it, so that readers' filters catch it.
            let current = ddl.database.as_deref().unwrap_or("");
            let (database, flags) = match syntax::subject(&ddl.sql, Some(current)) {
                Subject::Database(name) if name != current => (name, flag::SUPPRESS_USE),
                _ => (current.into(), 0),
            };
            let query = Query { database: database.as_bytes(), sql: ddl.sql.as_bytes() };
            if ddl.settings.now_us != 0 {
                out.timestamp = (ddl.settings.now_us / 1_000_000) as u32;
            }
            return out
                .event(kind::QUERY, self.header_id(ddl.origin), flags, |body| query.encode_with(&ddl.settings, body));
        }

        for table in self.tables.values().copied().chain([status_table]) {
            begin_event(kind::TABLE_MAP, own, table.kind == TableKind::Rules, out);
            table_map::encode(table.id.into(), &table.def, &mut out.bytes);
            out.end();
        }
        let (id, columns, body) = (status_table.id.into(), status_table.def.columns.len(), &mut self.status_event);
        rows::encode_front(kind::WRITE_ROWS, id, Extra::default(), columns, &self.columns, body);
        body.extend(
            StatusRow { server_id: own, epoch: self.marker.epoch, ..StatusRow::default() }.encode(&status_table.layout),
        );
        self.open_status_event(out);
    }

    fn open_status_event(&mut self, out: &mut EventBuffer) {
        self.close_event(out);
        out.begin(kind::WRITE_ROWS, self.server_id, 0);
        out.bytes.extend(&self.status_event);
        self.open = Some(None);
    }

    fn close_event(&mut self, out: &mut EventBuffer) {
        if self.open.take().is_some() {
            out.end();
        }
    }

    /// Encodes rows until `out` holds `bytes` or more, and returns true; or until the transaction is
    /// complete, and returns false. Either way `out` ends with a whole event.
    pub fn fill(&mut self, bytes: usize, out: &mut EventBuffer) -> bool {
        let (mut noted, mut notes) = (Vec::new(), NotesWriter::default());
        while let Some(server_id) = self.take_rows(bytes.min(NOTED_BYTES), &mut noted, &mut notes) {
            if !notes.is_empty() {
                self.close_event(out);
                out.event(kind::IGNORABLE, server_id, flag::IGNORABLE, |body| notes.finish(body));
            }
            noted.drain(..).for_each(|row| self.row(&row, server_id, out));
            if out.bytes.len() >= bytes && self.rows.peek().is_some() {
                self.close_event(out);
                return true;
            }
        }
        if !self.status_event.is_empty() {
            // The statement must end in an event that every reader sees.
            if self.open.is_none_or(|heading| heading.is_some_and(|heading| heading.is_hidden)) {
                self.open_status_event(out);
            }
            out.body()[rows::FLAGS_AT] = rows::STATEMENT_END;
            self.close_event(out);
            self.bracket(b"COMMIT", out);
            self.status_event.clear();
        }
        false
    }

    /// Takes the next rows that are logged under one server id, notes them, and returns that id.
    fn take_rows(&mut self, max_bytes: usize, rows: &mut Vec<Row<'a>>, notes: &mut NotesWriter) -> Option<u32> {
        let (origin, mut bytes) = (self.rows.peek()?.by.origin, 0);
        while let Some(row) = self.rows.next_if(|row| row.by.origin == origin && bytes <= max_bytes) {
            if row.is_empty_update() && !self.logs_empty_updates {
                continue;
            }
            if row.table().kind != TableKind::ApplyStatus {
                let (_, hidden_key) = row.table().layout.split_hidden_key(row.images().1[0]);
                notes.add(row.by.marks, row.by.stamp, hidden_key);
            }
            bytes += row.change.bytes();
            rows.push(row);
        }
        Some(self.header_id(origin))
    }

    #[inline]
    fn row(&mut self, row: &Row, server_id: u32, out: &mut EventBuffer) {
        let (table, (kind, images)) = (row.table(), row.images());
        let has_id = self.logs_transaction_ids && table.kind != TableKind::ApplyStatus;
        let conflict_flags = Marks(row.by.marks.0 & Marks::CONFLICT_FLAGS.0);
        let extra = Extra { transaction_id: has_id.then_some(row.piece.stamp.time), conflict_flags };
        let heading = Heading { table: table.id, kind, server_id, extra, is_hidden: row.is_hidden() };
        row.choose_columns(&mut self.columns);
        if self.open != Some(Some(heading))
            || self.columns != self.open_columns
            || out.body().len() + images[0].len() + images[1].len() > ROWS_EVENT_BYTES
        {
            self.close_event(out);
            self.open = Some(Some(heading));
            self.open_columns.clone_from(&self.columns);
            begin_event(kind, server_id, heading.is_hidden, out);
            rows::encode_front(kind, table.id.into(), extra, table.def.columns.len(), &self.columns, &mut out.bytes);
        }
        for (image, columns) in images.into_iter().zip(&self.columns).filter(|(image, _)| !image.is_empty()) {
            match columns.is_empty() {
                true => out.bytes.extend_from_slice(table.layout.split_hidden_key(image).0),
                false => table.layout.project(image, columns, &mut out.bytes),
            }
        }
    }

    fn bracket(&self, sql: &[u8], out: &mut EventBuffer) {
        out.event(kind::QUERY, self.server_id, flag::SUPPRESS_USE, |body| Query { database: b"", sql }.encode(body));
    }

    fn header_id(&self, origin: u32) -> u32 {
        if origin == 0 || origin == ADOPTED { self.server_id } else { origin }
    }
}

fn begin_event(event_kind: u8, server_id: u32, is_hidden: bool, out: &mut EventBuffer) {
    if is_hidden {
        out.begin(kind::IGNORABLE, server_id, flag::IGNORABLE);
        notes::begin_hidden(event_kind, &mut out.bytes);
    } else {
        out.begin(event_kind, server_id, 0);
    }
}
