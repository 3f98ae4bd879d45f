//! Times in strftime formats: declared ones, and the common ones that a column is tried against.

use std::sync::LazyLock;

use chrono::format::{Item, Parsed, StrftimeItems};
use chrono::{NaiveTime, Timelike};

use super::iso::{Kind, Stamp};
use super::{SECOND, micros};

#[derive(Clone, Debug, PartialEq)]
pub struct Spelling {
    pub format: String,
    items: Vec<Item<'static>>,
}

impl Spelling {
    /// `None` if the format holds an unknown `%` code.
    pub fn new(format: &str) -> Option<Spelling> {
        // Python and DuckDB users mean a fraction by `.%f`; chrono would read a count of nanoseconds.
        let items = StrftimeItems::new(&format.replace(".%f", "%.f")).parse_to_owned().ok()?;
        Some(Spelling { format: format.into(), items })
    }

    /// Whether it gives a time of day, and not just a date.
    pub fn has_clock(&self) -> bool {
        use chrono::format::Numeric::{Hour, Hour12, Timestamp};
        self.items.iter().any(|item| matches!(item, Item::Numeric(Hour | Hour12 | Timestamp, _)))
    }

    pub fn parse(&self, text: &str) -> Option<Stamp> {
        let mut parsed = Parsed::new();
        chrono::format::parse(&mut parsed, text, self.items.iter()).ok()?;
        if parsed.timestamp().is_some() {
            return Stamp::new(micros(parsed.to_naive_datetime_with_offset(0).ok()?), Kind::Instant, false);
        }
        // `%Y` takes any count of digits, and 14/03/25 is not in the year 25.
        if parsed.year().is_some_and(|year| year < 1000) {
            return None;
        }
        if parsed.day().is_none() && parsed.month().is_some() {
            parsed.set_day(1).ok()?;
        }
        let date = parsed.to_naive_date().ok()?;
        if parsed.hour_mod_12().is_none() {
            return Stamp::new(micros(date.and_time(NaiveTime::MIN)), Kind::Date, false);
        }
        if parsed.minute().is_none() {
            parsed.set_minute(0).ok()?;
        }
        let clock = parsed.to_naive_time().ok()?;
        let (wall, floored) = (micros(date.and_time(clock)), clock.nanosecond() % 1000 != 0);
        match parsed.offset() {
            Some(offset) => Stamp::new(wall - i64::from(offset) * SECOND, Kind::Instant, floored),
            None => Stamp::new(wall, Kind::WallClock, floored),
        }
    }
}

/// The spellings that are recognised without being declared. Two fit one cell only if they read it differently.
pub static COMMON: LazyLock<Vec<Spelling>> = LazyLock::new(|| {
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
    const OTHERS: [&str; 7] = [
        "%Y%m%d",
        "%Y%m%d%H%M",
        "%Y%m%d%H%M%S",
        "%Y%m%dT%H%M%S%.f",
        "%Y%m%dT%H%M%S%.f%#z",
        "%d/%b/%Y:%H:%M:%S %z",
        "%a %b %d %H:%M:%S %Y",
    ];
    let joined = DATES.iter().flat_map(|date| CLOCKS.map(|clock| format!("{date}{clock}")));
    joined.chain(OTHERS.map(String::from)).filter_map(|format| Spelling::new(&format)).collect()
});

/// Whether the `index`th common spelling reads a cell.
pub fn fits(index: usize, text: &str) -> Option<Stamp> {
    let spelling = &COMMON[index];
    // Without separators only the length tells where the fields are: each code has 2 digits, and the year 4.
    let packed = spelling.format.bytes().step_by(2).all(|byte| byte == b'%');
    if packed && text.len() != spelling.format.len() + 2 {
        return None;
    }
    spelling.parse(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn readings(text: &str) -> Vec<&'static str> {
        (0..COMMON.len()).filter(|index| fits(*index, text).is_some()).map(|index| &*COMMON[index].format).collect()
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

    #[test]
    fn a_fraction_is_a_fraction_as_in_python() {
        let stamp = Spelling::new("%Y-%m-%d %H:%M:%S.%f").unwrap().parse("1970-01-01 00:00:00.5").unwrap();
        assert_eq!(stamp.micros, 500_000);
    }
}
