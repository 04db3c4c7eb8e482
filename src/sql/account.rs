//! Runs the statements about accounts and connections.

use super::admin::report::{Field, Report, number, text};
use super::processes::{Order, Process};
use super::session::Session;
use crate::accounts::Privileges;
use crate::error::{Code, Error, Result};
use crate::mysql::{Outcome, ResultSink};
use crate::syntax::{AccountName, AccountStatement, Level};
use crate::txn::ReadOnly;

/// Of a statement, in SHOW PROCESSLIST without FULL.
const SHORT_INFO_CHARS: usize = 100;

impl Session {
    pub(super) async fn run_account(
        &mut self,
        statement: &AccountStatement,
        sink: &mut impl ResultSink,
    ) -> Result<Outcome> {
        let access = &self.login.access;
        let report = match statement {
            AccountStatement::ShowGrants(who) => statements("Grants", access.show_grants(who)?),
            AccountStatement::ShowCreateUser(who) => statements("CREATE USER", access.show_create_user(who)?),
            AccountStatement::ShowProcesses { full } => self.process_list(*full).await,
            _ => return self.run_silent(statement).await.map(|()| Outcome::default()),
        };
        report.send(self.variables.results_charset, sink).await.map(|()| Outcome::default())
    }

    async fn run_silent(&mut self, statement: &AccountStatement) -> Result<()> {
        match *statement {
            AccountStatement::Kill { id, only_query } => return self.kill(id, only_query).await,
            AccountStatement::Shutdown => {
                self.login.access.check_any(Privileges::SHUTDOWN)?;
                self.services.processes.shutdown.notify_one();
                return Ok(());
            }
            // Every change holds at once, so there is nothing to reload.
            AccountStatement::FlushPrivileges => self.login.access.check_any(Privileges::RELOAD)?,
            // Accounts are not replicated, so a read-only replica needs its own.
            _ if !self.variables.sql_log_bin && self.refused_from() == Some(ReadOnly::Super) => {}
            _ => self.check_writable()?,
        }
        self.commit().await?;
        let access = &self.login.access;
        match statement {
            AccountStatement::Create { users, options, if_not_exists } => {
                access.create_users(users, *options, *if_not_exists).await
            }
            AccountStatement::Alter { users, options, if_exists } => {
                access.alter_users(users, *options, *if_exists).await
            }
            AccountStatement::Drop { users, if_exists } => access.drop_users(users, *if_exists).await,
            AccountStatement::Rename(pairs) => access.rename_users(pairs).await,
            AccountStatement::Grant { privileges, level, users } => {
                access.check_passes_on(*privileges, level)?;
                if let Level::Table(name) = level
                    && !privileges.contains(Privileges::CREATE)
                    && name.database != crate::txn::system::DATABASE
                {
                    self.services.engine.catalog().table(name)?;
                }
                access.grant(*privileges, level, users).await
            }
            AccountStatement::Revoke { privileges, level, users, if_exists, ignore_unknown } => {
                access.revoke(*privileges, level.as_ref(), users, (*if_exists, *ignore_unknown)).await
            }
            _ => Ok(()),
        }
    }

    /// Asks the connections now, for a plan that reads `information_schema.PROCESSLIST`.
    pub(super) async fn gather_processes(&mut self) {
        self.process_rows = self.process_list(true).await.values().collect();
    }

    async fn process_list(&self, full: bool) -> Report {
        let sees_all = self.login.access.has_any(Privileges::PROCESS);
        let shorten = |sql: String| if full { sql } else { sql.chars().take(SHORT_INFO_CHARS).collect() };
        let row = |process: Process| {
            let state = text(if process.statement.is_some() { "executing" } else { "" });
            let (database, info) = (Field::Text(process.database), Field::Text(process.statement.map(shorten)));
            let (id, seconds) = (number(process.id), number(process.seconds));
            vec![id, text(process.user), text(process.host), database, text(process.command), seconds, state, info]
        };
        let processes = self.services.processes.list().await.into_iter();
        let rows = processes.filter(|process| sees_all || process.user == self.login.user).map(row);
        Report::new(["#Id", "User", "Host", "db", "Command", "#Time", "State", "Info"], rows)
    }

    async fn kill(&self, id: u64, only_query: bool) -> Result<()> {
        let (processes, access) = (&self.services.processes, &self.login.access);
        let unknown = || Error::new(Code::UNKNOWN_THREAD, format!("Unknown thread id: {id}"));
        let victim = processes.describe(u32::try_from(id).map_err(|_| unknown())?).await.ok_or_else(unknown)?;
        let is_allowed =
            victim.user == self.login.user || access.has_any(Privileges::SUPER | Privileges::CONNECTION_ADMIN);
        if !is_allowed || (victim.is_system && !access.has_any(Privileges::SYSTEM_USER)) {
            return Err(Error::new(Code::KILL_DENIED, format!("You are not owner of thread {id}")));
        }
        processes.send(victim.id, Order::Kill { only_query }).await;
        // Orders are carried out in turn, so the answer to this one says that the other has been.
        processes.describe(victim.id).await;
        if victim.id == self.login.connection_id { Err(super::hang_up::interrupted()) } else { Ok(()) }
    }
}

fn statements(kind: &str, (name, rows): (AccountName, Vec<String>)) -> Report {
    Report::new([format!("{kind} for {}@{}", name.user, name.host)], rows.into_iter().map(|sql| vec![text(sql)]))
}
