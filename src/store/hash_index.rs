//! The primary key's hash index: from a key's hash to the rows that may have that key.
//!
//! Not hashbrown, because a batch must prefetch buckets and growth must not touch the rows. It is extendible hashing
//! over linear-probing segments. A segment grows by a quarter or less, which keeps it two thirds to four fifths full,
//! and splits at a fixed size, so the pause for growth is the same in a table of any size.

use super::RowId;

/// All large segments are made of blocks of one size, so what one frees fits the next.
const BLOCK_BUCKETS: usize = 1 << 12;
const MAX_BLOCKS: usize = 7;
/// A probe looks at this many at once, as a branch for each would be mispredicted.
const GROUP_BUCKETS: usize = 8;

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Bucket {
    /// 0 in an empty bucket.
    tag: u32,
    row: RowId,
}

/// The top bits of a hash choose its partition. Those of a tag choose its segment, and the next ones its bucket.
#[inline]
fn tag_of(hash: u64) -> u32 {
    hash as u32 | 1
}

/// A bit for each bucket that is empty or has the tag.
#[inline(always)]
fn stops_in(group: &[Bucket; GROUP_BUCKETS], tag: u32) -> u8 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has SSE2, and each load takes two whole buckets of the group, which need no alignment.
    unsafe {
        use std::arch::x86_64::*;
        let pair = |at: usize| _mm_loadu_ps(group[at..at + 2].as_ptr().cast());
        let four = |at: usize| {
            let tags = _mm_castps_si128(_mm_shuffle_ps::<0b10_00_10_00>(pair(at), pair(at + 2)));
            let [empty, equal] = [0, tag].map(|wanted| _mm_cmpeq_epi32(tags, _mm_set1_epi32(wanted as i32)));
            _mm_movemask_ps(_mm_castsi128_ps(_mm_or_si128(empty, equal))) as u8
        };
        four(0) | four(4) << 4
    }
    #[cfg(not(target_arch = "x86_64"))]
    group
        .iter()
        .enumerate()
        .fold(0, |stops, (at, bucket)| stops | u8::from((bucket.tag == 0) | (bucket.tag == tag)) << at)
}

struct Segment {
    blocks: [Box<[Bucket]>; MAX_BLOCKS],
    buckets: u32,
    used: u32,
    /// It grows when it holds this many, so a probe always ends.
    limit: u32,
    /// How many leading bits its tags share.
    depth: u32,
}

#[derive(Default)]
pub(super) struct HashIndex {
    /// The segment for each value of a tag's first `depth` bits.
    directory: Vec<u32>,
    depth: u32,
    segments: Vec<Segment>,
}

/// Segments fill at one pace, so their limits differ: otherwise all would grow within the same few commits.
fn limit_of(buckets: usize, segment: usize) -> usize {
    buckets * (196 + segment * 7 % 16) / 256
}

impl Segment {
    /// The least that holds these and one more, or else the largest.
    fn new(entries: &[Bucket], depth: u32, number: usize) -> Self {
        let mut size = 4;
        while limit_of(size, number) <= entries.len() && size < MAX_BLOCKS * BLOCK_BUCKETS {
            size += 1 << (size.ilog2() - 2);
        }
        let block =
            |at: usize| vec![Bucket::default(); size.saturating_sub(at * BLOCK_BUCKETS).min(BLOCK_BUCKETS)].into();
        let (used, limit) = (entries.len() as u32, limit_of(size, number) as u32);
        let mut segment = Self { blocks: std::array::from_fn(block), buckets: size as u32, used, limit, depth };
        // A bitmap finds a free bucket without the mispredicted branches of a probe.
        let mut taken = vec![0u64; size / 64 + 1];
        taken[size / 64] = u64::MAX << (size % 64);
        for &entry in entries {
            let home = segment.home(entry.tag);
            let (mut word, mut free) = (home / 64, !taken[home / 64] & u64::MAX << (home % 64));
            while free == 0 {
                word = (word + 1) % taken.len();
                free = !taken[word];
            }
            taken[word] |= 1 << free.trailing_zeros();
            *segment.bucket_mut(word * 64 + free.trailing_zeros() as usize) = entry;
        }
        segment
    }

    fn take_entries(&mut self) -> Vec<Bucket> {
        let (mut entries, mut count) = (vec![Bucket::default(); self.used as usize + 1], 0);
        for block in std::mem::take(&mut self.blocks) {
            for &bucket in &block {
                entries[count] = bucket;
                count += usize::from(bucket.tag != 0);
            }
        }
        entries.truncate(count);
        entries
    }

    #[inline(always)]
    fn home(&self, tag: u32) -> usize {
        ((u64::from(tag << self.depth) * u64::from(self.buckets)) >> 32) as usize
    }

    #[inline(always)]
    fn bucket(&self, at: usize) -> Bucket {
        self.blocks[at / BLOCK_BUCKETS][at % BLOCK_BUCKETS]
    }

    #[inline(always)]
    fn bucket_mut(&mut self, at: usize) -> &mut Bucket {
        &mut self.blocks[at / BLOCK_BUCKETS][at % BLOCK_BUCKETS]
    }

    /// The buckets from `at` to the end of their block.
    #[inline(always)]
    fn run(&self, at: usize) -> &[Bucket] {
        &self.blocks[at / BLOCK_BUCKETS][at % BLOCK_BUCKETS..]
    }

    /// The first bucket on a tag's way that is empty, or has that tag and a row that `matches`.
    #[inline(always)]
    fn probe(&self, tag: u32, mut matches: impl FnMut(RowId) -> bool) -> (usize, Bucket) {
        let mut at = self.home(tag);
        loop {
            let (groups, rest) = self.run(at).as_chunks();
            for group in groups {
                let mut stops = stops_in(group, tag);
                while stops != 0 {
                    let place = stops.trailing_zeros() as usize % GROUP_BUCKETS;
                    if group[place].tag == 0 || matches(group[place].row) {
                        return (at + place, group[place]);
                    }
                    stops &= stops - 1;
                }
                at += GROUP_BUCKETS;
            }
            for &bucket in rest {
                if bucket.tag == 0 || (bucket.tag == tag && matches(bucket.row)) {
                    return (at, bucket);
                }
                at += 1;
            }
            at %= self.buckets as usize;
        }
    }
}

impl HashIndex {
    #[inline(always)]
    fn number_of(&self, tag: u32) -> Option<usize> {
        self.directory.get((u64::from(tag) << self.depth >> 32) as usize).map(|&number| number as usize)
    }

    #[inline]
    pub fn prefetch(&self, hash: u64) {
        if let Some(segment) = self.number_of(tag_of(hash)).map(|number| &self.segments[number]) {
            let run = segment.run(segment.home(tag_of(hash)));
            crate::runtime::prefetch(&run[..run.len().min(GROUP_BUCKETS + 1)]);
        }
    }

    #[inline]
    pub fn find(&self, hash: u64, matches: impl FnMut(RowId) -> bool) -> Option<RowId> {
        let (_, bucket) = self.segments[self.number_of(tag_of(hash))?].probe(tag_of(hash), matches);
        (bucket.tag != 0).then_some(bucket.row)
    }

    #[inline]
    pub fn insert(&mut self, hash: u64, row: RowId) {
        let tag = tag_of(hash);
        loop {
            match self.number_of(tag).map(|number| &mut self.segments[number]) {
                Some(segment) if segment.used < segment.limit => {
                    *segment.bucket_mut(segment.probe(tag, |_| false).0) = Bucket { tag, row };
                    return segment.used += 1;
                }
                _ => self.grow(tag),
            }
        }
    }

    /// Makes room in a tag's segment.
    #[cold]
    fn grow(&mut self, tag: u32) {
        let Some(number) = self.number_of(tag) else {
            return (self.directory, self.segments) = (vec![0], vec![Segment::new(&[], 0, 0)]);
        };
        let segment = &mut self.segments[number];
        let (depth, entries) = (segment.depth, segment.take_entries());
        if (segment.buckets as usize) < MAX_BLOCKS * BLOCK_BUCKETS {
            return *segment = Segment::new(&entries, depth, number);
        }
        if depth == self.depth {
            self.directory = self.directory.iter().flat_map(|&number| [number; 2]).collect();
            self.depth += 1;
        }
        let (lower, upper): (Vec<_>, Vec<_>) = entries.into_iter().partition(|entry| entry.tag << depth >> 31 == 0);
        let (sibling, width) = (self.segments.len(), 1 << (self.depth - depth));
        let first = (u64::from(tag) << self.depth >> 32) as usize / width * width;
        self.directory[first + width / 2..first + width].fill(sibling as u32);
        self.segments[number] = Segment::new(&lower, depth + 1, number);
        self.segments.push(Segment::new(&upper, depth + 1, sibling));
    }

    pub fn remove(&mut self, hash: u64, row: RowId) {
        const MISSING: &str = "every row is in the hash index";
        let number = self.number_of(tag_of(hash)).expect(MISSING);
        let segment = &mut self.segments[number];
        let (mut hole, found) = segment.probe(tag_of(hash), |found| found == row);
        assert!(found.tag != 0, "{MISSING}");
        let (size, mut at) = (segment.buckets as usize, hole);
        // Pull later buckets of the run back over the hole, so that no tombstones build up.
        loop {
            at = if at + 1 == size { 0 } else { at + 1 };
            let bucket = segment.bucket(at);
            if bucket.tag == 0 {
                break;
            }
            // Each is copied, and the hole moves on only if it may lie there: a branch would be mispredicted.
            *segment.bucket_mut(hole) = bucket;
            let distance = |from: usize| at.wrapping_sub(from).min((at + size).wrapping_sub(from));
            hole = std::hint::select_unpredictable(distance(segment.home(bucket.tag)) >= distance(hole), at, hole);
        }
        *segment.bucket_mut(hole) = Bucket::default();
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
        let (mut index, mut model) = (HashIndex::default(), HashMap::new());
        for _ in 0..50_000 {
            let row = rng.random_range(0..500);
            let hash = *model.get(&row).unwrap_or(&(rng.random_range(0..700) * 6_135_667));
            assert_eq!(index.find(hash, |found| found == row).is_some(), model.contains_key(&row));
            if model.remove(&row).is_some() {
                index.remove(hash, row);
            } else {
                model.insert(row, hash);
                index.insert(hash, row);
            }
        }
    }

    #[test]
    fn it_stays_dense_as_its_segments_split() {
        let (mut rng, mut index) = (StdRng::seed_from_u64(4), HashIndex::default());
        let hashes: Vec<u64> = (0..300_000).map(|_| rng.random()).collect();
        for (row, &hash) in (0..).zip(&hashes) {
            index.insert(hash, row);
            let buckets: u32 = index.segments.iter().map(|segment| segment.buckets).sum();
            assert!(row < 100 || buckets * 6 <= row * 10, "{buckets} buckets for {row} rows");
        }
        assert!(index.segments.len() > 4);
        (0..).zip(&hashes).step_by(2).for_each(|(row, &hash)| index.remove(hash, row));
        for (row, &hash) in (0..).zip(&hashes) {
            assert_eq!(index.find(hash, |found| found == row).is_some(), row % 2 == 1);
        }
    }
}
