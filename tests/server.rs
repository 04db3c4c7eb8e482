//! The server as a process: options, the data folder, logging in and shutting down.

mod common;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use common::{PASSWORD, Server, epochline, error_code, wait_until};
use mysql::Conn;
use mysql::prelude::Queryable;

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn mysqld_style_options_become_global_variables() {
    let line = "--log-bin=mysql-bin --ndb-log-bin=1 --server_id 100 --log-replica-updates=ON \
                --skip-ndb-log-apply-status --max-binlog-size=2M --time-between-epochs=5";
    let server = Server::start(1, &line.split_whitespace().collect::<Vec<_>>());
    let globals = "SELECT @@server_id, @@port, @@log_bin, @@ndb_log_apply_status, @@max_binlog_size";
    assert_eq!(server.one::<(u32, u16, u8, u8, u64)>(globals), (100, server.port, 1, 0, 2 << 20));
    assert!(server.position().0.starts_with("mysql-bin."));
    assert_eq!(error_code(server.connect().query_drop("SET GLOBAL port = 1")), 1238);
}

#[test]
fn a_refused_start_says_why_and_writes_nothing() {
    for (flag, password, reason) in [
        ("--sever-id=2", PASSWORD, "the nearest is --server-id"),
        ("--server-id=0", PASSWORD, "from 1 to 2147483647"),
        ("--server-id=1", "", "EPOCHLINE_ROOT_PASSWORD is empty"),
    ] {
        let mut server = Server::stopped(1, &[flag]);
        server.password_variable = Some(password.into());
        let log = server.try_restart().unwrap_err();
        assert!(log.contains(reason), "{log}");
        assert!(!server.datadir().exists());
    }
}

#[test]
fn help_lists_the_options() {
    for arguments in [["serve", "--help"], ["help", "serve"]] {
        let output = epochline().args(arguments).output().unwrap();
        assert!(output.status.success());
        assert!(String::from_utf8(output.stdout).unwrap().contains("--time-between-epochs=MS"));
    }
}

#[test]
fn a_second_server_on_the_folder_or_the_port_is_refused() {
    let first = Server::start(1, &[]);
    let mut same_folder = Server::stopped(2, &["--datadir", first.datadir().to_str().unwrap()]);
    assert!(same_folder.try_restart().unwrap_err().contains("another server is using this data folder"));
    let mut same_port = Server::stopped(2, &[&format!("--port={}", first.port)]);
    assert!(same_port.try_restart().unwrap_err().contains("cannot listen on"));
    assert!(!same_port.datadir().exists());
    assert_eq!(first.one::<u32>("SELECT @@server_id"), 1);
}

#[test]
fn a_foreign_damaged_or_newer_folder_is_left_alone() {
    for (file, content, reason) in [
        ("ibdata1", "", "choose an empty --datadir"),
        ("identity.json", "{\"form", "damaged"),
        ("identity.json", "{\"format\":2,\"crc32\":\"82bb5448\"}\n", "has format 2"),
    ] {
        let mut server = Server::stopped(1, &[]);
        fs::create_dir(server.datadir()).unwrap();
        fs::write(server.datadir().join(file), content).unwrap();
        assert!(server.try_restart().unwrap_err().contains(reason));
        assert_eq!(fs::read_dir(server.datadir()).unwrap().count(), 1);
        assert_eq!(fs::read_to_string(server.datadir().join(file)).unwrap(), content);
    }
}

#[test]
fn a_generated_password_is_only_in_a_private_option_file() {
    let mut server = Server::stopped(1, &[]);
    server.password_variable = None;
    server.restart();
    let [option_file, identity] = ["client.cnf", "identity.json"].map(|name| server.datadir().join(name));
    assert_eq!([mode(&server.datadir()), mode(&option_file), mode(&identity)], [0o700, 0o600, 0o600]);
    assert!(server.printed_command.ends_with(&format!("client.cnf' -h 127.0.0.1 -P {}", server.port)));

    let options = fs::read_to_string(option_file).unwrap();
    let password = options.lines().find_map(|line| line.strip_prefix("password=")).unwrap();
    Conn::new(server.options().pass(Some(password))).unwrap();
    for text in [server.log(), server.printed_command.clone(), fs::read_to_string(identity).unwrap()] {
        assert!(!text.contains(password));
    }
}

#[test]
fn only_root_with_its_password_logs_in_before_and_after_a_restart() {
    let mut server = Server::start(1, &[]);
    let uuid: String = server.one("SELECT @@server_uuid");
    // Without the right password in its environment, a restarted server needs the RSA exchange.
    for variable in [Some(PASSWORD), None, Some("wrong")] {
        server.password_variable = variable.map(String::from);
        server.restart();
        for (user, password) in [("root", "wrong"), ("root", ""), ("nobody", PASSWORD)] {
            assert_eq!(error_code(Conn::new(server.options().user(Some(user)).pass(Some(password)))), 1045);
        }
        assert_eq!(server.one::<String>("SELECT @@server_uuid"), uuid);
        assert_eq!(error_code(Conn::new(server.options().db_name(Some("missing")))), 1049);
    }
    assert!(server.log().contains("EPOCHLINE_ROOT_PASSWORD is ignored"));
}

#[test]
fn connections_past_the_limit_are_turned_away_until_one_leaves() {
    let server = Server::start(1, &["--max-connections=2"]);
    let (first, _second) = (server.connect(), server.connect());
    assert_eq!(error_code(Conn::new(server.options())), 1040);
    drop(first);
    wait_until("a connection is accepted again", || Conn::new(server.options()).is_ok());
}

#[test]
fn sigterm_keeps_commits_and_drops_open_transactions_on_either_backend() {
    for backend in ["auto", "epoll"] {
        let mut server = Server::start(1, &["--io-backend", backend, "--commit-durability=epoch"]);
        let mut client = server.connect();
        for sql in ["CREATE DATABASE d", "CREATE TABLE d.t (id INT PRIMARY KEY)", "INSERT INTO d.t VALUES (1)"] {
            client.query_drop(sql).unwrap();
        }
        client.query_drop("BEGIN").unwrap();
        client.query_drop("INSERT INTO d.t VALUES (2)").unwrap();
        assert_eq!(server.terminate().code(), Some(0));
        server.restart();
        assert_eq!(server.rows::<u32>("SELECT id FROM d.t"), [1]);
        assert!(backend == "auto" || server.one::<String>("SELECT @@io_backend") == backend);
    }
}
