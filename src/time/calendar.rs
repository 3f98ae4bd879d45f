//! Wall clocks and calendar periods in a zone.

use chrono::{Datelike, Months};

use super::zone::Offsets;
use super::{DAY, HOUR, Zone, civil, micros};

/// What the zone's clocks show at an instant, as microseconds since their 1970.
pub fn wall(time: i64, zone: Zone) -> i64 {
    if zone == Zone::UTC { time } else { time + zone.offset_at(time) }
}

/// How often a wall-clock time occurs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occurs {
    Once,
    Twice,
    Never,
}

/// The instant of a wall-clock time: the earlier if it occurs twice, and later by the gap if it never does.
pub fn locate(wall: i64, zone: Zone) -> (i64, Occurs) {
    if zone == Zone::UTC {
        return (wall, Occurs::Once);
    }
    match zone.offsets_of(wall) {
        Offsets::One(offset) => (wall - offset, Occurs::Once),
        Offsets::Repeated { first, .. } => (wall - first, Occurs::Twice),
        Offsets::Skipped { before } => (wall - before, Occurs::Never),
    }
}

/// The last instant, up to `time`, at which the clocks showed a whole hour.
fn hour_start(time: i64, zone: Zone) -> i64 {
    let start = time - wall(time, zone).rem_euclid(HOUR);
    match wall(start, zone).rem_euclid(HOUR) {
        0 => start,
        // The clocks have since moved by a part of an hour.
        past_the_hour => start - past_the_hour,
    }
}

pub fn date_of(time: i64, zone: Zone) -> i64 {
    wall(time, zone).div_euclid(DAY)
}

/// A date's first instant, which is not 00:00 where the clocks skip that.
pub fn midnight(date: i64, zone: Zone) -> i64 {
    locate(date * DAY, zone).0
}

/// A date's last microsecond.
pub fn day_end(date: i64, zone: Zone) -> i64 {
    midnight(date + 1, zone) - 1
}

/// The date so many months on, clamped in a short month.
pub fn add_months(date: i64, months: i64) -> i64 {
    let start = civil(date * DAY);
    let count = Months::new(months.unsigned_abs() as u32);
    let moved = if months < 0 { start.checked_sub_months(count) } else { start.checked_add_months(count) };
    micros(moved.unwrap_or(start)) / DAY
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum Period {
    Hour,
    Day,
    Week,
    Month,
    Year,
}

impl Period {
    pub const ALL: [(&str, Period); 5] = [
        ("hour", Period::Hour),
        ("day", Period::Day),
        ("week", Period::Week),
        ("month", Period::Month),
        ("year", Period::Year),
    ];

    pub fn named(name: &str) -> Option<Period> {
        Period::ALL.iter().find(|(known, _)| name.eq_ignore_ascii_case(known)).map(|(_, period)| *period)
    }

    /// Its microseconds at most, but for changes of the clocks.
    pub fn longest(self) -> i64 {
        match self {
            Period::Hour => HOUR,
            Period::Day => DAY,
            Period::Week => 7 * DAY,
            Period::Month => 31 * DAY,
            Period::Year => 366 * DAY,
        }
    }

    pub fn name(self) -> &'static str {
        Period::ALL[self as usize].0
    }

    /// The last microsecond of the period that holds an instant.
    pub fn end(self, time: i64, zone: Zone) -> i64 {
        self.next(self.start(time, zone), zone) - 1
    }

    /// The start of the period that holds an instant. Weeks start on Monday.
    pub fn start(self, time: i64, zone: Zone) -> i64 {
        let wall = wall(time, zone);
        let date = wall.div_euclid(DAY);
        let days_in = match self {
            Period::Hour => return hour_start(time, zone),
            Period::Day => 0,
            Period::Week => civil(wall).weekday().num_days_from_monday(),
            Period::Month => civil(wall).day0(),
            Period::Year => civil(wall).ordinal0(),
        };
        midnight(date - i64::from(days_in), zone)
    }

    /// The start of the period after the one that starts at `start`.
    pub fn next(self, start: i64, zone: Zone) -> i64 {
        let date = date_of(start, zone);
        match self {
            // Where clocks move by half an hour, the next start can lie up to two hours on.
            Period::Hour => Some(self.start(start + HOUR, zone))
                .filter(|next| *next > start)
                .unwrap_or_else(|| self.start(start + 2 * HOUR, zone)),
            Period::Day => midnight(date + 1, zone),
            Period::Week => midnight(date + 7, zone),
            Period::Month => midnight(add_months(date, 1), zone),
            Period::Year => midnight(add_months(date, 12), zone),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::{iso, show};

    fn at(text: &str) -> i64 {
        iso::parse(text.as_bytes()).unwrap().instant(Zone::UTC)
    }

    #[test]
    fn clock_changes_resolve_to_the_earlier_or_the_moved_instant() {
        let zone = Zone::named("America/New_York");
        assert_eq!(locate(at("2025-03-09 02:30"), zone), (at("2025-03-09 07:30"), Occurs::Never));
        assert_eq!(locate(at("2025-11-02 01:30"), zone), (at("2025-11-02 05:30"), Occurs::Twice));
    }

    #[test]
    fn a_day_without_a_midnight_starts_when_its_clocks_do() {
        let start = Period::Day.start(at("2018-11-04 12:00"), Zone::named("America/Sao_Paulo"));
        assert_eq!(show(start), "2018-11-04T03:00:00Z");
    }

    #[test]
    fn periods_tile_the_year_in_zones_with_odd_changes() {
        for zone in [
            Zone::named("Australia/Lord_Howe"),
            Zone::named("America/Havana"),
            Zone::named("Pacific/Apia"),
            Zone::named("Asia/Kathmandu"),
            Zone::named("Pacific/Chatham"),
        ] {
            for (_, period) in Period::ALL {
                let mut start = period.start(at("2011-01-01"), zone);
                while start < at("2012-02-01") {
                    let next = period.next(start, zone);
                    assert!(next > start, "{period:?} in {zone} stalls at {}", show(start));
                    assert_eq!(period.start(next - 1, zone), start, "{period:?} in {zone}");
                    assert!(period != Period::Hour || wall(next, zone) % HOUR == 0, "{zone} at {}", show(next));
                    start = next;
                }
            }
        }
    }
}
