//! The undo lists of the transactions that changed a fragment, and the versions that they keep.

use std::collections::VecDeque;
use std::num::NonZeroU32;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use super::image::Image;
use super::row::{Packer, Pedigree, Row};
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
    /// `PENDING` stands for that of the commit.
    pub stamp: Stamp,
    /// False if the row was only locked.
    pub wrote: bool,
    /// A bit for each secondary index whose key the change added, removed or replaced.
    pub rekeyed: u64,
    /// `None` if the change kept the image.
    pub before_image: Option<Image>,
    pub before_live: bool,
    pub before_gci: Epoch,
    pub before_author: u8,
    pub before_stamp: Stamp,
    /// When the replaced version was committed: 0 if long ago, `UNCOMMITTED` if it is this writer's own.
    pub before_lsn: Lsn,
    /// The change before this one. It may be purged, but only once every reader is past `before_lsn`.
    pub before_link: Option<Link>,
}

impl Undo {
    #[inline]
    pub fn before(&self) -> Pedigree {
        Pedigree { gci: self.before_gci, author: self.before_author, stamp: self.before_stamp }
    }
}

pub(super) struct Writer {
    pub state: Arc<TxnState>,
    pub undos: Vec<Undo>,
    /// Positions in `undos`, in order, each with a column that the change assigned.
    pub assigned: Vec<(u32, u16)>,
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
    pub packer: Packer,
}

impl Versions {
    pub fn join(&mut self, state: &Arc<TxnState>) -> WriterId {
        let (id, undos) = self.free.pop().unwrap_or_else(|| {
            self.writers.push(None);
            (WriterId(NonZeroU32::new(self.writers.len() as u32).expect("one was just added")), Vec::new())
        });
        self.writers[id.slot()] = Some(Writer { state: state.clone(), undos, assigned: Vec::new(), purged: 0 });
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

    /// Of the newest version.
    #[inline(always)]
    pub fn pedigree(&self, row: &Row) -> Pedigree {
        row.link().map_or_else(|| self.packer.pedigree(row), |link| self.pedigree_at(link))
    }

    /// Of the version that a change made, or locked.
    #[inline]
    pub fn pedigree_at(&self, link: Link) -> Pedigree {
        let undo = self.undo(link);
        if !undo.wrote {
            return undo.before();
        }
        let commit = self[link.writer].state.committed();
        Pedigree { gci: commit.epoch, author: u8::from(undo.origin != 0), stamp: undo.stamp.or_commit(commit.stamp) }
    }

    /// Of the newest version.
    #[inline]
    pub fn stamp(&self, row: &Row) -> Stamp {
        self.pedigree(row).stamp
    }

    #[inline]
    pub fn newest<'a>(&self, row: &'a Row) -> Option<RowRef<'a>> {
        self.newest_with_stamp(row).0
    }

    #[inline(always)]
    fn newest_with_stamp<'a>(&self, row: &'a Row) -> (Option<RowRef<'a>>, Stamp) {
        let Pedigree { gci, author, stamp } = self.pedigree(row);
        (row.is_live().then(|| RowRef { image: &row.image, gci, author }), stamp)
    }

    /// The version that `view` sees, if the row exists there, and the stamp of that version or of its delete.
    #[inline(always)]
    pub fn visible<'a>(&'a self, row: &'a Row, view: View) -> (Option<RowRef<'a>>, Stamp) {
        match row.link() {
            Some(link) if !view.sees(&self[link.writer].state) => self.older(row, link, view.lsn),
            _ => self.newest_with_stamp(row),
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
    #[inline]
    pub(super) fn bits(self) -> u32 {
        self.0.get()
    }

    #[inline]
    pub(super) fn from_bits(bits: u32) -> Option<Self> {
        NonZeroU32::new(bits).map(Self)
    }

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
