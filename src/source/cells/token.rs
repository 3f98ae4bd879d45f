//! What one cell's text is, taken on its own.

use crate::time::iso::{self, Stamp};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CellToken {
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
pub fn token(text: &[u8], decimal: Option<u8>) -> CellToken {
    if !matches!(text[0], b'0'..=b'9' | b'-' | b'+' | b'.' | b',') {
        return word(text);
    }
    if text.get(4) == Some(&b'-')
        && let Some(stamp) = iso::parse(text)
    {
        return CellToken::Stamp(stamp);
    }
    match decimal {
        Some(mark) if mark == b',' || !text.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.') => {
            ungrouped(text, mark).map_or(CellToken::Other, |plain| number(&plain))
        }
        _ => number(text),
    }
}

#[inline]
fn word(text: &[u8]) -> CellToken {
    let mut lower = [0; 8];
    let Some(lower) = lower.get_mut(..text.len()) else { return CellToken::Other };
    for (to, from) in lower.iter_mut().zip(text) {
        *to = from.to_ascii_lowercase();
    }
    match &*lower {
        b"true" => CellToken::Bool(true),
        b"false" => CellToken::Bool(false),
        b"t" | b"y" | b"yes" => CellToken::ShortBool(true),
        b"f" | b"n" | b"no" => CellToken::ShortBool(false),
        b"na" | b"n/a" | b"null" | b"nan" | b"none" | b"\\n" => CellToken::NullWord,
        b"inf" | b"infinity" => CellToken::Float(f64::INFINITY),
        _ => CellToken::Other,
    }
}

#[inline]
fn number(text: &[u8]) -> CellToken {
    let digits = text.strip_prefix(b"-").or(text.strip_prefix(b"+")).unwrap_or(text);
    let whole = digits.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let padded = whole > 1 && digits[0] == b'0';
    if whole == digits.len() && whole > 0 {
        let magnitude =
            digits.iter().try_fold(0_u64, |sum, digit| sum.checked_mul(10)?.checked_add(u64::from(digit - b'0')));
        let signed =
            magnitude.and_then(|n| if text[0] == b'-' { 0_i64.checked_sub_unsigned(n) } else { n.try_into().ok() });
        return match signed {
            Some(n) if padded || text[0] == b'+' => CellToken::CodedInt(n),
            Some(n) => CellToken::Int(n),
            None => fast_float2::parse(text).map_or(CellToken::Other, CellToken::CodedFloat),
        };
    }
    match fast_float2::parse::<f64, _>(text) {
        Ok(x) if x.is_nan() => CellToken::NullWord,
        // `12e999` is more likely a code in hexadecimal than a way to write infinity.
        Ok(x) if padded || x.is_infinite() && whole > 0 => CellToken::CodedFloat(x + 0.0),
        Ok(x) => CellToken::Float(x + 0.0),
        Err(_) => CellToken::Other,
    }
}

/// A number without the marks between its thousands, and with a point for its decimal mark. `None` if the marks do
/// not stand between groups of three digits.
pub fn ungrouped(text: &[u8], decimal: u8) -> Option<Vec<u8>> {
    let text = str::from_utf8(text).ok()?;
    let (whole, fraction) = match text.split_once(char::from(decimal)) {
        Some((whole, fraction)) => (whole, Some(fraction)),
        None => (text, None),
    };
    let mut groups = whole.split([if decimal == b',' { '.' } else { ',' }, ' ', '\'', '’', '\u{a0}', '\u{202f}']);
    let mut plain = groups.next()?.to_string();
    let lead = plain.trim_start_matches(['-', '+']);
    let may_group = (1..=3).contains(&lead.len()) && !lead.starts_with('0');
    for group in groups {
        if !may_group || group.len() != 3 || !group.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        plain.push_str(group);
    }
    if let Some(fraction) = fraction {
        plain.push('.');
        plain.push_str(fraction);
    }
    Some(plain.into_bytes())
}

pub fn reads_as_number(text: &str, decimal: u8) -> bool {
    !text.is_empty() && matches!(token(text.as_bytes(), Some(decimal)), CellToken::Int(_) | CellToken::Float(_))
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
            ("-9223372036854775808", CellToken::Int(i64::MIN)),
            ("9223372036854775808", CellToken::CodedFloat(9.223372036854776e18)),
            ("007", CellToken::CodedInt(7)),
            ("+49", CellToken::CodedInt(49)),
            ("0.50", CellToken::Float(0.5)),
            ("-inf", CellToken::Float(f64::NEG_INFINITY)),
            ("12e999", CellToken::CodedFloat(f64::INFINITY)),
            ("1,5", CellToken::Other),
            ("-", CellToken::Other),
            ("\\N", CellToken::NullWord),
        ] {
            assert_eq!(token(text.as_bytes(), None), want, "{text}");
        }
    }

    #[test]
    fn a_stated_decimal_mark_admits_groups_of_three() {
        assert_eq!(token(b"1.234.567,5", Some(b',')), CellToken::Float(1_234_567.5));
        assert_eq!(token(b"-1,234", Some(b'.')), CellToken::Int(-1234));
        assert_eq!(token(b"1.5", Some(b',')), CellToken::Other);
        assert_eq!(token(b"0.500", Some(b',')), CellToken::Other);
        assert_eq!(token(b"12,34.5", Some(b'.')), CellToken::Other);
    }
}
