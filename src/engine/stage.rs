//! A stage answers all the folds that share their events' keys and their lookups' keys and are ready together.
//!
//! Events and lookups are shuffled to partitions by key. Each partition is loaded and answered on its own, and the
//! answers are gathered back into the order of the lookups. A heavy key's partition is too large to load, and is
//! answered in batches. A stage that asks only for last values needs none of that: see [`as_of`].

use std::cmp::Reverse;

use super::means::Means;
use super::row_batch::{RowBatch, layout};
use super::values::{NodeValues, Reached};
use super::{as_of, heavy, partition};
use crate::base::diagnostic::Result;
use crate::base::lists::group_by;
use crate::base::parallel::par_map;
use crate::fold::Returns;
use crate::plan::{Fold, Graph, Id, Node};
use crate::series::memory_pool::MemoryPool;
use crate::series::shuffle::{self, NullKeys, Partition, ShuffleInput, Sides};
use crate::series::{BLOCK_ROWS, Series};
use crate::value::{Column, Type};

/// More folds than this are split among stages, so that a partition's answers stay small.
pub const STAGE_FOLDS: usize = 128;

/// The bytes that answering takes for an event, beside its columns.
pub(super) const EVENT_WORK_BYTES: usize = 48;

/// A node of the plan that is a fold.
#[derive(Clone, Copy)]
pub struct FoldNode<'a> {
    pub id: Id,
    pub node: &'a Node,
    pub fold: &'a Fold,
}

impl<'a> FoldNode<'a> {
    /// Those of some nodes that are folds.
    pub fn among(graph: &'a Graph, ids: &[Id]) -> Vec<FoldNode<'a>> {
        ids.iter().filter_map(|id| Some(FoldNode { id: *id, node: &graph[*id], fold: graph.fold(*id)? })).collect()
    }
}

/// What the folds of one stage have in common.
#[derive(PartialEq, Eq, Hash)]
pub struct KeyedSides {
    events: KeyedRows,
    lookups: KeyedRows,
}

#[derive(PartialEq, Eq, Hash)]
struct KeyedRows {
    rows: Option<Id>,
    keys: Vec<Id>,
}

impl KeyedSides {
    pub fn of(graph: &Graph, fold: &Fold) -> KeyedSides {
        KeyedSides {
            events: KeyedRows { rows: graph[fold.events.window_time].rows, keys: fold.events.keys.clone() },
            lookups: KeyedRows { rows: graph[fold.at].rows, keys: fold.lookup_keys.clone() },
        }
    }
}

/// Groups the folds of one level into those that can share a stage.
pub fn group_by_sides<'a>(graph: &Graph, folds: &[FoldNode<'a>]) -> Vec<Vec<FoldNode<'a>>> {
    group_by(folds.iter().copied(), |each| KeyedSides::of(graph, each.fold))
}

/// The columns that some folds read of each side, after the given keys.
pub(super) fn columns_read(folds: &[FoldNode<'_>], keys: Sides<&[Id]>) -> Sides<Vec<Id>> {
    let of_events = folds.iter().flat_map(|each| each.fold.of_events());
    let of_lookups = folds.iter().flat_map(|each| [each.fold.at].into_iter().chain(each.fold.probe));
    Sides { events: layout(keys.events, of_events), lookups: layout(keys.lookups, of_lookups) }
}

/// The bytes that answering takes for a lookup among so many events, beside its columns.
pub(super) fn lookup_work_bytes(folds: &[FoldNode<'_>], events: usize) -> usize {
    /// A longer list is seldom full, and to reckon with that would make for tiny batches.
    const LONGEST_LIKELY: usize = 4096;
    let cell_bytes = |each: &FoldNode<'_>| {
        let is_list = matches!(each.node.ty, Type::List(_));
        let items = (each.fold.call.setting as usize).min(events).min(LONGEST_LIKELY);
        if is_list { 96 + 40 * items } else { 16 }
    };
    48 + folds.iter().map(cell_bytes).sum::<usize>()
}

pub struct Stage<'a> {
    folds: &'a [FoldNode<'a>],
    /// In the order of [`column_ids`].
    columns: Sides<Vec<Series>>,
}

/// The columns of a stage: each side's keys, and then the others that its folds read.
pub fn column_ids(folds: &[FoldNode<'_>]) -> Sides<Vec<Id>> {
    let first = folds[0].fold;
    columns_read(folds, Sides { events: &first.events.keys, lookups: &first.lookup_keys })
}

/// Fails if anything that a fold reads of its events has a fault.
pub fn check_inputs(values: &NodeValues<'_>, fold: &Fold) -> Result<()> {
    let present = values.check_events(&fold.events)?;
    if let Some(filter) = fold.filter {
        values.check(filter, fold.events.window_time, present)?;
    }
    let counted = Reached { filter: fold.filter, ..present };
    for arg in &fold.args {
        values.check(*arg, fold.events.window_time, counted)?;
    }
    Ok(())
}

impl<'a> Stage<'a> {
    /// Takes all that it needs of `values`, which can then free its inputs.
    pub fn new(values: &NodeValues<'_>, folds: &'a [FoldNode<'a>]) -> Result<Stage<'a>> {
        for each in folds {
            check_inputs(values, each.fold)?;
        }
        let first = folds[0].fold;
        let ids = column_ids(folds);
        let events = values.broadcast_all(&ids.events, first.events.window_time);
        let lookups = values.broadcast_all(&ids.lookups, first.at);
        Ok(Stage { folds, columns: Sides { events, lookups } })
    }

    /// From columns such as [`Stage::into_columns`] gives.
    pub fn from_columns(folds: &'a [FoldNode<'a>], columns: Sides<Vec<Series>>) -> Stage<'a> {
        Stage { folds, columns }
    }

    pub fn into_columns(self) -> Sides<Vec<Series>> {
        self.columns
    }

    /// A series for each fold, with a value for each lookup.
    pub fn run(self, bucket_rows: usize) -> Result<Vec<Series>> {
        let Stage { folds, columns } = self;
        let ids = column_ids(folds);
        if let Some(answers) = as_of::answer(folds, &ids, &columns) {
            return Ok(answers);
        }
        let means = Means::find(folds, &ids.events, &columns.events);
        Ok(means.added_to(Stage::by_partitions(&means.others(), ids, columns, bucket_rows)?))
    }

    /// `ids` names the columns.
    fn by_partitions(
        folds: &[FoldNode<'_>],
        ids: Sides<Vec<Id>>,
        columns: Sides<Vec<Series>>,
        bucket_rows: usize,
    ) -> Result<Vec<Series>> {
        let keys = folds[0].fold.lookup_keys.len();
        let events = ShuffleInput::new(columns.events, EVENT_WORK_BYTES);
        let lookups = ShuffleInput::new(columns.lookups, lookup_work_bytes(folds, events.rows));
        let run_lookups = MemoryPool::current().fitting(2 * lookups.row_bytes()).min(BLOCK_ROWS).min(lookups.rows / 16);

        let (partitions, routing) = shuffle::shuffle(Sides { events, lookups }, keys, NullKeys::MatchNothing);
        let answerer = Answerer { folds, ids, keys, bucket_rows };
        let answers = answerer.answer_all(coalesce(partitions, run_lookups))?;
        let types: Vec<Type> = folds.iter().map(|each| each.node.ty.clone()).collect();
        let gathered = routing.gather_all(&types, answers);

        // Counts travel as row numbers, in half the room.
        let widen_counts = |(series, each): (Series, &FoldNode<'_>)| {
            if each.fold.call.entry.returns == Returns::Count { series.widened() } else { series }
        };
        Ok(gathered.into_iter().zip(folds).map(widen_counts).collect())
    }
}

/// Neighbouring partitions whose answers are joined, since the allocator can reuse only large chunks once they are
/// gathered. A heavy partition is alone in its run.
struct PartitionRun {
    /// Its place among the runs.
    place: usize,
    partitions: Vec<Partition>,
    events: usize,
    lookups: usize,
}

impl PartitionRun {
    fn is_heavy(&self) -> bool {
        self.partitions[0].is_heavy
    }
}

/// Joins partitions into runs of about so many lookups. One with no lookups is dropped.
fn coalesce(partitions: Vec<Partition>, run_lookups: usize) -> Vec<PartitionRun> {
    let mut runs: Vec<PartitionRun> = Vec::new();
    for partition in partitions {
        let events = partition.events.rows;
        let lookups = partition.lookups.rows;
        if lookups == 0 {
            continue;
        }
        let is_small = !partition.is_heavy && lookups < run_lookups;
        match runs.last_mut() {
            Some(run) if is_small && !run.is_heavy() && run.lookups < run_lookups => {
                run.partitions.push(partition);
                run.events += events;
                run.lookups += lookups;
            }
            _ => runs.push(PartitionRun { place: runs.len(), partitions: vec![partition], events, lookups }),
        }
    }
    runs
}

/// All that it takes to answer any partition of a stage.
struct Answerer<'a> {
    folds: &'a [FoldNode<'a>],
    ids: Sides<Vec<Id>>,
    keys: usize,
    bucket_rows: usize,
}

impl Answerer<'_> {
    /// For each run, a series for each fold. The light runs go side by side, and then each heavy one has all threads.
    fn answer_all(&self, runs: Vec<PartitionRun>) -> Result<Vec<Vec<Series>>> {
        let mut answers = vec![Vec::new(); runs.len()];
        let mean_events = runs.iter().map(|run| run.events).sum::<usize>() / runs.len().max(1);
        let (heavy_runs, mut light_runs): (Vec<_>, Vec<_>) = runs.into_iter().partition(PartitionRun::is_heavy);
        // The outsized go first, so that the threads finish together.
        light_runs.sort_by_key(|run| Reverse(run.events / (2 * mean_events + 1)));
        for (place, columns) in par_map(light_runs, |run| (run.place, self.answer_light(run.partitions))) {
            answers[place] = columns;
        }
        for run in heavy_runs {
            answers[run.place] = heavy::answer(&run.partitions[0], &self.ids, self.folds, self.bucket_rows)?;
        }
        Ok(answers)
    }

    fn answer_light(&self, partitions: Vec<Partition>) -> Vec<Series> {
        let mut narrow: Vec<Vec<Column>> = vec![Vec::new(); self.folds.len()];
        let mut by_fold: Vec<Vec<Series>> = vec![Vec::new(); self.folds.len()];
        let joined = |pieces: &mut Vec<Column>, ty: &Type| Series::from(Column::concat(ty, &std::mem::take(pieces)));
        for partition in partitions {
            let columns = partition::answer(self.load(partition), self.keys, self.folds, &[], self.bucket_rows);
            for ((pieces, parts), column) in narrow.iter_mut().zip(&mut by_fold).zip(columns) {
                if column.is_narrow() {
                    pieces.push(column);
                } else {
                    parts.extend([joined(pieces, &column.ty), column.into()]);
                }
            }
        }
        let finish = |((each, mut pieces), mut parts): ((&FoldNode<'_>, Vec<Column>), Vec<Series>)| {
            parts.push(joined(&mut pieces, &each.node.ty));
            Series::concat(&each.node.ty, &parts)
        };
        self.folds.iter().zip(narrow).zip(by_fold).map(finish).collect()
    }

    /// The partition's chunks are freed once it is loaded.
    fn load(&self, partition: Partition) -> Sides<RowBatch<'_>> {
        let Partition { events, lookups, .. } = partition;
        Sides {
            events: RowBatch::load(&self.ids.events, &events.columns, 0..events.rows),
            lookups: RowBatch::load(&self.ids.lookups, &lookups.columns, 0..lookups.rows),
        }
    }
}
