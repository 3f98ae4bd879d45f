//! The matrix as Parquet. A row group's columns are encoded in parallel while the group before it is written.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::Array;
use hashbrown::HashSet;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, ArrowWriterOptions, compute_leaves};
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use rayon::prelude::*;

use super::{Matrix, arrow, pipeline};
use crate::progress::Meter;
use crate::series::Series;

/// A row group holds about this many cells, within the bounds below, so that a wide matrix needs no more memory.
const GROUP_CELLS: usize = 1 << 23;
const GROUP_ROWS: (usize, usize) = (1 << 12, 1 << 20);

/// A dictionary costs a hash lookup for each cell, which pays only where values repeat.
fn repeats_often(column: &Series) -> bool {
    if let Some(dictionary) = column.dictionary().filter(|dictionary| dictionary.len() <= 1 << 14) {
        return 4 * dictionary.len() <= column.len();
    }
    const RUNS: (usize, usize) = (32, 64);
    let runs = (0..column.len())
        .step_by((column.len() / RUNS.0).max(RUNS.1))
        .map(|start| column.slice(start..column.len().min(start + RUNS.1)));
    let sample: Vec<_> = runs.flat_map(|run| Vec::from_iter(run.values().filter(|value| !value.is_null()))).collect();
    4 * sample.iter().collect::<HashSet<_>>().len() <= sample.len()
}

pub fn write(
    matrix: &Matrix,
    metadata: [(String, String); 2],
    out: impl Write + Send,
    meter: &dyn Meter,
) -> io::Result<()> {
    let common = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_write_batch_size(1 << 13)
        .set_data_page_row_count_limit(1 << 15)
        .set_key_value_metadata(Some(metadata.map(|(key, value)| KeyValue::new(key, value)).into()));
    let properties = matrix.names.iter().zip(&matrix.columns).fold(common, |properties, (name, column)| {
        properties.set_column_dictionary_enabled(name.as_str().into(), repeats_often(column))
    });
    let schema = Arc::new(arrow::schema(matrix));
    let write = || {
        let options = ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
        let (mut file, factory) =
            ArrowWriter::try_new_with_options(out, schema.clone(), options)?.into_serialized_writer()?;
        let encode = |number, rows: &Range<usize>| {
            let chunk = |(place, mut writer): (usize, ArrowColumnWriter)| {
                for start in rows.clone().step_by(1 << 15) {
                    let array = arrow::array(&matrix.columns[place].slice(start..rows.end.min(start + (1 << 15))));
                    compute_leaves(schema.field(place), &array)?.iter().try_for_each(|leaf| writer.write(leaf))?;
                }
                writer.close()
            };
            let chunks = factory.create_column_writers(number)?.into_par_iter().enumerate().with_max_len(1).map(chunk);
            chunks.collect::<Result<Vec<ArrowColumnChunk>, _>>()
        };
        pipeline(&matrix.groups(GROUP_CELLS, GROUP_ROWS), encode, |chunks| {
            let mut group = file.next_row_group()?;
            chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
            group.close().map(|group| meter.advance(group.num_rows() as u64))
        })?;
        file.close().map(drop)
    };
    write().map_err(|error| {
        if let ParquetError::External(error) = error { io::Error::other(error) } else { io::Error::other(error) }
    })
}
