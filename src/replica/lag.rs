//! How old the replica's copy may be. Only news from the source makes it younger, so it grows on any dead link.
//!
//! Two things tell: the commit time of the transaction that the applier has come to, by the source's clock, and a
//! heartbeat that finds nothing left to apply, by this server's.

use std::time::{Duration, SystemTime};

use super::settings::Settings;
use super::{Group, Replica};
use crate::binlog;
use crate::binlog::event::{Header, kind};
use crate::runtime::{self, Instant};

/// The default for `SOURCE_HEARTBEAT_PERIOD`, and so the most lag that an idle link shows.
const HEARTBEAT_PERIOD: Duration = Duration::from_millis(500);
/// How late a heartbeat may be before the link counts as silent.
pub(super) const HEARTBEAT_GRACE: Duration = Duration::from_millis(1500);

impl Replica {
    /// Zero for no heartbeats.
    pub(super) fn heartbeat_period(&self, settings: &Settings) -> Duration {
        settings.heartbeat_period.unwrap_or(HEARTBEAT_PERIOD.min(self.config.net_timeout / 2))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct News {
    heard: Option<Instant>,
    level: Option<Instant>,
    applying: Option<SystemTime>,
}

impl News {
    /// `has_applied_all` is about what came before the event.
    pub fn hear(&mut self, event: &[u8], has_applied_all: bool) {
        self.heard = Some(Instant::now());
        let is_heartbeat =
            Header::decode(event).is_ok_and(|it| matches!(it.kind, kind::HEARTBEAT | kind::HEARTBEAT_V2));
        if is_heartbeat && has_applied_all {
            self.level = self.heard;
        }
    }

    pub fn begin(&mut self, group: &Group) {
        if let Some(committed) = group.events.first().and_then(|event| binlog::commit_time(event)) {
            // A source whose clock is ahead must not hide an applier that is stuck.
            self.applying = Some(committed.min(runtime::time_of_day()));
        }
    }

    /// `None` until the source has sent something.
    pub fn silence(&self) -> Option<Duration> {
        self.heard.map(|heard| heard.elapsed())
    }

    pub fn lag(&self) -> Option<Duration> {
        let age = |time| runtime::time_of_day().duration_since(time).unwrap_or_default();
        let ages = [self.level.map(|level| level.elapsed()), self.applying.map(age)];
        Some(ages.into_iter().flatten().min()?.max(self.silence()?))
    }
}
