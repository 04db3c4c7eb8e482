//! How the channel stands, as SHOW REPLICA STATUS and SOURCE_POS_WAIT report it.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use super::lag::{HEARTBEAT_GRACE, News};
use super::{Replica, SourceTls};
use crate::binlog::Position;
use crate::error::Error;
use crate::runtime;
use crate::schema::Filters;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReceiverState {
    #[default]
    Stopped,
    Connecting,
    Streaming,
}

#[derive(Clone, Debug, Default)]
pub struct ReplicaStatus {
    /// SOURCE_HOST as it was given.
    pub sources: String,
    /// Of the source that is in use, or is being tried.
    pub host: String,
    pub user: String,
    pub port: u16,
    pub connect_retry: Duration,
    pub retry_count: u64,
    pub ignored_ids: Vec<u32>,
    pub tls: SourceTls,
    pub filters: Filters,
    pub events_to_skip: u64,
    pub receiver: ReceiverState,
    pub applier_running: bool,
    /// The end of the last whole transaction that was received.
    pub received: Position,
    /// The end of the last transaction whose rows are visible.
    pub applied: Position,
    pub relay_file: String,
    pub relay_offset: u64,
    pub relay_bytes: u64,
    pub receiver_error: Option<(Error, SystemTime)>,
    pub applier_error: Option<(Error, SystemTime)>,
    pub source_server_id: u32,
    pub source_uuid: String,
    pub seconds_behind: Option<u64>,
    /// How old the copy may be, whatever the threads do. `None` until the source has told.
    pub lag: Option<Duration>,
    pub silence: Option<Duration>,
    /// Connected, but a heartbeat is overdue.
    pub is_silent: bool,
    pub(super) news: News,
    pub(super) groups_applied: u64,
    /// Whose binlog `applied` is in.
    pub(super) applied_server_id: u32,
    /// The number of the source in `host` and `port`.
    pub(super) current_source: usize,
}

impl Replica {
    /// `None` if no source is set.
    pub fn status(&self) -> Option<ReplicaStatus> {
        let settings = self.settings.lock().clone()?;
        let status = self.progress.lock().clone();
        let (relay_file, relay_offset, relay_bytes) = self.relay.usage();
        let (lag, silence, is_streaming) =
            (status.news.lag(), status.news.silence(), status.receiver == ReceiverState::Streaming);
        let period = self.heartbeat_period(&settings);
        let is_overdue = !period.is_zero() && silence > Some(period.saturating_add(HEARTBEAT_GRACE));
        // A receiver that waits for room in the relay log is not listening.
        let is_silent = is_streaming && is_overdue && relay_bytes < self.config.relay_log_space_limit;
        let seconds_behind = match (status.applier_running, self.relay.is_empty()) {
            (false, _) => None,
            (true, false) => lag.map(|lag| lag.as_secs()),
            (true, true) => (is_streaming && !is_silent).then_some(0),
        };
        let (host, port) = settings.addresses().into_iter().nth(status.current_source).unwrap_or_default();
        Some(ReplicaStatus {
            sources: settings.host,
            host,
            user: settings.user,
            port,
            connect_retry: settings.connect_retry,
            retry_count: settings.retry_count,
            ignored_ids: settings.ignored_ids,
            tls: settings.tls,
            filters: self.tuning.rules.lock().filters.clone(),
            events_to_skip: self.tuning.events_to_skip.load(Relaxed),
            relay_file,
            relay_offset,
            relay_bytes,
            seconds_behind,
            lag,
            silence,
            is_silent,
            ..status
        })
    }

    /// Waits until all up to `target` is visible, and returns how many transactions that took: -1 if time
    /// ran out, `None` if the applier is not running or the position is in some other binlog.
    pub async fn wait_for(&self, target: &Position, timeout: Option<Duration>) -> Option<i64> {
        let before = self.progress.lock().groups_applied;
        let answer = || {
            let status = self.progress.lock();
            match status.applied.partial_cmp(target).filter(|_| status.applier_running && !target.file.is_empty()) {
                None => Some(None),
                Some(order) => order.is_ge().then(|| Some(status.groups_applied.saturating_sub(before) as i64)),
            }
        };
        let wait = runtime::wait_until(&self.progressed, answer);
        runtime::timeout(timeout.unwrap_or(Duration::MAX), wait).await.unwrap_or(Some(-1))
    }

    pub(super) fn report(&self, change: impl FnOnce(&mut ReplicaStatus)) {
        change(&mut self.progress.lock());
        self.progressed.notify_waiters();
    }
}
