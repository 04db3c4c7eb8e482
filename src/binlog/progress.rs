//! What Epochline's receiver tells an Epochline source during a dump: the oldest file that it may ask for again.
//!
//! ```text
//! "EPLP" | file number u64
//! ```
//!
//! Reports are not packets and get no answer. A receiver announces them with `@epochline_reports_progress`.

use std::sync::Arc;

use super::Binlog;
use super::files::split_name;

const MAGIC: &[u8; 4] = b"EPLP";
const REPORT_BYTES: usize = MAGIC.len() + 8;

/// `None` if `file` is no binlog file's name.
pub fn progress_report(file: &str) -> Option<Vec<u8>> {
    split_name(file).map(|(_, number)| [&MAGIC[..], &number.to_le_bytes()].concat())
}

/// The source's end. Whatever else a reader sends, such as its goodbye, is dropped.
pub struct ProgressReports {
    binlog: Arc<Binlog>,
    server_id: u32,
    pending: Vec<u8>,
}

impl ProgressReports {
    pub fn new(binlog: Arc<Binlog>, server_id: u32) -> Self {
        Self { binlog, server_id, pending: Vec::new() }
    }

    pub fn receive(&mut self, bytes: &[u8]) {
        self.pending.extend(bytes);
        let (reports, rest) = self.pending.as_chunks::<REPORT_BYTES>();
        if let Some(number) = reports.last().and_then(|report| report.strip_prefix(MAGIC)?.first_chunk()) {
            self.binlog.note_need(self.server_id, u64::from_le_bytes(*number), true);
        }
        self.pending = rest.to_vec();
    }
}
