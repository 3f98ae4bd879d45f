//! Durations as a spec writes them, and moving an instant by one.

use std::fmt;

use chrono::Datelike;

use super::calendar::{add_months, date_of, day_end, locate, midnight, wall};
use super::{DAY, HOUR, MINUTE, RANGE, SECOND, Zone, civil};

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

/// How durations are counted from a stream's instants. Months and years always go by the zone's calendar.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Calendar {
    pub zone: Zone,
    /// Whether days and weeks do so too, as for a dated stream or a snapshot. Otherwise a day is 24 hours.
    pub is_dated: bool,
}

impl Calendar {
    pub fn dated(zone: Zone) -> Calendar {
        Calendar { zone, is_dated: true }
    }

    /// Whether a duration has one length wherever it is counted from.
    #[inline]
    pub fn is_fixed(self, duration: Duration) -> bool {
        let has_uneven_days = self.is_dated && self.zone != Zone::UTC;
        duration.count == 0 || !(duration.has_months() || has_uneven_days && duration.is_in_days())
    }
}

/// How much later a delayed stream's rows are. It has no months.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shift {
    pub by: Duration,
    pub calendar: Calendar,
}

impl Shift {
    /// A known time or a window time, moved on. A day's last microsecond goes to a day's last microsecond.
    pub fn after_end(self, time: i64) -> i64 {
        (self.by.after(time + 1, self.calendar) - 1).min(*RANGE.end())
    }

    /// By how much a change of the clocks can stretch or shrink it.
    pub fn leeway(self) -> i64 {
        if self.calendar.is_fixed(self.by) { 0 } else { 3 * HOUR }
    }
}

impl Duration {
    /// From any time to past the last.
    pub const FOREVER: Duration = Duration { count: LONGEST / DAY, unit: Unit::Day };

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
        if duration.has_months() {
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
    pub fn has_months(self) -> bool {
        matches!(self.unit, Unit::Month | Unit::Year)
    }

    /// Whether it is in days or a longer unit, which a calendar can stretch.
    pub fn is_in_days(self) -> bool {
        self.unit as usize >= Unit::Day as usize
    }

    /// The least length, with months of 28 days and years of 365.
    pub fn least_micros(self) -> i64 {
        match self.unit {
            Unit::Month => self.count * 28 * DAY,
            Unit::Year => self.count * 365 * DAY,
            _ => self.micros(),
        }
    }

    /// Whether it is the shorter of two, whatever instant they are counted from.
    pub fn is_always_below(self, other: Duration) -> bool {
        match (self.months(), other.months()) {
            (Some(own), Some(other)) => own < other,
            _ => self.micros() < other.least_micros(),
        }
    }

    fn months(self) -> Option<i64> {
        match self.unit {
            Unit::Month => Some(self.count),
            Unit::Year => Some(12 * self.count),
            _ => None,
        }
    }

    /// The length, with days of 24 hours, months of 31 days and years of 366.
    pub fn micros(self) -> i64 {
        self.count * UNITS[self.unit as usize].3
    }

    /// The instant this long after `time`.
    #[inline]
    pub fn after(self, time: i64, calendar: Calendar) -> i64 {
        self.shift(time, 1, calendar)
    }

    #[inline]
    pub fn before(self, time: i64, calendar: Calendar) -> i64 {
        self.shift(time, -1, calendar)
    }

    #[inline]
    fn shift(self, time: i64, sign: i64, calendar: Calendar) -> i64 {
        if calendar.is_fixed(self) {
            return time + sign * self.micros();
        }
        match self.months() {
            Some(months) if !calendar.is_dated => shift_months(time, sign * months, calendar.zone),
            _ => self.shift_on_calendar(time, sign, calendar.zone),
        }
    }

    fn shift_on_calendar(self, time: i64, sign: i64, zone: Zone) -> i64 {
        let wall = wall(time, zone);
        let date = wall.div_euclid(DAY);
        let moved = match self.months() {
            Some(months) => add_months(date, sign * months),
            None => date + sign * self.micros() / DAY,
        };
        // A day's start goes to a day's start, even from one that began at 01:00.
        let clock = if time == midnight(date, zone) { 0 } else { wall.rem_euclid(DAY) };
        locate(moved * DAY + clock, zone).0
    }
}

/// To the same day of another month, as long after midnight, or else to the last microsecond that comes before that.
/// So the result never goes back as `time` advances.
fn shift_months(time: i64, months: i64, zone: Zone) -> i64 {
    let date = date_of(time, zone);
    let moved = add_months(date, months);
    let end = day_end(moved, zone);
    if civil(moved * DAY).day() != civil(date * DAY).day() {
        return end;
    }
    end.min(midnight(moved, zone) + time - midnight(date, zone))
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
    fn a_timed_month_never_goes_back_as_time_advances() {
        let month = Duration::parse("1mo").unwrap();
        let start = iso::parse(b"2018-01-01").unwrap().instant(Zone::UTC);
        for zone in ["America/Sao_Paulo", "Europe/Oslo", "Australia/Lord_Howe"].map(Zone::named) {
            let calendar = Calendar { zone, is_dated: false };
            let times = || (0..400 * 48).map(|step| start + step * 30 * MINUTE);
            assert!(times().map(|time| month.before(time, calendar)).is_sorted(), "{zone}");
            assert!(times().map(|time| month.after(time, calendar)).is_sorted(), "{zone}");
        }
    }

    #[test]
    fn the_calendar_clamps_months_and_follows_clock_changes() {
        let zone = Zone::named("America/Sao_Paulo");
        let back = |text: &str, by| {
            let time = iso::parse(text.as_bytes()).unwrap().instant(zone);
            show(Duration::parse(by).unwrap().before(time, Calendar::dated(zone)))
        };
        assert_eq!(back("2025-03-31", "1mo"), "2025-02-28T03:00:00Z");
        assert_eq!(back("2018-11-04", "1d"), "2018-11-03T03:00:00Z");
        assert_eq!(back("2018-11-05", "1d"), "2018-11-04T03:00:00Z");
    }
}
