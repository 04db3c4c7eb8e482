//! The binary log: MySQL's format, version 4, with a transaction for each epoch.
//!
//! The writer takes complete epochs from SUMA, appends them to a mapped segment, syncs it, and only then
//! publishes the new end to the dumps that feed replicas. Redo is synced before SUMA lets an epoch go,
//! so the binlog is never ahead of the data, and a restart can refill what it lacks.

mod column_type;
mod control;
mod dependency;
mod dump;
mod encoder;
mod epoch_rows;
pub mod event;
mod files;
mod full_disk;
mod gtid;
mod index_table;
mod list;
mod listing;
mod mapped_definition;
mod marker;
mod notes;
mod order;
mod origins;
mod payload;
mod progress;
mod query_status;
mod retention;
mod rows;
mod seek;
mod source_table;
mod table_map;
mod tail;
mod writer;

pub use control::{Query, checksum_follows, commit_time, decode_incident, decode_rotate, last_lost_epoch};
pub use dump::{Dump, DumpRequest, Registration};
pub use encoder::{EpochEncoder, Identity};
pub use files::{Binlog, BinlogConfig, BinlogTuning, Position};
pub use gtid::ReplicaGtids;
pub use index_table::is_own_epoch;
pub use listing::{ListedEvent, Listing};
pub use marker::{Marker, defaulted_bitmap, defaulted_columns, numbered_rows};
pub use notes::{Notes, unhide};
pub use payload::Unpacker;
pub use progress::{ProgressReports, progress_report};
pub use retention::Retention;
pub use rows::RowsEvent;
pub use seek::{decode_after, encode_after};
pub use source_table::{Matched, TableMap, is_set, schemas_differ};
pub use tail::{Backlog, Tail};

fn now_us() -> u64 {
    crate::runtime::time_of_day().duration_since(std::time::UNIX_EPOCH).unwrap_or_default().as_micros() as u64
}
