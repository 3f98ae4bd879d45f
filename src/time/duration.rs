//! Durations as a spec writes them, and moving an instant by one.

use std::fmt;

use super::calendar::{add_months, locate, midnight, wall};
use super::{DAY, HOUR, MINUTE, SECOND, Zone};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Unit {
    Millisecond,
    #[default]
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Year,
}

/// Each unit's symbol, its word, and its longest length.
const UNITS: [(Unit, &str, &str, i64); 8] = [
    (Unit::Millisecond, "ms", "millisecond", SECOND / 1000),
    (Unit::Second, "s", "second", SECOND),
    (Unit::Minute, "min", "minute", MINUTE),
    (Unit::Hour, "h", "hour", HOUR),
    (Unit::Day, "d", "day", DAY),
    (Unit::Week, "w", "week", 7 * DAY),
    (Unit::Month, "mo", "month", 31 * DAY),
    (Unit::Year, "y", "year", 366 * DAY),
];

const LONGEST: i64 = 10_000 * 366 * DAY;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Duration {
    count: i64,
    unit: Unit,
}

impl Duration {
    /// Longer than any log.
    pub const CENTURY: Duration = Duration { count: 36_525, unit: Unit::Day };

    /// Reads `7d`. The error says what was expected.
    pub fn parse(text: &str) -> Result<Duration, String> {
        let (digits, unit) = split(text);
        if digits.is_empty() {
            return Err("expected a whole number and a unit, such as `7d`".into());
        }
        if unit == "m" {
            return Err(format!("`m` could be either: write `{digits}min` for minutes or `{digits}mo` for months"));
        }
        match (UNITS.iter().find(|known| known.1 == unit), by_word(unit)) {
            (Some(known), _) => Duration::new(digits, known.0),
            (None, Some(unit)) => Err(format!("write `{digits}{}`", UNITS[unit as usize].1)),
            (None, None) => Err("expected a whole number and one of ms, s, min, h, d, w, mo, y".into()),
        }
    }

    /// Reads the text of an SQL interval, `7d` or `7 days`, as microseconds.
    pub fn parse_interval(text: &str) -> Result<i64, String> {
        let (digits, unit) = split(text.trim());
        let duration = match by_word(unit).filter(|_| !digits.is_empty()) {
            Some(unit) => Duration::new(digits, unit)?,
            None => Duration::parse(&format!("{digits}{}", unit.trim()))?,
        };
        if duration.needs_calendar() {
            return Err("an interval has a fixed length, so no months or years: give it in days".into());
        }
        Ok(duration.micros())
    }

    fn new(digits: &str, unit: Unit) -> Result<Duration, String> {
        let count = digits.parse().ok().filter(|count| *count <= LONGEST / UNITS[unit as usize].3);
        count.map(|count| Duration { count, unit }).ok_or_else(|| "expected at most 10,000 years".into())
    }

    pub fn is_zero(self) -> bool {
        self.count == 0
    }

    /// Months and years have no fixed length.
    pub fn needs_calendar(self) -> bool {
        matches!(self.unit, Unit::Month | Unit::Year)
    }

    /// Whether it is in days or a longer unit, which a calendar can stretch.
    pub fn is_in_days(self) -> bool {
        self.unit as usize >= Unit::Day as usize
    }

    /// The length, with days of 24 hours.
    pub fn micros(self) -> i64 {
        self.count * UNITS[self.unit as usize].3
    }

    /// The instant this long after `time`. With a calendar, days and longer units count on it.
    #[inline]
    pub fn after(self, time: i64, calendar: Option<Zone>) -> i64 {
        self.shift(time, 1, calendar)
    }

    #[inline]
    pub fn before(self, time: i64, calendar: Option<Zone>) -> i64 {
        self.shift(time, -1, calendar)
    }

    #[inline]
    fn shift(self, time: i64, sign: i64, calendar: Option<Zone>) -> i64 {
        match calendar {
            Some(zone) if self.count != 0 && self.is_in_days() => self.shift_on_calendar(time, sign, zone),
            _ => time + sign * self.micros(),
        }
    }

    fn shift_on_calendar(self, time: i64, sign: i64, zone: Zone) -> i64 {
        let wall = wall(time, zone);
        let count = sign * self.count;
        let date = wall.div_euclid(DAY);
        let moved = match self.unit {
            Unit::Month => add_months(date, count),
            Unit::Year => add_months(date, 12 * count),
            Unit::Week => date + 7 * count,
            _ => date + count,
        };
        // A day's start goes to a day's start, even from one that began at 01:00.
        let clock = if time == midnight(date, zone) { 0 } else { wall.rem_euclid(DAY) };
        locate(moved * DAY + clock, zone).0
    }
}

fn split(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// The unit that `days`, `Day` or `mins` means.
fn by_word(word: &str) -> Option<Unit> {
    let word = word.trim().to_ascii_lowercase();
    let word = match word.strip_suffix('s').unwrap_or(&word) {
        "sec" => "second",
        "min" => "minute",
        "hr" => "hour",
        other => other,
    };
    UNITS.iter().find(|known| known.2 == word).map(|known| known.0)
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.count, UNITS[self.unit as usize].1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::{iso, show};

    #[test]
    fn mistakes_say_what_to_write() {
        let error = |text| Duration::parse(text).unwrap_err();
        assert!(error("15m").contains("`15min`"));
        assert_eq!(error("7 days"), "write `7d`");
        assert!(error("-1d").contains("whole number"));
        assert!(error("1.5h").contains("whole number"));
        assert!(error("99999999999999999999d").contains("10,000 years"));
    }

    #[test]
    fn intervals_take_words_and_no_months() {
        assert_eq!(Duration::parse_interval("7 Days"), Ok(7 * DAY));
        assert_eq!(Duration::parse_interval("5 ms"), Ok(5000));
        assert!(Duration::parse_interval("1 month").is_err());
    }

    #[test]
    fn the_calendar_clamps_months_and_follows_clock_changes() {
        let zone = Zone::named("America/Sao_Paulo");
        let back = |text: &str, by| {
            let time = iso::parse(text.as_bytes()).unwrap().instant(zone);
            show(Duration::parse(by).unwrap().before(time, Some(zone)))
        };
        assert_eq!(back("2025-03-31", "1mo"), "2025-02-28T03:00:00Z");
        assert_eq!(back("2018-11-04", "1d"), "2018-11-03T03:00:00Z");
        assert_eq!(back("2018-11-05", "1d"), "2018-11-04T03:00:00Z");
    }
}
