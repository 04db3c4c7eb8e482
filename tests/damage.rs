//! Damaged data folders: a torn tail is cut off, and all other damage is named and never served.

mod common;
mod support;

use std::fs;
use std::path::Path;

use common::{Server, wait_until};
use mysql::{BinlogDumpFlags, BinlogRequest};
use support::folder::{self, Files};
use support::numbers::{self, ids, insertion, log, pair};
use support::{applier_error, binlog};

/// A stopped server with every kind of file: rows 1 to 6 in a checkpoint and in redo, and in two binlog files.
fn stopped_server() -> (Server, Files) {
    let mut server = Server::start(1, &["--checkpoint-redo-size=4K", "--skip-replica-start", "--skip-ssl"]);
    numbers::create(&server);
    server.run("CHANGE REPLICATION SOURCE TO SOURCE_HOST='127.0.0.1', SOURCE_USER='nobody'");
    (1..=2).for_each(|id| server.run(&insertion(id, 3000)));
    let has_checkpoint = || fs::read_dir(server.datadir()).unwrap().flatten().any(|it| is_checkpoint(&it.path()));
    wait_until("there is a checkpoint", has_checkpoint);
    server.run("FLUSH LOGS");
    (3..=6).for_each(|id| log(&server, id));
    server.terminate();
    server.flags.remove(0);
    let files = folder::read(&server.datadir());
    (server, files)
}

fn is_checkpoint(path: &Path) -> bool {
    path.file_stem().is_some_and(|stem| stem == "checkpoint")
}

/// The number of events in the whole binlog, or the error that ends its dump.
fn dump(server: &Server) -> Result<usize, String> {
    let request = BinlogRequest::new(9).with_flags(BinlogDumpFlags::BINLOG_DUMP_NON_BLOCK);
    let mut events = server.connect().get_binlog_stream(request).unwrap();
    events.try_fold(0, |count, event| event.map(|_| count + 1)).map_err(|error| error.to_string())
}

#[derive(Debug, PartialEq)]
enum Found {
    AtStart,
    /// The bytes were in a torn tail, or mean nothing.
    Harmless,
}

/// Starts the server on `files`, of which `name` is damaged. Whatever it then serves must be right.
fn find_damage(server: &mut Server, files: &Files, name: &str) -> Found {
    server.kill();
    folder::replace(&server.datadir(), files);
    if let Err(log) = server.try_restart() {
        let reason = log.lines().last().unwrap();
        assert!(reason.contains(name) && reason.contains("offset"), "{name}: {reason}");
        assert!(folder::read(&server.datadir()) == *files, "{name}: a refused start changed the folder");
        return Found::AtStart;
    }
    assert_eq!(ids(server), [1, 2, 3, 4, 5, 6], "{name}");
    assert!(dump(server).is_ok(), "{name}");
    assert_eq!(binlog::groups(server).iter().map(|group| group.changes.len()).sum::<usize>(), 6, "{name}");
    Found::Harmless
}

#[test]
fn a_flipped_bit_in_any_file_is_found_or_does_no_harm() {
    let (mut server, files) = stopped_server();
    for (name, bytes) in &files {
        // A redo file may end in space that is only set aside.
        let used = bytes.iter().rposition(|&byte| byte != 0).unwrap() + 1;
        for at in [0, 9, used / 3, used / 2, used.saturating_sub(30), used - 1] {
            let mut damaged = files.clone();
            damaged.get_mut(name).unwrap()[at] ^= 0x10;
            let expected: &[_] = match &name[..] {
                "binlog.index" => &[Found::Harmless],
                "binlog.000002" if at == used - 1 => &[Found::Harmless],
                // Its header has padding.
                redo if redo.starts_with("redo.") && (10..4096).contains(&at) => &[Found::AtStart, Found::Harmless],
                _ => &[Found::AtStart],
            };
            let found = find_damage(&mut server, &damaged, name);
            assert!(expected.contains(&found), "{name} at {at} of {used}: {found:?}");
        }
    }
}

#[test]
fn a_binlog_file_that_is_damaged_under_a_running_server_ends_dumps_and_can_be_purged_by_hand() {
    let (mut server, files) = stopped_server();
    server.restart();
    let (path, mut bytes) = (server.datadir().join("binlog.000001"), files["binlog.000001"].clone());
    bytes[2000] ^= 1;
    fs::write(&path, bytes).unwrap();
    let error = dump(&server).unwrap_err();
    assert!(error.contains("1236") && error.contains("binlog.000001") && error.contains("offset"), "{error}");
    server.terminate();
    assert!(server.try_restart().unwrap_err().contains("binlog.000001: damaged at offset"));
    fs::remove_file(path).unwrap();
    server.restart();
    assert!(dump(&server).is_ok());
}

#[test]
fn a_file_that_is_cut_short_stops_the_start() {
    let (mut server, files) = stopped_server();
    for (name, bytes) in files.iter().filter(|(name, _)| *name != "binlog.index") {
        let mut damaged = files.clone();
        damaged.get_mut(name).unwrap().truncate(bytes.iter().rposition(|&byte| byte != 0).unwrap() / 2);
        assert_eq!(find_damage(&mut server, &damaged, name), Found::AtStart, "{name}");
    }
}

#[test]
fn a_missing_file_stops_the_start() {
    let (mut server, files) = stopped_server();
    let may_go = ["binlog.index", "binlog.000001", "replica.json"];
    for name in files.keys().filter(|name| !may_go.contains(&name.as_str())) {
        let mut rest = files.clone();
        rest.remove(name);
        folder::replace(&server.datadir(), &rest);
        assert!(server.try_restart().is_err(), "{name}");
        assert!(folder::read(&server.datadir()) == rest, "{name}: a refused start changed the folder");
    }
}

#[test]
fn a_torn_binlog_tail_is_cut_off() {
    let (mut source, replica) = pair(&[], &[]);
    log(&source, 1);
    let (name, end) = source.position();
    source.kill();
    let (path, last) = (source.datadir().join(name), end as usize - 200);
    let whole = fs::read(&path).unwrap();
    fs::write(&path, [&whole[..], &whole[last..], &[0; 99]].concat()).unwrap();
    source.restart();
    assert_eq!(fs::metadata(&path).unwrap().len(), end);
    log(&source, 2);
    replica.catch_up(&source);
    assert_eq!(ids(&replica), [1, 2]);
}

#[test]
fn a_damaged_relay_log_stops_the_applier_and_a_restart_mends_it() {
    use std::os::unix::fs::FileExt;
    let (source, mut replica) = pair(&[], &[]);
    replica.run("STOP REPLICA SQL_THREAD");
    source.run(&insertion(1, 4000));
    let end = source.position().1.to_string();
    wait_until("all is received", || replica.replica_status("Read_Source_Log_Pos") == end);
    let path = replica.datadir().join("relay").join(replica.replica_status("Relay_Log_File"));
    fs::File::options().write(true).open(path).unwrap().write_all_at(b"y", 2000).unwrap();
    replica.run("START REPLICA");
    let (code, message) = applier_error(&replica);
    assert!(code == 13121 && message.contains("damaged at offset"), "{code}: {message}");
    replica.restart();
    replica.catch_up(&source);
    assert_eq!(replica.one::<String>("SELECT filler FROM d.t"), "x".repeat(4000));
}

/// The folder was written by the first release, and must never be made anew.
#[test]
fn a_data_folder_of_format_1_opens() {
    let mut server = Server::stopped(2, &["--skip-replica-start"]);
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1/data");
    folder::replace(&server.datadir(), &folder::read(&fixture));
    // Its files will one day have expired.
    server.flags.push("--binlog-expire-logs-seconds=0".into());
    server.restart();

    // Row 1 is from the checkpoint; redo changed row 2, deleted row 3 and added row 4.
    type Item = (u32, String, Option<i32>, usize);
    let items: Vec<Item> = server.rows("SELECT id, name, price, LENGTH(note) FROM shop.items ORDER BY name");
    assert_eq!(
        items,
        [(1, "anvil".into(), Some(95), 5000), (4, "drill".into(), None, 1), (2, "écrou".into(), Some(5), 0)]
    );
    server.run("INSERT INTO shop.items (name) VALUES ('file')");
    assert_eq!(server.one::<u32>("SELECT id FROM shop.items WHERE name = 'FILE'"), 5);
    assert_eq!(server.rows::<String>("SHOW TABLES FROM shop"), ["items", "later"]);

    let groups = binlog::groups(&server);
    assert_eq!(groups.iter().map(|group| group.changes.len()).sum::<usize>(), 8);
    assert_eq!(server.one::<usize>("SELECT COUNT(*) FROM mysql.ndb_binlog_index"), groups.len());
    let source = ["Source_Host", "Source_User", "Relay_Source_Log_File", "Exec_Source_Log_Pos"];
    assert_eq!(source.map(|column| server.replica_status(column)), ["127.0.0.1", "nobody", "east.000007", "1234"]);
}

#[test]
fn a_binlog_that_is_given_up_is_followed_by_later_numbers_and_a_gap() {
    let (mut source, replica) = pair(&[], &[]);
    log(&source, 1);
    replica.catch_up(&source);
    source.terminate();
    source.flags.push("--log-bin=other".into());
    assert!(source.try_restart().unwrap_err().contains("--log-bin=binlog"));
    source.flags.pop();

    let mut files = folder::read(&source.datadir());
    files.retain(|name, _| !name.starts_with("binlog."));
    folder::replace(&source.datadir(), &files);
    source.restart();
    assert_eq!(source.rows::<(String, u64, String)>("SHOW BINARY LOGS")[0].0, "binlog.000002");
    assert_eq!(support::applier_error(&replica).0, 13119);
}
