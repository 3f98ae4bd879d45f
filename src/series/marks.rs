//! Finds the rows of long columns that differ or meet a condition, and keeps only their count and the first few.

use arrow_buffer::BooleanBuffer;

use super::{BLOCK_ROWS, Series};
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
        let find_in = |block: usize| {
            let marked = marked(block);
            let first = marked.set_indices().take(Marks::KEPT).map(|row| block * BLOCK_ROWS + row);
            Marks { count: marked.count_set_bits(), first: first.collect() }
        };
        let mut all = Marks::default();
        for more in par_map(0..series.block_count(), find_in) {
            all.count += more.count;
            all.first.extend(more.first.iter().take(Marks::KEPT - all.first.len()));
        }
        all
    }

    pub fn where_true(condition: &Series) -> Marks {
        Marks::find(condition, |block| condition.block(block).trues())
    }

    pub fn where_different(a: &Series, b: &Series) -> Marks {
        Marks::find(a, |block| a.block(block).differs_from(&b.block(block)))
    }
}
