//! Folds of how often each value occurs. The state holds a count for each value, and an event costs O(log n).

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::Returns::{Argument, Float, ListOfArgument};
use super::live::{Accumulator, Item};
use super::multiset::{CountChange, Multiset};
use super::ranks::Ranks;
use super::{Call, Cell, Condensed, Docs, Entry, Family, Form, Input, Runner, Setting, Summaries, Tally};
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
            "mode",
            "mode(x)",
            X,
            Argument,
            Docs::new("The most frequent value; the smaller on a tie.", "mode(amount)", "10"),
        )
        .with_id(MODE),
        Entry::new(
            "top_k",
            "top_k(x, k)",
            X,
            ListOfArgument,
            Docs::new("The `k` most frequent values, in that order.", "top_k(amount, 2)", "[10,30]"),
        )
        .with_id(TOP)
        .with_setting(Setting::Length),
        Entry::new(
            "entropy",
            "entropy(x)",
            X,
            Float,
            Docs::new("The entropy of the values' frequencies, in bits.", "entropy(amount)", "1.5"),
        )
        .with_id(ENTROPY),
    ];

    fn run(input: &Input<'_>, runner: impl Runner) {
        let ranks = Ranks::new(input.args[0].words);
        runner.tally(|| Counts {
            ranks: &ranks,
            counts: vec![0; ranks.words.len()],
            standings: Standings::new(&input.calls),
            summaries: input.summaries,
        });
    }

    fn condense(input: &Input<'_>) -> Condensed {
        Condensed::Classes(input.args[0].words.into())
    }

    fn accumulator(calls: &[Call], _: &Type) -> Box<dyn Accumulator> {
        Box::new(FrequentAccumulator::new(calls))
    }

    #[cfg(test)]
    fn define(call: &Call, seen: &super::Seen<'_>) -> Value {
        let count = |value: &Value| seen.args[0].iter().filter(|other| *other == value).count() as u64;
        let order: BTreeSet<(Reverse<u64>, &Value)> =
            seen.args[0].iter().map(|value| (Reverse(count(value)), value)).collect();
        match call.entry.id {
            MODE => order.first().map(|(_, value)| (*value).clone()).into(),
            TOP => Value::List(order.iter().take(call.setting as usize).map(|(_, value)| (*value).clone()).collect()),
            _ => Value::float(entropy(seen.count as u64, order.iter().map(|(count, _)| entropy_term(count.0)).sum())),
        }
    }
}

/// `c·log2(c)` in fixed point, so that a sum of these does not depend on their order.
fn entropy_term(count: u64) -> i128 {
    if count < 2 { 0 } else { (count as f64 * libm::log2(count as f64) * SCALE) as i128 }
}

fn entropy(total: u64, terms: i128) -> f64 {
    (entropy_term(total) - terms) as f64 / SCALE / total as f64
}

/// What is read of the counts of values, each of which is a `K`.
struct Standings<K> {
    total: u64,
    /// The window's values with their counts, if `mode` or `top_k` is asked for.
    leaders: Option<BTreeSet<(Reverse<u64>, K)>>,
    /// The sum of the counts' entropy terms, if `entropy` is.
    terms: Option<i128>,
}

impl<K: Ord + Clone> Standings<K> {
    fn new(calls: &[Call]) -> Standings<K> {
        let is_entropy = |call: &Call| call.entry.id == ENTROPY;
        let leaders = (!calls.iter().all(is_entropy)).then(BTreeSet::new);
        let terms = calls.iter().any(is_entropy).then_some(0);
        Standings { total: 0, leaders, terms }
    }

    #[inline]
    fn recount(&mut self, value: &K, CountChange { before, after }: CountChange) {
        self.total = self.total - before + after;
        if let Some(leaders) = &mut self.leaders {
            if before > 0 {
                leaders.remove(&(Reverse(before), value.clone()));
            }
            if after > 0 {
                leaders.insert((Reverse(after), value.clone()));
            }
        }
        if let Some(terms) = &mut self.terms {
            *terms = *terms - entropy_term(before) + entropy_term(after);
        }
    }

    fn leaders(&self) -> impl Iterator<Item = &K> {
        self.leaders.iter().flatten().map(|(_, value)| value)
    }

    fn entropy(&self) -> f64 {
        entropy(self.total, self.terms.unwrap_or(0))
    }
}

struct Counts<'a> {
    ranks: &'a Ranks,
    counts: Vec<u32>,
    standings: Standings<u32>,
    summaries: &'a Summaries,
}

impl Counts<'_> {
    fn add_weighted(&mut self, event: usize, weight: i32) {
        let rank = self.ranks.of_event[event];
        let before = self.counts[rank as usize];
        let after = before.wrapping_add_signed(weight);
        self.counts[rank as usize] = after;
        self.standings.recount(&rank, CountChange { before: before.into(), after: after.into() });
    }
}

impl Tally for Counts<'_> {
    fn add(&mut self, event: usize) {
        self.add_weighted(event, self.summaries.weight(event) as i32);
    }

    fn repeat(&mut self, event: usize, times: u32) {
        self.add_weighted(event, times as i32);
    }

    #[inline]
    fn remove(&mut self, event: usize) {
        self.add_weighted(event, -(self.summaries.weight(event) as i32));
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

struct FrequentAccumulator {
    values: Multiset<Value>,
    standings: Standings<Value>,
}

impl FrequentAccumulator {
    fn new(calls: &[Call]) -> FrequentAccumulator {
        FrequentAccumulator { values: Multiset::default(), standings: Standings::new(calls) }
    }

    fn add(&mut self, value: &Value, weight: i32) {
        let change = self.values.add(value.clone(), weight);
        self.standings.recount(value, change);
    }
}

impl Accumulator for FrequentAccumulator {
    fn update(&mut self, item: Item<'_>) {
        self.add(item.args[0], 1);
    }

    fn retract(&mut self, item: Item<'_>) {
        self.add(item.args[0], -1);
    }

    fn absorb(&mut self, item: Item<'_>, summary: &[i64]) {
        self.add(item.args[0], summary[0] as i32);
    }

    fn evaluate(&mut self, call: &Call, _: &Value) -> Value {
        match call.entry.id {
            MODE => self.standings.leaders().next().cloned().into(),
            TOP => Value::List(self.standings.leaders().take(call.setting as usize).cloned().collect()),
            _ => Value::float(self.standings.entropy()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_counts_past_32_bits() {
        let mode = Call::written("mode(x)");
        let entropy = Call::written("entropy(x)");
        let mut accumulator = FrequentAccumulator::new(&[mode, entropy]);
        for x in [7, 7, 7, 1] {
            accumulator.add(&Value::Int(x), i32::MAX);
        }
        assert_eq!(accumulator.evaluate(&mode, &Value::Null), Value::Int(7));
        let bits = |part: f64| -part * libm::log2(part);
        let found = accumulator.evaluate(&entropy, &Value::Null).as_f64().unwrap();
        assert!((found - bits(0.75) - bits(0.25)).abs() < 1e-9);
    }
}
