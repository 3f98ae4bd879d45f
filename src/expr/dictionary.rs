//! A function of one string column and constants is computed once for each entry of the column's dictionary, and each
//! row then takes the result of its entry.
//!
//! The rule serves a column in memory, and a whole series whose blocks share a dictionary.

use arrow_array::Array;

use super::{Func, evaluate};
use crate::base::diagnostic::Span;
use crate::series::Series;
use crate::value::{Column, Data, Dictionary, NONE, Type};

/// What the rule needs of an argument.
trait Argument {
    /// An argument of one row is a constant.
    fn rows(&self) -> usize;
    /// The dictionary of all its rows, if it has one and no faults.
    fn faultless_dictionary(&self) -> Option<&Dictionary>;
    fn constant(&self) -> Column;
}

impl Argument for Column {
    fn rows(&self) -> usize {
        self.len()
    }

    fn faultless_dictionary(&self) -> Option<&Dictionary> {
        let Data::Text(_, dictionary) = &self.data else { return None };
        self.faults.is_empty().then_some(dictionary)
    }

    fn constant(&self) -> Column {
        self.clone()
    }
}

impl Argument for &Series {
    fn rows(&self) -> usize {
        self.len()
    }

    fn faultless_dictionary(&self) -> Option<&Dictionary> {
        self.dictionary().filter(|_| !self.has_faults())
    }

    fn constant(&self) -> Column {
        self.load()
    }
}

/// The function's value in each row, if the rule applies.
pub fn evaluate_columns(func: &Func, span: &Span, ty: &Type, args: &[Column], rows: usize) -> Option<Column> {
    let (varying, results) = evaluate_entries(func, span, ty, args, rows)?;
    Some(by_entry(&results, varying))
}

/// The function's value in each row, if the rule applies. Strings among them share one dictionary in turn.
pub fn evaluate_series(func: &Func, span: &Span, ty: &Type, args: &[&Series], rows: usize) -> Option<Series> {
    let (varying, results) = evaluate_entries(func, span, ty, args, rows)?;
    let results = results.shared();
    Some(Series::from_fn(ty, rows, |block| by_entry(&results, &varying.block(block))))
}

/// The one argument that varies, and the result for each of its [`entries`]. `None` if there is no such argument, or
/// if its entries are not fewer than half of the rows.
fn evaluate_entries<'a, A: Argument>(
    func: &Func,
    span: &Span,
    ty: &Type,
    args: &'a [A],
    rows: usize,
) -> Option<(&'a A, Column)> {
    let mut varying = args.iter().filter(|arg| arg.rows() > 1);
    let only = varying.next()?;
    if varying.next().is_some() {
        return None;
    }
    let entries = entries(only.faultless_dictionary().filter(|dictionary| 2 * dictionary.len() < rows)?);
    let args: Vec<Column> =
        args.iter().map(|arg| if arg.rows() > 1 { entries.clone() } else { arg.constant() }).collect();
    Some((only, evaluate(func, span, ty, &args, entries.len())))
}

/// A dictionary's entries, and then a null.
fn entries(dictionary: &Dictionary) -> Column {
    let codes: Vec<u32> = (0..dictionary.len() as u32).chain([NONE]).collect();
    Column::from_codes(codes[..dictionary.len()].to_vec().into(), dictionary.clone(), None).take(&codes)
}

/// For each row of a string column, the result for its entry among the [`entries`].
fn by_entry(results: &Column, column: &Column) -> Column {
    let null_entry = results.len() as u32 - 1;
    let entry = |(row, code): (usize, &u32)| if column.is_valid(row) { *code } else { null_entry };
    results.take(&Vec::from_iter(column.numbers().iter().enumerate().map(entry)))
}
