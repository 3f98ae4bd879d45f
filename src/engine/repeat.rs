//! Rows that are repeated: once for each item of a list, or once for each event in a window.

use std::ops::Range;

use super::partition;
use super::row_batch::{RowBatch, layout};
use super::stage::{self, FoldNode};
use super::values::{NodeValues, Reached, RowSet};
use crate::base::diagnostic::{Diagnostic, Result, grouped};
use crate::base::parallel::par_map;
use crate::fold::Returns;
use crate::plan::{Events, Fold, Id, Input, Passage, Reach, Reduce, View};
use crate::series::memory_pool::MemoryPool;
use crate::series::reorder::Gather;
use crate::series::shuffle::{ShuffleInput, Sides};
use crate::series::{BLOCK_ROWS, Series};
use crate::spec::{Closed, Window};
use crate::time::Zone;
use crate::time::duration::{Calendar, Duration};
use crate::value::{Column, ItemPlace, NONE, Type, cut_by_bytes};

/// How often each row of one block is repeated.
fn counts_in(counts: &Series, kept: Option<&Series>, block: usize) -> Vec<u32> {
    let counts = counts.block(block);
    let present = kept.map_or_else(|| counts.valid(), |kept| &counts.valid() & &kept.block(block).trues());
    counts.words().iter().zip(&present).map(|(count, is_present)| if is_present { *count as u32 } else { 0 }).collect()
}

/// Cuts row numbers into chunks of a block, so that however many there are they can spill.
fn series_of(mut numbers: impl Iterator<Item = u32>) -> Series {
    let chunk = || Some(Vec::from_iter(numbers.by_ref().take(BLOCK_ROWS))).filter(|chunk| !chunk.is_empty());
    let chunks = std::iter::from_fn(chunk).map(|chunk| Column::from_rows(chunk).into());
    Series::concat(&Type::Int, &Vec::from_iter(chunks))
}

/// The rows of the merge `id`, whose one input is repeated `count` times. Of pairs there may be `most_pairs`.
pub fn rows(values: &NodeValues<'_>, id: Id, input: &Input, count: Id, most_pairs: u64) -> Result<RowSet> {
    let is_pairs = matches!(input.passage, Passage::Pairs(_));
    if let Some(keep) = input.keep {
        values.check(keep, input.time, Reached::default())?;
    }
    // A lookup's fault goes on to its result.
    if !is_pairs {
        values.check(count, input.time, Reached { keep: input.keep, ..Reached::default() })?;
    }
    let counts = values.broadcast(count, input.time);
    let kept = input.keep.map(|keep| values.broadcast(keep, input.time));
    let of_block = |block: usize| counts_in(&counts, kept.as_ref(), block);
    let blocks = 0..counts.block_count();
    let total = par_map(blocks.clone(), |block| of_block(block).into_iter().map(u64::from).sum::<u64>()).iter().sum();
    let most = if is_pairs { most_pairs } else { u64::from(NONE) - 1 };
    if total > most {
        return Err(too_many(values, id, total, most).into());
    }
    let picks = par_map(blocks.clone(), |block| {
        let rows = (block * BLOCK_ROWS) as u32..;
        series_of(rows.zip(of_block(block)).flat_map(|(row, count)| std::iter::repeat_n(row, count as usize)))
    });
    let places = par_map(blocks, |block| series_of(of_block(block).into_iter().flat_map(|count| 1..count + 1)));
    Ok(RowSet {
        from: Some(Gather::new(Series::concat(&Type::Int, &picks), counts.len())),
        places: Some(Series::concat(&Type::Int, &places)),
        ..RowSet::in_order(total as usize)
    })
}

fn too_many(values: &NodeValues<'_>, id: Id, total: u64, most: u64) -> Diagnostic {
    let span = &values.graph[id].span;
    let [total, most] = [total, most].map(grouped);
    if !values.graph.is_pairs(id) {
        return Diagnostic::new(format!("unnesting would give {total} rows, past the limit of {most}")).at(span, "");
    }
    Diagnostic::new(format!("the windows of `{}` hold {total} events in all, past the limit of {most}", span.as_str()))
        .at(span, "with `current` or `asked_at`, each event is computed again for each row that asks")
        .help("shorten the window, narrow the group with `key` or `where`, or raise --max-rows")
}

/// For each repeated row, its place among those of its input's row, from 1.
pub fn places(rows: &RowSet) -> &Series {
    rows.places.as_ref().unwrap_or_else(|| unreachable!("only repeated rows have places"))
}

/// For each repeated row, the input's row. They ascend.
pub fn parents(rows: &RowSet) -> &Series {
    rows.from.as_ref().map_or_else(|| unreachable!("repeated rows come from others"), |from| &from.picks)
}

/// For each repeated row, the item at its place in a list of its input's row.
pub fn items(rows: &RowSet, lists: &Series, ty: &Type) -> Series {
    let most_bytes = MemoryPool::current().run_bytes();
    let items_of_block = |block: usize| {
        let parents = parents(rows).block(block);
        let parents = parents.numbers();
        let places = places(rows).block(block);
        let lists_of = |run: &Range<usize>| parents[run.start] as usize..parents[run.end - 1] as usize + 1;
        // The items of one list are never parted, or it would be loaded for each part.
        let bytes_of = |run| Some(lists_of(&run)).filter(|own| own.len() > 1).map_or(0, |own| lists.plain_bytes(own));
        let items_of = |run: Range<usize>| {
            let first = parents[run.start] as usize;
            let lists = lists.slice(lists_of(&run));
            let place = |(parent, place): (&u32, &u32)| {
                let row = *parent as usize - first;
                lists.is_valid(row).then_some(ItemPlace { row, item: *place as usize - 1 })
            };
            Series::from(lists.lists().pick(parents[run.clone()].iter().zip(&places.numbers()[run]).map(place)))
        };
        Vec::from_iter(cut_by_bytes(0..parents.len(), most_bytes, &bytes_of).into_iter().map(items_of))
    };
    Series::concat(ty, &par_map(0..parents(rows).block_count(), items_of_block).concat())
}

/// Some asking rows, whose pairs are folded together.
struct Run {
    rows: Range<usize>,
    pairs: Range<usize>,
}

/// `row_bytes` is the most that a row or a pair takes on average.
fn runs(counts: &Series, row_bytes: usize) -> Vec<Run> {
    let most = MemoryPool::current().fitting(row_bytes).min(BLOCK_ROWS);
    let mut runs = vec![Run { rows: 0..0, pairs: 0..0 }];
    for count in (0..counts.block_count()).flat_map(|block| counts_in(counts, None, block)) {
        let Some(run) = runs.last_mut() else { break };
        run.rows.end += 1;
        run.pairs.end += count as usize;
        if run.rows.len() + run.pairs.len() >= most {
            let next = Run { rows: run.rows.end..run.rows.end, pairs: run.pairs.end..run.pairs.end };
            runs.push(next);
        }
    }
    runs.retain(|run| !run.rows.is_empty());
    runs
}

/// Folds the pairs of each row of the node `id`.
///
/// The window algorithms do that as they are. A row's number stands in for a time, so that its pairs are the events of
/// its own instant.
pub fn reduce(values: &NodeValues<'_>, id: Id, reduce: &Reduce, bucket_rows: usize) -> Result<Series> {
    let Reduce { pairs, count, call, filter, probe, .. } = *reduce;
    if let Some(filter) = filter {
        values.check(filter, pairs, Reached::default())?;
    }
    for arg in &reduce.args {
        values.check(*arg, pairs, Reached { filter, ..Reached::default() })?;
    }
    let reach = Reach::Back { offset: Duration::default() };
    let fold = Fold {
        events: Events { keys: Vec::new(), keep: None, window_time: pairs, known: pairs, until: None },
        call,
        args: reduce.args.clone(),
        filter,
        view: View { closed: Closed::BOTH, reach, calendar: Calendar::dated(Zone::UTC) },
        window: Window::Instant,
        at: count,
        lookup_keys: Vec::new(),
        probe,
        summary: None,
    };
    let node = &values.graph[id];
    let ids = Sides { events: layout(&[pairs], reduce.of_pairs()), lookups: layout(&[count], probe) };
    let parents = parents(values.row_set(pairs));
    let of_pairs = values.broadcast_all(&ids.events[1..], pairs);
    let of_rows = values.broadcast_all(&ids.lookups, id);
    let folds = [FoldNode { id, node, fold: &fold }];
    let answer = |run: Run| {
        let times = |rows: &mut dyn Iterator<Item = i64>| Column::from_words(Type::Time, rows.collect(), None);
        let mut events = RowBatch::load(&ids.events, &of_pairs, run.pairs.clone());
        events.columns.insert(0, times(&mut parents.slice(run.pairs).numbers().iter().map(|row| i64::from(*row))));
        let mut lookups = RowBatch::load(&ids.lookups, &of_rows, run.rows.clone());
        let counts = std::mem::replace(&mut lookups.columns[0], times(&mut run.rows.map(|row| row as i64)));
        let column = partition::answer(Sides { events, lookups }, 0, &folds, &[], bucket_rows).remove(0);
        let column = column.masked(counts.nulls.as_ref());
        let faults = column.faults.to_vec();
        super::with_faults(column, faults, [counts].iter()).into()
    };
    let pair_bytes = ShuffleInput { rows: parents.len(), columns: of_pairs.clone(), work_bytes: 0 }.row_bytes();
    let row_bytes = stage::lookup_work_bytes(&folds, parents.len()) + pair_bytes;
    let series = Series::concat(&node.ty, &par_map(runs(&of_rows[0], row_bytes), answer));
    Ok(if call.entry.returns == Returns::Count { series.widened() } else { series })
}
