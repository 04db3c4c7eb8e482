//! The values and names that tokens stand for.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::lexer::{Kind, Token, quoted_length, syntax_error};
use crate::error::Result;
use crate::value::{Charset, Collation, Datum};

/// How a session's text is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Encoding {
    pub client: Charset,
    /// The collation of string literals.
    pub connection: Collation,
}

impl Encoding {
    /// A string that the client sent, as a literal or a parameter.
    #[inline]
    pub fn string(self, text: Cow<'_, [u8]>) -> Datum<'_> {
        let (from, to) = (self.client, self.connection.charset());
        let text = if from == to { text } else { from.convert_lossy(&text, to).into_owned().into() };
        Datum::Text(text, self.connection)
    }
}

impl Token {
    /// The value of a literal in `sql`.
    #[inline]
    pub fn value(self, sql: &[u8], encoding: Encoding) -> Result<Datum<'_>> {
        let text = self.text(sql);
        Ok(match self.kind {
            Kind::Number if text.len() <= 18 && text.iter().all(u8::is_ascii_digit) => {
                Datum::Int(text.iter().fold(0, |number, digit| number * 10 + i64::from(digit - b'0')).into())
            }
            Kind::Number => Datum::parse_number(text)?,
            Kind::String(None) => encoding.string(unquote(text)),
            Kind::String(Some(charset)) => Datum::Text(unquote(text), charset.literal_collation()),
            Kind::Hex(None) => Datum::Hex(unhex(text).into()),
            Kind::Hex(Some(charset)) => Datum::Text(unhex(text).into(), charset.literal_collation()),
            Kind::Bits => Datum::Hex(unbit(text).into()),
            // The only word that is lifted.
            Kind::Word | Kind::Quoted | Kind::Variable | Kind::Symbol => Datum::Null,
        })
    }

    /// The name that a word, a name in backticks or a string gives.
    pub(super) fn name(self, sql: &[u8], charset: Charset) -> Result<String> {
        match self.kind {
            Kind::Word => Ok(charset.decode(self.text(sql))?.into()),
            Kind::Quoted | Kind::String(None) => Ok(charset.decode(&unquote(self.text(sql)))?.into()),
            _ => Err(syntax_error(sql, self.start as usize)),
        }
    }
}

/// The contents of all quoted pieces in a token, joined.
pub(super) fn unquote(mut text: &[u8]) -> Cow<'_, [u8]> {
    if let [quote @ (b'\'' | b'"'), body @ .., _] = text
        && memchr::memchr2(*quote, b'\\', body).is_none()
    {
        return body.into();
    }
    let mut plain = Vec::with_capacity(text.len());
    while let Some(start) = memchr::memchr3(b'\'', b'"', b'`', text)
        && let Some(length) = quoted_length(&text[start..])
    {
        unescape(&text[start + 1..start + length - 1], text[start], &mut plain);
        text = &text[start + length..];
    }
    plain.into()
}

fn unescape(body: &[u8], quote: u8, plain: &mut Vec<u8>) {
    let mut bytes = body.iter().copied();
    while let Some(byte) = bytes.next() {
        let escapes = byte == quote || (byte == b'\\' && quote != b'`');
        match if escapes { bytes.next() } else { None } {
            None => plain.push(byte),
            Some(b'0') => plain.push(0),
            Some(b'b') => plain.push(8),
            Some(b'n') => plain.push(b'\n'),
            Some(b'r') => plain.push(b'\r'),
            Some(b't') => plain.push(b'\t'),
            Some(b'Z') => plain.push(0x1a),
            // LIKE needs to see that these were escaped.
            Some(wildcard @ (b'%' | b'_')) => plain.extend([b'\\', wildcard]),
            Some(other) => plain.push(other),
        }
    }
}

/// The bytes of `x'0a1b'` or `0xa1b`.
fn unhex(text: &[u8]) -> Vec<u8> {
    let text = text.strip_suffix(b"'").unwrap_or(text);
    let digits = text.rsplit(|byte| !byte.is_ascii_hexdigit()).next().unwrap_or_default();
    let nibble = |digit: u8| char::from(digit).to_digit(16).unwrap_or_default() as u8;
    digits.rchunks(2).rev().map(|pair| pair.iter().fold(0, |byte, &digit| byte << 4 | nibble(digit))).collect()
}

/// The bytes of `b'101'` or `0b101`.
fn unbit(text: &[u8]) -> Vec<u8> {
    let digits = text[2..].strip_suffix(b"'").unwrap_or(&text[2..]);
    digits.rchunks(8).rev().map(|bits| bits.iter().fold(0, |byte, digit| byte << 1 | digit & 1)).collect()
}
