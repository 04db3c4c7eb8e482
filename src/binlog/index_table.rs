//! `mysql.ndb_binlog_index`: where each epoch lies in the binlog.

use std::sync::Arc;

use super::Marker;
use crate::epoch::Epoch;
use crate::error::Result;
use crate::store::Access;
use crate::txn::{Engine, TxnOptions, system};

const EPOCH_COLUMN: usize = 2;

/// A logged epoch.
pub(super) struct Entry {
    pub marker: Marker,
    pub start: u64,
    pub end: u64,
}

/// The last epoch that has a row.
pub(super) fn last_epoch(engine: &Arc<Engine>) -> Epoch {
    let (table, snapshot) = (engine.catalog().system_table(system::BINLOG_INDEX), engine.snapshot(None));
    let mut scan = snapshot.scan(&table, Access::Primary(Default::default()), true);
    Epoch(scan.next_row().map_or(0, |row| system::number(table.layout(), row.image, EPOCH_COLUMN)))
}

pub(super) async fn insert(engine: &Arc<Engine>, file: &str, entries: &[Entry]) -> Result<()> {
    let table = engine.catalog().system_table(system::BINLOG_INDEX);
    let mut txn = engine.begin(TxnOptions::default());
    for Entry { marker, start, end } in entries {
        let [inserts, updates, deletes, schema_changes] = marker.counts.map(u32::to_le_bytes);
        let fields: [&[u8]; 12] = [
            &start.to_le_bytes(),
            file.as_bytes(),
            &marker.epoch.0.to_le_bytes(),
            &inserts,
            &updates,
            &deletes,
            &schema_changes,
            &0u32.to_le_bytes(),
            &0u64.to_le_bytes(),
            &marker.epoch.gci().to_le_bytes(),
            &end.to_le_bytes(),
            file.as_bytes(),
        ];
        txn.insert(&table, &system::image(table.layout(), &fields)).await?;
    }
    txn.commit().await
}

pub(super) async fn clear(engine: &Arc<Engine>) -> Result<()> {
    system::delete_all(engine, &[system::BINLOG_INDEX]).await
}
