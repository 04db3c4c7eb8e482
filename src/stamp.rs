//! Stamps, which order the writes of all clusters, and what else a change says about where it comes from.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

/// A reading of a hybrid logical clock: 256ths of a microsecond since 1970, but never behind one that was seen.
pub type Time = u64;

/// No stream may carry a later time, so that a clock cannot be driven to overflow.
pub const MAX_TIME: Time = 1 << 63;

/// When and where a version of a row was written. Packed, as every row has one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[repr(C, packed(4))]
pub struct Stamp {
    pub time: Time,
    /// The server's id, which breaks ties.
    pub server_id: u32,
}

impl Stamp {
    pub const BYTES: usize = 12;
    /// Before every write.
    pub const ZERO: Self = Self { time: 0, server_id: 0 };
    /// Stands for the stamp of a commit that is still to come, and so is later than all others.
    pub const PENDING: Self = Self { time: Time::MAX, server_id: u32::MAX };

    /// Later than this one, and earlier than any write that was made after seeing it.
    pub fn just_above(self, server_id: u32) -> Self {
        if self == Self::PENDING { self } else { Self { time: self.time + 1, server_id } }
    }

    #[inline]
    pub fn or_commit(self, commit: Self) -> Self {
        if self == Self::PENDING { commit } else { self }
    }

    /// One number that sorts as the stamp does.
    #[inline]
    pub fn rank(self) -> u128 {
        u128::from(self.time) << 32 | u128::from(self.server_id)
    }

    /// Big-endian, so the bytes sort as the stamp does.
    #[inline]
    pub fn encode(self) -> [u8; Self::BYTES] {
        *self.rank().to_be_bytes().last_chunk().expect("a stamp is shorter than its rank")
    }

    /// The stamp at the front of `bytes`.
    #[inline]
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (time, rest) = bytes.split_first_chunk()?;
        Some(Self { time: u64::from_be_bytes(*time), server_id: u32::from_be_bytes(*rest.first_chunk()?) })
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = jiff::Timestamp::from_microsecond((self.time >> 8) as i64).unwrap_or_default();
        write!(f, "{time:.6}+{:03}@{}", self.time & 0xff, { self.server_id })
    }
}

#[derive(Default)]
pub struct HybridClock(AtomicU64);

impl HybridClock {
    /// Leaves room between two readings for [`Stamp::just_above`].
    const STEP: Time = 16;

    pub fn wall_time() -> Time {
        (crate::runtime::time_of_day().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as Time) << 8
    }

    /// A time that was never handed out, later than all that were seen, and at least `wall_time`.
    #[inline]
    pub fn tick(&self, wall_time: Time) -> Time {
        let next = |last: Time| ((last | (Self::STEP - 1)) + 1).max(wall_time);
        next(self.0.update(SeqCst, SeqCst, next))
    }

    pub fn observe(&self, time: Time) {
        self.0.fetch_max(time, SeqCst);
    }

    pub fn latest(&self) -> Time {
        self.0.load(SeqCst)
    }
}

/// What kind of change it is, beyond insert, update or delete. Stored in redo; the first three are NDB's
/// conflict flags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks(pub u8);

impl Marks {
    pub const NONE: Self = Self(0);
    /// A primary's echo of a change that it accepted.
    pub const REFLECTED: Self = Self(1);
    /// A row as it stands, logged to undo a rejected change at its source.
    pub const REFRESH: Self = Self(2);
    /// A tracked read.
    pub const READ: Self = Self(4);
    /// Those that a rows event carries.
    pub const CONFLICT_FLAGS: Self = Self(7 | Self::REPAIR.0);
    /// It left no trace here, but another cluster must judge it: a delete that found no row, or a change that
    /// another server's replaced in the same commit.
    pub const GHOST: Self = Self(8);
    /// Kept from stock readers, as is an update that they get as a delete and a write; and those two.
    pub const HIDDEN: Self = Self(16);
    pub const SHADOW: Self = Self(32);
    /// A reflected change that a secondary has applied.
    pub const ECHO: Self = Self(64);
    /// From `verify --repair`: under any rule, it is applied unless its row has a later stamp.
    pub const REPAIR: Self = Self(128);
    /// A repair that has changed nothing here. It is logged as a whole row, where stock readers do not look.
    pub const IDLE_REPAIR: Self = Self(Self::REPAIR.0 | Self::REFRESH.0 | Self::HIDDEN.0);

    #[inline]
    pub fn has(self, any_of: Self) -> bool {
        self.0 & any_of.0 != 0
    }
}

/// The origin of rows that count as written by an applier, but are logged as this server's. No server id is this high.
pub const ADOPTED: u32 = 1 << 31;

/// Where a change comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Provenance {
    /// The server under whose id it is logged; 0 or [`ADOPTED`] for this one.
    pub origin: u32,
    pub marks: Marks,
    pub stamp: Stamp,
}

impl Provenance {
    pub const LOCAL: Self = Self { origin: 0, marks: Marks::NONE, stamp: Stamp::PENDING };

    pub fn marked(self, more: Marks) -> Self {
        Self { marks: Marks(self.marks.0 | more.0), ..self }
    }

    pub fn is_own(self) -> bool {
        self.origin == 0 || self.origin == ADOPTED
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_after_seeing_another_is_later_whatever_the_wall_clock_says() {
        let (clock, seen) = (HybridClock::default(), Stamp { time: 1 << 40, server_id: 9 });
        clock.observe(seen.time);
        let next = Stamp { time: clock.tick(256), server_id: 1 };
        assert!(seen < seen.just_above(1) && seen.just_above(u32::MAX - 1) < next);
        assert!(seen.encode() < next.encode());
        assert_eq!(Stamp::decode(&next.encode()), Some(next));
        assert_eq!(clock.tick(1 << 50), 1 << 50);
    }
}
