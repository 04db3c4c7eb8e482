//! Schema changes. Stored in the redo log, so their serde form is a file format.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{DatabaseDef, TableDef};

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
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ddl {
    CreateDatabase { def: DatabaseDef, if_not_exists: bool },
    DropDatabase { name: String, if_exists: bool },
    CreateTable { def: TableDef, if_not_exists: bool },
    DropTables { names: Vec<TableName>, if_exists: bool },
    Truncate { name: TableName },
    AlterTable { name: TableName, alterations: Vec<Alteration> },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Alteration {
    /// Without a name, the index is named after its first column.
    AddIndex {
        name: Option<String>,
        columns: Vec<String>,
        unique: bool,
    },
    DropIndex {
        name: String,
    },
}
