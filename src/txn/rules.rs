//! Keeps each table's way of logging in step with `mysql.ndb_replication` and the catalog.
//!
//! What the rows mean is `conflict`'s business. Here, each commit that changes them or the schema asks it
//! about every table, and a client's fails if it would leave one with a rule that cannot work.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::{Catalog, Engine, Transaction, system};
use crate::error::Result;
use crate::schema::{LogFormat, TableKind, TableSchema};
use crate::store::{Access, Scan, Table, TxnState, View};

/// A row of `mysql.ndb_replication`.
#[derive(Clone, Debug)]
pub struct RuleRow {
    pub database: Vec<u8>,
    pub table: Vec<u8>,
    pub server_id: u32,
    pub binlog_type: u32,
    pub function: Option<Vec<u8>>,
}

impl std::fmt::Display for RuleRow {
    /// Its key.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [database, table] = [&self.database, &self.table].map(|name| String::from_utf8_lossy(name));
        write!(f, "('{database}', '{table}', {})", self.server_id)
    }
}

/// Says how a table is logged, or why its rule cannot work.
pub type RuleBook = fn(&Engine, &Catalog, &[RuleRow], &TableSchema) -> Result<LogFormat>;

#[derive(Default)]
pub(super) struct Rules {
    book: OnceLock<RuleBook>,
    rows: Mutex<Arc<[RuleRow]>>,
}

/// The rules as they will be after a commit.
pub(super) struct Review {
    rows: Arc<[RuleRow]>,
    formats: Vec<(Arc<Table>, LogFormat)>,
}

/// All that are committed, durable or not, and the changes of `own`.
fn read_rows(catalog: &Catalog, own: Option<&Arc<TxnState>>) -> Arc<[RuleRow]> {
    let table = catalog.system_table(system::RULES);
    let mut scan = Scan::new(&table, View { own, ..View::COMMITTED }, Access::Primary(Default::default()), false);
    let next = || {
        let (layout, image) = (table.layout(), scan.next_row()?.image);
        let [database, table, function] = [0, 1, 4].map(|column| layout.field(image, column).map(<[u8]>::to_vec));
        let [server_id, binlog_type] = [2, 3].map(|column| system::number(layout, image, column) as u32);
        Some(RuleRow { database: database?, table: table?, server_id, binlog_type, function })
    };
    std::iter::from_fn(next).collect()
}

impl Engine {
    /// Sets up the recovered tables. One whose rule does not work stops an applier that meets it.
    pub fn set_rule_book(&self, book: RuleBook) {
        self.rules.book.get_or_init(|| book);
        let catalog = self.catalog();
        self.review(&catalog, read_rows(&catalog, None), false).into_iter().for_each(|rules| self.install_rules(rules));
    }

    /// Another allocation after each change of the rows or the schema.
    pub fn rule_rows(&self) -> Arc<[RuleRow]> {
        self.rules.rows.lock().clone()
    }

    fn review(&self, catalog: &Catalog, rows: Arc<[RuleRow]>, is_strict: bool) -> Result<Review> {
        let mut formats = Vec::new();
        let Some(book) = self.rules.book.get() else { return Ok(Review { rows, formats }) };
        let (old_catalog, old_rows) = (self.catalog(), self.rule_rows());
        // A rule that was broken before must not stand in the way of mending another.
        let was_broken = |table: &Table| {
            old_catalog
                .table(&table.def().name)
                .is_ok_and(|old| book(self, &old_catalog, &old_rows, &old.schema).is_err())
        };
        for table in catalog.all_tables().filter(|table| table.kind() == TableKind::User) {
            let format = match book(self, catalog, &rows, &table.schema) {
                Ok(format) => format,
                Err(error) if is_strict && !was_broken(table) => return Err(error),
                Err(_) => LogFormat { latest_wins: false, ..LogFormat::FULL },
            };
            let is_logged =
                format.is_logged && self.switches.filters.lock().admits_database(&table.def().name.database);
            formats.push((table.clone(), LogFormat { is_logged, ..format }));
        }
        Ok(Review { rows, formats })
    }

    pub(super) fn install_rules(&self, review: Review) {
        review.formats.into_iter().for_each(|(table, format)| table.set_format(format));
        *self.rules.rows.lock() = review.rows;
    }
}

impl Transaction {
    /// The caller holds the schema's turn. An applier takes whatever its source has taken.
    pub(super) fn review_rules(&self, catalog: &Catalog) -> Result<Review> {
        self.engine.review(catalog, read_rows(catalog, Some(&self.state)), !self.state.is_applier)
    }

    /// Fails now if the commit would, for what this transaction has done to `mysql.ndb_replication`.
    #[inline]
    pub fn check_rules(&self) -> Result<()> {
        if self.touches(TableKind::Rules) { self.review_rules(&self.engine.catalog()).map(drop) } else { Ok(()) }
    }
}
