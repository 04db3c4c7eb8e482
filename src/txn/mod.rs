//! Transactions: locks, commit, redo, snapshots, epochs and schema changes.
//!
//! A commit takes one short global step, which gives it its place in the redo log and its epoch. That
//! place is also its timestamp: readers see all commits up to the point to which redo is durable, so a
//! transaction becomes visible whole, and never before it could be recovered.

mod catalog;
mod clock;
mod commit;
mod cut;
mod ddl;
mod ddl_log;
mod ddl_plan;
mod digest;
mod engine;
mod follow;
mod history;
mod horizon;
mod lineage;
mod locks;
mod read_only;
pub mod redo;
mod rules;
mod share;
mod snapshot;
mod span;
mod succession;
mod sweeper;
pub mod system;
mod table_locks;
#[cfg(test)]
mod tests;
mod transaction;

pub use catalog::Catalog;
pub use clock::{Cadence, GCI_LEASE};
pub use commit::Sealed;
pub use cut::{Cut, Pace};
pub use ddl::{DdlText, Issuer, SchemaChange, SchemaRecord};
pub use ddl_log::{drop_statement, rename_statement};
pub use ddl_plan::table_changed;
pub use digest::{RowsDigest, row_digest};
pub use engine::{Engine, EngineConfig, LogPolicy, LogSwitches, Resumption};
pub use history::are_related;
pub use lineage::{Lineage, Place, Reign};
pub use read_only::ReadOnly;
pub use redo::Durability;
pub use rules::{RuleBook, RuleRow};
pub use share::{Claimed, Share};
pub use snapshot::Snapshot;
pub use span::Span;
pub use table_locks::TableLocks;
pub use transaction::{Savepoint, Transaction, TxnOptions, duplicate_entry};
