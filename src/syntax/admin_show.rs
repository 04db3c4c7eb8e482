//! SHOW and DESCRIBE.

use super::cursor::{Cursor, TableReference};
use crate::error::Result;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Show {
    /// `old_names`: asked for as SHOW SLAVE STATUS, whose columns say Master and Slave.
    ReplicaStatus {
        old_names: bool,
    },
    Replicas {
        old_names: bool,
    },
    BinaryLogStatus,
    BinaryLogs,
    ClusterNodes,
    /// Of one table, or of all.
    ConflictRules {
        table: Option<TableReference>,
    },
    /// A list of what the whole server has.
    List(Listing),
    /// A list of what a database has.
    ListIn(Listing, Option<String>),
    /// A list of what a table has.
    ListOf(Listing, TableReference),
    CreateDatabase {
        name: String,
        if_not_exists: bool,
    },
    CreateTable {
        table: TableReference,
    },
    Variables {
        global: bool,
    },
    Status {
        global: bool,
    },
}

/// The statements that list some columns of a view of `information_schema`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    Databases,
    Engines,
    Plugins,
    CharacterSets,
    Collations,
    Routines,
    Tables,
    FullTables,
    TableStatus,
    Triggers,
    Events,
    Columns,
    FullColumns,
    Indexes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Filter {
    All,
    Like(String),
    /// The text of the condition.
    Where(String),
}

type Spellings = &'static [(&'static [&'static str], Listing)];

const OF_SERVER: Spellings = &[
    (&["DATABASES", "SCHEMAS"], Listing::Databases),
    (&["CHARACTER SET", "CHAR SET", "CHARSET"], Listing::CharacterSets),
    (&["COLLATION"], Listing::Collations),
    (&["PROCEDURE STATUS", "FUNCTION STATUS"], Listing::Routines),
];
const OF_DATABASE: Spellings = &[
    (&["TABLES"], Listing::Tables),
    (&["FULL TABLES"], Listing::FullTables),
    (&["TABLE STATUS"], Listing::TableStatus),
    (&["TRIGGERS", "FULL TRIGGERS"], Listing::Triggers),
    (&["EVENTS"], Listing::Events),
];
const OF_TABLE: Spellings = &[
    (&["COLUMNS", "FIELDS"], Listing::Columns),
    (&["FULL COLUMNS", "FULL FIELDS"], Listing::FullColumns),
    (&["INDEX", "INDEXES", "KEYS"], Listing::Indexes),
];

pub(super) fn describe(cursor: &mut Cursor) -> Result<(Show, Filter)> {
    if !cursor.sees_identifier() || cursor.sees("FORMAT =") {
        return Err(cursor.unsupported("DESCRIBE"));
    }
    let table = cursor.table_reference()?;
    let filter = if cursor.at_end() { Filter::All } else { Filter::Like(cursor.word_or_string()?) };
    Ok((Show::ListOf(Listing::Columns, table), filter))
}

pub(super) fn show(cursor: &mut Cursor) -> Result<(Show, Filter)> {
    let Some(show) = accept_filterable(cursor)? else { return Ok((unfiltered(cursor)?, Filter::All)) };
    let filter = if cursor.accept("WHERE") {
        Filter::Where(cursor.rest()?)
    } else if !matches!(show, Show::ListOf(Listing::Indexes, _)) && cursor.accept("LIKE") {
        Filter::Like(cursor.string()?)
    } else {
        Filter::All
    };
    Ok((show, filter))
}

fn accept_listing(cursor: &mut Cursor, spellings: Spellings) -> Option<Listing> {
    spellings.iter().find(|(words, _)| cursor.accept_any(words)).map(|&(_, listing)| listing)
}

fn accept_filterable(cursor: &mut Cursor) -> Result<Option<Show>> {
    let global = !cursor.accept_any(&["SESSION", "LOCAL"]) && cursor.accept("GLOBAL");
    Ok(Some(if cursor.accept("VARIABLES") {
        Show::Variables { global }
    } else if cursor.accept("STATUS") {
        Show::Status { global }
    } else if let Some(listing) = accept_listing(cursor, OF_SERVER) {
        Show::List(listing)
    } else if let Some(listing) = accept_listing(cursor, OF_DATABASE) {
        Show::ListIn(listing, from_database(cursor)?)
    } else if let Some(listing) = accept_listing(cursor, OF_TABLE) {
        if !cursor.accept("IN") {
            cursor.expect("FROM")?;
        }
        let TableReference { database, table } = cursor.table_reference()?;
        Show::ListOf(listing, TableReference { database: from_database(cursor)?.or(database), table })
    } else {
        return Ok(None);
    }))
}

fn from_database(cursor: &mut Cursor) -> Result<Option<String>> {
    cursor.accept_any(&["FROM", "IN"]).then(|| cursor.database_name()).transpose()
}

fn unfiltered(cursor: &mut Cursor) -> Result<Show> {
    Ok(if cursor.accept("REPLICA STATUS") {
        Show::ReplicaStatus { old_names: false }
    } else if cursor.accept("SLAVE STATUS") {
        Show::ReplicaStatus { old_names: true }
    } else if cursor.accept("REPLICAS") {
        Show::Replicas { old_names: false }
    } else if cursor.accept("SLAVE HOSTS") {
        Show::Replicas { old_names: true }
    } else if cursor.accept_any(&["BINARY LOG STATUS", "MASTER STATUS"]) {
        Show::BinaryLogStatus
    } else if cursor.accept_any(&["BINARY LOGS", "MASTER LOGS"]) {
        Show::BinaryLogs
    } else if cursor.accept_any(&["ENGINES", "STORAGE ENGINES"]) {
        Show::List(Listing::Engines)
    } else if cursor.accept("CONFLICT RULES") {
        Show::ConflictRules { table: cursor.accept("FOR").then(|| cursor.table_reference()).transpose()? }
    } else if cursor.accept("CLUSTER NODES") {
        Show::ClusterNodes
    } else if cursor.accept("PLUGINS") {
        Show::List(Listing::Plugins)
    } else if cursor.accept_any(&["CREATE DATABASE", "CREATE SCHEMA"]) {
        Show::CreateDatabase { if_not_exists: cursor.accept("IF NOT EXISTS"), name: cursor.database_name()? }
    } else if cursor.accept("CREATE TABLE") {
        Show::CreateTable { table: cursor.table_reference()? }
    } else if cursor.accept("CREATE") {
        return Err(cursor.unsupported("SHOW CREATE"));
    } else {
        cursor.accept("FULL");
        cursor.refuse("SHOW", &["RELAYLOG EVENTS", "OPEN TABLES"])?;
        return Err(cursor.unsupported("SHOW"));
    })
}
