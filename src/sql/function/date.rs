//! Functions that take dates and times apart, build them, or move them between zones.

use super::date_format::{DAYS, MONTHS};
use super::{Args, Definition, define, int, narrow};
use crate::error::{Code, Error, Result};
use crate::sql::call::Typing;
use crate::sql::cast;
use crate::sql::shape::Shape;
use crate::syntax::statement::Cast;
use crate::value::temporal::{self, DAY, Field, SECOND, Unit, days_in_month, full_year};
use crate::value::{ColumnType, DateTime, Datum, Decimal, Time, Value, Zone, truncated};

/// The last microsecond since 1970 that MySQL converts, in the year 3001.
const LAST_MOMENT: i64 = 32_536_771_200 * SECOND - 1;

pub(super) const TABLE: &[Definition] = &[
    define("DATE", 1..=1, date, |args| cast_first(args, ColumnType::Date)),
    define("TIME", 1..=1, |it| time(it.fraction(0)), |args| args.coerce(args[0].clone())),
    define("YEAR", 1..=1, |_| Shape::computed(ColumnType::Year).or_null(), |args| part(args, |date| date.year.into())),
    define("QUARTER", 1..=1, small::<2>, |args| part(args, quarter)),
    define("MONTH", 1..=1, small::<3>, |args| part(args, |date| date.month.into())),
    define("DAYOFMONTH,DAY", 1..=1, small::<3>, |args| part(args, |date| date.day.into())),
    define("DAYOFYEAR", 1..=1, small::<4>, |args| counted(args, DateTime::day_of_year)),
    define("DAYOFWEEK", 1..=1, small::<2>, |args| counted(args, |date| (date.weekday() + 1) % 7 + 1)),
    define("WEEKDAY", 1..=1, small::<2>, |args| counted(args, DateTime::weekday)),
    define("TO_DAYS", 1..=1, small::<8>, |args| counted(args, DateTime::day_number)),
    define("TO_SECONDS", 1..=1, number, |args| counted(args, |date| (date.day_number() * DAY + date.time.0) / SECOND)),
    define("WEEKOFYEAR", 1..=1, small::<3>, |args| counted(args, |date| week(date, 3).1)),
    define("WEEK", 1..=2, small::<3>, |args| {
        args.int_or(1, 0).and_then(|mode| counted(args, |date| week(date, mode).1))
    }),
    define("YEARWEEK", 1..=2, small::<7>, |args| {
        let mode = args.int_or(1, 0)? | 2;
        counted(args, |date| week(date, mode).0 * 100 + week(date, mode).1)
    }),
    define(
        "DAYNAME",
        1..=1,
        |it| it.text(9),
        |args| args.whole_date(0)?.map_or(Ok(Datum::Null), |date| args.text(DAYS[date.weekday() as usize])),
    ),
    define(
        "MONTHNAME",
        1..=1,
        |it| it.text(9),
        |args| {
            let name = args.date(0)?.and_then(|date| MONTHS.get(usize::from(date.month).wrapping_sub(1)));
            name.map_or(Ok(Datum::Null), |name| args.text(*name))
        },
    ),
    define("HOUR", 1..=1, small::<4>, |args| clock_part(args, 0)),
    define("MINUTE", 1..=1, small::<3>, |args| clock_part(args, 1)),
    define("SECOND", 1..=1, small::<3>, |args| clock_part(args, 2)),
    define("MICROSECOND", 1..=1, number, |args| clock_part(args, 3)),
    define("EXTRACT", 2..=2, number, extract),
    define("LAST_DAY", 1..=1, date, |args| match args.date(0)? {
        Some(DateTime { month: 0, .. }) => args.rules.give_up(args[0].incorrect_datetime()),
        date => Ok(date.map_or(Datum::Null, |it| {
            Datum::Date(DateTime::midnight(it.year, it.month, days_in_month(it.year, it.month)))
        })),
    }),
    define("FROM_DAYS", 1..=1, date, |args| {
        Ok(Datum::Date(DateTime::from_day_number(args.int(0)?).filter(|date| date.year > 0).unwrap_or_default()))
    }),
    define("MAKEDATE", 2..=2, date, |args| match (args.int(0)?, args.int(1)?) {
        (year @ 0..=9999, day @ 1..4_000_000) => {
            let first = DateTime::midnight(if year < 100 { full_year(year) } else { year } as u16, 1, 1);
            Ok(DateTime::from_day_number(first.day_number() + day - 1).map_or(Datum::Null, Datum::Date))
        }
        _ => Ok(Datum::Null),
    }),
    define(
        "MAKETIME",
        3..=3,
        |it| time(it.shapes[2].fraction()),
        |args| {
            let (hour, minute, (micros, _)) =
                (args.int(0)?.clamp(-9999, 9999), args.int(1)?, args[2].to_micros(args.rules)?);
            if !(0..60).contains(&minute) || !(0..60 * i128::from(SECOND)).contains(&micros) {
                return Ok(Datum::Null);
            }
            args.time_result(
                i128::from(Time::new(hour.abs(), minute, 0, micros as i64).0) * if hour < 0 { -1 } else { 1 },
            )
        },
    ),
    define(
        "SEC_TO_TIME",
        1..=1,
        |it| time(it.shapes[0].fraction()),
        |args| args.time_result(args[0].to_micros(args.rules)?.0),
    ),
    define("TIME_TO_SEC", 1..=1, small::<10>, |args| {
        Ok(args.time(0)?.map_or(Datum::Null, |time| Datum::Int((time.0 / SECOND).into())))
    }),
    define("UNIX_TIMESTAMP", 0..=1, unix_timestamp_shape, |args| {
        let local = if args.is_empty() { Some(args.rules.local_time().truncate(0)) } else { args.date(0)? };
        let moment = local.filter(|local| !local.has_zero_part()).map(|local| moment(&args.rules.zone(), local));
        let micros = if args.is_empty() { Some(args.rules.unix_micros() / SECOND * SECOND) } else { moment };
        let micros = micros.filter(|micros| (SECOND..=LAST_MOMENT).contains(micros)).unwrap_or(0);
        args.coerce(Datum::Decimal(Decimal::new(micros.into(), 6)))
    }),
    define("FROM_UNIXTIME", 1..=2, from_unixtime_shape, |args| match i64::try_from(args[0].to_micros(args.rules)?.0) {
        Ok(micros @ 0..=LAST_MOMENT) if args.len() == 2 => {
            super::date_format::write(args, args.rules.zone().local(micros), true)
        }
        Ok(micros @ 0..=LAST_MOMENT) => args.coerce(Datum::DateTime(args.rules.zone().local(micros), 6)),
        _ => Ok(Datum::Null),
    }),
    define(
        "CONVERT_TZ",
        3..=3,
        |it| datetime(it.fraction(0)),
        |args| {
            let (Ok(from), Ok(to)) = (Zone::find(&args[1].to_string()), Zone::find(&args[2].to_string())) else {
                return Ok(Datum::Null);
            };
            let Some(local) = args.whole_date(0)? else { return Ok(Datum::Null) };
            let micros = Some(moment(&from, local)).filter(|micros| (SECOND..=LAST_MOMENT).contains(micros));
            args.coerce(Datum::DateTime(micros.map_or(local, |micros| to.local(micros)), 6))
        },
    ),
    define("PERIOD_ADD", 2..=2, number, |args| {
        let month = period(args, 0)? + i128::from(args.int(1)?);
        int((month / 12 * 100 + month % 12 + 1) as i64)
    }),
    define("PERIOD_DIFF", 2..=2, number, |args| int(period(args, 0)? - period(args, 1)?)),
];

impl<'a> Args<'a, '_> {
    /// `None`, with a complaint, if the argument is no date.
    pub(super) fn date(&self, position: usize) -> Result<Option<DateTime>> {
        Ok(self[position].to_datetime(self.rules)?.map(|reading| reading.value))
    }

    /// As [`Self::date`], where a month or a day of zero will not do.
    pub(super) fn whole_date(&self, position: usize) -> Result<Option<DateTime>> {
        match self.date(position)? {
            Some(date) if date.has_zero_part() => {
                self.rules.complain(self[position].incorrect_datetime()).map(|()| None)
            }
            date => Ok(date),
        }
    }

    pub(super) fn time(&self, position: usize) -> Result<Option<Time>> {
        Ok(self[position].to_time(self.rules)?.map(|reading| reading.value))
    }

    /// The nearest TIME, with a complaint if that is another.
    pub(super) fn time_result(&self, micros: i128) -> Result<Datum<'a>> {
        let time = Time(micros.clamp(-(1 << 62), 1 << 62) as i64);
        if time != time.clamped() {
            self.rules.complain(truncated("time", &Datum::Time(time, 0)))?;
        }
        self.coerce(Datum::Time(time.clamped(), temporal::MAX_FRACTION))
    }
}

impl Typing<'_> {
    /// The digits after the point of an argument that is a date or a time. A literal has only those that it shows.
    pub(super) fn fraction(&self, position: usize) -> u8 {
        let text = self.known(position).filter(|value| value.collation().is_some());
        let shown = text.and_then(|text| match text.read_datetime(Default::default()) {
            Ok(reading) if !reading.truncated => Some(reading.fraction.unwrap_or(0)),
            _ => text.read_time(Default::default()).ok()?.fraction,
        });
        shown.unwrap_or(self.shapes[position].fraction())
    }
}

pub(super) fn number(_: &Typing) -> Shape {
    Shape::SIGNED.or_null()
}

fn small<const CHARS: u32>(typing: &Typing) -> Shape {
    narrow::<CHARS>(typing).or_null()
}

pub(super) fn date(_: &Typing) -> Shape {
    Shape::computed(ColumnType::Date).or_null()
}

pub(super) fn time(fraction: u8) -> Shape {
    Shape::computed(ColumnType::Time { fraction }).or_null()
}

pub(super) fn datetime(fraction: u8) -> Shape {
    Shape::computed(ColumnType::DateTime { fraction }).or_null()
}

fn unix_timestamp_shape(typing: &Typing) -> Shape {
    match typing.shapes.first().map_or(0, |_| typing.fraction(0)) {
        0 => Shape::SIGNED,
        fraction => Shape::decimal(12, fraction),
    }
}

fn from_unixtime_shape(typing: &Typing) -> Shape {
    if typing.shapes.len() == 2 { typing.text(10 * typing.chars(1)) } else { datetime(typing.shapes[0].fraction()) }
}

fn cast_first<'a>(args: &Args<'a, '_>, ty: ColumnType) -> Result<Datum<'a>> {
    cast::apply(Cast::Typed(ty), &args.call.args[0], args[0].clone(), args.rules)
}

fn moment(zone: &Zone, local: DateTime) -> i64 {
    zone.moment(local).unwrap_or_else(|skipped_at| skipped_at)
}

fn part(args: &Args, part: fn(DateTime) -> i64) -> Result<Value> {
    args.date(0)?.map_or(Ok(Datum::Null), |date| int(part(date)))
}

fn counted(args: &Args, count: impl Fn(DateTime) -> i64) -> Result<Value> {
    args.whole_date(0)?.map_or(Ok(Datum::Null), |date| int(count(date)))
}

fn clock_part(args: &Args, position: usize) -> Result<Value> {
    args.time(0)?.map_or(Ok(Datum::Null), |time| int(time.parts()[position]))
}

fn quarter(date: DateTime) -> i64 {
    date.month.div_ceil(3).into()
}

/// The year that a week belongs to, and its number, in one of the eight modes of `WEEK`.
pub(super) fn week(date: DateTime, mode: i64) -> (i64, i64) {
    let (from_monday, has_no_week_zero) = (mode & 1 != 0, mode & 2 != 0);
    let needs_four_days = (mode & 4 != 0) != from_monday;
    let first_week = |year: i64| {
        let new_year = if year < 0 { -364 } else { DateTime::midnight(year as u16, 1, 1).day_number() };
        let days_into_week = (new_year + if from_monday { 5 } else { 6 }).rem_euclid(7);
        new_year - days_into_week + if days_into_week > if needs_four_days { 3 } else { 0 } { 7 } else { 0 }
    };
    let (day, own) = (date.day_number(), i64::from(date.year));
    let year = [own + 1, own].into_iter().find(|&year| day >= first_week(year)).unwrap_or(own - 1);
    let year = if has_no_week_zero { year } else { own };
    (year, (day - first_week(year)).div_euclid(7) + 1)
}

/// The fields of a unit such as `DAY_MINUTE` are written one after another.
fn extract<'a>(args: &Args<'a, '_>) -> Result<Datum<'a>> {
    let unit = Unit::from_number(args.int(0)?);
    let has_date =
        !matches!(args[1], Datum::Time(..)) && args[1].read_datetime(args.rules).is_ok_and(|it| it.fraction.is_some());
    let moment = match unit.last <= Field::Day || (unit.first == Field::Day && has_date) {
        true if unit.last == Field::Week => args.whole_date(1)?,
        true => args.date(1)?,
        false => args.time(1)?.map(|time| DateTime { time, ..DateTime::ZERO }),
    };
    let Some(moment) = moment else { return Ok(Datum::Null) };
    let append = |number: i64, field| match field {
        Field::Quarter => quarter(moment),
        Field::Week => week(moment, 0).1,
        Field::Year => moment.year.into(),
        Field::Month => number * 100 + i64::from(moment.month),
        Field::Day => moment.day.into(),
        Field::Microsecond => number * SECOND + moment.time.parts()[3],
        _ => number * 100 + moment.time.parts()[field as usize - Field::Hour as usize],
    };
    int(unit.fields().fold(0, append) * if moment.time.0 < 0 { -1 } else { 1 })
}

/// The months from the year 0 to YYYYMM or YYMM.
fn period(args: &Args, position: usize) -> Result<i128> {
    let period = args.int(position)?;
    if !(1..=12).contains(&(period % 100)) {
        return Err(Error::new(Code::WRONG_ARGUMENTS, format!("Incorrect arguments to {}", args.name())));
    }
    Ok(i128::from(if period < 10_000 { full_year(period / 100) } else { period / 100 }) * 12 + i128::from(period % 100)
        - 1)
}
