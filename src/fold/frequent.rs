//! Folds of how often each value occurs. The state holds a count for each value, and an event costs O(log n).

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::Returns::{Argument, Float, ListOfArgument};
use super::live::{Accumulator, Channel, Item};
use super::ranks::Ranks;
use super::{Call, Cell, Condensed, Entry, Family, Form, Input, Runner, Setting, Tally};
use crate::value::{Type, Value};

const MODE: u8 = 0;
const TOP: u8 = 1;
const ENTROPY: u8 = 2;

const X: &[Form] = &[Form::Ordered];

/// `c·log2(c)` is 0 or at least 2, so as a float it is a whole multiple of one over this.
const SCALE: f64 = (1_u64 << 52) as f64;

pub struct Frequent;

impl Family for Frequent {
    const ENTRIES: &'static [Entry] = &[
        Entry::new(
            MODE,
            "mode(x)",
            X,
            Argument,
            ["The most frequent value; the smaller on a tie.", "mode(amount)", "10"],
        ),
        Entry::new(
            TOP,
            "top_k(x, k)",
            X,
            ListOfArgument,
            ["The `k` most frequent values, in that order.", "top_k(amount, 2)", "[10,30]"],
        )
        .with(Setting::Length),
        Entry::new(
            ENTROPY,
            "entropy(x)",
            X,
            Float,
            ["The entropy of the values' frequencies, in bits.", "entropy(amount)", "1.5"],
        ),
    ];

    fn run(input: &Input<'_>, runner: impl Runner) {
        let ranks = Ranks::new(input.args[0].words.iter().copied());
        runner.tally(|| Counts {
            ranks: &ranks,
            counts: vec![0; ranks.words.len()],
            standings: Standings::new(&input.calls),
        });
    }

    fn condense(input: &Input<'_>) -> Condensed {
        Condensed::Classes(input.args[0].words.into())
    }

    fn live(calls: &[Call], _: &Type) -> Box<dyn Accumulator> {
        Box::new((Channel::default(), Standings::new(calls)))
    }

    #[cfg(test)]
    fn define(call: &Call, seen: &super::Seen<'_>) -> Value {
        let count = |value: &Value| seen.args[0].iter().filter(|other| *other == value).count() as u64;
        let order: BTreeSet<(Reverse<u64>, &Value)> =
            seen.args[0].iter().map(|value| (Reverse(count(value)), value)).collect();
        match call.entry.id {
            MODE => order.first().map(|(_, value)| (*value).clone()).into(),
            TOP => Value::List(order.iter().take(call.setting as usize).map(|(_, value)| (*value).clone()).collect()),
            _ => Value::float(entropy(seen.count as u64, order.iter().map(|(count, _)| weight(count.0)).sum())),
        }
    }
}

/// `c·log2(c)` in fixed point, so that a sum of these does not depend on their order.
fn weight(count: u64) -> i128 {
    if count < 2 { 0 } else { (count as f64 * libm::log2(count as f64) * SCALE) as i128 }
}

fn entropy(total: u64, weights: i128) -> f64 {
    (weight(total) - weights) as f64 / SCALE / total as f64
}

/// What is read of the counts of values, each of which is a `K`.
struct Standings<K> {
    total: u64,
    /// The window's values with their counts, if `mode` or `top_k` is asked for.
    leaders: Option<BTreeSet<(Reverse<u64>, K)>>,
    /// The sum of the counts' weights, if `entropy` is.
    weights: Option<i128>,
}

impl<K: Ord + Clone> Standings<K> {
    fn new(calls: &[Call]) -> Standings<K> {
        let asked = |entropy: bool| calls.iter().any(|call| (call.entry.id == ENTROPY) == entropy);
        Standings { total: 0, leaders: asked(false).then(BTreeSet::new), weights: asked(true).then_some(0) }
    }

    #[inline]
    fn change(&mut self, value: &K, before: u64, after: u64) {
        self.total = self.total - before + after;
        if let Some(leaders) = &mut self.leaders {
            if before > 0 {
                leaders.remove(&(Reverse(before), value.clone()));
            }
            leaders.extend((after > 0).then(|| (Reverse(after), value.clone())));
        }
        self.weights = self.weights.map(|weights| weights - weight(before) + weight(after));
    }

    fn leaders(&self) -> impl Iterator<Item = &K> {
        self.leaders.iter().flatten().map(|(_, value)| value)
    }

    fn entropy(&self) -> f64 {
        entropy(self.total, self.weights.unwrap_or(0))
    }
}

struct Counts<'a> {
    ranks: &'a Ranks,
    counts: Vec<u32>,
    standings: Standings<u32>,
}

impl Counts<'_> {
    fn change(&mut self, event: usize, by: i32) {
        let rank = self.ranks.of_event[event];
        let before = self.counts[rank as usize];
        self.counts[rank as usize] = before.wrapping_add_signed(by);
        self.standings.change(&rank, before.into(), self.counts[rank as usize].into());
    }
}

impl Tally for Counts<'_> {
    fn add(&mut self, event: usize) {
        self.change(event, 1);
    }

    fn repeat(&mut self, event: usize, times: u32) {
        self.change(event, times as i32);
    }

    #[inline]
    fn remove(&mut self, event: usize) {
        self.change(event, -1);
    }

    fn present(&mut self, call: &Call, _: i64) -> Cell {
        let mut leaders = self.standings.leaders().map(|rank| self.ranks.words[*rank as usize]);
        match call.entry.id {
            MODE => leaders.next().into(),
            TOP => Cell::List(leaders.take(call.setting as usize).collect()),
            _ => Cell::float(self.standings.entropy()),
        }
    }
}

impl Accumulator for (Channel<Value>, Standings<Value>) {
    fn change(&mut self, item: Item<'_>, by: i32) {
        let (before, after) = self.0.change(item.args[0].clone(), by);
        self.1.change(item.args[0], before, after);
    }

    fn value(&mut self, call: &Call, _: &Value) -> Value {
        match call.entry.id {
            MODE => self.1.leaders().next().cloned().into(),
            TOP => Value::List(self.1.leaders().take(call.setting as usize).cloned().collect()),
            _ => Value::float(self.1.entropy()),
        }
    }
}
