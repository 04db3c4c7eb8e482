//! The rules for keys and indexes, shared by CREATE TABLE and ALTER TABLE.

use super::{Column, IndexDef, KeyOptions, TableDef};
use crate::error::{Code, Error, Result};
use crate::value::{ColumnType, Storage};

const MAX_KEY_PARTS: usize = 16;
/// InnoDB's limit, so that a MySQL replica can hold any table.
const MAX_KEY_BYTES: u32 = 3072;
pub const PRIMARY: &str = "PRIMARY";

/// A key as a statement declares it, by the names of its columns.
#[derive(Clone, Debug)]
pub struct KeySpec {
    pub kind: KeyKind,
    /// Without one, an index is named after its first column.
    pub name: Option<String>,
    pub parts: Vec<KeyPart>,
    pub comment: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyKind {
    Primary,
    Unique,
    Plain,
}

#[derive(Clone, Debug)]
pub struct KeyPart {
    pub column: String,
    pub prefix_chars: Option<u32>,
    pub descending: bool,
}

impl KeySpec {
    /// What a column's PRIMARY KEY or UNIQUE attribute declares.
    pub fn on_column(kind: KeyKind, column: &str) -> Self {
        let part = KeyPart { column: column.into(), prefix_chars: None, descending: false };
        Self { kind, name: None, parts: vec![part], comment: String::new() }
    }
}

/// A table's key, primary or not.
#[derive(Clone, Copy)]
pub struct KeyRef<'a> {
    pub kind: KeyKind,
    pub name: &'a str,
    pub columns: &'a [usize],
    pub options: &'a KeyOptions,
}

/// Names of columns and indexes ignore case.
pub fn same_name(left: &str, right: &str) -> bool {
    if left.is_ascii() && right.is_ascii() {
        left.eq_ignore_ascii_case(right)
    } else {
        left.to_lowercase() == right.to_lowercase()
    }
}

impl TableDef {
    /// In MySQL's order: primary, unique without NULLs, other unique, the rest.
    pub fn keys(&self) -> Vec<KeyRef<'_>> {
        let primary = KeyRef {
            kind: KeyKind::Primary,
            name: PRIMARY,
            columns: &self.primary_key,
            options: &self.primary_options,
        };
        let mut keys = Vec::from_iter(Some(primary).filter(|key| !key.columns.is_empty()));
        keys.extend(self.indexes.iter().map(|IndexDef { name, columns, unique, options }| KeyRef {
            kind: if *unique { KeyKind::Unique } else { KeyKind::Plain },
            name,
            columns,
            options,
        }));
        keys.sort_by_key(|key| match key.kind {
            KeyKind::Primary => (0, false, false),
            KeyKind::Unique => (1, self.has_nullable(key.columns), !key.options.prefixes.is_empty()),
            KeyKind::Plain => (2, false, false),
        });
        keys
    }

    pub fn has_nullable(&self, columns: &[usize]) -> bool {
        columns.iter().any(|&column| self.columns[column].nullable)
    }

    /// The position of a secondary index.
    pub fn index(&self, name: &str) -> Option<usize> {
        self.indexes.iter().position(|index| same_name(&index.name, name))
    }

    /// Adds keys to a table that has none. `asks_for_null` tells the columns that were declared NULL.
    pub fn add_keys(&mut self, keys: &[KeySpec], asks_for_null: impl Fn(usize) -> bool) -> Result<()> {
        if keys.len() > Self::MAX_INDEXES
            || keys.iter().filter(|it| it.kind != KeyKind::Primary).count() == Self::MAX_INDEXES
        {
            let message = format!("Too many keys specified; max {} keys allowed", Self::MAX_INDEXES);
            return Err(Error::new(Code::TOO_MANY_INDEXES, message));
        }
        for key in keys {
            if key.parts.len() > MAX_KEY_PARTS {
                let message = format!("Too many key parts specified; max {MAX_KEY_PARTS} parts allowed");
                return Err(Error::new(Code::TOO_MANY_KEY_PARTS, message));
            }
            if key.kind == KeyKind::Primary {
                self.set_primary_key(key, &asks_for_null)?;
            } else {
                self.add_index(key)?;
            }
        }
        self.check_auto_increment()
    }

    fn set_primary_key(&mut self, key: &KeySpec, asks_for_null: impl Fn(usize) -> bool) -> Result<()> {
        if !self.primary_key.is_empty() {
            return Err(Error::new(Code::MULTIPLE_PRIMARY_KEYS, "Multiple primary key defined"));
        }
        (self.primary_key, self.primary_options) = self.resolve_key(key, asks_for_null)?;
        if !self.primary_options.prefixes.is_empty() {
            return Err(Error::unsupported("a primary key on a prefix of a column"));
        }
        self.primary_key.iter().for_each(|&column| self.columns[column].nullable = false);
        Ok(())
    }

    fn add_index(&mut self, key: &KeySpec) -> Result<()> {
        let name = match &key.name {
            Some(name) if name.eq_ignore_ascii_case(PRIMARY) => return Err(wrong_index_name(name)),
            Some(name) if self.index(name).is_some() => {
                return Err(Error::new(Code::DUPLICATE_INDEX, format!("Duplicate key name '{name}'")));
            }
            Some(name) if name.is_empty() || name.ends_with(' ') => return Err(wrong_index_name(name)),
            name => name.clone(),
        };
        let (columns, options) = self.resolve_key(key, |_| false)?;
        let name = name.unwrap_or_else(|| self.unused_index_name(&self.columns[columns[0]].name));
        self.indexes.push(IndexDef { name, columns, unique: key.kind == KeyKind::Unique, options });
        Ok(())
    }

    fn resolve_key(&self, key: &KeySpec, must_be_null: impl Fn(usize) -> bool) -> Result<(Vec<usize>, KeyOptions)> {
        let (mut positions, mut key_bytes) = (Vec::new(), 0);
        let mut options = KeyOptions { comment: key.comment.clone(), ..KeyOptions::default() };
        for KeyPart { column: name, prefix_chars, descending } in &key.parts {
            let position = self.column(name).ok_or_else(|| {
                Error::new(Code::UNKNOWN_KEY_COLUMN, format!("Key column '{name}' doesn't exist in table"))
            })?;
            if positions.contains(&position) {
                return Err(Error::new(Code::DUPLICATE_COLUMN, format!("Duplicate column name '{name}'")));
            }
            let column = &self.columns[position];
            check_indexable(column, *prefix_chars)?;
            if must_be_null(position) {
                let message =
                    "All parts of a PRIMARY KEY must be NOT NULL; if you need NULL in a key, use UNIQUE instead";
                return Err(Error::new(Code::NULLABLE_PRIMARY_KEY, message));
            }
            let (bytes, prefix) = part_bytes(column, *prefix_chars)?;
            key_bytes += bytes;
            positions.push(position);
            options.prefixes.extend(prefix.map(|chars| (position, chars)));
            options.descending.extend(descending.then_some(position));
        }
        if key_bytes > MAX_KEY_BYTES {
            return Err(key_too_long(MAX_KEY_BYTES));
        }
        Ok((positions, options))
    }

    /// Checks that an AUTO_INCREMENT column leads a key.
    fn check_auto_increment(&self) -> Result<()> {
        match self.columns.iter().position(|column| column.auto_increment) {
            Some(column) if self.keys().iter().all(|key| key.columns[0] != column) => Err(wrong_auto_key()),
            _ => Ok(()),
        }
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
}

fn check_indexable(Column { name, ty, .. }: &Column, prefix_chars: Option<u32>) -> Result<()> {
    match ty {
        ColumnType::Text { .. } if prefix_chars.is_none() => {
            let message = format!("BLOB/TEXT column '{name}' used in key specification without a key length");
            Err(Error::new(Code::BLOB_IN_KEY, message))
        }
        ColumnType::Json => {
            let message =
                format!("JSON column '{name}' supports indexing only via generated columns on a specified JSON path.");
            Err(Error::new(Code::JSON_IN_KEY, message))
        }
        _ => Ok(()),
    }
}

/// What a part adds to its key's length as MySQL counts it, and its prefix unless that is the whole column.
fn part_bytes(column: &Column, prefix_chars: Option<u32>) -> Result<(u32, Option<u32>)> {
    let whole = match column.ty.storage() {
        Storage::Fixed { bytes } => bytes.into(),
        Storage::Prefixed { max_bytes, .. } => max_bytes,
    };
    let (bytes, prefix) = match (column.ty, prefix_chars) {
        (_, None) => (whole, None),
        (ty, Some(prefix)) if prefix == whole && matches!(ty.storage(), Storage::Fixed { .. }) => (whole, None),
        (ColumnType::Text { collation, .. }, Some(prefix)) => match prefix.saturating_mul(collation.max_char_bytes()) {
            bytes if bytes > whole => return Err(key_too_long(whole.min(MAX_KEY_BYTES))),
            bytes => (bytes, Some(prefix)),
        },
        (ColumnType::Char { chars, collation } | ColumnType::Varchar { chars, collation }, Some(prefix))
            if prefix <= chars =>
        {
            (prefix * collation.max_char_bytes(), (prefix < chars).then_some(prefix))
        }
        _ => {
            let message = "Incorrect prefix key; the used key part isn't a string, or the used length is longer than \
                           the key part";
            return Err(Error::new(Code::WRONG_PREFIX, message));
        }
    };
    match bytes {
        0 => Err(Error::new(
            Code::UNINDEXABLE_COLUMN,
            format!("The used storage engine can't index column '{}'", column.name),
        )),
        1..=MAX_KEY_BYTES => Ok((bytes, prefix)),
        _ => Err(key_too_long(MAX_KEY_BYTES)),
    }
}

fn key_too_long(max_bytes: u32) -> Error {
    Error::new(Code::KEY_TOO_LONG, format!("Specified key was too long; max key length is {max_bytes} bytes"))
}

pub fn wrong_index_name(name: &str) -> Error {
    Error::new(Code::WRONG_INDEX_NAME, format!("Incorrect index name '{name}'"))
}

pub fn wrong_auto_key() -> Error {
    let message = "Incorrect table definition; there can be only one auto column and it must be defined as a key";
    Error::new(Code::WRONG_AUTO_KEY, message)
}
