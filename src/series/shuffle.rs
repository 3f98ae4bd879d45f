//! Brings together the rows that share a key, in partitions that fit the cache.
//!
//! There are two sides: the rows that hold keys, and the rows that ask for them and get results. A key too large for
//! one thread's memory is found in a sample, and has a partition to itself.

use std::ops::Range;

use hashbrown::HashMap;

use super::Series;
use super::route::{Dealt, Way, scatter};
use super::store::{Store, in_turn};
use crate::value::{Column, Type, key};

/// The rows of a partition, and the most partitions that are made for the cache's sake. Memory can ask for more.
const PART_ROWS: usize = 1 << 16;
const PARTS: usize = 1 << 10;
const MOST_PARTS: usize = 1 << 14;
/// So many runs of so many rows are sampled.
const SAMPLE: (usize, usize) = (1024, 8);

pub struct Side {
    pub rows: usize,
    /// The keys come first.
    pub columns: Vec<Series>,
    /// The bytes that the work needs for a row, beside its columns.
    pub scratch: usize,
}

pub struct Part {
    pub sides: [Dealt; 2],
    /// Whether all its rows have one key, and are too many to load at once.
    pub is_heavy: bool,
}

impl Side {
    pub fn row_bytes(&self) -> usize {
        self.scratch + 2 * self.columns.iter().map(Series::bytes).sum::<usize>() / self.rows.max(1)
    }
}

/// Holding rows with a null key are dropped. Asking rows with one go anywhere, unless `nulls_match`.
pub fn shuffle(sides: [Side; 2], keys: usize, nulls_match: bool) -> (Vec<Part>, Way) {
    let (store, rows) = (Store::current(), sides[0].rows + sides[1].rows);
    let row_bytes = sides.iter().map(|side| side.rows * side.row_bytes()).sum::<usize>() / rows.max(1);
    let (fitting, part_rows) = (store.fitting(row_bytes), store.sized(PART_ROWS));
    if keys == 0 || rows <= fitting.min(4 * part_rows) {
        let sides = sides.map(|side| Dealt { rows: side.rows, columns: side.columns });
        return (vec![Part { sides, is_heavy: rows > fitting }], Way::default());
    }
    let plain = (rows / part_rows).min(PARTS).max(4 * rows / fitting).clamp(1, MOST_PARTS);
    let same_type = |key: usize| sides[0].columns.get(key).is_none_or(|own| own.ty == sides[1].columns[key].ty);
    let prints = |side: &Side, rows: Range<usize>| {
        let columns: Vec<(Column, bool)> =
            (0..keys).map(|key| (side.columns[key].slice(rows.clone()), same_type(key))).collect();
        let valid = columns
            .iter()
            .filter_map(|(column, _)| column.nulls.clone().filter(|_| !nulls_match))
            .map(|nulls| nulls.into_inner());
        (key::fingerprints(&columns, rows.len()), valid.reduce(|a, b| &a & &b))
    };

    let mut weights: HashMap<u64, usize> = HashMap::new();
    for side in sides.iter().filter(|_| rows > fitting / 2) {
        let step = (side.rows / SAMPLE.0).max(SAMPLE.1);
        for (prints, valid) in
            (0..side.rows).step_by(step).map(|start| prints(side, start..side.rows.min(start + SAMPLE.1)))
        {
            let keyed =
                prints.iter().enumerate().filter(|(row, _)| valid.as_ref().is_none_or(|valid| valid.value(*row)));
            keyed.for_each(|(_, print)| *weights.entry(*print).or_default() += step / SAMPLE.1 * side.row_bytes());
        }
    }
    let mut heavy: Vec<u64> =
        weights.into_iter().filter(|(_, bytes)| 2 * bytes > fitting * row_bytes).map(|(print, _)| print).collect();
    heavy.sort_unstable();

    let parts = plain + heavy.len();
    let deal = |number: usize| {
        let route = |span: Range<usize>| {
            let mut ids = Vec::with_capacity(span.len());
            for start in span.clone().step_by(1 << 13) {
                let (prints, valid) = prints(&sides[number], start..span.end.min(start + (1 << 13)));
                ids.extend(prints.iter().enumerate().map(|(row, print)| match heavy.binary_search(print) {
                    _ if valid.as_ref().is_some_and(|valid| !valid.value(row)) => {
                        (if number == 0 { parts } else { (start + row) % plain }) as u16
                    }
                    Ok(place) => (plain + place) as u16,
                    Err(_) => (((print >> 32) * plain as u64) >> 32) as u16,
                }));
            }
            ids
        };
        scatter(&sides[number].columns, sides[number].rows, parts, number == 1, route)
    };
    let ((own, _), (asking, way)) = (deal(0), deal(1));
    let part = |(number, (own, asking)): (usize, (Dealt, Dealt))| {
        let bytes = own.rows * sides[0].row_bytes() + asking.rows * sides[1].row_bytes();
        Part { is_heavy: number >= plain && bytes > fitting * row_bytes, sides: [own, asking] }
    };
    (own.into_iter().zip(asking).enumerate().map(part).collect(), way)
}

impl Way {
    /// `results` holds, for each partition, a series of each type, or none if it has no rows.
    pub fn weave_all(&self, types: &[Type], results: Vec<Vec<Series>>) -> Vec<Series> {
        let mut results: Vec<_> = results.into_iter().map(Vec::into_iter).collect();
        let mut next = |ty: &Type| results.iter_mut().map(|part| part.next().unwrap_or_else(|| Series::concat(ty, &[]))).collect();
        types.iter().map(|ty| self.weave(ty, next(ty))).collect()
    }
}

/// Gives each row results of some types, which `work` computes from all the rows of its key. Null keys match.
pub fn by_key(
    columns: Vec<Series>,
    keys: usize,
    types: &[Type],
    work: impl Fn(Vec<Column>) -> Vec<Column> + Sync,
) -> Vec<Series> {
    let asking = Side { rows: columns[0].len(), columns, scratch: 64 };
    let (parts, way) = shuffle([Side { rows: 0, columns: Vec::new(), scratch: 0 }, asking], keys, true);
    let part = |part: Part| {
        work(part.sides[1].columns.iter().map(Series::load).collect()).into_iter().map(Series::from).collect()
    };
    way.weave_all(types, in_turn(parts, part))
}
