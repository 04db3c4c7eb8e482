//! Collation weights, recorded from MySQL by `tools/collation_weights.py` and frozen: keys depend on them.
//!
//! ```text
//! latin1_swedish_ci: 256 x u8
//! utf8mb4_0900_ai_ci, ASCII: 128 x u16, 0 where the character is ignored
//! utf8mb4_0900_ai_ci, runs: (u24 first code point | u8 length | that many bytes of u16 weights)*
//! ```
//!
//! Numbers are big-endian. A run lasts until the next begins, and its last weight rises by one a code point.

use std::sync::LazyLock;

static FILE: &[u8] = include_bytes!("weights.bin");
pub static LATIN1_SWEDISH: &[u8; 256] = FILE.first_chunk().unwrap();
static ASCII: &[u8; 256] = FILE.split_at(256).1.first_chunk().unwrap();

static RUNS: LazyLock<Vec<(u32, &[u8])>> = LazyLock::new(|| {
    let (mut runs, mut rest) = (Vec::new(), &FILE[512..]);
    while let Some((&[high, middle, low, length], after)) = rest.split_first_chunk() {
        let weights;
        (weights, rest) = after.split_at(length.into());
        runs.push((u32::from_be_bytes([0, high, middle, low]), weights));
    }
    runs
});

/// Appends the utf8mb4_0900_ai_ci weights of `text`. No weight begins with a zero byte.
pub fn append_unicode(text: &[u8], out: &mut Vec<u8>) {
    out.reserve(2 * text.len() + 1);
    for chunk in text.utf8_chunks() {
        for character in chunk.valid().chars() {
            if !character.is_ascii() {
                append_from_runs(character.into(), out);
            } else if let weight @ [1..=0xff, _] = ASCII.as_chunks().0[character as usize] {
                out.extend_from_slice(&weight);
            }
        }
        for &byte in chunk.invalid() {
            out.extend_from_slice(&[0xff, 0xff, 1, byte]);
        }
    }
}

fn append_from_runs(code_point: u32, out: &mut Vec<u8>) {
    let (first, weights) = RUNS[RUNS.partition_point(|&(first, _)| first <= code_point) - 1];
    if let Some((leading, &last)) = weights.split_last_chunk() {
        out.extend_from_slice(leading);
        out.extend_from_slice(&(u16::from_be_bytes(last) + (code_point - first) as u16).to_be_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_character_has_weights_that_keys_can_end_after() {
        let mut weights = Vec::new();
        append_unicode(('\0'..=char::MAX).collect::<String>().as_bytes(), &mut weights);
        assert!(weights.chunks(2).all(|weight| weight[0] != 0));
    }
}
