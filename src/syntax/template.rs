//! Lifts the literals out of a statement, so that statements that differ only in them share a plan.
//!
//! What remains is itself SQL, with a `?` for each literal, and is planned like a prepared statement.
//! Literals in a select list, GROUP BY or ORDER BY stay, since they name columns. Of an INSERT's rows, only the
//! first of each shape stays, so a million rows cost the parser no more than one.

use hashbrown::HashMap;

use super::lexer::{Kind, Lexer, Token, syntax_error, without_comments};
use crate::error::Result;

/// Reused from statement to statement.
#[derive(Default)]
pub struct Template {
    pub text: Vec<u8>,
    /// In the order of the statement.
    pub literals: Vec<Token>,
    /// For each row of an INSERT, which row of `text` has its shape.
    pub rows: Vec<u32>,
    /// The end of the last token that was dealt with.
    copied: u32,
}

/// Follows a statement's clauses and parentheses, to tell where literals are only values.
struct Lifting {
    is_on: bool,
    /// A bit for each open parenthesis, from the innermost: whether lifting was on before it.
    outer: u128,
}

impl Lifting {
    fn new(is_on: bool) -> Self {
        Self { is_on, outer: u128::MAX }
    }

    #[inline]
    fn pass(&mut self, token: &[u8]) {
        let is = |word: &str| token.eq_ignore_ascii_case(word.as_bytes());
        match token {
            b"(" => self.outer = self.outer << 1 | u128::from(self.is_on),
            b")" => (self.is_on, self.outer) = (self.outer & 1 != 0, self.outer >> 1 | 1 << 127),
            [_, _, _, _] if is("FROM") => self.is_on = self.outer & 1 != 0,
            [_, _, _, _, _] if is("LIMIT") => self.is_on = self.outer & 1 != 0,
            [_, _, _, _, _, _] if is("HAVING") => self.is_on = self.outer & 1 != 0,
            [_, _, _, _, _, ..] if is("SELECT") || is("ORDER") || is("GROUP") => self.is_on = false,
            _ => {}
        }
    }
}

impl Template {
    /// False, and nothing is lifted, if `sql` is not of a kind that is worth a cached plan.
    pub fn lift(&mut self, sql: &[u8]) -> Result<bool> {
        self.clear();
        let mut lexer = Lexer::new(sql);
        let Some(verb) = lexer.next()? else { return Ok(false) };
        if !["SELECT", "UPDATE", "INSERT", "DELETE", "BEGIN", "COMMIT", "REPLACE", "WITH"]
            .iter()
            .any(|word| verb.is(sql, word))
        {
            return Ok(false);
        }
        self.copied = verb.start;
        self.push(sql, verb, false)?;
        let (mut lifting, mut rows_ahead) =
            (Lifting::new(!verb.is(sql, "SELECT")), verb.is(sql, "INSERT") || verb.is(sql, "REPLACE"));
        while let Some(token) = lexer.next()? {
            self.push(sql, token, lifting.is_on && token.is_literal() && !self.awaits_syntax())?;
            lifting.pass(token.text(sql));
            if token.kind != Kind::Word || !rows_ahead {
                continue;
            }
            if token.is(sql, "SELECT") || token.is(sql, "SET") {
                rows_ahead = false;
            } else if (token.is(sql, "VALUES") || token.is(sql, "VALUE")) && self.follows_target(token) {
                if !self.lift_rows(&mut lexer)? {
                    self.clear();
                    return Ok(false);
                }
                rows_ahead = self.rows.is_empty();
            }
        }
        Ok(true)
    }

    /// Empties the buffers, and gives back what a huge statement made them grow to.
    pub fn clear(&mut self) {
        const KEPT: usize = 1 << 14;
        self.text.clear();
        self.text.shrink_to(KEPT);
        self.literals.clear();
        self.literals.shrink_to(KEPT);
        self.rows.clear();
        self.rows.shrink_to(KEPT);
    }

    /// Whether a literal that comes next is part of the grammar, as in `DATE '...'`, `->'$.a'` or `DECIMAL(5,2)`.
    #[inline]
    fn awaits_syntax(&self) -> bool {
        let ends_with = |text: &[u8], words: &str| {
            let word = text.trim_ascii_end().rsplit(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_').next();
            word.is_some_and(|word| words.split(' ').any(|listed| listed.as_bytes().eq_ignore_ascii_case(word)))
        };
        let opens_type = |text: &[u8]| {
            let name = text.trim_ascii_end().strip_suffix(b"(");
            name.is_some_and(|name| ends_with(name, "BINARY CHAR CHARACTER DATETIME DEC DECIMAL FLOAT NCHAR TIME"))
        };
        match self.text.trim_ascii_end() {
            [.., b'-', b'>'] | [.., b'-', b'>', b'>'] => true,
            text @ [.., b'('] => opens_type(text),
            [text @ .., b','] => {
                let digits = text.iter().rev().take_while(|byte| matches!(byte, b'0'..=b'9' | b' ')).count();
                digits > 0 && opens_type(&text[..text.len() - digits])
            }
            text @ [.., b'A'..=b'z'] => ends_with(text, "DATE TIME TIMESTAMP COLLATE USING CHARSET AS SEPARATOR"),
            _ => false,
        }
    }

    /// Whether the word just pushed starts the rows. A table may be named `value` too.
    fn follows_target(&self, word: Token) -> bool {
        let before = self.text[..self.text.len() - (word.end - word.start) as usize].trim_ascii_end();
        let previous = before.rsplit(u8::is_ascii_whitespace).next().unwrap_or_default();
        let starts_name = [b"INTO".as_slice(), b"INSERT", b"IGNORE", b"REPLACE"]
            .iter()
            .any(|word| previous.eq_ignore_ascii_case(word));
        self.literals.is_empty() && !starts_name && !before.ends_with(b".")
    }

    #[inline]
    fn push(&mut self, sql: &[u8], token: Token, lifted: bool) -> Result<()> {
        if token.start != self.copied {
            self.text.extend_from_slice(without_comments(&sql[self.copied as usize..token.start as usize]));
        }
        self.copied = token.end;
        match token.text(sql) {
            _ if lifted => {
                self.literals.push(token);
                self.text.push(b'?');
            }
            b"?" => return Err(syntax_error(sql, token.start as usize)),
            text => self.text.extend_from_slice(text),
        }
        Ok(())
    }

    /// False if a row has a subquery, which runs before any row's values are read.
    fn lift_rows(&mut self, lexer: &mut Lexer) -> Result<bool> {
        let mut shapes: HashMap<Vec<u8>, u32> = HashMap::new();
        let (mut latest, mut latest_shape) = (0..0, 0);
        while lexer.accept(if self.rows.is_empty() { "(" } else { ", (" }) {
            let separator = self.text.len();
            self.text.extend_from_slice(if self.rows.is_empty() { b" (" } else { b",(" });
            if !self.lift_row(lexer)? {
                return Ok(false);
            }
            let row = separator + 1..self.text.len();
            if self.rows.is_empty() {
                latest = row;
                self.rows.push(0);
                continue;
            }
            if self.text[row.clone()] == self.text[latest.clone()] {
                self.rows.push(latest_shape);
            } else if let Some(&shape) = shapes.get(&self.text[row.clone()]) {
                self.rows.push(shape);
            } else {
                shapes.insert(self.text[latest].to_vec(), latest_shape);
                (latest, latest_shape) = (row, latest_shape + 1);
                self.rows.push(latest_shape);
                continue;
            }
            self.text.truncate(separator);
        }
        Ok(true)
    }

    /// Lifts a row from after its opening parenthesis. NULL and a number's sign go too, to leave few shapes.
    fn lift_row(&mut self, lexer: &mut Lexer) -> Result<bool> {
        let sql = lexer.sql;
        let (mut depth, mut starts_value) = (1usize, true);
        while depth > 0 {
            let mut token = lexer.require()?;
            if starts_value {
                self.copied = token.start;
                if matches!(sql[token.start as usize..], [b'-', b'0'..=b'9', ..])
                    && let Some(Token { kind: Kind::Number, end, .. }) = lexer.clone().next()?
                {
                    token = Token { kind: lexer.require()?.kind, start: token.start, end };
                }
            }
            let lifted = match token.is_literal() {
                true => (depth == 1 && starts_value) || !self.awaits_syntax(),
                false => starts_value && token.is(sql, "NULL"),
            };
            self.push(sql, token, lifted)?;
            starts_value = token.text(sql) == b",";
            match token.text(sql) {
                b"(" => depth += 1,
                b")" => depth -= 1,
                _ if token.kind == Kind::Word && token.is(sql, "SELECT") => return Ok(false),
                _ => {}
            }
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::{Encoding, strip_versioned_comments};
    use crate::value::{Charset, Collation};

    fn lift(sql: &str) -> (String, Vec<String>, Vec<u32>) {
        let encoding = Encoding { client: Charset::Utf8mb4, connection: Collation::Utf8mb4AiCi };
        let mut template = Template::default();
        assert!(template.lift(sql.as_bytes()).unwrap());
        let values = template.literals.iter().map(|token| token.value(sql.as_bytes(), encoding).unwrap().to_string());
        let values = values.collect();
        (String::from_utf8(template.text).unwrap(), values, template.rows)
    }

    #[test]
    fn literals_that_name_columns_stay() {
        let (text, values, _) =
            lift(r"SELECT 1 FROM t1 /* c */ WHERE a='x''\n' AND b=_binary x'41' ORDER BY 1 LIMIT 5");
        assert_eq!(text, "SELECT 1 FROM t1 WHERE a=? AND b=? ORDER BY 1 LIMIT ?");
        assert_eq!(values, ["x'\n", "A", "5"]);
    }

    #[test]
    fn literals_stay_in_the_select_lists_and_groups_of_subqueries() {
        let sql = "SELECT (SELECT 1 FROM a WHERE x=2) FROM (SELECT 3 FROM b WHERE y=4 GROUP BY 1) d WHERE z=5";
        assert_eq!(lift(sql).1, ["4", "5"]);
    }

    #[test]
    fn each_shape_of_row_stays_once() {
        let (text, values, rows) = lift("INSERT INTO t VALUES (1,'a'), (-2, NULL),(3,DEFAULT),(4,5),(6,DEFAULT)");
        assert_eq!(text, "INSERT INTO t VALUES (?,?),(?,DEFAULT)");
        assert_eq!(values, ["1", "a", "-2", "NULL", "3", "4", "5", "6"]);
        assert_eq!(rows, [0, 0, 1, 0, 1]);
    }

    #[test]
    fn versioned_comments_are_code_up_to_this_version() {
        let sql = "CREATE /*! a */ /*!80000 b*/ /*!90000 c */ '/*! d */'";
        assert_eq!(strip_versioned_comments(sql), "CREATE a b '/*! d */'");
    }
}
