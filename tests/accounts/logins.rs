//! Who may log in, what survives a restart, and where passwords must never appear.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use mysql::prelude::Queryable;

use crate::common::{PASSWORD, Server, error_code, run_all};
use crate::{ann, log_in, server_with_ann};

#[test]
fn accounts_survive_a_crash_and_can_be_made_again_from_what_is_shown() {
    let mut server = server_with_ann("SELECT ON d.t");
    server.run("CREATE USER old IDENTIFIED WITH mysql_native_password BY 'pw', open, shut IDENTIFIED BY 'pw'");
    server.run("ALTER USER shut ACCOUNT LOCK");
    let shown =
        |user| ["SHOW CREATE USER", "SHOW GRANTS FOR"].map(|show| server.rows::<String>(&format!("{show} {user}")));
    let script = ["ann", "old", "open", "shut"].map(|user| shown(user).concat()).concat().join(";");
    let copy = Server::start(2, &[]);
    copy.run(&format!("CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY); {script}"));
    server.restart();
    for server in [&server, &copy] {
        for (user, password) in
            [("ann", "pW"), ("ann", ""), ("old", "pW"), ("old", ""), ("open", "pw"), ("shut", "x"), ("no", "")]
        {
            assert_eq!(error_code(log_in(server, user, password)), 1045, "{user} {password}");
        }
        assert_eq!(error_code(log_in(server, "shut", "pw")), 3118);
        assert!(log_in(server, "old", "pw").is_ok() && log_in(server, "open", "").is_ok());
        assert_eq!(ann(server).query_first("SELECT COUNT(*) FROM d.t").unwrap(), Some(0));
    }
}

#[test]
fn only_the_account_with_the_narrowest_host_counts() {
    let server = server_with_ann("USAGE ON *.*");
    server.run("CREATE USER ann@localhost IDENTIFIED BY 'near', ann@'10.%' IDENTIFIED BY 'far'");
    assert_eq!(["pw", "far"].map(|password| error_code(log_in(&server, "ann", password))), [1045; 2]);
    let who = log_in(&server, "ann", "near").unwrap().query_first("SELECT CURRENT_USER()").unwrap();
    assert_eq!(who, Some("ann@localhost".to_owned()));
    assert_eq!(error_code(server.connect().query_drop("CREATE USER ann@'db.example.test'")), 1235);
}

#[test]
fn a_changed_password_holds_until_root_is_reset() {
    let mut server = Server::start(1, &[]);
    server.run("SET PASSWORD = 'lost'; REVOKE ALL ON *.* FROM root");
    server.restart();
    assert_eq!(error_code(log_in(&server, "root", PASSWORD)), 1045);
    server.flags.push("--reset-root-password".into());
    server.restart();
    server.run("CREATE DATABASE d");
    assert_eq!(error_code(log_in(&server, "root", "lost")), 1045);
}

#[test]
fn no_password_reaches_an_error_the_process_list_or_a_file() {
    let mut server = Server::start(1, &[]);
    let mut root = server.connect();
    root.query_drop(
        "CREATE USER a IDENTIFIED BY 'hunter2'; ALTER USER a IDENTIFIED WITH mysql_native_password BY 'hunter2'",
    )
    .unwrap();
    for sql in [
        "CREATE USER a IDENTIFIED BY 'hunter2'",
        "CRATE USER b IDENTIFIED BY 'hunter2'",
        "CREATE USR b IDENTIFIED BY 'hunter2'",
        "CREATE USER b IDENTIFIED BY hunter2",
        "CREATE USER b IDENTIFIED BY 'hunter2",
        "CREATE USER b IDENTIFIED WITH 'hunter2'",
        "CREATE USER b IDENTIFIED WITH mysql_native_password AS 'hunter2'",
        "GRANT ALL ON *.* TO a IDENTIFIED BY 'hunter2'",
        "SET PASSWORD = PASSWORD('hunter2')",
        "SET PASWORD FOR a = 'hunter2'",
        "SELECT 1; ALTER USER a IDENTIFIED 'hunter2'",
    ] {
        for error in [run_all(&mut root, sql).unwrap_err(), root.exec_drop(sql, ()).unwrap_err()] {
            assert!(!error.to_string().to_lowercase().contains("hunter2"), "{sql}: {error}");
        }
    }
    let own: mysql::Row = root.query_first("SHOW FULL PROCESSLIST /* password 'hunter2' */").unwrap().unwrap();
    assert_eq!(own.get("Info"), Some("<secret>".to_owned()));
    assert!(log_in(&server, "root", "hunter2").is_err());
    server.terminate();
    for file in fs::read_dir(server.datadir()).unwrap().flatten() {
        assert!(!fs::read(file.path()).unwrap().windows(7).any(|bytes| bytes == b"hunter2"), "{file:?}");
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{file:?}");
    }
    assert!(!server.log().contains("hunter2"));
}

#[test]
fn damaged_accounts_stop_the_start() {
    let mut server = server_with_ann("USAGE ON *.*");
    let file = server.datadir().join("accounts.json");
    fs::write(&file, fs::read_to_string(&file).unwrap().replace("ann", "eve")).unwrap();
    assert!(server.try_restart().unwrap_err().contains("accounts.json: damaged"));
}
