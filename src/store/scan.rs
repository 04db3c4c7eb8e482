//! Scans. Each partition's rows are copied out a batch at a time, so no latch is held while they are used.

use std::ops::Range;

use hashbrown::HashMap;

use super::row::Row;
use super::{RowId, RowRef, Table, View};
use crate::epoch::Epoch;
use crate::schema::KeyRange;
use crate::stamp::Stamp;

/// Batches start small, for the sake of LIMIT, and grow to what one latch may take.
const FIRST_BATCH_ROWS: usize = 16;
const MAX_BATCH_ROWS: usize = 256;
const MAX_BATCH_BYTES: usize = 256 << 10;
/// How far ahead an unordered scan asks for images.
const PREFETCHED_ROWS: RowId = 16;

#[derive(Clone, Debug)]
pub enum Access {
    /// Every row, in no order.
    Unordered,
    Primary(KeyRange),
    Secondary(usize, KeyRange),
}

#[derive(Default)]
struct Found {
    id: RowId,
    /// In the cursor's `keys` and `images`.
    key: Range<usize>,
    image: Range<usize>,
    gci: Epoch,
    author: u8,
    stamp: Stamp,
    is_deleted: bool,
}

/// What a row's slot shows.
pub struct Version<'a> {
    pub row: RowRef<'a>,
    pub stamp: Stamp,
    /// Then the image is good only for its key.
    pub is_deleted: bool,
}

/// Where the scan stands in one partition.
#[derive(Default)]
struct Cursor {
    found: Vec<Found>,
    taken: usize,
    keys: Vec<u8>,
    images: Vec<u8>,
    /// The last entry that was looked at.
    last: Option<(Vec<u8>, RowId)>,
    /// For rows with many index entries, the key that the view sees, so that their versions are walked once.
    seen_keys: HashMap<RowId, Option<Vec<u8>>>,
    batch_rows: usize,
    exhausted: bool,
}

pub struct Scan<'a> {
    table: &'a Table,
    view: View<'a>,
    access: Access,
    reverse: bool,
    shows_deleted: bool,
    cursors: Vec<Cursor>,
    /// The partition that an unordered scan has reached.
    current: usize,
}

impl<'a> Scan<'a> {
    /// The versions that `view` sees must be kept from being purged for as long as the scan lives.
    pub fn new(table: &'a Table, view: View<'a>, access: Access, reverse: bool) -> Self {
        let cursor = |_| Cursor { batch_rows: FIRST_BATCH_ROWS, ..Cursor::default() };
        Self {
            table,
            view,
            access,
            reverse,
            shows_deleted: false,
            cursors: (0..table.partitions()).map(cursor).collect(),
            current: 0,
        }
    }

    /// Turns to other rows, and keeps its buffers.
    pub fn restart(&mut self, access: Access) {
        (self.access, self.current) = (access, 0);
        for cursor in &mut self.cursors {
            cursor.found.clear();
            cursor.seen_keys.clear();
            (cursor.taken, cursor.last, cursor.batch_rows, cursor.exhausted) = (0, None, FIRST_BATCH_ROWS, false);
        }
    }

    /// Makes `next_version` show deleted rows that are not tombstones yet.
    pub fn with_deleted(self) -> Self {
        Self { shows_deleted: true, ..self }
    }

    #[inline(always)]
    pub fn next_row(&mut self) -> Option<RowRef<'_>> {
        self.next_version().map(|version| version.row)
    }

    #[inline(always)]
    pub fn next_version(&mut self) -> Option<Version<'_>> {
        let stays = matches!(self.access, Access::Unordered) && self.cursors[self.current].has_row();
        if !stays {
            self.current = self.next_partition()?;
        }
        let cursor = &mut self.cursors[self.current];
        let found = &cursor.found[cursor.taken];
        cursor.taken += 1;
        let row = RowRef { image: &cursor.images[found.image.clone()], gci: found.gci, author: found.author };
        Some(Version { row, stamp: found.stamp, is_deleted: found.is_deleted })
    }

    /// The partition that has the next row.
    fn next_partition(&mut self) -> Option<usize> {
        let mut best: Option<usize> = None;
        for partition in 0..self.cursors.len() {
            while !self.cursors[partition].has_row() && !self.cursors[partition].exhausted {
                self.refill(partition);
            }
            let Some(key) = self.cursors[partition].head() else { continue };
            if best.is_none_or(|best| (Some(key) < self.cursors[best].head()) != self.reverse) {
                best = Some(partition);
            }
            if matches!(self.access, Access::Unordered) {
                break;
            }
        }
        best
    }

    fn refill(&mut self, partition: usize) {
        let Cursor { found, taken, keys, images, last, seen_keys, batch_rows, exhausted } =
            &mut self.cursors[partition];
        let fragment = &mut *self.table.latch(partition);
        found.clear();
        found.reserve(*batch_rows);
        keys.clear();
        images.clear();
        *taken = 0;

        let (index, range) = match &self.access {
            Access::Primary(range) => (&fragment.by_primary_key, range),
            Access::Secondary(index, range) => (&fragment.indexes[*index], range),
            Access::Unordered => {
                let (mut id, slots) = (last.as_ref().map_or(0, |(_, id)| id + 1), fragment.rows.slots());
                let end = slots.min(id.saturating_add(*batch_rows as RowId));
                while id < end && images.len() < MAX_BATCH_BYTES {
                    if slots - id > PREFETCHED_ROWS {
                        fragment.rows.prefetch_image(id + PREFETCHED_ROWS, 128);
                    }
                    let stored = &fragment.rows[id];
                    let version = fragment.versions.visible(stored, self.view);
                    if !found.push_mut(Found::default()).copy(stored, version, self.shows_deleted, images) {
                        found.pop();
                    }
                    id += 1;
                }
                (*last, *exhausted) = (id.checked_sub(1).map(|id| (Vec::new(), id)), id >= slots);
                *batch_rows = (*batch_rows * 4).min(MAX_BATCH_ROWS);
                return;
            }
        };
        keys.reserve(*batch_rows * 8);
        let (mut from, mut to) = ((&range.start[..], 0), range.end.as_deref().map(|end| (end, 0)));
        match &*last {
            Some((key, id)) if self.reverse => to = Some((key, *id)),
            Some((key, id)) => from = (key, *id + 1),
            None => {}
        }
        index.scan(from, to, self.reverse, |key: &[u8], id| {
            fragment.rows.prefetch_slot(id);
            keys.extend_from_slice(key);
            found.push(Found { id, key: keys.len() - key.len()..keys.len(), ..Found::default() });
            found.len() < *batch_rows
        });
        *exhausted = found.len() < *batch_rows;
        *batch_rows = (*batch_rows * 4).min(MAX_BATCH_ROWS);

        let (mut bytes, mut fitting) = (0, 0);
        while fitting < found.len() && bytes < MAX_BATCH_BYTES {
            fragment.rows.prefetch_image(found[fitting].id, 256);
            bytes += fragment.rows[found[fitting].id].image.len();
            fitting += 1;
        }
        *exhausted &= fitting == found.len();
        found.truncate(fitting);
        if !*exhausted {
            *last = found.last().map(|found| (keys[found.key.clone()].to_vec(), found.id));
        }

        images.reserve(bytes);
        found.retain_mut(|found| {
            let (stored, entry) = (&fragment.rows[found.id], &keys[found.key.clone()]);
            let is_entry = |key: Option<&[u8]>| key.is_some_and(|key| entry.starts_with(key));
            if stored.link().is_some() && seen_keys.get(&found.id).is_some_and(|key| !is_entry(key.as_deref())) {
                return false;
            }
            let (row, stamp) = fragment.versions.visible(stored, self.view);
            if let Access::Secondary(index, _) = self.access {
                // The entry may belong to another version of the row.
                let key = row.map(|row| fragment.schema.index_key_of(index, row.image, &mut fragment.scratch));
                if !is_entry(key) {
                    if stored.link().is_some_and(|link| fragment.versions.undo(link).before_link.is_some()) {
                        seen_keys.insert(found.id, key.map(<[u8]>::to_vec));
                    }
                    return false;
                }
            }
            found.copy(stored, (row, stamp), self.shows_deleted, images)
        });
    }
}

impl Table {
    /// Adds to `count` the rows that `view` sees in a partition's slots from `next` on. Returns whether any are left.
    pub fn count_some(&self, partition: usize, view: View, next: &mut RowId, count: &mut u64) -> bool {
        const SLOTS_PER_LATCH: RowId = 1024;
        const LATCHES_PER_TURN: usize = 16;
        (0..LATCHES_PER_TURN).all(|_| {
            let fragment = self.latch(partition);
            let end = fragment.rows.slots().min(next.saturating_add(SLOTS_PER_LATCH));
            *count += (*next..end).filter(|&id| fragment.versions.visible(&fragment.rows[id], view).0.is_some()).count()
                as u64;
            *next = end;
            end < fragment.rows.slots()
        })
    }
}

impl Found {
    /// Takes the version that is seen of a slot. False if there is nothing to show.
    #[inline(always)]
    fn copy(
        &mut self,
        stored: &Row,
        (row, stamp): (Option<RowRef>, Stamp),
        shows_deleted: bool,
        images: &mut Vec<u8>,
    ) -> bool {
        (self.stamp, self.is_deleted) = (stamp, row.is_none());
        let row = match row {
            Some(row) => row,
            None if shows_deleted && stamp != Stamp::ZERO => {
                RowRef { image: &stored.image, gci: Epoch::NONE, author: 0 }
            }
            None => return false,
        };
        let start = images.len();
        images.extend_from_slice(row.image);
        (self.image, self.gci, self.author) = (start..images.len(), row.gci, row.author);
        true
    }
}

impl Cursor {
    #[inline(always)]
    fn has_row(&self) -> bool {
        self.taken < self.found.len()
    }

    /// The key of the next row.
    #[inline]
    fn head(&self) -> Option<&[u8]> {
        self.found.get(self.taken).map(|found| &self.keys[found.key.clone()])
    }
}
