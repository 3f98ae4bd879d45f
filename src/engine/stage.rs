//! A stage answers all the folds that share their events' keys and their lookups' keys and are ready together.
//!
//! Events and lookups are dealt into partitions by key. Each partition is loaded and answered on its own, and the
//! answers are woven back into the order of the asking rows. Memory and spill files are two ways to carry them.

use super::table::{Table, layout};
use super::values::{Reached, Values};
use super::{heavy, partition};
use crate::base::diagnostic::Result;
use crate::base::parallel::par_map;
use crate::fold::Returns;
use crate::plan::{Fold, Id, Node};
use crate::series::memory_pool::MemoryPool;
use crate::series::shuffle::{self, Part, Side};
use crate::series::{BLOCK_ROWS, Series};
use crate::value::{Column, Type};

pub type Folds<'a> = [(&'a Node, &'a Fold)];

pub struct Stage<'a> {
    folds: &'a Folds<'a>,
    /// The columns of the events, and those of the asking rows.
    ids: [Vec<Id>; 2],
    sides: [Side; 2],
}

/// The columns that some folds read of the events and of the asking rows, after the given keys.
pub fn columns(folds: &Folds<'_>, keys: [&[Id]; 2]) -> [Vec<Id>; 2] {
    let folds = || folds.iter().map(|(_, fold)| *fold);
    let of_events = folds().flat_map(Fold::of_events);
    [layout(keys[0], of_events), layout(keys[1], folds().flat_map(|fold| [fold.at].into_iter().chain(fold.probe)))]
}

/// The bytes that answering takes for an event, and for a lookup.
pub fn scratch(folds: &Folds<'_>) -> [usize; 2] {
    let cell = |(node, fold): &(&Node, &Fold)| {
        if matches!(node.ty, Type::List(_)) { 96 + 40 * fold.call.setting.min(256) as usize } else { 16 }
    };
    [48, 48 + folds.iter().map(cell).sum::<usize>()]
}

impl<'a> Stage<'a> {
    /// Takes all that it needs of `values`, which can then let its inputs go.
    pub fn new(values: &Values<'_>, folds: &'a Folds<'a>) -> Result<Stage<'a>> {
        for (_, fold) in folds {
            let present = values.check_events(&fold.events)?;
            fold.filter.iter().try_for_each(|filter| values.check(*filter, fold.events.window_time, present))?;
            let counted = Reached { conditions: [fold.events.keep, fold.filter], ..present };
            fold.args.iter().try_for_each(|arg| values.check(*arg, fold.events.window_time, counted))?;
        }
        let (first, ids) = (folds[0].1, Stage::layout(folds));
        let sides = [(&ids[0], first.events.window_time), (&ids[1], first.at)];
        Ok(Stage::of(folds, sides.map(|(ids, beside)| values.side(ids, beside, 0).columns)))
    }

    fn layout(folds: &Folds<'_>) -> [Vec<Id>; 2] {
        columns(folds, [&folds[0].1.events.keys, &folds[0].1.lookup_keys])
    }

    /// From the columns of the events and of the asking rows, as [`Stage::into_columns`] gives them.
    pub fn of(folds: &'a Folds<'a>, [events, asks]: [Vec<Series>; 2]) -> Stage<'a> {
        let scratch = scratch(folds);
        let sides = [(events, scratch[0]), (asks, scratch[1])];
        let sides = sides.map(|(columns, scratch)| Side { rows: columns[0].len(), columns, scratch });
        Stage { folds, ids: Stage::layout(folds), sides }
    }

    pub fn into_columns(self) -> [Vec<Series>; 2] {
        self.sides.map(|side| side.columns)
    }

    pub fn run(self, bucket_rows: usize) -> Result<Vec<Series>> {
        let Stage { folds, ids, sides } = self;
        let (keys, types) =
            (folds[0].1.lookup_keys.len(), Vec::from_iter(folds.iter().map(|(node, _)| node.ty.clone())));
        let run_rows = MemoryPool::current().fitting(2 * sides[1].row_bytes()).min(BLOCK_ROWS).min(sides[1].rows / 16);
        let (parts, routing) = shuffle::shuffle(sides, keys, false);

        // The answers of a run of partitions are joined, since the allocator can reuse only large chunks once they are woven.
        let mut runs: Vec<Vec<Part>> = Vec::new();
        let rows = |run: &[Part], side: usize| run.iter().map(|part| part.sides[side].rows).sum::<usize>();
        for part in parts.into_iter().filter(|part| part.sides[1].rows > 0) {
            match runs.last_mut().filter(|run| {
                !run[0].is_heavy && !part.is_heavy && rows(run, 1) < run_rows && part.sides[1].rows < run_rows
            }) {
                Some(run) => run.push(part),
                None => runs.push(vec![part]),
            }
        }
        let (mut results, usual) =
            (vec![Vec::new(); runs.len()], runs.iter().map(|run| rows(run, 0)).sum::<usize>() / runs.len().max(1));
        let (heavy, mut light): (Vec<_>, Vec<_>) = runs.into_iter().enumerate().partition(|(_, run)| run[0].is_heavy);
        // The outsized go first, so that the threads finish together.
        light.sort_by_key(|(_, run)| std::cmp::Reverse(rows(run, 0) / (2 * usual + 1)));
        let answer = |Part { sides, .. }: Part| {
            let tables = [0, 1].map(|side| Table::load(&ids[side], &sides[side].columns, 0..sides[side].rows));
            drop(sides);
            partition::answer(tables, keys, folds, None, bucket_rows).into_iter()
        };
        let answer_run = |(number, run): (usize, Vec<Part>)| {
            let mut answers: Vec<_> = run.into_iter().map(answer).collect();
            (
                number,
                types
                    .iter()
                    .map(|ty| Column::concat(ty, &Vec::from_iter(answers.iter_mut().filter_map(Iterator::next))).into())
                    .collect(),
            )
        };
        par_map(light, answer_run).into_iter().for_each(|(number, columns)| results[number] = columns);
        for (number, run) in heavy {
            results[number] = heavy::answer(&run[0], &ids, folds, bucket_rows)?;
        }
        let typed = |(series, (_, fold)): (Series, &(&Node, &Fold))| {
            if fold.call.entry.returns == Returns::Count { series.widened() } else { series }
        };
        Ok(routing.gather_all(&types, results).into_iter().zip(folds).map(typed).collect())
    }
}
