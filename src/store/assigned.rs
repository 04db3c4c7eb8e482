//! Which columns a writer has assigned, changed or not. NDB's partial images carry those, so they are noted for the
//! tables that log such images, and for no others.

use super::{Fragment, Key, RowId, Table, WriterId};

impl Table {
    /// For a row that the caller's transaction has just updated. `columns` has a flag for each.
    #[inline]
    pub fn note_assigned(&self, key: &[u8], columns: impl Iterator<Item = bool>) {
        if self.logs_partial_images() {
            let key = Key::new(key);
            let mut fragment = self.latch(self.partition_of(key));
            if let Some(row) = fragment.find(key) {
                fragment.note_assigned(row, columns);
            }
        }
    }
}

impl Fragment {
    /// About the row's last change, which must be its writer's last here.
    pub(super) fn note_assigned(&mut self, row: RowId, columns: impl Iterator<Item = bool>) {
        let Some(link) = self.rows[row].link() else { return };
        let numbers = (0..).zip(columns).filter_map(|(number, is_assigned)| is_assigned.then_some(number));
        self.versions[link.writer].assigned.extend(numbers.map(|number| (link.undo, number)));
    }

    /// The columns that were noted for any of the writer's changes to a row.
    pub fn assigned_columns(&self, writer: WriterId, row: RowId) -> impl Iterator<Item = u16> {
        let (noted, last) =
            (&self.versions[writer].assigned, self.rows[row].link().filter(|link| link.writer == writer));
        let links = std::iter::successors(last, |&link| self.earlier(self.versions.undo(link)));
        links.flat_map(move |link| {
            let from = &noted[noted.partition_point(|&(undo, _)| undo < link.undo)..];
            from.iter().take_while(move |(undo, _)| *undo == link.undo).map(|&(_, column)| column)
        })
    }
}
