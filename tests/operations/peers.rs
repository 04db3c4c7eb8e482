//! `join --both-ways`: pairs and circles.

use super::*;

fn values(server: &Server) -> Vec<i64> {
    server.rows("SELECT n FROM d.t WHERE n >= 0 ORDER BY n")
}

#[test]
fn a_circle_grows_while_all_its_clusters_write_and_no_insert_is_lost() {
    let mut sites = [primary(), server(2), server(3), server(4)];
    let writers = sites.iter().map(|site| site.options().into()).collect();
    let mut acknowledged = Load::during(writers, |load| {
        for (target, source) in [(1, 0), (2, 0), (3, 1)] {
            assert_eq!(succeeds(join(&sites[target], &sites[source], &["--both-ways"]))["read_only"], false);
            load.goes_on();
        }
        assert_eq!(succeeds(join(&sites[1], &sites[0], &["--both-ways"]))["copied"], Value::Null);
    });
    sites[3].restart();
    let order = [0, 2, 1, 3, 0, 2, 1, 3];
    order.windows(2).for_each(|pair| sites[pair[1]].catch_up(&sites[pair[0]]));
    acknowledged.sort_unstable();
    for (offset, site) in (1..).zip(&sites) {
        assert_eq!((values(site), rows(site)), (acknowledged.clone(), rows(&sites[0])));
        assert_eq!(site.one::<(u8, u8)>("SELECT @@auto_increment_increment, @@auto_increment_offset"), (4, offset));
        assert_eq!(site.one::<u64>("SELECT COUNT(*) FROM epochline.conflicts"), 0);
    }
}

#[test]
fn copied_rows_keep_their_stamps_and_deletes_their_tombstones() {
    let (east, west) = (primary(), server(2));
    succeeds(join(&west, &east, &["--both-ways"]));
    // West's writes are the earlier ones, and arrive only after the copy.
    east.run("STOP REPLICA");
    west.run("STOP REPLICA; UPDATE d.t SET n = 20 WHERE id < 3");
    east.run("UPDATE d.t SET n = 10 WHERE id = 1; DELETE FROM d.t WHERE id = 2");
    let copy = replica_of(&east, 3);
    copy.run("STOP REPLICA");
    copy.point_at(&west, &west.one("SELECT File, Position FROM mysql.ndb_binlog_index ORDER BY epoch DESC LIMIT 1"));
    copy.run("START REPLICA");
    copy.catch_up(&west);
    assert_eq!(rows(&copy), [(1, 10), (3, -3)]);
    assert_eq!(copy.one::<u64>("SELECT COUNT(*) FROM epochline.conflicts"), 2);
}

#[test]
fn a_pair_gets_conflict_roles_and_a_switchover_swaps_them_once() {
    let (mut east, mut west) = (primary(), server(2));
    east.run("INSERT INTO mysql.ndb_replication VALUES ('d', 't', 0, 7, 'NDB$EPOCH2()')");
    succeeds(join(&west, &east, &["--both-ways"]));
    let roles = |sites: [&Server; 2]| sites.map(|site| site.one::<String>("SELECT @@ndb_applier_conflict_role"));
    assert_eq!(roles([&east, &west]), ["PRIMARY", "SECONDARY"]);

    Load::during(vec![east.options().into(), west.options().into()], |load| {
        succeeds(switchover(&east, &west));
        assert_eq!(succeeds(switchover(&east, &west))["pause_ms"], Value::Null);
        load.goes_on();
    });
    east.restart();
    west.restart();
    assert_eq!(roles([&east, &west]), ["SECONDARY", "PRIMARY"]);
    assert!(is_read_only(&east) && !is_read_only(&west));
    east.catch_up(&west);
    assert_eq!(rows(&east), rows(&west));
}

#[test]
fn a_replica_becomes_a_peer_and_a_lost_half_is_replaced() {
    let mut east = primary();
    let west = replica_of(&east, 2);
    succeeds(join(&west, &east, &["--both-ways"]));
    west.run("STOP REPLICA");
    east.run("INSERT INTO d.t (n) VALUES (100)");
    east.restart();
    west.run("INSERT INTO d.t (n) VALUES (200)");

    let folder = tempfile::tempdir().unwrap();
    let mut replace = join(&east, &west, &["--replace", "--both-ways"]);
    replace.current_dir(folder.path());
    assert_eq!(succeeds(replace)["saved"]["transactions"], 1);
    east.run("INSERT INTO d.t (n) VALUES (300)");
    west.catch_up(&east);
    assert_eq!((values(&west), rows(&west)), (vec![200, 300], rows(&east)));
}
