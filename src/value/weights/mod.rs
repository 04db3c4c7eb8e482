//! Collation weights, recorded from MySQL by `tools/collation_weights.py` and frozen: keys depend on them.
//!
//! ```text
//! latin1_swedish_ci: 256 x u8
//! the others:        128 x u16 for ASCII, 0 where the character is ignored | runs
//! run:               u24 first code point | u8 length | that many bytes of u16 weights
//! ```
//!
//! Numbers are big-endian. A run lasts until the next begins, and its last weight rises by one a code point.

use std::sync::OnceLock;

pub static LATIN1_SWEDISH: &[u8; 256] = include_bytes!("latin1_swedish_ci.bin");
pub static AI_CI: Weights = Weights::new(include_bytes!("0900_ai_ci.bin"), char::MAX);
pub static UNICODE_520_CI: Weights = Weights::new(include_bytes!("unicode_520_ci.bin"), char::MAX);
pub static GENERAL_CI: Weights = Weights::new(include_bytes!("general_ci.bin"), '\u{ffff}');
pub static UNICODE_CI: Weights = Weights::new(include_bytes!("unicode_ci.bin"), '\u{ffff}');

/// No collation ignores one of these characters, and only case can make two of them alike.
#[inline]
pub fn is_printable(text: &[u8]) -> bool {
    let all = |bytes: &[u8]| bytes.iter().fold(true, |all, byte| all & matches!(byte, b' '..=b'~'));
    match text.last_chunk::<16>() {
        Some(last) => all(last) && text.as_chunks::<16>().0.iter().all(|chunk| all(chunk)),
        None => all(text),
    }
}

/// Of one Unicode collation.
pub struct Weights {
    ascii: &'static [[u8; 2]],
    packed_runs: &'static [u8],
    runs: OnceLock<Vec<(u32, &'static [u8])>>,
    /// All later characters have one weight.
    last: char,
}

impl Weights {
    const fn new(file: &'static [u8], last: char) -> Self {
        let (ascii, packed_runs) = file.split_at(256);
        Self { ascii: ascii.as_chunks().0, packed_runs, runs: OnceLock::new(), last }
    }

    #[inline]
    pub fn of_ascii(&self, byte: u8) -> [u8; 2] {
        self.ascii[usize::from(byte)]
    }

    /// Appends the weights of `text`, two bytes each. Only in `GENERAL_CI` does any begin with a zero byte.
    pub fn append(&self, text: &[u8], out: &mut Vec<u8>) {
        out.reserve(2 * text.len() + 1);
        if let (true, Some(ascii)) = (is_printable(text), self.ascii.first_chunk::<128>()) {
            let start = out.len();
            out.resize(start + 2 * text.len(), 0);
            for (weight, byte) in out[start..].as_chunks_mut().0.iter_mut().zip(text) {
                *weight = ascii[usize::from(byte & 0x7f)];
            }
            return;
        }
        for chunk in text.utf8_chunks() {
            for character in chunk.valid().chars() {
                match character.is_ascii().then(|| self.of_ascii(character as u8)) {
                    // general_ci ignores nothing, and gives NUL the weight zero.
                    Some([0, 0]) if self.of_ascii(1) == [0, 0] => {}
                    Some(weight) => out.extend_from_slice(&weight),
                    None if character > self.last => out.extend_from_slice(&[0xff, 0xfd]),
                    None => self.append_from_runs(character.into(), out),
                }
            }
            for &byte in chunk.invalid() {
                out.extend_from_slice(&[0xff, 0xff, 1, byte]);
            }
        }
    }

    fn append_from_runs(&self, code_point: u32, out: &mut Vec<u8>) {
        let runs = self.runs.get_or_init(|| {
            let (mut runs, mut rest) = (Vec::new(), self.packed_runs);
            while let Some((&[high, middle, low, length], after)) = rest.split_first_chunk() {
                let weights;
                (weights, rest) = after.split_at(length.into());
                runs.push((u32::from_be_bytes([0, high, middle, low]), weights));
            }
            runs
        });
        let (first, weights) = runs[runs.partition_point(|&(first, _)| first <= code_point) - 1];
        if let Some((leading, &last)) = weights.split_last_chunk() {
            out.extend_from_slice(leading);
            out.extend_from_slice(&(u16::from_be_bytes(last) + (code_point - first) as u16).to_be_bytes());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_character_has_weights_that_keys_can_end_after() {
        let mut weights = Vec::new();
        AI_CI.append(('\0'..=char::MAX).collect::<String>().as_bytes(), &mut weights);
        assert!(weights.chunks(2).all(|weight| weight[0] != 0));
    }
}
