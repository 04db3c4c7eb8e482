//! Works out the steps of a DDL statement, or why it cannot be carried out.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Catalog, Issuer, SchemaChange, system};
use crate::error::{Code, Error, Result};
use crate::schema::{Alteration, Ddl, Reshape, TableDef, TableId, TableName};
use crate::store::Table;

/// Plans a statement any number of times. Its new tables get the same ids each time.
pub(super) struct Planner<'a> {
    ddl: &'a Ddl,
    issuer: Issuer,
    ids: Vec<TableId>,
}

/// A table that goes, and what takes its place.
struct Replacement<'a> {
    old: &'a Table,
    def: TableDef,
    keeps_rows: bool,
    reshape: Option<Reshape>,
}

fn refuse_system(database: &str) -> Result<()> {
    let is_mysqls = ["information_schema", "performance_schema"].iter().any(|name| name.eq_ignore_ascii_case(database));
    if system::is_system_database(database) || is_mysqls {
        return Err(Error::new(Code::SYSTEM_SCHEMA, format!("Access to system schema '{database}' is rejected.")));
    }
    Ok(())
}

fn user_table<'a>(catalog: &'a Catalog, name: &TableName) -> Result<&'a Arc<Table>> {
    refuse_system(&name.database).and_then(|()| catalog.table(name))
}

fn check_new_name(catalog: &Catalog, name: &TableName, is_taken: bool) -> Result<()> {
    if is_taken {
        return Err(Error::new(Code::TABLE_EXISTS, format!("Table '{}' already exists", name.table)));
    }
    refuse_system(&name.database).and_then(|()| catalog.find_database(&name.database)).map(drop)
}

fn drop_table(table: &Arc<Table>) -> SchemaChange {
    SchemaChange::DropTable(table.schema.id)
}

#[cold]
pub fn table_changed() -> Error {
    Error::new(Code::TABLE_CHANGED, "Table definition has changed, please retry transaction")
}

impl Catalog {
    /// The errors that a statement's IF EXISTS or IF NOT EXISTS would turn into notes.
    pub fn excuses(&self, ddl: &Ddl) -> Vec<Error> {
        match ddl {
            Ddl::CreateDatabase { def, .. } if self.database(&def.name).is_some() => {
                vec![Error::new(
                    Code::DATABASE_EXISTS,
                    format!("Can't create database '{}'; database exists", def.name),
                )]
            }
            Ddl::DropDatabase { name, .. } if self.database(name).is_none() => {
                let message = format!("Can't drop database '{name}'; database doesn't exist");
                vec![Error::new(Code::DROP_MISSING_DATABASE, message)]
            }
            Ddl::CreateTable { def, .. } if self.table(&def.name).is_ok() => {
                check_new_name(self, &def.name, true).err().into_iter().collect()
            }
            Ddl::DropTables { names, .. } => {
                let missing = names.iter().filter(|name| self.table(name).is_err());
                missing.map(|name| Error::new(Code::DROP_MISSING_TABLE, format!("Unknown table '{name}'"))).collect()
            }
            _ => Vec::new(),
        }
    }
}

impl<'a> Planner<'a> {
    pub fn new(ddl: &'a Ddl, issuer: Issuer) -> Self {
        Self { ddl, issuer, ids: Vec::new() }
    }

    pub fn plan(&mut self, catalog: &Catalog) -> Result<Vec<SchemaChange>> {
        match (self.ddl, catalog.excuses(self.ddl).into_iter().next()) {
            (Ddl::DropTables { names, if_exists }, excuse) => {
                names.iter().try_for_each(|name| refuse_system(&name.database))?;
                excuse.filter(|_| !if_exists).map_or(Ok(()), Err)?;
                Ok(names.iter().filter_map(|name| catalog.table(name).ok()).map(drop_table).collect())
            }
            (
                Ddl::CreateDatabase { if_not_exists: true, .. }
                | Ddl::DropDatabase { if_exists: true, .. }
                | Ddl::CreateTable { if_not_exists: true, .. },
                Some(_),
            ) => Ok(Vec::new()),
            (_, Some(error)) => Err(error),
            (Ddl::CreateDatabase { def, .. }, _) => {
                refuse_system(&def.name).map(|()| vec![SchemaChange::CreateDatabase(def.clone())])
            }
            (Ddl::AlterDatabase { def }, _) => {
                refuse_system(&def.name).and_then(|()| catalog.find_database(&def.name))?;
                Ok(vec![SchemaChange::CreateDatabase(def.clone())])
            }
            (Ddl::DropDatabase { name, .. }, _) => {
                refuse_system(name)?;
                Ok(catalog.tables(name).map(drop_table).chain([SchemaChange::DropDatabase(name.clone())]).collect())
            }
            (Ddl::CreateTable { def, .. }, _) => {
                check_new_name(catalog, &def.name, false)?;
                let id = self.id(0, catalog);
                Ok(vec![SchemaChange::CreateTable { id, def: def.clone(), rows_of: None, reshape: None }])
            }
            (Ddl::Truncate { name }, _) => {
                let old = user_table(catalog, name)?;
                // Writes that were made here after another cluster's TRUNCATE outlive it.
                let keeps_rows = self.issuer.stamp.is_some() && old.format().latest_wins;
                let def = TableDef { first_auto_increment: 1, ..old.def().clone() };
                Ok(self.replace(vec![Replacement { old, def, keeps_rows, reshape: None }], catalog))
            }
            (Ddl::RenameTables { pairs }, _) => Ok(self.replace(rename(catalog, pairs)?, catalog)),
            (Ddl::AlterTable(alteration), _) => Ok(self.replace(alter(catalog, alteration)?, catalog)),
        }
    }

    fn id(&mut self, number: usize, catalog: &Catalog) -> TableId {
        if number == self.ids.len() {
            self.ids.push(catalog.reserve_id());
        }
        self.ids[number]
    }

    /// All tables go before any comes, as one may take another's name.
    fn replace(&mut self, replacements: Vec<Replacement>, catalog: &Catalog) -> Vec<SchemaChange> {
        let mut changes: Vec<_> = replacements.iter().map(|it| SchemaChange::DropTable(it.old.schema.id)).collect();
        for (number, Replacement { old, def, keeps_rows, reshape }) in replacements.into_iter().enumerate() {
            let (id, rows_of) = (self.id(number, catalog), keeps_rows.then_some(old.schema.id));
            changes.push(SchemaChange::CreateTable { id, def, rows_of, reshape });
        }
        changes
    }
}

fn rename<'a>(catalog: &'a Catalog, pairs: &[(TableName, TableName)]) -> Result<Vec<Replacement<'a>>> {
    // The names that the pairs so far have given or taken away.
    let mut moved: BTreeMap<&TableName, Option<&Table>> = BTreeMap::new();
    for (old, new) in pairs {
        let holder = |name| moved.get(name).copied().unwrap_or_else(|| catalog.table(name).ok().map(|it| &**it));
        refuse_system(&old.database)?;
        if holder(new).is_none() {
            catalog.find_database(&old.database)?;
        }
        check_new_name(catalog, new, holder(new).is_some())?;
        let table = holder(old).ok_or_else(|| super::catalog::unknown_table(old))?;
        moved.extend([(old, None), (new, Some(table))]);
    }
    let replacement = |(name, table): (&TableName, Option<&'a Table>)| {
        let def = TableDef { name: name.clone(), ..table?.def().clone() };
        Some(Replacement { old: table?, def, keeps_rows: true, reshape: None })
    };
    Ok(moved.into_iter().filter_map(replacement).collect())
}

fn alter<'a>(catalog: &'a Catalog, alteration: &Alteration) -> Result<Vec<Replacement<'a>>> {
    let Alteration { from, to, reshape, .. } = alteration;
    let old = user_table(catalog, &from.name)?;
    if old.def() != from {
        return Err(table_changed());
    }
    if to.name != from.name {
        check_new_name(catalog, &to.name, catalog.table(&to.name).is_ok())?;
    }
    if alteration.changes_nothing() {
        return Ok(Vec::new());
    }
    Ok(vec![Replacement { old, def: to.clone(), keeps_rows: true, reshape: Some(reshape.clone()) }])
}
