//! Whole columns of a stream, which may be larger than memory, and the ways to move their rows.
//!
//! A [`Series`] is a list of chunks. Each is in memory or has spilled, which no reader needs to know. All work on
//! series is done a block, a slab or a partition at a time, so there is one engine for any size of log. Where rows can
//! be wide, as strings and lists can, it goes by *runs*, which are cut by their bytes.

mod chunk;
mod flat;
mod gather;
mod marks;
pub mod memory_pool;
pub mod reorder;
mod runs;
mod scatter;
mod scratch;
pub mod shuffle;
mod spill;
mod spilled_bytes;
mod take;
#[cfg(test)]
mod tests;

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use chunk::{Compute, Piece};
pub use gather::Routing;
pub use marks::Marks;
use memory_pool::MemoryPool;
pub use runs::runs_of;
pub use scatter::{Assign, MOST_PARTS, Partitioner, Scattered, scatter, scatter_with_routing};
pub use spilled_bytes::{BytesWriter, SpilledBytes};

use crate::base::parallel::par_map;
use crate::base::vectors;
use crate::value::{Column, Dictionary, Type, Value, cut_by_bytes};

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
        let most_bytes = MemoryPool::current().run_bytes();
        let runs = cut_by_bytes(0..column.len(), most_bytes, &|rows| column.slice(rows).plain_bytes());
        let chunks = runs.into_iter().filter(|rows| !rows.is_empty()).map(|rows| Piece::new(column.slice(rows)));
        Series::of_chunks(&column.ty, chunks)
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

    /// A series that takes no room, since it is computed each time that it is read.
    pub fn deferred(ty: &Type, rows: usize, compute: Compute) -> Series {
        let sample = compute(0..rows.min(1));
        let chunk = |block: usize| Piece::deferred(compute.clone(), Series::span(block, rows), &sample);
        Series::of_chunks(ty, (0..rows.div_ceil(BLOCK_ROWS)).map(chunk))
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
        // All whole runs share one chunk.
        let step = (MemoryPool::current().run_bytes() / self.plain_bytes(0..1).max(1)).clamp(1, BLOCK_ROWS);
        let mut parts = if rows >= step { vec![repeated(step); rows / step] } else { Vec::new() };
        parts.push(repeated(rows % step));
        Series::concat(&self.ty, &parts)
    }

    pub fn len(&self) -> usize {
        self.chunks.last().map_or(0, |entry| entry.end)
    }

    /// What it would take in memory.
    pub fn bytes(&self) -> usize {
        match self.dictionary() {
            Some(_) => self.each_chunk().map(Piece::bytes).sum(),
            None => self.plain_bytes(0..self.len()),
        }
    }

    /// Whether every row takes a word at most.
    pub fn is_narrow(&self) -> bool {
        !matches!(self.ty, Type::Text | Type::List(_)) || self.dictionary().is_some()
    }

    pub fn null_count(&self) -> usize {
        self.each_chunk().map(Piece::null_count).sum()
    }

    pub fn has_faults(&self) -> bool {
        self.each_chunk().any(Piece::has_faults)
    }

    /// The dictionary that all of it shares, if it is text and has one.
    pub fn dictionary(&self) -> Option<&Dictionary> {
        let first = self.chunks.first().filter(|_| self.ty == Type::Text)?.chunk.shared_dictionary()?;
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
        let runs = self.runs().into_iter().map(|rows| self.slice(rows));
        runs.flat_map(|run| (0..run.len()).map(move |row| run.get(row)))
    }

    pub fn value(&self, row: usize) -> Value {
        self.slice(row..row + 1).get(0)
    }

    fn chunk_of(&self, row: usize) -> usize {
        self.chunks.partition_point(|entry| entry.end <= row)
    }

    /// The pieces that hold some rows, each with the places of those in it.
    fn pieces_of(&self, rows: Range<usize>) -> impl Iterator<Item = (&Piece, Range<usize>)> {
        self.chunks[self.chunk_of(rows.start)..].iter().map_while(move |entry| {
            let offset = entry.start();
            let start = rows.start.max(offset);
            (start < rows.end).then(|| (&entry.chunk, start - offset..rows.end.min(entry.end) - offset))
        })
    }

    pub fn slice(&self, rows: Range<usize>) -> Column {
        Column::concat(&self.ty, &Vec::from_iter(self.pieces_of(rows).map(|(piece, rows)| piece.slice(rows))))
    }

    /// Some rows as a series, with no copy unless there are faults.
    pub fn part(&self, rows: Range<usize>) -> Series {
        let part = |(piece, rows): (&Piece, Range<usize>)| {
            if piece.has_faults() { Piece::new(piece.slice(rows)) } else { piece.part(rows) }
        };
        Series::of_chunks(&self.ty, self.pieces_of(rows).map(part))
    }

    /// All of it in memory.
    pub fn load(&self) -> Column {
        self.slice(0..self.len())
    }

    /// Which of some rows are not null.
    pub fn valid(&self, rows: Range<usize>) -> BooleanBuffer {
        let mut valid = BooleanBufferBuilder::new(rows.len());
        for (piece, rows) in self.pieces_of(rows) {
            match piece.may_have_nulls() {
                true => valid.append_buffer(&piece.slice(rows).valid()),
                false => valid.append_n(rows.len(), true),
            }
        }
        valid.finish()
    }

    /// Whether a series of words has no null, and never goes down.
    pub fn ascends(&self) -> bool {
        let ranges: Option<Vec<_>> = par_map(self.each_chunk(), Piece::range_if_ascending).into_iter().collect();
        ranges.is_some_and(|ranges| ranges.is_sorted_by(|earlier, later| earlier.end() <= later.start()))
    }

    /// For words that ascend: how many are before some point.
    pub fn partition_point(&self, is_before: impl Fn(i64) -> bool) -> usize {
        let mut rows = 0..self.len();
        while !rows.is_empty() {
            let middle = rows.start.midpoint(rows.end);
            rows = if self.value(middle).word().is_some_and(&is_before) {
                middle + 1..rows.end
            } else {
                rows.start..middle
            };
        }
        rows.start
    }

    /// For a series of words with no null: what a function gives for each.
    pub fn map_words(&self, ty: &Type, map: impl Fn(i64) -> i64 + Sync + Send) -> Series {
        Series::from_fn(ty, self.len(), |block| {
            Column::from_words(ty.clone(), self.block(block).words().iter().map(|word| map(*word)).collect(), None)
        })
    }

    /// For such a series, whether each word passes a test.
    pub fn test_words(&self, test: impl Fn(i64) -> bool + Sync + Send) -> Series {
        self.map_words(&Type::Bool, |word| test(word).into())
    }

    /// The least and the greatest of its words, unless it is empty.
    pub fn word_range(&self) -> Option<RangeInclusive<i64>> {
        let by_block = par_map(0..self.block_count(), |block| vectors::bounds(self.block(block).words()));
        by_block.into_iter().flatten().reduce(vectors::union)
    }

    /// For a bool series, whether each row is not true.
    pub fn negated(&self) -> Series {
        Series::from_fn(&Type::Bool, self.len(), |block| Column::from_bits(!&self.block(block).trues()))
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
        let parts = par_map(self.runs(), |rows| {
            let kept = condition.slice(rows.clone()).trues();
            match kept.count_set_bits() {
                0 => None,
                count if count == rows.len() => Some(self.part(rows)),
                _ => Some(self.slice(rows).take(&Vec::from_iter(kept.set_indices_u32())).into()),
            }
        });
        Series::concat(&self.ty, &Vec::from_iter(parts.into_iter().flatten()))
    }
}
