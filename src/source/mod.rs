//! From files to typed rows in event order, and rejects.
//!
//! A column's type comes from all of its cells, yet a log is nearly always read once: the types are guessed from its
//! first piece, and the pass that parses it also gathers the evidence. Only if that overturns a guess is it read again.

mod cells;
pub mod exact;
pub mod files;
mod format;
mod judge;
mod origins;
pub mod rejects;
mod scan;
mod settle;
pub mod table;
mod warnings;
mod words;

use std::path::Path;

pub use cells::reads_as_number;
use cells::{Decision, Evidence};
use files::DataFile;
use format::Opened;
use hashbrown::HashMap;
use origins::Origins;
use rejects::{Rejects, Spool};
use scan::{Extent, Scanned};
use settle::{Compared, Rows};

use crate::diagnostic::{Diagnostic, Error, Result};
use crate::parallel::in_turn;
use crate::plan::{Field, Graph, Id};
use crate::progress::{Meter, Silent};
use crate::resolve::{self, Needs, Schema, SourcePlan};
use crate::series::Series;
use crate::spec::{Declared, Source, Spec};
use crate::value::{NONE, Type};

/// A source's files and the names of their columns.
pub struct Catalog {
    files: Vec<Opened>,
    /// Only the declared types are known.
    pub schema: Schema,
    /// Of a Delta table.
    pub version: Option<u64>,
}

impl Catalog {
    pub fn open(source: &Source, root: &Path) -> Result<Catalog> {
        let placed = |error| source.paths.first().into_iter().fold(error, |error, path| files::at(path)(error));
        let (version, files) = match files::table(source, root).map_err(placed)? {
            Some(table) => Opened::of_table(&table, source.reading.version)
                .map(|(version, files)| (Some(version), files))
                .map_err(placed)?,
            None => {
                let opened = in_turn(files::list(source, root)?, |file| Opened::new(file, &source.reading));
                (None, opened.into_iter().collect::<Result<_>>()?)
            }
        };
        let mut schema = Schema::default();
        for opened in &files {
            for name in opened.names.iter().chain(opened.file.partitions.iter().map(|(name, _)| name)) {
                schema.entry(name);
            }
        }
        files.iter().flat_map(Opened::unfit).for_each(|name| schema.entry(name).unfit = true);
        source.reading.types.iter().for_each(|(name, declared)| schema.entry(&name.text).ty = declared.ty().clone());
        schema.hints = files.iter().flat_map(|opened| opened.hints.clone()).take(2).collect();
        schema.unreadable = files.is_empty();
        Ok(Catalog { files, schema, version })
    }

    /// Stands for a source whose files could not be opened.
    pub fn unreadable() -> Catalog {
        Catalog { files: Vec::new(), schema: Schema::unreadable(), version: None }
    }

    /// For the commands that read every column that they can.
    pub fn unfit_warning(&self, source: &Source) -> Option<Diagnostic> {
        let names: Vec<String> = self
            .schema
            .columns
            .iter()
            .filter(|column| column.unfit)
            .map(|column| format!("`{}`", column.name))
            .collect();
        let warning = Diagnostic::new(format!(
            "`{}` has columns that cannot be read, and are left out: {}",
            source.title(),
            names.join(", ")
        ));
        (!names.is_empty()).then(|| warning.note("a column needs a name of its own, and holds no maps or nested lists"))
    }

    pub fn files(&self) -> impl Iterator<Item = &DataFile> {
        self.files.iter().map(|opened| &opened.file)
    }
}

/// `payments.csv, line` or `payments.parquet, row`, for a number to follow.
fn place_in(file: &DataFile) -> String {
    format!("{}, {}", file.name(), if file.is_text() { "line" } else { "row" })
}

/// What became of a file's rows. Those not skipped, repeated or rejected are kept.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub rows: u64,
    pub skipped: u64,
    pub repeated: u64,
    pub rejected: u64,
    /// Rows that are kept, but lost a late cell.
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

/// A source as it was read.
#[derive(Default)]
pub struct Log {
    pub rows: usize,
    pub fields: HashMap<Field, Series>,
    pub origins: Origins,
    pub complete_until: Option<i64>,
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
    Order,
    Deleted,
}

pub struct Reader<'a> {
    spec: &'a Spec,
    index: usize,
    source: &'a Source,
    pub catalog: &'a Catalog,
    pub needs: &'a Needs,
    /// The columns to read, in folded case.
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

    fn declared(&self, key: &str) -> Option<&Declared> {
        self.source.reading.types.iter().find(|(name, _)| name.key() == key).map(|(_, declared)| declared)
    }

    fn decide(&self, evidence: &[Evidence]) -> Vec<Decision> {
        self.keys
            .iter()
            .zip(evidence)
            .map(|(key, evidence)| evidence.decide(self.needs.columns[key], self.declared(key)))
            .collect()
    }

    /// A log with types and no rows yet.
    fn typed(&self, decisions: &[Decision]) -> Log {
        let mut log = Log { schema: self.catalog.schema.clone(), ..Log::default() };
        for (key, decision) in self.keys.iter().zip(decisions) {
            let column = log.schema.entry(key);
            (column.ty, column.bare_dates) = (decision.how.ty().clone(), decision.bare_dates);
            log.types.push((column.name.clone(), decision.how.clone()));
        }
        log
    }

    /// The columns to keep of each batch, each with the expression that gives it unless it is a column of the files.
    fn slots(&self, plan: &SourcePlan) -> Vec<(Slot, Option<Id>)> {
        let columns = self.keys.iter().filter(|key| self.needs.kept.contains(*key) || !self.source.id.is_empty());
        let mut slots: Vec<_> = columns.map(|key| (Slot::Field(Field::Column(key.clone())), None)).collect();
        if let Some((timing, written)) = plan.timing.as_ref().zip(self.source.timing.as_ref()) {
            let computed = [
                (Slot::Field(Field::Time), Some(timing.time)),
                (Slot::Field(Field::Stands), Some(timing.stands).filter(|stands| *stands != timing.time)),
                (Slot::Field(Field::Known), Some(timing.known).filter(|known| *known != timing.stands)),
                (Slot::KnownAt, timing.known_at.filter(|_| written.versions)),
                (Slot::Order, timing.order),
                (Slot::Deleted, timing.deleted),
            ];
            slots.extend(computed.into_iter().filter(|(_, id)| id.is_some()));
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
        /// A guess, one more for the types that `where` reads, and one for the rows that it then keeps.
        const MOST_PASSES: usize = 4;
        self.refuse_repeated_names()?;
        let untyped = self.decide(&vec![Evidence::default(); self.keys.len()]);
        let mut evidence = scan::scan(self, &untyped, None, Extent::FirstPiece, &Silent)?.evidence;
        for pass in 0..MOST_PASSES {
            let decisions = self.decide(&evidence);
            let mut log = self.typed(&decisions);
            let plan = resolve::source_plan(self.spec, self.index, &log.schema);
            meter.start(
                &format!("reading {}", self.source.name.text),
                self.catalog.files().map(|file| file.stat.bytes).sum(),
            );
            let extent = if pass == 0 { Extent::Trial(&evidence) } else { Extent::Whole };
            let scanned = scan::scan(self, &decisions, plan.as_ref().ok(), extent, meter)?;
            if self.decide(&scanned.evidence) == decisions && (scanned.complete || plan.is_err()) {
                let columns = || self.keys.iter().zip(&decisions).zip(&scanned.evidence);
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
                    .collect();
                return match plan {
                    Ok(plan) => self.assemble(Log { warnings, ..log }, scanned, &plan),
                    Err(error) => Ok(Log { warnings, error: Some(error), ..log }),
                };
            }
            evidence = scanned.evidence;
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

    fn assemble(&self, mut log: Log, scanned: Scanned, (graph, plan): &(Graph, SourcePlan)) -> Result<Log> {
        let input =
            |(file, digest): (&DataFile, String)| InputFile { file: file.clone(), digest, counts: Counts::default() };
        (log.inputs, log.spool) = (self.catalog.files().zip(scanned.digests).map(input).collect(), scanned.spool);
        let slots = self.slots(plan);
        let mut rows = Rows {
            count: 0,
            columns: HashMap::new(),
            origins: Origins { files: self.catalog.files().map(place_in).collect(), ..Origins::default() },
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
                (_, id) => id.map(|id| &graph[id].ty),
            };
            rows.columns.insert(slot, Series::concat(ty.unwrap_or(&Type::Null), &parts));
        }
        match self.drop_repeats(&mut rows, graph, plan) {
            Ok(dropped) => log.inputs.iter_mut().zip(dropped).for_each(|(input, rows)| input.counts.repeated = rows),
            Err(error) => log.error = Some(error),
        }
        rows.columns
            .retain(|slot, _| !matches!(slot, Slot::Field(Field::Column(key)) if !self.needs.kept.contains(key)));
        rows.sort();
        log.warnings.extend(self.unordered_ties(&rows));
        if let Some(timing) = &self.source.timing {
            let until = timing.complete_until.or_else(|| self.latest_known(&rows, &mut log.completeness));
            log.complete_until = until.map(|until| until.min(self.as_of.map_or(i64::MAX, |as_of| as_of - 1)));
        }
        let field = |(slot, column)| if let Slot::Field(field) = slot { Some((field, column)) } else { None };
        Ok(Log {
            rows: rows.count,
            fields: rows.columns.into_iter().filter_map(field).collect(),
            origins: rows.origins,
            ..log
        })
    }

    fn drop_repeats(&self, rows: &mut Rows, graph: &Graph, plan: &SourcePlan) -> Result<Vec<u64>> {
        if self.source.id.is_empty() {
            return Ok(Vec::new());
        }
        let arrival = plan
            .timing
            .iter()
            .filter_map(|timing| timing.known_at)
            .flat_map(|known_at| judge::columns_read(graph, known_at));
        let timing = plan.timing.iter().flat_map(|timing| judge::columns_read(graph, timing.time)).collect::<Vec<_>>();
        let arrival = arrival.filter(|key| !timing.contains(key));
        let ignored: Vec<String> = arrival.chain(self.source.id.iter().map(|name| name.key())).collect();
        let compared = self.keys.iter().filter(|key| !ignored.contains(key) && !self.needs.only_shown.contains(*key));
        let compared: Compared =
            compared.map(|key| (self.name(key).into(), Slot::Field(Field::Column(key.clone())))).collect();
        match &self.source.timing {
            Some(timing) if timing.versions => Ok(rows.link_versions(self.source, &compared)),
            _ => rows.drop_repeats(self.source, &compared),
        }
    }
}
