//! Cuts: the schema and all rows as they stood between two epochs. Checkpoints and backups are read from one.

use std::io;
use std::sync::Arc;

use super::redo::format::Header;
use super::{Catalog, Engine, Snapshot};
use crate::epoch::Epoch;
use crate::runtime::File;

/// All in it is on disk. While it lives, the versions that it sees are kept.
pub struct Cut {
    /// It holds exactly the epochs up to this one.
    pub epoch: Epoch,
    /// The last of them with changes that belong in a binlog.
    pub last_loggable: Epoch,
    pub catalog: Arc<Catalog>,
    pub snapshot: Snapshot,
}

impl Engine {
    /// Ends the open global checkpoint, and cuts there.
    pub async fn cut_at_gci_end(self: &Arc<Self>) -> Cut {
        // DDL commits before its catalog is installed; between its turns the two agree.
        let turn = self.schema_turn.lock().await;
        let (catalog, snapshot) = (self.catalog(), self.snapshot(None));
        let closing = self.turn_to_close().await;
        let (epoch, last_loggable, lsn) = self.end_epoch(true, || self.redo.appended()).await;
        drop((closing, turn));
        self.clock.stirred.notify_one();
        self.redo.sync_through(lsn).await;
        Cut { epoch, last_loggable, catalog, snapshot: snapshot.advanced_to(lsn) }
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
    ///
    /// This must run to its end: it holds up all commits for one sync.
    pub async fn cut_redo(self: &Arc<Self>, next: File) -> io::Result<Cut> {
        let turn = self.schema_turn.lock().await;
        let (catalog, snapshot) = (self.catalog(), self.snapshot(None));
        let closing = self.turn_to_close().await;
        self.redo.begin_switch().await?;
        let (epoch, last_loggable, remainder) = self.end_epoch(false, || self.redo.switch(next)).await;
        let snapshot = snapshot.advanced_to(remainder.end);
        self.redo.finish_switch(remainder).await;
        drop((closing, turn));
        self.clock.stirred.notify_one();
        // The limit on epoch numbers must outlive the old file.
        self.redo.save_header(0).await;
        Ok(Cut { epoch, last_loggable, catalog, snapshot })
    }
}
