//! Takes a series' rows by their numbers, and loads little more than it takes.

use std::ops::Range;

use arrow_buffer::NullBuffer;

use super::Series;
use super::chunk::Piece;
use super::flat::{Flat, numbers_data};
use super::memory_pool::MemoryPool;
use crate::base::vectors::prefetch;
use crate::value::bits::pack_bits;
use crate::value::key::Grouped;
use crate::value::{Column, Data, NONE, cut_by_bytes};

/// To read one row by itself costs about as much as to read so many bytes more.
const SEEK_BYTES: usize = 8 << 10;

impl Series {
    /// The given rows, in that order. [`NONE`] gives null. Each chunk is read at most once.
    pub fn take(&self, rows: &[u32]) -> Column {
        let span = span_around(rows);
        let is_dense = span.len() <= 2 * rows.len();
        if is_dense && self.plain_bytes(span.clone()) <= 4 * MemoryPool::current().run_bytes() {
            return self.take_within(span, rows);
        }
        if let Some(flat) = self.flat_in_memory() {
            return self.take_in_place(flat, rows);
        }
        let chunk_of = |row: &u32| if *row == NONE { NONE } else { self.chunk_of(*row as usize) as u32 };
        let by_chunk = Grouped::new(&Vec::from_iter(rows.iter().map(chunk_of)), self.chunks.len());
        let mut pieces = Vec::new();
        for chunk in (0..self.chunks.len()).filter(|chunk| !by_chunk.of(*chunk).is_empty()) {
            let own_rows: Vec<u32> = by_chunk.of(chunk).iter().map(|place| rows[*place as usize]).collect();
            let span = span_around(&own_rows);
            if self.plain_bytes(span.clone()) > SEEK_BYTES * own_rows.len() {
                pieces.extend(own_rows.iter().map(|row| self.slice(*row as usize..*row as usize + 1)));
            } else {
                pieces.push(self.take_within(span, &own_rows).detached());
            }
        }
        Column::concat(&self.ty, &pieces).take(&by_chunk.places(rows.len()))
    }

    /// The same as a series, which is taken a run at a time.
    pub fn take_in_runs(&self, rows: &[u32]) -> Series {
        if self.is_narrow() {
            return self.take(rows).into();
        }
        let mut ends = vec![0];
        for row in rows {
            let bytes = if *row == NONE { 0 } else { self.plain_bytes(*row as usize..*row as usize + 1) };
            ends.push(ends[ends.len() - 1] + bytes);
        }
        let most_bytes = MemoryPool::current().run_bytes();
        let runs = cut_by_bytes(0..rows.len(), most_bytes, &|run| ends[run.end] - ends[run.start]);
        Series::concat(&self.ty, &Vec::from_iter(runs.into_iter().map(|run| self.take(&rows[run]).into())))
    }

    /// Its buffer, if any row's word or code can be read where it lies.
    pub(super) fn flat_in_memory(&self) -> Option<Flat<'_>> {
        self.each_chunk().all(Piece::is_in_memory).then_some(())?;
        Flat::of(self).filter(|flat| !matches!(flat, Flat::Bits))
    }

    fn take_in_place(&self, flat: Flat<'_>, rows: &[u32]) -> Column {
        let chunks = Vec::from_iter(self.each_chunk().map(|piece| piece.slice(0..piece.len())));
        let starts = Vec::from_iter(self.chunks.iter().map(|entry| entry.start() as u32));
        // `NONE` lies past the end of the last chunk.
        let place_of = |row: &u32| {
            let chunk = starts.partition_point(|start| start <= row) - 1;
            Place { chunk: chunk as u32, row: row - starts[chunk] }
        };
        let places = Vec::from_iter(rows.iter().map(place_of));
        let data = match flat {
            Flat::Words => {
                Data::Words(take_items(&Vec::from_iter(chunks.iter().map(Column::words)), &places, 0).into())
            }
            Flat::Numbers(dictionary) => {
                let numbers = Vec::from_iter(chunks.iter().map(Column::numbers));
                numbers_data(take_items(&numbers, &places, flat.blank_number()), dictionary)
            }
            Flat::Bits => unreachable!("a bit is not read where it lies"),
        };
        let is_valid =
            |(place, row): (&Place, &u32)| *row != NONE && chunks[place.chunk as usize].is_valid(place.row as usize);
        let has_nulls = rows.contains(&NONE) || chunks.iter().any(|chunk| chunk.nulls.is_some());
        let nulls = has_nulls.then(|| NullBuffer::new(pack_bits(places.iter().zip(rows).map(is_valid).collect())));
        Column::new(self.ty.clone(), data, nulls)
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
}

/// Where a row lies.
struct Place {
    chunk: u32,
    row: u32,
}

/// A place past its chunk's end gives `blank`.
fn take_items<T: Copy>(chunks: &[&[T]], places: &[Place], blank: T) -> Vec<T> {
    const AHEAD: usize = 32;
    let item = |(number, place): (usize, &Place)| {
        if let Some(later) = places.get(number + AHEAD) {
            prefetch(chunks[later.chunk as usize], later.row as usize);
        }
        chunks[place.chunk as usize].get(place.row as usize).copied().unwrap_or(blank)
    };
    places.iter().enumerate().map(item).collect()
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
