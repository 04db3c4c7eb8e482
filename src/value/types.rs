//! Column types, and how each lies in a row image and in a key.

use serde::{Deserialize, Serialize};

use super::compare::ordered_bits;
use super::temporal::{MAX_FRACTION, fraction_bytes, read_timestamp};
use super::{Collation, DateTime, Datum, Decimal, Members, Rules, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ColumnType {
    /// TINYINT to BIGINT: 1, 2, 3, 4 or 8 bytes, little-endian.
    Int {
        bytes: u8,
        unsigned: bool,
    },
    /// CHAR, or BINARY with the binary collation. Stored without its padding.
    Char {
        chars: u32,
        collation: Collation,
    },
    /// VARCHAR, or VARBINARY with the binary collation.
    Varchar {
        chars: u32,
        collation: Collation,
    },
    /// TEXT, or BLOB with the binary collation, from TINY (1) to LONG (4).
    Text {
        length_bytes: u8,
        collation: Collation,
    },
    /// The member's number, little-endian.
    Enum {
        members: Members,
        collation: Collation,
    },
    /// A bit for each member, little-endian.
    Set {
        members: Members,
        collation: Collation,
    },
    /// Big-endian.
    Bit {
        bits: u8,
    },
    Decimal {
        precision: u8,
        scale: u8,
        unsigned: bool,
    },
    /// FLOAT (4 bytes) or DOUBLE (8), perhaps rounded to a precision and a scale.
    Float {
        bytes: u8,
        digits: Option<(u8, u8)>,
        unsigned: bool,
    },
    Date,
    /// `fraction` is the number of digits after the seconds' point.
    Time {
        fraction: u8,
    },
    DateTime {
        fraction: u8,
    },
    /// Stored in UTC, and read in the session's zone.
    Timestamp {
        fraction: u8,
    },
    /// Years since 1900, or 0 for the year 0.
    Year,
    Json,
}

/// How a field lies in a row image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Fixed {
        bytes: u8,
    },
    /// A little-endian length, then that many bytes.
    Prefixed {
        length_bytes: u8,
        max_bytes: u32,
    },
}

impl ColumnType {
    pub const DOUBLE: Self = Self::Float { bytes: 8, digits: None, unsigned: false };

    pub fn storage(self) -> Storage {
        let bytes = match self {
            Self::Char { chars, collation } | Self::Varchar { chars, collation } => {
                let max_bytes = chars.saturating_mul(collation.max_char_bytes());
                return Storage::Prefixed { length_bytes: if max_bytes > 255 { 2 } else { 1 }, max_bytes };
            }
            Self::Text { length_bytes, .. } => {
                return Storage::Prefixed { length_bytes, max_bytes: u32::MAX >> (32 - 8 * u32::from(length_bytes)) };
            }
            Self::Json => return Storage::Prefixed { length_bytes: 4, max_bytes: u32::MAX },
            Self::Int { bytes, .. } | Self::Float { bytes, .. } => bytes,
            Self::Enum { members, .. } => 1 + u8::from(members.names().len() > 255),
            Self::Set { members, .. } if members.names().len() > 32 => 8,
            Self::Set { members, .. } => members.names().len().div_ceil(8) as u8,
            Self::Bit { bits } => bits.div_ceil(8),
            Self::Decimal { precision, scale, .. } => Decimal::field_bytes(precision, scale),
            Self::Date => 3,
            Self::Time { fraction } => 3 + fraction_bytes(fraction),
            Self::DateTime { fraction } => 5 + fraction_bytes(fraction),
            Self::Timestamp { fraction } => 4 + fraction_bytes(fraction),
            Self::Year => 1,
        };
        Storage::Fixed { bytes }
    }

    /// The size of the longest field.
    pub fn max_bytes(self) -> u32 {
        match self.storage() {
            Storage::Fixed { bytes } => bytes.into(),
            Storage::Prefixed { max_bytes, .. } => max_bytes,
        }
    }

    /// Whether a type that was read from a file is one that DDL could have made.
    pub fn is_well_formed(self) -> bool {
        match self {
            Self::Int { bytes, .. } => matches!(bytes, 1..=4 | 8),
            Self::Char { chars, .. } | Self::Varchar { chars, .. } => chars <= u16::MAX.into(),
            Self::Text { length_bytes, .. } => matches!(length_bytes, 1..=4),
            Self::Enum { members, .. } => matches!(members.names().len(), 1..=0xffff),
            Self::Set { members, .. } => matches!(members.names().len(), 1..=64),
            Self::Bit { bits } => matches!(bits, 1..=64),
            Self::Decimal { precision, scale, .. } => {
                (1..=Decimal::MAX_PRECISION).contains(&precision) && scale <= precision.min(Decimal::MAX_SCALE)
            }
            Self::Float { bytes, digits, .. } => {
                matches!(bytes, 4 | 8)
                    && digits.is_none_or(|(precision, scale)| scale <= precision.min(Decimal::MAX_SCALE))
            }
            _ => self.fraction().is_none_or(|fraction| fraction <= MAX_FRACTION),
        }
    }

    #[inline]
    pub fn collation(self) -> Option<Collation> {
        match self {
            Self::Char { collation, .. }
            | Self::Varchar { collation, .. }
            | Self::Text { collation, .. }
            | Self::Enum { collation, .. }
            | Self::Set { collation, .. } => Some(collation),
            _ => None,
        }
    }

    /// TEXT, BLOB and JSON, which take no literal default and cannot be a whole key part.
    pub fn is_blob(self) -> bool {
        matches!(self, Self::Text { .. } | Self::Json)
    }

    pub fn is_temporal(self) -> bool {
        self == Self::Date || self.fraction().is_some()
    }

    /// The digits after the seconds' point, if this type has seconds.
    pub fn fraction(self) -> Option<u8> {
        match self {
            Self::Time { fraction } | Self::DateTime { fraction } | Self::Timestamp { fraction } => Some(fraction),
            _ => None,
        }
    }

    /// `None` for a type that is no number.
    pub fn is_unsigned(self) -> Option<bool> {
        match self {
            Self::Int { unsigned, .. } | Self::Decimal { unsigned, .. } | Self::Float { unsigned, .. } => {
                Some(unsigned)
            }
            Self::Year => Some(true),
            _ => None,
        }
    }

    /// Appends bytes that sort as the field does and that are no prefix of another field's. A type of fixed size has
    /// keys of that size.
    #[inline]
    pub fn append_key(self, field: &[u8], key: &mut Vec<u8>) {
        let Self::Int { unsigned, .. } = self else { return self.append_other_key(field, key) };
        let bits = left_aligned(field) ^ u64::from(!unsigned) << 63;
        // A copy of constant size is one store.
        key.extend_from_slice(&bits.to_be_bytes());
        key.truncate(key.len() - (8 - field.len()));
    }

    fn append_other_key(self, field: &[u8], key: &mut Vec<u8>) {
        match self {
            Self::Char { collation, .. } | Self::Varchar { collation, .. } | Self::Text { collation, .. } => {
                collation.append_key(field, key)
            }
            Self::Json => Collation::Binary.append_key(field, key),
            Self::Enum { .. } | Self::Set { .. } | Self::Date => key.extend(field.iter().rev()),
            // Left-aligned, a float's bits are those of a double that sorts alike.
            Self::Float { .. } => {
                key.extend_from_slice(&ordered_bits(f64::from_bits(left_aligned(field))).to_be_bytes()[..field.len()])
            }
            _ => key.extend_from_slice(field),
        }
    }

    /// The field as a number, if this is an integer type.
    #[inline(always)]
    pub fn integer(self, field: &[u8]) -> Option<i128> {
        let Self::Int { unsigned, .. } = self else { return None };
        let bits = left_aligned(field);
        let unused = 64 - 8 * field.len() as u32;
        Some(if unsigned { i128::from(bits >> unused) } else { i128::from(bits as i64 >> unused) })
    }

    /// The least and the greatest value, if this is an integer type.
    #[inline]
    pub fn integer_range(self) -> Option<(i128, i128)> {
        let Self::Int { bytes, unsigned } = self else { return None };
        let count = 1i128 << (8 * bytes);
        Some(if unsigned { (0, count - 1) } else { (-(count >> 1), (count >> 1) - 1) })
    }

    /// What a field stands for, with a TIMESTAMP in UTC.
    #[inline]
    pub fn value(self, field: Option<&[u8]>) -> Datum<'_> {
        self.read(field, Rules::LENIENT)
    }

    /// What a field stands for.
    #[inline]
    pub fn read<'a>(self, field: Option<&'a [u8]>, rules: Rules) -> Datum<'a> {
        let Some(field) = field else { return Datum::Null };
        match self {
            Self::Int { .. } => self.integer(field).map_or(Datum::Null, Datum::Int),
            Self::Char { collation: Collation::Binary, .. } => self.read_other(field, rules),
            Self::Char { collation, .. } | Self::Varchar { collation, .. } | Self::Text { collation, .. } => {
                Datum::Text(field.into(), collation)
            }
            _ => self.read_other(field, rules),
        }
    }

    fn read_other<'a>(self, field: &'a [u8], rules: Rules) -> Datum<'a> {
        let bits = || field.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        match self {
            Self::Char { chars, .. } if field.len() < chars as usize => {
                let mut padded = field.to_vec();
                padded.resize(chars as usize, 0);
                Datum::Text(padded.into(), Collation::Binary)
            }
            Self::Enum { members, collation } => Datum::Member(members.name(bits()).into(), collation, bits()),
            Self::Set { members, collation } => Datum::Member(members.join(bits()).into(), collation, bits()),
            Self::Bit { .. } => Datum::Bit(bits().swap_bytes() >> (64 - 8 * field.len()), field.len() as u8),
            Self::Decimal { precision, scale, .. } => Datum::Decimal(Decimal::from_field(field, precision, scale)),
            Self::Float { bytes, digits, .. } => {
                let number = if bytes == 4 { f32::from_bits(bits() as u32).into() } else { f64::from_bits(bits()) };
                match (bytes, digits) {
                    _ if !number.is_finite() => Datum::Double(0.0),
                    (4, None) => Datum::Float(number as f32),
                    (4, Some((_, scale))) => Datum::Double(round_double(number, scale)),
                    _ => Datum::Double(number),
                }
            }
            Self::Date => Datum::Date(DateTime::from_date_bits(bits())),
            Self::Time { fraction } => Datum::Time(Time::from_field(field, fraction), fraction),
            Self::DateTime { fraction } => Datum::DateTime(DateTime::from_field(field, fraction), fraction),
            Self::Timestamp { fraction } => match read_timestamp(field, fraction) {
                0 => Datum::DateTime(DateTime::ZERO, fraction),
                micros => Datum::DateTime(rules.zone().local(micros), fraction),
            },
            Self::Year => Datum::Int(if bits() == 0 { 0 } else { 1900 + i128::from(bits()) }),
            Self::Json => Datum::Json(field.into()),
            Self::Int { .. } | Self::Char { .. } | Self::Varchar { .. } | Self::Text { .. } => {
                Datum::Text(field.into(), Collation::Binary)
            }
        }
    }

    /// The field as an error message or a definition shows it.
    pub fn describe(self, field: &[u8]) -> String {
        match (self, self.value(Some(field))) {
            (Self::Float { digits: Some((_, scale)), .. }, Datum::Double(number)) => Datum::fixed_point(number, scale),
            (Self::Year, Datum::Int(year)) => format!("{year:04}"),
            (_, value) => value.to_string(),
        }
    }
}

/// Rounds as FLOAT(M, scale) does.
pub(super) fn round_double(number: f64, scale: u8) -> f64 {
    format!("{number:.0$}", scale.into()).parse().unwrap_or(number)
}

/// A little-endian integer field in the top bytes of a word.
#[inline(always)]
fn left_aligned(field: &[u8]) -> u64 {
    if let Ok(bytes) = field.try_into() {
        u64::from(u32::from_le_bytes(bytes)) << 32
    } else if let Ok(bytes) = field.try_into() {
        u64::from_le_bytes(bytes)
    } else {
        field.iter().fold(0, |bits, &byte| bits >> 8 | u64::from(byte) << 56)
    }
}
