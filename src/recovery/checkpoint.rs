//! Checkpoints: an image written beside the commits, after which the redo before it is removed.
//!
//! One is due when the redo since the last has outgrown both a set size and that checkpoint. So disk use
//! and restart time follow the size of the data, and checkpoints at most double what is written.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::files::{self, CHECKPOINT, DRAFT, REDO};
use super::image::ImageEncoder;
use crate::binlog::Binlog;
use crate::runtime::{self, File, Instant};
use crate::txn::{Cut, Engine, Pace};

const CHECK_INTERVAL: Duration = Duration::from_millis(200);
/// It doubles from the first to the second, as each attempt on a full disk takes its last space for a moment.
const PAUSE_AFTER_FAILURE: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(300));
const UNSYNCED_BYTES: u64 = 2 << 20;
const REMOVAL_STEP_BYTES: u64 = 512 << 10;
const REMOVAL_PAUSE: Duration = Duration::from_millis(2);

pub struct Checkpointer {
    engine: Arc<Engine>,
    binlog: Option<Arc<Binlog>>,
    folder: PathBuf,
    limits: RedoLimits,
    /// Held while a checkpoint is taken.
    last: tokio::sync::Mutex<Last>,
}

#[derive(Clone, Copy)]
pub struct RedoLimits {
    /// The least between two checkpoints.
    pub min_bytes: u64,
    /// How much from before the checkpoint is kept for other nodes to catch up from.
    pub kept_bytes: u64,
}

#[derive(Clone, Copy, Default)]
pub struct Last {
    pub checkpoint_bytes: u64,
    /// Of the redo files after it, but for the open one.
    pub closed_redo_bytes: u64,
}

impl Checkpointer {
    pub fn new(
        engine: Arc<Engine>,
        binlog: Option<Arc<Binlog>>,
        folder: PathBuf,
        limits: RedoLimits,
        last: Last,
    ) -> Arc<Self> {
        Arc::new(Self { engine, binlog, folder, limits, last: last.into() })
    }

    /// Takes a checkpoint whenever one is due.
    pub async fn run(self: Arc<Self>) {
        let mut pause = PAUSE_AFTER_FAILURE.0;
        loop {
            runtime::sleep(CHECK_INTERVAL).await;
            let last = *self.last.lock().await;
            if last.closed_redo_bytes + self.engine.open_redo_file().1 <= self.due_bytes(&last) {
                pause = PAUSE_AFTER_FAILURE.0;
            } else if let Err(error) = self.take().await {
                tracing::warn!("a checkpoint failed, and redo is kept until one succeeds: {error}");
                runtime::sleep(pause).await;
                pause = (pause * 2).min(PAUSE_AFTER_FAILURE.1);
            }
        }
    }

    fn due_bytes(&self, last: &Last) -> u64 {
        self.limits.min_bytes.max(last.checkpoint_bytes)
    }

    pub async fn take(self: &Arc<Self>) -> io::Result<()> {
        let checkpointer = self.clone();
        // A task of its own, as a cut must not stop half way.
        runtime::spawn(async move { checkpointer.take_whole(&mut *checkpointer.last.lock().await).await }).await?
    }

    async fn take_whole(&self, last: &mut Last) -> io::Result<()> {
        let (started, (open_number, open_bytes)) = (Instant::now(), self.engine.open_redo_file());
        let (number, draft) = (open_number + 1, self.folder.join(DRAFT));
        let next_redo = files::path(&self.folder, REDO, number);
        let (path, contents) = (next_redo.clone(), self.engine.next_redo_file());
        runtime::off_core(move || runtime::write_atomically(&path, &contents)).await?;
        let cut = self.engine.cut_redo(File::open(&next_redo)?).await?;
        last.closed_redo_bytes += open_bytes;

        let (written, epoch) = (self.write_image(&cut, &draft, self.due_bytes(last)).await, cut.epoch);
        let last_commit = cut.place.epoch;
        drop(cut);
        let is_logged = async {
            let bytes = written?;
            if let Some(binlog) = &self.binlog {
                // Until the binlog has the epochs, a restart needs their redo to refill it.
                let flushed = binlog.unless_disk_full(binlog.flush()).await;
                flushed.map_err(|error| io::Error::new(io::ErrorKind::StorageFull, error.message()))?;
            }
            // A takeover may yet disown what is not settled, and an image cannot be taken apart.
            self.engine.wait_until_settled(last_commit).await;
            io::Result::Ok(bytes)
        };
        // After a failed write or sync the draft proves nothing, and its space may be what the binlog waits for.
        let bytes = is_logged.await.inspect_err(|_| drop(files::remove(&draft)))?;
        let path = files::path(&self.folder, CHECKPOINT, number);
        std::fs::rename(&draft, &path).map_err(runtime::about(&path))?;
        runtime::off_core(move || runtime::sync_parent(&path)).await?;
        *last = Last { checkpoint_bytes: bytes, closed_redo_bytes: 0 };
        for path in files::outdated(&self.folder, number, self.limits.kept_bytes)? {
            self.remove_gently(&path, self.due_bytes(last)).await?;
        }
        tracing::info!("checkpoint {number} holds epoch {epoch} in {bytes} bytes, and took {:.1?}", started.elapsed());
        Ok(())
    }

    /// Returns the file's size.
    async fn write_image(&self, cut: &Cut, path: &Path, due_bytes: u64) -> io::Result<u64> {
        let file = File::open(path)?;
        file.set_size(0)?;
        let (mut encoder, mut pace, mut bytes) =
            (ImageEncoder::with_rows_of(cut, |_| true), Pace::new(&self.engine), 0);
        while let Some(record) = encoder.next_record() {
            let (began, length) = (Instant::now(), record.len() as u64);
            file.write(vec![record.into()], bytes).await?;
            bytes += length;
            // Synced a piece at a time, so that a commit's sync never queues behind much of it.
            let holds_back = self.should_hold_back(&mut pace, due_bytes / 2 + bytes);
            if holds_back || bytes / UNSYNCED_BYTES != (bytes - length) / UNSYNCED_BYTES {
                file.sync().await?;
                file.uncache(bytes);
            }
            if holds_back {
                runtime::sleep(began.elapsed()).await;
            }
        }
        file.sync().await.map(|()| bytes)
    }

    /// Whether to leave the disk and the core to commits for most of the time: not if there are none, and
    /// not once they have written so much redo that they are outrunning the checkpoints.
    fn should_hold_back(&self, pace: &mut Pace, max_redo_bytes: u64) -> bool {
        pace.has_commits() && self.engine.open_redo_file().1 < max_redo_bytes
    }

    /// Freeing many blocks at once holds up the disk, and with it commits.
    async fn remove_gently(&self, path: &Path, due_bytes: u64) -> io::Result<()> {
        let (file, mut pace) = (Arc::new(File::open(path)?), Pace::new(&self.engine));
        files::remove(path)?;
        let mut size = file.size()?;
        while size > 0 {
            runtime::sleep(REMOVAL_PAUSE).await;
            let is_gentle = self.should_hold_back(&mut pace, due_bytes / 2);
            size = size.saturating_sub(if is_gentle { REMOVAL_STEP_BYTES } else { 64 * REMOVAL_STEP_BYTES });
            let file = file.clone();
            runtime::off_core(move || file.set_size(size)).await?;
        }
        Ok(())
    }
}
