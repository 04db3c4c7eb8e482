//! Commits a backup's schema and rows to an empty engine, as ordinary changes that a binlog can show.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use super::Backup;
use crate::error::{Code, Error, Result};
use crate::recovery::image::{ImageHead, Part, Rows};
use crate::runtime::{Cores, about};
use crate::schema::{DatabaseDef, Ddl, TableDef, TableId};
use crate::store::{Batch, Growth, Key, Operation, Table};
use crate::suma::RESTORED;
use crate::txn::{DdlText, Engine};

/// About the size of each transaction.
const COMMIT_BYTES: usize = 4 << 20;

/// Writes definitions as the statements that the binlog shows for them.
pub struct Describe {
    pub database: fn(&DatabaseDef) -> String,
    pub table: fn(&TableDef) -> String,
}

/// Rows that are not committed yet: for each table, a batch for each partition.
#[derive(Default)]
struct Pending {
    tables: BTreeMap<TableId, (Arc<Table>, Vec<Batch>)>,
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
            // The system tables describe the source's binlog and its sources, so they stay behind.
            Part::Rows { table, rows } => {
                if let Some(table) = tables.get(&table) {
                    progress(pending.add(table, &rows).map_err(about(&backup.image))?);
                }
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
    let commit = async |ddl, text| engine.begin_applying().commit_schema_change(ddl, text, RESTORED, Vec::new()).await;
    for def in head.databases {
        let text = DdlText { sql: (describe.database)(&def), database: Some(def.name.clone()) };
        commit(Ddl::CreateDatabase { def, if_not_exists: false }, text).await?;
    }
    let mut tables = BTreeMap::new();
    for table in head.tables {
        let name = table.def.name.clone();
        let text = DdlText { sql: (describe.table)(&table.def), database: Some(name.database.clone()) };
        commit(Ddl::CreateTable { def: table.def, if_not_exists: false }, text).await?;
        tables.insert(table.id, engine.catalog().table(&name)?.clone());
    }
    Ok(tables)
}

impl Pending {
    /// Returns the number of rows.
    fn add(&mut self, table: &Arc<Table>, rows: &Rows) -> io::Result<u64> {
        let new = || (table.clone(), (0..table.partitions()).map(|_| Batch::default()).collect());
        let (_, batches) = self.tables.entry(table.schema.id).or_insert_with(new);
        let mut count = 0;
        for (_, _, range) in rows.iter() {
            let image = &rows.bytes[range.clone()];
            if table.layout().measure(image) != Some(image.len()) {
                return Err(io::Error::other(format!("a row does not fit the columns of '{}'", table.def().name)));
            }
            let key = Key::new(table.schema.primary_key_of(image, &mut self.key));
            batches[table.partition_of(key)].push(Operation::Write, key, &rows.bytes, range, RESTORED);
            count += 1;
        }
        self.bytes += rows.bytes.len();
        Ok(count)
    }

    /// Each partition is written on its own core. Unique keys need no check, as the image is one snapshot.
    async fn commit(&mut self, engine: &Arc<Engine>, cores: &Cores) -> Result<()> {
        let (mut txn, mut work, mut tables) = (engine.begin_applying(), Vec::new(), Vec::new());
        for (table, batches) in std::mem::take(self).tables.into_values() {
            tables.push(table.clone());
            for (partition, batch) in batches.into_iter().enumerate().filter(|(_, batch)| !batch.is_empty()) {
                work.push((txn.share(&table, partition).await?, batch));
            }
        }
        let mut jobs = Vec::new();
        for (share, batch) in work {
            jobs.push(cores.spawn(share.partition(), move || async move {
                share.apply(&batch).await?;
                Ok(share.seal().await)
            }));
        }
        // All are awaited, even if one fails: none may outlast the transaction.
        let mut outcomes = Vec::new();
        for job in jobs {
            outcomes.push(job.await.unwrap_or_else(|_| Err(Error::new(Code::SHUTTING_DOWN, "A core has stopped"))));
        }
        let sealed: Vec<_> = outcomes.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        tables.iter().try_for_each(|table| table.check_memory(Growth::Passing))?;
        if !sealed.is_empty() {
            let lsn = txn.commit_sealed(&sealed, None).await?;
            engine.make_durable(lsn).await;
        }
        Ok(())
    }
}
