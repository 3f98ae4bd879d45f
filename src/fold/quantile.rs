//! Exact quantiles.
//!
//! The values are ranked once. The state counts each rank, and keeps a cursor at each quantile that is read. An event
//! moves a quantile by at most one value, so a cursor catches up in O(1) steps an event.

use super::Returns::Float;
use super::live::{Accumulator, Channel, Item};
use super::ranks::Ranks;
use super::{Arg, Call, Cell, Condensed, Entry, Family, Form, Input, Runner, Setting, Tally};
use crate::base::bit_tree::BitTree;
use crate::value::{Type, Value};

pub struct Quantile;

impl Family for Quantile {
    const ENTRIES: &'static [Entry] = &[
        Entry::new(
            0,
            "median(x)",
            &[Form::Number],
            Float,
            ["The same as `quantile(x, 0.5)`.", "median(amount)", "20.0"],
        )
        .sketched("approx_quantile(x, 0.5)"),
        Entry::new(
            0,
            "quantile(x, p)",
            &[Form::Number],
            Float,
            ["Exact, interpolated linearly at rank `p(n−1)`.", "quantile(amount, 0.75)", "40.0"],
        )
        .sketched("approx_quantile(x, p)")
        .with(Setting::Share),
    ];

    fn run(input: &Input<'_>, runner: impl Runner) {
        let x = input.args[0];
        run(&Ranks::new(x.words.iter().copied()), |word| x.number(word), input, runner);
    }

    fn condense(input: &Input<'_>) -> Condensed {
        Condensed::Classes(input.args[0].words.into())
    }

    fn live(calls: &[Call], ty: &Type) -> Box<dyn Accumulator> {
        let x = Arg { words: &[], floats: *ty == Type::Float };
        live(calls, |item| item.word(0).0, move |word| x.number(word))
    }

    #[cfg(test)]
    fn define(call: &Call, seen: &super::Seen<'_>) -> Value {
        define(call, seen.args[0].iter().filter_map(Value::as_f64).collect())
    }
}

#[cfg(test)]
pub fn define(call: &Call, mut numbers: Vec<f64>) -> Value {
    numbers.sort_by(f64::total_cmp);
    let rank = share(call) * (numbers.len() as f64 - 1.0);
    let ends = numbers.get(rank.floor() as usize).zip(numbers.get(rank.ceil() as usize));
    ends.map(|(low, high)| Value::float(between(*low, *high, rank.fract()))).into()
}

/// Runs quantiles over ranked words. `number` gives the value that a word stands for.
pub fn run(ranks: &Ranks, number: impl Fn(i64) -> f64 + Sync, input: &Input<'_>, runner: impl Runner) {
    runner.tally(|| Ordered {
        ranks,
        number: &number,
        counts: vec![0; ranks.words.len()],
        held: BitTree::new(ranks.words.len()),
        total: 0,
        cursors: cursors(&input.calls),
    });
}

fn share(call: &Call) -> f64 {
    if call.entry.setting.is_some() { f64::from_bits(call.setting as u64) } else { 0.5 }
}

fn between(low: f64, high: f64, fraction: f64) -> f64 {
    match high - low {
        _ if low == high => low,
        span if span.is_finite() => low + span * fraction,
        _ => low * (1.0 - fraction) + high * fraction,
    }
}

struct Cursor<R> {
    share: f64,
    rank: R,
    /// How many of the window's values have a lower rank.
    below: u64,
}

fn cursors<R: Default>(calls: &[Call]) -> Vec<Cursor<R>> {
    let mut shares: Vec<f64> = calls.iter().map(share).collect();
    shares.sort_by(f64::total_cmp);
    shares.dedup();
    shares.into_iter().map(|share| Cursor { share, rank: R::default(), below: 0 }).collect()
}

impl<R: Ord> Cursor<R> {
    #[inline]
    fn note(&mut self, rank: R, by: i32) {
        self.below = self.below.wrapping_add_signed(i64::from(by) * i64::from(rank < self.rank));
    }
}

struct Ordered<'a, F> {
    ranks: &'a Ranks,
    number: &'a F,
    counts: Vec<u32>,
    /// The ranks whose count is not zero.
    held: BitTree,
    total: u32,
    cursors: Vec<Cursor<usize>>,
}

impl<F> Ordered<'_, F> {
    #[inline]
    fn change(&mut self, event: usize, by: i32) {
        let rank = self.ranks.of_event[event] as usize;
        let before = self.counts[rank];
        self.counts[rank] = before.wrapping_add_signed(by);
        if before == 0 || self.counts[rank] == 0 {
            self.held.flip(rank);
        }
        self.total = self.total.wrapping_add_signed(by);
        self.cursors.iter_mut().for_each(|cursor| cursor.note(rank, by));
    }

    /// The ranks of the two values that a quantile lies between, and how far along it lies.
    fn seek(&mut self, share: f64) -> Option<(usize, usize, f64)> {
        let place = share * f64::from(self.total.checked_sub(1)?);
        let (cursor, before) = (self.cursors.iter_mut().find(|cursor| cursor.share == share)?, place as u64);
        while cursor.below > before {
            cursor.rank = self.held.previous(cursor.rank)?;
            cursor.below -= u64::from(self.counts[cursor.rank]);
        }
        while cursor.below + u64::from(self.counts[cursor.rank]) <= before {
            cursor.below += u64::from(self.counts[cursor.rank]);
            cursor.rank = self.held.next(cursor.rank + 1)?;
        }
        let fraction = place - before as f64;
        let is_last_of_its_rank = cursor.below + u64::from(self.counts[cursor.rank]) == before + 1;
        let high = if fraction > 0.0 && is_last_of_its_rank { self.held.next(cursor.rank + 1)? } else { cursor.rank };
        Some((cursor.rank, high, fraction))
    }
}

impl<F: Fn(i64) -> f64> Tally for Ordered<'_, F> {
    #[inline]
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
        let Some((low, high, fraction)) = self.seek(share(call)) else { return Cell::Null };
        Cell::float(between((self.number)(self.ranks.words[low]), (self.number)(self.ranks.words[high]), fraction))
    }
}

/// The state for a server, in which a cursor's rank is a word itself.
struct Sorted<F> {
    word: fn(Item<'_>) -> i64,
    number: F,
    words: Channel<i64>,
    total: u64,
    cursors: Vec<Cursor<i64>>,
    /// The changes since all cursors caught up. They are not left to fall so far behind that a lookup waits for them.
    behind: u32,
}

pub fn live(
    calls: &[Call],
    word: fn(Item<'_>) -> i64,
    number: impl Fn(i64) -> f64 + Send + 'static,
) -> Box<dyn Accumulator> {
    Box::new(Sorted { word, number, words: Channel::default(), total: 0, cursors: cursors(calls), behind: 0 })
}

impl Cursor<i64> {
    /// Like [`Ordered::seek`].
    fn seek(&mut self, words: &Channel<i64>, total: u64) -> Option<(i64, i64, f64)> {
        let place = self.share * total.checked_sub(1)? as f64;
        let (before, mut lower) = (place as u64, words.0.range(..self.rank));
        while self.below > before {
            let (word, count) = lower.next_back()?;
            (self.rank, self.below) = (*word, self.below - count);
        }
        let mut higher = words.0.range(self.rank..);
        let mut own = higher.next()?;
        while self.below + own.1 <= before {
            self.below += own.1;
            own = higher.next()?;
        }
        self.rank = *own.0;
        let fraction = place - before as f64;
        let high = if fraction > 0.0 && self.below + own.1 == before + 1 { higher.next()? } else { own };
        Some((*own.0, *high.0, fraction))
    }
}

impl<F: Fn(i64) -> f64 + Send> Accumulator for Sorted<F> {
    fn change(&mut self, item: Item<'_>, by: i32) {
        let word = (self.word)(item);
        self.words.change(word, by);
        (self.total, self.behind) = (self.total.wrapping_add_signed(by.into()), (self.behind + 1) % 64);
        for cursor in &mut self.cursors {
            cursor.note(word, by);
            if self.behind == 0 {
                cursor.seek(&self.words, self.total);
            }
        }
    }

    fn value(&mut self, call: &Call, _: &Value) -> Value {
        let cursor = self.cursors.iter_mut().find(|cursor| cursor.share == share(call));
        let found = cursor.and_then(|cursor| cursor.seek(&self.words, self.total));
        found
            .map(|(low, high, fraction)| Value::float(between((self.number)(low), (self.number)(high), fraction)))
            .into()
    }
}
