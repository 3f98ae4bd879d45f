//! What a state takes and gives in a build: 64-bit words, whatever the columns' types are.

use super::{Call, Partial, Summaries};
use crate::value::{canonical, ordinal};

/// The events that one state may be asked to hold, and the calls that will read it.
pub struct Input<'a> {
    /// How many there are.
    pub events: usize,
    pub args: Vec<Arg<'a>>,
    pub calls: Vec<Call>,
    /// States that the family condensed, which count in every window.
    pub partials: &'a [Partial],
    pub summaries: &'a Summaries,
}

/// One argument: a word for each event, in the [`Form`](super::Form) that the fold asked for. A null is 0.
#[derive(Clone, Copy)]
pub struct Arg<'a> {
    pub words: &'a [i64],
    /// Whether its values are floats, whose words are their ordinals and not their bits.
    pub floats: bool,
}

impl Arg<'_> {
    /// The number that one of its words stands for.
    #[inline]
    pub(super) fn number(self, word: i64) -> f64 {
        if self.floats { f64::from_bits(ordinal(word) as u64) } else { word as f64 }
    }
}

/// A fold's value for one lookup.
#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    Null,
    /// An int, a bool, a float's bits, or a word of the first argument, as [`Returns`](super::Returns) says.
    Word(i64),
    /// Words of the first argument.
    List(Vec<i64>),
    /// An int that 64 bits cannot hold.
    Overflow,
}

impl Cell {
    /// A NaN is null.
    #[inline]
    pub(super) fn float(x: f64) -> Cell {
        canonical(x).map(|x| x.to_bits() as i64).into()
    }
}

impl From<Option<i64>> for Cell {
    #[inline]
    fn from(word: Option<i64>) -> Cell {
        word.map_or(Cell::Null, Cell::Word)
    }
}
