//! COM_BINLOG_DUMP: one reader's way through the files, with the events that a dump makes up.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::event::{self, CHECKSUM_BYTES, HEADER_BYTES, Header, MAGIC, flag, kind};
use super::{Binlog, Marker, control, gtid};
use crate::epoch::Original;
use crate::error::{Code, Error, Result};
use crate::runtime::{self, Segment};

const DO_NOT_WAIT: u16 = 0x0001;
const WANTS_HEARTBEAT_V2: u16 = 0x0002;
/// Connection ids wrap around, so only this many count as later than a given one.
const LATER_CONNECTIONS: u32 = 1 << 20;
const SUPERSEDED: &str = "A replica with the same server_uuid or server_id has connected to the source";
const STEP_BYTES: usize = 256 << 10;

#[derive(Clone, Debug, Default)]
pub struct DumpRequest {
    /// Empty for the oldest.
    pub file: String,
    pub offset: u64,
    /// The last epoch that the reader has of each history, for `Binlog::seek`.
    pub after: Vec<Original>,
    pub flags: u16,
    pub server_id: u32,
    pub connection_id: u32,
    pub heartbeat: Option<Duration>,
    /// Whether the reader's `@source_binlog_checksum` says CRC32, if it set one.
    pub checksum: Option<bool>,
    pub replica_uuid: Option<String>,
    /// The reader will say, as it goes, which files it no longer needs.
    pub reports_progress: bool,
    /// The reader was told `gtid_mode=ON`.
    pub takes_gtids: bool,
    pub registration: Option<Registration>,
}

/// What a replica has said of itself with COM_REGISTER_SLAVE.
#[derive(Clone, Debug)]
pub struct Registration {
    pub server_id: u32,
    pub host: String,
    pub port: u16,
}

/// What others may know of a dump while it lasts.
pub(super) struct Presence {
    request: DumpRequest,
    /// Set when the same replica starts another.
    superseded: AtomicBool,
}

impl DumpRequest {
    /// A replica waits for more at the end; a tool that copies what there is does not.
    pub fn is_replica(&self) -> bool {
        self.flags & DO_NOT_WAIT == 0 && self.server_id != 0
    }
}

pub(super) struct DumpFile {
    pub number: u64,
    pub name: String,
    pub segment: Arc<Segment>,
    /// It was closed before the dump came to it, so its bytes may have rotted on disk.
    is_stored: bool,
}

pub struct Dump {
    binlog: Arc<Binlog>,
    request: DumpRequest,
    presence: Arc<Presence>,
    file: DumpFile,
    offset: usize,
    /// Set until the file's opening events are sent: whether its artificial Rotate has a checksum.
    opening: Option<bool>,
    /// The file's opening marker, if the reader takes GTIDs.
    gtids_from: Option<Marker>,
}

pub(super) fn unreadable(reason: impl Display) -> Error {
    Error::new(Code::BINLOG_READ, reason.to_string())
}

fn not_listed() -> Error {
    unreadable("Could not find first log file name in binary log index file")
}

impl Binlog {
    pub fn dump(self: &Arc<Self>, request: DumpRequest) -> Result<Dump> {
        let checksum = request.checksum.ok_or_else(|| {
            unreadable("The binlog has checksums, and the reader has not set @source_binlog_checksum to say it knows")
        })?;
        let (number, offset) = self.locate(&request.file, request.offset)?;
        let file = self.open_file(number)?;
        let (name, bytes) = (&file.name, file.segment.bytes());
        // At the very start, the dump itself names any damage.
        let begins_event = |at: &[u8]| {
            at.is_empty()
                || offset == MAGIC.len()
                || event::first(at).is_some_and(|event| event::verified(event).is_ok())
        };
        let problem = match bytes.get(offset..) {
            _ if offset < MAGIC.len() => Some("is less than 4"),
            None => Some("lies past the end of the file"),
            Some(rest) => (!begins_event(rest)).then_some("is not the start of an intact event"),
        };
        if let Some(problem) = problem {
            return Err(unreadable(format_args!("The requested position {offset} in '{name}' {problem}")));
        }

        let presence = Arc::new(Presence { request: request.clone(), superseded: false.into() });
        if let Some(replica) =
            request.replica_uuid.clone().or((request.server_id != 0).then(|| request.server_id.to_string()))
        {
            let mut dumps = self.dumps.lock();
            dumps.retain(|_, dump| dump.strong_count() > 0);
            // A request on a connection that the replica has given up can arrive after that on its next.
            let is_later = |id: u32| (1..LATER_CONNECTIONS).contains(&id.wrapping_sub(request.connection_id));
            if dumps.get(&replica).and_then(Weak::upgrade).is_some_and(|other| is_later(other.request.connection_id)) {
                return Err(unreadable(SUPERSEDED));
            }
            let older = dumps.insert(replica, Arc::downgrade(&presence));
            if let Some(older) = older.and_then(|older| older.upgrade()) {
                older.superseded.store(true, SeqCst);
                self.published.changed.notify_waiters();
            }
        }
        if request.is_replica() {
            self.note_need(request.server_id, number, !request.reports_progress);
        }
        Ok(Dump { binlog: self.clone(), request, presence, file, offset, opening: Some(checksum), gtids_from: None })
    }

    /// The registered replicas that are being served, each with its UUID.
    pub fn replicas(&self) -> Vec<(Registration, String)> {
        let listed = |it: Arc<Presence>| {
            Some((it.request.registration.clone()?, it.request.replica_uuid.clone().unwrap_or_default()))
        };
        let mut replicas: Vec<_> = self.dumps.lock().values().filter_map(Weak::upgrade).filter_map(listed).collect();
        replicas.sort_by_key(|(replica, _)| replica.server_id);
        replicas
    }

    /// The file's number and the offset at which a dump starts. A replica's position is the end of its last
    /// transaction, which may lie in a purged file though nothing after it was lost.
    fn locate(&self, name: &str, offset: u64) -> Result<(u64, usize)> {
        let list = self.published.list.lock();
        let number = if name.is_empty() { list.first() } else { self.config.number(name).ok_or_else(not_listed)? };
        Ok(if list.has_missed_nothing(number, offset) {
            (list.first(), MAGIC.len())
        } else {
            (number, offset as usize)
        })
    }

    pub(super) fn open_file(&self, number: u64) -> Result<DumpFile> {
        let (listed, open) = {
            let list = self.published.list.lock();
            let open = self.published.open.lock().clone().filter(|_| number == list.last());
            (*list.get(number).ok_or_else(not_listed)?, open)
        };
        let name = self.config.name(number);
        if let Some(segment) = open {
            return Ok(DumpFile { number, name, segment, is_stored: false });
        }
        let segment = Segment::open(&self.config.path(number)).map_err(unreadable)?;
        let bytes = segment.bytes();
        listed.expect_size(bytes.len() as u64).map_err(|error| unreadable(format_args!("'{name}' is {error}")))?;
        if !bytes.starts_with(MAGIC) {
            return Err(unreadable(format_args!("'{name}' is damaged at offset 0")));
        }
        Ok(DumpFile { number, name, segment: segment.into(), is_stored: true })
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
            if self.presence.superseded.load(SeqCst) {
                return Err(unreadable(SUPERSEDED));
            }
            // Asked first: once there is a next file, this one is published to its end.
            let is_closed = published.list.lock().last() > self.file.number;
            if let Some(with_checksum) = self.opening.take() {
                return self.send_opening(with_checksum, &mut sink).map(|()| true);
            } else if self.offset < self.file.segment.bytes().len() {
                return self.send_stored(&mut sink).map(|()| true);
            } else if is_closed {
                self.enter_next_file()?;
            } else if !self.request.is_replica() {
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

    fn enter_next_file(&mut self) -> Result<()> {
        let number = {
            let list = self.binlog.published.list.lock();
            let goes_on_at_first = list.has_missed_nothing(self.file.number, self.offset as u64);
            if goes_on_at_first { list.first() } else { self.file.number + 1 }
        };
        (self.file, self.offset, self.opening) = (self.binlog.open_file(number)?, MAGIC.len(), Some(true));
        if self.request.is_replica() {
            // A purge may have made the source forget it.
            self.binlog.note_need(self.request.server_id, number, false);
        }
        Ok(())
    }

    fn made_up(&self, kind: u8) -> Header {
        Header { kind, server_id: self.binlog.config.identity.server_id, ..Header::default() }
    }

    pub(super) fn file_name(&self) -> &str {
        &self.file.name
    }

    /// The next event as it is stored, and where it starts. `None` at the end of the file.
    pub(super) fn next_stored(&mut self) -> Result<Option<(usize, &[u8])>> {
        let start = self.offset;
        if start >= self.file.segment.bytes().len() {
            return Ok(None);
        }
        self.offset += self.stored_at(start)?.len();
        Ok(Some((start, &self.file.segment.bytes()[start..self.offset])))
    }

    fn stored_at(&self, offset: usize) -> Result<&[u8]> {
        let event = self.file.segment.bytes().get(offset..).and_then(event::first);
        let event = event.filter(|event| !self.file.is_stored || event::verified(event).is_ok());
        event.ok_or_else(|| unreadable(format_args!("'{}' is damaged at offset {offset}", self.file.name)))
    }

    fn send_opening(&mut self, with_checksum: bool, sink: &mut impl FnMut(&[u8])) -> Result<()> {
        self.gtids_from = self.request.takes_gtids.then(|| self.binlog.opening_marker(&self.file)).transpose()?;
        let rotate = Header { flags: flag::ARTIFICIAL, ..self.made_up(kind::ROTATE) };
        sink(&rotate.frame(&control::rotate(&self.file.name, self.offset as u64), with_checksum));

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
        let end = self.file.segment.bytes().len().min(self.offset + STEP_BYTES);
        while self.offset < end {
            let event = self.stored_at(self.offset)?;
            match &self.gtids_from {
                Some(opening) if Header::decode(event)?.kind == kind::ANONYMOUS_GTID => {
                    sink(&gtid::assign(event, &self.file.segment.bytes()[self.offset + event.len()..], opening)?)
                }
                _ => sink(event),
            }
            self.offset += event.len();
        }
        Ok(())
    }

    fn heartbeat(&self) -> Vec<u8> {
        let (kind, body) = match self.request.flags & WANTS_HEARTBEAT_V2 {
            0 => (kind::HEARTBEAT, self.file.name.as_bytes().to_vec()),
            _ => (kind::HEARTBEAT_V2, control::heartbeat_v2(&self.file.name, self.offset as u64)),
        };
        Header { end: self.offset as u32, ..self.made_up(kind) }.frame(&body, true)
    }
}
