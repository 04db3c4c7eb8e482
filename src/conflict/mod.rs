//! Conflicts between clusters that both write: rules, their programs, and what follows from a verdict.
//!
//! A table's `Rule` comes from `mysql.ndb_replication`. With the server's role it compiles into a program,
//! which the store runs on each incoming change. Once an epoch's rows are in, a [`Settlement`] takes back
//! rejected transactions, refreshes rows, settles unique values and records what lost, all in the applier's
//! own transaction.

mod counters;
mod exceptions;
mod function;
mod handling;
mod journal;
mod rejection;
mod rule;
mod settlement;
mod unique;

pub use counters::{Counter, Counts, Monitor};
pub use function::Role;
pub use handling::{Handling, Handlings, Stream};
pub use journal::{Entries as JournalEntries, Journal};
pub use rule::{Rule, rule_book};
pub use settlement::{Applied, Settlement};
