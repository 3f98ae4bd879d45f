//! How far back from its row's instant a column reads.

use std::fmt;

use super::{Graph, Id, Op, Reach, View, column_ops};
use crate::spec::Window;
use crate::time;

/// The later kinds reach further.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lookback {
    /// At most so many microseconds, but for changes of the clocks.
    Within(i64),
    /// To events that may be of any age.
    LastEvents(u32),
    Session,
    AllHistory,
}

impl Lookback {
    const NONE: Lookback = Lookback::Within(0);

    /// For a fold of values that themselves look back.
    fn then(self, further: Lookback) -> Lookback {
        match (self, further) {
            (Lookback::Within(own), Lookback::Within(more)) => Lookback::Within(own.saturating_add(more)),
            (own, Lookback::NONE) | (Lookback::NONE, own) => own,
            _ => Lookback::AllHistory,
        }
    }

    pub fn micros(self) -> Option<i64> {
        if let Lookback::Within(micros) = self { Some(micros) } else { None }
    }
}

impl fmt::Display for Lookback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Lookback::Within(0) => Ok(()),
            Lookback::Within(micros) => f.write_str(&time::lasting(*micros)),
            Lookback::LastEvents(count) => write!(f, "last{count}"),
            Lookback::Session => f.write_str("a session"),
            Lookback::AllHistory => f.write_str("all history"),
        }
    }
}

impl View {
    pub fn lookback(&self, window: Window) -> Lookback {
        let Reach::Back { offset } = self.reach else { return Lookback::NONE };
        let length = match window {
            Window::All => return Lookback::AllHistory,
            Window::Last(count) => return Lookback::LastEvents(count),
            Window::Session(_) => return Lookback::Session,
            Window::Duration(length) | Window::Range { far: length, .. } => length.micros(),
            Window::This(period) => period.longest(),
            Window::Previous(period) => 2 * period.longest(),
            Window::Instant | Window::Next(_) => 0,
        };
        Lookback::Within(offset.micros() + length)
    }
}

impl Graph {
    /// For each node, by its index. That of a row set is what it takes to tell its rows.
    pub fn lookbacks(&self) -> Vec<Lookback> {
        let mut all: Vec<Lookback> = Vec::with_capacity(self.len());
        for id in self.ids() {
            let furthest = |ids: Vec<Id>| ids.iter().map(|id| all[id.index()]).max().unwrap_or(Lookback::NONE);
            let of_inputs = || furthest(self[id].op.inputs());
            let delayed = |rows: Id| {
                let delay = self.passage(rows).and_then(|passage| passage.shift()).map_or(0, |shift| shift.by.micros());
                Lookback::Within(delay).then(of_inputs())
            };
            all.push(match &self[id].op {
                Op::Fold(fold) => {
                    let of_events = fold.of_events().chain(fold.events.keys.iter().copied());
                    let of_events = furthest(of_events.chain([self.rows(fold.events.window_time)]).collect());
                    fold.view.lookback(fold.window).then(of_events).max(furthest(fold.asked_with().collect()))
                }
                Op::Ticks(ticks) => ticks
                    .within
                    .map_or(Lookback::AllHistory, |within| Lookback::Within(within.micros()))
                    .then(of_inputs()),
                Op::FirstKnown { .. } => Lookback::AllHistory,
                Op::Merge(_) => delayed(id).max(furthest(self.input_rows(id))),
                Op::Project(_) => delayed(self.rows(id)),
                Op::Source(_) | Op::Const(_) | Op::CompleteUntil(_) | Op::Scan(_) | Op::Tick | Op::Place => {
                    Lookback::NONE
                }
                Op::Item(_) | Op::Call(..) | Op::Reduce(_) | Op::JoinIndex { .. } | Op::Take { .. } => of_inputs(),
            });
        }
        all
    }

    /// The row sets that a row set is made from.
    pub fn input_rows(&self, rows: Id) -> Vec<Id> {
        match &self[rows].op {
            Op::Merge(inputs) => inputs.iter().filter_map(|input| self[input.time].rows).collect(),
            Op::Ticks(ticks) => Vec::from_iter(self[ticks.events.window_time].rows),
            Op::Source(_) | column_ops!() => Vec::new(),
        }
    }
}
