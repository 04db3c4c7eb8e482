//! What the nodes agree on. Its serde form is a file format.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{NodeId, Role};
use crate::recovery::Membership;
use crate::txn::Lineage;

/// A proposal is a whole view. It is taken only if its number follows that of the present one, so of all that
/// were made from one view, at most one counts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct View {
    pub number: u64,
    /// Drawn by each run of a node, so that it never takes an earlier proposal for its own.
    pub author: u64,
    /// Those that have ever started.
    pub nodes: BTreeMap<NodeId, Enrolment>,
    pub founding: Option<Founding>,
    /// The data nodes that have every acknowledged commit, each in this folder. Only they may take over.
    pub members: BTreeMap<NodeId, Uuid>,
    /// It closes the epochs and runs the applier. `None` before the first, and after one has resigned.
    pub leader: Option<NodeId>,
    pub lineage: Lineage,
    /// No epoch may reach this global checkpoint. The next reign begins with it.
    pub gci_limit: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Enrolment {
    pub folder: Uuid,
    /// An arbiter has none.
    pub server_id: Option<u32>,
    /// The folder held data before it was the cluster's.
    pub brought_data: bool,
}

/// What the first data node gave the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Founding {
    pub node: NodeId,
    pub history: Uuid,
    /// In all stamps, whichever node leads.
    pub server_id: u32,
}

impl View {
    /// Counts from 1.
    pub fn reign(&self) -> usize {
        self.lineage.0.len()
    }

    pub fn server_ids(&self) -> Vec<u32> {
        self.founding
            .map(|it| it.server_id)
            .into_iter()
            .chain(self.nodes.values().filter_map(|it| it.server_id))
            .collect()
    }

    pub(super) fn membership(&self, role: Role, kept_redo_bytes: u64) -> Membership {
        Membership {
            server_ids: self.server_ids(),
            lineage: self.lineage.clone(),
            keeps_rows: role == Role::Data,
            kept_redo_bytes,
        }
    }

    pub(super) fn take(&mut self, proposed: Self) {
        if proposed.number == self.number + 1 {
            *self = proposed;
        }
    }

    pub(super) fn successor(&self) -> Self {
        Self { number: self.number + 1, ..self.clone() }
    }
}

impl fmt::Display for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let leader = self.leader.map_or("nobody".into(), |id| format!("node {id}"));
        write!(f, "view {}: {leader} leads, and the members are {:?}", self.number, self.members.keys())
    }
}
