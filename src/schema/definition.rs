//! What CREATE declares. These types are stored in the redo log, so their serde form is a file format.

use serde::{Deserialize, Serialize};

use super::TableName;
use crate::value::{Collation, ColumnType, Storage};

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
    /// Positions in `columns`: at least one, none nullable.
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
        let is_key = |key: &Vec<usize>| !key.is_empty() && key.iter().all(|&column| column < self.columns.len());
        let is_type = |column: &Column| match column.ty {
            ColumnType::Int { bytes, .. } => matches!(bytes, 1..=4 | 8),
            ColumnType::Char { chars, .. } | ColumnType::Varchar { chars, .. } => chars <= u16::MAX.into(),
            ColumnType::Text { length_bytes, .. } => matches!(length_bytes, 1..=4),
        };
        let fits = |ty: ColumnType, field: &[u8]| match ty.storage() {
            Storage::Fixed { bytes } => field.len() == usize::from(bytes),
            Storage::Prefixed { max_bytes, .. } => field.len() <= max_bytes as usize,
        };
        self.columns.iter().all(is_type)
            && self.columns.iter().all(|column| column.default.as_ref().is_none_or(|field| fits(column.ty, field)))
            && self.indexes.len() < Self::MAX_INDEXES
            && self.indexes.iter().map(|index| &index.columns).chain([&self.primary_key]).all(is_key)
    }

    /// The position of a column. Column names ignore case.
    pub fn column(&self, name: &str) -> Option<usize> {
        let lowered = || name.chars().flat_map(char::to_lowercase);
        self.columns.iter().position(|column| column.name.chars().flat_map(char::to_lowercase).eq(lowered()))
    }
}
