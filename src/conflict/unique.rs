//! Different rows that claim one unique value. Under the default rule the later keeps it.
//!
//! The other is deleted as this server's own change, stamped just above the version that it removes. That
//! is a write like any other, so all clusters end alike even if they meet the two rows in different states.

use std::sync::Arc;

use super::journal::Loss;
use super::{Handling, Settlement};
use crate::error::Result;
use crate::stamp::{Marks, Provenance, Stamp};
use crate::store::{Cause, Incoming, Key, Operation, Source, Table};
use crate::txn::{Claimed, duplicate_entry};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Claimant {
    stamp: Stamp,
    key: Vec<u8>,
    image: Vec<u8>,
}

impl Settlement<'_> {
    /// Locks a row, in its queue's order so that local transactions cannot starve the applier, and reads it.
    async fn lock(&mut self, table: &Arc<Table>, key: Vec<u8>) -> Result<Option<Claimant>> {
        let hashed = Key::new(&key);
        let read = |Claimed { fragment, writer, row }: Claimed| {
            let image = fragment.newest(row?)?.image.to_vec();
            fragment.lock(writer, row?);
            Some((fragment.stamp_of(hashed, row), image))
        };
        let found = self.txn.share(table, table.partition_of(hashed)).await?.with_row(hashed, read).await?;
        Ok(found.map(|(stamp, image)| Claimant { stamp, key, image }))
    }

    /// `key` is that of a row which the applier has written, and whose unique values another may have.
    pub async fn settle_unique(&mut self, table: &Arc<Table>, handling: &Handling, key: Vec<u8>) -> Result<()> {
        let Some(suspect) = self.lock(table, key).await? else { return Ok(()) };
        let (schema, mut rivals) = (&table.schema, Vec::new());
        for index in (0..schema.def.indexes.len()).filter(|&index| schema.def.indexes[index].unique) {
            if table.index_key(index).has_null(table.layout(), &suspect.image) {
                continue;
            }
            let value_of = |image: &[u8]| schema.index_key_of(index, image, &mut Vec::new()).to_vec();
            let (value, mut keys) = (value_of(&suspect.image), Vec::new());
            (0..table.partitions()).for_each(|partition| table.latch(partition).find_rivals(index, &value, &mut keys));
            for key in keys.into_iter().filter(|key| *key != suspect.key) {
                rivals.extend(self.lock(table, key).await?.filter(|rival| value_of(&rival.image) == value));
            }
            // One server cannot have written both if it has this key, and its rows must not go for a key that it lacks.
            let writer = suspect.stamp.server_id;
            let has_one_writer =
                !self.engine.is_own_server(writer) && rivals.iter().any(|rival| rival.stamp.server_id == writer);
            if !rivals.is_empty() && (!handling.is_latest_wins || has_one_writer) {
                for claimant in [&suspect].into_iter().chain(&rivals) {
                    if self.take_back_echo(table, claimant).await? {
                        Box::pin(self.settle_unique(table, handling, claimant.key.clone())).await?;
                        return Box::pin(self.settle_unique(table, handling, suspect.key.clone())).await;
                    }
                }
                return Err(duplicate_entry(table, Some(index), &suspect.image));
            }
        }
        rivals.sort();
        rivals.dedup();
        match rivals.last() {
            Some(latest) if *latest > suspect => self.remove(table, &suspect, latest.stamp).await?,
            _ => {
                for rival in &rivals {
                    self.remove(table, rival, suspect.stamp).await?;
                }
            }
        }
        Ok(())
    }

    /// A reflection can bring back, for a moment, a row that the secondary has since deleted, and whose unique value it
    /// has given to another. Returns whether the row was such a reflection, which is then undone.
    async fn take_back_echo(&mut self, table: &Arc<Table>, echo: &Claimant) -> Result<bool> {
        let key = Key::new(&echo.key);
        let undo = |Claimed { fragment, writer, row }: Claimed| {
            let by = Provenance {
                origin: fragment.origin_if_marked(writer, row?, Marks::ECHO)?,
                marks: Marks::NONE,
                stamp: echo.stamp,
            };
            match fragment.image_without(writer, row?, |_, marks| marks.has(Marks::ECHO)).map(<[u8]>::to_vec) {
                Some(earlier) => drop(fragment.put(writer, key, row, &earlier, by)),
                None => fragment.remove(writer, key, row, &echo.image, by),
            }
            Some(())
        };
        let was_echo = self.txn.share(table, table.partition_of(key)).await?.with_row(key, undo).await?.is_some();
        if was_echo {
            self.record_loser(table, echo, None);
        }
        Ok(was_echo)
    }

    async fn remove(&mut self, table: &Arc<Table>, loser: &Claimant, winner: Stamp) -> Result<()> {
        let key = Key::new(&loser.key);
        let by = Provenance { origin: 0, marks: Marks::NONE, stamp: loser.stamp.just_above(self.engine.server_id) };
        let remove = |Claimed { fragment, writer, row }: Claimed| fragment.remove(writer, key, row, &loser.image, by);
        self.txn.share(table, table.partition_of(key)).await?.with_row(key, remove).await?;
        self.record_loser(table, loser, Some(winner));
        Ok(())
    }

    fn record_loser(&mut self, table: &Table, loser: &Claimant, winner: Option<Stamp>) {
        let key = Key::new(&loser.key);
        let source = &Source { origin: loser.stamp.server_id, ..Source::default() };
        let change =
            Incoming { operation: Operation::Write, key, before: &[], after: &loser.image, stamp: loser.stamp, source };
        self.journal(Loss { table: &table.schema, change, cause: Cause::UniqueValueTaken, winner });
    }
}
