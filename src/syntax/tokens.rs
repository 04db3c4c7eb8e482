//! Hands a statement's tokens to sqlparser, within limits that keep every later recursion shallow.
//!
//! sqlparser never sees a literal or a variable, only a placeholder that numbers one of the leaves here.

use std::ops::Range;

use sqlparser::dialect::MySqlDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token as Parsed, Word};

use super::lexer::{Kind, Lexer, Token, syntax_error};
use super::literal::{Encoding, unquote};
use super::reserved::is_reserved;
use super::statement::{Expr, Variable};
use crate::error::{Code, Error, Result};
use crate::value::Charset;

const MAX_TOKENS: usize = 500_000;
const MAX_PARENTHESES: usize = 32;
/// sqlparser's tree for `a OR b OR ...` is as deep as the chain is long, and is dropped recursively.
const MAX_CHAIN_TOKENS: usize = 8_000;

/// Reserved words and symbols that only unsupported SQL uses.
const UNSUPPORTED: &str = "BINARY CASE COLLATE CONVERT EXCEPT EXISTS INTERSECT INTERVAL JOIN LOCK MATCH OVER \
    REGEXP RLIKE ROW STRAIGHT_JOIN UNION WITH XOR | || & ^ ~ << >> ! -> := {";
/// Functions whose arguments have a grammar of their own.
const SPECIAL_FUNCTIONS: &str = "ANY CAST CHAR EXTRACT GROUP_CONCAT POSITION SOME SUBSTR SUBSTRING TRIM WEIGHT_STRING";
/// The keywords that sqlparser needs and MySQL does not reserve. Its other keywords are plain names in MySQL.
const UNRESERVED_KEYWORDS: &str = "DUPLICATE ESCAPE LOCKED NOWAIT OFFSET SHARE SKIP UNKNOWN VALUE";

fn lists(words: &str, text: &[u8]) -> bool {
    words.split_ascii_whitespace().any(|word| word.as_bytes().eq_ignore_ascii_case(text))
}

/// What the placeholders stand for.
#[derive(Default)]
pub(super) struct Leaves {
    /// Each is taken once.
    pub exprs: Vec<Option<Expr>>,
    pub param_count: usize,
    /// Where each item of a select list lies in the statement.
    pub item_spans: Vec<Range<usize>>,
}

/// Runs one rule of sqlparser's grammar, which must use up `tokens`.
pub(super) fn parse_tokens<T>(
    sql: &[u8],
    tokens: &[Token],
    encoding: Encoding,
    leaves: &mut Leaves,
    rule: impl FnOnce(&mut Parser) -> Result<T, ParserError>,
) -> Result<T> {
    check_depth(sql, tokens)?;
    let translated = (0..tokens.len()).map(|position| translate(sql, tokens, position, encoding, leaves));
    let mut parser = Parser::new(&MySqlDialect {}).with_tokens(translated.collect::<Result<_>>()?);
    match rule(&mut parser) {
        Ok(parsed) if parser.index() >= tokens.len() => Ok(parsed),
        Err(ParserError::RecursionLimitExceeded) => Err(too_deep()),
        _ => Err(syntax_error(sql, tokens.get(parser.index()).map_or(sql.len(), |token| token.start as usize))),
    }
}

/// The tokens up to the end of the statement or, for `one_item`, to a comma outside parentheses.
pub(super) fn collect(lexer: &mut Lexer, one_item: bool) -> Result<Vec<Token>> {
    let (mut tokens, mut depth) = (Vec::new(), 0);
    while let Some(token) = lexer.clone().next()? {
        match token.text(lexer.sql) {
            b";" => break,
            b"," if one_item && depth == 0 => break,
            b"(" => depth += 1,
            b")" => depth -= 1,
            _ => {}
        }
        if tokens.len() == MAX_TOKENS {
            return Err(Error::new(Code::PARSER_CAPACITY, format!("The statement has over {MAX_TOKENS} tokens")));
        }
        tokens.push(lexer.require()?);
    }
    Ok(tokens)
}

pub(super) fn item_spans(sql: &[u8], tokens: &[Token]) -> Vec<Range<usize>> {
    let mut depth = 0;
    let listed = tokens.iter().skip_while(|token| lists("SELECT ALL DISTINCT", token.text(sql)));
    let listed: Vec<_> = listed.take_while(|token| !lists("FROM WHERE ORDER LIMIT FOR", token.text(sql))).collect();
    let items = listed.split(|token| {
        depth += i32::from(token.is(sql, "(")) - i32::from(token.is(sql, ")"));
        depth == 0 && token.is(sql, ",")
    });
    items.filter_map(|item| Some(item.first()?.start as usize..item.last()?.end as usize)).collect()
}

pub(super) fn too_deep() -> Error {
    Error::new(Code::TOO_DEEP, "The expression is nested too deeply")
}

/// No tree is deeper than the tokens of an expression plus the same measure of its deepest parenthesis.
fn check_depth(sql: &[u8], tokens: &[Token]) -> Result<()> {
    #[derive(Default)]
    struct Level {
        tokens: usize,
        inner: usize,
        deepest: usize,
    }
    let (mut level, mut outer, mut negations) = (Level::default(), Vec::new(), 0);
    for token in tokens {
        // sqlparser would report a long run of these as a syntax error.
        negations = if token.is(sql, "NOT") { negations + 1 } else { 0 };
        match token.text(sql) {
            b"(" => outer.push(std::mem::take(&mut level)),
            b")" => {
                let closed = level.deepest + 1;
                level = outer.pop().ok_or_else(|| syntax_error(sql, token.start as usize))?;
                level.inner = level.inner.max(closed);
            }
            b"," => (level.tokens, level.inner) = (0, 0),
            _ => level.tokens += 1,
        }
        level.deepest = level.deepest.max(level.tokens + level.inner);
        if level.deepest > MAX_CHAIN_TOKENS || outer.len() + negations > MAX_PARENTHESES {
            return Err(too_deep());
        }
    }
    if outer.is_empty() { Ok(()) } else { Err(syntax_error(sql, sql.len())) }
}

fn translate(sql: &[u8], tokens: &[Token], position: usize, encoding: Encoding, leaves: &mut Leaves) -> Result<Parsed> {
    let token = tokens[position];
    let text = token.text(sql);
    let follows = |word| position > 0 && tokens[position - 1].is(sql, word);
    let precedes = |word| tokens.get(position + 1).is_some_and(|next| next.is(sql, word));
    let quoted = || {
        let value = token.name(sql, encoding.client)?;
        Ok(Parsed::Word(Word { value, quote_style: Some('`'), keyword: Keyword::NoKeyword }))
    };
    let leaf = match token.kind {
        Kind::Quoted => return quoted(),
        Kind::Word if follows(".") => return quoted(),
        Kind::String(None) if follows("AS") => return quoted(),
        Kind::Word if position > 0 && token.is(sql, "SELECT") => return Err(Error::unsupported("a nested SELECT")),
        Kind::Word if token.is(sql, "MOD") && !precedes("(") => return Ok(Parsed::Mod),
        Kind::Word => {
            let name = token.name(sql, encoding.client)?;
            let special = precedes("(") && !follows("INTO") && lists(SPECIAL_FUNCTIONS, text);
            let typed =
                lists("DATE TIME TIMESTAMP", text) && tokens.get(position + 1).is_some_and(|next| next.is_literal());
            if special || typed || lists(UNSUPPORTED, text) {
                return Err(Error::unsupported(name.to_uppercase()));
            }
            if is_reserved(&name) || lists(UNRESERVED_KEYWORDS, text) {
                return Ok(Parsed::make_word(&name, None));
            }
            return Ok(Parsed::Word(Word { value: name, quote_style: None, keyword: Keyword::NoKeyword }));
        }
        Kind::Symbol if text == b"?" => {
            leaves.param_count += 1;
            Expr::Param(leaves.param_count - 1)
        }
        Kind::Symbol => return symbol(text).ok_or_else(|| unknown_symbol(sql, token)),
        Kind::Variable => Expr::Variable(variable(sql, token, encoding.client)?),
        Kind::Number | Kind::String(_) | Kind::Hex(_) => Expr::Constant(token.value(sql, encoding)?.into_owned()),
    };
    leaves.exprs.push(Some(leaf));
    Ok(Parsed::Placeholder((leaves.exprs.len() - 1).to_string()))
}

fn symbol(text: &[u8]) -> Option<Parsed> {
    Some(match text {
        b"(" => Parsed::LParen,
        b")" => Parsed::RParen,
        b"," => Parsed::Comma,
        b"." => Parsed::Period,
        b"=" => Parsed::Eq,
        b"<=>" => Parsed::Spaceship,
        b"<>" | b"!=" => Parsed::Neq,
        b"<" => Parsed::Lt,
        b"<=" => Parsed::LtEq,
        b">" => Parsed::Gt,
        b">=" => Parsed::GtEq,
        b"+" => Parsed::Plus,
        b"-" => Parsed::Minus,
        b"*" => Parsed::Mul,
        b"/" => Parsed::Div,
        b"%" => Parsed::Mod,
        b"&&" => Parsed::make_keyword("AND"),
        _ => return None,
    })
}

fn unknown_symbol(sql: &[u8], token: Token) -> Error {
    match token.text(sql) {
        text if lists(UNSUPPORTED, text) => Error::unsupported(format_args!("the operator {}", text.escape_ascii())),
        _ => syntax_error(sql, token.start as usize),
    }
}

pub(super) fn variable(sql: &[u8], token: Token, charset: Charset) -> Result<Variable> {
    let text = &token.text(sql)[1..];
    if matches!(text, [b'`' | b'\'' | b'"', ..]) {
        return Ok(Variable::User(charset.decode(&unquote(text))?.to_lowercase()));
    }
    let name = charset.decode(text)?.to_lowercase();
    let (scope, name): (fn(String) -> Variable, _) = match name.strip_prefix('@') {
        None => (Variable::User, name.as_str()),
        Some(system) => match system.split_once('.') {
            Some(("global", name)) => (Variable::Global, name),
            Some(("session" | "local", name)) => (Variable::Session, name),
            Some(("persist" | "persist_only", _)) => return Err(Error::unsupported("SET PERSIST")),
            _ => (Variable::System, system),
        },
    };
    if name.is_empty() || name.contains('@') {
        return Err(syntax_error(sql, token.start as usize));
    }
    Ok(scope(name.into()))
}
