//! States for a server, which meets events one at a time and cannot number or rank their values beforehand.
//!
//! Events enter and leave in any order, each in O(log n) at most. A family presents such a state with the code that
//! presents its batch state, so the two agree in every bit. Counts have 64 bits, since a server's events never end.

use std::collections::btree_map::Entry::Occupied;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::{Arg, Call, Cell};
use crate::value::{Type, Value, key, ordinal};

/// Where a row is in event order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub time: i64,
    /// Which way it came by, through the merges behind its stream.
    pub lane: u32,
    pub order: Value,
    /// The `serial` of the row that it fills in, or else its own.
    pub event: u64,
    pub serial: u64,
}

/// Where an event is in the order of a window.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub window_time: i64,
    pub place: Arc<Place>,
}

/// One event that counts. An argument that the fold does not take is null.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub rank: &'a Rank,
    pub args: [&'a Value; 2],
}

pub trait Accumulator: Send {
    /// `by` is 1 as the event enters, and -1 as it leaves.
    fn change(&mut self, item: Item<'_>, by: i32);

    /// Adds an event that will never leave, which a state may do in less room.
    fn keep(&mut self, item: Item<'_>) {
        self.change(item, 1);
    }

    fn value(&mut self, call: &Call, probe: &Value) -> Value;
}

impl Item<'_> {
    /// An argument in [`super::Form::Number`], as [`number`] takes it.
    pub(super) fn word(&self, arg: usize) -> (i64, bool) {
        match self.args[arg] {
            Value::Float(x) => (ordinal(x.to_bits() as i64), true),
            other => (other.word().unwrap_or(0), false),
        }
    }
}

/// An argument of one event.
pub(super) fn number((word, floats): &(i64, bool)) -> Arg<'_> {
    Arg { words: std::slice::from_ref(word), floats: *floats }
}

/// A value in [`super::Form::Hashed`].
pub(super) fn hashed(value: &Value) -> u64 {
    key::hash(&key::text(value))
}

impl Call {
    /// The value of a cell that is no word of an argument. `ty` is the first argument's type.
    pub(super) fn computed(&self, cell: Cell, ty: &Type) -> Value {
        match cell {
            Cell::Overflow => Value::fault("integer overflow"),
            Cell::Word(word) => Value::from_word(&self.entry.result(ty), word),
            _ => Value::Null,
        }
    }
}

/// How often each thing is held.
pub(super) struct Channel<K>(pub BTreeMap<K, u64>);

impl<K> Default for Channel<K> {
    fn default() -> Channel<K> {
        Channel(BTreeMap::new())
    }
}

impl<K: Ord> Channel<K> {
    /// Gives the count before and after.
    pub fn change(&mut self, key: K, by: i32) -> (u64, u64) {
        match self.0.entry(key) {
            Occupied(count) if by < 0 && *count.get() == 1 => (count.remove(), 0),
            count => {
                let count = count.or_default();
                let after = count.wrapping_add_signed(by.into());
                (std::mem::replace(count, after), after)
            }
        }
    }
}

/// For the folds that choose a few events: those with the least keys. A key ends in the value to hand back.
struct Leaders<K, Key, Present> {
    held: Channel<K>,
    /// The least of the keys that are kept for good, in order.
    kept: VecDeque<K>,
    most: usize,
    key: Key,
    present: Present,
}

/// `present` is given at least the `most` least keys, in order.
pub(super) fn leaders<K: Ord + Send + 'static>(
    most: usize,
    key: impl Fn(Item<'_>) -> K + Send + 'static,
    present: impl Fn(&mut dyn Iterator<Item = &K>, &Call, &Value) -> Value + Send + 'static,
) -> Box<dyn Accumulator> {
    Box::new(Leaders { held: Channel::default(), kept: VecDeque::new(), most, key, present })
}

/// The same for one event.
pub(super) fn leader<K: Ord + Send + 'static>(
    key: impl Fn(Item<'_>) -> K + Send + 'static,
    present: impl Fn(&K, &Call, &Value) -> Value + Send + 'static,
) -> Box<dyn Accumulator> {
    leaders(1, key, move |keys, call, probe| keys.next().map(|key| present(key, call, probe)).into())
}

impl<K, Key, Present> Accumulator for Leaders<K, Key, Present>
where
    K: Ord + Send,
    Key: Fn(Item<'_>) -> K + Send,
    Present: Fn(&mut dyn Iterator<Item = &K>, &Call, &Value) -> Value + Send,
{
    fn change(&mut self, item: Item<'_>, by: i32) {
        self.held.change((self.key)(item), by);
    }

    fn keep(&mut self, item: Item<'_>) {
        let key = (self.key)(item);
        let place = self.kept.partition_point(|kept| *kept <= key);
        if place < self.most {
            self.kept.truncate(self.most - 1);
            self.kept.insert(place, key);
        }
    }

    fn value(&mut self, call: &Call, probe: &Value) -> Value {
        let (mut held, mut kept) = (self.held.0.keys().peekable(), self.kept.iter().peekable());
        let mut least = std::iter::from_fn(|| {
            held.next_if(|held| kept.peek().is_none_or(|kept| held < kept)).or_else(|| kept.next())
        });
        (self.present)(&mut least, call, probe)
    }
}
