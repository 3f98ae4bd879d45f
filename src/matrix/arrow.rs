//! The matrix as Arrow arrays, and as an Arrow IPC file.

use std::io::{self, Write};
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, Date32Array, Float64Array, Int64Array, LargeStringArray, ListArray, RecordBatch,
    TimestampMicrosecondArray,
};
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow_ipc::writer::FileWriter;
use arrow_schema::{ArrowError, Field, Schema};

use super::Matrix;
use crate::base::parallel::par_stream;
use crate::base::progress::Meter;
use crate::series::Series;
use crate::series::memory_pool::MemoryPool;
use crate::value::bits::bitmap_bytes;
use crate::value::{Column, Data, NONE, Type};

const BATCH_CELLS: usize = 1 << 22;
const BATCH_ROWS: RangeInclusive<usize> = 1 << 8..=1 << 16;

pub fn array(column: &Column) -> ArrayRef {
    // What lies under a null or past the last bit is cleared, so that equal values give equal bytes.
    let nulls = column.nulls.as_ref().filter(|nulls| nulls.null_count() > 0);
    let nulls = nulls.map(|nulls| NullBuffer::new(with_clear_end(nulls.inner())));
    let cleared = |words: &ScalarBuffer<i64>| match &nulls {
        Some(nulls) => words.iter().zip(nulls).map(|(word, is_valid)| word * i64::from(is_valid)).collect(),
        None => words.clone(),
    };
    match (&column.data, &column.ty) {
        (Data::Bits(_), _) => Arc::new(BooleanArray::new(with_clear_end(&column.trues()), nulls)),
        (Data::Words(words), Type::Float) => {
            Arc::new(Float64Array::new(ScalarBuffer::new(cleared(words).into_inner(), 0, words.len()), nulls))
        }
        (Data::Words(words), Type::Time) => {
            Arc::new(TimestampMicrosecondArray::new(cleared(words), nulls).with_timezone("UTC"))
        }
        (Data::Words(words), Type::Date) => {
            Arc::new(Date32Array::new(cleared(words).iter().map(|days| *days as i32).collect(), nulls))
        }
        (Data::Words(words), _) => Arc::new(Int64Array::new(cleared(words), nulls)),
        (Data::Rows(_), _) => unreachable!("a matrix holds no row numbers"),
        (Data::Text(codes, dictionary), _) => {
            // The entries are found first, with loads that can overlap, and then copied.
            let text =
                |(row, code): (usize, &u32)| if column.is_valid(row) { dictionary.value(*code as usize) } else { "" };
            let texts: Vec<&str> = codes.iter().enumerate().map(text).collect();
            let offsets = OffsetBuffer::from_lengths(texts.iter().map(|text| text.len()));
            Arc::new(LargeStringArray::new(offsets, texts.concat().into_bytes().into(), nulls))
        }
        (Data::Lists(_), _) => {
            // A null row must hold no items.
            let rows = (0..column.len()).map(|row| if column.is_valid(row) { row as u32 } else { NONE });
            let dense = column.take(&Vec::from_iter(rows));
            let values = array(&dense.lists().items());
            let field = Arc::new(Field::new("element", values.data_type().clone(), true));
            Arc::new(ListArray::new(field, OffsetBuffer::from_lengths(dense.lists().lengths()), values, nulls))
        }
    }
}

fn with_clear_end(bits: &BooleanBuffer) -> BooleanBuffer {
    BooleanBuffer::new(bitmap_bytes(bits).into(), 0, bits.len())
}

pub fn schema(matrix: &Matrix) -> Schema {
    let field =
        |(name, column): (&String, &Series)| Field::new(name, array(&column.slice(0..0)).data_type().clone(), true);
    Schema::new(matrix.names.iter().zip(&matrix.columns).map(field).collect::<Vec<_>>())
}

pub fn write(matrix: &Matrix, metadata: [(String, String); 2], out: impl Write, meter: &dyn Meter) -> io::Result<()> {
    let schema = Arc::new(schema(matrix).with_metadata(metadata));
    let write = || {
        let mut writer = FileWriter::try_new_buffered(out, &schema)?;
        let encode = |rows: &Range<usize>| {
            let arrays = matrix.columns.iter().map(|column| array(&column.slice(rows.clone())));
            RecordBatch::try_new(schema.clone(), arrays.collect())
        };
        let groups = matrix.groups(BATCH_CELLS, BATCH_ROWS, 2 * MemoryPool::current().run_bytes());
        par_stream(&groups, encode, |batches| {
            for batch in batches {
                let batch = batch?;
                writer.write(&batch)?;
                meter.advance(batch.num_rows() as u64);
            }
            Ok::<(), ArrowError>(())
        })?;
        writer.finish()
    };
    write().map_err(|error| if let ArrowError::IoError(_, error) = error { error } else { io::Error::other(error) })
}
