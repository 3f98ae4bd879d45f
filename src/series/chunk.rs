//! The columns that a series is made of. Each is in memory or has spilled, and several series can each have a piece.

use std::ops::Range;
use std::sync::Arc;

use super::memory_pool::{Lease, MemoryPool};
use super::spill::Spilled;
use crate::value::{Column, Data, Dictionary};

/// Some rows of a chunk.
#[derive(Clone)]
pub struct Piece {
    chunk: Arc<Chunk>,
    first: u32,
    rows: u32,
}

struct Chunk {
    rows: usize,
    bytes: usize,
    null_count: usize,
    has_faults: bool,
    shared_dictionary: Option<Dictionary>,
    data: ChunkData,
}

enum ChunkData {
    Memory(Column, #[expect(dead_code, reason = "it acts by being dropped")] Lease),
    Disk(Spilled),
    /// Ints that are kept as row numbers are, in half the room.
    Narrow(Arc<Chunk>),
}

impl Piece {
    /// This is the one place at which data spills.
    pub fn new(column: Column) -> Piece {
        Piece { first: 0, rows: column.len() as u32, chunk: Chunk::new(column).into() }
    }

    pub fn len(&self) -> usize {
        self.rows as usize
    }

    /// It keeps the whole chunk alive, so that must have no faults outside these rows.
    pub fn part(&self, rows: Range<usize>) -> Piece {
        Piece { chunk: self.chunk.clone(), first: self.first + rows.start as u32, rows: rows.len() as u32 }
    }

    pub fn slice(&self, rows: Range<usize>) -> Column {
        self.chunk.slice(self.first as usize + rows.start..self.first as usize + rows.end)
    }

    /// For row numbers: the same as ints, which are widened only as they are read.
    pub fn widened(&self) -> Piece {
        let narrow = &self.chunk;
        let data = ChunkData::Narrow(narrow.clone());
        let chunk = Chunk { bytes: narrow.bytes + 4 * narrow.rows, shared_dictionary: None, data, ..**narrow };
        Piece { chunk: chunk.into(), ..*self }
    }

    pub fn bytes(&self) -> usize {
        self.chunk.bytes * self.len() / self.chunk.rows.max(1)
    }

    pub fn null_count(&self) -> usize {
        let is_as_chunk = self.len() == self.chunk.rows || self.chunk.null_count == 0;
        if is_as_chunk { self.chunk.null_count } else { self.slice(0..self.len()).null_count() }
    }

    pub fn has_faults(&self) -> bool {
        self.chunk.has_faults
    }

    pub fn shared_dictionary(&self) -> Option<&Dictionary> {
        self.chunk.shared_dictionary.as_ref()
    }
}

impl Chunk {
    fn new(column: Column) -> Chunk {
        let shared_dictionary = match &column.data {
            Data::Text(_, dictionary) if dictionary.is_shared() => Some(dictionary.clone()),
            _ => None,
        };
        let column = column.detached();
        let rows = column.len();
        let bytes = column.bytes();
        let null_count = column.null_count();
        let has_faults = !column.faults.is_empty();
        let pool = MemoryPool::current();
        let is_constant = rows <= 1;
        let data = match pool.clone().lease(bytes, is_constant) {
            Some(lease) => ChunkData::Memory(column, lease),
            None => ChunkData::Disk(Spilled::write(&pool.scratch, &column)),
        };
        Chunk { rows, bytes, null_count, has_faults, shared_dictionary, data }
    }

    fn slice(&self, rows: Range<usize>) -> Column {
        match &self.data {
            ChunkData::Memory(column, _) if rows.len() == self.rows => column.clone(),
            ChunkData::Memory(column, _) => column.slice(rows),
            ChunkData::Disk(spilled) => spilled.read(rows),
            ChunkData::Narrow(chunk) => {
                let column = chunk.slice(rows);
                let words: Vec<i64> = column.numbers().iter().map(|number| i64::from(*number)).collect();
                Column { data: Data::Words(words.into()), ..column }
            }
        }
    }
}
