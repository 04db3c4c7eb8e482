//! A server's binlog as the `mysql` crate decodes it. It shares no code with the server's own reader.

use std::collections::HashMap;

use mysql::binlog::events::{Event, EventData, TableMapEvent};
use mysql::binlog::row::BinlogRow;
use mysql::binlog::value::BinlogValue;
use mysql::{BinlogDumpFlags, BinlogRequest, BinlogStream, Value};

use super::bank::Rows;
use crate::common::Server;

const READER_ID: u32 = 9999;
const STATUS_TABLE: &str = "ndb_apply_status";

/// One transaction of the binlog.
#[derive(Debug, Default)]
pub struct Group {
    pub file: String,
    pub start: u64,
    pub end: u64,
    /// Statements other than BEGIN and COMMIT.
    pub ddl: Vec<String>,
    /// The server id and epoch of each `ndb_apply_status` row.
    pub status_rows: Vec<(u32, u64)>,
    pub changes: Vec<Change>,
}

/// A change to a row, of which only the integer columns are kept.
#[derive(Debug)]
pub struct Change {
    pub table: String,
    pub origin: u32,
    pub before: Option<Vec<i64>>,
    pub after: Option<Vec<i64>>,
}

impl Change {
    /// Panics unless the change starts from the row as `rows` has it.
    pub fn apply(&self, rows: &mut Rows) {
        if let Some(before) = &self.before {
            assert_eq!(rows.remove(&before[0]).as_ref(), Some(before), "{self:?} is out of order");
        }
        if let Some(after) = &self.after {
            assert_eq!(rows.insert(after[0], after.clone()), None, "{self:?} is out of order");
        }
    }
}

/// Every event from the oldest file on, waiting for more at the end.
pub fn follow(server: &Server) -> BinlogStream {
    server.connect().get_binlog_stream(BinlogRequest::new(READER_ID)).unwrap()
}

/// Every event of all that was committed so far.
pub fn events(server: &Server) -> Vec<Event> {
    server.position();
    let request = BinlogRequest::new(READER_ID).with_flags(BinlogDumpFlags::BINLOG_DUMP_NON_BLOCK);
    server.connect().get_binlog_stream(request).unwrap().map(Result::unwrap).collect()
}

pub fn groups(server: &Server) -> Vec<Group> {
    let (mut groups, mut file, mut tables) = (Vec::new(), String::new(), HashMap::<u64, TableMapEvent>::new());
    let (mut open, mut begun) = (None::<Group>, false);
    for event in events(server) {
        let header = event.header();
        match event.read_data().unwrap() {
            // Before the first format description the decoder takes the checksum for part of the name.
            Some(EventData::RotateEvent(rotate)) => file = rotate.name().chars().take("binlog.000001".len()).collect(),
            Some(EventData::AnonymousGtidEvent(_)) => {
                let start = (header.log_pos() - header.event_size()).into();
                assert!(open.replace(Group { file: file.clone(), start, ..Group::default() }).is_none());
            }
            Some(EventData::QueryEvent(query)) => {
                match &*query.query() {
                    "BEGIN" => begun = true,
                    "COMMIT" => begun = false,
                    ddl => open.as_mut().unwrap().ddl.push(ddl.into()),
                }
                if !begun {
                    groups.push(Group { end: header.log_pos().into(), ..open.take().unwrap() });
                }
            }
            Some(EventData::TableMapEvent(map)) => drop(tables.insert(map.table_id(), map.into_owned())),
            Some(EventData::RowsEvent(rows)) => {
                let (map, group) = (&tables[&rows.table_id()], open.as_mut().unwrap());
                for images in rows.rows(map) {
                    let (before, after) = images.unwrap();
                    let (before, after) = (before.map(integers), after.map(integers));
                    match (&*map.table_name(), after) {
                        (STATUS_TABLE, Some(row)) => group.status_rows.push((row[0] as u32, row[1] as u64)),
                        (table, after) => group.changes.push(Change {
                            table: table.into(),
                            origin: header.server_id(),
                            before,
                            after,
                        }),
                    }
                }
            }
            _ => {}
        }
    }
    assert!(open.is_none(), "the binlog ends inside a transaction");
    groups
}

/// The epochs of server `id` that the status rows of `groups` name, in the order of the log.
pub fn epochs(groups: &[Group], id: u32) -> Vec<u64> {
    groups.iter().flat_map(|group| &group.status_rows).filter(|row| row.0 == id).map(|row| row.1).collect()
}

fn integers(row: BinlogRow) -> Vec<i64> {
    let integer = |value| match value {
        BinlogValue::Value(Value::Int(number)) => Some(number),
        BinlogValue::Value(Value::UInt(number)) => Some(number as i64),
        _ => None,
    };
    row.unwrap().into_iter().filter_map(integer).collect()
}
