//! The matrix as Parquet. A row group's columns are encoded in parallel while the group before it is written.

use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use hashbrown::HashSet;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, ArrowWriterOptions, compute_leaves};
use parquet::basic::Compression;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::{Matrix, arrow, pages, pipeline};
use crate::base::parallel::par_map;
use crate::base::progress::Meter;
use crate::series::Series;

/// A row group holds about this many cells, within the bounds below, so that a wide matrix needs no more memory.
const GROUP_CELLS: usize = 1 << 24;
const GROUP_ROWS: (usize, usize) = (1 << 12, 1 << 20);

const PAGE_ROWS: usize = 1 << 15;

enum Chunk {
    Ours(Bytes, ColumnCloseResult),
    Library(ArrowColumnChunk),
}

/// A dictionary costs a hash lookup for each cell, which pays only where values repeat.
fn repeats_often(column: &Series) -> bool {
    const RUNS: (usize, usize) = (32, 64);
    let runs = (0..column.len())
        .step_by((column.len() / RUNS.0).max(RUNS.1))
        .map(|start| column.slice(start..column.len().min(start + RUNS.1)));
    let sample: Vec<_> = runs.flat_map(|run| Vec::from_iter(run.values().filter(|value| !value.is_null()))).collect();
    4 * sample.iter().collect::<HashSet<_>>().len() <= sample.len()
}

pub fn write(
    matrix: &Matrix,
    metadata: &(dyn Fn() -> [(String, String); 2] + Sync),
    out: impl Write + Send,
    meter: &dyn Meter,
) -> io::Result<()> {
    let common = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_write_batch_size(1 << 13)
        .set_data_page_row_count_limit(PAGE_ROWS);
    let properties = matrix.names.iter().zip(&matrix.columns).fold(common, |properties, (name, column)| {
        properties.set_column_dictionary_enabled(name.as_str().into(), repeats_often(column))
    });
    let schema = Arc::new(arrow::schema(matrix));
    let write = || {
        let options = ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
        let (mut file, factory) =
            ArrowWriter::try_new_with_options(BufWriter::with_capacity(1 << 18, out), schema.clone(), options)?
                .into_serialized_writer()?;
        let descriptions = file.schema_descr().columns().to_vec();
        let encode = |number, rows: &Range<usize>| {
            let chunk = |(place, mut writer): (usize, ArrowColumnWriter)| {
                // Pages end where the chunks of a series mostly do, which spares a copy.
                let starts = (rows.start / PAGE_ROWS * PAGE_ROWS..rows.end).step_by(PAGE_ROWS);
                let pages: Vec<_> = starts
                    .map(|start| matrix.columns[place].slice(start.max(rows.start)..rows.end.min(start + PAGE_ROWS)))
                    .collect();
                if let Some((bytes, closed)) = pages::encode(&pages, descriptions[place].clone())? {
                    return Ok(Chunk::Ours(bytes, closed));
                }
                for page in &pages {
                    compute_leaves(schema.field(place), &arrow::array(page))?
                        .iter()
                        .try_for_each(|leaf| writer.write(leaf))?;
                }
                writer.close().map(Chunk::Library)
            };
            par_map(factory.create_column_writers(number)?.into_iter().enumerate(), chunk)
                .into_iter()
                .collect::<Result<Vec<Chunk>, _>>()
        };
        let append = |chunks: Vec<Chunk>| {
            let mut group = file.next_row_group()?;
            chunks.into_iter().try_for_each(|chunk| match chunk {
                Chunk::Ours(bytes, closed) => group.append_column(&bytes, closed),
                Chunk::Library(chunk) => chunk.append_to_row_group(&mut group),
            })?;
            group.close().map(|group| meter.advance(group.num_rows() as u64))
        };
        for (key, value) in pipeline(&matrix.groups(GROUP_CELLS, GROUP_ROWS), encode, append, metadata)? {
            file.append_key_value_metadata(KeyValue::new(key, value));
        }
        Ok::<_, ParquetError>(file.into_inner()?.flush()?)
    };
    write().map_err(|error| {
        if let ParquetError::External(error) = error { io::Error::other(error) } else { io::Error::other(error) }
    })
}
