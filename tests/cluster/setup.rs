//! Where a cluster's data comes from, and what keeps a node out.

use crate::common::{Server, epochline, error_code, run_all, wait_until};
use crate::support::folder;
use crate::support::nodes::Nodes;
use crate::{PAIR, steady_pair};

fn succeed(command: &mut std::process::Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

fn back_up_into(from: &Server, folder: &std::path::Path, to: &Server) {
    succeed(epochline().args(["backup", &from.url()]).arg(folder.join("b")));
    let mut restore = epochline();
    restore.env("EPOCHLINE_ROOT_PASSWORD", crate::common::PASSWORD).arg("restore").arg(folder.join("b"));
    succeed(restore.arg("--datadir").arg(to.datadir()));
}

#[test]
fn a_lone_server_grows_into_a_cluster_whose_backup_makes_another() {
    let (mut lone, mut nodes) = (Server::start(2, &[]), Nodes::stopped(1, PAIR, &[Nodes::STEADY]));
    lone.run("CREATE DATABASE d; CREATE TABLE d.t (v INT); INSERT INTO d.t VALUES (1); CREATE USER app");
    lone.kill();
    folder::replace(&nodes.servers[1].datadir(), &folder::read(&lone.datadir()));
    nodes.restart_all();
    nodes.servers[0].run("INSERT INTO d.t VALUES (2); GRANT SELECT ON d.* TO app");

    let (backup, mut three) = (tempfile::tempdir().unwrap(), Nodes::stopped(5, &["data"; 3], &[Nodes::STEADY]));
    assert_eq!(nodes.await_whole(), 1);
    back_up_into(&nodes.servers[0], backup.path(), &three.servers[2]);
    three.restart_all();
    three.hand_over();
    assert_eq!(three.servers[0].rows::<i32>("SELECT v FROM d.t ORDER BY v"), [1, 2]);
}

#[test]
fn the_data_of_a_node_that_may_not_start_the_cluster_is_salvaged() {
    let (mut nodes, backup, mut lone) = (steady_pair(), tempfile::tempdir().unwrap(), Server::stopped(7, &[]));
    nodes.servers[0].run("CREATE DATABASE d; CREATE TABLE d.t (v INT); INSERT INTO d.t VALUES (1)");
    nodes.servers.iter_mut().rev().for_each(Server::kill);
    let node = &mut nodes.servers[1];
    let flags = std::mem::replace(&mut node.flags, vec!["--salvage".into(), "--reset-root-password".into()]);
    node.restart();
    assert_eq!(error_code(run_all(&mut node.connect(), "INSERT INTO d.t VALUES (2)")), 1290);
    back_up_into(node, backup.path(), &lone);
    lone.restart();
    assert_eq!(lone.rows::<i32>("SELECT v FROM d.t"), [1]);
    node.flags = flags;
    nodes.restart_all();
    assert_eq!(nodes.servers[1].rows::<i32>("SELECT v FROM d.t"), [1]);
}

#[test]
fn a_node_that_does_not_fit_is_told_why() {
    let mut nodes = steady_pair();
    let node = &mut nodes.servers[1];
    let (flags, environment) = (node.flags.clone(), node.environment.clone());
    let mut refusal = |change: &dyn Fn(&mut Server)| {
        let before = node.log().len();
        (node.flags, node.environment, node.server_id) = (flags.clone(), environment.clone(), 2);
        change(node);
        node.try_restart().unwrap_err().split_off(before)
    };
    assert!(refusal(&|node| node.environment.clear()).contains("EPOCHLINE_CLUSTER_SECRET must hold"));
    assert!(refusal(&|node| node.flags.clear()).contains("the data folder of a cluster's node"));
    assert!(refusal(&|node| node.server_id = 1).contains("node 1 has server id 1 too"));
    assert!(refusal(&|node| node.flags.push("--no-of-replicas=1".into())).contains("more than one node group"));
    let renamed =
        |node: &mut Server| node.flags.iter_mut().for_each(|flag| *flag = flag.replace("/arbiter", "/binlog"));
    assert!(refusal(&renamed).contains("restore its backup into a new one"));
    let mut lone = Server::start(2, &[]);
    lone.kill();
    let foreign = |node: &mut Server| folder::replace(&node.datadir(), &folder::read(&lone.datadir()));
    assert!(refusal(&foreign).contains("holds data that is not this cluster's"));

    std::fs::remove_dir_all(node.datadir()).unwrap();
    node.environment = vec![("EPOCHLINE_CLUSTER_SECRET", "another-secret-of-good-length".into())];
    node.launch();
    wait_until("the secret is refused", || node.log().contains("differ in EPOCHLINE_CLUSTER_SECRET"));
    wait_until("it counts as gone", || nodes.states(0).unwrap()[1] == "unreachable");
}
