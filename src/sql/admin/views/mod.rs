//! `information_schema`. A view's rows are made from the catalog whenever it is read, and SHOW lists them too.

mod accounts;
mod empty;
mod objects;
mod server;

use std::sync::LazyLock;

use super::report::{Field, Report};
use super::{Admin, Variables};
use crate::accounts::{Access, Privileges, accounts_table};
use crate::error::{Code, Error, Result};
use crate::schema::{DatabaseDef, TableDef, TableName};
use crate::store::Table;
use crate::txn::Catalog;
use crate::value::{Collation, Value, Zone};

const DATABASE: &str = "information_schema";

type Rows = Vec<Vec<Field>>;

struct View {
    name: &'static str,
    /// As [`Report::new`] takes them, set apart by spaces.
    columns: &'static str,
    rows: fn(&Visible) -> Rows,
}

fn all_views() -> impl Iterator<Item = &'static View> {
    objects::VIEWS.iter().chain(server::VIEWS).chain(accounts::VIEWS).chain(empty::VIEWS)
}

static DEFS: LazyLock<Vec<TableDef>> = LazyLock::new(|| {
    let def = |view: &View| Report::new(view.columns.split(' '), []).def(TableName::new(DATABASE, view.name));
    let mut defs: Vec<_> = all_views().map(def).collect();
    defs.sort_by(|left, right| left.name.cmp(&right.name));
    defs
});

/// Unlike other databases, it and its tables may be named in any case.
pub fn is_information_schema(database: &str) -> bool {
    database.eq_ignore_ascii_case(DATABASE)
}

fn find_def(name: &TableName) -> Option<&'static TableDef> {
    let is_it = |def: &&TableDef| def.name.table.eq_ignore_ascii_case(&name.table);
    is_information_schema(&name.database).then(|| DEFS.iter().find(is_it))?
}

/// The columns of a view. `None` if `name` is not one.
pub fn view_def(name: &TableName) -> Option<TableDef> {
    if *name == accounts_table() {
        return Some(Report::new(accounts::USERS.columns.split(' '), []).def(name.clone()));
    }
    find_def(name).cloned()
}

pub fn is_process_list(name: &TableName) -> bool {
    is_information_schema(&name.database) && name.table.eq_ignore_ascii_case(accounts::PROCESSLIST)
}

pub fn unknown_view(name: &str) -> Error {
    Error::new(Code::UNKNOWN_VIEW, format!("Unknown table '{}' in {DATABASE}", name.to_uppercase()))
}

/// A table, or a view, which has no `stored` rows.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub def: &'a TableDef,
    pub stored: Option<&'a Table>,
}

/// The part of the catalog that a reader may see and asks about.
pub(super) struct Visible<'a> {
    pub catalog: &'a Catalog,
    pub access: &'a Access,
    /// Defaults of TIMESTAMP columns are shown in it.
    pub zone: &'a Zone,
    pub tables: Vec<Subject<'a>>,
}

impl<'a> Visible<'a> {
    pub fn new(catalog: &'a Catalog, access: &'a Access, variables: &'a Variables) -> Self {
        Self { catalog, access, zone: &variables.time_zone, tables: Vec::new() }
    }

    /// By name.
    pub fn databases(&self) -> Vec<DatabaseDef> {
        let mut all: Vec<_> =
            self.catalog.databases().filter(|it| self.access.sees_database(&it.name)).cloned().collect();
        all.push(own_database());
        all.sort_by(|left, right| left.name.cmp(&right.name));
        all
    }

    pub fn database(&self, name: &str) -> Result<DatabaseDef> {
        if is_information_schema(name) { Ok(own_database()) } else { self.catalog.find_database(name).cloned() }
    }

    pub fn add_database(&mut self, name: &str) -> Result<()> {
        self.database(name)?;
        if is_information_schema(name) {
            self.tables.extend(DEFS.iter().map(|def| Subject { def, stored: None }));
        }
        let seen = self.catalog.tables(name).filter(|table| self.access.sees_table(&table.def().name));
        self.tables.extend(seen.map(|table| Subject { def: table.def(), stored: Some(table) }));
        Ok(())
    }

    pub fn add_table(&mut self, name: &TableName) -> Result<Subject<'a>> {
        let subject = if is_information_schema(&name.database) {
            Subject { def: find_def(name).ok_or_else(|| unknown_view(&name.table))?, stored: None }
        } else {
            let table = self.catalog.find_database(&name.database).and_then(|_| self.catalog.table(name))?;
            Subject { def: table.def(), stored: Some(table) }
        };
        self.tables.push(subject);
        Ok(subject)
    }

    /// A view, with the rows about the tables that were added.
    pub fn report(&self, name: &str) -> Result<Report> {
        let view = all_views().find(|view| view.name.eq_ignore_ascii_case(name)).ok_or_else(|| unknown_view(name))?;
        Ok(Report::new(view.columns.split(' '), (view.rows)(self)))
    }
}

fn own_database() -> DatabaseDef {
    DatabaseDef { name: DATABASE.into(), collation: Collation::Utf8mb4AiCi }
}

impl Admin {
    /// The rows of a view that `access` may see, with values in the order of [`view_def`]'s columns.
    pub fn view_rows(&self, name: &TableName, access: &Access, variables: &Variables) -> Result<Vec<Vec<Value>>> {
        let catalog = self.engine.catalog();
        let mut visible = Visible::new(&catalog, access, variables);
        if *name == accounts_table() {
            access.check_table(Privileges::SELECT, name)?;
            return Ok(Report::new(accounts::USERS.columns.split(' '), (accounts::USERS.rows)(&visible))
                .values()
                .collect());
        }
        for database in visible.databases() {
            visible.add_database(&database.name)?;
        }
        Ok(visible.report(&name.table)?.values().collect())
    }
}
