//! Orders one commit's changes to a table with unique keys, so that a reader that checks them row by
//! row, as InnoDB does, meets no false duplicate.
//!
//! Deletes come first and inserts last. An update follows those whose old values it takes. Where updates
//! wait for each other in a circle, as in a swap, one of them becomes a delete and an insert. Epochline's
//! applier gets that one whole, hidden, and skips the two.

use hashbrown::{HashMap, HashSet};

use crate::schema::TableSchema;
use crate::stamp::{Marks, Provenance};
use crate::suma::Change;

pub(super) type Logged<'a> = (Provenance, Change<&'a [u8]>);

#[derive(Clone, Copy, PartialEq)]
enum State {
    Waiting,
    OnPath,
    Released,
}

pub(super) fn order<'a>(table: &TableSchema, mut changes: Vec<Logged<'a>>) -> Vec<Logged<'a>> {
    // Such a reader sees no ghosts, and each comes before its row's change.
    let mut ordered: Vec<_> = changes.extract_if(.., |(by, _)| by.marks.has(Marks::GHOST)).collect();
    if changes.len() < 2 || repeats_a_row(table, &changes) {
        changes.splice(..0, ordered);
        return changes;
    }
    let (mut updates, mut inserts) = (Vec::new(), Vec::new());
    ordered.reserve(changes.len());
    for (by, change) in changes {
        match change {
            Change::Update { before, after } => updates.push((by, before, after)),
            Change::Write { .. } => inserts.push((by, change)),
            Change::Delete { .. } | Change::DeleteKey { .. } => ordered.push((by, change)),
        }
    }

    // The unique values that `image` holds and `other` does not.
    let values = |image: &'a [u8], other: &'a [u8]| {
        let indexes = (0..table.index_keys.len()).filter(move |&index| {
            let key = &table.index_keys[index];
            table.def.indexes[index].unique
                && !key.same_fields(&table.layout, image, other)
                && !key.has_null(&table.layout, image)
        });
        indexes.map(move |index| (index, table.index_key_of(index, image, &mut Vec::new()).to_vec()))
    };
    let mut holders = HashMap::new();
    for (at, &(_, before, after)) in updates.iter().enumerate() {
        holders.extend(values(before, after).map(|value| (value, at)));
    }

    let (mut states, mut path) = (vec![State::Waiting; updates.len()], Vec::new());
    for first in 0..updates.len() {
        path.push(first);
        while let Some(&at) = path.last() {
            let (by, before, after) = updates[at];
            if states[at] == State::Released {
                path.pop();
                continue;
            }
            states[at] = State::OnPath;
            let mut needed = values(after, before).filter_map(|value| holders.get(&value).copied());
            match needed.find(|&holder| holder != at && states[holder] != State::Released) {
                Some(holder) if states[holder] == State::Waiting => path.push(holder),
                Some(holder) => {
                    let (by, before, after) = updates[holder];
                    ordered.push((by.marked(Marks::HIDDEN), Change::Update { before, after }));
                    ordered.push((by.marked(Marks::SHADOW), Change::Delete { before }));
                    inserts.push((by.marked(Marks::SHADOW), Change::Write { after }));
                    states[holder] = State::Released;
                }
                None => {
                    ordered.push((by, Change::Update { before, after }));
                    states[at] = State::Released;
                }
            }
        }
    }
    ordered.append(&mut inserts);
    ordered
}

/// A row has several changes only if they come from different servers, and those must keep their order.
fn repeats_a_row(table: &TableSchema, changes: &[Logged]) -> bool {
    let key_of = |change| match change {
        Change::Write { after: image } | Change::Update { after: image, .. } | Change::Delete { before: image } => {
            table.primary_key_of(image, &mut Vec::new()).to_vec()
        }
        Change::DeleteKey { key } => <[u8]>::to_vec(key),
    };
    let mut seen = HashSet::new();
    changes.iter().any(|(by, _)| by.origin != changes[0].0.origin)
        && !changes.iter().all(|&(_, change)| seen.insert(key_of(change)))
}
