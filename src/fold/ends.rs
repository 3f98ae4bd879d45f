//! The first and the last event: its value, or its age.

use std::cmp::Reverse;

use super::Returns::{Argument, Float};
use super::live::{Accumulator, leader};
use super::{Call, Cell, Condensed, Entry, Family, Fold, Form, Input, Probe, Runner};
use crate::time;
use crate::value::{NONE, Type, Value};

const VALUE: u8 = 0;
const AGE: u8 = 1;

pub type First = End<false>;
pub type Last = End<true>;

pub struct End<const LAST: bool>;

const fn value(usage: &'static str, docs: [&'static str; 3]) -> Entry {
    Entry { may_respect_nulls: true, ..Entry::new(VALUE, usage, &[Form::Carried], Argument, docs) }
}

const fn age(usage: &'static str, docs: [&'static str; 3]) -> Entry {
    Entry::new(AGE, usage, &[Form::Clock], Float, docs).probed(Probe::Instant)
}

impl<const LAST: bool> Family for End<LAST> {
    const ENTRIES: &'static [Entry] = if LAST {
        &[
            value(
                "last(x)",
                ["The last value in event order. With `RESPECT NULLS` after it, a null is kept.", "last(amount)", "70"],
            ),
            age(
                "since_last()",
                ["Seconds from the last event, on the group's clock, to the asking instant.", "since_last()", "3600.0"],
            ),
        ]
    } else {
        &[
            value(
                "first(x)",
                [
                    "The first value in event order. With `RESPECT NULLS` after it, a null is kept.",
                    "first(shop)",
                    "cafe",
                ],
            ),
            age(
                "since_first()",
                [
                    "Seconds from the first event, on the group's clock, to the asking instant.",
                    "since_first()",
                    "18000.0",
                ],
            ),
        ]
    };

    fn run(input: &Input<'_>, runner: impl Runner) {
        runner.monoid(Take::<LAST>(input.args[0].words));
    }

    fn condense(input: &Input<'_>) -> Condensed {
        Condensed::Events(Some(input.total(&Take::<LAST>(&[]))).into_iter().filter(|event| *event != NONE).collect())
    }

    fn live(_: &[Call], _: &Type) -> Box<dyn Accumulator> {
        let present = |chosen: &Value, call: &Call, now: &Value| match (chosen, now) {
            (Value::Time(then), Value::Time(now)) if call.entry.id == AGE => Value::float(time::seconds(now - then)),
            _ => chosen.clone(),
        };
        match LAST {
            true => leader(
                |item| (Reverse(item.rank.clone()), item.args[0].clone()),
                move |best, call, now| present(&best.1, call, now),
            ),
            false => leader(
                |item| (item.rank.clone(), item.args[0].clone()),
                move |best, call, now| present(&best.1, call, now),
            ),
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

struct Take<'a, const LAST: bool>(&'a [i64]);

impl<const LAST: bool> Fold for Take<'_, LAST> {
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
        if LAST { events.rfind(|event| counts(*event)) } else { events.find(|event| counts(*event)) }
            .map_or(NONE, |event| event as u32)
    }

    #[inline]
    fn present(&self, event: &u32, call: &Call, now: i64) -> Cell {
        match self.0.get(*event as usize) {
            Some(then) if call.entry.id == AGE => Cell::float(time::seconds(now - then)),
            word => word.copied().into(),
        }
    }
}
