//! How much memory the tables take, against `--data-memory`.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crossbeam::utils::CachePadded;

/// A fragment reports a change only once it is this large, to keep cores off one shared counter.
const REPORT_BYTES: u64 = 4096;

pub struct Memory {
    limit: u64,
    used: CachePadded<AtomicU64>,
}

/// What a write does to the size of the data.
#[derive(Clone, Copy)]
pub enum Growth {
    NewRows,
    /// It needs room only for a while, for old versions. It gets an eighth more, so that a full server
    /// can still be updated, and a replica with its source's limit can still follow.
    Passing,
}

impl Memory {
    pub fn new(limit: u64) -> Arc<Self> {
        Arc::new(Self { limit, used: CachePadded::default() })
    }

    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    #[inline]
    pub fn allows(&self, growth: Growth) -> bool {
        match growth {
            Growth::NewRows => self.used() <= self.limit,
            Growth::Passing => self.used() <= self.limit.saturating_add(self.limit / 8),
        }
    }
}

/// One fragment's part of the total.
pub(super) struct Meter {
    memory: Arc<Memory>,
    reported: u64,
}

impl Meter {
    pub fn new(memory: &Arc<Memory>) -> Self {
        Self { memory: memory.clone(), reported: 0 }
    }

    #[inline]
    pub fn set(&mut self, bytes: u64) {
        if bytes.abs_diff(self.reported) >= REPORT_BYTES || bytes == 0 {
            self.memory.used.fetch_add(bytes.wrapping_sub(self.reported), Relaxed);
            self.reported = bytes;
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.set(0);
    }
}
