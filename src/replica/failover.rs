//! Which of a channel's sources to try next, and what to ask it for. It does no I/O.
//!
//! The sources take turns. One that refuses, or has a GAP, is passed over as one that is down is. Only when all
//! have answered so about the same epoch does the GAP go to the applier, or the receiver give up.

use std::time::Duration;

use super::place::Place;
use super::settings::Settings;
use crate::binlog::Position;
use crate::epoch::Original;
use crate::error::{Code, Error, Result};

/// How late a heartbeat may be before the next source is tried.
const HEARTBEAT_GRACE: Duration = Duration::from_secs(1);

/// Asking that source again would meet the same error.
fn is_lasting(code: Code) -> bool {
    use Code as C;
    [C::BINLOG_READ, C::NO_BINLOG, C::MALFORMED_EVENT, C::MALFORMED_PACKET, C::REPLICA_FATAL, C::REPLICA_INCIDENT]
        .contains(&code)
}

pub(super) struct Failover {
    pub addresses: Vec<(String, u16)>,
    pub current: usize,
    /// Whether a GAP from the current source goes to the applier.
    pub takes_gap: bool,
    /// Zero for none.
    pub heartbeat: Duration,
    /// How long the current source may be silent.
    pub patience: Duration,
    least_patience: Duration,
    net_timeout: Duration,
    /// The lasting error, if any, of the latest attempt at each source since the channel last moved on.
    refusals: Vec<Option<Code>>,
    starts_at_oldest: bool,
}

impl Failover {
    pub fn new(settings: &Settings, heartbeat: Duration, net_timeout: Duration) -> Self {
        let addresses = settings.addresses();
        let is_alone = addresses.len() == 1;
        let patience = match is_alone || heartbeat.is_zero() {
            true => net_timeout,
            false => net_timeout.min(heartbeat + HEARTBEAT_GRACE),
        };
        Self {
            refusals: vec![None; addresses.len()],
            addresses,
            current: 0,
            takes_gap: is_alone,
            heartbeat,
            patience,
            least_patience: patience,
            net_timeout,
            starts_at_oldest: settings.start == Settings::oldest(),
        }
    }

    pub fn is_alone(&self) -> bool {
        self.addresses.len() == 1
    }

    /// Turns to the next source. Returns false if none is worth another attempt.
    pub fn fail(&mut self, error: &Error, has_new_epochs: bool) -> bool {
        if has_new_epochs {
            self.refusals.fill(None);
            self.patience = self.least_patience;
        }
        self.refusals[self.current] = Some(error.code()).filter(|&code| is_lasting(code));
        let all_refuse = self.refusals.iter().all(Option::is_some);
        let gap = self.refusals.iter().position(|&code| all_refuse && code == Some(Code::REPLICA_INCIDENT));
        self.takes_gap = self.is_alone() || gap.is_some();
        self.current = gap.unwrap_or((self.current + 1) % self.addresses.len());
        // A link too slow for a login or a large event must not look dead for ever.
        if self.current == 0 && !has_new_epochs {
            self.patience = self.net_timeout.min(self.patience * 2);
        }
        !all_refuse || gap.is_some()
    }

    /// A heartbeat has come, so the link has time to spare.
    pub fn note_idle(&mut self) {
        self.patience = self.least_patience;
    }

    /// The position and the epochs for a dump request to the current source. `applied` gives the last epoch of each
    /// history that was applied here.
    pub fn request(
        &self,
        place: Place,
        (source_id, knows_epochs): (u32, bool),
        applied: impl FnOnce() -> Vec<Original>,
    ) -> Result<(Position, Vec<Original>)> {
        let is_unmoved = place.position == Settings::oldest();
        let is_its_position = match place.epoch {
            // Among several, one may have come back with an empty disk and a new binlog.
            Some(_) => self.is_alone() && place.server_id == source_id,
            None => self.is_alone() || place.server_id == source_id || (place.server_id, self.current) == (0, 0),
        };
        if (is_its_position && !is_unmoved) || (is_unmoved && !knows_epochs) {
            return Ok((place.position, Vec::new()));
        }
        let after = place.epoch.map_or_else(applied, |epoch| vec![epoch]);
        if knows_epochs && place.epoch.is_none() && self.starts_at_oldest {
            Ok((Settings::oldest(), after))
        } else if knows_epochs && !after.is_empty() {
            Ok((Position::default(), after))
        } else {
            let Position { file, offset } = place.position;
            let why = if knows_epochs { "no epoch has come yet" } else { "only Epochline can find an epoch" };
            let message =
                format!("Position {offset} of '{file}' is not in the binlog of server {source_id}, and {why}");
            Err(Error::new(Code::REPLICA_FATAL, message))
        }
    }
}
