//! Counting events.

use super::{Call, Cell, Entry, Family, Fold, Form, Input, Returns, Runner, Subtract};

pub struct Count;

impl Family for Count {
    const ENTRIES: &'static [Entry] = &[
        Entry::new(0, "count(*)", &[], Returns::Int, ["The number of events.", "count(*)", "5"]),
        Entry::new(0, "count(x)", &[Form::Carried], Returns::Int, ["The number of events whose `x` is not null.", "count(amount)", "4"]),
    ];

    fn run(_: &Input<'_>, runner: impl Runner) {
        runner.group(Count);
    }

    #[cfg(test)]
    fn define(_: &Call, seen: &super::Seen<'_>) -> crate::value::Value {
        crate::value::Value::Int(seen.count as i64)
    }
}

impl Fold for Count {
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
        Cell::Word((*count).into())
    }
}

impl Subtract for Count {
    fn subtract(&self, whole: &u32, part: &u32) -> u32 {
        whole - part
    }
}
