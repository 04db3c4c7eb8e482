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
mod engine;
mod locks;
mod read_only;
pub mod redo;
mod share;
mod snapshot;
mod sweeper;
pub mod system;
#[cfg(test)]
mod tests;
mod transaction;

pub use catalog::Catalog;
pub use clock::{Cadence, GCI_LEASE};
pub use commit::Sealed;
pub use cut::{Cut, Pace};
pub use ddl::{DdlText, SchemaChange, SchemaRecord};
pub use engine::{Engine, EngineConfig, LogPolicy};
pub use read_only::ReadOnly;
pub use redo::Durability;
pub use share::Share;
pub use snapshot::Snapshot;
pub use transaction::{Savepoint, Transaction, TxnOptions};
