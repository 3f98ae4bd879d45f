//! Counting events.

use super::live::{Accumulator, Item};
use super::{Call, Cell, Condensed, Docs, Entry, Family, Fold, Form, Input, Returns, Runner, Subtract};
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
        runner.group(Counter { weight: |_| 1, core: input.states::<u32>().sum() });
    }

    fn condense(input: &Input<'_>) -> Condensed {
        Condensed::state(input.events as u32 + input.states::<u32>().sum::<u32>(), 0)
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
        runner.group(Counter { weight: |event| words[event] as u32, core: input.states::<u32>().sum() });
    }

    fn condense(input: &Input<'_>) -> Condensed {
        Condensed::state(input.args[0].words.iter().sum::<i64>() as u32 + input.states::<u32>().sum::<u32>(), 0)
    }

    fn accumulator(_: &[Call], _: &Type) -> Box<dyn Accumulator> {
        Box::new(CountAccumulator { weight: |item| item.args[0].word().unwrap_or(0), count: 0 })
    }

    #[cfg(test)]
    fn define(_: &Call, seen: &super::Seen<'_>) -> Value {
        Value::Int(seen.args[0].iter().filter(|x| **x == Value::Bool(true)).count() as i64)
    }
}

struct Counter<F> {
    /// What an event counts for: 1 or 0.
    weight: F,
    /// The events that were condensed, which are in every window.
    core: u32,
}

impl<F: Fn(usize) -> u32 + Sync> Fold for Counter<F> {
    type State = u32;

    fn identity(&self) -> u32 {
        0
    }

    fn prepare(&self, event: usize) -> u32 {
        (self.weight)(event)
    }

    fn combine(&self, earlier: &u32, later: &u32) -> u32 {
        earlier + later
    }

    #[inline]
    fn present(&self, count: &u32, _: &Call, _: i64) -> Cell {
        Cell::Word((count + self.core).into())
    }
}

impl<F: Fn(usize) -> u32 + Sync> Subtract for Counter<F> {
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
