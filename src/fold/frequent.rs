//! Folds of how often each value occurs. The state holds a count for each value, and an event costs O(log n).

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::Returns::{Argument, Float, ListOfArgument};
use super::ranks::Ranks;
use super::{Condensed, Call, Cell, Entry, Family, Form, Input, Runner, Setting, Tally};

const MODE: u8 = 0;
const TOP: u8 = 1;
const ENTROPY: u8 = 2;

const X: &[Form] = &[Form::Ordered];

/// `c·log2(c)` is 0 or at least 2, so as a float it is a whole multiple of one over this.
const SCALE: f64 = (1_u64 << 52) as f64;

pub struct Frequent;

impl Family for Frequent {
    const ENTRIES: &'static [Entry] = &[
        Entry::new(MODE, "mode(x)", X, Argument, ["The most frequent value; the smaller on a tie.", "mode(amount)", "10"]),
        Entry::new(TOP, "top_k(x, k)", X, ListOfArgument, ["The `k` most frequent values, in that order.", "top_k(amount, 2)", "[10,30]"]).with(Setting::Length),
        Entry::new(ENTROPY, "entropy(x)", X, Float, ["The entropy of the values' frequencies, in bits.", "entropy(amount)", "1.5"]),
    ];

    fn run(input: &Input<'_>, runner: impl Runner) {
        let ranks = Ranks::new(input.args[0].words.iter().copied());
        let asked = |entropy: bool| input.calls.iter().any(|call| (call.entry.id == ENTROPY) == entropy);
        runner.tally(|| Counts {
            ranks: &ranks,
            counts: vec![0; ranks.words.len()],
            total: 0,
            leaders: asked(false).then(BTreeSet::new),
            weights: asked(true).then_some(0),
        });
    }

    fn condense(input: &Input<'_>) -> Condensed {
        Condensed::Classes(input.args[0].words.into())
    }

    #[cfg(test)]
    fn define(call: &Call, seen: &super::Seen<'_>) -> crate::value::Value {
        use crate::value::Value;
        let count = |value: &Value| seen.args[0].iter().filter(|other| *other == value).count() as u32;
        let order: BTreeSet<(Reverse<u32>, &Value)> = seen.args[0].iter().map(|value| (Reverse(count(value)), value)).collect();
        match call.entry.id {
            MODE => order.first().map(|(_, value)| (*value).clone()).into(),
            TOP => Value::List(order.iter().take(call.setting as usize).map(|(_, value)| (*value).clone()).collect()),
            _ => Value::float(entropy(seen.count as u32, order.iter().map(|(count, _)| weight(count.0)).sum())),
        }
    }
}

/// `c·log2(c)` in fixed point, so that a sum of these does not depend on their order.
fn weight(count: u32) -> i128 {
    if count < 2 { 0 } else { (f64::from(count) * libm::log2(count.into()) * SCALE) as i128 }
}

fn entropy(total: u32, weights: i128) -> f64 {
    (weight(total) - weights) as f64 / SCALE / f64::from(total)
}

struct Counts<'a> {
    ranks: &'a Ranks,
    counts: Vec<u32>,
    total: u32,
    /// The counts and ranks of the window's values, if `mode` or `top_k` is asked for.
    leaders: Option<BTreeSet<(Reverse<u32>, u32)>>,
    /// The sum of the counts' weights, if `entropy` is.
    weights: Option<i128>,
}

impl Counts<'_> {
    fn change(&mut self, event: usize, by: i32) {
        let rank = self.ranks.of_event[event];
        let before = self.counts[rank as usize];
        let after = before.wrapping_add_signed(by);
        (self.counts[rank as usize], self.total) = (after, self.total.wrapping_add_signed(by));
        if let Some(leaders) = &mut self.leaders {
            if before > 0 {
                leaders.remove(&(Reverse(before), rank));
            }
            leaders.extend((after > 0).then_some((Reverse(after), rank)));
        }
        self.weights = self.weights.map(|weights| weights - weight(before) + weight(after));
    }
}

impl Tally for Counts<'_> {
    fn add(&mut self, event: usize) {
        self.change(event, 1);
    }

    fn repeat(&mut self, event: usize, times: u32) {self.change(event, times as i32);}

    #[inline]
    fn remove(&mut self, event: usize) {
        self.change(event, -1);
    }

    fn present(&mut self, call: &Call, _: i64) -> Cell {
        let mut leaders = self.leaders.iter().flatten().map(|(_, rank)| self.ranks.words[*rank as usize]);
        match call.entry.id {
            MODE => leaders.next().into(),
            TOP => Cell::List(leaders.take(call.setting as usize).collect()),
            _ => Cell::float(entropy(self.total, self.weights.unwrap_or(0))),
        }
    }
}
