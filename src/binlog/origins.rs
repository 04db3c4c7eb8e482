//! `ndb_log_orig`: an epoch's index rows, one for each origin and each of that origin's epochs that was applied.
//!
//! The marker carries them, so that a restart can index the epoch anew.
//!
//! ```text
//! server id u32 | epoch u64 | inserts, updates, deletes and schema changes, each u32
//! ```

use std::collections::BTreeMap;

use super::epoch_rows::event_kind;
use super::event::kind;
use super::marker;
use crate::epoch::Epoch;
use crate::error::Result;
use crate::mysql::{Put, Reader};
use crate::schema::TableKind;
use crate::stamp::{ADOPTED, Marks};
use crate::suma::{Change, Changes, EpochChanges};
use crate::txn::system::StatusRow;

#[derive(Clone, Copy, Default)]
pub(super) struct Origin {
    pub server_id: u32,
    /// `NONE` for this server, and for a source without epochs.
    pub epoch: Epoch,
    pub counts: [u32; 4],
}

pub(super) fn of(changes: &EpochChanges, own_id: u32, own_ids: &[u32]) -> Vec<Origin> {
    let id_of = |origin| if origin == 0 || origin == ADOPTED { own_id } else { origin };
    let (mut counts, mut rows) = (BTreeMap::<u32, [u32; 4]>::new(), BTreeMap::new());
    changes.ddl.iter().for_each(|ddl| counts.entry(id_of(ddl.origin)).or_default()[3] += 1);
    for piece in changes.pieces() {
        for (by, change) in Changes::new(&piece.changes).filter(|(by, _)| !by.marks.has(Marks::GHOST)) {
            if piece.table.kind != TableKind::ApplyStatus {
                counts.entry(id_of(by.origin)).or_default()[usize::from(event_kind(&change) - kind::WRITE_ROWS)] += 1;
            } else if let Change::Write { after } | Change::Update { after, .. } = change.within(&piece.changes) {
                let status = StatusRow::decode(&piece.table.layout, after);
                rows.extend(
                    (!own_ids.contains(&status.server_id)).then_some(((status.server_id, status.epoch), [0; 4])),
                );
            }
        }
    }
    for (id, counts) in counts {
        let newest = rows.range((id, Epoch::NONE)..=(id, Epoch(u64::MAX))).next_back().map(|(&key, _)| key);
        rows.insert(newest.unwrap_or((id, Epoch::NONE)), counts);
    }
    rows.into_iter().map(|((server_id, epoch), counts)| Origin { server_id, epoch, counts }).collect()
}

pub(super) fn decode(marker_body: &[u8]) -> Vec<Origin> {
    let read = |mut field: Reader| -> Result<Origin> {
        let (server_id, epoch) = (field.u32()?, Epoch(field.uint(8)?));
        Ok(Origin { server_id, epoch, counts: [field.u32()?, field.u32()?, field.u32()?, field.u32()?] })
    };
    marker::fields(marker_body, marker::ORIGIN).flat_map(|field| read(Reader(field))).collect()
}

impl Origin {
    /// Appends a field to an encoded marker.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let counts = self.counts.map(u32::to_le_bytes);
        out.push(marker::ORIGIN);
        out.put_counted(
            &[&self.server_id.to_le_bytes()[..], &self.epoch.0.to_le_bytes(), counts.as_flattened()].concat(),
        );
    }
}
