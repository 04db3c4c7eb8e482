//! The tables and columns that a FROM clause gives names to.

use std::rc::Rc;

use crate::error::{Code, Error, Result};
use crate::mysql::column_flag;
use crate::schema::{TableDef, same_name};
use crate::sql::bind::Clause;
use crate::sql::scalar::Scalar;
use crate::sql::shape::Shape;
use crate::syntax::statement::ColumnName;
use crate::value::ColumnType;

/// A column of a table or of a result.
#[derive(Clone)]
pub struct Item {
    pub name: String,
    pub scalar: Scalar,
    /// The table that it is taken from as it is.
    pub table: Option<Rc<TableLabel>>,
    /// A stored column's type and flags.
    pub declared: Option<(Shape, u16)>,
}

/// What a statement calls a table.
#[derive(PartialEq)]
pub struct TableLabel {
    /// Empty for a derived table.
    pub database: String,
    pub name: String,
}

impl Item {
    pub fn computed(name: String, scalar: Scalar) -> Self {
        Self { name, scalar, table: None, declared: None }
    }

    /// Column names ignore case.
    pub fn is_named(&self, name: &str) -> bool {
        same_name(&self.name, name)
    }
}

pub struct NamedTable {
    pub label: Rc<TableLabel>,
    pub columns: Vec<Rc<Item>>,
    /// Those that `*` leaves out.
    pub hidden: Vec<Rc<Item>>,
}

impl NamedTable {
    pub fn is_named(&self, qualifier: &[String]) -> bool {
        match qualifier {
            [table] => *table == self.label.name,
            [database, table] => database.eq_ignore_ascii_case(&self.label.database) && *table == self.label.name,
            _ => false,
        }
    }
}

#[derive(Default)]
pub struct Names {
    pub tables: Vec<NamedTable>,
    /// What `*` stands for. A column that USING joins is there once.
    pub columns: Vec<Rc<Item>>,
}

impl Names {
    pub fn of_table(label: Rc<TableLabel>, columns: Vec<Item>, hidden: Vec<Item>) -> Self {
        let own = |items: Vec<Item>| {
            Vec::from_iter(items.into_iter().map(|item| Rc::new(Item { table: Some(label.clone()), ..item })))
        };
        let (columns, hidden) = (own(columns), own(hidden));
        Self { columns: columns.clone(), tables: vec![NamedTable { label, columns, hidden }] }
    }

    pub fn append(&mut self, mut other: Self) -> Result<()> {
        for NamedTable { label, .. } in &other.tables {
            if self.tables.iter().any(|table| table.label == *label) {
                return Err(Error::new(Code::REPEATED_TABLE, format!("Not unique table/alias: '{:.64}'", label.name)));
            }
        }
        self.tables.append(&mut other.tables);
        self.columns.append(&mut other.columns);
        Ok(())
    }

    pub fn find(&self, ColumnName { qualifier, name }: &ColumnName, clause: Clause) -> Result<Option<&Rc<Item>>> {
        let tables = || self.tables.iter().filter(|table| qualifier.is_empty() || table.is_named(qualifier));
        let found = match qualifier.is_empty() {
            true => only(self.columns.iter(), name, clause)?,
            false => only(tables().flat_map(|table| &table.columns), name, clause)?,
        };
        if found.is_some() { Ok(found) } else { only(tables().flat_map(|table| &table.hidden), name, clause) }
    }

    /// The columns of `qualifier.*`.
    pub fn all(&self, qualifier: &[String]) -> Result<&[Rc<Item>]> {
        if qualifier.is_empty() {
            return if self.tables.is_empty() {
                Err(Error::new(Code::NO_TABLES_USED, "No tables used"))
            } else {
                Ok(&self.columns)
            };
        }
        let unknown = || Error::new(Code::DROP_MISSING_TABLE, format!("Unknown table '{:.130}'", qualifier.join(".")));
        Ok(&self.tables.iter().find(|table| table.is_named(qualifier)).ok_or_else(unknown)?.columns)
    }

    /// The full name of a column, for a message.
    pub fn describe(&self, scalar: &Scalar) -> String {
        let mut columns = self
            .tables
            .iter()
            .flat_map(|table| table.columns.iter().chain(&table.hidden).map(move |item| (table, item)));
        let Some((table, item)) = columns.find(|(_, item)| item.scalar == *scalar) else { return String::new() };
        format!("{}.{}.{}", table.label.database, table.label.name, item.name).trim_start_matches('.').into()
    }
}

pub fn only<'a>(items: impl Iterator<Item = &'a Rc<Item>>, name: &str, clause: Clause) -> Result<Option<&'a Rc<Item>>> {
    let mut named = items.filter(|item| item.is_named(name));
    match named.next() {
        Some(first) if named.any(|other| other.scalar != first.scalar) => {
            Err(Error::new(Code::AMBIGUOUS_COLUMN, format!("Column '{name:.64}' in {} is ambiguous", clause.name())))
        }
        found => Ok(found),
    }
}

pub fn key_flags(def: &TableDef, position: usize) -> u16 {
    let flag = |set: bool, flag: u16| if set { flag } else { 0 };
    let column = &def.columns[position];
    let is_primary = def.primary_key.contains(&position);
    let led = || def.indexes.iter().filter(|index| index.columns.first() == Some(&position));
    let is_indexed = is_primary || def.indexes.iter().any(|index| index.columns.contains(&position));
    flag(is_primary, column_flag::PRIMARY_KEY)
        | flag(led().any(|index| index.unique && index.columns.len() == 1), column_flag::UNIQUE_KEY)
        | flag(led().any(|index| !index.unique || index.columns.len() > 1), column_flag::MULTIPLE_KEY)
        | flag(is_indexed, column_flag::PART_KEY)
        | flag(column.auto_increment, column_flag::AUTO_INCREMENT)
        | flag(!column.has_default(), column_flag::NO_DEFAULT_VALUE)
        | flag(column.on_update_now, column_flag::ON_UPDATE_NOW)
        | flag(
            matches!(column.ty, ColumnType::Timestamp { .. }) && (column.default_now || column.on_update_now),
            column_flag::TIMESTAMP,
        )
}
