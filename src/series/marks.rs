//! Finds the rows of long columns that differ or meet a condition, and keeps only their count and the first few.

use std::ops::Range;

use arrow_buffer::BooleanBuffer;

use super::memory_pool::MemoryPool;
use super::{BLOCK_ROWS, Series, runs_of};
use crate::base::parallel::par_map;

#[derive(Default)]
pub struct Marks {
    pub count: usize,
    pub first: Vec<usize>,
}

impl Marks {
    const KEPT: usize = 3;

    /// `marked` tells the rows of each block of `series`, by its number.
    pub fn find(series: &Series, marked: impl Fn(usize) -> BooleanBuffer + Sync) -> Marks {
        let blocks = (0..series.block_count()).map(|block| Series::span(block, series.len()));
        Marks::find_in_runs(blocks.collect(), |rows| marked(rows.start / BLOCK_ROWS))
    }

    fn find_in_runs(runs: Vec<Range<usize>>, marked: impl Fn(Range<usize>) -> BooleanBuffer + Sync) -> Marks {
        let find_in = |rows: Range<usize>| {
            let marked = marked(rows.clone());
            let first = marked.set_indices().take(Marks::KEPT).map(|row| rows.start + row);
            Marks { count: marked.count_set_bits(), first: first.collect() }
        };
        let mut all = Marks::default();
        for more in par_map(runs, find_in) {
            all.count += more.count;
            all.first.extend(more.first.iter().take(Marks::KEPT - all.first.len()));
        }
        all
    }

    pub fn where_true(condition: &Series) -> Marks {
        Marks::find(condition, |block| condition.block(block).trues())
    }

    pub fn where_different(a: &Series, b: &Series) -> Marks {
        let runs = runs_of(&[a, b], 0..a.len(), BLOCK_ROWS, MemoryPool::current().run_bytes());
        Marks::find_in_runs(runs, |rows| a.slice(rows.clone()).differs_from(&b.slice(rows)))
    }
}
