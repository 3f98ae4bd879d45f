//! How far a column reads ahead, by which rows change at each cut-off. A row that changes read something later.

use arrow_buffer::BooleanBuffer;

use super::askers::Asker;
use crate::time::calendar::Period;
use crate::time::{Zone, lasting};

/// What one cut-off showed of a column.
pub struct Sighting<'a> {
    pub cut: i64,
    /// The first instant at which something that the cut-off hid became known.
    pub next_hidden: i64,
    pub compared: &'a BooleanBuffer,
    /// `None` if no row did.
    pub changed: Option<&'a BooleanBuffer>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    AllHistory,
    EndOf(Period),
    AtLeast(i64),
}

impl Reach {
    pub fn of(sightings: &[Sighting<'_>], askers: &[Asker], zone: Zone) -> Reach {
        let farthest = |sighting: &Sighting<'_>| {
            Some(sighting.next_hidden - askers[sighting.changed?.set_indices().next()?].instant)
        };
        if reaches_the_start(sightings) {
            return Reach::AllHistory;
        }
        let mut periods = Period::ALL.iter().map(|(_, period)| *period);
        let period =
            periods.find(|period| [zone, Zone::UTC].iter().any(|zone| stops_at(*period, *zone, sightings, askers)));
        period.map_or_else(|| Reach::AtLeast(sightings.iter().filter_map(farthest).max().unwrap_or(0)), Reach::EndOf)
    }

    /// In the words that `foreign-matrix` has for its causes.
    pub fn cause(self) -> &'static str {
        match self {
            Reach::AllHistory => "whole-history",
            Reach::EndOf(_) => "end-of-period",
            Reach::AtLeast(_) => "looks-ahead",
        }
    }

    pub fn describe(self) -> String {
        match self {
            Reach::AllHistory => "reads all history, its future included".into(),
            Reach::EndOf(period) => format!("reads the rest of its row's {}", period.name()),
            Reach::AtLeast(..=1) => "reads what becomes known just after its row asks".into(),
            Reach::AtLeast(micros) => format!("reads at least {} ahead", lasting(micros)),
        }
    }
}

/// Whether the last cut-off that changes anything changes a tenth of the earliest tenth of its rows.
fn reaches_the_start(sightings: &[Sighting<'_>]) -> bool {
    let last = sightings.iter().rev().find_map(|sighting| Some((sighting.compared, sighting.changed?)));
    let Some((compared, changed)) = last else { return false };
    let earliest = compared.count_set_bits().div_ceil(10);
    let changed_early = compared.set_indices().take(earliest).filter(|asker| changed.value(*asker)).count();
    10 * changed_early >= earliest
}

/// Whether only rows of the cut-off's own period change, although a window of fixed length would have changed others.
fn stops_at(period: Period, zone: Zone, sightings: &[Sighting<'_>], askers: &[Asker]) -> bool {
    const LEAST_EXPECTED: f64 = 5.0;
    let mut longest = 0;
    for sighting in sightings {
        if let Some(first) = sighting.changed.and_then(|changed| changed.set_indices().next()) {
            if askers[first].instant < period.start(sighting.cut, zone) {
                return false;
            }
            longest = longest.max(sighting.cut - askers[first].instant);
        }
    }
    // The rows in the far half of that distance tell how often one that is in reach changes.
    let mut far = 0.0;
    let mut far_changed = 0.0;
    let mut spared = 0.0;
    for sighting in sightings {
        let start = period.start(sighting.cut, zone);
        for asker in sighting.compared.set_indices() {
            let distance = sighting.cut - askers[asker].instant;
            if distance > longest {
                continue;
            } else if askers[asker].instant < start {
                spared += 1.0;
            } else if 2 * distance >= longest {
                far += 1.0;
                far_changed += f64::from(sighting.changed.is_some_and(|changed| changed.value(asker)));
            }
        }
    }
    far_changed >= LEAST_EXPECTED && 5.0 * far_changed >= far && spared * far_changed >= LEAST_EXPECTED * far
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::{DAY, HOUR, MINUTE};

    /// A row asks every minute, and reads up to the instant that `reads_until` gives for its own.
    fn reach(reads_until: impl Fn(i64) -> i64) -> Reach {
        let asker = |minute| Asker { row: 0, instant: minute * MINUTE, known: 0, available: 0 };
        let askers: Vec<Asker> = (0..40 * 1440).map(asker).collect();
        let cuts = [9 * DAY + 3 * HOUR + 4 * MINUTE, 20 * DAY + 17 * HOUR + 45 * MINUTE, 33 * DAY + 11 * HOUR];
        let marks = |cut: i64| {
            let compared: BooleanBuffer = askers.iter().map(|asker| asker.instant <= cut).collect();
            let changed = &compared & &askers.iter().map(|asker| reads_until(asker.instant) > cut).collect();
            (cut, compared, changed)
        };
        let marks = cuts.map(marks);
        let sightings = marks.iter().map(|(cut, compared, changed)| Sighting {
            cut: *cut,
            next_hidden: cut + MINUTE,
            compared,
            changed: Some(changed),
        });
        Reach::of(&Vec::from_iter(sightings), &askers, Zone::UTC)
    }

    #[test]
    fn a_window_a_period_and_all_history_are_told_apart() {
        assert_eq!(reach(|time| time + 10 * MINUTE), Reach::AtLeast(10 * MINUTE));
        assert_eq!(reach(|time| time + 2 * DAY), Reach::AtLeast(2 * DAY));
        assert_eq!(reach(|time| Period::Day.end(time, Zone::UTC)), Reach::EndOf(Period::Day));
        assert_eq!(reach(|time| Period::Hour.end(time, Zone::UTC)), Reach::EndOf(Period::Hour));
        assert_eq!(reach(|_| i64::MAX), Reach::AllHistory);
    }
}
