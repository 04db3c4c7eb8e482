//! Reads dates and times from the many forms of string and number that MySQL takes.

use super::zone::parse_offset;
use super::{DateTime, MAX_FRACTION, SECOND, Time};
use crate::value::Rules;

/// A value, and what else reading it showed.
#[derive(Clone, Copy, Debug)]
pub struct Reading<T> {
    pub value: T,
    /// The digits after the seconds' point. `None` for a date without a time.
    pub fraction: Option<u8>,
    /// Whether something followed that was dropped.
    pub truncated: bool,
}

impl<T> Reading<T> {
    pub fn whole(value: T, fraction: Option<u8>) -> Self {
        Self { value, fraction, truncated: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invalid {
    Malformed,
    /// Well formed, but the calendar or the clock lacks it.
    OutOfRange,
}

/// The year that two digits stand for.
pub fn full_year(year: i64) -> i64 {
    year + if year < 70 { 2000 } else { 1900 }
}

/// Takes up to `most` digits.
fn digits(text: &mut &[u8], most: usize) -> Option<(i64, usize)> {
    let count = text.iter().take(most).take_while(|byte| byte.is_ascii_digit()).count();
    let taken = text.split_off(..count).filter(|taken| !taken.is_empty())?;
    Some((taken.iter().fold(0, |number: i64, digit| (number * 10 + i64::from(digit - b'0')).min(1 << 48)), count))
}

fn skip(text: &mut &[u8], wanted: impl Fn(&u8) -> bool) -> usize {
    let count = text.iter().take_while(|byte| wanted(byte)).count();
    *text = &text[count..];
    count
}

/// Takes a point and digits, and rounds them to microseconds.
fn fraction(text: &mut &[u8]) -> (i64, u8) {
    let Some(rest) = text.strip_prefix(b".") else { return (0, 0) };
    *text = rest;
    let (number, count) = digits(text, 7).unwrap_or_default();
    skip(text, u8::is_ascii_digit);
    ((number * 10i64.pow(7 - count as u32) + 5) / 10, MAX_FRACTION.min(count as u8))
}

fn assemble([year, month, day, hour, minute, second]: [i64; 6], micros: i64) -> Result<DateTime, Invalid> {
    if year > 9999 || month > 12 || day > 31 || hour > 23 || minute > 59 || second > 59 {
        return Err(Invalid::Malformed);
    }
    let value =
        DateTime { year: year as u16, month: month as u8, day: day as u8, time: Time::new(hour, minute, second, 0) };
    value.add_micros(micros).filter(|_| value.is_valid()).ok_or(Invalid::OutOfRange)
}

impl DateTime {
    /// A time with an offset, such as `+01:00`, is moved to the session's zone.
    pub fn parse(text: &[u8], rules: Rules) -> Result<Reading<Self>, Invalid> {
        let mut text = text.trim_ascii();
        let run = text.iter().take_while(|&&byte| byte.is_ascii_digit() || byte == b'T').count();
        let compact = text[run..].strip_prefix(b".").unwrap_or(&text[run..]).iter().all(u8::is_ascii_digit);
        let (mut parts, mut count, mut year_digits) = ([0; 6], 0, 0);
        while count < 6 {
            let most = match count {
                _ if !compact => usize::MAX,
                0 if matches!(run, 4 | 8 | 14..) => 4,
                _ => 2,
            };
            let Some((number, length)) = digits(&mut text, most) else { break };
            year_digits = if count == 0 { length } else { year_digits };
            parts[count] = number;
            count += 1;
            match count {
                6 => {}
                3 if text.starts_with(b"T") => text = &text[1..],
                _ => {
                    _ = skip(&mut text, |byte| {
                        byte.is_ascii_punctuation() || (count == 3 && byte.is_ascii_whitespace())
                    })
                }
            }
        }
        if count < 3 {
            return Err(if count > 0 && parts == [0; 6] { Invalid::OutOfRange } else { Invalid::Malformed });
        }
        let (micros, fraction) = if count == 6 { fraction(&mut text) } else { (0, 0) };
        if year_digits == 2 && (parts != [0; 6] || micros != 0) {
            parts[0] = full_year(parts[0]);
        }
        let mut value = assemble(parts, micros)?;
        if count == 6 && matches!(text.first(), Some(b'+' | b'-')) {
            let offset = parse_offset(text).filter(|_| text.len() == 6 && text != b"-00:00" && !value.has_zero_part());
            value = rules.zone().local(value.unix_micros() - i64::from(offset.ok_or(Invalid::Malformed)?) * SECOND);
            text = &[];
        }
        Ok(Reading { value, fraction: (count > 3).then_some(fraction), truncated: !text.is_empty() })
    }

    /// Reads YYMMDD, YYYYMMDD, or either with hhmmss after it, given in millionths.
    pub fn from_number(millionths: i128, fraction: u8) -> Result<Reading<Self>, Invalid> {
        let number = i64::try_from(millionths / i128::from(SECOND)).map_err(|_| Invalid::OutOfRange)?;
        let (date, time) = match number {
            _ if millionths < 0 || number >= 100_000_000_000_000 => return Err(Invalid::OutOfRange),
            0 => return Ok(Reading::whole(Self::ZERO, None)),
            101..=99_991_231 => (number, None),
            101_000_000.. => (number / 1_000_000, Some(number % 1_000_000)),
            _ => return Err(Invalid::Malformed),
        };
        let year = if date <= 991_231 { full_year(date / 10_000) } else { date / 10_000 };
        let clock = time.unwrap_or(0);
        let micros = time.map_or(0, |_| (millionths % i128::from(SECOND)) as i64);
        let parts = [year, date / 100 % 100, date % 100, clock / 10_000, clock / 100 % 100, clock % 100];
        let value = assemble(parts, micros).map_err(|_| Invalid::Malformed)?;
        Ok(Reading::whole(value, time.map(|_| fraction)))
    }
}

impl Time {
    /// Reads `D hh:mm:ss`, `hhmmss`, their shorter forms, or a date and time. The result may be beyond [`Self::MAX`].
    pub fn parse(text: &[u8], rules: Rules) -> Result<Reading<Self>, Invalid> {
        let text = text.trim_ascii();
        let (sign, mut text) = text.strip_prefix(b"-").map_or((1, text), |rest| (-1, rest));
        if text.len() >= 12
            && (text.contains(&b' ') || !text.iter().any(|byte| matches!(byte, b':' | b'-')))
            && text.iter().take_while(|&&byte| byte != b'.').count() >= 12
            && let Ok(Reading { value, fraction: fraction @ Some(_), truncated }) = DateTime::parse(text, rules)
        {
            return Ok(Reading { value: value.time, fraction, truncated });
        }
        let first = digits(&mut text, usize::MAX).map(|(number, _)| number);
        let first =
            first.or_else(|| (text.is_empty() || text.starts_with(b".")).then_some(0)).ok_or(Invalid::Malformed)?;
        let after = |text: &mut &[u8], separator: u8| {
            let mut rest = text.strip_prefix(&[separator])?.trim_ascii_start();
            let (number, _) = digits(&mut rest, usize::MAX)?;
            *text = rest;
            Some(number)
        };
        let hour = after(&mut text, b' ').map(|hour| first * 24 + hour);
        let (hour, minute, second) = match (hour, after(&mut text, b':')) {
            (None, None) => (first / 10_000, first / 100 % 100, first % 100),
            (hour, minute) => (hour.unwrap_or(first), minute.unwrap_or(0), after(&mut text, b':').unwrap_or(0)),
        };
        let (micros, fraction) = fraction(&mut text);
        let value = Self::checked(sign, hour, minute, second, micros)?;
        Ok(Reading { value, fraction: Some(fraction), truncated: !text.is_empty() })
    }

    /// Reads hhmmss, or a date and time, given in millionths.
    pub fn from_number(millionths: i128, fraction: u8) -> Result<Reading<Self>, Invalid> {
        let (size, sign) = (millionths.abs(), millionths.signum() as i64);
        let (number, micros) = ((size / i128::from(SECOND)).min(1 << 48) as i64, (size % i128::from(SECOND)) as i64);
        let value = match DateTime::from_number(millionths, fraction) {
            Ok(reading) if number >= 10_000_000_000 && !reading.value.has_zero_part() => reading.value.time,
            _ if number > 8_385_959 => Self(sign * (Self::MAX.0 + SECOND)),
            _ => Self::checked(sign, number / 10_000, number / 100 % 100, number % 100, micros)?,
        };
        Ok(Reading::whole(value, Some(fraction)))
    }

    fn checked(sign: i64, hour: i64, minute: i64, second: i64, micros: i64) -> Result<Self, Invalid> {
        if minute > 59 || second > 59 {
            return Err(Invalid::OutOfRange);
        }
        Ok(Self(sign * Self::new(hour.min(1 << 20), minute, second, micros).0))
    }
}
