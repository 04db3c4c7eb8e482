//! The cursor over a statement's tokens that every grammar uses. Each adds its own state and its own rules.

use super::lexer::{Kind, Token, syntax_error};
use super::literal::Encoding;
use super::reserved::is_reserved;
use crate::error::{Code, Error, Result};

#[derive(Clone)]
pub(super) struct Tokens<'a, State> {
    pub sql: &'a [u8],
    pub tokens: Vec<Token>,
    pub position: usize,
    pub encoding: Encoding,
    /// The statement may hold a password, so errors do not quote it.
    pub is_secret: bool,
    pub state: State,
}

impl<'a, State: Default> Tokens<'a, State> {
    pub fn new(sql: &'a [u8], tokens: Vec<Token>, encoding: Encoding) -> Self {
        Self { sql, tokens, position: 0, encoding, is_secret: false, state: State::default() }
    }

    pub fn peek(&self) -> Option<Token> {
        self.peek_at(0)
    }

    pub fn peek_at(&self, ahead: usize) -> Option<Token> {
        self.tokens.get(self.position + ahead).copied()
    }

    pub fn at_end(&self) -> bool {
        self.position >= self.tokens.len()
    }

    pub fn sees_at(&self, ahead: usize, text: &str) -> bool {
        self.peek_at(ahead).is_some_and(|token| token.is(self.sql, text))
    }

    /// Whether `phrase` comes next: keywords and symbols, set apart by spaces.
    pub fn sees(&self, phrase: &str) -> bool {
        // Most phrases fail at the first byte, which is cheaper than splitting them.
        self.peek().is_some_and(|token| self.sql[token.start as usize].eq_ignore_ascii_case(&phrase.as_bytes()[0]))
            && phrase.split(' ').enumerate().all(|(ahead, part)| self.sees_at(ahead, part))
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

    /// At the next token.
    pub fn syntax_error(&self) -> Error {
        if self.is_secret {
            return syntax_error_at_token(self.position);
        }
        syntax_error(self.sql, self.peek().map_or(self.sql.len(), |token| token.start as usize))
    }

    pub fn sees_identifier(&self) -> bool {
        self.peek().is_some_and(|token| match token.kind {
            Kind::Word => !is_reserved(&String::from_utf8_lossy(token.text(self.sql))),
            kind => kind == Kind::Quoted,
        })
    }

    /// One or more items with commas between them.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.accept(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }
}

pub(super) fn syntax_error_at_token(position: usize) -> Error {
    Error::new(Code::SYNTAX, format!("You have an error in your SQL syntax at token {}", position + 1))
}
