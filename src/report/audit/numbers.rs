//! Values as the page shows them: no more digits than a reader needs.

use crate::time::{self, DAY};
use crate::value::Value;

const DIGITS: usize = 4;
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
        let show = |value: &&Value| if let Value::Float(x) = value { to_digits(*x, digits) } else { value.shown() };
        Vec::from_iter(values.iter().map(show))
    };
    let blurs = |texts: &Vec<String>| {
        let differ = |a: usize, b: usize| values[a].as_f64() != values[b].as_f64();
        (0..values.len()).any(|a| (0..a).any(|b| texts[a] == texts[b] && differ(a, b)))
    };
    (DIGITS..=ALL_DIGITS).map(shown).find(|texts| !blurs(texts)).unwrap_or_else(|| shown(DIGITS))
}

/// `0.25 to 13.5`. Instants that are days apart are shown by their dates.
pub fn range(least: &Value, greatest: &Value) -> String {
    match (least, greatest) {
        (Value::Time(first), Value::Time(last)) if last - first > DAY => [first, last]
            .map(|instant| time::show(*instant).split('T').next().unwrap_or_default().to_string())
            .join(" to "),
        _ => apart(&[least, greatest]).join(" to "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_rounded_but_stay_apart() {
        let numbers = [0.1 + 0.2, 1234567.891, -0.000123456, 0.0, 1.23456e-9, 100.0];
        assert_eq!(numbers.map(rounded), ["0.3", "1234568", "-0.0001235", "0", "1.235e-9", "100"]);
        assert_eq!(apart(&[&Value::Float(1.000_012_3), &Value::Float(1.0)]), ["1.00001", "1"]);
    }
}
