//! Settings of a source's session that Epochline lacks. DDL is refused where they would change its outcome.

use crate::binlog::Query;
use crate::error::{Error, Result};
use crate::schema::{Column, Ddl};
use crate::syntax;
use crate::value::{Collation, ColumnType, SqlMode};

/// `ddl` was read from `text`, which is the statement of the query event `body` in UTF-8.
pub(super) fn check(ddl: &Ddl, text: &str, mode: SqlMode, body: &[u8]) -> Result<()> {
    let Some(def) = ddl.new_table() else { return Ok(()) };
    let alteration = if let Ddl::AlterTable(alteration) = ddl { Some(alteration) } else { None };
    let is_declared = |column: &&Column| alteration.is_none_or(|it| !it.from.columns.contains(column));
    let declared = || def.columns.iter().filter(is_declared);

    let has_fraction = text.as_bytes().windows(3).any(|it| matches!(it, [b'0'..=b'9', b'.', b'0'..=b'9']));
    let converts = alteration.is_some_and(|it| it.reshape.converts(&it.from, def));
    let may_round = |column: &Column| {
        use ColumnType::{Date, DateTime, Time, Timestamp};
        matches!(column.ty, Date | DateTime { .. } | Time { .. } | Timestamp { .. })
            && (converts || (has_fraction && column.default.is_some()))
    };
    // A binary column takes a string's bytes as the client sent them.
    let takes_bytes = |column: &Column| {
        column.ty.collation() == Some(Collation::Binary)
            && match column.ty {
                ColumnType::Enum { members, .. } | ColumnType::Set { members, .. } => {
                    members.names().iter().any(|name| !name.is_ascii())
                }
                _ => column.default.as_ref().is_some_and(|field| !field.is_ascii()),
            }
    };
    let is_recoded = Query::decode(body)?.sql != text.as_bytes();
    let numbers_rows = alteration.is_some_and(|it| it.reshape.numbered_column(&it.from, def).is_some());

    let feature = if mode.has(SqlMode::NO_BACKSLASH_ESCAPES) && text.contains('\\') {
        "a backslash in DDL under NO_BACKSLASH_ESCAPES"
    } else if mode.has(SqlMode::TIME_TRUNCATE_FRACTIONAL) && declared().any(may_round) {
        "DDL that shortens times under TIME_TRUNCATE_FRACTIONAL"
    } else if is_recoded && (declared().any(takes_bytes) || syntax::has_introduced_text(text)) {
        "binary strings and introducers in DDL that is not in UTF-8"
    } else if numbers_rows && !Query::numbers_by_one(body)? {
        "numbering a table's rows with an auto_increment_increment or auto_increment_offset other than 1"
    } else {
        return Ok(());
    };
    Err(Error::unsupported(feature))
}
