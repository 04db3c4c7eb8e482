//! Key definitions, as CREATE TABLE, CREATE INDEX and ALTER TABLE spell them.

use super::cursor::Cursor;
use super::ddl_options::check_ndb_settings;
use crate::error::{Code, Error, Result};
use crate::schema::{KeyKind, KeyPart, KeySpec};

const MAX_INDEX_COMMENT_CHARS: usize = 1024;

/// `None` if something else comes next, such as a column.
pub(super) fn accept_key(cursor: &mut Cursor) -> Result<Option<KeySpec>> {
    let constraint = cursor.accept("CONSTRAINT");
    let constraint_name = if constraint { optional_name(cursor)? } else { None };
    cursor.refuse("", &["FOREIGN KEY", "CHECK", "FULLTEXT", "SPATIAL"])?;
    let kind = if cursor.accept("PRIMARY KEY") {
        KeyKind::Primary
    } else if cursor.accept_any(&["UNIQUE KEY", "UNIQUE INDEX", "UNIQUE"]) {
        KeyKind::Unique
    } else if constraint {
        return Err(cursor.syntax_error());
    } else if cursor.accept_any(&["KEY", "INDEX"]) {
        KeyKind::Plain
    } else {
        return Ok(None);
    };
    let name = optional_name(cursor)?.or(constraint_name);
    let types = index_type(cursor)?;
    parts_and_options(cursor, kind, name, types).map(Some)
}

fn optional_name(cursor: &mut Cursor) -> Result<Option<String>> {
    cursor.sees_identifier().then(|| cursor.identifier()).transpose()
}

/// Either type gives an ordered index, which answers all that a hash index can. Returns the position of its name.
pub(super) fn index_type(cursor: &mut Cursor) -> Result<Option<usize>> {
    let given = cursor.accept_any(&["USING", "TYPE"]).then(|| cursor.position());
    if given.is_some() && !cursor.accept_any(&["HASH", "BTREE"]) {
        return Err(cursor.unsupported("USING"));
    }
    Ok(given)
}

/// `(column, ...)` and the options after it. `type_at` is from an `index_type` before them.
pub(super) fn parts_and_options(
    cursor: &mut Cursor,
    kind: KeyKind,
    name: Option<String>,
    mut type_at: Option<usize>,
) -> Result<KeySpec> {
    cursor.expect("(")?;
    let mut is_ordered = false;
    let parts = cursor.list(|cursor| key_part(cursor, &mut is_ordered))?;
    let mut key = KeySpec { kind, name, parts, comment: String::new() };
    cursor.expect(")")?;
    loop {
        // InnoDB refuses a hash index with an order.
        if let Some(position) = type_at.take().filter(|_| is_ordered) {
            cursor.log_as(position, "BTREE");
        }
        type_at = index_type(cursor)?;
        if cursor.accept("COMMENT") {
            key.comment = comment(cursor, MAX_INDEX_COMMENT_CHARS, Code::INDEX_COMMENT_TOO_LONG)?;
        } else if cursor.accept("KEY_BLOCK_SIZE") {
            cursor.accept("=");
            cursor.number::<u64>()?;
        } else if type_at.is_none() && !cursor.accept("VISIBLE") {
            cursor.refuse("index option", &["INVISIBLE", "WITH PARSER", "ENGINE_ATTRIBUTE"])?;
            return Ok(key);
        }
    }
}

fn key_part(cursor: &mut Cursor, is_ordered: &mut bool) -> Result<KeyPart> {
    if cursor.sees("(") {
        return Err(Error::unsupported("keys on expressions"));
    }
    let (column, mut prefix_chars) = (cursor.identifier()?, None);
    if cursor.accept("(") {
        prefix_chars = Some(cursor.number()?);
        cursor.expect(")")?;
    }
    if prefix_chars == Some(0) {
        return Err(Error::new(Code::EMPTY_PREFIX, format!("Key part '{column}' length cannot be 0")));
    }
    *is_ordered |= cursor.sees("ASC") || cursor.sees("DESC");
    let descending = !cursor.accept("ASC") && cursor.accept("DESC");
    Ok(KeyPart { column, prefix_chars, descending })
}

/// The string after COMMENT.
pub(super) fn comment(cursor: &mut Cursor, max_chars: usize, too_long: Code) -> Result<String> {
    let comment = cursor.string()?;
    check_ndb_settings(&comment)?;
    if comment.chars().count() > max_chars {
        return Err(Error::new(too_long, format!("Comment is too long (max = {max_chars})")));
    }
    Ok(comment)
}
