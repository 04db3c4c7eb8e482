//! Commits a backup's schema and rows to an empty engine, as ordinary changes that a binlog can show.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use super::Backup;
use crate::error::{Code, Error, Result};
use crate::recovery::image::{ImageHead, Part, Rows, Tombstones};
use crate::runtime::{Cores, about};
use crate::schema::{DatabaseDef, Ddl, TableDef, TableId, TableKind};
use crate::stamp::ADOPTED;
use crate::store::{Batches, Growth, Images, Judge, Operation, Source, Table};
use crate::txn::{DdlText, Engine, Issuer, Sealed, system};

/// About the size of each transaction.
const COMMIT_BYTES: usize = 4 << 20;

/// Writes definitions as the statements that the binlog shows for them.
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

/// `progress` is told of each number of rows that has been read.
pub async fn load(
    backup: &Backup,
    engine: &Arc<Engine>,
    cores: &Cores,
    describe: Describe,
    mut progress: impl FnMut(u64),
) -> io::Result<()> {
    let (mut parts, mut tables, mut pending) = (backup.parts()?, BTreeMap::new(), Pending::default());
    while let Some(part) = parts.next().map_err(about(&backup.image))? {
        match part {
            Part::Head(head) => tables = create_schema(engine, head, &describe).await.map_err(io::Error::other)?,
            Part::Rows { table, rows } => {
                let Some(table) = tables.get(&table) else { continue };
                let count = pending.add(table, &rows).map_err(about(&backup.image))?;
                match table.kind() {
                    TableKind::User => progress(count),
                    // The rules say how the rows that follow are logged.
                    _ => pending.commit(engine, cores).await.map_err(io::Error::other)?,
                }
            }
            Part::Tombstones(tombstones) => {
                let Some(table) = tables.get(&tombstones.table) else { continue };
                pending.bury(table, tombstones);
            }
            Part::End => pending.commit(engine, cores).await.map_err(io::Error::other)?,
        }
        if pending.bytes >= COMMIT_BYTES {
            pending.commit(engine, cores).await.map_err(io::Error::other)?;
        }
    }
    Ok(())
}

/// Returns the new tables by their ids in the image.
async fn create_schema(
    engine: &Arc<Engine>,
    head: ImageHead,
    describe: &Describe,
) -> Result<BTreeMap<TableId, Arc<Table>>> {
    engine.observe_time(head.clock.min(crate::stamp::MAX_TIME));
    let issuer = Issuer { origin: ADOPTED, stamp: None };
    let commit = async |ddl, text| engine.begin_applying().commit_schema_change(&ddl, text, issuer, Vec::new()).await;
    for def in head.databases {
        let text = DdlText::new((describe.database)(&def), Some(def.name.clone()));
        commit(Ddl::CreateDatabase { def, if_not_exists: false }, text).await?;
    }
    // The other system tables describe the source's binlog and its sources, so they stay behind.
    let mut tables =
        BTreeMap::from([system::RULES, system::CONFLICTS].map(|id| (id, engine.catalog().system_table(id))));
    for table in head.tables {
        let name = table.def.name.clone();
        let text = DdlText::new((describe.table)(&table.def), Some(name.database.clone()));
        commit(Ddl::CreateTable { def: table.def, if_not_exists: false }, text).await?;
        tables.insert(table.id, engine.catalog().table(&name)?.clone());
    }
    Ok(tables)
}

impl Pending {
    /// Returns the number of rows.
    fn add(&mut self, table: &Arc<Table>, rows: &Rows) -> io::Result<u64> {
        let batches = self.tables.entry(table.schema.id).or_insert_with(|| Batches::new(table));
        let (mut count, source) = (0, Source { buffer: rows.bytes.clone(), origin: ADOPTED, ..Source::default() });
        for (_, _, stamp, range) in rows.iter() {
            let image = &rows.bytes[range.clone()];
            if table.layout().measure(image) != Some(image.len()) {
                return Err(io::Error::other(format!("a row does not fit the columns of '{}'", table.def().name)));
            }
            let key = table.schema.primary_key_of(image, &mut self.key);
            batches.push(Operation::Write, key, &source, Images { before: 0..0, after: range }, stamp);
            count += 1;
        }
        self.bytes += rows.bytes.len();
        Ok(count)
    }

    fn bury(&mut self, table: &Table, mut tombstones: Tombstones) {
        tombstones.table = table.schema.id;
        tombstones.load(table);
        let record = tombstones.record();
        self.bytes += record.len();
        self.tombstones.push(Sealed::unlogged(record.into()));
    }

    /// Each partition is written on its own core. Unique keys need no check, as the image is one snapshot.
    async fn commit(&mut self, engine: &Arc<Engine>, cores: &Cores) -> Result<()> {
        let (mut txn, mut work, mut tables) = (engine.begin_applying(), Vec::new(), Vec::new());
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
        if !sealed.is_empty() {
            let lsn = txn.commit_sealed(&sealed, None).await?;
            engine.make_durable(lsn).await;
        }
        Ok(())
    }
}
