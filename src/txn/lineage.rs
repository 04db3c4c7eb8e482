//! Which commits a cluster of nodes has kept.
//!
//! A node that takes over goes on from the last commit that it has. Others may hold later ones, which nobody
//! was told of. Those stay in their redo files, and every reader of redo passes over them.

use serde::{Deserialize, Serialize};

use crate::epoch::Epoch;
use crate::stamp::Time;
use crate::store::Commit;

/// A commit's place in its history, which is the same on every node. The default lies before all commits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub epoch: Epoch,
    pub time: Time,
}

impl From<Commit> for Place {
    fn from(commit: Commit) -> Self {
        Self { epoch: commit.epoch, time: commit.stamp.time }
    }
}

/// The time in which one node leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reign {
    /// No earlier reign has reached it.
    pub first_gci: u32,
    /// The last commit that it took over.
    pub inherited: Place,
}

/// Oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lineage(pub Vec<Reign>);

impl Lineage {
    pub fn holds(&self, place: Place) -> bool {
        let next = self.0.partition_point(|reign| reign.first_gci <= place.epoch.gci());
        self.0.get(next).is_none_or(|reign| place <= reign.inherited)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_takeover_disowns_only_what_followed_its_last_commit() {
        let place = |gci, time| Place { epoch: Epoch::new(gci, 0), time };
        let lineage = Lineage(vec![
            Reign { first_gci: 10, inherited: Place::default() },
            Reign { first_gci: 20, inherited: place(12, 5) },
            Reign { first_gci: 30, inherited: place(12, 5) },
        ]);
        let held = [(11, 9), (12, 5), (12, 6), (19, 1), (20, 7), (30, 8)].map(|(gci, t)| lineage.holds(place(gci, t)));
        assert_eq!(held, [true, true, false, false, false, true]);
    }
}
