//! From files to typed rows in event order, and rejects.
//!
//! A column's type comes from all of its cells, yet a log is nearly always read once: the types are guessed from its
//! first piece, and the pass that parses it also gathers the evidence. Only if that overturns a guess is it read again.

mod catalog;
mod cells;
mod copies;
pub mod files;
pub mod fills;
pub mod format;
mod intern;
mod judge;
mod latest;
mod pauses;
pub mod posted;
pub mod rejects;
mod scan;
mod settle;
pub mod share;
pub mod table;
mod types;
mod warnings;

pub use catalog::{Catalog, fields_of};
pub use cells::reads_as_number;
use cells::{Decision, Evidence};
use files::DataFile;
use hashbrown::HashMap;
use rejects::{Rejects, Spool};
use scan::{Extent, Scanned};
use settle::Rows;
pub use warnings::Ties;

use crate::base::diagnostic::{Diagnostic, Error, Result};
use crate::base::progress::{Meter, Silent};
use crate::log::{LogData, Origins};
use crate::plan::{Field, Graph, Id};
use crate::resolve::{self, Needs, Schema, SourcePlan};
use crate::series::Series;
use crate::spec::{Declared, Source, Spec};
use crate::value::{NONE, Type};

/// `payments.csv, line` or `payments.parquet, row`, for a number to follow.
pub fn place_in(file: &DataFile) -> String {
    format!("{}, {}", file.name(), if file.is_text() { "line" } else { "row" })
}

/// What became of a file's rows. Those not skipped, repeated or rejected are kept.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Counts {
    pub rows: u64,
    pub skipped: u64,
    pub repeated: u64,
    pub rejected: u64,
    /// Rows that are kept, but lost a cell.
    pub blanked: u64,
}

impl Counts {
    pub fn kept(&self) -> u64 {
        self.rows - self.skipped - self.repeated - self.rejected
    }

    pub fn add(&mut self, more: &Counts) {
        self.rows += more.rows;
        self.skipped += more.skipped;
        self.repeated += more.repeated;
        self.rejected += more.rejected;
        self.blanked += more.blanked;
    }
}

pub struct InputFile {
    pub file: DataFile,
    pub digest: String,
    pub counts: Counts,
}

impl InputFile {
    fn new(file: &DataFile, digest: String) -> InputFile {
        InputFile { file: file.clone(), digest, counts: Counts::default() }
    }
}

/// One reading of a source, with the types that some evidence calls for.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Pass {
    evidence: Vec<Evidence>,
    /// Whether the evidence is only from the first piece.
    is_trial: bool,
}

/// A source as it was read.
#[derive(Default)]
pub struct Log {
    pub data: LogData,
    /// The first instant at which it is stale, so that it may lack events. A table never is.
    pub stale_from: Option<i64>,
    /// With the type of every column that the spec reads.
    pub schema: Schema,
    /// Those columns' names and how each was read.
    pub types: Vec<(String, Declared)>,
    /// For each column that is read as text but mostly holds times, the `types` values that would read them.
    pub time_readings: HashMap<String, Vec<String>>,
    pub inputs: Vec<InputFile>,
    pub rejects: Rejects,
    pub spool: Spool,
    pub warnings: Vec<Diagnostic>,
    /// Warnings that matter only if a label waits for `complete_until`.
    pub completeness: Vec<Diagnostic>,
    /// Why the rows cannot be used although they were all read, so that their rejects can still be listed.
    pub error: Option<Error>,
}

impl Log {
    fn with_rows(self, Rows { count, columns, origins }: Rows) -> Log {
        let field = |(slot, column)| if let Slot::Field(field) = slot { Some((field, column)) } else { None };
        let fields = columns.into_iter().filter_map(field).collect();
        Log { data: LogData { rows: count, fields, origins, ..self.data }, ..self }
    }

    /// The data of some logs, which keep their columns too.
    pub fn data_of(logs: &[Log]) -> Vec<LogData> {
        logs.iter().map(|log| log.data.clone()).collect()
    }

    /// The data, with the only hold on its columns, so that each can be freed after its last reader.
    pub fn take_columns(&mut self) -> LogData {
        let fields = std::mem::take(&mut self.data.fields);
        LogData { fields, ..self.data.clone() }
    }

    pub fn counts(&self) -> Counts {
        let mut all = Counts::default();
        self.inputs.iter().for_each(|input| all.add(&input.counts));
        all
    }
}

/// A column that is kept while a source is read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    Field(Field),
    KnownAt,
    Deleted,
}

pub struct Reader<'a> {
    spec: &'a Spec,
    pub index: usize,
    source: &'a Source,
    pub catalog: &'a Catalog,
    pub needs: &'a Needs,
    /// The keys of the columns to read.
    keys: Vec<String>,
    as_of: Option<i64>,
    /// Whether to say nothing of the columns that the spec does not read.
    quiet: bool,
}

impl<'a> Reader<'a> {
    pub fn new(spec: &'a Spec, index: usize, catalog: &'a Catalog, needs: &'a Needs, as_of: Option<i64>) -> Reader<'a> {
        Reader {
            spec,
            index,
            source: &spec.sources[index],
            catalog,
            needs,
            keys: needs.columns.keys().cloned().collect(),
            as_of,
            quiet: false,
        }
    }

    /// The same reader for more columns, of which it says nothing.
    pub fn widened<'w>(&'w self, needs: &'w Needs) -> Reader<'w> {
        Reader { quiet: true, ..Reader::new(self.spec, self.index, self.catalog, needs, self.as_of) }
    }

    fn name<'n>(&'n self, key: &'n str) -> &'n str {
        self.catalog.schema.get(key).map_or(key, |column| &column.name)
    }

    /// A log with types and no rows yet.
    fn typed(&self, decisions: &[Decision]) -> Log {
        let mut log = Log { schema: self.catalog.schema.clone(), ..Log::default() };
        for (key, decision) in self.keys.iter().zip(decisions) {
            let column = log.schema.entry(key);
            column.ty = decision.how.ty().clone();
            column.bare_dates = decision.bare_dates;
            column.period = decision.how.period();
            column.keeps_text = decision.keeps_text;
            log.types.push((column.name.clone(), decision.how.clone()));
        }
        log
    }

    /// The columns to keep of each batch, each with the expression that gives it unless it is a column of the files.
    fn slots(&self, plan: &SourcePlan) -> Vec<(Slot, Option<Id>)> {
        let columns = self.keys.iter().filter(|key| self.needs.kept.contains(*key) || !self.source.id.is_empty());
        let mut slots: Vec<_> = columns.map(|key| (Slot::Field(Field::Column(key.clone())), None)).collect();
        let texts = plan.texts.iter().filter(|key| self.needs.kept.contains(*key));
        slots.extend(texts.map(|key| (Slot::Field(Field::Text(key.clone())), None)));
        let computed_id = plan.id_fields.iter().zip(&plan.id).filter(|(field, _)| matches!(field, Field::Id(_)));
        slots.extend(computed_id.map(|(field, id)| (Slot::Field(field.clone()), Some(*id))));
        if let Some((timing, written)) = plan.timing.as_ref().zip(self.source.timing.as_ref()) {
            let computed = [
                (Slot::Field(Field::Time), Some(timing.time)),
                (
                    Slot::Field(Field::WindowTime),
                    Some(timing.window_time).filter(|window_time| *window_time != timing.time),
                ),
                (Slot::Field(Field::Known), Some(timing.known).filter(|known| *known != timing.window_time)),
                (Slot::KnownAt, timing.known_at.filter(|_| written.versions)),
                (Slot::Field(Field::Order), timing.order),
                (Slot::Deleted, timing.deleted),
            ];
            slots.extend(computed.into_iter().filter(|(_, id)| id.is_some()));
            slots.extend(self.has_fills().then_some((Slot::Field(Field::Stamp), None)));
            slots.extend(timing.later.iter().map(|(key, id)| (Slot::Field(Field::Later(key.clone())), Some(*id))));
        }
        slots
    }

    /// Like [`Reader::read`], but no row is read if the files' own types settle every column's.
    pub fn read_types(&self, meter: &dyn Meter) -> Result<Log> {
        if self.catalog.files().all(|file| !file.is_text() && file.partitions.is_empty()) {
            let untyped = self.decide(&vec![Evidence::default(); self.keys.len()]);
            let evidence = scan::scan(self, &untyped, None, Extent::StoredTypes, &Silent)?.evidence;
            if evidence.iter().all(|evidence| !evidence.from_text) {
                return Ok(self.typed(&self.decide(&evidence)));
            }
        }
        self.read(meter)
    }

    pub fn read(&self, meter: &dyn Meter) -> Result<Log> {
        let (log, scanned) = self.infer(|pass| {
            let (_, scanned) = self.scan(pass, meter)?;
            Ok((scanned.evidence.clone(), scanned.complete, scanned))
        })?;
        if log.error.is_some() {
            return Ok(log);
        }
        let (mut log, mut rows) = self.gather(log, scanned)?;
        log.warnings.extend(self.copied_files(&log.inputs));
        log.warnings.extend(self.respelled_keys(&rows));
        match self.settle(&mut rows, &log.schema) {
            Ok(dropped) => log.inputs.iter_mut().zip(dropped).for_each(|(input, rows)| input.counts.repeated = rows),
            Err(error) => log.error = Some(error),
        }
        rows.sort(!self.has_fills());
        if !self.catalog.is_served {
            rows.columns.remove(&Slot::Field(Field::Order));
        }
        log.warnings.extend(self.ties(&rows).map(|ties| self.unordered(ties)));
        self.note_latest(&mut log, self.latest(&rows));
        Ok(log.with_rows(rows))
    }

    /// Also gives a log with the pass's types.
    fn scan(&self, pass: &Pass, meter: &dyn Meter) -> Result<(Log, Scanned)> {
        let decisions = self.decide(&pass.evidence);
        let log = self.typed(&decisions);
        let plan = resolve::source_plan(self.spec, self.index, &log.schema);
        meter.start(
            &format!("reading {}", self.source.name.text),
            self.catalog.files().map(|file| file.stat.bytes).sum(),
        );
        let extent = if pass.is_trial { Extent::Trial(&pass.evidence) } else { Extent::Whole };
        Ok((log, scan::scan(self, &decisions, plan.as_ref().ok(), extent, meter)?))
    }

    /// Runs passes until the evidence of one bears out its types. `scan` gives that evidence, whether it kept all rows,
    /// and a result, of which the last is returned with a log of those types.
    fn infer<T>(&self, mut scan: impl FnMut(&Pass) -> Result<(Vec<Evidence>, bool, T)>) -> Result<(Log, T)> {
        /// A guess, one more for the types that `where` reads, and one for the rows that it then keeps.
        const MOST_PASSES: usize = 4;
        self.refuse_repeated_names()?;
        let untyped = self.decide(&vec![Evidence::default(); self.keys.len()]);
        let mut evidence = scan::scan(self, &untyped, None, Extent::FirstPiece, &Silent)?.evidence;
        for pass in 0..MOST_PASSES {
            let decisions = self.decide(&evidence);
            let mut log = self.typed(&decisions);
            let plan = resolve::source_plan(self.spec, self.index, &log.schema);
            let (found, complete, result) = scan(&Pass { evidence, is_trial: pass == 0 })?;
            if self.decide(&found) == decisions && (complete || plan.is_err()) {
                let found = Vec::from_iter(found.iter().map(Evidence::with_journals));
                let columns = || self.keys.iter().zip(&decisions).zip(&found);
                let undecided: Vec<_> = columns()
                    .filter_map(|((key, decision), evidence)| self.undecided(key, decision, evidence))
                    .collect();
                if !undecided.is_empty() {
                    return Err(Error(undecided));
                }
                let texts = columns().filter(|((_, decision), _)| *decision.how.ty() == Type::Text);
                log.time_readings =
                    texts.filter_map(|((key, _), evidence)| Some((key.clone(), evidence.time_readings()?))).collect();
                let warnings = columns()
                    .filter(|((key, _), _)| !self.quiet || !self.needs.only_shown.contains(*key))
                    .flat_map(|((key, decision), evidence)| self.column_warnings(key, decision, evidence))
                    .chain(format::journal::late_starts(&self.catalog.files))
                    .collect();
                return Ok((Log { warnings, error: plan.err(), ..log }, result));
            }
            evidence = found;
        }
        Err(Diagnostic::new(format!("the files of `{}` changed while they were read", self.source.title())).into())
    }

    fn refuse_repeated_names(&self) -> Result<()> {
        for (opened, key) in self.catalog.files.iter().flat_map(|opened| self.keys.iter().map(move |key| (opened, key)))
        {
            if let [first, second, ..] = opened.places(key).collect::<Vec<_>>()[..] {
                let message = format!(
                    "{}: columns {} and {} are both named `{}`",
                    opened.file.name(),
                    first + 1,
                    second + 1,
                    self.name(key)
                );
                return Err(Diagnostic::new(message)
                    .help("rename one; for a text file, `header` with skip_rows = 1 gives all new names")
                    .into());
            }
        }
        Ok(())
    }

    /// Joins the batches, in reading order.
    fn gather(&self, mut log: Log, scanned: Scanned) -> Result<(Log, Rows)> {
        let inputs = self.catalog.files().zip(scanned.digests).map(|(file, digest)| InputFile::new(file, digest));
        (log.inputs, log.spool) = (inputs.collect(), scanned.spool);
        let (graph, plan) = resolve::source_plan(self.spec, self.index, &log.schema)?;
        let slots = self.slots(&plan);
        let mut rows = Rows {
            count: 0,
            columns: HashMap::new(),
            origins: Origins { files: self.catalog.places(), ..Origins::default() },
        };
        let mut parts: Vec<Vec<Series>> = vec![Vec::new(); slots.len()];
        for (file, batch) in scanned.batches {
            log.inputs[file].counts.add(&batch.counts);
            log.rejects.add(batch.rejects);
            parts.iter_mut().zip(batch.series).for_each(|(parts, series)| parts.push(series));
            let first = rows.count;
            rows.count += batch.lines.len();
            rows.origins.batches.push((first, file, batch.lines));
        }
        if rows.count >= NONE as usize {
            return Err(
                Diagnostic::new(format!("`{}` is past the limit of 4,294,967,294 rows", self.source.title())).into()
            );
        }
        for ((slot, id), parts) in slots.into_iter().zip(parts) {
            let ty = match (&slot, id) {
                (Slot::Field(Field::Column(key)), _) => log.schema.get(key).map(|column| &column.ty),
                (Slot::Field(Field::Text(_)), _) => Some(&Type::Text),
                (Slot::Field(Field::Stamp), _) => Some(&Type::Time),
                (_, id) => id.map(|id| &graph[id].ty),
            };
            rows.columns.insert(slot, Series::concat(ty.unwrap_or(&Type::Null), &parts));
        }
        Ok((log, rows))
    }

    fn is_kept(&self, slot: &Slot) -> bool {
        match slot {
            Slot::Field(Field::Column(key)) => self.needs.kept.contains(key),
            Slot::Field(Field::Written | Field::Turn | Field::Id(_)) => self.catalog.is_served,
            _ => *slot != Slot::Field(Field::Stamp),
        }
    }

    /// Drops repeats, and the columns that only told them. Gives the rows that each file lost.
    fn settle(&self, rows: &mut Rows, schema: &Schema) -> Result<Vec<u64>> {
        let (graph, plan) = resolve::source_plan(self.spec, self.index, schema)?;
        let dropped = self.drop_repeats(rows, &graph, &plan);
        rows.columns.retain(|slot, _| self.is_kept(slot));
        dropped
    }

    fn drop_repeats(&self, rows: &mut Rows, graph: &Graph, plan: &SourcePlan) -> Result<Vec<u64>> {
        if self.source.id.is_empty() {
            return Ok(Vec::new());
        }
        let identity = self.identity(graph, plan);
        match &self.source.timing {
            Some(timing) if timing.versions => rows.link_versions(self.source, &identity),
            _ if self.has_fills() => rows.link_fills(self.source, &identity),
            _ => rows.drop_repeats(self.source, &identity),
        }
    }
}
