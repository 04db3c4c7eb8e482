//! Cuts: the schema and all rows as they stood between two epochs. Checkpoints and backups are read from one.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::clock::Ended;
use super::redo::format::Header;
use super::{Catalog, Engine, Place, Snapshot};
use crate::epoch::Epoch;
use crate::runtime::{File, Instant};
use crate::store::Lsn;

/// All in it is on disk. While it lives, the versions that it sees are kept.
pub struct Cut {
    /// It holds exactly the epochs up to this one.
    pub epoch: Epoch,
    /// The last of them with changes that belong in a binlog.
    pub last_loggable: Epoch,
    /// Of its last commit.
    pub place: Place,
    pub catalog: Arc<Catalog>,
    pub snapshot: Snapshot,
}

impl Engine {
    /// Ends the open global checkpoint, and cuts there.
    pub async fn cut_at_gci_end(self: &Arc<Self>) -> Cut {
        if let Some(cut) = self.followed_cut().await {
            self.wait_until_settled(cut.place.epoch).await;
            self.redo.sync_through(cut.snapshot.lsn()).await;
            return cut;
        }
        // DDL commits before its catalog is installed; between its turns the two agree.
        let turn = self.schema_turn.lock().await;
        let (catalog, snapshot) = (self.catalog(), self.snapshot(None));
        let closing = self.turn_to_close().await;
        let (Ended { epoch, last_loggable, place }, lsn) = self.end_epoch(true, || self.redo.appended()).await;
        drop((closing, turn));
        self.clock.stirred.notify_one();
        self.redo.sync_through(lsn).await;
        Cut { epoch, last_loggable, place, catalog, snapshot: snapshot.advanced_to(lsn) }
    }

    /// The number of the open redo file, and how many bytes it has.
    pub fn open_redo_file(&self) -> (u32, u64) {
        self.redo.open_file()
    }

    /// The contents with which the next redo file must be made.
    pub fn next_redo_file(&self) -> Vec<u8> {
        Header::empty_file(self.redo.open_file().0 + 1, self.redo.gci_limit())
    }

    /// Ends the open epoch and the open redo file together, and cuts there. `next` takes all later commits.
    /// On a follower the cut may lie inside its epoch, and on any node it counts only once that is settled.
    ///
    /// This must run to its end: it holds up all commits for one sync.
    pub async fn cut_redo(self: &Arc<Self>, next: File) -> io::Result<Cut> {
        let turn = self.schema_turn.lock().await;
        let (catalog, snapshot) = (self.catalog(), self.snapshot(None));
        let closing = self.turn_to_close().await;
        self.redo.begin_switch().await?;
        let (Ended { epoch, last_loggable, place }, remainder) = self.end_epoch(false, || self.redo.switch(next)).await;
        let snapshot = snapshot.advanced_to(remainder.end);
        self.redo.finish_switch(remainder).await;
        drop((closing, turn));
        self.clock.stirred.notify_one();
        // The limit on epoch numbers must outlive the old file.
        self.redo.save_header(0).await;
        Ok(Cut { epoch, last_loggable, place, catalog, snapshot })
    }
}

/// Tells the reader of a cut whether there are commits to make way for.
pub struct Pace<'a> {
    engine: &'a Engine,
    redo_end: Lsn,
    busy_until: Instant,
}

impl<'a> Pace<'a> {
    /// After this long without a commit, the server counts as idle.
    const QUIET_TIME: Duration = Duration::from_millis(200);

    pub fn new(engine: &'a Engine) -> Self {
        Self { engine, redo_end: engine.redo.appended(), busy_until: Instant::now() + Self::QUIET_TIME / 10 }
    }

    pub fn has_commits(&mut self) -> bool {
        let (now, redo_end) = (Instant::now(), self.engine.redo.appended());
        if std::mem::replace(&mut self.redo_end, redo_end) != redo_end {
            self.busy_until = now + Self::QUIET_TIME;
        }
        now < self.busy_until
    }
}
