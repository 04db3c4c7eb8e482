//! How a follower learns whether a statement that it forwarded has committed, if the leader dies before it answers.
//!
//! The leader writes a receipt into the transaction's redo. So once the follower is level with the next leader,
//! the commit counts exactly if its receipt has come.

use std::sync::Arc;

use bytes::Bytes;
use hashbrown::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Cluster, Link, decode};
use crate::runtime;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Receipt {
    /// Of the `ReceiptBox`.
    pub address: u64,
    /// Counts a session's statements.
    pub statement: u64,
    /// The session has locks that outlast its transactions.
    pub holds_locks: bool,
    pub affected_rows: u64,
    pub last_insert_id: u64,
    /// The session's LAST_INSERT_ID() from then on, if it changes.
    pub generated_id: Option<u64>,
}

impl Receipt {
    pub fn encode(&self) -> Vec<u8> {
        let mut note = Vec::with_capacity(size_of::<Self>());
        Link::encode(self, &mut note);
        note
    }
}

/// Each box's latest.
#[derive(Default)]
pub(super) struct Receipts(Mutex<HashMap<u64, Option<Receipt>>>);

impl Receipts {
    pub fn deliver(&self, notes: &[Bytes]) {
        for (receipt, _) in notes.iter().flat_map(|note| decode::<Receipt>(note)) {
            self.0.lock().entry(receipt.address).and_modify(|latest| *latest = Some(receipt));
        }
    }
}

/// Where one session's receipts arrive.
pub struct ReceiptBox {
    cluster: Arc<Cluster>,
    pub address: u64,
}

impl ReceiptBox {
    pub fn new(cluster: &Arc<Cluster>) -> Self {
        let address = runtime::random();
        cluster.receipts.0.lock().insert(address, None);
        Self { cluster: cluster.clone(), address }
    }

    pub fn find(&self, statement: u64) -> Option<Receipt> {
        self.cluster.receipts.0.lock().get(&self.address)?.filter(|receipt| receipt.statement == statement)
    }
}

impl Drop for ReceiptBox {
    fn drop(&mut self) {
        self.cluster.receipts.0.lock().remove(&self.address);
    }
}
