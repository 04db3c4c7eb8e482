//! What a fragment remembers of deleted rows, so that an older write from another cluster cannot revive one.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

use smallvec::SmallVec;

use super::Key;
use super::hash_index::HashIndex;
use crate::stamp::{Stamp, Time};

/// What stands in for the tombstones that a table does not have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Forgotten {
    /// The time of the latest tombstone that was dropped, or never kept.
    pub dropped: Time,
    /// The latest TRUNCATE: a tombstone for every key.
    pub truncated: Stamp,
}

impl Forgotten {
    pub fn with(self, more: Self) -> Self {
        Self { dropped: self.dropped.max(more.dropped), truncated: self.truncated.max(more.truncated) }
    }
}

struct Tombstone {
    key: SmallVec<[u8; 16]>,
    stamp: Stamp,
    /// The stamp's time when it joined the queue. A key that is deleted again and again must not block it.
    queued_at: Time,
}

/// A tombstone stays when its key is inserted again: the row's own stamp is later, and a rollback needs it.
#[derive(Default)]
pub struct Tombstones {
    /// About in order of time. An entry's number is its position plus `first`.
    queue: Queue,
    first: u64,
    /// The low halves of the numbers.
    by_hash: HashIndex,
    pub forgotten: Forgotten,
    pub(super) bytes: usize,
}

const CHUNK_TOMBSTONES: usize = 1 << 10;

/// Grows a chunk at a time, so that no delete waits for a large copy. Only the first and the last are not full.
#[derive(Default)]
struct Queue {
    chunks: VecDeque<VecDeque<Tombstone>>,
    len: usize,
}

impl Queue {
    fn push_back(&mut self, tombstone: Tombstone) {
        if self.chunks.back().is_none_or(|last| last.len() == CHUNK_TOMBSTONES) {
            self.chunks.push_back(VecDeque::with_capacity(if self.chunks.is_empty() { 0 } else { CHUNK_TOMBSTONES }));
        }
        self.chunks.back_mut().expect("there is one now").push_back(tombstone);
        self.len += 1;
    }

    fn pop_front_if(&mut self, is_due: impl FnOnce(&mut Tombstone) -> bool) -> Option<Tombstone> {
        let oldest = self.chunks.front_mut()?.pop_front_if(is_due)?;
        self.chunks.pop_front_if(|first| first.is_empty());
        self.len -= 1;
        Some(oldest)
    }

    /// A position's chunk, and its place there.
    #[inline]
    fn locate(&self, at: usize) -> (usize, usize) {
        let beyond_first = at.checked_sub(self.chunks[0].len());
        beyond_first.map_or((0, at), |at| (1 + at / CHUNK_TOMBSTONES, at % CHUNK_TOMBSTONES))
    }
}

impl Index<usize> for Queue {
    type Output = Tombstone;

    #[inline]
    fn index(&self, at: usize) -> &Tombstone {
        let (chunk, place) = self.locate(at);
        &self.chunks[chunk][place]
    }
}

impl IndexMut<usize> for Queue {
    #[inline]
    fn index_mut(&mut self, at: usize) -> &mut Tombstone {
        let (chunk, place) = self.locate(at);
        &mut self.chunks[chunk][place]
    }
}

fn footprint(key: &[u8]) -> usize {
    size_of::<Tombstone>() + 16 + key.len()
}

impl Tombstones {
    #[inline]
    fn position(&self, key: Key) -> Option<usize> {
        let position = |number: u32| number.wrapping_sub(self.first as u32) as usize;
        self.by_hash.find(key.hash, |number| *self.queue[position(number)].key == *key.bytes).map(position)
    }

    /// The stamp of the latest delete of this key that is known.
    #[inline]
    pub(super) fn stamp(&self, key: Key) -> Stamp {
        self.position(key).map_or(Stamp::ZERO, |at| self.queue[at].stamp).max(self.forgotten.truncated)
    }

    /// Notes a delete. It needs no tombstone if no write from before `horizon` can arrive any more.
    #[inline]
    pub fn bury(&mut self, key: Key, stamp: Stamp, horizon: Time) {
        if stamp.time <= horizon {
            self.forgotten.dropped = self.forgotten.dropped.max(stamp.time);
        } else if let Some(at) = self.position(key) {
            self.queue[at].stamp = stamp.max(self.queue[at].stamp);
        } else {
            let number = self.first + self.len();
            self.by_hash.insert(key.hash, number as u32);
            self.queue.push_back(Tombstone { key: key.bytes.into(), stamp, queued_at: stamp.time });
            self.bytes += footprint(key.bytes);
        }
    }

    /// Drops up to `budget` tombstones from before `horizon`. Returns whether the budget ran out.
    pub(super) fn sweep(&mut self, horizon: Time, budget: usize) -> bool {
        for _ in 0..budget {
            let Some(oldest) = self.queue.pop_front_if(|oldest| oldest.queued_at <= horizon) else {
                if self.is_empty() {
                    (self.queue, self.by_hash) = Default::default();
                }
                return false;
            };
            let key = Key::new(&oldest.key);
            self.by_hash.remove(key.hash, self.first as u32);
            self.first += 1;
            self.bytes -= footprint(key.bytes);
            self.bury(key, oldest.stamp, horizon);
        }
        true
    }

    pub fn len(&self) -> u64 {
        self.queue.len as u64
    }

    pub fn is_empty(&self) -> bool {
        self.queue.len == 0
    }

    /// Shows up to `count` tombstones from the number `from` on. Returns where to go on, unless all were shown.
    pub fn visit(&self, from: u64, count: usize, mut visit: impl FnMut(&[u8], Stamp)) -> Option<u64> {
        let start = (from.saturating_sub(self.first) as usize).min(self.queue.len);
        (start..self.queue.len).take(count).for_each(|at| visit(&self.queue[at].key, self.queue[at].stamp));
        (start + count < self.queue.len).then(|| self.first + (start + count) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sweep_drops_the_old_ones_and_remembers_how_old() {
        let (mut tombstones, at) = (Tombstones::default(), |time| Stamp { time, server_id: 1 });
        let [hot, cold] = [Key::new(b"hot"), Key::new(b"cold")];
        for (key, time) in [(hot, 10), (cold, 20), (hot, 30)] {
            tombstones.bury(key, at(time), 0);
        }
        assert!(!tombstones.sweep(25, 100));
        assert_eq!((tombstones.stamp(hot), tombstones.stamp(cold)), (at(30), Stamp::ZERO));
        assert_eq!((tombstones.len(), tombstones.forgotten.dropped), (1, 20));
        assert!(!tombstones.sweep(30, 100));
        assert_eq!((tombstones.bytes, tombstones.forgotten.dropped), (0, 30));
    }

    #[test]
    fn many_are_found_and_shown_in_order_while_the_oldest_go() {
        let (mut tombstones, mut swept) = (Tombstones::default(), 0);
        for time in 1..=5000u64 {
            tombstones.bury(Key::new(&time.to_le_bytes()), Stamp { time, server_id: 1 }, 0);
            if time % 700 == 0 {
                swept = time / 2;
                tombstones.sweep(swept, usize::MAX);
            }
        }
        let mut shown = Vec::new();
        tombstones.visit(0, 5000, |key, stamp| shown.push((tombstones.stamp(Key::new(key)).time, stamp.time)));
        assert!(shown.into_iter().eq((swept + 1..=5000).map(|time| (time, time))));
    }
}
