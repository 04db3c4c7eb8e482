//! Schema changes.
//!
//! A statement first copies what rows it must, beside their writers (see `succession`). It then closes the gates
//! of the tables that it drops or replaces, and waits for their writers. Readers go on with the old tables
//! throughout. It builds the new catalog aside, commits in an epoch of its own, and installs the catalog once that
//! is durable.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::ddl_log;
use super::ddl_plan::{Planner, table_changed};
use super::locks::Patience;
use super::redo::format::Logging;
use super::succession::Succession;
use super::{Catalog, Engine, RowsDigest, Sealed, Transaction, TxnOptions};
use crate::error::{Code, Error, Result};
use crate::runtime;
use crate::schema::{DatabaseDef, Ddl, DdlSettings, Reshape, TableDef, TableId};
use crate::stamp::{HybridClock, Stamp};
use crate::store::{Forgotten, Table, TxnState};
use crate::suma::LoggedDdl;
use crate::syntax;
use crate::value::{Collation, Rules, SqlMode};

/// A DDL statement as its issuer wrote it.
#[derive(Clone, Debug)]
pub struct DdlText {
    pub sql: String,
    pub database: Option<String>,
    pub settings: DdlSettings,
}

impl DdlText {
    /// One that the server wrote itself: in UTC, and in a mode that takes any definition there is.
    pub fn new(sql: String, database: Option<String>) -> Self {
        let settings = DdlSettings { sql_mode: SqlMode(0), ..DdlSettings::of(Rules::LENIENT, Collation::Utf8mb4AiCi) };
        Self { sql, database, settings }
    }
}

/// Who issued a DDL statement. The default is a client of this server.
#[derive(Clone, Copy, Debug, Default)]
pub struct Issuer {
    pub origin: u32,
    /// Of a TRUNCATE from another cluster.
    pub stamp: Option<Stamp>,
    /// The rows that its ALTER TABLE led to there, if no key told the order in which to number them.
    pub numbered: Option<RowsDigest>,
}

/// One step of a DDL statement. Stored in the redo log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(clippy::large_enum_variant, reason = "a statement has few steps")]
pub enum SchemaChange {
    /// Also replaces the definition of one that exists.
    CreateDatabase(DatabaseDef),
    DropDatabase(String),
    /// `rows_of` names a table, dropped by the same statement, whose rows the new one takes over.
    CreateTable {
        id: TableId,
        def: TableDef,
        rows_of: Option<TableId>,
        /// Without one the rows stay as they are.
        #[serde(default)]
        reshape: Option<Reshape>,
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
        takes_over_rows(&self.changes)
    }

    /// Carries out the steps on `catalog`, unless `admits` refuses one.
    fn apply(
        &self,
        catalog: &mut Catalog,
        successions: &[Succession],
        admits: impl Fn(&Catalog, &SchemaChange) -> bool,
    ) -> Option<()> {
        let mut successors = successions.iter();
        for change in &self.changes {
            match admits(catalog, change).then_some(change)? {
                SchemaChange::CreateTable { rows_of: Some(_), .. } => catalog.add(successors.next()?.to.clone()),
                _ => catalog.apply(change),
            }
        }
        if let (Some(truncated), Some(SchemaChange::CreateTable { id, .. })) = (self.truncated, self.changes.last()) {
            catalog.table_by_id(*id)?.remember(Forgotten { dropped: 0, truncated });
        }
        Some(())
    }

    /// Repeats a statement from the redo log. `None` if it cannot have been made.
    pub fn replay(&self, catalog: &mut Catalog) -> Option<()> {
        self.changes.iter().all(|change| catalog.has_rows_for(change)).then_some(())?;
        let successions = Succession::all(&self.changes, catalog, self.truncated);
        self.apply(catalog, &successions, Catalog::admits)?;
        successions.iter().try_for_each(|succession| succession.copier().replay())
    }
}

fn takes_over_rows(changes: &[SchemaChange]) -> bool {
    changes.iter().any(|change| matches!(change, SchemaChange::CreateTable { rows_of: Some(_), .. }))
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
    async fn close(
        &mut self,
        engine: &Engine,
        table: &Arc<Table>,
        session: u32,
        patience: &mut Patience,
    ) -> Result<()> {
        loop {
            let blocker = {
                let gate = &mut *table.gate.lock();
                // The holder of a table lock must still be able to write.
                let locked = gate.foreign_lock(session);
                if gate.closed_by.is_none() && locked.is_none() {
                    gate.closed_by = Some(self.state.clone());
                    self.tables.push(table.clone());
                }
                let other_ddl = gate.closed_by.iter().filter(|ddl| !Arc::ptr_eq(ddl, &self.state));
                locked.or_else(|| other_ddl.chain(&gate.writers).next().map(TxnState::blocker))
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

impl Engine {
    pub async fn change_schema(self: &Arc<Self>, ddl: Ddl, text: DdlText, options: TxnOptions) -> Result<()> {
        // A task of its own: once committed, the change must be installed even if the client is gone.
        let transaction = self.begin(options);
        let change = async move { transaction.commit_schema_change(&ddl, text, Issuer::default(), Vec::new()).await };
        runtime::spawn(change).await.map_err(|_| Error::new(Code::SHUTTING_DOWN, "Server shutdown in progress"))?
    }
}

impl Transaction {
    /// Commits a schema change together with `sealed`, the applier's status rows.
    pub async fn commit_schema_change(
        mut self,
        ddl: &Ddl,
        text: DdlText,
        issuer: Issuer,
        sealed: Vec<Sealed>,
    ) -> Result<()> {
        let (engine, mut planner) = (self.engine.clone(), Planner::new(ddl, issuer));
        let truncates = matches!(ddl, Ddl::Truncate { .. }) && self.options.log_bin;
        let (planned, successions) = {
            let catalog = engine.catalog();
            let planned = planner.plan(&catalog)?;
            let successions = Succession::all(&planned, &catalog, issuer.stamp.filter(|_| truncates));
            (planned, successions)
        };
        let mut copiers: Vec<_> = successions.iter().map(Succession::copier).collect();
        for copier in &mut copiers {
            copier.catch_up(&engine, &self.state).await?;
        }

        let mut gates = ClosedGates { state: self.state.clone(), tables: Vec::new() };
        let mut patience = Patience::new(self.options.lock_wait);
        // Waiting for writers happens outside the turn, where it holds up no DDL on other tables.
        let (_turn, old, changes) = loop {
            let turn = engine.schema_turn.lock().await;
            let old = engine.catalog();
            let changes = planner.plan(&old)?;
            if changes != planned && (takes_over_rows(&changes) || takes_over_rows(&planned)) {
                return Err(table_changed());
            }
            let open: Vec<_> = dropped_tables(&old, &changes).filter(|table| !gates.holds(table)).cloned().collect();
            if open.is_empty() {
                break (turn, old, changes);
            }
            drop(turn);
            for table in &open {
                gates.close(&engine, table, self.options.session, &mut patience).await?;
            }
        };

        let database = text.database.as_deref();
        // CREATE TABLE IF NOT EXISTS mysql.ndb_replication changes nothing here, and must not on a stock replica.
        let (subject, filters) = (syntax::subject(&text.sql, database), engine.switches.filters.lock().clone());
        let passes = !ddl.new_table().is_some_and(|def| super::system::is_system_database(&def.name.database))
            && subject.passes(&filters, database);
        let logging = engine.log.logging(self.wants_logging() && passes);
        let mut record = SchemaRecord { changes, missed: logging == Logging::Missed, ..SchemaRecord::default() };
        if truncates {
            engine.observe_time(HybridClock::wall_time());
            // Downstream it must remove all that it removes here.
            let latest_removed = || dropped_tables(&old, &record.changes).map(|table| table.latest_stamp()).max();
            record.truncated = Some(match issuer.stamp {
                Some(stamp) if record.copies_rows() => stamp,
                Some(stamp) => stamp.max(latest_removed().unwrap_or_default().just_above(engine.server_id)),
                None => engine.new_stamp(),
            });
        }
        let (DdlText { sql, database, settings }, origin, stamp) = (text, issuer.origin, record.truncated);
        let narrowed = (logging == Logging::Logged).then(|| ddl_log::narrowed(ddl, &subject, &filters));
        let sql = narrowed.transpose()?.flatten().unwrap_or(sql);
        record.logged = (logging == Logging::Logged).then_some(LoggedDdl {
            sql,
            database,
            origin,
            stamp,
            settings,
            survivors: None,
        });
        let mut new = Catalog::clone(&old);
        record.apply(&mut new, &successions, |_, _| true).expect("the steps were planned on this catalog");
        let rules = self.review_rules(&new)?;
        for copier in copiers {
            copier.finish(&self.state).await?;
        }
        if let Some((expected, succession)) = issuer.numbered.zip(successions.first()) {
            ddl_log::check_numbered(&succession.to, expected)?;
        }
        let replaced = dropped_tables(&old, &record.changes).next();
        if let (Some(logged), Some(replaced), Some(succession)) = (&mut record.logged, replaced, successions.first()) {
            logged.survivors = ddl_log::rows_to_repeat(ddl, replaced, &succession.to)?;
        }

        self.commit_and_install(&record, &sealed, (&old, new), rules).await
    }

    /// The caller holds the schema's turn.
    pub(super) async fn commit_and_install(
        &mut self,
        record: &SchemaRecord,
        sealed: &[Sealed],
        (old, new): (&Catalog, Catalog),
        rules: super::rules::Review,
    ) -> Result<()> {
        let lsn = self.commit_sealed(sealed, Some(record)).await?;
        self.engine.redo.sync_through(lsn).await;
        self.engine.install_rules(rules);
        self.engine.install(new);
        for table in dropped_tables(old, &record.changes) {
            table.gate.lock().retired = true;
        }
        Ok(())
    }
}
