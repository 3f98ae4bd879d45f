//! Exact quantiles.
//!
//! The values are ranked once. The state counts each rank, and keeps a cursor at each quantile that is read. An event
//! moves a quantile by at most one value, so a cursor catches up in O(1) steps an event.

use super::Returns::Float;
use super::live::{Accumulator, Item, Number};
use super::multiset::Multiset;
use super::ranks::Ranks;
use super::{Arg, Call, Cell, Condensed, Docs, Entry, Family, Form, Input, Runner, Setting, Summaries, Tally};
use crate::base::bit_tree::BitTree;
use crate::value::{Type, Value};

pub struct Quantile;

impl Family for Quantile {
    const ENTRIES: &'static [Entry] = &[
        Entry::new(
            "median",
            "median(x)",
            &[Form::Number],
            Float,
            Docs::new("The same as `quantile(x, 0.5)`.", "median(amount)", "20.0"),
        )
        .with_sketch("approx_quantile(x, 0.5)"),
        Entry::new(
            "quantile",
            "quantile(x, p)",
            &[Form::Number],
            Float,
            Docs::new("Exact, interpolated linearly at rank `p(n−1)`.", "quantile(amount, 0.75)", "40.0"),
        )
        .with_sketch("approx_quantile(x, p)")
        .with_setting(Setting::Fraction),
    ];

    fn run(input: &Input<'_>, runner: impl Runner) {
        let x = input.args[0];
        run(&Ranks::new(x.words), |word| x.number(word), input, runner);
    }

    fn condense(input: &Input<'_>) -> Condensed {
        Condensed::Classes(input.args[0].words.into())
    }

    fn accumulator(calls: &[Call], ty: &Type) -> Box<dyn Accumulator> {
        let x = Arg { words: &[], floats: *ty == Type::Float };
        accumulator(calls, |item| Number::of(item.args[0]).word, move |word| x.number(word))
    }

    #[cfg(test)]
    fn define(call: &Call, seen: &super::Seen<'_>) -> Value {
        define(call, seen.args[0].iter().filter_map(Value::as_f64).collect())
    }
}

#[cfg(test)]
pub fn define(call: &Call, mut numbers: Vec<f64>) -> Value {
    numbers.sort_by(f64::total_cmp);
    let rank = fraction(call) * (numbers.len() as f64 - 1.0);
    let ends = numbers.get(rank.floor() as usize).zip(numbers.get(rank.ceil() as usize));
    ends.map(|(low, high)| Value::float(between(*low, *high, rank.fract()))).into()
}

/// Runs quantiles over ranked words. `number` gives the value that a word stands for.
pub fn run(ranks: &Ranks, number: impl Fn(i64) -> f64 + Sync, input: &Input<'_>, runner: impl Runner) {
    runner.tally(|| RankCounts {
        ranks,
        number: &number,
        counts: vec![0; ranks.words.len()],
        held: BitTree::new(ranks.words.len()),
        total: 0,
        cursors: cursors(&input.calls),
        summaries: input.summaries,
    });
}

/// The `p` of `quantile(x, p)`.
fn fraction(call: &Call) -> f64 {
    if call.entry.setting.is_some() { f64::from_bits(call.setting as u64) } else { 0.5 }
}

/// Interpolates linearly. `along` goes from 0 to 1.
fn between(low: f64, high: f64, along: f64) -> f64 {
    match high - low {
        _ if low == high => low,
        span if span.is_finite() => low + span * along,
        _ => low * (1.0 - along) + high * along,
    }
}

/// The ranks of the two values that a quantile lies between, and how far along it lies.
struct Bracket<R> {
    low: R,
    high: R,
    along: f64,
}

/// Where one quantile was when it was last read.
struct Cursor<R> {
    fraction: f64,
    rank: R,
    /// How many of the window's values have a lower rank.
    below: u64,
}

fn cursors<R: Default>(calls: &[Call]) -> Vec<Cursor<R>> {
    let mut fractions: Vec<f64> = calls.iter().map(fraction).collect();
    fractions.sort_by(f64::total_cmp);
    fractions.dedup();
    fractions.into_iter().map(|fraction| Cursor { fraction, rank: R::default(), below: 0 }).collect()
}

impl<R: Ord> Cursor<R> {
    #[inline]
    fn on_add(&mut self, rank: R, weight: i32) {
        self.below = self.below.wrapping_add_signed(i64::from(weight) * i64::from(rank < self.rank));
    }
}

struct RankCounts<'a, F> {
    ranks: &'a Ranks,
    number: &'a F,
    counts: Vec<u32>,
    /// The ranks whose count is not zero.
    held: BitTree,
    total: u32,
    cursors: Vec<Cursor<usize>>,
    summaries: &'a Summaries,
}

impl<F> RankCounts<'_, F> {
    #[inline(always)]
    fn add_weighted(&mut self, event: usize, weight: i32) {
        let rank = self.ranks.of_event[event] as usize;
        let count = self.counts[rank].wrapping_add_signed(weight);
        self.counts[rank] = count;
        self.held.set(rank, count > 0);
        self.total = self.total.wrapping_add_signed(weight);
        for cursor in &mut self.cursors {
            cursor.on_add(rank, weight);
        }
    }

    /// Moves a cursor to its quantile. An empty window has none.
    fn seek(&mut self, fraction: f64) -> Option<Bracket<usize>> {
        let place = fraction * f64::from(self.total.checked_sub(1)?);
        let cursor = self.cursors.iter_mut().find(|cursor| cursor.fraction == fraction)?;
        let before = u64::from(place as u32);
        while cursor.below > before {
            cursor.rank = self.held.previous(cursor.rank)?;
            cursor.below -= u64::from(self.counts[cursor.rank]);
        }
        while cursor.below + u64::from(self.counts[cursor.rank]) <= before {
            cursor.below += u64::from(self.counts[cursor.rank]);
            cursor.rank = self.held.next(cursor.rank + 1)?;
        }
        let along = place - f64::from(before as u32);
        let is_last_of_its_rank = cursor.below + u64::from(self.counts[cursor.rank]) == before + 1;
        let high = if along > 0.0 && is_last_of_its_rank { self.held.next(cursor.rank + 1)? } else { cursor.rank };
        Some(Bracket { low: cursor.rank, high, along })
    }
}

impl<F: Fn(i64) -> f64> Tally for RankCounts<'_, F> {
    #[inline(always)]
    fn add(&mut self, event: usize) {
        self.add_weighted(event, self.summaries.weight(event) as i32);
    }

    fn repeat(&mut self, event: usize, times: u32) {
        self.add_weighted(event, times as i32);
    }

    #[inline(always)]
    fn remove(&mut self, event: usize) {
        self.add_weighted(event, -(self.summaries.weight(event) as i32));
    }

    fn present(&mut self, call: &Call, _: i64) -> Cell {
        let Some(Bracket { low, high, along }) = self.seek(fraction(call)) else { return Cell::Null };
        Cell::float(between((self.number)(self.ranks.words[low]), (self.number)(self.ranks.words[high]), along))
    }
}

/// The changes after which a server's cursors catch up, so that no lookup waits long for them.
const MOST_BEHIND: u32 = 64;

/// The state for a server, in which a cursor's rank is a word itself.
struct QuantileAccumulator<F> {
    word: fn(Item<'_>) -> i64,
    number: F,
    words: Multiset<i64>,
    total: u64,
    cursors: Vec<Cursor<i64>>,
    /// The changes since all cursors caught up.
    behind: u32,
}

/// `word` gives a word that orders the events, and `number` the value that it stands for.
pub fn accumulator(
    calls: &[Call],
    word: fn(Item<'_>) -> i64,
    number: impl Fn(i64) -> f64 + Send + 'static,
) -> Box<dyn Accumulator> {
    Box::new(QuantileAccumulator::new(calls, word, number))
}

impl Cursor<i64> {
    /// Like [`RankCounts::seek`].
    fn seek(&mut self, words: &Multiset<i64>, total: u64) -> Option<Bracket<i64>> {
        let place = self.fraction * total.checked_sub(1)? as f64;
        let before = place as u64;
        let mut lower = words.counts().range(..self.rank);
        while self.below > before {
            let (word, count) = lower.next_back()?;
            self.rank = *word;
            self.below -= count;
        }
        let mut higher = words.counts().range(self.rank..);
        let (mut word, mut count) = higher.next()?;
        while self.below + count <= before {
            self.below += count;
            (word, count) = higher.next()?;
        }
        self.rank = *word;
        let along = place - before as f64;
        let is_last_of_its_word = self.below + count == before + 1;
        let high = if along > 0.0 && is_last_of_its_word { higher.next().map(|(next, _)| next)? } else { word };
        Some(Bracket { low: *word, high: *high, along })
    }
}

impl<F> QuantileAccumulator<F> {
    fn new(calls: &[Call], word: fn(Item<'_>) -> i64, number: F) -> Self {
        QuantileAccumulator { word, number, words: Multiset::default(), total: 0, cursors: cursors(calls), behind: 0 }
    }

    fn add(&mut self, word: i64, weight: i32) {
        self.words.add(word, weight);
        self.total = self.total.wrapping_add_signed(weight.into());
        self.behind = (self.behind + 1) % MOST_BEHIND;
        for cursor in &mut self.cursors {
            cursor.on_add(word, weight);
            if self.behind == 0 {
                cursor.seek(&self.words, self.total);
            }
        }
    }
}

impl<F: Fn(i64) -> f64 + Send> Accumulator for QuantileAccumulator<F> {
    fn update(&mut self, item: Item<'_>) {
        self.add((self.word)(item), 1);
    }

    fn retract(&mut self, item: Item<'_>) {
        self.add((self.word)(item), -1);
    }

    fn absorb(&mut self, item: Item<'_>, summary: &[i64]) {
        self.add((self.word)(item), summary[0] as i32);
    }

    fn evaluate(&mut self, call: &Call, _: &Value) -> Value {
        let cursor = self.cursors.iter_mut().find(|cursor| cursor.fraction == fraction(call));
        let Some(bracket) = cursor.and_then(|cursor| cursor.seek(&self.words, self.total)) else { return Value::Null };
        Value::float(between((self.number)(bracket.low), (self.number)(bracket.high), bracket.along))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_counts_past_32_bits() {
        let median = Call::written("median(x)");
        let mut accumulator = QuantileAccumulator::new(&[median], |_| 0, |word| word as f64);
        for word in [7, 7, 7, 1] {
            accumulator.add(word, i32::MAX);
        }
        assert_eq!(accumulator.evaluate(&median, &Value::Null), Value::float(7.0));
    }
}
