//! The body of CREATE TABLE: columns, keys and options, checked against MySQL's limits.

use std::collections::HashSet;

use super::cursor::Cursor;
use super::ddl_column::ColumnSpec;
use super::ddl_key;
use super::ddl_options::TableOptions;
use super::ddl_partition::Partitioning;
use crate::error::{Code, Error, Result};
use crate::schema::{Column, DdlSettings, KeySpec, TableDef, wrong_auto_key};
use crate::value::{ColumnType, Storage};

const MAX_ROW_BYTES: usize = 65_535;

/// Parses what follows the table's name into `def`, which has the database's collation and no columns.
pub(super) fn table_def(cursor: &mut Cursor, mut def: TableDef, settings: &DdlSettings) -> Result<TableDef> {
    refuse_query(cursor)?;
    let (mut specs, mut keys, mut options) = (Vec::new(), Vec::new(), TableOptions::default());
    if cursor.accept("(") {
        cursor.list(|cursor| {
            match ddl_key::accept_key(cursor)? {
                Some(key) => keys.push(key),
                None if specs.len() == TableDef::MAX_COLUMNS => return Err(too_many_columns()),
                None => specs.push(ColumnSpec::parse(cursor, &mut keys)?),
            }
            Ok(())
        })?;
        cursor.expect(")")?;
    }
    while options.accept(cursor, settings.sql_mode)? {
        if cursor.accept(",") && cursor.at_end() {
            return Err(cursor.syntax_error());
        }
    }
    let partitioning = Partitioning::accept(cursor)?;
    refuse_query(cursor)?;
    cursor.expect_end()?;

    specs.iter().try_for_each(ColumnSpec::check_form)?;
    options.apply(&mut def)?;
    let mut wrong_default = None;
    for spec in &specs {
        let (column, fault) = spec.resolve(def.collation, settings)?;
        def.columns.push(column);
        wrong_default = wrong_default.or(fault);
    }
    complete(&mut def, &keys, |column| specs[column].asks_for_null())?;
    partitioning.iter().try_for_each(|partitioning| partitioning.check(&def))?;
    wrong_default.map_or(Ok(def), Err)
}

fn refuse_query(cursor: &Cursor) -> Result<()> {
    match ["AS", "SELECT", "( SELECT", "IGNORE", "REPLACE", "WITH"].iter().any(|start| cursor.sees(start)) {
        true => Err(Error::unsupported("CREATE TABLE ... SELECT")),
        false => Ok(()),
    }
}

pub(super) fn too_many_columns() -> Error {
    Error::new(Code::TOO_MANY_COLUMNS, "Too many columns")
}

/// Checks a new or altered table's columns, and gives it its keys.
pub(super) fn complete(def: &mut TableDef, keys: &[KeySpec], asks_for_null: impl Fn(usize) -> bool) -> Result<()> {
    check_columns(&def.columns)?;
    def.add_keys(keys, asks_for_null)?;
    check_row_size(&def.columns)
}

fn check_columns(columns: &[Column]) -> Result<()> {
    if columns.is_empty() {
        return Err(Error::new(Code::NO_COLUMNS, "A table must have at least one visible column."));
    }
    if columns.len() > TableDef::MAX_COLUMNS {
        return Err(too_many_columns());
    }
    let mut seen = HashSet::new();
    if let Some(column) = columns.iter().find(|column| !seen.insert(column.name.to_lowercase())) {
        return Err(Error::new(Code::DUPLICATE_COLUMN, format!("Duplicate column name '{}'", column.name)));
    }
    if columns.iter().filter(|column| column.auto_increment).count() > 1 {
        return Err(wrong_auto_key());
    }
    Ok(())
}

/// Counts as MySQL does, where a TEXT or BLOB is a length and a pointer.
fn check_row_size(columns: &[Column]) -> Result<()> {
    let column_bytes = |column: &Column| match (column.ty, column.ty.storage()) {
        (_, Storage::Fixed { bytes }) => usize::from(bytes),
        (ColumnType::Text { length_bytes, .. }, _) => usize::from(length_bytes) + 8,
        (ColumnType::Json, _) => 12,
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
