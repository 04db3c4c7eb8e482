//! Column types, and how each lies in a row image and in a key.

use serde::{Deserialize, Serialize};

use super::{Collation, Datum};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ColumnType {
    /// TINYINT to BIGINT: 1, 2, 3, 4 or 8 bytes, little-endian.
    Int { bytes: u8, unsigned: bool },
    /// CHAR, or BINARY with the binary collation. Stored without its padding.
    Char { chars: u32, collation: Collation },
    /// VARCHAR, or VARBINARY with the binary collation.
    Varchar { chars: u32, collation: Collation },
    /// TEXT, or BLOB with the binary collation, from TINY (1) to LONG (4).
    Text { length_bytes: u8, collation: Collation },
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
    pub fn storage(self) -> Storage {
        match self {
            Self::Int { bytes, .. } => Storage::Fixed { bytes },
            Self::Char { chars, collation } | Self::Varchar { chars, collation } => {
                let max_bytes = chars * collation.max_char_bytes();
                Storage::Prefixed { length_bytes: if max_bytes > 255 { 2 } else { 1 }, max_bytes }
            }
            Self::Text { length_bytes, .. } => {
                Storage::Prefixed { length_bytes, max_bytes: u32::MAX >> (32 - 8 * u32::from(length_bytes)) }
            }
        }
    }

    pub fn collation(self) -> Option<Collation> {
        match self {
            Self::Int { .. } => None,
            Self::Char { collation, .. } | Self::Varchar { collation, .. } | Self::Text { collation, .. } => {
                Some(collation)
            }
        }
    }

    /// Appends bytes that sort as the field does and that are no prefix of another field's.
    #[inline]
    pub fn append_key(self, field: &[u8], key: &mut Vec<u8>) {
        match self {
            Self::Int { unsigned, .. } => {
                let bits = left_aligned(field) ^ u64::from(!unsigned) << 63;
                // A copy of constant size is one store.
                key.extend_from_slice(&bits.to_be_bytes());
                key.truncate(key.len() - (8 - field.len()));
            }
            Self::Char { collation, .. } | Self::Varchar { collation, .. } | Self::Text { collation, .. } => {
                collation.append_key(field, key)
            }
        }
    }

    /// The field as a number, if this is an integer type.
    #[inline]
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

    /// What a field stands for.
    #[inline]
    pub fn value(self, field: Option<&[u8]>) -> Datum<'_> {
        let Some(field) = field else { return Datum::Null };
        match self {
            Self::Int { .. } => self.integer(field).map_or(Datum::Null, Datum::Int),
            Self::Char { chars, collation: Collation::Binary } if field.len() < chars as usize => {
                let mut padded = field.to_vec();
                padded.resize(chars as usize, 0);
                Datum::Text(padded.into(), Collation::Binary)
            }
            Self::Char { collation, .. } | Self::Varchar { collation, .. } | Self::Text { collation, .. } => {
                Datum::Text(field.into(), collation)
            }
        }
    }

    /// The field as an error message shows it.
    pub fn describe(self, field: &[u8]) -> String {
        self.value(Some(field)).to_string()
    }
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
