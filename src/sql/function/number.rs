//! Numeric functions, and the operators on bits.

use std::f64::consts::PI;

use super::{Args, Definition, define, int, integer};
use crate::error::{Code, Error, Result};
use crate::sql::arithmetic::{SIGNED, out_of_range};
use crate::sql::call::Typing;
use crate::sql::cast::to_integer;
use crate::sql::shape::Shape;
use crate::value::{Collation, ColumnType, Datum, Decimal, Rounding, Value};

pub(super) const TABLE: &[Definition] = &[
    define("ABS", 1..=1, same_number, |args| match args[0].numeric(args.rules)? {
        Datum::Int(number) => checked_integer(args, number.abs()),
        Datum::Decimal(number) if number.is_negative() => Ok(Datum::Decimal(number.negated())),
        Datum::Double(number) => Ok(Datum::Double(number.abs())),
        number => Ok(number),
    }),
    define("SIGN", 1..=1, integer, |args| {
        int(args[0].to_f64(args.rules)?.partial_cmp(&0.0).map_or(0, |order| order as i8))
    }),
    define("FLOOR", 1..=1, whole_shape, |args| rounded(args, 0, Rounding::Floor)),
    define("CEILING,CEIL", 1..=1, whole_shape, |args| rounded(args, 0, Rounding::Ceiling)),
    define("ROUND", 1..=2, rounded_shape, |args| rounded(args, args.int_or(1, 0)?, Rounding::Nearest)),
    define("TRUNCATE", 2..=2, rounded_shape, |args| rounded(args, args.int(1)?, Rounding::Truncate)),
    define("FORMAT", 2..=3, |it| it.text(it.chars(0) * 4 / 3 + 32), format),
    define("PI", 0..=0, |_| Shape::DOUBLE, |_| Ok(Datum::Double(PI))),
    define("SQRT", 1..=1, double, |args| unary(args, f64::sqrt)),
    define("EXP", 1..=1, double, |args| unary(args, f64::exp)),
    define("POW,POWER", 2..=2, double, |args| match real(args, 0)?.powf(real(args, 1)?) {
        undefined if undefined.is_nan() => finite(args, f64::INFINITY),
        power => finite(args, power),
    }),
    define("LN", 1..=1, double, |args| logarithm(args, f64::ln)),
    define("LOG2", 1..=1, double, |args| logarithm(args, f64::log2)),
    define("LOG10", 1..=1, double, |args| logarithm(args, f64::log10)),
    define("LOG", 1..=2, double, |args| match args.get(1).map(|_| real(args, 0)).transpose()? {
        None => logarithm(args, f64::ln),
        Some(base) if base <= 0.0 || base == 1.0 => invalid_logarithm(args),
        Some(base) => logarithm(args, |number| number.ln() / base.ln()),
    }),
    define("SIN", 1..=1, double, |args| unary(args, f64::sin)),
    define("COS", 1..=1, double, |args| unary(args, f64::cos)),
    define("TAN", 1..=1, double, |args| unary(args, f64::tan)),
    define("COT", 1..=1, double, |args| unary(args, |angle| 1.0 / angle.tan())),
    define("ASIN", 1..=1, double, |args| unary(args, f64::asin)),
    define("ACOS", 1..=1, double, |args| unary(args, f64::acos)),
    define("ATAN,ATAN2", 1..=2, double, |args| match args.len() {
        1 => unary(args, f64::atan),
        _ => finite(args, real(args, 0)?.atan2(real(args, 1)?)),
    }),
    define("DEGREES", 1..=1, double, |args| unary(args, |angle| angle * (180.0 / PI))),
    define("RADIANS", 1..=1, double, |args| unary(args, |angle| angle * (PI / 180.0))),
    define("&", 2..=2, unsigned, |args| int(bits(args, 0)? & bits(args, 1)?)),
    define("|", 2..=2, unsigned, |args| int(bits(args, 0)? | bits(args, 1)?)),
    define("^", 2..=2, unsigned, |args| int(bits(args, 0)? ^ bits(args, 1)?)),
    define("~", 1..=1, unsigned, |args| int(!bits(args, 0)?)),
    define("<<", 2..=2, unsigned, |args| int(bits(args, 0)?.unbounded_shl(bits(args, 1)?.min(64) as u32))),
    define(">>", 2..=2, unsigned, |args| int(bits(args, 0)?.unbounded_shr(bits(args, 1)?.min(64) as u32))),
    define("BIT_COUNT", 1..=1, integer, |args| int(bits(args, 0)?.count_ones())),
];

fn double(_: &Typing) -> Shape {
    Shape::DOUBLE.or_null()
}

fn unsigned(_: &Typing) -> Shape {
    Shape::UNSIGNED
}

fn same_number(typing: &Typing) -> Shape {
    let number = typing.number(0);
    match number.scale() {
        None => Shape::DOUBLE,
        Some(_) if number.is_integer() => Shape::integer(number.chars, number.is_unsigned()),
        Some(scale) => Shape::decimal(number.whole_digits(), scale),
    }
}

/// A decimal becomes an integer if BIGINT is sure to hold it.
fn whole_shape(typing: &Typing) -> Shape {
    let number = same_number(typing);
    match number.ty {
        Some(ColumnType::Decimal { scale, .. }) => match number.whole_digits() + u32::from(scale > 0) {
            digits @ ..19 => Shape::integer(digits + 1, false),
            digits => Shape::decimal(digits, 0),
        },
        _ => number,
    }
}

fn rounded_shape(typing: &Typing) -> Shape {
    let number = same_number(typing);
    let Some(ColumnType::Decimal { scale, .. }) = number.ty else { return number };
    let places = if typing.shapes.len() == 1 { Some(0) } else { typing.known_integer(1) };
    Shape::decimal(number.whole_digits() + 1, places.map_or(scale, |places| places.clamp(0, scale.into()) as u8))
}

fn name(args: &Args) -> String {
    format!("{}({})", args.name(), args.iter().map(Datum::to_string).collect::<Vec<_>>().join(","))
}

fn checked_integer(args: &Args, number: i128) -> Result<Value> {
    let fits = if args.shape().is_unsigned() { u64::try_from(number).is_ok() } else { SIGNED.contains(&number) };
    if fits { int(number) } else { Err(out_of_range("BIGINT", format_args!("{}", name(args)))) }
}

fn rounded<'a>(args: &Args<'a, '_>, places: i64, rounding: Rounding) -> Result<Datum<'a>> {
    let places = places.clamp(-400, 400) as i32;
    match args[0].numeric(args.rules)? {
        Datum::Int(number) => checked_integer(args, Decimal::from(number).round_to(places.min(0), rounding).round()),
        Datum::Decimal(number) => args.coerce(Datum::Decimal(number.round_to(places, rounding))),
        number => finite(args, round_double(number.to_f64(args.rules)?, places, rounding)),
    }
}

/// Halves go to the even neighbour.
fn round_double(number: f64, places: i32, rounding: Rounding) -> f64 {
    let round = match rounding {
        Rounding::Nearest => f64::round_ties_even,
        Rounding::Truncate => f64::trunc,
        Rounding::Floor => f64::floor,
        Rounding::Ceiling => f64::ceil,
    };
    let factor: f64 = format!("1e{}", places.abs()).parse().unwrap_or(f64::INFINITY);
    match places {
        ..0 if factor.is_infinite() => 0.0,
        ..0 => round(number / factor) * factor,
        _ if !(number * factor).is_finite() => number,
        _ => round(number * factor) / factor,
    }
}

fn format<'a>(args: &Args<'a, '_>) -> Result<Datum<'a>> {
    if args.get(2).is_some_and(|locale| !locale.bytes().eq_ignore_ascii_case(b"en_US")) {
        return Err(Error::unsupported("locales other than en_US"));
    }
    let places = args.int(1)?.clamp(0, Decimal::MAX_SCALE.into()) as u8;
    let text = match args[0].numeric(args.rules)? {
        Datum::Double(number) => Datum::fixed_point(round_double(number, places.into(), Rounding::Nearest), places),
        exact => exact.to_decimal(args.rules)?.rescale(places).to_string(),
    };
    let (sign, rest) = text.split_at(text.starts_with('-').into());
    let (whole, fraction) = rest.split_at(rest.find('.').unwrap_or(rest.len()));
    let groups: Vec<_> = whole.as_bytes().rchunks(3).rev().collect();
    args.text([sign.as_bytes(), &groups.join(&b','), fraction.as_bytes()].concat())
}

fn real(args: &Args, position: usize) -> Result<f64> {
    args[position].to_f64(args.rules)
}

/// What is undefined is NULL, and what is infinite is an error.
fn finite(args: &Args, number: f64) -> Result<Value> {
    match number {
        _ if number.is_nan() => Ok(Datum::Null),
        _ if number.is_infinite() => Err(out_of_range("DOUBLE", format_args!("{}", name(args)))),
        _ => Ok(Datum::Double(number)),
    }
}

fn unary(args: &Args, function: fn(f64) -> f64) -> Result<Value> {
    finite(args, function(real(args, 0)?))
}

fn invalid_logarithm(args: &Args) -> Result<Value> {
    args.rules.give_up(Error::new(Code::INVALID_LOGARITHM, "Invalid argument for logarithm"))
}

/// Of the last argument.
fn logarithm(args: &Args, function: impl Fn(f64) -> f64) -> Result<Value> {
    let number = real(args, args.len() - 1)?;
    if number > 0.0 { finite(args, function(number)) } else { invalid_logarithm(args) }
}

fn bits(args: &Args, position: usize) -> Result<u64> {
    let is_binary = |value: &Datum| value.collation() == Some(Collation::Binary);
    if matches!(args[position], Datum::Text(..)) && args.iter().all(is_binary) {
        return Err(Error::unsupported("operations on the bits of binary strings"));
    }
    let is_signed = matches!(args[position], Datum::Decimal(_));
    Ok(to_integer(&args[position], !is_signed, args.rules)? as u64)
}
