//! An engine that follows another node's: it repeats that one's commits, with their epochs and stamps.
//!
//! It closes no epoch of its own, and lets one go to SUMA only once the leader has *settled* it: closed it, and
//! seen it synced on every member. So no binlog holds an epoch that a takeover could cut short.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::oneshot;

use super::clock::Role;
use super::redo::Redo;
use super::redo::format::Logging;
use super::{Catalog, Cut, Engine, Place, SchemaRecord, Sealed, Transaction};
use crate::epoch::Epoch;
use crate::error::{Code, Error, Result};
use crate::runtime;
use crate::schema::LogFormat;
use crate::store::{Commit, Table};
use crate::suma::EpochChanges;

impl Engine {
    pub fn redo(&self) -> &Arc<Redo> {
        &self.redo
    }

    /// The last commit that all nodes are to have.
    pub fn last_place(&self) -> Place {
        self.clock.state.lock().last_place
    }

    /// For a recovered engine that has not started. `unlogged` are the epochs that its binlog lacks.
    pub fn follow(&self, unlogged: Vec<EpochChanges>) {
        let state = &mut *self.clock.state.lock();
        (state.role, state.open) = (Role::Follower { wanted_cuts: Vec::new() }, state.last_place.epoch);
        state.settled = Epoch::NONE;
        let horizon = state.horizon.time;
        for EpochChanges { epoch, partitions, ddl, clock, horizon, original } in unlogged {
            state.close(epoch, None);
            partitions.into_iter().flatten().for_each(|piece| self.suma.add(0, epoch, piece));
            state.enter();
            (state.last_time, state.horizon.time, state.original) = (clock, horizon, original);
            if ddl.is_some() {
                state.close(epoch.next(), ddl);
            }
        }
        state.move_to(state.last_place.epoch);
        state.horizon.time = horizon;
    }

    /// Takes over. All that it has is final, and must be synced. Its epochs lie from `first_gci` up to `gci_limit`.
    pub async fn lead(&self, first_gci: u32, gci_limit: u32) {
        self.redo.save_header(first_gci + super::GCI_LEASE).await;
        let state = &mut *self.clock.state.lock();
        state.move_to(Epoch::new(first_gci, 0));
        (state.role, state.settled) = (Role::Leader { gci_limit }, Epoch(state.open.0 - 1));
        self.clock.note_settled();
    }

    /// Lets the leader's epochs go on up to this global checkpoint.
    pub fn extend_reign(&self, gci_limit: u32) {
        self.clock.state.lock().role = Role::Leader { gci_limit };
    }

    /// The first global checkpoint that this folder has certainly not used.
    pub fn unused_gci(&self) -> u32 {
        self.redo.gci_limit()
    }

    /// Every epoch up to this one is closed, and synced on all members.
    pub fn settled_epoch(&self) -> Epoch {
        let state = self.clock.state.lock();
        let is_idle = matches!(state.role, Role::Leader { .. }) && state.last_used <= state.settled;
        if is_idle { Epoch(state.open.0 - 1) } else { state.settled }
    }

    /// As `settled_epoch`, but it stands still while there are no commits.
    pub fn last_settled_epoch(&self) -> Epoch {
        self.clock.state.lock().settled
    }

    /// Waits until an epoch that has a commit is settled.
    pub async fn wait_until_settled(&self, epoch: Epoch) {
        runtime::wait_until(&self.clock.settled, || (self.last_settled_epoch() >= epoch).then_some(())).await
    }

    /// The leader has settled all epochs up to this one, and the follower has all their commits.
    pub fn settle(self: &Arc<Self>, epoch: Epoch) {
        if epoch > self.last_settled_epoch() {
            self.pass_into(epoch.next());
            self.clock.state.lock().settled = epoch;
            self.clock.note_settled();
        }
    }

    /// Between two transactions of a follower: no more will come of the epochs before `next`.
    fn pass_into(self: &Arc<Self>, next: Epoch) {
        let mut state = self.clock.state.lock();
        let (epoch, last_loggable, place) = (state.open, state.last_loggable, state.last_place);
        state.move_to(next);
        let Role::Follower { wanted_cuts } = &mut state.role else { return };
        if next.gci() > epoch.gci() {
            let wanted = std::mem::take(wanted_cuts);
            drop(state);
            for reply in wanted {
                let snapshot = self.snapshot(None).advanced_to(self.redo.appended());
                let _ = reply.send(Cut { epoch, last_loggable, place, catalog: self.catalog(), snapshot });
            }
        }
    }

    /// Waits for the leader to end a global checkpoint. `None` if this engine leads, or comes to.
    pub(super) async fn followed_cut(&self) -> Option<Cut> {
        let (reply, cut) = oneshot::channel();
        match &mut self.clock.state.lock().role {
            Role::Follower { wanted_cuts } => wanted_cuts.push(reply),
            Role::Leader { .. } => return None,
        }
        cut.await.ok()
    }

    /// Starts to repeat one of the leader's transactions.
    pub fn begin_repeating(self: &Arc<Self>, commit: Commit) -> Transaction {
        self.pass_into(commit.epoch);
        let mut transaction = self.begin_applying();
        transaction.given = Some(commit);
        transaction
    }
}

impl Transaction {
    /// The leader's record of changes to `table`, to be committed as it is.
    pub async fn adopt(
        &mut self,
        table: &Arc<Table>,
        logging: Logging,
        format: LogFormat,
        record: Bytes,
    ) -> Result<Sealed> {
        Ok(Sealed { part: self.join(table, 0).await?, logging, format, record })
    }

    /// Repeats the leader's schema change, and commits it with `sealed`.
    pub async fn repeat_schema_change(mut self, record: &SchemaRecord, sealed: &[Sealed]) -> Result<()> {
        let engine = self.engine.clone();
        let _turn = engine.schema_turn.lock().await;
        let old = engine.catalog();
        let mut new = Catalog::clone(&old);
        record.replay(&mut new).ok_or_else(|| Error::new(Code::STORAGE, "The schema change does not fit"))?;
        let rules = self.review_rules(&new)?;
        self.commit_and_install(record, sealed, (&old, new), rules).await
    }
}
