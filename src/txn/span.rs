//! The commits between two cuts, for a comparison with another server.

use super::{Cut, Snapshot};
use crate::store::View;

/// The start's snapshot keeps every version since, and the undo records that say who wrote them.
pub struct Span {
    pub start: Cut,
    pub end: Cut,
}

impl Span {
    /// Moves the end's rows back to the last commit at which `holds` is true. It must hold up to there, and not after.
    pub fn end_at_last(&mut self, holds: impl Fn(&Snapshot) -> bool) {
        let at = |lsn| self.start.snapshot.with_own(None).advanced_to(lsn);
        let (mut low, mut high) = (self.start.snapshot.lsn(), self.end.snapshot.lsn());
        while low < high {
            let middle = high - (high - low) / 2;
            (low, high) = if holds(&at(middle)) { (middle, high) } else { (low, middle - 1) };
        }
        self.end.snapshot = at(low);
    }

    /// What its start and its end see.
    pub fn views(&self) -> [View<'static>; 2] {
        [&self.start, &self.end].map(|cut| View { lsn: cut.snapshot.lsn(), own: None })
    }
}
