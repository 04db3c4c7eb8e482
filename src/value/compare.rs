//! How values compare and sort.

use std::cmp::Ordering;

use super::datum::split_number;
use super::{Collation, Datum};
use crate::error::Result;

impl Datum<'_> {
    /// `None` if either is NULL. Two strings compare by `collation` or, without one, by the merger of
    /// their own; anything else compares as numbers.
    #[inline]
    pub fn compare(&self, other: &Datum, collation: Option<Collation>, strict: bool) -> Result<Option<Ordering>> {
        match (self, other) {
            (Datum::Int(left), Datum::Int(right)) => Ok(Some(left.cmp(right))),
            (Datum::Null, _) | (_, Datum::Null) => Ok(None),
            _ => self.compare_converted(other, collation, strict).map(Some),
        }
    }

    fn compare_converted(&self, other: &Datum, collation: Option<Collation>, strict: bool) -> Result<Ordering> {
        if let (Some(left), Some(right)) = (self.collation(), other.collation()) {
            let collation = collation.unwrap_or(left.merge(right));
            return Ok(collation.compare(&self.bytes_in(collation)?, &other.bytes_in(collation)?));
        }
        let (left, right) = (self.comparand(strict)?, other.comparand(strict)?);
        Ok(match (left.exact(), right.exact()) {
            (Some(left), Some(right)) => left.compare(right),
            // Adding zero makes the two zeros one.
            _ => (left.to_f64(strict)? + 0.0).total_cmp(&(right.to_f64(strict)? + 0.0)),
        })
    }

    /// The number that this value is compared as. A quoted integer stays exact, so it finds a BIGINT key.
    pub fn comparand(&self, strict: bool) -> Result<Datum<'static>> {
        if let Datum::Text(text, _) = self
            && let (number, []) = split_number(text)
            && let Ok(integer @ Datum::Int(_)) = Datum::parse_number(number.as_bytes())
        {
            return Ok(integer);
        }
        self.numeric(strict)
    }

    /// Appends bytes that sort as the values of one expression do, NULL first, and are no prefix of another's.
    pub fn append_sort_key(&self, key: &mut Vec<u8>) {
        key.push((!self.is_null()).into());
        match self {
            Datum::Null => {}
            Datum::Int(number) => key.extend_from_slice(&(number ^ i128::MIN).to_be_bytes()),
            // All values of an expression have the same scale.
            Datum::Decimal(number) => key.extend_from_slice(&(number.rounded().units() ^ i128::MIN).to_be_bytes()),
            Datum::Double(number) => {
                let bits = (number + 0.0).to_bits();
                key.extend_from_slice(&(if *number < 0.0 { !bits } else { bits | 1 << 63 }).to_be_bytes());
            }
            Datum::Text(text, collation) => collation.append_key(text, key),
            Datum::Hex(bytes) => Collation::Binary.append_key(bytes, key),
        }
    }
}
