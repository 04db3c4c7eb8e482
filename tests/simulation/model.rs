//! The model: a list of transactions, each with its rows before and after.
//!
//! A client numbers its transaction while it holds all its locks, and writes the number to the journal table.
//! So a snapshot says which transactions it holds, and playing those in order must give exactly its rows.

use std::collections::{BTreeMap, BTreeSet};

use epochline::epoch::Epoch;

use crate::view::View;

/// A table and an id.
pub type Key = (&'static str, i64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Row {
    pub value: i64,
    pub padding: usize,
}

pub struct Change {
    pub key: Key,
    pub before: Option<Row>,
    pub after: Option<Row>,
}

#[derive(Default)]
pub struct Model {
    transactions: Vec<Vec<Change>>,
    /// Refused, or found missing after a restart of the source.
    gone: BTreeSet<usize>,
}

impl Model {
    pub fn number(&mut self, changes: Vec<Change>) -> usize {
        self.transactions.push(changes);
        self.transactions.len() - 1
    }

    pub fn refuse(&mut self, number: usize) {
        self.gone.insert(number);
    }

    pub fn source_has_recovered(&mut self, view: &View) {
        self.gone.extend((0..self.transactions.len()).filter(|number| !view.journal.contains_key(number)));
    }

    /// Promises 1 and 2.
    pub fn check(&self, who: &str, view: &View) {
        let mut rows = BTreeMap::<Key, (Option<Row>, Epoch)>::new();
        for (&number, &epoch) in &view.journal {
            assert!(!self.gone.contains(&number), "{who} shows transaction {number}, which was refused or lost");
            for Change { key, before, after } in &self.transactions[number] {
                let (found, earlier) = rows.insert(*key, (*after, epoch)).unwrap_or_default();
                assert_eq!(
                    found, *before,
                    "promise 1: {who} shows transaction {number} but not what it read of {key:?}"
                );
                assert!(earlier <= epoch, "promise 1: on {who}, transaction {number} in {epoch} overwrote {earlier}");
            }
        }
        for key in rows.keys().chain(view.rows.keys()) {
            let (expected, epoch) = rows.get(key).copied().unwrap_or_default();
            let found = view.rows.get(key);
            assert_eq!(found.map(|found| found.0), expected, "promise 2: {who} shows part of a transaction in {key:?}");
            // A transaction that leaves a row as it was need not stamp it.
            assert!(
                found.is_none_or(|found| found.1 <= epoch),
                "promise 1: on {who}, {key:?} is later than its writer"
            );
        }
    }
}

/// What one server has shown or acknowledged, and so must go on showing.
#[derive(Default)]
pub struct Commitments {
    /// With their epochs, once those are known.
    transactions: BTreeMap<usize, Option<Epoch>>,
    schema_steps: usize,
    open_epoch: Epoch,
    /// For each value of `ndb_apply_status`, the transactions that were seen with it.
    applied: BTreeMap<Epoch, Vec<usize>>,
}

impl Commitments {
    pub fn acknowledge(&mut self, number: usize) {
        self.transactions.entry(number).or_default();
    }

    pub fn acknowledge_schema_steps(&mut self, steps: usize) {
        self.schema_steps = self.schema_steps.max(steps);
    }

    /// `view` is of a crashed process's memory, which promises nothing but tells the epochs.
    pub fn learn_epochs(&mut self, view: &View) {
        for (number, epoch) in &mut self.transactions {
            *epoch = epoch.or(view.journal.get(number).copied());
        }
    }

    /// Promise 3 for `--commit-durability=epoch`, at the start after a power cut. Returns whether any was lost.
    pub fn forgive_last_epochs(&mut self, who: &str, view: &View) -> bool {
        let lost = self.transactions.extract_if(.., |number, _| !view.journal.contains_key(number));
        let lost: BTreeSet<Epoch> = lost.map(|(_, epoch)| epoch.expect("an acknowledged commit was visible")).collect();
        assert!(lost.len() <= 2, "promise 3: {who} lost {} epochs to a power cut", lost.len());
        if let Some((first_lost, last_kept)) = lost.first().zip(view.journal.values().max()) {
            assert!(last_kept <= first_lost, "promise 3: {who} lost epoch {first_lost} and kept {last_kept}");
        }
        self.schema_steps = self.schema_steps.min(view.schema_steps);
        !lost.is_empty()
    }

    /// Promises 1, 3 and 5.
    pub fn check(&mut self, who: &str, view: &View, has_restarted: bool) {
        for (number, known) in &self.transactions {
            let Some(epoch) = view.journal.get(number) else { panic!("promise 3: {who} lost transaction {number}") };
            assert_eq!(known.unwrap_or(*epoch), *epoch, "promise 5: {who} wrote transaction {number} again");
        }
        assert!(view.schema_steps >= self.schema_steps, "promise 3: {who} lost schema change {}", self.schema_steps);
        let used = view.journal.values().copied().fold(self.open_epoch, Epoch::max);
        let is_fresh = if has_restarted { view.open_epoch > used } else { view.open_epoch >= used };
        assert!(is_fresh, "promise 1: {who} opens epoch {}, and has used {used}", view.open_epoch);

        self.transactions = view.journal.iter().map(|(&number, &epoch)| (number, Some(epoch))).collect();
        (self.schema_steps, self.open_epoch) = (view.schema_steps, view.open_epoch);
    }

    /// Promise 2 on a replica, as far as it can be told before the source's last word.
    pub fn note_applied(&mut self, who: &str, view: &View) {
        let numbers: Vec<usize> = view.journal.keys().copied().collect();
        let before = self.applied.entry(view.applied).or_insert_with(|| numbers.clone());
        assert_eq!(*before, numbers, "promise 2: {who} shows two states as epoch {}", view.applied);
    }

    /// Promises 2 and 5: whenever a replica said that it had applied an epoch, it showed all up to there and no more.
    pub fn check_whole_epochs(&self, who: &str, source: &View) {
        for (applied, seen) in &self.applied {
            let expected = source.journal.iter().filter(|(_, epoch)| *epoch <= applied).map(|(number, _)| number);
            assert!(expected.eq(seen), "promise 2: at epoch {applied}, {who} showed transactions {seen:?}");
        }
    }
}
