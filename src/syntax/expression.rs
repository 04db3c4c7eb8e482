//! Turns sqlparser's expressions into ours, and refuses the rest.

use sqlparser::ast::{self, BinaryOperator as Binary, UnaryOperator as Unary};

use super::reserved::is_reserved;
use super::statement::{Arithmetic, ColumnName, Comparison, Expr, Operator};
use super::tokens::{Leaves, too_deep};
use crate::error::{Code, Error, Result};
use crate::value::Value;

/// Bounds the recursion of the planner and the evaluator. A chain of ANDs or of ORs counts once.
const MAX_DEPTH: usize = 64;

/// Error 1235 for the first of `features` that the statement uses.
pub(super) fn refuse(features: &[(bool, &str)]) -> Result<()> {
    features.iter().find(|(used, _)| *used).map_or(Ok(()), |(_, feature)| Err(Error::unsupported(feature)))
}

pub(super) fn misplaced(what: impl std::fmt::Display) -> Error {
    Error::new(Code::SYNTAX, format!("You have an error in your SQL syntax near '{:.80}'", what.to_string()))
}

pub(super) fn identifier(ident: ast::Ident) -> Result<String> {
    if ident.quote_style.is_none() && is_reserved(&ident.value) { Err(misplaced(ident)) } else { Ok(ident.value) }
}

pub(super) fn names(name: ast::ObjectName) -> Result<Vec<String>> {
    let part = |part| match part {
        ast::ObjectNamePart::Identifier(ident) => identifier(ident),
        other => Err(misplaced(other)),
    };
    name.0.into_iter().map(part).collect()
}

pub(super) fn column_name(mut parts: Vec<String>) -> Result<ColumnName> {
    match parts.pop() {
        Some(name) if parts.len() <= 2 => Ok(ColumnName { qualifier: parts, name }),
        _ => Err(misplaced(".")),
    }
}

impl Leaves {
    pub fn expr(&mut self, expr: ast::Expr) -> Result<Expr> {
        self.convert(expr, 0)
    }

    pub fn optional(&mut self, expr: Option<ast::Expr>) -> Result<Option<Expr>> {
        expr.map(|expr| self.expr(expr)).transpose()
    }

    fn convert(&mut self, expr: ast::Expr, depth: usize) -> Result<Expr> {
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let expr = match expr {
            ast::Expr::Nested(inner) | ast::Expr::UnaryOp { op: Unary::Plus, expr: inner } => {
                return self.convert(*inner, depth + 1);
            }
            ast::Expr::Value(value) => return self.leaf(value.value),
            ast::Expr::Identifier(ident) => return column(vec![ident]),
            ast::Expr::CompoundIdentifier(idents) => return column(idents),
            ast::Expr::Function(function) => {
                let (name, distinct, args) = function_parts(function)?;
                return Ok(Expr::Function { name, distinct, args: self.convert_all(args, depth)? });
            }
            other => other,
        };
        let (operator, negated, operands) = operator_parts(expr)?;
        let expr = Expr::Operator(operator, self.convert_all(operands, depth)?);
        Ok(if negated { Expr::Operator(Operator::Not, vec![expr]) } else { expr })
    }

    fn convert_all(&mut self, exprs: Vec<ast::Expr>, depth: usize) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.convert(expr, depth + 1)).collect()
    }

    fn leaf(&mut self, value: ast::Value) -> Result<Expr> {
        let leaf = match &value {
            ast::Value::Null => Some(Expr::Constant(Value::Null)),
            ast::Value::Boolean(truth) => Some(Expr::Constant((*truth).into())),
            ast::Value::Placeholder(number) => number.parse().ok().and_then(|at: usize| self.exprs.get_mut(at)?.take()),
            _ => None,
        };
        leaf.ok_or_else(|| misplaced(value))
    }
}

fn column(idents: Vec<ast::Ident>) -> Result<Expr> {
    if let [ast::Ident { value, quote_style: None, .. }] = &idents[..] {
        match value.to_uppercase().as_str() {
            "DEFAULT" => return Ok(Expr::Default),
            name @ ("CURRENT_USER" | "UTC_DATE" | "UTC_TIME" | "UTC_TIMESTAMP") => {
                return Ok(Expr::Function { name: name.into(), distinct: false, args: Vec::new() });
            }
            _ => {}
        }
    }
    column_name(idents.into_iter().map(identifier).collect::<Result<_>>()?).map(Expr::Column)
}

/// An operator, whether NOT applies to it, and its operands.
fn operator_parts(expr: ast::Expr) -> Result<(Operator, bool, Vec<ast::Expr>)> {
    use ast::Expr as E;
    let (operator, negated, operands) = match expr {
        E::BinaryOp { op: Binary::And, .. } => (Operator::And, false, chain(expr, &Binary::And)),
        E::BinaryOp { op: Binary::Or, .. } => (Operator::Or, false, chain(expr, &Binary::Or)),
        E::BinaryOp { left, op, right } => (binary(&op)?, false, vec![*left, *right]),
        E::UnaryOp { op: Unary::Not, expr } => (Operator::Not, false, vec![*expr]),
        E::UnaryOp { op: Unary::Minus, expr } => (Operator::Negate, false, vec![*expr]),
        E::IsNull(expr) | E::IsUnknown(expr) => (Operator::IsNull, false, vec![*expr]),
        E::IsNotNull(expr) | E::IsNotUnknown(expr) => (Operator::IsNull, true, vec![*expr]),
        E::IsTrue(expr) => (Operator::IsTrue, false, vec![*expr]),
        E::IsNotTrue(expr) => (Operator::IsTrue, true, vec![*expr]),
        E::IsFalse(expr) => (Operator::IsFalse, false, vec![*expr]),
        E::IsNotFalse(expr) => (Operator::IsFalse, true, vec![*expr]),
        E::Between { expr, negated, low, high } => (Operator::Between, negated, vec![*expr, *low, *high]),
        E::In { expr, target: ast::InTarget::List(list), negated, global: false } => {
            (Operator::In, negated, std::iter::once(*expr).chain(list).collect())
        }
        E::Like { negated, any: false, expr, pattern, escape_char } => {
            (Operator::Like, negated, [*expr, *pattern].into_iter().chain(escape_char.map(|escape| *escape)).collect())
        }
        E::Tuple(_) => return Err(Error::unsupported("row constructors")),
        _ => return Err(Error::unsupported("this kind of expression")),
    };
    // Where these rules are broken, MySQL finds a syntax error or groups the operands otherwise than sqlparser.
    let ambiguous = match operator {
        Operator::Negate | Operator::Arithmetic(_) | Operator::Between | Operator::Like => operands.iter().any(is_test),
        Operator::In => is_test(&operands[0]),
        Operator::Compare(_) | Operator::Same => matches!(operands[1], E::UnaryOp { op: Unary::Not, .. }),
        _ => false,
    };
    refuse(&[(ambiguous, "a test as an operand without parentheses")])?;
    Ok((operator, negated, operands))
}

/// Whether the outermost operator binds less tightly than arithmetic.
fn is_test(expr: &ast::Expr) -> bool {
    use ast::Expr as E;
    match expr {
        E::BinaryOp { op, .. } => !matches!(binary(op), Ok(Operator::Arithmetic(_))),
        E::UnaryOp { op, .. } => *op == Unary::Not,
        E::Nested(_) | E::Value(_) | E::Identifier(_) | E::CompoundIdentifier(_) | E::Function(_) | E::Tuple(_) => {
            false
        }
        _ => true,
    }
}

/// The operands of `a AND b AND ...`, found without recursion.
fn chain(mut expr: ast::Expr, operator: &Binary) -> Vec<ast::Expr> {
    let mut operands = Vec::new();
    loop {
        match expr {
            ast::Expr::BinaryOp { left, op, right } if op == *operator => {
                operands.push(*right);
                expr = *left;
            }
            first => {
                operands.push(first);
                operands.reverse();
                return operands;
            }
        }
    }
}

fn binary(operator: &Binary) -> Result<Operator> {
    Ok(match operator {
        Binary::Eq => Operator::Compare(Comparison::Equal),
        Binary::NotEq => Operator::Compare(Comparison::NotEqual),
        Binary::Lt => Operator::Compare(Comparison::Less),
        Binary::LtEq => Operator::Compare(Comparison::LessOrEqual),
        Binary::Gt => Operator::Compare(Comparison::Greater),
        Binary::GtEq => Operator::Compare(Comparison::GreaterOrEqual),
        Binary::Spaceship => Operator::Same,
        Binary::Plus => Operator::Arithmetic(Arithmetic::Add),
        Binary::Minus => Operator::Arithmetic(Arithmetic::Subtract),
        Binary::Multiply => Operator::Arithmetic(Arithmetic::Multiply),
        Binary::Divide => Operator::Arithmetic(Arithmetic::Divide),
        Binary::MyIntegerDivide => Operator::Arithmetic(Arithmetic::Quotient),
        Binary::Modulo => Operator::Arithmetic(Arithmetic::Remainder),
        other => return Err(Error::unsupported(format_args!("the operator {other}"))),
    })
}

/// A call's name, whether it says DISTINCT, and its arguments.
fn function_parts(function: ast::Function) -> Result<(String, bool, Vec<ast::Expr>)> {
    let ast::Function { name, uses_odbc_syntax, parameters, args, within_group, filter, null_treatment, over } =
        function;
    let name = name.to_string().to_uppercase();
    let windowed = over.is_some() || filter.is_some() || null_treatment.is_some() || !within_group.is_empty();
    refuse(&[
        (windowed, "window functions"),
        (uses_odbc_syntax || parameters != ast::FunctionArguments::None, "this form of function call"),
    ])?;
    let ast::FunctionArgumentList { duplicate_treatment, args, clauses } = match args {
        ast::FunctionArguments::None => return Ok((name, false, Vec::new())),
        ast::FunctionArguments::Subquery(_) => return Err(Error::unsupported("subqueries")),
        ast::FunctionArguments::List(list) => list,
    };
    refuse(&[(!clauses.is_empty(), "clauses among a function's arguments")])?;
    let distinct = duplicate_treatment == Some(ast::DuplicateTreatment::Distinct);
    let argument = |argument| match argument {
        ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(expr)) => Ok(expr),
        ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Wildcard) if name == "COUNT" && !distinct => {
            Ok(ast::Expr::value(ast::Value::Boolean(true)))
        }
        other => Err(misplaced(other)),
    };
    let args = args.into_iter().map(argument).collect::<Result<_>>()?;
    Ok((name, distinct, args))
}
