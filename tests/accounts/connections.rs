//! The process list, KILL, idle connections and SHUTDOWN.

use mysql::prelude::Queryable;
use mysql::{ChangeUserOpts, Conn};

use crate::common::{Server, error_code, run_all, wait_until};
use crate::{ann, server_with_ann};

type Process = (u32, String, String, Option<String>, String, u64, String, Option<String>);

fn processes(connection: &mut Conn) -> Vec<Process> {
    connection.query("SHOW FULL PROCESSLIST").unwrap()
}

fn wait_until_running(root: &mut Conn, sql: &str) {
    wait_until("the statement runs", || processes(root).iter().any(|process| process.7.as_deref() == Some(sql)));
}

#[test]
fn others_connections_are_hidden_and_safe() {
    let server = server_with_ann("USAGE ON *.*");
    let (mut root, mut ann, mut second) = (server.connect(), ann(&server), ann(&server));
    assert_eq!(processes(&mut ann).iter().map(|process| &*process.1).collect::<Vec<_>>(), ["ann"; 2]);
    root.query_drop("USE d; GRANT PROCESS, CONNECTION_ADMIN ON *.* TO ann").unwrap();
    let seen = processes(&mut ann).into_iter().find(|process| process.0 == root.connection_id()).unwrap();
    assert_eq!((&*seen.1, seen.3.as_deref(), &*seen.4, seen.7), ("root", Some("d"), "Sleep", None));
    assert_eq!(error_code(ann.query_drop(format!("KILL {}", root.connection_id()))), 1095);
    ann.query_drop(format!("KILL {}", second.connection_id())).unwrap();
    assert!(second.ping().is_err() && root.ping().is_ok());
}

#[test]
fn kill_ends_a_statement_or_its_whole_transaction() {
    let server = server_with_ann("ALL ON d.*");
    let (mut root, mut victim, mut holder) = (server.connect(), ann(&server), ann(&server));
    let (id, waits) = (victim.connection_id(), "INSERT INTO d.t VALUES (3), (1)");
    holder.query_drop("BEGIN; INSERT INTO d.t VALUES (1)").unwrap();
    victim.query_drop("SET innodb_lock_wait_timeout = 1000; BEGIN; INSERT INTO d.t VALUES (2)").unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            assert_eq!(error_code(victim.exec_drop(waits, ())), 1317);
            assert_eq!(victim.query::<u32, _>("SELECT id FROM d.t").unwrap(), [2]);
            assert!(victim.query_drop("SELECT SLEEP(1000)").is_err() && victim.ping().is_err());
        });
        wait_until_running(&mut root, waits);
        root.query_drop(format!("KILL QUERY {id}")).unwrap();
        wait_until_running(&mut root, "SELECT SLEEP(1000)");
        root.query_drop(format!("KILL CONNECTION {id}")).unwrap();
    });
    root.query_drop("INSERT INTO d.t VALUES (2), (3)").unwrap();
}

#[test]
fn an_idle_connection_ends_and_a_busy_one_does_not() {
    let server = server_with_ann("ALL ON d.*");
    let (mut root, mut idler) = (server.connect(), ann(&server));
    run_all(&mut idler, "BEGIN; INSERT INTO d.t VALUES (1); SET wait_timeout = 1; SELECT SLEEP(1.5)").unwrap();
    root.query_drop("INSERT INTO d.t VALUES (1)").unwrap();
    wait_until("the log says why", || server.log().contains("error 4031"));
}

#[test]
fn a_change_of_user_keeps_nothing_and_needs_the_password() {
    let server = server_with_ann("USAGE ON *.*");
    let mut connection = server.connect();
    let to = |user: &str| ChangeUserOpts::new().with_user(Some(user.into())).with_pass(Some("pw".into()));
    connection.query_drop("BEGIN; INSERT INTO d.t VALUES (1); SET @a = 1").unwrap();
    connection.change_user(to("ann")).unwrap();
    assert_eq!(error_code(connection.query_drop("SELECT * FROM d.t")), 1142);
    assert_eq!(connection.query_first("SELECT @a IS NULL").unwrap(), Some(true));
    server.run("INSERT INTO d.t VALUES (1)");
    assert_eq!(error_code(connection.change_user(to("root"))), 1045);
    assert!(connection.ping().is_err());
}

#[test]
fn shutdown_stops_the_server_cleanly() {
    let mut server = Server::start(1, &[]);
    server.run("SHUTDOWN");
    assert!(server.wait().success());
}
