//! Changes that say too little to be applied without a look at their row: those to a table without a primary
//! key, a new key in a partial image, and edits to a JSON document. Each is completed once all before it are
//! applied, and then goes the way of any other. Only MySQL and NDB log them.

use std::sync::Arc;

use super::json_diff;
use super::keyless::{ContentIndex, HiddenKey};
use super::pass::Pass;
use super::router::Row;
use crate::error::{Code, Error, Result};
use crate::runtime;
use crate::schema::RowLayout;
use crate::store::{Images, Key, Operation, Source, Table};
use crate::txn::{Claimed, Transaction};

const ROWS_PER_TURN: usize = 256;

/// Rows of one event.
pub(super) struct Dependents {
    pub target: usize,
    pub operation: Operation,
    pub source: Source,
    pub rows: Vec<Row>,
}

/// Locks a row and reads it.
async fn read(txn: &mut Transaction, table: &Arc<Table>, key: &[u8]) -> Result<Option<Vec<u8>>> {
    let key = Key::new(key);
    let read = |Claimed { fragment, writer, row }: Claimed| {
        let image = fragment.newest(row?)?.image.to_vec();
        fragment.lock(writer, row?);
        Some(image)
    };
    txn.share(table, table.partition_of(key)).await?.with_row(key, read).await
}

pub(super) fn row_not_found(table: &Table) -> Error {
    Error::new(Code::ROW_NOT_FOUND, format!("Can't find record in '{}'", table.def().name))
}

/// Appends the columns of `stored`, but with the `present` columns of `image`. In the `edited` ones, that holds edits to a document.
pub(super) fn complete(
    layout: &RowLayout,
    (stored, image): (&[u8], &[u8]),
    present: &[bool],
    edited: &[usize],
    out: &mut Vec<u8>,
) -> Result<()> {
    let mut builder = layout.builder(out);
    for (column, (old, new)) in layout.fields(stored).zip(layout.fields(image)).enumerate() {
        match new {
            Some(edits) if edited.contains(&column) => builder.push(Some(&json_diff::edit(old, edits)?)),
            _ => builder.push(if present[column] { new } else { old }),
        }
    }
    Ok(())
}

impl Pass<'_> {
    pub async fn add_dependents(&mut self, dependents: Dependents, txn: &mut Transaction) -> Result<()> {
        let Dependents { target, operation, source, rows } = dependents;
        let table = self.router.targets[target].table.clone();
        let (schema, all) = (&table.schema, vec![true; table.def().columns.len()]);
        let [has_before, has_after] =
            source.shape.as_ref().map_or([&all[..]; 2], |shape| [&shape.before, &shape.after]);
        for (done, Row { images: [before, after], stamp, edited, .. }) in rows.into_iter().enumerate() {
            if (done + 1) % ROWS_PER_TURN == 0 {
                runtime::yield_now().await;
            }
            self.start_round(txn).await?;
            self.workers.wait().await?;
            let (old, mut key) = (&source.buffer[before.clone()], Vec::new());
            let stored = match schema.layout.has_hidden_key() {
                true => {
                    let try_row = async |index: &mut ContentIndex, key: HiddenKey, digest| {
                        Ok(read(txn, &table, &key).await?.filter(|row| index.digest(schema, row) == digest))
                    };
                    ContentIndex::find(self.router.contents, &table, old, has_before, try_row).await?
                }
                false => read(txn, &table, schema.primary_key_of(old, &mut key)).await?,
            };
            let Some(stored) = stored else {
                if schema.layout.has_hidden_key() {
                    self.rules.tolerate(row_not_found(&table))?;
                } else {
                    // The table's rule says what becomes of an update without a row.
                    let images = Images { before: before.clone(), after: before };
                    self.router.targets[target].batches.push(operation, &key, &source, images, stamp);
                }
                continue;
            };
            let (mut buffer, (_, hidden_key)) = (Vec::new(), schema.layout.split_hidden_key(&stored));
            complete(&schema.layout, (&stored, old), has_before, &[], &mut buffer)?;
            buffer.extend(hidden_key);
            let middle = buffer.len();
            if operation == Operation::Update {
                complete(&schema.layout, (&stored, &source.buffer[after]), has_after, &edited, &mut buffer)?;
                buffer.extend(hidden_key);
                self.router.note_contents(schema, &buffer[middle..]);
            }
            let row = Row { images: [0..middle, middle..buffer.len()], stamp, ..Row::default() };
            let whole = Source { buffer: buffer.into(), shape: None, ..source.clone() };
            self.router.push(target, operation, &whole, &row);
        }
        Ok(())
    }
}
