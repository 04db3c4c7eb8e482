//! SHOW STATUS. Each session counts its own statements, so counting takes no lock and shares no cache line.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam::utils::CachePadded;
use parking_lot::Mutex;

use super::{Admin, Reader};
use crate::sql::plan::{Action, Plan};
use crate::syntax::statement::Control;

/// In the order of `NAMES`.
#[derive(Clone, Copy)]
pub enum Counter {
    Questions,
    Select,
    Insert,
    Update,
    Delete,
    Begin,
    Commit,
    Rollback,
    Set,
    Prepare,
    Execute,
}

const NAMES: [&str; 11] = [
    "Questions",
    "Com_select",
    "Com_insert",
    "Com_update",
    "Com_delete",
    "Com_begin",
    "Com_commit",
    "Com_rollback",
    "Com_set_option",
    "Com_stmt_prepare",
    "Com_stmt_execute",
];

type Counts = CachePadded<[AtomicU64; NAMES.len()]>;

#[derive(Default)]
pub(super) struct Sessions {
    open: BTreeMap<u64, Arc<Counts>>,
    /// What closed sessions counted.
    closed: [u64; NAMES.len()],
    opened: u64,
    most_open: usize,
}

/// A session's counters.
pub struct Tally {
    counts: Arc<Counts>,
    number: u64,
    sessions: Arc<Mutex<Sessions>>,
}

impl Tally {
    #[inline]
    pub fn count(&self, counter: Counter) {
        let count = &self.counts[counter as usize];
        count.store(count.load(Relaxed) + 1, Relaxed);
    }

    #[inline]
    pub(in crate::sql) fn count_plan(&self, plan: &Plan) {
        self.count(match &plan.action {
            Action::Select(_) => Counter::Select,
            Action::Insert(_) => Counter::Insert,
            Action::Change(change) if change.update.is_some() => Counter::Update,
            Action::Change(_) => Counter::Delete,
            Action::Set(_) => Counter::Set,
            Action::Control(Control::Begin { .. }) => Counter::Begin,
            Action::Control(Control::End { commits: true, .. }) => Counter::Commit,
            Action::Control(Control::End { .. }) => Counter::Rollback,
            _ => return,
        });
    }

    /// Starts again from zero. The server's totals stay.
    pub(super) fn flush(&self) {
        self.move_into(&mut self.sessions.lock());
    }

    fn move_into(&self, sessions: &mut Sessions) {
        sessions.closed.iter_mut().zip(self.counts.iter()).for_each(|(total, count)| *total += count.swap(0, Relaxed));
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        let mut sessions = self.sessions.lock();
        self.move_into(&mut sessions);
        sessions.open.remove(&self.number);
    }
}

impl Sessions {
    fn total(&self, counter: usize) -> u64 {
        self.closed[counter] + self.open.values().map(|counts| counts[counter].load(Relaxed)).sum::<u64>()
    }
}

impl Admin {
    pub fn new_tally(&self) -> Tally {
        let (mut sessions, counts) = (self.sessions.lock(), Arc::<Counts>::default());
        let number = sessions.opened;
        sessions.open.insert(number, counts.clone());
        (sessions.opened, sessions.most_open) = (number + 1, sessions.most_open.max(sessions.open.len()));
        Tally { counts, number, sessions: self.sessions.clone() }
    }

    /// The statements that all clients have sent.
    pub fn questions(&self) -> u64 {
        self.sessions.lock().total(Counter::Questions as usize)
    }

    pub(super) fn session_totals(&self) -> Vec<(&'static str, u64)> {
        let sessions = self.sessions.lock();
        let totals = NAMES.into_iter().enumerate().map(|(counter, name)| (name, sessions.total(counter)));
        let others = [
            ("Queries", sessions.total(Counter::Questions as usize)),
            ("Connections", sessions.opened),
            ("Max_used_connections", sessions.most_open as u64),
            ("Threads_connected", sessions.open.len() as u64),
        ];
        totals.chain(others).collect()
    }

    /// The rows of SHOW STATUS, by name.
    pub(super) fn list_status(&self, reader: Reader, global: bool) -> BTreeMap<String, String> {
        let own = NAMES.into_iter().zip(reader.tally.counts.iter().map(|count| count.load(Relaxed)));
        // The session's own counts take the place of the totals.
        let numbers = self.figures().into_iter().chain(own.filter(|_| !global));
        let tls = reader.access.tls.as_ref().filter(|_| !global);
        let texts = [("Ssl_cipher", tls.map(|tls| &*tls.cipher)), ("Ssl_version", tls.map(|tls| &*tls.version))];
        let texts = texts.map(|(name, text)| (name.into(), text.unwrap_or_default().into()));
        numbers.map(|(name, number)| (name.into(), number.to_string())).chain(texts).collect()
    }
}
