//! A fold of one list of events, taken in order, with no window algorithm.

use super::{
    Arg, Call, Cell, Choose, Condensed, Encoded, Fold, Form, Input, Partial, Runner, Subtract, Summaries, Tally,
};
use crate::value::{Column, Type, Value};

struct Once<'a> {
    input: &'a Input<'a>,
    probe: i64,
    cell: &'a mut Cell,
}

impl Runner for Once<'_> {
    fn monoid(self, fold: impl Fold) {
        *self.cell = fold.present(&self.input.total(&fold), &self.input.calls[0], self.probe);
    }

    fn choice(self, fold: impl Choose) {
        self.monoid(fold);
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

/// Whole columns, of which any rows can be an input.
pub struct Condenser<'a> {
    /// They share a state.
    calls: &'a [Call],
    args: Vec<Encoded>,
    summaries: Option<&'a Column>,
}

impl<'a> Condenser<'a> {
    pub fn new(calls: &'a [Call], args: &[Column], summaries: Option<&'a Column>) -> Condenser<'a> {
        let encode = |(arg, form): (&Column, &Form)| Encoded::new(arg.clone().detached(), *form);
        Condenser { calls, args: args.iter().zip(calls[0].entry.args).map(encode).collect(), summaries }
    }

    fn with_input<T>(&self, rows: &[u32], partials: &[Partial], work: impl FnOnce(&Input<'_>) -> T) -> T {
        let words: Vec<Vec<i64>> = self.args.iter().map(|encoded| encoded.gather(rows)).collect();
        let args = self.args.iter().zip(&words).map(|(encoded, words)| Arg { words, floats: encoded.floats() });
        let summaries = &Summaries::new(self.summaries, rows);
        work(&Input { events: rows.len(), args: args.collect(), calls: self.calls.into(), partials, summaries })
    }

    /// For rows that all count, in the order of their window. The result names them by their places in `rows`.
    pub fn condense(&self, rows: &[u32], partials: &[Partial]) -> Condensed {
        self.with_input(rows, partials, |input| self.calls[0].family.condense(input))
    }
}

impl Call {
    /// The fold of so many events, all of which count. `probe` has one row.
    pub fn apply(&self, events: usize, args: &[Column], probe: Option<Column>) -> Value {
        if probe.as_ref().is_some_and(|probe| !probe.is_valid(0)) {
            return Value::Null;
        }
        let probe = probe.map_or(0, |probe| Encoded::new(probe.compact(), self.probe_form()).gather(&[0])[0]);
        let columns = Condenser::new(std::slice::from_ref(self), args, None);
        columns.with_input(&Vec::from_iter(0..events as u32), &[], |input| {
            let mut cell = Cell::Null;
            self.family.run(input, Once { input, probe, cell: &mut cell });
            self.decode(cell, columns.args.first())
        })
    }

    /// Whether its condensed events need summaries, or can simply be some of the events.
    pub fn needs_summaries(&self) -> bool {
        let no_rows = [(); 2].map(|()| Column::from_words(Type::Int, Vec::new(), None));
        match Condenser::new(std::slice::from_ref(self), &no_rows, None).condense(&[], &[]) {
            Condensed::Events(_) => false,
            Condensed::Classes(_) | Condensed::State(_) => true,
        }
    }
}
