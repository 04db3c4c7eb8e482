//! The grammar of expressions: a rule for each of MySQL's levels of precedence, loosest first.

use super::find_collation;
use super::lexer::Kind;
use super::operator::{Arithmetic, Cast, Comparison, Operator};
use super::parser::{MAX_DEPTH, Parser, too_deep, variable};
use super::statement::{ColumnName, Expr};
use super::tree::SubqueryUse;
use crate::error::{Error, Result};
use crate::value::{Collation, Value};

/// What a binary operator below the comparisons stands for.
#[derive(Clone, Copy)]
enum Binary {
    Arithmetic(Arithmetic),
    /// The function that is named as the operator is.
    Bits(&'static str),
}

/// Each with its precedence.
const BINARY: [(&str, u8, Binary); 12] = [
    ("|", 1, Binary::Bits("|")),
    ("&", 2, Binary::Bits("&")),
    ("<<", 3, Binary::Bits("<<")),
    (">>", 3, Binary::Bits(">>")),
    ("+", 4, Binary::Arithmetic(Arithmetic::Add)),
    ("-", 4, Binary::Arithmetic(Arithmetic::Subtract)),
    ("*", 5, Binary::Arithmetic(Arithmetic::Multiply)),
    ("/", 5, Binary::Arithmetic(Arithmetic::Divide)),
    ("%", 5, Binary::Arithmetic(Arithmetic::Remainder)),
    ("MOD", 5, Binary::Arithmetic(Arithmetic::Remainder)),
    ("DIV", 5, Binary::Arithmetic(Arithmetic::Quotient)),
    ("^", 6, Binary::Bits("^")),
];

const COMPARISONS: [(&str, Comparison); 7] = [
    ("=", Comparison::Equal),
    ("<>", Comparison::NotEqual),
    ("!=", Comparison::NotEqual),
    ("<", Comparison::Less),
    ("<=", Comparison::LessOrEqual),
    (">", Comparison::Greater),
    (">=", Comparison::GreaterOrEqual),
];

fn height(expr: &Expr) -> usize {
    match expr {
        Expr::Operator(_, args) | Expr::Function { args, .. } => 1 + args.iter().map(height).max().unwrap_or(0),
        _ => 0,
    }
}

/// A chain such as `1 + 1 + ...` makes a deep tree with no recursion in the parser.
pub(super) fn bounded(expr: Expr) -> Result<Expr> {
    if height(&expr) > MAX_DEPTH { Err(too_deep()) } else { Ok(expr) }
}

pub(super) fn apply(operator: Operator, operands: impl Into<Vec<Expr>>) -> Result<Expr> {
    bounded(Expr::Operator(operator, operands.into()))
}

pub(super) fn call(name: &str, args: impl Into<Vec<Expr>>) -> Result<Expr> {
    bounded(Expr::Function { name: name.into(), distinct: false, args: args.into() })
}

fn negated_if(negated: bool, expr: Expr) -> Result<Expr> {
    if negated { apply(Operator::Not, [expr]) } else { Ok(expr) }
}

impl Parser<'_> {
    pub fn expr(&mut self) -> Result<Expr> {
        self.nested(|parser| parser.chain(Operator::Or, &["OR", "||"], Self::exclusion))
    }

    /// Operands that are chains of the same operator in parentheses join this one.
    fn chain(&mut self, operator: Operator, words: &[&str], operand: fn(&mut Self) -> Result<Expr>) -> Result<Expr> {
        let mut operands = match operand(self)? {
            only if !words.iter().any(|word| self.sees(word)) => return Ok(only),
            Expr::Operator(inner, operands) if inner == operator => operands,
            first => vec![first],
        };
        while self.accept_any(words) {
            operands.push(operand(self)?);
        }
        apply(operator, operands)
    }

    fn exclusion(&mut self) -> Result<Expr> {
        let mut left = self.chain(Operator::And, &["AND", "&&"], Self::negation)?;
        while self.accept("XOR") {
            left = call("XOR", [left, self.chain(Operator::And, &["AND", "&&"], Self::negation)?])?;
        }
        Ok(left)
    }

    fn negation(&mut self) -> Result<Expr> {
        if self.accept("NOT") {
            return apply(Operator::Not, [self.nested(Self::negation)?]);
        }
        let first = self.predicate()?;
        self.tests(first)
    }

    /// The comparisons and IS tests that follow `left`.
    fn tests(&mut self, mut left: Expr) -> Result<Expr> {
        loop {
            left = if self.accept("IS") {
                let negated = self.accept("NOT");
                if !self.accept("NULL") {
                    let truths =
                        [("TRUE", Operator::IsTrue), ("FALSE", Operator::IsFalse), ("UNKNOWN", Operator::IsNull)];
                    let (_, test) =
                        truths.into_iter().find(|(word, _)| self.accept(word)).ok_or_else(|| self.syntax_error())?;
                    return negated_if(negated, apply(test, [left])?);
                }
                negated_if(negated, apply(Operator::IsNull, [left])?)?
            } else if self.accept("<=>") {
                apply(Operator::Same, [left, self.predicate()?])?
            } else if let Some((_, comparison)) = COMPARISONS.into_iter().find(|(symbol, _)| self.accept(symbol)) {
                let all = self.sees("ALL");
                match self.accept_any(&["ANY (", "SOME (", "ALL ("]) {
                    true => self.closed_subquery(SubqueryUse::Quantified { tested: left, comparison, all })?,
                    false => apply(Operator::Compare(comparison), [left, self.predicate()?])?,
                }
            } else {
                return Ok(left);
            };
        }
    }

    fn predicate(&mut self) -> Result<Expr> {
        let tested = self.bit_expr()?;
        if self.peek().is_some_and(|token| token.kind == Kind::Word) { self.predicate_on(tested) } else { Ok(tested) }
    }

    fn predicate_on(&mut self, tested: Expr) -> Result<Expr> {
        let negated =
            ["IN", "BETWEEN", "LIKE", "REGEXP", "RLIKE"].iter().any(|word| self.sees_at(1, word)) && self.accept("NOT");
        let test = if self.accept("IN") {
            self.expect("(")?;
            if self.sees_query() {
                self.closed_subquery(SubqueryUse::Quantified { tested, comparison: Comparison::Equal, all: false })?
            } else {
                let mut operands = self.list(Self::expr)?;
                operands.insert(0, tested);
                self.expect(")")?;
                apply(Operator::In, operands)?
            }
        } else if self.accept("BETWEEN") {
            let low = self.bit_expr()?;
            self.expect("AND")?;
            apply(Operator::Between, [tested, low, self.nested(Self::predicate)?])?
        } else if self.accept("LIKE") {
            let mut operands = vec![tested, self.unary()?];
            if self.accept("ESCAPE") {
                operands.push(self.unary()?);
            }
            apply(Operator::Like, operands)?
        } else if self.accept_any(&["REGEXP", "RLIKE"]) {
            call("REGEXP_LIKE", [tested, self.bit_expr()?])?
        } else if self.accept_any(&["MEMBER OF (", "MEMBER ("]) {
            let array = self.expr()?;
            self.expect(")")?;
            call("MEMBER OF", [tested, array])?
        } else {
            return self.refuse(&["SOUNDS LIKE"]).map(|()| tested);
        };
        negated_if(negated, test)
    }

    /// Arithmetic and operations on bits.
    pub fn bit_expr(&mut self) -> Result<Expr> {
        self.binary(0)
    }

    /// Takes the operators whose precedence is above `floor`.
    fn binary(&mut self, floor: u8) -> Result<Expr> {
        let mut left = self.unary()?;
        while let Some((symbol, precedence, binary)) = BINARY.into_iter().find(|it| it.1 > floor && self.accept(it.0)) {
            let shift = if matches!(symbol, "+" | "-") { self.accept_interval()? } else { None };
            left = match (binary, shift) {
                (_, Some([amount, unit])) => {
                    call(if symbol == "+" { "DATE_ADD" } else { "DATE_SUB" }, [left, amount, unit])?
                }
                (Binary::Arithmetic(operation), _) => {
                    apply(Operator::Arithmetic(operation), [left, self.binary(precedence)?])?
                }
                (Binary::Bits(name), _) => call(name, [left, self.binary(precedence)?])?,
            };
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Expr> {
        let Some(sign) = ["-", "+", "~", "!", "BINARY"].into_iter().find(|sign| self.accept(sign)) else {
            let mut operand = self.primary()?;
            while self.accept("COLLATE") {
                operand = apply(Operator::Collate(find_collation(&self.word()?)?), [operand])?;
            }
            return Ok(operand);
        };
        let operand = self.nested(Self::unary)?;
        match sign {
            "+" => Ok(operand),
            "-" => apply(Operator::Negate, [operand]),
            "!" => apply(Operator::Not, [operand]),
            "~" => call("~", [operand]),
            _ => apply(Operator::Cast(Cast::Text { chars: None, collation: Collation::Binary }), [operand]),
        }
    }

    fn primary(&mut self) -> Result<Expr> {
        let token = self.peek().ok_or_else(|| self.syntax_error())?;
        match token.kind {
            Kind::Symbol if self.accept("(") => self.parenthesized(),
            Kind::Symbol if self.accept("?") => {
                self.state.param_count += 1;
                Ok(Expr::Param(self.state.param_count - 1))
            }
            Kind::Symbol => Err(self.refuse(&["{"]).err().unwrap_or_else(|| self.syntax_error())),
            Kind::Variable if self.sees_at(1, ":=") => Err(Error::unsupported("assignment within an expression")),
            Kind::Variable => Ok(Expr::Variable(variable(self.sql, self.next()?, self.encoding.client)?)),
            Kind::Word if !self.sees_at(1, ".") => self.keyword_or_call()?.map_or_else(|| self.column(), Ok),
            Kind::Word | Kind::Quoted => self.column(),
            _ => Ok(Expr::Constant(self.next()?.value(self.sql, self.encoding)?.into_owned())),
        }
    }

    /// From after the opening parenthesis.
    pub(super) fn parenthesized(&mut self) -> Result<Expr> {
        if self.sees_query() {
            return self.closed_subquery(SubqueryUse::Scalar);
        }
        let mut items = self.list(Self::expr)?;
        self.expect(")")?;
        if items.len() == 1 { Ok(items.remove(0)) } else { apply(Operator::Row, items) }
    }

    pub(super) fn closed_subquery(&mut self, kind: SubqueryUse) -> Result<Expr> {
        let subquery = self.subquery(kind)?;
        self.expect(")").map(|()| subquery)
    }

    /// `column`, `table.column` or `database.table.column`.
    pub fn column_name(&mut self) -> Result<ColumnName> {
        let (mut qualifier, mut name) =
            (Vec::new(), if self.sees_at(1, ".") { self.word()? } else { self.identifier()? });
        while qualifier.len() < 2 && self.accept(".") {
            qualifier.push(std::mem::replace(&mut name, self.word()?));
        }
        Ok(ColumnName { qualifier, name })
    }

    fn column(&mut self) -> Result<Expr> {
        let column = Expr::Column(self.column_name()?);
        let unquotes = self.sees("->>");
        if !self.accept_any(&["->", "->>"]) {
            return if self.sees("(") { Err(Error::unsupported("stored functions")) } else { Ok(column) };
        }
        let extracted = call("JSON_EXTRACT", [column, Expr::Constant(self.string()?)])?;
        if unquotes { call("JSON_UNQUOTE", [extracted]) } else { Ok(extracted) }
    }

    pub(super) fn string(&mut self) -> Result<Value> {
        self.peek().filter(|token| matches!(token.kind, Kind::String(_))).ok_or_else(|| self.syntax_error())?;
        Ok(self.next()?.value(self.sql, self.encoding)?.into_owned())
    }
}
