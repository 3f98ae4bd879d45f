//! Reads a matrix back with every value as it is stored. A log's rules would trim text, and take some for null.
//!
//! CSV holds no types. Each column is read as the type that is expected of it, or else as the first that fits.

use std::path::Path;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::value::RawValue;

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::parallel::par_map;
use crate::base::progress::Meter;
use crate::matrix::{Matrix, csv};
use crate::series::Series;
use crate::source::files;
use crate::source::format::{Opened, Piece, Raw, RawCells, count_lines};
use crate::spec::sql::fold_case;
use crate::spec::{Format, Source};
use crate::storage;
use crate::time::{Zone, iso};
use crate::value::{Builder, Column, Type, Value, canonical};

/// How to read the text of a CSV matrix.
#[derive(Clone, Default)]
pub struct Expected {
    pub columns: Vec<(String, Type)>,
    pub verbatim: bool,
}

pub struct Exact {
    pub matrix: Matrix,
    /// The columns that hold what no matrix does, such as NaN, which was read as the nearest value that one can.
    pub recast: Vec<String>,
    /// What the file has beside the matrix, and was left out. Other tools may take it for a row or a column.
    pub extras: Vec<&'static str>,
}

/// One file, or a folder of parts.
pub struct MatrixFile {
    name: String,
    /// At least one.
    parts: Vec<Opened>,
    is_folder: bool,
    source: Source,
}

impl MatrixFile {
    pub fn open(path: &Path) -> Result<MatrixFile> {
        let mut source = Source::loose(path, Zone::UTC);
        source.reading.is_strict = true;
        let name = path.display();
        let files = files::list(&source, Path::new("")).map_err(|error| Diagnostic::new(error.to_string().trim()))?;
        let is_folder = files[0].path != path;
        let parts = par_map(files, |file| Opened::new(file, &source)).into_iter().collect::<Result<Vec<_>>>()?;
        let opened = &parts[0];
        if let Some(odd) =
            parts.iter().find(|part| (&part.names, part.file.format) != (&opened.names, opened.file.format))
        {
            let odd = odd.file.name();
            let first = opened.file.name();
            return Err(
                Diagnostic::new(format!("{odd} has other columns than {first}, or is of another format")).into()
            );
        }
        let problem = match opened.unfit().into_iter().find(|name| !name.is_empty()) {
            Some(column) => format!("the column `{column}` of {name} shares its name, or holds maps or nested lists"),
            None if opened.names.iter().all(String::is_empty) => format!("{name} has no columns"),
            None => return Ok(MatrixFile { name: name.to_string(), parts, is_folder, source }),
        };
        Err(Diagnostic::new(problem).into())
    }

    /// Fails unless there is a folder, or a file whose name tells a matrix's format.
    pub fn find(path: &Path) -> Result<()> {
        let problem =
            match (storage::stat(path).and_then(|stat| storage::open(path, &stat)), files::by_extension(path).0) {
                (Err(_), _) if storage::is_folder(path).unwrap_or(false) => return Ok(()),
                (Err(error), _) => error.to_string(),
                (_, Some(Format::Csv | Format::Parquet | Format::Arrow)) => return Ok(()),
                (_, Some(Format::Journal)) => "it is one segment of a journal, whose folder `verify` takes".into(),
                _ => "a matrix's name ends in .parquet, .csv or .arrow".into(),
            };
        Err(Diagnostic::new(format!("cannot read {}: {problem}", path.display())).into())
    }

    pub fn has_types(&self) -> bool {
        !self.parts[0].file.is_text()
    }

    /// The hash that a build put in the file's metadata.
    pub fn stated_hash(&self) -> Option<String> {
        self.parts[0].metadata("backfold.hash").filter(|_| !self.is_folder)
    }

    pub fn read(&self, expected: &Expected, meter: &dyn Meter) -> Result<Exact> {
        // A pandas index is a column with no name.
        let stored: Vec<&String> = self.parts[0].names.iter().filter(|name| !name.is_empty()).collect();
        let column = |name: &&String| {
            let name = if expected.verbatim || self.has_types() { name } else { csv::restore(name) };
            let known = expected.columns.iter().find(|(known, _)| known == name);
            known.cloned().unwrap_or((name.into(), Type::Null))
        };
        let (names, mut types): (Vec<String>, Vec<Type>) = stored.iter().map(column).unzip();
        let keys: Vec<String> = stored.iter().map(|name| fold_case(name)).collect();
        let has_blank_line = AtomicBool::new(false);
        loop {
            meter.start(&format!("reading {}", self.name), self.parts.iter().map(|part| part.file.stat.bytes).sum());
            let pass = |part| self.pass(part, &keys, &types, expected.verbatim, &has_blank_line, meter);
            let parts = self.parts.iter().map(pass).collect::<Result<Vec<_>>>()?.concat();
            let of_column = |column: usize| parts.iter().map(move |part| &part[column]);
            let widest = |column: usize| {
                let wider = |a: Type, b: Type| {
                    a.unite(&b)
                        .filter(|_| a == b || a != Type::Bool && b != Type::Bool || a == Type::Null || b == Type::Null)
                };
                let found = of_column(column).map(|(series, _)| series.ty.clone());
                found.reduce(|a, b| wider(a, b).unwrap_or(Type::Text)).unwrap_or(types[column].clone())
            };
            types = (0..keys.len()).map(widest).collect();
            if (0..keys.len()).all(|column| of_column(column).all(|(series, _)| series.ty == types[column]))
                || self.has_types()
            {
                // Of a columnar file, only batches of long integers can differ in type.
                let joined = |column: usize| {
                    Series::concat(
                        &types[column],
                        &Vec::from_iter(of_column(column).map(|(series, _)| series.as_type(&types[column], Zone::UTC))),
                    )
                };
                let recast = (0..keys.len())
                    .filter(|column| of_column(*column).any(|(_, recast)| *recast))
                    .map(|column| names[column].clone());
                let extras = [
                    (stored.len() < self.parts[0].names.len(), "a column with no name"),
                    (has_blank_line.load(Relaxed), "a blank line"),
                    (self.parts.iter().any(Opened::has_other_delimiter), "another delimiter than the comma"),
                ];
                return Ok(Exact {
                    extras: extras.into_iter().filter(|(is_there, _)| *is_there).map(|(_, extra)| extra).collect(),
                    recast: recast.collect(),
                    matrix: Matrix { columns: (0..keys.len()).map(joined).collect(), names },
                });
            }
        }
    }

    /// For each batch and column, its values and whether any was recast.
    fn pass(
        &self,
        opened: &Opened,
        keys: &[String],
        types: &[Type],
        verbatim: bool,
        has_blank_line: &AtomicBool,
        meter: &dyn Meter,
    ) -> Result<Vec<Vec<(Series, bool)>>> {
        let reading = &self.source.reading;
        let batch = |raw: &Raw| {
            if let Some(broken) = raw.broken.first() {
                let place = format!("{} {}", crate::source::place_in(&opened.file), raw.lines.get(broken.row as usize));
                return Err(Diagnostic::new(format!("{place}: {}", broken.reason)).into());
            }
            let column = |((cells, ty), key): ((&RawCells, &Type), &String)| {
                let (column, recast) = match cells {
                    RawCells::Typed(column, notes) => (column.clone(), notes.floored + notes.recast > 0),
                    RawCells::Decimals(decimals) => (decimals.nearest.clone(), decimals.rounded() > 0),
                    RawCells::Text(cells) | RawCells::Garbled { cells, .. } | RawCells::AmongObjects { cells, .. } => {
                        (text_column(&raw.text, cells, ty, verbatim), false)
                    }
                    RawCells::Missing => (Column::all_null(ty.clone(), raw.lines.len()), false),
                };
                match column.faults.first() {
                    Some((row, fault)) => {
                        let place =
                            format!("{} {}", crate::source::place_in(&opened.file), raw.lines.get(*row as usize));
                        Err(Diagnostic::new(format!("{place}: `{key}`: {}", fault.message)).into())
                    }
                    None => Ok((column.into(), recast)),
                }
            };
            raw.columns.iter().zip(types).zip(keys).map(column).collect::<Result<Vec<_>>>()
        };
        let piece = |piece: Result<_>| {
            let piece = piece?;
            let mut batches = Vec::new();
            meter.advance(opened.weight(&piece));
            let line_ends = if let Piece::Text(block) = &piece { count_lines(&block.text) } else { 0 };
            let each = |raw: Raw| {
                let lines_of = |record: &std::ops::Range<u32>| {
                    1 + count_lines(&raw.text[record.start as usize..record.end as usize])
                };
                has_blank_line.fetch_or(line_ends > raw.records.iter().map(lines_of).sum::<u64>(), Relaxed);
                batch(&raw).map(|batch| batches.push(batch))
            };
            opened.decode(piece, crate::source::format::Wanted { keys, depths: &[] }, reading, each).map(|()| batches)
        };
        Ok(par_map(opened.pieces(reading, false)?, piece).into_iter().collect::<Result<Vec<_>>>()?.concat())
    }
}

fn text_column(text: &[u8], cells: &[std::ops::Range<u32>], expected: &Type, verbatim: bool) -> Column {
    // A quote just before an empty cell makes it the empty string.
    let cell = |cell: &std::ops::Range<u32>| {
        let start = cell.start as usize;
        let end = cell.end as usize;
        (start < end || text[..start].ends_with(b"\"")).then(|| str::from_utf8(&text[start..end]))
    };
    let read_as = |ty: &Type| {
        let mut builder = Builder::with_capacity(ty.clone(), cells.len());
        for cell in cells.iter().map(cell) {
            match (cell, ty) {
                (None, _) => builder.push_null(),
                (Some(Ok(text)), Type::Text) => builder.push_text(if verbatim { text } else { csv::restore(text) }),
                (Some(Ok("")), _) => builder.push_null(),
                (Some(Ok(text)), _) => builder.push(parse(text, ty)?),
                (Some(Err(_)), _) => builder.push(Value::fault("its bytes are not UTF-8 text")),
            }
        }
        Some(builder.finish())
    };
    // The empty string is a value only in text, and a column that may be text must keep it.
    let has_empty = || cells.iter().map(cell).any(|cell| cell == Some(Ok("")));
    let others = [Type::Int, Type::Float, Type::Bool, Type::Date, Type::Time];
    let candidates = [expected].into_iter().chain(&others).filter(|ty| **ty == Type::Text || !has_empty());
    candidates.chain([&Type::Text]).find_map(read_as).unwrap_or_else(|| unreachable!("any cell can be text"))
}

/// The value that a cell spells, unless reading it as this type would lose something.
fn parse(text: &str, ty: &Type) -> Option<Value> {
    let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let is_padded = matches!(digits, [b'0', b'0'..=b'9', ..] | [b'+', ..]);
    let stamp = || iso::parse(text.as_bytes()).filter(|stamp| !stamp.floored);
    match ty {
        Type::Int if !is_padded => text.parse().ok().map(Value::Int),
        Type::Float if !(is_padded || digits.len() > 15 && digits.iter().all(u8::is_ascii_digit)) => {
            let number: f64 = fast_float2::parse(text).ok()?;
            canonical(number).filter(|kept| kept.to_bits() == number.to_bits()).map(Value::Float)
        }
        Type::Bool => {
            ["false", "true"].iter().position(|word| word.eq_ignore_ascii_case(text)).map(|flag| Value::Bool(flag == 1))
        }
        Type::Date => stamp().filter(|stamp| stamp.kind == iso::Kind::Date).map(|stamp| Value::Date(stamp.date())),
        Type::Time => stamp().map(|stamp| Value::Time(stamp.instant(Zone::UTC))),
        Type::List(item) => {
            let item = |raw: &&RawValue| match (serde_json::from_str::<Option<String>>(raw.get()), &**item) {
                (Ok(None), _) => Some(Value::Null),
                (Ok(Some(text)), Type::Text) => Some(Value::text(&text)),
                (Ok(Some(text)), Type::Time | Type::Date) => parse(&text, item),
                _ => parse(raw.get(), item),
            };
            serde_json::from_str::<Vec<&RawValue>>(text).ok()?.iter().map(item).collect::<Option<_>>().map(Value::List)
        }
        _ => None,
    }
}
