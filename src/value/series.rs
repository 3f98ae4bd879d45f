//! A whole column of a stream, which is read a block at a time.

use rayon::prelude::*;

use super::{Column, Type};

pub const BLOCK_ROWS: usize = 1 << 16;

pub type Series = Column;

impl Series {
    pub fn blocks(&self) -> impl Iterator<Item = Column> {
        (0..self.block_count()).map(|block| self.block(block))
    }

    pub fn value(&self, row: usize) -> super::Value {
        self.get(row)
    }

    pub fn block_count(&self) -> usize {
        self.len().div_ceil(BLOCK_ROWS)
    }

    pub fn block(&self, block: usize) -> Column {
        self.slice(block * BLOCK_ROWS..self.len().min((block + 1) * BLOCK_ROWS))
    }

    pub fn from_fn(ty: &Type, rows: usize, block: impl Fn(usize) -> Column + Sync + Send) -> Series {
        Column::concat(ty, &(0..rows.div_ceil(BLOCK_ROWS)).into_par_iter().map(block).collect::<Vec<_>>())
    }

    /// The rows of a bool column that are true.
    pub fn true_rows(&self) -> impl Iterator<Item = u32> {
        let rows = |(block, column): (usize, Column)| {
            Vec::from_iter(column.trues().set_indices_u32().map(|row| (block * BLOCK_ROWS) as u32 + row))
        };
        self.blocks().enumerate().flat_map(rows)
    }

    /// The rows in which a condition is true.
    pub fn filter(&self, condition: &Series) -> Series {
        self.take(&condition.trues().set_indices_u32().collect::<Vec<_>>())
    }
}
