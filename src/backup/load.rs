//! Commits a schema and its rows to an empty engine, as an applier's changes that keep their stamps.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::Backup;
use crate::error::{Code, Error, Result};
use crate::recovery::image::{ImageHead, Part, Tombstones};
use crate::runtime::{Cores, about};
use crate::schema::{DatabaseDef, Ddl, Filters, TableDef, TableId, TableKind};
use crate::stamp::{ADOPTED, Stamp};
use crate::store::{Batches, Growth, Images, Judge, Lsn, Operation, Source, Table};
use crate::txn::{DdlText, Engine, Issuer, Sealed, Transaction, system};

/// About the size of each transaction.
const COMMIT_BYTES: usize = 4 << 20;

/// Writes definitions as the statements that the binlog shows for them.
#[derive(Clone, Copy)]
pub struct Describe {
    pub database: fn(&DatabaseDef) -> String,
    pub table: fn(&TableDef) -> String,
}

/// Rows that are not committed yet.
#[derive(Default)]
struct Pending {
    tables: BTreeMap<TableId, Batches>,
    tombstones: Vec<Sealed>,
    bytes: usize,
    key: Vec<u8>,
}

pub(super) struct Loader<'a> {
    pub engine: &'a Arc<Engine>,
    cores: &'a Cores,
    describe: Describe,
    /// Which tables it takes.
    pub filters: Filters,
    is_logged: bool,
    /// The new tables by their ids in the image.
    tables: BTreeMap<TableId, Arc<Table>>,
    pending: Pending,
    syncing: Option<tokio::sync::oneshot::Receiver<()>>,
}

/// `progress` is told of each number of rows that has been read.
pub async fn load(
    backup: &Backup,
    engine: &Arc<Engine>,
    cores: &Cores,
    describe: Describe,
    mut progress: impl FnMut(u64),
) -> io::Result<()> {
    let (mut parts, mut loader) = (backup.parts()?, Loader::new(engine, cores, describe));
    while let Some(part) = parts.next().map_err(about(&backup.image))? {
        progress(loader.take(part).await.map_err(io::Error::other)?);
    }
    engine.sync().await;
    Ok(())
}

impl<'a> Loader<'a> {
    pub fn new(engine: &'a Arc<Engine>, cores: &'a Cores, describe: Describe) -> Self {
        let (filters, tables, pending) = Default::default();
        Self { engine, cores, describe, filters, is_logged: true, tables, pending, syncing: None }
    }

    pub fn unlogged(self, filters: Filters) -> Self {
        Self { filters, is_logged: false, ..self }
    }

    fn begin(&self) -> Transaction {
        let txn = self.engine.begin_applying();
        if self.is_logged { txn } else { txn.unlogged() }
    }

    pub fn table_count(&self) -> u64 {
        self.tables.values().filter(|table| table.kind() == TableKind::User).count() as u64
    }

    /// Takes an image's next part, and returns the number of users' rows in it.
    pub async fn take(&mut self, part: Part) -> Result<u64> {
        match part {
            Part::Head(head) => self.create_schema(head).await?,
            Part::Rows { table, rows } => {
                let Some(table) = self.tables.get(&table).cloned() else { return Ok(0) };
                let source = Source { buffer: rows.bytes.clone(), ..Source::default() };
                let count = self.add_rows(&table, source, rows.iter().map(|(.., stamp, place)| (stamp, place))).await?;
                if table.kind() == TableKind::User {
                    return Ok(count);
                }
                // The rules say how the rows that follow are logged.
                self.commit().await?;
            }
            Part::Tombstones(tombstones) => {
                let Some(table) = self.tables.get(&tombstones.table) else { return Ok(0) };
                self.pending.bury(table, tombstones);
                self.commit_if_full().await?;
            }
            Part::End => self.commit().await?,
        }
        Ok(0)
    }

    pub async fn create(&self, ddl: Ddl, text: DdlText) -> Result<()> {
        self.begin().commit_schema_change(&ddl, text, Issuer { origin: ADOPTED, ..Issuer::default() }, Vec::new()).await
    }

    async fn create_schema(&mut self, head: ImageHead) -> Result<()> {
        self.engine.observe_time(head.clock.min(crate::stamp::MAX_TIME));
        for def in head.databases.into_iter().filter(|def| self.filters.admits_database(&def.name)) {
            let text = DdlText::new((self.describe.database)(&def), Some(def.name.clone()));
            self.create(Ddl::CreateDatabase { def, if_not_exists: false }, text).await?;
        }
        // The other system tables describe the source's binlog and its sources, so they stay behind.
        self.tables.extend([system::RULES, system::CONFLICTS].map(|id| (id, self.engine.catalog().system_table(id))));
        for table in head.tables {
            let name = table.def.name.clone();
            if self.filters.admits_table(&name) {
                let text = DdlText::new((self.describe.table)(&table.def), Some(name.database.clone()));
                self.create(Ddl::CreateTable { def: table.def, if_not_exists: false }, text).await?;
                self.tables.insert(table.id, self.engine.catalog().table(&name)?.clone());
            }
        }
        Ok(())
    }

    /// Takes each row's stamp and its place in `source`. Returns their number.
    pub async fn add_rows(
        &mut self,
        table: &Arc<Table>,
        source: Source,
        rows: impl Iterator<Item = (Stamp, Range<usize>)>,
    ) -> Result<u64> {
        let Pending { tables, bytes, key, .. } = &mut self.pending;
        let batches = tables.entry(table.schema.id).or_insert_with(|| Batches::new(table));
        let (mut count, source) = (0, Source { origin: ADOPTED, ..source });
        for (stamp, place) in rows {
            let image = &source.buffer[place.clone()];
            if table.layout().measure(image) != Some(image.len()) {
                let message = format!("a row does not fit the columns of '{}'", table.def().name);
                return Err(Error::new(Code::STORAGE, message));
            }
            let key = table.schema.primary_key_of(image, key);
            batches.push(Operation::Write, key, &source, Images { before: 0..0, after: place }, stamp);
            count += 1;
        }
        *bytes += source.buffer.len();
        self.commit_if_full().await.map(|()| count)
    }

    async fn commit_if_full(&mut self) -> Result<()> {
        if self.pending.bytes >= COMMIT_BYTES { self.commit().await } else { Ok(()) }
    }

    pub async fn commit(&mut self) -> Result<()> {
        let txn = self.begin();
        let Some(lsn) = self.pending.commit(self.cores, txn).await? else { return Ok(()) };
        let engine = self.engine.clone();
        // The disk takes one commit while the next is made.
        let syncing = self.cores.spawn(0, move || async move { engine.make_durable(lsn).await });
        if let Some(earlier) = self.syncing.replace(syncing) {
            let _ = earlier.await;
        }
        Ok(())
    }
}

impl Pending {
    fn bury(&mut self, table: &Table, mut tombstones: Tombstones) {
        tombstones.table = table.schema.id;
        tombstones.load(table);
        let record = tombstones.record();
        self.bytes += record.len();
        self.tombstones.push(Sealed::unlogged(record.into()));
    }

    /// Each partition is written on its own core. Unique keys need no check, as the image is one snapshot.
    async fn commit(&mut self, cores: &Cores, mut txn: Transaction) -> Result<Option<Lsn>> {
        let (mut work, mut tables) = (Vec::new(), Vec::new());
        let Pending { tables: rows, tombstones: mut sealed, .. } = std::mem::take(self);
        for mut batches in rows.into_values() {
            let table = batches.table.clone();
            tables.push(table.clone());
            for (partition, batch) in batches.take() {
                work.push((txn.share(&table, partition).await?, batch));
            }
        }
        let mut jobs = Vec::new();
        for (share, batch) in work {
            jobs.push(cores.spawn(share.partition(), move || async move {
                share.apply(&batch, &Judge::default()).await?;
                Ok(share.seal().await)
            }));
        }
        // All are awaited, even if one fails: none may outlast the transaction.
        let mut outcomes = Vec::new();
        for job in jobs {
            outcomes.push(job.await.unwrap_or_else(|_| Err(Error::new(Code::SHUTTING_DOWN, "A core has stopped"))));
        }
        sealed.extend(outcomes.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten());
        tables.iter().try_for_each(|table| table.check_memory(Growth::Passing))?;
        if sealed.is_empty() { Ok(None) } else { txn.commit_sealed(&sealed, None).await.map(Some) }
    }
}
