//! The columns that a series is made of. Each is in memory, has spilled or is computed as it is read, and several
//! series can each have a piece.

use std::ops::{Range, RangeInclusive};
use std::sync::{Arc, OnceLock};

use super::memory_pool::{Lease, MemoryPool};
use super::spill::Spilled;
use crate::base::vectors;
use crate::value::{Column, Data, Dictionary, SharedText};

/// What a chunk and its buffers take beside their values.
const OVERHEAD_BYTES: usize = size_of::<Chunk>() + 192;

/// Gives any rows of a series, with no faults, and always of one width.
pub type Compute = Arc<dyn Fn(Range<usize>) -> Column + Send + Sync>;

/// Some rows of a chunk.
#[derive(Clone)]
pub struct Piece {
    chunk: Arc<Chunk>,
    first: u32,
    rows: u32,
}

struct Chunk {
    rows: usize,
    /// As [`Column::plain_bytes`].
    bytes: usize,
    /// A deferred chunk has it once it has been read.
    null_count: OnceLock<usize>,
    /// As [`Piece::range_if_ascending`], once that has been asked of all of it.
    ascending: OnceLock<Option<RangeInclusive<i64>>>,
    has_faults: bool,
    shared_text: Option<SharedText>,
    data: ChunkData,
}

enum ChunkData {
    Memory(Column, #[expect(dead_code, reason = "it acts by being dropped")] Lease),
    Disk(Spilled),
    /// Ints that are kept as row numbers are, in half the room.
    Narrow(Arc<Chunk>),
    Deferred {
        compute: Compute,
        first_row: usize,
    },
}

impl Piece {
    /// This is the one place at which data spills.
    pub fn new(column: Column) -> Piece {
        Piece::whole(Chunk::new(column))
    }

    fn whole(chunk: Chunk) -> Piece {
        Piece { first: 0, rows: chunk.rows as u32, chunk: chunk.into() }
    }

    /// `sample` is any one row.
    pub fn deferred(compute: Compute, rows: Range<usize>, sample: &Column) -> Piece {
        Piece::whole(Chunk {
            rows: rows.len(),
            bytes: rows.len() * sample.plain_bytes(),
            null_count: OnceLock::new(),
            ascending: OnceLock::new(),
            has_faults: false,
            shared_text: sample.shared_text().map(|text| SharedText { codes: rows.len(), ..text }),
            data: ChunkData::Deferred { compute, first_row: rows.start },
        })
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
        let chunk = Chunk {
            bytes: narrow.bytes + 4 * narrow.rows,
            null_count: narrow.null_count.clone(),
            ascending: OnceLock::new(),
            shared_text: None,
            data: ChunkData::Narrow(narrow.clone()),
            ..**narrow
        };
        Piece { chunk: chunk.into(), ..*self }
    }

    /// Its share of the chunk's, where a shared dictionary's strings stay codes.
    pub fn bytes(&self) -> usize {
        self.chunk.bytes * self.len() / self.chunk.rows.max(1)
    }

    /// About what so many of its rows take with all their strings written out.
    pub fn plain_bytes(&self, rows: usize) -> usize {
        let strings = self.chunk.shared_text.as_ref().map_or(0, SharedText::most_bytes);
        ((self.chunk.bytes + strings) * rows).div_ceil(self.chunk.rows.max(1))
    }

    pub fn null_count(&self) -> usize {
        let of_chunk = self.chunk.null_count.get().filter(|count| self.len() == self.chunk.rows || **count == 0);
        of_chunk.copied().unwrap_or_else(|| self.slice(0..self.len()).null_count())
    }

    pub fn may_have_nulls(&self) -> bool {
        self.chunk.null_count.get() != Some(&0)
    }

    /// Its first word and its last, if it has no null and never goes down.
    pub fn range_if_ascending(&self) -> Option<RangeInclusive<i64>> {
        let find = || {
            let column = self.slice(0..self.len());
            let words = column.words();
            (column.nulls.is_none() && vectors::ascends(words)).then(|| words[0]..=words[words.len() - 1])
        };
        if self.len() == self.chunk.rows { self.chunk.ascending.get_or_init(find).clone() } else { find() }
    }

    /// Whether a slice of it costs no copy.
    pub fn is_in_memory(&self) -> bool {
        matches!(self.chunk.data, ChunkData::Memory(..))
    }

    pub fn has_faults(&self) -> bool {
        self.chunk.has_faults
    }

    /// Of its strings, or of its lists' items.
    pub fn shared_dictionary(&self) -> Option<&Dictionary> {
        self.chunk.shared_text.as_ref().map(|text| &text.dictionary)
    }
}

impl Chunk {
    fn new(column: Column) -> Chunk {
        let column = column.detached();
        let rows = column.len();
        let bytes = column.plain_bytes();
        let null_count = column.null_count().into();
        let has_faults = !column.faults.is_empty();
        let shared_text = column.shared_text();
        let pool = MemoryPool::current();
        let is_tiny = rows <= 1 && bytes <= OVERHEAD_BYTES;
        let data = match pool.clone().lease(OVERHEAD_BYTES + column.held_bytes(), is_tiny) {
            Some(lease) => ChunkData::Memory(column, lease),
            None => ChunkData::Disk(Spilled::write(&pool.scratch, &column)),
        };
        Chunk { rows, bytes, null_count, ascending: OnceLock::new(), has_faults, shared_text, data }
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
            ChunkData::Deferred { compute, first_row } => {
                let column = compute(first_row + rows.start..first_row + rows.end);
                assert!(column.faults.is_empty(), "a column that can fail is deferred");
                if rows.len() == self.rows {
                    self.null_count.get_or_init(|| column.null_count());
                }
                column
            }
        }
    }
}
