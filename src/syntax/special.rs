//! Expressions that begin with a keyword, and function calls, some of which have a grammar of their own.
//!
//! Each becomes an operator or a call with plain arguments. A name with a space in it cannot be called directly.

use super::ddl_type::{checked_digits, checked_fraction};
use super::expression::{apply, bounded, call};
use super::find_charset;
use super::lexer::Kind;
use super::operator::{Arithmetic, Cast, Operator};
use super::parser::Parser;
use super::reserved::is_reserved;
use super::statement::Expr;
use super::tree::SubqueryUse;
use crate::error::{Code, Error, Result};
use crate::value::temporal::{Reading, Unit};
use crate::value::{Collation, ColumnType, Rules, Value};

/// Functions that need no parentheses.
const BARE_FUNCTIONS: &str =
    "CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP CURRENT_USER LOCALTIME LOCALTIMESTAMP UTC_DATE UTC_TIME UTC_TIMESTAMP";
/// The other reserved words that name functions.
const RESERVED_FUNCTIONS: &str = "CHAR CONVERT CUME_DIST DATABASE DEFAULT DENSE_RANK FIRST_VALUE GROUPING IF INSERT \
    INTERVAL LAG LAST_VALUE LEAD LEFT MATCH MOD NTH_VALUE NTILE PERCENT_RANK RANK REPEAT REPLACE RIGHT ROW_NUMBER SCHEMA VALUES";

fn lists(words: &str, word: &str) -> bool {
    words.split_ascii_whitespace().any(|listed| listed == word)
}

fn constant(number: i128) -> Expr {
    Expr::Constant(Value::Int(number))
}

impl Parser<'_> {
    /// `None`, and nothing is taken, if the next word is a column's name.
    pub(super) fn keyword_or_call(&mut self) -> Result<Option<Expr>> {
        let start = self.position;
        if let Some([amount, unit]) = self.accept_interval()? {
            self.expect("+")?;
            return call("DATE_ADD", [self.nested(Self::bit_expr)?, amount, unit]).map(Some);
        }
        let name = self.word()?.to_uppercase();
        let precedes_string = self.peek().is_some_and(|token| token.kind == Kind::String(None));
        Ok(Some(match name.as_str() {
            "NULL" => Expr::Constant(Value::Null),
            // A test, so that JSON can tell it from a number.
            "TRUE" | "FALSE" => apply(Operator::IsTrue, [constant((name == "TRUE").into())])?,
            "CASE" => self.case()?,
            "DATE" | "TIME" | "TIMESTAMP" if precedes_string => {
                Expr::Constant(temporal_literal(&name, &self.string()?)?)
            }
            "EXISTS" if self.accept("(") => self.closed_subquery(SubqueryUse::Exists)?,
            "ROW" if self.accept("(") => self.parenthesized()?,
            _ if (!is_reserved(&name) || lists(RESERVED_FUNCTIONS, &name) || lists(BARE_FUNCTIONS, &name))
                && self.accept("(") =>
            {
                let called = self.arguments(name)?;
                self.expect(")")?;
                self.refuse(&["OVER", "AGAINST"]).map(|()| called)?
            }
            "DEFAULT" => Expr::Default,
            _ if lists(BARE_FUNCTIONS, &name) => call(&name, [])?,
            _ => {
                self.position = start;
                return Ok(None);
            }
        }))
    }

    /// The amount and the unit of `INTERVAL amount unit`.
    pub(super) fn accept_interval(&mut self) -> Result<Option<[Expr; 2]>> {
        if !self.sees("INTERVAL") || self.sees_interval_function() {
            return Ok(None);
        }
        self.position += 1;
        Ok(Some([self.expr()?, self.unit()?]))
    }

    /// `INTERVAL(n, ...)` has a comma in its parentheses.
    fn sees_interval_function(&self) -> bool {
        let mut depth = 0;
        let mut inside = self.tokens[self.position + 1..].iter().map_while(|token| {
            depth += i32::from(token.is(self.sql, "(")) - i32::from(token.is(self.sql, ")"));
            (depth > 0).then_some((depth, token))
        });
        inside.any(|(depth, token)| depth == 1 && token.is(self.sql, ","))
    }

    fn unit(&mut self) -> Result<Expr> {
        let unit = self.peek().and_then(|token| Unit::find(str::from_utf8(token.text(self.sql)).ok()?));
        let unit = unit.ok_or_else(|| self.syntax_error())?;
        self.position += 1;
        Ok(constant(unit.number()))
    }

    /// The arguments are the tested value if there is one, each WHEN and THEN, and the ELSE.
    fn case(&mut self) -> Result<Expr> {
        let mut args = if self.sees("WHEN") { Vec::new() } else { vec![self.expr()?] };
        let name = if args.is_empty() { "CASE WHEN" } else { "CASE OF" };
        while args.len() < 2 || self.sees("WHEN") {
            args.extend([self.after("WHEN")?, self.after("THEN")?]);
        }
        args.push(if self.accept("ELSE") { self.expr()? } else { Expr::Constant(Value::Null) });
        self.expect("END")?;
        call(name, args)
    }

    fn after(&mut self, word: &str) -> Result<Expr> {
        self.expect(word)?;
        self.expr()
    }

    /// What is between a call's parentheses.
    fn arguments(&mut self, name: String) -> Result<Expr> {
        match name.as_str() {
            "GROUP_CONCAT" => self.group_concat(),
            "COUNT" if self.accept_any(&["*", "ALL *"]) => call(&name, [constant(1)]),
            "CAST" | "CONVERT" => self.conversion(&name),
            "TRIM" => self.trim(),
            "POSITION" => call("LOCATE", [self.nested(Self::bit_expr)?, self.after("IN")?]),
            "EXTRACT" => call(&name, [self.unit()?, self.after("FROM")?]),
            "TIMESTAMPDIFF" => call(&name, [self.unit()?, self.after(",")?, self.after(",")?]),
            "TIMESTAMPADD" => {
                let (unit, amount, date) = (self.unit()?, self.after(",")?, self.after(",")?);
                call("DATE_ADD", [date, amount, unit])
            }
            "DATE_ADD" | "DATE_SUB" | "ADDDATE" | "SUBDATE" => {
                let date = self.expr()?;
                self.expect(",")?;
                let [amount, unit] = match self.accept_interval()? {
                    Some(interval) => interval,
                    None if name.starts_with("DATE") => return Err(self.syntax_error()),
                    None => [self.expr()?, constant(Unit::DAY.number())],
                };
                call(if name.contains("ADD") { "DATE_ADD" } else { "DATE_SUB" }, [date, amount, unit])
            }
            "MOD" => apply(Operator::Arithmetic(Arithmetic::Remainder), [self.expr()?, self.after(",")?]),
            _ => self.plain_arguments(name),
        }
    }

    fn plain_arguments(&mut self, name: String) -> Result<Expr> {
        let distinct = !self.accept("ALL") && self.accept("DISTINCT");
        let mut args = if self.sees(")") { Vec::new() } else { self.list(Self::expr)? };
        match name.as_str() {
            "SUBSTR" | "SUBSTRING" | "MID" if args.len() == 1 => {
                args.push(self.after("FROM")?);
                if self.accept("FOR") {
                    args.push(self.expr()?);
                }
            }
            "CHAR" if self.sees("USING") => return self.using(call(&name, args)?),
            "RAND" if !args.is_empty() => return Err(Error::unsupported("RAND with a seed")),
            "JSON_VALUE" => self.refuse(&["RETURNING", "NULL ON", "DEFAULT", "ERROR ON"])?,
            _ => {}
        }
        bounded(Expr::Function { name, distinct, args })
    }

    fn trim(&mut self) -> Result<Expr> {
        let side = [("LEADING", "TRIM LEADING"), ("TRAILING", "TRIM TRAILING"), ("BOTH", "TRIM")];
        let side = side.into_iter().find(|(word, _)| self.accept(word)).map(|(_, name)| name);
        let mut args = if side.is_some() && self.sees("FROM") { Vec::new() } else { vec![self.expr()?] };
        if side.is_some() || self.sees("FROM") {
            args.insert(0, self.after("FROM")?);
        }
        call(side.unwrap_or("TRIM"), args)
    }

    fn using(&mut self, operand: Expr) -> Result<Expr> {
        self.expect("USING")?;
        let collation = find_charset(&self.word()?)?.literal_collation();
        apply(Operator::Cast(Cast::Text { chars: None, collation }), [operand])
    }

    fn conversion(&mut self, name: &str) -> Result<Expr> {
        let operand = self.expr()?;
        if name == "CONVERT" && self.sees("USING") {
            return self.using(operand);
        }
        self.refuse(&["AT TIME ZONE"])?;
        self.expect(if name == "CAST" { "AS" } else { "," })?;
        let target = self.cast_target()?;
        self.refuse(&["ARRAY"])?;
        apply(Operator::Cast(target), [operand])
    }

    fn cast_target(&mut self) -> Result<Cast> {
        let start = self.position;
        let name = self.word()?.to_uppercase();
        let mut lengths = Vec::new();
        if self.accept("(") {
            lengths = self.list(|parser| {
                let length =
                    parser.peek().and_then(|token| str::from_utf8(token.text(parser.sql)).ok()?.parse::<u32>().ok());
                length.ok_or_else(|| parser.syntax_error()).inspect(|_| parser.position += 1)
            })?;
            self.expect(")")?;
        }
        let (first, second) = (lengths.first().copied(), lengths.get(1).copied());
        let text = |collation| Ok(Cast::Text { chars: first, collation });
        Ok(Cast::Typed(match (name.as_str(), lengths.len()) {
            ("BINARY", ..2) => return text(Collation::Binary),
            ("NCHAR", ..2) => return text(Collation::Utf8mb3GeneralCi),
            ("CHAR" | "CHARACTER", ..2) => {
                let named = self.accept_any(&["CHARACTER SET", "CHAR SET", "CHARSET"]);
                let collation =
                    if named { find_charset(&self.word()?)?.literal_collation() } else { self.encoding.connection };
                return text(if self.accept("BINARY") { collation.charset().binary_collation() } else { collation });
            }
            ("SIGNED" | "UNSIGNED", 0) => {
                self.accept_any(&["INTEGER", "INT"]);
                ColumnType::Int { bytes: 8, unsigned: name == "UNSIGNED" }
            }
            ("DECIMAL" | "DEC", ..3) => {
                let (precision, scale) = checked_digits(first, second, 65, "CAST")?;
                ColumnType::Decimal { precision, scale, unsigned: false }
            }
            ("FLOAT", ..2) if first.is_none_or(|bits| bits <= 24) => {
                ColumnType::Float { bytes: 4, digits: None, unsigned: false }
            }
            ("FLOAT", 1) if first <= Some(53) => ColumnType::DOUBLE,
            ("DOUBLE" | "REAL", 0) => {
                self.accept("PRECISION");
                ColumnType::DOUBLE
            }
            ("DATE", 0) => ColumnType::Date,
            ("TIME", ..2) => ColumnType::Time { fraction: checked_fraction(first, "CAST")? },
            ("DATETIME", ..2) => ColumnType::DateTime { fraction: checked_fraction(first, "CAST")? },
            ("YEAR", 0) => ColumnType::Year,
            ("JSON", 0) => ColumnType::Json,
            _ => {
                self.position = start;
                return Err(self.syntax_error());
            }
        }))
    }
}

/// `DATE '...'`, `TIME '...'` or `TIMESTAMP '...'`.
fn temporal_literal(kind: &str, text: &Value) -> Result<Value> {
    let value = match (kind, text.read_datetime(Rules::STRICT), text.read_time(Rules::STRICT)) {
        ("TIME", _, Ok(Reading { value, fraction, truncated: false })) if value == value.clamped() => {
            Some(Value::Time(value, fraction.unwrap_or(0)))
        }
        (_, Ok(reading), _) if reading.truncated || reading.value.has_zero_part() => None,
        ("DATE", Ok(Reading { value, fraction: None, .. }), _) => Some(Value::Date(value)),
        ("TIMESTAMP", Ok(Reading { value, fraction: Some(fraction), .. }), _) => Some(Value::DateTime(value, fraction)),
        _ => None,
    };
    let kind = if kind == "TIMESTAMP" { "DATETIME" } else { kind };
    value.ok_or_else(|| Error::new(Code::WRONG_VALUE, format!("Incorrect {kind} value: '{:.128}'", text.to_string())))
}
