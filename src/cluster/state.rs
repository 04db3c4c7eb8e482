//! One node's knowledge of its cluster, and what follows from it. It does no I/O, and is given the time.
//!
//! **Leases.** The leader pings every member, and each answer is a promise not to take over for 1¼ timeouts.
//! The leader counts one timeout from when it asked, and serves only while it holds every member's promise and
//! hears a majority. So it has stopped answering before another node starts.
//!
//! **Members.** Commits wait for a node before it is proposed as a member, and until a view without it has been
//! accepted. A member that has asked to take over neither follows nor promises again until that is decided.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use uuid::Uuid;

use super::view::{Enrolment, Founding, View};
use super::{Address, ClusterConfig, NodeId, Role};
use crate::runtime::Instant;
use crate::txn::{Engine, Place, Reign};

/// Granted to a reign at a time, in global checkpoints.
const GRANTED_GCIS: u32 = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Stance {
    /// The cluster does not know of this start yet. Telling it also voids what the last run had proposed.
    Enrolling,
    Refused(String),
    /// It has no engine: not yet, or never if it is an arbiter.
    Starting,
    /// `level_in` is the reign whose leader it is keeping up with.
    Following {
        level_in: Option<usize>,
    },
    /// It must read its folder again, for this reason.
    Outdated(&'static str),
    /// It is about to stop following, so as to take over from this reign.
    Rising {
        reign: usize,
    },
    /// It has stopped at `place`, and all up to there is synced.
    Claiming {
        reign: usize,
        place: Place,
        unused_gci: u32,
    },
    Elected,
    /// A new cluster opens only once its other data nodes have joined, so that their binlogs begin alike.
    Leading {
        is_open: bool,
    },
    Resigning {
        reign: usize,
    },
}

/// Where statements run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Here,
    Via { leader: NodeId, reign: usize },
}

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Propose(View),
    /// The stance has changed.
    Turned,
    Restart(&'static str),
}

/// When the last pings were sent that a node has answered, and answered with a promise.
#[derive(Clone, Copy)]
pub(super) struct Contact {
    pub answered: Instant,
    pub promised: Option<Instant>,
}

/// A node that the leader's commits wait for.
pub(super) struct Awaited {
    pub folder: Uuid,
    /// Tells its feed from an earlier one.
    pub feed: u64,
    /// It has every acknowledged commit.
    pub is_complete: bool,
    pub is_lost: bool,
}

/// A row of SHOW CLUSTER NODES.
pub struct NodeReport {
    pub id: NodeId,
    pub address: Address,
    pub state: &'static str,
    pub server_id: Option<u32>,
}

pub(super) struct State {
    config: ClusterConfig,
    has_data: bool,
    pub view: View,
    /// Its last proposal. That it was taken may be learnt long after the answer was given up.
    pub proposed: Option<View>,
    is_view_fresh: bool,
    pub stance: Stance,
    /// The reign in which this run leads.
    own_reign: Option<usize>,
    pub contacts: BTreeMap<NodeId, Contact>,
    pub awaited: BTreeMap<NodeId, Awaited>,
    /// The end of its own last promise.
    bound_until: Instant,
}

impl State {
    pub fn new(config: ClusterConfig, has_data: bool, now: Instant) -> Self {
        let (view, contacts, awaited) = Default::default();
        Self {
            config,
            has_data,
            view,
            proposed: None,
            is_view_fresh: false,
            stance: Stance::Enrolling,
            own_reign: None,
            contacts,
            awaited,
            bound_until: now,
        }
    }

    fn me(&self) -> NodeId {
        self.config.node_id
    }

    pub fn is_member(&self) -> bool {
        self.view.members.get(&self.me()) == Some(&self.config.folder_id)
    }

    fn promise_time(&self) -> Duration {
        self.config.timeout + self.config.timeout / 4
    }

    pub fn learn(&mut self, view: View, engine: Option<&Arc<Engine>>) {
        if view.number <= self.view.number {
            return;
        }
        if (view.leader, &view.members) != (self.view.leader, &self.view.members) {
            tracing::info!("{view}");
        }
        engine.inspect(|engine| engine.set_own_server_ids(view.server_ids()));
        if self.proposed.as_ref() == Some(&view) {
            self.accepted(&view, engine);
        }
        self.view = view;
    }

    /// Its own proposal has been taken, so all its earlier ones are void.
    fn accepted(&mut self, view: &View, engine: Option<&Arc<Engine>>) {
        match (&self.stance, engine) {
            (Stance::Enrolling, _) if self.enrol().is_ok() => self.stance = Stance::Starting,
            (Stance::Enrolling, _) => self.is_view_fresh = true,
            (Stance::Leading { .. }, Some(engine)) => {
                engine.extend_reign(view.gci_limit);
                let lost = self.awaited.extract_if(.., |id, node| node.is_lost && !view.members.contains_key(id));
                lost.for_each(|(id, _)| engine.redo().forget_copy(id));
            }
            _ => {}
        }
    }

    /// The engine is ready to follow. An earlier run may have promised, and a member that stayed up goes first.
    pub fn attach(&mut self, now: Instant) {
        (self.stance, self.bound_until) = (Stance::Following { level_in: None }, now + 2 * self.promise_time());
    }

    /// Answers a ping from a node that says it leads this reign.
    pub fn promise(&mut self, from: NodeId, reign: usize, now: Instant) -> bool {
        let promises = matches!(self.stance, Stance::Following { .. })
            && (self.view.leader, self.view.reign()) == (Some(from), reign);
        if promises {
            self.bound_until = now + self.promise_time();
        }
        promises
    }

    /// The reign for which its pings ask promises.
    pub fn claimed_reign(&self, now: Instant) -> Option<usize> {
        self.own_reign.filter(|_| matches!(self.stance, Stance::Leading { .. }) && self.hears_majority(now))
    }

    /// Whether it feeds the followers of this reign.
    pub fn leads(&self, reign: usize) -> bool {
        self.own_reign == Some(reign) && matches!(self.stance, Stance::Leading { .. })
    }

    pub fn has_heard(&self, node: NodeId, within: Duration) -> bool {
        self.contacts.get(&node).is_some_and(|contact| contact.answered.elapsed() < within)
    }

    pub fn has_promise_of(&self, node: NodeId, now: Instant) -> bool {
        self.promise_ends(node).is_some_and(|end| now < end)
    }

    fn promise_ends(&self, node: NodeId) -> Option<Instant> {
        Some(self.contacts.get(&node)?.promised? + self.config.timeout)
    }

    fn majority_ends(&self) -> Option<Instant> {
        let Some(others) = (self.config.layout.0.len() / 2).checked_sub(1) else {
            return Some(self.bound_until + Duration::from_hours(1 << 20));
        };
        let mut answers: smallvec::SmallVec<[_; 8]> = self.contacts.values().map(|it| it.answered).collect();
        answers.sort_unstable();
        Some(*answers.iter().nth_back(others)? + self.config.timeout)
    }

    fn hears_majority(&self, now: Instant) -> bool {
        self.majority_ends().is_some_and(|end| now < end)
    }

    pub fn leads_until(&self) -> Option<Instant> {
        let is_open = self.stance == Stance::Leading { is_open: true } && self.own_reign == Some(self.view.reign());
        let promises = self.awaited.keys().map(|&node| self.promise_ends(node));
        promises.chain([self.majority_ends()]).min().flatten().filter(|_| is_open)
    }

    pub fn route(&self, now: Instant) -> Option<Route> {
        match self.stance {
            Stance::Following { level_in: Some(reign) } if reign == self.view.reign() && self.hears_majority(now) => {
                Some(Route::Via { leader: self.view.leader?, reign })
            }
            _ => self.leads_until().filter(|&end| now < end).map(|_| Route::Here),
        }
    }

    pub fn admission(&self) -> Option<Result<Founding, String>> {
        match &self.stance {
            Stance::Enrolling => None,
            Stance::Refused(why) => Some(Err(why.clone())),
            _ => self.view.founding.map(Ok),
        }
    }

    pub fn needs_copy(&self) -> bool {
        !self.has_data && !self.is_member() && self.config.role() != Role::Arbiter
    }

    /// Returns its reign, if another member can take over.
    pub fn resign(&mut self) -> Option<usize> {
        let reign = self.own_reign.filter(|_| self.view.members.len() > 1)?;
        self.stance = Stance::Resigning { reign };
        Some(reign)
    }

    pub fn next_step(&mut self, now: Instant, open_gci: impl FnOnce() -> u32) -> Option<Step> {
        let (me, reign) = (self.me(), self.view.reign());
        match self.stance {
            Stance::Outdated(why) => Some(Step::Restart(why)),
            Stance::Elected | Stance::Leading { .. } if self.own_reign != Some(reign) => {
                Some(Step::Restart("another node has taken over"))
            }
            Stance::Claiming { reign: ended, .. } if reign > ended && self.view.leader == Some(me) => {
                self.own_reign = Some(reign);
                Some(self.turn(Stance::Elected))
            }
            Stance::Claiming { reign: ended, .. } if reign > ended || !self.is_member() => {
                Some(self.turn(Stance::Following { level_in: None }))
            }
            _ if !self.hears_majority(now) => None,
            Stance::Enrolling => Some(match self.enrol() {
                Ok(view) => Step::Propose(view),
                Err(why) if self.is_view_fresh => self.turn(Stance::Refused(why)),
                // After a crash all nodes may begin with an old view. A proposal that changes nothing tells.
                Err(_) => Step::Propose(self.view.successor()),
            }),
            Stance::Starting => self.found().map(Step::Propose),
            Stance::Following { .. } => {
                let is_free = now >= self.bound_until || self.view.leader.is_none() || self.view.members.len() == 1;
                (self.is_member() && is_free).then(|| self.turn(Stance::Rising { reign }))
            }
            Stance::Claiming { place, unused_gci, .. } => {
                let (mut view, first_gci) = (self.view.successor(), unused_gci.max(self.view.gci_limit));
                view.lineage.0.push(Reign { first_gci, inherited: place });
                view.members.retain(|&id, _| id == me);
                Some(Step::Propose(View { leader: Some(me), gci_limit: first_gci + GRANTED_GCIS, ..view }))
            }
            Stance::Leading { is_open: false } if reign > 1 || !self.awaits_founders() => {
                Some(self.turn(Stance::Leading { is_open: true }))
            }
            Stance::Leading { .. } => self.govern(now, open_gci()).map(Step::Propose),
            Stance::Resigning { reign: own } if own == reign && self.view.leader == Some(me) => {
                let mut view = View { leader: None, ..self.view.successor() };
                view.members.remove(&me);
                (!view.members.is_empty()).then_some(Step::Propose(view))
            }
            Stance::Refused(_) | Stance::Rising { .. } | Stance::Elected | Stance::Resigning { .. } => None,
        }
    }

    fn turn(&mut self, stance: Stance) -> Step {
        self.stance = stance;
        Step::Turned
    }

    fn enrol(&self) -> Result<View, String> {
        let (me, ClusterConfig { folder_id: folder, .. }, role) = (self.me(), &self.config, self.config.role());
        let (known, others) = (self.view.nodes.get(&me), || self.view.nodes.iter().filter(|&(&id, _)| id != me));
        let known = known.filter(|known| known.folder == *folder);
        let server_id = (role != Role::Arbiter).then_some(self.config.server_id);
        if let Some((id, _)) = others().find(|(_, other)| server_id.is_some() && other.server_id == server_id) {
            return Err(format!("node {id} has server id {} too; give each node its own", self.config.server_id));
        }
        let is_taken = self.view.founding.is_some() || others().any(|(_, other)| other.brought_data);
        let is_foreign = self.view.founding.is_some_and(|founding| founding.history != self.config.history);
        if self.has_data && (is_foreign || (known.is_none() && (is_taken || role != Role::Data))) {
            return Err("the data folder holds data that is not this cluster's. Only one data node of a new cluster \
                        may bring data; give this node an empty folder"
                .into());
        }
        if !self.has_data && self.is_member() && self.view.reign() > 0 {
            return Err("the data folder has lost its redo files; empty it, and the node copies the data anew".into());
        }
        let mut view = self.view.successor();
        let brought_data = known.map_or(self.has_data, |known| known.brought_data);
        view.nodes.insert(me, Enrolment { folder: *folder, server_id, brought_data });
        Ok(view)
    }

    /// Once all data nodes are there, the one that brought data founds the cluster, or else the first.
    fn found(&self) -> Option<View> {
        let enrolments = self.config.layout.data_nodes().map(|id| Some((!self.view.nodes.get(&id)?.brought_data, id)));
        let (_, node) =
            enrolments.min().flatten().filter(|&(_, id)| id == self.me() && self.view.founding.is_none())?;
        let founding = Founding { node, history: self.config.history, server_id: self.config.server_id };
        Some(View {
            founding: Some(founding),
            members: [(node, self.config.folder_id)].into(),
            ..self.view.successor()
        })
    }

    fn awaits_founders(&self) -> bool {
        let is_coming = |id| !self.view.members.contains_key(&id) && self.has_heard(id, self.config.timeout);
        self.config.layout.data_nodes().any(is_coming)
    }

    /// The leader's next view, if it needs one.
    fn govern(&mut self, now: Instant, open_gci: u32) -> Option<View> {
        let silent: Vec<_> = self.awaited.keys().copied().filter(|&id| !self.has_promise_of(id, now)).collect();
        self.awaited.iter_mut().for_each(|(id, node)| node.is_lost |= silent.contains(id));
        let sound = self.awaited.iter().filter(|(_, node)| node.is_complete && !node.is_lost);
        let members = sound.map(|(&id, node)| (id, node.folder)).chain([(self.me(), self.config.folder_id)]).collect();
        let needs_gcis = open_gci + GRANTED_GCIS / 2 >= self.view.gci_limit;
        let is_needed = members != self.view.members || needs_gcis || self.awaited.values().any(|node| node.is_lost);
        let gci_limit = self.view.gci_limit + if needs_gcis { GRANTED_GCIS } else { 0 };
        is_needed.then(|| View { members, gci_limit, ..self.view.successor() })
    }

    pub fn obstacle(&self, now: Instant) -> Option<String> {
        let list = |ids: Vec<NodeId>| ids.iter().map(NodeId::to_string).collect::<Vec<_>>().join(" or ");
        let is_heard = |id: &NodeId| *id == self.me() || self.has_heard(*id, self.config.timeout);
        let unheard = || list(self.config.layout.0.keys().copied().filter(|id| !is_heard(id)).collect());
        let has_member = |(id, folder): (&NodeId, &Uuid)| {
            is_heard(id) && self.view.nodes.get(id).is_some_and(|node| node.folder == *folder)
        };
        Some(match &self.stance {
            _ if self.route(now).is_some() => return None,
            _ if !self.hears_majority(now) => {
                format!("it hears no majority of the nodes, and needs node {}", unheard())
            }
            Stance::Enrolling => "the nodes have not elected anyone to keep their agreements yet".into(),
            _ if self.view.founding.is_none() => {
                let missing =
                    self.config.layout.data_nodes().find(|id| !self.view.nodes.contains_key(id) || !is_heard(id));
                missing.map_or("the cluster is being founded".into(), |id| {
                    format!("a new cluster needs all its data nodes, and lacks node {id}")
                })
            }
            _ if !self.view.members.iter().any(has_member) => {
                let members = list(self.view.members.keys().copied().collect());
                format!("it needs node {members}, with its data folder: no other has every acknowledged commit")
            }
            Stance::Starting if self.config.role() == Role::Arbiter => return None,
            Stance::Starting => "it is loading its data".into(),
            Stance::Following { .. } if self.view.leader.is_some_and(|id| id != self.me() && is_heard(&id)) => {
                "it is catching up with the leader".into()
            }
            _ => "the nodes are agreeing on who goes on".into(),
        })
    }

    pub fn reports(&self) -> Vec<NodeReport> {
        let report = |(&id, address): (&NodeId, &Address)| {
            let state = match address.role {
                _ if id != self.me() && !self.has_heard(id, self.config.timeout) => "unreachable",
                _ if self.view.leader == Some(id) => "leader",
                Role::Data if self.view.members.contains_key(&id) => "member",
                Role::Data => "catching up",
                Role::Binlog | Role::Arbiter => "connected",
            };
            let server_id = self.view.nodes.get(&id).and_then(|node| node.server_id);
            NodeReport { id, address: address.clone(), state, server_id }
        };
        self.config.layout.0.iter().map(report).collect()
    }
}
