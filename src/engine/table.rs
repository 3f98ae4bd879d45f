//! Some rows of a stream in memory, as the columns of the plan that one step reads.

use std::ops::Range;

use arrow_buffer::{BooleanBuffer, NullBuffer};

use super::timeline::Times;
use super::values::Values;
use crate::base::lists::place_of;
use crate::plan::{Events, Fold, Id};
use crate::series::Series;
use crate::series::shuffle::Side;
use crate::value::Column;

pub struct Table<'a> {
    pub rows: usize,
    pub ids: &'a [Id],
    pub columns: Vec<Column>,
}

/// The keys, and then each of the others once.
pub fn layout(keys: &[Id], others: impl IntoIterator<Item = Id>) -> Vec<Id> {
    let mut ids = keys.to_vec();
    for id in others {
        place_of(&mut ids, id);
    }
    ids
}

impl Values<'_> {
    /// `beside` is a column of the same rows that is no constant.
    pub fn side(&self, ids: &[Id], beside: Id, scratch: usize) -> Side {
        Side { rows: self.rows_of(beside), columns: ids.iter().map(|id| self.beside(*id, beside)).collect(), scratch }
    }
}

fn both(a: Option<BooleanBuffer>, b: Option<BooleanBuffer>) -> Option<BooleanBuffer> {
    match (a, b) {
        (Some(a), Some(b)) => Some(&a & &b),
        (a, b) => a.or(b),
    }
}

impl<'a> Table<'a> {
    pub fn load(ids: &'a [Id], columns: &[Series], rows: Range<usize>) -> Table<'a> {
        Table { rows: rows.len(), ids, columns: columns.iter().map(|series| series.slice(rows.clone())).collect() }
    }

    pub fn take(&mut self, rows: &[u32]) {
        self.columns.iter_mut().for_each(|column| *column = column.take(rows));
        self.rows = rows.len();
    }

    pub fn column(&self, id: Id) -> &Column {
        &self.columns[self
            .ids
            .iter()
            .position(|own| *own == id)
            .unwrap_or_else(|| unreachable!("a step reads a column that it did not load"))]
    }

    /// The rows in which a condition is true, if there is one.
    fn mask(&self, id: Option<Id>) -> Option<BooleanBuffer> {
        id.map(|id| self.column(id).trues())
    }

    /// The events that pass a fold's filter and have its arguments, unless all do.
    pub fn counted(&self, fold: &Fold) -> Option<BooleanBuffer> {
        let nulls = fold.args.iter().filter(|_| !fold.call.respect_nulls).map(|arg| self.column(*arg).nulls.clone());
        nulls.fold(self.mask(fold.filter), |counted, nulls| both(counted, nulls.map(NullBuffer::into_inner)))
    }

    pub fn times(&self, events: &Events) -> Times<'_> {
        let known = self.column(events.known);
        let or_never = |until: &Column| {
            (0..until.len()).map(|row| if until.is_valid(row) { until.words()[row] } else { i64::MAX }).collect()
        };
        Times {
            present: both(self.mask(events.keep), known.nulls.as_ref().map(|nulls| nulls.inner().clone())),
            window_time: self.column(events.window_time).words(),
            known: (events.known != events.window_time).then(|| known.words()),
            until: events.until.map(|until| or_never(self.column(until))),
        }
    }
}
