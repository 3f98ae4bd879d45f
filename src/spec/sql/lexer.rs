//! Cuts an expression into tokens, and finds each one's place in the spec file.

use std::ops::Range;

use unicode_normalization::UnicodeNormalization;

use crate::base::diagnostic::{Diagnostic, Span};

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    Word(String),
    /// `"any name"`.
    Quoted(String),
    Number(String),
    Text(String),
    Symbol(&'static str),
    End,
}

const SYMBOLS: [&str; 21] =
    ["<>", "!=", "<=", ">=", "==", "||", "::", "(", ")", "[", "]", ",", ".", "+", "-", "*", "/", "%", "=", "<", ">"];

pub fn starts_word(c: char) -> bool {
    c.is_alphabetic() || c == '_'
}

pub fn continues_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || unicode_normalization::char::is_combining_mark(c)
}

/// The tokens of `text`, which is the value of the TOML string at `written`. The last is [`Token::End`].
pub fn tokenize(text: &str, written: &Span) -> Result<Vec<(Token, Span)>, Diagnostic> {
    let offsets = offsets(text, written);
    let place = |range: Range<usize>| written.at(offsets[range.start]..offsets[range.end]);
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let start = text.len() - rest.len();
        let run = |holds: fn(char) -> bool| rest.find(|c| !holds(c)).unwrap_or(rest.len());
        let (token, len) = if rest.starts_with("--") {
            rest = rest[run(|c| c != '\n')..].trim_start();
            continue;
        } else if starts_word(first) {
            (Token::Word(rest[..run(continues_word)].into()), run(continues_word))
        } else if rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit()) {
            (Token::Number(rest[..number_len(rest)].into()), number_len(rest))
        } else if first == '\'' || first == '"' {
            let unclosed = || {
                Diagnostic::new("a quote is never closed")
                    .at(&place(start..text.len()), format!("expected a closing {first}"))
            };
            let (content, len) = quoted(rest, first).ok_or_else(unclosed)?;
            (if first == '"' { Token::Quoted(content) } else { Token::Text(content) }, len)
        } else if let Some(symbol) = SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
            (Token::Symbol(symbol), symbol.len())
        } else {
            return Err(stray(first, &place(start..start + first.len_utf8())));
        };
        tokens.push((token, place(start..start + len)));
        rest = rest[len..].trim_start();
    }
    tokens.push((Token::End, place(text.len()..text.len())));
    Ok(tokens)
}

fn stray(found: char, span: &Span) -> Diagnostic {
    let error =
        Diagnostic::new(format!("unexpected character `{found}`")).at(span, "expected a name, a value or an operator");
    match found {
        '‘' | '’' | '“' | '”' | '`' => error.help("use straight quotes: 'text' and \"a name\""),
        '&' | '|' | '!' => error.help("write AND, OR and NOT"),
        '^' => error.help("write pow(x, y)"),
        _ => error,
    }
}

fn number_len(text: &str) -> usize {
    let bytes = text.as_bytes();
    let digits = |from: usize| from + bytes[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let mut end = digits(0);
    if bytes.get(end) == Some(&b'.') {
        end = digits(end + 1);
    }
    match bytes[end..] {
        [b'e' | b'E', b'0'..=b'9', ..] => digits(end + 1),
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => digits(end + 2),
        _ => end,
    }
}

/// The content of the quoted text at the front, in which a doubled quote is one, and its length as written.
fn quoted(text: &str, quote: char) -> Option<(String, usize)> {
    let mut content = String::new();
    let mut rest = &text[1..];
    loop {
        let (part, after) = rest.split_once(quote)?;
        content.push_str(part);
        let Some(after) = after.strip_prefix(quote) else {
            return Some((content.nfc().collect(), text.len() - after.len()));
        };
        content.push(quote);
        rest = after;
    }
}

/// For each byte of a TOML string's value, and its end, where the file has it. Escapes make the two drift apart, so
/// each character is matched with the next like it; from one that has no match on, all point at the string's end.
fn offsets(text: &str, written: &Span) -> Vec<usize> {
    let raw = written.as_str();
    let mut at = raw.find(text).unwrap_or(raw.len().min(1));
    let mut offsets = Vec::with_capacity(text.len() + 1);
    for c in text.chars() {
        let found = raw.get(at..).and_then(|rest| rest.find(c));
        let start = found.map_or(raw.len(), |skipped| at + skipped);
        offsets.extend(std::iter::repeat_n(written.range.start + start, c.len_utf8()));
        at = (start + c.len_utf8()).min(raw.len());
    }
    offsets.push(written.range.start + at);
    offsets
}
