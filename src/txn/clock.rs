//! The epoch clock: gives each commit its epoch, closes epochs, and hands complete ones to SUMA.
//!
//! A commit takes its epoch and its place in redo in one step. It happens after the commits whose
//! writes it saw or overwrote, so it can never lie in an earlier epoch. Closing an epoch only swaps a
//! number: commits that still have to fill its buffers hold a ticket, and the clock waits for them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{MutexGuard, Notify, oneshot};

use super::commit::disk_full;
use super::horizon::Horizon;
use super::redo::format;
use super::{Cut, Engine, Place, ReadOnly, Resumption, SchemaRecord};
use crate::epoch::{Epoch, Original};
use crate::error::{Code, Error, Result};
use crate::runtime::{self, Instant};
use crate::stamp::{HybridClock, Stamp, Time};
use crate::store::{Commit, Lsn, TxnState};
use crate::suma::{EpochChanges, LoggedDdl};

/// How far the durable limit on epoch numbers is moved ahead at a time, in global checkpoints.
pub const GCI_LEASE: u32 = 64;
/// With shorter epochs than this, the clock of an idle server skips beats.
const IDLE_BEAT: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct Cadence {
    pub epoch: Duration,
    pub global_checkpoint: Duration,
}

/// The epoch is complete when the last ticket is dropped.
pub(super) type Ticket = Arc<oneshot::Sender<()>>;

pub(super) struct Clock {
    pub state: Mutex<State>,
    pub time: HybridClock,
    /// An epoch got its first commit, or was closed ahead of time.
    pub stirred: Notify,
    pub settled: Notify,
    closing_turn: tokio::sync::Mutex<()>,
}

pub(super) enum Role {
    /// Its cluster lets it number epochs below this global checkpoint. A lone server has no limit.
    Leader { gci_limit: u32 },
    /// See `follow`.
    Follower { wanted_cuts: Vec<oneshot::Sender<Cut>> },
}

pub(super) struct State {
    pub role: Role,
    pub open: Epoch,
    /// Set if a restore made the open epoch.
    pub original: Option<Original>,
    /// The ticket and its other end, once the open epoch has a commit.
    used: Option<(Ticket, oneshot::Receiver<()>)>,
    is_stopping: bool,
    last_lsn: Lsn,
    last_closed_lsn: Lsn,
    pub last_used: Epoch,
    /// The epochs up to this one are closed, and synced on every member of the cluster.
    pub settled: Epoch,
    pub last_place: Place,
    /// The last epoch with changes that belong in a binlog.
    pub last_loggable: Epoch,
    /// Of the last commit's stamp.
    pub last_time: Time,
    pub horizon: Horizon,
    /// Bounded, as all but the clock wait for the epoch that they close.
    closed: VecDeque<Closed>,
}

struct Closed {
    /// Without its rows.
    changes: EpochChanges,
    last_lsn: Lsn,
    tickets_returned: oneshot::Receiver<()>,
}

impl State {
    /// Gives the open epoch one more commit.
    pub fn enter(&mut self) -> Ticket {
        let open_tickets = || {
            let (ticket, tickets_returned) = oneshot::channel();
            (Arc::new(ticket), tickets_returned)
        };
        self.last_used = self.open;
        self.used.get_or_insert_with(open_tickets).0.clone()
    }

    /// Closes the open epoch if `next` is later.
    pub fn move_to(&mut self, next: Epoch) {
        if next > self.open {
            self.close(next, None);
        }
    }

    fn follows(&self) -> bool {
        matches!(self.role, Role::Follower { .. })
    }

    pub fn close(&mut self, next: Epoch, ddl: Option<LoggedDdl>) {
        if let Some((_, tickets_returned)) = self.used.take() {
            let (epoch, clock) = (self.open, self.last_time);
            if self.last_loggable == epoch {
                self.horizon.await_acknowledgement(epoch, clock);
            }
            let changes = EpochChanges {
                epoch,
                partitions: Vec::new(),
                ddl,
                clock,
                original: self.original.take(),
                horizon: self.horizon.time.min(clock),
            };
            self.closed.push_back(Closed { changes, last_lsn: self.last_lsn, tickets_returned });
            self.last_closed_lsn = self.last_lsn;
        }
        self.open = next;
    }

    fn close_if_used(&mut self, ddl: Option<LoggedDdl>) {
        if self.used.is_some() {
            self.close(self.open.next(), ddl);
        }
    }
}

impl Clock {
    pub fn new(from: Resumption) -> Self {
        let time = HybridClock::default();
        time.observe(from.clock.max(HybridClock::wall_time()));
        let state = State {
            role: Role::Leader { gci_limit: u32::MAX },
            open: Epoch::new(from.first_gci, 0),
            original: None,
            settled: from.last_place.epoch,
            last_place: from.last_place,
            last_time: from.clock,
            horizon: Horizon::new(from.horizon),
            used: None,
            is_stopping: false,
            last_lsn: 0,
            last_closed_lsn: 0,
            last_used: Epoch::NONE,
            last_loggable: from.last_loggable,
            closed: VecDeque::new(),
        };
        Self {
            state: Mutex::new(state),
            time,
            stirred: Notify::new(),
            settled: Notify::new(),
            closing_turn: Default::default(),
        }
    }

    pub fn note_settled(&self) {
        self.stirred.notify_one();
        self.settled.notify_waiters();
    }

    pub fn with_horizon<R>(&self, act: impl FnOnce(&mut Horizon) -> R) -> R {
        act(&mut self.state.lock().horizon)
    }
}

pub(super) struct Ended {
    pub epoch: Epoch,
    pub last_loggable: Epoch,
    pub place: Place,
}

/// What the clock needs to know of a commit.
pub(super) struct Entrant<'a> {
    pub state: &'a TxnState,
    pub schema: Option<&'a SchemaRecord>,
    pub is_loggable: bool,
    pub is_bookkeeping: bool,
    pub refused_from: Option<ReadOnly>,
    /// What the horizon rises to with this commit.
    pub horizon: Time,
    /// What the leader gave it, if it is repeated here.
    pub given: Option<Commit>,
}

impl Engine {
    pub fn open_epoch(&self) -> Epoch {
        self.clock.state.lock().open
    }

    /// The last epoch with changes that belong in a binlog.
    pub fn last_loggable_epoch(&self) -> Epoch {
        self.clock.state.lock().last_loggable
    }

    /// No stamp here is later.
    pub fn clock_time(&self) -> Time {
        self.clock.time.latest()
    }

    /// Makes all stamps from now on later than `time`.
    pub fn observe_time(&self, time: Time) {
        self.clock.time.observe(time);
    }

    /// A stamp that nothing else has.
    pub fn new_stamp(&self) -> Stamp {
        Stamp { time: self.clock.time.tick(0), server_id: self.server_id }
    }

    /// From now on, refuses all commits but the server's own bookkeeping.
    pub fn stop_commits(&self) {
        self.clock.state.lock().is_stopping = true;
    }

    /// Waits until every commit that has been let in so far is visible.
    pub async fn settle_commits(&self) {
        let lsn = self.clock.state.lock().last_lsn;
        if lsn > self.redo.durable() {
            self.make_durable(lsn).await;
        }
    }

    /// Whoever closes an epoch first waits here until the one before is synced. So a slow disk stretches
    /// epochs, and never leaves acknowledged commits of more than two unsynced.
    pub(super) async fn turn_to_close(&self) -> MutexGuard<'_, ()> {
        let turn = self.clock.closing_turn.lock().await;
        let lsn = self.clock.state.lock().last_closed_lsn;
        self.redo.sync_through(lsn).await;
        turn
    }

    /// Closes the open epoch ahead of time. Returns the last epoch that holds a commit.
    /// A follower leaves the closing to its leader.
    pub async fn close_epoch(&self) -> Epoch {
        let _turn = self.turn_to_close().await;
        let mut state = self.clock.state.lock();
        if !state.follows() {
            state.close_if_used(None);
        }
        self.clock.stirred.notify_one();
        state.last_used
    }

    /// Ends the open epoch, used or not, or its whole global checkpoint, and calls `between` before any
    /// commit can enter the next. A follower only says where it stands.
    pub(super) async fn end_epoch<R>(&self, ends_gci: bool, between: impl FnOnce() -> R) -> (Ended, R) {
        loop {
            let next = {
                let mut state = self.clock.state.lock();
                let ended = Ended { epoch: state.open, last_loggable: state.last_loggable, place: state.last_place };
                let Role::Leader { gci_limit } = state.role else {
                    return (Ended { epoch: ended.place.epoch, ..ended }, between());
                };
                let next = if ends_gci { state.open.next_gci() } else { state.open.next() };
                if next.gci() < gci_limit.min(self.redo.gci_limit()) {
                    state.close(next, None);
                    return (ended, between());
                }
                next
            };
            match next.gci() < self.redo.gci_limit() {
                // The cluster has yet to grant more.
                true => runtime::sleep(IDLE_BEAT).await,
                false => self.redo.save_header(next.gci() + GCI_LEASE).await,
            }
        }
    }

    /// The moment of commit, unless redo has no room. A schema change gets an epoch of its own.
    pub(super) fn sequence<'a>(
        &self,
        entrant: Entrant,
        records: impl Iterator<Item = &'a Bytes> + Clone,
    ) -> Result<(Lsn, Commit, Option<Ticket>)> {
        let wall_time = HybridClock::wall_time();
        let mut state = self.clock.state.lock();
        if state.is_stopping && !entrant.is_bookkeeping && entrant.given.is_none() {
            return Err(Error::new(Code::SHUTTING_DOWN, "Server shutdown in progress"));
        }
        self.check_read_only(entrant.refused_from)?;
        // A follower's own commits are about its binlog, and lie in no epoch.
        let is_aside = state.follows() && entrant.given.is_none();
        if is_aside && !entrant.is_bookkeeping {
            return Err(Error::new(Code::NODE_FAILURE, "This node does not lead its cluster; try again"));
        }
        if entrant.schema.is_some() {
            state.close_if_used(None);
        }
        let (epoch, is_first) = (state.open, state.used.is_none());
        let commit = entrant.given.unwrap_or_else(|| {
            let stamp = Stamp { time: self.clock.time.tick(wall_time), server_id: self.server_id };
            Commit { epoch, stamp, horizon: state.horizon.time.max(entrant.horizon.min(stamp.time)) }
        });
        let placed = |lsn| entrant.state.commit(lsn, commit);
        let lsn = self.redo.append(records, &format::commit_record(commit), entrant.is_bookkeeping, placed);
        let lsn = lsn.map_err(|error| {
            if runtime::is_disk_full(&error) { disk_full(error) } else { runtime::halt("redo log", error) }
        })?;
        if is_aside {
            return Ok((lsn, commit, None));
        }
        let ticket = state.enter();
        (state.last_lsn, state.last_time) = (lsn, commit.stamp.time);
        if !entrant.is_bookkeeping {
            state.last_place = commit.into();
        }
        if entrant.given.is_some() {
            self.clock.time.observe(commit.stamp.time);
            state.horizon.time = state.horizon.time.min(commit.horizon);
        }
        if state.horizon.raise(commit.horizon, lsn) {
            self.horizon_rose.notify_one();
        }
        if entrant.is_loggable {
            state.last_loggable = epoch;
        }
        if let Some(schema) = entrant.schema {
            state.close_if_used(schema.logged.clone());
        }
        drop(state);
        if is_first {
            self.clock.stirred.notify_one();
        }
        Ok((lsn, commit, Some(ticket)))
    }

    pub(super) async fn run_clock(self: Arc<Self>, cadence: Cadence) {
        let (mut beat, mut checkpoint) = (Instant::now() + cadence.epoch, Instant::now() + cadence.global_checkpoint);
        loop {
            let is_idle = self.clock.state.lock().used.is_none();
            let wake = if is_idle && cadence.epoch < IDLE_BEAT { beat + IDLE_BEAT } else { beat };
            let was_stirred = runtime::timeout_at(wake, self.clock.stirred.notified()).await.is_ok();
            let now = Instant::now();
            if now >= beat {
                let ends_checkpoint = now + cadence.epoch / 2 >= checkpoint;
                if ends_checkpoint {
                    checkpoint = (checkpoint + cadence.global_checkpoint).max(now);
                }
                let _turn = self.turn_to_close().await;
                self.end_epoch(ends_checkpoint, || ()).await;
                beat = if was_stirred || now >= beat + cadence.epoch { now } else { beat } + cadence.epoch;
            }
            self.complete_closed().await;
        }
    }

    async fn complete_closed(&self) {
        let closed: Vec<_> = {
            let state = &mut *self.clock.state.lock();
            let waits = |closed: &Closed| state.follows() && closed.changes.epoch > state.settled;
            let count = state.closed.partition_point(|closed| !waits(closed));
            state.closed.drain(..count).collect()
        };
        for closed in closed {
            let _ = closed.tickets_returned.await;
            self.redo.sync_through(closed.last_lsn).await;
            {
                let settled = &mut self.clock.state.lock().settled;
                *settled = closed.changes.epoch.max(*settled);
            }
            self.clock.settled.notify_waiters();
            self.redo.stir();
            self.suma.complete(closed.changes).await;
            self.redo.note_synced();
        }
    }
}
