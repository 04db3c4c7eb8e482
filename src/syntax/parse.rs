//! Parses a statement: queries and changes of rows through sqlparser, session statements by hand.

use super::lexer::{Kind, Lexer, Token, syntax_error};
use super::literal::Encoding;
use super::statement::{ColumnName, Control, Expr, Select, Setting, Statement, Variable};
use super::tokens::{self, Leaves, parse_tokens};
use super::{find_charset, find_collation};
use crate::error::{Code, Error, Result};
use crate::value::{Charset, Value};

/// How the statements of MySQL that no parser here takes begin.
const UNSUPPORTED_VERBS: &str = "ANALYZE BINLOG CACHE CALL CHECK CHECKSUM CLONE DEALLOCATE DO EXECUTE EXPLAIN GET \
    HANDLER HELP IMPORT INSTALL LOAD LOCK OPTIMIZE PREPARE RELEASE REPAIR REPLACE RESIGNAL RESTART \
    SAVEPOINT SIGNAL TABLE UNINSTALL UNLOCK VALUES WITH XA";

/// The statement and the number of its `?`s. `None` if it is for `parse_ddl` or `parse_admin`, or for nobody.
pub fn parse(sql: &[u8], encoding: Encoding) -> Result<Option<(Statement, usize)>> {
    let (mut lexer, mut leaves) = (Lexer::new(sql), Leaves::default());
    let statement = if let Some(control) = control(&mut lexer, encoding.client)? {
        Statement::Control(control)
    } else if !lexer.clone().accept("SET PASSWORD") && lexer.accept("SET") {
        Statement::Set(SetParser { lexer: &mut lexer, leaves: &mut leaves, encoding }.settings()?)
    } else if ["SELECT", "INSERT", "UPDATE", "DELETE"].iter().any(|verb| lexer.clone().accept(verb)) {
        refuse_phrases(&lexer, &["UPDATE IGNORE", "UPDATE LOW_PRIORITY", "DELETE IGNORE", "DELETE LOW_PRIORITY"])?;
        let mut tokens = tokens::collect(&mut lexer, false)?;
        let into = take_into(sql, &mut tokens, encoding.client)?;
        leaves.item_spans = tokens::item_spans(sql, &tokens);
        let parsed = parse_tokens(sql, &tokens, encoding, &mut leaves, |parser| parser.parse_statement())?;
        match leaves.statement(parsed, sql, encoding.client)? {
            Statement::Select(select) => Statement::Select(Select { into, ..select }),
            other => other,
        }
    } else {
        return Ok(None);
    };
    lexer.expect_end()?;
    Ok(Some((statement, leaves.param_count)))
}

/// The error for a statement that no parser took. `Ok` if it holds only comments, which MySQL accepts.
pub fn reject(sql: &[u8]) -> Result<()> {
    let lexer = Lexer::new(sql);
    if sql.iter().all(|&byte| byte == b';' || byte.is_ascii_whitespace()) {
        return Err(Error::new(Code::EMPTY_QUERY, "Query was empty"));
    }
    if lexer.clone().accept("(") {
        return Err(Error::unsupported("a query in parentheses"));
    }
    refuse_phrases(&lexer, &UNSUPPORTED_VERBS.split_ascii_whitespace().collect::<Vec<_>>())?;
    lexer.clone().expect_end()
}

/// Takes `INTO @a, @b` out of a SELECT, since sqlparser knows only INTO a table.
fn take_into(sql: &[u8], tokens: &mut Vec<Token>, charset: Charset) -> Result<Vec<String>> {
    let start = tokens.iter().position(|token| token.is(sql, "INTO")).filter(|_| tokens[0].is(sql, "SELECT"));
    let Some(start) = start else { return Ok(Vec::new()) };
    let (mut names, mut end) = (Vec::new(), start);
    while names.is_empty() || tokens.get(end).is_some_and(|token| token.is(sql, ",")) {
        let token = *tokens.get(end + 1).ok_or_else(|| syntax_error(sql, sql.len()))?;
        match (token.kind == Kind::Variable).then(|| tokens::variable(sql, token, charset)).transpose()? {
            Some(Variable::User(name)) => names.push(name),
            _ if token.is(sql, "OUTFILE") || token.is(sql, "DUMPFILE") => {
                return Err(Error::unsupported("SELECT ... INTO a file"));
            }
            _ => return Err(syntax_error(sql, token.start as usize)),
        }
        end += 2;
    }
    if let Some(next) = tokens.get(end).filter(|next| !["FROM", "FOR", "LOCK"].iter().any(|word| next.is(sql, word))) {
        return Err(syntax_error(sql, next.start as usize));
    }
    tokens.drain(start..end);
    Ok(names)
}

fn refuse_phrases(lexer: &Lexer, phrases: &[&str]) -> Result<()> {
    phrases.iter().find(|phrase| lexer.clone().accept(phrase)).map_or(Ok(()), |phrase| Err(Error::unsupported(phrase)))
}

fn control(lexer: &mut Lexer, charset: Charset) -> Result<Option<Control>> {
    if lexer.accept("USE") {
        return Ok(Some(Control::Use(lexer.require()?.name(lexer.sql, charset)?)));
    }
    if lexer.accept("START TRANSACTION") {
        let read_only = !lexer.accept("READ WRITE") && lexer.accept("READ ONLY");
        refuse_phrases(lexer, &["WITH CONSISTENT SNAPSHOT", ", WITH CONSISTENT SNAPSHOT"])?;
        return Ok(Some(Control::Begin { read_only }));
    }
    let verbs =
        [("BEGIN", Control::Begin { read_only: false }), ("COMMIT", Control::Commit), ("ROLLBACK", Control::Rollback)];
    let Some((verb, control)) = verbs.into_iter().find(|(verb, _)| lexer.accept(verb)) else { return Ok(None) };
    lexer.accept("WORK");
    if verb != "BEGIN" {
        lexer.accept("AND NO CHAIN");
        lexer.accept("NO RELEASE");
    }
    match ["TO", "AND CHAIN", "RELEASE"].into_iter().find(|option| lexer.accept(option)) {
        Some(option) => Err(Error::unsupported(format_args!("{verb} {option}"))),
        None => Ok(Some(control)),
    }
}

struct SetParser<'a, 'sql> {
    lexer: &'a mut Lexer<'sql>,
    leaves: &'a mut Leaves,
    encoding: Encoding,
}

impl SetParser<'_, '_> {
    const MAX_SETTINGS: usize = 1_000;

    fn settings(&mut self) -> Result<Vec<Setting<Expr>>> {
        let unsupported = ["PERSIST", "PERSIST_ONLY", "ROLE", "DEFAULT ROLE", "CHARACTER SET", "CHARSET"];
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
            } else if self.lexer.accept("SESSION") || self.lexer.accept("LOCAL") {
                scope = Variable::Session;
            }
            settings.push(if self.lexer.accept("NAMES") {
                self.names()?
            } else if self.lexer.accept("TRANSACTION") {
                self.transaction(scope)?
            } else {
                self.assignment(scope)?
            });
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

    /// The one level and the one mode that are accepted always hold, so the scope makes no difference.
    fn transaction(&mut self, scope: fn(String) -> Variable) -> Result<Setting<Expr>> {
        let others = ["ISOLATION LEVEL REPEATABLE READ", "ISOLATION LEVEL SERIALIZABLE", "READ ONLY"];
        refuse_phrases(self.lexer, &others)?;
        refuse_phrases(self.lexer, &["ISOLATION LEVEL READ UNCOMMITTED"])?;
        if !self.lexer.accept("ISOLATION LEVEL READ COMMITTED") && !self.lexer.accept("READ WRITE") {
            return Err(self.lexer.error());
        }
        let level = Expr::Constant(Value::text("READ-COMMITTED"));
        Ok(Setting::Variable(scope("transaction_isolation".into()), Some(level)))
    }

    fn assignment(&mut self, scope: fn(String) -> Variable) -> Result<Setting<Expr>> {
        let (sql, charset) = (self.lexer.sql, self.encoding.client);
        let variable = match self.lexer.require()? {
            token if token.kind == Kind::Variable => tokens::variable(sql, token, charset)?,
            token => scope(token.name(sql, charset)?.to_lowercase()),
        };
        if !self.lexer.accept("=") && !self.lexer.accept(":=") {
            return Err(self.lexer.error());
        }
        let is_system = !matches!(variable, Variable::User(_));
        let tokens = tokens::collect(self.lexer, true)?;
        let value = match tokens[..] {
            [word] if is_system && (word.is(sql, "ON") || word.is(sql, "BINARY")) => {
                Some(Expr::Constant(Value::text(word.name(sql, charset)?)))
            }
            _ => {
                let parsed = parse_tokens(sql, &tokens, self.encoding, self.leaves, |parser| parser.parse_expr())?;
                match self.leaves.expr(parsed)? {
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
