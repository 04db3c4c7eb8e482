//! DATE_FORMAT, TIME_FORMAT and STR_TO_DATE.

use super::date::{date, datetime, time, week};
use super::encoding::incorrect;
use super::{Args, Definition, define, too_long};
use crate::error::{Error, Result};
use crate::mysql::MAX_ALLOWED_PACKET;
use crate::sql::call::Typing;
use crate::sql::shape::Shape;
use crate::value::temporal::{MAX_FRACTION, full_year};
use crate::value::{ColumnType, DateTime, Datum, Time, Value, truncated};

pub(super) const DAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const DATE_CODES: &[u8] = b"abcDdejMmUuVvWwXxYy";
const TIME_CODES: &[u8] = b"fHhIiklprSsT";

pub(super) const TABLE: &[Definition] = &[
    define(
        "DATE_FORMAT",
        2..=2,
        |it| it.text(10 * it.chars(1)),
        |args| args.date(0)?.map_or(Ok(Datum::Null), |date| write(args, date, true)),
    ),
    define(
        "TIME_FORMAT",
        2..=2,
        |it| it.text(10 * it.chars(1)),
        |args| args.time(0)?.map_or(Ok(Datum::Null), |time| write(args, DateTime { time, ..DateTime::ZERO }, false)),
    ),
    define("STR_TO_DATE", 2..=2, read_shape, read),
];

/// Each byte of a format, and whether `%` came before it.
fn pieces(format: &[u8]) -> impl Iterator<Item = (bool, u8)> + Clone {
    let mut bytes = format.iter().copied();
    std::iter::from_fn(move || match bytes.next()? {
        b'%' => Some(
            bytes.next().map_or((false, b'%'), |code| (code.is_ascii_alphabetic() || b".@#".contains(&code), code)),
        ),
        byte => Some((false, byte)),
    })
}

/// The format is the second argument.
pub(super) fn write(args: &Args, moment: DateTime, has_date: bool) -> Result<Value> {
    let (format, mut text) = (args.bytes(1)?, Vec::from(if moment.time.0 < 0 { "-" } else { "" }));
    for (is_code, byte) in pieces(&format) {
        if !is_code || !(DATE_CODES.contains(&byte) || TIME_CODES.contains(&byte)) {
            text.push(byte);
            continue;
        }
        let needs_date = b"abDjMUuVvWwXx".contains(&byte);
        let Some(piece) = expand(byte, moment).filter(|_| has_date || !needs_date) else { return Ok(Datum::Null) };
        text.extend_from_slice(piece.as_bytes());
        if text.len() > MAX_ALLOWED_PACKET {
            return too_long(args.rules);
        }
    }
    if format.is_empty() { Ok(Datum::Null) } else { args.text(text) }
}

fn expand(code: u8, moment: DateTime) -> Option<String> {
    let (DateTime { year, month, day, time }, [hour, minute, second, micros]) = (moment, moment.time.parts());
    let (twelve_hour, half) = ((hour + 11) % 12 + 1, if hour % 24 < 12 { "AM" } else { "PM" });
    let weekday = || (year > 0 || month > 0).then(|| moment.weekday());
    Some(match code {
        b'a' => DAYS[weekday()? as usize][..3].into(),
        b'W' => DAYS[weekday()? as usize].into(),
        b'w' => ((weekday()? + 1) % 7).to_string(),
        b'b' => MONTHS.get(usize::from(month).checked_sub(1)?)?[..3].into(),
        b'M' => MONTHS.get(usize::from(month).checked_sub(1)?)?.to_string(),
        b'c' => month.to_string(),
        b'm' => format!("{month:02}"),
        b'D' if (10..20).contains(&day) => format!("{day}th"),
        b'D' => format!("{day}{}", ["th", "st", "nd", "rd"].get(usize::from(day % 10)).unwrap_or(&"th")),
        b'd' => format!("{day:02}"),
        b'e' => day.to_string(),
        b'j' => format!("{:03}", moment.day_of_year()),
        b'Y' => format!("{year:04}"),
        b'y' => format!("{:02}", year % 100),
        b'U' | b'u' | b'V' | b'v' => {
            format!("{:02}", week(moment, b"UuVv".iter().position(|&it| it == code)? as i64).1)
        }
        b'X' | b'x' => format!("{:04}", week(moment, if code == b'X' { 2 } else { 3 }).0),
        b'H' => format!("{hour:02}"),
        b'k' => hour.to_string(),
        b'h' | b'I' => format!("{twelve_hour:02}"),
        b'l' => twelve_hour.to_string(),
        b'i' => format!("{minute:02}"),
        b'S' | b's' => format!("{second:02}"),
        b'f' => format!("{micros:06}"),
        b'p' => half.into(),
        b'r' => format!("{twelve_hour:02}:{minute:02}:{second:02} {half}"),
        _ => Time(time.0.abs()).display(0).to_string(),
    })
}

fn read_shape(typing: &Typing) -> Shape {
    let Some(format) = typing.known(1) else { return datetime(MAX_FRACTION) };
    let has = |codes: &[u8]| pieces(&format.bytes()).any(|(is_code, byte)| is_code && codes.contains(&byte));
    let fraction = if has(b"f") { MAX_FRACTION } else { 0 };
    match (has(DATE_CODES), has(TIME_CODES)) {
        (true, true) => datetime(fraction),
        (false, true) => time(fraction),
        _ => date(typing),
    }
}

/// What STR_TO_DATE has read so far.
#[derive(Default)]
struct Scanner<'a> {
    rest: &'a [u8],
    date: [i64; 3],
    clock: [i64; 4],
    day_of_year: i64,
    has_twelve_hours: bool,
    is_afternoon: bool,
}

impl Scanner<'_> {
    fn take(&mut self, most: usize, wanted: fn(&u8) -> bool) -> &[u8] {
        let count = self.rest.iter().take(most).take_while(|byte| wanted(byte)).count();
        self.rest.split_off(..count).unwrap_or_default()
    }

    /// The number, and how many digits it had.
    fn number(&mut self, most: usize) -> Option<(i64, u32)> {
        let digits = self.take(most, u8::is_ascii_digit);
        Some((str::from_utf8(digits).ok()?.parse().ok()?, digits.len() as u32))
    }

    /// Counted from 1.
    fn name(&mut self, names: &[&str], is_short: bool) -> Option<i64> {
        let word = self.take(usize::MAX, u8::is_ascii_alphabetic);
        let matches =
            |name: &&str| word.eq_ignore_ascii_case(&name.as_bytes()[..if is_short { 3 } else { name.len() }]);
        names.iter().position(matches).map(|at| at as i64 + 1)
    }

    /// The text may end before the format does.
    fn scan(&mut self, format: &[u8]) -> Option<()> {
        for (is_code, byte) in pieces(format) {
            self.take(usize::MAX, u8::is_ascii_whitespace);
            match byte {
                _ if self.rest.is_empty() => break,
                _ if is_code => self.field(byte)?,
                _ if byte.is_ascii_whitespace() => {}
                _ => self.rest = self.rest.strip_prefix(&[byte])?,
            }
        }
        Some(())
    }

    fn field(&mut self, code: u8) -> Option<()> {
        match code {
            b'Y' | b'y' => {
                let (year, digits) = self.number(if code == b'Y' { 4 } else { 2 })?;
                self.date[0] = if digits <= 2 { full_year(year) } else { year };
            }
            b'm' | b'c' => self.date[1] = self.number(2)?.0,
            b'M' | b'b' => self.date[1] = self.name(&MONTHS, code == b'b')?,
            b'd' | b'e' => self.date[2] = self.number(2)?.0,
            b'D' => {
                self.date[2] = self.number(2)?.0;
                self.take(2, |_| true);
            }
            b'j' => self.day_of_year = self.number(3)?.0,
            b'W' | b'a' => _ = self.name(&DAYS, code == b'a')?,
            b'w' => _ = self.number(1)?,
            b'H' | b'k' => self.clock[0] = self.number(2)?.0,
            b'h' | b'I' | b'l' => (self.clock[0], self.has_twelve_hours) = (self.number(2)?.0, true),
            b'i' => self.clock[1] = self.number(2)?.0,
            b'S' | b's' => self.clock[2] = self.number(2)?.0,
            b'f' => self.clock[3] = self.number(6).map(|(number, digits)| number * 10i64.pow(6 - digits))?,
            b'p' => self.is_afternoon = self.name(&["AM", "PM"], false).filter(|_| self.has_twelve_hours)? == 2,
            b'r' => self.scan(b"%I:%i:%S %p")?,
            b'T' => self.scan(b"%H:%i:%S")?,
            b'.' => _ = self.take(usize::MAX, u8::is_ascii_punctuation),
            b'@' => _ = self.take(usize::MAX, u8::is_ascii_alphabetic),
            b'#' => _ = self.take(usize::MAX, u8::is_ascii_digit),
            _ => return None,
        }
        Some(())
    }

    fn moment(&self) -> Option<DateTime> {
        let ([year, month, day], [mut hour, minute, second, micros]) = (self.date, self.clock);
        if self.has_twelve_hours {
            hour = (1..=12).contains(&hour).then_some(hour % 12 + if self.is_afternoon { 12 } else { 0 })?;
        }
        let date = match self.day_of_year {
            0 => DateTime::midnight(year as u16, month as u8, day as u8),
            day => DateTime::from_day_number(DateTime::midnight(year as u16, 1, 1).day_number() + day - 1)?,
        };
        Some(DateTime { time: Time::new(hour, minute, second, micros), ..date })
            .filter(|it| it.is_valid() && minute < 60 && second < 60)
    }
}

fn read<'a>(args: &Args<'a, '_>) -> Result<Datum<'a>> {
    let (text, format) = (args[0].bytes(), args[1].bytes());
    if pieces(&format).any(|(is_code, byte)| is_code && b"UuVvXx".contains(&byte)) {
        return Err(Error::unsupported("weeks in STR_TO_DATE"));
    }
    let (mut scanner, is_time) =
        (Scanner { rest: &text, ..Scanner::default() }, matches!(args.shape().ty, Some(ColumnType::Time { .. })));
    let moment = scanner.scan(&format).and_then(|()| scanner.moment());
    let Some(moment) = moment.filter(|&moment| is_time || args.rules.allows(moment)) else {
        return args.rules.give_up(incorrect("datetime", &args[0], "str_to_date"));
    };
    if !scanner.rest.trim_ascii().is_empty() {
        args.rules.complain(truncated("datetime", &args[0]))?;
    }
    args.coerce(Datum::DateTime(moment, MAX_FRACTION))
}
