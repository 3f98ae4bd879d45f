//! The first reading of a source on a cluster. It finds all that the manifest says of the source, and the times in each
//! stretch. Only what tells repeats is sent on, and the driver sees only counts, evidence and samples.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::exchange::{self, Channel, Exchange, Message};
use super::layout::{Delivery, Layout};
use super::margins::{FieldOffsets, Offsets};
use super::splits::FileStretch;
use crate::base::diagnostic::{Doing, Result};
use crate::base::progress::Silent;
use crate::log::LogData;
use crate::plan::Field;
use crate::resolve::{Need, Schema};
use crate::series::Series;
use crate::source::cells::Evidence;
use crate::source::rejects::Rejects;
use crate::source::{
    InputFile, KeySpellings, KnownSpan, Log, Pass, PassOutput, ReadField, Reader, RowCounts, SourceRows,
};
use crate::value::{Column, Type, Value};

/// The rows of each split that the spans are chosen from, and that hot keys are looked for in.
const SAMPLE: usize = 512;
/// A key is hot if it has the rows of so many tasks, and this share of all, which a sample can tell.
const HOT_TASKS: f64 = 2.0;
const HOT_SHARE: f64 = 0.02;

/// What the driver knows of a source and tells its tasks.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SourceSummary {
    pub schema: Schema,
    /// As in [`crate::log::Origins::files`].
    pub files: Vec<String>,
    complete_until: Option<i64>,
    stale_from: Option<i64>,
    /// It reads the source with its final types.
    pub pass: Pass,
    /// For each stretch, from its first time to past its last.
    pub stretch_times: Vec<Range<i64>>,
    /// The columns of keys in which no key is hot.
    pub even_keys: BTreeSet<String>,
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

/// What is found of a source's rows, or of a split's, beside what a log says.
#[derive(Default, Serialize, Deserialize)]
pub struct Survey {
    pub sample: Vec<SampledTime>,
    pub stretches: Vec<SurveyedStretch>,
    pub offsets: FieldOffsets,
    /// For each column of keys, about the most rows that one key can have.
    hottest_rows: BTreeMap<String, f64>,
    /// Unless it is a choice of cost.
    pub only_delivery: Option<Delivery>,
    pass: Pass,
}

#[derive(Serialize, Deserialize)]
pub struct SampledTime {
    pub time: i64,
    /// The rows that it stands for.
    pub rows: f64,
}

#[derive(Serialize, Deserialize)]
pub struct SurveyedStretch {
    pub rows: u64,
    /// From its first time to past its last. It is empty if there are none.
    pub times: Range<i64>,
}

impl Survey {
    fn add(&mut self, later: Survey) {
        self.sample.extend(later.sample);
        self.stretches.extend(later.stretches);
        self.offsets = self.offsets.or(later.offsets);
        for (key, rows) in later.hottest_rows {
            *self.hottest_rows.entry(key).or_default() += rows;
        }
    }

    pub fn rows(&self) -> u64 {
        self.stretches.iter().map(|stretch| stretch.rows).sum()
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct ScanReport {
    evidence: Vec<Evidence>,
    /// Whether the task kept its rows. If not, there is only evidence.
    complete: bool,
    /// For the files that it read any of.
    inputs: Vec<ScannedFile>,
    rejects: Rejects,
    spellings: KeySpellings,
    /// Only for a source with no `id`.
    known: Option<KnownSpan>,
    survey: Survey,
}

#[derive(Serialize, Deserialize)]
struct ScannedFile {
    file: usize,
    counts: RowCounts,
    /// It is empty unless the task read the file's start.
    digest: String,
}

#[derive(Default, Serialize, Deserialize)]
pub struct DedupReport {
    /// For each file.
    repeated: Vec<u64>,
    known: Option<KnownSpan>,
}

/// The driver's side.
impl Reader<'_> {
    /// `scan` runs a pass on all tasks. The log has no rows.
    pub fn survey(&self, mut scan: impl FnMut(&Pass) -> Result<Vec<ScanReport>>) -> Result<(Log, Survey)> {
        let mut survey = Survey { only_delivery: self.only_delivery(), ..Survey::default() };
        let (mut log, reports) = self.infer(|pass| {
            survey.pass = pass.with_settled_types();
            let reports = scan(pass)?;
            let mut evidence = vec![Evidence::default(); self.keys.len()];
            for report in &reports {
                Evidence::add_each(&mut evidence, &report.evidence);
            }
            Ok(PassOutput { evidence, has_rows: reports.iter().all(|report| report.complete), result: reports })
        })?;
        log.inputs = self.catalog.files().map(|file| InputFile::new(file, String::new())).collect();
        let mut spellings = KeySpellings::new();
        let mut known = Vec::new();
        for report in reports {
            for ScannedFile { file, counts, digest } in report.inputs {
                log.inputs[file].counts.add(&counts);
                log.inputs[file].digest += &digest;
            }
            log.rejects.add(report.rejects);
            for (key, texts) in report.spellings {
                spellings.entry(key).or_default().extend(texts);
            }
            known.extend(report.known);
            survey.add(report.survey);
        }
        log.warnings.extend(self.copied_files(&log.inputs));
        log.warnings.extend(self.respelled_among(&spellings));
        log.warnings.extend(self.looks_planned(log.counts()));
        if self.source.id.is_empty() {
            self.note_known_span(&mut log, known.into_iter().reduce(KnownSpan::with));
        }
        Ok((log, survey))
    }

    fn only_delivery(&self) -> Option<Delivery> {
        if self.source.timing.is_none() { Some(Delivery::Whole) } else { self.is_linked().then_some(Delivery::Linked) }
    }

    /// Takes the reports of all tasks, for a source with an `id`.
    pub fn note_dedup<'r>(&self, log: &mut Log, reports: impl Iterator<Item = &'r DedupReport>) {
        let mut spans = Vec::new();
        for report in reports {
            for (input, repeats) in log.inputs.iter_mut().zip(&report.repeated) {
                input.counts.repeated += repeats;
            }
            spans.extend(report.known.clone());
        }
        self.note_known_span(log, spans.into_iter().reduce(KnownSpan::with));
    }

    pub fn summary(&self, log: &Log, survey: &Survey, tasks: usize) -> SourceSummary {
        let hot_rows = (HOT_TASKS / tasks as f64).max(HOT_SHARE) * survey.rows() as f64;
        // With two tasks, nothing but a single key would be hot, and nulls would hide even that.
        let hot_rows = hot_rows.min(0.9 * survey.rows() as f64);
        let even_keys = survey.hottest_rows.iter().filter(|(_, rows)| **rows < hot_rows);
        SourceSummary {
            schema: log.schema.clone(),
            files: self.catalog.places(),
            complete_until: log.data.complete_until,
            stale_from: log.stale_from,
            pass: survey.pass.clone(),
            stretch_times: survey.stretches.iter().map(|stretch| stretch.times.clone()).collect(),
            even_keys: even_keys.map(|(key, _)| key.clone()).collect(),
        }
    }
}

/// A task's side.
impl Reader<'_> {
    /// With a catalog in which only the stretches of the task's split are to be read.
    pub fn scan_split(&self, pass: &Pass, split: &[FileStretch], exchange: &mut Exchange) -> Result<ScanReport> {
        let (mut log, scanned) = self.run_pass(pass, &Silent)?;
        let evidence = scanned.evidence.clone();
        if !scanned.has_rows {
            return Ok(ScanReport { evidence, ..ScanReport::default() });
        }
        let mut stretch_rows = vec![0; split.len()];
        for batch in &scanned.batches {
            stretch_rows[split.partition_point(|own| own.file < batch.file) + batch.stretch] += batch.lines.len();
        }
        let rows = self.join_batches(&mut log, scanned)?;
        self.send_rejects(&log, exchange)?;
        let ids = self.source.id.len();
        if ids > 0 {
            let columns = rows.to_columns(&self.fields_for_dedup(&log.schema)?);
            let tasks = exchange.tasks;
            let by_id = |_, ids: Vec<Column>| exchange::by_key(&ids, &vec![true; ids.len()], 0, tasks);
            exchange.scatter(&self.tag("ids"), columns, (ids, &by_id));
        }
        let is_read = |(_, input): &(usize, InputFile)| input.counts.rows > 0 || !input.digest.is_empty();
        let scanned_file =
            |(file, input): (usize, InputFile)| ScannedFile { file, counts: input.counts, digest: input.digest };
        Ok(ScanReport {
            evidence,
            complete: true,
            inputs: log.inputs.into_iter().enumerate().filter(is_read).map(scanned_file).collect(),
            rejects: log.rejects,
            spellings: self.first_spellings(&rows),
            known: if ids == 0 { self.known_span(&rows) } else { None },
            survey: self.survey_rows(&rows, &stretch_rows),
        })
    }

    /// A table's survey is empty.
    fn survey_rows(&self, rows: &SourceRows, stretch_rows: &[usize]) -> Survey {
        let mut survey = Survey::default();
        let Some(times) = rows.field(&Field::Time) else { return survey };
        let mut start = 0;
        for count in stretch_rows {
            let found = times.part(start..start + count).word_range();
            let times = found.map_or(0..0, |found| *found.start()..found.end() + 1);
            survey.stretches.push(SurveyedStretch { rows: *count as u64, times });
            start += count;
        }
        for (field, series) in &rows.columns {
            if let ReadField::Field(field) = field
                && let Some(offsets) = survey.offsets.of(field)
            {
                *offsets = offsets.or(offsets_between(times, series));
            }
        }

        let picks = SAMPLE.min(rows.count);
        let picks = Vec::from_iter((0..picks).map(|pick| (pick * rows.count / picks) as u32));
        let rows_of_each = rows.count as f64 / picks.len().max(1) as f64;
        survey.sample =
            times.take(&picks).words().iter().map(|time| SampledTime { time: *time, rows: rows_of_each }).collect();
        for key in self.keys.iter().filter(|key| self.needs.columns[*key].has(Need::KEY)) {
            let Some(series) = rows.field(&Field::Column(key.clone())) else { continue };
            survey.hottest_rows.insert(key.clone(), count_of_commonest(&series.take(&picks)) as f64 * rows_of_each);
        }
        survey
    }

    /// Finds the repeats among a partition of the ids. Only rows that are linked go on from here: a repeat has the time
    /// of its first row, so the task that has that time drops it, and compares its other columns.
    pub fn dedup_partition(
        &self,
        summary: &SourceSummary,
        layout: &Layout,
        exchange: &mut Exchange,
    ) -> Result<DedupReport> {
        if self.source.id.is_empty() {
            return Ok(DedupReport::default());
        }
        let schema = &summary.schema;
        let mut rows =
            SourceRows::from_columns(exchange.take(&self.tag("ids")), self.fields_for_dedup(schema)?, summary);
        let repeats =
            if self.is_linked() { self.dedup(&mut rows, schema)? } else { self.dedup_by_time(&mut rows, schema)? };
        if self.is_linked() {
            self.send_to_spans(&rows, schema, layout, exchange)?;
        }
        Ok(DedupReport { repeated: repeats.by_file, known: self.known_span(&rows) })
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
}

/// With zero among them.
fn offsets_between(times: &Series, others: &Series) -> Offsets {
    let mut offsets = Offsets::ZERO;
    for (times, others) in times.blocks().zip(others.blocks()) {
        let pairs = times.words().iter().zip(others.words()).enumerate().filter(|(row, _)| others.is_valid(*row));
        offsets = pairs.map(|(_, (time, other))| Offsets::exactly(other - time)).fold(offsets, Offsets::or);
    }
    offsets
}

/// Nulls do not count, since they match nothing and are not sent.
fn count_of_commonest(keys: &Column) -> usize {
    let mut counts = BTreeMap::new();
    for key in keys.values().filter(|key| !key.is_null()) {
        *counts.entry(key).or_insert(0) += 1;
    }
    counts.into_values().max().unwrap_or(0)
}
