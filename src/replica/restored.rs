//! The ledger of a server that was made from a backup.

use std::sync::Arc;

use super::ledger::Ledger;
use crate::epoch::{Epoch, Original};
use crate::error::Result;
use crate::txn::redo::format;
use crate::txn::system::StatusRow;
use crate::txn::{Engine, Sealed, TxnOptions};

/// No channel has this number, so the rows below never count as a position to resume from.
const NO_CHANNEL: u64 = 0;

/// Notes that all commits so far are a copy. Their markers will say so, and a server that has the original skips them.
pub async fn record_original(engine: &Arc<Engine>, original: Original) -> Result<()> {
    let record = Sealed::unlogged(format::restored_record(original).into());
    engine.begin(TxnOptions::default()).commit_sealed(&[record], None).await.map(drop)
}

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
