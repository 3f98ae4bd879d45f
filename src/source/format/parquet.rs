//! Parquet, a row group at a time, with only the wanted columns decoded.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, FieldRef, Schema, SchemaRef, TimeUnit};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, ProjectionMask, parquet_to_arrow_schema};
use parquet::basic::{Encoding, EncodingMask, Type as Physical};
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::{ChunkReader, Length};
use parquet::schema::types::ColumnDescPtr;

use super::columnar::{decoding, is_within};
use crate::diagnostic::{Doing, Result};
use crate::source::files::DataFile;
use crate::storage::{self, Ranged};

/// A batch has about this many cells, within the bounds below.
const BATCH_CELLS: usize = 1 << 20;
const BATCH_ROWS: (usize, usize) = (1 << 10, 1 << 18);

/// Most footers fit in this.
const FOOTER_BYTES: u64 = 64 << 10;

pub struct Layout(ArrowReaderMetadata);

enum Handle {
    Local(File),
    Remote(Ranged, u64),
}

impl Handle {
    /// `spans` are the parts of the file that will be read.
    fn new(file: &DataFile, spans: impl Iterator<Item = Range<u64>>) -> Result<Handle> {
        let opened = storage::remote(&file.path).and_then(|remote| match remote {
            Some(remote) => Ok(Handle::Remote(Ranged::new(remote, &file.path, &file.stat, spans), file.stat.bytes)),
            None => File::open(&file.path).map(Handle::Local),
        });
        opened.doing(|| format!("read {}", file.name()))
    }
}

impl Length for Handle {
    fn len(&self) -> u64 {
        match self {
            Handle::Local(file) => file.len(),
            Handle::Remote(_, bytes) => *bytes,
        }
    }
}

impl ChunkReader for Handle {
    type T = Box<dyn Read>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Box<dyn Read>> {
        Ok(match self {
            Handle::Local(file) => Box::new(file.get_read(start)?),
            Handle::Remote(object, _) => Box::new(object.at(start)),
        })
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        match self {
            Handle::Local(file) => file.get_bytes(start, length),
            Handle::Remote(object, size) => {
                // A damaged file can ask for any length, and one byte too many is enough to fail.
                let mut bytes = vec![0; length.min(*size as usize + 1)];
                Ok(object.at(start).read_exact(&mut bytes).map(|()| bytes.into())?)
            }
        }
    }
}

pub fn open(file: &DataFile) -> Result<Layout> {
    let handle = Handle::new(file, std::iter::once(file.stat.bytes.saturating_sub(FOOTER_BYTES)..file.stat.bytes))?;
    let footer = decoding(file, || ParquetMetaDataReader::new().parse_and_finish(&handle))?;
    let (stored, written) = (decoding(file, || recounted(&footer))?, footer.file_metadata());
    // Parquet has no type for durations, so only the writer's Arrow schema tells them from ints.
    let arrow = decoding(file, || parquet_to_arrow_schema(written.schema_descr(), written.key_value_metadata())).ok();
    let duration = |name: &str| {
        Some(arrow.as_ref()?.field_with_name(name).ok()?.data_type().clone())
            .filter(|ty| matches!(ty, DataType::Duration(_)))
    };
    let mut leaves = stored.parquet_schema().columns().iter();
    let in_dictionaries = |name: &str| {
        let chunks = stored
            .metadata()
            .row_groups()
            .iter()
            .flat_map(|group| group.columns())
            .filter(|chunk| chunk.column_path().parts() == [name]);
        let only_indices =
            |pages: &EncodingMask| pages.is_only(Encoding::RLE_DICTIONARY) || pages.is_only(Encoding::PLAIN_DICTIONARY);
        let indexed = chunks.filter(|chunk| {
            let has_indices = chunk
                .encodings()
                .any(|encoding| matches!(encoding, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY));
            has_indices && chunk.page_encoding_stats_mask().is_none_or(only_indices)
        });
        4 * indexed.count() >= 3 * stored.metadata().num_row_groups()
    };
    // A column that is mostly stored as a dictionary is read as one, so that each string is looked at once and not in every row.
    let field = |field: &FieldRef| match preferred(field, &mut leaves) {
        field if *field.data_type() == DataType::Utf8View && in_dictionaries(field.name()) => Arc::new(
            field.as_ref().clone().with_data_type(DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into())),
        ),
        field if let Some(ty) = duration(field.name()) => Arc::new(field.as_ref().clone().with_data_type(ty)),
        field => field,
    };
    let fields: Vec<FieldRef> = stored.schema().fields().iter().map(field).collect();
    let options = ArrowReaderOptions::new()
        .with_schema(Arc::new(Schema::new(fields).with_metadata(stored.schema().metadata().clone())));
    // Old layouts of lists take no hints.
    Ok(Layout(ArrowReaderMetadata::try_new(stored.metadata().clone(), options).unwrap_or(stored)))
}

/// Some writers leave the file's count of rows at 0, and the decoder would then give none. The row groups know better.
/// An Arrow schema in the metadata is dropped, as the decoder would make its dictionaries and wide types.
fn recounted(stored: &ParquetMetaData) -> parquet::errors::Result<ArrowReaderMetadata> {
    let (file, groups) = (stored.file_metadata(), stored.row_groups());
    let rows = groups.iter().map(|group| group.num_rows()).sum();
    let pairs = file
        .key_value_metadata()
        .map(|pairs| pairs.iter().filter(|pair| pair.key != ARROW_SCHEMA_META_KEY).cloned().collect());
    let file = FileMetaData::new(file.version(), rows, None, pairs, file.schema_descr_ptr(), None);
    ArrowReaderMetadata::try_new(ParquetMetaData::new(file, groups.to_vec()).into(), ArrowReaderOptions::new())
}

/// Strings are read as views of the pages, with no copy. INT96 times are instants, and are read in microseconds since
/// nanoseconds would wrap around outside the years 1677 to 2262.
fn preferred(field: &FieldRef, leaves: &mut std::slice::Iter<'_, ColumnDescPtr>) -> FieldRef {
    let ty = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(|field| preferred(field, leaves)).collect()),
        DataType::List(item) => DataType::List(preferred(item, leaves)),
        DataType::Map(entries, sorted) => DataType::Map(preferred(entries, leaves), *sorted),
        ty => match (ty, leaves.next().map(|leaf| leaf.physical_type())) {
            (_, Some(Physical::INT96)) => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            (DataType::Utf8, _) => DataType::Utf8View,
            _ => ty.clone(),
        },
    };
    Arc::new(field.as_ref().clone().with_data_type(ty))
}

impl Layout {
    pub fn schema(&self) -> &SchemaRef {
        self.0.schema()
    }

    pub fn row_groups(&self) -> usize {
        self.0.metadata().num_row_groups()
    }

    /// Hands each batch to `each`, with the number of its first row in the file.
    pub fn read(
        &self,
        file: &DataFile,
        group: usize,
        names: &[Option<&str>],
        mut each: impl FnMut(RecordBatch, u64) -> Result<()>,
    ) -> Result<()> {
        let holds = |path: String| names.iter().flatten().any(|name| is_within(&path, name));
        let leaves =
            self.0.parquet_schema().columns().iter().enumerate().filter(|(_, leaf)| holds(leaf.path().string()));
        let leaves: Vec<usize> = leaves.map(|(place, _)| place).collect();
        let mask = ProjectionMask::leaves(self.0.parquet_schema(), leaves.iter().copied());
        let span = |leaf: &usize| {
            let chunk = self.0.metadata().row_group(group).column(*leaf);
            let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()).max(0) as u64;
            start..start + chunk.compressed_size().max(0) as u64
        };
        let handle = Handle::new(file, leaves.iter().map(span))?;
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(handle, self.0.clone());
        let mut reader = decoding(file, || {
            builder
                .with_row_groups(vec![group])
                .with_projection(mask)
                .with_batch_size(
                    (BATCH_CELLS / names.len().max(1)).next_power_of_two().clamp(BATCH_ROWS.0, BATCH_ROWS.1),
                )
                .build()
        })?;
        let rows_before =
            |group| self.0.metadata().row_groups()[..group].iter().map(|group| group.num_rows() as u64).sum::<u64>();
        let mut row = rows_before(group);
        while let Some(batch) = decoding(file, || reader.next().transpose())? {
            let rows = batch.num_rows() as u64;
            each(batch, row + 1)?;
            row += rows;
        }
        decoding(file, || {
            (row == rows_before(group + 1))
                .then_some(())
                .ok_or("its pages hold another number of rows than its metadata says")
        })
    }
}
