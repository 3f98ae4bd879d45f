//! The time rule as the docs state it, applied to one event after another.
//!
//! It shares no code with the engine's windows. The reference evaluator and the audit's `replay` hold the engine
//! against it, and `explain` shows its verdicts.

use crate::plan::{Fold, Reach};
use crate::spec::Window;

/// An event's times. `i64::MAX` is never.
#[derive(Clone, Copy)]
pub struct EventTimes {
    pub window_time: i64,
    pub known: i64,
    pub replaced: i64,
    /// Whether it passes the filters of its stream and its group.
    pub kept: bool,
}

/// A lookup takes the events whose window time is in `start..end` and that are known before `known_before`.
#[derive(Clone, Copy, PartialEq)]
pub struct Edges {
    pub start: i64,
    pub end: i64,
    pub known_before: i64,
    /// The instant that the window is counted back from.
    pub anchor: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Inside,
    TooOld,
    TooNew,
    NotYetKnown,
    Replaced,
    Filtered,
}

impl Edges {
    /// The edges of a fold's lookup at the instant `t`.
    pub fn of(fold: &Fold, t: i64) -> Edges {
        let closed = fold.view.closed;
        let calendar = fold.view.calendar;
        let zone = calendar.zone;
        let left = |edge: i64| if closed.left { edge } else { edge + 1 };
        let right = |edge: i64| if closed.right { edge + 1 } else { edge };
        let anchor = match fold.view.reach {
            Reach::Back { offset } => offset.before(t, calendar),
            Reach::Ahead { gap, horizon, grace, dated } => {
                let start = gap.after(t, calendar);
                let end = horizon.after(start, calendar);
                let last_known = grace.after(end, calendar);
                let shift = i64::from(dated);
                return Edges {
                    start: left(start - shift),
                    end: right(end - shift),
                    known_before: right(last_known - shift),
                    anchor: end - shift,
                };
            }
        };
        let (start, end) = match fold.window {
            Window::All | Window::Last(_) | Window::Session(_) => (i64::MIN, right(anchor)),
            Window::Duration(length) => (left(length.before(anchor, calendar)), right(anchor)),
            Window::Range { near, far } => (left(far.before(t, calendar)), right(near.before(t, calendar))),
            Window::Instant => (t, t + 1),
            Window::Next(length) => (left(t), length.map_or(i64::MAX, |length| right(length.after(t, calendar)))),
            Window::This(period) => (period.start(anchor, zone), right(anchor)),
            Window::Previous(period) => {
                let next = period.start(anchor, zone);
                (period.start(next - 1, zone), next)
            }
        };
        Edges { start, end, known_before: right(t), anchor }
    }

    /// A verdict for each event. They are those of one key, in event order.
    pub fn classify(&self, window: Window, events: &[EventTimes]) -> Vec<Verdict> {
        let mut verdicts: Vec<Verdict> = events.iter().map(|event| self.classify_alone(event)).collect();
        // A `lastN` or a session then goes back through the events that are inside, until it has ended.
        let newest_first = verdicts.iter_mut().zip(events).rev().filter(|(verdict, _)| **verdict == Verdict::Inside);
        let mut later = self.anchor;
        let mut has_ended = false;
        for (newer_events, (verdict, event)) in newest_first.enumerate() {
            has_ended |= match window {
                Window::Last(count) => newer_events >= count as usize,
                Window::Session(gap) => gap.separates(event.window_time, later),
                Window::All | Window::Duration(_) | Window::This(_) | Window::Previous(_) => break,
                Window::Range { .. } | Window::Instant | Window::Next(_) => break,
            };
            later = event.window_time;
            if has_ended {
                *verdict = Verdict::TooOld;
            }
        }
        verdicts
    }

    /// The verdict on an event, whatever other events there are.
    fn classify_alone(&self, event: &EventTimes) -> Verdict {
        if event.window_time >= self.end {
            Verdict::TooNew
        } else if event.window_time < self.start {
            Verdict::TooOld
        } else if event.known >= self.known_before {
            Verdict::NotYetKnown
        } else if event.replaced < self.known_before {
            Verdict::Replaced
        } else if !event.kept {
            Verdict::Filtered
        } else {
            Verdict::Inside
        }
    }
}
