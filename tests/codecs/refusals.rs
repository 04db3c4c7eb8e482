//! Input whose checksums are right, but which no server would write. It must be refused, and cause no panic.

use epochline::binlog::Position;
use epochline::binlog::event::{self, kind};
use epochline::epoch::Epoch;
use epochline::error::Code;
use epochline::recovery::{self, Restart};
use epochline::replica::Grouper;
use epochline::schema::{Column, TableDef, TableName};
use epochline::stamp::{Provenance, Stamp};
use epochline::store::Commit;
use epochline::suma::Change;
use epochline::txn::redo::format::{self, Header, Logging};
use epochline::txn::{SchemaChange, SchemaRecord, system};
use epochline::value::{Collation, ColumnType};

const TABLE: u32 = 1000;

/// `d.t (id INT PRIMARY KEY)`, after `change`.
fn def(change: impl FnOnce(&mut TableDef)) -> TableDef {
    let ty = ColumnType::Int { bytes: 4, unsigned: false };
    let mut def = TableDef {
        name: TableName::new("d", "t"),
        collation: Collation::Binary,
        columns: vec![Column::new("id", ty)],
        primary_key: vec![0],
        indexes: Vec::new(),
        first_auto_increment: 1,
        primary_options: Default::default(),
        labels: Default::default(),
    };
    change(&mut def);
    def
}

fn create(id: u32, def: TableDef) -> SchemaChange {
    SchemaChange::CreateTable { id, def, rows_of: None, reshape: None }
}

fn schema_record(changes: Vec<SchemaChange>) -> Vec<u8> {
    format::schema_record(&serde_json::to_vec(&SchemaRecord { changes, ..Default::default() }).unwrap())
}

/// Recovers a log that creates the table and then commits `record`. Returns whether that is called damage.
fn is_damage(record: Vec<u8>) -> bool {
    let (folder, commit) = (
        tempfile::tempdir().unwrap(),
        format::commit_record(Commit { epoch: Epoch::new(1, 0), ..Commit::default() }).to_vec(),
    );
    let table = schema_record(vec![create(TABLE, def(|_| {}))]);
    let log = [Header::empty_file(1, 9), table, commit.clone(), record, commit].concat();
    std::fs::write(folder.path().join("redo.000001"), log).unwrap();
    let restart =
        Restart { folder: folder.path(), partitions: 1, data_memory: u64::MAX, binlog_covers: None, membership: None };
    recovery::read(restart).is_err_and(|error| error.to_string().contains("damaged at offset"))
}

#[test]
fn recovery_refuses_a_schema_change_that_no_statement_makes() {
    let replace = |def| {
        vec![
            SchemaChange::DropTable(TABLE),
            SchemaChange::CreateTable { id: TABLE + 1, def, rows_of: Some(TABLE), reshape: None },
        ]
    };
    let other = |change: fn(&mut TableDef)| {
        def(|def| {
            def.name.table = "other".into();
            change(def)
        })
    };
    assert!(!is_damage(schema_record(replace(def(|_| {})))));
    assert!(!is_damage(schema_record(vec![create(TABLE + 1, other(|_| {}))])));
    for changes in [
        vec![create(TABLE + 1, other(|def| def.primary_key = vec![5]))],
        vec![create(TABLE + 1, other(|def| def.columns[0].default = Some(Vec::new())))],
        vec![create(TABLE + 1, def(|_| {}))],
        vec![create(TABLE, other(|_| {}))],
        vec![create(system::APPLY_STATUS, other(|_| {}))],
        vec![create(u32::MAX, other(|_| {}))],
        vec![SchemaChange::DropTable(system::SOURCES)],
        replace(def(|def| def.columns[0].ty = ColumnType::Int { bytes: 8, unsigned: false })),
    ] {
        assert!(is_damage(schema_record(changes.clone())), "{changes:?}");
    }
}

#[test]
fn recovery_refuses_changes_that_the_binlog_could_not_take() {
    let record = |logging, change: Change<&[u8]>| {
        let mut record = format::begin_changes(TABLE, logging, Default::default(), 0);
        change.encode(Provenance::LOCAL, &mut { Stamp::PENDING }, &mut record);
        format::frame(&mut record);
        record
    };
    let (row, key) = (&[0, 1, 0, 0, 0][..], &[0x80, 0, 0, 1][..]);
    assert!(!is_damage(record(Logging::Logged, Change::Update { before: row, after: row })));
    assert!(!is_damage(record(Logging::Unlogged, Change::DeleteKey { key })));
    assert!(is_damage(record(Logging::Logged, Change::Update { before: &row[..3], after: row })));
    assert!(is_damage(record(Logging::Logged, Change::DeleteKey { key })));
}

#[test]
fn a_replica_refuses_a_position_that_cannot_be_counted_on_from() {
    let event = |kind, body: &[u8]| event::Header { kind, ..Default::default() }.frame(body, true).into();
    let rotate = [&u64::MAX.to_le_bytes()[..], b"binlog.000002"].concat();
    let mut grouper = Grouper::new(Position::default(), true);
    let pushed = grouper.push(event(kind::ROTATE, &rotate)).and_then(|_| grouper.push(event(kind::STOP, &[])));
    assert_eq!(pushed.err().map(|error| error.code()), Some(Code::MALFORMED_EVENT));
}
