//! A full disk. The writer waits for space with its work half done, and meanwhile logged commits are
//! refused and nobody waits for the writer. Syncs never come through here: a failed one halts.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::Binlog;
use super::files::Published;
use crate::error::{Code, Error, Result};
use crate::runtime;
use crate::txn::Engine;

const RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// Carries out the writer's steps that need disk space.
pub(super) struct Space {
    pub engine: Arc<Engine>,
    pub published: Arc<Published>,
    /// Not during the start, which fails instead, as nobody could yet ask the server what is wrong.
    pub waits: bool,
}

impl Space {
    /// Repeats `step` until there is room for it.
    pub async fn retry<T>(&self, mut step: impl AsyncFnMut() -> io::Result<T>) -> io::Result<T> {
        loop {
            match step().await {
                Err(error) if self.waits && runtime::is_disk_full(&error) => {
                    if self.set_full(true) {
                        tracing::error!("cannot write the binlog, so writes are refused until there is space: {error}");
                    }
                    runtime::sleep(RETRY_INTERVAL).await;
                }
                result => {
                    if self.set_full(false) {
                        tracing::info!("there is space for the binlog again");
                    }
                    return result;
                }
            }
        }
    }

    /// Returns whether that is news.
    fn set_full(&self, is_full: bool) -> bool {
        let is_news = self.published.is_full.swap(is_full, SeqCst) != is_full;
        if is_news {
            self.engine.set_disk_full(is_full);
        }
        is_news
    }
}

/// A commit's error as `Space::retry` takes it.
pub(super) fn as_io_error(error: Error) -> io::Error {
    let kind = if error.code() == Code::DISK_FULL { io::ErrorKind::StorageFull } else { io::ErrorKind::Other };
    io::Error::new(kind, error)
}

impl Binlog {
    /// Gives up on `wait` with error 1021 if it is still waiting while the disk is full.
    pub async fn unless_disk_full<T>(&self, wait: impl Future<Output = T>) -> Result<T> {
        let mut wait = std::pin::pin!(wait);
        loop {
            match runtime::timeout(RETRY_INTERVAL, &mut wait).await {
                Ok(done) => return Ok(done),
                Err(_) if self.published.is_full.load(SeqCst) => {
                    return Err(Error::new(Code::DISK_FULL, "The disk is full, and the binlog waits for space"));
                }
                Err(_) => {}
            }
        }
    }
}
