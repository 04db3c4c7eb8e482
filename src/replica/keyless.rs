//! Finds the rows of a table without a primary key by their contents, for sources that send no hidden keys.
//!
//! One scan builds an index from the digest of a row to its hidden keys, and the applier keeps it up to date.
//! Clients and rollbacks do not, so it is only a hint: a hit is checked, and a miss builds it anew.

use hashbrown::HashMap;
use smallvec::SmallVec;

use crate::error::Result;
use crate::runtime;
use crate::schema::{TableId, TableSchema};
use crate::stamp::Stamp;
use crate::store::{Access, Lsn, Scan, Table, View};
use crate::txn::row_digest;

const ROWS_PER_TURN: usize = 2048;

pub(super) type HiddenKey = [u8; Stamp::BYTES];

pub(super) struct ContentIndex {
    /// Those that the source's before-images have.
    columns: Box<[bool]>,
    /// It was built for the transaction at hand, so another scan would find no more.
    pub is_fresh: bool,
    keys: HashMap<u128, SmallVec<[HiddenKey; 1]>>,
}

impl ContentIndex {
    /// Offers `try_row` the keys of rows that may have the `columns` of `image`, with the digest that they must have,
    /// until it takes one. That key leaves the index.
    pub async fn find<R>(
        indexes: &mut HashMap<TableId, Self>,
        table: &Table,
        image: &[u8],
        columns: &[bool],
        mut try_row: impl AsyncFnMut(&mut Self, HiddenKey, u128) -> Result<Option<R>>,
    ) -> Result<Option<R>> {
        loop {
            if let Some(index) = indexes.get_mut(&table.schema.id).filter(|index| *index.columns == *columns) {
                let digest = index.digest(&table.schema, image);
                while let Some(key) = index.take(digest) {
                    if let Some(found) = try_row(index, key, digest).await? {
                        return Ok(Some(found));
                    }
                }
                if index.is_fresh {
                    return Ok(None);
                }
            }
            indexes.remove(&table.schema.id);
            indexes.insert(table.schema.id, Self::build(table, columns).await);
        }
    }

    async fn build(table: &Table, columns: &[bool]) -> Self {
        let mut index = Self { columns: columns.into(), is_fresh: true, keys: HashMap::new() };
        let mut scan = Scan::new(table, View { lsn: Lsn::MAX, own: None }, Access::Unordered, false);
        for count in 1.. {
            let Some(row) = scan.next_row() else { break };
            index.add(&table.schema, row.image);
            if count % ROWS_PER_TURN == 0 {
                runtime::yield_now().await;
            }
        }
        index
    }

    /// The same for rows whose values are, however they are encoded.
    pub fn digest(&self, table: &TableSchema, image: &[u8]) -> u128 {
        row_digest(table, image, self.columns.iter().copied())
    }

    pub fn add(&mut self, table: &TableSchema, image: &[u8]) {
        let key = *image.last_chunk().expect("the image ends in its hidden key");
        self.keys.entry(self.digest(table, image)).or_default().push(key);
    }

    /// Takes out the key of a row that had this digest.
    fn take(&mut self, digest: u128) -> Option<HiddenKey> {
        let keys = self.keys.get_mut(&digest)?;
        let key = keys.pop();
        if keys.is_empty() {
            self.keys.remove(&digest);
        }
        key
    }
}
