//! What a restart finds at the end of the binlog. Looking changes nothing.

use std::io;

use super::event::{self, HEADER_BYTES, Header, MAGIC, kind};
use super::index_table::Entry;
use super::{BinlogConfig, Marker, Query};
use crate::epoch::Epoch;
use crate::runtime::{Segment, about};
use crate::suma::EpochChanges;

/// The binlog's files, and the intact part of the last one.
#[derive(Default)]
pub struct Tail {
    /// Names and sizes, oldest first. The last size leaves out a torn end.
    pub(super) files: Vec<(String, u64)>,
    /// The epochs in the last file.
    pub(super) entries: Vec<Entry>,
    pub(super) last_logged: Epoch,
    pub(super) covered: Epoch,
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
        let mut tail = Self::default();
        let index = match std::fs::read_to_string(config.index_path()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(tail),
            index => index.map_err(about(&config.index_path()))?,
        };
        for name in index.lines().map(|line| line.trim_start_matches("./")).filter(|name| !name.is_empty()) {
            let path = config.folder.join(name);
            tail.files.push((name.into(), std::fs::metadata(&path).map_err(about(&path))?.len()));
        }
        if let Some((name, _)) = tail.files.pop() {
            let path = config.folder.join(&name);
            let intact = tail.scan(Segment::open(&path)?.bytes(), config.identity.history).map_err(about(&path))?;
            tail.files.push((name, intact));
        }
        Ok(tail)
    }

    /// The binlog has dealt with every epoch up to this one. `None` if there is no binlog to go on with.
    pub fn covered(&self) -> Option<Epoch> {
        (!self.files.is_empty()).then_some(self.covered)
    }

    /// Returns where the last whole transaction ends.
    fn scan(&mut self, file: &[u8], history: u128) -> io::Result<u64> {
        let (mut at, mut intact) = (MAGIC.len(), 0);
        // The open transaction's start and marker, and whether BEGIN has come.
        let (mut open, mut marker, mut in_rows) = (None, None, false);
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
                    marker = Marker::decode(body).map_err(io::Error::other)?;
                    open.is_none()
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
            intact = at as u64;
            match (open.take(), marker.take()) {
                (_, Some(marker)) if marker.history != history => {
                    return Err(io::Error::other("this binlog was written by another data folder; move it away"));
                }
                (Some(start), Some(marker)) => {
                    (self.covered, self.last_logged) = (marker.epoch, marker.epoch);
                    self.entries.push(Entry { marker, start, end: intact });
                }
                (None, Some(opening)) => (self.covered, self.last_logged) = (opening.epoch, opening.previous),
                (_, None) => {}
            }
        }
        // A file enters the index only after its opening events are synced.
        if intact == 0 {
            return Err(io::Error::other(format!("damaged at offset {at}")));
        }
        Ok(intact)
    }
}
