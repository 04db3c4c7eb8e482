//! A follower's side: it copies the leader's data if it has none, repeats its redo, and stops to take over.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::feed::{Batch, Want, storage};
use super::link::Purpose;
use super::state::{Stance, State};
use super::{Cluster, Link, NodeId, decode};
use crate::epoch::Epoch;
use crate::error::{Code, Error, Result};
use crate::recovery::{self, Copy, Repeated, Repeater};
use crate::runtime::{self, Instant};
use crate::txn::{Engine, Lineage};

enum Next {
    Follow { leader: NodeId, lineage: Lineage },
    Claim { reign: usize },
    Lead { first_gci: u32, gci_limit: u32 },
}

impl Cluster {
    fn other_leader(&self, state: &State) -> Option<NodeId> {
        state.view.leader.filter(|&id| id != self.config.node_id && state.has_heard(id, self.config.timeout))
    }

    pub(super) async fn copy_data(self: Arc<Self>) -> io::Result<()> {
        loop {
            let (leader, reign) = self.wait_for(|state| Some((self.other_leader(state)?, state.view.reign()))).await;
            let mut copy = None;
            let receive = async {
                let mut link = self.doorman.connect(leader, Purpose::Feed).await?;
                link.send(&Want::Image { reign }).await?;
                loop {
                    let record = link.receive_packet().await?;
                    let copy = match &mut copy {
                        Some(copy) => copy,
                        none => none.insert(Copy::begin(&self.config.folder).map_err(storage)?),
                    };
                    if copy.append(record).map_err(storage)? {
                        return Ok(());
                    }
                }
            };
            let received: Result<()> = tokio::select! {
                biased;
                received = receive => received,
                () = self.loses(leader, reign) => continue,
            };
            match (received, copy) {
                (Ok(()), Some(copy)) => {
                    tracing::info!("copied {} bytes of data from node {leader}", copy.bytes);
                    return copy.finish().await;
                }
                (Err(error), _) if error.code() == Code::STORAGE => return Err(io::Error::other(error.message())),
                _ => runtime::sleep(self.config.beat() / 2).await,
            }
        }
    }

    /// Keeps the engine level with the leader's, and returns once it is the one that leads. `take_shared` is called
    /// after each change to `system::SHARED`, before the leader is told. Returns whether this node has served.
    pub async fn follow(&self, engine: Arc<Engine>, take_shared: impl Fn()) -> bool {
        let (engine, mut has_served, mut last_problem) = (self.engine.get_or_init(|| engine), false, None);
        engine.set_own_server_ids(self.server_ids());
        self.change(|state| state.attach(Instant::now()));
        loop {
            let next = |state: &mut State| match state.stance {
                Stance::Following { .. } if !state.view.lineage.holds(engine.last_place()) => {
                    state.stance = Stance::Outdated("it has commits that the new leader lacks");
                    None
                }
                Stance::Following { .. } => {
                    Some(Next::Follow { leader: self.other_leader(state)?, lineage: state.view.lineage.clone() })
                }
                Stance::Rising { reign } => Some(Next::Claim { reign }),
                Stance::Elected => Some(Next::Lead {
                    first_gci: state.view.lineage.0.last()?.first_gci,
                    gci_limit: state.view.gci_limit,
                }),
                _ => None,
            };
            match self.wait_for(next).await {
                Next::Follow { leader, lineage } => {
                    let Err(error) = self.repeat_redo(engine, leader, lineage, &take_shared).await;
                    let was_level = self.change(|state| match &mut state.stance {
                        Stance::Following { level_in } => level_in.take().is_some(),
                        _ => true,
                    });
                    has_served |= was_level;
                    if last_problem.replace(error.code()) != Some(error.code()) || was_level {
                        tracing::warn!("stopped following node {leader}: {:?}", error.message());
                    }
                    // An error of its own would only hold up the cluster's commits again.
                    let is_own = [Code::STORAGE, Code::DISK_FULL].contains(&error.code());
                    let pause = if is_own { self.patience() } else { self.config.beat() / 4 };
                    let _ = runtime::timeout(
                        pause,
                        self.wait_for(|state| matches!(state.stance, Stance::Rising { .. }).then_some(())),
                    )
                    .await;
                }
                Next::Claim { reign } => {
                    engine.sync().await;
                    let (place, unused_gci) = (engine.last_place(), engine.unused_gci());
                    self.change(|state| state.stance = Stance::Claiming { reign, place, unused_gci });
                }
                Next::Lead { first_gci, gci_limit } => {
                    engine.lead(first_gci, gci_limit).await;
                    return has_served;
                }
            }
        }
    }

    async fn repeat_redo(
        &self,
        engine: &Arc<Engine>,
        leader: NodeId,
        lineage: Lineage,
        take_shared: impl Fn(),
    ) -> Result<std::convert::Infallible> {
        let reign = lineage.0.len();
        // Only waits for the network may be cut short, as a transaction must not be left half repeated.
        let mut is_over = std::pin::pin!(async {
            let has_ended = |state: &mut State| {
                !matches!(state.stance, Stance::Following { .. })
                    || state.view.reign() != reign
                    || !state.has_heard(leader, self.patience())
            };
            self.wait_for(|state| has_ended(state).then_some(())).await;
            Error::new(Code::NODE_FAILURE, "it is silent, or has been replaced")
        });
        let open = async {
            let mut link = self.doorman.connect(leader, Purpose::Feed).await?;
            link.send(&Want::Redo { reign, after: engine.last_place(), folder: self.config.folder_id }).await?;
            Ok((link.receive().await?, link))
        };
        let (reaches_back, mut link): (bool, Link) = unless(&mut is_over, open).await?;
        if !reaches_back {
            recovery::want_copy(&self.config.folder).map_err(storage)?;
            let why = "the leader's redo no longer reaches back to its data, so it copies everything";
            self.change(|state| state.stance = Stance::Outdated(why));
            return Err(Error::new(Code::NODE_FAILURE, why));
        }

        let mut repeater = Repeater::new(engine.clone(), lineage, self.config.role() == super::Role::Data);
        let (redo, mut is_level) = (engine.redo(), false);
        loop {
            let receive = async {
                // A leader sends a batch every beat, so a link that is silent for so long is dead.
                let silent = |_| Error::new(Code::CONNECTION_LOST, "its link is silent");
                runtime::timeout(2 * self.patience(), link.receive_packet()).await.map_err(silent)?
            };
            let packet = unless(&mut is_over, receive).await?;
            let ((batch, records), mut repeated) = (decode::<Batch>(&packet)?, Repeated::default());
            let result = repeater.repeat(packet.slice_ref(records), &mut repeated).await;
            self.receipts.deliver(&repeated.receipts);
            if batch.wants_sync || repeated.changes_shared {
                redo.sync_through(redo.appended()).await;
            } else {
                redo.write_through(redo.appended()).await;
            }
            if repeated.changes_shared {
                take_shared();
            }
            result?;
            unless(&mut is_over, link.send(&())).await?;

            let complete = Epoch(engine.last_place().epoch.0.saturating_sub(1));
            engine.settle(if batch.is_level { batch.settled } else { batch.settled.min(complete) });
            self.level_batches.fetch_add(batch.is_level.into(), SeqCst);
            if !is_level && batch.is_level && batch.is_admitted {
                is_level = true;
                self.change(|state| {
                    if let Stance::Following { level_in } = &mut state.stance {
                        *level_in = Some(reign);
                    }
                });
            }
        }
    }
}

async fn unless<T>(
    is_over: &mut (impl Future<Output = Error> + Unpin),
    step: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::select! {
        biased;
        error = is_over => Err(error),
        done = step => done,
    }
}
