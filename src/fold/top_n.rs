//! The accumulator of the folds that choose a few events: those with the least keys.
//!
//! A key holds the value to hand back. Any event that can be retracted may come to lead, so all of those are held. Of
//! the permanent ones only the n least are.

use std::collections::VecDeque;

use super::Call;
use super::live::{Accumulator, Item};
use super::multiset::Multiset;
use crate::value::Value;

/// A key for a value that is chosen by something other than itself.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Candidate<O> {
    pub order: O,
    pub value: Value,
}

impl<O> Candidate<O> {
    /// The value is the item's first argument.
    pub fn new(order: O, item: Item<'_>) -> Candidate<O> {
        Candidate { order, value: item.args[0].clone() }
    }
}

struct TopN<K, KeyOf, Present> {
    n: usize,
    retractable: Multiset<K>,
    /// In order.
    permanent: VecDeque<K>,
    key_of: KeyOf,
    present: Present,
}

/// `present` is given at least the `n` least keys, in order, with the call and the probe.
pub fn top_n<K: Ord + Send + 'static>(
    n: usize,
    key_of: impl Fn(Item<'_>) -> K + Send + 'static,
    present: impl Fn(&mut dyn Iterator<Item = &K>, &Call, &Value) -> Value + Send + 'static,
) -> Box<dyn Accumulator> {
    Box::new(TopN { n, retractable: Multiset::default(), permanent: VecDeque::new(), key_of, present })
}

/// The same for one event. With none, the value is null.
pub fn top_one<K: Ord + Send + 'static>(
    key_of: impl Fn(Item<'_>) -> K + Send + 'static,
    present: impl Fn(&K, &Call, &Value) -> Value + Send + 'static,
) -> Box<dyn Accumulator> {
    top_n(1, key_of, move |keys, call, probe| keys.next().map(|key| present(key, call, probe)).into())
}

impl<K, KeyOf, Present> Accumulator for TopN<K, KeyOf, Present>
where
    K: Ord + Send,
    KeyOf: Fn(Item<'_>) -> K + Send,
    Present: Fn(&mut dyn Iterator<Item = &K>, &Call, &Value) -> Value + Send,
{
    fn update(&mut self, item: Item<'_>) {
        self.retractable.insert((self.key_of)(item));
    }

    fn retract(&mut self, item: Item<'_>) {
        self.retractable.remove((self.key_of)(item));
    }

    fn update_permanent(&mut self, item: Item<'_>) {
        let key = (self.key_of)(item);
        let index = self.permanent.partition_point(|own| *own <= key);
        if index < self.n {
            self.permanent.truncate(self.n - 1);
            self.permanent.insert(index, key);
        }
    }

    fn evaluate(&mut self, call: &Call, probe: &Value) -> Value {
        let mut retractable = self.retractable.counts().keys().peekable();
        let mut permanent = self.permanent.iter().peekable();
        let mut merged = std::iter::from_fn(|| {
            retractable.next_if(|key| permanent.peek().is_none_or(|other| key < other)).or_else(|| permanent.next())
        });
        (self.present)(&mut merged, call, probe)
    }
}
