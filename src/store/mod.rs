//! Rows, indexes and row locks, in memory.
//!
//! A table is hashed by primary key into one fragment per partition, each behind a latch that is held
//! for one row or one short batch. Nothing here waits or does I/O: an operation that meets a locked row
//! returns a [`Blocker`], and `txn` decides what to do about it.
//!
//! A row is changed in place. What it replaced goes into the writer's undo list, and the link from the
//! row to that record is at once the row lock, the way back for a rollback, and the way to the version
//! that an older snapshot must see. A commit is one store into the shared [`TxnState`].

mod apply;
mod assigned;
mod batch;
mod copy;
mod fragment;
mod hash_index;
mod image;
mod memory;
mod net;
mod ordered_index;
mod program;
mod row;
mod rows;
mod scan;
mod sorted_set;
mod survey;
mod table;
mod tombstones;
mod txn_state;
mod versions;

pub use apply::{Findings, Judge};
pub use batch::{Batch, Batches, Images, Incoming, Operation, Shape, Source};
pub use copy::{Misfit, TableCopy};
pub use fragment::{Fragment, UniqueCheck};
pub use memory::{Growth, Memory};
pub use net::{NetChange, Superseded};
pub use program::{Cause, Operand, Program, Step, Test, Verdict};
pub use rows::RowId;
pub use scan::{Access, Scan, Version};
pub use table::{Gate, Key, Table, TableLock};
pub use tombstones::{Forgotten, Tombstones};
pub use txn_state::{Blocker, Commit, Lsn, TxnState, View};
pub use versions::WriterId;

use crate::epoch::Epoch;
pub use crate::schema::TableKind;

/// One version of a row.
#[derive(Clone, Copy, Debug)]
pub struct RowRef<'a> {
    pub image: &'a [u8],
    /// ROW_GCI64: the local epoch of the commit that wrote it, `NONE` until then.
    pub gci: Epoch,
    /// ROW_AUTHOR: 1 if an applier wrote it, else 0.
    pub author: u8,
}

/// What a statement does to a row that it was shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edit {
    /// Leaves it unlocked.
    Skip,
    Lock,
    Update,
    Delete,
}
