//! Runs a plan on a cluster, where each task is the home of all streams' rows in one span of time.
//!
//! Row functions, filters, merges and table lookups need no rows but those. What needs all the rows of a key is an
//! [`KeyedStage`]. A round is two steps: at home the inputs of its errands are computed and sent by key, and away the
//! answers are. A task has no memory, so it mails itself the columns that it cannot compute again.

use std::collections::{BTreeMap, BTreeSet};

use super::keyed_stage::KeyedStage;
use crate::base::diagnostic::Result;
use crate::base::progress::Silent;
use crate::cluster::exchange::Exchange;
use crate::engine::values::{Rows, Slot};
use crate::engine::{Engine, Settings};
use crate::log::LogData;
use crate::plan::{Graph, Id, Op};
use crate::series::Series;

pub struct Rounds<'a> {
    graph: &'a Graph,
    /// As in [`crate::engine::run`].
    wanted: &'a [(Id, Id)],
    errands: Vec<Vec<KeyedStage>>,
    /// The columns that are read from logs or come from errands, each with the round that first has it at home.
    arrivals: BTreeMap<Id, usize>,
    settings: Settings,
}

fn tag(id: Id) -> String {
    format!("column {}", id.index())
}

impl<'a> Rounds<'a> {
    /// A source that is not `is_log` is a table, which every task has whole.
    pub fn new(
        graph: &'a Graph,
        wanted: &'a [(Id, Id)],
        is_log: impl Fn(usize) -> bool,
        tasks: usize,
        settings: Settings,
    ) -> Rounds<'a> {
        let (mut ready, mut levels) = (vec![0; graph.len()], Vec::<Vec<Id>>::new());
        let needed = graph.closure(wanted.iter().flat_map(|(id, beside)| [*id, *beside]), |_| true);
        for id in needed.iter().copied() {
            let round = graph[id].inputs().iter().map(|input| ready[input.index()]).max().unwrap_or(0);
            let leaves = matches!(graph[id].op, Op::Fold(_) | Op::FirstKnown { .. } | Op::Ticks(_));
            ready[id.index()] = round + usize::from(leaves);
            if leaves {
                levels.resize(levels.len().max(round + 1), Vec::new());
                levels[round].push(id);
            }
        }
        let errands: Vec<_> = levels.iter().map(|level| KeyedStage::all(graph, level, &needed, tasks)).collect();
        let scans = needed.iter().filter(|id| graph.scanned(**id).is_some_and(|(source, _)| is_log(source)));
        let results = errands.iter().flatten().flat_map(|errand| &errand.results);
        Rounds {
            arrivals: scans.chain(results).map(|id| (*id, ready[id.index()])).collect(),
            graph,
            wanted,
            errands,
            settings,
        }
    }

    /// After so many, one more step at home gives the wanted columns.
    pub fn count(&self) -> usize {
        self.errands.len()
    }

    /// Some nodes, and all that they are computed from in a round.
    fn behind(&self, mut pending: Vec<Id>, round: usize) -> BTreeSet<Id> {
        let mut seen = BTreeSet::new();
        while let Some(id) = pending.pop() {
            match self.arrivals.get(&id) {
                _ if !seen.insert(id) => {}
                Some(arrival) if *arrival <= round => pending.extend(self.graph[id].rows),
                _ => pending.extend(self.graph[id].inputs()),
            }
        }
        seen
    }

    /// The errands whose answers a round starts with.
    fn returning(&self, round: usize) -> &[KeyedStage] {
        round.checked_sub(1).map_or(&[], |earlier| &self.errands[earlier])
    }

    fn roots(&self) -> Vec<Id> {
        self.wanted.iter().flat_map(|(id, beside)| [*id, *beside]).collect()
    }

    /// All that a round or any later one reads.
    fn live(&self, round: usize) -> BTreeSet<Id> {
        let asked_with = self.returning(round).iter().flat_map(|errand| errand.asked_with(self.graph));
        self.behind(asked_with.chain(self.roots()).collect(), round)
    }

    /// The columns that a round gets from the one before it.
    fn kept(&self, round: usize) -> Vec<Id> {
        self.live(round)
            .into_iter()
            .filter(|id| self.arrivals.get(id).is_some_and(|arrival| *arrival < round))
            .collect()
    }

    /// The sources whose rows a round or any later one reads.
    pub fn sources(&self, round: usize) -> Vec<usize> {
        let source = |id: Id| if let Op::Source(source) = self.graph[id].op { Some(source) } else { None };
        self.live(round).into_iter().filter_map(source).collect()
    }

    fn compute<'e>(
        &'e self,
        held: &BTreeMap<Id, Series>,
        logs: &'e [LogData],
        roots: Vec<Id>,
        round: usize,
    ) -> Result<Engine<'e>> {
        let mut engine = Engine::new(self.graph, logs.into(), Vec::new(), self.settings);
        for (id, series) in held {
            engine.values.slots[id.index()] = match self.graph[*id].op {
                Op::Ticks(_) => {
                    Slot::Rows(Rows { count: series.len(), from: None, ticks: Some(series.clone()) }.into())
                }
                _ => Slot::Series(series.clone()),
            };
        }
        let row_sets = self.behind(roots.clone(), round).into_iter().filter_map(|id| self.graph[id].rows);
        engine.run(&Vec::from_iter(row_sets.chain(roots)), &Silent).map(|()| engine)
    }

    /// Gives the task's rows of the wanted columns, if no round is left. Only in the first do logs have their fields.
    pub fn at_home(&self, round: usize, logs: &[LogData], exchange: &mut Exchange) -> Result<Option<Vec<Series>>> {
        let mut held: BTreeMap<Id, Series> =
            self.kept(round).into_iter().map(|id| (id, exchange.take(&tag(id)).remove(0))).collect();
        let returning = self.returning(round);
        let asked_with = returning.iter().flat_map(|errand| errand.asked_with(self.graph)).collect();
        let asking = self.compute(&held, logs, asked_with, round)?;
        for errand in returning {
            held.extend(errand.results.iter().copied().zip(errand.take_back(&asking.values, exchange)));
        }
        drop(asking);
        let Some(errands) = self.errands.get(round) else {
            return self.compute(&held, logs, self.roots(), round)?.values.finished(self.wanted).map(Some);
        };
        let kept = self.kept(round + 1);
        let roots = errands.iter().flat_map(|errand| errand.inputs(self.graph)).chain(kept.iter().copied());
        let values = self.compute(&held, logs, roots.collect(), round)?.values;
        kept.iter()
            .for_each(|id| exchange.keep(&tag(*id), vec![held.get(id).unwrap_or_else(|| values.series(*id)).clone()]));
        errands.iter().try_for_each(|errand| errand.send(&values, exchange)).map(|()| None)
    }

    /// `bounds` are those of the tasks' spans of time.
    pub fn away(&self, round: usize, bounds: &[i64], exchange: &mut Exchange) -> Result<()> {
        self.errands[round].iter().try_for_each(|errand| errand.answer(self.graph, bounds, self.settings, exchange))
    }
}
