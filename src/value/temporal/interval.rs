//! The units of INTERVAL, EXTRACT and TIMESTAMPDIFF.

use super::{DAY, HOUR, MINUTE, SECOND};

/// One field, or a run of them such as `DAY_SECOND`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unit {
    pub first: Field,
    pub last: Field,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    Quarter,
    Week,
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
    Microsecond,
}

/// Each field's name, and its length in months or else in microseconds.
const FIELDS: [(Field, &str, i64, i64); 9] = [
    (Field::Quarter, "QUARTER", 3, 0),
    (Field::Week, "WEEK", 0, 7 * DAY),
    (Field::Year, "YEAR", 12, 0),
    (Field::Month, "MONTH", 1, 0),
    (Field::Day, "DAY", 0, DAY),
    (Field::Hour, "HOUR", 0, HOUR),
    (Field::Minute, "MINUTE", 0, MINUTE),
    (Field::Second, "SECOND", 0, SECOND),
    (Field::Microsecond, "MICROSECOND", 0, 1),
];

impl Field {
    /// Zero for a field of fixed length.
    pub fn months(self) -> i64 {
        FIELDS[self as usize].2
    }

    /// Zero for a field that is counted in months.
    pub fn micros(self) -> i64 {
        FIELDS[self as usize].3
    }
}

impl Unit {
    pub const DAY: Self = Self { first: Field::Day, last: Field::Day };

    pub fn find(name: &str) -> Option<Self> {
        let name = name.to_ascii_uppercase();
        let field = |name: &str| FIELDS.iter().find(|field| field.1 == name).map(|field| field.0);
        let Some((first, last)) = name.strip_prefix("SQL_TSI_").unwrap_or(&name).split_once('_') else {
            return field(name.trim_start_matches("SQL_TSI_")).map(|field| Self { first: field, last: field });
        };
        let (first, last) = (field(first)?, field(last)?);
        ((first, last) == (Field::Year, Field::Month) || (Field::Day..last).contains(&first))
            .then_some(Self { first, last })
    }

    pub fn fields(self) -> impl DoubleEndedIterator<Item = Field> + ExactSizeIterator {
        FIELDS[self.first as usize..=self.last as usize].iter().map(|field| field.0)
    }

    /// A unit reaches a function as an integer argument.
    pub fn number(self) -> i128 {
        self.first as i128 * 16 + self.last as i128
    }

    pub fn from_number(number: i64) -> Self {
        let field = |at: i64| FIELDS.get(at as usize).map_or(Field::Day, |field| field.0);
        Self { first: field(number / 16), last: field(number % 16).max(field(number / 16)) }
    }
}
