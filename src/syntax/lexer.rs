//! Splits a statement into tokens without copying it. Strings may hold any bytes.

use std::borrow::Cow;

use crate::error::{Code, Error, Result};
use crate::value::{Charset, number_length};

/// A versioned comment is code if its number is at most this.
const VERSION: u32 = 80400;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Word,
    /// A name in backticks.
    Quoted,
    /// `@name` or `@@scope.name`.
    Variable,
    Number,
    /// One or more adjacent strings, and the character set that an introducer such as `_binary` gave them.
    String(Option<Charset>),
    Hex(Option<Charset>),
    Bits,
    Symbol,
}

/// A place in the statement. Packets are far shorter than 4 GB.
#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub(super) kind: Kind,
    pub(super) start: u32,
    pub(super) end: u32,
}

impl Token {
    #[inline]
    pub(super) fn text(self, sql: &[u8]) -> &[u8] {
        &sql[self.start as usize..self.end as usize]
    }

    /// Whether this is the given keyword or symbol.
    #[inline]
    pub(super) fn is(self, sql: &[u8], text: &str) -> bool {
        self.text(sql).eq_ignore_ascii_case(text.as_bytes())
    }

    #[inline]
    pub(super) fn is_literal(self) -> bool {
        matches!(self.kind, Kind::Number | Kind::String(_) | Kind::Hex(_) | Kind::Bits)
    }
}

#[derive(Clone)]
pub(super) struct Lexer<'a> {
    pub sql: &'a [u8],
    position: usize,
    in_versioned_comment: bool,
}

#[inline]
fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

impl<'a> Lexer<'a> {
    pub fn new(sql: &'a [u8]) -> Self {
        Self { sql, position: 0, in_versioned_comment: false }
    }

    #[inline]
    pub fn next(&mut self) -> Result<Option<Token>> {
        self.skip_gap()?;
        let start = self.position;
        let (kind, end) = match self.sql[start..] {
            [] if self.in_versioned_comment => return Err(syntax_error(self.sql, start)),
            [] => return Ok(None),
            [b'(' | b')' | b',' | b'=', ..] => (Kind::Symbol, start + 1),
            [b'\'' | b'"', ..] => (Kind::String(None), self.strings_end(start)?),
            [b'n' | b'N', b'\'', ..] => (Kind::String(Some(Charset::Utf8mb3)), self.strings_end(start + 1)?),
            [b'x' | b'X', b'\'', ..] => (Kind::Hex(None), self.quoted_hex_end(start)?),
            [b'b' | b'B', b'\'', ..] => match self.span(start + 2, |byte| matches!(byte, b'0' | b'1')) {
                end if self.sql.get(end) == Some(&b'\'') => (Kind::Bits, end + 1),
                _ => return Err(self.error()),
            },
            [b'`', ..] => (Kind::Quoted, self.quoted_end(start)?),
            [b'@', b'`' | b'\'' | b'"', ..] => (Kind::Variable, self.quoted_end(start + 1)?),
            [b'@', ..] => (Kind::Variable, self.span(start, |byte| is_word_byte(byte) || matches!(byte, b'@' | b'.'))),
            [b'0'..=b'9', ..] => self.number_or_word(start)?,
            [b'.', b'0'..=b'9', ..] if !self.sql[..start].ends_with(b"`") => self.number_or_word(start)?,
            [b'_', ..] => self.introducer_or_word(start)?,
            [byte, ..] if is_word_byte(byte) => (Kind::Word, self.span(start, is_word_byte)),
            [b'<', b'=', b'>', ..] | [b'-', b'>', b'>', ..] => (Kind::Symbol, start + 3),
            [b'<' | b'>' | b'!' | b':', b'=', ..] | [b'<' | b'-', b'>', ..] => (Kind::Symbol, start + 2),
            [first @ (b'<' | b'>' | b'&' | b'|'), second, ..] if first == second => (Kind::Symbol, start + 2),
            _ => (Kind::Symbol, start + 1),
        };
        self.position = end;
        Ok(Some(Token { kind, start: start as u32, end: end as u32 }))
    }

    /// Passes over `phrase`, keywords and symbols set apart by spaces, if it comes next.
    pub fn accept(&mut self, phrase: &str) -> bool {
        let mut ahead = self.clone();
        let seen = phrase.split(' ').all(|part| matches!(ahead.next(), Ok(Some(token)) if token.is(self.sql, part)));
        if seen {
            *self = ahead;
        }
        seen
    }

    pub fn require(&mut self) -> Result<Token> {
        self.next()?.ok_or_else(|| self.error())
    }

    pub fn expect_end(&mut self) -> Result<()> {
        while self.accept(";") {}
        match self.next()? {
            None => Ok(()),
            Some(token) => Err(syntax_error(self.sql, token.start as usize)),
        }
    }

    pub fn error(&self) -> Error {
        syntax_error(self.sql, self.position)
    }

    #[inline]
    fn span(&self, start: usize, belongs: impl Fn(u8) -> bool) -> usize {
        start + self.sql[start..].iter().take_while(|&&byte| belongs(byte)).count()
    }

    /// Passes over white space and comments, and into and out of versioned comments.
    #[inline]
    fn skip_gap(&mut self) -> Result<()> {
        loop {
            self.position = match self.sql[self.position..] {
                [b' ' | b'\t'..=b'\r', ..] => self.position + 1,
                [b'#', ..] | [b'-', b'-'] | [b'-', b'-', ..=b' ', ..] => self.span(self.position, |byte| byte != b'\n'),
                [b'/', b'*', ..] => self.enter_comment()?,
                [b'*', b'/', ..] if self.in_versioned_comment => {
                    self.in_versioned_comment = false;
                    self.position + 2
                }
                _ => return Ok(()),
            };
        }
    }

    /// Where code goes on, after the start of a comment.
    fn enter_comment(&mut self) -> Result<usize> {
        let body = self.position + 2;
        if let [b'!', rest @ ..] = &self.sql[body..] {
            let digits = rest.iter().take(6).take_while(|byte| byte.is_ascii_digit()).count();
            let digits = if digits < 5 { 0 } else { digits };
            if rest[..digits].iter().fold(0, |version, digit| version * 10 + u32::from(digit - b'0')) <= VERSION {
                self.in_versioned_comment = true;
                return Ok(body + 1 + digits);
            }
        }
        let end = body + memchr::memmem::find(&self.sql[body..], b"*/").ok_or_else(|| self.error())?;
        if self.sql[body] == b'+' {
            check_hints(&self.sql[..self.position], &self.sql[body..end])?;
        }
        Ok(end + 2)
    }

    fn quoted_end(&self, start: usize) -> Result<usize> {
        quoted_length(&self.sql[start..]).map(|length| start + length).ok_or_else(|| self.error())
    }

    fn strings_end(&self, mut start: usize) -> Result<usize> {
        loop {
            let end = self.quoted_end(start)?;
            start = self.span(end, |byte| byte.is_ascii_whitespace());
            if !matches!(self.sql.get(start), Some(b'\'' | b'"')) {
                return Ok(end);
            }
        }
    }

    fn quoted_hex_end(&self, start: usize) -> Result<usize> {
        let end = self.span(start + 2, |byte| byte.is_ascii_hexdigit());
        let whole_bytes = self.sql.get(end) == Some(&b'\'') && (end - start).is_multiple_of(2);
        if whole_bytes { Ok(end + 1) } else { Err(self.error()) }
    }

    /// A name may begin with digits.
    #[inline]
    fn number_or_word(&self, start: usize) -> Result<(Kind, usize)> {
        let end = start + number_length(&self.sql[start..]);
        let is_integer = || self.sql[start..end].iter().all(u8::is_ascii_digit);
        if !self.sql.get(end).is_some_and(|&byte| is_word_byte(byte)) || !is_integer() {
            return Ok((Kind::Number, end));
        }
        let end = self.span(start, is_word_byte);
        match &self.sql[start..end] {
            [b'0', b'x', digits @ ..] if !digits.is_empty() && digits.iter().all(u8::is_ascii_hexdigit) => {
                Ok((Kind::Hex(None), end))
            }
            [b'0', b'b', digits @ ..]
                if !digits.is_empty() && digits.iter().all(|digit| matches!(digit, b'0' | b'1')) =>
            {
                Ok((Kind::Bits, end))
            }
            _ => Ok((Kind::Word, end)),
        }
    }

    fn introducer_or_word(&self, start: usize) -> Result<(Kind, usize)> {
        let end = self.span(start, is_word_byte);
        let charset = str::from_utf8(&self.sql[start + 1..end]).ok().and_then(Charset::from_name);
        let literal = self.span(end, |byte| byte.is_ascii_whitespace());
        Ok(match self.sql[literal..] {
            _ if charset.is_none() => (Kind::Word, end),
            [b'\'' | b'"', ..] => (Kind::String(charset), self.strings_end(literal)?),
            [b'x' | b'X', b'\'', ..] => (Kind::Hex(charset), self.quoted_hex_end(literal)?),
            [b'0', b'x', ..] => (Kind::Hex(charset), self.span(literal + 2, |byte| byte.is_ascii_hexdigit())),
            _ => return Err(self.error()),
        })
    }
}

/// Refuses the optimizer hints that do more than advise. Hints count only directly after a statement's verb.
#[cold]
fn check_hints(before: &[u8], hints: &[u8]) -> Result<()> {
    let is_among = |word: &[u8], names: &[&'static str]| {
        names.iter().copied().find(|name| word.eq_ignore_ascii_case(name.as_bytes()))
    };
    let verb = before.trim_ascii_end().rsplit(|&byte| !is_word_byte(byte)).next().unwrap_or_default();
    let mut words = hints.split(|&byte| !is_word_byte(byte));
    is_among(verb, &["SELECT", "INSERT", "REPLACE", "UPDATE", "DELETE"])
        .and_then(|_| words.find_map(|word| is_among(word, &["SET_VAR", "MAX_EXECUTION_TIME"])))
        .map_or(Ok(()), |hint| Err(Error::unsupported(format_args!("the hint {hint}"))))
}

/// The length of the quoted piece that `text` begins with, or `None` if it is never closed.
#[inline]
pub(super) fn quoted_length(text: &[u8]) -> Option<usize> {
    let quote = text[0];
    let escape = if quote == b'`' { quote } else { b'\\' };
    let mut position = 1;
    loop {
        position += memchr::memchr2(quote, escape, text.get(position..)?)?;
        if text[position] == quote && text.get(position + 1) != Some(&quote) {
            return Some(position + 1);
        }
        position += 2;
    }
}

#[cold]
pub(super) fn syntax_error(sql: &[u8], position: usize) -> Error {
    let rest = sql[position..].trim_ascii_start();
    let near = String::from_utf8_lossy(&rest[..rest.len().min(80)]);
    Error::new(Code::SYNTAX, format!("You have an error in your SQL syntax near '{near}'"))
}

/// What lies between two tokens, with one space in place of anything that holds a comment.
#[inline]
pub(super) fn without_comments(gap: &[u8]) -> &[u8] {
    if gap.iter().all(u8::is_ascii_whitespace) { gap } else { b" " }
}

/// `sql` with the code in its `/*!NNNNN ... */` comments made plain, or dropped if it is for a later version.
pub fn strip_versioned_comments(sql: &str) -> Cow<'_, str> {
    if !sql.contains("/*!") {
        return sql.into();
    }
    let (mut lexer, mut plain, mut copied) = (Lexer::new(sql.as_bytes()), Vec::new(), 0);
    loop {
        match lexer.next() {
            Ok(Some(token)) => {
                plain.extend_from_slice(without_comments(&lexer.sql[copied..token.start as usize]));
                plain.extend_from_slice(token.text(lexer.sql));
                copied = token.end as usize;
            }
            Ok(None) => return String::from_utf8_lossy(plain.trim_ascii_start()).into_owned().into(),
            // A lone quote makes whichever parser reads this next refuse the statement at the same place.
            Err(_) => return format!("{} '", String::from_utf8_lossy(&plain)).into(),
        }
    }
}

/// Whether a string that is not all ASCII names its own character set, as `_utf8mb4'é'` does.
pub fn has_introduced_text(sql: &str) -> bool {
    let mut lexer = Lexer::new(sql.as_bytes());
    std::iter::from_fn(|| lexer.next().ok().flatten())
        .any(|token| matches!(token.kind, Kind::String(Some(_))) && !token.text(sql.as_bytes()).is_ascii())
}
