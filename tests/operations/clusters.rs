//! The commands between clusters of several nodes.

use super::support::nodes::Nodes;
use super::*;

fn cluster(first_server_id: u32) -> Nodes {
    Nodes::start(first_server_id, &["data", "data", "arbiter"], &[Nodes::STEADY, "--time-between-epochs=5"])
}

/// Of the data nodes, a follower first.
fn urls(nodes: &Nodes) -> String {
    let leader = nodes.await_whole();
    [1 - leader, leader].map(|at| url(&nodes.servers[at])).join(",")
}

fn histories(nodes: &Nodes) -> [String; 2] {
    [0, 1].map(|at| nodes.servers[at].one("SELECT @@epochline_history"))
}

#[test]
fn clusters_join_switch_over_and_rejoin_through_followers_and_changes_of_leader() {
    let (mut east, mut west, folder) = (cluster(10), cluster(20), tempfile::tempdir().unwrap());
    east.servers[0].run(&format!("{TABLE}; INSERT INTO d.t (n) VALUES (1), (0); DELETE FROM d.t WHERE n = 0"));
    let write = |nodes: &Nodes, n| nodes.servers[0].run(&format!("INSERT INTO d.t (n) VALUES ({n})"));
    let await_values = |nodes: &Nodes, values: &[i64]| {
        let has_them = |at: usize| nodes.servers[at].rows::<i64>("SELECT n FROM d.t ORDER BY n") == values;
        wait_until("both nodes have the rows", || has_them(0) && has_them(1));
    };
    fails(command(&["join", &url(&server(11)), "--source", &url(&east.servers[0])]), "server id 11");

    let before = histories(&west);
    succeeds(command(&["join", &urls(&west), "--source", &urls(&east)]));
    let after = histories(&west);
    assert!(after[0] == after[1] && after != before);
    west.hand_over();
    east.hand_over();
    let (east_urls, west_urls) = (urls(&east), urls(&west));
    assert!(west.servers[..2].iter().all(is_read_only));
    write(&east, 2);
    await_values(&west, &[1, 2]);

    succeeds(command(&["switchover", "--from", &east_urls, "--to", &west_urls, "--timeout=100"]));
    assert!(east.servers[..2].iter().all(is_read_only));
    write(&west, 3);
    await_values(&east, &[1, 2, 3]);

    east.servers[0].run("STOP REPLICA IO_THREAD");
    write(&west, 4);
    west.servers.iter_mut().for_each(Server::kill);
    assert!(succeeds(command(&["promote", &east_urls]))["last_epoch"].is_u64());
    write(&east, 5);
    west.restart_all();
    let mut rejoin = command(&["join", &urls(&west), "--source", &east_urls, "--replace", "--both-ways"]);
    rejoin.current_dir(folder.path());
    assert_eq!(succeeds(rejoin)["saved"]["transactions"], 1);
    write(&west, 6);
    [&east, &west].into_iter().for_each(|nodes| await_values(nodes, &[1, 2, 3, 5, 6]));
}
