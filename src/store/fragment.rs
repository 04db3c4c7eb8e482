//! The rows of one table in one partition: finding, locking, changing, undoing and purging them.

use std::collections::VecDeque;
use std::sync::Arc;

use hashbrown::HashMap;

use super::hash_index::HashIndex;
use super::image::Image;
use super::memory::{Memory, Meter};
use super::ordered_index::OrderedIndex;
use super::row::{Pedigree, Row};
use super::rows::Rows;
use super::versions::{Link, Undo, Versions};
use super::{Blocker, Key, Lsn, RowId, RowRef, Tombstones, TxnState, View, WriterId};
use crate::schema::{LogFormat, TableSchema};
use crate::stamp::{Provenance, Stamp, Time};

/// How many rows ahead a pass over an undo list prefetches.
const LOOK_AHEAD: usize = 8;

pub struct Fragment {
    pub(super) schema: Arc<TableSchema>,
    pub(super) rows: Rows,
    pub(super) versions: Versions,
    /// These two have an entry for each occupied slot, deleted rows included.
    pub(super) by_hash: HashIndex,
    pub(super) by_primary_key: OrderedIndex,
    pub(super) indexes: Box<[OrderedIndex]>,
    pub tombstones: Tombstones,
    /// That of the last commit that was purged.
    horizon: Time,
    /// Kept here, where a commit reads it under a latch that it holds anyway.
    pub format: LogFormat,
    /// Who waits for a key, by its hash, in order of arrival. Without it one core could starve another.
    queues: HashMap<u64, VecDeque<Arc<TxnState>>>,
    pub(super) scratch: Vec<u8>,
    /// Of all images and undo records.
    version_bytes: usize,
    meter: Meter,
    /// Whether the table is on its partition's list of those with versions left to purge.
    pub awaits_sweep: bool,
}

pub enum UniqueCheck {
    /// The answer rests on commits up to this position.
    Free(Lsn),
    Taken(Lsn),
    Undecided(Blocker),
}

fn bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(bit)
    })
}

impl Fragment {
    pub(super) fn new(schema: Arc<TableSchema>, memory: &Arc<Memory>) -> Self {
        Self {
            rows: Rows::default(),
            versions: Versions::default(),
            by_hash: HashIndex::default(),
            by_primary_key: OrderedIndex::new(&schema.primary_key),
            indexes: schema.index_keys.iter().map(OrderedIndex::new).collect(),
            tombstones: Tombstones::default(),
            horizon: Time::MAX,
            format: LogFormat::FULL,
            queues: HashMap::new(),
            scratch: Vec::new(),
            version_bytes: 0,
            meter: Meter::new(memory),
            awaits_sweep: false,
            schema,
        }
    }

    #[inline]
    fn report_memory(&mut self) {
        const HASH_BYTES_PER_ROW: usize = 11;
        let indexes: usize = self.indexes.iter().map(|index| index.bytes).sum();
        let rows = self.rows.count() * (size_of::<Row>() + HASH_BYTES_PER_ROW);
        self.meter
            .set((self.version_bytes + rows + self.by_primary_key.bytes + indexes + self.tombstones.bytes) as u64);
    }

    pub(super) fn stop_counting_memory(&mut self) {
        self.meter.set(0);
    }

    #[inline]
    fn add_slot(&mut self, key: Key, image: &[u8]) -> RowId {
        let row = Row::new(image);
        self.version_bytes += row.image.footprint();
        let id = self.rows.add(row);
        self.by_hash.insert(key.hash, id);
        self.by_primary_key.add(key.bytes, id);
        id
    }

    /// Adds a row that every reader sees, to a table that nobody uses yet and that lacks the key.
    pub fn load(&mut self, key: Key, RowRef { image, gci, author }: RowRef, stamp: Stamp) {
        let id = self.add_slot(key, image);
        self.versions.packer.settle(&mut self.rows[id], Pedigree { gci, author, stamp });
        for (at, index) in self.indexes.iter_mut().enumerate() {
            index.add(self.schema.index_key_of(at, image, &mut self.scratch), id);
        }
        self.report_memory();
    }

    /// Takes back a `load`.
    pub(super) fn unload(&mut self, key: Key) {
        let Some(id) = self.find(key) else { return };
        let row = self.rows.remove(id);
        self.versions.packer.forget(&row);
        for (at, index) in self.indexes.iter_mut().enumerate() {
            index.remove(self.schema.index_key_of(at, &row.image, &mut self.scratch), id);
        }
        self.by_hash.remove(key.hash, id);
        self.by_primary_key.remove(key.bytes, id);
        self.version_bytes -= row.image.footprint();
    }

    /// The memory of the rows, and of the indexes.
    pub(super) fn bytes(&self) -> (usize, usize) {
        (self.version_bytes, self.indexes.iter().chain([&self.by_primary_key]).map(|index| index.bytes).sum())
    }

    /// Notes a delete that every reader sees. It needs no tombstone if it is from before `horizon`.
    pub fn bury(&mut self, key: Key, stamp: Stamp, horizon: Time) {
        self.tombstones.bury(key, stamp, horizon);
        self.report_memory();
    }

    /// Drops up to `budget` tombstones from before `horizon`. Returns whether the budget ran out.
    pub fn sweep_tombstones(&mut self, horizon: Time, budget: usize) -> bool {
        let has_more = self.tombstones.sweep(horizon, budget);
        self.report_memory();
        has_more
    }

    /// The horizon by which a deleted row that still has its slot will be buried.
    pub(super) fn horizon_of(&self, id: RowId) -> Time {
        self.rows[id].link().map_or(self.horizon, |link| self.versions[link.writer].state.committed().horizon)
    }

    /// The stamp of a claimed key's newest version, or of its delete.
    #[inline]
    pub fn stamp_of(&self, key: Key, row: Option<RowId>) -> Stamp {
        row.map_or_else(|| self.tombstones.stamp(key), |id| self.versions.stamp(&self.rows[id]))
    }

    /// The slot with this primary key. Its row may be deleted or uncommitted.
    #[inline]
    pub fn find(&mut self, key: Key) -> Option<RowId> {
        let matches = |id| self.schema.primary_key_of(&self.rows[id].image, &mut self.scratch) == key.bytes;
        self.by_hash.find(key.hash, matches)
    }

    pub fn read(&mut self, key: Key, view: View) -> Option<RowRef<'_>> {
        let id = self.find(key)?;
        self.versions.visible(&self.rows[id], view).0
    }

    /// The newest version, for a writer whose `claim` succeeded.
    #[inline]
    pub fn newest(&self, id: RowId) -> Option<RowRef<'_>> {
        self.versions.newest(&self.rows[id])
    }

    pub fn join(&mut self, state: &Arc<TxnState>) -> WriterId {
        self.versions.join(state)
    }

    /// Checks that `writer` may change the key's row now, and returns the position of the commit that it
    /// would build on. Otherwise it joins the key's queue, and must `leave_queue` when it is done trying.
    #[inline]
    pub fn claim(&mut self, writer: WriterId, key: Key, row: Option<RowId>) -> Result<Lsn, Blocker> {
        let outcome = match row.and_then(|id| self.rows[id].link()) {
            None => Ok(0),
            Some(link) if link.writer == writer => return Ok(0),
            Some(link) => self.versions[link.writer].state.outcome(),
        };
        if outcome.is_ok() && self.queues.is_empty() { outcome } else { self.take_turn(writer, key.hash, outcome) }
    }

    #[cold]
    fn take_turn(&mut self, writer: WriterId, hash: u64, outcome: Result<Lsn, Blocker>) -> Result<Lsn, Blocker> {
        if outcome.is_ok() && !self.queues.contains_key(&hash) {
            return outcome;
        }
        let me = &self.versions[writer].state;
        let queue = self.queues.entry(hash).or_default();
        let place = queue.iter().position(|waiter| Arc::ptr_eq(waiter, me)).unwrap_or_else(|| {
            queue.push_back(me.clone());
            queue.len() - 1
        });
        // Each waits for the one before it, so a release wakes one transaction and not all.
        if place == 0 { outcome } else { Err(queue[place - 1].blocker()) }
    }

    pub fn leave_queue(&mut self, state: &Arc<TxnState>, hash: u64) {
        if let Some(queue) = self.queues.get_mut(&hash) {
            queue.retain(|waiter| !Arc::ptr_eq(waiter, state));
            if queue.is_empty() {
                self.queues.remove(&hash);
            }
        }
    }

    /// Inserts or overwrites a claimed row. Returns its slot and a bit for each index whose key is new.
    #[inline]
    pub fn put(
        &mut self,
        writer: WriterId,
        key: Key,
        row: Option<RowId>,
        image: &[u8],
        by: Provenance,
    ) -> (RowId, u64) {
        let (id, before_image) = match row {
            Some(id) => {
                let image = Image::new(image);
                self.version_bytes += image.footprint();
                (id, Some(std::mem::replace(&mut self.rows[id].image, image)))
            }
            None => (self.add_slot(key, image), None),
        };
        let before = before_image.as_deref().filter(|_| self.rows[id].is_live());
        let mut rekeyed = 0;
        for (at, (index, layout)) in self.indexes.iter_mut().zip(&self.schema.index_keys).enumerate() {
            if !before.is_some_and(|before| layout.same_fields(&self.schema.layout, before, image)) {
                index.add(self.schema.index_key_of(at, image, &mut self.scratch), id);
                rekeyed |= 1 << at;
            }
        }
        self.record(writer, id, before_image, rekeyed, Some((true, by)));
        (id, rekeyed)
    }

    /// Deletes a claimed, live row.
    #[inline]
    pub fn delete(&mut self, writer: WriterId, id: RowId, by: Provenance) {
        let all_indexes = ((1u128 << self.indexes.len()) - 1) as u64;
        // The purge needs this image's keys, and by then the row may have been inserted again.
        let before_image = (all_indexes != 0).then(|| Image::new(&self.rows[id].image));
        self.version_bytes += before_image.as_ref().map_or(0, Image::footprint);
        self.record(writer, id, before_image, all_indexes, Some((false, by)));
    }

    /// Deletes a claimed key's row. If there is none, it still leaves a tombstone; `image` has the key.
    #[inline]
    pub fn remove(&mut self, writer: WriterId, key: Key, row: Option<RowId>, image: &[u8], by: Provenance) {
        let id = match row {
            Some(id) if self.rows[id].is_live() => return self.delete(writer, id, by),
            Some(id) => id,
            None => self.add_slot(key, image),
        };
        self.record(writer, id, None, 0, Some((false, by)));
    }

    /// Locks a claimed row. Returns false, and leaves nothing to undo, if the writer held it already.
    pub fn lock(&mut self, writer: WriterId, id: RowId) -> bool {
        let held = self.own_change(writer, id).is_some();
        if !held {
            self.record(writer, id, None, 0, None);
        }
        !held
    }

    pub(super) fn own_change(&self, writer: WriterId, id: RowId) -> Option<&Undo> {
        self.rows[id].link().filter(|link| link.writer == writer).map(|link| self.versions.undo(link))
    }

    pub fn has_written(&self, writer: WriterId, id: RowId) -> bool {
        self.own_change(writer, id).is_some_and(|undo| undo.wrote)
    }

    /// Links the row to a new undo record. `write` is whether the row now lives, and who says so.
    #[inline]
    fn record(
        &mut self,
        writer: WriterId,
        id: RowId,
        before_image: Option<Image>,
        rekeyed: u64,
        write: Option<(bool, Provenance)>,
    ) {
        let row = &mut self.rows[id];
        let (before, before_link) = (self.versions.pedigree(row), row.link());
        let (live, by) = write.unwrap_or((row.is_live(), Provenance::LOCAL));
        let undo = Undo {
            row: id,
            origin: by.origin,
            marks: by.marks,
            stamp: by.stamp,
            wrote: write.is_some(),
            rekeyed,
            before_image,
            before_live: row.is_live(),
            before_gci: before.gci,
            before_author: before.author,
            before_stamp: before.stamp,
            before_lsn: before_link.map_or(0, |link| self.versions[link.writer].state.commit_lsn()),
            before_link,
        };
        let undos = &mut self.versions[writer].undos;
        let link = Link { writer, undo: undos.len() as u32 };
        undos.push(undo);
        self.versions.packer.link(row, link, live);
        self.version_bytes += size_of::<Undo>();
        self.report_memory();
    }

    /// How many changes and locks the writer has made.
    pub fn undo_count(&self, writer: WriterId) -> usize {
        self.versions[writer].undos.len()
    }

    /// Takes back the writer's last change. Returns false if none was left.
    pub fn undo_last(&mut self, writer: WriterId) -> bool {
        let own = &mut self.versions[writer];
        let Some(undo) = own.undos.pop() else { return false };
        while own.assigned.pop_if(|(at, _)| *at as usize == own.undos.len()).is_some() {}
        let row = &mut self.rows[undo.row];
        for at in bits(if row.is_live() { undo.rekeyed } else { 0 }) {
            self.indexes[at].remove(self.schema.index_key_of(at, &row.image, &mut self.scratch), undo.row);
        }
        let (earlier, before) = (self.versions.link_before(&undo), undo.before());
        if let Some(image) = undo.before_image {
            self.version_bytes -= std::mem::replace(&mut row.image, image).footprint();
        }
        self.version_bytes -= size_of::<Undo>();
        match earlier {
            Some(link) => self.versions.packer.link(row, link, undo.before_live),
            None => self.unlink(undo.row, undo.before_live, before),
        }
        self.report_memory();
        true
    }

    /// For a row whose newest version every reader sees. A deleted one gives up its slot.
    #[inline]
    fn unlink(&mut self, id: RowId, is_live: bool, pedigree: Pedigree) {
        if is_live {
            return self.versions.packer.settle(&mut self.rows[id], pedigree);
        }
        let row = self.rows.remove(id);
        self.version_bytes -= row.image.footprint();
        let key = Key::new(self.schema.primary_key_of(&row.image, &mut self.scratch));
        self.by_hash.remove(key.hash, id);
        self.by_primary_key.remove(key.bytes, id);
        if self.schema.kind.is_replicated() {
            self.tombstones.bury(key, pedigree.stamp, self.horizon);
        }
    }

    #[inline]
    pub(super) fn look_ahead(&self, undos: &[Undo], at: usize, image_bytes: usize) {
        if let Some(undo) = undos.get(at + 2 * LOOK_AHEAD) {
            self.rows.prefetch_slot(undo.row);
            self.rows.prefetch_image(undos[at + LOOK_AHEAD].row, image_bytes);
        }
    }

    /// Whether a row here, other than `except`, holds `key` in a unique index.
    pub fn check_unique(&mut self, me: &Arc<TxnState>, index: usize, key: &[u8], except: Option<RowId>) -> UniqueCheck {
        let mut check = UniqueCheck::Free(0);
        self.indexes[index].scan((key, 0), Some((key, RowId::MAX)), false, |_, id| {
            let (row, UniqueCheck::Free(seen)) = (&self.rows[id], &check) else { return false };
            let other =
                row.link().map(|link| &self.versions[link.writer].state).filter(|state| !Arc::ptr_eq(state, me));
            let holds_key = row.is_live() && self.schema.index_key_of(index, &row.image, &mut self.scratch) == key;
            check = match other.map_or(Ok(0), TxnState::outcome) {
                _ if Some(id) == except => return true,
                Err(blocker) => UniqueCheck::Undecided(blocker),
                Ok(lsn) if holds_key => UniqueCheck::Taken(lsn),
                Ok(lsn) => UniqueCheck::Free(lsn.max(*seen)),
            };
            true
        });
        check
    }

    /// Adds the primary key of each row that holds `key` in an index, or did until lately, or is about to.
    pub fn find_rivals(&mut self, index: usize, key: &[u8], rivals: &mut Vec<Vec<u8>>) {
        self.indexes[index].scan((key, 0), Some((key, RowId::MAX)), false, |_, id| {
            rivals.push(self.schema.primary_key_of(&self.rows[id].image, &mut self.scratch).to_vec());
            true
        });
    }

    /// Ends a writer that has committed, or whose changes are all undone.
    pub fn finish(&mut self, writer: WriterId) {
        match self.versions[writer].undos.is_empty() {
            true => self.versions.leave(writer),
            false => self.versions.finished.push_back(writer),
        }
    }

    pub fn has_unpurged(&self) -> bool {
        !self.versions.finished.is_empty()
    }

    /// Drops up to `budget` versions that were replaced by `horizon`, which every reader has reached.
    /// Returns whether the budget ran out.
    pub fn purge(&mut self, horizon: Lsn, mut budget: usize) -> bool {
        while let Some(&id) = self.versions.finished.front() {
            let writer = &self.versions[id];
            if writer.state.commit_lsn() > horizon {
                break;
            }
            self.horizon = writer.state.committed().horizon;
            let (start, count) = (writer.purged, writer.undos.len());
            let end = count.min(start.saturating_add(budget));
            for at in start..end {
                self.look_ahead(&self.versions[id].undos, at, 0);
                self.purge_one(Link { writer: id, undo: at as u32 });
            }
            self.versions[id].purged = end;
            self.report_memory();
            if end < count {
                return true;
            }
            budget -= end - start;
            self.versions.finished.pop_front();
            self.versions.leave(id);
        }
        false
    }

    #[inline]
    fn purge_one(&mut self, link: Link) {
        let undo = self.versions.undo(link);
        let (id, row) = (undo.row, &self.rows[undo.row]);
        if let Some(before) = undo.before_image.as_ref().filter(|_| undo.before_live) {
            for at in bits(undo.rekeyed) {
                self.indexes[at].remove(self.schema.index_key_of(at, before, &mut self.scratch), id);
            }
        }
        if row.link() == Some(link) {
            self.unlink(id, row.is_live(), self.versions.pedigree_at(link));
        }
        let before_image = self.versions[link.writer].undos[link.undo as usize].before_image.take();
        self.version_bytes -= size_of::<Undo>() + before_image.as_ref().map_or(0, Image::footprint);
    }
}
