//! Runs a plan over history.
//!
//! Folds run in stages, level by level of their depth in the graph. Every other node is computed just before its
//! first reader needs it, and a column is freed as soon as its last reader is done.

mod as_of;
mod heavy;
mod holes;
mod means;
mod partition;
pub mod relational;
pub mod repeat;
pub mod row_batch;
pub mod rule;
mod seek;
pub mod snapshot;
pub mod stage;
mod sweep;
mod timeline;
mod trace;
pub mod values;

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use stage::{FoldNode, STAGE_FOLDS, Stage};
pub use trace::Trace;
pub use values::Wanted;
use values::{NodeValue, NodeValues, RowSet};

use crate::base::diagnostic::Result;
use crate::base::progress::Meter;
use crate::expr::Formula;
use crate::log::LogData;
use crate::plan::{Field, Graph, Id, Op, Runtime};
use crate::series::Series;
use crate::value::{Column, Fault, Type, Value};

/// A formula is computed by recursion.
const DEEPEST_FORMULA: usize = 64;

#[derive(Clone, Copy)]
pub struct Settings {
    /// The events and lookups in one bucket. It never changes a value.
    pub bucket_rows: usize,
    /// The most rows of a snapshot stream, and the most pairs of a fold.
    pub most_rows: u64,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings { bucket_rows: 1 << 12, most_rows: 1_000_000_000 }
    }
}

pub struct Engine<'a> {
    pub values: NodeValues<'a>,
    /// The sources' columns, until the plan takes them.
    fields: Vec<HashMap<Field, Series>>,
    /// For each node, how many readers have yet to run.
    readers: Vec<usize>,
    /// The roots that may be left to be computed as they are read.
    streamed: HashSet<Id>,
    settings: Settings,
}

/// Computes the wanted columns. Each of the logs' columns is freed after its last reader.
pub fn run(
    graph: &Graph,
    logs: Vec<LogData>,
    wanted: &[Wanted],
    settings: Settings,
    meter: &dyn Meter,
) -> Result<Vec<Series>> {
    values_of(graph, logs, wanted, settings, meter)?.finished(wanted)
}

/// The same, with any faults left in the columns.
pub fn values_of<'a>(
    graph: &'a Graph,
    mut logs: Vec<LogData>,
    wanted: &[Wanted],
    settings: Settings,
    meter: &dyn Meter,
) -> Result<NodeValues<'a>> {
    let fields = logs.iter_mut().map(|log| std::mem::take(&mut log.fields)).collect();
    // What needs no fold goes from the logs' columns straight to its reader. One that does would keep answers alive.
    let levels = graph.levels(Runtime::Batch);
    let streamed = wanted.iter().map(|wanted| wanted.column).filter(|id| levels[id.index()] == 0).collect();
    let mut engine = Engine { fields, streamed, ..Engine::new(NodeValues::new(graph, logs.into()), settings) };
    engine.run(&Wanted::roots(wanted), meter)?;
    Ok(engine.values)
}

impl<'a> Engine<'a> {
    /// What `values` already holds is not computed again.
    pub fn new(values: NodeValues<'a>, settings: Settings) -> Engine<'a> {
        let fields = values.logs.iter().map(|log| log.fields.clone()).collect();
        let readers = vec![0; values.graph.len()];
        Engine { values, fields, readers, streamed: HashSet::new(), settings }
    }

    /// Computes the roots, which stay in [`Engine::values`].
    pub fn run(&mut self, roots: &[Id], meter: &dyn Meter) -> Result<()> {
        let graph = self.values.graph;
        let needed = self.missing(roots);
        // A root has one more reader, which never runs.
        for id in needed.iter().flat_map(|id| graph[*id].inputs()).chain(roots.iter().copied()) {
            self.readers[id.index()] += 1;
        }
        let levels = graph.levels(Runtime::Batch);
        let level_of = |id: Id| levels[id.index()];
        let mut folds = FoldNode::among(graph, &needed);
        folds.sort_by_key(|fold| level_of(fold.id));
        meter.start("folding", folds.len() as u64);
        for folds in folds.chunk_by(|a, b| level_of(a.id) == level_of(b.id)) {
            self.run_level(folds, meter)?;
            // Each root is computed as soon as it can be, so that its inputs are freed before the next level.
            let level = level_of(folds[0].id);
            let ready: Vec<Id> = roots.iter().copied().filter(|root| level_of(*root) <= level).collect();
            self.compute(&ready)?;
        }
        self.compute(roots)
    }

    /// The nodes that must be computed for the roots, inputs first.
    fn missing(&self, roots: &[Id]) -> Vec<Id> {
        self.values.graph.closure(roots.iter().copied(), |id| !self.values.has(id))
    }

    fn run_level(&mut self, folds: &[FoldNode<'_>], meter: &dyn Meter) -> Result<()> {
        let inputs: Vec<Id> = folds.iter().flat_map(|fold| fold.node.inputs()).collect();
        self.compute(&inputs)?;
        let mut groups = stage::group_by_sides(self.values.graph, folds);
        // The widest comes last, when it can free the shared inputs before it makes its answers.
        groups.sort_by_key(Vec::len);
        for folds in groups.iter().flat_map(|group| group.chunks(STAGE_FOLDS)) {
            self.run_stage(folds)?;
            meter.advance(folds.len() as u64);
        }
        Ok(())
    }

    fn run_stage(&mut self, folds: &[FoldNode<'_>]) -> Result<()> {
        let stage = Stage::new(&self.values, folds)?;
        for fold in folds {
            self.release_inputs(fold.id);
        }
        let answers = stage.run(self.settings.bucket_rows)?;
        for (fold, series) in folds.iter().zip(answers) {
            self.values.set(fold.id, series.into());
        }
        Ok(())
    }

    /// Computes nodes whose folds are all done. A function that only one other function reads becomes a part of that
    /// one's formula.
    fn compute(&mut self, roots: &[Id]) -> Result<()> {
        let graph = self.values.graph;
        let nodes = self.missing(roots);
        let calls = nodes.iter().filter(|id| matches!(graph[**id].op, Op::Call(..)));
        let arguments: HashSet<Id> = calls.flat_map(|id| graph[*id].inputs()).collect();
        let mut parts: HashMap<Id, Formula> = HashMap::new();
        for id in nodes {
            let node = &graph[id];
            let Op::Call(func, args) = &node.op else {
                let value = self.evaluate(id)?;
                self.values.set(id, value);
                self.release_inputs(id);
                continue;
            };
            let argument =
                |arg: &Id| parts.remove(arg).unwrap_or_else(|| Formula::Series(self.values.series(*arg).clone()));
            let formula = Formula::call(func, &node.span, &node.ty, args.iter().map(argument).collect());
            self.release_inputs(id);
            let has_one_reader = self.readers[id.index()] == 1 && node.rows.is_some();
            if has_one_reader && arguments.contains(&id) && formula.depth() < DEEPEST_FORMULA {
                parts.insert(id, formula);
                continue;
            }
            let rows = self.values.len_of(id);
            let is_streamed = has_one_reader && self.streamed.contains(&id);
            self.values.set(id, if is_streamed { formula.deferred(rows) } else { formula.stored(rows) }.into());
        }
        Ok(())
    }

    fn release_inputs(&mut self, reader: Id) {
        for input in self.values.graph[reader].inputs() {
            self.readers[input.index()] -= 1;
            if self.readers[input.index()] == 0 {
                self.values.free(input);
            }
        }
    }

    /// One node, from its inputs.
    fn evaluate(&mut self, id: Id) -> Result<NodeValue> {
        let values = &self.values;
        let node = &values.graph[id];
        Ok(match &node.op {
            Op::Source(source) => RowSet::in_order(values.logs[*source].rows).into(),
            Op::Merge(inputs) if let Some(count) = inputs[0].passage.count() => {
                repeat::rows(values, id, &inputs[0], count, self.settings.most_rows)?.into()
            }
            Op::Merge(inputs) => relational::merge(values, inputs)?.into(),
            Op::Ticks(ticks) => snapshot::rows(values, ticks, &node.span, self.settings.most_rows)?.into(),
            Op::Const(value) => constant(node.ty.clone(), value.clone()).into(),
            Op::CompleteUntil(source) => {
                constant(Type::Time, values.logs[*source].complete_until.map(Value::Time).into()).into()
            }
            Op::Scan(field) => {
                let scanned = values.graph.scanned(id).and_then(|(source, _)| self.fields[source].remove(field));
                scanned.unwrap_or_else(|| unreachable!("the source was read without {field:?}")).into()
            }
            Op::Project(columns) => {
                let rows = values.graph.rows(id);
                relational::project(values, values.row_set(rows), &node.ty, columns, &values.input_times(rows)).into()
            }
            Op::Tick => {
                let ticks = values.row_set(values.graph.rows(id)).ticks.clone();
                ticks.unwrap_or_else(|| unreachable!("only a snapshot's rows have ticks")).into()
            }
            Op::Place => repeat::places(values.row_set(values.graph.rows(id))).widened().into(),
            Op::Item(list) => {
                let rows = values.graph.rows(id);
                let lists = values.broadcast(*list, values.input_times(rows)[0]);
                repeat::items(values.row_set(rows), &lists, &node.ty).into()
            }
            Op::Reduce(reduce) => repeat::reduce(values, id, reduce, self.settings.bucket_rows)?.into(),
            Op::JoinIndex { keys, lookup_keys, .. } => relational::join_index(values, id, keys, lookup_keys).into(),
            Op::Take { row, column } => relational::take(values.series(*row), values.series(*column)).into(),
            Op::FirstKnown { keys, keep, known, fills } => {
                let inputs = relational::first_known_inputs(values, keys, *keep, *known, *fills)?;
                relational::first_known(inputs, keys.len()).into()
            }
            Op::Call(..) | Op::Fold(_) => {
                unreachable!("a function is computed by its formula, and a fold by its stage")
            }
        })
    }
}

fn constant(ty: Type, value: Value) -> Series {
    Column::from_values(ty, [value]).into()
}

/// Marks a lookup's result with its own faults, and with those of the columns that it was asked with.
fn with_faults<'a>(
    result: Column,
    mut faults: Vec<(u32, Arc<Fault>)>,
    asked_with: impl Iterator<Item = &'a Column>,
) -> Column {
    for column in asked_with.filter(|column| !column.faults.is_empty()) {
        faults.extend_from_slice(&column.broadcast(result.len()).faults);
    }
    faults.sort_by_key(|(row, _)| *row);
    faults.dedup_by_key(|(row, _)| *row);
    Column { faults: faults.into(), ..result }
}
