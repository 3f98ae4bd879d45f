//! The common spellings of times, which a column is tried against if it declares none.

use std::sync::LazyLock;

use super::Zone;
use super::strftime::Format;

/// Two of them fit one cell only if they read it differently.
pub static COMMON: LazyLock<Vec<Format>> = LazyLock::new(|| {
    const DATES: [&str; 22] = [
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%d-%m-%Y",
        "%m-%d-%Y",
        "%Y/%m/%d",
        "%Y.%m.%d",
        "%Y-%m-%d",
        "%d/%m/%y",
        "%m/%d/%y",
        "%y/%m/%d",
        "%d.%m.%y",
        "%d-%m-%y",
        "%m-%d-%y",
        "%y-%m-%d",
        "%d %B %Y",
        "%d-%b-%Y",
        "%d-%b-%y",
        "%B %d, %Y",
        "%B %d %Y",
        "%a, %d %b %Y",
        "%A, %B %d, %Y",
    ];
    const CLOCKS: [&str; 9] = [
        "",
        " %H:%M",
        " %H:%M:%S%.f",
        " %I:%M %p",
        " %I:%M:%S %p",
        " %H:%M:%S%.f %#z",
        " %H:%M:%S GMT",
        ", %H:%M:%S",
        ", %I:%M:%S %p",
    ];
    const OTHERS: [&str; 10] = [
        "%Y%m%d",
        "%Y%m%d%H",
        "%Y%m%d%H%M",
        "%Y%m%d%H%M%S",
        "%y%m%d%H%M",
        "%y%m%d%H%M%S",
        "%Y%m%dT%H%M%S%.f",
        "%Y%m%dT%H%M%S%.f%#z",
        "%d/%b/%Y:%H:%M:%S %z",
        "%a %b %d %H:%M:%S %Y",
    ];
    let joined = DATES.iter().flat_map(|date| CLOCKS.map(|clock| format!("{date}{clock}")));
    joined.chain(OTHERS.map(String::from)).filter_map(|format| Format::new(&format).ok()).collect()
});

/// Whether the `index`th common spelling reads a cell.
pub fn fits(index: usize, text: &str) -> bool {
    let format = &COMMON[index];
    // Without separators only the length tells where the fields are: each has 2 digits, but `%Y` has 4.
    let is_packed = format.text.bytes().step_by(2).all(|byte| byte == b'%');
    if is_packed && text.len() != format.text.len() + 2 * usize::from(format.text.starts_with("%Y")) {
        return false;
    }
    format.parse(text, Zone::UTC).is_some()
}

/// Whether a number that is an epoch time could as well be a date and a time of day with no separators. Ten digits
/// are taken for that only where, as seconds, they would lie in the years 2030 to 2065.
pub fn may_be_packed(digits: &[u8]) -> bool {
    digits.len() == 12 || digits.len() == 10 && (&b"19"[..]..&b"30"[..]).contains(&digits)
}

/// Whether a cell is more likely a version than a date, as `4.12.10` is. A date so short has its zeros.
pub fn is_like_a_version(text: &str) -> bool {
    let mut parts = text.split('.').map(str::len);
    let lengths = [parts.next(), parts.next(), parts.next(), parts.next()];
    matches!(lengths, [Some(_), Some(_), Some(1 | 2), None])
        && lengths.contains(&Some(1))
        && text.bytes().all(|byte| byte == b'.' || byte.is_ascii_digit())
}

/// The format that reads the cells of both, if the one with a clock starts as the one without.
pub fn with_optional_clock(date: &Format, timed: &Format) -> Option<Format> {
    let clock = timed.text.strip_prefix(&date.text).filter(|clock| !clock.starts_with('%'))?;
    Format::new(&format!("{}%?{clock}", date.text)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn readings(text: &str) -> Vec<&'static str> {
        (0..COMMON.len()).filter(|index| fits(*index, text)).map(|index| &*COMMON[index].text).collect()
    }

    #[test]
    fn a_cell_has_one_reading_unless_it_is_ambiguous() {
        assert_eq!(readings("14/03/2025 10:00"), ["%d/%m/%Y %H:%M"]);
        assert_eq!(readings("3/14/2025 1:05:00 PM"), ["%m/%d/%Y %I:%M:%S %p"]);
        assert_eq!(readings("Mar 14, 2025"), ["%B %d, %Y"]);
        assert_eq!(readings("20250314"), ["%Y%m%d"]);
        assert_eq!(readings("20250314100000"), ["%Y%m%d%H%M%S"]);
        assert_eq!(readings("01/02/2025"), ["%d/%m/%Y", "%m/%d/%Y"]);
        assert_eq!(readings("2025314"), [""; 0]);
    }
}
