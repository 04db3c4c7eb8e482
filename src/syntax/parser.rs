//! A cursor over the tokens of a query or a change of rows. Each part of the grammar adds its rules to [`Parser`].

use super::common_table::CommonTable;
use super::lexer::{Lexer, Token, syntax_error};
use super::literal::unquote;
use super::statement::Variable;
use super::tokens::Tokens;
use crate::error::{Code, Error, Result};
use crate::value::Charset;

pub(super) const MAX_TOKENS: usize = 500_000;
/// Bounds the recursion of the parser, the planner and the evaluator.
pub(super) const MAX_DEPTH: usize = 64;

pub(super) type Parser<'a> = Tokens<'a, QueryState>;

#[derive(Default)]
pub(super) struct QueryState {
    /// The `?`s met so far.
    pub param_count: usize,
    /// The variables of the statement's INTO. `None` where it may have none.
    pub into: Option<Vec<String>>,
    /// The common table expressions in scope, from the outermost.
    pub common_tables: Vec<CommonTable>,
    /// The tokens that their mentions have stood for.
    pub repeated_tokens: usize,
    depth: usize,
}

impl Parser<'_> {
    /// The next token, or a syntax error at the end.
    pub fn next(&mut self) -> Result<Token> {
        let token = self.peek().ok_or_else(|| self.syntax_error())?;
        self.position += 1;
        Ok(token)
    }

    /// Error 1235 if one of `features` comes next.
    pub fn refuse(&self, features: &[&str]) -> Result<()> {
        features.iter().find(|feature| self.sees(feature)).map_or(Ok(()), |feature| Err(Error::unsupported(feature)))
    }

    pub fn identifier(&mut self) -> Result<String> {
        if self.sees_identifier() { self.word() } else { Err(self.syntax_error()) }
    }

    /// An identifier, a reserved word or a string.
    pub fn word(&mut self) -> Result<String> {
        self.next()?.name(self.sql, self.encoding.client)
    }

    /// Runs a rule that may recur.
    pub fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.state.depth == MAX_DEPTH {
            return Err(too_deep());
        }
        self.state.depth += 1;
        let result = rule(self);
        self.state.depth -= 1;
        result
    }

    /// Runs a rule that must use up the tokens.
    pub fn whole<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        rule(self).and_then(|parsed| self.expect_end().map(|()| parsed))
    }
}

pub(super) fn too_many_tokens() -> Error {
    Error::new(Code::PARSER_CAPACITY, format!("The statement has over {MAX_TOKENS} tokens"))
}

pub(super) fn too_deep() -> Error {
    Error::new(Code::TOO_DEEP, "The expression is nested too deeply")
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
            return Err(too_many_tokens());
        }
        tokens.push(lexer.require()?);
    }
    Ok(tokens)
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
            Some(("persist", name)) => (Variable::Persisted, name),
            Some(("persist_only", _)) => return Err(Error::unsupported("SET PERSIST_ONLY")),
            _ => (Variable::System, system),
        },
    };
    if name.is_empty() || name.contains('@') {
        return Err(syntax_error(sql, token.start as usize));
    }
    Ok(scope(name.into()))
}
