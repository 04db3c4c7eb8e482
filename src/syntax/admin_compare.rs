//! COMPARE 'request', with which `epochline verify` drives a server.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::lexer::{Kind, Lexer};
use crate::error::{Code, Error, Result};

/// The request's bytes. `None` if `sql` is another statement.
pub fn parse_compare(sql: &[u8]) -> Result<Option<Vec<u8>>> {
    let mut lexer = Lexer::new(sql);
    if !lexer.accept("COMPARE") {
        return Ok(None);
    }
    let token = Some(lexer.require()?).filter(|token| token.kind == Kind::String(None)).ok_or_else(|| lexer.error())?;
    lexer.expect_end()?;
    let quoted = token.text(sql);
    let request = STANDARD.decode(&quoted[1..quoted.len() - 1]);
    request.map(Some).map_err(|_| Error::new(Code::BASE64_DECODING, "Decoding of base64 string failed"))
}
