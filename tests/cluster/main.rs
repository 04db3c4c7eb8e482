//! Clusters of real processes: sessions on a follower, failures of every role, and setting one up.

#[path = "../common/mod.rs"]
mod common;
mod failures;
mod sessions;
mod setup;
#[path = "../support/mod.rs"]
mod support;
mod verify;

use common::{PASSWORD, Server};
use support::nodes::Nodes;

const PAIR: &[&str] = &["data", "data", "arbiter"];

/// Node 1 leads it.
fn steady_pair() -> Nodes {
    Nodes::start(1, PAIR, &[Nodes::STEADY])
}

fn follow(replica: &Server, hosts: &str) {
    let login = format!("SOURCE_USER='root', SOURCE_PASSWORD='{PASSWORD}'");
    replica.run(&format!("CHANGE REPLICATION SOURCE TO SOURCE_HOST='{hosts}', {login}; START REPLICA"));
}
