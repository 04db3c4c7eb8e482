//! Copying a table's rows, with their hidden columns and tombstones, into a successor that nobody uses yet.
//!
//! The copy goes in rounds, each up to a position in the redo log. The first takes every row. A later one takes
//! only the rows that the undo lists name, so the versions since the round before must not have been purged.

use std::collections::VecDeque;

use hashbrown::HashSet;

use super::{Access, Forgotten, Key, Lsn, RowId, RowRef, Scan, Table, View};
use crate::error::Error;
use crate::schema::{KeyRange, Reshape, Reshaper};
use crate::stamp::{Stamp, Time};

/// Writers of the old table wait for its latch this long.
const ROWS_PER_STEP: usize = 128;

/// Why the successor cannot hold the rows.
pub enum Misfit {
    Value(Error),
    /// A unique index, or else the primary key, and an image whose key it has already.
    Duplicate(Option<usize>, Vec<u8>),
}

/// What is left of a round in one partition, from a position on.
#[derive(Clone, Copy)]
enum Task {
    Rows,
    /// After the rows, as a purge turns deleted rows into tombstones.
    Tombstones,
    /// Notes which rows have changed. The position is a writer's slot; this, how much of its list is done.
    FindChanged(usize),
    /// All old versions go before any new one comes, as one row may have taken over another's key.
    RemoveChanged,
    AddChanged,
}

pub struct TableCopy<'a> {
    from: &'a Table,
    to: &'a Table,
    reshaper: Reshaper<'a>,
    keeps_primary_key: bool,
    /// The unique indexes that the old table does not vouch for.
    unproven: Vec<usize>,
    /// Only what is later than this is copied.
    truncated: Option<Stamp>,
    /// The positions of the round before, and of this one.
    rounds: (Option<Lsn>, Option<Lsn>),
    /// Goes before the tasks, if the reshaper needs the rows in order.
    ordered: Option<Scan<'a>>,
    tasks: VecDeque<(Task, usize, usize)>,
    /// For each partition.
    changed: Vec<Vec<RowId>>,
    is_changed: HashSet<(usize, RowId)>,
    /// The latest delete whose key means nothing to the successor.
    forgotten: Forgotten,
    image: Vec<u8>,
    key: Vec<u8>,
}

impl<'a> TableCopy<'a> {
    /// Takes in every commit, for a table that has no writers.
    pub const LAST_ROUND: Lsn = Lsn::MAX - 1;

    pub fn new(from: &'a Table, to: &'a Table, reshape: &'a Reshape, truncated: Option<Stamp>) -> Self {
        let (old, new) = (from.def(), to.def());
        let is_unproven = |&index: &usize| new.indexes[index].unique && !reshape.keeps_unique(old, new, index);
        Self {
            reshaper: Reshaper::new(reshape, &from.schema, &to.schema),
            keeps_primary_key: reshape.keeps_key(old, new, &old.primary_key, &new.primary_key),
            unproven: (0..new.indexes.len()).filter(is_unproven).collect(),
            rounds: (None, None),
            ordered: None,
            tasks: VecDeque::new(),
            changed: vec![Vec::new(); from.partitions()],
            is_changed: HashSet::new(),
            forgotten: Forgotten::default(),
            image: Vec::new(),
            key: Vec::new(),
            from,
            to,
            truncated,
        }
    }

    /// If not, [`Self::LAST_ROUND`] must be the only one.
    pub fn can_run_beside_writers(&self) -> bool {
        !self.reshaper.needs_order()
    }

    /// How many rows the last round but the first took.
    pub fn changed_rows(&self) -> usize {
        self.is_changed.len()
    }

    pub fn begin_round(&mut self, lsn: Lsn) {
        self.rounds = (self.rounds.1, Some(lsn));
        self.changed.iter_mut().for_each(Vec::clear);
        self.is_changed.clear();
        let tasks: &[Task] = match self.rounds.0 {
            None => &[Task::Rows, Task::Tombstones],
            Some(_) => &[Task::FindChanged(0), Task::RemoveChanged, Task::AddChanged],
        };
        let partitions = 0..self.from.partitions();
        self.tasks = tasks.iter().flat_map(|&task| partitions.clone().map(move |at| (task, at, 0))).collect();
        if self.reshaper.needs_order() {
            let (order, all) = (self.reshaper.order(), KeyRange::default());
            let access = match order.index {
                Some(index) => Access::Secondary(index, all),
                None => Access::Primary(all),
            };
            self.ordered = Some(Scan::new(self.from, view(Some(lsn)), access, order.is_descending));
        }
    }

    /// Does a little of the round. Returns false when it is done.
    pub fn step(&mut self) -> Result<bool, Misfit> {
        if let Some(scan) = self.ordered.take() {
            return self.add_in_order(scan).map(|()| true);
        }
        let Some((task, partition, at)) = self.tasks.pop_front() else {
            self.to.remember(self.forgotten);
            return Ok(false);
        };
        let next = match task {
            Task::Tombstones => self.copy_tombstones(partition, at).map(|at| (task, at)),
            Task::FindChanged(undo) => self.find_changed(partition, at, undo),
            _ => self.copy_rows(task, partition, at)?.map(|at| (task, at)),
        };
        next.into_iter().for_each(|(task, at)| self.tasks.push_front((task, partition, at)));
        Ok(true)
    }

    fn add_in_order(&mut self, mut scan: Scan<'a>) -> Result<(), Misfit> {
        let from = self.from;
        for _ in 0..ROWS_PER_STEP {
            let Some(row) = scan.next_row() else { return Ok(()) };
            let key = Key::new(from.schema.primary_key_of(row.image, &mut self.key));
            let mut fragment = from.latch(from.partition_of(key));
            let id = fragment.find(key);
            let stamp = fragment.stamp_of(key, id);
            self.add(row, stamp)?;
        }
        self.ordered = Some(scan);
        Ok(())
    }

    fn copy_rows(&mut self, task: Task, partition: usize, start: usize) -> Result<Option<usize>, Misfit> {
        let from = self.from.latch(partition);
        let takes_all = matches!(task, Task::Rows);
        let count = if takes_all { from.rows.slots() as usize } else { self.changed[partition].len() };
        let (end, removes) = (count.min(start + ROWS_PER_STEP), matches!(task, Task::RemoveChanged));
        for at in start..end {
            let id = if takes_all { at as RowId } else { self.changed[partition][at] };
            let stored = &from.rows[id];
            let (row, stamp) = from.versions.visible(stored, view(if removes { self.rounds.0 } else { self.rounds.1 }));
            match row {
                _ if stored.image.is_empty() || self.truncated.is_some_and(|truncated| stamp <= truncated) => {}
                Some(row) if removes => self.remove(row)?,
                Some(_) if self.reshaper.needs_order() => {}
                Some(row) => self.add(row, stamp)?,
                None if removes => {}
                None => {
                    let key = from.schema.primary_key_of(&stored.image, &mut self.key).to_vec();
                    self.bury(&key, stamp, from.horizon_of(id));
                }
            }
        }
        Ok((end < count).then_some(end))
    }

    fn add(&mut self, row: RowRef, stamp: Stamp) -> Result<(), Misfit> {
        self.reshaper.convert(row.image, &mut self.image).map_err(Misfit::Value)?;
        let (to, image) = (self.to, &self.image[..]);
        for &index in self.unproven.iter().filter(|&&index| !to.index_key(index).has_null(to.layout(), image)) {
            let key = to.schema.index_key_of(index, image, &mut self.key);
            let mut is_taken = false;
            for partition in 0..to.partitions() {
                to.latch(partition).indexes[index].scan((key, 0), Some((key, RowId::MAX)), false, |_, _| {
                    is_taken = true;
                    false
                });
            }
            if is_taken {
                return Err(Misfit::Duplicate(Some(index), image.into()));
            }
        }
        let key = Key::new(to.schema.primary_key_of(image, &mut self.key));
        let mut fragment = to.latch(to.partition_of(key));
        if !self.keeps_primary_key && fragment.find(key).is_some() {
            return Err(Misfit::Duplicate(None, image.into()));
        }
        fragment.load(key, RowRef { image, ..row }, stamp);
        to.raise_auto_increment(to.schema.auto_increment_of(image));
        Ok(())
    }

    fn remove(&mut self, row: RowRef) -> Result<(), Misfit> {
        self.reshaper.convert(row.image, &mut self.image).map_err(Misfit::Value)?;
        let key = Key::new(self.to.schema.primary_key_of(&self.image, &mut self.key));
        self.to.latch(self.to.partition_of(key)).unload(key);
        Ok(())
    }

    fn bury(&mut self, key: &[u8], stamp: Stamp, horizon: Time) {
        if self.keeps_primary_key {
            let key = Key::new(key);
            self.to.latch(self.to.partition_of(key)).bury(key, stamp, horizon);
        } else {
            self.forgotten.dropped = self.forgotten.dropped.max(stamp.time);
        }
    }

    fn copy_tombstones(&mut self, partition: usize, start: usize) -> Option<usize> {
        let from = self.from.latch(partition);
        let horizon = self.truncated.map_or(0, |stamp| stamp.time.saturating_sub(1));
        let next = from.tombstones.visit(start as u64, ROWS_PER_STEP, |key, stamp| self.bury(key, stamp, horizon));
        if next.is_none() {
            self.to.remember(from.tombstones.forgotten);
        }
        next.map(|next| next as usize)
    }

    fn find_changed(&mut self, partition: usize, slot: usize, done: usize) -> Option<(Task, usize)> {
        let (mut place, views) = ((slot, done), [self.rounds.0, self.rounds.1].map(view));
        let has_more = self.from.latch(partition).versions.visit_changes(&mut place, views, |undo| {
            if self.is_changed.insert((partition, undo.row)) {
                self.changed[partition].push(undo.row);
            }
        });
        has_more.then_some((Task::FindChanged(place.1), place.0))
    }
}

fn view(lsn: Option<Lsn>) -> View<'static> {
    View { lsn: lsn.unwrap_or(0), own: None }
}
