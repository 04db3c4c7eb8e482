//! Epochline: an in-memory transactional store that speaks MySQL's protocol and replicates by epochs.
//!
//! `docs/architecture.md` describes the layers and the path of a commit.

pub mod accounts;
pub mod backup;
pub mod binlog;
pub mod cli;
pub mod cluster;
pub mod compare;
pub mod conflict;
pub mod epoch;
pub mod error;
pub mod inert;
pub mod mysql;
pub mod recovery;
pub mod replica;
pub mod runtime;
pub mod schema;
pub mod server;
pub mod sql;
pub mod stamp;
pub mod store;
pub mod suma;
pub mod syntax;
pub mod txn;
pub mod value;
