//! The undo lists of the transactions that changed a fragment, and the versions that they keep.

use std::collections::VecDeque;
use std::num::NonZeroU32;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use super::rows::Row;
use super::txn_state::UNCOMMITTED;
use super::{Lsn, RowId, RowRef, TxnState, View};
use crate::epoch::Epoch;
use crate::stamp::{Marks, Stamp};

/// A transaction's part in one fragment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WriterId(NonZeroU32);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Link {
    pub writer: WriterId,
    pub undo: u32,
}

/// One change to a row, and what it replaced.
pub(super) struct Undo {
    pub row: RowId,
    /// The server that made the change; 0 for this one.
    pub origin: u32,
    pub marks: Marks,
    /// False if the row was only locked.
    pub wrote: bool,
    /// A bit for each secondary index whose key the change added, removed or replaced.
    pub rekeyed: u64,
    /// `None` if the change kept the image.
    pub before_image: Option<Box<[u8]>>,
    pub before_live: bool,
    pub before_gci: Epoch,
    pub before_author: u8,
    pub before_stamp: Stamp,
    /// When the replaced version was committed: 0 if long ago, `UNCOMMITTED` if it is this writer's own.
    pub before_lsn: Lsn,
    /// The change before this one. It may be purged, but only once every reader is past `before_lsn`.
    pub before_link: Option<Link>,
}

pub(super) struct Writer {
    pub state: Arc<TxnState>,
    pub undos: Vec<Undo>,
    /// How many of `undos` are already purged.
    pub purged: usize,
}

#[derive(Default)]
pub(super) struct Versions {
    writers: Vec<Option<Writer>>,
    /// Free slots, each with an empty list whose memory is worth keeping.
    free: Vec<(WriterId, Vec<Undo>)>,
    /// Committed writers whose undo lists wait for the readers that may need them.
    pub finished: VecDeque<WriterId>,
}

impl Versions {
    pub fn join(&mut self, state: &Arc<TxnState>) -> WriterId {
        let (id, undos) = self.free.pop().unwrap_or_else(|| {
            self.writers.push(None);
            (WriterId(NonZeroU32::new(self.writers.len() as u32).expect("one was just added")), Vec::new())
        });
        self.writers[id.slot()] = Some(Writer { state: state.clone(), undos, purged: 0 });
        id
    }

    pub fn leave(&mut self, id: WriterId) {
        const KEPT_UNDOS: usize = 16;
        let mut undos = self.writers[id.slot()].take().expect("a writer leaves once").undos;
        if undos.capacity() > KEPT_UNDOS {
            undos = Vec::new();
        }
        undos.clear();
        self.free.push((id, undos));
    }

    /// Shows some of the writes that only the later view sees, from `place` on: a writer's slot, and how much of its
    /// list is done. Returns whether any are left.
    pub fn visit_changes(
        &self,
        place: &mut (usize, usize),
        [before, now]: [View; 2],
        mut visit: impl FnMut(&Undo),
    ) -> bool {
        const STEPS: usize = 1024;
        for _ in 0..STEPS {
            let Some(writer) = self.writers.get(place.0) else { return false };
            let writer = writer.as_ref().filter(|writer| now.sees(&writer.state) && !before.sees(&writer.state));
            let undo = writer.and_then(|writer| writer.undos.get(place.1));
            undo.into_iter().filter(|undo| undo.wrote).for_each(&mut visit);
            *place = if undo.is_some() { (place.0, place.1 + 1) } else { (place.0 + 1, 0) };
        }
        true
    }

    pub fn undo(&self, link: Link) -> &Undo {
        &self[link.writer].undos[link.undo as usize]
    }

    /// The link to the change before `undo`, unless that one has been purged.
    pub fn link_before(&self, undo: &Undo) -> Option<Link> {
        undo.before_link.filter(|link| {
            undo.before_lsn == UNCOMMITTED
                || self.writers[link.writer.slot()].as_ref().is_some_and(|writer| {
                    writer.state.commit_lsn() == undo.before_lsn && link.undo as usize >= writer.purged
                })
        })
    }

    /// ROW_GCI64 and ROW_AUTHOR of the newest version.
    #[inline]
    pub fn gci_and_author(&self, row: &Row) -> (Epoch, u8) {
        match row.link.map(|link| (link, self.undo(link))) {
            Some((link, undo)) if undo.wrote => (self[link.writer].state.committed().epoch, u8::from(undo.origin != 0)),
            _ => (row.gci, row.author),
        }
    }

    /// Of the newest version.
    #[inline]
    pub fn stamp(&self, row: &Row) -> Stamp {
        match row.link {
            Some(link) if row.stamp == Stamp::PENDING => self[link.writer].state.committed().stamp,
            _ => row.stamp,
        }
    }

    /// Puts into the row what its link stands for, as that is about to be replaced.
    #[inline]
    pub fn settle(&self, row: &mut Row) {
        ((row.gci, row.author), row.stamp) = (self.gci_and_author(row), self.stamp(row));
    }

    #[inline]
    pub fn newest<'a>(&self, row: &'a Row) -> Option<RowRef<'a>> {
        let (gci, author) = self.gci_and_author(row);
        row.live.then_some(RowRef { image: &row.image, gci, author })
    }

    /// The version that `view` sees, if the row exists there, and the stamp of that version or of its delete.
    #[inline]
    pub fn visible<'a>(&'a self, row: &'a Row, view: View) -> (Option<RowRef<'a>>, Stamp) {
        match row.link {
            Some(link) if !view.sees(&self[link.writer].state) => self.older(row, link, view.lsn),
            _ => (self.newest(row), self.stamp(row)),
        }
    }

    /// The newest version before the change at `link` that was committed by `lsn`.
    fn older<'a>(&'a self, row: &'a Row, mut link: Link, lsn: Lsn) -> (Option<RowRef<'a>>, Stamp) {
        let mut image = &row.image;
        loop {
            let undo = self.undo(link);
            image = undo.before_image.as_ref().unwrap_or(image);
            if undo.before_lsn <= lsn {
                let before = RowRef { image, gci: undo.before_gci, author: undo.before_author };
                return (undo.before_live.then_some(before), undo.before_stamp);
            }
            link = undo.before_link.expect("a version that some reader cannot see keeps its undo record");
        }
    }
}

impl WriterId {
    fn slot(self) -> usize {
        self.0.get() as usize - 1
    }
}

impl Index<WriterId> for Versions {
    type Output = Writer;

    #[inline]
    fn index(&self, id: WriterId) -> &Writer {
        self.writers[id.slot()].as_ref().expect("a linked writer has not left")
    }
}

impl IndexMut<WriterId> for Versions {
    #[inline]
    fn index_mut(&mut self, id: WriterId) -> &mut Writer {
        self.writers[id.slot()].as_mut().expect("a linked writer has not left")
    }
}
