//! What stands for events that are in every window at hand: those of a heavy key, which are too many to load, and those
//! of earlier runs, which saved state keeps.

use std::ops::Range;

use super::{Fold, Input};
use crate::value::Column;

/// What [`Family::condense`](super::Family::condense) gives.
pub enum Condensed {
    /// The only events that can matter.
    Events(Vec<u32>),
    /// A word for each event. One event can stand for all that have its word.
    Classes(Vec<i64>),
    /// A state for the events and the earlier states.
    State(Partial),
}

/// A state that means the same beside any other events. It is never empty, and only its family can read its words.
pub type Partial = Vec<i64>;

/// The condensed events of a heavy key, as the engine hands them back.
#[derive(Clone, Copy)]
pub struct Core<'a> {
    /// For each event, how many it stands for. That is none if it is there only for another state.
    pub weights: &'a [u32],
    pub partials: &'a [Partial],
}

/// The events that stand for others. See [`crate::plan::Fold::summary`].
#[derive(Default)]
pub struct Summaries {
    /// Each event's place in `words`, unless no event has a summary.
    spans: Vec<Range<u32>>,
    words: Vec<i64>,
}

impl Summaries {
    pub const NONE: &Summaries = &Summaries { spans: Vec::new(), words: Vec::new() };

    /// For some rows of a column of summaries.
    pub fn new(column: Option<&Column>, rows: &[u32]) -> Summaries {
        let Some(column) = column.filter(|column| column.null_count() < column.len()) else {
            return Summaries::default();
        };
        let mut summaries = Summaries { spans: Vec::with_capacity(rows.len()), words: Vec::new() };
        for row in rows.iter().map(|row| *row as usize) {
            let start = summaries.words.len() as u32;
            if column.is_valid(row) {
                summaries.words.extend_from_slice(column.lists().words_of(row));
            }
            summaries.spans.push(start..summaries.words.len() as u32);
        }
        summaries
    }

    /// The [`Partial`] that an event stands for, in place of itself.
    #[inline]
    pub fn of(&self, event: usize) -> Option<&[i64]> {
        let span = self.spans.get(event).filter(|span| !span.is_empty())?;
        Some(&self.words[span.start as usize..span.end as usize])
    }

    /// How many events of its class an event stands for, itself included.
    #[inline]
    pub fn weight(&self, event: usize) -> u32 {
        self.of(event).map_or(1, |words| words[0] as u32)
    }

    pub fn all(&self) -> impl Iterator<Item = &[i64]> {
        (0..self.spans.len()).filter_map(|event| self.of(event))
    }
}

impl Input<'_> {
    /// The state of all the events, in order.
    pub fn total<F: Fold>(&self, fold: &F) -> F::State {
        fold.run_of(0..self.events, |_| true)
    }
}
