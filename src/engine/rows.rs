//! The steps that choose rows without folding them: merges, filters, `distinct` and table lookups.

use arrow_buffer::{BooleanBufferBuilder, NullBuffer};
use rayon::prelude::*;

use super::values::{Rows, Values};
use crate::diagnostic::{Diagnostic, Result};
use crate::plan::{Id, Input};
use crate::value::{Column, NONE, Type, key};

pub fn merge(values: &Values<'_>, inputs: &[Input]) -> Result<Rows> {
    if let [Input { time, keep: None }] = inputs {
        return Ok(Rows { count: values.rows_of(*time), ..Rows::default() });
    }
    if inputs.iter().map(|input| values.rows_of(input.time)).sum::<usize>() >= NONE as usize {
        return Err(Diagnostic::new("a merged stream is past the limit of 4,294,967,294 rows").into());
    }
    let (mut picks, mut base) = (Vec::new(), 0);
    for input in inputs {
        let rows = values.rows_of(input.time) as u32;
        match values.mask(input.keep, input.time, None)? {
            Some(keep) => picks.extend(keep.set_indices_u32().map(|row| base + row)),
            None => picks.extend(base..base + rows),
        }
        base += rows;
    }
    if inputs.len() > 1 {
        let times = Column::concat(
            &Type::Time,
            &inputs.iter().map(|input| values.column(input.time).clone()).collect::<Vec<_>>(),
        );
        // A stable sort finds the inputs' sorted runs, and keeps the list's order among ties.
        picks.par_sort_by_key(|row| times.words()[*row as usize]);
    }
    Ok(Rows { count: picks.len(), picks: Some(picks), ticks: Vec::new() })
}

/// `inputs` pairs each input's column with its length.
pub fn carry(values: &Values<'_>, rows: &Rows, ty: &Type, inputs: impl Iterator<Item = (Id, usize)>) -> Column {
    let whole = Column::concat(ty, &inputs.map(|(column, rows)| values.spread(column, rows)).collect::<Vec<_>>());
    rows.picks.as_ref().map_or_else(|| whole.clone(), |picks| whole.take(picks))
}

pub fn first_known(values: &Values<'_>, keys: &[Id], keep: Option<Id>, known: Id) -> Result<Column> {
    let (rows, keep) = (values.rows_of(known), values.mask(keep, known, None)?);
    keys.iter().try_for_each(|key| values.check(*key, known, keep.as_ref()))?;
    let numbered = key::number_alone(&keys.iter().map(|key| values.spread(*key, rows)).collect::<Vec<_>>(), rows, true);
    let (known, mut firsts) = (values.column(known).words(), vec![None; numbered.count as usize]);
    for row in (0..rows).filter(|row| keep.as_ref().is_none_or(|keep| keep.value(*row))) {
        let first = &mut firsts[numbered.own[row] as usize];
        *first = first.filter(|first: &usize| known[*first] <= known[row]).or(Some(row));
    }
    let mut chosen = BooleanBufferBuilder::new(rows);
    chosen.append_n(rows, false);
    firsts.into_iter().flatten().for_each(|row| chosen.set_bit(row, true));
    Ok(Column::from_bits(chosen.finish()))
}

pub fn find(values: &Values<'_>, table: Id, keys: &[Id], sought: &[Id], rows: usize) -> Column {
    let keys: Vec<Column> = keys.iter().map(|key| values.column(*key).clone()).collect();
    let sought: Vec<Column> = sought.iter().map(|key| values.spread(*key, rows)).collect();
    let numbered = key::number(&keys, values.rows(table).count, &sought, rows);
    let mut row_of = vec![-1; numbered.count as usize];
    (0..).zip(&numbered.own).for_each(|(row, id)| row_of[*id as usize] = row);
    let found: Vec<i64> = numbered.sought.iter().map(|id| row_of.get(*id as usize).copied().unwrap_or(-1)).collect();
    let nulls = NullBuffer::from_iter(found.iter().map(|row| *row >= 0));
    super::with_faults(Column::from_words(Type::Int, found, Some(nulls)), Vec::new(), sought.iter())
}

/// A row that was not found is -1, which as a row number is [`NONE`].
pub fn pick(rows: &Column, column: &Column) -> Column {
    let picked = column.take(&rows.words().iter().map(|row| *row as u32).collect::<Vec<_>>());
    super::with_faults(picked, Vec::new(), [rows].into_iter())
}
