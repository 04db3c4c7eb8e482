//! `read_only` and `super_read_only`. A commit is checked in the step that gives it its place in redo.

use std::sync::atomic::Ordering::SeqCst;

use super::Engine;
use crate::error::{Code, Error, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReadOnly {
    #[default]
    Off,
    /// Only administrators and the applier write.
    On,
    /// Only the applier writes.
    Super,
}

impl Engine {
    #[inline]
    pub fn read_only(&self) -> ReadOnly {
        [ReadOnly::Off, ReadOnly::On, ReadOnly::Super][usize::from(self.read_only.load(SeqCst))]
    }

    /// Switches one of the two variables. As in MySQL, `Super` on turns `On` on, and `On` off turns `Super` off.
    /// Commits that were let in before may still be on their way: see [`Self::settle_commits`].
    pub fn switch_read_only(&self, mode: ReadOnly, on: bool) {
        match on {
            true => self.read_only.fetch_max(mode as u8, SeqCst),
            false => self.read_only.fetch_min((mode as u8).saturating_sub(1), SeqCst),
        };
    }

    /// Error 1290 for a writer who is refused from this mode on.
    #[inline]
    pub fn check_read_only(&self, refused_from: Option<ReadOnly>) -> Result<()> {
        match self.read_only() {
            mode if refused_from.is_some_and(|from| mode >= from) => Err(refusal(mode)),
            _ => Ok(()),
        }
    }
}

#[cold]
fn refusal(mode: ReadOnly) -> Error {
    let option = if mode == ReadOnly::Super { "--super-read-only" } else { "--read-only" };
    let message = format!("The server is running with the {option} option so it cannot execute this statement");
    Error::new(Code::OPTION_PREVENTS_STATEMENT, message)
}
