//! File formats, one a file. Each gives a file's column names, cuts it into pieces, and turns a piece into [`Raw`]
//! rows. Cutting is quick and runs in order; the pieces are decoded in parallel.

mod blocks;
mod columnar;
mod csv;
#[cfg(feature = "lake")]
mod delta;
mod fields;
mod ipc;
pub mod journal;
mod json;
pub mod jsonl;
mod nested;
mod parquet;
mod records;
pub mod redact;
mod remembered;
pub mod stretch;
mod xlsx;
mod xml;

use std::ops::Range;
use std::path::Path;
use std::sync::OnceLock;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
pub use blocks::{Block, LONGEST_RECORD, count_lines, decoded};
pub use fields::{Fields, Presence, Spellings};
use hashbrown::HashMap;
use stretch::Stretch;

use super::cells::{Decimals, Notes};
use super::files::DataFile;
use super::rejects::Reason;
use crate::base::diagnostic::Result;
use crate::log::Lines;
use crate::resolve::Hint;
use crate::series::memory_pool::MemoryPool;
use crate::spec::sql::ColumnKeys;
use crate::spec::{Format, Reading, Source};
use crate::time::Zone;
use crate::value::Column;

/// Rows as a file holds them, with only the wanted columns.
pub struct Raw {
    pub lines: Lines,
    pub columns: Vec<RawCells>,
    /// The text that the ranges of `records` and of [`RawCells::Text`] point into.
    pub text: Vec<u8>,
    /// Empty for a columnar file.
    pub records: Vec<Range<u32>>,
    pub broken: Vec<Broken>,
    /// For rows that were posted to a server.
    pub stamps: Option<Vec<i64>>,
}

impl Raw {
    /// Rows with no columns yet, and no text.
    pub fn of_lines(lines: Lines) -> Raw {
        Raw { lines, columns: Vec::new(), text: Vec::new(), records: Vec::new(), broken: Vec::new(), stamps: None }
    }

    /// The text of a record or a cell.
    #[inline]
    pub fn slice(&self, range: &Range<u32>) -> &[u8] {
        &self.text[range.start as usize..range.end as usize]
    }
}

/// A row that cannot be split into cells.
pub struct Broken {
    pub row: u32,
    pub reason: Reason,
}

/// The advice for text that holds `\"` and does not split as it should.
pub const FOR_BACKSLASHES: &str = "if a backslash escapes quotes, as Spark writes them, set escape = '\\'";

pub enum RawCells {
    Missing,
    /// Empty for null.
    Text(Vec<Range<u32>>),
    /// Likewise, but in some rows the text is not the whole cell.
    Garbled {
        cells: Vec<Range<u32>>,
        rows: Vec<u32>,
        how: Garbling,
    },
    /// Like `Text`, but in some rows of JSON the column is an object. It is null there, unless it must be a list.
    AmongObjects {
        cells: Vec<Range<u32>>,
        rows: Vec<u32>,
    },
    Decimals(Decimals),
    /// With a fault for each value that has no counterpart in the language.
    Typed(Column, Notes),
}

#[derive(Clone, Copy)]
pub enum Garbling {
    /// Its quotes are escaped in a way that the source does not state.
    Escapes,
    /// An element of XML stands twice.
    Repeated,
}

/// The columns to decode.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub keys: &'a [String],
    /// For each, how many lists deep it is read. Without it, none is.
    pub depths: &'a [usize],
}

impl Wanted<'_> {
    fn depth_of(self, key: &str) -> usize {
        self.keys.iter().zip(self.depths).find(|(own, _)| *own == key).map_or(0, |(_, depth)| *depth)
    }
}

/// The most columns that the records of a document can bring.
const MOST_FIELDS: usize = 100_000;

pub enum Piece {
    Text(Block),
    Records(records::Records),
    /// One row group of Parquet, or any of a file of a Delta table. The range may go on past the last.
    RowGroups(Range<usize>),
    Batch {
        rows: RecordBatch,
        /// Counted from 1.
        first_row: u64,
    },
}

pub type Pieces<'a> = Box<dyn Iterator<Item = Result<Piece>> + Send + 'a>;

/// A file whose header is read.
pub struct Opened {
    pub file: DataFile,
    pub names: Vec<String>,
    pub presence: Presence,
    /// Those of its source.
    pub keys: ColumnKeys,
    /// Likely reasons for a column to be missing.
    pub hints: Vec<Hint>,
    /// Those that are to be read.
    pub stretches: Vec<Stretch>,
    pub needs_digest: bool,
    /// Whether it may still be written to, as a journal is that is being served. It then has no digest.
    pub is_growing: bool,
    /// How much earlier than they are a journal's stamps are read.
    pub backdating: i64,
    layout: FileLayout,
    /// For a file that is only remembered, the same once it is opened after all.
    reopened: OnceLock<Box<Opened>>,
    /// Made at its first use, by when `keys` is set.
    places_by_key: OnceLock<HashMap<String, Vec<usize>>>,
}

enum FileLayout {
    Csv(csv::CsvLayout),
    Sheet {
        sheet: xlsx::Sheet,
        layout: csv::CsvLayout,
    },
    JsonLines,
    Json,
    Xml {
        /// The elements that some record has twice.
        repeated: Vec<String>,
    },
    Journal {
        /// The name of the source whose events are read.
        source: String,
        segment: Box<journal::SegmentInfo>,
    },
    Parquet(parquet::ParquetLayout),
    Arrow(SchemaRef),
    #[cfg(feature = "lake")]
    Delta(delta::DeltaFile),
}

impl FileLayout {
    fn schema(&self) -> Option<&SchemaRef> {
        match self {
            FileLayout::Csv(_) | FileLayout::JsonLines | FileLayout::Journal { .. } => None,
            FileLayout::Sheet { .. } | FileLayout::Json | FileLayout::Xml { .. } => None,
            FileLayout::Parquet(layout) => Some(layout.schema()),
            FileLayout::Arrow(schema) => Some(schema),
            #[cfg(feature = "lake")]
            FileLayout::Delta(part) => Some(part.schema()),
        }
    }
}

impl Opened {
    pub fn new(file: DataFile, source: &Source) -> Result<Opened> {
        if let Some(outline) = file.outline.clone() {
            return Opened::remembered(file, &outline, source);
        }
        let mut hints = Vec::new();
        let (names, layout) = match file.format {
            Format::Csv => {
                let (names, layout) = csv::open(&file, &source.reading, &mut hints)?;
                (names, FileLayout::Csv(layout))
            }
            Format::JsonLines | Format::Json => {
                let fields = jsonl::fields(&file, &source.reading)?;
                return Ok(Opened::with_fields(file, fields));
            }
            Format::Xml => {
                let xml::Columns { names, repeated } = xml::columns(&file, &source.reading)?;
                (names, FileLayout::Xml { repeated })
            }
            Format::Xlsx => {
                let sheet = xlsx::Sheet::read(&file, &source.reading)?;
                let (names, layout) = csv::open(&sheet.text, &source.reading.of_sheet(), &mut hints)?;
                (names, FileLayout::Sheet { sheet, layout })
            }
            Format::Parquet => {
                let layout = parquet::open(&file)?;
                (nested::names(layout.schema()), FileLayout::Parquet(layout))
            }
            Format::Arrow => {
                let schema = ipc::schema(&file)?;
                (nested::names(&schema), FileLayout::Arrow(schema))
            }
            Format::Journal => {
                let (names, segment) = journal::open(&file, &source.name.text)?;
                (names, FileLayout::Journal { source: source.name.text.clone(), segment: segment.into() })
            }
            Format::Delta => unreachable!("a Delta table is opened whole"),
        };
        Ok(Opened { hints, layout, ..Opened::named(file, names) })
    }

    /// A file of JSON whose fields are known.
    pub fn with_fields(file: DataFile, Fields { names, presence }: Fields) -> Opened {
        let layout = if file.format == Format::Json { FileLayout::Json } else { FileLayout::JsonLines };
        Opened { layout, presence, ..Opened::named(file, names) }
    }

    /// A file that is not looked at, since it will not be read.
    pub fn named(file: DataFile, names: Vec<String>) -> Opened {
        Opened {
            file,
            names,
            presence: Presence::default(),
            keys: ColumnKeys::default(),
            hints: Vec::new(),
            stretches: vec![Stretch::Whole],
            needs_digest: true,
            is_growing: false,
            backdating: 0,
            layout: FileLayout::JsonLines,
            reopened: OnceLock::new(),
            places_by_key: OnceLock::new(),
        }
    }

    /// Its rows add no columns: a server must find those that it did at its start, whatever has been posted since.
    pub fn growing_journal(file: DataFile, source: &Source) -> Result<Opened> {
        let layout = FileLayout::Journal {
            source: source.name.text.clone(),
            segment: journal::SegmentInfo::read(&file)?.into(),
        };
        Ok(Opened { is_growing: true, layout, ..Opened::named(file, Vec::new()) })
    }

    pub fn segment(&self) -> Option<&journal::SegmentInfo> {
        if let FileLayout::Journal { segment, .. } = &self.layout { Some(segment) } else { None }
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

    /// The names of the columns that it stores as lists of objects, with or without lists between.
    pub fn lists_of_objects(&self) -> Vec<String> {
        match &self.file.outline {
            Some(outline) => outline.lists_of_objects.clone(),
            None => self.layout.schema().map_or_else(Vec::new, |schema| nested::lists_of_objects(schema)),
        }
    }

    /// Likely reasons for a column to be missing from a file of JSON or XML, whose names can be found elsewhere.
    pub fn doubts(&self, reading: &Reading) -> Option<Hint> {
        let empty = |records: &str| {
            let name = self.file.name();
            Some(format!("{name} is empty, or holds no {records}: only the columns in `types` exist").into())
        };
        match self.file.format {
            _ if self.file.outline.is_some() => None,
            Format::JsonLines | Format::Json if self.names.is_empty() => empty("JSON object"),
            Format::JsonLines | Format::Json => jsonl::doubt(&self.file, reading),
            Format::Xml if self.names.is_empty() => empty("element of the name in `record`"),
            _ => None,
        }
    }

    /// The elements of XML that some record has twice.
    pub fn repeated(&self) -> &[String] {
        if let FileLayout::Xml { repeated } = &self.layout { repeated } else { &[] }
    }

    /// The names of the columns that cannot be read, or that no matrix could hold.
    pub fn unfit(&self) -> Vec<&str> {
        let mut seen = hashbrown::HashSet::new();
        let empty = self.layout.schema().map(|schema| RecordBatch::new_empty(schema.clone()));
        let has_unfit_type = |name: &str| {
            let Some(empty) = &empty else { return false };
            let is_nested = |raw: Raw| matches!(&raw.columns[0], RawCells::Typed(column, _) if column.ty.is_nested());
            columnar::raw(empty, Lines::default(), &[Some(name)], &self.file, Zone::UTC).map_or(true, is_nested)
        };
        let mut unfit = Vec::new();
        for name in &self.names {
            let is_repeated = !seen.insert(self.keys.of(name));
            if is_repeated || name.trim().is_empty() || has_unfit_type(name) {
                unfit.push(name.as_str());
            }
        }
        unfit
    }

    /// Whether it is delimited text, but not by commas.
    pub fn has_other_delimiter(&self) -> bool {
        matches!(&self.layout, FileLayout::Csv(layout) if !layout.has_commas())
    }

    /// A value of a columnar file's own metadata.
    pub fn metadata(&self, key: &str) -> Option<String> {
        self.layout.schema()?.metadata().get(key).cloned()
    }

    /// The places in `names` of a column, which is given by its key.
    pub fn places(&self, key: &str) -> impl Iterator<Item = usize> {
        let by_key = self.places_by_key.get_or_init(|| {
            let mut by_key = HashMap::<String, Vec<usize>>::new();
            for (place, name) in self.names.iter().enumerate() {
                by_key.entry(self.keys.of(name)).or_default().push(place);
            }
            by_key
        });
        by_key.get(key).into_iter().flatten().copied()
    }

    /// A columnar file starts with a piece of no rows, which tells its types. With `types_only` that is all.
    pub fn pieces<'a>(&'a self, reading: &Reading, types_only: bool) -> Result<Pieces<'a>> {
        let text = |blocks: blocks::Blocks| Box::new(blocks.map(|block| block.map(Piece::Text))) as Pieces<'a>;
        let (schema, rest): (_, Pieces<'a>) = match &self.layout {
            FileLayout::Csv(layout) => return layout.blocks(&self.file, reading).map(text),
            FileLayout::JsonLines => return jsonl::blocks(&self.file, reading).map(text),
            FileLayout::Sheet { sheet, layout } => return layout.blocks(&sheet.text, &reading.of_sheet()).map(text),
            FileLayout::Json => return json::blocks(&self.file, reading).map(records::pieces),
            FileLayout::Xml { .. } => return xml::blocks(&self.file, reading).map(records::pieces),
            FileLayout::Journal { .. } => return journal::pieces(&self.file, None),
            FileLayout::Parquet(layout) => (
                layout.schema(),
                Box::new((0..layout.row_groups()).map(|group| Ok(Piece::RowGroups(group..group + 1)))),
            ),
            FileLayout::Arrow(schema) => (schema, ipc::pieces(&self.file)?),
            #[cfg(feature = "lake")]
            FileLayout::Delta(part) => (part.schema(), Box::new([Ok(Piece::RowGroups(0..usize::MAX))].into_iter())),
        };
        let empty = Ok(Piece::Batch { rows: RecordBatch::new_empty(schema.clone()), first_row: 1 });
        Ok(Box::new([empty].into_iter().chain(rest.take(if types_only { 0 } else { usize::MAX }))))
    }

    /// Hands a piece's rows to `each`, in one or more parts.
    pub fn decode(
        &self,
        piece: Piece,
        wanted: Wanted<'_>,
        reading: &Reading,
        mut each: impl FnMut(Raw) -> Result<()>,
    ) -> Result<()> {
        let places: Vec<Option<usize>> = wanted.keys.iter().map(|key| self.places(key).next()).collect();
        let names: Vec<Option<&str>> =
            places.iter().map(|place| place.map(|place| self.names[place].as_str())).collect();
        // A field of a list's items is stored within that list.
        let lists = self.lists_of_objects();
        let outermost =
            |name| lists.iter().map(String::as_str).find(|list| nested::is_within(name, list)).unwrap_or(name);
        let stored = Vec::from_iter(names.iter().map(|name| name.map(outermost)));
        let mut numbered =
            |batch: RecordBatch, lines| each(columnar::raw(&batch, lines, &names, &self.file, reading.zone)?);
        let mut batch = |batch: RecordBatch, first| {
            let lines = Lines::run(first, batch.num_rows());
            numbered(batch, lines)
        };
        // A record that lacks a column has a cell in it all the same.
        let most_records = MemoryPool::current().fitting(32 * wanted.keys.len()).max(256);
        match (piece, &self.layout) {
            (Piece::Batch { rows, first_row }, _) => {
                let row_bytes = rows.get_array_memory_size() / rows.num_rows().max(1);
                let step = MemoryPool::current().fitting(4 * row_bytes.max(16));
                let mut starts = (0..rows.num_rows().max(1)).step_by(step);
                starts.try_for_each(|start| {
                    batch(rows.slice(start, step.min(rows.num_rows() - start)), first_row + start as u64)
                })
            }
            (Piece::RowGroups(groups), FileLayout::Parquet(layout)) => {
                layout.read(&self.file, groups.start, &stored, batch)
            }
            #[cfg(feature = "lake")]
            (Piece::RowGroups(groups), FileLayout::Delta(part)) => part.read(&self.file, groups, &stored, numbered),
            (Piece::Text(block), FileLayout::Csv(layout)) => each(layout.split(block, &places)),
            (Piece::Text(block), FileLayout::Journal { source, .. }) => {
                let mut raw = journal::split(block, &self.file, source, wanted.keys, &self.keys)?;
                raw.stamps.iter_mut().flatten().for_each(|stamp| *stamp -= self.backdating);
                each(raw)
            }
            (Piece::Text(block), FileLayout::Sheet { sheet, layout }) => {
                let raw = layout.split(block, &places);
                each(Raw { lines: sheet.rows_of(&raw.lines), ..raw })
            }
            (Piece::Text(block), _) => {
                let mut parts = jsonl::of_lines(block).cut(most_records).into_iter();
                parts.try_for_each(|part| each(jsonl::split(part, wanted.keys, &self.keys)))
            }
            (Piece::Records(block), FileLayout::Xml { .. }) => each(xml::split(block, wanted)),
            (Piece::Records(block), _) => block
                .cut(most_records)
                .into_iter()
                .try_for_each(|part| each(jsonl::split(part, wanted.keys, &self.keys))),
            (Piece::RowGroups(_), _) => unreachable!("only Parquet has row groups"),
        }
    }

    /// About how many of the file's bytes a piece stands for.
    pub fn weight(&self, piece: &Piece) -> u64 {
        match (piece, &self.layout) {
            (Piece::Text(block), FileLayout::Sheet { sheet, .. }) => {
                block.stored_bytes * self.file.stat.bytes / sheet.text.stat.bytes.max(1)
            }
            (Piece::Text(block), _) => block.stored_bytes,
            (Piece::Records(block), _) => block.stored_bytes,
            (Piece::RowGroups(_), FileLayout::Parquet(layout)) => self.file.stat.bytes / layout.row_groups() as u64,
            (Piece::RowGroups(_), _) => self.file.stat.bytes,
            (Piece::Batch { rows, .. }, _) if rows.num_rows() > 0 => rows.get_array_memory_size() as u64,
            _ => 0,
        }
    }
}
