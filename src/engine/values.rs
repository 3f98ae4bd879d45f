//! The columns and row sets that are computed so far, and the point at which a fault becomes an error.

use arrow_buffer::BooleanBuffer;

use super::timeline::Times;
use crate::diagnostic::{Diagnostic, Result};
use crate::plan::{Events, Graph, Id, Op};
use crate::source::Log;
use crate::time;
use crate::value::{Column, Fault};

/// The rows of a `Source`, `Merge` or `Ticks` node.
#[derive(Default)]
pub struct Rows {
    pub count: usize,
    /// For each row, the one that it comes from, counting through the inputs' rows end to end. `None` if these are
    /// just the rows of a source or of the only input.
    pub picks: Option<Vec<u32>>,
    pub ticks: Vec<i64>,
}

pub enum Slot {
    Empty,
    Column(Column),
    Rows(Rows),
}

pub struct Values<'a> {
    pub graph: &'a Graph,
    pub logs: &'a [Log],
    pub slots: Vec<Slot>,
}

impl Values<'_> {
    pub fn column(&self, id: Id) -> &Column {
        let Slot::Column(column) = &self.slots[id.index()] else { unreachable!("a column is read before it is made") };
        column
    }

    pub fn rows(&self, id: Id) -> &Rows {
        let Slot::Rows(rows) = &self.slots[id.index()] else { unreachable!("a row set is read before it is made") };
        rows
    }

    /// The length of a column: 1 for a constant.
    pub fn rows_of(&self, column: Id) -> usize {
        self.graph[column].rows.map_or(1, |rows| self.rows(rows).count)
    }

    pub fn spread(&self, id: Id, rows: usize) -> Column {
        self.column(id).spread(rows)
    }

    /// Fails if a column has a fault in a row that is reached. `beside` is a column of the same rows that is no constant.
    pub fn check(&self, id: Id, beside: Id, reached: Option<&BooleanBuffer>) -> Result<()> {
        if self.column(id).faults.is_empty() {
            return Ok(());
        }
        let column = self.spread(id, self.rows_of(beside));
        match column.faults.iter().find(|(row, _)| reached.is_none_or(|reached| reached.value(*row as usize))) {
            Some((row, fault)) => Err(self.explain(fault, beside, *row).into()),
            None => Ok(()),
        }
    }

    /// The rows in which a condition is true, if there is one.
    pub fn mask(&self, id: Option<Id>, beside: Id, reached: Option<&BooleanBuffer>) -> Result<Option<BooleanBuffer>> {
        let Some(id) = id else { return Ok(None) };
        self.check(id, beside, reached)?;
        Ok(Some(self.spread(id, self.rows_of(beside)).trues()))
    }

    pub fn times(&self, events: &Events) -> Result<Times<'_>> {
        let mut present = self.mask(events.keep, events.stands, None)?;
        for id in events.keys.iter().chain([&events.known]) {
            self.check(*id, events.stands, present.as_ref())?;
        }
        let known = self.column(events.known);
        if let Some(nulls) = &known.nulls {
            present = Some(present.map_or_else(|| nulls.inner().clone(), |present| &present & nulls.inner()));
        }
        let or_never = |until: &Column| {
            (0..until.len()).map(|row| if until.is_valid(row) { until.words()[row] } else { i64::MAX }).collect()
        };
        Ok(Times {
            present,
            stands: self.column(events.stands).words(),
            known: (events.known != events.stands).then(|| known.words()),
            until: events.until.map(|until| or_never(self.column(until))),
        })
    }

    fn explain(&self, fault: &Fault, beside: Id, row: u32) -> Diagnostic {
        let origin = self.graph[beside].rows.map_or_else(String::new, |rows| self.origin(rows, row as usize));
        crate::expr::explain(fault, &origin)
    }

    /// Where a row comes from, as a person would look for it.
    fn origin(&self, id: Id, row: usize) -> String {
        let rows = self.rows(id);
        let mut from = rows.picks.as_ref().map_or(row, |picks| picks[row] as usize);
        match &self.graph[id].op {
            Op::Source(source) => self.logs[*source].origins.describe(row),
            Op::Merge(inputs) => {
                for input in inputs.iter().filter_map(|input| self.graph[input.time].rows) {
                    match from.checked_sub(self.rows(input).count) {
                        Some(later) => from = later,
                        None => return self.origin(input, from),
                    }
                }
                unreachable!("a merged row comes from an input")
            }
            Op::Ticks(ticks) => {
                let key_from =
                    self.graph[ticks.events.stands].rows.map_or_else(String::new, |input| self.origin(input, from));
                format!("the snapshot at {} of the key in {key_from}", time::show(rows.ticks[row]))
            }
            _ => unreachable!("only a row set has origins"),
        }
    }
}
