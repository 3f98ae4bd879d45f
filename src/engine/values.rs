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

#[derive(Clone)]
pub enum Slot {
    Empty,
    Column(Column),
    Rows(std::sync::Arc<Rows>),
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

    pub fn series(&self, id: Id) -> &Column {
        self.column(id)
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

    /// Where a row comes from: the place of its input in the list, that input's row set, and its row there.
    pub fn parent(&self, id: Id, row: usize) -> Option<(usize, Id, usize)> {
        let inputs = match &self.graph[id].op {
            Op::Merge(inputs) => inputs.iter().map(|input| input.time).collect(),
            Op::Ticks(ticks) => vec![ticks.events.stands],
            _ => Vec::new(),
        };
        let mut from = self.rows(id).picks.as_ref().map_or(row, |picks| picks[row] as usize);
        inputs.into_iter().enumerate().find_map(|(place, input)| {
            let found = (from < self.rows_of(input)).then_some((place, self.graph.rows(input), from));
            from = from.saturating_sub(self.rows_of(input));
            found
        })
    }

    /// Where a row comes from, as a person would look for it.
    pub fn origin(&self, id: Id, row: usize) -> String {
        match (&self.graph[id].op, self.parent(id, row)) {
            (Op::Source(source), _) => self.logs[*source].origins.describe(row),
            (Op::Ticks(_), Some((_, input, from))) => {
                format!(
                    "the snapshot at {} of the key in {}",
                    time::show(self.rows(id).ticks[row]),
                    self.origin(input, from)
                )
            }
            (_, Some((_, input, from))) => self.origin(input, from),
            _ => unreachable!("only a row set has origins"),
        }
    }
}
