//! How one server gets what another has, and whether it has caught up.

use crate::binlog::Position;
use crate::compare::wire::{Applied, Standing};
use crate::epoch::Epoch;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tie {
    /// The other is its source.
    Follows,
    /// The other's changes reach it through further clusters.
    Hears,
    /// Both get the changes of some third server.
    Shares,
    None,
}

impl Tie {
    pub fn of(own: &Standing, other: &Standing) -> Self {
        let Some(source) = &own.source else { return Self::None };
        // Before it has connected, any source that it ever had may be the present one.
        let may_be_source = |id| id != 0 && (source.server_id == 0 || source.server_id == id);
        let has_history = own.applied.iter().any(|it| it.history == other.history && may_be_source(it.server_id));
        let is_other_node = other.server_ids.len() > 1 && other.server_ids.contains(&source.server_id);
        match () {
            _ if source.uuid == other.uuid || has_history || is_other_node => Self::Follows,
            _ if own.applied.iter().any(|it| other.server_ids.contains(&it.server_id)) => Self::Hears,
            _ if other.source.is_none() => Self::None,
            _ if has_same_source(own, other) || shared(own, other).next().is_some() => Self::Shares,
            _ => Self::None,
        }
    }

    pub fn brings_changes(self) -> bool {
        matches!(self, Self::Follows | Self::Hears)
    }

    /// Whether `own` has applied all that will reach it of what the other had at `mark`.
    pub fn has_reached(self, own: &Standing, mark: &Standing) -> bool {
        let has_logged = |is_other: &dyn Fn(&Applied) -> bool| {
            mark.logged == Epoch::NONE || own.applied.iter().any(|it| is_other(it) && it.epoch >= mark.logged)
        };
        // A replica that was given a position has no row until it applies something.
        let is_past = |position: &Position| own.source.as_ref().is_some_and(|source| source.applied >= *position);
        match self {
            Self::Follows => {
                let is_source = own.source.as_ref().is_some_and(|source| source.uuid == mark.uuid);
                has_logged(&|it| it.history == mark.history)
                    || (is_source && mark.log_end.as_ref().is_some_and(is_past))
            }
            Self::Hears => has_logged(&|it| mark.server_ids.contains(&it.server_id)),
            Self::Shares if has_same_source(own, mark) => {
                let mut rows = mark.applied.iter().filter(|it| Some(it.server_id) == source_id(mark));
                rows.all(|theirs| is_past(&theirs.position) || has_applied(own, theirs))
            }
            Self::Shares => shared(own, mark).all(|theirs| has_applied(own, theirs)),
            Self::None => true,
        }
    }
}

fn source_id(standing: &Standing) -> Option<u32> {
    standing.source.as_ref().map(|source| source.server_id)
}

fn has_same_source(own: &Standing, other: &Standing) -> bool {
    let sources = own.source.as_ref().zip(other.source.as_ref());
    sources.is_some_and(|(own, other)| !own.uuid.is_empty() && own.uuid == other.uuid)
}

fn is_same_origin(one: &Applied, other: &Applied) -> bool {
    (one.history != 0 && one.history == other.history) || (one.server_id != 0 && one.server_id == other.server_id)
}

/// What the other has applied of the servers that `own` hears from too.
fn shared<'a>(own: &'a Standing, other: &'a Standing) -> impl Iterator<Item = &'a Applied> {
    other.applied.iter().filter(|theirs| {
        let is_heard =
            own.applied.iter().any(|it| is_same_origin(it, theirs)) || Some(theirs.server_id) == source_id(own);
        is_heard && !own.server_ids.iter().chain(&other.server_ids).chain(&[0]).any(|&id| id == theirs.server_id)
    })
}

fn has_applied(own: &Standing, theirs: &Applied) -> bool {
    // MySQL has no epochs.
    let is_as_far = |it: &Applied| match theirs.epoch {
        Epoch::NONE => it.position >= theirs.position,
        epoch => it.epoch >= epoch,
    };
    own.applied.iter().any(|it| is_same_origin(it, theirs) && is_as_far(it))
}

/// Whether it is known that no lag of this server's own source can look like drift.
pub fn is_accounted_for(own: &Standing, own_tie: Tie, other_tie: Tie) -> bool {
    let Some(source) = &own.source else { return true };
    let knows_source = source.server_id != 0 || own.applied.iter().any(|it| it.server_id != 0);
    own_tie.brings_changes() || (knows_source && (own_tie == Tie::Shares || other_tie.brings_changes()))
}

/// Whether `own` still lacks something that the other had of this third server.
pub fn lags_behind(own: &Standing, mark: &Standing, server_id: u32) -> bool {
    let rows = || own.applied.iter().filter(|it| it.server_id == server_id);
    shared(own, mark).any(|theirs| rows().any(|it| is_same_origin(it, theirs)) && !has_applied(own, theirs))
}
