//! Every node pings every other. The answers show who is there, carry promises, and spread agreed views.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::calls::{Call, Caller};
use super::state::{Contact, Stance};
use super::{Cluster, NodeId, View};
use crate::runtime::{self, Instant};

/// A node that cannot serve says why this often.
const REMINDER: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub(super) struct Ping {
    view_number: u64,
    /// Asks for a promise to the leader of this reign.
    reign: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Pong {
    promises: bool,
    later_view: Option<View>,
}

pub(super) fn keep_in_touch(cluster: &Arc<Cluster>) {
    for &peer in cluster.config.layout.0.keys().filter(|&&id| id != cluster.config.node_id) {
        runtime::spawn(cluster.clone().ping(peer));
    }
    runtime::spawn(cluster.clone().report_obstacles());
    runtime::spawn(cluster.clone().watch_disk());
}

impl Cluster {
    async fn ping(self: Arc<Self>, peer: NodeId) {
        let (mut caller, mut last_problem) = (Caller::new(&self, peer, self.config.timeout), None);
        loop {
            let asked = Instant::now();
            let (view_number, reign) = self.change(|state| (state.view.number, state.claimed_reign(asked)));
            let answer = caller.call::<Pong>(&Call::Ping(Ping { view_number, reign })).await;
            let problem = answer.as_ref().err().map(|error| error.message().to_owned());
            match &problem {
                _ if problem == last_problem => {}
                Some(problem) => {
                    tracing::warn!("cannot reach node {peer} at {}: {problem:?}", self.config.layout.0[&peer])
                }
                None => tracing::info!("node {peer} answers"),
            }
            last_problem = problem;
            if let Ok(Pong { promises, later_view }) = answer {
                later_view.into_iter().for_each(|view| self.learn(view));
                self.change(|state| {
                    let earlier = state.contacts.get(&peer).and_then(|contact| contact.promised);
                    state
                        .contacts
                        .insert(peer, Contact { answered: asked, promised: promises.then_some(asked).or(earlier) });
                });
            }
            runtime::sleep_until(asked + self.config.beat()).await;
        }
    }

    pub(super) fn answer_ping(&self, from: NodeId, ping: Ping) -> Pong {
        let state = &mut *self.state.lock();
        Pong {
            promises: ping.reign.is_some_and(|reign| state.promise(from, reign, Instant::now())),
            later_view: (state.view.number > ping.view_number).then(|| state.view.clone()),
        }
    }

    /// Pings go on whatever the disk does, so a leader whose disk is stuck must make way by itself.
    async fn watch_disk(self: Arc<Self>) {
        let (mut last_work, mut since) = (None, Instant::now());
        loop {
            runtime::sleep(self.config.timeout).await;
            let work = self.engine.get().and_then(|engine| engine.redo().work_under_way());
            if work.is_none() || std::mem::replace(&mut last_work, work) != work {
                since = Instant::now();
            } else if since.elapsed() >= 2 * self.patience() {
                self.change(|state| {
                    if matches!(state.stance, Stance::Leading { .. }) && state.view.members.len() > 1 {
                        state.stance = Stance::Outdated("its disk is stuck");
                    }
                });
            }
        }
    }

    async fn report_obstacles(self: Arc<Self>) {
        let (mut said, mut said_at) = (None, Instant::now());
        loop {
            runtime::sleep(self.config.timeout).await;
            let obstacle = self.obstacle();
            if let Some(why) = obstacle.as_ref().filter(|_| obstacle != said || said_at.elapsed() >= REMINDER) {
                tracing::warn!("node {} cannot serve: {why}", self.config.node_id);
                said_at = Instant::now();
            }
            said = obstacle;
        }
    }
}
