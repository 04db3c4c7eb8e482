//! The primary key's hash index: from a key's hash to the rows that may have that key.
//!
//! Not hashbrown, because a batch must prefetch buckets and growth must not touch the rows. It is many
//! small linear-probing tables, so that doubling one of them is a short pause at any size.

use super::RowId;

const SEGMENTS: usize = 64;

#[derive(Clone, Copy, Default)]
struct Bucket {
    /// The low half of the hash with its top bit set; 0 in an empty bucket.
    tag: u32,
    row: RowId,
}

#[derive(Default)]
struct Segment {
    /// Empty or a power of two long, and never more than three quarters full.
    buckets: Box<[Bucket]>,
    used: usize,
}

pub(super) struct HashIndex {
    segments: Box<[Segment; SEGMENTS]>,
}

/// The partition is chosen by the top bits of the hash, the segment by the middle, the bucket by the bottom.
#[inline]
fn split(hash: u64) -> (usize, u32) {
    ((hash >> 32) as usize % SEGMENTS, hash as u32 | 1 << 31)
}

impl Segment {
    #[inline]
    fn mask(&self) -> usize {
        self.buckets.len().wrapping_sub(1)
    }

    /// The position of the first bucket with this tag whose row `matches`.
    #[inline]
    fn position(&self, tag: u32, mut matches: impl FnMut(RowId) -> bool) -> Option<usize> {
        let mut at = tag as usize & self.mask();
        loop {
            let bucket = self.buckets.get(at).filter(|bucket| bucket.tag != 0)?;
            if bucket.tag == tag && matches(bucket.row) {
                return Some(at);
            }
            at = (at + 1) & self.mask();
        }
    }

    #[inline]
    fn place(&mut self, bucket: Bucket) {
        let mut at = bucket.tag as usize & self.mask();
        while self.buckets[at].tag != 0 {
            at = (at + 1) & self.mask();
        }
        self.buckets[at] = bucket;
    }

    #[cold]
    fn grow(&mut self) {
        let larger = vec![Bucket::default(); (self.buckets.len() * 2).max(4)].into();
        for bucket in std::mem::replace(&mut self.buckets, larger).iter().filter(|bucket| bucket.tag != 0) {
            self.place(*bucket);
        }
    }
}

impl HashIndex {
    pub fn new() -> Self {
        Self { segments: Box::new(std::array::from_fn(|_| Segment::default())) }
    }

    #[inline]
    pub fn prefetch(&self, hash: u64) {
        let (segment, tag) = split(hash);
        let segment = &self.segments[segment];
        if let Some(bucket) = segment.buckets.get(tag as usize & segment.mask()) {
            crate::runtime::prefetch(std::slice::from_ref(bucket));
        }
    }

    #[inline]
    pub fn find(&self, hash: u64, matches: impl FnMut(RowId) -> bool) -> Option<RowId> {
        let (segment, tag) = split(hash);
        let segment = &self.segments[segment];
        segment.position(tag, matches).map(|at| segment.buckets[at].row)
    }

    #[inline]
    pub fn insert(&mut self, hash: u64, row: RowId) {
        let (segment, tag) = split(hash);
        let segment = &mut self.segments[segment];
        segment.used += 1;
        if segment.used * 4 > segment.buckets.len() * 3 {
            segment.grow();
        }
        segment.place(Bucket { tag, row });
    }

    pub fn remove(&mut self, hash: u64, row: RowId) {
        let (segment, tag) = split(hash);
        let segment = &mut self.segments[segment];
        let mut hole = segment.position(tag, |found| found == row).expect("every row is in the hash index");
        let (mask, mut at) = (segment.mask(), hole);
        // Pull later buckets of the run back over the hole, so that no tombstones build up.
        loop {
            at = (at + 1) & mask;
            let bucket = segment.buckets[at];
            if bucket.tag == 0 {
                break;
            }
            if at.wrapping_sub(bucket.tag as usize) & mask >= at.wrapping_sub(hole) & mask {
                segment.buckets[hole] = bucket;
                hole = at;
            }
        }
        segment.buckets[hole] = Bucket::default();
        segment.used -= 1;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use rand::prelude::*;

    use super::*;

    #[test]
    fn agrees_with_a_map_under_colliding_hashes() {
        let mut rng = StdRng::seed_from_u64(1);
        let (mut index, mut model) = (HashIndex::new(), HashMap::new());
        for _ in 0..50_000 {
            let row = rng.random_range(0..500);
            let hash = *model.get(&row).unwrap_or(&rng.random_range(0..700));
            assert_eq!(index.find(hash, |found| found == row).is_some(), model.contains_key(&row));
            if model.remove(&row).is_some() {
                index.remove(hash, row);
            } else {
                model.insert(row, hash);
                index.insert(hash, row);
            }
        }
    }
}
