//! Format 2 as it was first written. Every later release must pass these with the same files.

mod common;
mod support;

use std::path::{Path, PathBuf};

use common::{PASSWORD, Server, epochline};
use support::folder;
use support::nodes::Nodes;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-2").join(name)
}

fn check_contents(server: &Server) {
    let rows = server.rows::<String>("SELECT CONCAT_WS(' ', id, price, sold, size, tags, ts, note) FROM shop.stock");
    assert_eq!(rows, [r#"1 -1.50 2027-01-02 03:04:05.678 l {"a": [1]} 1 added"#]);
    assert_eq!(server.rows::<String>("SELECT line FROM shop.log"), ["twice", "twice"]);
    assert_eq!(server.one::<(String, u64)>("SHOW STATUS LIKE 'Epochline_tombstones'").1, 2);
    assert_eq!(server.one::<mysql::Row>("SHOW CONFLICT RULES FOR shop.stock").get(2), Some("NDB$MAX(ts)".to_owned()));
}

#[test]
fn a_data_folder_opens() {
    // Its binlog will one day have expired.
    let mut server = Server::stopped(2, &["--skip-replica-start", "--binlog-expire-logs-seconds=0"]);
    folder::replace(&server.datadir(), &folder::read(&fixture("data")));
    server.restart();
    check_contents(&server);
    assert!(server.rows::<String>("SHOW GRANTS FOR clerk").iter().any(|grant| grant.contains("SELECT ON `shop`.*")));
}

#[test]
fn a_backup_restores() {
    let (mut server, mut restore) = (Server::stopped(3, &[]), epochline());
    restore.arg("restore").arg(fixture("backup")).arg("--datadir").arg(server.datadir());
    assert!(restore.env("EPOCHLINE_ROOT_PASSWORD", PASSWORD).output().unwrap().status.success());
    server.restart();
    check_contents(&server);
}

/// Node 1 led, was killed with a commit that node 2 never got, and has not run since node 2 took over.
#[test]
fn the_folders_of_a_cluster_open() {
    let mut nodes = Nodes::stopped(1, &["data", "data", "arbiter"], &["--binlog-expire-logs-seconds=0"]);
    for (id, server) in (1..).zip(&nodes.servers) {
        folder::replace(&server.datadir(), &folder::read(&fixture(&format!("cluster/{id}"))));
    }
    nodes.restart_all();
    nodes.hand_over();
    for server in &nodes.servers[..2] {
        assert_eq!(server.rows::<String>("SELECT line FROM shop.log ORDER BY 1"), ["after", "before"]);
        assert_eq!(server.one::<u64>("SELECT @@group_concat_max_len"), 77);
        assert_eq!(server.rows::<String>("SHOW GRANTS FOR clerk").len(), 1);
        assert_eq!(server.replica_status("Source_User"), "repl");
    }
}
