//! Tells from bounds alone whether events are in none of a batch's windows, or in all of them.

use crate::engine::row_batch::{NEVER, TimeColumns};
use crate::plan::Fold;

/// The least and the greatest of some times. Of no times, `min` is above `max`.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub min: i64,
    pub max: i64,
}

impl Bounds {
    fn exactly(time: i64) -> Bounds {
        Bounds { min: time, max: time }
    }
}

impl FromIterator<i64> for Bounds {
    fn from_iter<I: IntoIterator<Item = i64>>(times: I) -> Bounds {
        let mut bounds = Bounds { min: i64::MAX, max: i64::MIN };
        for time in times {
            bounds.min = bounds.min.min(time);
            bounds.max = bounds.max.max(time);
        }
        bounds
    }
}

/// The times of one event of a tile.
#[derive(Clone, Copy)]
pub struct TimedRow {
    pub row: u32,
    pub window_time: i64,
    known: i64,
    /// Or [`NEVER`].
    pub replaced: i64,
}

impl TimedRow {
    /// The rows that hold events.
    pub fn all(times: &TimeColumns<'_>) -> Vec<TimedRow> {
        let timed = |row: usize| TimedRow {
            row: row as u32,
            window_time: times.window_time[row],
            known: times.known_times()[row],
            replaced: times.until.as_ref().map_or(NEVER, |until| until[row]),
        };
        (0..times.window_time.len()).filter(|row| times.is_present(*row)).map(timed).collect()
    }

    #[inline]
    pub fn bounds(&self) -> EventBounds {
        EventBounds {
            window_time: Bounds::exactly(self.window_time),
            known: Bounds::exactly(self.known),
            replaced: Bounds::exactly(self.replaced),
        }
    }
}

/// How far the times of some events range.
#[derive(Clone, Copy)]
pub struct EventBounds {
    pub window_time: Bounds,
    known: Bounds,
    replaced: Bounds,
}

impl EventBounds {
    pub fn of(events: &[TimedRow]) -> EventBounds {
        EventBounds {
            window_time: events.iter().map(|event| event.window_time).collect(),
            known: events.iter().map(|event| event.known).collect(),
            replaced: events.iter().map(|event| event.replaced).collect(),
        }
    }

    /// Bounds for those of the events that are never replaced.
    pub fn never_replaced(self) -> EventBounds {
        EventBounds { replaced: Bounds::exactly(NEVER), ..self }
    }
}

/// How far the edges of a batch's windows range.
pub struct EdgeBounds {
    pub start: Bounds,
    pub end: Bounds,
    pub known_before: Bounds,
}

impl EdgeBounds {
    pub fn of(fold: &Fold, instants: &[i64]) -> EdgeBounds {
        EdgeBounds {
            start: instants.iter().map(|instant| fold.view.start(fold.window, *instant)).collect(),
            end: instants.iter().map(|instant| fold.view.end(fold.window, *instant)).collect(),
            known_before: instants.iter().map(|instant| fold.view.known_before(*instant)).collect(),
        }
    }

    /// Whether none of the events is in any lookup's window.
    pub fn sees_none(&self, events: &EventBounds) -> bool {
        events.window_time.max < self.start.min
            || events.window_time.min >= self.end.max
            || events.known.min >= self.known_before.max
            || events.replaced.max < self.known_before.min
    }

    /// Whether all are visible to every lookup, wherever its window starts.
    pub fn sees_all(&self, events: &EventBounds) -> bool {
        events.window_time.max < self.end.min
            && events.known.max < self.known_before.min
            && events.replaced.min >= self.known_before.max
    }

    /// Whether all are in every lookup's window.
    pub fn holds_all(&self, events: &EventBounds) -> bool {
        self.sees_all(events) && events.window_time.min >= self.start.max
    }
}
