//! Which transactions of an epoch go down with those that are in conflict.

use hashbrown::{HashMap, HashSet};

use super::Applied;

/// Adds to `rejected` each transaction that touched a row after one that is in it.
///
/// So on every row the rejected changes are the last ones, and taking them back leaves the others as they
/// were judged. Rows are told apart by their hashes: a collision can only reject too much.
pub(super) fn add_dependents(applied: &[Applied], rejected: &mut HashSet<u64>) {
    let mut last_to_touch = HashMap::with_capacity(applied.iter().map(|applied| applied.batch.len()).sum());
    let mut edges = Vec::new();
    for Applied { share, batch, .. } in applied {
        let table = u64::from(share.table().schema.id);
        for (hash, transaction) in (0..batch.len()).map(|at| batch.touch(at)) {
            let earlier = last_to_touch.insert(hash ^ table, transaction).filter(|&earlier| earlier != transaction);
            edges.extend(earlier.map(|earlier| (earlier, transaction)));
        }
    }
    edges.sort_unstable();
    let mut open: Vec<_> = rejected.iter().copied().collect();
    while let Some(transaction) = open.pop() {
        let from = edges.partition_point(|&(earlier, _)| earlier < transaction);
        let later = edges[from..].iter().take_while(|&&(earlier, _)| earlier == transaction).map(|&(_, later)| later);
        open.extend(later.filter(|&later| rejected.insert(later)));
    }
}
