//! DDL in a session.

use std::cell::OnceCell;

use super::admin;
use super::session::Session;
use crate::accounts::{Access, Privileges};
use crate::error::{Code, Error, Result};
use crate::mysql::Outcome;
use crate::schema::{Alteration, Ddl, DdlSettings, TableDef, TableName};
use crate::syntax::{self, DdlContext, Definitions};
use crate::txn::{Catalog, DdlText, Issuer, TxnOptions, system};
use crate::value::Collation;

/// The catalog, but a statement's errors tell nothing about what its issuer may not see. It notes the table
/// that the statement copies.
struct Seen<'a>(&'a Catalog, &'a Access, OnceCell<TableName>);

impl Definitions for Seen<'_> {
    fn database_collation(&self, name: &str) -> Result<Collation> {
        self.0.database_collation(name).or_else(|missing| self.1.check_enters(name).and(Err(missing)))
    }

    fn table_def(&self, name: &TableName) -> Result<&TableDef> {
        self.1.check_sees(name).and_then(|()| self.0.table_def(name))
    }

    fn check_copy(&self, name: &TableName) -> Result<()> {
        self.1.check_table(Privileges::SELECT, self.2.get_or_init(|| name.clone()))
    }
}

impl Session {
    /// `None` if `sql` is not DDL.
    pub(super) fn parse_ddl(&self, sql: &str, database: Option<&str>) -> Result<Option<(Ddl, DdlText)>> {
        let (catalog, variables) = (self.services.engine.catalog(), &self.variables);
        let settings = DdlSettings::of(self.environment.rules(false), variables.server_collation);
        let seen = Seen(&catalog, &self.login.access, OnceCell::new());
        let context = DdlContext {
            database,
            definitions: &seen,
            settings: &settings,
            default_engine: variables.default_engine,
            may_be_done: false,
        };
        let Some((ddl, sql)) = syntax::parse_ddl_to_log(sql, context)? else { return Ok(None) };
        let is_logged = |model: &TableName| {
            !system::is_system_database(&model.database)
                && self.services.engine.switches.filters.lock().admits_table(model)
        };
        let text = seen.2.get().and_then(|model| written_out(&ddl, &catalog, is_logged(model)));
        let text =
            text.unwrap_or(DdlText { sql, database: database.map(Into::into), settings: settings.needed_for(&ddl) });
        Ok(Some((ddl, text)))
    }

    pub(super) async fn change_schema(&mut self, ddl: Ddl, text: DdlText) -> Result<Outcome> {
        if self.variables.require_primary_key && ddl.new_table().is_some_and(|def| def.primary_key.is_empty()) {
            let message = "Unable to create or change a table without a primary key, when the system variable \
                           'sql_require_primary_key' is set. Add a primary key to the table or unset this variable";
            return Err(Error::new(Code::PRIMARY_KEY_REQUIRED, message));
        }
        let engine = self.services.engine.clone();
        let (excuses, mut affected_rows) = (engine.catalog().excuses(&ddl), 0);
        match &ddl {
            Ddl::CreateDatabase { .. } | Ddl::AlterDatabase { .. } => affected_rows = 1,
            Ddl::DropDatabase { name, .. } => affected_rows = engine.catalog().tables(name).count(),
            _ => {}
        }

        let options = self.transaction_options();
        let transaction =
            engine.begin(TxnOptions { lock_wait: options.lock_wait.min(self.variables.ddl_wait), ..options });
        let interrupt = transaction.interrupter();
        let mut change = std::pin::pin!(transaction.commit_schema_change(&ddl, text, Issuer::default(), Vec::new()));
        // It may have committed, so it is never abandoned: only its copying and its wait for writers are ended.
        tokio::select! {
            biased;
            changed = &mut change => changed?,
            hung_up = self.hang_up.happened() => {
                interrupt();
                change.await.map_err(|_| hung_up)?;
            }
        }

        excuses.into_iter().for_each(|excuse| self.environment.rules(false).note(excuse));
        let mut info = String::new();
        match &ddl {
            Ddl::DropDatabase { name, .. } if self.database.as_ref() == Some(name) => self.database = None,
            Ddl::AlterTable(alteration) if !alteration.only_renames => {
                // Where MySQL cannot work in place, it reports the rows that it copied.
                let Alteration { from, to, reshape, .. } = &**alteration;
                let table = engine.catalog().table(&to.name).ok().filter(|_| reshape.rebuilds(from, to)).cloned();
                affected_rows = table.map_or(0, |table| table.row_count_estimate());
                info = format!("Records: {affected_rows}  Duplicates: 0  Warnings: 0");
            }
            _ => {}
        }
        Ok(Outcome { affected_rows: affected_rows as u64, info, ..Outcome::default() })
    }
}

/// A CREATE TABLE ... LIKE with the definition written out, as a filter may keep the model from a replica.
/// `None` if a replica `has_model` and the text would not give quite the same table.
fn written_out(ddl: &Ddl, catalog: &Catalog, has_model: bool) -> Option<DdlText> {
    let Ddl::CreateTable { def, if_not_exists } = ddl else { return None };
    let (sql, condition) = (admin::create_table_sql(def), if *if_not_exists { " IF NOT EXISTS" } else { "" });
    let sql =
        format!("CREATE TABLE{condition}{} ENGINE={}", sql.strip_prefix("CREATE TABLE")?, def.labels.engine.name());
    let text = DdlText::new(sql, Some(def.name.database.clone()));
    let context = DdlContext::new(Some(&def.name.database), catalog, &text.settings);
    let (read, sql) = syntax::parse_ddl_to_log(&text.sql, context).ok()??;
    (read == *ddl || !has_model).then_some(DdlText { sql, ..text })
}
