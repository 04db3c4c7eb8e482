//! Binlogs that NDB Cluster wrote apply to the rows that it had. The files are described in `fixtures/ndb`.

mod common;
mod support;

use common::{PATIENCE, Server, wait_until};
use mysql::consts::ColumnType;
use mysql::{Row, Value};
use support::{applier_error, recorded};

const BINARY: u16 = 63;

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/fixtures/ndb/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// As `mysql -BN --binary-as-hex` prints it.
fn line(row: Row) -> String {
    use ColumnType::{MYSQL_TYPE_BIT, MYSQL_TYPE_STRING, MYSQL_TYPE_VAR_STRING};
    let columns = row.columns();
    let field = |(value, column): (Value, &mysql::Column)| {
        let is_string = [MYSQL_TYPE_BIT, MYSQL_TYPE_STRING, MYSQL_TYPE_VAR_STRING].contains(&column.column_type());
        match value {
            Value::Bytes(bytes) if is_string && column.character_set() == BINARY => {
                bytes.iter().fold("0x".to_owned(), |hex, byte| format!("{hex}{byte:02X}"))
            }
            Value::Bytes(bytes) => String::from_utf8(bytes).unwrap(),
            _ => "NULL".into(),
        }
    };
    row.unwrap().into_iter().zip(columns.iter()).map(field).collect::<Vec<_>>().join("\t") + "\n"
}

fn assert_applies(binlog: &str, rows: &str) {
    let (host, replica, downstream) = (Server::start(1, &[]), Server::start(2, &[]), Server::start(3, &[]));
    downstream.follow(&replica);
    let (file, offset) = recorded::follow(&replica, &host, fixture(binlog));
    let waited: Option<i64> =
        replica.one(&format!("SELECT SOURCE_POS_WAIT('{file}', {offset}, {})", PATIENCE.as_secs()));
    assert!(waited >= Some(0), "{}", replica.replica_status("Last_SQL_Error"));
    downstream.catch_up(&replica);
    let expected = String::from_utf8(fixture(rows)).unwrap();
    for server in [&replica, &downstream] {
        let answer = |sql| format!("> {sql}\n{}", server.rows(sql).into_iter().map(line).collect::<String>());
        assert_eq!(
            expected.lines().filter_map(|line| line.strip_prefix("> ")).map(answer).collect::<String>(),
            expected
        );
    }
    assert!(replica.one::<u64>("SELECT epoch FROM mysql.ndb_apply_status WHERE server_id = 100") > 0);
}

#[test]
fn partial_writes() {
    assert_applies("default-options.binlog", "work.rows");
}

#[test]
fn full_images_with_transaction_ids() {
    assert_applies("full-images-with-ids.binlog", "work.rows");
}

#[test]
fn minimal_images_in_compressed_epochs() {
    assert_applies("minimal-compressed.binlog", "work.rows");
}

#[test]
fn conflict_flags() {
    assert_applies("conflict-flags.binlog", "conflict-flags.rows");
}

#[test]
fn a_gap_stops_the_applier_until_it_is_skipped() {
    let (host, replica) = (Server::start(1, &[]), Server::start(2, &[]));
    recorded::follow(&replica, &host, fixture("gap.binlog"));
    let (number, message) = applier_error(&replica);
    assert!(number == 13119 && message.contains("mysqld startup"), "{message}");
    replica.run("SET GLOBAL sql_replica_skip_counter = 1");
    replica.run("START REPLICA");
    wait_until("the next file is reached", || replica.replica_status("Relay_Source_Log_File") == "binlog.000005");
    assert_eq!(replica.replica_status("Skip_Counter"), "0");
}
