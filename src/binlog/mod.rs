//! The binary log: MySQL's format, version 4, with a transaction for each epoch.
//!
//! The writer takes complete epochs from SUMA, appends them to a mapped segment, syncs it, and only then
//! publishes the new end to the dumps that feed replicas. Redo is synced before SUMA lets an epoch go,
//! so the binlog is never ahead of the data, and a restart can refill what it lacks.

mod control;
mod dump;
mod encoder;
pub mod event;
mod files;
mod index_table;
mod marker;
mod order;
mod retention;
mod rows;
mod table_map;
mod tail;
mod writer;

pub use control::{Query, checksum_follows, decode_incident, decode_rotate};
pub use dump::{Dump, DumpRequest};
pub use encoder::{EpochEncoder, Identity};
pub use files::{Binlog, BinlogConfig, Position};
pub use marker::Marker;
pub use retention::Retention;
pub use rows::RowsEvent;
pub use table_map::TableMap;
pub use tail::{Backlog, Tail};
