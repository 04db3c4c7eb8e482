//! A table: its schema and its fragments. DDL never changes one; it makes another.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use crossbeam::utils::CachePadded;
use parking_lot::{Mutex, MutexGuard};

use super::{Batch, Blocker, Findings, Forgotten, Fragment, Growth, Judge, Memory, TxnState, WriterId};
use crate::error::{Code, Error, Result};
use crate::schema::{KeyLayout, LogFormat, RowLayout, TableDef, TableKind, TableSchema};
use crate::stamp::Stamp;

/// A primary key with its hash.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub bytes: &'a [u8],
    pub hash: u64,
}

impl<'a> Key<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        // Nothing on disk depends on the hash, so each run seeds it anew and no fixed set of keys collides.
        static SEED: LazyLock<u64> = LazyLock::new(crate::runtime::random);
        Self { bytes, hash: xxhash_rust::xxh3::xxh3_64_with_seed(bytes, *SEED) }
    }
}

/// Keeps DDL and the transactions that write a table apart.
#[derive(Default)]
pub struct Gate {
    pub writers: Vec<Arc<TxnState>>,
    /// The DDL statement that new writers wait for.
    pub closed_by: Option<Arc<TxnState>>,
    /// The table was dropped or replaced.
    pub retired: bool,
    pub locks: Vec<TableLock>,
}

/// From LOCK TABLES. Only its session may write.
pub struct TableLock {
    pub holder: Arc<TxnState>,
    pub session: u32,
    /// Whether it excludes other sessions' locks too.
    pub is_exclusive: bool,
}

impl Gate {
    /// A table lock that `session` must wait for before it writes or runs DDL.
    #[inline]
    pub fn foreign_lock(&self, session: u32) -> Option<Blocker> {
        self.locks.iter().find(|lock| lock.session != session).map(|lock| lock.holder.blocker())
    }
}

pub struct Table {
    pub schema: Arc<TableSchema>,
    /// A table that only got new names or defaults shares them with the one before.
    fragments: Arc<[CachePadded<Mutex<Fragment>>]>,
    memory: Arc<Memory>,
    pub gate: CachePadded<Mutex<Gate>>,
    /// Held from a client's write until its unique keys are checked, which takes every partition.
    pub unique_latch: Mutex<()>,
    /// How many rows went into its exceptions table since it was set up.
    pub exceptions: AtomicU32,
    /// The highest AUTO_INCREMENT value that was handed out or stored.
    last_auto_increment: AtomicU64,
    /// From its format, which takes a latch to read.
    logs_partial_images: AtomicBool,
}

impl Table {
    pub fn new(schema: TableSchema, partitions: usize, memory: &Arc<Memory>) -> Arc<Self> {
        let schema = Arc::new(schema);
        let fragments = (0..partitions).map(|_| Mutex::new(Fragment::new(schema.clone(), memory)).into()).collect();
        Self::of(schema, fragments, memory)
    }

    /// The same rows and indexes under a definition that lays them out alike.
    pub fn with_schema(&self, schema: TableSchema) -> Arc<Self> {
        Self::of(Arc::new(schema), self.fragments.clone(), &self.memory)
    }

    fn of(schema: Arc<TableSchema>, fragments: Arc<[CachePadded<Mutex<Fragment>>]>, memory: &Arc<Memory>) -> Arc<Self> {
        Arc::new(Self {
            fragments,
            memory: memory.clone(),
            gate: CachePadded::default(),
            logs_partial_images: false.into(),
            unique_latch: Mutex::new(()),
            exceptions: 0.into(),
            last_auto_increment: schema.def.first_auto_increment.saturating_sub(1).into(),
            schema,
        })
    }

    pub fn def(&self) -> &TableDef {
        &self.schema.def
    }

    pub fn kind(&self) -> TableKind {
        self.schema.kind
    }

    pub fn layout(&self) -> &RowLayout {
        &self.schema.layout
    }

    pub fn primary_key(&self) -> &KeyLayout {
        &self.schema.primary_key
    }

    pub fn index_key(&self, index: usize) -> &KeyLayout {
        &self.schema.index_keys[index]
    }

    pub fn partitions(&self) -> usize {
        self.fragments.len()
    }

    #[inline]
    pub fn partition_of(&self, key: Key) -> usize {
        ((u128::from(key.hash) * self.fragments.len() as u128) >> 64) as usize
    }

    #[inline]
    pub fn latch(&self, partition: usize) -> MutexGuard<'_, Fragment> {
        self.fragments[partition].lock()
    }

    /// Applies the changes in `range` under one latch, moving its start past each, until one meets a locked row.
    pub fn apply(
        &self,
        partition: usize,
        writer: WriterId,
        work: (&Batch, &Judge),
        range: &mut Range<usize>,
        findings: &mut Findings,
    ) -> Result<(), Blocker> {
        let applied = self.latch(partition).apply(writer, work, range, findings);
        self.raise_auto_increment(findings.auto_increment);
        applied
    }

    pub fn format(&self) -> LogFormat {
        self.latch(0).format
    }

    #[inline]
    pub(super) fn logs_partial_images(&self) -> bool {
        self.logs_partial_images.load(Relaxed)
    }

    pub fn set_format(&self, format: LogFormat) {
        self.logs_partial_images.store(format.updated_only, Relaxed);
        self.fragments.iter().for_each(|fragment| fragment.lock().format = format);
    }

    /// Of any row. For a table without writers.
    pub fn latest_stamp(&self) -> Stamp {
        let latest = |fragment: &Fragment| {
            (0..fragment.rows.slots()).map(|id| fragment.versions.stamp(&fragment.rows[id])).max()
        };
        self.fragments.iter().filter_map(|fragment| latest(&fragment.lock())).max().unwrap_or_default()
    }

    /// Raises what stands in for missing tombstones.
    pub fn remember(&self, more: Forgotten) {
        for fragment in self.fragments.iter() {
            let known = &mut fragment.lock().tombstones.forgotten;
            *known = known.with(more);
        }
    }

    /// Error 1114 if the data has outgrown its limit. System tables are never full.
    #[inline]
    pub fn check_memory(&self, growth: Growth) -> Result<()> {
        if self.memory.allows(growth) || self.kind() != TableKind::User {
            return Ok(());
        }
        let (name, limit) = (&self.def().name.table, self.memory.limit());
        let message = format!("The table '{name}' is full: the data has reached --data-memory ({limit} bytes)");
        Err(Error::new(Code::TABLE_FULL, message))
    }

    /// The first of `count` values that nobody else gets. At the end of the range the last value repeats.
    pub fn reserve_auto_increment(&self, count: u64) -> u64 {
        self.last_auto_increment.update(Relaxed, Relaxed, |last| last.saturating_add(count)).saturating_add(1)
    }

    pub fn peek_auto_increment(&self) -> u64 {
        self.last_auto_increment.load(Relaxed).saturating_add(1)
    }

    #[inline]
    pub fn raise_auto_increment(&self, used: u64) {
        if used > self.last_auto_increment.load(Relaxed) {
            self.last_auto_increment.fetch_max(used, Relaxed);
        }
    }

    /// The memory of the rows, and of the indexes.
    pub fn bytes_estimate(&self) -> (u64, u64) {
        let sizes = self.fragments.iter().map(|fragment| fragment.lock().bytes());
        sizes.fold((0, 0), |(rows, indexes), more| (rows + more.0 as u64, indexes + more.1 as u64))
    }

    /// Counts uncommitted and recently deleted rows too.
    pub fn row_count_estimate(&self) -> usize {
        self.fragments.iter().map(|fragment| fragment.lock().rows.count()).sum()
    }
}

impl Drop for Table {
    /// Freeing a large table would stall the core that happens to let go of it last.
    fn drop(&mut self) {
        const LARGE_ROWS: usize = 50_000;
        if Arc::strong_count(&self.fragments) == 1 && self.row_count_estimate() >= LARGE_ROWS {
            self.fragments.iter().for_each(|fragment| fragment.lock().stop_counting_memory());
            crate::runtime::drop_off_core(std::mem::take(&mut self.fragments));
        }
    }
}
