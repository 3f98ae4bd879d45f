//! Redacts Parquet and Arrow. The copy has the file's own types and metadata, but a late column can hold nulls.

use std::fs::File;
use std::io::{BufWriter, Read};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch, RecordBatchWriter, StructArray};
use arrow_ipc::writer::{FileWriter, StreamWriter};
use arrow_schema::{ArrowError, DataType, FieldRef, Fields, Schema, SchemaRef};
use arrow_select::filter::filter_record_batch;
use arrow_select::nullif::nullif;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::Redaction;
use crate::base::diagnostic::{Doing, Result};
use crate::source::format::columnar::decoding;
use crate::source::format::{Opened, ipc};

/// Finds the columns to blank among a file's fields, where a struct's are named `actor.id`.
struct Blanker<'a> {
    opened: &'a Opened,
    redaction: &'a Redaction<'a>,
}

impl Blanker<'_> {
    fn column(&self, path: &str) -> Option<usize> {
        self.redaction.columns.iter().position(|key| *key == self.opened.keys.of(path))
    }

    fn nullable(&self, fields: &Fields, above: &str) -> Fields {
        let of_field = |field: &FieldRef| {
            let path = format!("{above}{}", field.name());
            let field = (**field).clone();
            match field.data_type() {
                DataType::Struct(inner) => {
                    let inner = self.nullable(inner, &format!("{path}."));
                    field.with_data_type(DataType::Struct(inner))
                }
                _ if self.column(&path).is_some() => field.with_nullable(true),
                _ => field,
            }
        };
        fields.iter().map(of_field).collect()
    }

    fn schema(&self, own: &Schema) -> SchemaRef {
        Arc::new(Schema::new_with_metadata(self.nullable(own.fields(), ""), own.metadata().clone()))
    }

    /// `masks` has the rows to blank, for each column of the redaction.
    fn blank(
        &self,
        fields: &Fields,
        arrays: &[ArrayRef],
        above: &str,
        masks: &[BooleanArray],
    ) -> Result<Vec<ArrayRef>, ArrowError> {
        let mut blanked = Vec::new();
        for (field, array) in fields.iter().zip(arrays) {
            let path = format!("{above}{}", field.name());
            blanked.push(match (field.data_type(), self.column(&path)) {
                (DataType::Struct(inner), _) if !inner.is_empty() => {
                    let whole = array.as_struct();
                    let members = self.blank(inner, whole.columns(), &format!("{path}."), masks)?;
                    Arc::new(StructArray::try_new(inner.clone(), members, whole.nulls().cloned())?)
                }
                (DataType::Null, _) | (_, None) => array.clone(),
                (_, Some(column)) => nullif(array, &masks[column])?,
            });
        }
        Ok(blanked)
    }

    fn batch(&self, batch: &RecordBatch, first_row: u64, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
        let mut kept = vec![true; batch.num_rows()];
        let mut masks = vec![vec![false; batch.num_rows()]; self.redaction.columns.len()];
        for (row, kept) in kept.iter_mut().enumerate() {
            let blanks = self.redaction.blanks(first_row + row as u64);
            *kept = blanks.is_some();
            for column in blanks.into_iter().flatten() {
                masks[column][row] = true;
            }
        }
        let masks: Vec<BooleanArray> = masks.into_iter().map(BooleanArray::from).collect();
        let blanked = RecordBatch::try_new(schema.clone(), self.blank(schema.fields(), batch.columns(), "", &masks)?)?;
        filter_record_batch(&blanked, &kept.into())
    }

    fn copy(
        &self,
        batches: &mut dyn Iterator<Item = Result<RecordBatch, ArrowError>>,
        schema: &SchemaRef,
        writer: Result<impl RecordBatchWriter, ArrowError>,
    ) -> Result<()> {
        let copying = || format!("copy {}", self.opened.file.name());
        let mut writer = writer.doing(copying)?;
        let mut first_row = 1;
        while let Some(batch) = decoding(&self.opened.file, || batches.next().transpose())? {
            self.batch(&batch, first_row, schema).and_then(|batch| writer.write(&batch)).doing(copying)?;
            first_row += batch.num_rows() as u64;
        }
        writer.close().doing(copying)
    }
}

pub fn parquet(opened: &Opened, redaction: &Redaction<'_>, out: File) -> Result<()> {
    let blanker = Blanker { opened, redaction };
    let mut stored = crate::source::format::parquet::as_stored(&opened.file)?;
    let schema = blanker.schema(&stored.schema);
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut options = ArrowWriterOptions::new().with_properties(properties);
    // Arrow's types do not tell all of Parquet's, such as UUID.
    if let Some(description) = stored.description.filter(|_| schema == stored.schema) {
        options = options.with_parquet_schema(description);
    }
    let writer = ArrowWriter::try_new_with_options(out, schema.clone(), options).map_err(ArrowError::from);
    blanker.copy(&mut stored.batches, &schema, writer)
}

pub fn arrow(opened: &Opened, own: &Schema, redaction: &Redaction<'_>, out: File) -> Result<()> {
    let blanker = Blanker { opened, redaction };
    let schema = blanker.schema(own);
    let mut magic = [0; 6];
    opened.file.open()?.read_exact(&mut magic).doing(|| format!("read {}", opened.file.name()))?;
    let batches = &mut ipc::reader(&opened.file)?;
    match &magic {
        b"ARROW1" => blanker.copy(batches, &schema, FileWriter::try_new(BufWriter::new(out), &schema)),
        _ => blanker.copy(batches, &schema, StreamWriter::try_new(BufWriter::new(out), &schema)),
    }
}
