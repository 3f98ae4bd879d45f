//! The partition values that mean something else than what the kernel makes of their text.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;
use arrow_array::{ArrayRef, BinaryArray, RecordBatch};
use arrow_schema::ArrowError;
use delta_kernel::Snapshot;
use delta_kernel::scan::state::ScanFile;

use crate::time::iso::{self, Kind};

/// A batch of one of a table's files, with its partition columns as their writer meant them.
pub fn as_written(batch: &RecordBatch, file: &ScanFile, snapshot: &Snapshot) -> Result<RecordBatch, ArrowError> {
    let schema = snapshot.schema();
    let mapping = snapshot.table_configuration().column_mapping_mode();
    let column = |name: &str, array: &ArrayRef| {
        let text = file.partition_values.get(schema.field(name)?.physical_name(mapping))?;
        wall_clock(array, text).or_else(|| unescaped(array, text))
    };
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    RecordBatch::try_from_iter(
        columns.map(|(field, array)| (field.name(), column(field.name(), array).unwrap_or_else(|| array.clone()))),
    )
}

/// Spark writes a `timestamp` with no offset in its session's zone, which only the source can tell. delta-rs writes it
/// in UTC, and is known by its fraction: that always has six digits, where Spark leaves off the zeros.
fn wall_clock(array: &ArrayRef, text: &str) -> Option<ArrayRef> {
    let times = array.as_primitive_opt::<TimestampMicrosecondType>()?;
    let has_no_offset = iso::parse(text.as_bytes())?.kind == Kind::WallClock;
    let is_padded = text.rsplit_once('.').is_some_and(|(_, fraction)| fraction.len() == 6);
    (has_no_offset && !is_padded).then(|| Arc::new(times.clone().with_timezone_opt(None::<&str>)) as ArrayRef)
}

/// Spark writes a `binary` as the text that it holds, and delta-rs with `\u00XX` for each byte.
fn unescaped(array: &ArrayRef, text: &str) -> Option<ArrayRef> {
    array.as_binary_opt::<i32>()?;
    let byte = |digits: &str| u8::from_str_radix(digits, 16).ok().filter(|_| digits.len() == 2);
    let bytes: Vec<u8> = text.strip_prefix(r"\u00")?.split(r"\u00").map(byte).collect::<Option<_>>()?;
    Some(Arc::new(BinaryArray::from_iter_values(std::iter::repeat_n(bytes, array.len()))))
}
