//! Rows that are posted to a server. They are judged by the code that judges a file's, with the types fixed.

use serde::Serialize;

use super::cells::Decision;
use super::fills::{Identity, UNSTAMPED};
pub use super::format::jsonl::opens_a_document;
use super::format::{Block, Raw, jsonl};
use super::judge::{Judge, Origin};
use super::{Log, Reader, Slot};
use crate::base::diagnostic::Result;
use crate::log::{Lines, Origins};
use crate::plan::{Field, Graph};
use crate::resolve::{self, SourcePlan};
use crate::series::Series;
use crate::spec::sql::ColumnKeys;
use crate::time::DAY;
use crate::time::calendar::Period;
use crate::value::{Column, Type, Value};

#[derive(Clone, Copy, PartialEq)]
pub enum Posted {
    Event,
    /// It needs no time and no id, and `where` does not apply to it.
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
}

impl Refusal {
    /// `help` may be empty.
    pub fn new(line: u64, reason: String, help: &str) -> Refusal {
        Refusal {
            line,
            reasons: vec![reason],
            help: Vec::from_iter((!help.is_empty()).then(|| help.into())),
            kept: false,
        }
    }
}

/// The rows that passed, in their order, and what became of the others.
pub struct Judged {
    /// Each row's line, and its text as a journal holds it.
    pub lines: Vec<(u64, String)>,
    pub columns: Vec<(Field, Column)>,
    pub refusals: Vec<Refusal>,
    pub skipped: u64,
}

impl Judged {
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
pub fn lines(text: &[u8]) -> impl Iterator<Item = (u64, std::ops::Range<usize>)> {
    jsonl::records(text, 1)
}

/// The text of one field of a line, as a cell would have it.
pub fn field(line: &[u8], key: &str) -> Option<String> {
    let raw = jsonl::split(
        Block { text: line.into(), first_line: 1, stored_bytes: 0 },
        &[key.into()],
        &ColumnKeys::default(),
    );
    let super::format::Cells::Text(cells) = &raw.columns[0] else { return None };
    let cell = cells.first().filter(|cell| !cell.is_empty())?;
    Some(String::from_utf8_lossy(&raw.text[cell.start as usize..cell.end as usize]).into())
}

pub struct Intake<'a> {
    reader: Reader<'a>,
    decisions: Vec<Decision>,
    plan: (Graph, SourcePlan),
    pub identity: Identity,
}

impl<'a> Intake<'a> {
    /// `log` is what the reader read.
    pub fn new(reader: Reader<'a>, log: &Log) -> Result<Intake<'a>> {
        let decision = |(key, (_, how)): (&String, &(String, _))| Decision {
            bare_dates: log.schema.get(key).is_some_and(|column| column.bare_dates),
            keeps_text: log.schema.get(key).is_some_and(|column| column.keeps_text),
            ..Decision::new(Clone::clone(how))
        };
        let plan = resolve::source_plan(reader.spec, reader.index, &log.schema)?;
        let (decisions, identity) =
            (reader.keys.iter().zip(&log.types).map(decision).collect(), reader.identity(&plan.0, &plan.1));
        Ok(Intake { reader, decisions, plan, identity })
    }

    /// The field of a column, by its name.
    pub fn field(&self, name: &str) -> Field {
        Field::Column(self.reader.catalog.schema.keys.of(name))
    }

    /// How much more than a day an event's time can lie before the end of its period.
    pub fn longest_period(&self) -> i64 {
        match self.plan.1.timing.as_ref().map(|timing| timing.period) {
            None | Some(Period::Hour | Period::Day) => 0,
            Some(Period::Week) => 7 * DAY,
            Some(Period::Month) => 31 * DAY,
            Some(Period::Year) => 366 * DAY,
        }
    }

    /// The known times that it gives do not wait for a stamp yet.
    pub fn judge(&self, lines: &[(u64, &[u8])], posted: Posted) -> Result<Judged> {
        let text = Vec::from_iter(lines.iter().map(|(_, line)| *line)).join(&b'\n');
        let raw = jsonl::split(
            Block { text, first_line: 0, stored_bytes: 0 },
            &self.reader.keys,
            &self.reader.catalog.schema.keys,
        );
        let raw = Raw { stamps: Some(vec![UNSTAMPED; lines.len()]), ..raw };
        let (decisions, plan, origin) = (&self.decisions, Some(&self.plan), Origin::Post(posted));
        let mut batch = Judge { reader: &self.reader, decisions, plan, origin }.judge(&raw, true, |_| true)?;
        batch.refusals.iter_mut().for_each(|refusal| refusal.line = lines[refusal.line as usize].0);
        let line = |row: usize| {
            let (number, text) = lines[batch.lines.get(row) as usize];
            (number, jsonl::readable(text.trim_ascii()).unwrap_or_default().into_owned())
        };
        let field = |(slot, column): (Slot, Column)| match slot {
            Slot::Field(field) => (field, column),
            Slot::KnownAt => (Field::Written, column),
            Slot::Deleted => (Field::Exists, Column::from_bits(!&column.trues())),
        };
        Ok(Judged {
            lines: (0..batch.lines.len()).map(line).collect(),
            columns: batch.columns.into_iter().map(field).collect(),
            refusals: batch.refusals,
            skipped: batch.counts.skipped,
        })
    }
}

/// A journal's requests, on their way to being a log whose times are their stamps.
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
    pub fn add(&mut self, intake: &Intake<'_>, file: &str, rows: &[(u64, i64, &[u8])]) -> Result<Result<(), Refusal>> {
        let judged =
            intake.judge(&Vec::from_iter(rows.iter().map(|(line, _, text)| (*line, *text))), Posted::Request)?;
        if let Some(refusal) = judged.refusals.iter().find(|refusal| !refusal.kept) {
            return Ok(Err(refusal.clone()));
        }
        let stamps = Column::from_words(Type::Time, rows.iter().map(|(_, stamp, _)| *stamp).collect(), None);
        for (field, parts) in &mut self.fields {
            parts.extend(
                if *field == Field::Time { Some(&stamps) } else { judged.column(field) }.cloned().map(Series::from),
            );
        }
        let mut lines = Lines::default();
        rows.iter().for_each(|(line, ..)| lines.push(*line));
        lines.pack();
        self.origins.batches.push((
            self.rows,
            crate::base::lists::place_of(&mut self.origins.files, format!("{file}, line")),
            lines,
        ));
        self.rows += rows.len();
        Ok(Ok(()))
    }

    pub fn into_log(self) -> Log {
        let whole = |(field, parts): (Field, Vec<Series>)| Some((field, Series::concat(&parts.first()?.ty, &parts)));
        let fields = self.fields.into_iter().filter_map(whole).collect();
        Log {
            data: crate::log::LogData { rows: self.rows, fields, origins: self.origins, complete_until: None },
            ..Log::default()
        }
    }
}
