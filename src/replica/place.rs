//! How far the channel has come: as a position, which holds on one server, and as an epoch, which holds on all
//! that log the same history.

use super::Group;
use crate::binlog::Position;
use crate::epoch::Original;

#[derive(Clone, Default)]
pub(super) struct Place {
    pub position: Position,
    /// Whose binlog the position is in. 0 if an operator gave it, for the first source.
    pub server_id: u32,
    /// `None` until a marker has come since the position was set.
    pub epoch: Option<Original>,
}

impl Place {
    pub fn given(position: Position) -> Self {
        Self { position, ..Self::default() }
    }

    /// Moves past a group.
    pub fn pass(&mut self, group: &Group) {
        (self.position, self.server_id) = (group.end.clone(), group.source_id);
        let marked = group.marker().ok().flatten().map(|(it, _)| Original { history: it.history, epoch: it.epoch });
        let Some(reached) = marked.or_else(|| group.lost_epochs().filter(|it| it.history != 0)) else { return };
        // A source that was behind repeats epochs.
        if self.epoch.is_none_or(|known| known.history != reached.history || known.epoch < reached.epoch) {
            self.epoch = Some(reached);
        }
    }
}
