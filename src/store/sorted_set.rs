//! A B+ tree with wide leaves.
//!
//! `std`'s B-tree has eleven entries to a node, so a large one costs a cache miss on each of many levels.
//! Here the inner nodes stay cached, and the one leaf that an operation needs is loaded in one go.
//! A full leaf first passes entries to a neighbour, so leaves end about 87% full where splitting alone leaves 69%.

use std::ops::ControlFlow;

use crate::runtime::prefetch;

const LEAF_ENTRIES: usize = 64;
const INNER_CHILDREN: usize = 128;

enum Node<E> {
    Leaf(Vec<E>),
    Inner(Box<Inner<E>>),
}

/// Child `i` holds the entries from `separators[i - 1]` up to, but without, `separators[i]`.
struct Inner<E> {
    separators: Vec<E>,
    children: Vec<Node<E>>,
}

pub(super) struct SortedSet<E> {
    root: Node<E>,
}

enum Inserted<E> {
    Present,
    Added,
    /// Added, and the node gave its upper part to this new right sibling.
    Split(E, Node<E>),
}

impl<E: Ord + Clone> SortedSet<E> {
    pub fn new() -> Self {
        Self { root: Node::Leaf(Vec::new()) }
    }

    /// Returns false if the entry was there already.
    pub fn insert(&mut self, entry: E) -> bool {
        match self.root.insert(entry) {
            Inserted::Present => return false,
            Inserted::Added => {}
            Inserted::Split(separator, right) => {
                let left = std::mem::replace(&mut self.root, Node::Leaf(Vec::new()));
                self.root = Node::Inner(Box::new(Inner { separators: vec![separator], children: vec![left, right] }));
            }
        }
        true
    }

    /// Returns false if the entry was not there.
    pub fn remove(&mut self, entry: &E) -> bool {
        let removed = self.root.remove(entry);
        while let Node::Inner(inner) = &mut self.root
            && inner.children.len() <= 1
        {
            self.root = inner.children.pop().unwrap_or(Node::Leaf(Vec::new()));
        }
        removed
    }

    /// Visits the entries from `from` upwards, until `visit` breaks.
    pub fn ascend(&self, from: &E, mut visit: impl FnMut(&E) -> ControlFlow<()>) {
        let _ = self.root.ascend(from, &mut visit);
    }

    /// Visits the entries below `below`, or all, downwards, until `visit` breaks.
    pub fn descend(&self, below: Option<&E>, mut visit: impl FnMut(&E) -> ControlFlow<()>) {
        let _ = self.root.descend(below, &mut visit);
    }
}

impl<E: Ord + Clone> Inner<E> {
    #[inline]
    fn child_for(&self, entry: &E) -> usize {
        self.separators.partition_point(|separator| separator <= entry)
    }

    /// If the child at `at` is a full leaf, gives half of a neighbour's room to it. Returns whether it did.
    #[inline]
    fn make_room(&mut self, at: usize) -> bool {
        const LEAST_ROOM: usize = 4;
        if !matches!(&self.children[at], Node::Leaf(entries) if entries.len() == LEAF_ENTRIES) {
            return false;
        }
        let room_of = |at: usize| self.children.get(at).map_or(0, |leaf| LEAF_ENTRIES - leaf.size());
        let (below, above) = (room_of(at.wrapping_sub(1)), room_of(at + 1));
        if below.max(above) < LEAST_ROOM {
            return false;
        }
        let left = if below > above { at - 1 } else { at };
        let [Node::Leaf(lower), Node::Leaf(upper)] = &mut self.children[left..left + 2] else { return false };
        if below > above {
            lower.extend(upper.drain(..below / 2));
        } else {
            upper.splice(..0, lower.drain(LEAF_ENTRIES - above / 2..));
        }
        self.separators[left] = upper[0].clone();
        true
    }

    /// Drops the child at `at` if it is empty, or merges it with a neighbour if both are sparse leaves.
    fn tidy(&mut self, at: usize) {
        let size = self.children[at].size();
        if size == 0 {
            self.children.remove(at);
            if !self.separators.is_empty() {
                self.separators.remove(at.saturating_sub(1));
            }
        } else if size < LEAF_ENTRIES / 4 {
            let left = at.saturating_sub(1);
            if let Some([Node::Leaf(lower), Node::Leaf(upper)]) = self.children.get_mut(left..left + 2)
                && lower.len() + upper.len() <= LEAF_ENTRIES * 3 / 4
            {
                lower.append(upper);
                self.children.remove(left + 1);
                self.separators.remove(left);
            }
        }
    }
}

impl<E: Ord + Clone> Node<E> {
    fn size(&self) -> usize {
        match self {
            Node::Leaf(entries) => entries.len(),
            Node::Inner(inner) => inner.children.len(),
        }
    }

    fn insert(&mut self, entry: E) -> Inserted<E> {
        match self {
            Node::Leaf(entries) => {
                prefetch(entries);
                let at = entries.partition_point(|present| *present < entry);
                if entries.get(at) == Some(&entry) {
                    return Inserted::Present;
                }
                if entries.len() < LEAF_ENTRIES {
                    entries.insert(at, entry);
                    return Inserted::Added;
                }
                // Rising keys would leave every leaf half empty if it split in the middle.
                let kept = if at == LEAF_ENTRIES { LEAF_ENTRIES * 7 / 8 } else { LEAF_ENTRIES / 2 };
                let mut upper = Vec::with_capacity(LEAF_ENTRIES);
                upper.extend(entries.drain(kept..));
                match at.checked_sub(kept) {
                    Some(at) => upper.insert(at, entry),
                    None => entries.insert(at, entry),
                }
                Inserted::Split(upper[0].clone(), Node::Leaf(upper))
            }
            Node::Inner(inner) => {
                let mut at = inner.child_for(&entry);
                if inner.make_room(at) {
                    at = inner.child_for(&entry);
                }
                let (separator, right) = match inner.children[at].insert(entry) {
                    Inserted::Split(separator, right) => (separator, right),
                    done => return done,
                };
                inner.separators.insert(at, separator);
                inner.children.insert(at + 1, right);
                if inner.children.len() < INNER_CHILDREN {
                    return Inserted::Added;
                }
                let children = inner.children.split_off(INNER_CHILDREN / 2);
                let separators = inner.separators.split_off(INNER_CHILDREN / 2);
                let middle = inner.separators.pop().expect("a full node has separators");
                Inserted::Split(middle, Node::Inner(Box::new(Inner { separators, children })))
            }
        }
    }

    fn remove(&mut self, entry: &E) -> bool {
        match self {
            Node::Leaf(entries) => {
                prefetch(entries);
                entries.binary_search(entry).map(|at| entries.remove(at)).is_ok()
            }
            Node::Inner(inner) => {
                let at = inner.child_for(entry);
                let removed = inner.children[at].remove(entry);
                inner.tidy(at);
                removed
            }
        }
    }

    fn ascend(&self, from: &E, visit: &mut impl FnMut(&E) -> ControlFlow<()>) -> ControlFlow<()> {
        match self {
            Node::Leaf(entries) => {
                prefetch(entries);
                entries[entries.partition_point(|entry| entry < from)..].iter().try_for_each(visit)
            }
            Node::Inner(inner) => {
                inner.children[inner.child_for(from)..].iter().try_for_each(|child| child.ascend(from, visit))
            }
        }
    }

    fn descend(&self, below: Option<&E>, visit: &mut impl FnMut(&E) -> ControlFlow<()>) -> ControlFlow<()> {
        let count_below = |entries: &[E]| entries.partition_point(|entry| below.is_none_or(|below| entry < below));
        match self {
            Node::Leaf(entries) => entries[..count_below(entries)].iter().rev().try_for_each(visit),
            Node::Inner(inner) => {
                let children = &inner.children[..=count_below(&inner.separators)];
                children.iter().rev().try_for_each(|child| child.descend(below, visit))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::prelude::*;

    use super::*;

    fn take(found: &mut Vec<u32>) -> impl FnMut(&u32) -> ControlFlow<()> {
        |&entry| {
            found.push(entry);
            if found.len() < 200 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        }
    }

    #[test]
    fn agrees_with_std_while_it_grows_and_empties() {
        let mut rng = StdRng::seed_from_u64(2);
        let (mut set, mut model) = (SortedSet::new(), BTreeSet::new());
        for insert_share in [0.9, 0.1, 0.0, 0.6] {
            for step in 0..100_000 {
                let entry = rng.random_range(0..20_000u32);
                if rng.random_bool(insert_share) {
                    assert_eq!(set.insert(entry), model.insert(entry));
                } else {
                    assert_eq!(set.remove(&entry), model.remove(&entry));
                }
                if step % 500 == 0 {
                    let (mut up, mut down) = (Vec::new(), Vec::new());
                    set.ascend(&entry, take(&mut up));
                    set.descend(Some(&entry), take(&mut down));
                    assert!(up.iter().eq(model.range(entry..).take(200)));
                    assert!(down.iter().eq(model.range(..entry).rev().take(200)));
                }
            }
        }
    }
}
