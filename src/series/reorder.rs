//! Sorting series, and taking their rows in any order, with a partition at a time in memory.

use super::memory_pool::MemoryPool;
use super::route::{Routing, Scattered, scatter};
use super::{BLOCK_ROWS, MOST_PARTS, Series};
use crate::base::parallel::par_map;
use crate::value::{Column, NONE};

/// Sorts rows by their first so many columns, of which the very first holds times. Equal rows keep their order.
pub fn sort(columns: Vec<Series>, keys: usize) -> Vec<Series> {
    let (store, rows) = (MemoryPool::current(), columns[0].len());
    let fitting = store.fitting(32 + 3 * columns.iter().map(Series::bytes).sum::<usize>() / rows.max(1));
    let parts = (rows / store.sized(BLOCK_ROWS)).min(1 << 10).max(2 * rows / fitting).clamp(1, MOST_PARTS);
    let sampled = (64 * parts).min(rows);
    let sampled = Vec::from_iter((0..sampled).map(|at| (at * rows / sampled) as u32));
    let sample = Vec::from_iter(columns[..keys].iter().map(|series| series.take(&sampled)));
    // A row's number breaks the last tie, so that no partition must hold all the rows of one instant.
    let ties = |keys: &[Column], at: usize, row: usize| (Vec::from_iter(keys[1..].iter().map(|key| key.get(at))), row);
    let in_order = order(&sample);
    let bounds = (1..parts).map(|part| in_order[part * sampled.len() / parts] as usize);
    let (times, bounds): (Vec<i64>, Vec<_>) =
        bounds.map(|at| (sample[0].words()[at], ties(&sample, at, sampled[at] as usize))).unzip();
    let route = |first: usize, keys: Vec<Column>| {
        let part = |(at, time): (usize, &i64)| match times.partition_point(|bound| bound < time) {
            part if times.get(part) != Some(time) => part as u32,
            part => {
                let (own, tied) = (ties(&keys, at, first + at), part..times.partition_point(|bound| bound <= time));
                (part + bounds[tied].partition_point(|bound| *bound <= own)) as u32
            }
        };
        keys[0].words().iter().enumerate().map(part).collect()
    };
    let types = Vec::from_iter(columns.iter().map(|series| series.ty.clone()));
    let (dealt, _) = scatter(columns, parts, false, (keys, route));
    let part = |part: Scattered| {
        let columns: Vec<Column> = part.columns.into_iter().map(|series| series.load()).collect();
        let order = order(&columns[..keys]);
        columns.into_iter().map(|column| column.take(&order).into()).collect()
    };
    Routing::default().gather_all(&types, par_map(dealt, part))
}

/// The order of rows in memory, by a column of times and any others.
fn order(keys: &[Column]) -> Vec<u32> {
    let mut pairs: Vec<(i64, u32)> = keys[0].words().iter().copied().zip(0..).collect();
    pairs.sort_unstable_by_key(|(time, _)| *time);
    let tie = |(_, a): &(i64, u32), (_, b): &(i64, u32)| {
        let mut orders = keys[1..].iter().map(|key| key.compare(*a as usize, *b as usize));
        orders.find(|order| order.is_ne()).unwrap_or(a.cmp(b))
    };
    pairs.chunk_by_mut(|a, b| a.0 == b.0).filter(|tied| tied.len() > 1).for_each(|tied| tied.sort_unstable_by(tie));
    pairs.into_iter().map(|(_, row)| row).collect()
}

/// A list of rows to take from any series of one length.
pub struct Gather {
    pub picks: Series,
    /// Where the picks jump about: they, dealt out by the stretch of so many rows that each lies in.
    routed: Option<(usize, Vec<Scattered>, Routing)>,
}

impl Gather {
    /// `picks` holds row numbers below `rows`, or [`NONE`].
    pub fn new(picks: Series, rows: usize) -> Gather {
        let stretch = MemoryPool::current().sized(2 * BLOCK_ROWS).max(rows.div_ceil(MOST_PARTS));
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
            && par_map(0..picks.block_count(), visited).iter().sum::<usize>()
                > 3 * picks.block_count() + rows / BLOCK_ROWS;
        let route = |_, picks: Vec<Column>| {
            picks[0].numbers().iter().map(|row| if *row == NONE { NONE } else { row / stretch as u32 }).collect()
        };
        let routed = jumps.then(|| scatter(vec![picks.clone()], parts, true, (1, route)));
        Gather { routed: routed.map(|(dealt, routing)| (stretch, dealt, routing)), picks }
    }

    pub fn apply(&self, series: &Series) -> Series {
        let Some((stretch, dealt, routing)) = &self.routed else {
            return Series::from_fn(&series.ty, self.picks.len(), |block| {
                series.take(self.picks.block(block).numbers())
            });
        };
        let part = |(part, dealt): (usize, &Scattered)| {
            let start = part * stretch;
            let source = series.slice(start..if dealt.rows == 0 { start } else { series.len().min(start + stretch) });
            let take = |picks: Column| {
                source.take(&Vec::from_iter(picks.numbers().iter().map(|row| row - start as u32))).into()
            };
            Series::concat(&series.ty, &dealt.columns[0].blocks().map(take).collect::<Vec<_>>())
        };
        routing.gather(&series.ty, par_map(dealt.iter().enumerate(), part))
    }
}
