//! Definitions of databases and tables, and the layout of rows and keys that follows from them.

mod alter;
mod change;
mod definition;
mod format;
mod key;
mod row;
mod table;

pub use change::{Alteration, Ddl, TableName};
pub use definition::{Column, DatabaseDef, IndexDef, TableDef};
pub use format::LogFormat;
pub use key::{KeyLayout, KeyRange};
pub use row::{Fields, RowBuilder, RowLayout};
pub use table::{TableId, TableKind, TableSchema};
