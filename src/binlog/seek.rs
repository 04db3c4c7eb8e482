//! Where a reader goes on that has this history up to some epoch, from whichever server's binlog.
//!
//! The files decide: their opening markers give the file, and the epochs' markers the offset. A row of
//! `mysql.ndb_binlog_index` only shortens the search.

use super::dump::{DumpFile, unreadable};
use super::event::{self, HEADER_BYTES, Header, MAGIC, kind};
use super::{Binlog, DumpRequest, Marker, Unpacker, index_table};
use crate::epoch::{Epoch, Original};
use crate::error::{Error, Result};
use crate::runtime;

const EVENTS_PER_TURN: usize = 1024;

/// The value of `@epochline_after`, with which a receiver asks for a dump by epoch: `history:epoch,...`.
pub fn encode_after(held: &[Original]) -> String {
    held.iter().map(|it| format!("{:032x}:{}", it.history, it.epoch.0)).collect::<Vec<_>>().join(",")
}

pub fn decode_after(text: &str) -> Option<Vec<Original>> {
    let read = |pair: &str| {
        let (history, epoch) = pair.split_once(':')?;
        Some(Original { history: u128::from_str_radix(history, 16).ok()?, epoch: Epoch(epoch.parse().ok()?) })
    };
    text.split_terminator(',').map(read).collect()
}

/// The events of a file from `offset` on, each with its offset.
fn events(file: &[u8], mut offset: usize) -> impl Iterator<Item = (usize, &[u8])> {
    std::iter::from_fn(move || {
        let event = event::first(file.get(offset..)?)?;
        offset += event.len();
        Some((offset - event.len(), event))
    })
}

/// The marker in an event, which may be the payload that holds a whole epoch.
fn marker_in(event: &[u8], unpacker: &mut Unpacker) -> Result<Option<Marker>> {
    let body = || event::verified(event).map(|checked| &checked[HEADER_BYTES..]);
    match Header::decode(event)?.kind {
        kind::IGNORABLE => Marker::decode(body()?),
        kind::TRANSACTION_PAYLOAD => Marker::decode(&unpacker.marker_body(body()?)?),
        _ => Ok(None),
    }
}

impl Binlog {
    /// Replaces the request's position if the reader has some of this history. An offset of 0 demands that it has.
    pub async fn seek(&self, request: &mut DumpRequest) -> Result<()> {
        let history = self.engine.history();
        let Some(Original { epoch, .. }) = request.after.iter().copied().find(|it| it.history == history) else {
            if request.after.is_empty() || request.offset != 0 {
                return Ok(());
            }
            return Err(unreadable(format_args!(
                "The source has another history, {history:032x}, than the epochs received so far"
            )));
        };
        if epoch.gci() > self.engine.open_epoch().gci() {
            return Err(unreadable(format_args!("The replica has epoch {epoch}, which the source has not come to")));
        }
        let number = self.last_file_following(epoch)?;
        (request.file, request.offset) = (self.config.name(number), self.offset_after(number, epoch).await? as u64);
        Ok(())
    }

    fn damaged(&self, number: u64, offset: usize) -> Error {
        unreadable(format_args!("'{}' is damaged at offset {offset}", self.config.name(number)))
    }

    pub(super) fn opening_marker(&self, file: &DumpFile) -> Result<Marker> {
        let mut opening = events(file.segment.bytes(), MAGIC.len()).take(3);
        let marker = opening.find_map(|(_, event)| marker_in(event, &mut Unpacker::default()).ok()?);
        marker.ok_or_else(|| self.damaged(file.number, MAGIC.len()))
    }

    /// The last file before which nothing later than `epoch` was logged, or lost to a GAP.
    fn last_file_following(&self, epoch: Epoch) -> Result<u64> {
        let previous = |number| Result::Ok(self.opening_marker(&self.open_file(number)?)?.previous);
        let (first, last) = {
            let list = self.published.list.lock();
            (list.first(), list.last())
        };
        let (mut low, mut high) = (first, last + 1);
        while low < high {
            let middle = low.midpoint(high);
            if previous(middle)? <= epoch { low = middle + 1 } else { high = middle }
        }
        if low == first {
            return Err(unreadable(format_args!(
                "The binlog does not reach back to the replica's epoch {epoch}: its first file, '{}', follows epoch {}",
                self.config.name(first),
                previous(first)?
            )));
        }
        Ok(low - 1)
    }

    /// The start of the file's first GAP or epoch after `epoch`, or else its end.
    async fn offset_after(&self, number: u64, epoch: Epoch) -> Result<usize> {
        let file = self.open_file(number)?;
        let (bytes, mut unpacker) = (file.segment.bytes(), Unpacker::default());
        let hint = index_table::start_of_last_up_to(&self.engine, epoch, &file.name).filter(|&start| {
            let mut opening = events(bytes, start).take(3);
            let marker = opening.find_map(|(_, event)| marker_in(event, &mut unpacker).ok()?);
            marker.is_some_and(|marker| marker.epoch <= epoch)
        });
        // The start of a transaction whose marker is still to come.
        let (mut open, mut end) = (None, hint.unwrap_or(MAGIC.len()));
        for (count, (offset, event)) in events(bytes, end).enumerate() {
            end = offset + event.len();
            match (Header::decode(event)?.kind, open) {
                (kind::ANONYMOUS_GTID, _) => open = Some(offset),
                (kind::INCIDENT, Some(start)) => return Ok(start),
                (_, Some(start)) => match marker_in(event, &mut unpacker).map_err(|_| self.damaged(number, offset))? {
                    Some(marker) if marker.epoch > epoch => return Ok(start),
                    Some(_) => open = None,
                    None => {}
                },
                (_, None) => {}
            }
            if count % EVENTS_PER_TURN == 0 {
                runtime::yield_now().await;
            }
        }
        if end == bytes.len() && open.is_none() { Ok(end) } else { Err(self.damaged(number, open.unwrap_or(end))) }
    }
}
