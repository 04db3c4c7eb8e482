//! The privileges that DDL, administration and SET need, as in MySQL.

use super::admin::{Scope, is_information_schema};
use super::session::Session;
use crate::accounts::{Access, Privileges as P};
use crate::error::Result;
use crate::schema::{Ddl, TableName};
use crate::syntax::{AdminStatement, Show, choose_database};
use crate::txn::ReadOnly;

pub(super) fn ddl(access: &Access, ddl: &Ddl) -> Result<()> {
    match ddl {
        Ddl::CreateDatabase { def, .. } => access.check_database(P::CREATE, &def.name),
        Ddl::DropDatabase { name, .. } => access.check_database(P::DROP, name),
        Ddl::CreateTable { def, .. } => access.check_table(P::CREATE, &def.name),
        Ddl::DropTables { names, .. } => names.iter().try_for_each(|name| access.check_table(P::DROP, name)),
        Ddl::Truncate { name } => access.check_table(P::DROP, name),
        Ddl::AlterDatabase { def } => access.check_database(P::ALTER, &def.name),
        Ddl::RenameTables { pairs } => pairs.iter().try_for_each(|(old, new)| rename(access, old, new)),
        Ddl::AlterTable(it) if it.is_index_statement => access.check_table(P::INDEX, &it.from.name),
        Ddl::AlterTable(it) if it.from.name != it.to.name => rename(access, &it.from.name, &it.to.name),
        Ddl::AlterTable(it) => access.check_table(P::ALTER, &it.from.name),
    }
}

fn rename(access: &Access, old: &TableName, new: &TableName) -> Result<()> {
    let needs = [(P::ALTER, old), (P::DROP, old), (P::CREATE, new), (P::INSERT, new)];
    needs.into_iter().try_for_each(|(privilege, table)| access.check_table(privilege, table))
}

pub(super) fn admin(access: &Access, statement: &AdminStatement, current: Option<&str>) -> Result<()> {
    access.check_any(match statement {
        AdminStatement::Show(what, _) => return show(access, what, current),
        AdminStatement::Maintain { tables, .. } => {
            return tables.iter().try_for_each(|table| access.check_table(P::SELECT, &table.qualify(current)?));
        }
        AdminStatement::FlushTables { .. } => P::RELOAD | P::FLUSH_TABLES,
        AdminStatement::FlushStatus => P::RELOAD,
        AdminStatement::ShowBinlogEvents(_) => P::REPLICATION_SLAVE,
        AdminStatement::ChangeSource(_)
        | AdminStatement::ChangeFilters(_)
        | AdminStatement::StartReplica { .. }
        | AdminStatement::StartReplicaUntil(_)
        | AdminStatement::StopReplica { .. } => P::SUPER | P::REPLICATION_SLAVE_ADMIN,
        AdminStatement::ResetReplica { .. } | AdminStatement::FlushEngineLogs | AdminStatement::FlushLogs => P::RELOAD,
        AdminStatement::ForgetSource => P::RELOAD,
        AdminStatement::CopyFromSource { .. } => P::SUPER,
        AdminStatement::ResetPersist { .. } => P::SUPER | P::SYSTEM_VARIABLES_ADMIN,
        AdminStatement::PurgeLogs(_) => P::SUPER | P::BINLOG_ADMIN,
    })
}

/// Lists are open to all, and leave out the rows that the reader may not see.
fn show(access: &Access, show: &Show, current: Option<&str>) -> Result<()> {
    match show {
        Show::Replicas { .. } => access.check_any(P::REPLICATION_SLAVE),
        Show::ReplicaStatus { .. }
        | Show::ClusterNodes
        | Show::BinaryLogStatus
        | Show::BinaryLogs
        | Show::ConflictRules { .. } => access.check_any(P::SUPER | P::REPLICATION_CLIENT),
        Show::ListIn(_, database) => enters(access, choose_database(database.as_deref(), current)?),
        Show::CreateDatabase { name, .. } => enters(access, name),
        Show::ListOf(_, table) | Show::CreateTable { table } => match table.qualify(current)? {
            name if is_information_schema(&name.database) => Ok(()),
            name => access.check_sees(&name),
        },
        Show::List(_) | Show::Variables { .. } | Show::Status { .. } => Ok(()),
    }
}

fn enters(access: &Access, database: &str) -> Result<()> {
    if is_information_schema(database) { Ok(()) } else { access.check_enters(database) }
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
