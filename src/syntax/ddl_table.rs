//! The body of CREATE TABLE: columns, keys and options, checked against MySQL's limits.

use std::collections::HashSet;

use super::cursor::Cursor;
use super::ddl_column::ColumnSpec;
use super::ddl_key::{self, Key};
use super::ddl_partition::check_partitioning;
use super::ddl_type::CollationChoice;
use crate::error::{Code, Error, Result};
use crate::schema::{Column, TableDef, TableName};
use crate::value::{Collation, ColumnType, Storage};

/// InnoDB's limit, so that a MySQL replica can hold any table.
const MAX_COLUMNS: usize = 1017;
const MAX_ROW_BYTES: usize = 65_535;

/// Parses what follows the table's name. `inherited` is the database's collation.
pub(super) fn table_def(cursor: &mut Cursor, name: TableName, inherited: Collation) -> Result<TableDef> {
    cursor.refuse("CREATE TABLE ...", &["LIKE", "( LIKE", "AS", "SELECT", "( SELECT"])?;
    let (mut specs, mut keys) = (Vec::new(), Vec::new());
    cursor.expect("(")?;
    cursor.list(|cursor| {
        match ddl_key::accept_key(cursor)? {
            Some(key) => keys.push(key),
            None if specs.len() == MAX_COLUMNS => return Err(Error::new(Code::TOO_MANY_COLUMNS, "Too many columns")),
            None => specs.push(ColumnSpec::parse(cursor, &mut keys)?),
        }
        Ok(())
    })?;
    cursor.expect(")")?;
    let (collation, first_auto_increment) = options(cursor, inherited)?;

    let columns = specs.iter().map(|spec| spec.resolve(collation)).collect::<Result<Vec<_>>>()?;
    check_columns(&columns)?;
    let mut def =
        TableDef { name, collation, columns, primary_key: Vec::new(), indexes: Vec::new(), first_auto_increment };
    for key in &keys {
        match key {
            Key::Primary(names) => set_primary_key(&mut def, names, &specs)?,
            Key::Secondary(index) => def.alter(index)?,
        }
    }
    check_partitioning(cursor, &def)?;
    def.check_auto_increment()?;
    check_row_size(&def.columns)?;
    if def.primary_key.is_empty() {
        return Err(Error::unsupported("tables without a primary key"));
    }
    Ok(def)
}

/// The table's collation and its first AUTO_INCREMENT value.
fn options(cursor: &mut Cursor, inherited: Collation) -> Result<(Collation, u64)> {
    let mut choice = CollationChoice::default();
    let mut first_auto_increment = 1;
    while !cursor.at_end() && !cursor.sees("PARTITION BY") {
        if cursor.accept("DEFAULT") {
            if !choice.accept_option(cursor)? {
                return Err(cursor.syntax_error());
            }
        } else if cursor.accept("ENGINE") {
            cursor.accept("=");
            let engine = cursor.word_or_string()?;
            if !["NDB", "NDBCLUSTER"].iter().any(|ours| ours.eq_ignore_ascii_case(&engine)) {
                return Err(Error::unsupported(format_args!("ENGINE={engine:.64}")));
            }
        } else if cursor.accept("AUTO_INCREMENT") {
            cursor.accept("=");
            first_auto_increment = cursor.number::<u64>()?.max(1);
        } else if cursor.accept_any(&["MAX_ROWS", "MIN_ROWS"]) {
            // Hints for sizing, not limits.
            cursor.accept("=");
            cursor.number::<u64>()?;
        } else if !choice.accept_option(cursor)? && !ddl_key::accept_comment(cursor)? {
            return Err(cursor.unsupported("CREATE TABLE ..."));
        }
        if cursor.accept(",") && cursor.at_end() {
            return Err(cursor.syntax_error());
        }
    }
    Ok((choice.resolve(inherited)?, first_auto_increment))
}

fn check_columns(columns: &[Column]) -> Result<()> {
    if columns.is_empty() {
        return Err(Error::new(Code::NO_COLUMNS, "A table must have at least one visible column."));
    }
    let mut seen = HashSet::new();
    match columns.iter().find(|column| !seen.insert(column.name.to_lowercase())) {
        Some(column) => Err(Error::new(Code::DUPLICATE_COLUMN, format!("Duplicate column name '{}'", column.name))),
        None => Ok(()),
    }
}

fn set_primary_key(def: &mut TableDef, names: &[String], specs: &[ColumnSpec]) -> Result<()> {
    if !def.primary_key.is_empty() {
        return Err(Error::new(Code::MULTIPLE_PRIMARY_KEYS, "Multiple primary key defined"));
    }
    def.primary_key = def.key_columns(names)?;
    for &position in &def.primary_key {
        if specs[position].asks_for_null() {
            let message = "All parts of a PRIMARY KEY must be NOT NULL; if you need NULL in a key, use UNIQUE instead";
            return Err(Error::new(Code::NULLABLE_PRIMARY_KEY, message));
        }
        def.columns[position].nullable = false;
    }
    Ok(())
}

/// Counts as MySQL does, where a TEXT or BLOB is a length and a pointer.
fn check_row_size(columns: &[Column]) -> Result<()> {
    let column_bytes = |column: &Column| match (column.ty, column.ty.storage()) {
        (_, Storage::Fixed { bytes }) => usize::from(bytes),
        (ColumnType::Text { length_bytes, .. }, _) => usize::from(length_bytes) + 8,
        (ColumnType::Char { .. }, Storage::Prefixed { max_bytes, .. }) => max_bytes as usize,
        (_, Storage::Prefixed { length_bytes, max_bytes }) => usize::from(length_bytes) + max_bytes as usize,
    };
    let null_bytes = columns.iter().filter(|column| column.nullable).count().div_ceil(8);
    if null_bytes + columns.iter().map(column_bytes).sum::<usize>() > MAX_ROW_BYTES {
        let message = format!(
            "Row size too large. The maximum row size, not counting BLOBs, is {MAX_ROW_BYTES}. \
             You have to change some columns to TEXT or BLOBs"
        );
        return Err(Error::new(Code::ROW_TOO_LARGE, message));
    }
    Ok(())
}
