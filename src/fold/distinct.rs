//! The exact count of distinct values. The state holds a count for each value in the window.

use hashbrown::HashMap;
use hashbrown::hash_map::Entry::Occupied;

use super::live::{Accumulator, Item};
use super::multiset::Multiset;
use super::{Call, Cell, Condensed, Docs, Entry, Family, Form, Input, Returns, Runner, Tally};
use crate::value::{Type, Value};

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
        runner.tally(|| Counts { words: input.args[0].words, counts: HashMap::new() });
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

struct Counts<'a> {
    words: &'a [i64],
    counts: HashMap<i64, u32>,
}

impl Tally for Counts<'_> {
    #[inline]
    fn add(&mut self, event: usize) {
        *self.counts.entry(self.words[event]).or_default() += 1;
    }

    /// How often a value occurs makes no difference.
    fn repeat(&mut self, _: usize, _: u32) {}

    #[inline]
    fn remove(&mut self, event: usize) {
        match self.counts.entry(self.words[event]) {
            Occupied(count) if *count.get() == 1 => drop(count.remove()),
            count => *count.or_default() -= 1,
        }
    }

    #[inline]
    fn present(&mut self, _: &Call, _: i64) -> Cell {
        Cell::Word(self.counts.len() as i64)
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
