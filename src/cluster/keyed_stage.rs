//! On a cluster, the work that needs all the rows of a key: what a task sends for it, does for it, and takes back.

use crate::base::diagnostic::Result;
use crate::base::lists::group_by;
use crate::cluster::exchange::{self, Exchange};
use crate::engine::stage::Stage;
use crate::engine::table::layout;
use crate::engine::values::{Rows, Slot, Values};
use crate::engine::{STAGE_FOLDS, Settings, pairing, rows, snapshot};
use crate::plan::{Fold, Graph, Id, Node, Op, Ticks};
use crate::series::{Series, reorder};
use crate::value::{Column, NONE, Type, Value, key};

/// A stage's folds are split into up to so many errands, which send each key to different tasks. So a hot key's
/// columns are shared out, at the price of sending keys and times that often.
const MOST_SPLITS: usize = 4;

pub struct KeyedStage {
    /// Folds of one stage; or a `FirstKnown`; or a `Ticks`, which stands for its times, and the columns that it carries.
    pub results: Vec<Id>,
    /// Its place in its round.
    number: usize,
}

impl KeyedStage {
    /// The errands for the nodes of one round. `needed` has all nodes that the build reads.
    pub fn all(graph: &Graph, level: &[Id], needed: &[Id], tasks: usize) -> Vec<KeyedStage> {
        let (folds, mut errands) = (level.iter().filter_map(|id| Some((*id, graph.fold(*id)?))), Vec::new());
        for stage in group_by(folds, |(_, fold)| pairing(graph, fold)) {
            let states = group_by(stage, |(_, fold)| fold.state_key());
            for split in states.chunks(states.len().div_ceil(MOST_SPLITS.min(tasks))) {
                errands
                    .extend(split.concat().chunks(STAGE_FOLDS).map(|folds| folds.iter().map(|(id, _)| *id).collect()));
            }
        }
        for id in level.iter().filter(|id| graph.fold(**id).is_none()) {
            let is_carried =
                |other: &&Id| graph[**other].rows == Some(*id) && matches!(graph[**other].op, Op::Project(_));
            errands.push([id].into_iter().chain(needed.iter().filter(is_carried)).copied().collect());
        }
        errands.into_iter().enumerate().map(|(number, results)| KeyedStage { results, number }).collect()
    }

    fn tag(&self, what: &str) -> String {
        format!("{what} {}", self.number)
    }

    fn op<'g>(&self, graph: &'g Graph) -> &'g Op {
        &graph[self.results[0]].op
    }

    fn folds<'g>(&self, graph: &'g Graph) -> Vec<(&'g Node, &'g Fold)> {
        self.results.iter().filter_map(|id| Some((&graph[*id], graph.fold(*id)?))).collect()
    }

    pub fn inputs(&self, graph: &Graph) -> Vec<Id> {
        self.results.iter().flat_map(|id| graph[*id].inputs()).filter(|id| *id != self.results[0]).collect()
    }

    /// The keys of the rows that get an answer each, and after them a column of those rows that is no constant.
    pub fn asked_with(&self, graph: &Graph) -> Vec<Id> {
        match self.op(graph) {
            Op::Fold(fold) => [&fold.lookup_keys[..], &[fold.at]].concat(),
            Op::FirstKnown { keys, known, .. } => [&keys[..], &[*known]].concat(),
            _ => Vec::new(),
        }
    }

    /// The columns of the events that a snapshot stream is made from.
    fn of_ticks(&self, graph: &Graph, ticks: &Ticks) -> Vec<Id> {
        layout(
            &ticks.events.keys,
            self.inputs(graph)
                .into_iter()
                .filter(|id| !matches!(graph[*id].op, Op::Source(_) | Op::Merge(_) | Op::Ticks(_))),
        )
    }

    /// Each row's task, and how many columns tell it. A null key matches nothing but in a `FirstKnown`, so such a row
    /// goes to `keyless`.
    fn route(
        &self,
        graph: &Graph,
        tasks: usize,
        keyless: u32,
    ) -> (usize, impl Fn(usize, Vec<Column>) -> Vec<u32> + Sync + use<>) {
        let (as_words, nulls_match): (Vec<bool>, _) = match self.op(graph) {
            Op::Fold(fold) => (
                fold.events.keys.iter().zip(&fold.lookup_keys).map(|(a, b)| graph[*a].ty == graph[*b].ty).collect(),
                false,
            ),
            Op::Ticks(ticks) => (vec![true; ticks.events.keys.len()], false),
            _ => (vec![true; self.asked_with(graph).len() - 1], true),
        };
        let (salt, told_by) = (self.number, as_words.len().max(1));
        let route = move |_, columns: Vec<Column>| {
            let mut tasks = exchange::by_key(&columns, &as_words, salt, tasks);
            for nulls in columns[..as_words.len()].iter().filter(|_| !nulls_match).flat_map(|column| &column.nulls) {
                (!nulls.inner()).set_indices().for_each(|row| tasks[row] = keyless);
            }
            tasks
        };
        (told_by, route)
    }

    /// Faults are checked here, where a row's file and line are known.
    pub fn send(&self, values: &Values<'_>, exchange: &mut Exchange) -> Result<()> {
        let (events, asks) = match self.op(values.graph) {
            Op::FirstKnown { keys, keep, known, filled } => {
                (None, Some(rows::candidates(values, keys, *keep, *known, *filled)?))
            }
            Op::Ticks(ticks) => {
                values.check_events(&ticks.events)?;
                (Some(values.side(&self.of_ticks(values.graph, ticks), ticks.events.window_time, 0).columns), None)
            }
            _ => Stage::new(values, &self.folds(values.graph))?.into_columns().map(Some).into(),
        };
        for (tag, columns, keyless) in [("events", events, NONE), ("asks", asks, exchange.task as u32)] {
            let (told_by, route) = self.route(values.graph, exchange.tasks, keyless);
            columns.into_iter().for_each(|columns| exchange.scatter(&self.tag(tag), columns, (told_by, &route)));
        }
        Ok(())
    }

    pub fn answer(&self, graph: &Graph, bounds: &[i64], settings: Settings, exchange: &mut Exchange) -> Result<()> {
        if let Op::Ticks(ticks) = self.op(graph) {
            let columns = self.tick(graph, ticks, exchange.take(&self.tag("events")), settings)?;
            exchange.scatter(&self.tag("answers"), columns, (1, &|_, times| exchange::by_time(&times[0], bounds)));
            return Ok(());
        }
        let (asks, senders) = exchange.take_each(&self.tag("asks"));
        let answers = match self.op(graph) {
            Op::FirstKnown { keys, .. } => vec![rows::first_known(asks, keys.len())],
            _ => Stage::of(&self.folds(graph), [exchange.take(&self.tag("events")), asks]).run(settings.bucket_rows)?,
        };
        senders.into_iter().enumerate().for_each(|(to, rows)| exchange.send(to, &self.tag("answers"), &answers, rows));
        Ok(())
    }

    /// The snapshot rows of some keys: their times, their keys' text to sort by, and the columns that they carry.
    fn tick(&self, graph: &Graph, ticks: &Ticks, events: Vec<Series>, settings: Settings) -> Result<Vec<Series>> {
        let mut values = Values { graph, logs: Default::default(), slots: vec![Slot::Empty; graph.len()] };
        let count = events[0].len();
        values.slots[graph.rows(ticks.events.window_time).index()] =
            Slot::Rows(Rows { count, ..Rows::default() }.into());
        for (id, series) in self.of_ticks(graph, ticks).into_iter().zip(events) {
            values.slots[id.index()] = Slot::Series(series);
        }
        let made = snapshot::rows(&values, ticks, &graph[self.results[0]].span, settings.most_snapshot_rows)?;
        let project =
            |id: Id| rows::project(&values, &made, &graph[id].ty, [(id, ticks.events.window_time)].into_iter());
        let text = |keys: Series| {
            let block = |block| {
                Column::from_values(Type::Text, keys.block(block).values().map(|key| Value::text(&key::text(&key))))
            };
            Series::from_fn(&Type::Text, keys.len(), block)
        };
        let texts = ticks.events.keys.iter().copied().map(project).map(text);
        let carried = self.results[1..].iter().map(|id| project(graph[*id].inputs()[0]));
        Ok(made.ticks.clone().into_iter().chain(texts).chain(carried).collect())
    }

    /// A series for each of the results. `values` holds what it was asked with.
    pub fn take_back(&self, values: &Values<'_>, exchange: &mut Exchange) -> Vec<Series> {
        if let Op::Ticks(ticks) = self.op(values.graph) {
            let mut columns = reorder::sort(exchange.take(&self.tag("answers")), 1 + ticks.events.keys.len());
            columns.drain(1..1 + ticks.events.keys.len());
            return columns;
        }
        let (ids, (told_by, route)) =
            (self.asked_with(values.graph), self.route(values.graph, exchange.tasks, exchange.task as u32));
        exchange.take_back(
            &self.tag("answers"),
            values.side(&ids[..told_by], ids[ids.len() - 1], 0).columns,
            (told_by, &route),
        )
    }
}
