//! `mysql.ndb_binlog_index`: where each epoch lies in the binlog.

use std::sync::Arc;

use super::origins::Origin;
use super::{BinlogConfig, Marker};
use crate::epoch::Epoch;
use crate::error::Result;
use crate::runtime;
use crate::schema::KeyRange;
use crate::store::{Access, Edit, Lsn, Scan, Table, View};
use crate::txn::system::StatusRow;
use crate::txn::{Catalog, Engine, TxnOptions, system};

const START_COLUMN: usize = 0;
const FILE_COLUMN: usize = 1;
const EPOCH_COLUMN: usize = 2;
const END_COLUMN: usize = 10;
const ROWS_PER_REMOVAL: usize = 1000;

/// A logged epoch, or an empty one that ends where it starts.
pub(super) struct Entry {
    pub marker: Marker,
    /// Without any, the epoch has one row.
    pub origins: Vec<Origin>,
    pub start: u64,
    pub end: u64,
}

/// The last logged epoch that has a row, and its file. For a start, when nothing else uses the table.
pub(super) fn last_row(catalog: &Catalog) -> Option<(Epoch, String)> {
    let table = catalog.system_table(system::BINLOG_INDEX);
    let mut scan = Scan::new(&table, View { lsn: Lsn::MAX, own: None }, Access::Primary(Default::default()), true);
    loop {
        let image = scan.next_row()?.image;
        let [start, end, epoch] =
            [START_COLUMN, END_COLUMN, EPOCH_COLUMN].map(|column| system::number(table.layout(), image, column));
        if start != end {
            return Some((
                Epoch(epoch),
                String::from_utf8_lossy(table.layout().field(image, FILE_COLUMN)?).into_owned(),
            ));
        }
    }
}

pub(super) fn last_epoch(catalog: &Catalog) -> Epoch {
    last_row(catalog).map_or(Epoch::NONE, |(epoch, _)| epoch)
}

/// Sorts before the keys of an epoch's rows, and after those of earlier epochs.
fn bound(table: &Table, epoch: Epoch) -> Vec<u8> {
    let mut key = Vec::new();
    table.primary_key().append_part(0, Some(&epoch.0.to_le_bytes()), &mut key);
    key
}

/// Where the last indexed epoch up to `epoch` starts, if that is in `file`.
pub(super) fn start_of_last_up_to(engine: &Arc<Engine>, epoch: Epoch, file: &str) -> Option<usize> {
    let (table, snapshot) = (engine.catalog().system_table(system::BINLOG_INDEX), engine.snapshot(None));
    let range = KeyRange { start: Vec::new(), end: Some(bound(&table, Epoch(epoch.0.checked_add(1)?))) };
    let mut scan = snapshot.scan(&table, Access::Primary(range), true);
    let image = scan.next_row()?.image;
    (table.layout().field(image, FILE_COLUMN)? == file.as_bytes())
        .then(|| system::number(table.layout(), image, START_COLUMN) as usize)
}

/// Whether a status row under one of this cluster's ids is about this history, and not about an earlier one.
pub fn is_own_epoch(engine: &Arc<Engine>, status: &StatusRow) -> bool {
    let (table, snapshot) = (engine.catalog().system_table(system::BINLOG_INDEX), engine.snapshot(None));
    let first_from = |epoch: Epoch| {
        let start = bound(&table, epoch);
        let mut scan = snapshot.scan(&table, Access::Primary(KeyRange { start, end: None }), false);
        scan.next_row()
            .map(|row| [EPOCH_COLUMN, END_COLUMN].map(|column| system::number(table.layout(), row.image, column)))
    };
    match first_from(status.epoch) {
        // Each server of a cluster has positions of its own.
        Some([epoch, end]) if epoch == status.epoch.0 => end == status.end_pos || engine.own_server_ids().len() > 1,
        // Its row was purged with its file, or is still on its way.
        Some(later) => first_from(Epoch::NONE) == Some(later),
        None => status.epoch <= engine.last_loggable_epoch(),
    }
}

pub(super) async fn insert(engine: &Arc<Engine>, file: &str, entries: &[Entry]) -> Result<()> {
    let table = engine.catalog().system_table(system::BINLOG_INDEX);
    let mut txn = engine.begin(TxnOptions::default());
    let rows = entries.iter().flat_map(|entry| {
        let whole = entry.origins.is_empty().then_some(Origin { counts: entry.marker.counts, ..Origin::default() });
        entry.origins.iter().copied().chain(whole).map(move |origin| (entry, origin))
    });
    for (Entry { marker, start, end, .. }, origin) in rows {
        let [inserts, updates, deletes, schema_changes] = origin.counts.map(u32::to_le_bytes);
        let fields: [&[u8]; 12] = [
            &start.to_le_bytes(),
            file.as_bytes(),
            &marker.epoch.0.to_le_bytes(),
            &inserts,
            &updates,
            &deletes,
            &schema_changes,
            &origin.server_id.to_le_bytes(),
            &origin.epoch.0.to_le_bytes(),
            &marker.epoch.gci().to_le_bytes(),
            &end.to_le_bytes(),
            file.as_bytes(),
        ];
        txn.insert(&table, &system::image(table.layout(), &fields)).await?;
    }
    txn.commit().await
}

/// Removes the rows of all files before the one numbered `first`, and of any other binlog. They are the oldest.
pub(super) async fn remove_before(engine: &Arc<Engine>, config: &BinlogConfig, first: u64) -> Result<()> {
    let table = engine.catalog().system_table(system::BINLOG_INDEX);
    let is_orphan = |image: &[u8]| {
        config.number(&String::from_utf8_lossy(table.layout().field(image, FILE_COLUMN).unwrap_or_default()))
            < Some(first)
    };
    loop {
        let keys: Vec<_> = {
            let (snapshot, mut key) = (engine.snapshot(None), Vec::new());
            let mut scan = snapshot.scan(&table, Access::Primary(Default::default()), false);
            let next_key = || {
                let row = scan.next_row().filter(|row| is_orphan(row.image))?;
                Some(table.schema.primary_key_of(row.image, &mut key).to_vec())
            };
            std::iter::from_fn(next_key).take(ROWS_PER_REMOVAL).collect()
        };
        if keys.is_empty() {
            return Ok(());
        }
        let mut txn = engine.begin(TxnOptions::default());
        for key in &keys {
            txn.modify(&table, key, |_, _| Ok(Edit::Delete)).await?;
        }
        // A task of its own, as a commit must not be abandoned half way.
        runtime::spawn(txn.commit()).await.unwrap_or(Ok(()))?;
        runtime::yield_now().await;
    }
}
