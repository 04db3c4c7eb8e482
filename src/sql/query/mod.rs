//! Queries: joins, groups, subqueries and unions.
//!
//! Binding turns each SELECT into a [`Block`]. Every column of every table in a statement, and every value
//! that is computed apart from an expression, gets a slot in one [`Frame`]. Running a block fills the
//! slots, one row of its join at a time, and evaluates scalars on them. So a subquery finds the row of the
//! query around it in the same frame, and nothing is allocated for a row that is not held.
//!
//! Scalars never wait. The subqueries in a scalar are therefore run before it is evaluated, and their
//! results, errors included, are left in their slots. A future for each row would cost more than most rows do,
//! so the loops over rows await only where there is something to wait for.

mod aggregate;
mod block;
mod dependence;
mod explain;
mod frame;
mod from;
mod group;
mod hash_index;
mod held;
mod join;
mod join_plan;
mod names;
mod run;
mod sort;
mod subquery;

pub use aggregate::Fold;
pub use block::{Block, Unplanned};
pub use explain::Explanation;
pub use frame::{Computed, Frame, FrameSize, Origin, Slot};
pub use from::different_widths;
pub use held::{RowList, Unpacker};
pub use join::Held;
pub use join_plan::{Filter, Hidden};
pub use names::{Item, NamedTable, Names, TableLabel, only};
pub use run::{Output, Reads, Run};
pub use subquery::Subquery;
