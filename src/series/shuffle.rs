//! Brings together the rows that share a key, in partitions that fit the cache.
//!
//! There are two sides: the rows that hold keys, and the rows that ask for them and get results. A key too large for
//! one thread's memory is found in a sample, and has a partition to itself.

use hashbrown::HashMap;

use super::memory_pool::MemoryPool;
use super::route::{Routing, Scattered, scatter};
use super::{MOST_PARTS, Series};
use crate::base::parallel::par_map;
use crate::value::{Column, NONE, Type, key};

/// The rows of a partition, and the most partitions that are made for the cache's sake. Memory can ask for more.
const PART_ROWS: usize = 1 << 16;
const PARTS: usize = 1 << 10;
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
    pub sides: [Scattered; 2],
    /// Whether all its rows have one key, and are too many to load at once.
    pub is_heavy: bool,
}

impl Side {
    pub fn row_bytes(&self) -> usize {
        self.scratch + 2 * self.columns.iter().map(Series::bytes).sum::<usize>() / self.rows.max(1)
    }
}

/// Holding rows with a null key are dropped. Asking rows with one go anywhere, unless `nulls_match`.
pub fn shuffle(sides: [Side; 2], keys: usize, nulls_match: bool) -> (Vec<Part>, Routing) {
    let (store, rows) = (MemoryPool::current(), sides[0].rows + sides[1].rows);
    let row_bytes = sides.iter().map(|side| side.rows * side.row_bytes()).sum::<usize>() / rows.max(1);
    let (fitting, part_rows) = (store.fitting(row_bytes), store.sized(PART_ROWS));
    if keys == 0 || rows <= fitting.min(4 * part_rows) {
        let sides = sides.map(|side| Scattered { rows: side.rows, columns: side.columns });
        return (vec![Part { sides, is_heavy: rows > fitting }], Routing::default());
    }
    let plain = (rows / part_rows).min(PARTS).max(4 * rows / fitting).clamp(1, MOST_PARTS);
    let same_types: Vec<bool> =
        (0..keys).map(|key| sides[0].columns.get(key).is_none_or(|own| own.ty == sides[1].columns[key].ty)).collect();
    let prints = |columns: Vec<Column>| {
        let valid = columns
            .iter()
            .filter_map(|column| column.nulls.clone().filter(|_| !nulls_match))
            .map(|nulls| nulls.into_inner());
        let (rows, valid) = (columns[0].len(), valid.reduce(|a, b| &a & &b));
        (key::fingerprints(&Vec::from_iter(columns.into_iter().zip(same_types.iter().copied())), rows), valid)
    };
    let bytes = sides.each_ref().map(Side::row_bytes);

    let mut weights: HashMap<u64, usize> = HashMap::new();
    for (side, bytes) in sides.iter().zip(bytes).filter(|_| rows > fitting / 2) {
        let step = (side.rows / SAMPLE.0).max(SAMPLE.1);
        let run = |start: usize| {
            side.columns[..keys].iter().map(|series| series.slice(start..side.rows.min(start + SAMPLE.1))).collect()
        };
        for (prints, valid) in (0..side.rows).step_by(step).map(run).map(prints) {
            let keyed =
                prints.iter().enumerate().filter(|(row, _)| valid.as_ref().is_none_or(|valid| valid.value(*row)));
            keyed.for_each(|(_, print)| *weights.entry(*print).or_default() += step / SAMPLE.1 * bytes);
        }
    }
    let mut heavy: Vec<u64> =
        weights.into_iter().filter(|(_, bytes)| 2 * bytes > fitting * row_bytes).map(|(print, _)| print).collect();
    heavy.sort_unstable();

    let scatter = |side: Side, asks: bool| {
        let route = |first: usize, columns: Vec<Column>| {
            let (prints, valid) = prints(columns);
            let mut ids: Vec<u32> = prints.iter().map(|print| (((print >> 32) * plain as u64) >> 32) as u32).collect();
            for (id, print) in ids.iter_mut().zip(&prints).take(if heavy.is_empty() { 0 } else { usize::MAX }) {
                *id = heavy.binary_search(print).map_or(*id, |place| (plain + place) as u32);
            }
            valid.iter().for_each(|valid| {
                (!valid)
                    .set_indices()
                    .for_each(|row| ids[row] = if asks { ((first + row) % plain) as u32 } else { NONE })
            });
            ids
        };
        scatter(side.columns, plain + heavy.len(), asks, (keys, route))
    };
    let [own, asking] = sides;
    let ((own, _), (asking, routing)) = (scatter(own, false), scatter(asking, true));
    let part = |(number, (own, asking)): (usize, (Scattered, Scattered))| {
        let bytes = own.rows * bytes[0] + asking.rows * bytes[1];
        Part { is_heavy: number >= plain && bytes > fitting * row_bytes, sides: [own, asking] }
    };
    (own.into_iter().zip(asking).enumerate().map(part).collect(), routing)
}

impl Routing {
    /// `results` holds, for each partition or run of them, a series of each type.
    pub fn gather_all(&self, types: &[Type], results: Vec<Vec<Series>>) -> Vec<Series> {
        let mut results: Vec<_> = results.into_iter().map(Vec::into_iter).collect();
        let columns = types.iter().map(|ty| (ty, results.iter_mut().filter_map(Iterator::next).collect()));
        par_map(columns, |(ty, parts)| self.gather(ty, parts))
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
    let (parts, routing) = shuffle([Side { rows: 0, columns: Vec::new(), scratch: 0 }, asking], keys, true);
    let part = |part: Part| {
        work(part.sides[1].columns.iter().map(Series::load).collect()).into_iter().map(Series::from).collect()
    };
    routing.gather_all(types, par_map(parts, part))
}
