//! Turns a value that a column is compared with into the field to look for in an index.

use bytes::BufMut;

use super::fit::TIMESTAMPS;
use super::temporal::append_timestamp;
use super::{Collation, ColumnType, Datum, Decimal, Rounding, Rules};
use crate::error::Result;

/// Doubles hold every integer up to here,
const EXACT_DOUBLES: f64 = (1u64 << 53) as f64;
/// and tell apart all decimals of this many digits.
const DOUBLE_DIGITS: u8 = 15;

/// How a value relates to the field that was appended for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    Exact,
    /// No field lies between the two, so a bound must include the key.
    Near,
    /// Nothing was appended, and no field compares with the value.
    Null,
    /// Nothing was appended: the column is not compared in its own order, as with a string and a number.
    Unusable,
}

fn exact_if(is_exact: bool) -> Probe {
    if is_exact { Probe::Exact } else { Probe::Near }
}

impl ColumnType {
    /// An ENUM or a SET compares as a string but is indexed by number, so its probes serve only equality.
    #[inline]
    pub fn probe(self, value: &Datum, rules: Rules, field: &mut Vec<u8>) -> Result<Probe> {
        match (self, value) {
            (_, Datum::Null) => Ok(Probe::Null),
            (Self::Int { .. }, &Datum::Int(number)) => Ok(self.probe_integer(number, true, field)),
            (Self::Json, _) | (_, Datum::Json(_)) => Ok(Probe::Unusable),
            _ if value.is_temporal() && !self.is_temporal() => Ok(Probe::Unusable),
            _ => Ok(self.probe_converted(value, rules, field)?.unwrap_or(Probe::Unusable)),
        }
    }

    #[inline]
    fn probe_integer(self, floor: i128, is_whole: bool, field: &mut Vec<u8>) -> Probe {
        let (Self::Int { bytes, .. }, Some((least, greatest))) = (self, self.integer_range()) else {
            return Probe::Unusable;
        };
        let nearest = floor.clamp(least, greatest);
        field.extend_from_slice(&nearest.to_le_bytes()[..bytes.into()]);
        exact_if(is_whole && nearest == floor)
    }

    fn probe_converted(self, value: &Datum, rules: Rules, field: &mut Vec<u8>) -> Result<Option<Probe>> {
        // The comparison itself will warn.
        let quiet = if rules.strict { rules } else { Rules::LENIENT };
        Ok(match self {
            Self::Char { collation, .. } | Self::Varchar { collation, .. } | Self::Text { collation, .. } => {
                let Some(_) = value.collation() else { return Ok(None) };
                // BINARY compares with its padding, but is stored and indexed without.
                let pads = matches!(self, Self::Char { collation: Collation::Binary, .. });
                let text = value.bytes_in(collation)?;
                field.extend_from_slice(if pads { self.without_padding(&text) } else { &text });
                Some(exact_if(!pads))
            }
            Self::Int { .. } => match value.comparand(quiet)? {
                Datum::Int(number) => Some(self.probe_integer(number, true, field)),
                Datum::Decimal(number) => Some(self.probe_integer(number.to_integer(Rounding::Floor), false, field)),
                Datum::Double(number) if number.abs() < EXACT_DOUBLES => {
                    Some(self.probe_integer(number.floor() as i128, false, field))
                }
                _ => None,
            },
            Self::Decimal { precision, .. } => {
                match value.comparand_beside(&Datum::Decimal(Decimal::default()), quiet)? {
                    Datum::Double(_) if precision > DOUBLE_DIGITS => None,
                    number => self.nearest(&number, field),
                }
            }
            Self::Float { bytes: 4, .. } => {
                field.put_f32_le((value.to_f64(quiet)? as f32).clamp(f32::MIN, f32::MAX));
                Some(Probe::Near)
            }
            Self::Float { .. } => {
                field.put_f64_le(value.to_f64(quiet)?);
                Some(Probe::Exact)
            }
            Self::Bit { .. } | Self::Year => match (self, value.comparand(quiet)?) {
                (Self::Bit { .. }, number @ Datum::Int(0..)) | (_, number @ Datum::Int(0 | 1901..=2155)) => {
                    self.nearest(&number, field)
                }
                _ => None,
            },
            // The empty string may be a member, and also stands for a value that was none.
            Self::Enum { members, collation } if value.collation().is_some() => {
                let position = members.position(&value.bytes_in(collation)?, collation);
                let position = position.filter(|&at| !members.names()[at].is_empty());
                position.and_then(|at| self.nearest(&Datum::Int(at as i128 + 1), field))
            }
            Self::Enum { .. } | Self::Set { .. } | Self::Json => None,
            Self::Time { .. } if matches!(value, Datum::Date(_) | Datum::DateTime(..)) => None,
            Self::Time { fraction } => value.compared_time(quiet)?.map(|time| {
                time.round(fraction).append_field(fraction, field);
                exact_if(time.round(fraction) == time)
            }),
            Self::Date | Self::DateTime { .. } | Self::Timestamp { .. } => self.probe_datetime(value, rules, field),
        })
    }

    fn nearest(self, value: &Datum, field: &mut Vec<u8>) -> Option<Probe> {
        self.store(value, "", 0, Rules::LENIENT, field).ok().map(|()| Probe::Near)
    }

    fn probe_datetime(self, value: &Datum, rules: Rules, field: &mut Vec<u8>) -> Option<Probe> {
        let moment = value.read_datetime(rules).ok()?.value;
        let floor = self.fraction().map_or(moment.date(), |fraction| moment.truncate(fraction));
        match self {
            Self::DateTime { fraction } => floor.append_field(fraction, field),
            Self::Timestamp { .. } if floor.has_zero_part() => return None,
            Self::Timestamp { fraction } => {
                let (Ok(micros) | Err(micros)) = rules.zone().moment(floor);
                append_timestamp(micros.clamp(0, TIMESTAMPS.end), fraction, field);
                return Some(Probe::Near);
            }
            _ => floor.append_date_field(field),
        }
        Some(exact_if(floor == moment))
    }
}
