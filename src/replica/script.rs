//! Events that a client sends with BINLOG statements, as `mysqlbinlog` prints them.
//!
//! Their rows are the client's own writes, made one by one in its transaction. As for the applier, an insert
//! overwrites a row with its key, and a change to a missing row is skipped if the table has a primary key.

use std::sync::Arc;

use hashbrown::HashMap;

use super::dependent::{complete, row_not_found};
use super::keyless::{ContentIndex, HiddenKey};
use super::reshape::Reshaper;
use crate::binlog::event::{self, HEADER_BYTES, Header, flag, kind, malformed};
use crate::binlog::{self, RowsEvent, TableMap};
use crate::error::{Code, Error, Result};
use crate::runtime;
use crate::schema::{TableId, TableKind, TableName};
use crate::store::{Edit, RowRef, Table};
use crate::txn::{Engine, Transaction};

/// What one session's BINLOG statements share.
#[derive(Default)]
pub struct Script {
    /// `None` until the format description has come.
    has_checksums: Option<bool>,
    contents: HashMap<TableId, ContentIndex>,
}

/// A row's images in this server's layout, each with the columns that the source has sent.
struct Change<'a> {
    first: (&'a [u8], &'a [bool]),
    second: (&'a [u8], &'a [bool]),
    edited: &'a [usize],
}

impl Script {
    /// `find_table` may refuse a table.
    pub async fn apply(
        &mut self,
        mut events: &[u8],
        (engine, txn): (&Engine, &mut Transaction),
        mut find_table: impl FnMut(&TableName) -> Result<Arc<Table>>,
    ) -> Result<()> {
        let (mut maps, catalog) = (HashMap::new(), engine.catalog());
        self.contents.retain(|&id, _| catalog.table_by_id(id).is_some());
        self.contents.values_mut().for_each(|index| index.is_fresh = false);
        while !events.is_empty() {
            let event = event::first(events).ok_or_else(|| malformed("it is cut short"))?;
            let header = Header::decode(event)?;
            events = &events[event.len()..];
            if header.kind == kind::FORMAT_DESCRIPTION {
                self.has_checksums = Some(binlog::checksum_follows(&event[HEADER_BYTES..])?);
            }
            let has_checksum = self.has_checksums.ok_or_else(|| {
                Error::new(Code::NO_FORMAT_DESCRIPTION, "The BINLOG statement was not preceded by a format description")
            })?;
            let body = &(if has_checksum { event::verified(event)? } else { event })[HEADER_BYTES..];
            match header.kind {
                kind::FORMAT_DESCRIPTION => {}
                kind::TABLE_MAP => _ = TableMap::decode(body).map(|map| maps.insert(map.id, map))?,
                kind::WRITE_ROWS | kind::UPDATE_ROWS | kind::DELETE_ROWS | kind::PARTIAL_UPDATE_ROWS => {
                    let front = RowsEvent::decode(header.kind, body)?;
                    let map =
                        maps.get(&front.table_id).ok_or_else(|| malformed("rows came without their table map"))?;
                    let table = find_table(&map.name())?;
                    // Another server's epochs say nothing about where this one's applier stands.
                    if table.kind() != TableKind::ApplyStatus {
                        let is_insert =
                            header.kind == kind::WRITE_ROWS && !maps.values().any(TableMap::is_apply_status);
                        let columns = map.match_columns(table.def(), None)?;
                        let reshaper = Reshaper::new(&table.schema, &columns, front.present, is_insert)?;
                        self.apply_rows((engine, txn), &table, &reshaper, header.kind, &body[front.images_at..])
                            .await?;
                    }
                    runtime::yield_now().await;
                }
                _ if header.flags & flag::IGNORABLE != 0 => {}
                other => return Err(Error::unsupported(format_args!("events of type {other} in a BINLOG statement"))),
            }
        }
        Ok(())
    }

    async fn apply_rows(
        &mut self,
        (engine, txn): (&Engine, &mut Transaction),
        table: &Arc<Table>,
        reshaper: &Reshaper,
        event_kind: u8,
        mut images: &[u8],
    ) -> Result<()> {
        let (all, is_keyless) = (vec![true; table.def().columns.len()], table.layout().has_hidden_key());
        let [has_first, has_second] = reshaper.shape.as_ref().map_or([&all[..]; 2], |it| [&it.before, &it.after]);
        let (mut buffer, mut key) = (Vec::new(), Vec::new());
        while !images.is_empty() {
            buffer.clear();
            let hidden_key = is_keyless.then(|| engine.new_stamp().encode());
            let row = reshaper.row(&mut images, event_kind, hidden_key.as_ref().map_or(&[], |key| key), &mut buffer)?;
            let [first, second] = row.images.map(|range| &buffer[range]);
            let second = if event_kind == kind::WRITE_ROWS { first } else { second };
            let change = Change { first: (first, has_first), second: (second, has_second), edited: &row.edited };
            if event_kind != kind::WRITE_ROWS && is_keyless {
                self.change_by_contents(txn, table, &change).await?;
                continue;
            }
            let edit = |stored: RowRef, out: &mut Vec<u8>| change.edit(table, stored.image, out);
            let exists = txn.modify(table, table.schema.primary_key_of(first, &mut key), edit).await?;
            if !exists && event_kind == kind::WRITE_ROWS && reshaper.shape.as_ref().is_none_or(|it| it.can_insert) {
                txn.insert_stored(table, first).await?;
                self.contents.get_mut(&table.schema.id).into_iter().for_each(|index| index.add(&table.schema, first));
            }
        }
        Ok(())
    }

    async fn change_by_contents(
        &mut self,
        txn: &mut Transaction,
        table: &Arc<Table>,
        change: &Change<'_>,
    ) -> Result<()> {
        let (schema, (image, columns)) = (&table.schema, change.first);
        let try_row = async |index: &mut ContentIndex, key: HiddenKey, digest| {
            let mut written = None;
            let edit = |stored: RowRef, out: &mut Vec<u8>| {
                let edit = if index.digest(schema, stored.image) == digest {
                    change.edit(table, stored.image, out)?
                } else {
                    Edit::Skip
                };
                written = (edit != Edit::Skip).then(|| (edit == Edit::Update).then(|| [out, &key[..]].concat()));
                Ok(edit)
            };
            let exists = txn.modify(table, &key, edit).await?;
            written.iter().flatten().for_each(|image| index.add(schema, image));
            Ok(written.filter(|_| exists))
        };
        let changed = ContentIndex::find(&mut self.contents, table, image, columns, try_row).await?;
        changed.map(drop).ok_or_else(|| row_not_found(table))
    }
}

impl Change<'_> {
    fn edit(&self, table: &Table, stored: &[u8], out: &mut Vec<u8>) -> Result<Edit> {
        match self.second {
            ([], _) => Ok(Edit::Delete),
            (image, present) => {
                complete(table.layout(), (stored, image), present, self.edited, out).map(|()| Edit::Update)
            }
        }
    }
}
