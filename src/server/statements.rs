//! A connection's prepared statements, with their long data and cursors.

use bytes::Bytes;
use hashbrown::HashMap;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::activity::Activity;
use super::client_watch::TimedSink;
use crate::error::{Code, Error, Result};
use crate::mysql::{Bindings, Cursor, MAX_CURSOR_BYTES, Outcome, Responder};
use crate::sql::{Prepared, Session};

struct Statement<'a> {
    prepared: Prepared,
    /// For the process list.
    sql: Bytes,
    bindings: Bindings,
    cursor: Option<Cursor>,
    _slot: SemaphorePermit<'a>,
}

impl Statement<'_> {
    #[inline]
    fn close_cursor(&mut self, cursor_bytes: &mut usize) {
        *cursor_bytes -= self.cursor.take().map_or(0, |cursor| cursor.bytes);
    }
}

#[derive(Default)]
pub struct Statements<'a> {
    by_id: HashMap<u32, Statement<'a>>,
    last_id: u32,
    long_data_bytes: usize,
    cursor_bytes: usize,
}

impl<'a> Statements<'a> {
    pub fn prepare(
        &mut self,
        sql: &[u8],
        slots: &'a Semaphore,
        session: &mut Session,
        to: &mut Responder,
    ) -> Result<()> {
        let slot = slots.try_acquire().map_err(|_| {
            Error::new(Code::TOO_MANY_STATEMENTS, "Can't create more than max_prepared_stmt_count statements")
        })?;
        let prepared = session.prepare(sql)?;
        let id = loop {
            self.last_id = self.last_id.checked_add(1).unwrap_or(1);
            if !self.by_id.contains_key(&self.last_id) {
                break self.last_id;
            }
        };
        to.prepared(id, prepared.param_count(), prepared.columns())?;
        let (sql, bindings) = (Bytes::copy_from_slice(sql), Bindings::new(prepared.param_count()));
        self.by_id.insert(id, Statement { prepared, sql, bindings, cursor: None, _slot: slot });
        Ok(())
    }

    /// How much of a result may be held back for one more cursor.
    pub fn cursor_room(&self) -> usize {
        MAX_CURSOR_BYTES - self.cursor_bytes
    }

    #[inline]
    pub async fn execute(
        &mut self,
        id: u32,
        params: &[u8],
        session: &mut Session,
        activity: &Activity,
        sink: &mut TimedSink<'_>,
    ) -> Result<Outcome> {
        let statement = self.by_id.get_mut(&id).ok_or_else(|| unknown_statement(id))?;
        statement.close_cursor(&mut self.cursor_bytes);
        activity.show("Execute", statement.sql.clone());
        sink.responder.use_binary_rows();
        let result = match &statement.bindings.decode(params) {
            Ok(params) => session.execute(&mut statement.prepared, params, sink).await,
            Err(error) => Err(error.clone()),
        };
        statement.bindings.reset(&mut self.long_data_bytes);
        result
    }

    /// Turns the finished answer, none of which has been sent, into a cursor if there is room.
    pub fn open_cursor(&mut self, id: u32, responder: &mut Responder) {
        let has_room = responder.queued_bytes() <= self.cursor_room();
        if let Some(statement) = self.by_id.get_mut(&id).filter(|_| has_room) {
            statement.cursor = responder.open_cursor().inspect(|cursor| self.cursor_bytes += cursor.bytes);
        }
    }

    pub fn fetch(&mut self, id: u32, rows: u32, responder: &mut Responder) -> Result<()> {
        let statement = self.by_id.get_mut(&id).ok_or_else(|| unknown_statement(id))?;
        let closed = || Error::new(Code::NO_OPEN_CURSOR, format!("The statement ({id}) has no open cursor."));
        if !responder.fetch(statement.cursor.as_mut().ok_or_else(closed)?, rows) {
            statement.close_cursor(&mut self.cursor_bytes);
        }
        Ok(())
    }

    pub fn append_long_data(&mut self, id: u32, param: usize, piece: &[u8]) {
        if let Some(statement) = self.by_id.get_mut(&id) {
            statement.bindings.append_long_data(param, piece, &mut self.long_data_bytes);
        }
    }

    pub fn reset(&mut self, id: u32) -> Result<()> {
        let statement = self.by_id.get_mut(&id).ok_or_else(|| unknown_statement(id))?;
        statement.bindings.reset(&mut self.long_data_bytes);
        statement.close_cursor(&mut self.cursor_bytes);
        Ok(())
    }

    pub fn close(&mut self, id: u32) {
        if self.reset(id).is_ok() {
            self.by_id.remove(&id);
        }
    }

    /// Numbers go on, so that a stale one finds nothing.
    pub fn close_all(&mut self) {
        *self = Self { last_id: self.last_id, ..Self::default() };
    }
}

#[cold]
fn unknown_statement(id: u32) -> Error {
    Error::new(Code::UNKNOWN_STATEMENT, format!("Unknown prepared statement handler ({id})"))
}
