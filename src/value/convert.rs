//! MySQL's conversions of a value to a number, a date or a time.

use std::borrow::Cow;

use super::temporal::{Invalid, MAX_FRACTION, Reading};
use super::{DateTime, Datum, Decimal, Json, Rules, Time, Value};
use crate::error::{Code, Error, Result};

/// Error or warning 1292, for a value that is not wholly one of `ty`.
#[cold]
pub fn truncated(ty: &str, value: &Datum) -> Error {
    Error::new(Code::TRUNCATED_VALUE, format!("Truncated incorrect {ty} value: '{:.128}'", value.to_string()))
}

impl Datum<'_> {
    /// The value as an integer, a decimal, a double or NULL. A string counts as the double it begins with.
    #[inline]
    pub fn numeric(&self, rules: Rules) -> Result<Value> {
        if let Self::Int(number) = self { Ok(Datum::Int(*number)) } else { self.to_number(rules) }
    }

    fn to_number(&self, rules: Rules) -> Result<Value> {
        let scaled =
            |units, scale| if scale == 0 { Datum::Int(units) } else { Datum::Decimal(Decimal::new(units, scale)) };
        Ok(match *self {
            Self::Text(ref text, _) => {
                let (number, rest) = split_number(text);
                let number = number.parse().unwrap_or(0f64);
                if !rest.is_empty() || number.is_infinite() {
                    rules.complain(truncated("DOUBLE", self))?;
                }
                Datum::Double(number.clamp(f64::MIN, f64::MAX))
            }
            Self::Hex(ref bytes) if bytes.len() > 8 => {
                return Err(Error::unsupported("a hexadecimal number over 64 bits"));
            }
            Self::Hex(ref bytes) => Datum::Int(bytes.iter().fold(0, |number, &byte| number << 8 | i128::from(byte))),
            Self::Float(number) => Datum::Double(number.into()),
            Self::Member(.., number) => Datum::Double(number as f64),
            Self::Bit(bits, _) => Datum::Int(bits.into()),
            Self::Date(date) => Datum::Int(date.date_number()),
            Self::DateTime(moment, fraction) => scaled(
                moment.date_number() * 10i128.pow(6 + u32::from(fraction)) + moment.time.digits(fraction),
                fraction,
            ),
            Self::Time(time, fraction) => scaled(time.digits(fraction), fraction),
            Self::Json(_) => Datum::Double(self.unwrap_json("DOUBLE", rules)?.to_f64(Rules::LENIENT)?),
            Self::Null | Self::Int(_) | Self::Decimal(_) | Self::Double(_) => self.borrowed().into_owned(),
        })
    }

    /// The scalar in a JSON value that is wanted as a number of type `ty`. Any other value is left as it is.
    pub fn unwrap_json(&self, ty: &str, rules: Rules) -> Result<Datum<'_>> {
        let Self::Json(bytes) = self else { return Ok(self.borrowed()) };
        let scalar = Json::decode(bytes)?.into_datum();
        let is_number = match &scalar {
            Datum::Text(text, _) => matches!(split_number(text), (number, []) if !number.is_empty()),
            other => other.is_number(),
        };
        if !is_number {
            rules.complain(Error::new(Code::INVALID_JSON_CAST, format!("Invalid JSON value for CAST to {ty}")))?;
        }
        Ok(match scalar {
            Datum::Text(text, collation) => Datum::Text(split_number(&text).0.as_bytes().to_vec().into(), collation),
            scalar if is_number => scalar,
            _ => Datum::Int(0),
        })
    }

    /// `None` unless this is an integer or a decimal.
    #[inline]
    pub fn exact(&self) -> Option<Decimal> {
        match self {
            Self::Int(number) => Some((*number).into()),
            Self::Decimal(number) => Some(number.clone()),
            _ => None,
        }
    }

    /// NULL counts as zero, here and in the next two.
    pub fn to_f64(&self, rules: Rules) -> Result<f64> {
        Ok(match self.numeric(rules)? {
            Datum::Double(number) => number,
            Datum::Int(number) => number as f64,
            Datum::Decimal(number) => number.to_f64(),
            _ => 0.0,
        })
    }

    /// Numbers round, and strings end at their first other character. The result may lie beyond BIGINT.
    pub fn to_integer(&self, rules: Rules) -> Result<i128> {
        Ok(match *self {
            Self::Int(number) => number,
            Self::Text(ref text, _) => {
                let text = text.trim_ascii();
                let digits = text.strip_prefix(b"-").or(text.strip_prefix(b"+")).unwrap_or(text);
                let count = digits.iter().take_while(|byte| byte.is_ascii_digit()).count();
                let size =
                    digits[..count].iter().fold(0, |size, digit| (size * 10 + i128::from(digit - b'0')).min(1 << 65));
                let number = if text.starts_with(b"-") { -size } else { size };
                let nearest = number.clamp(i64::MIN.into(), u64::MAX.into());
                if count == 0 || count < digits.len() || nearest != number {
                    rules.complain(truncated("INTEGER", self))?;
                }
                nearest
            }
            Self::Member(.., number) => number.into(),
            Self::DateTime(moment, 1..) => Self::DateTime(moment.round(0).unwrap_or(moment), 0).to_integer(rules)?,
            Self::Time(time, 1..) => time.round(0).digits(0),
            Self::Json(_) => self.unwrap_json("INTEGER", rules)?.to_integer(Rules::LENIENT)?,
            _ => match self.numeric(rules)? {
                Datum::Double(number) => (number.round_ties_even() as i128).clamp(i64::MIN.into(), i64::MAX.into()),
                exact => exact.exact().map_or(0, |number| number.round()),
            },
        })
    }

    /// A number that is too great becomes the greatest DECIMAL.
    pub fn to_decimal(&self, rules: Rules) -> Result<Decimal> {
        let (number, negative, is_whole) = match self {
            Self::Text(text, _) => match split_number(text) {
                (number, _) if number.is_empty() => (Some(Decimal::default()), false, false),
                (number, rest) => (Decimal::parse(&number), number.starts_with('-'), rest.is_empty()),
            },
            Self::Json(_) => return self.unwrap_json("DECIMAL", rules)?.to_decimal(Rules::LENIENT),
            _ => match self.numeric(rules)? {
                Datum::Double(number) => (Decimal::from_f64(number), number < 0.0, true),
                exact => return Ok(exact.exact().unwrap_or_default()),
            },
        };
        if !is_whole || number.is_none() {
            rules.complain(truncated("DECIMAL", self))?;
        }
        Ok(number.unwrap_or_else(|| Decimal::limit(Decimal::MAX_PRECISION, 0, negative)))
    }

    /// A number in millionths, and its digits after the point.
    pub fn to_micros(&self, rules: Rules) -> Result<(i128, u8)> {
        let number = self.to_decimal(rules)?;
        let is_exact = !matches!(self, Self::Double(_) | Self::Float(_) | Self::Text(..));
        Ok((number.to_micros(), if is_exact { number.shown_scale().min(MAX_FRACTION) } else { MAX_FRACTION }))
    }

    /// Complains of nothing, and takes zeros in a date. A time is one of today.
    pub fn read_datetime(&self, rules: Rules) -> Result<Reading<DateTime>, Invalid> {
        match *self {
            Self::Date(date) => Ok(Reading::whole(date, None)),
            Self::DateTime(moment, fraction) => Ok(Reading::whole(moment, Some(fraction))),
            Self::Time(time, fraction) => {
                Ok(Reading::whole(rules.local_time().date().add_micros(time.0).unwrap_or_default(), Some(fraction)))
            }
            _ => {
                self.read_temporal(rules, DateTime::parse, DateTime::from_number, |scalar| scalar.read_datetime(rules))
            }
        }
    }

    /// Complains of nothing, and may yield more than TIME holds.
    pub fn read_time(&self, rules: Rules) -> Result<Reading<Time>, Invalid> {
        match *self {
            Self::Date(_) => Ok(Reading::whole(Time(0), Some(0))),
            Self::DateTime(DateTime { time, .. }, fraction) | Self::Time(time, fraction) => {
                Ok(Reading::whole(time, Some(fraction)))
            }
            _ => self.read_temporal(rules, Time::parse, Time::from_number, |scalar| scalar.read_time(rules)),
        }
    }

    fn read_temporal<R>(
        &self,
        rules: Rules,
        text: fn(&[u8], Rules) -> Result<R, Invalid>,
        number: fn(i128, u8) -> Result<R, Invalid>,
        scalar: impl FnOnce(Value) -> Result<R, Invalid>,
    ) -> Result<R, Invalid> {
        match self {
            Self::Json(bytes) => scalar(Json::decode(bytes).unwrap_or_default().into_datum()),
            _ if self.collation().is_some() => text(&self.bytes(), rules),
            _ => self
                .to_micros(Rules::LENIENT)
                .map_or(Err(Invalid::Malformed), |(micros, digits)| number(micros, digits)),
        }
    }

    /// The value as a function's argument. `None`, with a complaint, if it is no date or `sql_mode` forbids its zeros.
    pub fn to_datetime(&self, rules: Rules) -> Result<Option<Reading<DateTime>>> {
        match self.read_datetime(rules) {
            _ if self.is_null() => Ok(None),
            Ok(reading) if self.is_temporal() || !reading.value.is_zero() || rules.allows(reading.value) => {
                if reading.truncated {
                    rules.complain(truncated(if reading.fraction.is_some() { "datetime" } else { "date" }, self))?;
                }
                Ok(Some(reading))
            }
            _ => rules.complain(self.incorrect_datetime()).map(|()| None),
        }
    }

    pub fn is_allowed_date(&self, rules: Rules) -> bool {
        self.read_datetime(rules).is_ok_and(|reading| rules.allows(reading.value))
    }

    #[cold]
    pub fn incorrect_datetime(&self) -> Error {
        Error::new(Code::TRUNCATED_VALUE, format!("Incorrect datetime value: '{:.128}'", self.to_string()))
    }

    /// The value as a function's argument. `None`, with a complaint, if it is no time.
    pub fn to_time(&self, rules: Rules) -> Result<Option<Reading<Time>>> {
        if self.is_null() {
            return Ok(None);
        }
        let reading = self.read_time(rules).ok();
        if reading.is_none_or(|reading| reading.truncated || reading.value != reading.value.clamped()) {
            rules.complain(truncated("time", self))?;
        }
        let is_in_range = |reading: &Reading<Time>| !self.is_number() || reading.value == reading.value.clamped();
        Ok(reading.filter(is_in_range).map(|reading| Reading { value: reading.value.clamped(), ..reading }))
    }
}

/// The length of the unsigned number that `text` begins with, or zero.
#[inline]
pub fn number_length(text: &[u8]) -> usize {
    let digits_end = |from: usize| from + text[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let whole = digits_end(0);
    let end = if text.get(whole) == Some(&b'.') { digits_end(whole + 1) } else { whole };
    match text[end..] {
        _ if whole == 0 && end <= 1 => 0,
        [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => digits_end(end + 2),
        _ => end,
    }
}

/// The signed number that `text` begins with, and the rest, without surrounding spaces.
pub fn split_number(text: &[u8]) -> (Cow<'_, str>, &[u8]) {
    let text = text.trim_ascii();
    let sign = usize::from(matches!(text.first(), Some(b'+' | b'-')));
    let (number, rest) = match number_length(&text[sign..]) {
        0 => text.split_at(0),
        length => text.split_at(sign + length),
    };
    (String::from_utf8_lossy(number), rest)
}
