//! The clauses of CHANGE REPLICATION FILTER and SHOW BINLOG EVENTS, and the BINLOG statement.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use super::cursor::Cursor;
use super::lexer::{Kind, Lexer};
use super::literal::unquote;
use crate::error::{Code, Error, Result};
use crate::schema::FilterKind;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventRange {
    pub file: Option<String>,
    pub offset: u64,
    pub skipped: u64,
    pub limit: u64,
}

pub(super) fn event_range(cursor: &mut Cursor) -> Result<EventRange> {
    let file = cursor.accept("IN").then(|| cursor.string()).transpose()?;
    let offset = if cursor.accept("FROM") { cursor.number()? } else { 0 };
    let (mut skipped, mut limit) = (0, if cursor.accept("LIMIT") { cursor.number()? } else { u64::MAX });
    if limit != u64::MAX && cursor.accept(",") {
        (skipped, limit) = (limit, cursor.number()?);
    } else if limit != u64::MAX && cursor.accept("OFFSET") {
        skipped = cursor.number()?;
    }
    Ok(EventRange { file, offset, skipped, limit })
}

pub(super) fn filters(cursor: &mut Cursor) -> Result<Vec<(FilterKind, Vec<String>)>> {
    cursor.list(|cursor| {
        cursor.refuse("", &["REPLICATE_REWRITE_DB"])?;
        let named = FilterKind::NAMED.into_iter().find(|(name, _)| cursor.accept(name));
        let (_, kind) = named.ok_or_else(|| cursor.syntax_error())?;
        cursor.expect("= (")?;
        let rules = if cursor.sees(")") { Vec::new() } else { cursor.list(|cursor| rule(cursor, kind))? };
        cursor.expect(")").map(|()| (kind, rules))
    })
}

fn rule(cursor: &mut Cursor, kind: FilterKind) -> Result<String> {
    match kind {
        FilterKind::DoDb | FilterKind::IgnoreDb => cursor.database_name(),
        FilterKind::DoTable | FilterKind::IgnoreTable => {
            Ok(cursor.table_reference()?.qualify(None).map_err(|_| cursor.syntax_error())?.to_string())
        }
        FilterKind::WildDoTable | FilterKind::WildIgnoreTable => cursor.string(),
    }
}

/// The events of a BINLOG statement. `None` if `sql` is another statement.
pub fn parse_binlog(sql: &[u8]) -> Result<Option<Vec<u8>>> {
    let mut lexer = Lexer::new(sql);
    if !lexer.accept("BINLOG") {
        return Ok(None);
    }
    let token = Some(lexer.require()?).filter(|token| token.kind == Kind::String(None)).ok_or_else(|| lexer.error())?;
    lexer.expect_end()?;
    let (mut text, mut events) = (unquote(token.text(sql)).into_owned(), Vec::new());
    text.retain(|byte| !byte.is_ascii_whitespace());
    // Each event is encoded by itself, so padding may come anywhere.
    for piece in text.split(|&byte| byte == b'=') {
        let undecodable = |_| Error::new(Code::BASE64_DECODING, "Decoding of base64 string failed");
        STANDARD_NO_PAD.decode_vec(piece, &mut events).map_err(undecodable)?;
    }
    Ok(Some(events))
}
