//! Schema changes.
//!
//! A statement first closes the gates of the tables that it drops or replaces, and waits for their
//! writers. Readers go on with the old tables throughout. It then builds the new catalog aside, commits
//! in an epoch of its own, and installs the catalog once that is durable.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::locks::Patience;
use super::redo::format::Logging;
use super::transaction::duplicate_entry;
use super::{Catalog, Engine, Sealed, Transaction, TxnOptions, system};
use crate::error::{Code, Error, Result};
use crate::runtime;
use crate::schema::{DatabaseDef, Ddl, KeyRange, TableDef, TableId, TableName};
use crate::stamp::{HybridClock, Stamp};
use crate::store::{Access, Forgotten, Growth, Lsn, Scan, Table, TableCopy, TxnState, View};
use crate::suma::LoggedDdl;

/// A DDL statement as its issuer wrote it.
#[derive(Clone, Debug)]
pub struct DdlText {
    pub sql: String,
    pub database: Option<String>,
}

/// Who issued a DDL statement. The default is a client of this server.
#[derive(Clone, Copy, Debug, Default)]
pub struct Issuer {
    pub origin: u32,
    /// Of a TRUNCATE from another cluster.
    pub stamp: Option<Stamp>,
}

/// One step of a DDL statement. Stored in the redo log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SchemaChange {
    CreateDatabase(DatabaseDef),
    DropDatabase(String),
    /// `rows_of` names a table, dropped by the same statement, whose rows the new one takes over.
    CreateTable {
        id: TableId,
        def: TableDef,
        rows_of: Option<TableId>,
    },
    DropTable(TableId),
}

/// A DDL statement in the redo log.
#[derive(Default, Serialize, Deserialize)]
pub struct SchemaRecord {
    pub changes: Vec<SchemaChange>,
    pub logged: Option<LoggedDdl>,
    /// It would have been logged, but the server ran without a binlog.
    pub missed: bool,
    /// Of a TRUNCATE. The new table takes over only rows that are later.
    #[serde(default)]
    pub truncated: Option<Stamp>,
}

impl SchemaRecord {
    pub(super) fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("the record has no map that JSON could refuse")
    }

    pub fn logging(&self) -> Logging {
        match (&self.logged, self.missed) {
            (Some(_), _) => Logging::Logged,
            (None, true) => Logging::Missed,
            (None, false) => Logging::Unlogged,
        }
    }

    pub fn copies_rows(&self) -> bool {
        self.changes.iter().any(|change| matches!(change, SchemaChange::CreateTable { rows_of: Some(_), .. }))
    }

    /// Leaves a TRUNCATE's tombstone in its new table.
    pub fn mark_truncation(&self, new: &Catalog) {
        if let (Some(truncated), Some(SchemaChange::CreateTable { id, .. })) = (self.truncated, self.changes.last()) {
            new.table_by_id(*id).inspect(|table| table.remember(Forgotten { dropped: 0, truncated }));
        }
    }

    /// The pairs of an old table and the new one that takes over its rows.
    pub fn copies<'a>(&self, old: &'a Catalog, new: &'a Catalog) -> impl Iterator<Item = (&'a Table, &'a Table)> {
        self.changes.iter().filter_map(|change| match change {
            SchemaChange::CreateTable { id, rows_of, .. } => {
                Some((&**old.table_by_id((*rows_of)?)?, &**new.table_by_id(*id)?))
            }
            _ => None,
        })
    }
}

fn refuse_system(database: &str) -> Result<()> {
    if system::is_system_database(database) || ["information_schema", "performance_schema"].contains(&database) {
        return Err(Error::new(Code::SYSTEM_SCHEMA, format!("Access to system schema '{database}' is rejected.")));
    }
    Ok(())
}

/// Works out what a statement changes, or why it cannot.
fn plan(catalog: &Catalog, ddl: &Ddl, issuer: Issuer) -> Result<Vec<SchemaChange>> {
    let drop_table = |table: &Arc<Table>| SchemaChange::DropTable(table.schema.id);
    let create_table = |def, rows_of| SchemaChange::CreateTable { id: catalog.next_id(), def, rows_of };
    let user_table = |name: &TableName| refuse_system(&name.database).and_then(|()| catalog.table(name));
    let unless = |allowed: bool, code, message| if allowed { Ok(Vec::new()) } else { Err(Error::new(code, message)) };
    match ddl {
        Ddl::CreateDatabase { def, if_not_exists } if catalog.database(&def.name).is_some() => {
            let message = format!("Can't create database '{}'; database exists", def.name);
            unless(*if_not_exists, Code::DATABASE_EXISTS, message)
        }
        Ddl::CreateDatabase { def, .. } => {
            refuse_system(&def.name)?;
            Ok(vec![SchemaChange::CreateDatabase(def.clone())])
        }
        Ddl::DropDatabase { name, if_exists } if catalog.database(name).is_none() => {
            let message = format!("Can't drop database '{name}'; database doesn't exist");
            unless(*if_exists, Code::DROP_MISSING_DATABASE, message)
        }
        Ddl::DropDatabase { name, .. } => {
            refuse_system(name)?;
            Ok(catalog.tables(name).map(drop_table).chain([SchemaChange::DropDatabase(name.clone())]).collect())
        }
        Ddl::CreateTable { def, if_not_exists } if catalog.table(&def.name).is_ok() => {
            unless(*if_not_exists, Code::TABLE_EXISTS, format!("Table '{}' already exists", def.name.table))
        }
        Ddl::CreateTable { def, .. } => {
            let database = &def.name.database;
            refuse_system(database)?;
            unless(
                catalog.database(database).is_some(),
                Code::UNKNOWN_DATABASE,
                format!("Unknown database '{database}'"),
            )?;
            Ok(vec![create_table(def.clone(), None)])
        }
        Ddl::DropTables { names, if_exists } => {
            names.iter().try_for_each(|name| refuse_system(&name.database))?;
            let missing: Vec<_> =
                names.iter().filter(|name| catalog.table(name).is_err()).map(|n| n.to_string()).collect();
            let message = format!("Unknown table '{}'", missing.join(","));
            unless(*if_exists || missing.is_empty(), Code::DROP_MISSING_TABLE, message)?;
            Ok(names.iter().filter_map(|name| catalog.table(name).ok()).map(drop_table).collect())
        }
        Ddl::Truncate { name } => {
            let table = user_table(name)?;
            // Writes that were made here after another cluster's TRUNCATE outlive it.
            let rows_of = (issuer.stamp.is_some() && table.format().latest_wins).then_some(table.schema.id);
            Ok(vec![
                drop_table(table),
                create_table(TableDef { first_auto_increment: 1, ..table.def().clone() }, rows_of),
            ])
        }
        Ddl::AlterTable { name, alterations } => {
            let table = user_table(name)?;
            let mut def = table.def().clone();
            alterations.iter().try_for_each(|alteration| def.alter(alteration))?;
            Ok(vec![drop_table(table), create_table(def, Some(table.schema.id))])
        }
    }
}

fn dropped_tables<'a>(catalog: &'a Catalog, changes: &[SchemaChange]) -> impl Iterator<Item = &'a Arc<Table>> {
    changes.iter().filter_map(|change| match change {
        SchemaChange::DropTable(id) => catalog.table_by_id(*id),
        _ => None,
    })
}

/// The gates that a statement has closed. They open again when it ends in any way.
struct ClosedGates {
    state: Arc<TxnState>,
    tables: Vec<Arc<Table>>,
}

impl ClosedGates {
    fn holds(&self, table: &Arc<Table>) -> bool {
        self.tables.iter().any(|closed| Arc::ptr_eq(closed, table))
    }

    /// Closes a table's gate and waits until it has no writer.
    async fn close(&mut self, engine: &Engine, table: &Arc<Table>, patience: &mut Patience) -> Result<()> {
        loop {
            let blocker = {
                let gate = &mut *table.gate.lock();
                if gate.closed_by.is_none() {
                    gate.closed_by = Some(self.state.clone());
                    self.tables.push(table.clone());
                }
                let other_ddl = gate.closed_by.iter().filter(|ddl| !Arc::ptr_eq(ddl, &self.state));
                other_ddl.chain(&gate.writers).next().map(TxnState::blocker)
            };
            match blocker {
                Some(blocker) => engine.wait(&self.state, blocker, patience).await?,
                None => return Ok(()),
            }
        }
    }
}

impl Drop for ClosedGates {
    fn drop(&mut self) {
        for table in &self.tables {
            table.gate.lock().closed_by = None;
        }
        self.state.release();
    }
}

/// Fills a new table from one that has no writers, and checks its unique indexes.
async fn copy_rows(from: &Table, to: &Table, truncated: Option<Stamp>) -> Result<()> {
    const ROWS_PER_TURN: usize = 2048;
    let mut copy = TableCopy::new(from, to, truncated);
    while copy.step() {
        to.check_memory(Growth::NewRows)?;
        runtime::yield_now().await;
    }
    let (mut key, mut previous_key) = (Vec::new(), Vec::new());
    for index in (0..to.def().indexes.len()).filter(|&index| to.def().indexes[index].unique) {
        let everything = View { lsn: Lsn::MAX, own: None };
        let mut scan = Scan::new(to, everything, Access::Secondary(index, KeyRange::default()), false);
        for count in 1.. {
            let Some(row) = scan.next_row() else { break };
            let repeats = to.schema.index_key_of(index, row.image, &mut key) == previous_key && count > 1;
            if repeats && !to.index_key(index).has_null(to.layout(), row.image) {
                return Err(duplicate_entry(to, Some(index), row.image));
            }
            std::mem::swap(&mut key, &mut previous_key);
            if count % ROWS_PER_TURN == 0 {
                runtime::yield_now().await;
            }
        }
    }
    Ok(())
}

impl Engine {
    pub async fn change_schema(self: &Arc<Self>, ddl: Ddl, text: DdlText, options: TxnOptions) -> Result<()> {
        // A task of its own: once committed, the change must be installed even if the client is gone.
        let change = self.begin(options).commit_schema_change(ddl, text, Issuer::default(), Vec::new());
        runtime::spawn(change).await.map_err(|_| Error::new(Code::SHUTTING_DOWN, "Server shutdown in progress"))?
    }
}

impl Transaction {
    /// Commits a schema change together with `sealed`, the applier's status rows.
    pub async fn commit_schema_change(
        mut self,
        ddl: Ddl,
        text: DdlText,
        issuer: Issuer,
        sealed: Vec<Sealed>,
    ) -> Result<()> {
        let engine = self.engine.clone();
        let mut gates = ClosedGates { state: self.state.clone(), tables: Vec::new() };
        let mut patience = Patience::new(self.options.lock_wait);
        // Waiting for writers happens outside the turn, where it holds up no DDL on other tables.
        let (_turn, old, changes) = loop {
            let turn = engine.schema_turn.lock().await;
            let old = engine.catalog();
            let changes = plan(&old, &ddl, issuer)?;
            let open: Vec<_> = dropped_tables(&old, &changes).filter(|table| !gates.holds(table)).cloned().collect();
            if open.is_empty() {
                break (turn, old, changes);
            }
            drop(turn);
            for table in &open {
                gates.close(&engine, table, &mut patience).await?;
            }
        };

        let logging = engine.log.logging(self.wants_logging());
        let mut record = SchemaRecord { changes, missed: logging == Logging::Missed, ..SchemaRecord::default() };
        if matches!(ddl, Ddl::Truncate { .. }) && self.options.log_bin {
            engine.observe_time(HybridClock::wall_time());
            record.truncated = issuer.stamp.filter(|_| record.copies_rows()).or_else(|| Some(engine.new_stamp()));
        }
        let (DdlText { sql, database }, origin, stamp) = (text, issuer.origin, record.truncated);
        record.logged = (logging == Logging::Logged).then_some(LoggedDdl { sql, database, origin, stamp });
        let mut new = Catalog::clone(&old);
        record.changes.iter().for_each(|change| new.apply(change));
        record.mark_truncation(&new);
        let rules = self.review_rules(&new)?;
        for (from, to) in record.copies(&old, &new) {
            copy_rows(from, to, record.truncated).await?;
        }

        let lsn = self.commit_sealed(&sealed, Some(&record)).await?;
        engine.redo.sync_through(lsn).await;
        engine.install_rules(rules);
        engine.install(new);
        for table in dropped_tables(&old, &record.changes) {
            table.gate.lock().retired = true;
        }
        Ok(())
    }
}
