//! The longest pause between some times, which may come in any order, and be split among a cluster's tasks.
//!
//! Time is cut into up to 65,537 cells, of which each keeps its first and last time. A pause that is longer than a cell
//! lies between two cells, and is found exactly. Any log of up to 32,768 rows has one. Otherwise the widest stretch
//! within a cell stands in for it, which is too long by at most a 32,768th of the log's span.

use std::ops::Range;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use serde::{Deserialize, Serialize};

use crate::base::parallel::par_map;
use crate::series::Series;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Stretch {
    first: i64,
    last: i64,
}

/// The cells that hold any time, in order.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Pauses(Vec<Stretch>);

/// A cell holds the times that are equal but for so many low bits. Coarser cells are thus made of whole finer ones.
fn cell_bits(earliest: i64, latest: i64) -> u32 {
    (i64::BITS - (latest - earliest).leading_zeros()).saturating_sub(16)
}

fn longest(cells: &[Stretch]) -> i64 {
    let between = cells.windows(2).map(|cells| cells[1].first - cells[0].last);
    between.chain(cells.iter().map(|cell| cell.last - cell.first)).max().unwrap_or(0)
}

fn last_fresh(cells: &[Stretch]) -> Option<i64> {
    Some(cells.last()?.last + 2 * longest(cells))
}

impl Pauses {
    pub fn new(times: &Series, earliest: i64, latest: i64) -> Pauses {
        let bits = cell_bits(earliest, latest);
        let cell_of = |time: i64| ((time >> bits) - (earliest >> bits)) as usize;
        let filled_with = |time: i64| Vec::from_iter((0..=cell_of(latest)).map(|_| AtomicI64::new(time)));
        let firsts = filled_with(i64::MAX);
        let lasts = filled_with(i64::MIN);
        let is_sorted = times.ascends();
        par_map(0..times.block_count(), |block| {
            let block = times.block(block);
            let mut rest = block.words();
            while let Some(first) = rest.first() {
                let cell = cell_of(*first);
                // To read on is faster than a search, whose steps each miss the cache.
                let run = if is_sorted { rest.iter().take_while(|time| cell_of(**time) == cell).count() } else { 1 };
                // Most times change nothing, and to read costs far less than to write.
                if *first < firsts[cell].load(Relaxed) {
                    firsts[cell].fetch_min(*first, Relaxed);
                }
                if rest[run - 1] > lasts[cell].load(Relaxed) {
                    lasts[cell].fetch_max(rest[run - 1], Relaxed);
                }
                rest = &rest[run..];
            }
        });
        let stretch =
            |(first, last): (AtomicI64, AtomicI64)| Stretch { first: first.into_inner(), last: last.into_inner() };
        Pauses(firsts.into_iter().zip(lasts).map(stretch).filter(|cell| cell.first <= cell.last).collect())
    }

    pub fn with(self, more: Pauses) -> Pauses {
        let mut cells = [self.0, more.0].concat();
        cells.sort_by_key(|cell| cell.first);
        let Some(latest) = cells.iter().map(|cell| cell.last).max() else { return Pauses::default() };
        let bits = cell_bits(cells[0].first, latest);
        cells.dedup_by(|later, earlier| {
            let is_same_cell = later.first >> bits == earlier.first >> bits;
            if is_same_cell {
                earlier.last = earlier.last.max(later.last);
            }
            is_same_cell
        });
        Pauses(cells)
    }

    /// The last instant at which a log of these times is not stale.
    pub fn last_fresh(&self) -> Option<i64> {
        last_fresh(&self.0)
    }

    /// The pause around an instant, if the log would be stale then without its later times.
    pub fn stale_but_for_later(&self, instant: i64) -> Option<Range<i64>> {
        let (earlier, later) = self.0.split_at(self.0.partition_point(|cell| cell.first <= instant));
        let pause = earlier.last()?.last..later.first()?.first;
        (instant > last_fresh(earlier)? && longest(earlier) > 0).then_some(pause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::key::mix;
    use crate::value::{Column, Type};

    fn pauses(times: &[i64]) -> Pauses {
        let series = Series::from(Column::from_words(Type::Time, times.to_vec(), None));
        Pauses::new(&series, *times.iter().min().unwrap(), *times.iter().max().unwrap())
    }

    #[test]
    fn the_longest_pause_is_near_that_of_the_sorted_times_however_they_are_shared_out() {
        for (rows, span) in [(2, 10), (50, 1 << 50), (30_000, 1 << 40), (300_000, 1 << 40), (300_000, 1 << 18)] {
            let mut times = Vec::from_iter((1..=rows).map(|row| (mix(row) % span) as i64 - 1000));
            let found = longest(&pauses(&times).0);
            times.sort_unstable();
            let exact = times.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap();
            let slack = if rows <= 32_768 { 0 } else { span as i64 / 32_768 };
            assert!((exact..=exact + slack).contains(&found), "{rows} rows: {found} for {exact}");
            let shared_out = times.chunks(times.len() / 3 + 1).map(pauses).reduce(Pauses::with).unwrap();
            assert_eq!(longest(&shared_out.0), found);
        }
    }
}
