//! Administration statements: SHOW, DESCRIBE, FLUSH, PURGE and the control of replication.

use super::admin_purge::{self, Purge};
use super::admin_show::{self, Filter, Show};
use super::admin_source::{self, SourceOptions};
use super::admin_stream::{self, EventRange};
use super::cursor::{Cursor, TableReference};
use crate::epoch::Epoch;
use crate::error::Result;
use crate::schema::FilterKind;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AdminStatement {
    ChangeSource(SourceOptions),
    ChangeFilters(Vec<(FilterKind, Vec<String>)>),
    StartReplica {
        receiver: bool,
        applier: bool,
    },
    StopReplica {
        receiver: bool,
        applier: bool,
    },
    ResetReplica {
        all: bool,
    },
    /// RESET REPLICA SOURCE: as with ALL, but `mysql.ndb_apply_status` keeps its rows.
    ForgetSource,
    StartReplicaUntil(Epoch),
    CopyFromSource {
        source: SourceOptions,
        replaces: bool,
    },
    ResetPersist {
        name: Option<String>,
        if_exists: bool,
    },
    FlushEngineLogs,
    FlushLogs,
    PurgeLogs(Purge),
    /// Nothing is cached that FLUSH TABLES could close. WITH READ LOCK and no names locks all tables.
    FlushTables {
        read_locked: Option<Vec<TableReference>>,
    },
    FlushStatus,
    /// ANALYZE, CHECK, OPTIMIZE or REPAIR TABLE.
    Maintain {
        verb: &'static str,
        tables: Vec<TableReference>,
    },
    Show(Show, Filter),
    ShowBinlogEvents(EventRange),
}

const VERBS: &[&str] = &[
    "SHOW", "DESCRIBE", "DESC", "EXPLAIN", "CHANGE", "START", "STOP", "RESET", "FLUSH", "PURGE", "ANALYZE", "CHECK",
    "OPTIMIZE", "REPAIR", "COPY",
];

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
    if cursor.accept("SHOW BINLOG EVENTS") {
        admin_stream::event_range(cursor).map(AdminStatement::ShowBinlogEvents)
    } else if cursor.accept("SHOW") {
        admin_show::show(cursor).map(|(show, filter)| AdminStatement::Show(show, filter))
    } else if cursor.accept_any(&["DESCRIBE", "DESC", "EXPLAIN"]) {
        admin_show::describe(cursor).map(|(show, filter)| AdminStatement::Show(show, filter))
    } else if let Some(verb) = ["analyze", "check", "optimize", "repair"].into_iter().find(|verb| cursor.accept(verb)) {
        cursor.accept_any(&["NO_WRITE_TO_BINLOG", "LOCAL"]);
        if !cursor.accept("TABLES") {
            cursor.expect("TABLE")?;
        }
        let tables = cursor.list(Cursor::table_reference)?;
        cursor.refuse("ANALYZE TABLE", &["UPDATE HISTOGRAM", "DROP HISTOGRAM"])?;
        while cursor.accept_any(&["QUICK", "FAST", "MEDIUM", "EXTENDED", "CHANGED", "FOR UPGRADE"]) {}
        Ok(AdminStatement::Maintain { verb, tables })
    } else if cursor.accept("CHANGE REPLICATION FILTER") {
        admin_stream::filters(cursor).map(AdminStatement::ChangeFilters)
    } else if cursor.accept("CHANGE") {
        cursor.keep_secret();
        if !cursor.accept("MASTER TO") {
            cursor.expect("REPLICATION SOURCE TO")?;
        }
        admin_source::options(cursor).map(AdminStatement::ChangeSource)
    } else if cursor.accept("COPY") {
        cursor.keep_secret();
        cursor.expect("FROM SOURCE")?;
        let replaces = cursor.accept("REPLACE");
        Ok(AdminStatement::CopyFromSource { source: admin_source::options(cursor)?, replaces })
    } else if cursor.accept("START REPLICA UNTIL SOURCE_EPOCH =") {
        Ok(AdminStatement::StartReplicaUntil(Epoch(cursor.number()?)))
    } else if cursor.accept("RESET REPLICA SOURCE") {
        Ok(AdminStatement::ForgetSource)
    } else if cursor.accept("RESET PERSIST") {
        let if_exists = cursor.accept("IF EXISTS");
        let name = (if_exists || cursor.sees_identifier()).then(|| cursor.identifier()).transpose()?;
        Ok(AdminStatement::ResetPersist { name: name.map(|name| name.to_lowercase()), if_exists })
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
        if cursor.accept("STATUS") {
            return Ok(AdminStatement::FlushStatus);
        }
        if cursor.accept_any(&["TABLES", "TABLE"]) {
            let tables = if cursor.sees_identifier() { cursor.list(Cursor::table_reference)? } else { Vec::new() };
            cursor.refuse("FLUSH TABLES", &["FOR EXPORT"])?;
            return Ok(AdminStatement::FlushTables { read_locked: cursor.accept("WITH READ LOCK").then_some(tables) });
        }
        if !cursor.accept_any(&["LOGS", "BINARY LOGS"]) {
            return Err(cursor.unsupported("FLUSH"));
        }
        Ok(AdminStatement::FlushLogs)
    } else if cursor.accept_any(&["PURGE BINARY LOGS", "PURGE MASTER LOGS"]) {
        admin_purge::purge(cursor).map(AdminStatement::PurgeLogs)
    } else {
        cursor.keep_secret();
        cursor.refuse("", &["RESET BINARY LOGS", "RESET MASTER"])?;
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
            ("FLUSH TABLES t FOR EXPORT", "'FLUSH TABLES FOR EXPORT'"),
            ("DESCRIBE SELECT 1", "'DESCRIBE SELECT'"),
        ] {
            let error = parse_admin(sql).unwrap_err();
            assert!(error.code().0 == 1235 && error.message().contains(feature), "{sql}: {error}");
        }
    }
}
