//! Spares a stage the means whose sums and counts it has anyway.
//!
//! The `avg` of floats is their `sum` divided by their count, to the bit. So such a mean is neither folded nor stored.
//! It is divided out each time that it is read.

use super::stage::FoldNode;
use crate::base::diagnostic::Span;
use crate::expr::{Arithmetic, Cast, Formula, Func};
use crate::fold::Call;
use crate::plan::{Fold, Id};
use crate::series::Series;
use crate::time::Zone;
use crate::value::Type;

/// The folds that a mean is made of, by their places in the stage.
#[derive(Clone, Copy)]
struct Quotient {
    sum: usize,
    count: usize,
}

/// Which of a stage's folds are quotients of others.
pub struct Means<'a> {
    folds: &'a [FoldNode<'a>],
    /// For each fold.
    quotients: Vec<Option<Quotient>>,
}

impl<'a> Means<'a> {
    /// `ids` names the columns of the stage's events.
    pub fn find(folds: &'a [FoldNode<'a>], ids: &[Id], events: &[Series]) -> Means<'a> {
        let has_no_null = |id: Id| ids.iter().zip(events).any(|(own, series)| *own == id && series.null_count() == 0);
        Means { folds, quotients: folds.iter().map(|each| quotient_of(each.fold, folds, has_no_null)).collect() }
    }

    /// The folds that are left to run.
    pub fn others(&self) -> Vec<FoldNode<'a>> {
        let others = self.folds.iter().zip(&self.quotients).filter(|(_, quotient)| quotient.is_none());
        others.map(|(each, _)| *each).collect()
    }

    /// A series for each of the stage's folds, from those of [`Means::others`].
    pub fn added_to(&self, others: Vec<Series>) -> Vec<Series> {
        let mut others = others.into_iter();
        let next_unless_mean = |quotient: &Option<Quotient>| if quotient.is_none() { others.next() } else { None };
        let folded = Vec::from_iter(self.quotients.iter().map(next_unless_mean));
        let answer_of = |place: usize| folded[place].clone().unwrap_or_else(|| unreachable!("it is no mean"));
        let answer = |(place, quotient): (usize, &Option<Quotient>)| match quotient {
            Some(Quotient { sum, count }) => divide(answer_of(*sum), answer_of(*count), &self.folds[place].node.span),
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

/// By the language's own division, which gives null where there are no events and passes on a lookup's fault.
fn divide(sums: Series, counts: Series, span: &Span) -> Series {
    let rows = sums.len();
    let as_float = Func::Cast(Cast { zone: Zone::UTC, or_null: false });
    let counts = Formula::call(&as_float, span, &Type::Float, vec![Formula::Series(counts)]);
    let operands = vec![Formula::Series(sums), counts];
    Formula::call(&Func::Arithmetic(Arithmetic::Divide), span, &Type::Float, operands).deferred(rows)
}
