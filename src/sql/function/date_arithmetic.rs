//! Functions that add to dates and times, or take their difference.

use super::date::{date, datetime, number, time};
use super::{Args, Definition, define, int};
use crate::error::{Code, Error, Result};
use crate::sql::call::Typing;
use crate::sql::shape::Shape;
use crate::value::temporal::{Field, MAX_FRACTION, Reading, Unit};
use crate::value::{ColumnType, DateTime, Datum, Time, Value, truncated};

pub(super) const TABLE: &[Definition] = &[
    define("DATE_ADD", 3..=3, shifted_shape, |args| shift(args, 1)),
    define("DATE_SUB", 3..=3, shifted_shape, |args| shift(args, -1)),
    define("ADDTIME", 2..=2, added_shape, |args| add_time(args, 1)),
    define("SUBTIME", 2..=2, added_shape, |args| add_time(args, -1)),
    define(
        "TIMESTAMP",
        1..=2,
        |it| datetime(fraction_of_all(it)),
        |args| {
            let added = if args.len() == 2 { args.time(1)? } else { Some(Time(0)) };
            let moment = args.date(0)?.zip(added).and_then(|(moment, added)| moment.add_micros(added.0));
            args.coerce(moment.map_or(Datum::Null, |moment| Datum::DateTime(moment, MAX_FRACTION)))
        },
    ),
    define("DATEDIFF", 2..=2, number, |args| {
        args.whole_date(0)?
            .zip(args.whole_date(1)?)
            .map_or(Ok(Datum::Null), |(end, start)| int(end.day_number() - start.day_number()))
    }),
    define(
        "TIMEDIFF",
        2..=2,
        |it| time(fraction_of_all(it)),
        |args| match (point(args, 0)?, point(args, 1)?) {
            (Some(Point::Moment(end)), Some(Point::Moment(start))) => {
                args.time_result((end.unix_micros() - start.unix_micros()).into())
            }
            (Some(Point::Time(end)), Some(Point::Time(start))) => args.time_result((end.0 - start.0).into()),
            _ => Ok(Datum::Null),
        },
    ),
    define("TIMESTAMPDIFF", 3..=3, number, |args| {
        let field = Unit::from_number(args.int(0)?).first;
        let Some((start, end)) = args.whole_date(1)?.zip(args.whole_date(2)?) else { return Ok(Datum::Null) };
        match field.months() {
            0 => int((end.unix_micros() - start.unix_micros()) / field.micros()),
            months if start <= end => int(whole_months(start, end) / months),
            months => int(-whole_months(end, start) / months),
        }
    }),
];

fn fraction_of_all(typing: &Typing) -> u8 {
    (0..typing.shapes.len()).map(|position| typing.fraction(position)).max().unwrap_or(0)
}

fn whole_months(start: DateTime, end: DateTime) -> i64 {
    let month = |date: DateTime| i64::from(date.year) * 12 + i64::from(date.month);
    month(end) - month(start) - i64::from((end.day, end.time) < (start.day, start.time))
}

/// A string may hold a date or a time, so the result is a string too.
fn text_shape(typing: &Typing) -> Shape {
    let text = typing.text(29);
    Shape { ty: text.collation().map(|collation| ColumnType::Char { chars: text.chars, collation }), ..text }
}

fn shifted_shape(typing: &Typing) -> Shape {
    let unit = Unit::from_number(typing.known_integer(2).unwrap_or(0) as i64);
    let fraction = typing.shapes[0].fraction().max(match unit {
        Unit { last: Field::Microsecond, .. } => MAX_FRACTION,
        Unit { first: Field::Second, .. } => typing.shapes[1].fraction(),
        _ => 0,
    });
    match typing.shapes[0].ty {
        Some(ColumnType::Date) if unit.last <= Field::Day => date(typing),
        Some(ColumnType::Time { .. }) if unit.first > Field::Day || unit.last == Field::Microsecond => time(fraction),
        _ if typing.shapes[0].is_temporal() => datetime(fraction),
        _ => text_shape(typing),
    }
}

/// The interval in months or else in microseconds. `None` if a string has more numbers than the unit has fields.
fn amount(args: &Args, unit: Unit) -> Result<Option<i128>> {
    let size = |field: Field| i128::from(field.months() + field.micros());
    if unit.first == unit.last {
        return Ok(Some(match unit.first {
            Field::Second => args[1].to_micros(args.rules)?.0,
            field => i128::from(args.int(1)?) * size(field),
        }));
    }
    let text = args[1].to_string();
    let numbers = || text.split(|it: char| !it.is_ascii_digit()).filter(|digits| !digits.is_empty()).rev();
    if numbers().count() > unit.fields().len() {
        return Ok(None);
    }
    // Fields that are left out are the leading ones.
    let part = |(digits, field): (&str, Field)| {
        let number = i128::from(digits.parse::<i64>().ok()?) * size(field);
        Some(if field == Field::Microsecond {
            number * 10i128.pow(6usize.saturating_sub(digits.len()) as u32)
        } else {
            number
        })
    };
    let total: Option<i128> = numbers().zip(unit.fields().rev()).map(part).sum();
    Ok(total.map(|total| if text.trim_start().starts_with('-') { -total } else { total }))
}

fn overflow(args: &Args, kind: &str) -> Result<Value> {
    args.rules.give_up(Error::new(Code::DATETIME_OVERFLOW, format!("Datetime function: {kind} field overflow")))
}

fn shift<'a>(args: &Args<'a, '_>, sign: i128) -> Result<Datum<'a>> {
    let unit = Unit::from_number(args.int(2)?);
    let Some(amount) = amount(args, unit)? else { return Ok(Datum::Null) };
    let amount = (amount * sign).clamp(-(1 << 62), 1 << 62) as i64;
    if let (Datum::Time(time, _), Some(ColumnType::Time { .. })) = (&args[0], args.shape().ty) {
        let shifted = Time(time.0 + amount);
        return if shifted == shifted.clamped() { args.time_result(shifted.0.into()) } else { overflow(args, "time") };
    }
    let Some(Reading { value, fraction, .. }) = args[0].to_datetime(args.rules)? else { return Ok(Datum::Null) };
    if value.has_zero_part() {
        return args.rules.give_up(args[0].incorrect_datetime());
    }
    match if unit.first.months() > 0 { value.add_months(amount) } else { value.add_micros(amount) } {
        None => overflow(args, "datetime"),
        Some(date) if fraction.is_none() && unit.last <= Field::Day => args.coerce(Datum::Date(date)),
        Some(moment) => args.coerce(Datum::DateTime(moment, moment.time.needed_fraction())),
    }
}

enum Point {
    Moment(DateTime),
    Time(Time),
}

/// An argument that may be a time, or a date and a time.
fn point(args: &Args, position: usize) -> Result<Option<Point>> {
    let value = &args[position];
    let is_moment = match value {
        Datum::Date(_) | Datum::DateTime(..) => true,
        Datum::Time(..) => false,
        _ => {
            value.bytes().len() >= 12
                && value.read_datetime(args.rules).is_ok_and(|it| it.fraction.is_some() && !it.truncated)
        }
    };
    Ok(if is_moment { args.date(position)?.map(Point::Moment) } else { args.time(position)?.map(Point::Time) })
}

fn added_shape(typing: &Typing) -> Shape {
    match typing.shapes[0].ty {
        Some(ColumnType::Time { .. }) => time(fraction_of_all(typing)),
        _ if typing.shapes[0].is_temporal() => datetime(fraction_of_all(typing)),
        _ => text_shape(typing),
    }
}

fn add_time<'a>(args: &Args<'a, '_>, sign: i64) -> Result<Datum<'a>> {
    let (Some(start), Some(Point::Time(added))) = (point(args, 0)?, point(args, 1)?) else { return Ok(Datum::Null) };
    match start {
        Point::Moment(moment) => match moment.add_micros(sign * added.0) {
            Some(moment) => args.coerce(Datum::DateTime(moment, moment.time.needed_fraction())),
            None => overflow(args, "add_time"),
        },
        Point::Time(time) => {
            let sum = Time(time.0 + sign * added.0);
            if sum != sum.clamped() {
                args.rules.complain(truncated("time", &Datum::Time(sum, 0)))?;
            }
            args.coerce(Datum::Time(sum.clamped(), sum.clamped().needed_fraction()))
        }
    }
}
