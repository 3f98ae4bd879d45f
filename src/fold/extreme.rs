//! The least and the greatest value.

use std::cmp::Reverse;

use super::Returns::Argument;
use super::live::Accumulator;
use super::top_n::top_one;
use super::{Call, Cell, Condensed, Docs, Entry, Family, Fold, Form, Input, Runner};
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
        runner.monoid(Best::<GREATEST> { words: input.args[0].words });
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

struct Best<'a, const GREATEST: bool> {
    words: &'a [i64],
}

/// An `Option<i64>` that combines without a branch.
#[derive(Clone, Copy)]
struct BestWord {
    word: i64,
    exists: bool,
}

impl<const GREATEST: bool> Fold for Best<'_, GREATEST> {
    type State = BestWord;

    fn identity(&self) -> BestWord {
        BestWord { word: if GREATEST { i64::MIN } else { i64::MAX }, exists: false }
    }

    #[inline]
    fn prepare(&self, event: usize) -> BestWord {
        BestWord { word: self.words[event], exists: true }
    }

    #[inline]
    fn combine(&self, a: &BestWord, b: &BestWord) -> BestWord {
        let word = if GREATEST { a.word.max(b.word) } else { a.word.min(b.word) };
        BestWord { word, exists: a.exists | b.exists }
    }

    #[inline]
    fn present(&self, best: &BestWord, _: &Call, _: i64) -> Cell {
        best.exists.then_some(best.word).into()
    }
}
