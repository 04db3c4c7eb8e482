//! What the node of a cluster that takes over needs in order to go on with the channel. Its position is in the data.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};

use super::settings::Settings;
use super::{ReceiverState, Replica, Threads};
use crate::conflict::Role;
use crate::error::Result;
use crate::schema::Filters;

/// Its serde form is stored.
#[derive(Serialize, Deserialize)]
pub struct Handover {
    settings: Option<Settings>,
    /// Those that run, or were stopped by an error and not by anyone's wish.
    threads: Threads,
    /// From CHANGE REPLICATION FILTER. Otherwise each node's options hold.
    filters: Option<Filters>,
    role: Option<Role>,
}

impl Replica {
    pub fn handover(&self) -> Handover {
        let status = self.progress.lock().clone();
        let threads = Threads {
            receiver: status.receiver != ReceiverState::Stopped || status.receiver_error.is_some(),
            // The next leader would not know where UNTIL was to stop it.
            applier: (status.applier_running || status.applier_error.is_some()) && !self.is_bounded.load(Relaxed),
        };
        let (filters, role) = (self.tuning.rules.lock().filters.clone(), self.tuning.conflicts.lock().role);
        Handover {
            settings: self.settings.lock().clone(),
            threads,
            filters: Some(filters).filter(|filters| *filters != self.config.rules.filters),
            role: Some(role).filter(|&role| role != self.config.conflict_role),
        }
    }

    /// For a channel that does not run.
    pub fn take_handover(&self, handover: Handover) {
        self.engine.set_source(handover.settings.is_some(), false);
        *self.settings.lock() = handover.settings;
        *self.handed_threads.lock() = handover.threads;
        self.tuning.rules.lock().filters = handover.filters.unwrap_or_else(|| self.config.rules.filters.clone());
        self.tuning.conflicts.lock().role = handover.role.unwrap_or(self.config.conflict_role);
    }

    /// Runs the channel here, from where the data stands.
    pub async fn take_over(self: &Arc<Self>, is_starting: bool) -> Result<()> {
        self.tuning.events_to_skip.store(0, Relaxed);
        let Some(settings) = self.settings.lock().clone() else { return Ok(()) };
        self.resume(settings.clone());
        // RESET REPLICA ALL expects the file.
        if let Err(error) = settings.save(&self.folder) {
            tracing::warn!(%error, "cannot save the replica's settings");
        }
        self.start_by_itself(is_starting).await
    }

    /// `--skip-replica-start` holds only for a server that `is_starting`, not for one that takes over from another.
    pub async fn start_by_itself(self: &Arc<Self>, is_starting: bool) -> Result<()> {
        let (threads, has_source) = (*self.handed_threads.lock(), self.settings.lock().is_some());
        if !has_source || (is_starting && self.config.skip_start) || !(threads.receiver || threads.applier) {
            return Ok(());
        }
        self.start(threads).await
    }
}
