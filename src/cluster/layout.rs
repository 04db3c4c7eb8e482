//! The nodes of a cluster, as `--cluster` lists them: `1=HOST:PORT/data,2=HOST:PORT/data,3=HOST:PORT/arbiter`.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

/// From 1 to `Layout::MAX_ID`.
pub type NodeId = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Rows, SQL, and a binlog unless it is switched off.
    Data,
    /// SQL and a binlog, but no rows.
    Binlog,
    /// Only votes.
    Arbiter,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Data => "data",
            Self::Binlog => "binlog",
            Self::Arbiter => "arbiter",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
    pub role: Role,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port, .. } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout(pub BTreeMap<NodeId, Address>);

impl Layout {
    /// A connection's id has its node's in the top byte.
    pub const MAX_ID: NodeId = 127;

    pub fn data_nodes(&self) -> impl Iterator<Item = NodeId> {
        self.0.iter().filter(|(_, node)| node.role == Role::Data).map(|(&id, _)| id)
    }

    /// The ids and roles, which all nodes must agree on. Addresses may change.
    pub fn shape(&self) -> String {
        self.0.iter().map(|(id, node)| format!("{id}/{}", node.role.name())).collect::<Vec<_>>().join(",")
    }
}

fn parse_node(text: &str) -> Option<(NodeId, Address)> {
    let (id, rest) = text.trim().split_once('=')?;
    let (address, role) = rest.rsplit_once('/')?;
    let (host, port) = address.rsplit_once(':')?;
    let role = [Role::Data, Role::Binlog, Role::Arbiter].into_iter().find(|it| it.name().eq_ignore_ascii_case(role))?;
    let host = match url::Host::parse(host).ok()? {
        url::Host::Ipv6(address) => address.to_string(),
        other => other.to_string(),
    };
    let id = id.parse().ok().filter(|id| (1..=Layout::MAX_ID).contains(id))?;
    Some((id, Address { host, port: port.parse().ok().filter(|&port| port != 0)?, role }))
}

impl FromStr for Layout {
    /// What was expected.
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut nodes = BTreeMap::<NodeId, Address>::new();
        for entry in text.split(',') {
            let (id, node) = parse_node(entry).ok_or_else(|| {
                format!("ID=HOST:PORT/ROLE in place of {entry:?}, with an id from 1 to 127 and data, binlog or arbiter")
            })?;
            if nodes.values().any(|other| (&other.host, other.port) == (&node.host, node.port)) {
                return Err(format!("{node} only once"));
            }
            if nodes.insert(id, node).is_some() {
                return Err(format!("node {id} only once"));
            }
        }
        Ok(Self(nodes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_read_or_its_mistake_named() {
        let layout: Layout = "2=db-2.example:7000/DATA, 1=[::1]:7001/data,3=10.0.0.3:7000/arbiter".parse().unwrap();
        assert_eq!(layout.shape(), "1/data,2/data,3/arbiter");
        assert_eq!((layout.0[&1].host.as_str(), layout.0[&1].to_string().as_str()), ("::1", "[::1]:7001"));
        let mistake = |text: &str| text.parse::<Layout>().unwrap_err();
        for bad in ["", "1=a:1", "0=a:1/data", "128=a:1/data", "1=a/data", "1=a:0/data", "1=:1/data", "1=a:1/sql"] {
            assert!(mistake(bad).starts_with("ID=HOST:PORT/ROLE"), "{bad}");
        }
        assert_eq!(mistake("1=a:1/data,1=b:1/data"), "node 1 only once");
        assert_eq!(mistake("1=a:1/data,2=a:1/data"), "a:1 only once");
    }
}
