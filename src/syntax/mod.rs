//! SQL text to statements.

mod account;
mod admin;
mod admin_compare;
mod admin_purge;
mod admin_show;
mod admin_source;
mod admin_stream;
mod change;
mod common_table;
mod control;
mod cursor;
mod ddl;
mod ddl_alter;
mod ddl_column;
mod ddl_key;
mod ddl_options;
mod ddl_partition;
mod ddl_redefine;
mod ddl_subject;
mod ddl_table;
mod ddl_type;
mod expression;
mod immediate;
mod lexer;
mod literal;
mod operator;
mod parse;
mod parser;
mod privilege;
mod query;
mod reserved;
mod script;
mod show_warnings;
mod special;
pub mod statement;
mod template;
mod tokens;
pub mod tree;

pub use account::{
    AccountName, AccountStatement, GivenSecret, Level, Transport, UserOptions, UserSpec, Who, changes_accounts,
    may_hold_password, parse_account,
};
pub use admin::{AdminStatement, parse_admin};
pub use admin_compare::parse_compare;
pub use admin_purge::Purge;
pub use admin_show::{Filter, Listing, Show};
pub use admin_source::{SourceOptions, source_addresses};
pub use admin_stream::{EventRange, parse_binlog};
pub use cursor::{TableReference, choose_database};
pub use ddl::{DdlContext, Definitions, parse_ddl, parse_ddl_to_log};
pub use ddl_options::find_engine;
pub use ddl_subject::{Subject, subject};
pub use ddl_type::{checked_fraction, find_charset, find_collation};
pub use immediate::parse_immediate;
pub use lexer::{Token, has_introduced_text, strip_versioned_comments};
pub use literal::Encoding;
pub use parse::{parse, parse_condition, reject};
pub use privilege::Privileges;
pub use query::{MAX_JOINED, too_many_tables};
pub use script::split_first_statement;
pub use show_warnings::ShowWarnings;
pub use template::Template;
