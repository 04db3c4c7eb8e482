//! Where a server's data came from, which stays known after its source is forgotten.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::epoch::Epoch;
use crate::error::Result;
use crate::schema::RowLayout;
use crate::store::Edit;
use crate::txn::{Engine, TxnOptions, system};

/// In place of a channel's number: the row only says what history a row of `mysql.ndb_apply_status` is about.
pub const FORGOTTEN: u64 = u64::MAX;

/// The value of `@@epochline_origins`.
#[derive(Default, Serialize, Deserialize)]
pub struct Origins {
    /// Whether the present history began with a copy.
    pub is_copy: bool,
    /// Of each direct source, by its id in `mysql.ndb_apply_status`.
    pub histories: BTreeMap<u32, u128>,
}

/// Each source's id, history and channel.
pub(super) fn sources(engine: &Arc<Engine>) -> Vec<(u32, u128, u64)> {
    let table = engine.catalog().system_table(system::SOURCES);
    let source = |image: Vec<u8>| {
        let [id, high, low, channel] = [0, 1, 2, 3].map(|column| system::number(table.layout(), &image, column));
        (id as u32, u128::from(high) << 64 | u128::from(low), channel)
    };
    system::rows(engine, &table).into_iter().map(source).collect()
}

pub(super) fn source_image(layout: &RowLayout, id: u32, history: u128, channel: u64) -> Vec<u8> {
    let [high, low, channel] = [(history >> 64) as u64, history as u64, channel].map(u64::to_le_bytes);
    system::image(layout, &[&id.to_le_bytes(), &high, &low, &channel])
}

/// Afterwards the ledger knows no source.
pub(super) async fn forget_all(engine: &Arc<Engine>) -> Result<()> {
    let table = engine.catalog().system_table(system::SOURCES);
    let (mut txn, mut key) = (engine.begin(TxnOptions::default()).unlogged(), Vec::new());
    for (id, history, _) in sources(engine) {
        let image = source_image(table.layout(), id, history, FORGOTTEN);
        txn.modify(&table, table.schema.primary_key_of(&image, &mut key), |_, _| Ok(Edit::Delete)).await?;
        txn.insert(&table, &image).await?;
    }
    txn.commit().await
}

impl Origins {
    pub fn of(engine: &Arc<Engine>) -> Self {
        let known = sources(engine).into_iter().filter(|&(_, history, _)| history != 0);
        let histories = known.map(|(id, history, _)| (id, history)).collect();
        Self { is_copy: engine.renewed_history(Epoch(u64::MAX)).is_some(), histories }
    }
}
