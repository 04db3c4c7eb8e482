//! Definitions of databases and tables, and the layout of rows and keys that follows from them.

mod change;
mod definition;
mod filter;
mod format;
mod key;
mod key_rules;
mod reshape;
mod row;
mod table;

pub use change::{Alteration, Ddl, DdlSettings, TableName};
pub use definition::{Column, DatabaseDef, EngineName, IndexDef, KeyOptions, TableDef, TableLabels};
pub use filter::{FilterKind, Filters};
pub use format::LogFormat;
pub use key::{KeyLayout, KeyRange};
pub use key_rules::{KeyKind, KeyPart, KeyRef, KeySpec, PRIMARY, same_name, wrong_auto_key, wrong_index_name};
pub use reshape::{Reshape, Reshaper, RowOrder, Source};
pub use row::{Fields, RowBuilder, RowLayout};
pub use table::{TableId, TableKind, TableSchema};
