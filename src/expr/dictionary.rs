//! A function of one string column and constants is computed once for each entry of the column's dictionary, and each
//! row then takes the result of its entry.

use arrow_array::Array;

use super::{Block, Func, evaluate};
use crate::base::diagnostic::Span;
use crate::value::{Column, Data, Dictionary, NONE, Type};

/// The function's value in each row, if the rule applies.
pub fn evaluate_columns(func: &Func, span: &Span, block: &Block<'_>) -> Option<Column> {
    let mut varying = block.args.iter().filter(|arg| arg.len() > 1);
    let only = varying.next().filter(|only| only.faults.is_empty())?;
    let Data::Text(_, dictionary) = &only.data else { return None };
    // Each row would get a copy of its list.
    if varying.next().is_some() || !is_worth_it(dictionary, block.rows) || matches!(block.ty, Type::List(_)) {
        return None;
    }
    let entries = entries(dictionary);
    let args = Vec::from_iter(block.args.iter().map(|arg| if arg.len() > 1 { &entries } else { arg }).cloned());
    let results = evaluate(func, span, &Block { args: &args, rows: entries.len(), ..*block }).ok()?;
    Some(by_entry(&results, only))
}

/// Whether the entries are fewer than half of the rows.
pub fn is_worth_it(dictionary: &Dictionary, rows: usize) -> bool {
    2 * dictionary.len() < rows
}

/// A dictionary's entries, and then a null.
pub fn entries(dictionary: &Dictionary) -> Column {
    let codes: Vec<u32> = (0..dictionary.len() as u32).chain([NONE]).collect();
    Column::from_codes(codes[..dictionary.len()].to_vec().into(), dictionary.clone(), None).take(&codes)
}

/// For each row of a string column, the result for its entry among the [`entries`].
pub fn by_entry(results: &Column, column: &Column) -> Column {
    if column.nulls.is_none() {
        return results.slice(0..results.len() - 1).take(column.numbers());
    }
    let null_entry = results.len() as u32 - 1;
    let entry = |(row, code): (usize, &u32)| if column.is_valid(row) { *code } else { null_entry };
    results.take(&Vec::from_iter(column.numbers().iter().enumerate().map(entry)))
}
