//! Whole columns of a stream, which may be larger than memory, and the ways to move their rows.
//!
//! A [`Series`] is a list of chunks. Each is in memory or has spilled, which no reader needs to know. All work on
//! series is done a block, a slab or a partition at a time, so there is one engine for any size of log.

mod marks;
pub mod memory_pool;
pub mod reorder;
mod route;
mod scratch;
pub mod shuffle;
mod spill;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

pub use marks::Marks;
use memory_pool::{Lease, MemoryPool};
pub use route::{MOST_PARTS, Routing, Scattered, scatter};
use spill::Spilled;

use crate::base::parallel::par_map;
use crate::value::key::Grouped;
use crate::value::{Column, Data, Dictionary, NONE, Type, Value};

pub const BLOCK_ROWS: usize = 1 << 16;

/// Cloning shares the chunks.
#[derive(Clone)]
pub struct Series {
    pub ty: Type,
    /// Each with the row after its last. None is empty.
    chunks: Arc<[(usize, Arc<Chunk>)]>,
}

struct Chunk {
    rows: usize,
    bytes: usize,
    null_count: usize,
    has_faults: bool,
    shared: Option<Dictionary>,
    place: Place,
}

enum Place {
    Memory(Column, #[expect(dead_code, reason = "it acts by being dropped")] Lease),
    Disk(Spilled),
    /// Ints that are kept as row numbers are, in half the room.
    Narrow(Arc<Chunk>),
}

impl From<Column> for Series {
    fn from(column: Column) -> Series {
        let shared = if let Data::Text(_, dictionary) = &column.data {
            Some(dictionary.clone()).filter(Dictionary::is_shared)
        } else {
            None
        };
        let column = column.detached();
        let (ty, rows, bytes, store) = (column.ty.clone(), column.len(), column.bytes(), MemoryPool::current());
        let (null_count, has_faults) = (column.null_count(), !column.faults.is_empty());
        let place = || match store.clone().lease(bytes, rows <= 1) {
            Some(lease) => Place::Memory(column, lease),
            None => Place::Disk(store.scratch.spill(&column)),
        };
        let chunk =
            (rows > 0).then(|| (rows, Arc::new(Chunk { rows, bytes, null_count, has_faults, shared, place: place() })));
        Series { ty, chunks: chunk.into_iter().collect() }
    }
}

impl Chunk {
    fn slice(&self, rows: Range<usize>) -> Column {
        match &self.place {
            Place::Memory(column, _) if rows.len() == self.rows => column.clone(),
            Place::Memory(column, _) => column.slice(rows),
            Place::Disk(spilled) => spilled.read(rows),
            Place::Narrow(chunk) => {
                let column = chunk.slice(rows);
                Column {
                    data: Data::Words(Vec::from_iter(column.numbers().iter().map(|n| i64::from(*n))).into()),
                    ..column
                }
            }
        }
    }
}

impl Series {
    /// Joins series end to end, with no copy.
    pub fn concat(ty: &Type, parts: &[Series]) -> Series {
        let mut end = 0;
        let place = |(_, chunk): &(usize, Arc<Chunk>)| {
            end += chunk.rows;
            (end, chunk.clone())
        };
        Series { ty: ty.clone(), chunks: parts.iter().flat_map(|part| &*part.chunks).map(place).collect() }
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
        let wide = |(end, chunk): &(usize, Arc<Chunk>)| {
            let place = Place::Narrow(chunk.clone());
            (*end, Arc::new(Chunk { bytes: chunk.bytes + 4 * chunk.rows, shared: None, place, ..**chunk }))
        };
        Series { ty: Type::Int, chunks: self.chunks.iter().map(wide).collect() }
    }

    /// Repeats a constant, which is a series of one row.
    pub fn broadcast(&self, rows: usize) -> Series {
        if self.len() == rows {
            return self.clone();
        }
        let repeated = |rows: usize| Series::from(self.slice(0..1).broadcast(rows));
        let mut parts = vec![repeated(if rows < BLOCK_ROWS { 0 } else { BLOCK_ROWS }); rows / BLOCK_ROWS];
        parts.push(repeated(rows % BLOCK_ROWS));
        Series::concat(&self.ty, &parts)
    }

    pub fn len(&self) -> usize {
        self.chunks.last().map_or(0, |(end, _)| *end)
    }

    /// What it would take in memory.
    pub fn bytes(&self) -> usize {
        self.chunks.iter().map(|(_, chunk)| chunk.bytes).sum()
    }

    pub fn null_count(&self) -> usize {
        self.chunks.iter().map(|(_, chunk)| chunk.null_count).sum()
    }

    pub fn has_faults(&self) -> bool {
        self.chunks.iter().any(|(_, chunk)| chunk.has_faults)
    }

    /// The dictionary that all of it shares, if it is text and has one.
    pub fn dictionary(&self) -> Option<&Dictionary> {
        let first = self.chunks.first()?.1.shared.as_ref()?;
        self.chunks.iter().all(|(_, chunk)| chunk.shared.as_ref().is_some_and(|own| own.is(first))).then_some(first)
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
        self.chunks.partition_point(|(end, _)| *end <= row)
    }

    /// Some rows, as they lie in the chunks.
    fn pieces(&self, rows: Range<usize>) -> impl Iterator<Item = Column> {
        self.chunks[self.chunk_of(rows.start)..].iter().map_while(move |(end, chunk)| {
            let start = end - chunk.rows;
            (start.max(rows.start) < rows.end)
                .then(|| chunk.slice(rows.start.max(start) - start..rows.end.min(*end) - start))
        })
    }

    pub fn slice(&self, rows: Range<usize>) -> Column {
        Column::concat(&self.ty, &self.pieces(rows).collect::<Vec<_>>())
    }

    /// All of it in memory.
    pub fn load(&self) -> Column {
        self.slice(0..self.len())
    }

    /// The given rows, in that order. [`NONE`] gives null. Each chunk is read at most once.
    pub fn take(&self, rows: &[u32]) -> Column {
        let near = |rows: &[u32]| {
            let (low, end) =
                rows.iter().fold((NONE, 0), |(low, end), row| (low.min(*row), end.max(row.wrapping_add(1))));
            low.min(end) as usize..end as usize
        };
        let from = |span: Range<usize>, rows: &[u32]| {
            let within = |row: &u32| if *row == NONE { NONE } else { row - span.start as u32 };
            match rows.iter().copied().eq(span.start as u32..span.end as u32) {
                true => self.slice(span),
                false => self.slice(span.clone()).take(&rows.iter().map(within).collect::<Vec<_>>()),
            }
        };
        let span = near(rows);
        if span.len() <= 2 * rows.len() || self.chunk_of(span.start) == self.chunk_of(span.end - 1) {
            return from(span, rows);
        }
        let chunks: Vec<u32> =
            rows.iter().map(|row| if *row == NONE { NONE } else { self.chunk_of(*row as usize) as u32 }).collect();
        let by_chunk = Grouped::new(&chunks, self.chunks.len());
        let part = |chunk: usize| {
            let rows: Vec<u32> = by_chunk.of(chunk).iter().map(|at| rows[*at as usize]).collect();
            (!rows.is_empty()).then(|| from(near(&rows), &rows).detached())
        };
        Column::concat(&self.ty, &(0..self.chunks.len()).filter_map(part).collect::<Vec<_>>())
            .take(&by_chunk.places(rows.len()))
    }

    /// The rows of a bool series that are true.
    pub fn true_rows(&self) -> impl Iterator<Item = u32> {
        let rows = |(block, column): (usize, Column)| {
            Vec::from_iter(column.trues().set_indices_u32().map(|row| (block * BLOCK_ROWS) as u32 + row))
        };
        self.blocks().enumerate().flat_map(rows)
    }

    /// The rows in which a condition is true.
    pub fn filter(&self, condition: &Series) -> Series {
        let kept = |block: usize| match Vec::from_iter(condition.block(block).trues().set_indices_u32()) {
            rows if rows.is_empty() => None,
            rows if rows.len() == BLOCK_ROWS => Some(self.block(block).into()),
            rows => Some(self.block(block).take(&rows).into()),
        };
        Series::concat(&self.ty, &Vec::from_iter(par_map(0..self.block_count(), kept).into_iter().flatten()))
    }
}
