//! Parquet, a row group at a time, with only the wanted columns decoded.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, ProjectionMask, parquet_to_arrow_schema};
use parquet::basic::{Encoding, EncodingMask, LogicalType, Type as Physical};
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor};

use super::columnar::{as_uuid, decoding, is_uuid};
use super::nested::is_within;
use crate::base::diagnostic::{Doing, Result};
use crate::series::SpilledBytes;
use crate::series::memory_pool::MemoryPool;
use crate::source::files::DataFile;
use crate::storage::{self, Ranged};

/// A batch has about this many cells, within the bounds below.
const BATCH_CELLS: usize = 1 << 20;
const FEWEST_BATCH_ROWS: usize = 1 << 10;
const MOST_BATCH_ROWS: usize = 1 << 18;

/// A word, or a string's view, with what it takes on the way.
const DECODED_VALUE_BYTES: usize = 16;
/// DuckDB's pages are the largest of the usual writers'.
const LARGEST_PAGE: usize = 100 << 20;

/// Most footers fit in this.
const FOOTER_BYTES: u64 = 64 << 10;

pub struct ParquetLayout {
    metadata: ArrowReaderMetadata,
    /// The rows before each row group, and then all of them.
    starts: Vec<u64>,
}

enum ParquetInput {
    Local(File),
    Remote { object: Ranged, size: u64 },
    Spilled(SpilledBytes),
}

impl ParquetInput {
    /// `spans` are the parts of the file that will be read.
    fn new(file: &DataFile, spans: impl Iterator<Item = Range<u64>>) -> Result<ParquetInput> {
        if let Some(bytes) = file.spilled()? {
            return Ok(ParquetInput::Spilled(bytes));
        }
        let opened = storage::remote(&file.path).and_then(|remote| match remote {
            Some(remote) => Ok(ParquetInput::Remote {
                object: Ranged::new(remote, &file.path, &file.stat, spans),
                size: file.stat.bytes,
            }),
            None => File::open(&file.path).map(ParquetInput::Local),
        });
        opened.doing(|| format!("read {}", file.name()))
    }
}

impl Length for ParquetInput {
    fn len(&self) -> u64 {
        match self {
            ParquetInput::Local(file) => file.len(),
            ParquetInput::Remote { size, .. } => *size,
            ParquetInput::Spilled(bytes) => bytes.len(),
        }
    }
}

impl ChunkReader for ParquetInput {
    type T = Box<dyn Read>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Box<dyn Read>> {
        Ok(match self {
            ParquetInput::Local(file) => Box::new(file.get_read(start)?),
            ParquetInput::Remote { object, .. } => Box::new(object.at(start)),
            ParquetInput::Spilled(bytes) => Box::new(bytes.at(start)),
        })
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        match self {
            ParquetInput::Local(file) => file.get_bytes(start, length),
            ParquetInput::Remote { .. } | ParquetInput::Spilled(_) => {
                // A damaged file can ask for any length, and one byte too many is enough to fail.
                let mut bytes = vec![0; length.min(self.len() as usize + 1)];
                Ok(self.get_read(start)?.read_exact(&mut bytes).map(|()| bytes.into())?)
            }
        }
    }
}

pub fn open(file: &DataFile) -> Result<ParquetLayout> {
    let footer = footer(file)?;
    let stored = decoding(file, || recounted(&footer))?;
    let written = footer.file_metadata();
    let arrow = decoding(file, || parquet_to_arrow_schema(written.schema_descr(), written.key_value_metadata())).ok();
    let mut hints = Vec::new();
    for field in arrow.iter().flat_map(|schema| schema.fields()) {
        add_leaves(field, &mut hints);
    }
    let mut hints = hints.into_iter();
    let fields = map_leaves(&stored, |field, leaf| preferred(field, leaf, hints.next()));
    // A column that is mostly stored as a dictionary is read as one, so that each string is looked at once and not in
    // every row.
    let interned = |field: Field| match field.data_type() {
        DataType::Utf8View if in_dictionaries(stored.metadata(), field.name()) => {
            field.with_data_type(DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into()))
        }
        _ => field,
    };
    ParquetLayout::new(file, &stored, fields.into_iter().map(interned).collect())
}

/// For a file whose types are told by a table's schema.
pub fn open_plain(file: &DataFile) -> Result<ParquetLayout> {
    let footer = footer(file)?;
    let stored = decoding(file, || recounted(&footer))?;
    ParquetLayout::new(file, &stored, map_leaves(&stored, plain))
}

/// All of a file's rows, in the types that its writer gave them.
pub struct AsStored {
    pub schema: SchemaRef,
    /// `None` if the library cannot write it, as with INT96.
    pub description: Option<SchemaDescriptor>,
    pub batches: ParquetRecordBatchReader,
}

pub fn as_stored(file: &DataFile) -> Result<AsStored> {
    let footer = footer(file)?;
    let description = footer.file_metadata().schema_descr().clone();
    let has_int96 = description.columns().iter().any(|column| column.physical_type() == Physical::INT96);
    // Nanoseconds cannot hold the year 9999, which Spark writes as INT96.
    let metadata = match has_int96 {
        true => open_plain(file)?.metadata,
        false => decoding(file, || ArrowReaderMetadata::try_new(footer.into(), ArrowReaderOptions::new()))?,
    };
    let schema = metadata.schema().clone();
    let input = ParquetInput::new(file, std::iter::once(0..file.stat.bytes))?;
    let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(input, metadata);
    let batches = decoding(file, || builder.with_batch_size(1 << 16).build())?;
    Ok(AsStored { schema, description: (!has_int96).then_some(description), batches })
}

fn footer(file: &DataFile) -> Result<ParquetMetaData> {
    let handle =
        ParquetInput::new(file, std::iter::once(file.stat.bytes.saturating_sub(FOOTER_BYTES)..file.stat.bytes))?;
    decoding(file, || ParquetMetaDataReader::new().parse_and_finish(&handle))
}

fn in_dictionaries(stored: &ParquetMetaData, name: &str) -> bool {
    let chunks = stored.row_groups().iter().flat_map(|group| group.columns());
    let only_indices =
        |pages: &EncodingMask| pages.is_only(Encoding::RLE_DICTIONARY) || pages.is_only(Encoding::PLAIN_DICTIONARY);
    let indexed = chunks.filter(|chunk| chunk.column_path().parts() == [name]).filter(|chunk| {
        let has_indices =
            chunk.encodings().any(|encoding| matches!(encoding, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY));
        has_indices && chunk.page_encoding_stats_mask().is_none_or(only_indices)
    });
    4 * indexed.count() >= 3 * stored.num_row_groups()
}

/// Some writers leave the file's count of rows at 0, and the decoder would then give none. The row groups know better.
/// An Arrow schema in the metadata is dropped, as the decoder would make its dictionaries and wide types.
fn recounted(stored: &ParquetMetaData) -> parquet::errors::Result<ArrowReaderMetadata> {
    let file = stored.file_metadata();
    let groups = stored.row_groups();
    let rows = groups.iter().map(|group| group.num_rows()).sum();
    let pairs = file
        .key_value_metadata()
        .map(|pairs| pairs.iter().filter(|pair| pair.key != ARROW_SCHEMA_META_KEY).cloned().collect());
    let file = FileMetaData::new(file.version(), rows, None, pairs, file.schema_descr_ptr(), None);
    ArrowReaderMetadata::try_new(ParquetMetaData::new(file, groups.to_vec()).into(), ArrowReaderOptions::new())
}

/// The fields that hold a field's values, in the order of Parquet's columns.
fn add_leaves<'a>(field: &'a Field, leaves: &mut Vec<&'a Field>) {
    match field.data_type() {
        DataType::Struct(fields) => {
            for field in fields {
                add_leaves(field, leaves);
            }
        }
        DataType::List(inner)
        | DataType::LargeList(inner)
        | DataType::ListView(inner)
        | DataType::LargeListView(inner)
        | DataType::FixedSizeList(inner, _)
        | DataType::Map(inner, _) => add_leaves(inner, leaves),
        _ => leaves.push(field),
    }
}

/// A file's fields, with each that holds values replaced by what `leaf` makes of it and of its Parquet column.
fn map_leaves(stored: &ArrowReaderMetadata, mut leaf: impl FnMut(Field, &ColumnDescPtr) -> Field) -> Vec<Field> {
    fn map(field: &FieldRef, leaf: &mut dyn FnMut(Field) -> Field) -> Field {
        let own = field.as_ref().clone();
        match field.data_type() {
            DataType::Struct(fields) => {
                own.with_data_type(DataType::Struct(fields.iter().map(|field| map(field, leaf)).collect()))
            }
            DataType::List(item) => {
                // In the old layout of lists the decoder takes no metadata for an item, so its list has the mark.
                let mapped = map(item, leaf);
                let own = if is_uuid(&mapped) { as_uuid(own) } else { own };
                own.with_data_type(DataType::List(mapped.with_metadata(item.metadata().clone()).into()))
            }
            DataType::Map(entries, sorted) => own.with_data_type(DataType::Map(map(entries, leaf).into(), *sorted)),
            _ => leaf(own),
        }
    }
    let mut columns = stored.parquet_schema().columns().iter();
    let mut with_column = |field: Field| match columns.next() {
        Some(column) => leaf(field, column),
        None => field,
    };
    stored.schema().fields().iter().map(|field| map(field, &mut with_column)).collect()
}

/// INT96 times are instants, and are read in microseconds since nanoseconds would wrap around outside the years 1677
/// to 2262.
fn plain(field: Field, column: &ColumnDescPtr) -> Field {
    match column.physical_type() {
        Physical::INT96 => field.with_data_type(DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))),
        _ => field,
    }
}

/// Strings are read as views of the pages, with no copy. `hint` is the field in the writer's Arrow schema: Parquet has
/// no type for durations, so only that tells them from ints.
fn preferred(field: Field, column: &ColumnDescPtr, hint: Option<&Field>) -> Field {
    let hinted = hint.map(|hint| match hint.data_type() {
        DataType::Dictionary(_, values) => &**values,
        ty => ty,
    });
    match (field.data_type(), hinted) {
        (DataType::Utf8, _) => field.with_data_type(DataType::Utf8View),
        (DataType::Int64, Some(duration @ DataType::Duration(_))) => field.with_data_type(duration.clone()),
        _ if column.logical_type_ref() == Some(&LogicalType::Uuid) || hint.is_some_and(is_uuid) => as_uuid(field),
        _ => plain(field, column),
    }
}

/// What the metadata tells of the memory that it takes to decode some columns of a row group.
struct GroupSize {
    rows: usize,
    /// Once it is decoded.
    bytes: usize,
    /// The most that the pages in hand can take. Some writers make one page of a whole column.
    page_bytes: usize,
}

impl GroupSize {
    fn of(group: &RowGroupMetaData, leaves: &[usize]) -> GroupSize {
        /// A damaged file can state any count.
        fn count(stated: i64) -> usize {
            stated.clamp(0, 1 << 40) as usize
        }
        let mut size = GroupSize { rows: count(group.num_rows()), bytes: 0, page_bytes: 0 };
        for chunk in leaves.iter().map(|leaf| group.column(*leaf)) {
            let stored = count(chunk.uncompressed_size());
            size.bytes += stored.max(DECODED_VALUE_BYTES * count(chunk.num_values()));
            size.page_bytes += stored.min(LARGEST_PAGE);
        }
        size
    }

    /// `width` is how many columns a batch will come to have.
    fn batch_rows(&self, width: usize) -> usize {
        let for_speed = (BATCH_CELLS / width.max(1)).next_power_of_two().clamp(FEWEST_BATCH_ROWS, MOST_BATCH_ROWS);
        let fitting = MemoryPool::current().work() / 2 / self.bytes.div_ceil(self.rows.max(1)).max(1);
        // The decoder takes room for a whole batch, however few rows there are.
        for_speed.min(1 << fitting.max(1).ilog2()).min(self.rows.max(1))
    }
}

impl ParquetLayout {
    /// Has the decoder give `fields`. One that it cannot, in some old layouts of lists and maps, stays as it is stored.
    fn new(file: &DataFile, stored: &ArrowReaderMetadata, fields: Vec<Field>) -> Result<ParquetLayout> {
        let giving = |fields: &[Field]| {
            let schema = Schema::new(fields.to_vec()).with_metadata(stored.schema().metadata().clone());
            ArrowReaderMetadata::try_new(
                stored.metadata().clone(),
                ArrowReaderOptions::new().with_schema(Arc::new(schema)),
            )
        };
        if let Ok(metadata) = giving(&fields) {
            return Ok(ParquetLayout::of(metadata));
        }
        let mut taken: Vec<Field> = stored.schema().fields().iter().map(|field| field.as_ref().clone()).collect();
        for (place, field) in fields.into_iter().enumerate() {
            let is_nested = field.data_type().is_nested();
            let as_stored = std::mem::replace(&mut taken[place], field);
            if is_nested && giving(&taken).is_err() {
                taken[place] = as_stored;
            }
        }
        decoding(file, || giving(&taken)).map(ParquetLayout::of)
    }

    fn of(metadata: ArrowReaderMetadata) -> ParquetLayout {
        let mut starts = vec![0_u64];
        for group in metadata.metadata().row_groups() {
            starts.push(starts[starts.len() - 1].saturating_add(group.num_rows() as u64));
        }
        ParquetLayout { metadata, starts }
    }

    #[cfg(feature = "lake")]
    pub fn metadata(&self) -> &ArrowReaderMetadata {
        &self.metadata
    }

    /// The places of the Parquet columns in a mask, or of all.
    #[cfg(feature = "lake")]
    pub fn leaves_in(&self, mask: Option<&ProjectionMask>) -> Vec<usize> {
        let leaves = 0..self.metadata.parquet_schema().num_columns();
        leaves.filter(|leaf| mask.is_none_or(|mask| mask.leaf_included(*leaf))).collect()
    }

    pub fn schema(&self) -> &SchemaRef {
        self.metadata.schema()
    }

    pub fn row_groups(&self) -> usize {
        self.metadata.metadata().num_row_groups()
    }

    /// Hands each batch to `each`, with the number of its first row in the file.
    pub fn read(
        &self,
        file: &DataFile,
        group: usize,
        names: &[Option<&str>],
        each: impl FnMut(RecordBatch, u64) -> Result<()>,
    ) -> Result<()> {
        let holds = |path: String| names.iter().flatten().any(|name| is_within(&path, name));
        let leaves =
            self.metadata.parquet_schema().columns().iter().enumerate().filter(|(_, leaf)| holds(leaf.path().string()));
        let leaves: Vec<usize> = leaves.map(|(place, _)| place).collect();
        self.read_leaves(file, group, &leaves, names.len(), each)
    }

    /// The same for the Parquet columns at some places. `width` is how many columns a batch will come to have.
    pub fn read_leaves(
        &self,
        file: &DataFile,
        group: usize,
        leaves: &[usize],
        width: usize,
        mut each: impl FnMut(RecordBatch, u64) -> Result<()>,
    ) -> Result<()> {
        let mask = ProjectionMask::leaves(self.metadata.parquet_schema(), leaves.iter().copied());
        let span = |leaf: &usize| {
            let chunk = self.metadata.metadata().row_group(group).column(*leaf);
            let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()).max(0) as u64;
            start..start + chunk.compressed_size().max(0) as u64
        };
        let handle = ParquetInput::new(file, leaves.iter().map(span))?;
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(handle, self.metadata.clone());
        let size = GroupSize::of(self.metadata.metadata().row_group(group), leaves);
        let batch_rows = size.batch_rows(width);
        let _pages = MemoryPool::current().lease(size.page_bytes, true);
        let mut reader = decoding(file, || {
            builder.with_row_groups(vec![group]).with_projection(mask).with_batch_size(batch_rows).build()
        })?;
        let mut row = self.starts[group];
        while let Some(batch) = decoding(file, || reader.next().transpose())? {
            let rows = batch.num_rows() as u64;
            each(batch, row + 1)?;
            row += rows;
        }
        decoding(file, || {
            let is_whole = row == self.starts[group + 1];
            if is_whole { Ok(()) } else { Err("its pages hold another number of rows than its metadata says") }
        })
    }
}
