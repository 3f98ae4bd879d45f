//! A record of every row that a source with an `id` has had, to tell which new rows meet old ones.
//!
//! The records lie in pieces, sorted by the hash of their id. A probe reads one block of each piece, which it finds by
//! the piece's *fences*. Each save adds a piece, and joins it with those before it that are not much larger. So the
//! pieces are few, and a record is rewritten only O(log n) times.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::Setback;
use super::folder::{Blob, Folder, PieceReader};
use super::table::end_to_end;
use crate::base::diagnostic::Result;
use crate::base::parallel::par_map;
use crate::series::{BLOCK_ROWS, Routing, Series, reorder};
use crate::value::key::trim_fraction;
use crate::value::{Column, Data, Type};

const WORDS: usize = 5;
const RECORD_BYTES: usize = 8 * WORDS;
const BLOCK_RECORDS: usize = 64;
/// A piece of more records is never rewritten.
const MOST_JOINED: usize = 1 << 26;

/// What tells rows apart. An id has 96 bits, so that two of a billion are equal by chance once in 10¹¹ logs.
#[derive(Clone, Copy)]
pub struct Fingerprint {
    pub id: IdHash,
    /// Of the id and the compared cells.
    pub content: i64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct IdHash {
    /// Records are sorted by this.
    high: i64,
    low: u32,
}

#[derive(Clone, Copy)]
pub struct IdRecord {
    pub row: Fingerprint,
    /// The number of the row's file.
    pub file: u32,
    pub known: i64,
    pub time: i64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct IdPiece {
    records: usize,
    /// For each block, its first id and its checksum. The blocks are before this in the piece.
    pub fences: Blob,
}

#[derive(Clone, Copy)]
struct Fence {
    first: i64,
    checksum: u64,
}

fn append_cell(column: &Column, row: usize, as_key: bool, bytes: &mut Vec<u8>) {
    bytes.push(column.is_valid(row).into());
    let mut append_text = |text: &str| {
        bytes.extend(text.len().to_le_bytes());
        bytes.extend(text.as_bytes());
    };
    match &column.data {
        _ if !column.is_valid(row) => {}
        Data::Text(codes, dictionary) if as_key => append_text(trim_fraction(dictionary.value(codes[row] as usize))),
        Data::Text(codes, dictionary) => append_text(dictionary.value(codes[row] as usize)),
        Data::Lists(_) | Data::Rows(_) => append_text(&format!("{:?}", column.get(row))),
        Data::Words(words) => bytes.extend(words[row].to_le_bytes()),
        Data::Bits(bits) => bytes.push(bits.value(row).into()),
    }
}

/// For each row of the parts of an id and the cells that are compared.
pub fn fingerprints(id: &[Column], cells: &[Column]) -> Vec<Fingerprint> {
    let mut bytes = Vec::new();
    let fingerprint = |row: usize| {
        bytes.clear();
        id.iter().for_each(|part| append_cell(part, row, true, &mut bytes));
        let hash = xxh3_128(&bytes);
        cells.iter().for_each(|column| append_cell(column, row, false, &mut bytes));
        Fingerprint { id: IdHash { high: (hash >> 64) as i64, low: hash as u32 }, content: xxh3_64(&bytes) as i64 }
    };
    (0..id.first().map_or(0, Column::len)).map(fingerprint).collect()
}

impl IdRecord {
    pub const TYPES: [Type; WORDS] = [const { Type::Int }; WORDS];

    fn to_words(self) -> [i64; WORDS] {
        let Fingerprint { id, content } = self.row;
        [id.high, i64::from(id.low) << 32 | i64::from(self.file), content, self.known, self.time]
    }

    fn from_words([high, halves, content, known, time]: [i64; WORDS]) -> IdRecord {
        let id = IdHash { high, low: (halves >> 32) as u32 };
        IdRecord { row: Fingerprint { id, content }, file: halves as u32, known, time }
    }

    /// Some of the records that [`IdRecord::columns`] made columns of.
    pub fn in_block(columns: &[Series], block: usize) -> Vec<IdRecord> {
        let words = Vec::from_iter(columns.iter().map(|series| series.block(block)));
        (0..words[0].len())
            .map(|row| IdRecord::from_words(std::array::from_fn(|word| words[word].words()[row])))
            .collect()
    }

    /// A column for each of a record's words.
    pub fn columns(records: &[IdRecord]) -> Vec<Series> {
        let column = |word: usize| records.iter().map(|record| record.to_words()[word]).collect();
        (0..WORDS).map(|word| Column::from_words(Type::Int, column(word), None).into()).collect()
    }
}

fn words_in(bytes: &[u8]) -> impl Iterator<Item = i64> {
    bytes.as_chunks().0.iter().map(|word| i64::from_le_bytes(*word))
}

struct OpenPiece {
    reader: PieceReader,
    piece: IdPiece,
    fences: Vec<Fence>,
}

impl OpenPiece {
    fn new(folder: &Folder, piece: &IdPiece) -> Result<OpenPiece, Setback> {
        let mut reader = folder.open_piece(piece.fences.piece)?;
        let words = Vec::from_iter(words_in(&reader.read(&piece.fences)?));
        let fence = |[first, checksum]: &[i64; 2]| Fence { first: *first, checksum: *checksum as u64 };
        Ok(OpenPiece { reader, piece: piece.clone(), fences: words.as_chunks().0.iter().map(fence).collect() })
    }

    fn read_blocks(&mut self, blocks: Range<usize>, mut each: impl FnMut(IdRecord)) -> Result<(), Setback> {
        for block in blocks {
            let first = block * BLOCK_RECORDS;
            let blob = Blob {
                offset: (first * RECORD_BYTES) as u64,
                bytes: (BLOCK_RECORDS.min(self.piece.records - first) * RECORD_BYTES) as u64,
                checksum: self.fences[block].checksum,
                ..self.piece.fences
            };
            for record in self.reader.read(&blob)?.as_chunks::<RECORD_BYTES>().0 {
                let words = record.as_chunks::<8>().0;
                each(IdRecord::from_words(std::array::from_fn(|word| i64::from_le_bytes(words[word]))));
            }
        }
        Ok(())
    }

    fn load(mut self) -> Result<Vec<Series>, Setback> {
        let mut parts = Vec::new();
        for start in (0..self.fences.len()).step_by(BLOCK_ROWS / BLOCK_RECORDS) {
            let mut records = Vec::new();
            let end = self.fences.len().min(start + BLOCK_ROWS / BLOCK_RECORDS);
            self.read_blocks(start..end, |record| records.push(record))?;
            parts.push(IdRecord::columns(&records));
        }
        Ok(Routing::default().gather_all(&IdRecord::TYPES, parts))
    }
}

/// A source's pieces. They stay readable after a later save has removed them.
pub struct SavedIds(Vec<OpenPiece>);

impl SavedIds {
    pub fn open(folder: &Folder, pieces: &[IdPiece]) -> Result<SavedIds, Setback> {
        pieces.iter().map(|piece| OpenPiece::new(folder, piece)).collect::<Result<_, _>>().map(SavedIds)
    }

    pub fn find(&mut self, id: IdHash) -> Result<Vec<IdRecord>, Setback> {
        let mut found = Vec::new();
        for piece in &mut self.0 {
            let start = piece.fences.partition_point(|fence| fence.first < id.high);
            let end = start + piece.fences[start..].iter().take_while(|fence| fence.first == id.high).count();
            piece.read_blocks(start.saturating_sub(1)..end, |record| {
                if record.row.id == id {
                    found.push(record);
                }
            })?;
        }
        Ok(found)
    }
}

/// The pieces with some more records, which come as [`IdRecord::columns`] gives them.
pub fn with_records(folder: &Folder, pieces: &[IdPiece], mut records: Vec<Series>) -> Result<Vec<IdPiece>, Setback> {
    let mut pieces = pieces.to_vec();
    if records[0].len() == 0 {
        return Ok(pieces);
    }
    while let Some(last) = pieces.pop_if(|last| last.records <= MOST_JOINED.min(4 * records[0].len())) {
        records = end_to_end(&OpenPiece::new(folder, &last)?.load()?, &records);
    }
    pieces.push(write(folder, &reorder::sort(records, 1))?);
    Ok(pieces)
}

fn write(folder: &Folder, sorted: &[Series]) -> Result<IdPiece> {
    let mut writer = folder.new_piece()?;
    let mut fences = Vec::new();
    let encode = |block: usize| {
        let columns = Vec::from_iter(sorted.iter().map(|series| series.block(block)));
        let words = Vec::from_iter(columns.iter().map(Column::words));
        let mut bytes = Vec::with_capacity(words[0].len() * RECORD_BYTES);
        for row in 0..words[0].len() {
            words.iter().for_each(|column| bytes.extend(column[row].to_le_bytes()));
        }
        bytes
    };
    for blocks in Vec::from_iter(0..sorted[0].block_count()).chunks(rayon::current_num_threads()) {
        for bytes in par_map(blocks, |block| encode(*block)) {
            for block in bytes.chunks(BLOCK_RECORDS * RECORD_BYTES) {
                fences.extend_from_slice(&block[..8]);
                fences.extend(xxh3_64(block).to_le_bytes());
            }
            writer.append(&bytes)?;
        }
    }
    Ok(IdPiece { records: sorted[0].len(), fences: writer.append(&fences)? })
}
