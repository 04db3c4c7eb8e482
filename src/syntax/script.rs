//! Splits a request that holds several statements.

use super::lexer::Lexer;

/// The first statement and the rest, if another statement follows it. Each byte is read once over a whole request.
#[inline]
pub fn split_first_statement(sql: &[u8]) -> Option<(&[u8], &[u8])> {
    memchr::memchr(b';', sql.trim_ascii_end().split_last()?.1)?;
    let mut lexer = Lexer::new(sql);
    // Whichever parser reads the statement will report an error of the lexer.
    let semicolon = std::iter::from_fn(|| lexer.next().ok()?).find(|token| token.is(sql, ";"))?;
    let rest = &sql[semicolon.end as usize..];
    let is_last = rest.iter().all(|&byte| byte == b';' || byte.is_ascii_whitespace());
    (!is_last).then(|| (&sql[..semicolon.start as usize], rest.trim_ascii()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_semicolon_between_statements_splits() {
        for whole in ["", "SELECT 1", "SELECT 1; ;\n", "SELECT ';', `a;b` /* ; */ -- ; x", "SELECT '; 2"] {
            assert_eq!(split_first_statement(whole.as_bytes()), None, "{whole}");
        }
        assert_eq!(split_first_statement(b"DO ';';\n DO 2; DO 3"), Some((&b"DO ';'"[..], &b"DO 2; DO 3"[..])));
    }
}
