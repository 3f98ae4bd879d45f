//! The least and the greatest value.

use std::cmp::Reverse;

use super::Returns::Argument;
use super::live::Accumulator;
use super::top_n::top_one;
use super::{Call, Cell, Choose, Condensed, Docs, Entry, Family, Fold, Form, Input, Runner};
use crate::value::Type;

pub type Least = Extreme<false>;
pub type Greatest = Extreme<true>;

pub struct Extreme<const GREATEST: bool>;

impl<const GREATEST: bool> Family for Extreme<GREATEST> {
    const ENTRIES: &'static [Entry] = if GREATEST {
        &[
            Entry::new(
                "max",
                "max(x)",
                &[Form::Ordered],
                Argument,
                Docs::new("The greatest value.", "max(amount)", "70"),
            ),
            Entry::new(
                "bool_or",
                "bool_or(x)",
                &[Form::Bool],
                Argument,
                Docs::new("Whether any is true.", "bool_or(amount > 50)", "true"),
            ),
        ]
    } else {
        &[
            Entry::new(
                "min",
                "min(x)",
                &[Form::Ordered],
                Argument,
                Docs::new("The least value. Strings compare by code point.", "min(shop)", "bar"),
            ),
            Entry::new(
                "bool_and",
                "bool_and(x)",
                &[Form::Bool],
                Argument,
                Docs::new("Whether all are true.", "bool_and(amount > 50)", "false"),
            ),
        ]
    };

    fn run(input: &Input<'_>, runner: impl Runner) {
        let best = Best::<GREATEST> { words: input.args[0].words };
        if best.words.contains(&best.identity()) { runner.monoid(BestOrNone(best)) } else { runner.choice(best) }
    }

    fn condense(input: &Input<'_>) -> Condensed {
        let words = input.args[0].words.iter().zip(0..);
        let best = if GREATEST { words.max() } else { words.min() };
        Condensed::Events(Vec::from_iter(best.map(|(_, event)| event)))
    }

    fn accumulator(_: &[Call], _: &Type) -> Box<dyn Accumulator> {
        if GREATEST {
            top_one(|item| Reverse(item.args[0].clone()), |Reverse(best), _, _| best.clone())
        } else {
            top_one(|item| item.args[0].clone(), |best, _, _| best.clone())
        }
    }

    #[cfg(test)]
    fn define(_: &Call, seen: &super::Seen<'_>) -> crate::value::Value {
        if GREATEST { seen.args[0].iter().max() } else { seen.args[0].iter().min() }.cloned().into()
    }
}

/// The worst of all words stands for no event, so no event may have that.
struct Best<'a, const GREATEST: bool> {
    words: &'a [i64],
}

impl<const GREATEST: bool> Fold for Best<'_, GREATEST> {
    type State = i64;

    #[inline]
    fn identity(&self) -> i64 {
        if GREATEST { i64::MIN } else { i64::MAX }
    }

    #[inline]
    fn prepare(&self, event: usize) -> i64 {
        self.words[event]
    }

    #[inline]
    fn combine(&self, a: &i64, b: &i64) -> i64 {
        if GREATEST { i64::max(*a, *b) } else { i64::min(*a, *b) }
    }

    #[inline]
    fn present(&self, best: &i64, _: &Call, _: i64) -> Cell {
        (*best != self.identity()).then_some(*best).into()
    }
}

impl<const GREATEST: bool> Choose for Best<'_, GREATEST> {}

/// The same for any words.
struct BestOrNone<'a, const GREATEST: bool>(Best<'a, GREATEST>);

impl<const GREATEST: bool> Fold for BestOrNone<'_, GREATEST> {
    type State = Option<i64>;

    fn identity(&self) -> Option<i64> {
        None
    }

    fn prepare(&self, event: usize) -> Option<i64> {
        Some(self.0.prepare(event))
    }

    fn combine(&self, a: &Option<i64>, b: &Option<i64>) -> Option<i64> {
        a.zip(*b).map(|(a, b)| self.0.combine(&a, &b)).or(*a).or(*b)
    }

    fn present(&self, best: &Option<i64>, _: &Call, _: i64) -> Cell {
        (*best).into()
    }
}
