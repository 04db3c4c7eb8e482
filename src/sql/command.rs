//! Statements that touch no rows themselves: SET, DDL and administration.

use super::admin::{Reader, Scope};
use super::authorize;
use super::input::system_variable;
use super::scalar::{Context, Scalar};
use super::session::{Session, set_names};
use crate::error::{Code, Error, Result};
use crate::mysql::{Outcome, ResultSink};
use crate::schema::Ddl;
use crate::syntax::statement::{Characteristics, Control, Setting, Variable};
use crate::syntax::{self, AccountStatement, AdminStatement, Encoding};
use crate::txn::DdlText;
use crate::value::{Collation, Datum, Value};

pub(super) enum Unplanned {
    Ddl(Ddl, DdlText),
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
        let mut next = Characteristics::default();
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
                // Without a scope, these two are for the next transaction only.
                Ok((Scope::Default, name @ ("transaction_isolation" | "transaction_read_only"))) => {
                    let mut once = changed.clone();
                    self.services.admin.set(&mut once, Scope::Session, name, value)?;
                    match name {
                        "transaction_isolation" => next.repeatable_read = Some(once.repeatable_read),
                        _ => next.read_only = Some(once.read_only_transactions),
                    }
                }
                Ok((scope, name)) => {
                    authorize::set(&self.login.access, scope, name)?;
                    self.services.admin.set(&mut changed, scope, name, value)?;
                    if scope == Scope::Global {
                        // No commit may appear after read_only has been set.
                        self.services.engine.settle_commits().await;
                        self.services.admin.note_changed_global(name);
                        self.services.share().await?;
                    }
                    if matches!(variable, Variable::Persisted(_)) {
                        Box::pin(self.services.admin.persist(name)).await?;
                    }
                }
                Err(name) => assigned.push((name.to_owned(), value.unwrap_or_default())),
            }
        }
        if next.read_only.or(next.repeatable_read).is_some() {
            self.control(&Control::Characterize(next)).await?;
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
        match self.parse_ddl(&text, database)? {
            Some((ddl, text)) => Ok(Unplanned::Ddl(ddl, text)),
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
        if let Some(events) = syntax::parse_binlog(sql)? {
            return self.run_events(&events).await;
        }
        loop {
            return match self.parse_unplanned(sql, database.as_deref(), encoding)? {
                Unplanned::OnlyComments => Ok(Outcome::default()),
                Unplanned::Account(statement) => {
                    let result = self.run_account(&statement, sink).await;
                    self.services.share().await.and(result)
                }
                Unplanned::Admin(statement @ AdminStatement::Show(..)) => {
                    self.run_admin(&statement, database.as_deref(), sink).await
                }
                Unplanned::Admin(statement) => {
                    let result = self.run_admin(&statement, database.as_deref(), sink).await;
                    self.services.share().await.and(result)
                }
                Unplanned::Ddl(ddl, text) => {
                    authorize::ddl(&self.login.access, &ddl)?;
                    self.check_writable()?;
                    self.commit().await?;
                    match self.change_schema(ddl, text).await {
                        Err(error) if error.code() == Code::TABLE_CHANGED => continue,
                        Ok(outcome) => self.lock_tables_again().await.map(|()| outcome),
                        failed => failed,
                    }
                }
            };
        }
    }

    async fn run_admin(
        &mut self,
        statement: &AdminStatement,
        database: Option<&str>,
        sink: &mut impl ResultSink,
    ) -> Result<Outcome> {
        authorize::admin(&self.login.access, statement, database)?;
        if !matches!(statement, AdminStatement::Show(..) | AdminStatement::ShowBinlogEvents(_)) {
            self.commit().await?;
        }
        match statement {
            AdminStatement::FlushTables { read_locked: Some(tables) } if tables.is_empty() => {
                self.lock_all_tables().await?
            }
            AdminStatement::FlushTables { read_locked: Some(tables) } => {
                self.control(&Control::LockTables(tables.iter().map(|table| (table.clone(), false)).collect())).await?;
            }
            AdminStatement::CopyFromSource { source, replaces } => {
                return Box::pin(self.copy_from_source(source, *replaces, sink)).await;
            }
            _ => {}
        }
        let reader = Reader { database, variables: &self.variables, access: &self.login.access, tally: &self.tally };
        if let Some(mut report) = self.services.admin.execute(statement, reader, sink).await? {
            if let AdminStatement::Show(_, filter) = statement {
                self.filter_report(&mut report, filter)?;
            }
            report.send(self.variables.results_charset, sink).await?;
        }
        Ok(Outcome::default())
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
