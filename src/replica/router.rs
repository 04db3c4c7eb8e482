//! Sorts the rows of a transaction into a batch for each table and partition. No row is copied or decoded.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use hashbrown::HashMap;

use crate::binlog::event::{HEADER_BYTES, Header, kind, malformed};
use crate::binlog::{RowsEvent, TableMap};
use crate::epoch::Epoch;
use crate::error::{Code, Error, Result};
use crate::schema::{TableId, TableKind};
use crate::store::{Batch, Key, Operation, Table};
use crate::txn::Catalog;
use crate::txn::system::StatusRow;

/// A table that the transaction writes, and its rows that no worker has been given yet.
pub(super) struct Target {
    pub table: Arc<Table>,
    pub batches: Vec<Batch>,
}

impl Target {
    #[inline]
    fn push(&mut self, operation: Operation, key: &[u8], buffer: &Bytes, image: Range<usize>, origin: u32) {
        let key = Key::new(key);
        self.batches[self.table.partition_of(key)].push(operation, key, buffer, image, origin);
    }
}

pub(super) struct Router<'a> {
    catalog: &'a Catalog,
    /// The direct source. Its status row is the applier's to write.
    source_id: u32,
    /// The epoch that the source's own status row names.
    pub source_epoch: Option<Epoch>,
    /// By the source's table id. A map is looked into only when a row needs it.
    maps: HashMap<u64, (TableMap<'a>, Option<usize>)>,
    pub targets: Vec<Target>,
    target_of: HashMap<TableId, usize>,
    keys: [Vec<u8>; 2],
}

impl<'a> Router<'a> {
    pub fn new(catalog: &'a Catalog, source_id: u32) -> Self {
        let (maps, targets, target_of, keys) = Default::default();
        Self { catalog, source_id, source_epoch: None, maps, targets, target_of, keys }
    }

    pub fn map_table(&mut self, body: &'a [u8]) -> Result<()> {
        let map = TableMap::decode(body)?;
        self.maps.insert(map.id, (map, None));
        Ok(())
    }

    fn target(&mut self, table: &Arc<Table>) -> usize {
        *self.target_of.entry(table.schema.id).or_insert_with(|| {
            let batches = (0..table.partitions()).map(|_| Batch::default()).collect();
            self.targets.push(Target { table: table.clone(), batches });
            self.targets.len() - 1
        })
    }

    fn mapped_target(&mut self, table_id: u64) -> Result<usize> {
        let (map, target) = self.maps.get(&table_id).ok_or_else(|| malformed("rows came without their table map"))?;
        if let Some(target) = target {
            return Ok(*target);
        }
        let table = self.catalog.table(&map.name())?;
        if table.kind() == TableKind::BinlogIndex {
            return Err(Error::new(Code::READ_ONLY_TABLE, format!("Table '{}' is read only", table.def().name)));
        }
        map.check(table.def())?;
        let target = self.target(table);
        self.maps.entry(table_id).and_modify(|(_, mapped)| *mapped = Some(target));
        Ok(target)
    }

    /// Adds a row that the applier itself writes into a system table.
    pub fn add_own_row(&mut self, table: TableId, image: Vec<u8>) {
        let (table, image) = (self.catalog.system_table(table), Bytes::from(image));
        let target = self.target(&table);
        let key = table.schema.primary_key_of(&image, &mut self.keys[0]);
        self.targets[target].push(Operation::Write, key, &image, 0..image.len(), 0);
    }

    pub fn add_rows(&mut self, header: &Header, event: &Bytes) -> Result<()> {
        let rows = RowsEvent::decode(header.kind, &event[HEADER_BYTES..])?;
        let target = self.mapped_target(rows.table_id)?;
        let target = &mut self.targets[target];
        let schema = target.table.schema.clone();
        if rows.columns != schema.def.columns.len() as u64 {
            return Err(malformed("a rows event and its table map disagree on the number of columns"));
        }
        if !rows.has_all_columns {
            return Err(Error::unsupported("row images that leave out columns"));
        }

        let (mut at, origin, [key, new_key]) = (HEADER_BYTES + rows.images_at, header.server_id, &mut self.keys);
        let next_image = |at: &mut usize| match schema.layout.measure(&event[*at..]) {
            Some(length) => Ok(std::mem::replace(at, *at + length)..*at),
            None => Err(malformed(format_args!("a row does not fit the columns of '{}'", schema.def.name))),
        };
        while at < event.len() {
            let image = next_image(&mut at)?;
            let after = if header.kind == kind::UPDATE_ROWS { Some(next_image(&mut at)?) } else { None };
            if schema.kind == TableKind::ApplyStatus {
                let status = StatusRow::decode(&schema.layout, &event[image.clone()]);
                if status.server_id == self.source_id {
                    self.source_epoch.get_or_insert(status.epoch);
                    continue;
                }
            }
            let first = &event[image.clone()];
            let key = schema.primary_key_of(first, key);
            match after {
                None if header.kind == kind::WRITE_ROWS => target.push(Operation::Write, key, event, image, origin),
                None => target.push(Operation::Delete, key, event, 0..0, origin),
                Some(after) if schema.primary_key.same_fields(&schema.layout, first, &event[after.clone()]) => {
                    target.push(Operation::Update, key, event, after, origin);
                }
                Some(after) => {
                    target.push(Operation::Delete, key, event, 0..0, origin);
                    let new_key = schema.primary_key_of(&event[after.clone()], new_key);
                    target.push(Operation::Write, new_key, event, after, origin);
                }
            }
        }
        Ok(())
    }
}
