//! Answers beyond one result: cursors, several results in a row, and the bare line of statistics.
//!
//! A cursor is a result that was encoded whole and then held back. One that grows too large is sent
//! at once instead, which the protocol allows: a server may decline to open a cursor.

use std::collections::VecDeque;

use bytes::Bytes;

use super::codec::Reader;
use super::handshake::status;
use super::{Responder, Upstream, marker};

/// For all of a connection's cursors. Under one frame, so that no row is split.
pub const MAX_CURSOR_BYTES: usize = 15 << 20;

/// The rows that have not been fetched.
pub struct Cursor {
    rows: VecDeque<Bytes>,
    pub bytes: usize,
}

impl Responder {
    /// After `set_status`: another statement's answer will follow this one.
    pub fn announce_more_results(&mut self) {
        self.status |= status::MORE_RESULTS;
    }

    /// An answer that is only text.
    pub fn line(&mut self, text: &str) {
        self.channel.packet(|out| out.extend_from_slice(text.as_bytes()));
    }

    pub fn upstream(&self) -> Upstream {
        self.channel.upstream()
    }

    pub fn queued_bytes(&self) -> usize {
        self.channel.output.len()
    }

    /// Holds back the rows of a finished answer, none of which has been sent. `None` if it is no result.
    pub fn open_cursor(&mut self) -> Option<Cursor> {
        let (bytes, mut rows) = (self.queued_bytes(), self.channel.take_back());
        let is_result = rows.len() > 1 && rows.back()?.first() == Some(&marker::EOF);
        let head = if is_result { 1 + Reader(&rows[0]).varint().ok()? as usize } else { rows.len() };
        self.send_packets(&mut rows, head);
        if !is_result {
            return None;
        }
        rows.retain(|packet| packet.first() != Some(&marker::EOF));
        self.end_with(status::CURSOR_EXISTS);
        Some(Cursor { rows, bytes })
    }

    /// Returns whether the cursor stays open. As in MySQL, it does until a fetch falls short.
    pub fn fetch(&mut self, cursor: &mut Cursor, rows: u32) -> bool {
        let stays_open = cursor.rows.len() >= rows as usize;
        self.send_packets(&mut cursor.rows, rows as usize);
        self.end_with(if stays_open { status::CURSOR_EXISTS } else { status::LAST_ROW_SENT });
        stays_open
    }

    fn send_packets(&mut self, packets: &mut VecDeque<Bytes>, count: usize) {
        for packet in packets.drain(..count.min(packets.len())) {
            self.channel.packet(|out| out.extend_from_slice(&packet));
        }
    }

    fn end_with(&mut self, flag: u16) {
        self.status |= flag;
        self.end_of_stream();
        self.status &= !flag;
    }
}
