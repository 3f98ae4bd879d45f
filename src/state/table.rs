//! Columns in the order of a time, which is the first of them. A run reads and rewrites only the pieces near their end.

use std::ops::Range;

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::ArrowError;
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::Setback;
use super::folder::{Blob, Folder};
use crate::base::diagnostic::{Doing, Result};
use crate::base::parallel::par_map;
use crate::matrix::exact;
use crate::series::memory_pool::MemoryPool;
use crate::series::{BLOCK_ROWS, Routing, Series, runs_of};
use crate::value::{Column, Type};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Table {
    pieces: Vec<Piece>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Piece {
    rows: usize,
    first_time: i64,
    last_time: i64,
    /// Each is an Arrow stream. Equal columns share one.
    columns: Vec<Blob>,
}

/// A column to load.
#[derive(Clone)]
pub struct Pick {
    pub place: usize,
    pub ty: Type,
}

impl Pick {
    pub fn all(types: impl IntoIterator<Item = Type>) -> Vec<Pick> {
        types.into_iter().enumerate().map(|(place, ty)| Pick { place, ty }).collect()
    }
}

fn encode(column: Column) -> Result<Vec<u8>, ArrowError> {
    let batch = RecordBatch::try_from_iter([("", exact::to_coded_array(column))])?;
    let mut writer = StreamWriter::try_new(Vec::new(), &batch.schema())?;
    writer.write(&batch)?;
    writer.into_inner()
}

fn decode(bytes: &[u8], ty: &Type) -> Result<Column, ArrowError> {
    let batch = StreamReader::try_new(bytes, None)?.next().ok_or_else(|| ArrowError::IpcError("no rows".into()))??;
    exact::from_array(ty, batch.column(0))
}

impl Piece {
    fn write(folder: &Folder, columns: &[Series], rows: Range<usize>) -> Result<Piece> {
        let mut writer = folder.new_piece()?;
        let mut written: HashMap<u128, Blob> = HashMap::new();
        let mut blobs = Vec::with_capacity(columns.len());
        for series in columns {
            let bytes = encode(series.slice(rows.clone())).doing(|| "encode the state".into())?;
            let content = xxh3_128(&bytes);
            if !written.contains_key(&content) {
                written.insert(content, writer.append(&bytes)?);
            }
            blobs.push(written[&content]);
        }
        let time_at = |row: usize| columns[0].slice(row..row + 1).words()[0];
        Ok(Piece {
            rows: rows.len(),
            first_time: time_at(rows.start),
            last_time: time_at(rows.end - 1),
            columns: blobs,
        })
    }

    fn load(&self, folder: &Folder, picks: &[Pick], times: &Range<i64>) -> Result<Vec<Series>, Setback> {
        let mut reader = folder.open_piece(self.columns[0].piece)?;
        let mut column = |place: usize, ty: &Type| {
            decode(&reader.read(&self.columns[place])?, ty).map_err(|error| reader.damaged(error))
        };
        let mut rows = 0..self.rows;
        if !times.contains(&self.first_time) || !times.contains(&self.last_time) {
            let own = column(0, &Type::Time)?;
            let before = |edge: i64| own.words().partition_point(|time| *time < edge);
            rows = before(times.start)..before(times.end).max(before(times.start));
        }
        let mut loaded: Vec<Series> = Vec::with_capacity(picks.len());
        let mut first_with: HashMap<(u64, &Type), usize> = HashMap::new();
        for pick in picks {
            let first = *first_with.entry((self.columns[pick.place].offset, &pick.ty)).or_insert(loaded.len());
            loaded.push(match loaded.get(first) {
                Some(same) => same.clone(),
                None => column(pick.place, &pick.ty)?.slice(rows.clone()).into(),
            });
        }
        Ok(loaded)
    }
}

impl Table {
    pub fn rows(&self) -> usize {
        self.pieces.iter().map(|piece| piece.rows).sum()
    }

    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        self.pieces.iter().map(|piece| &piece.columns[0])
    }

    /// Some columns of the rows whose times are in a range.
    pub fn load(&self, folder: &Folder, picks: &[Pick], times: Range<i64>) -> Result<Vec<Series>, Setback> {
        let pieces = self.pieces.iter().filter(|piece| piece.last_time >= times.start && piece.first_time < times.end);
        let loaded =
            par_map(pieces, |piece| piece.load(folder, picks, &times)).into_iter().collect::<Result<_, _>>()?;
        Ok(Routing::default().gather_all(&Vec::from_iter(picks.iter().map(|pick| pick.ty.clone())), loaded))
    }

    /// The rows before a time, and then `columns`. A small last piece is joined with them.
    pub fn replaced_from(&self, folder: &Folder, time: i64, columns: &[Series]) -> Result<Table, Setback> {
        let pool = MemoryPool::current();
        let piece_rows = pool.sized(BLOCK_ROWS);
        let mut kept = self.pieces.partition_point(|piece| piece.last_time < time);
        if self.pieces[..kept].last().is_some_and(|last| last.rows < piece_rows / 8) {
            kept -= 1;
        }
        let picks = Pick::all(columns.iter().map(|series| series.ty.clone()));
        let rest = Table { pieces: self.pieces[kept..].into() }.load(folder, &picks, i64::MIN..time)?;
        let columns = end_to_end(&rest, columns);
        let runs = runs_of(&Vec::from_iter(&columns), 0..columns[0].len(), piece_rows, pool.work() / 4);
        let mut pieces = self.pieces[..kept].to_vec();
        for piece in par_map(runs, |rows| Piece::write(folder, &columns, rows)) {
            pieces.push(piece?);
        }
        Ok(Table { pieces })
    }

    /// Drops the pieces that lie wholly before a time, and gives the count of their rows.
    pub fn drop_pieces_before(&mut self, time: i64) -> usize {
        let count = self.pieces.partition_point(|piece| piece.last_time < time);
        self.pieces.drain(..count).map(|piece| piece.rows).sum()
    }
}

/// The rows of some columns, and then those of others like them.
pub fn end_to_end(earlier: &[Series], later: &[Series]) -> Vec<Series> {
    earlier
        .iter()
        .zip(later)
        .map(|(earlier, later)| Series::concat(&later.ty, &[earlier.clone(), later.clone()]))
        .collect()
}

pub fn filtered(columns: &[Series], condition: &Series) -> Vec<Series> {
    columns.iter().map(|series| series.filter(condition)).collect()
}
