//! A secondary's TRUNCATE, on the primary of an epoch function. It becomes a delete of each row, so that the
//! rows which the secondary had not seen are kept and refreshed, and reflections on their way are taken back.

use super::router::Router;
use crate::error::Result;
use crate::runtime;
use crate::schema::{Ddl, TableKind};
use crate::stamp::Stamp;
use crate::store::{Access, Images, Operation, Scan, Source, View};
use crate::txn::Catalog;

const STEP_BYTES: usize = 256 << 10;

impl Router<'_> {
    /// Returns whether the statement was such a TRUNCATE, and has been routed as deletes.
    pub(super) async fn take_truncate(
        &mut self,
        ddl: &Ddl,
        catalog: &Catalog,
        origin: u32,
        stamp: Option<Stamp>,
    ) -> Result<bool> {
        let Ddl::Truncate { name } = ddl else { return Ok(false) };
        let Some(table) = catalog.table(name).ok().filter(|table| table.kind() == TableKind::User) else {
            return Ok(false);
        };
        let target = self.target(table)?;
        let target = &mut self.targets[target];
        if !target.handling.refreshes() {
            return Ok(false);
        }
        let (mut scan, mut key) = (Scan::new(table, View::COMMITTED, Access::Unordered, false), Vec::new());
        loop {
            let (mut buffer, mut rows) = (Vec::new(), Vec::new());
            while let Some(row) = (buffer.len() < STEP_BYTES).then(|| scan.next_row()).flatten() {
                buffer.extend_from_slice(row.image);
                rows.push(buffer.len() - row.image.len()..buffer.len());
            }
            if rows.is_empty() {
                return Ok(true);
            }
            let source = Source { buffer: buffer.into(), origin, ..Source::default() };
            for before in rows {
                let key = table.schema.primary_key_of(&source.buffer[before.clone()], &mut key);
                let images = Images { before, after: 0..0 };
                target.batches.push(Operation::Delete, key, &source, images, stamp.unwrap_or(Stamp::PENDING));
            }
            runtime::yield_now().await;
        }
    }
}
