//! Runs a plan over history.
//!
//! Folds run in stages, level by level of their depth in the graph. Every other node is computed just before its
//! first reader needs it, and a column is freed as soon as its last reader is done.

mod heavy;
mod partition;
pub mod rows;
pub mod rule;
pub mod snapshot;
pub mod stage;
mod sweep;
pub mod table;
mod timeline;
mod trace;
pub mod values;

use std::sync::Arc;

use arrow_array::Array;
use hashbrown::HashMap;
use stage::Stage;
pub use trace::Trace;
use values::{Rows, Slot, Values};

use crate::base::diagnostic::Result;
use crate::base::lists::group_by;
use crate::base::progress::Meter;
use crate::expr;
use crate::log::LogData;
use crate::plan::{Field, Fold, Graph, Id, Op, Runtime};
use crate::series::Series;
use crate::value::{Column, Fault, Type, Value};

/// More folds than this are split among stages, so that a partition's answers stay small.
pub const STAGE_FOLDS: usize = 128;

#[derive(Clone, Copy)]
pub struct Settings {
    /// The events and lookups in one bucket. It never changes a value.
    pub bucket_rows: usize,
    pub most_snapshot_rows: u64,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings { bucket_rows: 1 << 12, most_snapshot_rows: 1_000_000_000 }
    }
}

/// What the folds of one stage have in common: each side's rows and keys.
pub type Pairing<'a> = [(Option<Id>, &'a [Id]); 2];

pub struct Engine<'a> {
    pub values: Values<'a>,
    /// The sources' columns, until the plan takes them.
    fields: Vec<HashMap<Field, Series>>,
    /// For each node, how many readers have yet to run.
    readers: Vec<usize>,
    settings: Settings,
}

/// Computes the wanted columns. Each is paired with a column of its rows, over which it is spread if it is a constant.
/// Each of the logs' columns is let go of after its last reader.
pub fn run(
    graph: &Graph,
    mut logs: Vec<LogData>,
    wanted: &[(Id, Id)],
    settings: Settings,
    meter: &dyn Meter,
) -> Result<Vec<Series>> {
    let fields = logs.iter_mut().map(|log| std::mem::take(&mut log.fields)).collect();
    let mut engine = Engine { fields, ..Engine::new(graph, logs.into(), Vec::new(), settings) };
    engine.run(&wanted.iter().flat_map(|(id, beside)| [*id, *beside]).collect::<Vec<_>>(), meter)?;
    engine.values.finished(wanted)
}

pub fn pairing<'a>(graph: &Graph, fold: &'a Fold) -> Pairing<'a> {
    [(graph[fold.events.window_time].rows, &fold.events.keys), (graph[fold.at].rows, &fold.lookup_keys)]
}

impl<'a> Engine<'a> {
    /// `slots` holds what is already computed of the graph's first nodes.
    pub fn new(graph: &'a Graph, logs: Arc<[LogData]>, mut slots: Vec<Slot>, settings: Settings) -> Engine<'a> {
        slots.resize(graph.len(), Slot::Empty);
        let fields = logs.iter().map(|log| log.fields.clone()).collect();
        Engine { values: Values { graph, logs, slots }, fields, readers: vec![0; graph.len()], settings }
    }

    fn missing(&self, roots: impl IntoIterator<Item = Id>) -> Vec<Id> {
        self.values.graph.closure(roots, |id| matches!(self.values.slots[id.index()], Slot::Empty))
    }

    pub fn run(&mut self, roots: &[Id], meter: &dyn Meter) -> Result<()> {
        let (graph, roots) = (self.values.graph, || roots.iter().copied());
        let (needed, depths) = (self.missing(roots()), graph.levels(Runtime::Batch));
        needed.iter().flat_map(|id| graph[*id].inputs()).chain(roots()).for_each(|id| self.readers[id.index()] += 1);
        let mut folds: Vec<(Id, &Fold)> = needed.iter().filter_map(|id| Some((*id, graph.fold(*id)?))).collect();
        folds.sort_by_key(|(id, _)| depths[id.index()]);
        meter.start("folding", folds.len() as u64);
        for level in folds.chunk_by(|a, b| depths[a.0.index()] == depths[b.0.index()]) {
            let depth = depths[level[0].0.index()];
            self.compute(level.iter().flat_map(|(id, _)| graph[*id].inputs()))?;
            let mut stages = group_by(level, |(_, fold)| pairing(graph, fold));
            // The widest comes last, when it can let the shared inputs go before it makes its answers.
            stages.sort_by_key(Vec::len);
            for stage in stages.iter().flat_map(|stage| stage.chunks(STAGE_FOLDS)) {
                let folds: Vec<_> = stage.iter().map(|(id, fold)| (&graph[*id], *fold)).collect();
                let ready = Stage::new(&self.values, &folds)?;
                stage.iter().for_each(|(id, _)| self.release_inputs(*id));
                for ((id, _), series) in stage.iter().zip(ready.run(self.settings.bucket_rows)?) {
                    self.values.slots[id.index()] = Slot::Series(series);
                }
                meter.advance(stage.len() as u64);
            }
            self.compute(roots().filter(|id| depths[id.index()] <= depth))?;
        }
        self.compute(roots())
    }

    /// Computes nodes whose folds are all done.
    fn compute(&mut self, roots: impl Iterator<Item = Id>) -> Result<()> {
        for id in self.missing(roots) {
            self.values.slots[id.index()] = self.make(id)?;
            self.release_inputs(id);
        }
        Ok(())
    }

    fn release_inputs(&mut self, id: Id) {
        for input in self.values.graph[id].inputs() {
            self.readers[input.index()] -= 1;
            // Row sets stay, so that an error can name the file and line of any row.
            if let (0, slot @ Slot::Series(_)) = (self.readers[input.index()], &mut self.values.slots[input.index()]) {
                *slot = Slot::Empty;
            }
        }
    }

    fn make(&mut self, id: Id) -> Result<Slot> {
        let (values, graph) = (&self.values, self.values.graph);
        let (node, rows) = (&graph[id], values.rows_of(id));
        let own_rows = || node.rows.map(|id| (&graph[id].op, values.rows(id)));
        Ok(Slot::Series(match (&node.op, own_rows()) {
            (Op::Source(source), _) => {
                return Ok(Slot::Rows(Rows { count: values.logs[*source].rows, ..Rows::default() }.into()));
            }
            (Op::Merge(inputs), _) => return rows::merge(values, inputs).map(|rows| Slot::Rows(rows.into())),
            (Op::Ticks(ticks), _) => {
                return snapshot::rows(values, ticks, &node.span, self.settings.most_snapshot_rows)
                    .map(|rows| Slot::Rows(rows.into()));
            }
            (Op::Const(value), _) => Column::from_values(node.ty.clone(), [value.clone()]).into(),
            (Op::CompleteUntil(source), _) => {
                Column::from_values(Type::Time, [values.logs[*source].complete_until.map(Value::Time).into()]).into()
            }
            (Op::Scan(field), Some((Op::Source(source), _))) => self.fields[*source]
                .remove(field)
                .unwrap_or_else(|| unreachable!("the source was read without {field:?}")),
            (Op::Project(columns), Some((Op::Merge(inputs), rows))) => rows::project(
                values,
                rows,
                &node.ty,
                columns.iter().zip(inputs).map(|(column, input)| (*column, input.time)),
            ),
            (Op::Project(columns), Some((Op::Ticks(ticks), rows))) => {
                rows::project(values, rows, &node.ty, [(columns[0], ticks.events.window_time)].into_iter())
            }
            (Op::Tick, Some((_, Rows { ticks: Some(ticks), .. }))) => ticks.clone(),
            (Op::Call(func, args), _) => {
                let args: Vec<&Series> = args.iter().map(|arg| values.series(*arg)).collect();
                call(func, node, &args, rows)
            }
            (Op::JoinIndex { keys, lookup_keys, .. }, _) => rows::join_index(values, id, keys, lookup_keys),
            (Op::Take { row, column }, _) => rows::take(values.series(*row), values.series(*column)),
            (Op::FirstKnown { keys, keep, known, filled }, _) => {
                rows::first_known(rows::candidates(values, keys, *keep, *known, *filled)?, keys.len())
            }
            (op, _) => unreachable!("{op:?} is no step of its own"),
        }))
    }
}

/// Applies a function a block at a time. A function of one string column and constants is computed once for each
/// entry of the column's dictionary.
fn call(func: &expr::Func, node: &crate::plan::Node, args: &[&Series], rows: usize) -> Series {
    let evaluate = |args: Vec<Column>, rows: usize| expr::evaluate(func, &node.span, &node.ty, &args, rows);
    let varying: Vec<&&Series> = args.iter().filter(|arg| arg.len() > 1).collect();
    if let [only] = varying[..]
        && let Some(entries) =
            only.dictionary().filter(|dictionary| 2 * dictionary.len() < rows && !only.has_faults()).map(expr::entries)
    {
        let results = evaluate(
            args.iter().map(|arg| if arg.len() > 1 { entries.clone() } else { arg.load() }).collect(),
            entries.len(),
        )
        .shared();
        return Series::from_fn(&node.ty, rows, |block| expr::by_entry(&results, &only.block(block)));
    }
    let block = |block: usize| {
        evaluate(
            args.iter().map(|arg| arg.block(if arg.len() > 1 { block } else { 0 })).collect(),
            Series::span(block, rows).len(),
        )
    };
    Series::from_fn(&node.ty, rows, block)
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
