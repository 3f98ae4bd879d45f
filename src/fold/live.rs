//! States for a server, which meets events one at a time and cannot number or rank their values beforehand.
//!
//! A family presents such a state with the code that presents its batch state, so the two agree in every bit. Counts
//! have 64 bits, since a server's events never end.

use std::sync::Arc;

use super::{Arg, Call};
use crate::value::{Value, key, ordinal};

/// The state of one window of one key in a server.
///
/// Events enter and leave in any order, since they can be late or corrected, and a window can move back. Each step
/// should cost O(log n) at most. The value must depend only on which events are held, and must equal a build's in every
/// bit. For `sum(x)`, as a window slides over the values 3, 9 and 4:
///
/// ```text
/// update(3), update(9)      evaluate = 12
/// update(4), retract(3)     evaluate = 13
/// retract(4), retract(9)    evaluate = 0
/// ```
///
/// [`Family`](super::Family) has a whole example. Many folds need no accumulator of their own: see `top_n.rs` for those
/// that choose events, and `multiset.rs` for those that count values.
pub trait Accumulator: Send {
    /// Adds an event: a count goes up by one.
    ///
    /// Called as an event that counts enters the window, or becomes known within it. It may be older than all those
    /// that are held, so a fold that depends on their order goes by [`Item::sort_key`].
    fn update(&mut self, item: Item<'_>);

    /// Undoes an earlier [`update`](Accumulator::update) with an equal item: a count goes down by one.
    ///
    /// Called as an event leaves the window, or is replaced by a later version. It need not be the oldest, so `max`
    /// must hold the runners-up too.
    fn retract(&mut self, item: Item<'_>);

    /// Adds an event that will never be retracted.
    ///
    /// Called as an unbounded window takes over an event that is evicted, and to fold a key's few events afresh for one
    /// lookup. Override it if that takes less room: of these events, `max` holds only the greatest.
    fn update_permanent(&mut self, item: Item<'_>) {
        self.update(item);
    }

    /// Adds for good the events that `item` stands for, by its summary from saved state.
    ///
    /// Called only if the family condenses to a state, which the summary then is, or to classes, when it is the one
    /// count of the events in the item's class. The default is right where that count makes no difference.
    fn absorb(&mut self, item: Item<'_>, _summary: &[i64]) {
        self.update_permanent(item);
    }

    /// The value for the events that are held, which may be none.
    ///
    /// Called for each lookup and each of the calls that the accumulator was made for. `probe` is what the lookup
    /// brings (see [`Probe`](super::Probe)), or else null. It may update a cache, on which no value may depend.
    fn evaluate(&mut self, call: &Call, probe: &Value) -> Value;
}

/// One event that counts.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub sort_key: &'a SortKey,
    /// As [`Entry::args`](super::Entry::args) lists them. One that the fold does not take is null.
    pub args: [&'a Value; 2],
}

/// Where an event is in the order of a window.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SortKey {
    pub window_time: i64,
    pub position: Arc<Position>,
}

/// Where a row is in event order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub time: i64,
    /// The number of the path that it came by, through the merges behind its stream.
    pub lane: u32,
    /// The value of its source's `order`.
    pub order: Value,
    /// The `serial` of the row that it fills in, or else its own.
    pub event: u64,
    pub serial: u64,
    /// Its number among the rows that are unnested from that one, or else 0.
    pub item: u32,
}

/// One value in [`Form::Number`](super::Form::Number).
pub(super) struct Number {
    pub word: i64,
    is_float: bool,
}

impl Number {
    pub fn of(value: &Value) -> Number {
        match value {
            Value::Float(x) => Number { word: ordinal(x.to_bits() as i64), is_float: true },
            other => Number { word: other.word().unwrap_or(0), is_float: false },
        }
    }

    /// As the argument of a batch state that has one event.
    pub fn as_arg(&self) -> Arg<'_> {
        Arg { words: std::slice::from_ref(&self.word), floats: self.is_float }
    }
}

/// One value in [`Form::Hashed`](super::Form::Hashed).
pub(super) fn hashed(value: &Value) -> u64 {
    key::hash(&key::text(value))
}

#[cfg(test)]
impl SortKey {
    /// One of some keys that differ only in their serials.
    pub(super) fn numbered(serial: u64) -> SortKey {
        let position = Position { time: 0, lane: 0, order: Value::Null, event: 0, serial, item: 0 };
        SortKey { window_time: 0, position: position.into() }
    }
}
