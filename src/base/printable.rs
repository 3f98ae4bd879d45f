//! Makes users' text safe to print.

use std::borrow::Cow;

/// A terminal acts on control characters, and the marks that reorder text can make one line pass for another.
pub fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells unsafe characters as JSON and TOML do, except those in `kept`.
pub fn escape_but<'t>(text: &'t str, kept: &[char]) -> Cow<'t, str> {
    let escaped = |c: char| is_unsafe(c) && !kept.contains(&c);
    let spell = |c: char| match c {
        _ if !escaped(c) => c.to_string(),
        '\n' | '\r' | '\t' => c.escape_default().to_string(),
        _ => format!("\\u{:04x}", u32::from(c)),
    };
    if text.contains(escaped) { text.chars().map(spell).collect() } else { text.into() }
}

pub fn escape(text: &str) -> Cow<'_, str> {
    escape_but(text, &[])
}
