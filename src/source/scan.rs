//! One pass over a source's files, with every thread taking the next piece in turn.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::cells::{Decimals, Decision, Evidence};
use super::format::stretch::Stretch;
use super::format::{Opened, Piece, Raw, RawCells, Wanted, journal};
use super::intern::SharedDictionary;
use super::rejects::{Reject, Rejects, Spool};
use super::validate::{Rejection, RowRules, RowValidator};
use super::{CompiledSource, Portion, Reader, RowCounts, place_in};
use crate::base::diagnostic::{Doing, Result};
use crate::base::parallel::par_map;
use crate::base::progress::Meter;
use crate::expr;
use crate::log::Lines;
use crate::series::Series;
use crate::series::memory_pool::MemoryPool;
use crate::value::Value;

#[derive(Clone, Copy)]
pub enum ScanMode<'a> {
    /// Only evidence, from the first piece.
    FirstPiece,
    /// Only evidence, from the types that columnar files store.
    StoredTypes,
    /// Everything, until evidence that is added to this overturns the types; from then on only evidence.
    Trial(&'a [Evidence]),
    Whole,
}

impl ScanMode<'_> {
    fn reads_everything(self) -> bool {
        matches!(self, ScanMode::Trial(_) | ScanMode::Whole)
    }
}

pub struct ScanOutput {
    /// In reading order.
    pub batches: Vec<StoredBatch>,
    pub evidence: Vec<Evidence>,
    /// For each file. It is empty for one that got none.
    pub digests: Vec<String>,
    pub spool: Spool,
    /// Whether `batches` holds the rows, and not just evidence.
    pub has_rows: bool,
}

/// A batch's valid rows, which may have spilled.
pub struct StoredBatch {
    /// By its place in the catalog.
    pub file: usize,
    /// By its place among those that are read of the file.
    pub stretch: usize,
    /// As [`Reader::outputs`] lists them.
    pub columns: Vec<Series>,
    pub lines: Lines,
    pub counts: RowCounts,
    pub rejects: Rejects,
    evidence: Vec<Evidence>,
}

enum ScanTask {
    Digest,
    Read { stretch: usize, piece: Piece },
}

enum TaskOutput {
    Digest { file: usize, digest: String },
    Batches(Vec<StoredBatch>),
}

struct Scan<'a> {
    reader: &'a Reader<'a>,
    decisions: &'a [Decision],
    compiled: Option<&'a CompiledSource>,
    mode: ScanMode<'a>,
    keeps_rows: AtomicBool,
    spool: Spool,
    /// For each column of a batch.
    dictionaries: Vec<SharedDictionary>,
    /// The bytes that they may yet take.
    dictionary_room: AtomicUsize,
}

pub fn scan(
    reader: &Reader<'_>,
    decisions: &[Decision],
    compiled: Option<&CompiledSource>,
    mode: ScanMode<'_>,
    meter: &dyn Meter,
) -> Result<ScanOutput> {
    let width = compiled.map_or(0, |compiled| reader.outputs(&compiled.plan).len());
    let scan = Scan {
        reader,
        decisions,
        compiled,
        mode,
        keeps_rows: AtomicBool::new(mode.reads_everything() && compiled.is_some()),
        spool: Spool::default(),
        dictionaries: (0..width).map(|_| SharedDictionary::default()).collect(),
        dictionary_room: MemoryPool::current().for_interning().into(),
    };
    let files = &reader.catalog.files;
    let most_files = if matches!(mode, ScanMode::FirstPiece) { 1 } else { usize::MAX };
    let is_read = |(file, opened): &(usize, &Opened)| !opened.stretches.is_empty() && reader.portion(*file).is_read();
    let to_read = Vec::from_iter(files.iter().enumerate().take(most_files).filter(is_read));
    par_map(&to_read, |(_, opened)| opened.reopen(reader.source)).into_iter().collect::<Result<()>>()?;
    let tasks = to_read
        .into_iter()
        .flat_map(|(file, opened)| scan.tasks(opened.readable(), reader.portion(file)).map(move |task| (file, task)));
    let failed = AtomicBool::new(false);
    let work = |(file, task): (usize, Result<ScanTask>)| {
        task.and_then(|task| scan.run(task, file, meter)).inspect_err(|_| failed.store(true, Relaxed))
    };

    let mut batches = Vec::new();
    let mut digests = vec![String::new(); files.len()];
    // Tasks start in order and all that start finish, so the first error is the same for any number of threads.
    for output in par_map(tasks.take_while(|_| !failed.load(Relaxed)), work) {
        match output? {
            TaskOutput::Digest { file, digest } => digests[file] = digest,
            TaskOutput::Batches(more) => batches.extend(more),
        }
    }
    for dictionary in scan.dictionaries {
        dictionary.finish();
    }
    let mut evidence = vec![Evidence::default(); decisions.len()];
    for batch in &batches {
        Evidence::add_each(&mut evidence, &batch.evidence);
    }
    Ok(ScanOutput { batches, evidence, digests, has_rows: scan.keeps_rows.into_inner(), spool: scan.spool })
}

impl<'a> Scan<'a> {
    /// A file is cut into pieces only as these are asked for.
    fn tasks(&self, opened: &'a Opened, portion: Portion) -> impl Iterator<Item = Result<ScanTask>> + Send + use<'a> {
        let reading = &self.reader.source.reading;
        let reads_everything = self.mode.reads_everything();
        let types_only = match self.mode {
            ScanMode::StoredTypes => true,
            ScanMode::FirstPiece => !opened.file.is_text(),
            ScanMode::Trial(_) | ScanMode::Whole => false,
        };
        let reads_of = move |(place, stretch): (usize, &Stretch)| {
            let pieces = match portion {
                Portion::From(place) => journal::pieces(&opened.file, Some(place)),
                Portion::Whole | Portion::Nothing if types_only => opened.pieces(reading, true),
                Portion::Whole | Portion::Nothing => opened.pieces_of(stretch, reading),
            };
            let pieces = pieces.unwrap_or_else(|error| Box::new([Err(error)].into_iter()));
            pieces.map(move |piece| piece.map(|piece| ScanTask::Read { stretch: place, piece }))
        };
        let reads = opened.stretches.iter().enumerate().flat_map(reads_of);
        let has_digest =
            opened.needs_digest && !opened.is_growing && opened.stretches.iter().any(Stretch::starts_its_file);
        let digest = (reads_everything && has_digest).then_some(Ok(ScanTask::Digest));
        digest.into_iter().chain(reads.take(if reads_everything { usize::MAX } else { 1 }))
    }

    fn run(&self, task: ScanTask, file: usize, meter: &dyn Meter) -> Result<TaskOutput> {
        let opened = self.reader.catalog.files[file].readable();
        let (stretch, piece) = match task {
            ScanTask::Digest => return Ok(TaskOutput::Digest { file, digest: opened.file.digest()? }),
            ScanTask::Read { stretch, piece } => (stretch, piece),
        };
        let weight = opened.weight(&piece);
        let mut batches = Vec::new();
        let depths = Vec::from_iter(self.decisions.iter().map(|decision| decision.how.depth()));
        let wanted = Wanted { keys: &self.reader.keys, depths: &depths };
        opened.decode(piece, wanted, &self.reader.source.reading, |raw| {
            batches.push(self.store(&raw, file, stretch)?);
            Ok(())
        })?;
        meter.advance(weight);
        Ok(TaskOutput::Batches(batches))
    }

    /// Validates a batch, and puts away its rows and its rejects.
    fn store(&self, raw: &Raw, file: usize, stretch: usize) -> Result<StoredBatch> {
        let opened = &self.reader.catalog.files[file];
        let validator = RowValidator {
            reader: self.reader,
            decisions: self.decisions,
            compiled: self.compiled,
            file: Some(file),
            rules: RowRules::All,
        };
        let mut batch = validator.validate(raw, self.keeps_rows.load(Relaxed), &|found| self.still_keeps_rows(found));
        if let Some(failure) = batch.first_failure {
            let place = format!("{} {}", place_in(&opened.file), raw.lines.get(failure.row as usize));
            return Err(expr::explain(&failure.fault, &place).into());
        }
        let mut rejects = self.rejects(opened, raw, batch.rejections);
        rejects.flush(&self.spool).doing(|| "write rejected rows to the temporary folder".into())?;
        let mut columns = Vec::with_capacity(batch.columns.len());
        for ((_, column), dictionary) in batch.columns.into_iter().zip(&self.dictionaries) {
            columns.push(Series::from(dictionary.intern(column, &self.dictionary_room)));
        }
        batch.lines.pack();
        Ok(StoredBatch {
            file,
            stretch,
            columns,
            lines: batch.lines,
            counts: batch.counts,
            rejects,
            evidence: batch.evidence,
        })
    }

    fn still_keeps_rows(&self, evidence: &[Evidence]) -> bool {
        if let ScanMode::Trial(earlier) = self.mode {
            let mut both = earlier.to_vec();
            Evidence::add_each(&mut both, evidence);
            self.keeps_rows.fetch_and(self.reader.decide(&both) == self.decisions, Relaxed);
        }
        self.keeps_rows.load(Relaxed)
    }

    fn rejects(&self, opened: &Opened, raw: &Raw, rejections: BTreeMap<u32, Rejection>) -> Rejects {
        let mut rejects = Rejects::default();
        for (row, rejection) in rejections {
            let reject = Reject {
                source: self.reader.source.name.text.clone(),
                file: opened.file.name(),
                line: raw.lines.get(row as usize),
                raw: self.raw_text(raw, row as usize),
                reasons: rejection.reasons,
            };
            rejects.push(&place_in(&opened.file), reject);
        }
        rejects
    }

    /// The row's text, or for a columnar file its values as a JSON object.
    fn raw_text(&self, raw: &Raw, row: usize) -> String {
        if let Some(record) = raw.records.get(row) {
            return String::from_utf8_lossy(raw.slice(record)).into();
        }
        let mut object = serde_json::Map::new();
        for (key, cells) in self.reader.keys.iter().zip(&raw.columns) {
            let (RawCells::Typed(column, _) | RawCells::Decimals(Decimals { nearest: column, .. })) = cells else {
                continue;
            };
            let text = match column.get(row) {
                Value::Null | Value::Fault(_) => serde_json::Value::Null,
                value => value.to_string().into(),
            };
            object.insert(self.reader.name(key).into(), text);
        }
        serde_json::Value::Object(object).to_string()
    }
}
