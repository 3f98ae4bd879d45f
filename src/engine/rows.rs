//! The steps that choose rows without folding them: merges, filters, `distinct` and table lookups.

use arrow_buffer::NullBuffer;

use super::values::{Reached, Rows, Values};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::parallel::par_map;
use crate::plan::{Id, Input};
use crate::series::Series;
use crate::series::reorder::{self, Gather};
use crate::series::shuffle::{self, Part};
use crate::value::{Column, NONE, Type, key};

pub fn merge(values: &Values<'_>, inputs: &[Input]) -> Result<Rows> {
    let all: usize = inputs.iter().map(|input| values.rows_of(input.time)).sum();
    if let [Input { keep: None, .. }] = inputs {
        return Ok(Rows { count: all, ..Rows::default() });
    }
    if all >= NONE as usize {
        return Err(Diagnostic::new("a merged stream is past the limit of 4,294,967,294 rows").into());
    }
    let always = Series::from(Column::from_bits(vec![true].into()));
    let keep = |input: &Input| match input.keep {
        Some(keep) => values.check(keep, input.time, Reached::default()).map(|()| values.beside(keep, input.time)),
        None => Ok(always.broadcast(values.rows_of(input.time))),
    };
    let keep = Series::concat(&Type::Bool, &inputs.iter().map(keep).collect::<Result<Vec<_>>>()?);
    let mut picks = Series::numbers(all).filter(&keep);
    if inputs.len() > 1 {
        let times =
            Series::concat(&Type::Time, &Vec::from_iter(inputs.iter().map(|input| values.series(input.time).clone())));
        picks = reorder::sort(vec![times.filter(&keep), picks], 1).remove(1);
    }
    Ok(Rows { count: picks.len(), from: Some(Gather::new(picks, all)), ticks: None })
}

/// `inputs` pairs each input's column with a column of its rows.
pub fn project(values: &Values<'_>, rows: &Rows, ty: &Type, inputs: impl Iterator<Item = (Id, Id)>) -> Series {
    let whole = Series::concat(ty, &inputs.map(|(column, beside)| values.beside(column, beside)).collect::<Vec<_>>());
    rows.from.as_ref().map_or_else(|| whole.clone(), |from| from.apply(&whole))
}

/// The columns that [`first_known`] takes.
pub fn candidates(
    values: &Values<'_>,
    keys: &[Id],
    keep: Option<Id>,
    known: Id,
    filled: Option<Id>,
) -> Result<Vec<Series>> {
    keep.iter().try_for_each(|keep| values.check(*keep, known, Reached::default()))?;
    keys.iter().try_for_each(|key| values.check(*key, known, Reached { conditions: [keep, None], known: None }))?;
    Ok(keys.iter().chain([&known]).chain(&keep).chain(&filled).map(|id| values.beside(*id, known)).collect())
}

/// From so many keys, the known time, any condition, and any times of fills.
pub fn first_known(columns: Vec<Series>, keys: usize) -> Series {
    let choose = |columns: Vec<Column>| {
        let optional = |ty: Type| columns[keys + 1..].iter().find(|column| column.ty == ty);
        let (known, keep, filled) =
            (columns[keys].words(), optional(Type::Bool).map(Column::trues), optional(Type::Time));
        let numbered = key::number_alone(&columns[..keys], known.len(), true);
        let (mut firsts, mut chosen) = (vec![None; numbered.count as usize], vec![false; known.len()]);
        let is_fill = |row: usize| filled.is_some_and(|filled| filled.is_valid(row));
        for row in (0..known.len()).filter(|row| !is_fill(*row) && keep.as_ref().is_none_or(|keep| keep.value(*row))) {
            let first = &mut firsts[numbered.own[row] as usize];
            *first = first.filter(|first: &usize| known[*first] <= known[row]).or(Some(row));
        }
        firsts.into_iter().flatten().for_each(|row| chosen[row] = true);
        (1..known.len()).filter(|row| is_fill(*row)).for_each(|row| chosen[row] = chosen[row - 1]);
        vec![Column::from_bits(chosen.into())]
    };
    shuffle::by_key(columns, keys, &[Type::Bool], choose).remove(0)
}

/// `found` is the node itself.
pub fn join_index(values: &Values<'_>, found: Id, keys: &[Id], lookup_keys: &[Id]) -> Series {
    let mut table = values.side(keys, keys[0], 32);
    table.columns.push(Series::numbers(table.rows));
    let (parts, routing) = shuffle::shuffle([table, values.side(lookup_keys, found, 32)], keys.len(), false);
    let part = |Part { sides: [table, asks], .. }: Part| {
        let table: Vec<Column> = table.columns.iter().map(Series::load).collect();
        let (own, numbers) = (&table[..keys.len()], table[keys.len()].numbers());
        // One key can have any number of asking rows, but only one row in the table.
        let step = numbers.len().max(crate::series::BLOCK_ROWS);
        let some = |start: usize| {
            let lookup_keys: Vec<Column> =
                asks.columns.iter().map(|series| series.slice(start..asks.rows.min(start + step))).collect();
            let numbered = key::number(own, numbers.len(), &lookup_keys, lookup_keys[0].len());
            let mut row_of = vec![-1; numbered.count as usize];
            numbers.iter().zip(&numbered.own).for_each(|(row, id)| row_of[*id as usize] = i64::from(*row));
            let found: Vec<i64> =
                numbered.lookup_keys.iter().map(|id| row_of.get(*id as usize).copied().unwrap_or(-1)).collect();
            let nulls = NullBuffer::from_iter(found.iter().map(|row| *row >= 0));
            Series::from(super::with_faults(
                Column::from_words(Type::Int, found, Some(nulls)),
                Vec::new(),
                lookup_keys.iter(),
            ))
        };
        Series::concat(&Type::Int, &Vec::from_iter((0..asks.rows).step_by(step).map(some)))
    };
    routing.gather(&Type::Int, par_map(parts, part))
}

/// A row that was not found is -1, which as a row number is [`NONE`].
pub fn take(rows: &Series, column: &Series) -> Series {
    let numbers = |block: usize| Column::from_rows(rows.block(block).words().iter().map(|row| *row as u32).collect());
    let picked = Gather::new(Series::from_fn(&Type::Int, rows.len(), numbers), column.len()).apply(column);
    let with_faults = |block: usize| super::with_faults(picked.block(block), Vec::new(), [rows.block(block)].iter());
    if rows.has_faults() { Series::from_fn(&column.ty, rows.len(), with_faults) } else { picked }
}
