//! Some rows of a stream in memory, as the columns of the plan that one step reads.

use std::hint::select_unpredictable;
use std::ops::Range;

use arrow_buffer::BooleanBuffer;

use crate::base::lists::place_of;
use crate::plan::{Events, Fold, Id};
use crate::series::Series;
use crate::value::Column;
use crate::value::bits::unpack_bits;

/// The `until` of a version that is never replaced.
pub const NEVER: i64 = i64::MAX;

pub struct RowBatch<'a> {
    pub rows: usize,
    /// The node that each column is.
    pub ids: &'a [Id],
    pub columns: Vec<Column>,
}

/// The columns of a [`crate::plan::Events`].
pub struct TimeColumns<'a> {
    /// The rows that are kept and are ever known, unless all are.
    pub present: Option<BooleanBuffer>,
    pub window_time: &'a [i64],
    /// `None` where it is `window_time` itself.
    pub known: Option<&'a [i64]>,
    /// When each version is replaced, or [`NEVER`]. `None` if the events have no versions.
    pub until: Option<Vec<i64>>,
}

impl TimeColumns<'_> {
    #[inline]
    pub fn is_present(&self, row: usize) -> bool {
        self.present.as_ref().is_none_or(|present| present.value(row))
    }

    #[inline]
    pub fn known_times(&self) -> &[i64] {
        self.known.unwrap_or(self.window_time)
    }
}

/// The order of a step's columns: the keys, and then each of the others once.
pub fn layout(keys: &[Id], others: impl IntoIterator<Item = Id>) -> Vec<Id> {
    let mut ids = keys.to_vec();
    for id in others {
        place_of(&mut ids, id);
    }
    ids
}

/// `None` is all rows.
fn intersect(a: Option<BooleanBuffer>, b: Option<BooleanBuffer>) -> Option<BooleanBuffer> {
    match (a, b) {
        (Some(a), Some(b)) => Some(&a & &b),
        (a, b) => a.or(b),
    }
}

impl<'a> RowBatch<'a> {
    pub fn load(ids: &'a [Id], columns: &[Series], rows: Range<usize>) -> RowBatch<'a> {
        RowBatch { rows: rows.len(), ids, columns: columns.iter().map(|series| series.slice(rows.clone())).collect() }
    }

    /// Keeps the given rows, in that order. Only one column at a time is held twice.
    pub fn take(&mut self, rows: &[u32]) {
        for column in &mut self.columns {
            *column = column.take(rows);
        }
        self.rows = rows.len();
    }

    pub fn drop_first_columns(&mut self, count: usize) {
        self.ids = &self.ids[count..];
        self.columns.drain(..count);
    }

    pub fn column(&self, id: Id) -> &Column {
        let place = self.ids.iter().position(|own| *own == id);
        &self.columns[place.unwrap_or_else(|| unreachable!("a step reads a column that it did not load"))]
    }

    /// The rows in which a condition is true, if there is one.
    fn where_true(&self, condition: Option<Id>) -> Option<BooleanBuffer> {
        condition.map(|id| self.column(id).trues())
    }

    /// The rows in which a column is not null, unless all are.
    fn where_valid(&self, id: Id) -> Option<BooleanBuffer> {
        self.column(id).nulls.as_ref().map(|nulls| nulls.inner().clone())
    }

    /// The events that pass a fold's filter and have its arguments, and that no other stands for, unless all do.
    pub fn counted(&self, fold: &Fold) -> Option<BooleanBuffer> {
        let mut counted = self.where_true(fold.filter);
        if !fold.call.respect_nulls {
            for arg in &fold.args {
                counted = intersect(counted, self.where_valid(*arg));
            }
        }
        if let Some(summaries) = fold.summary.map(|id| self.column(id)) {
            let mut lengths = summaries.lists().lengths();
            let counts = |row: usize| lengths.next() != Some(0) || !summaries.is_valid(row);
            counted = intersect(counted, Some(BooleanBuffer::collect_bool(self.rows, counts)));
        }
        counted
    }

    pub fn times(&self, events: &Events) -> TimeColumns<'_> {
        let null_as_never = |until: &Column| {
            let valid = unpack_bits(&until.valid());
            until
                .words()
                .iter()
                .zip(valid)
                .map(|(time, is_valid)| select_unpredictable(is_valid, *time, NEVER))
                .collect()
        };
        TimeColumns {
            present: intersect(self.where_true(events.keep), self.where_valid(events.known)),
            window_time: self.column(events.window_time).words(),
            known: (events.known != events.window_time).then(|| self.column(events.known).words()),
            until: events.until.map(|until| null_as_never(self.column(until))),
        }
    }
}
