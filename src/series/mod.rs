//! Whole columns of a stream, which may be larger than memory, and the ways to move their rows.
//!
//! A [`Series`] is a list of chunks. Each is in memory or has spilled, which no reader needs to know. All work on
//! series is done a block, a slab or a partition at a time, so there is one engine for any size of log.

mod chunk;
mod flat;
mod gather;
mod marks;
pub mod memory_pool;
pub mod reorder;
mod scatter;
mod scratch;
pub mod shuffle;
mod spill;
mod spilled_bytes;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use chunk::Piece;
pub use gather::Routing;
pub use marks::Marks;
pub use scatter::{Assign, MOST_PARTS, Partitioner, Scattered, scatter, scatter_with_routing};
pub use spilled_bytes::{BytesWriter, SpilledBytes};

use crate::base::parallel::par_map;
use crate::value::key::Grouped;
use crate::value::{Column, Dictionary, NONE, Type, Value};

pub const BLOCK_ROWS: usize = 1 << 16;

/// Cloning shares the chunks.
#[derive(Clone)]
pub struct Series {
    pub ty: Type,
    /// None is empty.
    chunks: Arc<[ChunkEntry]>,
}

/// A chunk, and where it lies in one series.
struct ChunkEntry {
    /// The row after its last.
    end: usize,
    chunk: Piece,
}

impl From<Column> for Series {
    fn from(column: Column) -> Series {
        let ty = column.ty.clone();
        let chunk = (column.len() > 0).then(|| Piece::new(column));
        Series::of_chunks(&ty, chunk.into_iter())
    }
}

impl ChunkEntry {
    fn start(&self) -> usize {
        self.end - self.chunk.len()
    }
}

impl Series {
    fn of_chunks(ty: &Type, chunks: impl Iterator<Item = Piece>) -> Series {
        let mut end = 0;
        let entry = |chunk: Piece| {
            end += chunk.len();
            ChunkEntry { end, chunk }
        };
        Series { ty: ty.clone(), chunks: chunks.map(entry).collect() }
    }

    fn each_chunk(&self) -> impl Iterator<Item = &Piece> {
        self.chunks.iter().map(|entry| &entry.chunk)
    }

    /// Joins series end to end, with no copy.
    pub fn concat(ty: &Type, parts: &[Series]) -> Series {
        Series::of_chunks(ty, parts.iter().flat_map(Series::each_chunk).cloned())
    }

    /// `block` makes each block of so many rows, by its number.
    pub fn from_fn(ty: &Type, rows: usize, block: impl Fn(usize) -> Column + Sync + Send) -> Series {
        Series::concat(ty, &par_map(0..rows.div_ceil(BLOCK_ROWS), |number| block(number).into()))
    }

    /// 0, 1, 2 and so on, as row numbers.
    pub fn numbers(rows: usize) -> Series {
        Series::from_fn(&Type::Int, rows, |block| {
            Column::from_rows(Series::span(block, rows).map(|row| row as u32).collect())
        })
    }

    /// The ints that a series of row numbers holds. They are widened only as they are read.
    pub fn widened(&self) -> Series {
        Series::of_chunks(&Type::Int, self.each_chunk().map(Piece::widened))
    }

    /// Repeats a constant, which is a series of one row.
    pub fn broadcast(&self, rows: usize) -> Series {
        if self.len() == rows {
            return self.clone();
        }
        let repeated = |rows: usize| Series::from(self.slice(0..1).broadcast(rows));
        // All whole blocks share one chunk.
        let whole_blocks = rows / BLOCK_ROWS;
        let mut parts = if whole_blocks > 0 { vec![repeated(BLOCK_ROWS); whole_blocks] } else { Vec::new() };
        parts.push(repeated(rows % BLOCK_ROWS));
        Series::concat(&self.ty, &parts)
    }

    pub fn len(&self) -> usize {
        self.chunks.last().map_or(0, |entry| entry.end)
    }

    /// What it would take in memory.
    pub fn bytes(&self) -> usize {
        self.each_chunk().map(Piece::bytes).sum()
    }

    pub fn null_count(&self) -> usize {
        self.each_chunk().map(Piece::null_count).sum()
    }

    pub fn has_faults(&self) -> bool {
        self.each_chunk().any(Piece::has_faults)
    }

    /// The dictionary that all of it shares, if it is text and has one.
    pub fn dictionary(&self) -> Option<&Dictionary> {
        let first = self.chunks.first()?.chunk.shared_dictionary()?;
        let shares_it = |chunk: &Piece| chunk.shared_dictionary().is_some_and(|own| own.is(first));
        self.each_chunk().all(shares_it).then_some(first)
    }

    /// The rows of a block in a series of some length.
    pub fn span(block: usize, rows: usize) -> Range<usize> {
        block * BLOCK_ROWS..rows.min((block + 1) * BLOCK_ROWS)
    }

    pub fn block_count(&self) -> usize {
        self.len().div_ceil(BLOCK_ROWS)
    }

    pub fn block(&self, block: usize) -> Column {
        self.slice(Series::span(block, self.len()))
    }

    pub fn blocks(&self) -> impl Iterator<Item = Column> {
        (0..self.block_count()).map(|block| self.block(block))
    }

    pub fn values(&self) -> impl Iterator<Item = Value> {
        self.blocks().flat_map(|block| (0..block.len()).map(move |row| block.get(row)))
    }

    pub fn value(&self, row: usize) -> Value {
        self.slice(row..row + 1).get(0)
    }

    fn chunk_of(&self, row: usize) -> usize {
        self.chunks.partition_point(|entry| entry.end <= row)
    }

    pub fn slice(&self, rows: Range<usize>) -> Column {
        let mut pieces = Vec::new();
        for entry in &self.chunks[self.chunk_of(rows.start)..] {
            let offset = entry.start();
            let start = rows.start.max(offset);
            if start >= rows.end {
                break;
            }
            pieces.push(entry.chunk.slice(start - offset..rows.end.min(entry.end) - offset));
        }
        Column::concat(&self.ty, &pieces)
    }

    /// All of it in memory.
    pub fn load(&self) -> Column {
        self.slice(0..self.len())
    }

    /// The given rows, in that order. [`NONE`] gives null. Each chunk is read at most once.
    pub fn take(&self, rows: &[u32]) -> Column {
        let span = span_around(rows);
        let is_dense = span.len() <= 2 * rows.len();
        if is_dense || self.chunk_of(span.start) == self.chunk_of(span.end - 1) {
            return self.take_within(span, rows);
        }
        let chunk_of = |row: &u32| if *row == NONE { NONE } else { self.chunk_of(*row as usize) as u32 };
        let by_chunk = Grouped::new(&Vec::from_iter(rows.iter().map(chunk_of)), self.chunks.len());
        let mut pieces = Vec::new();
        for chunk in 0..self.chunks.len() {
            let own_rows: Vec<u32> = by_chunk.of(chunk).iter().map(|place| rows[*place as usize]).collect();
            if !own_rows.is_empty() {
                pieces.push(self.take_within(span_around(&own_rows), &own_rows).detached());
            }
        }
        Column::concat(&self.ty, &pieces).take(&by_chunk.places(rows.len()))
    }

    /// Loads a span that holds all the given rows, and takes them from it.
    fn take_within(&self, span: Range<usize>, rows: &[u32]) -> Column {
        let start = span.start as u32;
        if rows.iter().copied().eq(start..span.end as u32) {
            return self.slice(span);
        }
        let within: Vec<u32> = rows.iter().map(|row| if *row == NONE { NONE } else { row - start }).collect();
        self.slice(span).take(&within)
    }

    /// The rows of a bool series that are true.
    pub fn true_rows(&self) -> impl Iterator<Item = u32> {
        self.blocks().enumerate().flat_map(|(block, column)| {
            let first = (block * BLOCK_ROWS) as u32;
            Vec::from_iter(column.trues().set_indices_u32().map(|row| first + row))
        })
    }

    /// The rows in which a condition is true.
    pub fn filter(&self, condition: &Series) -> Series {
        let blocks = par_map(0..self.block_count(), |block| {
            let rows: Vec<u32> = condition.block(block).trues().set_indices_u32().collect();
            match rows.len() {
                0 => None,
                BLOCK_ROWS => Some(self.block(block).into()),
                _ => Some(self.block(block).take(&rows).into()),
            }
        });
        Series::concat(&self.ty, &Vec::from_iter(blocks.into_iter().flatten()))
    }
}

/// The shortest span that holds all these rows but [`NONE`].
fn span_around(rows: &[u32]) -> Range<usize> {
    let mut start = NONE;
    let mut end = 0;
    for row in rows {
        start = start.min(*row);
        // `NONE` wraps to 0.
        end = end.max(row.wrapping_add(1));
    }
    start.min(end) as usize..end as usize
}
