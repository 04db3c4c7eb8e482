//! All that one snapshot of a server shows.

use std::collections::BTreeMap;
use std::sync::Arc;

use epochline::epoch::Epoch;
use epochline::server::Node;
use epochline::store::{Access, RowRef, Table};
use epochline::txn::Engine;
use epochline::txn::system::{self, StatusRow};

use crate::model::{Key, Row};
use crate::schema::{self, ACCOUNTS, BADGES, DATABASE, Facts, ITEMS, JOURNAL};
use crate::site::SOURCE_ID;

#[derive(Default)]
pub struct View {
    /// The numbers of the transactions, each with its epoch on this server.
    pub journal: BTreeMap<usize, Epoch>,
    pub rows: BTreeMap<Key, (Row, Epoch)>,
    pub schema_steps: usize,
    pub open_epoch: Epoch,
    /// The first source's last epoch, according to `ndb_apply_status`.
    pub applied: Epoch,
    /// The last epoch in `ndb_binlog_index`.
    pub indexed: Epoch,
}

/// An epoch's place in the binlog: file, start and end.
pub type Place = (String, u64, u64);

impl View {
    pub fn of(node: &Node) -> Self {
        Self::of_engine(&node.engine)
    }

    pub fn of_engine(engine: &Arc<Engine>) -> Self {
        let (catalog, snapshot) = (engine.catalog(), engine.snapshot(None));
        let count = |table: &Table, access, visit: &mut dyn FnMut(RowRef)| {
            let mut scan = snapshot.scan(table, access, false);
            std::iter::from_fn(|| scan.next_row().map(&mut *visit)).count()
        };
        let (mut view, mut facts) = (Self { open_epoch: engine.open_epoch(), ..Self::default() }, Facts::new());
        facts.extend(catalog.database(DATABASE).map(|_| "database".into()));
        for table in catalog.tables(DATABASE) {
            let name = table.def().name.table.to_string();
            let modelled = [ACCOUNTS, ITEMS, BADGES].into_iter().find(|modelled| *modelled == name);
            let rows = count(table, Access::Unordered, &mut |row| {
                let field = |column| table.layout().field(row.image, column).unwrap();
                let number = |column| i64::from_le_bytes(field(column).try_into().unwrap());
                let is_new = match modelled {
                    Some(name) => {
                        let content = Row { value: number(1), padding: field(2).len() };
                        view.rows.insert((name, number(0)), (content, row.gci)).is_none()
                    }
                    None if name == JOURNAL => view.journal.insert(number(0) as usize, row.gci).is_none(),
                    None => facts.insert(format!("row in {name}")),
                };
                assert!(is_new, "{name} has key {} twice", number(0));
            });
            for (at, index) in table.def().indexes.iter().enumerate() {
                let entries = count(table, Access::Secondary(at, Default::default()), &mut |_| ());
                assert_eq!(entries, rows, "promise 2: index {} of {name} disagrees with its table", index.name);
                facts.extend((name == ITEMS).then(|| format!("index {}", index.name)));
            }
            facts.insert(format!("table {name}"));
        }
        view.schema_steps = schema::steps_taken(&facts);

        let status = catalog.system_table(system::APPLY_STATUS);
        count(&status, Access::Unordered, &mut |row| {
            let row = StatusRow::decode(status.layout(), row.image);
            view.applied = if row.server_id == SOURCE_ID { row.epoch } else { view.applied };
        });
        let index = catalog.system_table(system::BINLOG_INDEX);
        let mut newest_first = snapshot.scan(&index, Access::Primary(Default::default()), true);
        view.indexed = Epoch(newest_first.next_row().map_or(0, |row| system::number(index.layout(), row.image, 2)));
        view
    }
}

pub fn binlog_index(node: &Node) -> BTreeMap<Epoch, Place> {
    let table = node.engine.catalog().system_table(system::BINLOG_INDEX);
    let entry = |image: Vec<u8>| {
        let [start, epoch, end] = [0, 2, 10].map(|column| system::number(table.layout(), &image, column));
        let file = String::from_utf8_lossy(table.layout().field(&image, 1).unwrap()).into_owned();
        (Epoch(epoch), (file, start, end))
    };
    system::rows(&node.engine, &table).into_iter().map(entry).collect()
}
