//! Reads one binlog file, which may be a copy of an open or a torn one, as markers and whole epochs.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use bytes::Bytes;

use crate::binlog::event::{self, CHECKSUM_BYTES, HEADER_BYTES, Header, MAGIC, flag, kind};
use crate::binlog::{Marker, Position};
use crate::mysql::Reader;
use crate::replica::{Group, Grouper};

/// In the body of a GTID event: seven bytes of microseconds since 1970.
pub(super) const COMMIT_TIME_AT: usize = 42;

/// What a file holds, between its transactions and in them.
pub(super) enum Item {
    Opening(Marker),
    Epoch { marker: Marker, time_us: u64, group: Group },
    Gap,
    Closing { time_us: u64 },
}

pub(super) struct BinlogFile {
    reader: BufReader<File>,
    grouper: Grouper,
    offset: u64,
    /// Its writer had not closed it, so it may end in the middle of a transaction.
    is_open: bool,
    in_transaction: bool,
}

impl BinlogFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        let (mut reader, mut magic) = (BufReader::with_capacity(1 << 16, File::open(path)?), Vec::new());
        (&mut reader).take(MAGIC.len() as u64).read_to_end(&mut magic)?;
        if magic != MAGIC {
            return Err(io::Error::other("not a binlog file; name only the numbered files, such as binlog.0*"));
        }
        let offset = MAGIC.len() as u64;
        let grouper = Grouper::new(Position { file: String::new(), offset }, true);
        Ok(Self { reader, grouper, offset, is_open: false, in_transaction: false })
    }

    fn next_event(&mut self) -> io::Result<Option<Bytes>> {
        let mut event = Vec::new();
        (&mut self.reader).take(HEADER_BYTES as u64).read_to_end(&mut event)?;
        let header = Header::decode(&event).ok();
        let size = header.map_or(HEADER_BYTES, |header| header.size as usize);
        // A live writer's stand-in has no position. Any other size that its position belies is damage.
        if header.is_some_and(|header| header.end != 0 && header.end != (self.offset + size as u64) as u32) {
            return Err(io::Error::other("an event's size and position disagree"));
        }
        event.reserve(size.min(1 << 16));
        (&mut self.reader).take(size.saturating_sub(HEADER_BYTES) as u64).read_to_end(&mut event)?;
        match event.len() {
            length if length >= size => Ok(Some(event.into())),
            _ if self.is_open => Ok(None),
            0 if !self.in_transaction && self.offset > MAGIC.len() as u64 => Ok(None),
            _ => Err(io::Error::other("the file is cut short")),
        }
    }

    pub fn next_item(&mut self) -> io::Result<Option<Item>> {
        let mut read = || {
            while let Some(event) = self.next_event()? {
                let item = self.take(event.clone()).map_err(|error| io::Error::other(error.message().to_owned()))?;
                self.offset += event.len() as u64;
                if item.is_some() {
                    return Ok(item);
                }
            }
            Ok(None)
        };
        read().map_err(|error: io::Error| io::Error::other(format!("at offset {}: {error}", self.offset)))
    }

    fn take(&mut self, event: Bytes) -> crate::error::Result<Option<Item>> {
        let (header, group) = (Header::decode(&event)?, self.grouper.push(event.clone())?);
        self.in_transaction = group.is_none();
        let Some(group) = group else { return Ok(None) };
        let body_of = |wanted| {
            let is_wanted = |event: &&Bytes| Header::decode(event).is_ok_and(|header| header.kind == wanted);
            group.events.iter().find(is_wanted).map(|event| &event[HEADER_BYTES..])
        };
        Ok(match header.kind {
            kind::FORMAT_DESCRIPTION => {
                self.is_open = header.flags & flag::IN_USE != 0;
                None
            }
            kind::ROTATE | kind::STOP => Some(Item::Closing { time_us: u64::from(header.timestamp) * 1_000_000 }),
            kind::INCIDENT => Some(Item::Gap),
            kind::IGNORABLE => {
                Marker::decode(event.get(HEADER_BYTES..event.len() - CHECKSUM_BYTES).unwrap_or_default())?
                    .map(Item::Opening)
            }
            _ if group.events.is_empty() => None,
            _ => {
                let marker = Marker::decode(body_of(kind::IGNORABLE).unwrap_or_default())?;
                let marker =
                    marker.ok_or_else(|| event::malformed("it has no epoch, so Epochline did not write it"))?;
                let time = body_of(kind::ANONYMOUS_GTID).and_then(|body| body.get(COMMIT_TIME_AT..));
                Some(Item::Epoch { marker, time_us: Reader(time.unwrap_or_default()).uint(7)?, group })
            }
        })
    }
}
