//! Spares a stage the means whose sums and counts it has anyway.
//!
//! The `avg` of floats is their `sum` divided by their count, to the bit. So such a mean is neither folded nor stored.
//! It is divided out each time that it is read.

use std::sync::Arc;

use arrow_buffer::NullBuffer;

use super::stage::FoldNode;
use crate::fold::Call;
use crate::plan::{Fold, Id};
use crate::series::Series;
use crate::series::shuffle::Sides;
use crate::value::bits::pack_bits;
use crate::value::{Column, Type, canonical};

/// The folds that a mean is made of, by their places in the stage.
#[derive(Clone, Copy)]
struct Quotient {
    sum: usize,
    count: usize,
}

/// Which of a stage's folds are quotients of others.
pub struct Means {
    /// For each fold.
    quotients: Vec<Option<Quotient>>,
}

impl Means {
    /// `ids` names the stage's columns.
    pub fn find(folds: &[FoldNode<'_>], ids: &Sides<Vec<Id>>, columns: &Sides<Vec<Series>>) -> Means {
        // A lookup's fault goes to its answers, and a series that is computed as it is read can have none.
        if columns.lookups.iter().any(Series::has_faults) {
            return Means { quotients: vec![None; folds.len()] };
        }
        let has_no_null =
            |id: Id| ids.events.iter().zip(&columns.events).any(|(own, series)| *own == id && series.null_count() == 0);
        Means { quotients: folds.iter().map(|each| quotient_of(each.fold, folds, has_no_null)).collect() }
    }

    /// The folds that are left to run.
    pub fn others<'a>(&self, folds: &[FoldNode<'a>]) -> Vec<FoldNode<'a>> {
        let others = folds.iter().zip(&self.quotients).filter(|(_, quotient)| quotient.is_none());
        others.map(|(each, _)| *each).collect()
    }

    /// A series for each of the stage's folds, from those of [`Means::others`].
    pub fn added_to(&self, others: Vec<Series>) -> Vec<Series> {
        let mut others = others.into_iter();
        let next_unless_mean = |quotient: &Option<Quotient>| if quotient.is_none() { others.next() } else { None };
        let folded = Vec::from_iter(self.quotients.iter().map(next_unless_mean));
        let answer_of = |place: usize| folded[place].clone().unwrap_or_else(|| unreachable!("it is no mean"));
        let answer = |(place, quotient): (usize, &Option<Quotient>)| match quotient {
            Some(Quotient { sum, count }) => deferred_means(answer_of(*sum), answer_of(*count)),
            None => answer_of(place),
        };
        self.quotients.iter().enumerate().map(answer).collect()
    }
}

/// `None` unless the fold is a mean of floats, and its sum and its count are among `folds`.
fn quotient_of(mean: &Fold, folds: &[FoldNode<'_>], has_no_null: impl Fn(Id) -> bool) -> Option<Quotient> {
    // Each state has its own summaries of saved events.
    if mean.call != Call::AVG || mean.summary.is_some() {
        return None;
    }
    let place_of = |call: Call, args: &[Id]| {
        let wanted = Fold { call, args: args.to_vec(), ..mean.clone() };
        folds.iter().position(|each| *each.fold == wanted)
    };
    // A sum of ints can overflow where their mean does not.
    let sum = place_of(Call::SUM, &mean.args).filter(|sum| folds[*sum].node.ty == Type::Float)?;
    let count_of_events = || place_of(Call::COUNT, &[]).filter(|_| has_no_null(mean.args[0]));
    let count = place_of(Call::COUNT_VALUES, &mean.args).or_else(count_of_events)?;
    Some(Quotient { sum, count })
}

fn deferred_means(sums: Series, counts: Series) -> Series {
    let rows = sums.len();
    Series::deferred(&Type::Float, rows, Arc::new(move |rows| divide(&sums.slice(rows.clone()), &counts.slice(rows))))
}

/// Null where the sum is null, and where there are no events, since 0 / 0 is no number.
fn divide(sums: &Column, counts: &Column) -> Column {
    let mut words = vec![0; sums.len()];
    let mut is_number = vec![false; sums.len()];
    let operands = sums.words().iter().zip(counts.words());
    for ((word, is_number), (sum, count)) in words.iter_mut().zip(&mut is_number).zip(operands) {
        let mean = canonical(f64::from_bits(*sum as u64) / *count as f64);
        *word = mean.unwrap_or(0.0).to_bits() as i64;
        *is_number = mean.is_some();
    }
    Column::from_words(Type::Float, words, Some(NullBuffer::new(pack_bits(is_number)))).masked(sums.nulls.as_ref())
}
