//! Functions that choose among their arguments, and those that compare them.

use std::cmp::Ordering;

use super::{Args, Definition, MANY, define, int, integer, truth};
use crate::error::Result;
use crate::sql::call::Typing;
use crate::sql::shape::Shape;
use crate::value::{Collation, ColumnType, Datum};

pub(super) const TABLE: &[Definition] = &[
    define(
        "IF",
        3..=3,
        |it| merged(it, |at| at > 0),
        |args| chosen(args, if args.truth(0)? == Some(true) { 1 } else { 2 }),
    )
    .lazy(),
    define("IFNULL", 2..=2, first_known_shape, first_known).lazy(),
    define("COALESCE", 1..=MANY, first_known_shape, first_known).lazy(),
    define(
        "NULLIF",
        2..=2,
        |it| merged(it, |at| at == 0).or_null(),
        |args| match order(args, 0, 1)? {
            Some(Ordering::Equal) => Ok(Datum::Null),
            _ => args.coerce(args[0].clone()),
        },
    )
    .taking_nulls()
    .collating_all(),
    define(
        "CASE WHEN",
        3..=MANY,
        |it| merged(it, |at| at % 2 == 1 || at + 1 == it.shapes.len()),
        |args| case(args, 0, |at| Ok(args.truth(at)? == Some(true))),
    )
    .lazy(),
    define(
        "CASE OF",
        4..=MANY,
        |it| merged(it, |at| at > 0 && (at % 2 == 0 || at + 1 == it.shapes.len())),
        |args| {
            // Unlike `=`, CASE compares JSON by its text.
            let tested = match args.eval(0)? {
                json @ Datum::Json(_) => Datum::Text(json.into_bytes(), Collation::Utf8mb4Bin),
                other => other,
            };
            case(args, 1, |at| {
                Ok(tested.compare(&args.eval(at)?, args.call.collation, args.rules)? == Some(Ordering::Equal))
            })
        },
    )
    .lazy()
    .collating(|at, count| at == 0 || (at % 2 == 1 && at + 1 < count)),
    define("GREATEST", 2..=MANY, extreme_shape, |args| extreme(args, Ordering::Greater)).collating_all(),
    define("LEAST", 2..=MANY, extreme_shape, |args| extreme(args, Ordering::Less)).collating_all(),
    define("ISNULL", 1..=1, truth, |args| Ok(args[0].is_null().into())).taking_nulls().test(),
    define("XOR", 2..=2, truth, |args| {
        Ok(((args[0].to_f64(args.rules)? != 0.0) != (args[1].to_f64(args.rules)? != 0.0)).into())
    })
    .test(),
    define("INTERVAL", 2..=MANY, integer, interval).taking_nulls(),
    define("FIELD", 2..=MANY, integer, field).taking_nulls().collating_all(),
    define(
        "ELT",
        2..=MANY,
        |it| it.text((1..it.shapes.len()).map(|at| it.chars(at)).max().unwrap_or(0)),
        |args| match usize::try_from(args.eval(0)?.to_integer(args.rules)?) {
            Ok(at @ 1..) if at < args.call.args.len() => chosen(args, at),
            _ => Ok(Datum::Null),
        },
    )
    .lazy()
    .collating(|at, _| at > 0),
];

fn merged(typing: &Typing, is_result: impl Fn(usize) -> bool) -> Shape {
    let results = (0..typing.shapes.len()).filter(|&at| is_result(at)).map(|at| typing.shapes[at]);
    results.fold(Shape::NULL.with_nullable(false), Shape::merge)
}

/// Unlike COALESCE, a choice leaves a decimal its own scale.
fn chosen<'a>(args: &Args<'a, '_>, position: usize) -> Result<Datum<'a>> {
    let (value, shape) = (args.eval(position)?, args.shape());
    match (shape.ty, value.exact()) {
        (Some(ColumnType::Decimal { .. }), Some(number)) => Ok(Datum::Decimal(number)),
        _ => shape.coerce(value, args.rules),
    }
}

fn order(args: &Args, left: usize, right: usize) -> Result<Option<Ordering>> {
    args[left].compare(&args[right], args.call.collation, args.rules)
}

fn first_known_shape(typing: &Typing) -> Shape {
    merged(typing, |_| true).with_nullable(typing.shapes.iter().all(|shape| shape.nullable))
}

fn first_known<'a>(args: &Args<'a, '_>) -> Result<Datum<'a>> {
    let mut values = (0..args.call.args.len()).map(|at| args.eval(at));
    args.coerce(values.find(|value| !matches!(value, Ok(Datum::Null))).unwrap_or(Ok(Datum::Null))?)
}

/// The WHENs begin at `first`.
fn case<'a>(args: &Args<'a, '_>, first: usize, holds: impl Fn(usize) -> Result<bool>) -> Result<Datum<'a>> {
    let otherwise = args.call.args.len() - 1;
    for position in (first..otherwise).step_by(2) {
        if holds(position)? {
            return chosen(args, position + 1);
        }
    }
    chosen(args, otherwise)
}

fn extreme_shape(typing: &Typing) -> Shape {
    let shape = merged(typing, |_| true);
    if shape.ty == Some(ColumnType::Json) { typing.text(shape.chars.into()) } else { shape }
}

/// Among strings, a date makes all compare as dates.
fn extreme<'a>(args: &Args<'a, '_>, wanted: Ordering) -> Result<Datum<'a>> {
    let dates = args.iter().filter(|value| matches!(value, Datum::Date(_) | Datum::DateTime(..)));
    let common = dates.map(Shape::of).reduce(Shape::merge).unwrap_or_else(|| args.shape());
    let mut best = Datum::Null;
    for value in args.iter() {
        let value = common.coerce(value.clone(), args.rules)?;
        if value.compare(&best, None, args.rules)?.is_none_or(|order| order == wanted) && !value.is_null() {
            best = value;
        }
    }
    args.coerce(best)
}

fn interval<'a>(args: &Args<'a, '_>) -> Result<Datum<'a>> {
    let tested = args[0].numeric(args.rules)?;
    for position in 1..args.len() {
        if tested.compare(&args[position], None, args.rules)? == Some(Ordering::Less) {
            return int(position - 1);
        }
    }
    if tested.is_null() { int(-1) } else { int(args.len() - 1) }
}

/// Unless all are strings, all compare as numbers.
fn field<'a>(args: &Args<'a, '_>) -> Result<Datum<'a>> {
    let tested = if args.iter().any(Datum::is_number) { args[0].comparand(args.rules)? } else { args[0].borrowed() };
    for position in 1..args.len() {
        if tested.compare(&args[position], args.call.collation, args.rules)? == Some(Ordering::Equal) {
            return int(position);
        }
    }
    int(0)
}
