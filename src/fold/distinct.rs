//! The exact count of distinct values. The state holds a count for each value in the window.

use super::live::{Accumulator, Item};
use super::multiset::Multiset;
use super::{Call, Cell, Condensed, Docs, Entry, Family, Form, Input, Returns, Runner, Tally};
use crate::base::vectors::bounds;
use crate::value::{Type, Value, WordInterner};

/// Words whose range has at most so many for each event need no hashing.
const MOST_SLOTS_AN_EVENT: u64 = 4;

pub struct Distinct;

impl Family for Distinct {
    const ENTRIES: &'static [Entry] = &[Entry::new(
        "count",
        "count(DISTINCT x)",
        &[Form::Ordered],
        Returns::Count,
        Docs::new("The number of distinct values.", "count(DISTINCT amount)", "3"),
    )
    .with_distinct()
    .with_sketch("approx_count_distinct(x)")];

    fn run(input: &Input<'_>, runner: impl Runner) {
        let slots = Slots::new(input.args[0].words);
        runner.tally(|| Counts { slots: &slots.of_event, counts: vec![0; slots.count], distinct: 0 });
    }

    fn condense(input: &Input<'_>) -> Condensed {
        Condensed::Classes(input.args[0].words.into())
    }

    fn accumulator(_: &[Call], _: &Type) -> Box<dyn Accumulator> {
        Box::new(DistinctAccumulator::default())
    }

    #[cfg(test)]
    fn define(_: &Call, seen: &super::Seen<'_>) -> Value {
        Value::Int(seen.args[0].iter().collect::<std::collections::BTreeSet<_>>().len() as i64)
    }
}

/// A small number for each event, which only those with its word share.
struct Slots {
    of_event: Vec<u32>,
    count: usize,
}

impl Slots {
    fn new(words: &[i64]) -> Slots {
        let (least, greatest) = bounds(words).unwrap_or(0..=0).into_inner();
        let span = greatest.abs_diff(least);
        if span < (MOST_SLOTS_AN_EVENT * words.len() as u64).min(u32::MAX.into()) {
            let of_event = words.iter().map(|word| word.abs_diff(least) as u32).collect();
            return Slots { of_event, count: span as usize + 1 };
        }
        let mut interner = WordInterner::expecting(words.len() / 4);
        let of_event = interner.intern_all(words, |_| true);
        Slots { of_event, count: interner.words().len() }
    }
}

struct Counts<'a> {
    slots: &'a [u32],
    /// By slot.
    counts: Vec<u32>,
    distinct: i64,
}

impl Tally for Counts<'_> {
    #[inline]
    fn add(&mut self, event: usize) {
        let count = &mut self.counts[self.slots[event] as usize];
        self.distinct += i64::from(*count == 0);
        *count += 1;
    }

    /// How often a value occurs makes no difference.
    fn repeat(&mut self, _: usize, _: u32) {}

    #[inline]
    fn remove(&mut self, event: usize) {
        let count = &mut self.counts[self.slots[event] as usize];
        *count -= 1;
        self.distinct -= i64::from(*count == 0);
    }

    #[inline]
    fn present(&mut self, _: &Call, _: i64) -> Cell {
        Cell::Word(self.distinct)
    }
}

#[derive(Default)]
struct DistinctAccumulator {
    values: Multiset<Value>,
}

impl Accumulator for DistinctAccumulator {
    fn update(&mut self, item: Item<'_>) {
        self.values.insert(item.args[0].clone());
    }

    fn retract(&mut self, item: Item<'_>) {
        self.values.remove(item.args[0].clone());
    }

    fn evaluate(&mut self, _: &Call, _: &Value) -> Value {
        Value::Int(self.values.counts().len() as i64)
    }
}
