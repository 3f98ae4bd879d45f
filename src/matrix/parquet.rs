//! The matrix as Parquet. Each column of each row group is loaded, hashed and encoded by one thread, while the ones
//! before it are written.

use std::io::{self, BufWriter, Write};
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use arrow_schema::Schema;
use bytes::Bytes;
use hashbrown::HashSet;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowWriterOptions, compute_leaves};
use parquet::basic::Compression;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnDescPtr;

use super::hash::BLOCK_ROWS;
use super::pages::PageRows;
use super::{Hashing, arrow, metadata, pages};
use crate::base::parallel::par_stream;
use crate::base::progress::Meter;
use crate::series::Series;
use crate::series::memory_pool::MemoryPool;
use crate::value::Column;

/// A row group holds about this many cells, within the bounds below, so that a wide matrix needs no more memory.
const GROUP_CELLS: usize = 1 << 24;
const GROUP_ROWS: RangeInclusive<usize> = 1 << 12..=1 << 20;

const PAGE_ROWS: usize = 1 << 15;

/// One column of one row group.
struct ChunkTask {
    column: usize,
    rows: Range<usize>,
}

enum Chunk {
    Ours(Bytes, ColumnCloseResult),
    Library(ArrowColumnChunk),
}

/// A dictionary costs a hash lookup for each cell, which pays only where values repeat.
fn repeats_often(pages: &[Column]) -> bool {
    const SAMPLES_A_PAGE: usize = 256;
    let sample = pages
        .iter()
        .flat_map(|page| (0..page.len()).step_by(page.len().div_ceil(SAMPLES_A_PAGE)).map(|row| page.get(row)));
    let sample = Vec::from_iter(sample.filter(|value| !value.is_null()).take(8 * SAMPLES_A_PAGE));
    4 * sample.iter().collect::<HashSet<_>>().len() <= sample.len()
}

fn options(has_dictionaries: bool) -> ArrowWriterOptions {
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_write_batch_size(1 << 10)
        .set_data_page_row_count_limit(PAGE_ROWS)
        .set_dictionary_enabled(has_dictionaries);
    ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true)
}

struct Encoder<'a> {
    hashing: &'a Hashing<'a>,
    schema: Arc<Schema>,
    descriptions: Vec<ColumnDescPtr>,
}

impl Encoder<'_> {
    fn encode(&self, task: &ChunkTask) -> Result<Chunk> {
        let pages = self.load_pages(&self.hashing.matrix.columns[task.column], task);
        if let Some((bytes, closed)) = pages::encode(&pages, self.descriptions[task.column].clone())? {
            return Ok(Chunk::Ours(bytes, closed));
        }
        let pages = Vec::from_iter(pages.into_iter().map(|page| page.cells));
        // The library makes writers only for all columns of a file, so it is given a file of this one.
        let alone = Arc::new(self.schema.project(&[task.column])?);
        let file = ArrowWriter::try_new_with_options(io::sink(), alone, options(repeats_often(&pages)))?;
        let (_, factory) = file.into_serialized_writer()?;
        let mut writer = factory.create_column_writers(0)?.remove(0);
        for page in pages {
            for leaf in compute_leaves(self.schema.field(task.column), &arrow::array(&page))? {
                writer.write(&leaf)?;
            }
        }
        writer.close().map(Chunk::Library)
    }

    /// Each block is hashed while it is in the cache.
    fn load_pages(&self, series: &Series, ChunkTask { column, rows }: &ChunkTask) -> Vec<PageRows> {
        let mut pages = Vec::new();
        for start in (rows.start / BLOCK_ROWS * BLOCK_ROWS..rows.end).step_by(BLOCK_ROWS) {
            let block = start.max(rows.start)..rows.end.min(start + BLOCK_ROWS);
            let cells = series.slice(block.clone());
            let values = cells.without_nulls();
            self.hashing.offer(*column, &block, &cells.valid(), &values);
            let mut values_before = 0;
            for start in (0..cells.len()).step_by(PAGE_ROWS) {
                let cells = cells.slice(start..cells.len().min(start + PAGE_ROWS));
                let own = values_before..values_before + cells.len() - cells.null_count();
                values_before = own.end;
                pages.push(PageRows { cells, values: values.slice(own) });
            }
        }
        pages
    }
}

pub fn write(hashing: &Hashing<'_>, out: impl Write + Send, meter: &dyn Meter) -> io::Result<()> {
    write_file(hashing, out, meter).map_err(|error| {
        if let ParquetError::External(error) = error { io::Error::other(error) } else { io::Error::other(error) }
    })
}

fn write_file(hashing: &Hashing<'_>, out: impl Write + Send, meter: &dyn Meter) -> Result<()> {
    let matrix = hashing.matrix;
    let schema = Arc::new(arrow::schema(matrix));
    let file =
        ArrowWriter::try_new_with_options(BufWriter::with_capacity(1 << 18, out), schema.clone(), options(true))?;
    let (mut file, _) = file.into_serialized_writer()?;
    let encoder = Encoder { hashing, schema, descriptions: file.schema_descr().columns().to_vec() };

    let pool = MemoryPool::current();
    let groups = matrix.groups(GROUP_CELLS, GROUP_ROWS, pool.work()).into_iter();
    // Several chunks are in hand for each thread, so no one column may take much.
    let widest = |rows| matrix.columns.iter().map(|column| column.part(Range::clone(&rows)).bytes()).max().unwrap_or(0);
    let groups = Vec::from_iter(groups.flat_map(|rows| crate::value::cut_by_bytes(rows, pool.work() / 4, &widest)));
    let columns = 0..matrix.columns.len();
    let tasks = groups.iter().flat_map(|rows| columns.clone().map(|column| ChunkTask { column, rows: rows.clone() }));
    par_stream(
        &Vec::from_iter(tasks),
        |task| encoder.encode(task),
        |chunks| {
            for rows in &groups {
                let mut group = file.next_row_group()?;
                for chunk in (&mut *chunks).take(columns.len()) {
                    match chunk? {
                        Chunk::Ours(bytes, closed) => group.append_column(&bytes, closed)?,
                        Chunk::Library(chunk) => chunk.append_to_row_group(&mut group)?,
                    }
                }
                group.close()?;
                meter.advance(rows.len() as u64);
            }
            Ok::<(), ParquetError>(())
        },
    )?;
    for (key, value) in metadata(hashing.hashes().matrix) {
        file.append_key_value_metadata(KeyValue::new(key, value));
    }
    Ok(file.into_inner()?.flush()?)
}
