//! The tables that every server has. Their ids are part of the redo format.

use std::sync::Arc;

use super::{Engine, TxnOptions};
use crate::epoch::Epoch;
use crate::error::Result;
use crate::schema::{Column, RowLayout, TableDef, TableId, TableKind, TableName, TableSchema};
use crate::store::{Access, Edit, Table};
use crate::value::{Collation, ColumnType};

pub const APPLY_STATUS: TableId = 1;
pub const BINLOG_INDEX: TableId = 2;
/// For each source that an applier has followed: its history, and the channel settings that led there.
pub const SOURCES: TableId = 3;
pub const RULES: TableId = 4;
pub const CONFLICTS: TableId = 5;
/// The one row of `history`, once there has been a copy.
pub(super) const HISTORY: TableId = 6;
/// What the nodes of a cluster share besides rows, by name: accounts, the source and global variables.
pub const SHARED: TableId = 7;
pub(super) const FIRST_USER_TABLE: TableId = 1000;

pub const DATABASE: &str = "mysql";
/// The database of the tables that NDB does not have.
pub const OWN_DATABASE: &str = "epochline";

const INT: ColumnType = ColumnType::Int { bytes: 4, unsigned: true };
const BIGINT: ColumnType = ColumnType::Int { bytes: 8, unsigned: true };
const NAME: ColumnType = ColumnType::Varchar { chars: 255, collation: Collation::Latin1SwedishCi };
const BLOB: ColumnType = ColumnType::Text { length_bytes: 4, collation: Collation::Binary };

fn table(id: TableId, kind: TableKind, name: &str, columns: &[(&str, ColumnType)], key: &[usize]) -> TableSchema {
    let column = |&(name, ty): &(&str, ColumnType)| Column::new(name, ty);
    let def = TableDef {
        name: TableName::new(DATABASE, name),
        collation: Collation::Latin1SwedishCi,
        columns: columns.iter().map(column).collect(),
        primary_key: key.to_vec(),
        indexes: Vec::new(),
        first_auto_increment: 1,
        primary_options: Default::default(),
        labels: Default::default(),
    };
    TableSchema::new(id, kind, def)
}

pub(super) fn tables() -> [TableSchema; 7] {
    let apply_status =
        [("server_id", INT), ("epoch", BIGINT), ("log_name", NAME), ("start_pos", BIGINT), ("end_pos", BIGINT)];
    let binlog_index = [
        ("Position", BIGINT),
        ("File", NAME),
        ("epoch", BIGINT),
        ("inserts", INT),
        ("updates", INT),
        ("deletes", INT),
        ("schemaops", INT),
        ("orig_server_id", INT),
        ("orig_epoch", BIGINT),
        ("gci", INT),
        ("next_position", BIGINT),
        ("next_file", NAME),
    ];
    let sources = [("server_id", INT), ("history_high", BIGINT), ("history_low", BIGINT), ("channel", BIGINT)];
    let history = [("id", INT), ("low_half", BIGINT), ("copy_mark", BIGINT)];
    [
        table(APPLY_STATUS, TableKind::ApplyStatus, "ndb_apply_status", &apply_status, &[0]),
        table(BINLOG_INDEX, TableKind::BinlogIndex, "ndb_binlog_index", &binlog_index, &[2, 7, 8]),
        table(SOURCES, TableKind::Internal, "epochline_sources", &sources, &[0]),
        rules(),
        conflicts(),
        table(HISTORY, TableKind::Internal, "epochline_history", &history, &[0]),
        table(SHARED, TableKind::Internal, "epochline_shared", &[("name", NAME), ("value", BLOB)], &[0]),
    ]
}

fn rules() -> TableSchema {
    let binary = |chars| ColumnType::Varchar { chars, collation: Collation::Binary };
    let columns = [
        ("db", binary(63)),
        ("table_name", binary(63)),
        ("server_id", INT),
        ("binlog_type", INT),
        ("conflict_fn", binary(128)),
    ];
    let mut def = table(RULES, TableKind::Rules, "ndb_replication", &columns, &[0, 1, 2]).def;
    def.columns[3..].iter_mut().for_each(|column| column.nullable = true);
    TableSchema::new(RULES, TableKind::Rules, def)
}

fn conflicts() -> TableSchema {
    let collation = Collation::Utf8mb4Bin;
    let (name, row) = (ColumnType::Varchar { chars: 64, collation }, ColumnType::Text { length_bytes: 4, collation });
    let columns = [
        ("id", BIGINT),
        ("source_server_id", INT),
        ("source_epoch", BIGINT),
        ("db", name),
        ("table_name", name),
        ("operation", name),
        ("cause", name),
        ("origin_server_id", INT),
        ("stamp", name),
        ("winning_stamp", name),
        ("before_row", row),
        ("after_row", row),
    ];
    let mut def = table(CONFLICTS, TableKind::Conflicts, "conflicts", &columns, &[0]).def;
    def.columns[8..].iter_mut().for_each(|column| column.nullable = true);
    (def.name.database, def.collation) = (OWN_DATABASE.into(), collation);
    TableSchema::new(CONFLICTS, TableKind::Conflicts, def)
}

pub fn is_system_database(name: &str) -> bool {
    name == DATABASE || name == OWN_DATABASE
}

/// The image of a row without NULLs.
pub fn image(layout: &RowLayout, fields: &[&[u8]]) -> Vec<u8> {
    let mut image = Vec::new();
    let mut builder = layout.builder(&mut image);
    fields.iter().for_each(|field| builder.push(Some(field)));
    image
}

/// An unsigned column of a system table's row.
pub fn number(layout: &RowLayout, image: &[u8], column: usize) -> u64 {
    layout.field(image, column).and_then(|field| BIGINT.integer(field)).unwrap_or(0) as u64
}

/// A row of `mysql.ndb_apply_status`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StatusRow {
    pub server_id: u32,
    pub epoch: Epoch,
    pub log_name: String,
    pub start_pos: u64,
    pub end_pos: u64,
}

impl StatusRow {
    /// `log_name` must be at most 255 bytes long.
    pub fn encode(&self, layout: &RowLayout) -> Vec<u8> {
        let (server_id, epoch) = (self.server_id.to_le_bytes(), self.epoch.0.to_le_bytes());
        let (start_pos, end_pos) = (self.start_pos.to_le_bytes(), self.end_pos.to_le_bytes());
        image(layout, &[&server_id, &epoch, self.log_name.as_bytes(), &start_pos, &end_pos])
    }

    pub fn decode(layout: &RowLayout, image: &[u8]) -> Self {
        Self {
            server_id: number(layout, image, 0) as u32,
            epoch: Epoch(number(layout, image, 1)),
            log_name: String::from_utf8_lossy(layout.field(image, 2).unwrap_or_default()).into_owned(),
            start_pos: number(layout, image, 3),
            end_pos: number(layout, image, 4),
        }
    }
}

/// The images of all rows of a small system table.
pub fn rows(engine: &Arc<Engine>, table: &Table) -> Vec<Vec<u8>> {
    let snapshot = engine.snapshot(None);
    let mut scan = snapshot.scan(table, Access::Unordered, false);
    std::iter::from_fn(|| scan.next_row().map(|row| row.image.to_vec())).collect()
}

/// Empties system tables in one transaction, which is not logged.
pub async fn delete_all(engine: &Arc<Engine>, tables: &[TableId]) -> Result<()> {
    let (mut txn, mut key) = (engine.begin(TxnOptions::default()).unlogged(), Vec::new());
    for &id in tables {
        let table = engine.catalog().system_table(id);
        for image in rows(engine, &table) {
            txn.modify(&table, table.schema.primary_key_of(&image, &mut key), |_, _| Ok(Edit::Delete)).await?;
        }
    }
    txn.commit().await
}
