//! Checks every event that a server's binlog offers to replicas, at the instant that it does.
//!
//! After each start the binlog is read again from its oldest file, and must say what it said before.
//! Only files that an operator has asked to purge may be missing.

use std::collections::{BTreeMap, HashMap};

use epochline::binlog::event::{CHECKSUM_BYTES, HEADER_BYTES, Header, flag, kind};
use epochline::binlog::{Marker, Position, RowsEvent, TableMap, decode_rotate};
use epochline::epoch::Epoch;

use crate::disk::Disk;
use crate::schema::JOURNAL;
use crate::view::{Place, View};

/// A byte of NULL flags and the number.
const JOURNAL_ROW_BYTES: usize = 9;

#[derive(Default)]
pub struct Audit {
    /// Every stored event that was sent, in order, and how many of them this run has sent.
    sent: Vec<Vec<u8>>,
    resent: usize,
    /// Where each file begins in `sent`.
    file_starts: BTreeMap<String, usize>,
    /// The files before this one may have been purged.
    pub purged_to: String,
    /// Empty until this run has sent something.
    pub file: String,
    offset: u64,
    tables: HashMap<u64, String>,
    /// Where the open transaction began, and its epoch.
    start: Option<u64>,
    epoch: Epoch,
    /// The marker of that epoch has announced a second transaction.
    awaits_sequel: bool,
    /// Which is the open one. It has no index row of its own.
    is_sequel: bool,
    places: BTreeMap<Epoch, Place>,
    transactions: BTreeMap<usize, Epoch>,
    /// The last epoch in the logged `ndb_apply_status` rows, by the server that applied it and its own.
    statuses: HashMap<(u32, u32), Epoch>,
}

impl Audit {
    pub fn rewind(&mut self) {
        (self.resent, self.file) = (0, String::new());
    }

    /// The file that holds the last transaction that `replica` has on disk too.
    pub fn file_reached_by(&self, replica: &Self) -> Option<&String> {
        let epoch = replica.transactions.keys().filter_map(|number| self.transactions.get(number)).max()?;
        Some(&self.places[epoch].0)
    }

    /// The last epoch that is logged, given the last in `ndb_binlog_index`, which loses rows to a purge.
    pub fn last_logged(&self, indexed: Epoch) -> Epoch {
        let purged = self.places.iter().rfind(|(_, (file, ..))| *file < self.purged_to);
        purged.map_or(indexed, |(&epoch, _)| epoch.max(indexed))
    }

    pub fn has_caught_up(&self, end: &Position) -> bool {
        self.file == end.file && self.offset == end.offset
    }

    pub fn check_event(&mut self, who: &str, event: &[u8], disk: &Disk) {
        let (header, body) = (Header::decode(event).unwrap(), &event[HEADER_BYTES..event.len() - CHECKSUM_BYTES]);
        if header.flags & flag::ARTIFICIAL != 0 {
            let (file, offset) = decode_rotate(body).unwrap();
            let start = *self.file_starts.entry(file.into()).or_insert(self.resent);
            if self.file.is_empty() && file <= self.purged_to.as_str() {
                self.resent = start;
            }
            (self.file, self.offset) = (file.into(), offset);
            return;
        } else if header.kind == kind::FORMAT_DESCRIPTION {
            return; // It is sent without its flag for an open file.
        }
        let (file, offset) = (&self.file, header.end as usize - event.len());
        assert!(disk.is_durable(file, offset, event), "promise 4: {who} sends {file}:{offset} before it is on disk");
        match self.sent.get(self.resent) {
            Some(before) => assert!(before == event, "promise 4: {file}:{offset} of {who} changed after it was sent"),
            None => {
                self.sent.push(event.into());
                self.interpret(who, header, body);
            }
        }
        (self.resent, self.offset) = (self.resent + 1, header.end.into());
    }

    fn interpret(&mut self, who: &str, header: Header, body: &[u8]) {
        match header.kind {
            kind::INCIDENT => panic!("{who} logs a GAP in {}", self.file),
            kind::ANONYMOUS_GTID => self.start = Some((header.end - header.size).into()),
            kind::IGNORABLE => {
                let Some(marker @ Marker { epoch, previous, .. }) = Marker::decode(body).unwrap() else { return };
                self.is_sequel = std::mem::replace(&mut self.awaits_sequel, marker.is_continued());
                assert_eq!(previous, self.epoch, "promise 5: a marker of {who} names the wrong epoch before it");
                if self.is_sequel {
                    assert!(
                        self.start.take().is_some() && epoch == previous,
                        "{who} logs only a part of epoch {previous}"
                    );
                } else if let Some(start) = self.start.take() {
                    assert!(epoch > previous, "promise 1: {who} logs epoch {epoch} after {previous}");
                    self.epoch = epoch;
                    self.places.insert(epoch, (self.file.clone(), start, 0));
                }
            }
            kind::QUERY if self.start.is_none() && !self.is_sequel => {
                self.places.get_mut(&self.epoch).expect("a marker comes first").2 = header.end.into()
            }
            kind::TABLE_MAP => {
                let map = TableMap::decode(body).unwrap();
                self.tables.insert(map.id, map.name().table.to_string());
            }
            kind::WRITE_ROWS | kind::UPDATE_ROWS | kind::DELETE_ROWS => {
                let rows = RowsEvent::decode(header.kind, body).unwrap();
                self.check_rows(who, header.server_id, rows.table_id, &body[rows.images_at..]);
            }
            _ => {}
        }
    }

    fn check_rows(&mut self, who: &str, origin: u32, table: u64, mut images: &[u8]) {
        let number = |bytes: &[u8]| u64::from_le_bytes(*bytes.first_chunk().unwrap());
        match self.tables[&table].as_str() {
            JOURNAL => {
                for transaction in images.chunks(JOURNAL_ROW_BYTES).map(|row| number(&row[1..]) as usize) {
                    let before = self.transactions.insert(transaction, self.epoch);
                    assert!(before.is_none(), "promise 5: {who} logs transaction {transaction} twice");
                }
            }
            // NULL flags u8 | server id u32 | epoch u64 | length u8 | file name | two positions u64
            "ndb_apply_status" => {
                while !images.is_empty() {
                    let (server, epoch) = (number(&images[1..]) as u32, Epoch(number(&images[5..])));
                    let before = self.statuses.insert((origin, server), epoch).unwrap_or_default();
                    // An epoch's own row is repeated at its end if the last event there is hidden.
                    let is_new = before < epoch || (origin == server && before == epoch && epoch == self.epoch);
                    assert!(is_new, "promise 5: {who} applied epoch {epoch} of server {server} after {before}");
                    images = &images[14 + usize::from(images[13]) + 16..];
                }
            }
            _ => {}
        }
    }

    /// What was sent is in the data, in the epoch that it was sent in, in either mode of durability.
    pub fn check_view(&self, who: &str, view: &View) {
        for (number, epoch) in &self.transactions {
            let stored = view.journal.get(number);
            assert_eq!(stored, Some(epoch), "promise 4: {who} sent transaction {number}, and its data differs");
        }
    }

    /// With the server at rest, the binlog and its index table hold everything.
    pub fn check_complete(&self, who: &str, view: &View, index: &BTreeMap<Epoch, Place>, first_file: &str) {
        assert_eq!(self.resent, self.sent.len(), "promise 4: the binlog of {who} lacks events that were sent");
        assert_eq!(self.transactions, view.journal, "the binlog of {who} differs from its data");
        let mut places = self.places.clone();
        places.retain(|_, (file, ..)| file.as_str() >= first_file);
        assert_eq!(&places, index, "ndb_binlog_index of {who} differs from its binlog");
    }
}
