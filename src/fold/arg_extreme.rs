//! A value of the event in which another is least or greatest.

use std::cmp::Reverse;

use super::Returns::Argument;
use super::live::{Accumulator, leader};
use super::{Call, Cell, Condensed, Entry, Family, Fold, Form, Input, Runner};
use crate::value::{NONE, Type};

const X_BY: &[Form] = &[Form::Carried, Form::Ordered];

pub type ArgMin = ArgExtreme<false>;
pub type ArgMax = ArgExtreme<true>;

pub struct ArgExtreme<const GREATEST: bool>;

impl<const GREATEST: bool> Family for ArgExtreme<GREATEST> {
    const ENTRIES: &'static [Entry] = if GREATEST {
        &[Entry::new(
            0,
            "arg_max(x, by)",
            X_BY,
            Argument,
            ["`x` of the event with the greatest `by`; the earliest on a tie.", "arg_max(shop, amount)", "fuel"],
        )]
    } else {
        &[Entry::new(
            0,
            "arg_min(x, by)",
            X_BY,
            Argument,
            ["`x` of the event with the least `by`; the earliest on a tie.", "arg_min(shop, amount)", "cafe"],
        )]
    };

    fn run(input: &Input<'_>, runner: impl Runner) {
        runner.monoid(Winner::<GREATEST> { x: input.args[0].words, by: input.args[1].words });
    }

    fn condense(input: &Input<'_>) -> Condensed {
        let (_, winner) = input.total(&Winner::<GREATEST> { x: &[], by: input.args[1].words });
        Condensed::Events((winner != NONE).then_some(winner).into_iter().collect())
    }

    fn live(_: &[Call], _: &Type) -> Box<dyn Accumulator> {
        match GREATEST {
            true => leader(
                |item| (Reverse(item.args[1].clone()), item.rank.clone(), item.args[0].clone()),
                |best, _, _| best.2.clone(),
            ),
            false => leader(
                |item| (item.args[1].clone(), item.rank.clone(), item.args[0].clone()),
                |best, _, _| best.2.clone(),
            ),
        }
    }

    #[cfg(test)]
    fn define(_: &Call, seen: &super::Seen<'_>) -> crate::value::Value {
        let best = if GREATEST { seen.args[1].iter().max() } else { seen.args[1].iter().min() };
        seen.args[1].iter().position(|by| Some(by) == best).map(|event| seen.args[0][event].clone()).into()
    }
}

struct Winner<'a, const GREATEST: bool> {
    x: &'a [i64],
    by: &'a [i64],
}

impl<const GREATEST: bool> Fold for Winner<'_, GREATEST> {
    /// The winning event or [`NONE`], after its `by` as a word in which less is better.
    type State = (i64, u32);

    fn identity(&self) -> (i64, u32) {
        (i64::MAX, NONE)
    }

    #[inline]
    fn prepare(&self, event: usize) -> (i64, u32) {
        (if GREATEST { !self.by[event] } else { self.by[event] }, event as u32)
    }

    #[inline]
    fn combine(&self, earlier: &(i64, u32), later: &(i64, u32)) -> (i64, u32) {
        *earlier.min(later)
    }

    #[inline]
    fn present(&self, (_, event): &(i64, u32), _: &Call, _: i64) -> Cell {
        self.x.get(*event as usize).copied().into()
    }
}
