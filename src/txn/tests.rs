//! Transactions against a model: random interleavings of writes, rollbacks, commits and snapshots.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use rand::prelude::*;

use super::*;
use crate::error::{Code, Result};
use crate::runtime::{Backend, block_on};
use crate::schema::{Column, DatabaseDef, Ddl, IndexDef, KeyRange, TableDef, TableName};
use crate::store::{Access, Edit, Table};
use crate::value::{Collation, ColumnType};

/// (id, indexed, unique), a byte each.
type Row = [u8; 3];
type Rows = BTreeMap<u8, Row>;

async fn create_table(engine: &Arc<Engine>) -> Arc<Table> {
    let ty = ColumnType::Int { bytes: 1, unsigned: true };
    let column = |name: &str| Column::new(name, ty);
    let index = |column: usize| IndexDef::new(column.to_string(), vec![column], column == 2);
    let (name, collation) = (TableName::new("d", "t"), Collation::Binary);
    let def = TableDef {
        name: name.clone(),
        collation,
        columns: ["id", "k", "u"].map(column).into(),
        primary_key: vec![0],
        indexes: vec![index(1), index(2)],
        first_auto_increment: 1,
        primary_options: Default::default(),
        labels: Default::default(),
    };
    let database = Ddl::CreateDatabase { def: DatabaseDef { name: "d".into(), collation }, if_not_exists: false };
    for ddl in [database, Ddl::CreateTable { def, if_not_exists: false }] {
        engine.change_schema(ddl, DdlText::new(String::new(), None), TxnOptions::default()).await.unwrap();
    }
    engine.catalog().table(&name).unwrap().clone()
}

fn check(snapshot: &Snapshot, table: &Table, expected: &Rows, rng: &mut StdRng) {
    let read = |access, reverse| {
        let mut scan = snapshot.scan(table, access, reverse);
        std::iter::from_fn(|| scan.next_row().map(|row| Row::try_from(&row.image[1..]).unwrap())).collect::<Vec<_>>()
    };
    let sorted = |mut rows: Vec<Row>| (rows.sort(), rows).1;
    assert_eq!(sorted(read(Access::Unordered, false)), expected.values().copied().collect::<Vec<_>>());
    for column in 0..3 {
        let (low, high, reverse) = (rng.random_range(0..4), rng.random_range(0..200), rng.random());
        let range = KeyRange::new(Bound::Excluded(&[low]), Bound::Included(&[high]));
        let found =
            read(if column == 0 { Access::Primary(range) } else { Access::Secondary(column - 1, range) }, reverse);
        assert!(found.is_sorted_by_key(|row| if reverse { !row[column] } else { row[column] }));
        let inside = expected.values().filter(|row| low < row[column] && row[column] <= high);
        assert_eq!(sorted(found), inside.copied().collect::<Vec<_>>());
    }
}

/// An open transaction, and the model's idea of its changes.
struct Open {
    txn: Transaction,
    changes: BTreeMap<u8, Option<Row>>,
}

impl Open {
    fn view(&self, committed: &Rows) -> Rows {
        let kept = committed.values().filter(|row| !self.changes.contains_key(&row[0]));
        kept.chain(self.changes.values().flatten()).map(|row| (row[0], *row)).collect()
    }

    async fn write(&mut self, table: &Arc<Table>, committed: &Rows, rng: &mut StdRng) -> Result<()> {
        let id = rng.random_range(0..100);
        let new =
            [if rng.random_bool(0.9) { id } else { rng.random_range(0..100) }, rng.random_range(0..6), rng.random()];
        let (image, view) = ([&[0], &new[..]].concat(), self.view(committed));
        let edit = view
            .contains_key(&id)
            .then(|| *[Edit::Update, Edit::Update, Edit::Delete, Edit::Lock].choose(rng).unwrap());
        let result = match edit {
            None => self.txn.insert(table, &image).await,
            Some(edit) => {
                let show = |row: crate::store::RowRef, out: &mut Vec<u8>| {
                    assert_eq!(row.image[1..], view[&id]);
                    out.extend(&image);
                    Ok(edit)
                };
                self.txn.modify(table, &[id], show).await.map(|found| assert!(found))
            }
        };
        let writes = matches!(edit, None | Some(Edit::Update));
        let clashes = writes && view.values().any(|row| row[0] != id && (row[0] == new[0] || row[2] == new[2]));
        match result.as_ref().map_err(|error| error.code()) {
            Err(Code::LOCK_WAIT_TIMEOUT) => {}
            outcome => assert_eq!(outcome.err(), clashes.then_some(Code::DUPLICATE_ENTRY)),
        }
        result?;
        if matches!(edit, Some(Edit::Update | Edit::Delete)) {
            self.changes.insert(id, None);
        }
        self.changes.extend(writes.then_some((new[0], Some(new))));
        Ok(())
    }
}

async fn play(seed: u64) {
    let (mut rng, engine) = (StdRng::seed_from_u64(seed), Engine::temporary(1 + seed as usize % 3));
    let table = create_table(&engine).await;
    let begin = || Open {
        txn: engine.begin(TxnOptions { lock_wait: Duration::ZERO, ..TxnOptions::default() }),
        changes: [].into(),
    };
    let (mut committed, mut open, mut snapshots) = (Rows::new(), [begin(), begin(), begin()], Vec::new());
    for _ in 0..2000 {
        let one = open.choose_mut(&mut rng).unwrap();
        match rng.random_range(0..20) {
            0..=11 => {
                let (savepoint, changes) = (one.txn.savepoint(), one.changes.clone());
                let first = one.write(&table, &committed, &mut rng).await;
                if first.and(one.write(&table, &committed, &mut rng).await).is_err() || rng.random_bool(0.1) {
                    one.txn.rollback_to(&savepoint);
                    one.changes = changes;
                }
            }
            12..=15 => {
                committed = one.view(&committed);
                std::mem::replace(one, begin()).txn.commit().await.unwrap();
            }
            16 => *one = begin(),
            17 => check(&engine.snapshot(Some(&one.txn)), &table, &one.view(&committed), &mut rng),
            _ if snapshots.len() < 3 && rng.random() => snapshots.push((engine.snapshot(None), committed.clone())),
            _ if !snapshots.is_empty() => {
                let (snapshot, rows) = snapshots.swap_remove(rng.random_range(0..snapshots.len()));
                check(&snapshot, &table, &rows, &mut rng);
            }
            _ => {}
        }
    }
    drop((open, snapshots));
    for partition in 0..table.partitions() {
        table.latch(partition).purge(engine.horizon(), usize::MAX);
    }
    check(&engine.snapshot(None), &table, &committed, &mut rng);
    assert_eq!(table.row_count_estimate(), committed.len(), "deleted rows are freed");
    assert!(engine.memory_used() < 32 << 10, "old versions are no longer counted");
}

#[test]
fn every_snapshot_and_index_agrees_with_the_model() {
    for seed in 0..6 {
        block_on(Backend::Epoll, play(seed)).unwrap();
    }
}
