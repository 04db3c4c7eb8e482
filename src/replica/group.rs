//! Cuts a stream of events into groups: whole transactions, and the steps between them. It does no I/O.

use bytes::Bytes;

use crate::binlog::event::{self, CHECKSUM_BYTES, HEADER_BYTES, Header, flag, kind, malformed};
use crate::binlog::{self, Position, Query};
use crate::error::Result;

/// A transaction is held in memory until it is whole. A binlog position has 32 bits, so none is larger.
const MAX_GROUP_BYTES: usize = 4 << 30;

/// One transaction of the source, or, with no events, only a move to a later position.
#[derive(Default)]
pub struct Group {
    pub start: u64,
    pub end: Position,
    /// Checked, and without their checksums.
    pub events: Vec<Bytes>,
    pub bytes: usize,
}

pub struct Grouper {
    position: Position,
    has_checksums: bool,
    open: Option<Group>,
    /// The open group has had its BEGIN.
    in_rows: bool,
}

impl Grouper {
    /// `has_checksums` is about the events before the first format description.
    pub fn new(from: Position, has_checksums: bool) -> Self {
        Self { position: from, has_checksums, open: None, in_rows: false }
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
        }
        if self.has_checksums {
            event::verified(&event)?;
            event.truncate(event.len() - CHECKSUM_BYTES);
        }
        let (body, start) = (&event[HEADER_BYTES..], self.position.offset);

        let is_between_transactions = matches!(
            header.kind,
            kind::ROTATE
                | kind::FORMAT_DESCRIPTION
                | kind::PREVIOUS_GTIDS
                | kind::STOP
                | kind::GTID
                | kind::ANONYMOUS_GTID
        );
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
            kind::GTID | kind::ANONYMOUS_GTID => false,
            kind::QUERY => match Query::decode(body)?.sql {
                b"BEGIN" if self.in_rows => return Err(malformed("BEGIN came inside a transaction")),
                b"BEGIN" => {
                    self.in_rows = true;
                    false
                }
                b"COMMIT" | b"ROLLBACK" => true,
                _ => !self.in_rows,
            },
            kind::XID | kind::INCIDENT | kind::TRANSACTION_PAYLOAD => true,
            _ if self.open.is_some() => false,
            _ if is_between_transactions || header.flags & flag::IGNORABLE != 0 => {
                return Ok(Some(Group { start, end: self.position.clone(), ..Group::default() }));
            }
            _ => return Err(malformed(format_args!("an event of type {} came outside a transaction", header.kind))),
        };
        let group = self.open.get_or_insert_with(|| Group { start, ..Group::default() });
        group.bytes += event.len();
        group.events.push(event);
        if group.bytes > MAX_GROUP_BYTES {
            return Err(malformed("its transaction is larger than 4 GiB"));
        }
        self.in_rows &= !completes;
        Ok(self.open.take_if(|_| completes).map(|group| Group { end: self.position.clone(), ..group }))
    }
}
