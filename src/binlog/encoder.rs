//! Turns an epoch into a binlog transaction. It does no I/O, and works in steps so that its caller can.
//!
//! ```text
//! Anonymous_Gtid | BEGIN | marker | table maps | the status row | rows, in commit order | COMMIT
//! Anonymous_Gtid | marker | the statement                                                  (DDL)
//! ```

use std::collections::BTreeMap;

use super::event::{EventBuffer, flag, kind};
use super::order::{Logged, order};
use super::{Marker, Query, control, rows, table_map};
use crate::epoch::Epoch;
use crate::schema::{TableKind, TableSchema};
use crate::suma::{Change, Changes, EpochChanges, Piece, RESTORED};
use crate::txn::system::StatusRow;

/// MySQL's `binlog_row_event_max_size`. One larger row gets an event to itself.
const ROWS_EVENT_BYTES: usize = 8192;

/// Whose binlog it is.
#[derive(Clone, Copy)]
pub struct Identity {
    pub server_id: u32,
    pub history: u128,
}

pub struct EpochEncoder<'a> {
    server_id: u32,
    changes: &'a EpochChanges,
    pub marker: Marker,
    /// Those still to be encoded, last first.
    pieces: Vec<&'a Piece>,
    /// The rows that come next, last first, and their table.
    rows: Vec<Logged<'a>>,
    table: Option<&'a TableSchema>,
    /// The table, type and origin of the open rows event.
    open: Option<(u32, u8, u32)>,
}

impl<'a> EpochEncoder<'a> {
    /// `None` if the epoch has nothing to log.
    pub fn new(identity: Identity, changes: &'a EpochChanges, previous: Epoch) -> Option<Self> {
        if changes.ddl.is_none() && changes.pieces().all(|piece| piece.passive) {
            return None;
        }
        let mut pieces: Vec<_> = changes.pieces().filter(|_| changes.ddl.is_none()).collect();
        pieces.sort_by_key(|piece| (piece.lsn, piece.table.id));
        pieces.reverse();

        let mut counts = [0, 0, 0, u32::from(changes.ddl.is_some())];
        for piece in pieces.iter().filter(|piece| piece.table.kind == TableKind::User) {
            for (_, change) in Changes::new(&piece.changes) {
                counts[usize::from(event_kind(&change) - kind::WRITE_ROWS)] += 1;
            }
        }
        let marker = Marker { history: identity.history, epoch: changes.epoch, previous, counts };
        Some(Self { server_id: identity.server_id, changes, marker, pieces, rows: Vec::new(), table: None, open: None })
    }

    /// Encodes all up to the first user row. `sequence` counts the file's transactions from 1.
    pub fn begin(&mut self, status_table: &TableSchema, sequence: u64, now_us: u64, out: &mut EventBuffer) {
        let (own, ddl) = (self.server_id, self.changes.ddl.as_ref());
        out.timestamp = (now_us / 1_000_000) as u32;
        out.event(kind::ANONYMOUS_GTID, own, 0, |body| control::anonymous_gtid(sequence, ddl.is_none(), now_us, body));
        if ddl.is_none() {
            self.bracket(b"BEGIN", out);
        }
        out.event(kind::IGNORABLE, own, flag::IGNORABLE, |body| self.marker.encode(body));
        if let Some(ddl) = ddl {
            let query = Query { database: ddl.database.as_deref().unwrap_or("").as_bytes(), sql: ddl.sql.as_bytes() };
            return out.event(kind::QUERY, self.header_id(ddl.origin), 0, |body| query.encode(body));
        }

        let mut tables = BTreeMap::new();
        for table in self.pieces.iter().map(|piece| &*piece.table).filter(|table| table.id != status_table.id) {
            tables.insert(table.id, table);
        }
        for table in tables.into_values().chain([status_table]) {
            out.event(kind::TABLE_MAP, own, 0, |body| table_map::encode(table.id.into(), &table.def, body));
        }
        let status = StatusRow { server_id: own, epoch: self.marker.epoch, ..StatusRow::default() };
        self.row(status_table, kind::WRITE_ROWS, own, [&status.encode(&status_table.layout), &[]], out);
        // Readers expect the epoch's own status row alone in its event.
        self.open = Some((0, 0, 0));
    }

    /// Encodes rows until `out` holds `bytes` or more, and returns true; or until the transaction is
    /// complete, and returns false. Either way `out` ends with a whole event.
    pub fn fill(&mut self, bytes: usize, out: &mut EventBuffer) -> bool {
        while let Some((table, (origin, change))) = self.next_row() {
            let (event_kind, images) = match change {
                // Applied status rows are logged as writes.
                Change::Update { after, .. } if table.kind == TableKind::ApplyStatus => {
                    (kind::WRITE_ROWS, [after, &[]])
                }
                Change::Update { before, after } => (kind::UPDATE_ROWS, [before, after]),
                Change::Write { after: image } | Change::Delete { before: image } => {
                    (event_kind(&change), [image, &[]])
                }
                Change::DeleteKey { .. } => unreachable!("a logged delete has its before-image"),
            };
            self.row(table, event_kind, self.header_id(origin), images, out);
            if out.bytes.len() >= bytes && !(self.rows.is_empty() && self.pieces.is_empty()) {
                self.open = None;
                out.end();
                return true;
            }
        }
        if self.open.take().is_some() {
            out.body()[rows::FLAGS_AT] = rows::STATEMENT_END;
            out.end();
            self.bracket(b"COMMIT", out);
        }
        false
    }

    #[inline]
    fn next_row(&mut self) -> Option<(&'a TableSchema, Logged<'a>)> {
        let read = |piece: &'a Piece| {
            Changes::new(&piece.changes).map(|(origin, change)| (origin, change.within(&piece.changes)))
        };
        while self.rows.is_empty() {
            let piece = self.pieces.pop()?;
            self.table = Some(&piece.table);
            self.rows.extend(read(piece));
            if piece.table.unique_mask != 0 {
                while let Some(more) =
                    self.pieces.pop_if(|more| (more.lsn, more.table.id) == (piece.lsn, piece.table.id))
                {
                    self.rows.extend(read(more));
                }
                self.rows = order(&piece.table, std::mem::take(&mut self.rows));
            }
            self.rows.reverse();
        }
        self.table.zip(self.rows.pop())
    }

    #[inline]
    fn row(&mut self, table: &TableSchema, event_kind: u8, server_id: u32, images: [&[u8]; 2], out: &mut EventBuffer) {
        let wanted = Some((table.id, event_kind, server_id));
        if self.open != wanted || out.body().len() + images[0].len() + images[1].len() > ROWS_EVENT_BYTES {
            if std::mem::replace(&mut self.open, wanted).is_some() {
                out.end();
            }
            out.begin(event_kind, server_id, 0);
            rows::encode_front(event_kind, table.id.into(), table.def.columns.len(), &mut out.bytes);
        }
        images.into_iter().for_each(|image| out.bytes.extend_from_slice(image));
    }

    fn bracket(&self, sql: &[u8], out: &mut EventBuffer) {
        out.event(kind::QUERY, self.server_id, flag::SUPPRESS_USE, |body| Query { database: b"", sql }.encode(body));
    }

    fn header_id(&self, origin: u32) -> u32 {
        if origin == 0 || origin == RESTORED { self.server_id } else { origin }
    }
}

fn event_kind<B>(change: &Change<B>) -> u8 {
    match change {
        Change::Write { .. } => kind::WRITE_ROWS,
        Change::Update { .. } => kind::UPDATE_ROWS,
        Change::Delete { .. } | Change::DeleteKey { .. } => kind::DELETE_ROWS,
    }
}
