//! What has been applied from whom, and the rule that makes each epoch apply exactly once.
//!
//! It mirrors two tables that commit with every epoch: `mysql.ndb_apply_status`, and a hidden one with
//! each source's history. The applier reads the mirror, as it runs ahead of what is visible.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::origins::{self, FORGOTTEN};
use super::place::Place;
use crate::binlog::{Marker, Position};
use crate::epoch::{Epoch, Original};
use crate::error::{Code, Error, Result};
use crate::schema::TableId;
use crate::txn::system::{self, StatusRow};
use crate::txn::{Catalog, Engine};

#[derive(Clone, Copy, PartialEq)]
struct Source {
    /// 0 for a source that sends no markers.
    history: u128,
    channel: u64,
}

#[derive(Clone)]
pub(super) struct Ledger {
    channel: u64,
    sources: BTreeMap<u32, Source>,
    status: BTreeMap<u32, StatusRow>,
}

fn out_of_order(message: String) -> Error {
    Error::new(Code::EPOCH_ORDER, message)
}

impl Ledger {
    pub fn load(engine: &Arc<Engine>, channel: u64) -> Self {
        let status = engine.catalog().system_table(system::APPLY_STATUS);
        let sources = origins::sources(engine).into_iter().filter(|&(.., channel)| channel != FORGOTTEN);
        let status_rows =
            system::rows(engine, &status).into_iter().map(|image| StatusRow::decode(status.layout(), &image));
        Self {
            channel,
            sources: sources.map(|(id, history, channel)| (id, Source { history, channel })).collect(),
            status: status_rows.map(|row| (row.server_id, row)).collect(),
        }
    }

    fn last_row(&self, wanted: impl Fn(&Source) -> bool) -> Option<&StatusRow> {
        let ids = self.sources.iter().filter(|(_, source)| wanted(source));
        ids.filter_map(|(id, _)| self.status.get(id)).max_by_key(|&row| (row.epoch, &row.log_name, row.end_pos))
    }

    /// Where the channel stands, if it has applied anything since its position was last set.
    pub fn place(&self) -> Result<Option<Place>> {
        let is_current = |source: &Source| source.channel == self.channel;
        match self.last_row(is_current) {
            None if self.sources.values().any(is_current) => Err(Error::new(
                Code::NOT_A_REPLICA,
                "The source's row in mysql.ndb_apply_status, from which the replica resumes, has been deleted; \
                 give a position with CHANGE REPLICATION SOURCE TO",
            )),
            row => Ok(row.map(|row| Place {
                position: Position { file: row.log_name.clone(), offset: row.end_pos },
                server_id: row.server_id,
                epoch: self.last_of(self.history(row.server_id)),
            })),
        }
    }

    /// The last epoch of a history that was applied, from whichever server.
    fn last_of(&self, history: u128) -> Option<Original> {
        let row = self.last_row(|source| history != 0 && source.history == history)?;
        Some(Original { history, epoch: row.epoch })
    }

    /// That of each history.
    pub fn last_epochs(&self) -> Vec<Original> {
        let histories: BTreeSet<_> = self.sources.values().map(|source| source.history).collect();
        histories.into_iter().filter_map(|history| self.last_of(history)).collect()
    }

    pub fn covers(&self, wanted: Original) -> bool {
        self.last_of(wanted.history).is_some_and(|last| last.epoch >= wanted.epoch)
    }

    /// Whether to apply an epoch: not if it has been applied. An error if applying it would be wrong.
    pub fn admits(&self, server_id: u32, marker: &Marker, allow_skip: bool) -> Result<bool> {
        let is_same_place = |(id, source): &(&u32, &Source)| **id == server_id || source.channel == self.channel;
        if let Some((_, known)) =
            self.sources.iter().filter(is_same_place).find(|(_, known)| known.history != marker.history)
        {
            return Err(out_of_order(format!(
                "The source (server id {server_id}) has another history, {:032x}, than the epochs applied so far, \
                 {:032x}: its data is not what this replica copied. Copy it anew, or accept that with RESET REPLICA",
                marker.history, known.history
            )));
        }
        let Some(Original { epoch: last, .. }) = self.last_of(marker.history) else {
            return Ok(true);
        };
        if marker.epoch > last && marker.previous > last {
            let skip = format!(
                "Epochs were skipped: epoch {} follows {} in the source's binlog, but the last one applied is {last}",
                marker.epoch, marker.previous
            );
            if !allow_skip {
                return Err(out_of_order(format!(
                    "{skip}. Go on from next_file and next_position of epoch {} in the source's \
                     mysql.ndb_binlog_index, or accept the loss with SET GLOBAL ndb_applier_allow_skip_epoch = ON",
                    last.0
                )));
            }
            tracing::warn!("{skip}");
        }
        Ok(marker.epoch > last)
    }

    /// 0 if the source has sent no marker.
    pub fn history(&self, server_id: u32) -> u128 {
        self.sources.get(&server_id).map_or(0, |source| source.history)
    }

    /// Whether all of an original has been applied here. An error if only a part has: a copy lacks its deletes.
    pub fn has(&self, original: Original) -> Result<bool> {
        match self.last_of(original.history).map(|last| last.epoch) {
            Some(last) if last < original.epoch => Err(out_of_order(format!(
                "The source was restored from a backup at epoch {} of a history that this replica has only up to epoch \
                 {last}. Catch up with that history first, or copy the source anew",
                original.epoch
            ))),
            last => Ok(last.is_some()),
        }
    }

    pub fn last_epoch(&self, server_id: u32) -> Epoch {
        self.status.get(&server_id).map_or(Epoch::NONE, |row| row.epoch)
    }

    /// The rows that must commit with a transaction, each with its table.
    pub fn rows_for(&self, catalog: &Catalog, status: &StatusRow, history: u128) -> Vec<(TableId, Vec<u8>)> {
        let image = status.encode(catalog.system_table(system::APPLY_STATUS).layout());
        let mut rows = vec![(system::APPLY_STATUS, image)];
        if self.sources.get(&status.server_id) != Some(&Source { history, channel: self.channel }) {
            let table = catalog.system_table(system::SOURCES);
            rows.push((
                system::SOURCES,
                origins::source_image(table.layout(), status.server_id, history, self.channel),
            ));
        }
        rows
    }

    /// Notes that the rows from `rows_for` have committed.
    pub fn record(&mut self, status: StatusRow, history: u128) {
        self.sources.insert(status.server_id, Source { history, channel: self.channel });
        self.status.insert(status.server_id, status);
    }
}
