//! The rules for keys and indexes, shared by CREATE TABLE and ALTER TABLE.

use super::{Alteration, IndexDef, TableDef};
use crate::error::{Code, Error, Result};
use crate::value::{ColumnType, Storage};

const MAX_KEY_PARTS: usize = 16;
/// InnoDB's limit, so that a MySQL replica can hold any table.
const MAX_KEY_BYTES: u32 = 3072;
const PRIMARY: &str = "PRIMARY";

impl TableDef {
    /// Adds or drops an index. After an error the definition is unchanged.
    pub fn alter(&mut self, alteration: &Alteration) -> Result<()> {
        match alteration {
            Alteration::AddIndex { name, columns, unique } => self.add_index(name.as_deref(), columns, *unique),
            Alteration::DropIndex { name } => self.drop_index(name),
        }
    }

    /// The position of a secondary index. Index names ignore case.
    pub fn index(&self, name: &str) -> Option<usize> {
        let lowered = name.to_lowercase();
        self.indexes.iter().position(|index| index.name.to_lowercase() == lowered)
    }

    /// The positions of the named columns, if they can form a key.
    pub fn key_columns(&self, names: &[String]) -> Result<Vec<usize>> {
        if names.len() > MAX_KEY_PARTS {
            let message = format!("Too many key parts specified; max {MAX_KEY_PARTS} parts allowed");
            return Err(Error::new(Code::TOO_MANY_KEY_PARTS, message));
        }
        let mut positions = Vec::with_capacity(names.len());
        let mut key_bytes = 0;
        for name in names {
            let position = self.column(name).ok_or_else(|| {
                Error::new(Code::UNKNOWN_KEY_COLUMN, format!("Key column '{name}' doesn't exist in table"))
            })?;
            if positions.contains(&position) {
                return Err(Error::new(Code::DUPLICATE_COLUMN, format!("Duplicate column name '{name}'")));
            }
            let ty = self.columns[position].ty;
            if ty == ColumnType::Json {
                return Err(Error::new(Code::JSON_IN_KEY, format!("JSON column '{name}' cannot be indexed")));
            }
            if matches!(ty, ColumnType::Text { .. }) {
                let message = format!("BLOB/TEXT column '{name}' used in key specification without a key length");
                return Err(Error::new(Code::BLOB_IN_KEY, message));
            }
            key_bytes += match ty.storage() {
                Storage::Prefixed { max_bytes: 0, .. } => {
                    let message = format!("The used storage engine can't index column '{name}'");
                    return Err(Error::new(Code::UNINDEXABLE_COLUMN, message));
                }
                Storage::Fixed { bytes } => bytes.into(),
                Storage::Prefixed { max_bytes, .. } => max_bytes,
            };
            positions.push(position);
        }
        if key_bytes > MAX_KEY_BYTES {
            let message = format!("Specified key was too long; max key length is {MAX_KEY_BYTES} bytes");
            return Err(Error::new(Code::KEY_TOO_LONG, message));
        }
        Ok(positions)
    }

    /// Checks that at most one column is AUTO_INCREMENT, and that it leads a key.
    pub fn check_auto_increment(&self) -> Result<()> {
        let leads_a_key = |column: usize| {
            self.primary_key.first() == Some(&column)
                || self.indexes.iter().any(|index| index.columns.first() == Some(&column))
        };
        let mut automatic = (0..self.columns.len()).filter(|&column| self.columns[column].auto_increment);
        if automatic.next().is_none_or(leads_a_key) && automatic.next().is_none() {
            return Ok(());
        }
        let message = "Incorrect table definition; there can be only one auto column and it must be defined as a key";
        Err(Error::new(Code::WRONG_AUTO_KEY, message))
    }

    fn add_index(&mut self, name: Option<&str>, columns: &[String], unique: bool) -> Result<()> {
        // The primary key counts towards the limit.
        if self.indexes.len() + 1 >= Self::MAX_INDEXES {
            let message = format!("Too many keys specified; max {} keys allowed", Self::MAX_INDEXES);
            return Err(Error::new(Code::TOO_MANY_INDEXES, message));
        }
        let columns = self.key_columns(columns)?;
        let &first = columns.first().ok_or_else(|| Error::new(Code::SYNTAX, "An index needs a column"))?;
        let name = match name {
            None => self.unused_index_name(&self.columns[first].name),
            Some(name) if name.is_empty() || name.ends_with(' ') || name.eq_ignore_ascii_case(PRIMARY) => {
                return Err(Error::new(Code::WRONG_INDEX_NAME, format!("Incorrect index name '{name}'")));
            }
            Some(name) if self.index(name).is_some() => {
                return Err(Error::new(Code::DUPLICATE_INDEX, format!("Duplicate key name '{name}'")));
            }
            Some(name) => name.to_owned(),
        };
        self.indexes.push(IndexDef { name, columns, unique });
        Ok(())
    }

    /// `column`, or else `column_2`, `column_3` and so on.
    fn unused_index_name(&self, column: &str) -> String {
        let mut name = column.to_owned();
        let mut suffix = 1;
        while name.eq_ignore_ascii_case(PRIMARY) || self.index(&name).is_some() {
            suffix += 1;
            // Cut so that the name stays a valid identifier.
            name = format!("{column:.61}_{suffix}");
        }
        name
    }

    fn drop_index(&mut self, name: &str) -> Result<()> {
        if name.eq_ignore_ascii_case(PRIMARY) {
            return Err(Error::unsupported("dropping the primary key"));
        }
        let position = self.index(name).ok_or_else(|| {
            Error::new(Code::DROP_MISSING_INDEX, format!("Can't DROP '{name}'; check that column/key exists"))
        })?;
        let index = self.indexes.remove(position);
        self.check_auto_increment().inspect_err(|_| self.indexes.insert(position, index))
    }
}
