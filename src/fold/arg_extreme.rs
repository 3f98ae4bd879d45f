//! A value of the event in which another is least or greatest.

use std::cmp::Reverse;

use super::Returns::Argument;
use super::live::Accumulator;
use super::top_n::{Candidate, top_one};
use super::{Call, Cell, Condensed, Docs, Entry, Family, Fold, Form, Input, Runner};
use crate::value::{NONE, Type, Value};

const X_BY: &[Form] = &[Form::Carried, Form::Ordered];

pub type ArgMin = ArgExtreme<false>;
pub type ArgMax = ArgExtreme<true>;

pub struct ArgExtreme<const GREATEST: bool>;

impl<const GREATEST: bool> Family for ArgExtreme<GREATEST> {
    const ENTRIES: &'static [Entry] = if GREATEST {
        &[Entry::new(
            "arg_max",
            "arg_max(x, by)",
            X_BY,
            Argument,
            Docs::new(
                "`x` of the event with the greatest `by`; the earliest on a tie.",
                "arg_max(shop, amount)",
                "fuel",
            ),
        )]
    } else {
        &[Entry::new(
            "arg_min",
            "arg_min(x, by)",
            X_BY,
            Argument,
            Docs::new("`x` of the event with the least `by`; the earliest on a tie.", "arg_min(shop, amount)", "cafe"),
        )]
    };

    fn run(input: &Input<'_>, runner: impl Runner) {
        runner.monoid(Winner::<GREATEST> { x: input.args[0].words, by: input.args[1].words });
    }

    fn condense(input: &Input<'_>) -> Condensed {
        let winner = input.total(&Winner::<GREATEST> { x: &[], by: input.args[1].words }).event;
        Condensed::Events(if winner == NONE { Vec::new() } else { vec![winner] })
    }

    fn accumulator(_: &[Call], _: &Type) -> Box<dyn Accumulator> {
        if GREATEST { earliest_with_least(|by| Reverse(by.clone())) } else { earliest_with_least(Value::clone) }
    }

    #[cfg(test)]
    fn define(_: &Call, seen: &super::Seen<'_>) -> Value {
        let best = if GREATEST { seen.args[1].iter().max() } else { seen.args[1].iter().min() };
        seen.args[1].iter().position(|by| Some(by) == best).map(|event| seen.args[0][event].clone()).into()
    }
}

/// Chooses the event for whose `by` the `order` is least, and the earliest on a tie.
fn earliest_with_least<O: Ord + Send + 'static>(order: impl Fn(&Value) -> O + Send + 'static) -> Box<dyn Accumulator> {
    top_one(
        move |item| Candidate::new((order(item.args[1]), item.sort_key.clone()), item),
        |best, _, _| best.value.clone(),
    )
}

struct Winner<'a, const GREATEST: bool> {
    x: &'a [i64],
    by: &'a [i64],
}

/// The one with the least `by` wins, and then the earliest.
#[derive(Clone, Copy)]
struct Contender {
    /// Its `by`, as a word in which less is better.
    by: i64,
    /// [`NONE`] in the identity.
    event: u32,
}

impl<const GREATEST: bool> Fold for Winner<'_, GREATEST> {
    type State = Contender;

    fn identity(&self) -> Contender {
        Contender { by: i64::MAX, event: NONE }
    }

    #[inline]
    fn prepare(&self, event: usize) -> Contender {
        Contender { by: if GREATEST { !self.by[event] } else { self.by[event] }, event: event as u32 }
    }

    #[inline]
    fn combine(&self, earlier: &Contender, later: &Contender) -> Contender {
        if (later.by, later.event) < (earlier.by, earlier.event) { *later } else { *earlier }
    }

    #[inline]
    fn present(&self, winner: &Contender, _: &Call, _: i64) -> Cell {
        self.x.get(winner.event as usize).copied().into()
    }
}
