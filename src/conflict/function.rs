//! NDB's nine conflict functions: their names, and the programs that they and the default rule compile to.

use serde::{Deserialize, Serialize};

use crate::stamp::Marks;
use crate::store::Operand::{
    After, Before, ChangeStamp, DroppedTombstones, MaxReplicatedEpoch, RowGci, RowStamp, Stored,
};
use crate::store::Test::{AtMost, Differs, Exists, Less, Marked, Missing, Partial, WrittenHere};
use crate::store::Verdict::{Apply, Discard, Reject, Report, Skip};
use crate::store::{Cause, Program, Step};

/// In the order of their counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Old,
    Max,
    MaxDeleteWin,
    MaxIns,
    MaxDelWinIns,
    Epoch,
    EpochTrans,
    Epoch2,
    Epoch2Trans,
}

const NAMES: [(&str, Function); 9] = [
    ("NDB$OLD", Function::Old),
    ("NDB$MAX", Function::Max),
    ("NDB$MAX_DELETE_WIN", Function::MaxDeleteWin),
    ("NDB$MAX_INS", Function::MaxIns),
    ("NDB$MAX_DEL_WIN_INS", Function::MaxDelWinIns),
    ("NDB$EPOCH", Function::Epoch),
    ("NDB$EPOCH_TRANS", Function::EpochTrans),
    ("NDB$EPOCH2", Function::Epoch2),
    ("NDB$EPOCH2_TRANS", Function::Epoch2Trans),
];

/// `ndb_applier_conflict_role`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    #[default]
    None,
    Secondary,
    Primary,
    Pass,
}

impl Role {
    /// In the order of their numbers.
    pub const ALL: [Self; 4] = [Self::None, Self::Secondary, Self::Primary, Self::Pass];

    pub fn name(self) -> &'static str {
        ["NONE", "SECONDARY", "PRIMARY", "PASS"][self as usize]
    }
}

impl std::str::FromStr for Role {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_it = |role: &Self| role.name().eq_ignore_ascii_case(text) || text.parse() == Ok(*role as usize);
        Self::ALL.into_iter().find(is_it).ok_or("it must be NONE, PRIMARY, SECONDARY or PASS")
    }
}

impl Function {
    /// Reads `NAME(argument)`. The error says what is wrong.
    pub fn parse(text: &str) -> Result<(Self, &str), &'static str> {
        let (name, rest) = text.split_once('(').unwrap_or((text, ""));
        let (_, function) =
            NAMES.into_iter().find(|(known, _)| *known == name.trim()).ok_or("no function has this name")?;
        let (argument, rest) = rest.split_once(')').ok_or("a parenthesis is missing")?;
        let argument = argument.trim();
        let is_too_many_bits = || {
            let digits = &argument[..argument.bytes().take_while(u8::is_ascii_digit).count()];
            !digits.is_empty() && !digits.parse().is_ok_and(|bits: u8| bits <= 31)
        };
        match () {
            _ if !rest.trim().is_empty() => Err("text follows the closing parenthesis"),
            _ if argument.contains(|c: char| c == ',' || c.is_whitespace()) => Err("it takes one argument at most"),
            _ if !function.uses_epochs() && argument.is_empty() => Err("it needs a column"),
            _ if function.uses_epochs() && is_too_many_bits() => Err("it takes at most 31 extra bits"),
            _ => Ok((function, argument)),
        }
    }

    pub fn name(self) -> &'static str {
        NAMES[self as usize].0
    }

    pub fn uses_epochs(self) -> bool {
        matches!(self, Self::Epoch | Self::EpochTrans) || self.obeys_role()
    }

    pub fn obeys_role(self) -> bool {
        matches!(self, Self::Epoch2 | Self::Epoch2Trans)
    }

    pub fn is_transactional(self) -> bool {
        matches!(self, Self::EpochTrans | Self::Epoch2Trans)
    }

    /// The program that detects conflicts. `column` is the timestamp's, for those that have one.
    pub fn compile(self, column: usize) -> Program {
        let in_conflict = |tests: &[_]| Step(tests.to_vec(), Reject(Cause::DataInConflict));
        let not_newer = in_conflict(&[Exists, AtMost(After(column), Stored(column))]);
        let changed = in_conflict(&[Differs(Before(column), Stored(column))]);
        let unseen = in_conflict(&[WrittenHere, Less(MaxReplicatedEpoch, RowGci)]);
        let write = match self {
            Self::MaxIns | Self::MaxDelWinIns => not_newer.clone(),
            _ => Step(vec![Exists], Reject(Cause::RowAlreadyExists)),
        };
        let (update, delete) = match self {
            Self::Old => (changed.clone(), Some(changed)),
            Self::Max | Self::MaxIns => (not_newer, Some(changed)),
            Self::MaxDeleteWin | Self::MaxDelWinIns => (not_newer, None),
            _ => (unseen.clone(), Some(unseen)),
        };
        let missing = Step(vec![Missing], Reject(Cause::RowDoesNotExist));
        Program([vec![write], vec![missing.clone(), update], [missing].into_iter().chain(delete).collect()])
    }
}

/// A write upserts; an update or a delete of a missing row is skipped.
pub fn unchecked() -> Program {
    Program([Vec::new(), vec![Step(vec![Missing], Skip)], vec![Step(vec![Missing], Skip)]])
}

/// Takes all from the primary, but its echoes only where something of the primary's has come in between.
pub fn secondary() -> Program {
    let discard = |test| Step(vec![Marked(Marks::REFLECTED), test], Discard);
    let change = vec![discard(Missing), discard(WrittenHere), Step(vec![Missing], Skip)];
    Program([vec![discard(Exists)], change.clone(), change])
}

/// The default rule.
pub fn latest_wins() -> Program {
    let (older, forgotten) = (Less(ChangeStamp, RowStamp), Less(ChangeStamp, DroppedTombstones));
    let loses = Step(vec![older], Reject(Cause::LaterWriteWins));
    let write = vec![
        loses.clone(),
        Step(vec![Marked(Marks::REFRESH)], Apply),
        Step(vec![Missing, Partial], Reject(Cause::RowDoesNotExist)),
        // Most likely a new row, so it is not refused; an update's row must have been here.
        Step(vec![Missing, forgotten], Report(Cause::MayBeDeleted)),
    ];
    let update = vec![
        loses.clone(),
        Step(vec![Missing, forgotten], Reject(Cause::MayBeDeleted)),
        Step(vec![Missing, Partial], Reject(Cause::RowDoesNotExist)),
    ];
    Program([write, update, vec![loses]])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_calls_as_ndb_does() {
        assert_eq!(Function::parse(" NDB$MAX_INS ( ts ) "), Ok((Function::MaxIns, "ts")));
        for good in ["NDB$EPOCH()", "NDB$EPOCH2(31)", "NDB$EPOCH_TRANS(many)"] {
            assert!(Function::parse(good).is_ok_and(|(function, _)| good.starts_with(function.name())), "{good}");
        }
        for bad in [
            "",
            "ndb$max(ts)",
            "NDB$MAX",
            "NDB$MAX()",
            "NDB$MAX(a,b)",
            "NDB$OLD(a) x",
            "NDB$EPOCH(32)",
            "NDB$EPOCH(999)",
        ] {
            assert!(Function::parse(bad).is_err(), "{bad}");
        }
    }
}
