//! Parses a statement: queries and changes of rows through [`Parser`], session statements from the lexer.

use super::lexer::{Kind, Lexer};
use super::literal::Encoding;
use super::parser::{self, Parser};
use super::statement::{Characteristics, ColumnName, Expr, Setting, Statement, Variable};
use super::{control, find_charset, find_collation};
use crate::error::{Code, Error, Result};
use crate::value::{Charset, Value};

/// How the statements of MySQL that no parser here takes begin.
const UNSUPPORTED_VERBS: &str = "ANALYZE BINLOG CACHE CALL CHECK CHECKSUM CLONE DEALLOCATE EXECUTE EXPLAIN GET HANDLER HELP IMPORT INSTALL LOCK OPTIMIZE PREPARE REPAIR RESIGNAL RESTART SIGNAL TABLE UNINSTALL UNLOCK VALUES XA";
/// How queries and changes of rows begin.
const VERBS: &[&str] = &["SELECT", "INSERT", "UPDATE", "DELETE", "REPLACE", "(", "WITH"];

/// The statement and the number of its `?`s. `None` if it is for `parse_ddl` or `parse_admin`, or for nobody.
pub fn parse(sql: &[u8], encoding: Encoding) -> Result<Option<(Statement, usize)>> {
    let (mut lexer, mut param_count) = (Lexer::new(sql), 0);
    let begins = |lexer: &Lexer, verbs: &[&str]| verbs.iter().any(|verb| lexer.clone().accept(verb));
    let mut explained = lexer.clone();
    let explains = ["EXPLAIN", "DESCRIBE", "DESC"].iter().any(|verb| explained.accept(verb))
        && (begins(&explained, VERBS) || begins(&explained, &["FORMAT =", "ANALYZE", "FOR", "INTO"]));
    let statement = if explains || begins(&lexer, VERBS) || begins(&lexer, &["LOAD", "DO"]) {
        let mut parser = Parser::new(sql, parser::collect(&mut lexer, false)?, encoding);
        parser.whole(Parser::statement).inspect(|_| param_count = parser.state.param_count)?
    } else if begins(&lexer, control::VERBS) {
        Statement::Control(Parser::new(sql, parser::collect(&mut lexer, false)?, encoding).whole(Parser::control)?)
    } else if !lexer.clone().accept("SET PASSWORD") && lexer.accept("SET") {
        Statement::Set(SetParser { lexer: &mut lexer, param_count: &mut param_count, encoding }.settings()?)
    } else {
        return Ok(None);
    };
    lexer.expect_end()?;
    Ok(Some((statement, param_count)))
}

/// The text after the WHERE of SHOW.
pub fn parse_condition(sql: &[u8], encoding: Encoding) -> Result<Expr> {
    let mut lexer = Lexer::new(sql);
    let condition = Parser::new(sql, parser::collect(&mut lexer, false)?, encoding).whole(Parser::expr)?;
    lexer.expect_end().map(|()| condition)
}

/// The error for a statement that no parser took. `Ok` if it holds only comments, which MySQL accepts.
pub fn reject(sql: &[u8]) -> Result<()> {
    let lexer = Lexer::new(sql);
    if sql.iter().all(|&byte| byte == b';' || byte.is_ascii_whitespace()) {
        return Err(Error::new(Code::EMPTY_QUERY, "Query was empty"));
    }
    refuse_phrases(&lexer, &UNSUPPORTED_VERBS.split_ascii_whitespace().collect::<Vec<_>>())?;
    lexer.clone().expect_end()
}

fn refuse_phrases(lexer: &Lexer, phrases: &[&str]) -> Result<()> {
    phrases.iter().find(|phrase| lexer.clone().accept(phrase)).map_or(Ok(()), |phrase| Err(Error::unsupported(phrase)))
}

struct SetParser<'a, 'sql> {
    lexer: &'a mut Lexer<'sql>,
    param_count: &'a mut usize,
    encoding: Encoding,
}

impl SetParser<'_, '_> {
    const MAX_SETTINGS: usize = 1_000;

    fn settings(&mut self) -> Result<Vec<Setting<Expr>>> {
        let unsupported = ["PERSIST_ONLY", "ROLE", "DEFAULT ROLE", "CHARACTER SET", "CHARSET"];
        let mut settings = Vec::new();
        // A scope holds for the following names too.
        let mut scope: fn(String) -> Variable = Variable::Session;
        while settings.is_empty() || self.lexer.accept(",") {
            if let Some(form) = unsupported.iter().find(|form| self.lexer.accept(form)) {
                return Err(Error::unsupported(format_args!("SET {form}")));
            }
            if settings.len() == Self::MAX_SETTINGS {
                return Err(Error::unsupported(format_args!("SET of over {} variables", Self::MAX_SETTINGS)));
            }
            if self.lexer.accept("GLOBAL") {
                scope = Variable::Global;
            } else if self.lexer.accept("PERSIST") {
                scope = Variable::Persisted;
            } else if self.lexer.accept("SESSION") || self.lexer.accept("LOCAL") {
                scope = Variable::Session;
            }
            if settings.is_empty() && self.lexer.accept("TRANSACTION") {
                return self.transaction(scope);
            }
            settings.push(if self.lexer.accept("NAMES") { self.names()? } else { self.assignment(scope)? });
        }
        Ok(settings)
    }

    fn name(&mut self) -> Result<String> {
        self.lexer.require()?.name(self.lexer.sql, self.encoding.client)
    }

    fn names(&mut self) -> Result<Setting<Expr>> {
        let name = if self.lexer.accept("DEFAULT") { Charset::Utf8mb4.name().into() } else { self.name()? };
        let charset = find_charset(&name)?;
        if !self.lexer.accept("COLLATE") {
            return Ok(Setting::Names(charset, None));
        }
        let name = self.name()?;
        let collation = find_collation(&name)?;
        if collation.charset() != charset {
            let message = format!("COLLATION '{name}' is not valid for CHARACTER SET '{}'", charset.name());
            return Err(Error::new(Code::COLLATION_CHARSET_MISMATCH, message));
        }
        Ok(Setting::Names(charset, Some(collation)))
    }

    fn transaction(&mut self, scope: fn(String) -> Variable) -> Result<Vec<Setting<Expr>>> {
        let mut parser = Parser::new(self.lexer.sql, parser::collect(self.lexer, false)?, self.encoding);
        let Characteristics { read_only, repeatable_read } = parser.whole(Parser::characteristics)?;
        let level =
            repeatable_read.map(|repeats| Value::text(if repeats { "REPEATABLE-READ" } else { "READ-COMMITTED" }));
        let values = [("transaction_isolation", level), ("transaction_read_only", read_only.map(Value::from))];
        let setting = |(name, value): (&str, Option<Value>)| {
            Some(Setting::Variable(scope(name.into()), Some(Expr::Constant(value?))))
        };
        Ok(values.into_iter().filter_map(setting).collect())
    }

    fn assignment(&mut self, scope: fn(String) -> Variable) -> Result<Setting<Expr>> {
        let (sql, charset) = (self.lexer.sql, self.encoding.client);
        let variable = match self.lexer.require()? {
            token if token.kind == Kind::Variable => parser::variable(sql, token, charset)?,
            token => scope(token.name(sql, charset)?.to_lowercase()),
        };
        if !self.lexer.accept("=") && !self.lexer.accept(":=") {
            return Err(self.lexer.error());
        }
        let is_system = !matches!(variable, Variable::User(_));
        let tokens = parser::collect(self.lexer, true)?;
        let value = match tokens[..] {
            [word] if is_system && (word.is(sql, "ON") || word.is(sql, "BINARY")) => {
                Some(Expr::Constant(Value::text(word.name(sql, charset)?)))
            }
            _ => {
                let mut parser = Parser::new(sql, tokens, self.encoding);
                parser.state.param_count = *self.param_count;
                let parsed = parser.whole(Parser::expr)?;
                *self.param_count = parser.state.param_count;
                match parsed {
                    Expr::Default if is_system => None,
                    Expr::Column(ColumnName { qualifier, name }) if is_system && qualifier.is_empty() => {
                        Some(Expr::Constant(Value::text(name)))
                    }
                    expr => Some(expr),
                }
            }
        };
        Ok(Setting::Variable(variable, value))
    }
}
