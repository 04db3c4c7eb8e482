//! Column types, and how each lies in a row image and in a key.

use serde::{Deserialize, Serialize};

use super::Collation;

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
                let first = key.len();
                key.extend(field.iter().rev());
                if !unsigned {
                    key[first] ^= 0x80;
                }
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
        let bits = field.iter().rev().fold(0u64, |bits, &byte| bits << 8 | u64::from(byte));
        let unused = 64 - 8 * field.len() as u32;
        Some(if unsigned { i128::from(bits) } else { i128::from((bits << unused) as i64 >> unused) })
    }

    /// The field as an error message shows it.
    pub fn describe(self, field: &[u8]) -> String {
        match self.integer(field) {
            Some(number) => number.to_string(),
            None => String::from_utf8_lossy(field).into_owned(),
        }
    }
}
