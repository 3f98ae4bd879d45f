//! A run that keeps every column that it computes, so that questions can be asked of it afterwards.

use std::ops::Range;

use super::values::{NodeValues, Parent, Reached};
use super::{Engine, Settings, repeat};
use crate::base::diagnostic::Result;
use crate::base::progress::{Meter, Silent};
use crate::log::LogData;
use crate::plan::{Graph, Id};
use crate::series::Series;
use crate::value::Column;

pub struct Trace<'a> {
    values: NodeValues<'a>,
    pub settings: Settings,
}

impl<'a> Trace<'a> {
    /// Fails where a build of the outputs would. The event time of every stream behind them is computed too.
    pub fn new(
        graph: &'a Graph,
        logs: Vec<LogData>,
        outputs: &[Id],
        settings: Settings,
        meter: &dyn Meter,
    ) -> Result<Trace<'a>> {
        let behind = graph.closure(outputs.iter().copied(), |_| true);
        let times = behind.iter().filter_map(|id| graph.time_of(graph[*id].rows?));
        let mut engine = Engine::new(NodeValues::new(graph, logs.into()), settings);
        // A root is never freed.
        let roots: Vec<Id> = behind.iter().copied().chain(times).collect();
        engine.run(&roots, meter)?;
        for output in outputs {
            engine.values.check(*output, outputs[0], Reached::default())?;
        }
        Ok(Trace { values: engine.values, settings })
    }

    /// The graph that the engine ran.
    pub fn graph(&self) -> &'a Graph {
        self.values.graph
    }

    /// Computes columns of a graph that has grown from this one. A cell that fails is null.
    pub fn suppose(&self, graph: &Graph, wanted: &[Id]) -> Result<Vec<Series>> {
        let mut engine = Engine::new(self.values.extended_to(graph), self.settings);
        engine.run(wanted, &Silent)?;
        Ok(wanted.iter().map(|id| engine.values.series(*id).clone()).collect())
    }

    pub fn has(&self, id: Id) -> bool {
        self.values.has(id)
    }

    /// The length of a row set.
    pub fn count(&self, rows: Id) -> usize {
        self.values.row_set(rows).count
    }

    /// A column, broadcast over the row set if it is a constant.
    pub fn series(&self, id: Id, rows: Id) -> Series {
        self.values.series(id).broadcast(self.count(rows))
    }

    pub fn take(&self, id: Id, rows: &[u32]) -> Column {
        let series = self.values.series(id);
        if self.graph()[id].rows.is_some() { series.take(rows) } else { series.take(&vec![0; rows.len()]) }
    }

    /// The row that a row comes from, unless it is a source's.
    pub fn parent(&self, rows: Id, row: usize) -> Option<Parent> {
        self.values.parent(rows, row)
    }

    /// The rows of a row set of pairs that one asking row has.
    pub fn pairs_of(&self, pairs: Id, row: usize) -> Range<u32> {
        let parents = repeat::parents(self.values.row_set(pairs));
        let pairs_before = |row: usize| {
            let mut span = 0..parents.len();
            while !span.is_empty() {
                let middle = span.start.midpoint(span.end);
                let is_before = (parents.slice(middle..middle + 1).numbers()[0] as usize) < row;
                span = if is_before { middle + 1..span.end } else { span.start..middle };
            }
            span.start as u32
        };
        pairs_before(row)..pairs_before(row + 1)
    }

    /// The row of a source that a row comes from.
    pub fn root(&self, rows: Id, row: usize) -> (Id, usize) {
        self.parent(rows, row).map_or((rows, row), |parent| self.root(parent.rows, parent.row))
    }

    /// A row's file and line.
    pub fn origin(&self, rows: Id, row: usize) -> String {
        self.values.origin(rows, row)
    }
}
