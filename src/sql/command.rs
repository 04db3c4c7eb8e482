//! Statements that touch no rows themselves: SET, DDL and administration.

use super::admin::Scope;
use super::authorize;
use super::input::system_variable;
use super::scalar::{Context, Scalar};
use super::session::{Session, set_names};
use crate::error::{Code, Error, Result};
use crate::mysql::{Outcome, ResultSink};
use crate::schema::Ddl;
use crate::syntax::statement::Setting;
use crate::syntax::{self, AccountStatement, AdminStatement, Encoding};
use crate::txn::DdlText;
use crate::value::{Collation, Datum, Value};

pub(super) enum Unplanned {
    Ddl(Ddl, String),
    Admin(AdminStatement),
    Account(AccountStatement),
    OnlyComments,
}

impl Session {
    /// All values are computed first, and an error leaves the session's variables as they were.
    pub(super) async fn set(&mut self, settings: &[Setting<Scalar>], context: &Context<'_>) -> Result<()> {
        let user_variables = std::mem::take(&mut self.variables.user);
        let (mut changed, mut assigned) = (self.variables.clone(), Vec::new());
        self.variables.user = user_variables;
        for setting in settings {
            let (variable, value) = match setting {
                Setting::Variable(variable, value) => (variable, value),
                Setting::Names(charset, collation) => {
                    set_names(&mut changed, *charset, *collation);
                    continue;
                }
            };
            let value = value.as_ref().map(|value| value.eval_constant(context)).transpose()?.map(stored_value);
            match system_variable(variable) {
                Ok((_, "sql_log_bin")) if self.in_transaction() => {
                    let message = "Cannot modify @@session.sql_log_bin inside a transaction";
                    return Err(Error::new(Code::LOG_BIN_IN_TRANSACTION, message));
                }
                Ok((Scope::Global, "read_only" | "super_read_only")) if self.in_transaction() => {
                    let message = "Can't execute the given command because you have an active transaction";
                    return Err(Error::new(Code::LOCKED_OR_IN_TRANSACTION, message));
                }
                Ok((scope, name)) => {
                    authorize::set(&self.login.access, scope, name)?;
                    self.services.admin.set(&mut changed, scope, name, value)?;
                    if scope == Scope::Global {
                        // No commit may appear after read_only has been set.
                        self.services.engine.settle_commits().await;
                    }
                }
                Err(name) => assigned.push((name.to_owned(), value.unwrap_or_default())),
            }
        }
        if changed.autocommit && !self.variables.autocommit {
            self.commit().await?;
        }
        changed.user = std::mem::take(&mut self.variables.user);
        changed.user.extend(assigned);
        self.variables = changed;
        self.configure_environment();
        Ok(())
    }

    pub(super) fn parse_unplanned(&self, sql: &[u8], database: Option<&str>, encoding: Encoding) -> Result<Unplanned> {
        let text = encoding.client.decode(sql)?;
        let text = syntax::strip_versioned_comments(&text);
        if let Some(statement) = syntax::parse_account(&text, database)? {
            return Ok(Unplanned::Account(statement));
        }
        if let Some(statement) = syntax::parse_admin(&text)? {
            return Ok(Unplanned::Admin(statement));
        }
        let server_collation = self.database_collation(Scope::Global)?;
        let catalog = self.services.engine.catalog();
        let database_collation = |name: &str| catalog.database(name).map(|database| database.collation);
        match syntax::parse_ddl(&text, database, database_collation, server_collation)? {
            Some(ddl) => Ok(Unplanned::Ddl(ddl, text.into_owned())),
            None => syntax::reject(sql).map(|()| Unplanned::OnlyComments),
        }
    }

    pub(super) async fn run_unplanned(
        &mut self,
        sql: &[u8],
        database: Option<String>,
        encoding: Encoding,
        sink: &mut impl ResultSink,
    ) -> Result<Outcome> {
        match self.parse_unplanned(sql, database.as_deref(), encoding)? {
            Unplanned::OnlyComments => Ok(Outcome::default()),
            Unplanned::Account(statement) => self.run_account(&statement, sink).await,
            Unplanned::Admin(statement) => {
                authorize::admin(&self.login.access, &statement, database.as_deref())?;
                if !matches!(statement, AdminStatement::Show(_)) {
                    self.commit().await?;
                }
                self.services
                    .admin
                    .execute(&statement, database.as_deref(), &self.variables, &self.login.access, sink)
                    .await
            }
            Unplanned::Ddl(ddl, sql) => {
                authorize::ddl(&self.login.access, &ddl)?;
                self.check_writable()?;
                self.commit().await?;
                let outcome = self.change_schema(ddl, DdlText { sql, database }).await?;
                self.lock_tables_again().await.map(|()| outcome)
            }
        }
    }

    async fn change_schema(&mut self, ddl: Ddl, text: DdlText) -> Result<Outcome> {
        let engine = &self.services.engine;
        let (affected_rows, drops_current) = match &ddl {
            Ddl::CreateDatabase { .. } => (1, false),
            Ddl::DropDatabase { name, .. } => {
                (engine.catalog().tables(name).count() as u64, self.database.as_ref() == Some(name))
            }
            _ => (0, false),
        };
        let transaction = engine.begin(self.transaction_options());
        let interrupt = transaction.interrupter();
        let mut change = std::pin::pin!(transaction.commit_schema_change(ddl, text, Default::default(), Vec::new()));
        // It may have committed, so it is never abandoned: only its wait for the table's writers is ended.
        tokio::select! {
            biased;
            changed = &mut change => changed?,
            hung_up = self.hang_up.happened() => {
                interrupt();
                change.await.map_err(|_| hung_up)?;
            }
        }
        if drops_current {
            self.database = None;
        }
        Ok(Outcome { affected_rows, ..Outcome::default() })
    }
}

/// A variable holds a number or a string, and nothing that is both.
pub(super) fn stored_value(value: Datum) -> Value {
    match value.into_owned() {
        Value::Hex(bytes) => Value::Text(bytes, Collation::Binary),
        Value::Bit(bits, _) => Value::Int(bits.into()),
        Value::Float(number) => Value::Double(number.into()),
        Value::Member(text, collation, _) => Value::Text(text, collation),
        json @ Value::Json(_) => Value::Text(json.into_bytes(), Collation::Utf8mb4Bin),
        other if other.is_temporal() => Value::Text(other.into_bytes(), Collation::Latin1SwedishCi),
        other => other,
    }
}
