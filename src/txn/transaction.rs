//! A transaction: its writes, their locks, and taking them back. Committing is in `commit`.
//!
//! Locks go when a commit has its place in redo, before it is durable. That lets commits to one hot row
//! share a sync. It is safe because whoever builds on such a commit either commits later in the log, or
//! waits in `settle` before it tells its client anything.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::MutexGuard;
use smallvec::SmallVec;

use super::Engine;
use super::locks::{self, Patience, QueuePlace};
use super::redo::format;
use crate::error::{Code, Error, Result};
use crate::schema::KeyLayout;
use crate::stamp::{Marks, Provenance, Time};
use crate::store::{
    Blocker, Commit, Edit, Fragment, Growth, Key, Lsn, RowId, RowRef, Table, TableKind, TxnState, UniqueCheck, WriterId,
};

/// Of rows written by one client transaction. Its changes must fit one binlog file, before-images included.
const MAX_WRITTEN_BYTES: usize = 1 << 30;

#[derive(Clone, Copy, Debug)]
pub struct TxnOptions {
    pub log_bin: bool,
    pub lock_wait: Duration,
    /// The connection whose table locks let it pass. 0 for none.
    pub session: u32,
    /// The mode from which on its commit is refused. The server's own work has none.
    pub refused_from: Option<super::ReadOnly>,
}

impl Default for TxnOptions {
    fn default() -> Self {
        Self { log_bin: true, lock_wait: Duration::from_secs(50), session: 0, refused_from: None }
    }
}

/// The transaction's part in one fragment.
pub(super) struct Part {
    /// In `tables`.
    pub table: usize,
    pub partition: usize,
    pub writer: WriterId,
}

/// Dropping a transaction that has not committed rolls it back.
pub struct Transaction {
    pub(super) engine: Arc<Engine>,
    pub(super) state: Arc<TxnState>,
    pub(super) options: TxnOptions,
    /// The tables whose gates it has passed.
    pub(super) tables: SmallVec<[Arc<Table>; 2]>,
    pub(super) parts: SmallVec<[Part; 4]>,
    /// For each undo record made here, in order, its part.
    steps: SmallVec<[u32; 8]>,
    pub(super) written_bytes: usize,
    /// The latest commit that it has seen.
    pub(super) seen: Lsn,
    /// What its commit raises the horizon to.
    pub(super) horizon: Time,
    /// Whether each row that it locks is logged as a tracked read.
    tracks_reads: bool,
    /// What the leader gave it, if it is repeated here.
    pub(super) given: Option<Commit>,
    /// A redo record that goes with its changes.
    pub(super) receipt: Option<Bytes>,
}

/// The default is the start of a transaction.
#[derive(Clone, Copy, Debug, Default)]
pub struct Savepoint {
    steps: usize,
    written_bytes: usize,
}

/// Why one attempt at a write did not go through.
enum Obstacle {
    /// A locked row. The transaction is now in the queue for this partition and hash.
    Row(Blocker, usize, u64),
    Other(Blocker),
    Failed(Error),
}

impl From<Error> for Obstacle {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// The right to change a key's row, for as long as the latch is held.
struct Claim<'t> {
    fragment: MutexGuard<'t, Fragment>,
    part: usize,
    writer: WriterId,
    row: Option<RowId>,
}

#[derive(Default)]
struct Scratch {
    key: Vec<u8>,
    image: Vec<u8>,
}

thread_local! {
    static SCRATCH: std::cell::RefCell<Scratch> = Default::default();
}

pub fn duplicate_entry(table: &Table, index: Option<usize>, image: &[u8]) -> Error {
    let (key, name): (&KeyLayout, &str) = match index {
        None => (table.primary_key(), "PRIMARY"),
        Some(index) => (table.index_key(index), &table.def().indexes[index].name),
    };
    let (entry, table) = (key.describe(table.layout(), image), &table.def().name.table);
    Error::new(Code::DUPLICATE_ENTRY, format!("Duplicate entry '{entry:.64}' for key '{table}.{name}'"))
}

/// Looks in every partition for another row with the unique values of `image`, in the indexes of `mask`.
/// Returns the index that has one, if any, and the latest commit that the answer rests on.
pub(super) fn find_duplicate(
    me: &Arc<TxnState>,
    table: &Table,
    (home, row): (usize, RowId),
    image: &[u8],
    mask: u64,
    key: &mut Vec<u8>,
) -> Result<(Option<usize>, Lsn), Blocker> {
    let mut seen = 0;
    for index in (0..table.def().indexes.len()).filter(|index| (mask & table.schema.unique_mask) >> index & 1 != 0) {
        if table.index_key(index).has_null(table.layout(), image) {
            continue;
        }
        let key = table.schema.index_key_of(index, image, key);
        for partition in 0..table.partitions() {
            match table.latch(partition).check_unique(me, index, key, (partition == home).then_some(row)) {
                UniqueCheck::Free(lsn) => seen = lsn.max(seen),
                UniqueCheck::Taken(lsn) => return Ok((Some(index), lsn.max(seen))),
                UniqueCheck::Undecided(blocker) => return Err(blocker),
            }
        }
    }
    Ok((None, seen))
}

impl Engine {
    pub fn begin(self: &Arc<Self>, options: TxnOptions) -> Transaction {
        Transaction::new(self, TxnState::new(false), options)
    }

    /// An applier's transaction waits for locks without limit and wins deadlocks, so it never has to retry.
    pub fn begin_applying(self: &Arc<Self>) -> Transaction {
        Transaction::new(self, TxnState::new(true), TxnOptions { lock_wait: Duration::MAX, ..TxnOptions::default() })
    }
}

impl Transaction {
    fn new(engine: &Arc<Engine>, state: Arc<TxnState>, options: TxnOptions) -> Self {
        let (tables, parts, steps) = Default::default();
        Self {
            engine: engine.clone(),
            state,
            options,
            tables,
            parts,
            steps,
            written_bytes: 0,
            seen: 0,
            horizon: 0,
            tracks_reads: false,
            given: None,
            receipt: None,
        }
    }

    pub(super) fn state(&self) -> &Arc<TxnState> {
        &self.state
    }

    /// Keeps its changes out of the binlog.
    pub fn unlogged(mut self) -> Self {
        self.options.log_bin = false;
        self
    }

    pub fn lock_wait(&self) -> Duration {
        self.options.lock_wait
    }

    pub fn set_lock_wait(&mut self, lock_wait: Duration) {
        self.options.lock_wait = lock_wait;
    }

    /// The epoch of its commit, once it has one.
    pub fn epoch(&self) -> crate::epoch::Epoch {
        self.state.committed().epoch
    }

    /// Lets the other nodes of the cluster know by this note whether it has committed.
    pub fn attach_receipt(&mut self, note: &[u8]) {
        self.receipt = Some(format::record(format::RECEIPT, note).into());
    }

    pub fn track_reads(&mut self, tracks_reads: bool) {
        self.tracks_reads = tracks_reads;
    }

    /// A function that makes this transaction's lock waits fail, from any core.
    pub fn interrupter(&self) -> impl Fn() + Send + use<> {
        let state = self.state.clone();
        move || locks::interrupt(&state)
    }

    /// `image` has the row's columns. Where the table needs a hidden key, it gets a new one.
    pub async fn insert(&mut self, table: &Arc<Table>, image: &[u8]) -> Result<()> {
        let keyed = table.layout().has_hidden_key().then(|| [image, &self.engine.new_stamp().encode()].concat());
        self.insert_stored(table, keyed.as_deref().unwrap_or(image)).await
    }

    /// `image` has its hidden key, if the table needs one.
    #[inline]
    pub fn insert_stored(&mut self, table: &Arc<Table>, image: &[u8]) -> impl Future<Output = Result<()>> {
        self.persist(table, move |txn, scratch| txn.try_insert(table, image, &mut scratch.key))
    }

    /// Waits for the row's lock, shows `edit` its newest version, and does what that returns: for an
    /// update, `edit` leaves the new image in the vector. Returns whether the row exists.
    ///
    /// `edit` runs under a latch, and again after any wait. Neither image has the hidden key.
    pub async fn modify(
        &mut self,
        table: &Arc<Table>,
        key: &[u8],
        mut edit: impl FnMut(RowRef, &mut Vec<u8>) -> Result<Edit>,
    ) -> Result<bool> {
        self.persist(table, |txn, scratch| txn.try_modify(table, Key::new(key), &mut edit, scratch)).await
    }

    /// Repeats an attempt, which is undone whenever it fails, until nobody is in its way.
    #[inline]
    async fn persist<T>(
        &mut self,
        table: &Arc<Table>,
        mut attempt: impl FnMut(&mut Self, &mut Scratch) -> Result<T, Obstacle>,
    ) -> Result<T> {
        let (savepoint, mut patience) = (self.savepoint(), Patience::new(self.options.lock_wait));
        let mut place: Option<QueuePlace> = None;
        loop {
            let obstacle = {
                let _unique = (table.schema.unique_mask != 0).then(|| table.unique_latch.lock());
                let collisions = self.state.collisions();
                let obstacle = match SCRATCH.with_borrow_mut(|scratch| attempt(self, scratch)) {
                    Ok(done) => return Ok(done),
                    Err(obstacle) => obstacle,
                };
                // Wake others only if one can have met the attempt's locks. Two deadlocked transactions
                // would otherwise wake each other for ever, and never both be seen waiting.
                if self.undo_to(&savepoint) && self.state.collisions() != collisions {
                    self.state.release();
                }
                obstacle
            };
            let blocker = match obstacle {
                Obstacle::Failed(error) => return Err(error),
                Obstacle::Row(blocker, partition, hash) => {
                    if place.as_ref().is_none_or(|place| place.hash != hash) {
                        place = Some(QueuePlace { table: table.clone(), partition, hash, state: self.state.clone() });
                    }
                    blocker
                }
                Obstacle::Other(blocker) => {
                    // The holder may want this row next, and a place in its queue would make that a deadlock.
                    place = None;
                    blocker
                }
            };
            Box::pin(self.engine.wait(&self.state, blocker, &mut patience)).await?;
        }
    }

    /// The position in `parts` of this fragment's, joining it if need be.
    #[inline]
    fn try_join(&mut self, table: &Arc<Table>, partition: usize) -> Result<usize, Obstacle> {
        let entered = match self.tables.iter().position(|entered| Arc::ptr_eq(entered, table)) {
            Some(entered) => entered,
            None => self.pass_gate(table)?,
        };
        let joined = self.parts.iter().position(|part| part.table == entered && part.partition == partition);
        Ok(joined.unwrap_or_else(|| {
            self.parts.push(Part { table: entered, partition, writer: table.latch(partition).join(&self.state) });
            self.parts.len() - 1
        }))
    }

    pub(super) async fn join(&mut self, table: &Arc<Table>, partition: usize) -> Result<usize> {
        self.persist(table, |txn, _| txn.try_join(table, partition)).await
    }

    fn pass_gate(&mut self, table: &Arc<Table>) -> Result<usize, Obstacle> {
        let mut gate = table.gate.lock();
        if gate.retired {
            return Err(super::table_changed().into());
        }
        if let Some(blocker) =
            gate.closed_by.as_ref().map(TxnState::blocker).or_else(|| gate.foreign_lock(self.options.session))
        {
            return Err(Obstacle::Other(blocker));
        }
        gate.writers.push(self.state.clone());
        self.tables.push(table.clone());
        Ok(self.tables.len() - 1)
    }

    #[inline]
    fn claim<'t>(&mut self, table: &'t Arc<Table>, key: Key) -> Result<Claim<'t>, Obstacle> {
        let partition = table.partition_of(key);
        let part = self.try_join(table, partition)?;
        let writer = self.parts[part].writer;
        let mut fragment = table.latch(partition);
        let row = fragment.find(key);
        let seen = fragment.claim(writer, key, row).map_err(|blocker| Obstacle::Row(blocker, partition, key.hash))?;
        self.seen = seen.max(self.seen);
        Ok(Claim { fragment, part, writer, row })
    }

    /// An unlogged change keeps its row's stamp, so that it never makes a logged one lose.
    #[inline]
    fn provenance(&self, fragment: &Fragment, key: Key, row: Option<RowId>) -> Provenance {
        if self.options.log_bin {
            Provenance::LOCAL
        } else {
            Provenance { stamp: fragment.stamp_of(key, row), ..Provenance::LOCAL }
        }
    }

    fn try_insert(&mut self, table: &Arc<Table>, image: &[u8], scratch: &mut Vec<u8>) -> Result<(), Obstacle> {
        let key = Key::new(table.schema.primary_key_of(image, scratch));
        let Claim { mut fragment, part, writer, row } = self.claim(table, key)?;
        if row.is_some_and(|row| fragment.newest(row).is_some()) {
            return Err(duplicate_entry(table, None, image).into());
        }
        let by = self.provenance(&fragment, key, row);
        let (row, rekeyed) = fragment.put(writer, key, row, image, by);
        drop(fragment);
        self.after_put(table, part, row, image, rekeyed, scratch)?;
        Ok(table.check_memory(Growth::NewRows)?)
    }

    fn try_modify(
        &mut self,
        table: &Arc<Table>,
        key: Key,
        edit: &mut impl FnMut(RowRef, &mut Vec<u8>) -> Result<Edit>,
        Scratch { key: new_key, image }: &mut Scratch,
    ) -> Result<bool, Obstacle> {
        let Claim { mut fragment, part, writer, row } = self.claim(table, key)?;
        let Some((row, before)) = row.and_then(|row| Some((row, fragment.newest(row)?))) else { return Ok(false) };

        image.clear();
        let (columns, hidden_key) = table.layout().split_hidden_key(before.image);
        let (edit, before_bytes) = (edit(RowRef { image: columns, ..before }, image)?, before.image.len());
        image.extend_from_slice(hidden_key);
        let mut by = self.provenance(&fragment, key, Some(row));
        match edit {
            Edit::Skip => {}
            Edit::Lock
                if self.tracks_reads && table.kind() == TableKind::User && !fragment.has_written(writer, row) =>
            {
                before.image.clone_into(image);
                // Where the latest write wins, a read must not beat a write that it did not see.
                if fragment.format.latest_wins {
                    by.stamp = fragment.stamp_of(key, Some(row));
                }
                fragment.put(writer, key, Some(row), image, by.marked(Marks::READ));
                self.count_write(part, 2 * before_bytes)?;
            }
            Edit::Lock => self.steps.extend(fragment.lock(writer, row).then_some(part as u32)),
            Edit::Update if table.schema.primary_key_of(image, new_key) == key.bytes => {
                let (_, rekeyed) = fragment.put(writer, key, Some(row), image, by);
                drop(fragment);
                self.written_bytes += before_bytes;
                self.after_put(table, part, row, image, rekeyed, new_key)?;
                table.check_memory(if image.len() > before_bytes { Growth::NewRows } else { Growth::Passing })?;
            }
            Edit::Update | Edit::Delete => {
                fragment.delete(writer, row, by);
                drop(fragment);
                self.count_write(part, before_bytes)?;
                if edit == Edit::Update {
                    self.try_insert(table, image, new_key)?;
                }
            }
        }
        Ok(true)
    }

    fn count_write(&mut self, part: usize, image_bytes: usize) -> Result<()> {
        const ENTRY_OVERHEAD_BYTES: usize = 8;
        self.steps.push(part as u32);
        self.written_bytes += image_bytes + ENTRY_OVERHEAD_BYTES;
        if self.written_bytes > MAX_WRITTEN_BYTES {
            let message = "The transaction changes more than 1 GiB of rows; commit it in smaller parts";
            return Err(Error::new(Code::TRANSACTION_TOO_LARGE, message));
        }
        Ok(())
    }

    fn after_put(
        &mut self,
        table: &Table,
        part: usize,
        row: RowId,
        image: &[u8],
        rekeyed: u64,
        scratch: &mut Vec<u8>,
    ) -> Result<(), Obstacle> {
        self.count_write(part, image.len())?;
        if rekeyed & table.schema.unique_mask != 0 {
            let at = (self.parts[part].partition, row);
            let (duplicate, seen) =
                find_duplicate(&self.state, table, at, image, rekeyed, scratch).map_err(Obstacle::Other)?;
            self.seen = seen.max(self.seen);
            if duplicate.is_some() {
                return Err(duplicate_entry(table, duplicate, image).into());
            }
        }
        table.raise_auto_increment(table.schema.auto_increment_of(image));
        Ok(())
    }

    pub fn savepoint(&self) -> Savepoint {
        Savepoint { steps: self.steps.len(), written_bytes: self.written_bytes }
    }

    /// Undoes what was done since the savepoint, and gives up the locks taken since.
    pub fn rollback_to(&mut self, savepoint: &Savepoint) {
        if self.undo_to(savepoint) {
            self.state.release();
        }
    }

    /// Returns whether there was anything to undo.
    fn undo_to(&mut self, savepoint: &Savepoint) -> bool {
        let had_steps = self.steps.len() > savepoint.steps;
        for part in self.steps.drain(savepoint.steps..).rev() {
            let part = &self.parts[part as usize];
            self.tables[part.table].latch(part.partition).undo_last(part.writer);
        }
        self.written_bytes = savepoint.written_bytes;
        had_steps
    }

    /// Waits until every commit that this transaction has seen is durable.
    pub async fn settle(&mut self) {
        if self.seen > self.engine.redo.durable() {
            Box::pin(self.engine.make_durable(self.seen)).await;
        }
    }

    /// Whether it has joined a table of this kind.
    pub(super) fn touches(&self, kind: TableKind) -> bool {
        self.tables.iter().any(|table| table.kind() == kind)
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        const UNDOS_PER_LATCH: usize = 256;
        for part in &self.parts {
            let table = &self.tables[part.table];
            let undo_some = || {
                let mut fragment = table.latch(part.partition);
                (0..UNDOS_PER_LATCH).all(|_| fragment.undo_last(part.writer))
            };
            while !self.state.is_committed() && undo_some() {}
            self.engine.finish(table, part.partition, part.writer);
        }
        for table in &self.tables {
            let writers = &mut table.gate.lock().writers;
            writers.swap_remove(writers.iter().position(|state| Arc::ptr_eq(state, &self.state)).expect("it entered"));
        }
        self.state.release();
    }
}
