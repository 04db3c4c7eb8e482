//! LIKE, which compares character by character and never pads.

use super::Collation;
use super::weights::is_printable;

impl Collation {
    /// Whether `text` matches a pattern. `None` if finding out would take far more steps than the two have characters.
    pub fn like(self, text: &[u8], pattern: &[u8], escape: &[u8]) -> Option<bool> {
        if let &[escape] = escape
            && is_printable(pattern)
            && is_printable(text)
        {
            let split = |text| <[u8]>::split_first(text).map(|(&first, rest)| (first, rest));
            let signs = [b'%', b'_', escape];
            return match self.sorts_by_bytes() {
                true => matches(text, pattern, signs, split, |one, other| one == other),
                false => matches(text, pattern, signs, split, |one, other| one.eq_ignore_ascii_case(&other)),
            };
        }
        let split = |text| Some(self.charset().split_at(text, 1)).filter(|(first, _)| !first.is_empty());
        matches(text, pattern, [b"%", b"_", escape], split, |one, other| self.compare(one, other).is_eq())
    }
}

/// `split` takes the first character off a string.
#[inline]
fn matches<'a, C: Copy + PartialEq>(
    mut text: &'a [u8],
    mut pattern: &'a [u8],
    [any_run, any_one, escape]: [C; 3],
    split: impl Fn(&'a [u8]) -> Option<(C, &'a [u8])>,
    alike: impl Fn(C, C) -> bool,
) -> Option<bool> {
    // Where to resume, one character further on, if what follows the latest `%` does not match.
    let mut retry: Option<(&[u8], &[u8])> = None;
    for _ in 0..(1 << 20) + 64 * (text.len() + pattern.len()) {
        let (mut next, mut escaped) = (split(pattern), false);
        if let Some(literal) = next.filter(|&(first, _)| first == escape).and_then(|(_, rest)| split(rest)) {
            (next, escaped) = (Some(literal), true);
        }
        match next {
            None if text.is_empty() => return Some(true),
            None => {}
            Some((wanted, [])) if !escaped && wanted == any_run => return Some(true),
            Some((wanted, rest)) if !escaped && wanted == any_run => {
                (pattern, retry) = (rest, Some((text, rest)));
                continue;
            }
            Some((wanted, pattern_rest)) => {
                let fits = |found| (!escaped && wanted == any_one) || alike(wanted, found);
                if let Some((tried, _)) = retry.as_mut().filter(|(_, after)| after.len() == pattern.len()) {
                    while let Some((_, rest)) = split(text).filter(|&(found, _)| !fits(found)) {
                        text = rest;
                    }
                    *tried = text;
                }
                let Some((found, text_rest)) = split(text) else { return Some(false) };
                if fits(found) {
                    (text, pattern) = (text_rest, pattern_rest);
                    continue;
                }
            }
        }
        let Some((tried, after_percent)) = retry else { return Some(false) };
        (text, pattern) = (split(tried).map_or(tried, |(_, rest)| rest), after_percent);
        retry = Some((text, pattern));
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn printable_characters_match_as_their_keys_do() {
        for collation in Collation::all() {
            let key = |byte| {
                let mut key = Vec::new();
                collation.append_key(&[byte], &mut key);
                key
            };
            for (one, other) in (b' '..=b'~').flat_map(|one| (b' '..=b'~').map(move |other| (one, other))) {
                assert_eq!(collation.like(&[one], &[b'\\', other], b"\\"), Some(key(one) == key(other)));
            }
        }
    }

    #[test]
    fn short_patterns_match_as_defined() {
        fn defined(text: &[u8], pattern: &[u8]) -> bool {
            match pattern {
                [] => text.is_empty(),
                [b'%', rest @ ..] => (0..=text.len()).any(|skipped| defined(&text[skipped..], rest)),
                [b'_', rest @ ..] => !text.is_empty() && defined(&text[1..], rest),
                [b'\\', wanted, rest @ ..] | [wanted, rest @ ..] => {
                    text.first() == Some(wanted) && defined(&text[1..], rest)
                }
            }
        }
        let strings = |of: &'static [u8]| {
            let string = move |length, number: usize| {
                Vec::from_iter((0..length).map(|place| of[number / of.len().pow(place) % of.len()]))
            };
            (0..=4).flat_map(move |length| (0..of.len().pow(length)).map(move |number| string(length, number)))
        };
        for pattern in strings(b"a\t%_\\") {
            for text in strings(b"a\t%") {
                assert_eq!(Collation::Utf8mb4Bin.like(&text, &pattern, b"\\"), Some(defined(&text, &pattern)));
            }
        }
    }
}
