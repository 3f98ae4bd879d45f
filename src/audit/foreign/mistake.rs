//! The usual mistakes of hand-written pipelines, each as a change to the time rule.

use super::pick::{Line, Pick};
use crate::audit::replay::{Lookup, Replay};
use crate::engine::rule::{Edges, EventTimes, Verdict};
use crate::spec::Window;
use crate::time::calendar::Period;
use crate::time::{DAY, HOUR, MINUTE, SECOND, lasting};
use crate::value::Value;

#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Honest,
    /// With `ties`, also the rows of the same instant that come before it, as in a rolling window over sorted rows.
    OwnEvent {
        ties: bool,
    },
    Instant,
    Everything {
        keeps_start: bool,
    },
    PeriodEnd {
        period: Period,
        keeps_start: bool,
    },
    Ahead {
        by: i64,
        keeps_start: bool,
    },
    Picked(Pick),
}

#[derive(Clone, Copy)]
pub struct Mistake {
    pub reach: Reach,
    /// Takes every row as known at its time, and of versions the last.
    pub ignores_known: bool,
    /// Leaves out an event on the window's left edge, as a window of `(t - w, t]` does.
    pub open_left: bool,
}

/// The mistakes in the order in which they are tried. Within one list the best fit is taken, and the first of equals.
pub fn catalogue() -> Vec<Vec<Mistake>> {
    let either = [true, false];
    let periods = Period::ALL
        .iter()
        .flat_map(|(_, period)| either.map(|keeps_start| Reach::PeriodEnd { period: *period, keeps_start }));
    let days = (1..=31).chain([45, 60, 90, 120, 180, 365]).map(|days| days * DAY);
    let hours = (1..=72).filter(|hours| hours % 24 != 0).map(|hours| hours * HOUR);
    let minutes = [1, 2, 3, 5, 10, 15, 20, 30, 45, 90, 150, 210, 270, 330, 570].map(|minutes| minutes * MINUTE);
    let distances = days.chain(hours).chain(minutes).chain([1, 2, 5, 10, 15, 30].map(|seconds| seconds * SECOND));
    let kinds: [Vec<Reach>; 9] = [
        either.map(|ties| Reach::OwnEvent { ties: !ties }).into(),
        vec![Reach::Instant],
        vec![Reach::Honest],
        either.map(|keeps_start| Reach::Everything { keeps_start: !keeps_start }).into(),
        vec![Reach::Picked(Pick::AllButOwn)],
        periods.collect(),
        // On a regular grid these are also a fixed time ahead, which says less.
        Pick::joins().into_iter().map(Reach::Picked).collect(),
        Pick::centred().into_iter().map(Reach::Picked).collect(),
        distances.flat_map(|by| either.map(|keeps_start| Reach::Ahead { by, keeps_start })).collect(),
    ];
    let list = |reaches: &[Reach], ignores_known| {
        let variants =
            |reach: &Reach| [false, true].map(|open_left| Mistake { reach: *reach, ignores_known, open_left });
        let has_use = |mistake: &Mistake| !(mistake.open_left && matches!(mistake.reach, Reach::Picked(_)));
        reaches.iter().flat_map(variants).filter(has_use).collect()
    };
    // An edge that is merely open comes first, so that no leak is blamed for it. Two mistakes at once come last.
    let alone = kinds.iter().map(|reaches| list(reaches, reaches[0] == Reach::Honest));
    let together = kinds.iter().filter(|reaches| reaches[0] != Reach::Honest).map(|reaches| list(reaches, true));
    [list(&[Reach::Honest], false)].into_iter().chain(alone).chain(together).collect()
}

impl Mistake {
    /// `None` if it reads nothing that it should not.
    pub fn cause(&self) -> Option<&'static str> {
        Some(match self.reach {
            Reach::Honest => return self.ignores_known.then_some("ignores-known-time"),
            Reach::OwnEvent { .. } => "includes-self",
            Reach::Instant => "includes-same-instant",
            Reach::Everything { .. } => "whole-history",
            Reach::PeriodEnd { .. } => "end-of-period",
            Reach::Ahead { .. } => "looks-ahead",
            Reach::Picked(pick) => pick.cause(),
        })
    }

    /// What the column does, and what to change in the pipeline.
    pub fn describe(&self) -> (String, &'static str) {
        let (what, fix) = match self.reach {
            Reach::Honest => (
                "reads rows before they were known".into(),
                "join on the time at which each row arrived, not on the time that it is about",
            ),
            Reach::OwnEvent { .. } => (
                "counts the row's own event".into(),
                "end the window before the row: closed=\"left\" in pandas and Polars, 1 PRECEDING in SQL",
            ),
            Reach::Instant => (
                "reads events at the row's own instant".into(),
                "join on an earlier time: < in place of <=, or allow_exact_matches=False",
            ),
            Reach::Everything { .. } => {
                ("reads all of the future".into(), "aggregate the events before each row, not the whole table")
            }
            Reach::PeriodEnd { period, .. } => (
                format!("reads to the end of the row's own {}", Period::ALL[period as usize].0),
                "join each total to the period after the one that it sums up",
            ),
            Reach::Ahead { by, .. } => {
                (format!("looks {} ahead", lasting(by)), "look for a shifted window or join, or times in two zones")
            }
            Reach::Picked(pick) => {
                let (what, fix) = pick.describe();
                (what.into(), fix)
            }
        };
        (
            if self.ignores_known && self.reach != Reach::Honest {
                format!("{what}, and ignores known times")
            } else {
                what
            },
            fix,
        )
    }

    /// A lookup's value with this mistake made. `own` is the asking event, if it is among the lookup's.
    pub fn value(&self, replay: &Replay<'_>, lookup: &Lookup, own: Option<usize>) -> Value {
        let mut edges = Edges::of(replay.fold, lookup.at);
        let mut window = replay.fold.window;
        let is_ahead = matches!(window, Window::Next(_));
        let zone = replay.fold.view.calendar.zone;
        edges.start +=
            i64::from(self.open_left && replay.fold.view.closed.left && matches!(window, Window::Duration(_)));
        let (start, end) = match self.reach {
            Reach::Picked(pick) => {
                return match pick.events(&Line::new(replay, lookup, own, self.ignores_known)) {
                    Some(events) => fold_of(replay, lookup, events),
                    None => replay.value(lookup, replay.classify(lookup)),
                };
            }
            Reach::Honest | Reach::OwnEvent { .. } => (edges.start, edges.end),
            // These end at no fixed place in the past, so only what they know can be wrong.
            _ if matches!(window, Window::Next(_) | Window::Instant) => (edges.start, edges.end),
            Reach::Instant => (edges.start, edges.anchor + 1),
            Reach::Everything { keeps_start: true } => (edges.start, i64::MAX),
            Reach::Everything { .. } => {
                window = Window::All;
                (i64::MIN, i64::MAX)
            }
            Reach::PeriodEnd { period, keeps_start } => {
                let end = period.next(period.start(edges.anchor, zone), zone);
                let moved = if let Window::Duration(_) = window {
                    edges.start + (end - edges.end)
                } else {
                    period.start(edges.anchor, zone)
                };
                (if keeps_start { edges.start } else { moved }, end)
            }
            Reach::Ahead { by, keeps_start } => {
                (if keeps_start || edges.start == i64::MIN { edges.start } else { edges.start + by }, edges.end + by)
            }
        };
        edges =
            Edges { start, end, known_before: edges.known_before.max(if is_ahead { i64::MIN } else { end }), ..edges };
        let moments = |event: usize| {
            let honest = replay.moments[event];
            let time = replay.times[event];
            let is_own = |own: usize| match self.reach {
                Reach::OwnEvent { ties } => {
                    event == own || ties && time == replay.times[own] && replay.rows[event] < replay.rows[own]
                }
                _ => false,
            };
            match own.is_some_and(is_own) {
                true => EventTimes { window_time: end - 1, known: end - 1, replaced: i64::MAX, ..honest },
                false if self.ignores_known => EventTimes {
                    window_time: time,
                    known: if is_ahead { i64::MIN } else { time },
                    replaced: i64::MAX,
                    kept: honest.kept && honest.replaced == i64::MAX,
                },
                false => honest,
            }
        };
        let mut events: Vec<(usize, EventTimes)> =
            lookup.events.clone().unwrap_or_default().map(|event| (event, moments(event))).collect();
        events.sort_by_key(|(_, moments)| moments.window_time);
        let verdicts = edges.classify(window, &events.iter().map(|(_, moments)| *moments).collect::<Vec<_>>());
        replay.value(lookup, events.iter().map(|(event, _)| *event).zip(verdicts))
    }
}

/// The fold of just these events.
pub fn fold_of(replay: &Replay<'_>, lookup: &Lookup, events: Vec<usize>) -> Value {
    replay.value(lookup, events.into_iter().map(|event| (event, Verdict::Inside)))
}
