//! Epochs in the binlog, as the `mysql` crate reads them and as our own replica does.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use epochline::binlog::event::{self, EventBuffer};
use epochline::binlog::{EpochEncoder, Identity, Marker, Position, Query};
use epochline::epoch::Epoch;
use epochline::replica::{Applier, Grouper, Tuning};
use epochline::runtime::{self, Backend, Cores};
use epochline::schema::{TableDef, TableKind, TableSchema};
use epochline::stamp::{Provenance, Stamp};
use epochline::suma::{Change, EpochChanges, Piece};
use epochline::txn::{Catalog, system};
use epochline::value::{ColumnType, Storage};
use mysql::Value;
use mysql::binlog::events::{BinlogEventFooter, Event, EventData, FormatDescriptionEvent};
use mysql::binlog::row::BinlogRow;
use mysql::binlog::value::BinlogValue;
use mysql::binlog::{BinlogChecksumAlg, BinlogVersion};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::tables::{self, Row};

const SOURCE: Identity = Identity { server_id: 2, history: 9 };
const START: u64 = 4;

#[derive(Debug, PartialEq)]
struct RowChange {
    origin: u32,
    before: Option<Row>,
    after: Option<Row>,
}

#[derive(Debug)]
struct History {
    def: TableDef,
    changes: Vec<RowChange>,
    /// What they leave.
    rows: Vec<Row>,
}

/// Each row that is drawn is inserted, or else replaces or deletes the one that has its key.
fn history() -> impl Strategy<Value = History> {
    let steps = |def: TableDef| (vec((tables::row(&def), any::<bool>(), select_origin()), 1..40), Just(def));
    tables::table(18).prop_flat_map(steps).prop_map(|(steps, def)| {
        let (mut rows, mut changes) = (BTreeMap::new(), Vec::new());
        for (row, deletes, origin) in steps {
            let mut key = Vec::new();
            def.columns[0].ty.append_key(row[0].as_ref().unwrap(), &mut key);
            let before = rows.remove(&key);
            let after = (before.is_none() || !deletes).then_some(row);
            rows.extend(after.clone().map(|row| (key, row)));
            changes.push(RowChange { origin, before, after });
        }
        History { def, changes, rows: rows.into_values().collect() }
    })
}

fn select_origin() -> impl Strategy<Value = u32> {
    prop_oneof![9 => Just(SOURCE.server_id), 1 => 3..1u32 << 31]
}

/// One epoch with a commit for each change, encoded `step_bytes` at a time.
fn encode(history: &History, step_bytes: usize) -> Vec<Bytes> {
    let table = Arc::new(TableSchema::new(1000, TableKind::User, history.def.clone()));
    let mut epoch = EpochChanges {
        epoch: Epoch::new(3, 1),
        partitions: vec![Vec::new(), Vec::new()],
        clock: 1 << 40,
        ..Default::default()
    };
    for (lsn, RowChange { origin, before, after }) in history.changes.iter().enumerate() {
        let [before, after] = [before, after].map(|row| row.as_ref().map(|row| tables::image(&table.layout, row)));
        let change = match (before.as_deref(), after.as_deref()) {
            (Some(before), Some(after)) => Change::Update { before, after },
            (Some(before), None) => Change::Delete { before },
            (None, after) => Change::Write { after: after.unwrap() },
        };
        let mut changes = Vec::new();
        change.encode(Provenance { origin: *origin, ..Provenance::LOCAL }, &mut { Stamp::PENDING }, &mut changes);
        let (stamp, format) = (Stamp { time: 1 + lsn as u64, server_id: *origin }, Default::default());
        let piece =
            Piece { lsn: lsn as u64, stamp, format, table: table.clone(), changes: changes.into(), passive: false };
        epoch.partitions[lsn % 2].push(piece);
    }

    let (mut encoder, mut out) =
        (EpochEncoder::new(SOURCE, &epoch, Epoch::NONE, &Default::default()).unwrap(), EventBuffer::new(START));
    encoder.begin(&Catalog::new(1, u64::MAX).system_table(system::APPLY_STATUS).schema, 1, 0, &mut out);
    while encoder.fill(out.bytes.len() + step_bytes, &mut out) {}
    let mut rest = Bytes::from(out.bytes);
    let events = std::iter::from_fn(|| Some(rest.split_to(event::first(&rest)?.len()))).collect();
    assert!(rest.is_empty());
    events
}

fn fields(def: &TableDef, row: BinlogRow) -> Row {
    let field = |(value, ty): (BinlogValue, ColumnType)| match (value, ty.storage()) {
        (BinlogValue::Value(Value::NULL), _) => None,
        (BinlogValue::Value(Value::Bytes(bytes)), Storage::Prefixed { .. }) => Some(bytes),
        (BinlogValue::Value(value), Storage::Fixed { bytes }) => {
            let number: i128 = mysql::from_value(value);
            let field = number.to_le_bytes()[..bytes.into()].to_vec();
            // That crate does not extend the sign of a MEDIUMINT.
            assert!(bytes == 3 || ty.integer(&field) == Some(number), "{number} has the wrong sign for {ty:?}");
            Some(field)
        }
        (value, _) => panic!("{value:?} is no {ty:?}"),
    };
    row.unwrap().into_iter().zip(def.columns.iter().map(|column| column.ty)).map(field).collect()
}

fn read_independently(def: &TableDef, events: &[Bytes]) -> Vec<RowChange> {
    let crc32 = BinlogChecksumAlg::BINLOG_CHECKSUM_ALG_CRC32;
    let format = FormatDescriptionEvent::new(BinlogVersion::Version4).with_footer(BinlogEventFooter::new(crc32));
    let (mut maps, mut changes) = (HashMap::new(), Vec::new());
    for bytes in events {
        let event = Event::read(&format, &bytes[..]).unwrap();
        assert_eq!(event.checksum(), Some(event.calc_checksum(crc32).to_le_bytes()));
        match event.read_data().unwrap() {
            Some(EventData::TableMapEvent(map)) => drop(maps.insert(map.table_id(), map.into_owned())),
            Some(EventData::RowsEvent(rows)) if maps[&rows.table_id()].table_name() == def.name.table => {
                for images in rows.rows(&maps[&rows.table_id()]) {
                    let [before, after] = <[_; 2]>::from(images.unwrap()).map(|row| row.map(|row| fields(def, row)));
                    changes.push(RowChange { origin: event.header().server_id(), before, after });
                }
            }
            _ => {}
        }
    }
    changes
}

/// The rows of a replica that has been sent `events`.
async fn apply(def: &TableDef, events: Vec<Bytes>, batch_bytes: usize) -> Vec<Row> {
    let ((engine, table), (cores, loops)) = (tables::create(def).await, Cores::simulated(2));
    loops.into_iter().for_each(|core| drop(runtime::spawn(core)));
    let tuning = Tuning { batch_bytes: batch_bytes.into(), ..Tuning::default() };
    let mut applier = Applier::new(engine.clone(), &cores, 1, &[], tuning.into());
    let mut grouper = Grouper::new(Position { file: "binlog.000001".into(), offset: START }, true);
    let groups: Vec<_> = events.into_iter().filter_map(|event| grouper.push(event).unwrap()).collect();
    assert_eq!(groups.len(), 1);
    engine.make_durable(applier.apply(&groups[0], std::future::pending).await.unwrap()).await;
    let row = |image: &Vec<u8>| table.layout().fields(image).map(|field| field.map(Vec::from)).collect();
    system::rows(&engine, &table).iter().map(row).collect()
}

proptest! {
    #![proptest_config(crate::cases(96))]

    #[test]
    fn another_reader_sees_each_change_in_commit_order(history in history(), step_bytes in 0..20_000usize) {
        prop_assert_eq!(read_independently(&history.def, &encode(&history, step_bytes)), history.changes);
    }

    #[test]
    fn a_replica_ends_with_the_rows_of_its_source(mut history in history(), step_bytes in 0..20_000usize) {
        let applied = apply(&history.def, encode(&history, step_bytes), step_bytes);
        let mut rows = runtime::block_on(Backend::Epoll, applied).unwrap();
        rows.sort();
        history.rows.sort();
        prop_assert_eq!(rows, history.rows);
    }

    #[test]
    fn a_marker_reads_back_past_unknown_fields(history: u128, epochs: [u64; 2], counts: [u32; 4], clock in 0..1u64 << 62, tag in 9..=255u8) {
        let (marker, mut body) = (Marker { history, epoch: Epoch(epochs[0]), previous: Epoch(epochs[1]), counts, clock, horizon: clock / 2, truncated: Some(Stamp { time: clock, server_id: counts[0] }), original: None }, Vec::new());
        marker.encode(&mut body);
        body.extend([tag, 1, tag]);
        prop_assert_eq!(Marker::decode(&body), Ok(Some(marker)));
    }

    #[test]
    fn a_statement_reads_back(database in "\\PC{0,63}", sql in vec(any::<u8>(), 0..40)) {
        let mut body = Vec::new();
        Query { database: database.as_bytes(), sql: &sql }.encode(&mut body);
        let read = Query::decode(&body).unwrap();
        prop_assert_eq!((read.database, read.sql), (database.as_bytes(), &sql[..]));
    }
}
