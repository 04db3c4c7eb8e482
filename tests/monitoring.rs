//! What an operator sees: `epochline status`, the metrics and probes, the log, and shell completions.

mod common;
mod support;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Output, Stdio};

use common::{PATIENCE, Process, Server, epochline, wait_until};
use rustix::process::Signal;
use serde_json::Value;
use support::nodes::Nodes;

const METRICS: &str = "--metrics-address=127.0.0.1:0";
/// Ends a line, a label and a string, clears the screen twice over, and reverses what follows.
const NAME: &str = "t\n\"} 1\u{1b}[2J\u{9b}2J\u{202e}x";

fn status(flags: &[&str], servers: &[&Server]) -> Output {
    let urls = servers.iter().map(|server| server.url());
    epochline().args(["status", "--timeout=60"]).args(flags).args(urls).output().unwrap()
}

fn text(servers: &[&Server]) -> String {
    String::from_utf8(status(&[], servers).stdout).unwrap()
}

fn look(server: &Server) -> Value {
    serde_json::from_slice::<Value>(&status(&["--json"], &[server]).stdout).unwrap()["servers"][0].take()
}

/// The first look that satisfies `holds`.
#[track_caller]
fn look_until(what: &str, server: &Server, holds: impl Fn(&Value) -> bool) -> Value {
    let mut last = Value::Null;
    wait_until(what, || {
        last = look(server);
        holds(&last)
    });
    last
}

fn exchange(log: &str, request: &[u8]) -> String {
    let address = log.rsplit_once("/readyz address=").unwrap().1.lines().next().unwrap();
    let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(request).unwrap();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

fn get(log: &str, path: &str) -> (u16, String) {
    let answer = exchange(log, format!("GET {path} HTTP/1.1\r\nHost: test\r\n\r\n").as_bytes());
    (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.into())
}

#[track_caller]
fn metric(server: &Server, series: &str) -> f64 {
    let (page, start) = (get(&server.log(), "/metrics").1, format!("epochline_{series} "));
    let value = page.lines().find_map(|line| line.strip_prefix(&start));
    value.unwrap_or_else(|| panic!("no {series} in {page}")).parse().unwrap()
}

#[track_caller]
fn assert_inert(output: &str) {
    assert!(!output.contains(['\u{1b}', '\u{9b}', '\u{202e}']) && !output.contains("\n\"} 1"), "{output:?}");
}

fn source_and_replica(replica_flags: &[&str]) -> (Server, Server) {
    let (source, replica) = (Server::start(1, &[METRICS]), Server::start(2, replica_flags));
    replica.follow(&source);
    source.run("CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY); INSERT INTO d.t VALUES (1), (2), (3)");
    replica.catch_up(&source);
    (source, replica)
}

#[test]
fn status_and_metrics_agree_about_a_sound_channel() {
    let (source, replica) = source_and_replica(&[METRICS, "--read-only"]);
    let of_replica = look_until("it is sound", &replica, |it| it["problems"] == Value::Array(Vec::new()));
    let (of_source, channel) = (look(&source), &of_replica["channel"]);
    assert_eq!(channel["applied_epoch"], of_source["logged_epoch"]);
    assert_eq!([&channel["rows_applied"], &of_source["rows_logged"]], [3, 3]);
    assert_eq!([metric(&replica, "replica_rows_total"), metric(&source, "binlog_rows_total")], [3.0, 3.0]);
    assert_eq!(metric(&replica, r#"table_rows{database="d",table="t"}"#), 3.0);
    assert_eq!(metric(&source, r#"statements_total{kind="insert"}"#), 1.0);

    let topology =
        format!("127.0.0.1:{}  (id 1, writable)\n└─▶ 127.0.0.1:{}  (id 2, read-only)", source.port, replica.port);
    assert!(text(&[&replica, &source]).starts_with(&topology));
    wait_until("--check passes", || status(&["--check"], &[&source, &replica]).status.success());
    replica.run("STOP REPLICA SQL_THREAD");
    assert_eq!([&[][..], &["--check"]].map(|flags| status(flags, &[&replica]).status.code()), [Some(0), Some(1)]);
    assert_eq!(metric(&replica, r#"replica_running{thread="applier"}"#), 0.0);
}

#[test]
fn lag_grows_on_a_silent_link_and_on_a_closed_one() {
    let (mut source, mut replica) = source_and_replica(&[METRICS]);
    let lag_ms = |look: &Value| look["channel"]["lag_ms"].as_u64().unwrap();
    source.signal(Signal::STOP);
    let silent = look_until("the link is silent", &replica, |look| {
        assert!(lag_ms(look) > 0);
        look["channel"]["receiver"] == "silent"
    });
    assert!(lag_ms(&silent) >= 2000 && metric(&replica, "replica_lag_seconds") >= 2.0);
    assert_eq!(silent["problems"][0]["what"], "the link is silent");
    assert_eq!(metric(&replica, "replica_link_up"), 0.0);
    assert_eq!(replica.replica_status("Seconds_Behind_Source"), "");
    let unanswered = epochline().args(["status", "--timeout=0.1", &source.url()]).output().unwrap();
    assert!(!unanswered.status.success() && String::from_utf8_lossy(&unanswered.stdout).contains("no answer within"));

    source.signal(Signal::CONT);
    look_until("an idle source makes it fresh again", &replica, |look| lag_ms(look) < 1000);
    source.kill();
    look_until("it has grown", &replica, |look| look["channel"]["receiver"] == "connecting" && lag_ms(look) > 1000);
    replica.restart();
    assert_eq!(look(&replica)["channel"]["lag_ms"], Value::Null);
    assert_eq!(metric(&replica, "replica_lag_seconds"), f64::INFINITY);
}

#[test]
fn a_stopped_applier_is_explained_and_names_stay_inert() {
    let (source, replica) = source_and_replica(&[]);
    let logs_json = Server::start(3, &["--log-format=json"]);
    logs_json.follow(&source);
    source.run(&format!("CREATE DATABASE e; CREATE TABLE e.`{NAME}` (id INT PRIMARY KEY)"));
    for replica in [&replica, &logs_json] {
        replica.catch_up(&source);
        replica.run("DROP DATABASE e");
    }
    source.run(&format!("INSERT INTO e.`{NAME}` VALUES (1)"));
    let problem = look_until("it stops", &replica, |it| it["channel"]["applier_running"] == false)["problems"].take();
    let problem = problem.as_array().unwrap().last().unwrap();
    assert!(problem["cause"].as_str().unwrap().contains(NAME), "{problem}");
    assert!(problem["next_step"].as_str().unwrap().contains("SHOW CREATE TABLE"));
    assert!(text(&[&replica]).contains(r#"t\n"} 1\u{1b}[2J"#));
    wait_until("it is logged", || logs_json.log().contains("the applier stops"));

    let json = String::from_utf8(status(&["--json"], &[&replica]).stdout).unwrap();
    let page = get(&source.log(), "/metrics").1;
    assert!(page.contains(r#"table="t\\n\"} 1\\u{1b}[2J"#), "{page}");
    [text(&[&replica]), json, page, replica.log(), logs_json.log()].iter().for_each(|output| assert_inert(output));
    let events: Vec<Value> = logs_json.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(events.iter().any(|event| event["level"] == "ERROR" && event["message"] == "the applier stops"));
}

#[test]
fn a_follower_shows_its_cluster_and_is_not_ready_without_a_majority() {
    let mut nodes = Nodes::start(1, &["data", "data", "arbiter"], &[METRICS, Nodes::STEADY]);
    let leader = nodes.await_whole();
    let follower = &nodes.servers[1 - leader];
    assert_eq!(look(follower)["nodes"][leader]["state"], "leader");
    assert_eq!(metric(follower, r#"cluster_node_info{node="3",role="arbiter",state="connected"}"#), 1.0);
    let gci = metric(follower, "open_gci");
    wait_until("its epochs are seen to close", || metric(follower, "open_gci") > gci);
    wait_until("the arbiter says so", || {
        get(&nodes.servers[2].log(), "/readyz") == (503, "not ready: arbiter\n".into())
    });

    nodes.servers[2].kill();
    let is_missed = |look: &Value| look["problems"][0]["what"] == "a node is down";
    look_until("the arbiter is missed", &nodes.servers[1 - leader], is_missed);
    nodes.servers[leader].kill();
    let log = nodes.servers[1 - leader].log();
    wait_until("it is not ready", || get(&log, "/readyz") == (503, "not ready: waiting_for_cluster\n".into()));
    assert_eq!(get(&log, "/livez").0, 200);
}

#[test]
fn an_account_is_told_what_it_lacks() {
    let server = Server::start(1, &[]);
    server.run("CREATE USER watcher IDENTIFIED BY 'local-only'");
    let url = format!("mysql://watcher@127.0.0.1:{}", server.port);
    let ask = |password| {
        let output = epochline().args(["status", "--timeout=60", &url]).env("MYSQL_PWD", password).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    assert!(ask("wrong").contains("Check the user in the URL"));
    assert!(ask("local-only").contains("GRANT REPLICATION CLIENT"));
    server.run("GRANT REPLICATION CLIENT ON *.* TO watcher");
    assert!(ask("local-only").ends_with("No problems.\n"));
}

#[test]
fn watching_outlasts_a_restart_and_ends_with_its_reader() {
    let mut server = Server::start(1, &[]);
    let flags = ["status", "--watch", "--json", "--interval=0.05", "--timeout=60", &server.url()].map(String::from);
    let mut watcher = Process(epochline().args(flags).stdout(Stdio::piped()).spawn().unwrap());
    let mut looks = BufReader::new(watcher.0.stdout.take().unwrap()).lines();
    let mut comes_to =
        |healthy| looks.any(|it| serde_json::from_str::<Value>(&it.unwrap()).unwrap()["healthy"] == healthy);
    assert!(comes_to(true));
    server.kill();
    assert!(comes_to(false));
    server.restart();
    assert!(comes_to(true));
    drop(looks);
    assert!(watcher.wait().success());
}

#[test]
fn the_endpoint_is_alive_but_not_ready_until_the_data_is_read() {
    let mut server = Server::start(1, &[]);
    server.terminate();
    // A pipe in a file's place holds the start up until the file's text is written to it.
    let (identity, log_file) = (server.datadir().join("identity.json"), tempfile::NamedTempFile::new().unwrap());
    let contents = std::fs::read(&identity).unwrap();
    std::fs::remove_file(&identity).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, &identity, 0o600.into()).unwrap();
    let mut command = epochline();
    command.args(["serve", "--port=0", METRICS, "--datadir"]).arg(server.datadir());
    let _process = Process(command.stdout(Stdio::null()).stderr(log_file.reopen().unwrap()).spawn().unwrap());
    let log = || std::fs::read_to_string(log_file.path()).unwrap();
    wait_until("it listens", || log().contains("/readyz"));

    assert_eq!(get(&log(), "/livez").0, 200);
    assert_eq!(get(&log(), "/readyz"), (503, "not ready: recovering\n".into()));
    assert!(get(&log(), "/metrics").1.contains("\nepochline_ready 0\n"));
    let mut pipe = std::fs::File::options().write(true).open(&identity).unwrap();
    std::fs::remove_file(&identity).and_then(|()| std::fs::write(&identity, &contents)).unwrap();
    pipe.write_all(&contents).unwrap();
    drop(pipe);
    wait_until("it is ready", || get(&log(), "/readyz?verbose").0 == 200);
}

#[test]
fn bad_requests_are_refused_and_idle_ones_keep_no_probe_out() {
    let server = Server::start(1, &[METRICS]);
    let log = server.log();
    let address = log.split_once("address=").unwrap().1.lines().next().unwrap();
    let _idle: Vec<_> = (0..50).map(|_| TcpStream::connect(address).unwrap()).collect();
    let oversized = format!("GET /{}", "a".repeat((16 << 10) - 5));
    let cases = [("POST /metrics HTTP/1.1\r\n\r\n", "405"), ("\0\r\n\r\n", "400"), (&oversized, "431")];
    cases.iter().for_each(|(request, code)| assert_eq!(&exchange(&log, request.as_bytes())[9..12], *code));
    assert!(exchange(&log, b"HEAD /readyz HTTP/1.0\r\n\r\n").ends_with("\r\n\r\n"));
    assert_eq!([get(&log, "/").0, get(&log, "/readyz").0], [404, 200]);

    let mut second = Server::stopped(2, &[&format!("--metrics-address={address}"), "--log-format=json"]);
    let refusal: Value = serde_json::from_str(&second.try_restart().unwrap_err()).unwrap();
    assert!(refusal["error"].as_str().unwrap().contains("check --metrics-address") && !second.datadir().exists());
}

#[test]
fn every_metric_is_documented() {
    let (_source, replica) = source_and_replica(&[METRICS]);
    let (page, manual) = (get(&replica.log(), "/metrics").1, include_str!("../docs/monitoring.md"));
    for name in page.lines().filter_map(|line| line.strip_prefix("# TYPE epochline_")?.split(' ').next()) {
        assert!(manual.contains(&format!("`{name}`")), "{name}");
    }
}

#[test]
fn bash_completes_commands_and_the_options_of_the_server() {
    let script = String::from_utf8(epochline().args(["completions", "bash"]).output().unwrap().stdout).unwrap();
    let complete = |words: &str| {
        let call = r#"COMP_WORDS=(epochline $1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            _epochline epochline "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
        let output = Command::new("bash").args(["-c", &format!("{script}\n{call}"), "bash", words]).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    assert_eq!(["sta", "status --wa", "serve --metr"].map(complete), ["status\n", "--watch\n", "--metrics-address\n"]);
}
