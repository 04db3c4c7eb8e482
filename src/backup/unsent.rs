//! Picks from a binlog the transactions that another cluster lacks, and writes them as SQL for a person to review.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

use super::row_sql::{self, TableText};
use crate::binlog::event::{HEADER_BYTES, Header, kind};
use crate::binlog::{self, Marker, Notes, Query, RowsEvent, TableMap};
use crate::epoch::{Epoch, Original};
use crate::error::{Code, Error, Result};
use crate::inert;
use crate::mysql::{quote_identifier, quote_string};
use crate::replica::Group;
use crate::schema::RowLayout;
use crate::stamp::{Marks, Stamp};
use crate::syntax::{self, Subject};
use crate::txn::system::{self, StatusRow};

const SESSION: &str = "SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO';";
const INTRODUCTION: &str = "\
-- Transactions that were committed on a server and never reached the cluster that replaced it, oldest first.
-- Review them before you run any: the rows may have been changed since, and their keys given to others.";
/// Changes that settle conflicts, or repeat another change. No client made them.
const NOT_A_WRITE: Marks = Marks(Marks::CONFLICT_FLAGS.0 | Marks::GHOST.0 | Marks::HIDDEN.0 | Marks::ECHO.0);

/// What the other cluster has of this binlog.
#[derive(Clone)]
pub struct Received {
    /// The binlog's present history. An earlier one was dealt with when it ended.
    pub history: u128,
    /// All up to this epoch.
    pub epoch: Epoch,
    pub own_ids: Vec<u32>,
    /// The other servers of whose changes it lacks none.
    pub complete_ids: Vec<u32>,
    /// How far it has those of the rest.
    pub rows: Vec<StatusRow>,
}

pub struct UnsentWriter<W> {
    received: Received,
    out: W,
    transactions: u64,
    /// Whether epochs that the other cluster lacks are missing from the binlog too.
    pub has_hole: bool,
    /// What the epochs that a restore has logged are a copy of. They are left out.
    pub restored: Option<Original>,
    /// Whether the last marker was of the present history. `None` before the first.
    is_present: Option<bool>,
    /// How far this server had come with each of the others.
    applied: BTreeMap<u32, StatusRow>,
    /// The stamp of the transaction that is being written.
    open: Option<Stamp>,
    /// A third server's status row comes with its rows but not with its DDL, so only a later one shows that it was sent.
    held: Vec<SchemaChange>,
}

struct SchemaChange {
    origin: u32,
    epoch: Epoch,
    time: jiff::Timestamp,
    sql: String,
}

/// An event's header, and its type and body once it is no longer hidden.
fn open_event(event: &[u8]) -> Result<(Header, u8, &[u8])> {
    let (header, body) = (Header::decode(event)?, &event[HEADER_BYTES..]);
    let (kind, at) = binlog::unhide(body).filter(|_| header.kind == kind::IGNORABLE).unwrap_or((header.kind, 0));
    Ok((header, kind, &body[at..]))
}

fn progress(row: &StatusRow) -> (Epoch, &str, u64) {
    (row.epoch, &row.log_name, row.end_pos)
}

/// A client's own text, which stays as it is unless a terminal or the mysql client might act on a part of it.
fn schema_change(sql: &str) -> String {
    let is_inert = |(at, part): (usize, &str)| match at % 2 {
        0 => part.split(['\n', '\t']).all(|line| inert::text(line) == line),
        _ => inert::text(part) == part,
    };
    let has_command = sql.contains(['\\', ';']) || sql.to_ascii_lowercase().contains("delimiter");
    if has_command || !sql.split('`').enumerate().all(is_inert) {
        return row_sql::in_hex(sql);
    }
    // It may end in a comment.
    format!("{sql}{};", if sql.contains(['#', '-']) { "\n" } else { "" })
}

fn unwritable(error: io::Error) -> Error {
    Error::new(Code::STORAGE, format!("Cannot write the SQL: {error}"))
}

impl<W: Write> UnsentWriter<W> {
    pub fn new(received: Received, out: W) -> Self {
        Self {
            received,
            out,
            transactions: 0,
            has_hole: false,
            restored: None,
            is_present: None,
            applied: BTreeMap::new(),
            open: None,
            held: Vec::new(),
        }
    }

    /// Returns the number of transactions that it has written.
    pub fn finish(mut self) -> io::Result<u64> {
        self.write_held()?;
        self.end_transaction()?;
        self.out.flush().map(|()| self.transactions)
    }

    /// Returns whether it is of the present history.
    fn note_marker(&mut self, marker: &Marker) -> bool {
        let is_present = marker.history == self.received.history;
        let is_first = self.is_present.replace(is_present).is_none();
        self.has_hole |= is_first && is_present && marker.previous > self.received.epoch;
        is_present
    }

    /// Takes an event from between two transactions, with its checksum. A file's opening tells what came before it.
    pub fn add_between(&mut self, event: &[u8]) -> Result<()> {
        if Header::decode(event)?.kind == kind::IGNORABLE
            && let Some(opening) = Marker::decode(&binlog::event::verified(event)?[HEADER_BYTES..])?
        {
            self.note_marker(&opening);
        }
        Ok(())
    }

    /// Takes the binlog's next transaction.
    pub fn add(&mut self, group: &Group) -> Result<()> {
        let events: Vec<_> = group.events.iter().map(|event| open_event(event)).collect::<Result<_>>()?;
        let ignorable = events.iter().filter(|(_, kind, _)| *kind == kind::IGNORABLE);
        let Some(marker) = ignorable.map(|(.., body)| Marker::decode(body)).next().transpose()?.flatten() else {
            let is_gap = events.iter().any(|(_, kind, _)| *kind == kind::INCIDENT);
            self.has_hole |= is_gap && self.is_present == Some(true);
            return Ok(());
        };
        let is_present = self.note_marker(&marker);
        if !is_present || marker.epoch <= self.received.epoch {
            return Ok(());
        }
        if marker.original.is_some() {
            self.restored = marker.original;
            return Ok(());
        }

        let mut tables = HashMap::new();
        for (.., body) in events.iter().filter(|(_, kind, _)| *kind == kind::TABLE_MAP) {
            let map = TableMap::decode(body)?;
            tables.insert(map.id, (TableText::new(&map)?, map.is_apply_status()));
        }
        let rows_of = |kind: u8, body| match kind {
            kind::WRITE_ROWS | kind::UPDATE_ROWS | kind::DELETE_ROWS => {
                let front = RowsEvent::decode(kind, body)?;
                let (table, is_status) =
                    tables.get(&front.table_id).ok_or_else(|| binlog::event::malformed("no table map"))?;
                Result::Ok(Some((table, *is_status, table.changes(kind, &front, &body[front.images_at..])?)))
            }
            _ => Ok(None),
        };
        for &(_, kind, body) in &events {
            let Some((table, true, changes)) = rows_of(kind, body)? else { continue };
            let layout = RowLayout::new(&table.columns);
            for change in changes.iter().filter(|change| change.after.iter().flatten().count() == table.columns.len()) {
                let fields: Vec<_> = change.after.iter().map(|field| field.flatten().unwrap_or_default()).collect();
                let row = StatusRow::decode(&layout, &system::image(&layout, &fields));
                let origin = row.server_id;
                self.applied.insert(origin, row);
                if !self.is_unsent(origin) {
                    self.held.retain(|change| change.origin != origin);
                }
            }
        }

        let mut notes = Notes::default();
        for &(header, kind, body) in &events {
            if kind == kind::IGNORABLE {
                notes = Notes::decode(body)?.unwrap_or(notes);
            } else if kind == kind::QUERY && !self.received.complete_ids.contains(&header.server_id) {
                self.statement(&header, body, marker.epoch)?;
            } else if let Some((table, false, changes)) = rows_of(kind, body)? {
                for change in changes {
                    let (marks, stamp) = notes.next_row()?;
                    if !marks.has(NOT_A_WRITE) && self.is_unsent(header.server_id) {
                        self.row(stamp, marker.epoch, &row_sql::statement(table, &change)).map_err(unwritable)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn is_unsent(&self, origin: u32) -> bool {
        let Received { own_ids, complete_ids, rows, .. } = &self.received;
        if own_ids.contains(&origin) || complete_ids.contains(&origin) {
            return own_ids.contains(&origin);
        }
        match (self.applied.get(&origin), rows.iter().find(|row| row.server_id == origin)) {
            (Some(here), Some(there)) => progress(here) > progress(there),
            _ => true,
        }
    }

    fn end_transaction(&mut self) -> io::Result<()> {
        self.open.take().map_or(Ok(()), |_| writeln!(self.out, "COMMIT;"))
    }

    fn heading(&mut self, epoch: Epoch, when: impl std::fmt::Display) -> io::Result<()> {
        self.end_transaction()?;
        if self.transactions == 0 {
            writeln!(self.out, "{INTRODUCTION}\n{SESSION}")?;
        }
        self.transactions += 1;
        writeln!(self.out, "\n-- Epoch {epoch}, {when}")
    }

    fn row(&mut self, stamp: Stamp, epoch: Epoch, sql: &str) -> io::Result<()> {
        self.write_held()?;
        if self.open != Some(stamp) {
            self.heading(epoch, stamp)?;
            self.open = Some(stamp);
            writeln!(self.out, "BEGIN;")?;
        }
        writeln!(self.out, "{sql}")
    }

    fn statement(&mut self, header: &Header, body: &[u8], epoch: Epoch) -> Result<()> {
        let (sql, database) = (Query::text(body)?, String::from_utf8_lossy(Query::decode(body)?.database));
        let subject = syntax::subject(&sql, Some(&database));
        // A backup logs a statement about a system database that changes nothing.
        if ["BEGIN", "COMMIT"].contains(&&*sql)
            || matches!(&subject, Subject::Database(name) if system::is_system_database(name))
        {
            return Ok(());
        }
        let settings = Query::settings(body, header.timestamp)?;
        let [mode, zone] = [&settings.sql_mode.to_string(), &settings.time_zone].map(|text| quote_string(text));
        let enters = match subject {
            Subject::Tables(_) if !database.is_empty() => {
                row_sql::ended(&format!("USE {}", quote_identifier(&database))) + "\n"
            }
            _ => String::new(),
        };
        let time = jiff::Timestamp::from_second(header.timestamp.into()).unwrap_or_default();
        let sql = schema_change(sql.trim_end().trim_end_matches(';'));
        let sql = format!("SET sql_mode = {mode}, time_zone = {zone};\n{enters}{sql}\n{SESSION}");
        self.held.push(SchemaChange { origin: header.server_id, epoch, time, sql });
        Ok(())
    }

    fn write_held(&mut self) -> io::Result<()> {
        for SchemaChange { epoch, time, sql, .. } in std::mem::take(&mut self.held) {
            self.heading(epoch, time)?;
            writeln!(self.out, "{sql}")?;
        }
        Ok(())
    }
}
