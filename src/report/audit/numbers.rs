//! Values as the page shows them: no more digits than a reader needs.

use crate::time::{self, DAY};
use crate::value::Value;

const DIGITS: usize = 4;
/// A value with no more digits than this is shown as it is, as a price should be.
const TYPED_DIGITS: usize = 6;
const ALL_DIGITS: usize = 17;

/// With so many significant digits, and all of those before the point.
fn to_digits(x: f64, digits: usize) -> String {
    let size = x.abs();
    if size != 0.0 && !(1e-6..1e15).contains(&size) {
        let rounded: f64 = format!("{x:.*e}", digits - 1).parse().unwrap_or(x);
        return format!("{rounded:e}");
    }
    let magnitude = if size == 0.0 { 0 } else { libm::log10(size).floor() as i64 };
    let text = format!("{x:.*}", (digits as i64 - 1 - magnitude).max(0) as usize);
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').into() } else { text }
}

pub fn rounded(x: f64) -> String {
    to_digits(x, DIGITS)
}

/// Values that stand side by side. Floats get as many more digits as it takes to keep different ones apart.
pub fn apart(values: &[&Value]) -> Vec<String> {
    let shown = |digits: usize| {
        let show = |value: &&Value| match value {
            Value::Float(x) if to_digits(*x, TYPED_DIGITS).parse() == Ok(*x) => to_digits(*x, TYPED_DIGITS),
            Value::Float(x) => to_digits(*x, digits),
            _ => value.shown(),
        };
        Vec::from_iter(values.iter().map(show))
    };
    let blurs = |texts: &Vec<String>| {
        let differ = |a: usize, b: usize| values[a].as_f64() != values[b].as_f64();
        (0..values.len()).any(|a| (0..a).any(|b| texts[a] == texts[b] && differ(a, b)))
    };
    (DIGITS..=ALL_DIGITS).map(shown).find(|texts| !blurs(texts)).unwrap_or_else(|| shown(DIGITS))
}

/// `0.25 to 13.5`. A stretch of time is shown by its start, which is a date if it lasts over a day.
pub fn range(least: &Value, greatest: &Value) -> String {
    match (least, greatest) {
        (Value::Time(first), Value::Time(last)) if last - first > DAY => {
            format!("from {}", time::show(*first).split('T').next().unwrap_or_default())
        }
        (Value::Time(_) | Value::Date(_), _) => format!("from {}", least.shown()),
        _ => apart(&[least, greatest]).join(" to "),
    }
}

/// A sentence, with each word rounded that is a long fraction.
pub fn in_prose(text: &str) -> String {
    let word = |word: &str| {
        let number = word.trim_end_matches([',', ':', ';', ')']);
        let is_long = number.split_once('.').is_some_and(|(_, decimals)| decimals.len() > TYPED_DIGITS);
        match number.parse() {
            Ok(x) if is_long => rounded(x) + &word[number.len()..],
            _ => word.to_string(),
        }
    };
    Vec::from_iter(text.split(' ').map(word)).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_rounded_but_stay_apart() {
        let numbers = [0.1 + 0.2, 1234567.891, -0.000123456, 0.0, 1.23456e-9, 100.0];
        assert_eq!(numbers.map(rounded), ["0.3", "1234568", "-0.0001235", "0", "1.235e-9", "100"]);
        assert_eq!(apart(&[&Value::Float(1.000_012_3), &Value::Float(1.0)]), ["1.00001", "1"]);
        assert_eq!(apart(&[&Value::Float(1234.56)]), ["1234.56"]);
        assert_eq!(in_prose("2.670426882, not 0.952 or 1.2.3456789"), "2.67, not 0.952 or 1.2.3456789");
    }
}
