//! Counting events.

use super::live::{Accumulator, Item};
use super::{Call, Cell, Condensed, Entry, Family, Fold, Form, Input, Returns, Runner, Subtract};
use crate::value::{Type, Value};

pub struct Count;

impl Family for Count {
    const ENTRIES: &'static [Entry] = &[
        Entry::new(0, "count(*)", &[], Returns::Count, ["The number of events.", "count(*)", "5"]),
        Entry::new(
            0,
            "count(x)",
            &[Form::Carried],
            Returns::Count,
            ["The number of events whose `x` is not null.", "count(amount)", "4"],
        ),
    ];

    fn run(input: &Input<'_>, runner: impl Runner) {
        runner.group(Counter { core: input.states::<u32>().sum() });
    }

    fn condense(input: &Input<'_>) -> Condensed {
        Condensed::state(input.events as u32 + input.states::<u32>().sum::<u32>(), 0)
    }

    fn live(_: &[Call], _: &Type) -> Box<dyn Accumulator> {
        Box::new(Running(0))
    }

    #[cfg(test)]
    fn define(_: &Call, seen: &super::Seen<'_>) -> Value {
        Value::Int(seen.count as i64)
    }
}

struct Counter {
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

struct Running(i64);

impl Accumulator for Running {
    fn change(&mut self, _: Item<'_>, by: i32) {
        self.0 += i64::from(by);
    }

    fn value(&mut self, _: &Call, _: &Value) -> Value {
        Value::Int(self.0)
    }
}
