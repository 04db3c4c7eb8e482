//! The privileges that DDL, administration and SET need, as in MySQL.

use super::admin::Scope;
use super::session::Session;
use crate::accounts::{Access, Privileges as P};
use crate::error::Result;
use crate::schema::{Alteration, Ddl};
use crate::syntax::{AdminStatement, Show, choose_database};
use crate::txn::ReadOnly;

pub(super) fn ddl(access: &Access, ddl: &Ddl) -> Result<()> {
    match ddl {
        Ddl::CreateDatabase { def, .. } => access.check_database(P::CREATE, &def.name),
        Ddl::DropDatabase { name, .. } => access.check_database(P::DROP, name),
        Ddl::CreateTable { def, .. } => access.check_table(P::CREATE, &def.name),
        Ddl::DropTables { names, .. } => names.iter().try_for_each(|name| access.check_table(P::DROP, name)),
        Ddl::Truncate { name } => access.check_table(P::DROP, name),
        Ddl::AlterTable { name, alterations } => {
            let is_about_index =
                |it: &Alteration| matches!(it, Alteration::AddIndex { .. } | Alteration::DropIndex { .. });
            // CREATE INDEX and DROP INDEX arrive in this form too.
            if alterations.iter().all(is_about_index) && access.check_table(P::INDEX, name).is_ok() {
                return Ok(());
            }
            access.check_table(P::ALTER, name)
        }
    }
}

pub(super) fn admin(access: &Access, statement: &AdminStatement, current: Option<&str>) -> Result<()> {
    access.check_any(match statement {
        AdminStatement::Show(what) => return show(access, what, current),
        AdminStatement::ChangeSource(_) | AdminStatement::StartReplica { .. } | AdminStatement::StopReplica { .. } => {
            P::SUPER | P::REPLICATION_SLAVE_ADMIN
        }
        AdminStatement::ResetReplica { .. } | AdminStatement::FlushEngineLogs | AdminStatement::FlushLogs => P::RELOAD,
        AdminStatement::PurgeLogs(_) => P::SUPER | P::BINLOG_ADMIN,
    })
}

/// Lists are open to all, and leave out the rows that the reader may not see.
fn show(access: &Access, show: &Show, current: Option<&str>) -> Result<()> {
    match show {
        Show::ReplicaStatus { .. } | Show::BinaryLogStatus | Show::BinaryLogs | Show::ConflictRules { .. } => {
            access.check_any(P::SUPER | P::REPLICATION_CLIENT)
        }
        Show::Tables { database, .. } => access.check_enters(choose_database(database.as_deref(), current)?),
        Show::CreateDatabase { name } => access.check_enters(name),
        Show::Columns { table, .. } | Show::Indexes { table } | Show::CreateTable { table } => {
            access.check_sees(&table.qualify(current)?)
        }
        Show::Databases { .. } | Show::Variables { .. } | Show::Status { .. } | Show::Warnings => Ok(()),
    }
}

pub(super) fn set(access: &Access, scope: Scope, name: &str) -> Result<()> {
    match (scope, name) {
        (Scope::Global, _) => access.check_any(P::SUPER | P::SYSTEM_VARIABLES_ADMIN),
        (_, "sql_log_bin") => access.check_any(P::SUPER | P::SYSTEM_VARIABLES_ADMIN | P::SESSION_VARIABLES_ADMIN),
        _ => Ok(()),
    }
}

impl Session {
    /// The mode from which on this session may not write.
    #[inline]
    pub(super) fn refused_from(&self) -> Option<ReadOnly> {
        Some(if self.login.access.has_any(P::SUPER | P::CONNECTION_ADMIN) { ReadOnly::Super } else { ReadOnly::On })
    }
}
