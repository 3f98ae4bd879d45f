//! A fold of one list of events, taken in order, with no window algorithm.

use super::{Arg, Call, Cell, Condensed, Encoded, Fold, Input, Partial, Runner, Subtract, Tally};
use crate::value::{Column, Value};

struct Once<'a> {
    input: &'a Input<'a>,
    probe: i64,
    cell: &'a mut Cell,
}

impl Runner for Once<'_> {
    fn monoid(self, fold: impl Fold) {
        *self.cell = fold.present(&self.input.total(&fold), &self.input.calls[0], self.probe);
    }

    fn group(self, fold: impl Subtract) {
        self.monoid(fold);
    }

    fn tally<T: Tally>(self, empty: impl Fn() -> T + Sync) {
        let mut tally = empty();
        for event in 0..self.input.events {
            tally.add(event);
        }
        *self.cell = tally.present(&self.input.calls[0], self.probe);
    }
}

/// Encodes whole columns as an input. `work` also gets the first argument.
fn with_input<T>(
    calls: &[Call],
    events: usize,
    args: &[Column],
    partials: &[Partial],
    work: impl FnOnce(&Input<'_>, Option<&Encoded>) -> T,
) -> T {
    let encoded: Vec<Encoded> =
        args.iter().zip(calls[0].entry.args).map(|(arg, form)| Encoded::new(arg.clone().detached(), *form)).collect();
    let all: Vec<u32> = (0..events as u32).collect();
    let words: Vec<Vec<i64>> = encoded.iter().map(|encoded| encoded.gather(&all)).collect();
    let args = encoded.iter().zip(&words).map(|(encoded, words)| Arg { words, floats: encoded.floats() });
    work(&Input { events, args: args.collect(), calls: calls.into(), partials }, encoded.first())
}

impl Call {
    /// The fold of so many events, all of which count. `probe` has one row.
    pub fn apply(&self, events: usize, args: &[Column], probe: Option<Column>) -> Value {
        if probe.as_ref().is_some_and(|probe| !probe.is_valid(0)) {
            return Value::Null;
        }
        let probe = probe.map_or(0, |probe| Encoded::new(probe.compact(), self.probe_form()).gather(&[0])[0]);
        with_input(&[*self], events, args, &[], |input, first| {
            let mut cell = Cell::Null;
            self.family.run(input, Once { input, probe, cell: &mut cell });
            self.decode(cell, first)
        })
    }

    /// For calls that share a state, and so many events, all of which count.
    pub fn condense(calls: &[Call], events: usize, args: &[Column], partials: &[Partial]) -> Condensed {
        with_input(calls, events, args, partials, |input, _| calls[0].family.condense(input))
    }
}
