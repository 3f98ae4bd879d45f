//! The time rule as the docs state it, applied to one event after another.
//!
//! It shares no code with the engine's windows. The reference evaluator and the audit's `replay` hold the engine
//! against it, and `explain` shows its verdicts.

use crate::plan::{Fold, Reach};
use crate::spec::Window;

/// An event's times. `i64::MAX` is never.
#[derive(Clone, Copy)]
pub struct Moments {
    pub window_time: i64,
    pub known: i64,
    pub replaced: i64,
    /// Whether it passes the filters of its stream and its group.
    pub kept: bool,
}

/// A lookup takes the events that stand in `start..end` and are known before `known_before`.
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
    pub fn of(fold: &Fold, t: i64) -> Edges {
        let (closed, zone) = (fold.view.closed, fold.view.zone);
        let calendar = fold.view.calendar.then_some(zone);
        let left = |edge: i64| if closed.left { edge } else { edge + 1 };
        let right = |edge: i64| if closed.right { edge + 1 } else { edge };
        let anchor = match fold.view.reach {
            Reach::Back { offset } => offset.before(t, calendar),
            Reach::Ahead { gap, horizon, grace, dated } => {
                let start = gap.after(t, calendar);
                let end = horizon.after(start, calendar);
                let [start, end, last] = [start, end, grace.after(end, calendar)].map(|edge| edge - i64::from(dated));
                return Edges { start: left(start), end: right(end), known_before: right(last), anchor: end };
            }
        };
        let (start, end) = match fold.window {
            Window::All | Window::Last(_) | Window::Session(_) => (i64::MIN, right(anchor)),
            Window::Duration(length) => (left(length.before(anchor, calendar)), right(anchor)),
            Window::This(period) => (period.start(anchor, zone), right(anchor)),
            Window::Previous(period) => {
                let next = period.start(anchor, zone);
                (period.start(next - 1, zone), next)
            }
        };
        Edges { start, end, known_before: right(t), anchor }
    }

    /// `events` are those of one key, in event order.
    pub fn judge(&self, window: Window, events: &[Moments]) -> Vec<Verdict> {
        let alone = |event: &Moments| match event {
            _ if event.window_time >= self.end => Verdict::TooNew,
            _ if event.window_time < self.start => Verdict::TooOld,
            _ if event.known >= self.known_before => Verdict::NotYetKnown,
            _ if event.replaced < self.known_before => Verdict::Replaced,
            _ if !event.kept => Verdict::Filtered,
            _ => Verdict::Inside,
        };
        let mut verdicts: Vec<Verdict> = events.iter().map(alone).collect();
        let (mut later, mut ended) = (self.anchor, false);
        let newest_first = verdicts.iter_mut().zip(events).rev().filter(|(verdict, _)| **verdict == Verdict::Inside);
        for (newer, (verdict, event)) in newest_first.enumerate() {
            ended |= match window {
                Window::Last(count) => newer >= count as usize,
                Window::Session(gap) => {
                    gap.separates(event.window_time, std::mem::replace(&mut later, event.window_time))
                }
                _ => break,
            };
            *verdict = if ended { Verdict::TooOld } else { Verdict::Inside };
        }
        verdicts
    }
}
