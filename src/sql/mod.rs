//! Plans and their execution.
//!
//! A [`Session`] turns a statement into a `Plan` once: prepared statements keep theirs, and text
//! statements find theirs in the core's cache by template. A plan holds `Scalar`s, which are evaluated
//! on the borrowed fields of row images, and `Path`s, which the statement's values turn into keys.
//! `query` plans and runs whatever reads, and `write` whatever changes rows.

mod account;
pub mod admin;
mod arguments;
mod arithmetic;
mod authorize;
mod bind;
mod binlog_statement;
mod buffer;
mod cache;
mod call;
mod cast;
mod columns;
mod command;
mod copy;
mod execute;
mod function;
mod hang_up;
mod input;
mod lookup;
mod member_set;
mod named_locks;
mod operator;
mod path;
mod plain;
mod plan;
pub mod processes;
mod query;
mod remote;
mod row_comparison;
mod scalar;
mod schema_change;
mod seat;
mod select;
mod session;
mod shape;
mod show_filter;
mod transactions;
mod warnings;
mod write;

use std::sync::Arc;

pub use hang_up::HangUp;
pub use remote::host;
pub use seat::{Seat, Sharing};
pub use session::{Login, Prepared, Session};

use crate::txn::Engine;

/// What all sessions of a server share.
pub struct Services {
    pub engine: Arc<Engine>,
    pub admin: admin::Admin,
    pub processes: Arc<processes::Processes>,
    named_locks: Arc<named_locks::NamedLocks>,
    seat: Option<Seat>,
}

impl Services {
    pub fn new(engine: Arc<Engine>, admin: admin::Admin) -> Arc<Self> {
        Self::seated(engine, admin, None)
    }

    /// With a `seat`, those of a cluster's node.
    pub fn seated(engine: Arc<Engine>, mut admin: admin::Admin, seat: Option<Seat>) -> Arc<Self> {
        admin.cluster = seat.as_ref().map(|seat| seat.cluster.clone());
        Arc::new(Self { engine, admin, processes: Arc::default(), named_locks: Arc::default(), seat })
    }
}
