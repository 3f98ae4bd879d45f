//! What one cell's text is, taken on its own.

use crate::time::iso::{self, Stamp};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token {
    Int(i64),
    Float(f64),
    /// `042` or `+49`: an int only where one is needed, since its text would not come back.
    CodedInt(i64),
    /// Likewise `01.5`, and digits too long for an int.
    CodedFloat(f64),
    Bool(bool),
    /// `y`, `no` and their like: a bool only where one is needed.
    ShortBool(bool),
    Stamp(Stamp),
    NullWord,
    Other,
}

/// `decimal` is the source's mark, if it states one. The text is trimmed and not empty.
#[inline]
pub fn token(text: &[u8], decimal: Option<u8>) -> Token {
    if !matches!(text[0], b'0'..=b'9' | b'-' | b'+' | b'.' | b',') {
        return word(text);
    }
    if text.get(4) == Some(&b'-')
        && let Some(stamp) = iso::parse(text)
    {
        return Token::Stamp(stamp);
    }
    match decimal {
        Some(mark) if mark == b',' || !text.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.') => {
            ungrouped(text, mark).map_or(Token::Other, |plain| number(&plain))
        }
        _ => number(text),
    }
}

#[inline]
fn word(text: &[u8]) -> Token {
    let mut lower = [0; 8];
    let Some(lower) = lower.get_mut(..text.len()) else { return Token::Other };
    lower.iter_mut().zip(text).for_each(|(to, from)| *to = from.to_ascii_lowercase());
    match &*lower {
        b"true" => Token::Bool(true),
        b"false" => Token::Bool(false),
        b"t" | b"y" | b"yes" => Token::ShortBool(true),
        b"f" | b"n" | b"no" => Token::ShortBool(false),
        b"na" | b"n/a" | b"null" | b"nan" | b"none" | b"\\n" => Token::NullWord,
        b"inf" | b"infinity" => Token::Float(f64::INFINITY),
        _ => Token::Other,
    }
}

#[inline]
fn number(text: &[u8]) -> Token {
    let digits = text.strip_prefix(b"-").or(text.strip_prefix(b"+")).unwrap_or(text);
    let whole = digits.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let padded = whole > 1 && digits[0] == b'0';
    if whole == digits.len() && whole > 0 {
        let magnitude =
            digits.iter().try_fold(0_u64, |sum, digit| sum.checked_mul(10)?.checked_add(u64::from(digit - b'0')));
        let signed =
            magnitude.and_then(|n| if text[0] == b'-' { 0_i64.checked_sub_unsigned(n) } else { n.try_into().ok() });
        return match signed {
            Some(n) if padded || text[0] == b'+' => Token::CodedInt(n),
            Some(n) => Token::Int(n),
            None => fast_float2::parse(text).map_or(Token::Other, Token::CodedFloat),
        };
    }
    match fast_float2::parse::<f64, _>(text) {
        Ok(x) if x.is_nan() => Token::NullWord,
        // `12e999` is more likely a code in hexadecimal than a way to write infinity.
        Ok(x) if padded || x.is_infinite() && whole > 0 => Token::CodedFloat(x + 0.0),
        Ok(x) => Token::Float(x + 0.0),
        Err(_) => Token::Other,
    }
}

/// A number without the marks between its thousands, and with a point for its decimal mark. `None` if the marks do
/// not stand between groups of three digits.
pub fn ungrouped(text: &[u8], decimal: u8) -> Option<Vec<u8>> {
    let text = str::from_utf8(text).ok()?;
    let (whole, fraction) =
        text.split_once(char::from(decimal)).map_or((text, None), |(whole, fraction)| (whole, Some(fraction)));
    let mut groups = whole.split([if decimal == b',' { '.' } else { ',' }, ' ', '\'', '’', '\u{a0}', '\u{202f}']);
    let mut plain = groups.next()?.to_string();
    let lead = plain.trim_start_matches(['-', '+']);
    let may_group = (1..=3).contains(&lead.len()) && !lead.starts_with('0');
    for group in groups {
        plain.push_str(
            Some(group)
                .filter(|group| may_group && group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit()))?,
        );
    }
    plain.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]));
    Some(plain.into_bytes())
}

pub fn reads_as_number(text: &str, decimal: u8) -> bool {
    !text.is_empty() && matches!(token(text.as_bytes(), Some(decimal)), Token::Int(_) | Token::Float(_))
}

/// The line of the spec that would make a number of a cell that is none, or what else stands in its way.
pub fn advice(text: &str) -> Option<&'static str> {
    let bare = text.trim_matches(|c: char| c.is_whitespace() || "$€£¥%()'−-".contains(c));
    match (reads_as_number(text, b'.'), reads_as_number(text, b',')) {
        (true, true) => {
            Some("set decimal = \".\" if a comma there groups thousands, or decimal = \",\" if it marks decimals")
        }
        (true, false) => Some("set decimal = \".\", which also lets a comma or a space group thousands"),
        (false, true) => Some("set decimal = \",\", which also lets a point or a space group thousands"),
        _ if reads_as_number(bare, b'.') || reads_as_number(bare, b',') => {
            Some("a number has no unit, currency sign or brackets: export it plain, or CAST it after replace()")
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_is_a_number_only_if_nothing_is_lost() {
        for (text, want) in [
            ("-9223372036854775808", Token::Int(i64::MIN)),
            ("9223372036854775808", Token::CodedFloat(9.223372036854776e18)),
            ("007", Token::CodedInt(7)),
            ("+49", Token::CodedInt(49)),
            ("0.50", Token::Float(0.5)),
            ("-inf", Token::Float(f64::NEG_INFINITY)),
            ("12e999", Token::CodedFloat(f64::INFINITY)),
            ("1,5", Token::Other),
            ("-", Token::Other),
            ("\\N", Token::NullWord),
        ] {
            assert_eq!(token(text.as_bytes(), None), want, "{text}");
        }
    }

    #[test]
    fn a_stated_decimal_mark_admits_groups_of_three() {
        assert_eq!(token(b"1.234.567,5", Some(b',')), Token::Float(1_234_567.5));
        assert_eq!(token(b"-1,234", Some(b'.')), Token::Int(-1234));
        assert_eq!(token(b"1.5", Some(b',')), Token::Other);
        assert_eq!(token(b"0.500", Some(b',')), Token::Other);
        assert_eq!(token(b"12,34.5", Some(b'.')), Token::Other);
    }
}
