//! `EXECUTE IMMEDIATE X'...'`, as in MariaDB: a statement in hexadecimal, for names that a file must not show raw.

use super::lexer::{Kind, Lexer};
use crate::error::{Error, Result};

/// The statement within. `None` if `sql` is another statement.
pub fn parse_immediate(sql: &[u8]) -> Result<Option<Vec<u8>>> {
    let mut lexer = Lexer::new(sql);
    if !lexer.accept("EXECUTE IMMEDIATE") {
        return Ok(None);
    }
    let token = lexer.require()?;
    let (Kind::Hex(None), [_, b'\'', digits @ .., b'\'']) = (token.kind, token.text(sql)) else {
        return Err(Error::unsupported("EXECUTE IMMEDIATE with anything but X'...'"));
    };
    lexer.expect_end()?;
    let digit = |byte: u8| char::from(byte).to_digit(16).unwrap_or(0) as u8;
    let within: Vec<_> = digits.chunks_exact(2).map(|pair| digit(pair[0]) << 4 | digit(pair[1])).collect();
    match Lexer::new(&within).accept("EXECUTE") {
        true => Err(Error::unsupported("EXECUTE within EXECUTE IMMEDIATE")),
        false => Ok(Some(within)),
    }
}
