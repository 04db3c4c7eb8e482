//! SHOW statements.

use super::report::{Report, text};
use super::{Admin, Variables, describe};
use crate::accounts::Access;
use crate::error::{Code, Error, Result};
use crate::schema::DatabaseDef;
use crate::store::TableKind;
use crate::syntax::{Show, TableReference, choose_database};
use crate::txn::Catalog;
use crate::value::Collation;

/// The names of databases and tables are case-sensitive; those of columns and variables are not.
const EXACT: Collation = Collation::Utf8mb4Bin;
const ANY_CASE: Collation = Collation::Utf8mb4AiCi;
const NAME_AND_VALUE: [&str; 2] = ["Variable_name", "Value"];

impl Admin {
    pub(super) async fn show(
        &self,
        show: &Show,
        current: Option<&str>,
        variables: &Variables,
        access: &Access,
    ) -> Result<Report> {
        let catalog = self.engine.catalog();
        let find = |table: &TableReference| catalog.table(&table.qualify(current)?);
        match show {
            Show::ReplicaStatus { old_names } => Ok(self.replica_status(*old_names)),
            Show::BinaryLogStatus => Ok(self.binary_log_status().await?),
            Show::BinaryLogs => self.binary_logs(),
            Show::ConflictRules { table } => {
                self.conflict_rules(table.as_ref().map(|table| table.qualify(current)).transpose()?)
            }
            Show::Databases { like } => {
                let names = sorted(
                    catalog.databases().map(|database| &database.name).filter(|name| access.sees_database(name)),
                );
                Report::new([heading("Database", like)], names.map(|name| vec![text(name)]))
                    .like(like.as_deref(), EXACT)
            }
            Show::Tables { database, full, like } => {
                tables(&catalog, choose_database(database.as_deref(), current)?, *full, like, access)
            }
            Show::Columns { table, full, like } => {
                describe::columns(find(table)?.def(), *full).like(like.as_deref(), ANY_CASE)
            }
            Show::Indexes { table } => Ok(describe::indexes(find(table)?.def())),
            Show::CreateDatabase { name } => {
                let sql = describe::create_database(find_database(&catalog, name)?);
                Ok(Report::new(["Database", "Create Database"], [vec![text(name), text(sql)]]))
            }
            Show::CreateTable { table } => {
                let found = find(table)?;
                let sql = describe::create_table(found.def(), found.peek_auto_increment());
                Ok(Report::new(["Table", "Create Table"], [vec![text(&table.table), text(sql)]]))
            }
            Show::Variables { global, like } => {
                let rows = self.list_variables(variables, *global).into_iter();
                Report::new(NAME_AND_VALUE, rows.map(|(name, value)| vec![text(name), text(value)]))
                    .like(like.as_deref(), ANY_CASE)
            }
            Show::Status { like } => {
                let rows = [("Open_epoch", self.engine.open_epoch().0), ("Uptime", self.started.elapsed().as_secs())];
                Report::new(
                    NAME_AND_VALUE,
                    rows.into_iter()
                        .chain(self.conflict_status())
                        .map(|(name, value)| vec![text(name), text(value.to_string())]),
                )
                .like(like.as_deref(), ANY_CASE)
            }
            // No statement raises a warning.
            Show::Warnings => Ok(Report::new(["Level", "#Code", "Message"], [])),
        }
    }
}

fn tables(catalog: &Catalog, database: &str, full: bool, like: &Option<String>, access: &Access) -> Result<Report> {
    find_database(catalog, database)?;
    let visible = catalog.tables(database).filter(|table| !matches!(table.kind(), TableKind::Internal));
    let names =
        sorted(visible.filter(|table| access.sees_table(&table.def().name)).map(|table| &table.def().name.table));
    let heading = heading(&format!("Tables_in_{database}"), like);
    let report = if full {
        Report::new([&heading, "Table_type"], names.map(|name| vec![text(name), text("BASE TABLE")]))
    } else {
        Report::new([heading], names.map(|name| vec![text(name)]))
    };
    report.like(like.as_deref(), EXACT)
}

fn find_database<'a>(catalog: &'a Catalog, name: &str) -> Result<&'a DatabaseDef> {
    catalog.database(name).ok_or_else(|| Error::new(Code::UNKNOWN_DATABASE, format!("Unknown database '{name}'")))
}

fn heading(name: &str, like: &Option<String>) -> String {
    like.as_ref().map_or_else(|| name.to_owned(), |pattern| format!("{name} ({pattern})"))
}

fn sorted<'a>(names: impl Iterator<Item = &'a String>) -> impl Iterator<Item = &'a String> {
    let mut names: Vec<_> = names.collect();
    names.sort();
    names.into_iter()
}
