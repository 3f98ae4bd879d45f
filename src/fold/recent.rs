//! The last few values, as a list. The state is the set of the window's events, so a list costs only its length.

use std::cmp::Reverse;

use super::live::Accumulator;
use super::top_n::{Candidate, top_n};
use super::{Call, Cell, Condensed, Docs, Entry, Family, Form, Input, Returns, Runner, Setting, Tally};
use crate::base::bit_tree::BitTree;
use crate::value::{Type, Value};

pub struct Recent;

impl Family for Recent {
    const ENTRIES: &'static [Entry] = &[Entry::new(
        "last_k",
        "last_k(x, k)",
        &[Form::Carried],
        Returns::ListOfArgument,
        Docs::new("The last `k` values, newest first. It takes `RESPECT NULLS`.", "last_k(amount, 3)", "[70,30,10]"),
    )
    .with_setting(Setting::Length)
    .with_respect_nulls()];

    fn run(input: &Input<'_>, runner: impl Runner) {
        runner.tally(|| Held { words: input.args[0].words, events: BitTree::new(input.events) });
    }

    fn condense(input: &Input<'_>) -> Condensed {
        Condensed::Events((0..input.events as u32).rev().take(longest(&input.calls)).collect())
    }

    fn accumulator(calls: &[Call], _: &Type) -> Box<dyn Accumulator> {
        top_n(
            longest(calls),
            |item| Candidate::new(Reverse(item.sort_key.clone()), item),
            |newest, call, _| {
                Value::List(newest.take(call.setting as usize).map(|event| event.value.clone()).collect())
            },
        )
    }

    #[cfg(test)]
    fn define(call: &Call, seen: &super::Seen<'_>) -> Value {
        Value::List(seen.args[0].iter().rev().take(call.setting as usize).cloned().collect())
    }
}

struct Held<'a> {
    words: &'a [i64],
    events: BitTree,
}

impl Tally for Held<'_> {
    fn add(&mut self, event: usize) {
        self.events.flip(event);
    }

    fn remove(&mut self, event: usize) {
        self.events.flip(event);
    }

    fn present(&mut self, call: &Call, _: i64) -> Cell {
        let newest_first =
            std::iter::successors(self.events.previous(self.words.len()), |event| self.events.previous(*event));
        Cell::List(newest_first.take(call.setting as usize).map(|event| self.words[event]).collect())
    }
}

fn longest(calls: &[Call]) -> usize {
    calls.iter().map(|call| call.setting as usize).max().unwrap_or(0)
}
