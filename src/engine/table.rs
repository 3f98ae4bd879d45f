//! Some rows of a stream in memory, as the columns of the plan that one step reads.

use arrow_buffer::BooleanBuffer;

use super::timeline::Times;
use super::values::Values;
use crate::plan::{Events, Id};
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
        ids.extend((!ids.contains(&id)).then_some(id));
    }
    ids
}

impl Values<'_> {
    /// `beside` is a column of the same rows that is no constant.
    pub fn side(&self, ids: &[Id], beside: Id, scratch: usize) -> Side {
        Side { rows: self.rows_of(beside), columns: ids.iter().map(|id| self.beside(*id, beside)).collect(), scratch }
    }
}

pub fn both(a: Option<BooleanBuffer>, b: Option<BooleanBuffer>) -> Option<BooleanBuffer> {
    match (a, b) {
        (Some(a), Some(b)) => Some(&a & &b),
        (a, b) => a.or(b),
    }
}

impl<'a> Table<'a> {
    pub fn load(ids: &'a [Id], rows: usize, columns: Vec<Series>) -> Table<'a> {
        Table { rows, ids, columns: columns.into_iter().map(|series| series.load()).collect() }
    }

    pub fn column(&self, id: Id) -> &Column {
        &self.columns[self
            .ids
            .iter()
            .position(|own| *own == id)
            .unwrap_or_else(|| unreachable!("a step reads a column that it did not load"))]
    }

    /// The rows in which a condition is true, if there is one.
    pub fn mask(&self, id: Option<Id>) -> Option<BooleanBuffer> {
        id.map(|id| self.column(id).trues())
    }

    pub fn times(&self, events: &Events) -> Times<'_> {
        let known = self.column(events.known);
        let or_never = |until: &Column| {
            (0..until.len()).map(|row| if until.is_valid(row) { until.words()[row] } else { i64::MAX }).collect()
        };
        Times {
            present: both(self.mask(events.keep), known.nulls.as_ref().map(|nulls| nulls.inner().clone())),
            stands: self.column(events.stands).words(),
            known: (events.known != events.stands).then(|| known.words()),
            until: events.until.map(|until| or_never(self.column(until))),
        }
    }
}
