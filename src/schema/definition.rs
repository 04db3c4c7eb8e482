//! What CREATE declares. These types are stored in the redo log, so their serde form is a file format.

use serde::{Deserialize, Serialize};

use super::{TableName, same_name};
use crate::value::{Collation, ColumnType, Datum, Rules, Storage, Value};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DatabaseDef {
    pub name: String,
    /// The default for its tables.
    pub collation: Collation,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableDef {
    pub name: TableName,
    /// The default for its columns.
    pub collation: Collation,
    pub columns: Vec<Column>,
    /// Positions in `columns`: none nullable. Without any, each row has a hidden key.
    pub primary_key: Vec<usize>,
    pub indexes: Vec<IndexDef>,
    /// The least value that AUTO_INCREMENT hands out.
    pub first_auto_increment: u64,
    #[serde(default)]
    pub primary_options: KeyOptions,
    #[serde(default)]
    pub labels: TableLabels,
}

/// What a table only shows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TableLabels {
    pub engine: EngineName,
    pub row_format: Option<String>,
    pub comment: String,
    /// NDB's `DISK` or `MEMORY`.
    pub storage: Option<String>,
}

/// There is one engine. A table keeps the name that it was given, so that its dump goes back where it came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EngineName {
    #[default]
    InnoDb,
    Ndb,
    /// The default of a source that is not Epochline, which its binlog does not name.
    Unnamed,
}

impl EngineName {
    pub fn name(self) -> &'static str {
        match self {
            Self::InnoDb | Self::Unnamed => "InnoDB",
            Self::Ndb => "ndbcluster",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub ty: ColumnType,
    pub nullable: bool,
    /// The default as a field. Without one, a nullable column defaults to NULL.
    pub default: Option<Vec<u8>>,
    pub auto_increment: bool,
    /// DEFAULT CURRENT_TIMESTAMP.
    #[serde(default)]
    pub default_now: bool,
    /// ON UPDATE CURRENT_TIMESTAMP.
    #[serde(default)]
    pub on_update_now: bool,
    /// TINYINT(1), which drivers take for a truth value.
    #[serde(default)]
    pub is_boolean: bool,
    #[serde(default)]
    pub comment: String,
    /// Its definition gave a character set or a collation, which SHOW CREATE TABLE then repeats.
    #[serde(default)]
    pub names_collation: bool,
    /// After DROP DEFAULT, a nullable column does not even default to NULL.
    #[serde(default)]
    pub lacks_default: bool,
    /// NDB's `STORAGE` and `COLUMN_FORMAT`, which are only shown.
    #[serde(default)]
    pub storage: Option<String>,
    #[serde(default)]
    pub format: Option<String>,
}

impl Column {
    /// NOT NULL, and without a default.
    pub fn new(name: impl Into<String>, ty: ColumnType) -> Self {
        Self {
            name: name.into(),
            ty,
            nullable: false,
            default: None,
            auto_increment: false,
            default_now: false,
            on_update_now: false,
            is_boolean: false,
            comment: String::new(),
            names_collation: false,
            lacks_default: false,
            storage: None,
            format: None,
        }
    }

    pub fn type_name(&self) -> String {
        if self.is_boolean { "tinyint(1)".into() } else { self.ty.to_string() }
    }

    /// Whether bytes that were read from a file have the size of one of its fields.
    pub fn can_hold(&self, field: &[u8]) -> bool {
        match self.ty.storage() {
            Storage::Fixed { bytes } => field.len() == usize::from(bytes),
            Storage::Prefixed { max_bytes, .. } => field.len() <= max_bytes as usize,
        }
    }

    pub fn has_default(&self) -> bool {
        self.default.is_some() || self.default_now || (self.nullable && !self.lacks_default) || self.auto_increment
    }

    /// `None` if a row must bring a value. An ENUM falls back on its first member.
    pub fn default_value(&self, rules: Rules) -> Option<Datum<'_>> {
        match self.ty {
            _ if self.default_now => Some(self.now(rules)),
            _ if self.has_default() => Some(self.ty.read(self.default.as_deref(), rules)),
            ColumnType::Enum { .. } => Some(self.ty.value(Some(&[1]))),
            _ => None,
        }
    }

    /// What a NOT NULL column without a default holds in a row that gives it no value.
    pub fn implicit_field(&self) -> Vec<u8> {
        let mut field = Vec::new();
        let value = match self.ty {
            ColumnType::Enum { .. } => Some(Datum::Int(1)),
            ColumnType::Json => Some(Value::text("null")),
            _ => None,
        };
        if value.is_none_or(|value| self.ty.fit(&value, &self.name, 1, &mut field).is_err()) {
            field.clear();
            self.ty.append_zero(&mut field);
        }
        field
    }

    /// CURRENT_TIMESTAMP with the column's digits after the point.
    pub fn now(&self, rules: Rules) -> Value {
        rules.now(self.ty.fraction().unwrap_or(0))
    }

    /// As a definition writes the value of [`Self::now`].
    pub fn now_name(&self) -> String {
        match self.ty.fraction() {
            Some(fraction @ 1..) => format!("CURRENT_TIMESTAMP({fraction})"),
            _ => "CURRENT_TIMESTAMP".into(),
        }
    }
}

/// A secondary index. Every index is ordered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IndexDef {
    pub name: String,
    pub columns: Vec<usize>,
    pub unique: bool,
    #[serde(default)]
    pub options: KeyOptions,
}

/// Columns are given by their position in the table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct KeyOptions {
    /// A column, and how many of its characters count.
    pub prefixes: Vec<(usize, u32)>,
    /// Only shown: an index is read in either direction.
    pub descending: Vec<usize>,
    pub comment: String,
}

impl KeyOptions {
    pub fn prefix_of(&self, column: usize) -> Option<u32> {
        self.prefixes.iter().find(|(other, _)| *other == column).map(|&(_, chars)| chars)
    }
}

impl IndexDef {
    pub fn new(name: impl Into<String>, columns: Vec<usize>, unique: bool) -> Self {
        Self { name: name.into(), columns, unique, options: KeyOptions::default() }
    }

    /// Whether its keys hold whole values, as a search needs. Only uniqueness calls for cutting them to a prefix.
    pub fn is_whole(&self) -> bool {
        !self.unique || self.options.prefixes.is_empty()
    }
}

impl TableDef {
    /// MySQL's limit, and the width of the store's index masks.
    pub const MAX_INDEXES: usize = 64;
    /// InnoDB's limit, so that a MySQL replica can hold any table.
    pub const MAX_COLUMNS: usize = 1017;

    /// Without secondary indexes.
    pub fn new(name: TableName, collation: Collation, columns: Vec<Column>, primary_key: Vec<usize>) -> Self {
        let (indexes, primary_options, labels) = Default::default();
        Self { name, collation, columns, primary_key, indexes, first_auto_increment: 1, primary_options, labels }
    }

    /// Whether a definition that was read from a file is one that the store can hold.
    pub fn is_well_formed(&self) -> bool {
        let is_key = |key: &Vec<usize>| key.iter().all(|&column| column < self.columns.len());
        self.columns.iter().all(|column| column.ty.is_well_formed())
            && self.columns.iter().all(|column| column.default.as_ref().is_none_or(|field| column.can_hold(field)))
            && self.indexes.len() < Self::MAX_INDEXES
            && self.indexes.iter().map(|index| &index.columns).all(|key| !key.is_empty() && is_key(key))
            && is_key(&self.primary_key)
    }

    /// The unique indexes that MySQL can take for a missing primary key. It takes the first.
    pub fn promotable_indexes(&self) -> impl Iterator<Item = usize> {
        let is_promotable = |index: &IndexDef| index.unique && index.is_whole() && !self.has_nullable(&index.columns);
        (0..self.indexes.len()).filter(move |&at| is_promotable(&self.indexes[at]))
    }

    /// The position of a column. Column names ignore case.
    pub fn column(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| same_name(&column.name, name))
    }
}
