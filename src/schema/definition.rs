//! What CREATE declares. These types are stored in the redo log, so their serde form is a file format.

use serde::{Deserialize, Serialize};

use super::TableName;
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
        }
    }

    pub fn type_name(&self) -> String {
        if self.is_boolean { "tinyint(1)".into() } else { self.ty.to_string() }
    }

    pub fn has_default(&self) -> bool {
        self.default.is_some() || self.default_now || self.nullable || self.auto_increment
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
}

impl TableDef {
    /// MySQL's limit, and the width of the store's index masks.
    pub const MAX_INDEXES: usize = 64;

    /// Whether a definition that was read from a file is one that the store can hold.
    pub fn is_well_formed(&self) -> bool {
        let is_key = |key: &Vec<usize>| key.iter().all(|&column| column < self.columns.len());
        let fits = |ty: ColumnType, field: &[u8]| match ty.storage() {
            Storage::Fixed { bytes } => field.len() == usize::from(bytes),
            Storage::Prefixed { max_bytes, .. } => field.len() <= max_bytes as usize,
        };
        self.columns.iter().all(|column| column.ty.is_well_formed())
            && self.columns.iter().all(|column| column.default.as_ref().is_none_or(|field| fits(column.ty, field)))
            && self.indexes.len() < Self::MAX_INDEXES
            && self.indexes.iter().map(|index| &index.columns).all(|key| !key.is_empty() && is_key(key))
            && is_key(&self.primary_key)
    }

    /// The position of a column. Column names ignore case.
    pub fn column(&self, name: &str) -> Option<usize> {
        let lowered = || name.chars().flat_map(char::to_lowercase);
        self.columns.iter().position(|column| column.name.chars().flat_map(char::to_lowercase).eq(lowered()))
    }
}
