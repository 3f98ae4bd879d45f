//! A run that keeps every column that it computes, so that questions can be asked of it afterwards.

use super::values::{Reached, Slot, Values};
use super::{Engine, Settings};
use crate::base::diagnostic::Result;
use crate::base::progress::{Meter, Silent};
use crate::log::LogData;
use crate::plan::{Graph, Id};
use crate::series::Series;
use crate::value::Column;

pub struct Trace<'a> {
    pub values: Values<'a>,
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
        let mut engine = Engine::new(graph, logs.into(), Vec::new(), settings);
        engine.run(&behind.iter().copied().chain(times).collect::<Vec<_>>(), meter)?;
        outputs.iter().try_for_each(|id| engine.values.check(*id, outputs[0], Reached::default()))?;
        Ok(Trace { values: engine.values, settings })
    }

    /// The graph that the engine ran.
    pub fn graph(&self) -> &'a Graph {
        self.values.graph
    }

    /// Computes columns of a graph that has grown from this one. A cell that fails is null.
    pub fn suppose(&self, graph: &Graph, wanted: &[Id]) -> Result<Vec<Series>> {
        let mut engine = Engine::new(graph, self.values.logs.clone(), self.values.slots.clone(), self.settings);
        engine.run(wanted, &Silent)?;
        Ok(wanted.iter().map(|id| engine.values.series(*id).clone()).collect())
    }

    pub fn has(&self, id: Id) -> bool {
        !matches!(self.values.slots[id.index()], Slot::Empty)
    }

    /// The length of a row set.
    pub fn count(&self, rows: Id) -> usize {
        self.values.rows(rows).count
    }

    /// A column, spread over the row set if it is a constant.
    pub fn series(&self, id: Id, rows: Id) -> Series {
        self.values.series(id).broadcast(self.count(rows))
    }

    pub fn take(&self, id: Id, rows: &[u32]) -> Column {
        let series = self.values.series(id);
        if self.graph()[id].rows.is_some() { series.take(rows) } else { series.take(&vec![0; rows.len()]) }
    }

    /// Where a row comes from: the place of its input in the list, that input's row set, and its row there.
    pub fn parent(&self, rows: Id, row: usize) -> Option<(usize, Id, usize)> {
        self.values.parent(rows, row)
    }

    /// The row of a source that a row comes from.
    pub fn root(&self, rows: Id, row: usize) -> (Id, usize) {
        self.parent(rows, row).map_or((rows, row), |(_, rows, row)| self.root(rows, row))
    }

    /// A row's file and line.
    pub fn origin(&self, rows: Id, row: usize) -> String {
        self.values.origin(rows, row)
    }
}
