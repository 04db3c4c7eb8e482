//! Who a server is, whom it follows, and what it has applied.

use std::sync::Arc;

use super::wire::{Applied, FilterRules, SourceState, Standing};
use crate::binlog::{Binlog, Position};
use crate::epoch::Epoch;
use crate::replica::{FORGOTTEN, ReceiverState, Replica, ReplicaStatus};
use crate::store::Access;
use crate::txn::system::{self, StatusRow};
use crate::txn::{Catalog, Cut, Engine, Snapshot};

#[derive(Clone, Copy)]
pub struct Server<'a> {
    pub engine: &'a Arc<Engine>,
    pub binlog: Option<&'a Binlog>,
    pub replica: Option<&'a Replica>,
    pub uuid: &'a str,
}

impl Server<'_> {
    /// At a cut, which it sends on its way, or else now.
    pub(super) async fn standing(self, cut: Option<&Cut>) -> Standing {
        let (engine, clock) = (self.engine, self.engine.clock_time());
        let log_end = match self.binlog.filter(|_| cut.is_some()) {
            Some(binlog) => Some(binlog.flush().await),
            None => None,
        };
        // Before the rows, so that those of a channel that has stopped are its last.
        let source = self.replica.and_then(Replica::status).map(source_state);
        let (epoch, logged, applied) = match cut {
            Some(cut) => (cut.epoch, cut.last_loggable, applied(&cut.catalog, &cut.snapshot)),
            None => (Epoch::NONE, Epoch::NONE, applied(&engine.catalog(), &engine.snapshot(None))),
        };
        Standing {
            server_id: engine.server_id,
            server_ids: engine.own_server_ids().to_vec(),
            uuid: self.uuid.into(),
            history: engine.history(),
            log_filters: FilterRules::of(&engine.switches.filters.lock()),
            epoch,
            logged,
            clock,
            log_end,
            applied,
            source,
        }
    }
}

fn source_state(status: ReplicaStatus) -> SourceState {
    let has_run_dry = status.receiver == ReceiverState::Stopped && status.applied >= status.received;
    SourceState {
        server_id: status.source_server_id,
        uuid: status.source_uuid,
        applied: status.applied,
        is_connecting: status.receiver == ReceiverState::Connecting,
        is_stopped: !status.applier_running || has_run_dry,
        error: status.applier_error.or(status.receiver_error).map(|(error, _)| error.message().into()),
        filters: FilterRules::of(&status.filters),
    }
}

pub(super) fn applied(catalog: &Catalog, snapshot: &Snapshot) -> Vec<Applied> {
    let [status, sources] = [system::APPLY_STATUS, system::SOURCES].map(|id| catalog.system_table(id));
    let (mut scan, mut key) = (snapshot.scan(&status, Access::Primary(Default::default()), false), Vec::new());
    let next = || {
        let image = scan.next_row()?.image;
        // Both tables have the server's id as their key.
        let history = snapshot.read(&sources, status.schema.primary_key_of(image, &mut key), |source| {
            let half = |column| source.map_or(0, |row| system::number(sources.layout(), row.image, column));
            if half(3) == FORGOTTEN { 0 } else { u128::from(half(1)) << 64 | u128::from(half(2)) }
        });
        let StatusRow { server_id, epoch, log_name, end_pos, .. } = StatusRow::decode(status.layout(), image);
        Some(Applied { server_id, history, epoch, position: Position { file: log_name, offset: end_pos } })
    };
    std::iter::from_fn(next).collect()
}
