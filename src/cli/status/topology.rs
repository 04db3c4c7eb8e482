//! Who follows whom, as a tree. A pair or a circle ends with the link back to its first server.

use super::model::{Channel, Server};

pub struct Branch<'a> {
    /// The lines and the arrow before the name.
    pub stem: String,
    pub name: &'a str,
    pub end: End<'a>,
    /// The link from the branch above.
    pub channel: Option<&'a Channel>,
}

pub enum End<'a> {
    Server(&'a Server),
    /// A source that is not among the URLs.
    Outside,
    /// The server that this tree began with.
    Start,
}

fn is_source(server: &Server, channel: &Channel) -> bool {
    let id = Some(channel.source_server_id);
    let is_known = server.facts.as_ref().is_some_and(|facts| {
        facts.server_uuid == channel.source_uuid || facts.nodes.iter().any(|node| node.server_id == id)
    });
    is_known || server.address == channel.source
}

struct Forest<'a> {
    servers: &'a [Server],
    sources: Vec<Option<usize>>,
    is_drawn: Vec<bool>,
    branches: Vec<Branch<'a>>,
}

pub fn branches(servers: &[Server]) -> Vec<Branch<'_>> {
    let source_of =
        |server: &Server| server.channel().and_then(|it| servers.iter().position(|other| is_source(other, it)));
    let sources = servers.iter().map(source_of).collect();
    let mut forest = Forest { servers, sources, is_drawn: vec![false; servers.len()], branches: Vec::new() };
    for at in 0..servers.len() {
        if !forest.is_drawn[at] {
            forest.draw_tree(forest.root_of(at));
        }
    }
    forest.branches
}

impl<'a> Forest<'a> {
    /// The first server on the way up that has no source here, or that the way comes back to.
    fn root_of(&self, mut at: usize) -> usize {
        let mut is_passed = vec![false; self.servers.len()];
        while let Some(source) = self.sources[at].filter(|_| !is_passed[at]) {
            is_passed[at] = true;
            at = source;
        }
        at
    }

    fn draw_tree(&mut self, root: usize) {
        let server = &self.servers[root];
        match server.channel().filter(|_| self.sources[root].is_none()) {
            Some(Channel { source, .. }) => {
                self.branches.push(Branch { stem: String::new(), name: source, end: End::Outside, channel: None });
                let follows = |&at: &usize| self.servers[at].channel().is_some_and(|it| it.source == *source);
                self.draw_replicas((0..self.servers.len()).filter(follows).collect(), "");
            }
            None => self.draw(root, String::new(), "", None),
        }
    }

    fn draw(&mut self, at: usize, stem: String, indent: &str, channel: Option<&'a Channel>) {
        let (server, is_start) = (&self.servers[at], std::mem::replace(&mut self.is_drawn[at], true));
        let end = if is_start { End::Start } else { End::Server(server) };
        self.branches.push(Branch { stem, name: &server.address, end, channel });
        if !is_start {
            self.draw_replicas((0..self.servers.len()).filter(|&it| self.sources[it] == Some(at)).collect(), indent);
        }
    }

    fn draw_replicas(&mut self, replicas: Vec<usize>, indent: &str) {
        for &replica in &replicas {
            let (arrow, below) =
                if Some(&replica) == replicas.last() { ("└─▶ ", "    ") } else { ("├─▶ ", "│   ") };
            self.draw(replica, [indent, arrow].concat(), &[indent, below].concat(), self.servers[replica].channel());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::model::Facts;
    use super::*;

    /// Each server is a letter, followed by its source's.
    fn drawn(servers: &str) -> Vec<String> {
        let server = |spelling: &str| {
            let (name, source) = spelling.split_at(1);
            let channel = (!source.is_empty()).then(|| Channel { source: source.into(), ..Channel::default() });
            let facts = Facts { server_uuid: name.into(), channel, ..Facts::default() };
            Server { address: name.into(), facts: Some(facts), ..Server::default() }
        };
        let servers: Vec<_> = servers.split(' ').map(server).collect();
        branches(&servers).iter().map(|branch| [&branch.stem, branch.name].concat()).collect()
    }

    #[test]
    fn every_server_and_every_link_is_drawn_once() {
        assert_eq!(drawn("cb a ba da"), ["a", "├─▶ b", "│   └─▶ c", "└─▶ d"]);
        assert_eq!(drawn("da ab ba"), ["a", "├─▶ d", "└─▶ b", "    └─▶ a"]);
        assert_eq!(drawn("ax bx c"), ["x", "├─▶ a", "└─▶ b", "c"]);
        assert_eq!(drawn("aa"), ["a", "└─▶ a"]);
    }
}
