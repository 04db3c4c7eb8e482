//! `epochline verify` against real servers.

mod common;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use common::{Server, epochline, error_code, wait_until};
use mysql::prelude::Queryable;
use rand::prelude::*;
use serde_json::{Value, json};

const TABLE: &str =
    "CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY, n INT UNSIGNED NOT NULL, note VARCHAR(20))";
const DRIFT: &str = "SET sql_log_bin = 0; UPDATE d.t SET note = 'drift' WHERE id = 1001; DELETE FROM d.t WHERE id = 1002; \
                     INSERT INTO d.t VALUES (9000, 1, NULL)";

fn fill(server: &Server) {
    let rows: Vec<_> = (0..2000).map(|id| format!("({id}, 1, 'row {id}')")).collect();
    server.run(&format!("{TABLE}; INSERT INTO d.t VALUES {}", rows.join(",")));
}

/// Each follows the one before. The first has one partition, and the others as many as there are cores.
fn chain<const N: usize>(is_circle: bool, flags: &[&str]) -> [Server; N] {
    let cpu = format!("--cpus={}", epochline::runtime::Cores::available_cpus()[0]);
    let start = |at: usize| Server::start(at as u32 + 1, &[flags, &[cpu.as_str()][..usize::from(at == 0)]].concat());
    let servers: [Server; N] = std::array::from_fn(start);
    (usize::from(!is_circle)..N).for_each(|at| servers[at].follow(&servers[(at + N - 1) % N]));
    fill(&servers[0]);
    settle(&servers);
    servers
}

fn settle(servers: &[Server]) {
    servers.windows(2).for_each(|pair| pair[1].catch_up(&pair[0]));
}

fn run(urls: [&str; 2], flags: &[&str]) -> (i32, String) {
    let output = epochline().arg("verify").args(urls).arg("--timeout=120").args(flags).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
}

#[track_caller]
fn verify(first: &Server, second: &Server, flags: &[&str], expected_code: i32) -> Value {
    let (code, text) = run([&first.url(), &second.url()], &[&["--json"], flags].concat());
    assert_eq!(code, expected_code, "{text}");
    serde_json::from_str(&text).unwrap()
}

fn contents(server: &Server) -> Vec<(i32, u32, Option<String>)> {
    server.rows("SELECT * FROM d.t ORDER BY id")
}

#[track_caller]
fn assert_finds_drift(report: &Value, repaired: u64) {
    let rows = json!([
        {"kind": "changed", "key": {"id": "1001"}, "columns": ["note"]},
        {"kind": "missing", "key": {"id": "1002"}, "columns": []},
        {"kind": "extra", "key": {"id": "9000"}, "columns": []},
    ]);
    let table = json!({"database": "d", "table": "t", "schema": [], "changed": 1, "missing": 1, "extra": 1,
                       "repaired": repaired, "rows": rows});
    assert_eq!(report["tables"], json!([table]), "{report:#}");
}

/// Runs `check` while each writer updates, deletes and inserts the keys below 1000, a few of them very often.
fn under_load(writers: &[&Server], check: impl FnOnce()) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let stops = &AtomicBool::new(false);
    std::thread::scope(|scope| {
        let _stop = Stop(stops);
        for server in writers {
            let (mut connection, mut rng) = (server.connect(), StdRng::seed_from_u64(server.server_id.into()));
            scope.spawn(move || {
                while !stops.load(Relaxed) {
                    let keys = if rng.random() { 3 } else { 1000 };
                    let (id, n) = (rng.random_range(0..keys), rng.random::<u16>());
                    let sql = match rng.random_range(0..4) {
                        0 => format!("DELETE FROM d.t WHERE id = {id}"),
                        1 => format!("REPLACE INTO d.t VALUES ({id}, {n}, 'again')"),
                        _ => format!("UPDATE d.t SET n = {n} WHERE id = {id}"),
                    };
                    connection.query_drop(sql).unwrap();
                }
            });
        }
        check();
    });
}

#[test]
fn a_replica_under_load_is_equal_until_it_drifts_and_is_then_repaired() {
    let [source, replica] = chain(false, &[]);
    under_load(&[&source], || {
        for [first, second] in [[&source, &replica], [&replica, &source]].repeat(3) {
            assert_eq!(verify(first, second, &[], 0)["busy_rows"], 0);
        }
        replica.run(DRIFT);
        replica.run("SET GLOBAL super_read_only = ON");
        assert_finds_drift(&verify(&source, &replica, &[], 1), 0);
        let (code, text) = run([&source.url(), &replica.url()], &["--max-keys=1"]);
        let named = "d.t: on the second, 1 changed, 1 missing, 1 extra\n  changed  id=1001  (in note)\n  and 2 more";
        assert!(code == 1 && text.starts_with(named), "{text}");
        assert_finds_drift(&verify(&source, &replica, &["--repair"], 0), 3);
        assert_eq!(verify(&source, &replica, &["--repair"], 0)["tables"], json!([]));
    });
    replica.catch_up(&source);
    assert_eq!(contents(&source), contents(&replica));
    assert_eq!(source.one::<String>("SELECT note FROM d.t WHERE id = 1001"), "row 1001");
}

#[test]
fn a_pair_that_both_write_is_repaired_in_either_direction() {
    let [east, west] = chain(true, &[]);
    under_load(&[&east, &west], || {
        for [first, second] in [[&east, &west], [&west, &east]] {
            (0..2).for_each(|_| drop(verify(first, second, &[], 0)));
            // An unlogged change is drift even right after a logged one.
            second.run(&format!("UPDATE d.t SET n = n + 1 WHERE id IN (1001, 1002); {DRIFT}"));
            assert_finds_drift(&verify(first, second, &[], 1), 0);
            assert_finds_drift(&verify(first, second, &["--repair"], 0), 3);
        }
    });
    assert_eq!(verify(&east, &west, &[], 0)["busy_rows"], 0);
    assert_eq!(contents(&east), contents(&west));
    assert_eq!(east.one::<(u32, String)>("SELECT n, note FROM d.t WHERE id = 1001"), (3, "row 1001".into()));
}

#[test]
fn a_source_can_be_made_to_match_its_replica() {
    let [source, replica, last] = chain(false, &[]);
    source.run(DRIFT);
    source.run("SET GLOBAL super_read_only = ON");
    assert!(verify(&replica, &source, &["--repair"], 2)["error"].as_str().unwrap().contains("read-only"));
    source.run("SET GLOBAL read_only = OFF");
    assert_finds_drift(&verify(&replica, &source, &["--repair"], 0), 3);
    verify(&source, &last, &[], 0);
    assert_eq!(contents(&source), contents(&last));
}

#[test]
fn a_repair_spares_logged_writes_made_since_the_comparison() {
    for is_pair in [false, true] {
        let [first, second] = chain(is_pair, &[]);
        second.run("SET sql_log_bin = 0; UPDATE d.t SET note = 'drift' WHERE id <= 5");
        // The repair takes its rows in order, and waits here.
        let mut holder = first.connect();
        holder.query_drop("BEGIN; SELECT * FROM d.t WHERE id = 1 FOR UPDATE").unwrap();
        std::thread::scope(|scope| {
            let urls = [first.url(), second.url()];
            let repair = scope.spawn(move || run([&urls[0], &urls[1]], &["--repair"]));
            let mut prober = first.connect();
            let probe = "SELECT * FROM d.t WHERE id = 0 FOR UPDATE NOWAIT";
            wait_until("the repair has begun", || prober.query_drop(probe).is_err());
            second.run("UPDATE d.t SET note = 'later' WHERE id = 2; DELETE FROM d.t WHERE id = 3");
            first.run("UPDATE d.t SET note = 'later too' WHERE id = 4");
            holder.query_drop("COMMIT").unwrap();
            let (code, text) = repair.join().unwrap();
            assert_eq!(code, i32::from(!is_pair), "{text}");
        });
        let notes: Vec<String> = second.rows("SELECT note FROM d.t WHERE id <= 5 ORDER BY id");
        assert_eq!(notes, ["row 0", "row 1", "later", "later too", "row 5"]);
    }
}

#[test]
fn repairs_pass_every_conflict_function() {
    let [east, west] = chain(true, &["--ndb-log-transaction-id"]);
    for (server, role) in [(&east, "PRIMARY"), (&west, "SECONDARY")] {
        server.run(&format!("STOP REPLICA; SET GLOBAL ndb_applier_conflict_role = '{role}'; START REPLICA"));
    }
    for function in ["NDB$OLD(n)", "NDB$MAX(n)", "NDB$EPOCH2_TRANS()"] {
        east.run(&format!("REPLACE INTO mysql.ndb_replication VALUES ('d', 't', 0, 7, '{function}')"));
        west.catch_up(&east);
        for [first, second] in [[&east, &west], [&west, &east]] {
            second.run(DRIFT);
            assert_finds_drift(&verify(first, second, &["--repair"], 0), 3);
        }
    }
    assert_eq!([&east, &west].map(|server| server.one::<u64>("SELECT COUNT(*) FROM epochline.conflicts")), [0, 0]);
    under_load(&[&east, &west], || (0..3).for_each(|_| drop(verify(&east, &west, &[], 0))));
}

#[test]
fn clusters_that_are_not_neighbours_are_compared_too() {
    let circle @ [a, b, c, d] = &chain(true, &[]);
    // The last epochs of an idle circle are not acknowledged all the way round.
    b.run("UPDATE d.t SET n = 7 WHERE id = 1500");
    settle(&circle[1..]);
    a.catch_up(d);
    verify(a, c, &[], 0);
    under_load(&[a, b, c], || {
        verify(b, c, &[], 0);
        c.run(DRIFT);
        assert_finds_drift(&verify(a, c, &["--repair"], 0), 3);
    });
    verify(b, d, &[], 0);
}

#[test]
fn two_replicas_of_one_source_are_compared_but_not_repaired() {
    let [source, one, other] = [1, 2, 3].map(|id| Server::start(id, &[]));
    [&one, &other].iter().for_each(|replica| replica.follow(&source));
    fill(&source);
    [&one, &other].iter().for_each(|replica| replica.catch_up(&source));
    under_load(&[&source], || {
        verify(&one, &other, &[], 0);
        other.run(DRIFT);
        let report = verify(&one, &other, &["--repair"], 1);
        assert_finds_drift(&report, 0);
        assert!(report["notes"][0].as_str().unwrap().starts_with("Nothing was repaired"));
    });
}

#[test]
fn keyless_tables_and_swapped_unique_values_are_repaired() {
    let [source, replica] = chain(false, &[]);
    let tables = "CREATE TABLE d.k (a INT, b BLOB); INSERT INTO d.k VALUES (1, 'x'), (1, 'x'), (2, NULL), (3, 'y'); \
                  CREATE TABLE d.u (id INT PRIMARY KEY, v INT UNIQUE); INSERT INTO d.u VALUES (1, 1), (2, 2), (3, 3)";
    source.run(tables);
    replica.catch_up(&source);
    replica.run(
        "SET sql_log_bin = 0; DELETE FROM d.k WHERE a = 1 LIMIT 1; UPDATE d.k SET b = 'z' WHERE a = 3; \
         INSERT INTO d.k VALUES (4, NULL); DELETE FROM d.u; INSERT INTO d.u VALUES (1, 2), (2, 1), (4, 3)",
    );
    let report = verify(&source, &replica, &["--repair"], 0);
    assert_eq!(
        report["tables"][0]["rows"][0],
        json!({"kind": "missing", "key": {"a": "1", "b": "0x78"}, "columns": []})
    );
    assert_eq!([0, 1].map(|at| report["tables"][at]["repaired"].as_u64()), [Some(3), Some(4)]);
    source.run("DELETE FROM d.k WHERE a = 1");
    verify(&source, &replica, &[], 0);

    // Strangers have other hidden keys for the same rows.
    let stranger = Server::start(3, &[]);
    fill(&stranger);
    stranger.run(tables);
    let report = verify(&source, &stranger, &[], 1);
    assert_eq!(["changed", "missing", "extra"].map(|kind| report["tables"][0][kind].as_u64().unwrap()), [0, 0, 2]);
    stranger.run("DELETE FROM d.k WHERE a = 1");
    verify(&source, &stranger, &[], 0);
}

#[test]
fn schemas_are_compared_and_filtered_tables_are_not() {
    let [source, replica] = chain(false, &["--binlog-ignore-db=local", "--replicate-ignore-table=d.ignored"]);
    source.run(
        "CREATE DATABASE local; CREATE TABLE local.t (a INT); CREATE TABLE d.ignored (a INT); \
         CREATE TABLE d.`gone\x1b` (a INT); CREATE TABLE d.wider (a INT)",
    );
    let skipped = json!([{"database": "d", "table": "ignored", "why": "the second filters it out"},
                         {"database": "local", "table": "t", "why": "the first does not log it"}]);
    assert_eq!(verify(&source, &replica, &[], 0)["skipped"], skipped);
    replica.run(
        "SET sql_log_bin = 0; DROP TABLE d.`gone\x1b`; ALTER TABLE d.wider ADD b INT; CREATE INDEX n ON d.t (n); \
         CREATE DATABASE more; DELETE FROM d.t WHERE id = 5",
    );
    let (code, text) = run([&source.url(), &replica.url()], &["--repair"]);
    let expected = "more: only the second has it\nd.gone\\u{1b}: only the first has it\n\
                    d.t: only the second has: KEY `n` (`n`)\nd.t: on the second, 0 changed, 1 missing, 0 extra; 1 repaired\n  \
                    missing  id=5\nd.wider: only the second has: `b` int DEFAULT NULL\nd.wider: so its rows were not compared\n";
    assert!(code == 1 && text.starts_with(expected), "{text}");
    assert_eq!(run([&format!("{}/local", source.url()), &replica.url()], &[]).0, 2, "nothing was compared");
    assert_eq!(run([&format!("{}/nowhere", source.url()), &replica.url()], &[]).0, 2);
}

#[test]
fn lag_and_failures_are_never_reported_as_drift() {
    let [source, mut replica] = chain(false, &[]);
    let error = |report: Value| report["error"].as_str().unwrap().to_owned();
    assert!(error(verify(&source, &source, &[], 2)).contains("the same cluster"));
    replica.run("STOP REPLICA");
    verify(&source, &replica, &[], 0);
    source.run("DELETE FROM d.t WHERE id < 10");
    assert!(error(verify(&replica, &source, &["--repair"], 2)).contains("replication has stopped"));
    replica.flags.push("--skip-replica-start".into());
    replica.restart();
    assert!(error(verify(&source, &replica, &[], 2)).contains("replication has stopped"));
    // It has never connected, so nothing says whom it follows.
    let newcomer = Server::start(3, &[]);
    newcomer.point_at(&source, &source.position());
    assert!(verify(&source, &newcomer, &[], 2)["may_be_lag"].is_string());
    replica.kill();
    assert!(error(verify(&source, &replica, &[], 2)).contains("Can't connect"));
}

#[test]
fn it_needs_privileges_and_refuses_bad_requests() {
    let [source, replica] = chain(false, &[]);
    replica.run(DRIFT);
    source.run("CREATE USER reader IDENTIFIED BY 'secret'; GRANT SELECT ON *.* TO reader");
    let urls = [format!("mysql://reader:secret@127.0.0.1:{}", source.port), replica.url()];
    let code = |flags| run([&urls[0], &urls[1]], flags).0;
    assert_eq!(code(&[]), 2);
    source.run("GRANT BACKUP_ADMIN ON *.* TO reader");
    assert_eq!([code(&[]), code(&["--repair"]), code(&[])], [1, 2, 1]);

    let mut connection = source.connect();
    let mut ask = |request: &[u8]| {
        let text = base64::Engine::encode(&base64::engine::general_purpose::STANDARD, request);
        connection.query_drop(format!("COMPARE '{text}'"))
    };
    let settle = br#"{"Settle":{"follows":null,"flux":"All"}}"#;
    assert_eq!([error_code(ask(b"")), error_code(ask(settle))], [1210, 1210]);
    ask(br#"{"Pin":{"is_kept":true}}"#).and_then(|()| ask(settle)).unwrap();
    let table = r#""table":{"database":"d","table":"t"}"#;
    for request in [
        format!(r#"{{"Digest":{{{table},"grid":{{"seed":1,"bits":60}}}}}}"#),
        format!("{{\"Repair\":{{{table},\"adopts\":true}}}}\n\x01{}\x01x", "\0".repeat(12)),
    ] {
        assert_eq!(error_code(ask(request.as_bytes())), 1210);
    }
}
