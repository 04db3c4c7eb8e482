//! The catalog: databases and tables by name. Each schema change makes a new one.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{SchemaChange, system};
use crate::error::{Code, Error, Result};
use crate::schema::{DatabaseDef, TableId, TableKind, TableName, TableSchema};
use crate::store::{Memory, Table};
use crate::value::Collation;

#[derive(Clone)]
pub struct Catalog {
    partitions: usize,
    memory: Arc<Memory>,
    databases: BTreeMap<String, DatabaseDef>,
    by_name: BTreeMap<Arc<TableName>, Arc<Table>>,
    by_id: BTreeMap<TableId, Arc<Table>>,
    next_id: TableId,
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

    pub fn databases(&self) -> impl Iterator<Item = &DatabaseDef> {
        self.databases.values()
    }

    pub fn table(&self, name: &TableName) -> Result<&Arc<Table>> {
        self.by_name.get(name).ok_or_else(|| Error::new(Code::UNKNOWN_TABLE, format!("Table '{name}' doesn't exist")))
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

    fn add(&mut self, table: Arc<Table>) {
        self.next_id = self.next_id.max(table.schema.id + 1);
        if table.kind() != TableKind::Internal {
            self.by_name.insert(Arc::new(table.def().name.clone()), table.clone());
        }
        self.by_id.insert(table.schema.id, table);
    }

    /// Whether a step that was read from a file may be applied. `before` has the tables whose rows it may take.
    pub fn admits(&self, change: &SchemaChange, before: Option<&Catalog>) -> bool {
        let is_users = |id| (system::FIRST_USER_TABLE..TableId::MAX).contains(id);
        match change {
            SchemaChange::CreateDatabase(_) | SchemaChange::DropDatabase(_) => true,
            SchemaChange::DropTable(id) => is_users(id),
            SchemaChange::CreateTable { id, def, rows_of } => {
                let has_same_rows =
                    |old: &Arc<Table>| old.def().columns == def.columns && old.def().primary_key == def.primary_key;
                is_users(id)
                    && !self.by_id.contains_key(id)
                    && !self.by_name.contains_key(&def.name)
                    && def.is_well_formed()
                    && rows_of.is_none_or(|old| {
                        old < *id && before.and_then(|it| it.table_by_id(old)).is_some_and(has_same_rows)
                    })
            }
        }
    }

    /// Carries out one step of a DDL statement. A table that is to take over rows is left empty.
    pub fn apply(&mut self, change: &SchemaChange) {
        match change {
            SchemaChange::CreateDatabase(def) => drop(self.databases.insert(def.name.clone(), def.clone())),
            SchemaChange::DropDatabase(name) => drop(self.databases.remove(name)),
            SchemaChange::CreateTable { id, def, .. } => {
                let schema = TableSchema::new(*id, TableKind::User, def.clone());
                self.add(Table::new(schema, self.partitions, &self.memory));
            }
            SchemaChange::DropTable(id) => {
                if let Some(table) = self.by_id.remove(id) {
                    self.by_name.remove(&table.def().name);
                }
            }
        }
    }
}
