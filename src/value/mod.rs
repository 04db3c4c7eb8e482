//! Types, collations and values.
//!
//! A *field* is a column's value as a binlog row image holds it, without the length prefix.

mod charset;
mod collation;
mod compare;
mod datum;
mod decimal;
mod fit;
mod sql_mode;
mod types;
mod weights;

pub use charset::Charset;
pub use collation::Collation;
pub use datum::{Datum, Value, number_length, too_many_digits};
pub use decimal::Decimal;
pub use sql_mode::SqlMode;
pub use types::{ColumnType, Storage};
