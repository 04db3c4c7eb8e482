//! Collations: which strings are equal, and how they sort.

use std::cell::RefCell;
use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::{Charset, weights};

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

    pub fn all() -> [Collation; 5] {
        [Self::Binary, Self::Latin1SwedishCi, Self::Latin1Bin, Self::Utf8mb4Bin, Self::Utf8mb4AiCi]
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Binary => "binary",
            Self::Latin1SwedishCi => "latin1_swedish_ci",
            Self::Latin1Bin => "latin1_bin",
            Self::Utf8mb4Bin => "utf8mb4_bin",
            Self::Utf8mb4AiCi => "utf8mb4_0900_ai_ci",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::all().into_iter().find(|collation| collation.name().eq_ignore_ascii_case(name))
    }

    pub fn from_id(id: u16) -> Option<Self> {
        Self::all().into_iter().find(|collation| collation.id() == id)
    }

    #[inline]
    pub fn charset(self) -> Charset {
        match self {
            Self::Binary => Charset::Binary,
            Self::Latin1SwedishCi | Self::Latin1Bin => Charset::Latin1,
            Self::Utf8mb4Bin | Self::Utf8mb4AiCi => Charset::Utf8mb4,
        }
    }

    pub fn max_char_bytes(self) -> u32 {
        self.charset().max_char_bytes()
    }

    /// The collation that MySQL uses where two strings of equal standing meet.
    pub fn merge(self, other: Self) -> Self {
        std::cmp::max_by_key(self, other, |collation| match collation {
            Self::Latin1SwedishCi => 0,
            Self::Latin1Bin => 1,
            Self::Utf8mb4AiCi => 2,
            Self::Utf8mb4Bin => 3,
            Self::Binary => 4,
        })
    }

    /// Appends bytes that sort as `text` does and that are no prefix of another string's.
    pub fn append_key(self, text: &[u8], key: &mut Vec<u8>) {
        match self {
            Self::Binary => {
                for piece in text.split_inclusive(|&byte| byte == 0) {
                    key.extend_from_slice(piece);
                    if piece.ends_with(&[0]) {
                        key.push(0xff);
                    }
                }
                key.extend([0, 0]);
            }
            Self::Latin1SwedishCi => append_padded(text, |byte| weights::LATIN1_SWEDISH[usize::from(byte)], key),
            // UTF-8 sorts by code point as it is.
            Self::Latin1Bin | Self::Utf8mb4Bin => append_padded(text, |byte| byte, key),
            Self::Utf8mb4AiCi => {
                weights::append_unicode(text, key);
                key.push(0);
            }
        }
    }

    pub fn compare(self, left: &[u8], right: &[u8]) -> Ordering {
        /// Buffers that grew past this are given back.
        const KEPT_BYTES: usize = 1 << 16;
        thread_local!(static KEYS: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
        if self == Self::Binary || left == right {
            return left.cmp(right);
        }
        KEYS.with_borrow_mut(|keys| {
            self.append_key(left, keys);
            let middle = keys.len();
            self.append_key(right, keys);
            let ordering = keys[..middle].cmp(&keys[middle..]);
            keys.clear();
            keys.shrink_to(KEPT_BYTES);
            ordering
        })
    }

    /// Whether `text` matches a LIKE pattern, which compares character by character and never pads.
    /// `None` if finding out would take far more steps than the two have characters.
    pub fn like(self, mut text: &[u8], mut pattern: &[u8], escape: &[u8]) -> Option<bool> {
        let charset = self.charset();
        let steps = (1 << 20) + 64 * (text.len() + pattern.len());
        // Where to resume, one character further on, if what follows the latest `%` does not match.
        let mut retry: Option<(&[u8], &[u8])> = None;
        for _ in 0..steps {
            let (mut wanted, mut pattern_rest) = charset.split_at(pattern, 1);
            let escaped = wanted == escape && !pattern_rest.is_empty();
            if escaped {
                (wanted, pattern_rest) = charset.split_at(pattern_rest, 1);
            }
            let (found, text_rest) = charset.split_at(text, 1);
            if !escaped && wanted == b"%" {
                if pattern_rest.is_empty() {
                    return Some(true);
                }
                pattern = pattern_rest;
                retry = Some((text, pattern));
            } else if found.is_empty() {
                return Some(wanted.is_empty());
            } else if !wanted.is_empty() && ((!escaped && wanted == b"_") || self.compare(wanted, found).is_eq()) {
                (text, pattern) = (text_rest, pattern_rest);
            } else {
                let Some((tried, after_percent)) = retry else { return Some(false) };
                (text, pattern) = (charset.split_at(tried, 1).1, after_percent);
                retry = Some((text, pattern));
            }
        }
        None
    }
}

/// PAD SPACE compares strings as if endless spaces followed them. So each space is followed by how the
/// rest of the string compares with endless spaces (0 below, 2 above), and the end is a space and 1.
#[inline]
fn append_padded(mut text: &[u8], weight: impl Fn(u8) -> u8, key: &mut Vec<u8>) {
    loop {
        let (word, rest) = text.split_at(memchr::memchr(b' ', text).unwrap_or(text.len()));
        key.extend(word.iter().map(|&byte| weight(byte)));
        let Some(spaces) = rest.iter().position(|&byte| byte != b' ') else {
            return key.extend_from_slice(&[b' ', 1]);
        };
        text = &rest[spaces..];
        let space = [b' ', if weight(text[0]) < b' ' { 0 } else { 2 }];
        key.extend(std::iter::repeat_n(space, spaces).flatten());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every string of up to four of these bytes, some of which are not UTF-8.
    fn strings() -> impl Iterator<Item = Vec<u8>> {
        const BYTES: [u8; 5] = [0, b' ', b'a', 0xc3, 0xa4];
        let string = |length, number: usize| (0..length).map(|place| BYTES[number / 5usize.pow(place) % 5]).collect();
        (0..=4).flat_map(move |length| (0..5usize.pow(length)).map(move |number| string(length, number)))
    }

    fn key(collation: Collation, text: &[u8]) -> Vec<u8> {
        let mut key = Vec::new();
        collation.append_key(text, &mut key);
        key
    }

    #[test]
    fn no_key_is_a_prefix_of_another() {
        for collation in Collation::all() {
            let mut keys: Vec<_> = strings().map(|text| key(collation, &text)).collect();
            keys.sort();
            keys.dedup();
            assert!(keys.windows(2).all(|pair| !pair[1].starts_with(&pair[0])), "{collation:?}");
        }
    }

    #[test]
    fn padded_keys_sort_as_padded_strings() {
        let padded = |text: &[u8]| [text, b"    "].concat()[..4].to_vec();
        let mut pairs: Vec<_> = strings().map(|text| (padded(&text), key(Collation::Latin1Bin, &text))).collect();
        pairs.sort();
        assert!(pairs.windows(2).all(|pair| pair[0].0.cmp(&pair[1].0) == pair[0].1.cmp(&pair[1].1)));
    }

    #[test]
    fn binary_keys_sort_as_bytes() {
        let mut sorted: Vec<_> = strings().collect();
        sorted.sort();
        assert!(sorted.is_sorted_by_key(|text| key(Collation::Binary, text)));
    }
}
