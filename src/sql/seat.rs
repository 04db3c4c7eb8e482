//! A server's seat in a cluster, and what its nodes share besides rows: accounts, the source, and SET GLOBAL.
//!
//! The leader writes these to `system::SHARED` before it answers the statement that changed them. So they reach
//! the other nodes as rows do, and a node that takes over has them.

use std::sync::Arc;

use hashbrown::HashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Services;
use super::remote::Twins;
use crate::accounts::Accounts;
use crate::cluster::Cluster;
use crate::error::{Code, Error, Result};
use crate::store::Edit;
use crate::txn::{TxnOptions, system};

const ACCOUNTS: &str = "accounts";
const CHANNEL: &str = "channel";
const GLOBALS: &str = "globals";

#[derive(Clone, Copy)]
pub enum Sharing {
    Follows,
    /// This node's settings are the cluster's.
    Leads,
    /// It stops its channel, which the next leader must not take for anyone's wish.
    Leaves,
}

pub struct Seat {
    pub(super) cluster: Arc<Cluster>,
    pub(super) accounts: Arc<Accounts>,
    pub(super) twins: Twins,
    /// Held while rows are written.
    sharing: tokio::sync::Mutex<Sharing>,
    /// The rows as they were last taken in.
    taken: parking_lot::Mutex<HashMap<Vec<u8>, Vec<u8>>>,
}

impl Seat {
    pub fn new(cluster: Arc<Cluster>, accounts: Arc<Accounts>) -> Self {
        Self { cluster, accounts, twins: Twins::default(), sharing: Sharing::Follows.into(), taken: Default::default() }
    }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("no shared value has a map that JSON could refuse")
}

fn decode<T: DeserializeOwned>(name: &str, json: &[u8]) -> Result<T> {
    // The error could quote a password.
    serde_json::from_slice(json)
        .map_err(|_| Error::new(Code::STORAGE, format!("This release cannot read the cluster's {name}")))
}

impl Services {
    #[inline]
    pub fn cluster(&self) -> Option<&Arc<Cluster>> {
        self.seat.as_ref().map(|seat| &seat.cluster)
    }

    fn shared_rows(&self) -> HashMap<Vec<u8>, Vec<u8>> {
        let table = self.engine.catalog().system_table(system::SHARED);
        let field = |image: &[u8], column| table.layout().field(image, column).unwrap_or_default().to_vec();
        system::rows(&self.engine, &table).iter().map(|image| (field(image, 0), field(image, 1))).collect()
    }

    /// Makes this node's settings those in the table.
    pub fn take_shared(&self) -> Result<()> {
        let Some(seat) = &self.seat else { return Ok(()) };
        let (rows, mut taken) = (self.shared_rows(), seat.taken.lock());
        let news = |name: &str| rows.get(name.as_bytes()).filter(|&value| taken.get(name.as_bytes()) != Some(value));
        if let Some(json) = news(ACCOUNTS) {
            seat.accounts.replace_all(decode(ACCOUNTS, json)?);
        }
        if let Some(json) = news(GLOBALS) {
            self.admin.replace_changed_globals(decode(GLOBALS, json)?);
        }
        if let Some(json) = news(CHANNEL) {
            self.admin.replica()?.take_handover(decode(CHANNEL, json)?);
        }
        *taken = rows;
        Ok(())
    }

    pub async fn set_sharing(&self, sharing: Sharing) {
        if let Some(seat) = &self.seat {
            *seat.sharing.lock().await = sharing;
        }
    }

    /// Writes those of the leader's settings that have changed.
    pub async fn share(&self) -> Result<()> {
        let Some(seat) = &self.seat else { return Ok(()) };
        let sharing = seat.sharing.lock().await;
        match *sharing {
            Sharing::Follows => return Ok(()),
            Sharing::Leaves => return Err(Error::new(Code::SHUTTING_DOWN, "Server shutdown in progress")),
            Sharing::Leads => {}
        }
        let (table, stored) = (self.engine.catalog().system_table(system::SHARED), self.shared_rows());
        let (mut transaction, mut key) = (self.engine.begin(TxnOptions::default()), Vec::new());
        let present = [
            (ACCOUNTS, encode(&seat.accounts.roster())),
            (GLOBALS, encode(&self.admin.changed_globals())),
            (CHANNEL, encode(&self.admin.replica()?.handover())),
        ];
        let changed: Vec<_> =
            present.iter().filter(|(name, value)| stored.get(name.as_bytes()) != Some(value)).collect();
        for (name, value) in &changed {
            let image = system::image(table.layout(), &[name.as_bytes(), value]);
            transaction.modify(&table, table.schema.primary_key_of(&image, &mut key), |_, _| Ok(Edit::Delete)).await?;
            transaction.insert(&table, &image).await?;
        }
        transaction.commit().await?;
        // As on a lone server, these are on disk even under `--commit-durability=epoch`.
        if !changed.is_empty() {
            self.engine.redo().sync_through(self.engine.redo().appended()).await;
        }
        Ok(())
    }
}
