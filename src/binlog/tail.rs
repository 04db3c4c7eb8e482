//! What a restart finds at the end of the binlog. Looking changes nothing.

use std::io;

use super::event::{self, HEADER_BYTES, Header, MAGIC, kind};
use super::index_table::{self, Entry};
use super::list::{FileList, LogFile};
use super::{BinlogConfig, Marker, Query, Unpacker, origins};
use crate::epoch::Epoch;
use crate::runtime::{Segment, about};
use crate::suma::EpochChanges;
use crate::txn::{Catalog, are_related};

/// A start verifies this much of the newest closed files, or as much as the data takes in memory.
const MIN_VERIFIED_BYTES: u64 = 1 << 30;

/// The binlog's files, and the intact part of the last one.
#[derive(Default)]
pub struct Tail {
    /// The last file's size leaves out a torn end.
    pub(super) list: FileList,
    /// The epochs in the last file.
    pub(super) entries: Vec<Entry>,
    pub(super) last_logged: Epoch,
    pub(super) covered: Epoch,
    /// That of the last file.
    pub(super) history: Option<u128>,
    /// Where the last file's intact events end.
    first_bad_offset: usize,
}

/// What redo holds beyond the binlog.
#[derive(Default)]
pub struct Backlog {
    pub epochs: Vec<EpochChanges>,
    /// After them came changes that cannot be logged, as the server ran without a binlog.
    pub has_gap: bool,
    /// The last epoch in redo, and the last one that belonged in a binlog.
    pub last_epoch: Epoch,
    pub last_loggable: Epoch,
}

impl Tail {
    pub fn read(config: &BinlogConfig) -> io::Result<Self> {
        let mut tail = Self { list: FileList::load(config)?, ..Self::default() };
        if let Some(mut last) = tail.list.files.pop() {
            let path = config.path(last.number);
            tail.scan(Segment::open(&path)?.bytes(), config.identity.history, &mut last).map_err(about(&path))?;
            tail.list.files.push(last);
        }
        Ok(tail)
    }

    /// The binlog has dealt with every epoch up to this one. `None` if there is no binlog to go on with.
    pub fn covered(&self) -> Option<Epoch> {
        (!self.list.files.is_empty()).then_some(self.covered)
    }

    /// Tells damage from a torn end, by the last epoch that has an index row: that was synced before its row.
    /// Also looks for damage in the closed files.
    pub fn verify(&mut self, config: &BinlogConfig, catalog: &Catalog, backlog: &Backlog) -> io::Result<()> {
        self.list.verify_closed(config, catalog.memory().used().max(MIN_VERIFIED_BYTES))?;
        let indexed = index_table::last_epoch(catalog);
        let problem = match self.list.files.last() {
            Some(_) if indexed > self.last_logged => {
                format!("damaged at offset {}: epoch {indexed} was logged, and is not there", self.first_bad_offset)
            }
            Some(_) if self.last_logged > backlog.last_epoch => {
                format!("it holds epoch {}, which the redo log lacks", self.last_logged)
            }
            _ => return Ok(()),
        };
        Err(about(&config.path(self.list.last()))(io::Error::other(problem)))
    }

    /// Brings `listed` up to the end of the last whole transaction.
    fn scan(&mut self, file: &[u8], history: u128, listed: &mut LogFile) -> io::Result<()> {
        if !file.starts_with(MAGIC) {
            return Err(io::Error::other("damaged at offset 0"));
        }
        let (mut at, mut intact) = (MAGIC.len(), 0);
        // The open transaction's start and marker, and whether BEGIN has come.
        let (mut open, mut marker, mut in_rows) = (None, None, false);
        // DDL that counts only with the transactions that follow.
        let (mut unpacker, mut continued) = (Unpacker::default(), None);
        let decode = |body: &[u8]| {
            Marker::decode(body)
                .map(|marker| marker.map(|marker| (marker, origins::decode(body))))
                .map_err(io::Error::other)
        };
        while let Some(whole) = file.get(at..).and_then(event::first)
            && let (Ok(header), Ok(checked)) = (Header::decode(whole), event::verified(whole))
            && header.end == (at + whole.len()) as u32
        {
            let (start, body) = (at, &checked[HEADER_BYTES..]);
            at += whole.len();
            let ends_transaction = match header.kind {
                kind::ANONYMOUS_GTID => {
                    (open, in_rows) = (Some(start as u64), false);
                    false
                }
                kind::IGNORABLE => {
                    marker = marker.or(decode(body)?);
                    open.is_none()
                }
                kind::TRANSACTION_PAYLOAD => {
                    marker = decode(&unpacker.marker_body(body).map_err(io::Error::other)?)?;
                    true
                }
                kind::QUERY if !in_rows && Query::decode(body).is_ok_and(|query| query.sql == b"BEGIN") => {
                    in_rows = true;
                    false
                }
                kind::QUERY | kind::INCIDENT | kind::ROTATE | kind::STOP => true,
                _ => false,
            };
            if !ends_transaction {
                continue;
            }
            if let Some(first) = marker.take_if(|(marker, _)| marker.is_continued()) {
                continued.get_or_insert((open, first, at as u64));
                continue;
            }
            let mut end = at as u64;
            if let Some((start, first, first_end)) = continued.take() {
                (open, marker, end) = (start, Some(first), first_end);
            }
            (intact, listed.last_event_s) = (at as u64, header.timestamp.into());
            if open.is_some() {
                listed.last_transaction_end = intact;
            }
            match (open.take(), marker.take()) {
                (_, Some((marker, _))) if !are_related(marker.history, history) => {
                    return Err(io::Error::other("this binlog was written by another data folder; move it away"));
                }
                (Some(start), Some((marker, origins))) => {
                    (self.covered, self.last_logged) = (marker.epoch, marker.epoch);
                    self.entries.push(Entry { marker, origins, start, end });
                }
                (None, Some((opening, _))) => {
                    (self.covered, self.last_logged) = (opening.epoch, opening.previous);
                    self.history = Some(opening.history);
                }
                (_, None) => {}
            }
        }
        // The list never counts more than was synced.
        if intact < listed.bytes {
            return Err(io::Error::other(format!("damaged at offset {at}")));
        }
        (listed.bytes, self.first_bad_offset) = (intact, at);
        Ok(())
    }
}
