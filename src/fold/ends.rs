//! The first and the last event: its value, or its age.

use std::cmp::Reverse;

use super::Returns::{Argument, Float};
use super::live::Accumulator;
use super::top_n::{Candidate, top_one};
use super::{Call, Cell, Condensed, Docs, Entry, Family, Fold, Form, Input, Probe, Runner};
use crate::time;
use crate::value::{NONE, Type, Value};

const VALUE: u8 = 0;
const AGE: u8 = 1;

pub type First = End<false>;
pub type Last = End<true>;

pub struct End<const LAST: bool>;

const fn value(name: &'static str, usage: &'static str, docs: Docs) -> Entry {
    Entry::new(name, usage, &[Form::Carried], Argument, docs).with_id(VALUE).with_respect_nulls()
}

const fn age(name: &'static str, usage: &'static str, docs: Docs) -> Entry {
    Entry::new(name, usage, &[Form::Clock], Float, docs).with_id(AGE).with_probe(Probe::Instant)
}

impl<const LAST: bool> Family for End<LAST> {
    const ENTRIES: &'static [Entry] = if LAST {
        &[
            value(
                "last",
                "last(x)",
                Docs::new(
                    "The last value in event order. With `RESPECT NULLS` after it, a null is kept.",
                    "last(amount)",
                    "70",
                ),
            ),
            age(
                "since_last",
                "since_last()",
                Docs::new(
                    "Seconds from the last event, on the group's clock, to the asking instant.",
                    "since_last()",
                    "3600.0",
                ),
            ),
        ]
    } else {
        &[
            value(
                "first",
                "first(x)",
                Docs::new(
                    "The first value in event order. With `RESPECT NULLS` after it, a null is kept.",
                    "first(shop)",
                    "cafe",
                ),
            ),
            age(
                "since_first",
                "since_first()",
                Docs::new(
                    "Seconds from the first event, on the group's clock, to the asking instant.",
                    "since_first()",
                    "18000.0",
                ),
            ),
        ]
    };

    fn run(input: &Input<'_>, runner: impl Runner) {
        runner.monoid(EndEvent::<LAST> { words: input.args[0].words });
    }

    fn condense(input: &Input<'_>) -> Condensed {
        let event = input.total(&EndEvent::<LAST> { words: &[] });
        Condensed::Events(if event == NONE { Vec::new() } else { vec![event] })
    }

    fn accumulator(_: &[Call], _: &Type) -> Box<dyn Accumulator> {
        if LAST {
            top_one(|item| Candidate::new(Reverse(item.sort_key.clone()), item), evaluate)
        } else {
            top_one(|item| Candidate::new(item.sort_key.clone(), item), evaluate)
        }
    }

    #[cfg(test)]
    fn define(call: &Call, seen: &super::Seen<'_>) -> Value {
        match (if LAST { seen.args[0].last() } else { seen.args[0].first() }, seen.probe) {
            (Some(Value::Time(then)), Value::Time(now)) if call.entry.id == AGE => {
                Value::float((now - then) as f64 / 1e6)
            }
            (value, _) => value.cloned().into(),
        }
    }
}

fn evaluate<O>(chosen: &Candidate<O>, call: &Call, now: &Value) -> Value {
    match (&chosen.value, now) {
        (Value::Time(then), Value::Time(now)) if call.entry.id == AGE => Value::float(time::seconds(now - then)),
        _ => chosen.value.clone(),
    }
}

struct EndEvent<'a, const LAST: bool> {
    words: &'a [i64],
}

impl<const LAST: bool> Fold for EndEvent<'_, LAST> {
    /// The chosen event, or [`NONE`].
    type State = u32;

    fn identity(&self) -> u32 {
        NONE
    }

    #[inline]
    fn prepare(&self, event: usize) -> u32 {
        event as u32
    }

    #[inline]
    fn combine(&self, earlier: &u32, later: &u32) -> u32 {
        if *earlier == NONE || LAST && *later != NONE { *later } else { *earlier }
    }

    #[inline]
    fn run_of(&self, mut events: std::ops::Range<usize>, counts: impl Fn(usize) -> bool) -> u32 {
        let chosen = if LAST { events.rfind(|event| counts(*event)) } else { events.find(|event| counts(*event)) };
        chosen.map_or(NONE, |event| event as u32)
    }

    #[inline]
    fn present(&self, event: &u32, call: &Call, now: i64) -> Cell {
        match self.words.get(*event as usize) {
            Some(then) if call.entry.id == AGE => Cell::float(time::seconds(now - then)),
            word => word.copied().into(),
        }
    }
}
