//! Dates and times as MySQL has them: years 0 to 9999, months and days that may be zero, times of up to 838 hours.

mod field;
mod interval;
mod parse;
mod zone;

use std::fmt;

use smallvec::SmallVec;

pub(super) use field::{append_timestamp, fraction_bytes, read_timestamp};
use serde::{Deserialize, Serialize};

pub use interval::{Field, Unit};
pub use parse::{Invalid, Reading, full_year};
pub use zone::Zone;

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;
/// The digits after the point that a time can have.
pub const MAX_FRACTION: u8 = 6;
/// `TO_DAYS('1970-01-01')`.
const UNIX_DAY: i64 = 719_528;
/// `TO_DAYS('9999-12-31')`.
const LAST_DAY: i64 = 3_652_424;

/// The microseconds in the last of `fraction` digits.
fn step(fraction: u8) -> i64 {
    [1_000_000, 100_000, 10_000, 1_000, 100, 10, 1][usize::from(fraction.min(MAX_FRACTION))]
}

/// A date and a time of day, in no zone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DateTime {
    pub year: u16,
    pub month: u8,
    pub day: u8,
    pub time: Time,
}

/// A signed number of microseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub i64);

/// MySQL's year 0 is no leap year.
pub fn days_in_month(year: u16, month: u8) -> u8 {
    match month {
        2 if year != 0 && year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400)) => 29,
        2 => 28,
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

impl DateTime {
    pub const ZERO: Self = Self::midnight(0, 0, 0);

    pub const fn midnight(year: u16, month: u8, day: u8) -> Self {
        Self { year, month, day, time: Time(0) }
    }

    pub fn date(self) -> Self {
        Self { time: Time(0), ..self }
    }

    pub fn is_zero(self) -> bool {
        self.date() == Self::ZERO
    }

    pub fn has_zero_part(self) -> bool {
        self.month == 0 || self.day == 0
    }

    /// Whether the calendar has this day, or it has a zero in place of one.
    pub fn is_valid(self) -> bool {
        self.year <= 9999
            && self.month <= 12
            && self.day <= days_in_month(self.year, self.month)
            && (0..DAY).contains(&self.time.0)
    }

    /// `TO_DAYS`.
    pub fn day_number(self) -> i64 {
        // Years are counted from March, so that a leap day comes last.
        let (month, year) = ((i64::from(self.month) + 9) % 12, i64::from(self.year) - i64::from(self.month < 3));
        365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + i64::from(self.day) + 59
    }

    /// `None` beyond the years 0 to 9999.
    pub fn from_day_number(number: i64) -> Option<Self> {
        if !(1..=LAST_DAY).contains(&number) {
            return None;
        }
        if number < 60 {
            return Some(Self::midnight(0, 1 + (number / 32) as u8, (number - 31 * (number / 32)) as u8));
        }
        // The reverse of `day_number`, in cycles of 400 years.
        let (cycle, day) = ((number - 60) / 146_097, (number - 60) % 146_097);
        let year = (day - day / 1460 + day / 36_524 - day / 146_096) / 365;
        let day = day - (365 * year + year / 4 - year / 100);
        let month = (5 * day + 2) / 153;
        let (year, day) = (400 * cycle + year + i64::from(month >= 10), day - (153 * month + 2) / 5 + 1);
        Some(Self::midnight(year as u16, ((month + 2) % 12 + 1) as u8, day as u8))
    }

    /// Monday is 0.
    pub fn weekday(self) -> i64 {
        (self.day_number() + 5).rem_euclid(7)
    }

    /// Counted from 1.
    pub fn day_of_year(self) -> i64 {
        self.day_number() - Self::midnight(self.year, 1, 1).day_number() + 1
    }

    /// Microseconds since 1970, as if this were in UTC.
    pub fn unix_micros(self) -> i64 {
        (self.day_number() - UNIX_DAY) * DAY + self.time.0
    }

    pub fn from_unix_micros(micros: i64) -> Option<Self> {
        Some(Self { time: Time(micros.rem_euclid(DAY)), ..Self::from_day_number(micros.div_euclid(DAY) + UNIX_DAY)? })
    }

    pub fn add_micros(self, micros: i64) -> Option<Self> {
        match self.time.0.checked_add(micros)? {
            time @ 0..DAY => Some(Self { time: Time(time), ..self }),
            _ if self.has_zero_part() => None,
            _ => Self::from_unix_micros(self.unix_micros().checked_add(micros)?),
        }
    }

    /// A day that the new month lacks becomes its last.
    pub fn add_months(self, months: i64) -> Option<Self> {
        let month = (i64::from(self.year) * 12 + i64::from(self.month) - 1).checked_add(months)?;
        let (year, month) = (0..120_000).contains(&month).then_some(((month / 12) as u16, (month % 12 + 1) as u8))?;
        Some(Self { year, month, day: self.day.min(days_in_month(year, month)), ..self })
    }

    /// `None` if rounding up leaves the calendar.
    pub fn round(self, fraction: u8) -> Option<Self> {
        self.date().add_micros(self.time.round(fraction).0)
    }

    pub fn truncate(self, fraction: u8) -> Self {
        Self { time: Time(self.time.0 - self.time.0 % step(fraction)), ..self }
    }

    /// YYYYMMDD.
    pub fn date_number(self) -> i128 {
        i128::from(self.year) * 10_000 + i128::from(self.month) * 100 + i128::from(self.day)
    }

    /// The date alone without a `fraction`, else with the time and that many digits after its point.
    pub fn display(self, fraction: Option<u8>) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            let mut text = Digits::default();
            text.push("", self.year.into(), 4).push("-", self.month.into(), 2).push("-", self.day.into(), 2);
            fraction.inspect(|&fraction| text.push_time(" ", self.time, fraction));
            text.fmt(f)
        })
    }
}

impl Time {
    pub const MAX: Self = Self(839 * HOUR - SECOND);

    pub fn new(hour: i64, minute: i64, second: i64, micros: i64) -> Self {
        Self(hour * HOUR + minute * MINUTE + second * SECOND + micros)
    }

    /// The hour, minute, second and microsecond, without the sign.
    pub fn parts(self) -> [i64; 4] {
        let size = self.0.abs();
        [size / HOUR, size / MINUTE % 60, size / SECOND % 60, size % SECOND]
    }

    pub fn round(self, fraction: u8) -> Self {
        let step = step(fraction);
        Self((self.0.abs() + step / 2) / step * step * self.0.signum())
    }

    /// The digits that a value of no fixed type shows after its point: none or all.
    pub fn needed_fraction(self) -> u8 {
        if self.0 % SECOND == 0 { 0 } else { MAX_FRACTION }
    }

    /// The nearest value that TIME holds.
    pub fn clamped(self) -> Self {
        Self(self.0.clamp(-Self::MAX.0, Self::MAX.0))
    }

    /// hhmmss and `fraction` further digits, as one integer.
    pub(super) fn digits(self, fraction: u8) -> i128 {
        let [hour, minute, second, micros] = self.parts();
        (((hour * 10_000 + minute * 100 + second) * SECOND + micros) / step(fraction) * self.0.signum()).into()
    }

    pub fn display(self, fraction: u8) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            let mut text = Digits::default();
            text.push_time(if self.0 < 0 { "-" } else { "" }, self, fraction);
            text.fmt(f)
        })
    }
}

/// The text of a date or a time. Results have many, and `write!` pads slowly.
#[derive(Default)]
struct Digits(SmallVec<[u8; 32]>);

impl Digits {
    #[inline]
    fn push(&mut self, separator: &str, number: i64, width: usize) -> &mut Self {
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(number).bytes();
        self.0.extend(
            separator.bytes().chain(std::iter::repeat_n(b'0', width.saturating_sub(digits.len()))).chain(digits),
        );
        self
    }

    fn push_time(&mut self, separator: &str, time: Time, fraction: u8) {
        let [hour, minute, second, micros] = time.parts();
        self.push(separator, hour, 2).push(":", minute, 2).push(":", second, 2);
        if fraction > 0 {
            self.push(".", micros / step(fraction), fraction.into());
        }
    }

    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(str::from_utf8(&self.0).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn day_numbers_follow_the_calendar() {
        assert_eq!(DateTime::midnight(0, 1, 1).day_number(), 1);
        assert_eq!(DateTime::midnight(1970, 1, 1).day_number(), UNIX_DAY);
        assert_eq!(DateTime::midnight(9999, 12, 31).day_number(), LAST_DAY);
        for number in (1..2_000).chain((2_000..=LAST_DAY).step_by(97)) {
            let date = DateTime::from_day_number(number).unwrap();
            assert!(date.is_valid() && date.day_number() == number, "{date:?}");
        }
    }
}
