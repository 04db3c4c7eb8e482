//! How values compare and sort.

use std::cmp::Ordering;

use super::convert::split_number;
use super::{Collation, DateTime, Datum, Decimal, Json, Rules, Time, Value};
use crate::error::Result;

impl Datum<'_> {
    /// `None` if either is NULL. Two strings compare by `collation` or, without one, by the merger of their own. JSON, and
    /// then a date or a time, makes the other value one of its kind. Anything else compares as numbers.
    #[inline]
    pub fn compare(&self, other: &Datum, collation: Option<Collation>, rules: Rules) -> Result<Option<Ordering>> {
        match (self, other) {
            (Datum::Int(left), Datum::Int(right)) => Ok(Some(left.cmp(right))),
            (Datum::Null, _) | (_, Datum::Null) => Ok(None),
            _ => self.compare_converted(other, collation, rules).map(Some),
        }
    }

    fn compare_converted(&self, other: &Datum, collation: Option<Collation>, rules: Rules) -> Result<Ordering> {
        if let (Some(left), Some(right)) = (self.collation(), other.collation()) {
            let collation = collation.unwrap_or(left.merge(right));
            return Ok(collation.compare(&self.bytes_in(collation)?, &other.bytes_in(collation)?));
        }
        match (self, other) {
            (Datum::Json(_), _) | (_, Datum::Json(_)) => {
                return Ok(Json::from_datum(self)?.key().cmp(&Json::from_datum(other)?.key()));
            }
            (Datum::Date(_) | Datum::DateTime(..), _) | (_, Datum::Date(_) | Datum::DateTime(..)) => {
                if let (Some(left), Some(right)) = (self.compared_date(rules)?, other.compared_date(rules)?) {
                    return Ok(left.cmp(&right));
                }
            }
            (Datum::Time(..), _) | (_, Datum::Time(..)) => {
                if let (Some(left), Some(right)) = (self.compared_time(rules)?, other.compared_time(rules)?) {
                    return Ok(left.cmp(&right));
                }
            }
            _ => {}
        }
        let (left, right) = (self.comparand_beside(other, rules)?, other.comparand_beside(self, rules)?);
        Ok(match (left.exact(), right.exact()) {
            (Some(left), Some(right)) => left.compare(&right),
            // Adding zero makes the two zeros one.
            _ => (left.to_f64(rules)? + 0.0).total_cmp(&(right.to_f64(rules)? + 0.0)),
        })
    }

    /// `None` for a number that is no date. Such a string counts as the zero date.
    pub(super) fn compared_date(&self, rules: Rules) -> Result<Option<DateTime>> {
        match self.read_datetime(rules) {
            Ok(reading) if !reading.truncated => Ok(Some(reading.value)),
            _ if self.is_number() => Ok(None),
            _ => Ok(Some(self.to_datetime(rules)?.map_or(DateTime::ZERO, |reading| reading.value))),
        }
    }

    /// `None` for a number that is no time. Such a string counts as midnight.
    pub(super) fn compared_time(&self, rules: Rules) -> Result<Option<Time>> {
        match self.read_time(rules) {
            Ok(reading) if !reading.truncated && reading.value == reading.value.clamped() => Ok(Some(reading.value)),
            _ if self.is_number() => Ok(None),
            _ => Ok(Some(self.to_time(rules)?.map_or(Time(0), |reading| reading.value))),
        }
    }

    /// The number that this value is compared as. A quoted integer stays exact, so it finds a BIGINT key.
    pub fn comparand(&self, rules: Rules) -> Result<Value> {
        if let Datum::Text(text, _) = self
            && let (number, []) = split_number(text)
            && let Ok(integer @ Datum::Int(_)) = Datum::parse_number(number.as_bytes())
        {
            return Ok(integer);
        }
        self.numeric(rules)
    }

    /// Beside a decimal, any quoted number stays exact.
    pub(super) fn comparand_beside(&self, other: &Datum, rules: Rules) -> Result<Value> {
        if let (Datum::Text(text, _), Datum::Decimal(_)) = (self, other)
            && let (number, []) = split_number(text)
            && let Some(number) = Decimal::parse(&number)
        {
            return Ok(Datum::Decimal(number));
        }
        self.comparand(rules)
    }

    /// Appends bytes that sort as the values of one expression do, NULL first, and are no prefix of another's.
    pub fn append_sort_key(&self, key: &mut Vec<u8>) {
        if let Datum::Int(number) = *self {
            return Self::append_integer_key(number, key);
        }
        key.push((!self.is_null()).into());
        let bits = match self {
            Datum::Null | Datum::Int(_) => return,
            Datum::Decimal(number) => return number.rounded().append_key(key),
            Datum::Text(text, collation) => return collation.append_key(text, key),
            Datum::Hex(bytes) => return Collation::Binary.append_key(bytes, key),
            Datum::Json(bytes) => return Json::decode(bytes).unwrap_or_default().append_key(key),
            Datum::Double(number) => ordered_bits(*number),
            Datum::Float(number) => ordered_bits((*number).into()),
            Datum::Member(.., number) | Datum::Bit(number, _) => *number,
            Datum::Date(moment) | Datum::DateTime(moment, _) => moment.packed() as u64,
            Datum::Time(time, _) => (time.0 ^ i64::MIN) as u64,
        };
        key.extend_from_slice(&bits.to_be_bytes());
    }

    /// The sort key of an integer: its sign and length, then only the bytes that it needs.
    #[inline(always)]
    pub fn append_integer_key(number: i128, key: &mut Vec<u8>) {
        let unused = (if number < 0 { !number } else { number } as u64 | 1).leading_zeros() / 8;
        key.push(if number < 0 { 1 + unused } else { 17 - unused } as u8);
        // A copy of constant size is one store.
        key.extend_from_slice(&((number as u64) << (8 * unused)).to_be_bytes());
        key.truncate(key.len() - unused as usize);
    }
}

/// An integer that sorts as the double does. The two zeros are one.
pub(super) fn ordered_bits(number: f64) -> u64 {
    let bits = (number + 0.0).to_bits();
    if number < 0.0 { !bits } else { bits | 1 << 63 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integer_keys_sort_as_integers_and_after_null() {
        let edges = (0..=64).flat_map(|bits| [-1, 0, 1].map(|step| (1i128 << bits) + step));
        let mut numbers = Vec::from_iter(edges.flat_map(|number| [number, -number]));
        numbers.retain(|number| (i64::MIN.into()..=u64::MAX.into()).contains(number));
        numbers.sort();
        numbers.dedup();
        let key = |value: Value| {
            let mut key = Vec::new();
            value.append_sort_key(&mut key);
            key
        };
        let keys = Vec::from_iter([Datum::Null].into_iter().chain(numbers.into_iter().map(Datum::Int)).map(key));
        assert!(keys.windows(2).all(|pair| pair[0] < pair[1] && !pair[1].starts_with(&pair[0])));
    }
}
