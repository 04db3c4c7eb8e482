//! SHOW CONFLICT RULES, and the status variables of conflict handling.

use super::Admin;
use super::report::{Field, Report, number, text};
use crate::conflict::{Handling, Role, Rule, Stream};
use crate::error::{Code, Error, Result};
use crate::schema::{TableKind, TableName};
use crate::store::Table;

impl Admin {
    pub(super) fn conflict_role(&self) -> Role {
        self.replica.as_ref().map_or(Role::None, |replica| replica.tuning.conflicts.lock().role)
    }

    pub(super) fn change_conflict_role(&self, name: &str) -> Result<()> {
        let role = name.parse().map_err(|_| {
            let message = format!("Variable 'ndb_applier_conflict_role' can't be set to the value of '{name:.200}'");
            Error::new(Code::WRONG_VARIABLE_VALUE, message)
        })?;
        self.replica()?.change_role(role)
    }

    pub(super) fn conflict_status(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let monitor = self.replica.as_ref().map(|replica| *replica.tuning.conflicts.lock()).unwrap_or_default();
        monitor.report().chain([("Epochline_tombstones", self.engine.tombstone_count())])
    }

    pub(super) fn conflict_rules(&self, only: Option<TableName>) -> Result<Report> {
        let (catalog, rows, role) = (self.engine.catalog(), self.engine.rule_rows(), self.conflict_role());
        let describe = |table: &Table| {
            let name = &table.def().name;
            let details = match Rule::find(&self.engine, &catalog, &rows, table.def()) {
                Ok(rule) => details(table, Handling::new(rule, role, Stream::Stamped), role),
                Err(error) => {
                    [text("INVALID"), text(""), number(0u64), text(""), text(format!("stop: {}", error.message()))]
                }
            };
            [text(&name.database), text(&name.table)].into_iter().chain(details).collect()
        };
        let columns = ["Database", "Table", "Function", "Matched_row", "#Binlog_type", "Exceptions_table", "Program"];
        let tables: Vec<_> = match only {
            Some(name) => vec![catalog.table(&name)?],
            None => catalog.databases().flat_map(|database| catalog.tables(&database.name)).collect(),
        };
        let tables = tables.into_iter().filter(|table| table.kind() == TableKind::User);
        Ok(Report::new(columns, tables.map(|table| describe(table))))
    }
}

fn details(table: &Table, handling: Handling, role: Role) -> [Field; 5] {
    let Rule { row, format, exceptions, .. } = &handling.rule;
    let function = match row.as_ref().and_then(|row| row.function.as_deref()) {
        Some(function) => String::from_utf8_lossy(function),
        None => if format.latest_wins { "LATEST_WRITE_WINS" } else { "NONE" }.into(),
    };
    let program = match handling.lacks_role(role) {
        true => "stop: ndb_applier_conflict_role is NONE".into(),
        false => handling.program.listing(&table.schema),
    };
    [
        text(function),
        text(row.as_ref().map(ToString::to_string).unwrap_or_default()),
        number(row.as_ref().map_or(0, |row| row.binlog_type)),
        text(exceptions.as_ref().map_or("", |exceptions| &exceptions.table.def().name.table)),
        text(program),
    ]
}
