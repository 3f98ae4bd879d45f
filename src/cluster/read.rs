//! Reads a source on a cluster, in three steps. Each task scans a split of the files; drops the repeats among a
//! partition of the ids; and sorts the rows of its own span of time. The driver sees only counts and evidence.

use serde::{Deserialize, Serialize};

use super::exchange::{self, Channel, Exchange, Message};
use crate::base::diagnostic::{Diagnostic, Doing, Result};
use crate::base::lists::place_of;
use crate::base::progress::Silent;
use crate::log::{LogData, Origins};
use crate::plan::Field;
use crate::resolve::Schema;
use crate::series::Series;
use crate::source::cells::Evidence;
use crate::source::rejects::Rejects;
use crate::source::{InputFile, KnownSpan, Log, Pass, PassOutput, ReadField, Reader, RowCounts, SourceRows, Ties};
use crate::value::{Column, Type, Value};

/// Each task's scan gives so many times, from which the tasks' spans are chosen.
const SAMPLE: usize = 256;

/// What the driver knows of a source and tells its tasks.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SourceSummary {
    pub schema: Schema,
    /// As in [`Origins::files`].
    files: Vec<String>,
    complete_until: Option<i64>,
    stale_from: Option<i64>,
}

impl SourceSummary {
    /// With no rows.
    pub fn log(&self) -> Log {
        Log {
            schema: self.schema.clone(),
            data: LogData { complete_until: self.complete_until, ..LogData::default() },
            stale_from: self.stale_from,
            ..Log::default()
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct ScanReport {
    evidence: Vec<Evidence>,
    /// Whether the task kept its rows. If not, there is only evidence.
    complete: bool,
    /// For the files that it read any of: their places, counts, and digests if it read their start.
    inputs: Vec<(usize, RowCounts, String)>,
    rejects: Rejects,
    warnings: Vec<Diagnostic>,
    /// Each with the rows that it stands for.
    times: Vec<(i64, f64)>,
}

#[derive(Serialize, Deserialize)]
pub struct DedupReport {
    /// For each file.
    repeated: Vec<u64>,
    latest: Option<KnownSpan>,
}

/// The driver's side.
impl Reader<'_> {
    /// `scan` runs a pass on all tasks. Gives a log with no rows, and a sample of its times.
    pub fn read_splits(
        &self,
        mut scan: impl FnMut(&Pass) -> Result<Vec<ScanReport>>,
    ) -> Result<(Log, Vec<(i64, f64)>)> {
        let (mut log, reports) = self.infer(|pass| {
            let reports = scan(pass)?;
            let mut evidence = vec![Evidence::default(); self.keys.len()];
            for report in &reports {
                Evidence::add_each(&mut evidence, &report.evidence);
            }
            Ok(PassOutput { evidence, has_rows: reports.iter().all(|report| report.complete), result: reports })
        })?;
        log.inputs = self.catalog.files().map(|file| InputFile::new(file, String::new())).collect();
        let mut times = Vec::new();
        for report in reports {
            for (file, counts, digest) in report.inputs {
                log.inputs[file].counts.add(&counts);
                log.inputs[file].digest += &digest;
            }
            log.rejects.add(report.rejects);
            times.extend(report.times);
            for warning in report.warnings {
                place_of(&mut log.warnings, warning);
            }
        }
        log.warnings.extend(self.copied_files(&log.inputs));
        log.warnings.extend(self.looks_planned(log.counts()));
        Ok((log, times))
    }

    /// Takes the reports of all tasks.
    pub fn note_dedup<'r>(&self, log: &mut Log, reports: impl Iterator<Item = &'r DedupReport>) {
        let mut spans = Vec::new();
        for report in reports {
            for (input, repeats) in log.inputs.iter_mut().zip(&report.repeated) {
                input.counts.repeated += repeats;
            }
            spans.extend(report.latest.clone());
        }
        self.note_known_span(log, spans.into_iter().reduce(KnownSpan::with));
    }

    pub fn summary(&self, log: &Log) -> SourceSummary {
        SourceSummary {
            schema: log.schema.clone(),
            files: self.catalog.places(),
            complete_until: log.data.complete_until,
            stale_from: log.stale_from,
        }
    }
}

/// A task's side.
impl Reader<'_> {
    /// The first step, with a catalog that has only the task's split open.
    pub fn scan_split(&self, pass: &Pass, exchange: &mut Exchange) -> Result<ScanReport> {
        let (mut log, scanned) = self.run_pass(pass, &Silent)?;
        let evidence = scanned.evidence.clone();
        if !scanned.has_rows {
            return Ok(ScanReport { evidence, ..ScanReport::default() });
        }
        let rows = self.join_batches(&mut log, scanned)?;
        self.send_rejects(&log, exchange)?;
        let mut inputs = Vec::new();
        for (file, input) in log.inputs.into_iter().enumerate() {
            if input.counts.rows > 0 || !input.digest.is_empty() {
                inputs.push((file, input.counts, input.digest));
            }
        }
        let warnings = self.respelled_keys(&rows);
        let times = rows.field(&Field::Time).map(sample).unwrap_or_default();

        let columns = to_columns(&rows, &self.fields_before_dedup(&log.schema)?);
        let tasks = exchange.tasks;
        match self.source.id.len() {
            0 => exchange.keep(&self.tag("rows"), columns),
            ids => exchange.scatter(
                &self.tag("rows"),
                columns,
                (ids, &|_, keys| exchange::by_key(&keys, &vec![true; ids], 0, tasks)),
            ),
        }
        Ok(ScanReport { evidence, complete: true, inputs, rejects: log.rejects, warnings, times })
    }

    /// The second step. A table goes no further, since each task reads it whole.
    pub fn dedup_partition(
        &self,
        summary: &SourceSummary,
        bounds: &[i64],
        exchange: &mut Exchange,
    ) -> Result<DedupReport> {
        let mut rows = self.take_rows(summary, self.fields_before_dedup(&summary.schema)?, exchange);
        let repeated = self.dedup(&mut rows, &summary.schema)?.by_file;
        if self.source.timing.is_some() {
            let columns = to_columns(&rows, &self.fields_after_dedup(&summary.schema)?);
            exchange.scatter(&self.tag("rows"), columns, (1, &|_, times| exchange::by_time(&times[0], bounds)));
        }
        Ok(DedupReport { repeated, latest: self.known_span(&rows) })
    }

    /// The third step: the task's rows of a log.
    pub fn sort_span(&self, summary: &SourceSummary, exchange: &mut Exchange) -> Result<(Log, Option<Ties>)> {
        let mut rows = self.take_rows(summary, self.fields_after_dedup(&summary.schema)?, exchange);
        rows.sort(self.source.id.is_empty());
        let ties = self.ties(&rows);
        Ok((summary.log().with_rows(rows), ties))
    }

    /// Keeps a log's origins for the task's next step, which is all that it needs beside the columns.
    pub fn keep_origins(&self, log: &Log, exchange: &mut Exchange) {
        exchange.keep(&self.tag("places"), vec![log.data.origins.places()]);
    }

    /// A log with the origins that were kept, and no columns.
    pub fn take_origins(&self, summary: &SourceSummary, exchange: &mut Exchange) -> Log {
        let places = exchange.take(&self.tag("places")).remove(0);
        let mut log = summary.log();
        log.data.rows = places.len();
        log.data.origins = Origins::of_places(summary.files.clone(), places);
        log
    }

    /// The rejects of all tasks as JSON Lines, in pieces, in the order of the files.
    pub fn take_rejects(&self, exchange: &mut Exchange) -> Vec<Series> {
        exchange.inbox.remove(&self.tag("rejects")).into_iter().flatten().flat_map(|(_, columns)| columns).collect()
    }

    fn send_rejects(&self, log: &Log, exchange: &mut Exchange) -> Result<()> {
        for text in log.spool.texts(&log.rejects) {
            let text = Value::text(&text.doing(|| "read rejected rows from the temporary folder".into())?);
            let columns = vec![Column::from_values(Type::Text, [text]).into()];
            let tag = self.tag("rejects");
            exchange.outbox.push(Message { channel: Channel::Rejects, to: 0, tag, columns, rows: 0..1 });
        }
        Ok(())
    }

    fn tag(&self, what: &str) -> String {
        format!("{what} {}", self.index)
    }

    /// In the order in which they travel. The id routes them, and so comes first.
    fn fields_before_dedup(&self, schema: &Schema) -> Result<Vec<ReadField>> {
        let mut fields = Vec::from_iter(schema.id_fields(self.source).into_iter().map(ReadField::Field));
        for output in self.outputs(&self.compile(schema)?.plan) {
            place_of(&mut fields, output.field);
        }
        Ok(fields)
    }

    /// Likewise, with the time first.
    fn fields_after_dedup(&self, schema: &Schema) -> Result<Vec<ReadField>> {
        let outputs = self.outputs(&self.compile(schema)?.plan);
        let mut fields = Vec::from_iter(outputs.into_iter().map(|output| output.field));
        fields.retain(|field| self.outlasts_dedup(field));
        if self.has_versions() {
            fields.extend([Field::Until, Field::First, Field::Exists].map(ReadField::Field));
        }
        if self.has_fills() {
            fields.extend([Field::First, Field::Filled, Field::Refilled].map(ReadField::Field));
        }
        fields.sort_by_key(|field| *field != ReadField::Field(Field::Time));
        Ok(fields)
    }

    /// Undoes [`to_columns`].
    fn take_rows(&self, summary: &SourceSummary, fields: Vec<ReadField>, exchange: &mut Exchange) -> SourceRows {
        let mut columns = exchange.take(&self.tag("rows"));
        let places = columns.remove(columns.len() - 1);
        SourceRows {
            count: places.len(),
            columns: fields.into_iter().zip(columns).collect(),
            origins: Origins::of_places(summary.files.clone(), places),
        }
    }
}

/// Rows as they travel: some fields, and last each row's file and line.
fn to_columns(rows: &SourceRows, fields: &[ReadField]) -> Vec<Series> {
    fields.iter().map(|field| rows.columns[field].clone()).chain([rows.origins.places()]).collect()
}

/// Evenly spaced times, each with the rows that it stands for.
fn sample(times: &Series) -> Vec<(i64, f64)> {
    let rows = times.len();
    let count = SAMPLE.min(rows);
    let picked = times.take(&Vec::from_iter((0..count).map(|at| (at * rows / count) as u32)));
    picked.words().iter().map(|time| (*time, rows as f64 / count as f64)).collect()
}
