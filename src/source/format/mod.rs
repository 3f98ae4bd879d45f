//! File formats, one a file. Each gives a file's column names, cuts it into pieces, and turns a piece into [`Raw`]
//! rows. Cutting is quick and runs in order; the pieces are decoded in parallel.

mod blocks;
mod columnar;
mod csv;
mod ipc;
mod jsonl;
mod parquet;

use std::ops::Range;

use arrow_array::RecordBatch;
pub use blocks::Block;

use super::cells::Notes;
use super::files::DataFile;
use super::origins::Lines;
use crate::diagnostic::Result;
use crate::resolve::Hint;
use crate::spec::sql::fold_case;
use crate::spec::{Format, Reading};
use crate::time::Zone;
use crate::value::Column;

/// Rows as a file holds them, with only the wanted columns.
pub struct Raw {
    pub lines: Lines,
    pub columns: Vec<Cells>,
    /// The text that the ranges of `records` and of [`Cells::Text`] point into.
    pub text: Vec<u8>,
    /// Empty for a columnar file.
    pub records: Vec<Range<u32>>,
    /// The rows that have no cells to judge, each with its reason.
    pub broken: Vec<(u32, String)>,
}

pub enum Cells {
    Missing,
    /// Empty for null.
    Text(Vec<Range<u32>>),
    /// With a fault for each value that has no counterpart in the language.
    Typed(Column, Notes),
}

pub enum Piece {
    Text(Block),
    RowGroup(usize),
    /// With the number of its first row.
    Batch(RecordBatch, u64),
}

pub type Pieces<'a> = Box<dyn Iterator<Item = Result<Piece>> + Send + 'a>;

/// A file whose header is read.
pub struct Opened {
    pub file: DataFile,
    pub names: Vec<String>,
    /// Likely reasons for a column to be missing.
    pub hints: Vec<Hint>,
    layout: Layout,
}

enum Layout {
    Csv(csv::Layout),
    JsonLines,
    Parquet(parquet::Layout),
    Arrow(arrow_schema::SchemaRef),
}

impl Opened {
    pub fn new(file: DataFile, reading: &Reading) -> Result<Opened> {
        let mut hints = Vec::new();
        let (names, layout) = match file.format {
            Format::Csv => csv::open(&file, reading, &mut hints).map(|(names, layout)| (names, Layout::Csv(layout)))?,
            Format::JsonLines => (jsonl::names(&file, reading)?, Layout::JsonLines),
            Format::Parquet => {
                parquet::open(&file).map(|layout| (columnar::names(layout.schema()), Layout::Parquet(layout)))?
            }
            Format::Arrow => ipc::schema(&file).map(|schema| (columnar::names(&schema), Layout::Arrow(schema)))?,
        };
        Ok(Opened { file, names, hints, layout })
    }

    /// The names of the columns that cannot be read.
    pub fn unfit(&self) -> Vec<&str> {
        let mut seen = hashbrown::HashSet::new();
        let schema = match &self.layout {
            Layout::Parquet(layout) => Some(layout.schema()),
            Layout::Arrow(schema) => Some(schema),
            _ => None,
        };
        let empty = schema.map(|schema| RecordBatch::new_empty(schema.clone()));
        let refused = |name: &str| {
            empty.as_ref().is_some_and(|empty| columnar::raw(empty, 1, &[Some(name)], &self.file, Zone::UTC).is_err())
        };
        self.names
            .iter()
            .map(String::as_str)
            .filter(|name| !seen.insert(fold_case(name)) || name.trim().is_empty() || refused(name))
            .collect()
    }

    /// A value of a columnar file's own metadata.
    pub fn metadata(&self, key: &str) -> Option<String> {
        match &self.layout {
            Layout::Parquet(layout) => layout.schema().metadata().get(key).cloned(),
            Layout::Arrow(schema) => schema.metadata().get(key).cloned(),
            _ => None,
        }
    }

    /// The places in `names` of a column, which is given in folded case.
    pub fn places(&self, key: &str) -> impl Iterator<Item = usize> {
        self.names.iter().enumerate().filter(move |(_, name)| fold_case(name) == key).map(|(place, _)| place)
    }

    /// A columnar file starts with a piece of no rows, which tells its types. With `types_only` that is all.
    pub fn pieces<'a>(&'a self, reading: &Reading, types_only: bool) -> Result<Pieces<'a>> {
        let text = |blocks: blocks::Blocks| Box::new(blocks.map(|block| block.map(Piece::Text))) as Pieces<'a>;
        let (schema, rest): (_, Pieces<'a>) = match &self.layout {
            Layout::Csv(layout) => return layout.blocks(&self.file, reading).map(text),
            Layout::JsonLines => return jsonl::blocks(&self.file, reading).map(text),
            Layout::Parquet(layout) => {
                (layout.schema(), Box::new((0..layout.row_groups()).map(|group| Ok(Piece::RowGroup(group)))))
            }
            Layout::Arrow(schema) => (schema, ipc::pieces(&self.file)?),
        };
        let empty = Ok(Piece::Batch(RecordBatch::new_empty(schema.clone()), 1));
        Ok(Box::new([empty].into_iter().chain(rest.take(if types_only { 0 } else { usize::MAX }))))
    }

    /// Hands a piece's rows to `each`, in one or more parts. `wanted` holds column names in folded case.
    pub fn decode(
        &self,
        piece: Piece,
        wanted: &[String],
        reading: &Reading,
        mut each: impl FnMut(Raw) -> Result<()>,
    ) -> Result<()> {
        let places: Vec<Option<usize>> = wanted.iter().map(|key| self.places(key).next()).collect();
        let names: Vec<Option<&str>> =
            places.iter().map(|place| place.map(|place| self.names[place].as_str())).collect();
        let mut batch =
            |batch: RecordBatch, first| each(columnar::raw(&batch, first, &names, &self.file, reading.zone)?);
        match (piece, &self.layout) {
            (Piece::Batch(rows, first), _) => batch(rows, first),
            (Piece::RowGroup(group), Layout::Parquet(layout)) => layout.read(&self.file, group, &names, batch),
            (Piece::Text(block), Layout::Csv(layout)) => each(layout.split(block, &places)),
            (Piece::Text(block), _) => each(jsonl::split(block, wanted)),
            (Piece::RowGroup(_), _) => unreachable!("only Parquet has row groups"),
        }
    }

    /// About how many of the file's bytes a piece stands for.
    pub fn weight(&self, piece: &Piece) -> u64 {
        match (piece, &self.layout) {
            (Piece::Text(block), _) => block.stored_bytes,
            (Piece::RowGroup(_), Layout::Parquet(layout)) => self.file.bytes / layout.row_groups() as u64,
            (Piece::Batch(batch, _), _) if batch.num_rows() > 0 => batch.get_array_memory_size() as u64,
            _ => 0,
        }
    }
}
