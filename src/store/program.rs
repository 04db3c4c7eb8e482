//! Conflict programs and their interpreter. A program decides, under the row's latch, what becomes of a change.

use std::fmt::Write;

use super::{Operation, RowRef};
use crate::epoch::Epoch;
use crate::schema::TableSchema;
use crate::stamp::{Marks, Stamp, Time};

/// The first four have NDB's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    RowDoesNotExist = 1,
    RowAlreadyExists = 2,
    DataInConflict = 3,
    TransInConflict = 4,
    LaterWriteWins,
    /// It is older than a tombstone that was dropped, which may have been its row's.
    MayBeDeleted,
    UniqueValueTaken,
}

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Self::RowDoesNotExist => "ROW_DOES_NOT_EXIST",
            Self::RowAlreadyExists => "ROW_ALREADY_EXISTS",
            Self::DataInConflict => "DATA_IN_CONFLICT",
            Self::TransInConflict => "TRANS_IN_CONFLICT",
            Self::LaterWriteWins => "LATER_WRITE_WINS",
            Self::MayBeDeleted => "MAY_BE_DELETED",
            Self::UniqueValueTaken => "UNIQUE_VALUE_TAKEN",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Where the row is missing, an update inserts it and a delete leaves a tombstone.
    Apply,
    /// Applied, and recorded as doubtful.
    Report(Cause),
    Skip,
    /// A reflected change that is not needed.
    Discard,
    Reject(Cause),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// An unsigned column of the stored row, and of the change's images. NULL counts as 0.
    Stored(usize),
    Before(usize),
    After(usize),
    RowGci,
    MaxReplicatedEpoch,
    /// Of the row, or else of its tombstone.
    RowStamp,
    ChangeStamp,
    DroppedTombstones,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Test {
    Exists,
    Missing,
    /// ROW_AUTHOR is 0.
    WrittenHere,
    Marked(Marks),
    /// The change does not bring all of its row.
    Partial,
    Less(Operand, Operand),
    AtMost(Operand, Operand),
    Differs(Operand, Operand),
}

/// If all its tests hold, the program ends with this verdict.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step(pub Vec<Test>, pub Verdict);

/// The steps for a write, an update and a delete. A change that no step stops is applied.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Program(pub [Vec<Step>; 3]);

/// All that a program can read.
pub(super) struct Facts<'a> {
    pub schema: &'a TableSchema,
    pub stored: Option<RowRef<'a>>,
    pub row_stamp: Stamp,
    pub dropped: Time,
    pub before: &'a [u8],
    pub after: &'a [u8],
    pub stamp: Stamp,
    pub marks: Marks,
    pub is_partial: bool,
    pub max_replicated_epoch: Epoch,
}

impl Facts<'_> {
    #[inline(always)]
    fn value(&self, operand: Operand) -> u128 {
        let number = |image: &[u8], column: usize| {
            let field = self.schema.layout.field(image, column);
            field.and_then(|field| self.schema.def.columns[column].ty.integer(field)).unwrap_or(0) as u128
        };
        match operand {
            Operand::Stored(column) => self.stored.map_or(0, |row| number(row.image, column)),
            Operand::Before(column) => number(self.before, column),
            Operand::After(column) => number(self.after, column),
            Operand::RowGci => self.stored.map_or(0, |row| row.gci.0.into()),
            Operand::MaxReplicatedEpoch => self.max_replicated_epoch.0.into(),
            Operand::RowStamp => self.row_stamp.rank(),
            Operand::ChangeStamp => self.stamp.rank(),
            Operand::DroppedTombstones => Stamp { time: self.dropped, server_id: 0 }.rank(),
        }
    }

    #[inline(always)]
    fn holds(&self, test: Test) -> bool {
        match test {
            Test::Exists => self.stored.is_some(),
            Test::Missing => self.stored.is_none(),
            Test::WrittenHere => self.stored.is_some_and(|row| row.author == 0),
            Test::Marked(marks) => self.marks.has(marks),
            Test::Partial => self.is_partial,
            Test::Less(left, right) => self.value(left) < self.value(right),
            Test::AtMost(left, right) => self.value(left) <= self.value(right),
            Test::Differs(left, right) => self.value(left) != self.value(right),
        }
    }
}

impl Program {
    #[inline]
    pub(super) fn run(&self, operation: Operation, facts: &Facts) -> Verdict {
        let ends = |step: &&Step| step.0.iter().all(|&test| facts.holds(test));
        self.0[operation as usize].iter().find(ends).map_or(Verdict::Apply, |step| step.1)
    }

    /// What it reads to judge this kind of change.
    pub fn operands(&self, operation: Operation) -> impl Iterator<Item = Operand> {
        let of_test = |test: &Test| match *test {
            Test::Less(left, right) | Test::AtMost(left, right) | Test::Differs(left, right) => Some([left, right]),
            _ => None,
        };
        self.0[operation as usize].iter().flat_map(|step| &step.0).filter_map(of_test).flatten()
    }

    /// A line for each kind of change.
    pub fn listing(&self, schema: &TableSchema) -> String {
        let operand = |operand| match operand {
            Operand::Stored(column) => format!("stored.{}", schema.def.columns[column].name),
            Operand::Before(column) => format!("before.{}", schema.def.columns[column].name),
            Operand::After(column) => format!("after.{}", schema.def.columns[column].name),
            Operand::RowGci => "ROW_GCI64".into(),
            Operand::MaxReplicatedEpoch => "max replicated epoch".into(),
            Operand::RowStamp => "row stamp".into(),
            Operand::ChangeStamp => "change stamp".into(),
            Operand::DroppedTombstones => "dropped tombstones".into(),
        };
        let test = |test: &Test| match *test {
            Test::Exists => "row exists".into(),
            Test::Missing => "row missing".into(),
            Test::WrittenHere => "ROW_AUTHOR = 0".into(),
            Test::Marked(Marks::REFLECTED) => "reflected".into(),
            Test::Marked(Marks::REFRESH) => "refresh".into(),
            Test::Marked(_) => "tracked read".into(),
            Test::Partial => "partial image".into(),
            Test::Less(left, right) => format!("{} < {}", operand(left), operand(right)),
            Test::AtMost(left, right) => format!("{} <= {}", operand(left), operand(right)),
            Test::Differs(left, right) => format!("{} <> {}", operand(left), operand(right)),
        };
        let mut listing = String::new();
        for (name, steps) in ["write", "\nupdate", "\ndelete"].into_iter().zip(&self.0) {
            let _ = write!(listing, "{name}: ");
            for Step(tests, verdict) in steps {
                let verdict = match verdict {
                    Verdict::Apply => "apply".into(),
                    Verdict::Report(cause) => format!("apply and report {}", cause.name()),
                    Verdict::Skip => "skip".into(),
                    Verdict::Discard => "discard".into(),
                    Verdict::Reject(cause) => format!("reject {}", cause.name()),
                };
                let _ = write!(listing, "if {}, {verdict}; ", tests.iter().map(test).collect::<Vec<_>>().join(" and "));
            }
            listing.push_str("apply");
        }
        listing
    }
}
