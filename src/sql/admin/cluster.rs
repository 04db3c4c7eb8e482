//! Administration of a cluster of nodes: SHOW CLUSTER NODES, and SET GLOBAL, which holds for all of them.

use super::report::{Field, Report, number, text};
use super::{Admin, Scope, Variables};
use crate::cluster::NodeReport;
use crate::value::Value;

/// The first is used up by the applier, and the others are handed over with the channel.
const UNSHARED: [&str; 2] = ["_skip_counter", "_conflict_role"];

impl Admin {
    /// As this node sees them. A lone server has none.
    pub fn cluster_nodes(&self) -> Vec<NodeReport> {
        self.cluster.iter().flat_map(|cluster| cluster.nodes()).collect()
    }

    pub(super) fn show_cluster_nodes(&self) -> Report {
        let row = |NodeReport { id, address, state, server_id }| {
            let server_id = server_id.map_or(Field::Number(None), number);
            vec![number(id), text(address.to_string()), text(address.role.name()), text(state), server_id]
        };
        Report::new(["#Node_id", "Address", "Role", "State", "#Server_id"], self.cluster_nodes().into_iter().map(row))
    }

    pub(in crate::sql) fn note_changed_global(&self, name: &str) {
        if let Ok(value) = self.get(&Variables::default(), Scope::Global, name)
            && !UNSHARED.iter().any(|ending| name.ends_with(ending))
        {
            let mut changed = self.changed_globals.lock();
            changed.retain(|(earlier, _)| earlier != name);
            changed.push((name.into(), value));
        }
    }

    pub(in crate::sql) fn changed_globals(&self) -> Vec<(String, Value)> {
        self.changed_globals.lock().clone()
    }

    /// One that does not fit this node, as a binlog's variable on a node without one, is left out.
    pub(in crate::sql) fn replace_changed_globals(&self, changed: Vec<(String, Value)>) {
        for (name, value) in &changed {
            let _ = self.set(&mut Variables::default(), Scope::Global, name, Some(value.clone()));
        }
        let earlier = std::mem::replace(&mut *self.changed_globals.lock(), changed.clone());
        if changed.iter().any(|global| global.0.starts_with("auto_increment_") && !earlier.contains(global)) {
            self.renumber_sessions();
        }
    }

    /// Returns whether a cluster had kept any of them.
    pub(super) fn forget_changed_globals(&self, is_meant: impl Fn(&str) -> bool) -> bool {
        self.changed_globals.lock().extract_if(.., |(name, _)| is_meant(name)).count() > 0 && self.cluster.is_some()
    }
}
