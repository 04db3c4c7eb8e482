//! The `Ndb_conflict_*` status variables, the role and the max replicated epoch. All live in memory only.

use std::ops::{Index, IndexMut};

use super::Role;
use super::function::Function;
use crate::epoch::Epoch;
use crate::error::{Code, Error, Result};

#[derive(Clone, Copy)]
pub enum Counter {
    Conflicts(Function),
    DeleteDeletes,
    TransRowConflicts,
    TransRowRejects,
    TransRejects,
    TransDetectIterations,
    TransConflictCommits,
    ReflectedPrepared,
    ReflectedDiscarded,
    Refreshes,
    /// Rows for `epochline.conflicts`.
    Journaled,
    /// Row changes that came to be applied, whatever the verdict.
    Rows,
}

const FUNCTIONS: usize = 9;
const NAMES: [&str; FUNCTIONS + 11] = [
    "Ndb_conflict_fn_old",
    "Ndb_conflict_fn_max",
    "Ndb_conflict_fn_max_del_win",
    "Ndb_conflict_fn_max_ins",
    "Ndb_conflict_fn_max_del_win_ins",
    "Ndb_conflict_fn_epoch",
    "Ndb_conflict_fn_epoch_trans",
    "Ndb_conflict_fn_epoch2",
    "Ndb_conflict_fn_epoch2_trans",
    "Ndb_conflict_epoch_delete_delete_count",
    "Ndb_conflict_trans_row_conflict_count",
    "Ndb_conflict_trans_row_reject_count",
    "Ndb_conflict_trans_reject_count",
    "Ndb_conflict_trans_detect_iter_count",
    "Ndb_conflict_trans_conflict_commit_count",
    "Ndb_conflict_reflected_op_prepare_count",
    "Ndb_conflict_reflected_op_discard_count",
    "Ndb_conflict_refresh_op_count",
    "Epochline_conflicts",
    "Epochline_rows_applied",
];

impl Counter {
    fn position(self) -> usize {
        match self {
            Self::Conflicts(function) => function as usize,
            Self::DeleteDeletes => FUNCTIONS,
            Self::TransRowConflicts => FUNCTIONS + 1,
            Self::TransRowRejects => FUNCTIONS + 2,
            Self::TransRejects => FUNCTIONS + 3,
            Self::TransDetectIterations => FUNCTIONS + 4,
            Self::TransConflictCommits => FUNCTIONS + 5,
            Self::ReflectedPrepared => FUNCTIONS + 6,
            Self::ReflectedDiscarded => FUNCTIONS + 7,
            Self::Refreshes => FUNCTIONS + 8,
            Self::Journaled => FUNCTIONS + 9,
            Self::Rows => FUNCTIONS + 10,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Counts([u64; NAMES.len()]);

impl Index<Counter> for Counts {
    type Output = u64;

    fn index(&self, counter: Counter) -> &u64 {
        &self.0[counter.position()]
    }
}

impl IndexMut<Counter> for Counts {
    fn index_mut(&mut self, counter: Counter) -> &mut u64 {
        &mut self.0[counter.position()]
    }
}

#[derive(Clone, Copy, Default)]
pub struct Monitor {
    pub role: Role,
    /// `None` until an applier starts, and again after RESET REPLICA.
    pub max_replicated_epoch: Option<Epoch>,
    counts: Counts,
    last_conflict_epoch: Epoch,
    last_stable_epoch: Epoch,
}

impl Monitor {
    pub fn change_role(&mut self, role: Role, is_applying: bool) -> Result<()> {
        let why = match (self.role, role) {
            (old, new) if old == new => return Ok(()),
            (Role::Pass, Role::Primary | Role::Secondary) | (Role::Primary | Role::Secondary, Role::Pass) => {
                "PASS is entered and left only through NONE"
            }
            _ if is_applying => "run STOP REPLICA first",
            _ => {
                self.role = role;
                return Ok(());
            }
        };
        let message =
            format!("Cannot change ndb_applier_conflict_role from {} to {}: {why}", self.role.name(), role.name());
        Err(Error::new(Code::COMMAND_FAILED, message))
    }

    /// At an applier's start. The first since the server's, or since RESET REPLICA, begins afresh.
    pub fn start(&mut self, acknowledged: Epoch) {
        if self.max_replicated_epoch.is_none() {
            *self = Self { role: self.role, max_replicated_epoch: Some(acknowledged), ..Self::default() };
        }
    }

    /// Adds what a commit in the local `epoch` has met, and what it acknowledged.
    pub fn add(&mut self, counts: &Counts, epoch: Epoch, acknowledged: Epoch) {
        self.counts.0.iter_mut().zip(counts.0).for_each(|(total, count)| *total += count);
        let replicated =
            *self.max_replicated_epoch.insert(self.max_replicated_epoch.unwrap_or_default().max(acknowledged));
        if counts.0[..FUNCTIONS].iter().any(|&count| count > 0)
            || counts[Counter::Refreshes] > 0
            || counts[Counter::ReflectedPrepared] > counts[Counter::ReflectedDiscarded]
        {
            self.last_conflict_epoch = epoch;
        } else if replicated >= self.last_conflict_epoch {
            self.last_stable_epoch = replicated;
        }
    }

    /// The status variables.
    pub fn report(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        let replicated = self.max_replicated_epoch.unwrap_or_default().0;
        NAMES.into_iter().zip(self.counts.0).chain([
            ("Ndb_conflict_last_conflict_epoch", self.last_conflict_epoch.0),
            ("Ndb_conflict_last_stable_epoch", self.last_stable_epoch.0),
            ("Ndb_replica_max_replicated_epoch", replicated),
            ("Ndb_slave_max_replicated_epoch", replicated),
        ])
    }
}
