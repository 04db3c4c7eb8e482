//! Scans. Each partition's rows are copied out a batch at a time, so no latch is held while they are used.

use std::ops::Range;

use hashbrown::HashMap;

use super::{RowId, RowRef, Table, View};
use crate::epoch::Epoch;
use crate::schema::KeyRange;
use crate::stamp::Stamp;

/// Batches start small, for the sake of LIMIT, and grow to what one latch may take.
const FIRST_BATCH_ROWS: usize = 16;
const MAX_BATCH_ROWS: usize = 256;
const MAX_BATCH_BYTES: usize = 256 << 10;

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
        }
    }

    /// Makes `next_version` show deleted rows that are not tombstones yet.
    pub fn with_deleted(self) -> Self {
        Self { shows_deleted: true, ..self }
    }

    #[inline]
    pub fn next_row(&mut self) -> Option<RowRef<'_>> {
        self.next_version().map(|version| version.row)
    }

    #[inline]
    pub fn next_version(&mut self) -> Option<Version<'_>> {
        let mut best: Option<usize> = None;
        for partition in 0..self.cursors.len() {
            while self.cursors[partition].head().is_none() && !self.cursors[partition].exhausted {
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
        let cursor = &mut self.cursors[best?];
        let found = &cursor.found[cursor.taken];
        cursor.taken += 1;
        let row = RowRef { image: &cursor.images[found.image.clone()], gci: found.gci, author: found.author };
        Some(Version { row, stamp: found.stamp, is_deleted: found.is_deleted })
    }

    fn refill(&mut self, partition: usize) {
        let Cursor { found, taken, keys, images, last, seen_keys, batch_rows, exhausted } =
            &mut self.cursors[partition];
        let fragment = &mut *self.table.latch(partition);
        found.clear();
        found.reserve(*batch_rows);
        keys.clear();
        keys.reserve(*batch_rows * 8);
        images.clear();
        *taken = 0;

        let mut note = |key: &[u8], id| {
            fragment.rows.prefetch_slot(id);
            keys.extend_from_slice(key);
            found.push(Found { id, key: keys.len() - key.len()..keys.len(), ..Found::default() });
            found.len() < *batch_rows
        };
        let ordered = match &self.access {
            Access::Unordered => None,
            Access::Primary(range) => Some((&fragment.by_primary_key, range)),
            Access::Secondary(index, range) => Some((&fragment.indexes[*index], range)),
        };
        if let Some((index, range)) = ordered {
            let (mut from, mut to) = ((&range.start[..], 0), range.end.as_deref().map(|end| (end, 0)));
            match &*last {
                Some((key, id)) if self.reverse => to = Some((key, *id)),
                Some((key, id)) => from = (key, *id + 1),
                None => {}
            }
            index.scan(from, to, self.reverse, note);
        } else {
            (last.as_ref().map_or(0, |(_, id)| id + 1)..fragment.rows.slots()).all(|id| note(&[], id));
        }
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
            if stored.link.is_some() && seen_keys.get(&found.id).is_some_and(|key| !is_entry(key.as_deref())) {
                return false;
            }
            let (row, stamp) = fragment.versions.visible(stored, self.view);
            if let Access::Secondary(index, _) = self.access {
                // The entry may belong to another version of the row.
                let key = row.map(|row| fragment.schema.index_key_of(index, row.image, &mut fragment.scratch));
                if !is_entry(key) {
                    if stored.link.is_some_and(|link| fragment.versions.undo(link).before_link.is_some()) {
                        seen_keys.insert(found.id, key.map(<[u8]>::to_vec));
                    }
                    return false;
                }
            }
            (found.stamp, found.is_deleted) = (stamp, row.is_none());
            let is_shown = self.shows_deleted && stamp != Stamp::ZERO;
            let Some(row) = row.or(is_shown.then_some(RowRef { image: &stored.image, gci: Epoch::NONE, author: 0 }))
            else {
                return false;
            };
            images.extend_from_slice(row.image);
            (found.image, found.gci, found.author) =
                (images.len() - row.image.len()..images.len(), row.gci, row.author);
            true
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

impl Cursor {
    /// The key of the next row.
    #[inline]
    fn head(&self) -> Option<&[u8]> {
        self.found.get(self.taken).map(|found| &self.keys[found.key.clone()])
    }
}
