//! Administration statements: SHOW, DESCRIBE, FLUSH, PURGE and the control of replication.

use super::admin_purge::{self, Purge};
use super::admin_source::{self, SourceOptions};
use super::cursor::{Cursor, TableReference};
use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AdminStatement {
    ChangeSource(SourceOptions),
    StartReplica { receiver: bool, applier: bool },
    StopReplica { receiver: bool, applier: bool },
    ResetReplica { all: bool },
    FlushEngineLogs,
    FlushLogs,
    PurgeLogs(Purge),
    Show(Show),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Show {
    /// `old_names`: asked for as SHOW SLAVE STATUS, whose columns say Master and Slave.
    ReplicaStatus {
        old_names: bool,
    },
    BinaryLogStatus,
    BinaryLogs,
    /// Of one table, or of all.
    ConflictRules {
        table: Option<TableReference>,
    },
    Databases {
        like: Option<String>,
    },
    Tables {
        database: Option<String>,
        full: bool,
        like: Option<String>,
    },
    Columns {
        table: TableReference,
        full: bool,
        like: Option<String>,
    },
    Indexes {
        table: TableReference,
    },
    CreateDatabase {
        name: String,
    },
    CreateTable {
        table: TableReference,
    },
    Variables {
        global: bool,
        like: Option<String>,
    },
    Status {
        like: Option<String>,
    },
    Warnings,
}

const VERBS: &[&str] = &["SHOW", "DESCRIBE", "DESC", "CHANGE", "START", "STOP", "RESET", "FLUSH", "PURGE"];

/// `None` if `sql` is no administration statement.
pub fn parse_admin(sql: &str) -> Result<Option<AdminStatement>> {
    let Some(mut cursor) = Cursor::open(sql, VERBS)? else { return Ok(None) };
    if cursor.sees("START TRANSACTION") {
        return Ok(None);
    }
    let statement = statement(&mut cursor)?;
    cursor.refuse("", &["FOR CHANNEL"])?;
    cursor.expect_end()?;
    Ok(Some(statement))
}

fn statement(cursor: &mut Cursor) -> Result<AdminStatement> {
    if cursor.accept("SHOW") {
        show(cursor).map(AdminStatement::Show)
    } else if cursor.accept_any(&["DESCRIBE", "DESC"]) {
        describe(cursor).map(AdminStatement::Show)
    } else if cursor.accept("CHANGE") {
        cursor.keep_secret();
        cursor.refuse("CHANGE", &["REPLICATION FILTER"])?;
        if !cursor.accept("MASTER TO") {
            cursor.expect("REPLICATION SOURCE TO")?;
        }
        admin_source::options(cursor).map(AdminStatement::ChangeSource)
    } else if cursor.accept_any(&["START REPLICA", "START SLAVE"]) {
        cursor.keep_secret();
        let (receiver, applier) = threads(cursor)?;
        cursor.refuse("START REPLICA", &["UNTIL", "USER", "PASSWORD", "DEFAULT_AUTH", "PLUGIN_DIR"])?;
        Ok(AdminStatement::StartReplica { receiver, applier })
    } else if cursor.accept_any(&["STOP REPLICA", "STOP SLAVE"]) {
        let (receiver, applier) = threads(cursor)?;
        Ok(AdminStatement::StopReplica { receiver, applier })
    } else if cursor.accept_any(&["RESET REPLICA", "RESET SLAVE"]) {
        Ok(AdminStatement::ResetReplica { all: cursor.accept("ALL") })
    } else if cursor.accept("FLUSH") {
        cursor.accept_any(&["NO_WRITE_TO_BINLOG", "LOCAL"]);
        if cursor.accept("ENGINE LOGS") {
            return Ok(AdminStatement::FlushEngineLogs);
        }
        if !cursor.accept_any(&["LOGS", "BINARY LOGS"]) {
            return Err(cursor.unsupported("FLUSH"));
        }
        Ok(AdminStatement::FlushLogs)
    } else if cursor.accept_any(&["PURGE BINARY LOGS", "PURGE MASTER LOGS"]) {
        admin_purge::purge(cursor).map(AdminStatement::PurgeLogs)
    } else {
        cursor.keep_secret();
        cursor.refuse("", &["RESET BINARY LOGS", "RESET MASTER", "RESET PERSIST"])?;
        cursor.refuse("", &["START GROUP_REPLICATION", "STOP GROUP_REPLICATION"])?;
        cursor.advance();
        Err(cursor.syntax_error())
    }
}

/// Whether the statement means the receiver, and whether it means the applier.
fn threads(cursor: &mut Cursor) -> Result<(bool, bool)> {
    let (mut receiver, mut applier) = (false, false);
    loop {
        if cursor.accept_any(&["IO_THREAD", "RELAY_THREAD"]) {
            receiver = true;
        } else if cursor.accept("SQL_THREAD") {
            applier = true;
        } else if receiver || applier {
            return Err(cursor.syntax_error());
        } else {
            return Ok((true, true));
        }
        if !cursor.accept(",") {
            return Ok((receiver, applier));
        }
    }
}

fn describe(cursor: &mut Cursor) -> Result<Show> {
    if !cursor.sees_identifier() || cursor.sees("FORMAT =") {
        return Err(cursor.unsupported("DESCRIBE"));
    }
    let table = cursor.table_reference()?;
    let like = if cursor.at_end() { None } else { Some(cursor.word_or_string()?) };
    Ok(Show::Columns { table, full: false, like })
}

fn show(cursor: &mut Cursor) -> Result<Show> {
    Ok(if cursor.accept("REPLICA STATUS") {
        Show::ReplicaStatus { old_names: false }
    } else if cursor.accept("SLAVE STATUS") {
        Show::ReplicaStatus { old_names: true }
    } else if cursor.accept_any(&["BINARY LOG STATUS", "MASTER STATUS"]) {
        Show::BinaryLogStatus
    } else if cursor.accept("CONFLICT RULES") {
        Show::ConflictRules { table: cursor.accept("FOR").then(|| cursor.table_reference()).transpose()? }
    } else if cursor.accept_any(&["BINARY LOGS", "MASTER LOGS"]) {
        Show::BinaryLogs
    } else if cursor.accept_any(&["DATABASES", "SCHEMAS"]) {
        Show::Databases { like: like(cursor)? }
    } else if cursor.accept_any(&["CREATE DATABASE", "CREATE SCHEMA"]) {
        cursor.refuse("SHOW CREATE DATABASE", &["IF NOT EXISTS"])?;
        Show::CreateDatabase { name: cursor.database_name()? }
    } else if cursor.accept("CREATE TABLE") {
        Show::CreateTable { table: cursor.table_reference()? }
    } else if cursor.accept("CREATE") {
        return Err(cursor.unsupported("SHOW CREATE"));
    } else if cursor.accept_any(&["INDEX", "INDEXES", "KEYS"]) {
        let table = from_table(cursor)?;
        cursor.refuse("SHOW ...", &["WHERE"])?;
        Show::Indexes { table }
    } else if cursor.accept("WARNINGS") {
        cursor.refuse("SHOW WARNINGS", &["LIMIT"])?;
        Show::Warnings
    } else {
        return show_with_modifier(cursor);
    })
}

fn show_with_modifier(cursor: &mut Cursor) -> Result<Show> {
    let full = cursor.accept("FULL");
    if cursor.accept("TABLES") {
        return Ok(Show::Tables { database: from_database(cursor)?, full, like: like(cursor)? });
    }
    if cursor.accept_any(&["COLUMNS", "FIELDS"]) {
        return Ok(Show::Columns { table: from_table(cursor)?, full, like: like(cursor)? });
    }
    if !full {
        let global = !cursor.accept_any(&["SESSION", "LOCAL"]) && cursor.accept("GLOBAL");
        if cursor.accept("VARIABLES") {
            return Ok(Show::Variables { global, like: like(cursor)? });
        }
        if cursor.accept("STATUS") {
            return Ok(Show::Status { like: like(cursor)? });
        }
    }
    cursor.refuse("SHOW", &["TABLE STATUS", "BINLOG EVENTS", "RELAYLOG EVENTS", "CHARACTER SET"])?;
    Err(cursor.unsupported("SHOW"))
}

fn from_database(cursor: &mut Cursor) -> Result<Option<String>> {
    cursor.accept_any(&["FROM", "IN"]).then(|| cursor.database_name()).transpose()
}

/// `FROM table [FROM database]`.
fn from_table(cursor: &mut Cursor) -> Result<TableReference> {
    if !cursor.accept("IN") {
        cursor.expect("FROM")?;
    }
    let TableReference { database, table } = cursor.table_reference()?;
    Ok(TableReference { database: from_database(cursor)?.or(database), table })
}

fn like(cursor: &mut Cursor) -> Result<Option<String>> {
    if cursor.sees("WHERE") {
        return Err(Error::unsupported("SHOW ... WHERE"));
    }
    cursor.accept("LIKE").then(|| cursor.string()).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(sql: &str) -> AdminStatement {
        parse_admin(sql).unwrap().unwrap()
    }

    #[test]
    fn other_statements_are_left_alone() {
        for sql in ["START TRANSACTION", "SELECT 'unterminated", "/* SHOW */ COMMIT", "showing", ""] {
            assert_eq!(parse_admin(sql), Ok(None), "{sql}");
        }
    }

    #[test]
    fn threads_default_to_both() {
        assert_eq!(parse("start replica;"), AdminStatement::StartReplica { receiver: true, applier: true });
        assert_eq!(parse("STOP SLAVE IO_THREAD"), AdminStatement::StopReplica { receiver: true, applier: false });
        assert_eq!(parse("START REPLICA SQL_THREAD"), AdminStatement::StartReplica { receiver: false, applier: true });
        assert_eq!(parse("STOP REPLICA SQL_THREAD, IO_THREAD"), parse("STOP REPLICA"));
    }

    #[test]
    fn spellings_of_one_statement_agree() {
        assert_eq!(parse("-- why\n SHOW MASTER STATUS"), parse("SHOW BINARY LOG STATUS"));
        assert_eq!(parse("DESC d.t 'a%'"), parse("SHOW FIELDS IN t FROM `d` LIKE \"a%\""));
        assert_eq!(parse("FLUSH LOCAL BINARY LOGS"), AdminStatement::FlushLogs);
    }

    #[test]
    fn refusals_name_the_feature() {
        for (sql, feature) in [
            ("START REPLICA UNTIL SOURCE_LOG_POS = 4", "'START REPLICA UNTIL'"),
            ("STOP REPLICA FOR CHANNEL 'a'", "'FOR CHANNEL'"),
            ("SHOW VARIABLES WHERE 1", "'SHOW ... WHERE'"),
            ("FLUSH TABLES WITH READ LOCK", "'FLUSH TABLES'"),
            ("DESCRIBE SELECT 1", "'DESCRIBE SELECT'"),
        ] {
            let error = parse_admin(sql).unwrap_err();
            assert!(error.code().0 == 1235 && error.message().contains(feature), "{sql}: {error}");
        }
    }
}
