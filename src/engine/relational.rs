//! The steps that choose rows without folding them: merges, filters, `distinct` and table lookups.

use std::ops::Range;

use arrow_buffer::NullBuffer;

use super::values::{NodeValues, Reached, RowSet};
use super::with_faults;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::parallel::par_map;
use crate::plan::{FillStamps, Id, Input};
use crate::series::memory_pool::MemoryPool;
use crate::series::reorder::{self, Gather};
use crate::series::shuffle::{self, NullKeys, Partition, ShuffleInput, Sides};
use crate::series::{BLOCK_ROWS, Scattered, Series};
use crate::value::{Column, NONE, Type, key};

/// The bytes that a table lookup takes for a row of either side, beside its columns.
const JOIN_WORK_BYTES: usize = 32;
/// As a row number, this is [`NONE`].
const NOT_FOUND: i64 = -1;

/// The kept rows of the inputs, by time and then by the list's order.
pub fn merge(values: &NodeValues<'_>, inputs: &[Input]) -> Result<RowSet> {
    let input_rows: usize = inputs.iter().map(|input| values.len_of(input.time)).sum();
    if let [Input { keep: None, .. }] = inputs {
        return Ok(RowSet::in_order(input_rows));
    }
    if input_rows >= NONE as usize {
        return Err(Diagnostic::new("a merged stream is past the limit of 4,294,967,294 rows").into());
    }
    let kept: Vec<Series> = inputs.iter().map(|input| is_kept(values, input)).collect::<Result<_>>()?;
    let kept = Series::concat(&Type::Bool, &kept);
    let mut picks = Series::numbers(input_rows).filter(&kept);
    if inputs.len() > 1 {
        let times: Vec<Series> = inputs.iter().map(|input| values.series(input.time).clone()).collect();
        let times = Series::concat(&Type::Time, &times).filter(&kept);
        if !times.ascends() {
            picks = reorder::sort(vec![times, picks], 1).remove(1);
        } else if picks.len() == input_rows {
            return Ok(RowSet::in_order(input_rows));
        }
    }
    Ok(RowSet { count: picks.len(), from: Some(Gather::new(picks, input_rows)), ..RowSet::in_order(0) })
}

fn is_kept(values: &NodeValues<'_>, input: &Input) -> Result<Series> {
    let Some(keep) = input.keep else {
        let always = Series::from(Column::from_bits(vec![true].into()));
        return Ok(always.broadcast(values.len_of(input.time)));
    };
    values.check(keep, input.time, Reached::default())?;
    Ok(values.broadcast(keep, input.time))
}

/// A column of a row set, from a column of each of its inputs. `input_times` are the time columns of those.
pub fn project(values: &NodeValues<'_>, rows: &RowSet, ty: &Type, columns: &[Id], input_times: &[Id]) -> Series {
    let inputs: Vec<Series> = columns.iter().zip(input_times).map(|(id, time)| values.broadcast(*id, *time)).collect();
    let end_to_end = Series::concat(ty, &inputs);
    match &rows.from {
        Some(from) => from.apply(&end_to_end),
        None => end_to_end,
    }
}

/// The columns that [`first_known`] takes: the keys, the known time, any condition, and any stamps of fills.
pub fn first_known_inputs(
    values: &NodeValues<'_>,
    keys: &[Id],
    keep: Option<Id>,
    known: Id,
    fills: Option<FillStamps>,
) -> Result<Vec<Series>> {
    if let Some(keep) = keep {
        values.check(keep, known, Reached::default())?;
    }
    for key in keys {
        values.check(*key, known, Reached { keep, ..Reached::default() })?;
    }
    let ids: Vec<Id> = keys
        .iter()
        .copied()
        .chain([known])
        .chain(keep)
        .chain(fills.into_iter().flat_map(FillStamps::columns))
        .collect();
    Ok(values.broadcast_all(&ids, known))
}

/// True for the first known of the kept rows of each key, and for its fills.
pub fn first_known(inputs: Vec<Series>, keys: usize) -> Series {
    shuffle::by_key(inputs, keys, &[Type::Bool], |partition| vec![first_known_in(&partition, keys)]).remove(0)
}

/// It goes a batch at a time, since one key can have any number of rows. Only the rows that have won so far meet the
/// next batch.
fn first_known_in(partition: &Scattered, keys: usize) -> Series {
    let bytes: usize = partition.columns.iter().map(Series::bytes).sum();
    let batch_rows = MemoryPool::current().fitting(shuffle::ROW_WORK_BYTES + 2 * bytes / partition.rows.max(1));
    let mut winners: Vec<u32> = Vec::new();
    for start in (0..partition.rows).step_by(batch_rows) {
        let batch = start..partition.rows.min(start + batch_rows);
        let with_winners = |series: &Series| match winners.is_empty() {
            true => series.slice(batch.clone()),
            false => Column::concat(&series.ty, &[series.take(&winners), series.slice(batch.clone())]),
        };
        let marked = mark_first_known(&Vec::from_iter(partition.columns.iter().map(with_winners)), keys);
        let rows = winners.iter().copied().chain(batch.start as u32..batch.end as u32);
        winners = rows.zip(marked).filter_map(|(row, is_marked)| is_marked.then_some(row)).collect();
    }
    Series::from_fn(&Type::Bool, partition.rows, |block| {
        let rows = Series::span(block, partition.rows);
        let first = winners.partition_point(|row| (*row as usize) < rows.start);
        let mut marked = vec![false; rows.len()];
        for row in winners[first..].iter().map(|row| *row as usize).take_while(|row| *row < rows.end) {
            marked[row - rows.start] = true;
        }
        Column::from_bits(marked.into())
    })
}

fn mark_first_known(columns: &[Column], keys: usize) -> Vec<bool> {
    let known = columns[keys].words();
    let keep = columns.get(keys + 1).filter(|column| column.ty == Type::Bool).map(Column::trues);
    let stamps = columns[keys + 1..].last_chunk::<2>();
    let is_kept = |row: usize| keep.as_ref().is_none_or(|keep| keep.value(row));
    let is_fill = |row: usize| stamps.is_some_and(|[filled, _]| filled.is_valid(row));

    let numbered = key::number_alone(&columns[..keys], known.len(), true);
    let mut first_by_key: Vec<Option<usize>> = vec![None; numbered.count as usize];
    for row in (0..known.len()).filter(|row| !is_fill(*row) && is_kept(*row)) {
        let first = &mut first_by_key[numbered.own[row] as usize];
        if first.is_none_or(|first| known[row] < known[first]) {
            *first = Some(row);
        }
    }
    let mut marked = vec![false; known.len()];
    for row in first_by_key.iter().flatten() {
        marked[*row] = true;
    }
    if let Some([filled, refilled]) = stamps {
        for row in (0..known.len()).filter(|row| is_fill(*row) && is_kept(*row)) {
            let latest = &mut first_by_key[numbered.own[row] as usize];
            if latest.is_some_and(|latest| refilled.get(latest) == filled.get(row)) {
                *latest = Some(row);
                marked[row] = true;
            }
        }
    }
    marked
}

/// For each row of the node `id`, the number of the table's row whose keys match, or null.
pub fn join_index(values: &NodeValues<'_>, id: Id, keys: &[Id], lookup_keys: &[Id]) -> Series {
    let mut table = ShuffleInput::new(values.broadcast_all(keys, keys[0]), JOIN_WORK_BYTES);
    table.columns.push(Series::numbers(table.rows));
    let lookups = ShuffleInput::new(values.broadcast_all(lookup_keys, id), JOIN_WORK_BYTES);
    let (partitions, routing) = shuffle::shuffle(Sides { events: table, lookups }, keys.len(), NullKeys::MatchNothing);
    routing.gather(&Type::Int, par_map(partitions, |partition| join_partition(partition, keys.len())))
}

fn join_partition(partition: Partition, keys: usize) -> Series {
    let Partition { events: table, lookups, .. } = partition;
    let table: Vec<Column> = table.columns.iter().map(Series::load).collect();
    let table_rows = table[keys].numbers();
    // One key can have any number of lookups, but only one row in the table.
    let step = table_rows.len().max(BLOCK_ROWS);
    let mut found = Vec::new();
    for start in (0..lookups.rows).step_by(step) {
        let rows = start..lookups.rows.min(start + step);
        let lookup_keys: Vec<Column> = lookups.columns.iter().map(|series| series.slice(rows.clone())).collect();
        found.push(find_rows(&table[..keys], table_rows, &lookup_keys).into());
    }
    Series::concat(&Type::Int, &found)
}

/// `table_rows` has the number, in the whole table, of each row of `table_keys`.
fn find_rows(table_keys: &[Column], table_rows: &[u32], lookup_keys: &[Column]) -> Column {
    let numbered = key::number(table_keys, table_rows.len(), lookup_keys, lookup_keys[0].len());
    let mut row_by_key = vec![NOT_FOUND; numbered.count as usize];
    for (row, key) in table_rows.iter().zip(&numbered.own) {
        row_by_key[*key as usize] = i64::from(*row);
    }
    let row_of = |key: &u32| row_by_key.get(*key as usize).copied().unwrap_or(NOT_FOUND);
    let found: Vec<i64> = numbered.lookup_keys.iter().map(row_of).collect();
    let nulls = NullBuffer::from_iter(found.iter().map(|row| *row != NOT_FOUND));
    with_faults(Column::from_words(Type::Int, found, Some(nulls)), Vec::new(), lookup_keys.iter())
}

/// A table's column at the rows that [`join_index`] gives.
pub fn take(rows: &Series, column: &Series) -> Series {
    let picks = Series::from_fn(&Type::Int, rows.len(), |block| {
        Column::from_rows(rows.block(block).words().iter().map(|row| *row as u32).collect())
    });
    let taken = Gather::new(picks, column.len()).apply(column);
    if !rows.has_faults() {
        return taken;
    }
    let marked = |run: Range<usize>| with_faults(taken.slice(run.clone()), Vec::new(), [rows.slice(run)].iter()).into();
    Series::concat(&column.ty, &par_map(taken.runs(), marked))
}
