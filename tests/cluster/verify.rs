//! `epochline verify` between two clusters, each reached through a node that follows.

use super::common::{Server, epochline};
use super::{Nodes, PAIR, follow};

fn verify(first: &Server, second: &Server, flags: &[&str]) -> (i32, String) {
    let output =
        epochline().args(["verify", &first.url(), &second.url(), "--timeout=120"]).args(flags).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn two_clusters_are_compared_and_repaired_on_all_their_nodes() {
    let mut clusters = [1, 11].map(|first_id| Nodes::start(first_id, PAIR, &[Nodes::STEADY]));
    let followers = |clusters: &[Nodes; 2]| clusters.each_ref().map(|nodes| 1 - nodes.await_whole());
    let [east, west] = followers(&clusters);
    let (east, west) = (&clusters[0].servers[east], &clusters[1].servers[west]);
    follow(east, &format!("127.0.0.1:{}", west.port));
    follow(west, &clusters[0].hosts());
    east.run("CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY, n INT); INSERT INTO d.t VALUES (1, 1), (2, 2)");
    let (code, text) = verify(east, west, &[]);
    assert!(code == 0 && text.contains("2 rows in 1 table"), "{text}");

    for (first, second) in [(east, west), (west, east)] {
        second.run("SET sql_log_bin = 0; UPDATE d.t SET n = 9 WHERE id = 1; DELETE FROM d.t WHERE id = 2");
        second.run("SET sql_log_bin = 0; INSERT INTO d.t VALUES (3, 3)");
        let (code, text) = verify(first, second, &[]);
        assert!(code == 1 && text.contains("1 changed, 1 missing, 1 extra"), "{text}");
        let (code, text) = verify(first, second, &["--repair"]);
        assert!(code == 0 && text.contains("Equal after repairing 3 rows"), "{text}");
    }

    clusters.iter_mut().for_each(Nodes::hand_over);
    let [east, west] = followers(&clusters);
    let (east, west) = (&clusters[0].servers[east], &clusters[1].servers[west]);
    west.run("INSERT INTO d.t VALUES (4, 4)");
    let (code, text) = verify(east, west, &[]);
    assert!(code == 0 && text.contains("3 rows in 1 table"), "{text}");
    assert_eq!(east.rows::<(i32, i32)>("SELECT * FROM d.t ORDER BY id"), [(1, 1), (2, 2), (4, 4)]);
}
