//! One account's privileges: global, by database pattern and by table.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Privileges;
use crate::schema::TableName;
use crate::syntax::Level;
use crate::value::Collation;

/// No map holds an empty set.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Grants {
    pub global: Privileges,
    databases: BTreeMap<String, Privileges>,
    tables: BTreeMap<String, BTreeMap<String, Privileges>>,
}

pub(super) fn matches(pattern: &str, text: &str) -> bool {
    Collation::Utf8mb4Bin.like(text.as_bytes(), pattern.as_bytes(), b"\\") == Some(true)
}

/// Orders the patterns that match one name: the later its first wildcard, the narrower a pattern.
pub(super) fn narrowness(pattern: &str) -> usize {
    let (mut characters, mut plain) = (pattern.chars(), 0);
    while let Some(character) = characters.next() {
        match character {
            '%' | '_' => return 2 * plain + usize::from(character == '_'),
            '\\' => _ = characters.next(),
            _ => {}
        }
        plain += 1;
    }
    usize::MAX
}

impl Grants {
    /// As in MySQL, only the narrowest pattern that matches counts.
    pub fn on_database(&self, name: &str) -> Privileges {
        let by_pattern = || {
            let matching = self.databases.iter().filter(|(pattern, _)| matches(pattern, name));
            matching.max_by_key(|(pattern, _)| narrowness(pattern)).map(|(_, privileges)| privileges)
        };
        self.global
            | self.databases.get(name).filter(|_| !name.contains('\\')).or_else(by_pattern).copied().unwrap_or_default()
    }

    pub fn on_table(&self, name: &TableName) -> Privileges {
        self.on_database(&name.database) | self.on_table_alone(name)
    }

    fn on_table_alone(&self, name: &TableName) -> Privileges {
        self.tables.get(&name.database).and_then(|tables| tables.get(&name.table)).copied().unwrap_or_default()
    }

    /// What holds for everything that `level` names. A pattern is covered only by the same pattern.
    pub fn over(&self, level: &Level) -> Privileges {
        match level {
            Level::Table(name) => self.on_table(name),
            Level::Database(name) if !name.contains(['%', '_', '\\']) => self.on_database(name),
            _ => self.global | self.at(level),
        }
    }

    pub fn has_tables_in(&self, database: &str) -> bool {
        self.tables.contains_key(database)
    }

    /// What was granted at exactly this level.
    pub fn at(&self, level: &Level) -> Privileges {
        match level {
            Level::Global => self.global,
            Level::Database(pattern) => self.databases.get(pattern).copied().unwrap_or_default(),
            Level::Table(name) => self.on_table_alone(name),
        }
    }

    pub fn set(&mut self, level: &Level, privileges: Privileges) {
        let put = |map: &mut BTreeMap<String, Privileges>, name: &String| match privileges.is_empty() {
            true => map.remove(name),
            false => map.insert(name.clone(), privileges),
        };
        match level {
            Level::Global => self.global = privileges,
            Level::Database(pattern) => _ = put(&mut self.databases, pattern),
            Level::Table(name) => {
                put(self.tables.entry(name.database.clone()).or_default(), &name.table);
                self.tables.retain(|_, tables| !tables.is_empty());
            }
        }
    }

    /// The grants below the global level.
    pub fn below_global(&self) -> impl Iterator<Item = (Level, Privileges)> {
        let databases = self.databases.iter().map(|(pattern, granted)| (Level::Database(pattern.clone()), *granted));
        databases.chain(self.tables.iter().flat_map(|(database, tables)| {
            tables.iter().map(move |(table, granted)| (Level::Table(TableName::new(database, table)), *granted))
        }))
    }
}
