//! Character sets, and conversion between them.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::Collation;
use crate::error::{Code, Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Charset {
    Binary,
    Ascii,
    Latin1,
    Utf8mb3,
    Utf8mb4,
}

/// MySQL's latin1 is Windows-1252, which differs from Unicode at 0x80 to 0x9f.
const LATIN1_HIGH: [char; 32] = [
    '€', '\u{81}', '‚', 'ƒ', '„', '…', '†', '‡', 'ˆ', '‰', 'Š', '‹', 'Œ', '\u{8d}', 'Ž', '\u{8f}', '\u{90}', '‘', '’',
    '“', '”', '•', '–', '—', '˜', '™', 'š', '›', 'œ', '\u{9d}', 'ž', 'Ÿ',
];

impl Charset {
    pub const ALL: [Charset; 5] = [Self::Binary, Self::Ascii, Self::Latin1, Self::Utf8mb3, Self::Utf8mb4];

    pub fn name(self) -> &'static str {
        match self {
            Self::Binary => "binary",
            Self::Ascii => "ascii",
            Self::Latin1 => "latin1",
            Self::Utf8mb3 => "utf8mb3",
            Self::Utf8mb4 => "utf8mb4",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        let name = if name.eq_ignore_ascii_case("utf8") { "utf8mb3" } else { name };
        Self::ALL.into_iter().find(|charset| charset.name().eq_ignore_ascii_case(name))
    }

    /// The character set of any of MySQL's collations, as a client names it when it connects.
    pub fn from_collation_id(id: u16) -> Option<Self> {
        match id {
            63 => Some(Self::Binary),
            11 | 65 => Some(Self::Ascii),
            5 | 8 | 15 | 31 | 47..=49 | 94 => Some(Self::Latin1),
            33 | 76 | 83 | 192..=215 | 223 => Some(Self::Utf8mb3),
            45 | 46 | 224..=247 | 255..=323 => Some(Self::Utf8mb4),
            _ => None,
        }
    }

    /// The number of the default collation, which labels result columns.
    pub fn default_collation_id(self) -> u16 {
        self.literal_collation().id()
    }

    /// The default collation.
    pub fn literal_collation(self) -> Collation {
        match self {
            Self::Binary => Collation::Binary,
            Self::Ascii => Collation::AsciiGeneralCi,
            Self::Latin1 => Collation::Latin1SwedishCi,
            Self::Utf8mb3 => Collation::Utf8mb3GeneralCi,
            Self::Utf8mb4 => Collation::Utf8mb4AiCi,
        }
    }

    /// The collation that sorts by code point.
    pub fn binary_collation(self) -> Collation {
        match self {
            Self::Binary => Collation::Binary,
            Self::Ascii => Collation::AsciiBin,
            Self::Latin1 => Collation::Latin1Bin,
            Self::Utf8mb3 => Collation::Utf8mb3Bin,
            Self::Utf8mb4 => Collation::Utf8mb4Bin,
        }
    }

    pub fn max_char_bytes(self) -> u32 {
        match self {
            Self::Binary | Self::Ascii | Self::Latin1 => 1,
            Self::Utf8mb3 => 3,
            Self::Utf8mb4 => 4,
        }
    }

    pub fn is_utf8(self) -> bool {
        self.max_char_bytes() > 1
    }

    /// Splits `text` after `chars` characters, or at its end.
    #[inline]
    pub fn split_at(self, text: &[u8], chars: usize) -> (&[u8], &[u8]) {
        if text.len() <= chars || !self.is_utf8() {
            return text.split_at(chars.min(text.len()));
        }
        let mut starts = (0..text.len()).filter(|&at| at == 0 || text[at] & 0xc0 != 0x80);
        text.split_at(starts.nth(chars).unwrap_or(text.len()))
    }

    /// Splits `text` after as many whole characters as fit in `bytes`.
    pub(super) fn split_at_byte(self, text: &[u8], bytes: usize) -> (&[u8], &[u8]) {
        let is_boundary = |&at: &usize| !self.is_utf8() || text.get(at).is_none_or(|byte| byte & 0xc0 != 0x80);
        text.split_at((0..=bytes.min(text.len())).rfind(is_boundary).unwrap_or(0))
    }

    /// What a column keeps of text that [`Self::convert`] refuses: the part before any malformed byte.
    pub fn salvage(self, text: &[u8], to: Charset) -> Vec<u8> {
        if self == Self::Latin1 {
            return self.convert_lossy(text, to).into();
        }
        let valid = text.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        Self::Utf8mb4.convert_lossy(valid.as_bytes(), to).into()
    }

    pub fn char_count(self, text: &[u8]) -> usize {
        if self.is_utf8() { text.iter().filter(|&&byte| byte & 0xc0 != 0x80).count() } else { text.len() }
    }

    /// `text` in the character set `to`, or `None` if it is malformed or `to` lacks one of its characters.
    #[inline]
    pub fn convert(self, text: &[u8], to: Charset) -> Option<Cow<'_, [u8]>> {
        if to == Self::Binary || text.is_ascii() || (matches!(self, Self::Binary | Self::Latin1) && to == Self::Latin1)
        {
            return Some(text.into());
        }
        if self != Self::Latin1 && to == Self::Utf8mb4 {
            return str::from_utf8(text).is_ok().then_some(text.into());
        }
        let mut out = Vec::with_capacity(text.len());
        self.decode(text).ok()?.chars().all(|character| to.encode(character, &mut out)).then_some(out.into())
    }

    /// `text` in the character set `to`, with `?` for the characters that it lacks.
    #[inline]
    pub fn convert_lossy(self, text: &[u8], to: Charset) -> Cow<'_, [u8]> {
        if self == to || self == Self::Binary || to == Self::Binary || text.is_ascii() {
            return text.into();
        }
        let mut out = Vec::with_capacity(text.len());
        for character in self.decode_lossy(text).chars() {
            if !to.encode(character, &mut out) {
                out.push(b'?');
            }
        }
        out.into()
    }

    /// `text` as Unicode, or error 1300. Binary text is read as UTF-8.
    pub fn decode(self, text: &[u8]) -> Result<Cow<'_, str>> {
        if self == Self::Latin1 {
            return Ok(self.decode_lossy(text));
        }
        str::from_utf8(text).map(Cow::from).map_err(|error| {
            let shown = text[error.valid_up_to()..].iter().take(6).map(|byte| format!("{byte:02X}"));
            let message = format!("Invalid {} character string: '{}'", self.name(), shown.collect::<String>());
            Error::new(Code::INVALID_STRING, message)
        })
    }

    pub fn decode_lossy(self, text: &[u8]) -> Cow<'_, str> {
        if self != Self::Latin1 {
            return String::from_utf8_lossy(text);
        }
        let character = |&byte: &u8| *LATIN1_HIGH.get(usize::from(byte.wrapping_sub(0x80))).unwrap_or(&byte.into());
        text.iter().map(character).collect()
    }

    /// Appends a character, if this character set has it.
    fn encode(self, character: char, out: &mut Vec<u8>) -> bool {
        match (self, u8::try_from(character)) {
            (Self::Latin1, Ok(byte @ (..0x80 | 0xa0..))) => out.push(byte),
            (Self::Latin1, _) => match LATIN1_HIGH.iter().position(|&high| high == character) {
                Some(position) => out.push(0x80 + position as u8),
                None => return false,
            },
            _ if character.len_utf8() > self.max_char_bytes() as usize => return false,
            _ => out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
        }
        true
    }
}
