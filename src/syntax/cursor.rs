//! A cursor over a statement's tokens, for the grammars of DDL and administration.
//!
//! sqlparser's own grammar lacks the replication statements and passes over table options that change meaning.

use sqlparser::dialect::MySqlDialect;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use super::reserved::is_reserved;
use crate::error::{Code, Error, Result};
use crate::schema::TableName;

/// Tokens take about a hundred times the memory of their text.
const MAX_STATEMENT_BYTES: usize = 1 << 20;
const MAX_NAME_CHARS: usize = 64;

pub(super) struct Cursor<'a> {
    sql: &'a str,
    tokens: Vec<TokenWithSpan>,
    position: usize,
    /// The statement may hold a password, so errors do not quote it.
    secret: bool,
}

impl<'a> Cursor<'a> {
    /// `None` unless the statement begins with one of `verbs`. Other statements are not tokenized.
    pub fn open(sql: &'a str, verbs: &[&str]) -> Result<Option<Self>> {
        let first = first_word(sql);
        let Some(verb) = verbs.iter().find(|verb| verb.eq_ignore_ascii_case(first)) else { return Ok(None) };
        if sql.len() > MAX_STATEMENT_BYTES {
            return Err(Error::unsupported(format_args!("{verb} statements over {MAX_STATEMENT_BYTES} bytes")));
        }
        let mut tokens = Tokenizer::new(&MySqlDialect {}, sql)
            .with_unescape(false)
            .tokenize_with_location()
            .map_err(|error| syntax_error_at(error.location))?;
        tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
        while tokens.pop_if(|token| token.token == Token::SemiColon).is_some() {}
        Ok(Some(Self { sql, tokens, position: 0, secret: false }))
    }

    pub fn keep_secret(&mut self) {
        self.secret = true;
    }

    pub fn peek(&self) -> &Token {
        self.peek_at(0)
    }

    fn peek_at(&self, ahead: usize) -> &Token {
        self.tokens.get(self.position + ahead).map_or(&Token::EOF, |token| &token.token)
    }

    pub fn advance(&mut self) {
        self.position += 1;
    }

    pub fn at_end(&self) -> bool {
        self.position >= self.tokens.len()
    }

    /// Whether `phrase` comes next: keywords and punctuation, set apart by spaces.
    pub fn sees(&self, phrase: &str) -> bool {
        phrase.split(' ').enumerate().all(|(ahead, part)| match (self.peek_at(ahead), part) {
            (Token::Word(word), _) => word.quote_style.is_none() && word.value.eq_ignore_ascii_case(part),
            (Token::LParen, "(") | (Token::RParen, ")") | (Token::Comma, ",") | (Token::Period, ".") => true,
            (Token::Eq, "=") | (Token::Plus, "+") | (Token::Minus, "-") => true,
            _ => false,
        })
    }

    pub fn accept(&mut self, phrase: &str) -> bool {
        let seen = self.sees(phrase);
        if seen {
            self.position += phrase.split(' ').count();
        }
        seen
    }

    pub fn accept_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.accept(phrase))
    }

    pub fn expect(&mut self, phrase: &str) -> Result<()> {
        if self.accept(phrase) { Ok(()) } else { Err(self.syntax_error()) }
    }

    pub fn expect_end(&self) -> Result<()> {
        if self.at_end() { Ok(()) } else { Err(self.syntax_error()) }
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
        match self.peek() {
            Token::Word(word) if word.quote_style.is_none() && !self.secret => {
                Error::unsupported(format_args!("{context} {:.64}", word.value.to_uppercase()))
            }
            _ => self.syntax_error(),
        }
    }

    pub fn syntax_error(&self) -> Error {
        let Some(token) = self.tokens.get(self.position) else {
            return Error::new(Code::SYNTAX, "You have an error in your SQL syntax: the statement ends too early");
        };
        let Location { line, column } = token.span.start;
        if self.secret {
            return syntax_error_at(token.span.start);
        }
        let text = self.sql.lines().nth(line.saturating_sub(1) as usize).unwrap_or_default();
        let near: String = text.chars().skip(column.saturating_sub(1) as usize).take(80).collect();
        Error::new(Code::SYNTAX, format!("You have an error in your SQL syntax near '{near}' at line {line}"))
    }

    /// One or more items with commas between them.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.accept(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn sees_identifier(&self) -> bool {
        matches!(self.peek(), Token::Word(word) if word.quote_style.is_some() || !is_reserved(&word.value))
    }

    pub fn identifier(&mut self) -> Result<String> {
        if self.sees_identifier() { self.word() } else { Err(self.syntax_error()) }
    }

    /// An identifier or a reserved word.
    fn word(&mut self) -> Result<String> {
        let Token::Word(word) = self.peek() else { return Err(self.syntax_error()) };
        let name = word.value.replace("``", "`");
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
        if matches!(self.peek(), Token::Word(_)) { self.word() } else { self.string() }
    }

    pub fn database_name(&mut self) -> Result<String> {
        check_name(self.identifier()?, Code::WRONG_DATABASE_NAME, "database")
    }

    pub fn column_name(&mut self) -> Result<String> {
        check_name(self.identifier()?, Code::WRONG_COLUMN_NAME, "column")
    }

    /// `table` or `database.table`.
    pub fn table_reference(&mut self) -> Result<TableReference> {
        let (database, table) = if *self.peek_at(1) == Token::Period {
            let database = check_name(self.word()?, Code::WRONG_DATABASE_NAME, "database")?;
            self.advance();
            (Some(database), self.word()?)
        } else {
            (None, self.identifier()?)
        };
        Ok(TableReference { database, table: check_name(table, Code::WRONG_TABLE_NAME, "table")? })
    }

    pub fn accept_string(&mut self) -> Option<String> {
        let text = match self.peek() {
            Token::SingleQuotedString(body) => unescape(body, b'\''),
            Token::DoubleQuotedString(body) => unescape(body, b'"'),
            _ => return None,
        };
        self.advance();
        Some(text)
    }

    pub fn string(&mut self) -> Result<String> {
        self.accept_string().ok_or_else(|| self.syntax_error())
    }

    pub fn number<T: std::str::FromStr>(&mut self) -> Result<T> {
        let Token::Number(digits, false) = self.peek() else { return Err(self.syntax_error()) };
        let number = digits.parse().map_err(|_| self.syntax_error())?;
        self.advance();
        Ok(number)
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

fn syntax_error_at(Location { line, column }: Location) -> Error {
    Error::new(Code::SYNTAX, format!("You have an error in your SQL syntax at line {line}, column {column}"))
}

/// The word that a statement begins with, after any comments.
fn first_word(mut sql: &str) -> &str {
    loop {
        sql = sql.trim_start();
        let comment_end = match sql.as_bytes() {
            [b'/', b'*', ..] => sql[2..].split_once("*/"),
            [b'#', ..] | [b'-', b'-', ..] => sql.split_once('\n'),
            _ => return sql.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default(),
        };
        sql = comment_end.map_or("", |(_, rest)| rest);
    }
}

/// The text of a string literal. sqlparser's own unescaping reads `\a` and `\f` as C does; MySQL does not.
fn unescape(body: &str, quote: u8) -> String {
    let mut text = String::with_capacity(body.len());
    let mut characters = body.chars();
    while let Some(character) = characters.next() {
        if character != '\\' && character != char::from(quote) {
            text.push(character);
            continue;
        }
        match characters.next() {
            Some('0') => text.push('\0'),
            Some('b') => text.push('\u{8}'),
            Some('n') => text.push('\n'),
            Some('r') => text.push('\r'),
            Some('t') => text.push('\t'),
            Some('Z') => text.push('\u{1a}'),
            Some(wildcard @ ('%' | '_')) => text.extend(['\\', wildcard]),
            other => text.extend(other),
        }
    }
    text
}
