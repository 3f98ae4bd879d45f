//! On a cluster, the work that needs all the rows of a key.
//!
//! Rows lie with the task that has their span of time. That task [sends](KeyedStage::send) a stage's inputs by key, the
//! task that has a key [answers](KeyedStage::answer) with the engine's own code, and the first task
//! [takes back](KeyedStage::take_back) the answers for its rows.

use super::exchange::{self, Exchange};
use super::survey::SourceSummary;
use crate::base::diagnostic::Result;
use crate::base::lists::group_by;
use crate::engine::row_batch::layout;
use crate::engine::stage::{self, FoldNode, STAGE_FOLDS, Stage};
use crate::engine::values::{NodeValues, RowSet};
use crate::engine::{Settings, relational, snapshot};
use crate::plan::{Field, FillStamps, Graph, Id, Op, Ticks, column_ops};
use crate::series::shuffle::{NullKeys, Sides};
use crate::series::{Series, reorder};
use crate::value::{Column, NONE, Type, Value, key};

/// Where a key may be hot, folds that one machine would run together are split into up to so many stages, which send each
/// key to different tasks. So its columns are shared out, at the price of sending keys and times that often.
const MOST_SPLITS: usize = 4;

/// What a stage's messages are tagged with, before its number.
const EVENTS: &str = "events";
const LOOKUPS: &str = "asks";
const ANSWERS: &str = "answers";

pub struct KeyedStage<'a> {
    graph: &'a Graph,
    operator: Operator<'a>,
    /// The nodes that it computes: folds; or a `FirstKnown`; or a `Ticks`, which stands for its times, and then the
    /// columns that are projected to its rows.
    pub results: Vec<Id>,
    /// Its place in its round.
    number: usize,
}

enum Operator<'a> {
    Folds(Vec<FoldNode<'a>>),
    FirstKnown { keys: &'a [Id], keep: Option<Id>, known: Id, fills: Option<FillStamps> },
    Ticks(&'a Ticks),
}

impl<'a> KeyedStage<'a> {
    /// The stages for the barriers of one round. `needed` has all nodes that the build reads.
    pub fn all(
        graph: &'a Graph,
        barriers: &[Id],
        needed: &[Id],
        sources: &[SourceSummary],
        tasks: usize,
    ) -> Vec<KeyedStage<'a>> {
        let mut stages = Vec::new();
        let mut add = |operator, results| stages.push(KeyedStage { graph, operator, results, number: stages.len() });
        for folds in split_folds(graph, &FoldNode::among(graph, barriers), sources, tasks) {
            let results = folds.iter().map(|fold| fold.id).collect();
            add(Operator::Folds(folds), results);
        }
        for id in barriers.iter().copied() {
            match &graph[id].op {
                Op::Fold(_) => {}
                Op::FirstKnown { keys, keep, known, fills } => {
                    add(Operator::FirstKnown { keys, keep: *keep, known: *known, fills: *fills }, vec![id]);
                }
                Op::Ticks(ticks) => {
                    let is_projected =
                        |other: &Id| graph[*other].rows == Some(id) && matches!(graph[*other].op, Op::Project(_));
                    let projected = needed.iter().copied().filter(is_projected);
                    add(Operator::Ticks(ticks), [id].into_iter().chain(projected).collect());
                }
                Op::Source(_)
                | Op::Merge(_)
                | Op::Const(_)
                | Op::CompleteUntil(_)
                | Op::Scan(_)
                | Op::Project(_)
                | Op::Tick
                | Op::Place
                | Op::Item(_)
                | Op::Call(..)
                | Op::Reduce(_)
                | Op::JoinIndex { .. }
                | Op::Take { .. } => unreachable!("a node that needs only its own row is no barrier"),
            }
        }
        stages
    }

    fn tag(&self, what: &str) -> String {
        format!("{what} {}", self.number)
    }

    /// What [`KeyedStage::send`] reads.
    pub fn inputs(&self) -> Vec<Id> {
        self.results.iter().flat_map(|id| self.graph[*id].inputs()).filter(|id| *id != self.results[0]).collect()
    }

    /// What [`KeyedStage::take_back`] reads: the keys of the rows that get an answer each, and after them a column of
    /// those rows that is no constant.
    pub fn asked_with(&self) -> Vec<Id> {
        match &self.operator {
            Operator::Folds(folds) => [&folds[0].fold.lookup_keys[..], &[folds[0].fold.at]].concat(),
            Operator::FirstKnown { keys, known, .. } => [keys, &[*known][..]].concat(),
            Operator::Ticks(_) => Vec::new(),
        }
    }

    /// The columns of the events that a snapshot stream is made from.
    fn snapshot_inputs(&self, ticks: &Ticks) -> Vec<Id> {
        let is_column = |id: &Id| match self.graph[*id].op {
            Op::Source(_) | Op::Merge(_) | Op::Ticks(_) => false,
            column_ops!() => true,
        };
        layout(&ticks.events.keys, self.inputs().into_iter().filter(is_column))
    }

    fn router(&self, tasks: usize, keyless_task: u32) -> KeyRouter {
        let (same_types, null_keys) = match &self.operator {
            Operator::Folds(folds) => {
                let pairs = folds[0].fold.events.keys.iter().zip(&folds[0].fold.lookup_keys);
                (pairs.map(|(a, b)| self.graph[*a].ty == self.graph[*b].ty).collect(), NullKeys::MatchNothing)
            }
            Operator::FirstKnown { keys, .. } => (vec![true; keys.len()], NullKeys::Match),
            Operator::Ticks(ticks) => (vec![true; ticks.events.keys.len()], NullKeys::MatchNothing),
        };
        KeyRouter { same_types, null_keys, salt: self.number, tasks, keyless_task }
    }

    /// A lookup whose key matches nothing stays with its task.
    fn lookup_router(&self, exchange: &Exchange) -> KeyRouter {
        self.router(exchange.tasks, exchange.task as u32)
    }

    /// Faults are checked here, where a row's file and line are known.
    pub fn send(&self, values: &NodeValues<'_>, exchange: &mut Exchange) -> Result<()> {
        match &self.operator {
            Operator::Folds(folds) => {
                let Sides { events, lookups } = Stage::new(values, folds)?.into_columns();
                if let Some(ids) = self.shared_columns(folds) {
                    let all_ids = stage::column_ids(folds);
                    let all_ids = [all_ids.events, all_ids.lookups].concat();
                    self.send_lookups(picked(&ids, &all_ids, &[events, lookups].concat()), exchange);
                } else {
                    self.send_events(events, exchange);
                    self.send_lookups(lookups, exchange);
                }
            }
            Operator::FirstKnown { keys, keep, known, fills } => {
                self.send_lookups(relational::first_known_inputs(values, keys, *keep, *known, *fills)?, exchange);
            }
            Operator::Ticks(ticks) => {
                values.check_events(&ticks.events)?;
                self.send_events(
                    values.broadcast_all(&self.snapshot_inputs(ticks), ticks.events.window_time),
                    exchange,
                );
            }
        }
        Ok(())
    }

    /// If the events are the very rows that ask, and by the same keys, they travel once. These are their columns then.
    fn shared_columns(&self, folds: &[FoldNode<'_>]) -> Option<Vec<Id>> {
        let fold = folds[0].fold;
        let has_same_rows = self.graph[fold.events.window_time].rows == self.graph[fold.at].rows;
        let Sides { events, lookups } = stage::column_ids(folds);
        let is_shared = has_same_rows && fold.events.keys == fold.lookup_keys;
        is_shared.then(|| layout(&fold.lookup_keys, events.into_iter().chain(lookups)))
    }

    /// An event whose key matches nothing is dropped.
    fn send_events(&self, columns: Vec<Series>, exchange: &mut Exchange) {
        let router = self.router(exchange.tasks, NONE);
        exchange.scatter(&self.tag(EVENTS), columns, (router.columns(), &|_, keys| router.assign(&keys)));
    }

    fn send_lookups(&self, columns: Vec<Series>, exchange: &mut Exchange) {
        let router = self.lookup_router(exchange);
        exchange.scatter(&self.tag(LOOKUPS), columns, (router.columns(), &|_, keys| router.assign(&keys)));
    }

    /// A lookup's answer goes to the task that sent it. A snapshot's rows are new, and go to the tasks whose spans of
    /// time, which `bounds` gives, they are in.
    pub fn answer(&self, bounds: &[i64], settings: Settings, exchange: &mut Exchange) -> Result<()> {
        let tag = self.tag(ANSWERS);
        match &self.operator {
            Operator::Folds(folds) => {
                let (lookups, senders) = exchange.take_each(&self.tag(LOOKUPS));
                let ids = stage::column_ids(folds);
                let columns = match self.shared_columns(folds) {
                    Some(shared) => Sides {
                        events: picked(&ids.events, &shared, &lookups),
                        lookups: picked(&ids.lookups, &shared, &lookups),
                    },
                    None => Sides { events: exchange.take(&self.tag(EVENTS)), lookups },
                };
                let answers = Stage::from_columns(folds, columns).run(settings.bucket_rows)?;
                exchange.send_each(&tag, &answers, senders);
            }
            Operator::FirstKnown { keys, .. } => {
                let (rows, senders) = exchange.take_each(&self.tag(LOOKUPS));
                exchange.send_each(&tag, &[relational::first_known(rows, keys.len())], senders);
            }
            Operator::Ticks(ticks) => {
                let columns = self.snapshot_rows(ticks, exchange.take(&self.tag(EVENTS)), settings)?;
                exchange.scatter(&tag, columns, (1, &|_, times| exchange::by_time(&times[0], bounds)));
            }
        }
        Ok(())
    }

    /// The snapshot rows of some keys: their times, their keys' text to sort by, and the columns projected to them.
    fn snapshot_rows(&self, ticks: &Ticks, events: Vec<Series>, settings: Settings) -> Result<Vec<Series>> {
        let graph = self.graph;
        let event_time = ticks.events.window_time;
        let mut values = NodeValues::new(graph, Default::default());
        values.set(graph.rows(event_time), RowSet::in_order(events[0].len()).into());
        for (id, series) in self.snapshot_inputs(ticks).into_iter().zip(events) {
            values.set(id, series.into());
        }
        let rows = snapshot::rows(&values, ticks, &graph[self.results[0]].span, settings.most_rows)?;
        let project = |id: Id| relational::project(&values, &rows, &graph[id].ty, &[id], &[event_time]);
        let key_texts = ticks.events.keys.iter().map(|key| key_text(&project(*key)));
        let projected = self.results[1..].iter().map(|id| project(graph[*id].inputs()[0]));
        Ok(rows.ticks.iter().cloned().chain(key_texts).chain(projected).collect())
    }

    /// A series for each of the results. `values` holds what it was [asked with](KeyedStage::asked_with).
    pub fn take_back(&self, values: &NodeValues<'_>, exchange: &mut Exchange) -> Vec<Series> {
        let tag = self.tag(ANSWERS);
        if let Operator::Ticks(ticks) = self.operator {
            let sort_keys = 1 + ticks.events.keys.len();
            let mut columns = reorder::sort(exchange.take(&tag), sort_keys);
            columns.drain(1..sort_keys);
            return columns;
        }
        let asked_with = self.asked_with();
        let router = self.lookup_router(exchange);
        let keys = values.broadcast_all(&asked_with[..router.columns()], asked_with[asked_with.len() - 1]);
        exchange.take_back(&tag, keys, (router.columns(), &|_, keys| router.assign(&keys)))
    }
}

/// Some of the `columns`, which are those of the nodes `among`.
fn picked(ids: &[Id], among: &[Id], columns: &[Series]) -> Vec<Series> {
    let place = |id: &Id| among.iter().position(|own| own == id).unwrap_or_else(|| unreachable!("all are among them"));
    ids.iter().map(|id| columns[place(id)].clone()).collect()
}

/// Whether a part of a key is a column of the files in which the survey found no hot key.
fn is_even(graph: &Graph, key: Id, sources: &[SourceSummary]) -> bool {
    if let Op::Project(parts) = &graph[key].op {
        return parts.iter().all(|part| is_even(graph, *part, sources));
    }
    let Some((source, Field::Column(column) | Field::Text(column))) = graph.scanned(key) else { return false };
    sources[source].even_keys.contains(column)
}

/// The folds of each stage. Those that share a state stay together, unless they are more than a stage takes.
fn split_folds<'a>(
    graph: &Graph,
    folds: &[FoldNode<'a>],
    sources: &[SourceSummary],
    tasks: usize,
) -> Vec<Vec<FoldNode<'a>>> {
    let mut stages = Vec::new();
    for group in stage::group_by_sides(graph, folds) {
        let may_be_hot = !group[0].fold.events.keys.iter().any(|key| is_even(graph, *key, sources));
        let splits = if may_be_hot { MOST_SPLITS.min(tasks) } else { 1 };
        let states = group_by(group, |each| each.fold.state_key());
        for split in states.chunks(states.len().div_ceil(splits)) {
            stages.extend(split.concat().chunks(STAGE_FOLDS).map(<[_]>::to_vec));
        }
    }
    stages
}

fn key_text(keys: &Series) -> Series {
    Series::from_fn(&Type::Text, keys.len(), |block| {
        Column::from_values(Type::Text, keys.block(block).values().map(|key| Value::text(&key::text(&key))))
    })
}

/// Gives each row the task that has its key.
struct KeyRouter {
    /// For each part of the key, whether both sides have one type.
    same_types: Vec<bool>,
    null_keys: NullKeys,
    /// Differs between the stages of a round, so that they send one key to different tasks.
    salt: usize,
    tasks: usize,
    /// Where a row goes whose key matches nothing.
    keyless_task: u32,
}

impl KeyRouter {
    /// How many of the first columns it reads. With no key it still needs one, to count the rows.
    fn columns(&self) -> usize {
        self.same_types.len().max(1)
    }

    fn assign(&self, columns: &[Column]) -> Vec<u32> {
        let mut tasks = exchange::by_key(columns, &self.same_types, self.salt, self.tasks);
        if self.null_keys == NullKeys::MatchNothing {
            for nulls in columns[..self.same_types.len()].iter().flat_map(|column| &column.nulls) {
                for row in (!nulls.inner()).set_indices() {
                    tasks[row] = self.keyless_task;
                }
            }
        }
        tasks
    }
}
