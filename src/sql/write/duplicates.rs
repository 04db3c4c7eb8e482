//! REPLACE and ON DUPLICATE KEY UPDATE: what happens to the rows that a new one collides with.

use super::assignments::Update;
use super::insert::Progress;
use super::insert_plan::OnDuplicate;
use super::{Buffers, Writer};
use crate::error::{Code, Result};
use crate::runtime;
use crate::schema::KeyRange;
use crate::sql::scalar::{Context, FieldBuffer};
use crate::store::{Access, Edit, RowRef, Table};

/// A unique index, and the new row's key in it.
type UniqueKey = (usize, Vec<u8>);

fn index_key(table: &Table, index: usize, image: &[u8]) -> Vec<u8> {
    let mut key = Vec::new();
    table.index_key(index).append(table.layout(), image, &mut key);
    key
}

/// Whether a row still has the unique key that it was found by.
fn collides(table: &Table, row: RowRef, found_by: Option<&UniqueKey>) -> bool {
    found_by.is_none_or(|(index, key)| index_key(table, *index, row.image) == *key)
}

impl Writer<'_> {
    /// Returns whether the image in the buffers went in. Others may change the rows in its way, hence the loop.
    pub(super) async fn insert_or_else(
        &mut self,
        on_duplicate: &OnDuplicate,
        context: &Context<'_>,
        progress: &mut Progress,
    ) -> Result<bool> {
        let table = self.table;
        loop {
            let mut attempt = Ok(false);
            if !table.def().primary_key.is_empty() {
                let Buffers { key, image, .. } = self.parts().1;
                key.clear();
                table.primary_key().append(table.layout(), image, key);
                match on_duplicate {
                    OnDuplicate::Update(update) if self.update_duplicate(update, None, context, progress).await? => {
                        return Ok(false);
                    }
                    OnDuplicate::Replace => attempt = self.overwrite(progress).await,
                    _ => {}
                }
            }
            if attempt == Ok(false) {
                let (transaction, buffers) = self.parts();
                attempt = transaction.insert(table, &buffers.image).await.map(|()| true);
            }
            if !attempt.as_ref().is_err_and(|error| error.code() == Code::DUPLICATE_ENTRY) {
                return attempt;
            }
            match (self.find_duplicate().await, on_duplicate) {
                (None, _) => runtime::yield_now().await,
                (Some(found_by), OnDuplicate::Update(update)) => {
                    if self.update_duplicate(update, Some(&found_by), context, progress).await? {
                        return Ok(false);
                    }
                }
                (Some(found_by), _) => {
                    let ((transaction, buffers), mut edit) = (self.parts(), Edit::Skip);
                    let delete = |row: RowRef, _: &mut Vec<u8>| {
                        edit = if collides(table, row, Some(&found_by)) { Edit::Delete } else { Edit::Skip };
                        Ok(edit)
                    };
                    let exists = transaction.modify(table, &buffers.key, delete).await?;
                    progress.deleted += u64::from(exists && edit == Edit::Delete);
                }
            }
        }
    }

    /// Replaces the row with the same primary key, if there is one.
    async fn overwrite(&mut self, progress: &mut Progress) -> Result<bool> {
        let (table, (transaction, Buffers { key, image, .. }), mut is_same) = (self.table, self.parts(), false);
        let edit = |row: RowRef, new: &mut Vec<u8>| {
            is_same = row.image == image;
            new.extend_from_slice(image);
            Ok(if is_same { Edit::Lock } else { Edit::Update })
        };
        let exists = transaction.modify(table, key, edit).await?;
        // MySQL notices that nothing changes only if no other key can collide.
        progress.deleted += u64::from(exists && (!is_same || table.schema.unique_mask != 0));
        Ok(exists)
    }

    /// Looks for another row with one of the new row's unique keys, and leaves its primary key in the buffers.
    async fn find_duplicate(&mut self) -> Option<UniqueKey> {
        let (table, (transaction, Buffers { key, image, .. })) = (self.table, self.parts());
        transaction.settle().await;
        let (snapshot, def) = (transaction.snapshot(), table.def());
        let own = (!def.primary_key.is_empty()).then(|| key.clone());
        let mut unique = Vec::from_iter((0..def.indexes.len()).filter(|&index| def.indexes[index].unique));
        // MySQL tries keys without a nullable column first.
        unique.sort_by_key(|&index| def.indexes[index].columns.iter().any(|&column| def.columns[column].nullable));
        for index in unique.into_iter().filter(|&index| !table.index_key(index).has_null(table.layout(), image)) {
            let wanted = index_key(table, index, image);
            if let Some(row) =
                snapshot.scan(table, Access::Secondary(index, KeyRange::with_prefix(&wanted)), false).next_row()
            {
                key.clear();
                table.primary_key().append(table.layout(), row.image, key);
                if own.as_ref() != Some(key) {
                    return Some((index, wanted));
                }
            }
        }
        None
    }

    /// Updates the row with the key in the buffers. False if it is gone or no longer collides.
    async fn update_duplicate(
        &mut self,
        update: &Update,
        found_by: Option<&UniqueKey>,
        context: &Context<'_>,
        progress: &mut Progress,
    ) -> Result<bool> {
        let (table, (transaction, Buffers { key, image: inserted, assigned, frame, .. })) = (self.table, self.parts());
        let (mut edit, mut id) = (Edit::Skip, 0);
        let change = |row: RowRef, image: &mut Vec<u8>| {
            edit = Edit::Skip;
            if collides(table, row, found_by) {
                assigned.resize_with(assigned.len().max(table.def().columns.len()), FieldBuffer::default);
                assigned.iter_mut().zip(table.layout().fields(inserted)).for_each(|(buffer, field)| buffer.copy(field));
                edit = update.apply((table, row), progress.records, (context, &frame.values), assigned, image)?;
                id = table.schema.auto_increment_of(image);
            }
            Ok(edit)
        };
        if !transaction.modify(table, key, change).await? || edit == Edit::Skip {
            return Ok(false);
        }
        progress.met += 1;
        if edit == Edit::Update {
            update.note_assigned(table, key);
            progress.updated += 1;
            progress.numbering.latest = id;
        }
        Ok(true)
    }
}
