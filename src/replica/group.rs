//! Cuts a stream of events into groups: whole transactions, and the steps between them. It does no I/O.

use bytes::Bytes;

use crate::binlog::event::{self, CHECKSUM_BYTES, HEADER_BYTES, Header, flag, kind, malformed};
use crate::binlog::{self, Marker, Position, Query, Unpacker};
use crate::epoch::Original;
use crate::error::Result;

/// A transaction is held in memory until it is whole. A binlog position has 32 bits, so none is larger.
const MAX_GROUP_BYTES: usize = 4 << 30;

/// Small transactions are joined up to this size.
const JOINED_BYTES: usize = 1 << 20;

/// One transaction of the source, or several small ones of InnoDB's. With no events, only a move to a later position.
#[derive(Default)]
pub struct Group {
    /// The server whose binlog it is in, or 0 if the stream has not said.
    pub source_id: u32,
    pub start: u64,
    pub end: Position,
    /// Checked, decompressed, and without their checksums.
    pub events: Vec<Bytes>,
    pub bytes: usize,
}

fn kind_of(event: Option<&Bytes>) -> u8 {
    event.and_then(|event| Header::decode(event).ok()).map_or(0, |header| header.kind)
}

fn is_between_transactions(event_kind: u8) -> bool {
    kind::is_gtid(event_kind)
        || matches!(event_kind, kind::ROTATE | kind::FORMAT_DESCRIPTION | kind::PREVIOUS_GTIDS | kind::STOP)
}

impl Group {
    fn add(&mut self, event: Bytes) -> Result<()> {
        self.bytes += event.len();
        self.events.push(event);
        if self.bytes > MAX_GROUP_BYTES { Err(malformed("its transaction is larger than 4 GiB")) } else { Ok(()) }
    }

    /// Its marker, decoded and as it came.
    pub(super) fn marker(&self) -> Result<Option<(Marker, &[u8])>> {
        const LATEST_PLACE: usize = 3;
        let found = self.events.iter().take(LATEST_PLACE).find(|event| kind_of(Some(event)) == kind::IGNORABLE);
        let Some(body) = found.map(|event| &event[HEADER_BYTES..]) else { return Ok(None) };
        Ok(Marker::decode(body)?.map(|marker| (marker, body)))
    }

    /// The body of its incident, if it is a GAP.
    pub(super) fn gap(&self) -> Option<&[u8]> {
        self.events.last().filter(|last| kind_of(Some(last)) == kind::INCIDENT).map(|last| &last[HEADER_BYTES..])
    }

    /// The last epoch that it stands for, if it is a GAP of Epochline's.
    pub(super) fn lost_epochs(&self) -> Option<Original> {
        binlog::last_lost_epoch(self.gap()?)
    }

    /// An epoch ends in COMMIT, not in an Xid, and stays alone because conflicts are judged epoch by epoch.
    pub fn can_join(&self) -> bool {
        kind::is_gtid(kind_of(self.events.first()))
            && kind_of(self.events.last()) == kind::XID
            && self.bytes < JOINED_BYTES
            && self.end.offset <= u32::MAX.into()
    }

    /// Appends the next group. Both must be able to join.
    pub fn join(&mut self, mut next: Self) {
        self.events.append(&mut next.events);
        (self.end, self.bytes) = (next.end, self.bytes + next.bytes);
    }

    pub fn transactions(&self) -> usize {
        self.events.iter().skip(1).filter(|event| kind::is_gtid(kind_of(Some(event)))).count()
            + usize::from(!self.events.is_empty())
    }

    /// The transactions that were joined.
    pub fn split(&self) -> Vec<Self> {
        let mut groups: Vec<Self> = Vec::new();
        for events in self.events.chunk_by(|_, next| !kind::is_gtid(kind_of(Some(next)))) {
            let header = Header::decode(&events[0]).unwrap_or_default();
            let start = if groups.is_empty() { self.start } else { header.end.wrapping_sub(header.size).into() };
            groups.last_mut().into_iter().for_each(|before| before.end.offset = start);
            let (bytes, end) = (events.iter().map(Bytes::len).sum(), self.end.clone());
            groups.push(Self { source_id: self.source_id, start, end, events: events.to_vec(), bytes });
        }
        groups
    }
}

pub struct Grouper {
    source_id: u32,
    unpacker: Unpacker,
    position: Position,
    has_checksums: bool,
    open: Option<Group>,
    /// The open group has had its BEGIN.
    in_rows: bool,
}

impl Grouper {
    /// `has_checksums` is about the events before the first format description.
    pub fn new(from: Position, has_checksums: bool) -> Self {
        Self { source_id: 0, unpacker: Unpacker::default(), position: from, has_checksums, open: None, in_rows: false }
    }

    /// Says whose binlog it is, until a format description does.
    pub(super) fn of_server(self, source_id: u32) -> Self {
        Self { source_id, ..self }
    }

    /// Just past the last event that was taken.
    pub fn position(&self) -> &Position {
        &self.position
    }

    /// Takes the next event, and returns the group that it completes.
    pub fn push(&mut self, mut event: Bytes) -> Result<Option<Group>> {
        let header = Header::decode(&event)?;
        if header.size as usize != event.len() {
            return Err(malformed(format_args!("it claims {} bytes and has {}", header.size, event.len())));
        }
        if header.kind == kind::FORMAT_DESCRIPTION {
            self.has_checksums = binlog::checksum_follows(&event[HEADER_BYTES..])?;
            self.source_id = header.server_id;
        }
        if self.has_checksums {
            event::verified(&event)?;
            event.truncate(event.len() - CHECKSUM_BYTES);
        }
        let (body, start) = (&event[HEADER_BYTES..], self.position.offset);

        let is_between_transactions = is_between_transactions(header.kind);
        if is_between_transactions && self.open.is_some() {
            return Err(malformed(format_args!("an event of type {} came inside a transaction", header.kind)));
        }
        match header.kind {
            kind::HEARTBEAT | kind::HEARTBEAT_V2 => return Ok(None),
            kind::ROTATE => {
                let (file, offset) = binlog::decode_rotate(body)?;
                self.position = Position { file: file.into(), offset };
            }
            kind::FORMAT_DESCRIPTION if header.end == 0 => return Ok(None),
            _ if start.checked_add(header.size.into()).is_some_and(|end| end as u32 == header.end) => {
                self.position.offset += u64::from(header.size)
            }
            _ => {
                return Err(malformed(format_args!(
                    "it ends at {}, so it does not follow on from {start}",
                    header.end
                )));
            }
        }

        let completes = match header.kind {
            other if kind::is_gtid(other) => false,
            kind::QUERY => match Query::decode(body)?.sql {
                b"BEGIN" if self.in_rows => return Err(malformed("BEGIN came inside a transaction")),
                sql if sql == b"BEGIN" || sql.starts_with(b"XA START") => {
                    self.in_rows = true;
                    false
                }
                b"COMMIT" | b"ROLLBACK" => true,
                _ => !self.in_rows,
            },
            kind::XID | kind::XA_PREPARE | kind::INCIDENT | kind::TRANSACTION_PAYLOAD => true,
            _ if self.open.is_some() => false,
            _ if is_between_transactions || header.flags & flag::IGNORABLE != 0 => {
                return Ok(Some(Group {
                    source_id: self.source_id,
                    start,
                    end: self.position.clone(),
                    ..Group::default()
                }));
            }
            _ => return Err(malformed(format_args!("an event of type {} came outside a transaction", header.kind))),
        };
        let group = self.open.get_or_insert_with(|| Group { source_id: self.source_id, start, ..Group::default() });
        if header.kind == kind::TRANSACTION_PAYLOAD {
            for inner in self.unpacker.events(body)? {
                let inner = Bytes::from(inner?);
                if self::is_between_transactions(kind_of(Some(&inner))) {
                    return Err(malformed("a payload holds more than a transaction"));
                }
                group.add(inner)?;
            }
        } else {
            group.add(event)?;
        }
        self.in_rows &= !completes;
        Ok(self.open.take_if(|_| completes).map(|group| Group { end: self.position.clone(), ..group }))
    }
}
