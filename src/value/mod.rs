//! Types, collations and values.
//!
//! A *field* is a column's value as a binlog row image holds it, without the length prefix.

mod collation;
mod types;

pub use collation::Collation;
pub use types::{ColumnType, Storage};
