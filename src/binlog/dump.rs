//! COM_BINLOG_DUMP: one reader's way through the files, with the events that a dump makes up.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use super::event::{self, CHECKSUM_BYTES, HEADER_BYTES, Header, MAGIC, flag, kind};
use super::{Binlog, control};
use crate::error::{Code, Error, Result};
use crate::runtime::{self, Segment};

const DO_NOT_WAIT: u16 = 0x0001;
const WANTS_HEARTBEAT_V2: u16 = 0x0002;
const STEP_BYTES: usize = 256 << 10;

#[derive(Clone, Debug, Default)]
pub struct DumpRequest {
    /// Empty for the oldest.
    pub file: String,
    pub offset: u64,
    pub flags: u16,
    pub server_id: u32,
    pub heartbeat: Option<Duration>,
    /// Whether the reader's `@source_binlog_checksum` says CRC32, if it set one.
    pub checksum: Option<bool>,
    pub replica_uuid: Option<String>,
}

pub struct Dump {
    binlog: Arc<Binlog>,
    request: DumpRequest,
    superseded: Arc<AtomicBool>,
    file: String,
    segment: Arc<Segment>,
    offset: usize,
    /// Set until the file's opening events are sent: whether its artificial Rotate has a checksum.
    opening: Option<bool>,
}

fn unreadable(reason: impl Display) -> Error {
    Error::new(Code::BINLOG_READ, reason.to_string())
}

impl Binlog {
    pub fn dump(self: &Arc<Self>, request: DumpRequest) -> Result<Dump> {
        let checksum = request.checksum.ok_or_else(|| {
            unreadable("The binlog has checksums, and the reader has not set @source_binlog_checksum to say it knows")
        })?;
        let (file, segment) = self.open_file(&request.file, 0)?.expect("a file is at its own place");
        let (offset, bytes) = (request.offset as usize, segment.bytes());
        let begins_event =
            |at: &[u8]| at.is_empty() || event::first(at).is_some_and(|event| event::verified(event).is_ok());
        let problem = match bytes.get(offset..) {
            _ if offset < MAGIC.len() => Some("is less than 4"),
            None => Some("lies past the end of the file"),
            Some(rest) => (!begins_event(rest)).then_some("is not the start of an event"),
        };
        if let Some(problem) = problem {
            return Err(unreadable(format_args!("The requested position {offset} in '{file}' {problem}")));
        }

        let superseded = Arc::new(AtomicBool::new(false));
        if let Some(replica) =
            request.replica_uuid.clone().or((request.server_id != 0).then(|| request.server_id.to_string()))
        {
            let mut dumps = self.dumps.lock();
            dumps.retain(|_, dump| dump.strong_count() > 0);
            if let Some(older) = dumps.insert(replica, Arc::downgrade(&superseded)).and_then(|older| older.upgrade()) {
                older.store(true, SeqCst);
                self.published.changed.notify_waiters();
            }
        }
        Ok(Dump { binlog: self.clone(), request, superseded, file, segment, offset, opening: Some(checksum) })
    }

    /// The file `later` places after the named one, if there is one yet. Only listed names become paths.
    fn open_file(&self, name: &str, later: usize) -> Result<Option<(String, Arc<Segment>)>> {
        let (name, open) = {
            let files = self.published.files.lock();
            let place =
                if name.is_empty() { Some(0) } else { files.list.iter().rposition(|(listed, _)| listed == name) };
            let place = later
                + place.ok_or_else(|| unreadable("Could not find first log file name in binary log index file"))?;
            let Some((name, _)) = files.list.get(place) else { return Ok(None) };
            (name.clone(), files.open.clone().filter(|_| place + 1 == files.list.len()))
        };
        let segment = match open {
            Some(segment) => segment,
            None => Segment::open(&self.config.folder.join(&name)).map_err(unreadable)?.into(),
        };
        Ok(Some((name, segment)))
    }
}

impl Dump {
    /// Waits for events and passes some to `sink`. Returns false at the end of a dump that does not wait.
    pub async fn next_events(&mut self, mut sink: impl FnMut(&[u8])) -> Result<bool> {
        // A reader that keeps up with a backlog would otherwise have the core to itself.
        runtime::yield_now().await;
        let published = self.binlog.published.clone();
        let deadline = self.request.heartbeat.and_then(|period| runtime::Instant::now().checked_add(period));
        loop {
            let changed = published.changed.notified();
            if self.superseded.load(SeqCst) {
                return Err(unreadable("A replica with the same server_uuid or server_id has connected to the source"));
            }
            // Asked first: once there is a next file, this one is published to its end.
            let is_at_end = self.opening.is_none() && self.offset == self.segment.bytes().len();
            let next = if is_at_end { self.binlog.open_file(&self.file, 1)? } else { None };
            if let Some(with_checksum) = self.opening.take() {
                return self.send_opening(with_checksum, &mut sink).map(|()| true);
            } else if self.offset < self.segment.bytes().len() {
                return self.send_stored(&mut sink).map(|()| true);
            } else if let Some((file, segment)) = next {
                (self.file, self.segment, self.offset, self.opening) = (file, segment, MAGIC.len(), Some(true));
            } else if self.request.flags & DO_NOT_WAIT != 0 || self.request.server_id == 0 {
                return Ok(false);
            } else if let Some(deadline) = deadline {
                if runtime::timeout_at(deadline, changed).await.is_err() {
                    sink(&self.heartbeat());
                    return Ok(true);
                }
            } else {
                changed.await;
            }
        }
    }

    fn made_up(&self, kind: u8) -> Header {
        Header { kind, server_id: self.binlog.config.identity.server_id, ..Header::default() }
    }

    fn stored_at(&self, offset: usize) -> Result<&[u8]> {
        let event = self.segment.bytes().get(offset..).and_then(event::first);
        event.ok_or_else(|| unreadable(format_args!("'{}' is damaged at offset {offset}", self.file)))
    }

    fn send_opening(&mut self, with_checksum: bool, sink: &mut impl FnMut(&[u8])) -> Result<()> {
        let rotate = Header { flags: flag::ARTIFICIAL, ..self.made_up(kind::ROTATE) };
        sink(&rotate.frame(&control::rotate(&self.file, self.offset as u64), with_checksum));

        let description = self.stored_at(MAGIC.len())?;
        let mut header = Header::decode(description)?;
        header.flags &= !flag::IN_USE;
        if self.offset > MAGIC.len() {
            // It is sent out of its place, and must not move the reader's position.
            header.end = 0;
        }
        sink(&header.frame(&description[HEADER_BYTES..description.len() - CHECKSUM_BYTES], true));
        self.offset = self.offset.max(MAGIC.len() + description.len());
        Ok(())
    }

    fn send_stored(&mut self, sink: &mut impl FnMut(&[u8])) -> Result<()> {
        let end = self.segment.bytes().len().min(self.offset + STEP_BYTES);
        while self.offset < end {
            let event = self.stored_at(self.offset)?;
            sink(event);
            self.offset += event.len();
        }
        Ok(())
    }

    fn heartbeat(&self) -> Vec<u8> {
        let (kind, body) = match self.request.flags & WANTS_HEARTBEAT_V2 {
            0 => (kind::HEARTBEAT, self.file.as_bytes().to_vec()),
            _ => (kind::HEARTBEAT_V2, control::heartbeat_v2(&self.file, self.offset as u64)),
        };
        Header { end: self.offset as u32, ..self.made_up(kind) }.frame(&body, true)
    }
}
