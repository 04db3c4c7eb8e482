//! Fitting a value to a column, with the errors of MySQL's strict mode.

use super::datum::split_number;
use super::{Charset, Collation, ColumnType, Datum, Decimal, Storage};
use crate::error::{Code, Error, Result};

impl ColumnType {
    /// Appends `value` to `field` as a field of this type. NULL is error 1048, so the caller deals with
    /// it first where it is allowed. `column` and `row`, counted from 1, are for error messages.
    #[inline]
    pub fn fit(self, value: &Datum, column: &str, row: u64, field: &mut Vec<u8>) -> Result<()> {
        let fitted = match self {
            _ if value.is_null() => Err(Misfit::Null),
            Self::Int { bytes, .. } => self.fit_integer(value).map(|number| {
                field.extend_from_slice(&number.to_le_bytes()[..bytes.into()]);
            }),
            Self::Char { collation, .. } | Self::Varchar { collation, .. } | Self::Text { collation, .. } => {
                self.fit_text(value, collation.charset(), field)
            }
        };
        fitted.map_err(|misfit| misfit.into_error(value, column, row))
    }

    #[inline]
    fn fit_integer(self, value: &Datum) -> Result<i128, Misfit> {
        let (number, truncated) = match value {
            Datum::Int(number) => (*number, false),
            Datum::Decimal(number) => (number.round(), false),
            Datum::Double(number) => (number.round_ties_even() as i128, false),
            Datum::Text(text, _) => {
                let (number, rest) = split_number(text);
                let approximate: f64 = number.parse().map_err(|_| Misfit::NotInteger)?;
                (Decimal::parse(&number).map_or(approximate.round() as i128, Decimal::round), !rest.is_empty())
            }
            _ => return self.fit_integer(&value.numeric(true).map_err(|_| Misfit::OutOfRange)?),
        };
        match self.integer_range() {
            Some((least, greatest)) if number < least || number > greatest => Err(Misfit::OutOfRange),
            _ if truncated => Err(Misfit::Truncated),
            _ => Ok(number),
        }
    }

    #[inline]
    fn fit_text(self, value: &Datum, charset: Charset, field: &mut Vec<u8>) -> Result<(), Misfit> {
        let bytes = value.bytes();
        let from = value.collation().map_or(Charset::Ascii, Collation::charset);
        let text = from.convert(&bytes, charset).ok_or(Misfit::NotText)?;
        let (kept, excess) = match (self, self.storage()) {
            (Self::Char { chars, .. } | Self::Varchar { chars, .. }, _) => charset.split_at(&text, chars as usize),
            (_, Storage::Prefixed { max_bytes, .. }) => text.split_at(text.len().min(max_bytes as usize)),
            (_, Storage::Fixed { bytes }) => text.split_at(text.len().min(bytes.into())),
        };
        if excess.iter().any(|&byte| byte != b' ' || charset == Charset::Binary) {
            return Err(Misfit::TooLong);
        }
        field.extend_from_slice(self.without_padding(kept));
        Ok(())
    }

    /// `text` without the trailing bytes that CHAR and BINARY do not store.
    #[inline]
    pub fn without_padding(self, text: &[u8]) -> &[u8] {
        let Self::Char { collation, .. } = self else { return text };
        let padding = if collation == Collation::Binary { 0 } else { b' ' };
        &text[..text.iter().rposition(|&byte| byte != padding).map_or(0, |last| last + 1)]
    }
}

enum Misfit {
    Null,
    OutOfRange,
    Truncated,
    NotInteger,
    NotText,
    TooLong,
}

impl Misfit {
    #[cold]
    fn into_error(self, value: &Datum, column: &str, row: u64) -> Error {
        let (code, what) = match self {
            Self::Null => return Error::new(Code::NULL_IN_NOT_NULL, format!("Column '{column}' cannot be null")),
            Self::OutOfRange => (Code::OUT_OF_RANGE, "Out of range value".into()),
            Self::Truncated => (Code::DATA_TRUNCATED, "Data truncated".into()),
            Self::TooLong => (Code::DATA_TOO_LONG, "Data too long".into()),
            Self::NotInteger => {
                (Code::INCORRECT_VALUE, format!("Incorrect integer value: '{:.128}'", value.to_string()))
            }
            Self::NotText => {
                let suspect: Vec<u8> = value.bytes().iter().copied().skip_while(u8::is_ascii).take(6).collect();
                (Code::INCORRECT_VALUE, format!("Incorrect string value: '{}'", suspect.escape_ascii()))
            }
        };
        Error::new(code, format!("{what} for column '{column}' at row {row}"))
    }
}
