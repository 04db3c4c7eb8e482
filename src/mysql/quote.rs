//! Putting users' text into SQL so that it stays text.

/// A string literal, for a session without NO_BACKSLASH_ESCAPES. Quotes are doubled, so the literal
/// ends in the same place in either mode.
pub fn quote_string(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''").replace('\0', "\\0"))
}

pub fn quote_identifier(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub fn quote_table(database: &str, table: &str) -> String {
    format!("{}.{}", quote_identifier(database), quote_identifier(table))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_backslashes_cannot_end_the_text() {
        assert_eq!(quote_string("a\\'; --\0"), r"'a\\''; --\0'");
        assert_eq!(quote_identifier("a`.`b"), "`a``.``b`");
    }
}
