//! Backup, restore and roll-forward, and replicas that start from a backup.

mod common;
mod support;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use common::{PASSWORD, PATIENCE, Process, Server, epochline, wait_until};
use mysql::Value;
use mysql::prelude::Queryable;
use support::{applier_error, cpus};
use tempfile::TempDir;

#[track_caller]
fn succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn fails(command: &mut Command, why: &str) {
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && message.contains(why), "{}: {message}", output.status);
}

fn backup_command(url: &str, folder: &Path) -> Command {
    let mut command = epochline();
    command.args(["backup", url]).arg(folder);
    command
}

fn back_up(server: &Server) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    succeeds(&mut backup_command(&server.url(), folder.path()));
    folder
}

fn restore_command(backup: &Path, server: &Server, options: &[&str]) -> Command {
    let mut command = epochline();
    command.arg("restore").arg(backup).arg("--datadir").arg(server.datadir()).args(options);
    command.env("EPOCHLINE_ROOT_PASSWORD", PASSWORD);
    command
}

/// A running server with id 2.
fn restored(backup: &Path, options: &[&str], flags: &[&str]) -> Server {
    let mut server = Server::stopped(2, flags);
    succeeds(&mut restore_command(backup, &server, options));
    server.restart();
    server
}

/// A server with the rows 1 to 3 in `d.t`.
fn source() -> Server {
    let server = Server::start(1, &[]);
    server.run("CREATE DATABASE d");
    server.run("CREATE TABLE d.t (id INT AUTO_INCREMENT PRIMARY KEY, v INT UNIQUE)");
    server.run("INSERT INTO d.t (v) VALUES (1), (2), (3)");
    server
}

fn rows(server: &Server, table: &str) -> Vec<Vec<Value>> {
    server.rows(&format!("SELECT * FROM {table} ORDER BY id")).into_iter().map(mysql::Row::unwrap).collect()
}

fn values(server: &Server) -> Vec<i32> {
    server.rows("SELECT v FROM d.t ORDER BY v")
}

/// Commits a row in an epoch of its own, and returns that epoch.
fn insert(server: &Server, value: i32) -> u64 {
    server.run(&format!("INSERT INTO d.t (v) VALUES ({value})"));
    server.position();
    server.one("SELECT MAX(epoch) FROM mysql.ndb_binlog_index")
}

fn restored_epoch(server: &Server) -> u64 {
    server.one("SELECT MAX(epoch) FROM mysql.ndb_apply_status WHERE server_id = 0")
}

/// The procedure that NDB's operators know.
fn follow_from_backup(replica: &Server, source: &Server) {
    let epoch = restored_epoch(replica);
    let first =
        format!("SELECT File, Position FROM mysql.ndb_binlog_index WHERE epoch > {epoch} ORDER BY epoch LIMIT 1");
    replica.point_at(source, &source.one(&first));
    replica.run("START REPLICA");
}

fn follow_from_start(replica: &Server, source: &Server) {
    replica.point_at(source, &(String::new(), 4));
    replica.run("START REPLICA");
    replica.catch_up(source);
}

fn binlog_files(server: &Server) -> Vec<PathBuf> {
    let files = server.rows::<mysql::Row>("SHOW BINARY LOGS");
    files.iter().map(|file| server.datadir().join(file.get::<String, _>(0).unwrap())).collect()
}

#[test]
fn a_backup_taken_while_unique_values_rotate_restores_catches_up_and_is_equal() {
    const ROWS: u64 = 3000;
    let source = Server::start(1, &["--time-between-epochs=5", &cpus(3)]);
    source.run("CREATE DATABASE d");
    source.run("CREATE TABLE d.t (id INT PRIMARY KEY, v INT UNIQUE, padding VARCHAR(1000))");
    let filling: Vec<_> = (0..ROWS).map(|id| format!("({id}, {id}, '{id:01000}')")).collect();
    source.run(&format!("INSERT INTO d.t VALUES {}", filling.join(", ")));

    let (stop, rotations, started) = (AtomicBool::new(false), AtomicU64::new(0), std::time::Instant::now());
    let rotate = |parity: u64| {
        let mut conn = source.connect();
        while !stop.load(Relaxed) && started.elapsed() < PATIENCE {
            let first = rotations.fetch_add(1, Relaxed) * 37 * 2 + parity;
            let ids = [0, 1, 2].map(|third| (first + third * ROWS / 3) % ROWS);
            let held = ids.map(|id| conn.exec_first::<i32, _, _>("SELECT v FROM d.t WHERE id = ?", (id,)).unwrap());
            conn.query_drop("BEGIN").unwrap();
            for change in [(None, ids[0]), (held[0], ids[1]), (held[1], ids[2]), (held[2], ids[0])] {
                conn.exec_drop("UPDATE d.t SET v = ? WHERE id = ?", change).unwrap();
            }
            conn.query_drop("COMMIT").unwrap();
        }
    };
    let replica = std::thread::scope(|threads| {
        threads.spawn(|| rotate(0));
        threads.spawn(|| rotate(1));
        wait_until("values rotate", || rotations.load(Relaxed) > 20);
        let replica = restored(back_up(&source).path(), &["--restore-epoch"], &[]);
        assert_eq!(values(&replica), Vec::from_iter(0..ROWS as i32), "each value is there once");
        assert_eq!(restored_epoch(&replica) as u32, u32::MAX);
        follow_from_backup(&replica, &source);
        stop.store(true, Relaxed);
        replica
    });
    replica.catch_up(&source);
    assert!(rows(&replica, "d.t") == rows(&source, "d.t"));
}

#[test]
fn a_backup_followed_at_once_by_a_truncate_catches_up_and_is_equal() {
    let source = source();
    let backup = back_up(&source);
    source.run("TRUNCATE d.t");
    insert(&source, 9);
    let replica = restored(backup.path(), &["--restore-epoch"], &[]);
    assert_eq!(values(&replica), [1, 2, 3]);
    follow_from_backup(&replica, &source);
    replica.catch_up(&source);
    assert_eq!(values(&replica), [9]);
    assert_eq!(rows(&replica, "d.t"), rows(&source, "d.t"));
}

#[test]
fn the_procedure_works_on_a_source_that_has_never_committed() {
    let source = Server::start(1, &[]);
    let replica = restored(back_up(&source).path(), &["--restore-epoch"], &[]);
    follow_from_backup(&replica, &source);
    source.run("CREATE DATABASE d");
    replica.catch_up(&source);
    assert!(replica.rows::<String>("SHOW DATABASES").contains(&"d".into()));
}

#[test]
fn a_restored_replica_skips_the_epochs_it_has_and_stops_at_a_missed_one() {
    let source = source();
    let backup = back_up(&source);
    insert(&source, 4);
    let replica = restored(backup.path(), &["--restore-epoch"], &[]);
    replica.follow(&source);
    insert(&source, 5);
    assert!(applier_error(&replica).1.contains("Epochs were skipped"));
    replica.run("STOP REPLICA");
    follow_from_start(&replica, &source);
    assert_eq!(values(&replica), [1, 2, 3, 4, 5]);
}

#[test]
fn restored_and_rolled_changes_reach_a_replica_through_a_binlog_of_any_name() {
    const TABLE: &str = "`a``; */ b`.`'c\\`";
    let source = Server::start(1, &[]);
    source.run("CREATE DATABASE `a``; */ b` CHARACTER SET latin1");
    source.run(&format!(
        "CREATE TABLE {TABLE} (id INT AUTO_INCREMENT PRIMARY KEY, `x``,` CHAR(9) DEFAULT '''); --\\\\')"
    ));
    source.run(&format!("INSERT INTO {TABLE} (id) VALUES (1), (70)"));
    source.run(&format!("DELETE FROM {TABLE} WHERE id = 70"));
    let backup = back_up(&source);
    source.run(&format!("INSERT INTO {TABLE} (id) VALUES (2)"));
    source.run("CREATE DATABASE later");
    source.position();

    let files = ["--binlog", &binlog_files(&source)[0].display().to_string()];
    let copy = restored(backup.path(), &files, &["--log-bin=other"]);
    // It has the source's server id, so it would skip whatever was logged under that.
    let replica = Server::start(1, &[]);
    follow_from_start(&replica, &copy);
    let schema = |server: &Server| {
        (server.rows::<String>("SHOW DATABASES"), server.one::<(String, String)>(&format!("SHOW CREATE TABLE {TABLE}")))
    };
    for server in [&copy, &replica] {
        assert_eq!((rows(server, TABLE), schema(server)), (rows(&source, TABLE), schema(&source)));
    }
    let logged = binlog_files(&copy).iter().map(|file| fs::read(file).unwrap()).collect::<Vec<_>>().concat();
    let logged = String::from_utf8_lossy(&logged);
    assert!(logged.contains("CREATE TABLE") && !logged.contains("ENGINE="), "MySQL lacks our engine");
    copy.run(&format!("INSERT INTO {TABLE} (id) VALUES (NULL)"));
    assert_eq!(copy.one::<u32>(&format!("SELECT MAX(id) FROM {TABLE}")), 71);
}

#[test]
fn no_binlog_logs_nothing_and_the_sources_bookkeeping_stays_behind() {
    let (source, middle) = (source(), Server::start(3, &[]));
    follow_from_start(&middle, &source);
    let mut copy = restored(back_up(&middle).path(), &["--no-binlog"], &[]);
    copy.restart();
    assert_eq!(values(&copy), [1, 2, 3]);
    copy.position();
    for table in ["ndb_apply_status", "ndb_binlog_index"] {
        let count = |server: &Server| server.one::<u32>(&format!("SELECT COUNT(*) FROM mysql.{table}"));
        assert!(count(&middle) > 0 && count(&copy) == 0, "{table}");
    }
}

#[test]
fn a_restore_rolls_forward_to_an_epoch_or_a_time_and_replication_goes_on_from_there() {
    let source = source();
    let backup = back_up(&source);
    let fourth = insert(&source, 4);
    source.run("FLUSH BINARY LOGS");
    source.run("CREATE INDEX both_columns ON d.t (v, id)");
    let (fifth, time) = (insert(&source, 5), jiff::Timestamp::now());
    source.run("TRUNCATE d.t");
    insert(&source, 6);

    for (target, epoch, expected) in [
        (format!("--until-epoch={fourth}"), fourth, &[1, 2, 3, 4][..]),
        (format!("--until-epoch={}/{}", fifth >> 32, fifth as u32), fifth, &[1, 2, 3, 4, 5]),
        (format!("--until-time={time}"), fifth, &[1, 2, 3, 4, 5]),
    ] {
        let mut copy = Server::stopped(2, &[]);
        let options = ["--restore-epoch", &target, "--binlog"];
        succeeds(restore_command(backup.path(), &copy, &options).args(binlog_files(&source)));
        copy.restart();
        assert_eq!(values(&copy), expected);
        assert_eq!(copy.rows::<(u32, u64)>("SELECT server_id, epoch FROM mysql.ndb_apply_status"), [(0, epoch)]);
        follow_from_backup(&copy, &source);
        copy.catch_up(&source);
        assert_eq!(values(&copy), [6]);
    }
}

#[test]
fn rolling_forward_refuses_holes_other_histories_and_targets_out_of_reach() {
    let (source, stranger, copy) = (source(), source(), Server::stopped(2, &[]));
    let backup = back_up(&source);
    for value in [4, 5] {
        source.run("FLUSH BINARY LOGS");
        insert(&source, value);
    }
    let files = binlog_files(&source);
    for (target, files, why) in [
        ("--restore-epoch", &files[1..], "a file is missing"),
        ("--restore-epoch", &[files[0].clone(), files[2].clone()], "a file is missing"),
        ("--restore-epoch", &binlog_files(&stranger), "another history"),
        ("--restore-epoch", &[source.datadir().join("binlog.index")], "not a binlog file"),
        ("--until-epoch=4000000000/0", &files, "end before"),
        ("--until-time=2999-01-01T00:00:00Z", &files, "end before"),
        ("--until-epoch=0/1", &files, "before this backup"),
    ] {
        fails(restore_command(backup.path(), &copy, &[target, "--binlog"]).args(files), why);
        assert!(!copy.datadir().exists());
    }
}

#[test]
fn folders_that_hold_data_and_backups_that_are_not_whole_are_refused() {
    let mut source = source();
    let backup = back_up(&source);
    let [manifest, image] = ["manifest.json", "image.zst"].map(|name| backup.path().join(name));
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!([backup.path(), &manifest, &image].map(mode), [0o700, 0o600, 0o600]);
    fails(&mut backup_command(&source.url(), backup.path()), "choose a new or empty folder");
    fails(&mut restore_command(backup.path(), &source, &[]), "is using this data folder");
    source.kill();
    fails(&mut restore_command(backup.path(), &source, &[]), "choose a new or empty --datadir");
    source.restart();
    assert_eq!(values(&source), [1, 2, 3]);

    let copy = Server::stopped(2, &[]);
    for file in [&manifest, &image] {
        let whole = fs::read(file).unwrap();
        let mut flipped = whole.clone();
        flipped[whole.len() / 2] ^= 1;
        for damaged in [&flipped[..], &whole[..whole.len() - 1]] {
            fs::write(file, damaged).unwrap();
            fails(&mut restore_command(backup.path(), &copy, &[]), "damaged");
        }
        fs::write(file, whole).unwrap();
    }
    fs::remove_file(manifest).unwrap();
    fails(&mut restore_command(backup.path(), &copy, &[]), "incomplete");
    assert!(!copy.datadir().exists());
}

#[test]
fn an_interrupted_restore_is_never_served_and_can_be_run_again() {
    let (source, mut copy) = (source(), Server::stopped(2, &[]));
    let backup = back_up(&source);
    // The binlog is read twice, to check and to apply it. From a pipe, the second reading waits for ever.
    let pipe = backup.path().join("pipe");
    rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, 0o600.into()).unwrap();
    let restore = Process(restore_command(backup.path(), &copy, &["--binlog"]).arg(&pipe).spawn().unwrap());
    fs::write(&pipe, fs::read(&binlog_files(&source)[0]).unwrap()).unwrap();
    let identity = copy.datadir().join("restore.unfinished/identity.json");
    wait_until("the restore has begun", || identity.exists());
    drop(restore);
    assert!(copy.try_restart().unwrap_err().contains("restore.unfinished"));

    let printed = succeeds(restore_command(backup.path(), &copy, &[]).env_remove("EPOCHLINE_ROOT_PASSWORD"));
    let option_file = copy.datadir().join("client.cnf");
    assert!(printed.contains("Restored 3 rows in 1 table") && printed.contains("client.cnf"), "{printed}");
    copy.restart();
    let url = format!("mysql://root@127.0.0.1:{}", copy.port);
    let again = succeeds(backup_command(&url, &backup.path().join("again")).arg("--defaults-file").arg(option_file));
    assert!(again.contains("Backed up 3 rows in 1 table"), "{again}");
}

#[test]
fn the_password_comes_from_the_named_file_then_the_environment_then_the_home_folder() {
    let (server, home) = (Server::start(1, &[]), tempfile::tempdir().unwrap());
    let (url, own_file) = (format!("mysql://root@127.0.0.1:{}", server.port), home.path().join(".my.cnf"));
    let command = |folder: &str| {
        let mut command = backup_command(&url, &home.path().join(folder));
        command.env("HOME", home.path());
        command
    };
    fails(&mut command("a"), "no password for root@");
    let options = format!("\u{feff}[client]\r\npassword = '{PASSWORD}' # root's\r\n[mysql]\r\npassword=other\r\n");
    fs::write(&own_file, options).unwrap();
    fs::set_permissions(&own_file, fs::Permissions::from_mode(0o600)).unwrap();
    succeeds(&mut command("a"));
    fails(command("b").env("MYSQL_PWD", "wrong"), "Access denied");
    succeeds(command("b").env("MYSQL_PWD", "wrong").arg("--defaults-file").arg(&own_file));
    fails(command("c").arg("--defaults-file").arg(home.path().join("missing.cnf")), "missing.cnf");
    fs::write(&own_file, format!("[client]\npassword={PASSWORD}\nssl_mode=VERIFY_CA")).unwrap();
    fails(&mut command("c"), "without a CA file");
}

/// Every later release must pass this with the same files.
#[test]
fn a_backup_of_format_1_restores() {
    let backup = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1/backup");
    let server = restored(&backup, &["--restore-epoch"], &[]);
    type Item = (u64, String, i8, Option<String>, Option<Vec<u8>>);
    let items: [Item; 3] = [
        (1, "Äpfel".into(), -128, Some("crisp 🍎".into()), Some(vec![0, 0xff])),
        (2, "pear".into(), 7, None, None),
        (3, "quince".into(), 127, Some(String::new()), Some(Vec::new())),
    ];
    assert_eq!(server.rows::<Item>("SELECT * FROM shop.items ORDER BY id"), items);
    let stock = server.rows::<(String, i32, i64)>("SELECT * FROM shop.stock ORDER BY place, shelf");
    assert_eq!(stock, [("Köln".into(), -8_388_608, i64::MIN), ("Oslo".into(), 5, i64::MAX)]);
    assert_eq!(server.rows::<String>("SHOW TABLES FROM spare"), ["nothing"]);
    assert_eq!(restored_epoch(&server) as u32, u32::MAX);

    let duplicate = support::failure(&mut server.connect(), "INSERT INTO shop.items (id, name) VALUES (9, 'APFEL')");
    assert_eq!(duplicate, Some(1062));
    server.run("INSERT INTO shop.items (name) VALUES ('fig')");
    assert_eq!(server.one::<(u64, i8)>("SELECT id, grade FROM shop.items WHERE name = 'fig'"), (41, 7));
}
