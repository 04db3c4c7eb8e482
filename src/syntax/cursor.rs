//! A cursor over a statement's tokens, for the grammars of DDL and administration.

use super::lexer::{Kind, Lexer, Token};
use super::literal::Encoding;
use super::tokens::{Tokens, syntax_error_at_token};
use crate::error::{Code, Error, Result};
use crate::schema::TableName;
use crate::value::{Charset, Collation, Value};

const MAX_STATEMENT_BYTES: usize = 1 << 20;
const MAX_NAME_CHARS: usize = 64;
const UTF8: Encoding = Encoding { client: Charset::Utf8mb4, connection: Collation::Utf8mb4AiCi };

pub(super) type Cursor<'a> = Tokens<'a, Replacements>;

/// Tokens for which the binlog has other text, in order.
#[derive(Clone, Default)]
pub(super) struct Replacements(Vec<(Token, &'static str)>);

impl<'a> Cursor<'a> {
    /// `None` unless the statement begins with one of `verbs`.
    pub fn open(sql: &'a str, verbs: &[&str]) -> Result<Option<Self>> {
        let (sql, mut tokens) = (sql.as_bytes(), Vec::<Token>::new());
        let mut lexer = Lexer::new(sql);
        let Some(verb) = verbs.iter().find(|verb| lexer.clone().accept(verb)) else { return Ok(None) };
        if sql.len() > MAX_STATEMENT_BYTES {
            return Err(Error::unsupported(format_args!("{verb} statements over {MAX_STATEMENT_BYTES} bytes")));
        }
        loop {
            match lexer.next() {
                Ok(Some(token)) => tokens.push(token),
                Ok(None) => break,
                Err(error) if error.code() == Code::SYNTAX => return Err(syntax_error_at_token(tokens.len())),
                Err(error) => return Err(error),
            }
        }
        while tokens.pop_if(|token| token.is(sql, ";")).is_some() {}
        Ok(Some(Self::new(sql, tokens, UTF8)))
    }

    pub fn keep_secret(&mut self) {
        self.is_secret = true;
    }

    /// The next token, if its kind is wanted.
    fn peek_if(&self, wanted: impl FnOnce(Kind) -> bool) -> Option<Token> {
        self.peek().filter(|token| wanted(token.kind))
    }

    /// The next token in upper case, if it is a word without quotes.
    pub fn peek_word(&self) -> Option<String> {
        self.peek_if(|kind| kind == Kind::Word).map(|word| String::from_utf8_lossy(word.text(self.sql)).to_uppercase())
    }

    pub fn advance(&mut self) {
        self.position += 1;
    }

    pub fn position(&self) -> usize {
        self.position
    }

    /// Has the binlog say `text` in place of the token that was just taken.
    pub fn log_last_as(&mut self, text: &'static str) {
        self.log_as(self.position - 1, text);
    }

    /// As `log_last_as`, for a token after all that were replaced so far.
    pub fn log_as(&mut self, position: usize, text: &'static str) {
        self.state.0.push((self.tokens[position], text));
    }

    /// Keeps the tokens taken since `start` out of the binlog.
    pub fn leave_unlogged(&mut self, start: usize) {
        self.state.0.extend(self.tokens[start..self.position].iter().map(|&token| (token, "")));
    }

    pub fn logged_text(&self) -> String {
        let (mut text, mut copied) = (Vec::new(), 0);
        for (token, replacement) in &self.state.0 {
            text.extend([&self.sql[copied..token.start as usize], replacement.as_bytes()].concat());
            copied = token.end as usize;
        }
        text.extend(&self.sql[copied..]);
        String::from_utf8_lossy(&text).into()
    }

    /// Error 1235 if one of `features` comes next.
    pub fn refuse(&self, context: &str, features: &[&str]) -> Result<()> {
        match features.iter().find(|feature| self.sees(feature)) {
            Some(feature) => Err(Error::unsupported(format!("{context} {feature}").trim_start())),
            None => Ok(()),
        }
    }

    /// Error 1235 naming the next word, for a place where MySQL has many that Epochline lacks.
    pub fn unsupported(&self, context: &str) -> Error {
        match self.peek_word() {
            Some(word) if !self.is_secret => Error::unsupported(format_args!("{context} {word:.64}")),
            _ => self.syntax_error(),
        }
    }

    /// Takes all the text that is left, for another grammar.
    pub fn rest(&mut self) -> Result<String> {
        let first = self.peek().ok_or_else(|| self.syntax_error())?;
        self.position = self.tokens.len();
        Ok(String::from_utf8_lossy(&self.sql[first.start as usize..]).into())
    }

    pub fn identifier(&mut self) -> Result<String> {
        if self.sees_identifier() { self.word() } else { Err(self.syntax_error()) }
    }

    /// An identifier or a reserved word.
    fn word(&mut self) -> Result<String> {
        let word = self.peek_if(|kind| matches!(kind, Kind::Word | Kind::Quoted)).ok_or_else(|| self.syntax_error())?;
        let name = word.name(self.sql, UTF8.client)?;
        if name.chars().count() > MAX_NAME_CHARS {
            return Err(Error::new(Code::NAME_TOO_LONG, format!("Identifier name '{name:.100}' is too long")));
        }
        if name.chars().any(|character| character == '\0' || character > '\u{ffff}') {
            return Err(Error::new(Code::INVALID_STRING, format!("Invalid utf8mb3 character string: {name:?}")));
        }
        self.advance();
        Ok(name)
    }

    /// The name of an engine, a character set or a collation, which may be written as a string.
    pub fn word_or_string(&mut self) -> Result<String> {
        self.accept_string().map_or_else(|| self.word(), Ok)
    }

    pub fn database_name(&mut self) -> Result<String> {
        check_name(self.identifier()?, Code::WRONG_DATABASE_NAME, "database")
    }

    pub fn column_name(&mut self) -> Result<String> {
        check_name(self.identifier()?, Code::WRONG_COLUMN_NAME, "column")
    }

    /// `table` or `database.table`.
    pub fn table_reference(&mut self) -> Result<TableReference> {
        let (database, table) = if self.sees_at(1, ".") {
            let database = check_name(self.word()?, Code::WRONG_DATABASE_NAME, "database")?;
            self.advance();
            (Some(database), self.word()?)
        } else {
            (None, self.identifier()?)
        };
        Ok(TableReference { database, table: check_name(table, Code::WRONG_TABLE_NAME, "table")? })
    }

    pub fn accept_string(&mut self) -> Option<String> {
        let text = self.peek_if(|kind| kind == Kind::String(None))?.name(self.sql, UTF8.client).ok()?;
        self.advance();
        Some(text)
    }

    /// The host that follows a user's name: `@host`, with or without quotes.
    pub fn accept_at_name(&mut self) -> Result<Option<String>> {
        let Some(token) = self.peek_if(|kind| kind == Kind::Variable) else { return Ok(None) };
        self.advance();
        match super::parser::variable(self.sql, token, UTF8.client) {
            Ok(super::statement::Variable::User(name)) => Ok(Some(name)),
            _ if token.is(self.sql, "@") => self.word_or_string().map(Some),
            _ => Err(self.syntax_error()),
        }
    }

    pub fn string(&mut self) -> Result<String> {
        self.accept_string().ok_or_else(|| self.syntax_error())
    }

    pub fn number<T: std::str::FromStr>(&mut self) -> Result<T> {
        let digits =
            self.peek_if(|kind| kind == Kind::Number).and_then(|token| str::from_utf8(token.text(self.sql)).ok());
        let number = digits.and_then(|digits| digits.parse().ok()).ok_or_else(|| self.syntax_error())?;
        self.advance();
        Ok(number)
    }

    /// A string, a hexadecimal literal, or a number with or without a sign.
    pub fn accept_literal(&mut self) -> Result<Option<Value>> {
        let negative = self.accept("-");
        let value = if negative || self.accept("+") {
            let digits = self.peek_if(|kind| kind == Kind::Number).ok_or_else(|| self.syntax_error())?.text(self.sql);
            Value::parse_number(&[if negative { b"-" } else { b"+" }, digits].concat())?
        } else {
            let Some(literal) = self.peek().filter(|token| token.is_literal()) else { return Ok(None) };
            literal.value(self.sql, UTF8)?.into_owned()
        };
        self.advance();
        Ok(Some(value))
    }
}

/// A table's name as a statement gives it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableReference {
    pub database: Option<String>,
    pub table: String,
}

impl TableReference {
    pub fn qualify(&self, current_database: Option<&str>) -> Result<TableName> {
        Ok(TableName::new(choose_database(self.database.as_deref(), current_database)?, &self.table))
    }
}

/// The database that a statement names, or else the session's.
pub fn choose_database<'a>(named: Option<&'a str>, current: Option<&'a str>) -> Result<&'a str> {
    named.or(current).ok_or_else(|| Error::new(Code::NO_DATABASE_SELECTED, "No database selected"))
}

fn check_name(name: String, code: Code, kind: &str) -> Result<String> {
    if name.is_empty() || name.ends_with(' ') {
        return Err(Error::new(code, format!("Incorrect {kind} name '{name}'")));
    }
    Ok(name)
}
