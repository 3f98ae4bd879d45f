//! Sorting series, and taking their rows in any order, with a partition at a time in memory.

use super::route::{Dealt, Way, scatter};
use super::store::{Store, in_turn};
use super::{BLOCK_ROWS, Series};
use crate::value::{Column, NONE};

const MOST_PARTS: usize = 1 << 14;

/// Sorts rows by their first column, which holds times. `order` gives the order of a partition's rows, among which
/// are all that share a time.
pub fn sort(columns: Vec<Series>, order: impl Fn(&[Column]) -> Vec<u32> + Sync) -> Vec<Series> {
    let (store, rows) = (Store::current(), columns[0].len());
    let fitting = store.fitting(32 + 3 * columns.iter().map(Series::bytes).sum::<usize>() / rows.max(1));
    let parts = (rows / store.sized(BLOCK_ROWS)).min(1 << 10).max(2 * rows / fitting).clamp(1, MOST_PARTS);
    let sampled = (64 * parts).min(rows);
    let mut times =
        columns[0].take(&Vec::from_iter((0..sampled).map(|at| (at * rows / sampled) as u32))).words().to_vec();
    times.sort_unstable();
    let bounds: Vec<i64> = (1..parts).map(|part| times[part * sampled / parts]).collect();
    let route = |_, times: Vec<Column>| {
        times[0].words().iter().map(|time| bounds.partition_point(|bound| bound <= time) as u32).collect()
    };
    let types = Vec::from_iter(columns.iter().map(|series| series.ty.clone()));
    let (dealt, _) = scatter(columns, parts, false, (1, route));
    let part = |part: Dealt| {
        let columns: Vec<Column> = part.columns.into_iter().map(|series| series.load()).collect();
        let order = order(&columns);
        columns.into_iter().map(|column| column.take(&order).into()).collect()
    };
    Way::default().weave_all(&types, in_turn(dealt, part))
}

/// The order of some times, with ties as `tie` has them and then as they come.
pub fn time_order<T: Ord>(times: &[i64], tie: impl Fn(u32) -> T) -> Vec<u32> {
    let mut pairs: Vec<(i64, u32)> = times.iter().copied().zip(0..).collect();
    pairs.sort_unstable_by_key(|(time, _)| *time);
    pairs
        .chunk_by_mut(|a, b| a.0 == b.0)
        .filter(|tied| tied.len() > 1)
        .for_each(|tied| tied.sort_unstable_by_key(|(_, row)| (tie(*row), *row)));
    pairs.into_iter().map(|(_, row)| row).collect()
}

/// A list of rows to take from any series of one length.
pub struct Gather {
    pub picks: Series,
    /// Where the picks jump about: they, dealt out by the stretch of so many rows that each lies in.
    routed: Option<(usize, Vec<Dealt>, Way)>,
}

impl Gather {
    /// `picks` holds row numbers below `rows`, or [`NONE`].
    pub fn new(picks: Series, rows: usize) -> Gather {
        let stretch = Store::current().sized(2 * BLOCK_ROWS).max(rows.div_ceil(MOST_PARTS));
        let parts = rows.div_ceil(stretch);
        let visited = |block: usize| {
            let mut seen = vec![false; parts];
            picks
                .block(block)
                .numbers()
                .iter()
                .filter(|row| **row != NONE)
                .for_each(|row| seen[*row as usize / stretch] = true);
            seen.into_iter().filter(|seen| *seen).count()
        };
        let jumps = parts > 2
            && in_turn(0..picks.block_count(), visited).iter().sum::<usize>()
                > 3 * picks.block_count() + rows / BLOCK_ROWS;
        let route = |_, picks: Vec<Column>| {
            picks[0].numbers().iter().map(|row| if *row == NONE { NONE } else { row / stretch as u32 }).collect()
        };
        let routed = jumps.then(|| scatter(vec![picks.clone()], parts, true, (1, route)));
        Gather { routed: routed.map(|(dealt, way)| (stretch, dealt, way)), picks }
    }

    pub fn apply(&self, series: &Series) -> Series {
        let Some((stretch, dealt, way)) = &self.routed else {
            return Series::from_fn(&series.ty, self.picks.len(), |block| {
                series.take(self.picks.block(block).numbers())
            });
        };
        let part = |(part, dealt): (usize, &Dealt)| {
            let start = part * stretch;
            let source = series.slice(start..if dealt.rows == 0 { start } else { series.len().min(start + stretch) });
            let take = |picks: Column| {
                source.take(&Vec::from_iter(picks.numbers().iter().map(|row| row - start as u32))).into()
            };
            Series::concat(&series.ty, &dealt.columns[0].blocks().map(take).collect::<Vec<_>>())
        };
        way.weave(&series.ty, in_turn(dealt.iter().enumerate(), part))
    }
}
