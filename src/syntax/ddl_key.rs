//! Key definitions, as CREATE TABLE, CREATE INDEX and ALTER TABLE spell them.

use super::cursor::Cursor;
use crate::error::{Error, Result};
use crate::schema::Alteration;

pub(super) enum Key {
    Primary(Vec<String>),
    Secondary(Alteration),
}

/// `None` if something else comes next, such as a column.
pub(super) fn accept_key(cursor: &mut Cursor) -> Result<Option<Key>> {
    let constraint = cursor.accept("CONSTRAINT");
    let constraint_name = if constraint { optional_name(cursor)? } else { None };
    cursor.refuse("", &["FOREIGN KEY", "CHECK", "FULLTEXT", "SPATIAL"])?;

    let primary = cursor.accept("PRIMARY KEY");
    let unique = primary || cursor.accept_any(&["UNIQUE KEY", "UNIQUE INDEX", "UNIQUE"]);
    if !unique && constraint {
        return Err(cursor.syntax_error());
    }
    if !unique && !cursor.accept_any(&["KEY", "INDEX"]) {
        return Ok(None);
    }
    let name = optional_name(cursor)?.or(constraint_name);
    index_type(cursor)?;
    let columns = columns_and_options(cursor)?;
    Ok(Some(if primary {
        Key::Primary(columns)
    } else {
        Key::Secondary(Alteration::AddIndex { name, columns, unique })
    }))
}

fn optional_name(cursor: &mut Cursor) -> Result<Option<String>> {
    cursor.sees_identifier().then(|| cursor.identifier()).transpose()
}

/// Either type gives an ordered index, which answers all that a hash index can.
pub(super) fn index_type(cursor: &mut Cursor) -> Result<bool> {
    let given = cursor.accept("USING");
    if given && !cursor.accept_any(&["HASH", "BTREE"]) {
        return Err(cursor.unsupported("USING"));
    }
    Ok(given)
}

/// `(column, ...)` and the options after it.
pub(super) fn columns_and_options(cursor: &mut Cursor) -> Result<Vec<String>> {
    cursor.expect("(")?;
    let columns = cursor.list(key_part)?;
    cursor.expect(")")?;
    while index_type(cursor)? || accept_comment(cursor)? || cursor.accept("VISIBLE") {}
    cursor.refuse("index option", &["INVISIBLE", "KEY_BLOCK_SIZE", "WITH PARSER", "ENGINE_ATTRIBUTE"])?;
    Ok(columns)
}

fn key_part(cursor: &mut Cursor) -> Result<String> {
    if cursor.sees("(") {
        return Err(Error::unsupported("keys on expressions"));
    }
    let column = cursor.identifier()?;
    if cursor.sees("(") {
        return Err(Error::unsupported("keys on a prefix of a column"));
    }
    if cursor.sees("DESC") {
        return Err(Error::unsupported("descending keys"));
    }
    cursor.accept("ASC");
    Ok(column)
}

/// Comments are not kept, so those that NDB reads as settings are refused.
pub(super) fn accept_comment(cursor: &mut Cursor) -> Result<bool> {
    if !cursor.accept("COMMENT") {
        return Ok(false);
    }
    cursor.accept("=");
    let comment = cursor.string()?;
    match ["NDB_TABLE=", "NDB_COLUMN="].iter().find(|setting| comment.contains(**setting)) {
        Some(setting) => Err(Error::unsupported(format_args!("{setting} in a comment"))),
        None => Ok(true),
    }
}
