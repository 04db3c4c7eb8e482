//! Looks at a table in place, a short while under each latch: its rows, one key's version, and what has changed.

use super::{Key, RowId, Table, View};
use crate::stamp::{ADOPTED, Stamp};

const ROWS_PER_LATCH: RowId = 256;
const BYTES_PER_LATCH: usize = 256 << 10;
const PREFETCHED_ROWS: RowId = 16;

impl Table {
    /// Shows the images that `view` sees in a partition's slots from `next` on. Returns whether any are left.
    pub fn visit_some(&self, partition: usize, view: View, next: &mut RowId, mut visit: impl FnMut(&[u8])) -> bool {
        let fragment = self.latch(partition);
        let (slots, mut bytes) = (fragment.rows.slots(), 0);
        let end = slots.min(next.saturating_add(ROWS_PER_LATCH));
        while *next < end && bytes < BYTES_PER_LATCH {
            if slots - *next > PREFETCHED_ROWS {
                fragment.rows.prefetch_image(*next + PREFETCHED_ROWS, 256);
            }
            if let (Some(row), _) = fragment.versions.visible(&fragment.rows[*next], view) {
                bytes += row.image.len();
                visit(row.image);
            }
            *next += 1;
        }
        *next < slots
    }

    /// Shows the image that `view` sees under a key, if any, and the stamp of that version or of its delete.
    pub fn visit_version<R>(&self, key: &[u8], view: View, visit: impl FnOnce(Option<&[u8]>, Stamp) -> R) -> R {
        let key = Key::new(key);
        let fragment = &mut *self.latch(self.partition_of(key));
        match fragment.find(key).map_or((None, Stamp::ZERO), |id| fragment.versions.visible(&fragment.rows[id], view)) {
            (Some(row), stamp) => visit(Some(row.image), stamp),
            (None, stamp) => visit(None, stamp.max(fragment.tombstones.stamp(key))),
        }
    }

    /// Shows the keys of the rows with a logged write between two views, if `is_new` says so of their slots.
    /// `own_only` leaves out what was only applied. Goes on from `place`, and returns whether any are left.
    pub fn visit_written(
        &self,
        (partition, place): (usize, &mut (usize, usize)),
        [from, to]: [View; 2],
        own_only: bool,
        mut is_new: impl FnMut(RowId) -> bool,
        mut visit: impl FnMut(&[u8]),
    ) -> bool {
        let (fragment, mut key) = (self.latch(partition), Vec::new());
        fragment.versions.visit_changes(place, [from, to], |undo| {
            let row = &fragment.rows[undo.row];
            let stamp = |view| fragment.versions.visible(row, view).1;
            // An unlogged change keeps its row's stamp.
            if (!own_only || matches!(undo.origin, 0 | ADOPTED)) && is_new(undo.row) && stamp(from) != stamp(to) {
                visit(self.schema.primary_key_of(&row.image, &mut key));
            }
        })
    }
}
