//! Rows that are posted to a server. They are validated by the code that validates a file's, with the types fixed.

use std::ops::Range;

use serde::Serialize;

use crate::base::diagnostic::Result;
use crate::base::lists::place_of;
use crate::identity::{IdSchema, UNSTAMPED};
use crate::log::{Lines, Origins};
use crate::plan::{Field, RequestPath};
use crate::resolve::Schema;
use crate::series::Series;
use crate::source::cells::Decision;
pub use crate::source::format::jsonl::opens_a_document;
use crate::source::format::{Block, RawCells, jsonl};
use crate::source::validate::{Loss, Rejection, RowRules, RowValidator};
use crate::source::{CompiledSource, Log, ReadField, Reader, SourceRows};
use crate::spec::sql::ColumnKeys;
use crate::time::calendar::Period;
use crate::value::{Column, Type, Value};

#[derive(Clone, Copy, PartialEq)]
pub enum PostedAs {
    Event,
    Request,
}

/// Why a row, or a late cell of it, was not taken.
#[derive(Clone, Debug, Serialize)]
pub struct Refusal {
    pub line: u64,
    pub reasons: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub help: Vec<String>,
    /// Whether only late cells are lost.
    pub kept: bool,
    /// Whether all that is wrong with it is that it is past `--max-delay`.
    #[serde(skip)]
    pub is_too_late: bool,
}

impl Refusal {
    /// `help` may be empty.
    pub fn new(line: u64, reason: String, help: &str) -> Refusal {
        let help = if help.is_empty() { Vec::new() } else { vec![help.into()] };
        Refusal { line, reasons: vec![reason], help, kept: false, is_too_late: false }
    }

    fn of_rejection(line: u64, rejection: &Rejection) -> Refusal {
        let reasons = rejection.reasons.iter().map(ToString::to_string).collect();
        let mut help = Vec::from_iter(rejection.reasons.iter().filter_map(|reason| reason.advice).map(String::from));
        help.dedup();
        Refusal { line, reasons, help, kept: rejection.loss == Loss::Cells, is_too_late: false }
    }
}

/// The rows that passed, in their order, and what became of the others.
pub struct ValidatedPost {
    /// Each row's line, and its text as a journal holds it.
    pub lines: Vec<(u64, String)>,
    pub columns: Vec<(Field, Column)>,
    pub refusals: Vec<Refusal>,
    pub skipped: u64,
}

impl ValidatedPost {
    pub fn column(&self, field: &Field) -> Option<&Column> {
        self.columns.iter().find(|(own, _)| own == field).map(|(_, column)| column)
    }

    /// Each row's values in these fields. One that is no column is null.
    pub fn rows(&self, fields: &[Field]) -> impl Iterator<Item = Vec<Value>> {
        let columns = Vec::from_iter(fields.iter().map(|field| self.column(field)));
        (0..self.lines.len())
            .map(move |row| columns.iter().map(|column| column.map(|column| column.get(row)).into()).collect())
    }
}

/// The lines of JSON Lines that hold anything, each with its number.
pub fn lines(text: &[u8]) -> impl Iterator<Item = (u64, Range<usize>)> {
    jsonl::records(text, 1)
}

/// The text of one field of a line, as a cell would have it.
pub fn field(line: &[u8], key: &str) -> Option<String> {
    let block = Block { text: line.into(), first_line: 1, stored_bytes: 0 };
    let raw = jsonl::split(jsonl::of_lines(block), &[key.into()], &ColumnKeys::default());
    let RawCells::Text(cells) = &raw.columns[0] else { return None };
    let cell = cells.first().filter(|cell| !cell.is_empty())?;
    Some(String::from_utf8_lossy(raw.slice(cell)).into())
}

/// Parses and validates the rows that are posted for one source.
pub struct Intake<'a> {
    reader: Reader<'a>,
    decisions: Vec<Decision>,
    compiled: CompiledSource,
    pub identity: IdSchema,
}

impl<'a> Intake<'a> {
    /// `log` is what the reader read.
    pub fn new(reader: Reader<'a>, log: &Log) -> Result<Intake<'a>> {
        let mut decisions = Vec::new();
        for (key, (_, how)) in reader.keys.iter().zip(&log.types) {
            let column = log.schema.get(key);
            decisions.push(Decision {
                bare_dates: column.is_some_and(|column| column.bare_dates),
                keeps_text: column.is_some_and(|column| column.keeps_text),
                ..Decision::new(how.clone())
            });
        }
        let compiled = reader.compile(&log.schema)?;
        let identity = reader.id_schema(&compiled);
        Ok(Intake { reader, decisions, compiled, identity })
    }

    /// The field of a column, by its name.
    pub fn field(&self, name: &str) -> Field {
        Field::Column(self.reader.catalog.schema.keys.of(name))
    }

    /// All columns of its source, whether or not they are read.
    pub fn schema(&self) -> &Schema {
        &self.reader.catalog.schema
    }

    /// How much more than a day an event's time can lie before the end of its period.
    pub fn longest_period(&self) -> i64 {
        let period = self.compiled.plan.timing.as_ref().map(|timing| timing.period);
        period.filter(|period| *period > Period::Day).map_or(0, Period::longest)
    }

    /// Each line comes with its number. The known times that it gives do not wait for a stamp yet.
    pub fn validate(&self, lines: &[(u64, &[u8])], posted_as: PostedAs) -> Result<ValidatedPost> {
        let text = Vec::from_iter(lines.iter().map(|(_, line)| *line)).join(&b'\n');
        // Counted from 0, a row's line in the block is its place in `lines`.
        let block = Block { text, first_line: 0, stored_bytes: 0 };
        let mut raw = jsonl::split(jsonl::of_lines(block), &self.reader.keys, &self.reader.catalog.schema.keys);
        raw.stamps = Some(vec![UNSTAMPED; lines.len()]);
        let validator = RowValidator {
            reader: &self.reader,
            decisions: &self.decisions,
            compiled: Some(&self.compiled),
            file: None,
            rules: match posted_as {
                PostedAs::Event => RowRules::All,
                PostedAs::Request => RowRules::CellsAndChecks,
            },
        };
        let batch = validator.validate(&raw, true, &|_| true);

        let mut refusals = Vec::new();
        for (row, rejection) in &batch.rejections {
            let (number, _) = lines[raw.lines.get(*row as usize) as usize];
            refusals.push(Refusal::of_rejection(number, rejection));
        }
        let line = |row: usize| {
            let (number, text) = lines[batch.lines.get(row) as usize];
            (number, jsonl::readable(text.trim_ascii()).unwrap_or_default().into_owned())
        };
        let as_in_a_log = |(field, column): (ReadField, Column)| match field {
            ReadField::Field(field) => (field, column),
            ReadField::KnownAt => (Field::Written, column),
            ReadField::Deleted => (Field::Exists, Column::from_bits(!&column.trues())),
        };
        Ok(ValidatedPost {
            lines: (0..batch.lines.len()).map(line).collect(),
            columns: batch.columns.into_iter().map(as_in_a_log).collect(),
            refusals,
            skipped: batch.counts.skipped,
        })
    }
}

/// When a journal's request asks.
#[derive(Clone, Copy)]
pub enum Instant<'a> {
    Stamp,
    /// When its row of a matrix would, if it has a time.
    Own(&'a RequestPath),
}

/// A journal's requests, on their way to being a log whose times are their instants.
pub struct Requests {
    /// Each with its parts so far.
    fields: Vec<(Field, Vec<Series>)>,
    origins: Origins,
    rows: usize,
}

impl Requests {
    pub fn new(columns: Vec<Field>) -> Requests {
        let fields = columns.into_iter().chain([Field::Time]).map(|field| (field, Vec::new())).collect();
        Requests { fields, origins: Origins::default(), rows: 0 }
    }

    /// Each row is its line in `file`, its stamp and its text. None is added if any is refused.
    pub fn add(
        &mut self,
        intake: &Intake<'_>,
        file: &str,
        rows: &[(u64, i64, &[u8])],
        instant: Instant<'_>,
    ) -> Result<Result<(), Refusal>> {
        let texts = Vec::from_iter(rows.iter().map(|(line, _, text)| (*line, *text)));
        let validated = intake.validate(&texts, PostedAs::Request)?;
        if let Some(refusal) = validated.refusals.iter().find(|refusal| !refusal.kept) {
            return Ok(Err(refusal.clone()));
        }
        let own_instant = |row: usize| match instant {
            Instant::Stamp => None,
            Instant::Own(path) => Some(path.asking_instant(validated.column(&Field::Time)?.get(row).word()?)),
        };
        let instants = rows.iter().enumerate().map(|(row, (_, stamp, _))| own_instant(row).unwrap_or(*stamp));
        let instants = Column::from_words(Type::Time, instants.collect(), None);
        for (field, parts) in &mut self.fields {
            let column = if *field == Field::Time { Some(&instants) } else { validated.column(field) };
            if let Some(column) = column {
                parts.push(column.clone().into());
            }
        }
        let mut lines = Lines::default();
        for (line, ..) in rows {
            lines.push(*line);
        }
        lines.pack();
        let file = place_of(&mut self.origins.files, format!("{file}, line"));
        self.origins.batches.push((self.rows, file, lines));
        self.rows += rows.len();
        Ok(Ok(()))
    }

    pub fn into_log(self) -> Log {
        let whole = |(field, parts): (Field, Vec<Series>)| {
            Some((ReadField::Field(field), Series::concat(&parts.first()?.ty, &parts)))
        };
        let columns = self.fields.into_iter().filter_map(whole).collect();
        let mut rows = SourceRows { count: self.rows, columns, origins: self.origins };
        if !rows.field(&Field::Time).is_none_or(Series::ascends) {
            rows.sort(true);
        }
        Log::default().with_rows(rows)
    }
}
