//! Collations: which strings are equal, and how they sort.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Collation {
    Binary,
    Latin1SwedishCi,
    Latin1Bin,
    Utf8mb4Bin,
    #[serde(rename = "utf8mb4_0900_ai_ci")]
    Utf8mb4AiCi,
}

impl Collation {
    /// MySQL's number for this collation.
    pub fn id(self) -> u16 {
        match self {
            Self::Binary => 63,
            Self::Latin1SwedishCi => 8,
            Self::Latin1Bin => 47,
            Self::Utf8mb4Bin => 46,
            Self::Utf8mb4AiCi => 255,
        }
    }

    pub fn max_char_bytes(self) -> u32 {
        match self {
            Self::Binary | Self::Latin1SwedishCi | Self::Latin1Bin => 1,
            Self::Utf8mb4Bin | Self::Utf8mb4AiCi => 4,
        }
    }

    /// Appends bytes that sort as `text` does and that are no prefix of another string's.
    pub fn append_key(self, text: &[u8], key: &mut Vec<u8>) {
        for &byte in text {
            key.push(byte);
            if byte == 0 {
                key.push(0xff);
            }
        }
        key.extend([0, 0]);
    }
}
