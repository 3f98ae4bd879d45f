//! Mistakes that choose events in a way of their own, and not by moving a window's edges.

use crate::audit::replay::{Lookup, Replay};
use crate::engine::rule::Edges;
use crate::spec::Window;

#[derive(Clone, Copy, PartialEq)]
pub enum Pick {
    /// The nearest event on either side, and of two the earlier. With `exact` it may be at the row's instant.
    Nearest {
        exact: bool,
    },
    Next {
        exact: bool,
    },
    /// The point-in-time value, or where that is null, the next event that has one.
    FilledAfter,
    /// The last event, after its null was filled from the next.
    FilledBefore,
    /// With `on_event` the centre is the last event, as when a log is rolled over and then joined.
    Centred {
        on_event: bool,
        holds_start: bool,
        holds_end: bool,
    },
    AllButOwn,
}

impl Pick {
    pub fn joins() -> Vec<Pick> {
        let exact = [true, false];
        let joins =
            exact.map(|exact| Pick::Nearest { exact }).into_iter().chain(exact.map(|exact| Pick::Next { exact }));
        joins.chain([Pick::FilledAfter, Pick::FilledBefore]).collect()
    }

    pub fn centred() -> Vec<Pick> {
        let edges = [(false, true), (true, false), (true, true), (false, false)];
        let around =
            |on_event| edges.map(|(holds_start, holds_end)| Pick::Centred { on_event, holds_start, holds_end });
        [around(false), around(true)].concat()
    }

    pub fn cause(self) -> &'static str {
        match self {
            Pick::Nearest { .. } => "nearest-join",
            Pick::Next { .. } => "forward-join",
            Pick::FilledAfter | Pick::FilledBefore => "backward-fill",
            Pick::Centred { .. } => "centred-window",
            Pick::AllButOwn => "leave-one-out",
        }
    }

    /// What the column does, and what to change in the pipeline.
    pub fn describe(self) -> (&'static str, &'static str) {
        const BACKWARD: &str = "take the last event before the row: direction=\"backward\" in merge_asof";
        match self {
            Pick::Nearest { .. } => ("takes the nearest event, even if that comes later", BACKWARD),
            Pick::Next { .. } => ("takes the next event after the row", BACKWARD),
            Pick::FilledAfter | Pick::FilledBefore => {
                ("fills its nulls with later values", "leave them null, or fill from earlier rows: ffill, not bfill")
            }
            Pick::Centred { .. } => {
                ("has a window that is centred on the row", "end the window before the row: center=False")
            }
            Pick::AllButOwn => (
                "reads every event of its key but its own, the later ones too",
                "aggregate the events before each row: leaving out one row leaves in the future",
            ),
        }
    }

    /// The events that it folds, in order, or `None` if it leaves this lookup as it should be.
    pub fn events(self, line: &Line<'_>) -> Option<Vec<usize>> {
        let events = &line.events;
        let before = events.partition_point(|event| event.time < line.at);
        let through = events.partition_point(|event| event.time <= line.at);
        let is_counted = |event: &&Event| line.replay.counted[event.place];
        let chosen: Vec<&Event> = match self {
            Pick::Nearest { exact } => {
                let earlier = events[..if exact { through } else { before }].last();
                let both = earlier.into_iter().chain(events.get(through));
                both.min_by_key(|event| event.time.abs_diff(line.at)).into_iter().collect()
            }
            Pick::Next { exact } => events.get(if exact { before } else { through }).into_iter().collect(),
            Pick::FilledAfter if !line.replay.value(line.lookup, line.replay.classify(line.lookup)).is_null() => {
                return None;
            }
            Pick::FilledAfter => events[before..].iter().find(is_counted).into_iter().collect(),
            Pick::FilledBefore => events[before.checked_sub(1)?..].iter().find(is_counted).into_iter().collect(),
            Pick::Centred { on_event, holds_start, holds_end } => match line.replay.fold.window {
                Window::Duration(length) => {
                    let centre = if on_event { events[through.checked_sub(1)?].time } else { line.at };
                    let start = centre - length.micros() / 2 + i64::from(!holds_start);
                    let end = centre + length.micros() / 2 + i64::from(holds_end);
                    events.iter().filter(|event| (start..end).contains(&event.time)).collect()
                }
                Window::Last(count) => {
                    let own = events.iter().position(|event| Some(event.place) == line.own);
                    let end = own.map_or(through, |own| own + 1) + (count as usize - 1) / 2;
                    events[end.saturating_sub(count as usize)..end.min(events.len())].iter().collect()
                }
                Window::All | Window::This(_) | Window::Previous(_) | Window::Session(_) => return None,
                Window::Range { .. } | Window::Instant | Window::Next(_) => return None,
            },
            Pick::AllButOwn => {
                let own = line.own?;
                events.iter().filter(|event| event.place != own).collect()
            }
        };
        Some(chosen.into_iter().map(|event| event.place).collect())
    }
}

/// All events of a lookup's key that pass the filters, in their last versions and in order.
pub struct Line<'a> {
    replay: &'a Replay<'a>,
    lookup: &'a Lookup,
    own: Option<usize>,
    at: i64,
    pub events: Vec<Event>,
}

pub struct Event {
    /// In the replay.
    pub place: usize,
    time: i64,
}

impl<'a> Line<'a> {
    /// An event stands where it became known, or with `ignores_known` where it happened.
    pub fn new(replay: &'a Replay<'a>, lookup: &'a Lookup, own: Option<usize>, ignores_known: bool) -> Line<'a> {
        let event = |place: usize| {
            let moments = replay.moments[place];
            let time = if ignores_known { replay.times[place] } else { moments.known };
            (moments.kept && moments.replaced == i64::MAX && time < i64::MAX).then_some(Event { place, time })
        };
        let mut events = Vec::from_iter(lookup.events.clone().unwrap_or_default().filter_map(event));
        events.sort_by_key(|event| (event.time, replay.rows[event.place]));
        Line { replay, lookup, own, at: Edges::of(replay.fold, lookup.at).anchor, events }
    }
}
