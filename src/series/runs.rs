//! Cuts series into runs of rows that are small in bytes, however wide their rows are.

use std::ops::Range;

use super::memory_pool::MemoryPool;
use super::{BLOCK_ROWS, Series};
use crate::value::cut_by_bytes;

/// Runs of `most_rows` of some rows, cut further where the columns together have over `most_bytes` in one.
pub fn runs_of(columns: &[&Series], rows: Range<usize>, most_rows: usize, most_bytes: usize) -> Vec<Range<usize>> {
    let bytes_of = |rows: Range<usize>| columns.iter().map(|series| series.plain_bytes(rows.clone())).sum();
    let whole_runs = rows.clone().step_by(most_rows).map(|start| start..rows.end.min(start + most_rows));
    whole_runs.flat_map(|rows| cut_by_bytes(rows, most_bytes, &bytes_of)).collect()
}

impl Series {
    /// About what some rows take with all their strings written out. It is off by at most a chunk at either end.
    pub fn plain_bytes(&self, rows: Range<usize>) -> usize {
        self.pieces_of(rows).map(|(piece, rows)| piece.plain_bytes(rows.len())).sum()
    }

    /// Its blocks, with the wide ones cut.
    pub fn runs(&self) -> Vec<Range<usize>> {
        self.runs_within(0..self.len())
    }

    pub fn runs_within(&self, rows: Range<usize>) -> Vec<Range<usize>> {
        runs_of(&[self], rows, BLOCK_ROWS, MemoryPool::current().run_bytes())
    }
}
