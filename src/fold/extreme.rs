//! The least and the greatest value.

use std::cmp::Reverse;

use super::Returns::Argument;
use super::live::{Accumulator, leader};
use super::{Call, Cell, Condensed, Entry, Family, Fold, Form, Input, Runner};
use crate::value::Type;

pub type Least = Extreme<false>;
pub type Greatest = Extreme<true>;

pub struct Extreme<const GREATEST: bool>;

impl<const GREATEST: bool> Family for Extreme<GREATEST> {
    const ENTRIES: &'static [Entry] = if GREATEST {
        &[
            Entry::new(0, "max(x)", &[Form::Ordered], Argument, ["The greatest value.", "max(amount)", "70"]),
            Entry::new(
                0,
                "bool_or(x)",
                &[Form::Bool],
                Argument,
                ["Whether any is true.", "bool_or(amount > 50)", "true"],
            ),
        ]
    } else {
        &[
            Entry::new(
                0,
                "min(x)",
                &[Form::Ordered],
                Argument,
                ["The least value. Strings compare by code point.", "min(shop)", "bar"],
            ),
            Entry::new(
                0,
                "bool_and(x)",
                &[Form::Bool],
                Argument,
                ["Whether all are true.", "bool_and(amount > 50)", "false"],
            ),
        ]
    };

    fn run(input: &Input<'_>, runner: impl Runner) {
        runner.monoid(Best::<GREATEST>(input.args[0].words));
    }

    fn condense(input: &Input<'_>) -> Condensed {
        let words = input.args[0].words.iter().zip(0..);
        Condensed::Events(
            if GREATEST { words.max() } else { words.min() }.map(|(_, event)| event).into_iter().collect(),
        )
    }

    fn live(_: &[Call], _: &Type) -> Box<dyn Accumulator> {
        match GREATEST {
            true => leader(|item| Reverse(item.args[0].clone()), |best, _, _| best.0.clone()),
            false => leader(|item| item.args[0].clone(), |best, _, _| best.clone()),
        }
    }

    #[cfg(test)]
    fn define(_: &Call, seen: &super::Seen<'_>) -> crate::value::Value {
        if GREATEST { seen.args[0].iter().max() } else { seen.args[0].iter().min() }.cloned().into()
    }
}

struct Best<'a, const GREATEST: bool>(&'a [i64]);

impl<const GREATEST: bool> Fold for Best<'_, GREATEST> {
    /// The best word so far, and whether there has been one. Kept apart, the two combine without a branch.
    type State = (i64, bool);

    fn identity(&self) -> (i64, bool) {
        (if GREATEST { i64::MIN } else { i64::MAX }, false)
    }

    #[inline]
    fn prepare(&self, event: usize) -> (i64, bool) {
        (self.0[event], true)
    }

    #[inline]
    fn combine(&self, a: &(i64, bool), b: &(i64, bool)) -> (i64, bool) {
        (if GREATEST { a.0.max(b.0) } else { a.0.min(b.0) }, a.1 | b.1)
    }

    #[inline]
    fn present(&self, (best, any): &(i64, bool), _: &Call, _: i64) -> Cell {
        any.then_some(*best).into()
    }
}
