//! Noticing a client that has left, or that has stopped reading, while its statement runs.

use std::os::fd::{BorrowedFd, RawFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};

use crate::error::{Code, Error, Result};
use crate::mysql::{Cell, ColumnInfo, Responder, ResultSink};
use crate::runtime;
use crate::sql::{HangUp, Session};

/// For the session of the connection that owns `socket`.
pub fn hang_up(socket: RawFd) -> HangUp {
    HangUp::new(move || {
        // SAFETY: a session's statements run only while its connection holds the socket open.
        let socket = unsafe { BorrowedFd::borrow_raw(socket) };
        rustix::event::poll(&mut [PollFd::new(&socket, PollFlags::RDHUP)], Some(&Timespec::default())) == Ok(1)
    })
}

/// A result under way holds a snapshot, which keeps old row versions. So each piece has a time limit.
pub struct TimedSink<'a> {
    pub responder: &'a mut Responder,
    write_timeout: Duration,
    read_timeout: Duration,
    /// A result up to this size is not sent, as it may become a cursor. 0 once anything has been sent.
    pub held_bytes: usize,
}

impl<'a> TimedSink<'a> {
    #[inline]
    pub fn new(responder: &'a mut Responder, session: &Session) -> Self {
        Self {
            responder,
            write_timeout: session.variables().write_timeout,
            read_timeout: session.variables().read_timeout,
            held_bytes: 0,
        }
    }
}

impl ResultSink for TimedSink<'_> {
    fn columns(&mut self, columns: &[ColumnInfo]) {
        self.responder.columns(columns);
    }

    #[inline(always)]
    fn cell(&mut self, cell: Cell<'_>) {
        self.responder.cell(cell);
    }

    #[inline]
    fn warnings(&mut self, count: u64) {
        self.responder.warnings(count);
    }

    #[inline]
    fn is_full(&self) -> bool {
        self.responder.is_full() && self.responder.queued_bytes() > self.held_bytes
    }

    async fn flush(&mut self) -> Result<()> {
        self.held_bytes = 0;
        let stalled = |_| Error::new(Code::WRITE_TIMEOUT, "The client read nothing within 'net_write_timeout'");
        runtime::timeout(self.write_timeout, self.responder.flush()).await.map_err(stalled)?
    }

    async fn ask_for_file(&mut self, name: &[u8]) -> Result<()> {
        self.responder.request_file(name)?;
        self.flush().await
    }

    async fn read_file(&mut self, input: &mut Vec<u8>) -> Result<bool> {
        let stalled =
            |_| Error::new(Code::CONNECTION_LOST, "The client sent nothing of its file within 'net_read_timeout'");
        runtime::timeout(self.read_timeout, self.responder.receive_file(input)).await.map_err(stalled)?
    }
}
