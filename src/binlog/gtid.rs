//! GTIDs for a MySQL replica that takes no transaction without one. The files have anonymous events, which a dump
//! rewrites at the same size, so positions stay as they are.
//!
//! MySQL skips a GTID that it has seen, so none may ever stand for two transactions; and it keeps a list of the
//! runs that it has seen, so there must be few holes. A number therefore counts on from the epoch that opens its
//! file, which makes one run a file. Servers cut their files at different epochs, so each has its own UUID.

use super::event::{self, HEADER_BYTES, Header, kind, malformed};
use super::{Marker, control};
use crate::epoch::Epoch;
use crate::error::Result;

/// In the body of a GTID event.
const UUID_AT: usize = 1;
const NUMBER_AT: usize = UUID_AT + 16;
const SEQUENCE_AT: usize = NUMBER_AT + 17;

/// Which MySQL replicas are told `gtid_mode=ON`. One refuses a source of the other mode, and does not say its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum ReplicaGtids {
    /// Those whose version has GTIDs on by default.
    #[default]
    Auto,
    On,
    Off,
}

impl ReplicaGtids {
    pub fn name(self) -> &'static str {
        ["AUTO", "ON", "OFF"][self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        [Self::Auto, Self::On, Self::Off].into_iter().find(|mode| mode.name().eq_ignore_ascii_case(name))
    }

    /// `version` is the major and the minor one of the replica's.
    pub fn are_for(self, version: (u32, u32)) -> bool {
        self == Self::On || (self == Self::Auto && version >= (9, 5))
    }
}

/// An epoch has at most three transactions, so those after `epoch` in one file stay below the next file's base.
fn base(epoch: Epoch) -> u64 {
    u64::from(epoch.gci()) << 31 | u64::from(epoch.micro().min(u32::MAX >> 3)) << 2
}

/// The event with a GTID, in the file that `opening` opens. `rest` is what follows it there.
pub(super) fn assign(anonymous: &[u8], rest: &[u8], opening: &Marker) -> Result<Vec<u8>> {
    let (header, mut body) = (Header::decode(anonymous)?, event::verified(anonymous)?[HEADER_BYTES..].to_vec());
    let sequence = body.get(SEQUENCE_AT..).and_then(|it| it.first_chunk()).map(|it| u64::from_le_bytes(*it));
    let sequence = sequence.ok_or_else(|| malformed("a GTID event ends too soon"))?;
    // A GAP takes no epoch of its own, but the next file counts on from its last, and from 1.
    let incident = event::first(rest).filter(|next| Header::decode(next).is_ok_and(|it| it.kind == kind::INCIDENT));
    let lost = incident.and_then(|next| control::last_lost_epoch(&event::verified(next).ok()?[HEADER_BYTES..]));
    let number = lost.map_or(base(opening.epoch) + sequence, |lost| base(lost.epoch).max(1));
    body[UUID_AT..NUMBER_AT].copy_from_slice(&(opening.history ^ (u128::from(header.server_id) << 96)).to_be_bytes());
    body[NUMBER_AT..][..8].copy_from_slice(&number.to_le_bytes());
    Ok(Header { kind: kind::GTID, ..header }.frame(&body, true))
}
