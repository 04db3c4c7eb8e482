//! PARTITION BY KEY, which in NDB chooses the columns that place a row.
//!
//! Rows are always placed by their whole primary key, and no statement can tell, so the clause is only checked.

use super::cursor::Cursor;
use crate::error::{Code, Error, Result};
use crate::schema::TableDef;

const MAX_PARTITIONS: u32 = 8192;

/// The names of the columns.
pub(super) struct Partitioning(Vec<String>);

impl Partitioning {
    /// Parses the clause, if it comes next.
    pub fn accept(cursor: &mut Cursor) -> Result<Option<Self>> {
        let start = cursor.position();
        if !cursor.accept("PARTITION BY") {
            return Ok(None);
        }
        if !cursor.accept_any(&["KEY", "LINEAR KEY"]) {
            return Err(cursor.unsupported("PARTITION BY"));
        }
        if cursor.accept("ALGORITHM =") && !cursor.accept_any(&["1", "2"]) {
            return Err(cursor.syntax_error());
        }
        cursor.expect("(")?;
        let names = if cursor.sees(")") { Vec::new() } else { cursor.list(Cursor::identifier)? };
        cursor.expect(")")?;
        if cursor.accept("PARTITIONS") {
            match cursor.number::<u32>()? {
                0 => return Err(Error::new(Code::NO_PARTITIONS, "Number of partitions = 0 is not an allowed value")),
                1..=MAX_PARTITIONS => {}
                _ => {
                    return Err(Error::new(
                        Code::TOO_MANY_PARTITIONS,
                        "Too many partitions (including subpartitions) were defined",
                    ));
                }
            }
        }
        if cursor.sees("(") || cursor.sees("SUBPARTITION") {
            return Err(Error::unsupported("named partitions and subpartitions"));
        }
        cursor.leave_unlogged(start);
        Ok(Some(Self(names)))
    }

    pub fn check(&self, def: &TableDef) -> Result<()> {
        let mut columns = Vec::new();
        for name in &self.0 {
            let column = def.column(name).ok_or_else(|| {
                Error::new(
                    Code::UNKNOWN_PARTITION_COLUMN,
                    "Field in list of fields for partition function not found in table",
                )
            })?;
            if columns.contains(&column) {
                return Err(Error::new(
                    Code::DUPLICATE_PARTITION_COLUMN,
                    format!("Duplicate partition field name '{name}'"),
                ));
            }
            columns.push(column);
        }
        if !def.primary_key.is_empty() && columns.iter().any(|column| !def.primary_key.contains(column)) {
            let message = "A PRIMARY KEY must include all columns in the table's partitioning function";
            return Err(Error::new(Code::PARTITION_OUTSIDE_KEY, message));
        }
        Ok(())
    }
}
