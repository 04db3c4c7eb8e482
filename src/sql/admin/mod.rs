//! System variables and administration statements: SHOW, FLUSH, PURGE and the control of replication.

mod cluster;
mod compare;
mod conflicts;
mod describe;
mod figures;
mod persisted;
mod replication;
pub(super) mod report;
mod show;
mod status;
mod variable_table;
mod variables;
mod views;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
pub use persisted::persisted_conflict_role;
pub use status::{Counter, Tally};
pub use variables::{Scope, Variables, check_startup_value, startup_variables};
pub use views::{is_information_schema, is_process_list, unknown_view, view_def};

use self::report::Report;
use crate::accounts::Access;
use crate::binlog::Binlog;
use crate::error::{Code, Error, Result};
use crate::mysql::ResultSink;
use crate::recovery::Checkpointer;
use crate::replica::{Replica, Threads};
use crate::runtime;
use crate::schema::{DatabaseDef, TableDef};
use crate::syntax::AdminStatement;
use crate::txn::Engine;
use crate::value::{Value, Zone};

/// The session that an administration statement runs in.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub database: Option<&'a str>,
    pub variables: &'a Variables,
    pub access: &'a Access,
    pub tally: &'a Tally,
}

/// One for the whole server.
pub struct Admin {
    engine: Arc<Engine>,
    binlog: Option<Arc<Binlog>>,
    replica: Option<Arc<Replica>>,
    checkpointer: Option<Arc<Checkpointer>>,
    settings: Vec<(&'static str, Value)>,
    persistence: persisted::Persistence,
    /// Held throughout COPY FROM SOURCE.
    pub(super) copy_turn: tokio::sync::Mutex<()>,
    /// What a new session starts with; SET GLOBAL changes it.
    defaults: Mutex<Variables>,
    started: Instant,
    sessions: Arc<Mutex<status::Sessions>>,
    require_secure_transport: AtomicBool,
    pub(super) cluster: Option<Arc<crate::cluster::Cluster>>,
    /// By SET GLOBAL on any node of that cluster, the latest last.
    changed_globals: Mutex<Vec<(String, Value)>>,
}

impl Admin {
    /// `settings` are read-only global variables, from the command line.
    pub fn new(
        engine: Arc<Engine>,
        binlog: Option<Arc<Binlog>>,
        replica: Option<Arc<Replica>>,
        settings: Vec<(&'static str, Value)>,
    ) -> Self {
        Self {
            engine,
            binlog,
            replica,
            checkpointer: None,
            persistence: Default::default(),
            copy_turn: Default::default(),
            settings,
            defaults: Mutex::default(),
            started: Instant::now(),
            sessions: Arc::default(),
            require_secure_transport: false.into(),
            cluster: None,
            changed_globals: Mutex::default(),
        }
    }

    pub fn with_checkpointer(self, checkpointer: Arc<Checkpointer>) -> Self {
        Self { checkpointer: Some(checkpointer), ..self }
    }

    pub fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn requires_secure_transport(&self) -> bool {
        self.require_secure_transport.load(Ordering::Relaxed)
    }

    async fn checkpoint(&self) -> Result<()> {
        let checkpointer =
            self.checkpointer.as_ref().ok_or_else(|| Error::unsupported("checkpoints without a data folder"))?;
        checkpointer.take().await.map_err(|error| {
            let code = if runtime::is_disk_full(&error) { Code::DISK_FULL } else { Code::STORAGE };
            Error::new(code, format!("The checkpoint failed: {error}"))
        })
    }

    /// Returns the statement's result, if it has one and has not sent it. The caller applies a SHOW's filter.
    pub(super) async fn execute(
        &self,
        statement: &AdminStatement,
        reader: Reader<'_>,
        sink: &mut impl ResultSink,
    ) -> Result<Option<Report>> {
        match *statement {
            AdminStatement::Show(ref show, ref filter) => return self.show(show, filter, reader).await.map(Some),
            AdminStatement::Maintain { verb, ref tables } => {
                return self.maintain(verb, tables, reader.database).map(Some);
            }
            AdminStatement::ShowBinlogEvents(ref range) => {
                self.binlog_events(range, reader.variables.results_charset, sink).await?
            }
            AdminStatement::FlushTables { .. } | AdminStatement::CopyFromSource { .. } => {}
            AdminStatement::FlushStatus => reader.tally.flush(),
            AdminStatement::FlushEngineLogs => self.checkpoint().await?,
            AdminStatement::ChangeSource(ref options) => self.change_source(options).await?,
            AdminStatement::ChangeFilters(ref changes) => self.replica()?.change_filters(changes).await?,
            AdminStatement::StartReplica { receiver, applier } => {
                self.replica()?.start(Threads { receiver, applier }).await?;
            }
            AdminStatement::StopReplica { receiver, applier } => {
                self.replica()?.stop(Threads { receiver, applier }).await;
            }
            AdminStatement::ResetReplica { all } => self.replica()?.reset(all).await?,
            AdminStatement::ForgetSource => self.replica()?.forget_source().await?,
            AdminStatement::StartReplicaUntil(epoch) => self.replica()?.start_until(epoch).await?,
            AdminStatement::ResetPersist { ref name, if_exists } => {
                self.reset_persisted(name.as_deref(), if_exists).await?
            }
            AdminStatement::FlushLogs => self.flush_logs().await?,
            AdminStatement::PurgeLogs(ref purge) => self.purge_logs(purge).await?,
        }
        Ok(None)
    }
}

/// The statement that creates a database, as SHOW CREATE gives it.
pub fn create_database_sql(def: &DatabaseDef) -> String {
    describe::create_database(def, false)
}

/// The statement that creates a table in the default database. It names no engine, so a MySQL replica takes its own.
pub fn create_table_sql(def: &TableDef) -> String {
    let sql = describe::create_table(def, def.first_auto_increment, &Zone::UTC);
    // Strings have their line ends escaped, but a name before this place may hold the same words.
    sql.rsplit_once(&format!("\n) ENGINE={}", def.labels.engine.name()))
        .map(|(before, after)| [before, "\n)", after].concat())
        .unwrap_or(sql)
}
