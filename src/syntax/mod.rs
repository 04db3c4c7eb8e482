//! SQL text to statements.

mod admin;
mod admin_source;
mod cursor;
mod ddl;
mod ddl_column;
mod ddl_key;
mod ddl_table;
mod ddl_type;
mod reserved;

pub use admin::{AdminStatement, Show, parse_admin};
pub use admin_source::{Password, SourceOptions};
pub use cursor::{TableReference, choose_database};
pub use ddl::parse_ddl;
pub use ddl_type::{find_charset, find_collation};
