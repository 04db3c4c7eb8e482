//! Fitting a value to a column. Each step writes the nearest field there is, and says if that is not the value.

use bytes::BufMut;

use super::convert::split_number;
use super::temporal::{Invalid, SECOND, append_timestamp, full_year};
use super::types::round_double;
use super::{Charset, Collation, ColumnType, DateTime, Datum, Decimal, Json, Members, Rules, Storage};
use crate::error::{Code, Error, Result};

/// The microseconds since 1970 that a TIMESTAMP holds.
pub(super) const TIMESTAMPS: std::ops::Range<i64> = SECOND..(1 << 31) * SECOND;

#[derive(Clone, Copy)]
enum Misfit {
    Null,
    OutOfRange,
    Truncated,
    /// No value of the named kind.
    Incorrect(&'static str),
    NotText,
    TooLong,
    Temporal(Invalid),
    /// A local time that the clocks skipped.
    Skipped,
    /// Digits after the point or trailing spaces were dropped. Only a note, like the next.
    Rounded,
    /// The time of a DATE, or the date of a TIME.
    PartDropped,
}

type Fitted = Result<(), Misfit>;

fn check(holds: bool, otherwise: Misfit) -> Fitted {
    if holds { Ok(()) } else { Err(otherwise) }
}

impl ColumnType {
    /// As [`Self::store`] in strict mode and UTC.
    #[inline]
    pub fn fit(self, value: &Datum, column: &str, row: u64, field: &mut Vec<u8>) -> Result<()> {
        self.store(value, column, row, Rules::STRICT, field)
    }

    /// Appends `value` to `field` as a field of this type. NULL is error 1048, so the caller deals with it first where
    /// it is allowed. `column` and `row`, counted from 1, are for messages.
    #[inline]
    pub fn store(self, value: &Datum, column: &str, row: u64, rules: Rules, field: &mut Vec<u8>) -> Result<()> {
        let fitted = match (self, value) {
            (Self::Int { bytes, .. }, &Datum::Int(number)) => self.fit_integer(number, bytes, field),
            (Self::Char { collation, .. } | Self::Varchar { collation, .. }, Datum::Text(text, from)) => {
                self.fit_text(text, from.charset(), collation.charset(), field)
            }
            _ => self.fit_other(value, column, row, rules, field)?,
        };
        fitted.or_else(|misfit| misfit.report(self, value, column, row, rules))
    }

    /// Appends the value that stands in where a NOT NULL column gets none.
    pub fn append_zero(self, field: &mut Vec<u8>) {
        match (self, self.storage()) {
            (Self::Decimal { precision, scale, .. }, _) => Decimal::new(0, scale).append_field(precision, scale, field),
            (Self::DateTime { .. } | Self::Time { .. }, Storage::Fixed { bytes }) => {
                field.push(0x80);
                field.put_bytes(0, usize::from(bytes) - 1);
            }
            (_, Storage::Fixed { bytes }) => field.put_bytes(0, bytes.into()),
            (_, Storage::Prefixed { .. }) => {}
        }
    }

    fn fit_other(self, value: &Datum, column: &str, row: u64, rules: Rules, field: &mut Vec<u8>) -> Result<Fitted> {
        let start = field.len();
        let fitted = match self {
            _ if value.is_null() => Err(Misfit::Null),
            Self::Char { collation, .. } | Self::Varchar { collation, .. } | Self::Text { collation, .. } => self
                .fit_text(&self.shortened(value).bytes(), value.text_collation().charset(), collation.charset(), field),
            Self::Int { bytes, .. } => {
                let (number, read) = read_integer(&value.unwrap_json("INTEGER", rules)?);
                self.fit_integer(number, bytes, field).and(read)
            }
            Self::Decimal { precision, scale, unsigned } => {
                fit_decimal(&self.read_number(value, (column, row), rules)?, precision, scale, unsigned, field)
            }
            Self::Float { bytes, digits, unsigned } => {
                fit_float(&self.read_number(value, (column, row), rules)?, bytes, digits, unsigned, field)
            }
            Self::Bit { bits } => fit_bits(value, bits, field),
            Self::Year => fit_year(value, field),
            Self::Enum { members, collation } | Self::Set { members, collation } => {
                let (number, read) = self.member_number(value, members, collation);
                field.put_uint_le(number, self.max_bytes() as usize);
                read
            }
            Self::Time { fraction } => value.read_time(rules).map_err(Misfit::Temporal).and_then(|reading| {
                let time = reading.value.round(fraction);
                time.clamped().append_field(fraction, field);
                check(time == time.clamped(), Misfit::Temporal(Invalid::OutOfRange))?;
                check(!reading.truncated, Misfit::Temporal(Invalid::Malformed))?;
                let had_date = !value.is_temporal()
                    && value.bytes().len() >= 12
                    && value.read_datetime(rules).is_ok_and(|it| it.value.time == reading.value && !it.truncated);
                check(!had_date, Misfit::PartDropped)
            }),
            Self::Date | Self::DateTime { .. } | Self::Timestamp { .. } => self.fit_datetime(value, rules, field),
            Self::Json => return store_json(value, column, field).map(Ok),
        };
        if field.len() == start {
            self.append_zero(field);
        }
        Ok(fitted)
    }

    /// Reports what a string has beside its number, and leaves that out.
    fn read_number<'a>(self, value: &'a Datum, (column, row): (&str, u64), rules: Rules) -> Result<Datum<'a>> {
        let Datum::Text(text, _) = value else { return value.unwrap_json(&self.data_type().to_uppercase(), rules) };
        let misfit = match split_number(text) {
            (number, []) if !number.is_empty() => return Ok(value.borrowed()),
            (number, _) if matches!(self, Self::Decimal { .. }) && (rules.strict || number.is_empty()) => {
                Misfit::Incorrect("decimal")
            }
            _ => Misfit::Truncated,
        };
        misfit.report(self, value, column, row, rules)?;
        Ok(Datum::text(Some(split_number(text).0).filter(|number| !number.is_empty()).unwrap_or("0".into())))
    }

    #[inline]
    fn fit_integer(self, number: i128, bytes: u8, field: &mut Vec<u8>) -> Fitted {
        let nearest = self.integer_range().map_or(number, |(least, greatest)| number.clamp(least, greatest));
        field.extend_from_slice(&nearest.to_le_bytes()[..bytes.into()]);
        check(nearest == number, Misfit::OutOfRange)
    }

    /// A double gives up digits to fit a short string.
    fn shortened<'a>(self, value: &'a Datum) -> Datum<'a> {
        let (Datum::Double(number), Self::Char { chars, .. } | Self::Varchar { chars, .. }) = (value, self) else {
            return value.borrowed();
        };
        let forms = (0..17usize).rev().flat_map(|digits| {
            let rounded: f64 = format!("{number:.digits$e}").parse().unwrap_or(*number);
            [Datum::Double(rounded).to_string(), format!("{rounded:e}")]
        });
        let mut forms = std::iter::once(value.to_string()).chain(forms);
        forms.find(|text| text.len() <= chars as usize).map_or(value.borrowed(), Datum::text)
    }

    #[inline]
    fn fit_text(self, bytes: &[u8], from: Charset, charset: Charset, field: &mut Vec<u8>) -> Fitted {
        let (text, converted) = match from.convert(bytes, charset) {
            Some(text) => (text, Ok(())),
            None => (from.salvage(bytes, charset).into(), Err(Misfit::NotText)),
        };
        let (kept, excess) = match self {
            Self::Char { chars, .. } | Self::Varchar { chars, .. } => charset.split_at(&text, chars as usize),
            _ => charset.split_at_byte(&text, self.max_bytes() as usize),
        };
        field.extend_from_slice(self.without_padding(kept));
        converted?;
        check(excess.iter().all(|&byte| byte == b' ' && charset != Charset::Binary), Misfit::TooLong)?;
        check(excess.is_empty() || matches!(self, Self::Char { .. }), Misfit::Rounded)
    }

    /// `text` without the trailing bytes that CHAR, BINARY and ENUM do not store.
    #[inline]
    pub fn without_padding(self, text: &[u8]) -> &[u8] {
        let padding = match self {
            Self::Char { collation: Collation::Binary, .. } => 0,
            Self::Enum { collation: Collation::Binary, .. } => return text,
            Self::Char { .. } | Self::Enum { .. } => b' ',
            _ => return text,
        };
        &text[..text.iter().rposition(|&byte| byte != padding).map_or(0, |last| last + 1)]
    }

    /// A string that names no member may still be a number that does.
    fn member_number(self, value: &Datum, members: Members, collation: Collation) -> (u64, Fitted) {
        let (count, is_set) = (members.names().len(), matches!(self, Self::Set { .. }));
        let valid = if is_set { 0..=u64::MAX >> (64 - count) } else { 1..=count as u64 };
        let text = value.bytes_in(collation).unwrap_or(b"\xff".into());
        if value.is_number() {
            let number = value.to_f64(Rules::LENIENT).unwrap_or_default() as i64;
            let number = if let Datum::Int(exact) = value { *exact as u64 } else { number as u64 };
            let nearest = if is_set { number & valid.end() } else { 0 };
            return if valid.contains(&number) { (number, Ok(())) } else { (nearest, Err(Misfit::Truncated)) };
        }
        let (number, all_known) = if is_set {
            let names = text.split(|&byte| byte == b',').filter(|_| !text.is_empty());
            let bits = names.map(|name| members.position(name.trim_ascii_end(), collation).map(|at| 1 << at));
            bits.fold((0, true), |(set, all_known), bit| (set | bit.unwrap_or(0), all_known && bit.is_some()))
        } else {
            members.position(self.without_padding(&text), collation).map_or((0, false), |at| (at as u64 + 1, true))
        };
        match String::from_utf8_lossy(&text).trim().parse() {
            Ok(written) if !all_known && (written == 0 || valid.contains(&written)) => (written, Ok(())),
            _ => (number, check(all_known, Misfit::Truncated)),
        }
    }

    fn fit_datetime(self, value: &Datum, rules: Rules, field: &mut Vec<u8>) -> Fitted {
        const OUT_OF_RANGE: Misfit = Misfit::Temporal(Invalid::OutOfRange);
        let reading = value.read_datetime(rules).map_err(Misfit::Temporal)?;
        let moment =
            reading.value.round(self.fraction().unwrap_or(0)).filter(|it| it.is_valid()).ok_or(OUT_OF_RANGE)?;
        check(
            rules.allows(moment),
            if value.is_number() && !moment.is_zero() { Misfit::Temporal(Invalid::Malformed) } else { OUT_OF_RANGE },
        )?;
        let mut fitted = Ok(());
        match self {
            Self::DateTime { fraction } => moment.append_field(fraction, field),
            Self::Timestamp { .. } if moment == DateTime::ZERO => {}
            Self::Timestamp { fraction } => {
                let found = rules.zone().moment(moment);
                let (Ok(micros) | Err(micros)) = found;
                check(!moment.has_zero_part() && TIMESTAMPS.contains(&micros), OUT_OF_RANGE)?;
                append_timestamp(micros, fraction, field);
                fitted = check(found.is_ok(), Misfit::Skipped);
            }
            _ => {
                moment.append_date_field(field);
                fitted = check(moment == moment.date(), Misfit::PartDropped);
            }
        }
        check(!reading.truncated, Misfit::Temporal(Invalid::Malformed)).and(fitted)
    }
}

/// Unlike a function's argument, a string rounds.
fn read_integer(value: &Datum) -> (i128, Fitted) {
    match value {
        Datum::Text(text, _) => {
            let (number, rest) = split_number(text);
            let Ok(approximate) = number.parse::<f64>() else { return (0, Err(Misfit::Incorrect("integer"))) };
            let exact = number.parse().ok().or_else(|| Decimal::parse(&number).map(|number| number.round()));
            (exact.unwrap_or(approximate as i128), check(rest.is_empty(), Misfit::Truncated))
        }
        Datum::Double(number) => (number.round_ties_even() as i128, Ok(())),
        Datum::Float(number) => (number.round_ties_even() as i128, Ok(())),
        _ => (value.to_integer(Rules::LENIENT).unwrap_or(i128::MAX), Ok(())),
    }
}

fn fit_decimal(value: &Datum, precision: u8, scale: u8, unsigned: bool, field: &mut Vec<u8>) -> Fitted {
    let given = value.to_decimal(Rules::LENIENT).map_err(|_| Misfit::OutOfRange)?;
    check(!(unsigned && given.is_negative()), Misfit::OutOfRange)?;
    let number = given.rescale(scale);
    if !number.fits(precision - scale) {
        Decimal::limit(precision, scale, number.is_negative()).append_field(precision, scale, field);
        return Err(Misfit::OutOfRange);
    }
    number.append_field(precision, scale, field);
    check(value.to_decimal(Rules::STRICT).is_ok(), Misfit::OutOfRange)?;
    check(number.compare(&given).is_eq(), Misfit::Rounded)
}

fn fit_float(value: &Datum, bytes: u8, digits: Option<(u8, u8)>, unsigned: bool, field: &mut Vec<u8>) -> Fitted {
    let mut number = match value {
        Datum::Text(text, _) => split_number(text).0.parse().unwrap_or(0.0),
        _ => value.to_f64(Rules::LENIENT).unwrap_or(f64::INFINITY),
    };
    let mut greatest = if bytes == 4 { f32::MAX.into() } else { f64::MAX };
    if let Some((precision, scale)) = digits {
        number = round_double(number, scale);
        greatest = greatest.min(10f64.powi((precision - scale).into()) - 10f64.powi(-i32::from(scale)));
    }
    let nearest = number.clamp(if unsigned { 0.0 } else { -greatest }, greatest);
    if bytes == 4 {
        field.put_f32_le(nearest as f32)
    } else {
        field.put_f64_le(nearest)
    }
    check(nearest == number, Misfit::OutOfRange)
}

fn fit_bits(value: &Datum, bits: u8, field: &mut Vec<u8>) -> Fitted {
    let number = match read_integer(value).0 {
        _ if !value.is_number() => {
            value.bytes().iter().fold(0, |number, &byte| (number << 8 | i128::from(byte)).min(1 << 64))
        }
        ..0 if matches!(value, Datum::Decimal(_)) => return Err(Misfit::OutOfRange),
        negative @ ..0 => (negative as u64).into(),
        number => number,
    };
    let nearest = number.min((1 << bits) - 1);
    field.put_uint(nearest as u64, bits.div_ceil(8).into());
    check(nearest == number, Misfit::TooLong)
}

fn fit_year(value: &Datum, field: &mut Vec<u8>) -> Fitted {
    let (number, read) = match value {
        Datum::Date(date) | Datum::DateTime(date, _) => (date.year.into(), Ok(())),
        _ => read_integer(value),
    };
    let year = match number {
        // The string '0' is short for 2000, but '0000' and the number are not.
        0 if matches!(read, Err(Misfit::Incorrect(_))) || value.collation().is_none() || value.bytes().len() == 4 => {
            1900
        }
        0..100 => full_year(number as i64),
        1901..=2155 => number as i64,
        _ => return Err(Misfit::OutOfRange),
    };
    field.push((year - 1900) as u8);
    read
}

fn store_json(value: &Datum, column: &str, field: &mut Vec<u8>) -> Result<()> {
    let invalid = |reason| format!("Invalid JSON text: {reason} in value for column '{column}'.");
    match (value, value.collation()) {
        (Datum::Json(bytes), _) => field.extend_from_slice(bytes),
        (_, Some(Collation::Binary)) => return Err(super::json::binary_charset()),
        (_, Some(collation)) => {
            let json = Json::parse(&collation.charset().decode(&value.bytes())?);
            json.map_err(|malformed| malformed.into_error(Code::INVALID_JSON_TEXT, invalid))?.encode(field)?;
        }
        (_, None) => {
            let reason = "\"not a JSON text, may need CAST\" at position 0".into();
            return Err(Error::new(Code::INVALID_JSON_TEXT, invalid(reason)));
        }
    }
    Ok(())
}

impl Misfit {
    #[cold]
    fn report(self, ty: ColumnType, value: &Datum, column: &str, row: u64, rules: Rules) -> Result<()> {
        let incorrect = |kind: &str| format!("Incorrect {kind} value: '{:.128}'", value.to_string());
        let kind = if let ColumnType::Timestamp { .. } = ty { "datetime" } else { ty.data_type() };
        let (code, what) = match self {
            Self::Null => {
                return rules.complain(Error::new(Code::NULL_IN_NOT_NULL, format!("Column '{column}' cannot be null")));
            }
            Self::Temporal(_) | Self::PartDropped | Self::Skipped if rules.strict => {
                (Code::TRUNCATED_VALUE, incorrect(kind))
            }
            Self::TooLong if rules.strict || matches!(ty, ColumnType::Bit { .. }) => {
                (Code::DATA_TOO_LONG, "Data too long".into())
            }
            Self::OutOfRange | Self::Temporal(Invalid::OutOfRange) => (Code::OUT_OF_RANGE, "Out of range value".into()),
            Self::Truncated
            | Self::TooLong
            | Self::Rounded
            | Self::PartDropped
            | Self::Temporal(Invalid::Malformed) => (Code::DATA_TRUNCATED, "Data truncated".into()),
            Self::Skipped => (Code::INVALID_TIMESTAMP, "Invalid TIMESTAMP value".into()),
            Self::Incorrect(kind) => (Code::INCORRECT_VALUE, incorrect(kind)),
            Self::NotText => {
                let suspect: Vec<u8> = value.bytes().iter().copied().skip_while(u8::is_ascii).take(6).collect();
                (Code::INCORRECT_VALUE, format!("Incorrect string value: '{}'", suspect.escape_ascii()))
            }
        };
        let error = Error::new(code, format!("{what} for column '{column}' at row {row}"));
        if let Self::Rounded | Self::PartDropped = self {
            rules.note(error);
            return Ok(());
        }
        rules.complain(error)
    }
}
