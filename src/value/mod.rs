//! Types, collations and values.
//!
//! A *field* is a column's value as a binlog row image holds it, without the length prefix. A [`ColumnType`] reads a
//! field as a [`Datum`], and stores a datum as a field. Every conversion takes [`Rules`], which say whether a value
//! that does not fit is an error or a warning, and what the time zone is.

mod charset;
mod collation;
mod compare;
mod convert;
mod datum;
mod decimal;
mod fit;
pub mod json;
mod like;
mod members;
mod probe;
mod rules;
mod sql_mode;
pub mod temporal;
mod type_name;
mod types;
mod weights;

pub use charset::Charset;
pub use collation::Collation;
pub use convert::{number_length, split_number, truncated};
pub use datum::{Datum, Value};
pub use decimal::{Decimal, Rounding};
pub use json::Json;
pub use members::Members;
pub use probe::Probe;
pub use rules::{Environment, Level, Rules, Settings};
pub use sql_mode::SqlMode;
pub use temporal::{DateTime, Time, Zone};
pub use types::{ColumnType, Storage};
