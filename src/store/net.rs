//! Reading a writer's undo list: what it did to each row in all, and how a row stood part of the way.

use std::ops::Range;

use smallvec::SmallVec;

use super::txn_state::UNCOMMITTED;
use super::versions::{Link, Undo};
use super::{Fragment, RowId, WriterId};
use crate::stamp::{Marks, Provenance, Stamp};

/// What a transaction did to one row in all.
pub struct NetChange<'a> {
    pub row: RowId,
    pub before: Option<&'a [u8]>,
    pub after: Option<&'a [u8]>,
    /// An image with the row's key, even if it existed neither before nor after.
    pub image: &'a [u8],
    pub by: Provenance,
}

/// What becomes of other servers' changes to a row, which the same transaction made before the row's last.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Superseded {
    Netted,
    /// Each server's are shown as a change of their own.
    Apart,
    /// They are netted, but first shown as ghosts, which have no before-image.
    Ghosts,
}

impl Fragment {
    /// The same writer's change to the row before this one.
    #[inline]
    pub(super) fn earlier(&self, undo: &Undo) -> Option<Link> {
        undo.before_link.filter(|_| undo.before_lsn == UNCOMMITTED)
    }

    /// Shows the net change of each row whose last undo record lies in `undos`, before the commit.
    ///
    /// `superseded` is asked about a row's last change.
    #[inline]
    pub fn net_changes(
        &self,
        writer: WriterId,
        undos: Range<usize>,
        superseded: impl Fn(Provenance) -> Superseded,
        mut visit: impl FnMut(NetChange),
    ) {
        let (all, mut runs) = (&self.versions[writer].undos, SmallVec::<[NetChange; 1]>::new());
        for at in undos {
            self.look_ahead(all, at, 256);
            let (mut undo, row) = (&all[at], &self.rows[all[at].row]);
            if row.link() != Some(Link { writer, undo: at as u32 }) || !undo.wrote {
                continue;
            }
            let provenance = |undo: &Undo, stamp: Stamp| Provenance { origin: undo.origin, marks: undo.marks, stamp };
            let (mut image, mut after, mut by) =
                (&*row.image, row.is_live().then_some(&*row.image), provenance(undo, undo.stamp));
            let last = by;
            loop {
                image = undo.before_image.as_deref().unwrap_or(image);
                let earlier = self.earlier(undo).map(|link| self.versions.undo(link));
                let splits = |earlier: &Undo| {
                    earlier.wrote && earlier.origin != by.origin && superseded(last) != Superseded::Netted
                };
                if earlier.is_none_or(splits) {
                    let before = undo.before_live.then_some(image);
                    runs.push(NetChange { row: undo.row, before, after, image, by });
                    (after, by) = (before, provenance(earlier.unwrap_or(undo), undo.before_stamp));
                }
                let Some(earlier) = earlier else { break };
                undo = earlier;
            }
            if let [net, ghosts @ ..] = &mut runs[..]
                && !ghosts.is_empty()
                && superseded(last) == Superseded::Ghosts
            {
                for ghost in ghosts {
                    (net.before, ghost.by.marks) = (ghost.before.take(), Marks::GHOST);
                }
            }
            runs.drain(..).rev().for_each(&mut visit);
        }
    }

    /// The origin of the writer's last change to a row, if that has one of these marks.
    pub fn origin_if_marked(&self, writer: WriterId, id: RowId, marks: Marks) -> Option<u32> {
        self.own_change(writer, id).filter(|undo| undo.marks.has(marks)).map(|undo| undo.origin)
    }

    /// A claimed row without the writer's last changes. `is_undone` is given each one's position and marks.
    pub fn image_without(&self, writer: WriterId, id: RowId, is_undone: impl Fn(u32, Marks) -> bool) -> Option<&[u8]> {
        let row = &self.rows[id];
        let (mut image, mut live, mut link) =
            (&row.image, row.is_live(), row.link().filter(|link| link.writer == writer));
        while let Some(undo) =
            link.and_then(|link| Some(self.versions.undo(link)).filter(|undo| is_undone(link.undo, undo.marks)))
        {
            (image, live, link) = (undo.before_image.as_ref().unwrap_or(image), undo.before_live, self.earlier(undo));
        }
        live.then_some(image)
    }
}
