//! Runs a plan on a cluster, where each task has all streams' rows in one span of time.
//!
//! Row functions, filters, merges and table lookups need no rows but those. What needs all the rows of a key is a
//! [`KeyedStage`], and the stages of one level of the plan make a round. A round is two steps: *by time*, each task
//! computes the stages' inputs and sends them by key; and *by key*, it answers its keys. A task remembers nothing from
//! one step to the next, so it reads its rows again, and sends itself the columns that it cannot read or compute.

use std::collections::{BTreeMap, BTreeSet};

use super::exchange::Exchange;
use super::keyed_stage::KeyedStage;
use super::layout::Layout;
use super::survey::SourceSummary;
use crate::base::diagnostic::Result;
use crate::base::progress::Silent;
use crate::engine::values::{NodeValue, NodeValues, RowSet};
use crate::engine::{Engine, Settings, Wanted};
use crate::log::LogData;
use crate::plan::{Graph, Id, Op, Runtime};
use crate::series::Series;

pub struct Rounds<'a> {
    graph: &'a Graph,
    wanted: Vec<Wanted>,
    /// For each round.
    stages: Vec<Vec<KeyedStage<'a>>>,
    /// The columns that a task cannot compute, since they are of logs that were sent or come from stages. Each has the first
    /// round whose step by time has it.
    arrivals: BTreeMap<Id, usize>,
    settings: Settings,
}

/// Those of the [`Rounds::arrivals`] that a step has from its messages.
type Received = BTreeMap<Id, Series>;

fn tag(id: Id) -> String {
    format!("column {}", id.index())
}

impl<'a> Rounds<'a> {
    pub fn new(
        graph: &'a Graph,
        wanted: Vec<Wanted>,
        sources: &[SourceSummary],
        layout: &Layout,
        settings: Settings,
    ) -> Rounds<'a> {
        let needed = graph.closure(Wanted::roots(&wanted), |_| true);
        let levels = graph.levels(Runtime::Cluster);
        let mut barriers_by_round: Vec<Vec<Id>> = Vec::new();
        for id in needed.iter().filter(|id| Runtime::Cluster.is_barrier(graph[**id].op.rows_needed())) {
            // A barrier's level counts the barrier itself.
            let level = levels[id.index()];
            barriers_by_round.resize(barriers_by_round.len().max(level), Vec::new());
            barriers_by_round[level - 1].push(*id);
        }
        let stages: Vec<Vec<KeyedStage<'a>>> = barriers_by_round
            .iter()
            .map(|barriers| KeyedStage::all(graph, barriers, &needed, sources, layout.tasks()))
            .collect();
        let scans = needed
            .iter()
            .filter(|id| graph.scanned(**id).is_some_and(|(source, _)| layout.deliveries[source].is_sent()));
        let results = stages.iter().flatten().flat_map(|stage| &stage.results);
        let arrivals = scans.chain(results).map(|id| (*id, levels[id.index()])).collect();
        Rounds { graph, wanted, stages, arrivals, settings }
    }

    /// After so many, one more step by time gives the wanted columns.
    pub fn count(&self) -> usize {
        self.stages.len()
    }

    /// Some nodes, and all that they are computed from in a round. Of a column that has arrived, that is only its rows.
    fn closure(&self, mut pending: Vec<Id>, round: usize) -> BTreeSet<Id> {
        let mut seen = BTreeSet::new();
        while let Some(id) = pending.pop() {
            if !seen.insert(id) {
                continue;
            }
            if self.arrivals.get(&id).is_some_and(|arrival| *arrival <= round) {
                pending.extend(self.graph[id].rows);
            } else {
                pending.extend(self.graph[id].inputs());
            }
        }
        seen
    }

    /// The stages whose answers a round starts with.
    fn answered_before(&self, round: usize) -> &[KeyedStage<'a>] {
        round.checked_sub(1).map_or(&[], |earlier| &self.stages[earlier])
    }

    /// What a round needs to put those answers in the order of its rows.
    fn asked_with(&self, round: usize) -> Vec<Id> {
        self.answered_before(round).iter().flat_map(KeyedStage::asked_with).collect()
    }

    /// All that a round or any later one reads.
    fn read_from(&self, round: usize) -> BTreeSet<Id> {
        self.closure([self.asked_with(round), Wanted::roots(&self.wanted)].concat(), round)
    }

    /// The columns that a round gets from the step by time before it.
    fn kept_for(&self, round: usize) -> Vec<Id> {
        let arrived_earlier = |id: &Id| self.arrivals.get(id).is_some_and(|arrival| *arrival < round);
        self.read_from(round).into_iter().filter(arrived_earlier).collect()
    }

    /// What a step by time computes, once it has its answers.
    fn roots(&self, round: usize) -> Vec<Id> {
        let Some(stages) = self.stages.get(round) else { return Wanted::roots(&self.wanted) };
        stages.iter().flat_map(KeyedStage::inputs).chain(self.kept_for(round + 1)).collect()
    }

    fn sources_among(&self, nodes: BTreeSet<Id>) -> Vec<usize> {
        let source = |id: Id| if let Op::Source(source) = self.graph[id].op { Some(source) } else { None };
        nodes.into_iter().filter_map(source).collect()
    }

    /// The sources whose rows a round reads.
    pub fn sources_in(&self, round: usize) -> Vec<usize> {
        self.sources_among(self.closure([self.asked_with(round), self.roots(round)].concat(), round))
    }

    /// The same for a round or any later one.
    pub fn sources_from(&self, round: usize) -> Vec<usize> {
        self.sources_among(self.read_from(round))
    }

    /// Computes some nodes, and the row sets of all that they come from, so that an error can name any row.
    fn compute(&self, received: &Received, logs: &[LogData], roots: Vec<Id>, round: usize) -> Result<NodeValues<'a>> {
        let mut values = NodeValues::new(self.graph, logs.into());
        for (id, series) in received {
            let value: NodeValue = if let Op::Ticks(_) = self.graph[*id].op {
                RowSet { ticks: Some(series.clone()), ..RowSet::in_order(series.len()) }.into()
            } else {
                series.clone().into()
            };
            values.set(*id, value);
        }
        let row_sets = self.closure(roots.clone(), round).into_iter().filter_map(|id| self.graph[id].rows);
        let mut engine = Engine::new(values, self.settings);
        engine.run(&Vec::from_iter(row_sets.chain(roots)), &Silent)?;
        Ok(engine.values)
    }

    /// The columns that the task kept for this round, and the answers of the round before.
    fn receive(&self, round: usize, logs: &[LogData], exchange: &mut Exchange) -> Result<Received> {
        let mut received = Received::new();
        for id in self.kept_for(round) {
            received.insert(id, exchange.take(&tag(id)).remove(0));
        }
        let asked_with = self.compute(&received, logs, self.asked_with(round), round)?;
        for stage in self.answered_before(round) {
            received.extend(stage.results.iter().copied().zip(stage.take_back(&asked_with, exchange)));
        }
        Ok(received)
    }

    /// A round's first step. If no round is left, it gives the task's rows of the wanted columns.
    pub fn step_by_time(&self, round: usize, logs: &[LogData], exchange: &mut Exchange) -> Result<Option<Vec<Series>>> {
        let received = self.receive(round, logs, exchange)?;
        let values = self.compute(&received, logs, self.roots(round), round)?;
        let Some(stages) = self.stages.get(round) else { return values.finished(&self.wanted).map(Some) };
        for id in self.kept_for(round + 1) {
            let series = received.get(&id).unwrap_or_else(|| values.series(id));
            exchange.keep(&tag(id), vec![series.clone()]);
        }
        for stage in stages {
            stage.send(&values, exchange)?;
        }
        Ok(None)
    }

    /// A round's second step. `bounds` are those of the tasks' spans of time.
    pub fn step_by_key(&self, round: usize, bounds: &[i64], exchange: &mut Exchange) -> Result<()> {
        self.stages[round].iter().try_for_each(|stage| stage.answer(bounds, self.settings, exchange))
    }
}
