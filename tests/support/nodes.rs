//! A cluster of real processes. Each node reaches each other through a link that a test can cut.

use socket2::Socket;

use super::relay::Link;
use crate::common::{Server, reserve_port, wait_until};

pub struct Nodes {
    /// By node id, less one.
    pub servers: Vec<Server>,
    roles: Vec<&'static str>,
    /// With the positions of their two ends.
    links: Vec<([usize; 2], Link)>,
    _port_reservations: Vec<Socket>,
}

impl Nodes {
    /// For tests that want no takeover but those they cause by a shutdown, however slow the machine.
    pub const STEADY: &str = "--node-timeout=5000";
    pub const SECRET: &str = "local-test-only-cluster-secret";

    /// Their server ids count up from the first.
    pub fn stopped(first_server_id: u32, roles: &[&'static str], flags: &[&str]) -> Self {
        let (ports, reservations): (Vec<_>, Vec<_>) = roles.iter().map(|_| reserve_port()).unzip();
        let (mut servers, mut links) = (Vec::new(), Vec::new());
        for from in 0..roles.len() {
            let mut entry = |to: usize| {
                let link = (to != from).then(|| Link::to(ports[to]));
                let port = link.as_ref().map_or(ports[to], |link| link.port);
                links.extend(link.map(|link| ([from, to], link)));
                format!("{}=127.0.0.1:{port}/{}", to + 1, roles[to])
            };
            let mut server = Server::stopped(first_server_id + from as u32, flags);
            server.flags.extend([
                format!("--node-id={}", from + 1),
                format!("--cluster={}", (0..roles.len()).map(&mut entry).collect::<Vec<_>>().join(",")),
                format!("--no-of-replicas={}", roles.iter().filter(|&&role| role == "data").count()),
            ]);
            server.environment.push(("EPOCHLINE_CLUSTER_SECRET", Self::SECRET.into()));
            servers.push(server);
        }
        Self { servers, roles: roles.into(), links, _port_reservations: reservations }
    }

    pub fn start(first_server_id: u32, roles: &[&'static str], flags: &[&str]) -> Self {
        let mut nodes = Self::stopped(first_server_id, roles, flags);
        nodes.restart_all();
        nodes
    }

    /// After killing those that run.
    pub fn restart_all(&mut self) {
        self.servers.iter_mut().for_each(Server::kill);
        self.servers.iter_mut().for_each(Server::launch);
        for at in self.serving() {
            self.servers[at].await_ready().unwrap();
        }
    }

    /// The positions of those that take clients.
    pub fn serving(&self) -> Vec<usize> {
        (0..self.roles.len()).filter(|&at| self.roles[at] != "arbiter").collect()
    }

    /// Each node's state as one of them sees it, if that one answers.
    pub fn states(&self, asked: usize) -> Option<Vec<String>> {
        let mut connection = mysql::Conn::new(self.servers[asked].options()).ok()?;
        let state = |row: mysql::Row| row.get("State").unwrap();
        mysql::prelude::Queryable::query_map(&mut connection, "SHOW CLUSTER NODES", state).ok()
    }

    /// Waits until every node has its place, and returns the leader's position.
    pub fn await_whole(&self) -> usize {
        let mut leader = None;
        wait_until("all nodes have their places", || {
            let views: Option<Vec<_>> = self.serving().into_iter().map(|at| self.states(at)).collect();
            let view =
                views.filter(|views| views.iter().all(|view| *view == views[0])).map(|mut views| views.remove(0));
            let is_whole =
                |view: &Vec<String>| view.iter().all(|state| !["unreachable", "catching up"].contains(&&**state));
            leader = view.filter(is_whole).and_then(|view| view.iter().position(|state| state == "leader"));
            leader.is_some()
        });
        leader.unwrap()
    }

    /// Restarts the leader gently, so that another leads.
    pub fn hand_over(&mut self) {
        let leader = self.await_whole();
        assert!(self.servers[leader].terminate().success());
        self.servers[leader].restart();
    }

    pub fn cut_off(&self, at: usize) {
        self.links.iter().filter(|(ends, _)| ends.contains(&at)).for_each(|(_, link)| link.cut());
    }

    pub fn mend(&self) {
        self.links.iter().for_each(|(_, link)| link.mend());
    }

    /// For SOURCE_HOST.
    pub fn hosts(&self) -> String {
        self.serving().iter().map(|&at| format!("127.0.0.1:{}", self.servers[at].port)).collect::<Vec<_>>().join(",")
    }
}
