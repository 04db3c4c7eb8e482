//! Text from users or from other servers, made fit for a terminal, a line of the log or a label.

use std::borrow::Cow;

/// Whether it could move the cursor, end the line, or reorder or hide its neighbours.
fn is_active(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// With active characters spelled out, as `\n` or `\u{1b}`.
pub fn text(text: &str) -> Cow<'_, str> {
    replace(text, is_active, |c| c.escape_default().to_string())
}

/// The same JSON, with escapes for the active characters that an encoder leaves in strings.
pub fn json(json: &str) -> Cow<'_, str> {
    replace(json, |c| c > '~' && is_active(c), |c| format!("\\u{:04x}", u32::from(c)))
}

fn replace(text: &str, is_replaced: fn(char) -> bool, spell: fn(char) -> String) -> Cow<'_, str> {
    match text.contains(is_replaced) {
        true => text.chars().map(|c| if is_replaced(c) { spell(c) } else { c.into() }).collect(),
        false => text.into(),
    }
}

#[cfg(test)]
mod tests {
    const NAME: &str = "é\n\u{1b}[2J\u{9b}\u{202e}名";

    #[test]
    fn only_active_characters_are_spelled_out() {
        assert_eq!(super::text(NAME), r"é\n\u{1b}[2J\u{9b}\u{202e}名");
    }

    #[test]
    fn json_keeps_its_meaning() {
        let encoded = serde_json::to_string(NAME).unwrap();
        assert_eq!(super::json(&encoded), r#""é\n\u001b[2J\u009b\u202e名""#);
    }
}
