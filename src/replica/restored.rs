//! The ledger of a server that was made from a backup.

use std::sync::Arc;

use super::ledger::Ledger;
use crate::epoch::Epoch;
use crate::error::Result;
use crate::txn::system::StatusRow;
use crate::txn::{Engine, TxnOptions};

/// No channel has this number, so the rows below never count as a position to resume from.
const NO_CHANNEL: u64 = 0;

/// Notes under server id 0 that the data holds a history up to `epoch`. An applier that then follows that
/// history skips the epochs up to there, and stops if it misses a later one.
pub async fn record_restored_epoch(engine: &Arc<Engine>, history: u128, epoch: Epoch) -> Result<()> {
    let (catalog, mut txn) = (engine.catalog(), engine.begin(TxnOptions::default()));
    let status = StatusRow { server_id: 0, epoch, ..StatusRow::default() };
    for (table, image) in Ledger::load(engine, NO_CHANNEL).rows_for(&catalog, &status, history) {
        txn.insert(&catalog.system_table(table), &image).await?;
    }
    txn.commit().await
}
