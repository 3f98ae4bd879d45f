//! Tells from bounds alone whether events are in none of a batch's windows, or in all of them.

use std::ops::Range;

use crate::base::vectors;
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

    fn union(self, other: Bounds) -> Bounds {
        Bounds { min: self.min.min(other.min), max: self.max.max(other.max) }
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
    /// Its place in the tile.
    pub place: u32,
    /// Its row in the partition, by which the events of one window time are in order.
    pub row: u32,
    pub window_time: i64,
    known: i64,
    /// Or [`NEVER`].
    pub replaced: i64,
}

impl TimedRow {
    /// Those of some rows that hold events.
    pub fn all(times: &TimeColumns<'_>, rows: &[u32]) -> Vec<TimedRow> {
        let known = times.known_times();
        let timed = |row: usize| TimedRow {
            place: row as u32,
            row: rows[row],
            window_time: times.window_time[row],
            known: known[row],
            replaced: times.until.as_ref().map_or(NEVER, |until| until[row]),
        };
        match &times.present {
            Some(present) => present.set_indices().map(timed).collect(),
            None => (0..rows.len()).map(timed).collect(),
        }
    }

    #[inline]
    pub fn bounds(&self) -> EventBounds {
        EventBounds {
            window_time: Bounds::exactly(self.window_time),
            last_row: self.row,
            known: Bounds::exactly(self.known),
            replaced: Bounds::exactly(self.replaced),
        }
    }
}

/// How far the times of some events range.
#[derive(Clone, Copy)]
pub struct EventBounds {
    pub window_time: Bounds,
    last_row: u32,
    known: Bounds,
    replaced: Bounds,
}

impl EventBounds {
    pub fn of(events: &[TimedRow]) -> EventBounds {
        let none = Bounds::from_iter([]);
        let mut all = EventBounds { window_time: none, last_row: 0, known: none, replaced: none };
        for event in events.iter().map(TimedRow::bounds) {
            all.window_time = all.window_time.union(event.window_time);
            all.last_row = all.last_row.max(event.last_row);
            all.known = all.known.union(event.known);
            all.replaced = all.replaced.union(event.replaced);
        }
        all
    }

    /// Bounds for those of the events that are never replaced.
    pub fn never_replaced(self) -> EventBounds {
        EventBounds { replaced: Bounds::exactly(NEVER), ..self }
    }
}

/// A window time and a row as one number, which is compared with no branch.
#[inline]
fn start_key(window_time: i64, row: u32) -> i128 {
    i128::from(window_time) << 64 | i128::from(row)
}

/// How far the edges of a batch's windows range.
#[derive(Clone, Copy)]
pub struct EdgeBounds {
    pub start: Bounds,
    /// No window holds an event of the earliest start whose row is before this.
    pub first_row: u32,
    pub end: Bounds,
    pub known_before: Bounds,
}

impl EdgeBounds {
    pub fn of(fold: &Fold, instants: &[i64]) -> EdgeBounds {
        // Edges at fixed lengths have their bounds at those of the instants.
        let ends = vectors::bounds(instants).filter(|_| fold.view.is_fixed(fold.window));
        let ends = ends.map(|all| [*all.start(), *all.end()]);
        let instants = ends.as_ref().map_or(instants, |ends| ends);
        EdgeBounds {
            start: instants.iter().map(|instant| fold.view.start(fold.window, *instant)).collect(),
            first_row: 0,
            end: instants.iter().map(|instant| fold.view.end(fold.window, *instant)).collect(),
            known_before: instants.iter().map(|instant| fold.view.known_before(*instant)).collect(),
        }
    }

    pub fn union(self, other: EdgeBounds) -> EdgeBounds {
        EdgeBounds {
            start: self.start.union(other.start),
            first_row: 0,
            end: self.end.union(other.end),
            known_before: self.known_before.union(other.known_before),
        }
    }

    /// Whether no lookup has reached any of the events yet.
    #[inline]
    fn is_before(&self, events: &EventBounds) -> bool {
        (events.window_time.min >= self.end.max) | (events.known.min >= self.known_before.max)
    }

    /// Whether every lookup has left all of them behind.
    #[inline]
    fn is_past(&self, events: &EventBounds) -> bool {
        (start_key(events.window_time.max, events.last_row) < start_key(self.start.min, self.first_row))
            | (events.replaced.max < self.known_before.min)
    }

    /// Whether none of the events is in any lookup's window.
    #[inline]
    pub fn sees_none(&self, events: &EventBounds) -> bool {
        self.is_before(events) | self.is_past(events)
    }

    /// Whether all are visible to every lookup, wherever its window starts.
    #[inline]
    pub fn sees_all(&self, events: &EventBounds) -> bool {
        (events.window_time.max < self.end.min)
            & (events.known.max < self.known_before.min)
            & (events.replaced.min >= self.known_before.max)
    }

    /// Whether all are in every lookup's window.
    #[inline]
    pub fn holds_all(&self, events: &EventBounds) -> bool {
        self.sees_all(events) & (events.window_time.min >= self.start.max)
    }
}

/// The [`EdgeBounds`] of batches in turn, none of which goes back, laid out to be searched.
pub struct AscendingEdges {
    pub batches: Vec<EdgeBounds>,
    latest_ends: Vec<i64>,
    latest_known: Vec<i64>,
    /// With their first rows, as [`start_key`] joins them.
    earliest_starts: Vec<i128>,
    earliest_known: Vec<i64>,
}

impl AscendingEdges {
    /// Widens the bounds as far as it takes.
    pub fn new(mut batches: Vec<EdgeBounds>) -> AscendingEdges {
        for later in 1..batches.len() {
            let [before, own] = &mut batches[later - 1..=later] else { continue };
            own.start.max = own.start.max.max(before.start.max);
            own.end.max = own.end.max.max(before.end.max);
            own.known_before.max = own.known_before.max.max(before.known_before.max);
        }
        for later in (1..batches.len()).rev() {
            let [own, after] = &mut batches[later - 1..=later] else { continue };
            (own.start.min, own.first_row) = (own.start.min, own.first_row).min((after.start.min, after.first_row));
            own.end.min = own.end.min.min(after.end.min);
            own.known_before.min = own.known_before.min.min(after.known_before.min);
        }
        AscendingEdges {
            latest_ends: batches.iter().map(|batch| batch.end.max).collect(),
            latest_known: batches.iter().map(|batch| batch.known_before.max).collect(),
            earliest_starts: batches.iter().map(|batch| start_key(batch.start.min, batch.first_row)).collect(),
            earliest_known: batches.iter().map(|batch| batch.known_before.min).collect(),
            batches,
        }
    }

    /// The edges of all batches together. There must be one.
    pub fn all(&self) -> EdgeBounds {
        let first = &self.batches[0];
        EdgeBounds { first_row: first.first_row, ..first.union(self.batches[self.batches.len() - 1]) }
    }

    /// For each event, the batches that are neither before it nor past it.
    pub fn that_may_see(&self, events: &[TimedRow]) -> impl Iterator<Item = Range<usize>> {
        let mut reached = 0;
        let mut left = 0;
        events.iter().map(move |event| {
            reached = count_from_guess(&self.latest_ends, event.window_time, reached);
            left = count_from_guess(&self.earliest_starts, start_key(event.window_time, event.row), left);
            let known = self.latest_known.partition_point(|before| *before <= event.known);
            let replaced = self.earliest_known.partition_point(|before| *before <= event.replaced);
            reached.max(known)..left.min(replaced)
        })
    }
}

/// How many of some ascending edges are not after a point. Events come nearly in the order of their window times, so
/// the last one's count is a good guess.
#[inline]
fn count_from_guess<T: Ord>(edges: &[T], point: T, guess: usize) -> usize {
    let (earlier, later) = edges.split_at(guess);
    let is_right = earlier.last().is_none_or(|edge| *edge <= point) && later.first().is_none_or(|edge| *edge > point);
    if is_right { guess } else { edges.partition_point(|edge| *edge <= point) }
}
