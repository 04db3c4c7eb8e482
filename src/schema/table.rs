//! A table's definition with everything that is derived from it.

use super::{KeyLayout, RowLayout, TableDef};

/// Names one version of a table in the redo log. Never reused.
pub type TableId = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableKind {
    User,
    /// `mysql.ndb_apply_status`: its rows are logged, but never make an epoch worth logging.
    ApplyStatus,
    /// `mysql.ndb_binlog_index`: never logged, and read-only to SQL.
    BinlogIndex,
    /// The server's own state: never logged, and hidden from SQL.
    Internal,
    /// `mysql.ndb_replication`: logged, but where only Epochline looks, as other readers lack the table.
    Rules,
    /// `epochline.conflicts`: never logged.
    Conflicts,
}

impl TableKind {
    /// Whether clients write it and other clusters follow, so that its rows have stamps and tombstones.
    #[inline]
    pub fn is_replicated(self) -> bool {
        matches!(self, Self::User | Self::Rules)
    }
}

#[derive(Debug)]
pub struct TableSchema {
    pub id: TableId,
    pub kind: TableKind,
    pub def: TableDef,
    pub layout: RowLayout,
    pub primary_key: KeyLayout,
    /// One for each of `def.indexes`.
    pub index_keys: Box<[KeyLayout]>,
    /// A bit for each unique index.
    pub unique_mask: u64,
    pub auto_increment_column: Option<usize>,
}

impl TableSchema {
    pub fn new(id: TableId, kind: TableKind, def: TableDef) -> Self {
        Self {
            id,
            kind,
            layout: RowLayout::new(&def.columns).with_hidden_key(def.primary_key.is_empty()),
            primary_key: KeyLayout::new(&def, &def.primary_key),
            index_keys: def.indexes.iter().map(|index| KeyLayout::of_index(&def, index)).collect(),
            unique_mask: def.indexes.iter().enumerate().map(|(at, index)| u64::from(index.unique) << at).sum(),
            auto_increment_column: def.columns.iter().position(|column| column.auto_increment),
            def,
        }
    }

    /// Replaces `key` with the primary key of a row.
    #[inline]
    pub fn primary_key_of<'a>(&self, image: &[u8], key: &'a mut Vec<u8>) -> &'a [u8] {
        key.clear();
        self.primary_key.append(&self.layout, image, key);
        key
    }

    /// Replaces `key` with a row's key in a secondary index.
    #[inline]
    pub fn index_key_of<'a>(&self, index: usize, image: &[u8], key: &'a mut Vec<u8>) -> &'a [u8] {
        key.clear();
        self.index_keys[index].append(&self.layout, image, key);
        key
    }

    /// The row's AUTO_INCREMENT value, or 0.
    #[inline]
    pub fn auto_increment_of(&self, image: &[u8]) -> u64 {
        let value = |column| self.def.columns.get::<usize>(column)?.ty.integer(self.layout.field(image, column)?);
        self.auto_increment_column.and_then(value).map_or(0, |value| value.max(0) as u64)
    }
}
