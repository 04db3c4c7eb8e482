//! Comparisons of rows, such as `(a, b) < (1, 2)`. They become comparisons of their parts, which indexes can serve.

use super::call::{Call, Callee};
use super::scalar::Scalar;
use crate::error::{Code, Error, Result};
use crate::syntax::statement::{Comparison, Operator};

/// An order of rows nests two operators for each part.
const MAX_ORDERED_PARTS: usize = 16;
/// An expansion repeats operands, which may be expansions themselves. A copy of one may have this many steps,
/// and the copies together the spare ones too.
const STEPS_PER_COPY: usize = 32;
const SPARE_STEPS: usize = 1_000;

pub fn parts(scalar: &Scalar) -> Option<&[Scalar]> {
    scalar.operator().filter(|(operator, _)| *operator == Operator::Row).map(|(_, parts)| parts)
}

pub fn wrong_width(expected: usize) -> Error {
    Error::new(Code::OPERAND_COLUMNS, format!("Operand should contain {expected} column(s)"))
}

/// Pairs the parts of two rows, and of the rows within them.
fn pair(left: &Scalar, right: &Scalar, pairs: &mut Vec<Vec<Scalar>>) -> Result<()> {
    match (parts(left), parts(right)) {
        (None, None) => pairs.push(vec![left.clone(), right.clone()]),
        (Some(left), Some(right)) if left.len() == right.len() => {
            left.iter().zip(right).try_for_each(|(left, right)| pair(left, right, pairs))?;
        }
        (left, _) => return Err(wrong_width(left.map_or(1, <[_]>::len))),
    }
    Ok(())
}

fn check_copies(operand: &Scalar, copies: usize) -> Result<()> {
    let allowed = STEPS_PER_COPY * parts(operand).map_or(1, <[_]>::len);
    if operand.size().0.saturating_sub(allowed).saturating_mul(copies) > SPARE_STEPS {
        return Err(Error::unsupported("a comparison of rows with parts this large"));
    }
    Ok(())
}

pub fn expand(callee: Callee, args: &[Scalar], set_count: &mut usize) -> Result<Scalar> {
    use Comparison::*;
    let mut apply = |operator, operands| Call::bind(Callee::Operator(operator), operands, set_count);
    let (operator, connective) = match callee {
        Callee::Operator(Operator::In) => {
            check_copies(&args[0], args.len().saturating_sub(2))?;
            let equal = |member: &Scalar| apply(Operator::Compare(Equal), vec![args[0].clone(), member.clone()]);
            let tests = args[1..].iter().map(equal).collect::<Result<_>>()?;
            return apply(Operator::Or, tests);
        }
        Callee::Operator(operator @ Operator::Compare(NotEqual)) => (operator, Operator::Or),
        Callee::Operator(operator @ (Operator::Compare(_) | Operator::Same)) => (operator, Operator::And),
        _ => return Err(wrong_width(1)),
    };
    let mut pairs = Vec::new();
    pair(&args[0], &args[1], &mut pairs)?;
    let strictly = match operator {
        Operator::Compare(Less | LessOrEqual) => Less,
        Operator::Compare(Greater | GreaterOrEqual) => Greater,
        _ => {
            let tests = pairs.into_iter().map(|pair| apply(operator, pair)).collect::<Result<_>>()?;
            return apply(connective, tests);
        }
    };
    if pairs.len() > MAX_ORDERED_PARTS {
        return Err(Error::unsupported(format_args!("an order of rows with over {MAX_ORDERED_PARTS} parts")));
    }
    let last = apply(operator, pairs.pop().unwrap_or_default())?;
    pairs.into_iter().rev().try_fold(last, |rest, pair| {
        pair.iter().try_for_each(|operand| check_copies(operand, 1))?;
        let tied = vec![apply(Operator::Compare(Equal), pair.clone())?, rest];
        let either = vec![apply(Operator::Compare(strictly), pair)?, apply(Operator::And, tied)?];
        apply(Operator::Or, either)
    })
}
