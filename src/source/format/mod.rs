//! File formats, one a file. Each gives a file's column names, cuts it into pieces, and turns a piece into [`Raw`]
//! rows. Cutting is quick and runs in order; the pieces are decoded in parallel.

mod blocks;
mod columnar;
mod csv;
#[cfg(feature = "lake")]
mod delta;
mod ipc;
pub mod journal;
pub mod jsonl;
mod parquet;

use std::ops::Range;
use std::path::Path;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
pub use blocks::{Block, count_lines};

use super::cells::{Decimals, Notes};
use super::files::DataFile;
use crate::base::diagnostic::Result;
use crate::log::Lines;
use crate::resolve::Hint;
use crate::spec::sql::ColumnKeys;
use crate::spec::{Format, Reading, Source};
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
    pub broken: Vec<Broken>,
    /// For rows that were posted to a server.
    pub stamps: Option<Vec<i64>>,
}

/// A row that has no cells to judge.
pub struct Broken {
    pub row: u32,
    pub reason: String,
    /// It may be empty.
    pub advice: &'static str,
}

/// The advice for text that holds `\"` and does not split as it should.
pub const FOR_BACKSLASHES: &str = "if a backslash escapes quotes, as Spark writes them, set escape = '\\'";

pub enum Cells {
    Missing,
    /// Empty for null.
    Text(Vec<Range<u32>>),
    /// Likewise, but in some rows the cell's quotes are escaped in a way that the source does not state.
    Garbled {
        cells: Vec<Range<u32>>,
        rows: Vec<u32>,
    },
    Decimals(Decimals),
    /// With a fault for each value that has no counterpart in the language.
    Typed(Column, Notes),
}

pub enum Piece {
    Text(Block),
    /// A file of a Delta table counts as one.
    RowGroup(usize),
    /// With the number of its first row.
    Batch(RecordBatch, u64),
}

pub type Pieces<'a> = Box<dyn Iterator<Item = Result<Piece>> + Send + 'a>;

const WHOLE: Range<usize> = 0..usize::MAX;

/// A file whose header is read.
pub struct Opened {
    pub file: DataFile,
    pub names: Vec<String>,
    /// Those of its source.
    pub keys: ColumnKeys,
    /// Likely reasons for a column to be missing.
    pub hints: Vec<Hint>,
    /// The pieces that are to be read. Only a cluster's task leaves any out.
    pub share: Range<usize>,
    /// Whether it is of the journal that is being served or verified. It grows, and so has no digest.
    pub is_served: bool,
    layout: Layout,
}

enum Layout {
    Csv(csv::Layout),
    JsonLines,
    /// With the name of the source whose events are read.
    Journal(String, Box<journal::Cover>),
    Parquet(parquet::Layout),
    Arrow(SchemaRef),
    #[cfg(feature = "lake")]
    Delta(delta::Part),
}

impl Layout {
    fn schema(&self) -> Option<&SchemaRef> {
        match self {
            Layout::Csv(_) | Layout::JsonLines | Layout::Journal(..) => None,
            Layout::Parquet(layout) => Some(layout.schema()),
            Layout::Arrow(schema) => Some(schema),
            #[cfg(feature = "lake")]
            Layout::Delta(part) => Some(part.schema()),
        }
    }
}

impl Opened {
    pub fn new(file: DataFile, source: &Source) -> Result<Opened> {
        let (mut hints, reading, name) = (Vec::new(), &source.reading, &source.name.text);
        let (names, layout) = match file.format {
            Format::Csv => csv::open(&file, reading, &mut hints).map(|(names, layout)| (names, Layout::Csv(layout)))?,
            Format::JsonLines => (jsonl::names(&file, reading)?, Layout::JsonLines),
            Format::Parquet => {
                parquet::open(&file).map(|layout| (columnar::names(layout.schema()), Layout::Parquet(layout)))?
            }
            Format::Arrow => ipc::schema(&file).map(|schema| (columnar::names(&schema), Layout::Arrow(schema)))?,
            Format::Journal => {
                journal::open(&file, name).map(|(names, cover)| (names, Layout::Journal(name.clone(), cover.into())))?
            }
            Format::Delta => unreachable!("a Delta table is opened whole"),
        };
        Ok(Opened { hints, layout, ..Opened::named(file, names) })
    }

    /// A file that is not looked at: one of JSON Lines whose fields are known, or one that will not be read.
    pub fn named(file: DataFile, names: Vec<String>) -> Opened {
        Opened {
            file,
            names,
            keys: ColumnKeys::default(),
            hints: Vec::new(),
            share: WHOLE,
            is_served: false,
            layout: Layout::JsonLines,
        }
    }

    /// Its rows add no columns: a server must find those that it did at its start, whatever has been posted since.
    pub fn served(file: DataFile, source: &Source) -> Result<Opened> {
        let layout = Layout::Journal(source.name.text.clone(), journal::Cover::read(&file)?.into());
        Ok(Opened { is_served: true, layout, ..Opened::named(file, Vec::new()) })
    }

    pub fn cover(&self) -> Option<&journal::Cover> {
        if let Layout::Journal(_, cover) = &self.layout { Some(cover) } else { None }
    }

    /// The pieces at which reading can start.
    pub fn starts(&self) -> impl ExactSizeIterator<Item = usize> + use<> {
        let groups = if let Layout::Parquet(layout) = &self.layout { layout.row_groups() } else { 0 };
        (0..groups.max(1)).map(|group| if group == 0 { 0 } else { group + 1 })
    }

    /// The version of a Delta table that is read, and its files.
    #[cfg(feature = "lake")]
    pub fn of_table(root: &Path, version: Option<u64>) -> Result<(u64, Vec<Opened>)> {
        delta::open(root, version)
    }

    #[cfg(not(feature = "lake"))]
    pub fn of_table(root: &Path, _: Option<u64>) -> Result<(u64, Vec<Opened>)> {
        crate::base::diagnostic::Doing::doing(Err(crate::storage::lacks_lake("Delta tables")), || {
            format!("read {}", root.display())
        })
    }

    /// The names of the columns that cannot be read.
    pub fn unfit(&self) -> Vec<&str> {
        let mut seen = hashbrown::HashSet::new();
        let empty = self.layout.schema().map(|schema| RecordBatch::new_empty(schema.clone()));
        let refused = |name: &str| {
            empty.as_ref().is_some_and(|empty| {
                columnar::raw(empty, Lines::default(), &[Some(name)], &self.file, Zone::UTC).is_err()
            })
        };
        self.names
            .iter()
            .map(String::as_str)
            .filter(|name| !seen.insert(self.keys.of(name)) || name.trim().is_empty() || refused(name))
            .collect()
    }

    /// A value of a columnar file's own metadata.
    pub fn metadata(&self, key: &str) -> Option<String> {
        self.layout.schema()?.metadata().get(key).cloned()
    }

    /// The places in `names` of a column, which is given by its key.
    pub fn places(&self, key: &str) -> impl Iterator<Item = usize> {
        self.names.iter().enumerate().filter(move |(_, name)| self.keys.of(name) == key).map(|(place, _)| place)
    }

    /// A columnar file starts with a piece of no rows, which tells its types. With `types_only` that is all.
    pub fn pieces<'a>(&'a self, reading: &Reading, types_only: bool) -> Result<Pieces<'a>> {
        let text = |blocks: blocks::Blocks| Box::new(blocks.map(|block| block.map(Piece::Text))) as Pieces<'a>;
        let (schema, rest): (_, Pieces<'a>) = match &self.layout {
            Layout::Csv(layout) => return layout.blocks(&self.file, reading).map(text),
            Layout::JsonLines => return jsonl::blocks(&self.file, reading).map(text),
            Layout::Journal(..) => return journal::pieces(&self.file),
            Layout::Parquet(layout) => {
                (layout.schema(), Box::new((0..layout.row_groups()).map(|group| Ok(Piece::RowGroup(group)))))
            }
            Layout::Arrow(schema) => (schema, ipc::pieces(&self.file)?),
            #[cfg(feature = "lake")]
            Layout::Delta(part) => (part.schema(), Box::new([Ok(Piece::RowGroup(0))].into_iter())),
        };
        let empty = Ok(Piece::Batch(RecordBatch::new_empty(schema.clone()), 1));
        Ok(Box::new([empty].into_iter().chain(rest.take(if types_only { 0 } else { usize::MAX }))))
    }

    /// Hands a piece's rows to `each`, in one or more parts. `wanted` holds the keys of columns.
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
        let mut numbered =
            |batch: RecordBatch, lines| each(columnar::raw(&batch, lines, &names, &self.file, reading.zone)?);
        let mut batch = |batch: RecordBatch, first| {
            let lines = Lines::run(first, batch.num_rows());
            numbered(batch, lines)
        };
        match (piece, &self.layout) {
            (Piece::Batch(rows, first), _) => batch(rows, first),
            (Piece::RowGroup(group), Layout::Parquet(layout)) => layout.read(&self.file, group, &names, batch),
            #[cfg(feature = "lake")]
            (Piece::RowGroup(_), Layout::Delta(part)) => part.read(&self.file, &names, numbered),
            (Piece::Text(block), Layout::Csv(layout)) => each(layout.split(block, &places)),
            (Piece::Text(block), Layout::Journal(source, _)) => {
                each(journal::split(block, &self.file, source, wanted, &self.keys)?)
            }
            (Piece::Text(block), _) => each(jsonl::split(block, wanted, &self.keys)),
            (Piece::RowGroup(_), _) => unreachable!("only Parquet has row groups"),
        }
    }

    /// About how many of the file's bytes a piece stands for.
    pub fn weight(&self, piece: &Piece) -> u64 {
        match (piece, &self.layout) {
            (Piece::Text(block), _) => block.stored_bytes,
            (Piece::RowGroup(_), Layout::Parquet(layout)) => self.file.stat.bytes / layout.row_groups() as u64,
            (Piece::RowGroup(_), _) => self.file.stat.bytes,
            (Piece::Batch(batch, _), _) if batch.num_rows() > 0 => batch.get_array_memory_size() as u64,
            _ => 0,
        }
    }
}
