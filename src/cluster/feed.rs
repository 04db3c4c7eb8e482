//! The leader's side of keeping another node up to date: an image if it has nothing, and then the redo log.
//!
//! Redo is read back from its files, for a node that catches up and for a member alike. Each batch waits for its
//! answer, and holds all that was written meanwhile, so one round trip and one sync serve many commits.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::state::Awaited;
use super::{Cluster, Link, NodeId, Role};
use crate::epoch::Epoch;
use crate::error::{Code, Error, Result};
use crate::recovery::RedoReader;
use crate::recovery::image::ImageEncoder;
use crate::runtime::{self, Instant};
use crate::schema::TableKind;
use crate::store::{Lsn, Table};
use crate::txn::redo::Reached;
use crate::txn::{Engine, Place};

/// Nobody waits for a binlog server, so it gets fewer and larger batches.
const GATHERING_TIME: Duration = Duration::from_millis(5);

#[derive(Serialize, Deserialize)]
pub(super) enum Want {
    /// Answered with an image's records, a packet each.
    Image { reign: usize },
    /// Answered with whether redo reaches back so far, and then with batches.
    Redo { reign: usize, after: Place, folder: Uuid },
}

/// Redo records follow it in its packet. The answer is an empty packet.
#[derive(Serialize, Deserialize)]
pub(super) struct Batch {
    pub settled: Epoch,
    /// It ends with the last commit that had been written.
    pub is_level: bool,
    /// The receiver may serve clients.
    pub is_admitted: bool,
    /// It is to be synced before the answer, and not only written.
    pub wants_sync: bool,
}

pub(super) fn storage(error: std::io::Error) -> Error {
    Error::new(Code::STORAGE, error.to_string())
}

/// While this lives, commits wait for a node.
struct Seat<'a> {
    cluster: &'a Cluster,
    node: NodeId,
    feed: u64,
    /// Until it has synced so far, it lacks acknowledged commits.
    missing_through: Option<Lsn>,
}

impl<'a> Seat<'a> {
    /// `None` until the node promises, and while its last seat has not been cleared.
    fn take(cluster: &'a Cluster, engine: &Engine, node: NodeId, folder: Uuid) -> Option<Self> {
        cluster.change(|state| {
            (state.has_promise_of(node, Instant::now()) && !state.awaited.contains_key(&node)).then(|| {
                let feed = runtime::random();
                state.awaited.insert(node, Awaited { folder, feed, is_complete: false, is_lost: false });
                Self { cluster, node, feed, missing_through: Some(engine.redo().await_copy(node)) }
            })
        })
    }

    /// Returns whether the node is a member.
    fn note(&mut self, engine: &Engine, reached: Reached) -> Result<bool> {
        let mut state = self.cluster.state.lock();
        let is_member = state.view.members.contains_key(&self.node);
        let awaited = state.awaited.get_mut(&self.node).filter(|it| it.feed == self.feed && !it.is_lost);
        let awaited = awaited.ok_or_else(|| Error::new(Code::NODE_FAILURE, "it fell silent"))?;
        engine.redo().note_copy(self.node, reached);
        if self.missing_through.take_if(|lsn| reached.synced >= *lsn).is_some() {
            awaited.is_complete = true;
            self.cluster.changed.notify_waiters();
        }
        Ok(is_member)
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.cluster.change(|state| {
            state.awaited.get_mut(&self.node).filter(|it| it.feed == self.feed).map(|it| it.is_lost = true)
        });
    }
}

impl Cluster {
    pub(super) async fn feed(&self, mut link: Link) {
        let Ok(Ok(want)) = runtime::timeout(self.patience(), link.receive()).await else { return };
        let (Want::Image { reign } | Want::Redo { reign, .. }) = want;
        let Some(engine) = self.engine.get().filter(|_| self.state.lock().leads(reign)) else { return };
        let fed = match want {
            Want::Image { .. } => self.send_image(engine, &mut link).await,
            Want::Redo { after, folder, .. } => self.send_redo(engine, &mut link, after, folder).await,
        };
        if let Err(error) = fed {
            tracing::warn!("stopped feeding node {}: {:?}", link.peer, error.message());
        }
    }

    /// A node that still answers pings, but takes no data, holds up commits for no longer than this.
    async fn unless_stalled<T>(&self, step: impl Future<Output = Result<T>>) -> Result<T> {
        let stalled = |_| Error::new(Code::NODE_FAILURE, "it has stalled");
        runtime::timeout(2 * self.patience(), step).await.map_err(stalled)?
    }

    async fn send_image(&self, engine: &Arc<Engine>, link: &mut Link) -> Result<()> {
        let (cut, keeps_rows) = (engine.cut_at_gci_end().await, self.config.layout.0[&link.peer].role == Role::Data);
        let is_wanted = |table: &Table| match table.kind() {
            TableKind::BinlogIndex => false,
            kind => keeps_rows || kind != TableKind::User,
        };
        let mut encoder = ImageEncoder::with_rows_of(&cut, is_wanted);
        while let Some(record) = encoder.next_record() {
            self.unless_stalled(link.send_with(|out| out.extend(record))).await?;
            runtime::yield_now().await;
        }
        Ok(())
    }

    async fn send_redo(&self, engine: &Engine, link: &mut Link, after: Place, folder: Uuid) -> Result<()> {
        let (node, redo) = (link.peer, engine.redo());
        // It has given up its last link, whether or not this end has noticed.
        self.change(|state| state.awaited.get_mut(&node).map(|awaited| awaited.is_lost = true));
        let is_cleared = self.wait_for(|state| (!state.awaited.contains_key(&node)).then_some(Ok(())));
        self.unless_stalled(is_cleared).await?;
        let lineage = self.state.lock().view.lineage.clone();
        let reader = RedoReader::after(&self.config.folder, engine, &lineage, after).await.map_err(storage)?;
        link.send(&reader.is_some()).await?;
        let Some(mut reader) = reader else { return Ok(()) };

        let is_data_node = self.config.layout.0[&node].role == Role::Data;
        let (mut seat, mut reached, mut is_admitted, mut records) =
            (None::<Seat>, Reached::default(), !is_data_node, Vec::new());
        loop {
            // In this order, a level batch completes every epoch that it calls settled.
            let (last_settled, settled, end) =
                (engine.last_settled_epoch(), engine.settled_epoch(), redo.written_end());
            records.clear();
            let lsn = reader.read(end, &mut records).map_err(storage)?;
            let wants_sync =
                seat.as_ref().is_some_and(|seat| seat.missing_through.is_some() || redo.wants_sync(reached.synced));
            let batch = Batch { settled, is_level: lsn == end.lsn, is_admitted, wants_sync };
            let exchange = async {
                link.send_with(|out| {
                    Link::encode(&batch, out);
                    out.extend_from_slice(&records);
                })
                .await?;
                link.receive_packet().await
            };
            self.unless_stalled(exchange).await?;
            reached = Reached { written: lsn, synced: if wants_sync { lsn } else { reached.synced } };
            match &mut seat {
                Some(seat) => is_admitted = seat.note(engine, reached)?,
                None if batch.is_level && is_data_node => seat = Seat::take(self, engine, node, folder),
                None => {}
            }
            if !batch.is_level || is_admitted != batch.is_admitted {
                continue;
            }
            if seat.is_none() {
                runtime::sleep(GATHERING_TIME).await;
            }
            let copy = if seat.is_some() { reached } else { Reached { synced: lsn, ..reached } };
            // Even without news a batch goes out now and then, so that idle epochs pass on the follower too.
            let _ = runtime::timeout(
                self.config.beat(),
                redo.outruns(copy, || engine.last_settled_epoch() != last_settled),
            )
            .await;
        }
    }
}
