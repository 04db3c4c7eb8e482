//! The history that a cluster's epochs belong to. Replacing its data with a copy of another's begins a new one.
//!
//! The high half of a history stays that of the data folder. The low half is drawn anew and kept in a table, so
//! every node changes over at the same epoch. Epoch numbers go on rising, so no acknowledgement of the old history
//! can be taken for one of the new.

use std::sync::Arc;

use super::{Engine, TxnOptions, system};
use crate::epoch::Epoch;
use crate::error::Result;
use crate::runtime;
use crate::store::{Access, Edit, Scan, View};

struct Renewal {
    low_half: u64,
    /// The epoch of the row's last change.
    epoch: Epoch,
    /// Until the copy is whole: one more than the last loggable epoch before it. Then 0.
    copy_mark: u64,
}

/// Whether two histories are of one data folder.
pub fn are_related(history: u128, other: u128) -> bool {
    history >> 64 == other >> 64
}

impl Engine {
    fn renewal(&self) -> Option<Renewal> {
        let table = self.catalog().system_table(system::HISTORY);
        let mut scan = Scan::new(&table, View::COMMITTED, Access::Unordered, false);
        let row = scan.next_row()?;
        let [low_half, copy_mark] = [1, 2].map(|column| system::number(table.layout(), row.image, column));
        Some(Renewal { low_half, epoch: row.gci, copy_mark })
    }

    fn with_low_half(&self, low_half: u64) -> u128 {
        self.history >> 64 << 64 | u128::from(low_half)
    }

    /// The present history.
    pub fn history(&self) -> u128 {
        self.renewal().map_or(self.history, |renewal| self.with_low_half(renewal.low_half))
    }

    /// The present history, if it had begun by `epoch` and is not the first.
    pub fn renewed_history(&self, epoch: Epoch) -> Option<u128> {
        self.renewal().filter(|renewal| renewal.epoch <= epoch).map(|renewal| self.with_low_half(renewal.low_half))
    }

    /// Whether the data is a part of a copy and nothing else, so that nothing is lost with it.
    pub fn holds_unfinished_copy(&self) -> bool {
        self.renewal().is_some_and(|renewal| renewal.copy_mark == self.last_loggable_epoch().0 + 1)
    }

    /// Begins a new history, in an epoch after all earlier commits.
    pub async fn begin_copy(self: &Arc<Self>) -> Result<()> {
        self.close_epoch().await;
        self.store_renewal(runtime::random(), self.last_loggable_epoch().0 + 1).await
    }

    pub async fn finish_copy(self: &Arc<Self>) -> Result<()> {
        self.store_renewal(self.history() as u64, 0).await
    }

    async fn store_renewal(self: &Arc<Self>, low_half: u64, copy_mark: u64) -> Result<()> {
        let table = self.catalog().system_table(system::HISTORY);
        let image = system::image(table.layout(), &[&[0; 4], &low_half.to_le_bytes(), &copy_mark.to_le_bytes()]);
        let (mut txn, mut key) = (self.begin(TxnOptions::default()), Vec::new());
        txn.modify(&table, table.schema.primary_key_of(&image, &mut key), |_, _| Ok(Edit::Delete)).await?;
        txn.insert(&table, &image).await?;
        txn.commit().await?;
        self.sync().await;
        Ok(())
    }
}
