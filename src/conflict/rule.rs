//! Which row of `mysql.ndb_replication` holds for a table, what it means, and whether it can work.

use std::fmt::Display;

use super::exceptions::{self, Exceptions};
use super::function::Function;
use crate::error::{Code, Error, Result};
use crate::schema::{LogFormat, TableDef, TableSchema};
use crate::txn::{Catalog, Engine, RuleRow};
use crate::value::{Collation, ColumnType};

/// A conflict function with its argument looked up.
#[derive(Clone, Copy)]
pub struct Call {
    pub function: Function,
    /// The timestamp column, unless the function uses epochs.
    pub column: Option<usize>,
}

pub struct Rule {
    /// The row that it comes from.
    pub row: Option<RuleRow>,
    pub(super) call: Option<Call>,
    pub format: LogFormat,
    pub exceptions: Option<Exceptions>,
}

pub fn rule_book(engine: &Engine, catalog: &Catalog, rows: &[RuleRow], table: &TableSchema) -> Result<LogFormat> {
    Rule::find(engine, catalog, rows, &table.def).map(|rule| rule.format)
}

pub(super) fn unworkable(code: Code, table: &TableDef, why: impl Display) -> Error {
    Error::new(code, format!("Cannot set up conflict handling for table '{}': {why}", table.name))
}

/// 1 for an equal name, 0 for a pattern that matches.
fn closeness(pattern: &[u8], name: &str) -> Option<u32> {
    let (pattern, name) = (String::from_utf8_lossy(pattern).to_lowercase(), name.to_lowercase());
    let matches = || Collation::Utf8mb4Bin.like(name.as_bytes(), pattern.as_bytes(), b"\\") == Some(true);
    if pattern == name { Some(1) } else { matches().then_some(0) }
}

/// The closest row for the cluster with these ids. `rows` match the table, and each has its score for the names.
fn closest<'a>(rows: &[(u32, &'a RuleRow)], ids: &[u32], table: &TableDef) -> Result<Option<&'a RuleRow>> {
    let rows = rows.iter().filter(|(_, row)| row.server_id == 0 || ids.contains(&row.server_id));
    let mut scored: Vec<_> = rows.map(|&(score, row)| (score + u32::from(row.server_id != 0), row)).collect();
    scored.sort_by_key(|&(score, _)| score);
    let Some(&(top, row)) = scored.last() else { return Ok(None) };
    // As with NDB, each server of a cluster may have its own copy of a row.
    let is_copy = |other: &RuleRow| {
        (&other.database, &other.table, other.binlog_type, &other.function)
            == (&row.database, &row.table, row.binlog_type, &row.function)
    };
    match scored.iter().rfind(|(score, other)| *score == top && !is_copy(other)) {
        Some((_, other)) => {
            let why = format!("the rows {other} and {row} of mysql.ndb_replication match it equally well");
            Err(unworkable(Code::AMBIGUOUS_RULE, table, why))
        }
        None => Ok(Some(row)),
    }
}

impl Call {
    fn of(row: Option<&RuleRow>, table: &TableDef) -> Result<Option<Self>> {
        let Some(text) = row.and_then(|row| row.function.as_deref()).map(String::from_utf8_lossy) else {
            return Ok(None);
        };
        let (function, argument) = Function::parse(&text)
            .map_err(|why| unworkable(Code::CONFLICT_FUNCTION, table, format_args!("in '{text}', {why}")))?;
        let column =
            table.columns.iter().position(|column| column.name == argument).filter(|_| !function.uses_epochs());
        let is_timestamp = |at: usize| matches!(table.columns[at].ty, ColumnType::Int { bytes: 4 | 8, unsigned: true });
        if !function.uses_epochs() && !column.is_some_and(is_timestamp) {
            let why = format!("{text} needs a column '{argument}' of type INT UNSIGNED or BIGINT UNSIGNED");
            return Err(unworkable(Code::CANNOT_CREATE_TABLE, table, why));
        }
        Ok(Some(Self { function, column }))
    }

    /// What the function needs of its source's log, if `format` lacks it.
    fn lacks(self, format: LogFormat) -> Option<&'static str> {
        match self.function {
            _ if !format.is_logged => None,
            Function::Old if format.updated_only || format.minimal => Some("whole before-images"),
            Function::Max | Function::MaxIns if format.updated_only => Some("deletes with all columns"),
            Function::MaxIns | Function::MaxDelWinIns => None,
            _ => format.update_as_write.then_some("updates that are not logged as writes"),
        }
    }
}

fn format_of(binlog_type: u32, default: LogFormat) -> LogFormat {
    let (update_as_write, updated_only, minimal) = match binlog_type {
        0 => return default,
        1 => return LogFormat { is_logged: false, ..default },
        3 => (true, false, false),
        4 | 6 => (false, true, false),
        7 => (false, false, false),
        8 => (false, true, true),
        9 => (false, false, true),
        _ => (true, true, false),
    };
    LogFormat { update_as_write, updated_only, minimal, ..default }
}

impl Rule {
    pub fn uses_epochs(&self) -> bool {
        self.call.is_some_and(|call| call.function.uses_epochs())
    }

    pub fn find(engine: &Engine, catalog: &Catalog, rows: &[RuleRow], table: &TableDef) -> Result<Self> {
        let (name, own_ids) = (&table.name, engine.own_server_ids());
        if exceptions::is_exceptions_table(name) {
            let format = LogFormat { is_logged: false, ..LogFormat::FULL };
            return Ok(Self { row: None, call: None, format, exceptions: None });
        }
        let score = |row: &RuleRow| {
            Some(4 * closeness(&row.database, &name.database)? + 2 * closeness(&row.table, &name.table)?)
        };
        let rows: Vec<_> = rows.iter().filter_map(|row| Some((score(row)?, row))).collect();
        let row = closest(&rows, &own_ids, table)?;
        let call = Call::of(row, table)?;

        // What other servers will do with this one's log. Id 0 stands for those that no row names.
        let (mut theirs, mut latest_wins) = (Vec::new(), call.is_none());
        for id in rows.iter().map(|(_, row)| row.server_id).filter(|id| !own_ids.contains(id)) {
            let row = closest(&rows, &[id], table);
            latest_wins &= row.as_ref().is_ok_and(|row| row.is_none_or(|row| row.function.is_none()));
            theirs.extend(row.and_then(|row| Call::of(row, table)).ok().flatten());
        }
        let kept_column = theirs.iter().chain(&call).find_map(|call| call.column).map(|column| column as u16);
        let mut format = format_of(row.map_or(0, |row| row.binlog_type), engine.log.format);
        if table.primary_key.is_empty() {
            format = LogFormat { is_logged: format.is_logged, ..LogFormat::FULL };
        }
        for call in theirs.iter().chain(call.iter().filter(|call| call.function.obeys_role())) {
            if let Some(need) = call.lacks(format) {
                let why = format!("{} needs {need}; give it binlog_type 7", call.function.name());
                return Err(unworkable(Code::CANNOT_CREATE_TABLE, table, why));
            }
        }
        let exceptions = if call.is_some() { Exceptions::find(catalog, table)? } else { None };
        Ok(Self { row: row.cloned(), call, format: LogFormat { latest_wins, kept_column, ..format }, exceptions })
    }
}
