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
        runner.group(Counter { core: input.states::<u32>().sum() });
    }

    fn condense(input: &Input<'_>) -> Condensed {
        Condensed::state(input.events as u32 + input.states::<u32>().sum::<u32>(), 0)
    }

    fn accumulator(_: &[Call], _: &Type) -> Box<dyn Accumulator> {
        Box::new(CountAccumulator { count: 0 })
    }

    #[cfg(test)]
    fn define(_: &Call, seen: &super::Seen<'_>) -> Value {
        Value::Int(seen.count as i64)
    }
}

struct Counter {
    /// The events that were condensed, which are in every window.
    core: u32,
}

impl Fold for Counter {
    type State = u32;

    fn identity(&self) -> u32 {
        0
    }

    fn prepare(&self, _: usize) -> u32 {
        1
    }

    fn combine(&self, earlier: &u32, later: &u32) -> u32 {
        earlier + later
    }

    #[inline]
    fn present(&self, count: &u32, _: &Call, _: i64) -> Cell {
        Cell::Word((count + self.core).into())
    }
}

impl Subtract for Counter {
    fn subtract(&self, whole: &u32, part: &u32) -> u32 {
        whole - part
    }
}

struct CountAccumulator {
    count: i64,
}

impl Accumulator for CountAccumulator {
    fn update(&mut self, _: Item<'_>) {
        self.count += 1;
    }

    fn retract(&mut self, _: Item<'_>) {
        self.count -= 1;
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
        let mut accumulator = CountAccumulator { count: u32::MAX.into() };
        accumulator.update(Item { sort_key: &SortKey::numbered(0), args: [&Value::Null; 2] });
        assert_eq!(accumulator.evaluate(&Call::COUNT, &Value::Null), Value::Int(1 << 32));
    }
}
