//! The columns and row sets that are computed so far, and the point at which a fault becomes an error.
//!
//! A constant is a series of one row. Where it must be as long as a row set, it is given `beside` a column of those
//! rows that is no constant, or that row set itself.

use std::sync::Arc;

use arrow_buffer::BooleanBuffer;

use crate::base::diagnostic::Result;
use crate::log::LogData;
use crate::plan::{Events, Graph, Id, Op, column_ops};
use crate::series::Series;
use crate::series::reorder::Gather;
use crate::time;

/// A column that a run is asked for.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub column: Id,
    /// A column of the same rows, to whose length `column` is broadcast if it is a constant.
    pub beside: Id,
}

impl Wanted {
    /// The nodes that must be computed for some wanted columns.
    pub fn roots(wanted: &[Wanted]) -> Vec<Id> {
        wanted.iter().flat_map(|wanted| [wanted.column, wanted.beside]).collect()
    }
}

/// The rows of a `Source`, `Merge` or `Ticks` node.
pub struct RowSet {
    pub count: usize,
    /// For each row, the one that it comes from, counting through the inputs' rows end to end. `None` if these are
    /// just the rows of a source, or all of those in that order.
    pub from: Option<Gather>,
    /// For a snapshot stream, each row's time.
    pub ticks: Option<Series>,
    /// For repeated rows, as [`super::repeat::places`] gives them.
    pub places: Option<Series>,
}

impl RowSet {
    /// All the rows of a source or of one input, as they are.
    pub fn in_order(count: usize) -> RowSet {
        RowSet { count, from: None, ticks: None, places: None }
    }
}

/// The row that a row of a `Merge` or `Ticks` comes from.
#[derive(Clone, Copy)]
pub struct Parent {
    /// The place of its input in the node's list.
    pub input: usize,
    /// That input's row set.
    pub rows: Id,
    pub row: usize,
}

#[derive(Clone)]
pub enum NodeValue {
    Series(Series),
    RowSet(Arc<RowSet>),
}

impl From<Series> for NodeValue {
    fn from(series: Series) -> NodeValue {
        NodeValue::Series(series)
    }
}

impl From<RowSet> for NodeValue {
    fn from(rows: RowSet) -> NodeValue {
        NodeValue::RowSet(Arc::new(rows))
    }
}

pub struct NodeValues<'a> {
    pub graph: &'a Graph,
    pub logs: Arc<[LogData]>,
    /// `None` before a node is computed, and after it is freed.
    by_node: Vec<Option<NodeValue>>,
}

/// The rows that something reads. A fault in any other row is no error. The default is all rows.
#[derive(Clone, Copy, Default)]
pub struct Reached {
    /// Conditions that must be true: that of the stream, and that of a fold.
    pub keep: Option<Id>,
    pub filter: Option<Id>,
    /// A time that must not be null.
    pub known: Option<Id>,
}

impl<'a> NodeValues<'a> {
    /// With nothing computed.
    pub fn new(graph: &'a Graph, logs: Arc<[LogData]>) -> NodeValues<'a> {
        NodeValues { graph, logs, by_node: vec![None; graph.len()] }
    }

    /// The same values, for a graph that has grown from this one.
    pub fn extended_to<'g>(&self, graph: &'g Graph) -> NodeValues<'g> {
        let mut by_node = self.by_node.clone();
        by_node.resize(graph.len(), None);
        NodeValues { graph, logs: self.logs.clone(), by_node }
    }

    pub fn has(&self, id: Id) -> bool {
        self.by_node[id.index()].is_some()
    }

    pub fn set(&mut self, id: Id, value: NodeValue) {
        self.by_node[id.index()] = Some(value);
    }

    /// Frees a column. Row sets stay, so that an error can name the file and line of any row.
    pub fn free(&mut self, id: Id) {
        self.by_node[id.index()].take_if(|value| matches!(value, NodeValue::Series(_)));
    }

    pub fn series(&self, id: Id) -> &Series {
        let Some(NodeValue::Series(series)) = &self.by_node[id.index()] else {
            unreachable!("a column is read before it is made")
        };
        series
    }

    pub fn row_set(&self, id: Id) -> &RowSet {
        let Some(NodeValue::RowSet(rows)) = &self.by_node[id.index()] else {
            unreachable!("a row set is read before it is made")
        };
        rows
    }

    /// The row set that a node is, or that it is a column of. A constant has none.
    fn rows_of(&self, id: Id) -> Option<Id> {
        match self.graph[id].op {
            Op::Source(_) | Op::Merge(_) | Op::Ticks(_) => Some(id),
            column_ops!() => self.graph[id].rows,
        }
    }

    /// The length of a column or a row set: 1 for a constant.
    pub fn len_of(&self, id: Id) -> usize {
        self.rows_of(id).map_or(1, |rows| self.row_set(rows).count)
    }

    /// A column, at the length of another if it is a constant.
    pub fn broadcast(&self, id: Id, beside: Id) -> Series {
        self.series(id).broadcast(self.len_of(beside))
    }

    pub fn broadcast_all(&self, ids: &[Id], beside: Id) -> Vec<Series> {
        ids.iter().map(|id| self.broadcast(*id, beside)).collect()
    }

    /// Fails if a column has a fault in a row that is reached.
    pub fn check(&self, id: Id, beside: Id, reached: Reached) -> Result<()> {
        if !self.series(id).has_faults() {
            return Ok(());
        }
        let conditions: Vec<Id> = reached.keep.into_iter().chain(reached.filter).collect();
        let conditions = self.broadcast_all(&conditions, beside);
        let series = self.broadcast(id, beside);
        for run in series.runs() {
            let column = series.slice(run.clone());
            if column.faults.is_empty() {
                continue;
            }
            let mut masks: Vec<BooleanBuffer> =
                conditions.iter().map(|series| series.slice(run.clone()).trues()).collect();
            if let Some(known) = reached.known {
                masks.push(self.series(known).slice(run.clone()).valid());
            }
            let is_reached = |row: u32| masks.iter().all(|mask| mask.value(row as usize));
            if let Some((row, fault)) = column.faults.iter().find(|(row, _)| is_reached(*row)) {
                let origin = self.rows_of(beside).map(|rows| self.origin(rows, run.start + *row as usize));
                return Err(crate::expr::explain(fault, &origin.unwrap_or_default()).into());
            }
        }
        Ok(())
    }

    /// The wanted columns, unless any has a fault.
    pub fn finished(&self, wanted: &[Wanted]) -> Result<Vec<Series>> {
        let mut columns = Vec::with_capacity(wanted.len());
        for Wanted { column, beside } in wanted.iter().copied() {
            self.check(column, beside, Reached::default())?;
            columns.push(self.broadcast(column, beside));
        }
        Ok(columns)
    }

    /// Checks all that says which events there are, and gives the rows that hold them.
    pub fn check_events(&self, events: &Events) -> Result<Reached> {
        if let Some(keep) = events.keep {
            self.check(keep, events.window_time, Reached::default())?;
        }
        let kept = Reached { keep: events.keep, ..Reached::default() };
        for id in events.keys.iter().chain([&events.known]) {
            self.check(*id, events.window_time, kept)?;
        }
        Ok(Reached { known: Some(events.known), ..kept })
    }

    /// The time column of each input of a row set.
    pub fn input_times(&self, rows: Id) -> Vec<Id> {
        match &self.graph[rows].op {
            Op::Merge(inputs) => inputs.iter().map(|input| input.time).collect(),
            Op::Ticks(ticks) => vec![ticks.events.window_time],
            Op::Source(_) | column_ops!() => Vec::new(),
        }
    }

    /// `None` for a row of a source.
    pub fn parent(&self, rows: Id, row: usize) -> Option<Parent> {
        let mut row = match &self.row_set(rows).from {
            Some(from) => from.picks.slice(row..row + 1).numbers()[0] as usize,
            None => row,
        };
        for (input, time) in self.input_times(rows).into_iter().enumerate() {
            if row < self.len_of(time) {
                return Some(Parent { input, rows: self.graph.rows(time), row });
            }
            row -= self.len_of(time);
        }
        None
    }

    /// Where a row comes from, as a person would look for it.
    pub fn origin(&self, rows: Id, row: usize) -> String {
        if let Op::Source(source) = self.graph[rows].op {
            return self.logs[source].origins.describe(row);
        }
        let origin_of_parent = || {
            let parent = self.parent(rows, row).unwrap_or_else(|| unreachable!("only a row set has origins"));
            self.origin(parent.rows, parent.row)
        };
        let row_set = self.row_set(rows);
        match row_set.ticks.as_ref().and_then(|ticks| ticks.value(row).word()) {
            // On a cluster, the event that a snapshot's key comes from is with another task.
            Some(tick) if row_set.from.is_none() => format!("a snapshot at {}", time::show(tick)),
            Some(tick) => format!("the snapshot at {} of the key in {}", time::show(tick), origin_of_parent()),
            None => origin_of_parent(),
        }
    }
}
