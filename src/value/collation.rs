//! Collations: which strings are equal, and how they sort.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::thread::LocalKey;

use serde::{Deserialize, Serialize};

use super::Charset;
use super::weights::{self, Weights};

/// How a collation orders strings. All but `Bytes` and `Unpadded` ignore trailing spaces.
#[derive(Clone, Copy)]
enum Order {
    Bytes,
    /// UTF-8 sorts by code point as it is.
    PaddedBytes,
    AsciiCaseless,
    Latin1Swedish,
    Padded(&'static Weights),
    Unpadded(&'static Weights),
}

macro_rules! collations {
    ($($variant:ident = $id:literal $name:literal $charset:ident $order:expr,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum Collation {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl Collation {
            pub fn all() -> [Collation; [$($id),*].len()] {
                [$(Self::$variant),*]
            }

            /// MySQL's number for this collation.
            pub fn id(self) -> u16 {
                match self { $(Self::$variant => $id,)* }
            }

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            #[inline]
            pub fn charset(self) -> Charset {
                match self { $(Self::$variant => Charset::$charset,)* }
            }

            #[inline]
            fn order(self) -> Order {
                match self { $(Self::$variant => $order,)* }
            }
        }
    };
}

// Where two strings of equal standing meet, the later one's collation is used.
collations! {
    AsciiGeneralCi = 11 "ascii_general_ci" Ascii Order::AsciiCaseless,
    AsciiBin = 65 "ascii_bin" Ascii Order::PaddedBytes,
    Latin1SwedishCi = 8 "latin1_swedish_ci" Latin1 Order::Latin1Swedish,
    Latin1Bin = 47 "latin1_bin" Latin1 Order::PaddedBytes,
    Utf8mb3GeneralCi = 33 "utf8mb3_general_ci" Utf8mb3 Order::Padded(&weights::GENERAL_CI),
    Utf8mb3UnicodeCi = 192 "utf8mb3_unicode_ci" Utf8mb3 Order::Padded(&weights::UNICODE_CI),
    Utf8mb3Bin = 83 "utf8mb3_bin" Utf8mb3 Order::PaddedBytes,
    Utf8mb4GeneralCi = 45 "utf8mb4_general_ci" Utf8mb4 Order::Padded(&weights::GENERAL_CI),
    Utf8mb4UnicodeCi = 224 "utf8mb4_unicode_ci" Utf8mb4 Order::Padded(&weights::UNICODE_CI),
    Utf8mb4Unicode520Ci = 246 "utf8mb4_unicode_520_ci" Utf8mb4 Order::Padded(&weights::UNICODE_520_CI),
    Utf8mb4AiCi = 255 "utf8mb4_0900_ai_ci" Utf8mb4 Order::Unpadded(&weights::AI_CI),
    Utf8mb4NoPadBin = 309 "utf8mb4_0900_bin" Utf8mb4 Order::Bytes,
    Utf8mb4Bin = 46 "utf8mb4_bin" Utf8mb4 Order::PaddedBytes,
    Binary = 63 "binary" Binary Order::Bytes,
}

impl Collation {
    /// `utf8_` is short for `utf8mb3_`.
    pub fn from_name(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase().replace("utf8_", "utf8mb3_");
        Self::all().into_iter().find(|collation| collation.name() == name)
    }

    pub fn from_id(id: u16) -> Option<Self> {
        Self::all().into_iter().find(|collation| collation.id() == id)
    }

    pub fn max_char_bytes(self) -> u32 {
        self.charset().max_char_bytes()
    }

    pub fn sorts_by_bytes(self) -> bool {
        matches!(self.order(), Order::Bytes | Order::PaddedBytes)
    }

    /// Whether trailing spaces are ignored: PAD SPACE.
    pub fn pads(self) -> bool {
        !matches!(self.order(), Order::Bytes | Order::Unpadded(_))
    }

    /// The collation that MySQL uses where two strings of equal standing meet.
    pub fn merge(self, other: Self) -> Self {
        std::cmp::max_by_key(self, other, |&collation| collation as u8)
    }

    /// Appends bytes that sort as `text` does and that are no prefix of another string's.
    pub fn append_key(self, text: &[u8], key: &mut Vec<u8>) {
        match self.order() {
            Order::Bytes => {
                for piece in text.split_inclusive(|&byte| byte == 0) {
                    key.extend_from_slice(piece);
                    if piece.ends_with(&[0]) {
                        key.push(0xff);
                    }
                }
                key.extend([0, 0]);
            }
            Order::PaddedBytes => append_padded(text, b' ', |byte| [byte], key),
            Order::AsciiCaseless => append_padded(text, b' ', |byte| [byte.to_ascii_uppercase()], key),
            Order::Latin1Swedish => append_padded(text, b' ', |byte| [weights::LATIN1_SWEDISH[usize::from(byte)]], key),
            Order::Padded(weights) => with_buffer(&WEIGHTS, |buffer| {
                weights.append(text, buffer);
                append_padded(buffer.as_chunks().0, weights.of_ascii(b' '), |weight| weight, key);
            }),
            Order::Unpadded(weights) => {
                weights.append(text, key);
                key.push(0);
            }
        }
    }

    #[inline]
    pub fn compare(self, mut left: &[u8], mut right: &[u8]) -> Ordering {
        // Most comparisons end at an ASCII character, with no need for keys.
        if let Order::Padded(weights) | Order::Unpadded(weights) = self.order() {
            while let (&[one @ b' '..=b'~', ..], &[other @ b' '..=b'~', ..]) = (left, right) {
                if one != other && weights.of_ascii(one) != weights.of_ascii(other) {
                    return u16::from_be_bytes(weights.of_ascii(one)).cmp(&u16::from_be_bytes(weights.of_ascii(other)));
                }
                (left, right) = (&left[1..], &right[1..]);
            }
        }
        if left.is_empty() && right.is_empty() { Ordering::Equal } else { self.compare_keys(left, right) }
    }

    fn compare_keys(self, left: &[u8], right: &[u8]) -> Ordering {
        if matches!(self.order(), Order::Bytes) || left == right {
            return left.cmp(right);
        }
        with_buffer(&KEYS, |keys| {
            self.append_key(left, keys);
            let middle = keys.len();
            self.append_key(right, keys);
            keys[..middle].cmp(&keys[middle..])
        })
    }
}

/// PAD SPACE compares strings as if endless spaces followed them. So each space is followed by how the
/// rest of the string compares with endless spaces (0 below, 2 above), and the end is a space and 1.
#[inline]
fn append_padded<T: Copy + PartialEq, const N: usize>(
    mut text: &[T],
    space: T,
    weight: impl Fn(T) -> [u8; N],
    key: &mut Vec<u8>,
) {
    loop {
        let (word, rest) = text.split_at(text.iter().position(|&unit| unit == space).unwrap_or(text.len()));
        key.extend(word.iter().flat_map(|&unit| weight(unit)));
        let Some(spaces) = rest.iter().position(|&unit| unit != space) else {
            return key.extend(weight(space).into_iter().chain([1]));
        };
        text = &rest[spaces..];
        let side = if weight(text[0]) < weight(space) { 0 } else { 2 };
        (0..spaces).for_each(|_| key.extend(weight(space).into_iter().chain([side])));
    }
}

thread_local! {
    static KEYS: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    static WEIGHTS: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// Lends an empty buffer.
fn with_buffer<R>(buffer: &'static LocalKey<RefCell<Vec<u8>>>, work: impl FnOnce(&mut Vec<u8>) -> R) -> R {
    /// A buffer that grew past this is given back.
    const KEPT_BYTES: usize = 1 << 16;
    buffer.with_borrow_mut(|buffer| {
        let result = work(buffer);
        buffer.clear();
        buffer.shrink_to(KEPT_BYTES);
        result
    })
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
