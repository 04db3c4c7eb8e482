//! The catalog: databases and tables by name. Each schema change makes a new one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::{SchemaChange, system};
use crate::error::{Code, Error, Result};
use crate::schema::{DatabaseDef, TableDef, TableId, TableKind, TableName, TableSchema};
use crate::store::{Memory, Table};
use crate::syntax::Definitions;
use crate::value::Collation;

#[derive(Clone)]
pub struct Catalog {
    partitions: usize,
    memory: Arc<Memory>,
    databases: BTreeMap<String, DatabaseDef>,
    by_name: BTreeMap<Arc<TableName>, Arc<Table>>,
    by_id: BTreeMap<TableId, Arc<Table>>,
    next_id: TableId,
    /// Shared by all versions of the catalog, as a statement names its new table long before it commits.
    next_unreserved_id: Arc<AtomicU32>,
}

impl Catalog {
    /// The catalog of a new server.
    pub fn new(partitions: usize, memory_limit: u64) -> Self {
        let database =
            |name: &str| (name.to_owned(), DatabaseDef { name: name.into(), collation: Collation::Utf8mb4AiCi });
        let mut catalog = Self {
            partitions,
            memory: Memory::new(memory_limit),
            databases: [system::DATABASE, system::OWN_DATABASE].map(database).into(),
            by_name: BTreeMap::new(),
            by_id: BTreeMap::new(),
            next_id: system::FIRST_USER_TABLE,
            next_unreserved_id: Arc::default(),
        };
        for schema in system::tables() {
            catalog.add(Table::new(schema, partitions, &catalog.memory));
        }
        catalog
    }

    pub fn partitions(&self) -> usize {
        self.partitions
    }

    pub fn database(&self, name: &str) -> Option<&DatabaseDef> {
        self.databases.get(name)
    }

    pub fn find_database(&self, name: &str) -> Result<&DatabaseDef> {
        self.database(name).ok_or_else(|| Error::new(Code::UNKNOWN_DATABASE, format!("Unknown database '{name}'")))
    }

    pub fn databases(&self) -> impl Iterator<Item = &DatabaseDef> {
        self.databases.values()
    }

    pub fn table(&self, name: &TableName) -> Result<&Arc<Table>> {
        self.by_name.get(name).ok_or_else(|| unknown_table(name))
    }

    pub fn tables(&self, database: &str) -> impl Iterator<Item = &Arc<Table>> {
        let tables = self.by_name.range(TableName::new(database, "")..).map(|(_, table)| table);
        tables.take_while(move |table| table.def().name.database == database)
    }

    pub fn table_by_id(&self, id: TableId) -> Option<&Arc<Table>> {
        self.by_id.get(&id)
    }

    /// One of the tables named in [`system`].
    pub fn system_table(&self, id: TableId) -> Arc<Table> {
        self.by_id[&id].clone()
    }

    /// System tables first.
    pub fn all_tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.by_id.values()
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    pub fn next_id(&self) -> TableId {
        self.next_id
    }

    /// Keeps the ids of dropped tables from being used again.
    pub fn raise_next_id(&mut self, id: TableId) {
        self.next_id = self.next_id.max(id);
    }

    pub(super) fn reserve_id(&self) -> TableId {
        self.next_unreserved_id.fetch_max(self.next_id, Relaxed);
        self.next_unreserved_id.fetch_add(1, Relaxed)
    }

    /// An empty table that is not yet listed.
    pub(super) fn new_table(&self, schema: TableSchema) -> Arc<Table> {
        Table::new(schema, self.partitions, &self.memory)
    }

    pub(super) fn add(&mut self, table: Arc<Table>) {
        self.next_id = self.next_id.max(table.schema.id + 1);
        if table.kind() != TableKind::Internal {
            self.by_name.insert(Arc::new(table.def().name.clone()), table.clone());
        }
        self.by_id.insert(table.schema.id, table);
    }

    /// Whether a step that was read from a file may be applied.
    pub fn admits(&self, change: &SchemaChange) -> bool {
        let is_users = |id| (system::FIRST_USER_TABLE..TableId::MAX).contains(id);
        match change {
            SchemaChange::CreateDatabase(_) | SchemaChange::DropDatabase(_) => true,
            SchemaChange::DropTable(id) => is_users(id),
            SchemaChange::CreateTable { id, def, .. } => {
                is_users(id)
                    && !self.by_id.contains_key(id)
                    && !self.by_name.contains_key(&def.name)
                    && def.is_well_formed()
            }
        }
    }

    /// Whether the rows that such a step takes over, if any, are here and can fill its table.
    pub(super) fn has_rows_for(&self, change: &SchemaChange) -> bool {
        let SchemaChange::CreateTable { id, def, rows_of: Some(old), reshape } = change else { return true };
        let fits = |old: &TableDef| match reshape {
            Some(reshape) => reshape.is_well_formed(old, def),
            None => old.columns == def.columns && old.primary_key == def.primary_key,
        };
        old < id && def.is_well_formed() && self.table_by_id(*old).is_some_and(|old| fits(old.def()))
    }

    /// Carries out one step of a DDL statement. A table that is to take over rows is left empty.
    pub fn apply(&mut self, change: &SchemaChange) {
        match change {
            SchemaChange::CreateDatabase(def) => drop(self.databases.insert(def.name.clone(), def.clone())),
            SchemaChange::DropDatabase(name) => drop(self.databases.remove(name)),
            SchemaChange::CreateTable { id, def, .. } => {
                let schema = TableSchema::new(*id, TableKind::User, def.clone());
                self.add(self.new_table(schema));
            }
            SchemaChange::DropTable(id) => {
                if let Some(table) = self.by_id.remove(id) {
                    self.by_name.remove(&table.def().name);
                }
            }
        }
    }
}

pub(super) fn unknown_table(name: &TableName) -> Error {
    Error::new(Code::UNKNOWN_TABLE, format!("Table '{name}' doesn't exist"))
}

impl Definitions for Catalog {
    fn database_collation(&self, name: &str) -> Result<Collation> {
        self.find_database(name).map(|database| database.collation)
    }

    fn table_def(&self, name: &TableName) -> Result<&TableDef> {
        self.table(name).map(|table| table.def())
    }
}
