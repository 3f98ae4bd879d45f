//! Counting events.

use super::live::{Accumulator, Item};
use super::{Call, Cell, Condensed, Docs, Entry, Family, Fold, Form, Input, Returns, Runner, Subtract, Summaries};
use crate::value::{Type, Value};

pub struct Count;

impl Family for Count {
    const ENTRIES: &'static [Entry] = &[
        Entry::new("count", "count(*)", &[], Returns::Count, Docs::new("The number of events.", "count(*)", "5"))
            .with_star(),
        Entry::new(
            "count",
            "count(x)",
            &[Form::Carried],
            Returns::Count,
            Docs::new("The number of events whose `x` is not null.", "count(amount)", "4"),
        ),
    ];

    fn run(input: &Input<'_>, runner: impl Runner) {
        runner.group(Counter::new(input, |_| 1));
    }

    fn condense(input: &Input<'_>) -> Condensed {
        Counter::new(input, |_| 1).condense(input)
    }

    fn accumulator(_: &[Call], _: &Type) -> Box<dyn Accumulator> {
        Box::new(CountAccumulator { weight: |_| 1, count: 0 })
    }

    #[cfg(test)]
    fn define(_: &Call, seen: &super::Seen<'_>) -> Value {
        Value::Int(seen.count as i64)
    }
}

pub struct CountIf;

impl Family for CountIf {
    const ENTRIES: &'static [Entry] = &[Entry::new(
        "count_if",
        "count_if(condition)",
        &[Form::Bool],
        Returns::Count,
        Docs::new("The number of events for which it is true.", "count_if(amount > 20)", "2"),
    )];

    fn run(input: &Input<'_>, runner: impl Runner) {
        let words = input.args[0].words;
        runner.group(Counter::new(input, |event| words[event] as u32));
    }

    fn condense(input: &Input<'_>) -> Condensed {
        Counter::new(input, |event| input.args[0].words[event] as u32).condense(input)
    }

    fn accumulator(_: &[Call], _: &Type) -> Box<dyn Accumulator> {
        Box::new(CountAccumulator { weight: |item| item.args[0].word().unwrap_or(0), count: 0 })
    }

    #[cfg(test)]
    fn define(_: &Call, seen: &super::Seen<'_>) -> Value {
        Value::Int(seen.args[0].iter().filter(|x| **x == Value::Bool(true)).count() as i64)
    }
}

/// Its partial state is one word, the count.
struct Counter<'a, F> {
    /// What an event counts for: 1 or 0.
    weight: F,
    /// The events that were condensed, which are in every window.
    core: u32,
    summaries: &'a Summaries,
}

impl<'a, F: Fn(usize) -> u32 + Sync> Counter<'a, F> {
    fn new(input: &Input<'a>, weight: F) -> Self {
        let core = input.partials.iter().map(|partial| partial[0] as u32).sum();
        Counter { weight, core, summaries: input.summaries }
    }

    fn condense(&self, input: &Input<'_>) -> Condensed {
        Condensed::State(vec![(self.core + input.total(self)).into()])
    }
}

impl<F: Fn(usize) -> u32 + Sync> Fold for Counter<'_, F> {
    type State = u32;

    fn identity(&self) -> u32 {
        0
    }

    fn prepare(&self, event: usize) -> u32 {
        self.summaries.of(event).map_or_else(|| (self.weight)(event), |summary| summary[0] as u32)
    }

    fn combine(&self, earlier: &u32, later: &u32) -> u32 {
        earlier + later
    }

    #[inline]
    fn present(&self, count: &u32, _: &Call, _: i64) -> Cell {
        Cell::Word((count + self.core).into())
    }
}

impl<F: Fn(usize) -> u32 + Sync> Subtract for Counter<'_, F> {
    fn subtract(&self, whole: &u32, part: &u32) -> u32 {
        whole - part
    }
}

struct CountAccumulator {
    weight: fn(Item<'_>) -> i64,
    count: i64,
}

impl Accumulator for CountAccumulator {
    fn update(&mut self, item: Item<'_>) {
        self.count += (self.weight)(item);
    }

    fn retract(&mut self, item: Item<'_>) {
        self.count -= (self.weight)(item);
    }

    fn absorb(&mut self, _: Item<'_>, summary: &[i64]) {
        self.count += summary[0];
    }

    fn evaluate(&mut self, _: &Call, _: &Value) -> Value {
        Value::Int(self.count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fold::live::SortKey;

    #[test]
    fn a_server_counts_past_32_bits() {
        let mut accumulator = CountAccumulator { weight: |_| 1, count: u32::MAX.into() };
        accumulator.update(Item { sort_key: &SortKey::numbered(0), args: [&Value::Null; 2] });
        assert_eq!(accumulator.evaluate(&Call::COUNT, &Value::Null), Value::Int(1 << 32));
    }
}
