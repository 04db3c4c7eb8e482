//! INSERT, REPLACE, LOAD DATA, UPDATE and DELETE, within a transaction.
//!
//! All of them build a row alike: a list of assignments is evaluated into fields, each of which the next can
//! read, and the image is then put together from those and from defaults or the old row.

mod assignments;
mod change;
mod delimited;
mod duplicates;
mod insert;
mod insert_plan;
mod load;
mod numbering;

use std::sync::Arc;

pub use change::ChangePlan;
pub use insert_plan::{InsertPlan, InsertRow, OnDuplicate, RowSource};

use super::buffer::recycle;
use super::plan::Plan;
use super::query::Frame;
use super::scalar::FieldBuffer;
use super::session::Session;
use crate::store::Table;
use crate::txn::Transaction;

/// Kept by the session from one statement to the next.
#[derive(Default)]
pub struct Buffers {
    pub key: Vec<u8>,
    pub frame: Frame,
    image: Vec<u8>,
    field: FieldBuffer,
    assigned: Vec<FieldBuffer>,
}

impl Buffers {
    #[inline]
    pub fn recycle(&mut self) {
        const KEPT_FIELDS: usize = 128;
        const KEPT_FIELD_BYTES: usize = 8 << 10;
        self.assigned.truncate(KEPT_FIELDS);
        self.assigned.retain(|field| field.bytes.capacity() <= KEPT_FIELD_BYTES);
        [&mut self.key, &mut self.image, &mut self.field.bytes].into_iter().for_each(recycle);
        self.frame.recycle();
    }
}

/// One execution of a statement that writes, in a session that has begun its transaction.
pub struct Writer<'a> {
    pub session: &'a mut Session,
    pub plan: &'a Plan,
    pub table: &'a Arc<Table>,
}

impl Writer<'_> {
    #[inline]
    fn parts(&mut self) -> (&mut Transaction, &mut Buffers) {
        (self.session.transaction.as_mut().expect("writing has begun"), &mut self.session.buffers)
    }
}

/// The text that reports a statement's counts, such as `Records: 2  Duplicates: 0  Warnings: 0`.
fn info(counts: &[(&str, u64)]) -> String {
    let (mut info, mut digits) = (String::with_capacity(64), itoa::Buffer::new());
    for &(name, count) in counts {
        info.extend([if info.is_empty() { "" } else { "  " }, name, ": ", digits.format(count)]);
    }
    info
}
