//! Schema changes, as statements ask for them.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{DatabaseDef, Reshape, TableDef};
use crate::value::{Collation, ColumnType, Environment, Rules, Settings, SqlMode, Zone};

/// Database and table names are case-sensitive, as on MySQL under Linux.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TableName {
    pub database: String,
    pub table: String,
}

impl TableName {
    pub fn new(database: impl Into<String>, table: impl Into<String>) -> Self {
        Self { database: database.into(), table: table.into() }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.table)
    }
}

/// One DDL statement, with names qualified and defaults filled in.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(clippy::large_enum_variant, reason = "there is one for a whole statement")]
pub enum Ddl {
    CreateDatabase {
        def: DatabaseDef,
        if_not_exists: bool,
    },
    AlterDatabase {
        def: DatabaseDef,
    },
    DropDatabase {
        name: String,
        if_exists: bool,
    },
    CreateTable {
        def: TableDef,
        if_not_exists: bool,
    },
    DropTables {
        names: Vec<TableName>,
        if_exists: bool,
    },
    Truncate {
        name: TableName,
    },
    /// Old and new names, applied in turn.
    RenameTables {
        pairs: Vec<(TableName, TableName)>,
    },
    AlterTable(Box<Alteration>),
}

/// ALTER TABLE, CREATE INDEX or DROP INDEX, worked out against the table as it was at the time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Alteration {
    /// If the table is no longer like this, the statement must be parsed again.
    pub from: TableDef,
    pub to: TableDef,
    pub reshape: Reshape,
    /// It was spelt CREATE INDEX or DROP INDEX, which need another privilege.
    pub is_index_statement: bool,
    /// It has no clause about columns, keys or options, and so reports no count of rows.
    pub only_renames: bool,
}

impl Alteration {
    /// Whether a column becomes AUTO_INCREMENT where no key says in which order InnoDB keeps the rows.
    pub fn numbers_unordered_rows(&self) -> bool {
        let Self { from, to, reshape, .. } = self;
        reshape.numbered_column(from, to).is_some() && from.primary_key.is_empty() && reshape.order.index.is_none()
    }

    pub fn changes_nothing(&self) -> bool {
        let Self { from, to, reshape, .. } = self;
        *to == TableDef { first_auto_increment: to.first_auto_increment, ..from.clone() }
            && reshape.keeps_store(from, to)
    }
}

impl Ddl {
    /// The definition that CREATE TABLE or ALTER TABLE leads to.
    pub fn new_table(&self) -> Option<&TableDef> {
        match self {
            Self::CreateTable { def, .. } => Some(def),
            Self::AlterTable(alteration) => Some(&alteration.to),
            _ => None,
        }
    }
}

/// What, beside its text, decides a statement's outcome. The binlog carries it to replicas.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DdlSettings {
    pub sql_mode: SqlMode,
    /// A name that means the same on every machine.
    pub time_zone: String,
    pub server_collation: Collation,
    /// CURRENT_TIMESTAMP, since 1970.
    pub now_us: i64,
}

impl Default for DdlSettings {
    fn default() -> Self {
        Self {
            sql_mode: SqlMode::DEFAULT,
            time_zone: Zone::UTC.name(),
            server_collation: Collation::Utf8mb4AiCi,
            now_us: 0,
        }
    }
}

impl DdlSettings {
    /// Those of a session's present statement.
    pub fn of(rules: Rules, server_collation: Collation) -> Self {
        let now_us = rules.unix_micros();
        Self { sql_mode: rules.mode(), time_zone: rules.zone().portable_name(now_us), server_collation, now_us }
    }

    /// Leaves out what makes no difference here. A MySQL replica may not know a zone's name, and checks dates that
    /// the statement does not touch.
    pub fn needed_for(mut self, ddl: &Ddl) -> Self {
        let may_zero_dates =
            !self.sql_mode.is_strict() && matches!(ddl, Ddl::AlterTable(it) if it.reshape.rebuilds(&it.from, &it.to));
        if ddl.new_table().is_some() && !may_zero_dates {
            self.sql_mode = self.sql_mode.allowing_zero_dates();
        }
        let is_zoned = |def: &TableDef| {
            def.columns.iter().any(|column| column.default_now || matches!(column.ty, ColumnType::Timestamp { .. }))
        };
        let had_zoned = matches!(ddl, Ddl::AlterTable(alteration) if is_zoned(&alteration.from));
        if had_zoned || ddl.new_table().is_some_and(is_zoned) {
            self
        } else {
            Self { time_zone: Zone::UTC.name(), ..self }
        }
    }

    pub fn environment(&self) -> Environment {
        let environment = Environment::default();
        let zone = Zone::find(&self.time_zone).unwrap_or(Zone::UTC);
        environment.configure(Settings { zone, mode: self.sql_mode, clock: Some(self.now_us), ..Settings::default() });
        environment
    }
}
