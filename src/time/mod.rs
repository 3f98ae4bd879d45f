//! Instants (microseconds since 1970, UTC), dates (days since 1970), durations and calendars.

pub mod calendar;
pub mod duration;
pub mod iso;
pub mod spelling;
pub mod strftime;
pub mod zone;

use std::fmt::Write;
use std::ops::RangeInclusive;

use chrono::{DateTime, Datelike, NaiveDateTime};
pub use zone::Zone;

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

/// The years 1 to 9999. Every time value lies here, so adding a few durations to one cannot overflow.
pub const RANGE: RangeInclusive<i64> = -719_162 * DAY..=2_932_897 * DAY - 1;

pub fn in_range(time: i64) -> Option<i64> {
    RANGE.contains(&time).then_some(time)
}

/// The calendar's reading of a count of microseconds.
pub fn civil(micros: i64) -> NaiveDateTime {
    DateTime::from_timestamp_micros(micros).map_or(NaiveDateTime::MAX, |time| time.naive_utc())
}

pub fn micros(civil: NaiveDateTime) -> i64 {
    civil.and_utc().timestamp_micros()
}

pub fn seconds(micros: i64) -> f64 {
    micros as f64 / SECOND as f64
}

/// Writes `2025-03-14`.
pub fn write_date(out: &mut String, days: i64) {
    let date = civil(days * DAY);
    let _ = write!(out, "{:04}-{:02}-{:02}", date.year(), date.month(), date.day());
}

/// Writes `2025-03-14T10:00:00Z`, with a fraction only where there is one.
pub fn write_time(out: &mut String, time: i64) {
    write_date(out, time.div_euclid(DAY));
    let clock = time.rem_euclid(DAY);
    let _ = write!(out, "T{:02}:{:02}:{:02}", clock / HOUR, clock % HOUR / MINUTE, clock % MINUTE / SECOND);
    if clock % SECOND != 0 {
        let _ = write!(out, ".{:06}", clock % SECOND);
        out.truncate(out.trim_end_matches('0').len());
    }
    out.push('Z');
}

/// A length of time in its largest unit, as `45s`, `2.5h` or `30d`.
pub fn lasting(micros: i64) -> String {
    let units = [(DAY, "d"), (HOUR, "h"), (MINUTE, "min"), (SECOND, "s")];
    let (length, unit) = units.into_iter().find(|(length, _)| micros.abs() >= *length).unwrap_or((SECOND / 1000, "ms"));
    format!("{}{unit}", format!("{:.1}", micros as f64 / length as f64).trim_end_matches(".0"))
}

pub fn show(time: i64) -> String {
    let mut text = String::new();
    write_time(&mut text, time);
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_print_from_the_first_year_to_the_last() {
        assert_eq!(show(*RANGE.start()), "0001-01-01T00:00:00Z");
        assert_eq!(show(*RANGE.end()), "9999-12-31T23:59:59.999999Z");
        assert_eq!(show(-750_000), "1969-12-31T23:59:59.25Z");
    }
}
