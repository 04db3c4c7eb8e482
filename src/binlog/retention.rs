//! Removing old binlog files and their index rows: on request, or when they expire.
//!
//! Expiry spares what a known replica may still ask for. That is not what it has been sent, as a replica
//! that restarts asks again from where its data stands. Epochline's receiver reports that file as it goes.
//! Any other replica is taken to need the file that it last asked for.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use super::list::FileList;
use super::{Binlog, index_table, now_us};
use crate::error::{Code, Error, Result};
use crate::runtime::{self, about};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);
const MAX_KNOWN_REPLICAS: usize = 4096;

/// The default keeps every file for ever.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Retention {
    /// A file expires this long after its last event. 0 for never.
    pub expire_s: u64,
    /// Expired files that a known replica may ask for are kept, up to this size.
    pub replica_bytes: u64,
}

impl FileList {
    /// The first file that has an event from `time_s` or later, or else the open one.
    fn first_since(&self, time_s: u64) -> u64 {
        self.files.iter().find(|file| file.last_event_s >= time_s).map_or(self.last(), |file| file.number)
    }

    fn first_to_keep(&self, retention: Retention, now_s: u64) -> u64 {
        if retention.expire_s == 0 {
            return self.first();
        }
        let first_fresh = self.first_since(now_s.saturating_sub(retention.expire_s));
        let (mut affordable, mut bytes) = (first_fresh, 0);
        for file in self.files[..(first_fresh - self.first()) as usize].iter().rev() {
            bytes += file.bytes;
            if bytes > retention.replica_bytes {
                break;
            }
            affordable = file.number;
        }
        // A part of what a replica needs is of no use to it.
        self.replicas.values().copied().filter(|&needed| needed >= affordable).fold(first_fresh, u64::min)
    }
}

/// Freeing a large file's blocks and pages takes long, and falls to whoever closes it last.
fn remove(path: &Path) -> io::Result<()> {
    const LARGE_BYTES: u64 = 16 << 20;
    let file = std::fs::File::open(path)?;
    let is_large = file.metadata()?.len() >= LARGE_BYTES;
    std::fs::remove_file(path)?;
    if is_large {
        // If no thread can be had, the file is closed here.
        let _ = std::thread::Builder::new().name("free-binlog".into()).spawn(move || drop(file));
    }
    Ok(())
}

impl Binlog {
    /// PURGE BINARY LOGS TO: removes the files before the named one.
    pub async fn purge_to(&self, name: &str) -> Result<()> {
        let number = self.config.number(name).filter(|&number| self.published.list.lock().get(number).is_some());
        self.purge(number.ok_or_else(|| Error::new(Code::UNKNOWN_BINLOG, "Target log not found in binlog index"))?)
            .await
    }

    /// PURGE BINARY LOGS BEFORE: removes the files whose last event is older, but never the open one.
    pub async fn purge_before(&self, time_s: u64) -> Result<()> {
        let number = self.published.list.lock().first_since(time_s);
        self.purge(number).await
    }

    async fn purge(&self, first_kept: u64) -> Result<()> {
        let failed = |error| Error::new(Code::STORAGE, format!("Cannot purge the binlog: {error}"));
        while self.remove_oldest_before(first_kept).map_err(failed)? {
            runtime::yield_now().await;
        }
        match self.tidy().await {
            // The files are gone, and the rest follows once there is space.
            Err(error) if error.code() == Code::DISK_FULL => Ok(()),
            tidied => tidied,
        }
    }

    /// Returns whether there was such a file.
    fn remove_oldest_before(&self, first_kept: u64) -> io::Result<bool> {
        let _turn = self.published.list_turn.lock();
        let oldest = self.published.list.lock().first();
        if oldest >= first_kept {
            return Ok(false);
        }
        let path = self.config.path(oldest);
        match remove(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(about(&path)(error)),
            // Each on its own, so that a power cut leaves no hole among the files.
            _ => runtime::sync_parent(&path)?,
        }
        let mut list = self.published.list.lock();
        for (id, _) in list.replicas.iter().filter(|(_, needed)| **needed == oldest) {
            tracing::warn!("purged {}, which the replica with server id {id} may still ask for", path.display());
        }
        list.drop_before(oldest + 1);
        self.is_untidy.store(true, SeqCst);
        Ok(true)
    }

    /// Brings the stored list and the index rows level with the list in memory.
    async fn tidy(&self) -> Result<()> {
        self.is_untidy.store(false, SeqCst);
        let tidy = async {
            let first = self.save_list().map_err(|error| {
                let code = if runtime::is_disk_full(&error) { Code::DISK_FULL } else { Code::STORAGE };
                Error::new(code, format!("Cannot save the list of binlog files: {error}"))
            })?;
            self.unless_disk_full(index_table::remove_before(&self.engine, &self.config, first)).await?
        };
        tidy.await.inspect_err(|_| self.is_untidy.store(true, SeqCst))
    }

    /// Returns the first file.
    fn save_list(&self) -> io::Result<u64> {
        let _turn = self.published.list_turn.lock();
        let list = self.published.list.lock().clone();
        list.save(&self.config).map(|()| list.first())
    }

    /// Notes the oldest file that a replica may ask for. Unless `is_exact`, an older one that is known stands.
    pub(super) fn note_need(&self, server_id: u32, number: u64, is_exact: bool) {
        let mut list = self.published.list.lock();
        let known = list.replicas.get(&server_id).copied();
        let number = known.filter(|_| !is_exact).map_or(number, |known| known.min(number));
        let number = number.clamp(list.first(), list.last());
        if known.map_or(list.replicas.len() < MAX_KNOWN_REPLICAS, |known| known != number) {
            list.replicas.insert(server_id, number);
            self.is_untidy.store(true, SeqCst);
            self.needs_changed.notify_one();
        }
    }

    /// Runs until the binlog is closed.
    pub(super) async fn expire(self: Arc<Self>) {
        let mut has_failed = false;
        loop {
            let _ = runtime::timeout(CHECK_INTERVAL, self.needs_changed.notified()).await;
            if self.is_closed() {
                return;
            }
            let (expire_s, replica_bytes) =
                (self.tuning.expire_s.load(Relaxed), self.tuning.replica_bytes.load(Relaxed));
            let (first, first_kept) = {
                let list = self.published.list.lock();
                (list.first(), list.first_to_keep(Retention { expire_s, replica_bytes }, now_us() / 1_000_000))
            };
            if first < first_kept || self.is_untidy.load(SeqCst) {
                let error = self.purge(first_kept).await.err();
                error.as_ref().filter(|_| !has_failed).inspect(|error| tracing::error!("{error}"));
                has_failed = error.is_some();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binlog::list::LogFile;

    #[test]
    fn expiry_spares_the_open_file_and_all_that_a_replica_needs_or_none_of_it() {
        let mut list = FileList::default();
        let file = |number| LogFile { number, bytes: 10, last_event_s: 100 * number, ..LogFile::default() };
        list.files = (1..=6).map(file).collect();
        let kept =
            |list: &FileList, expire_s, replica_bytes| list.first_to_keep(Retention { expire_s, replica_bytes }, 1000);
        assert_eq!([0, 5000, 550, 1].map(|expire_s| kept(&list, expire_s, 1000)), [1, 1, 5, 6]);
        list.replicas.extend([(7, 2), (8, 4), (9, 6)]);
        assert_eq!([30, 29, 10, 9].map(|replica_bytes| kept(&list, 550, replica_bytes)), [2, 4, 4, 5]);
    }
}
