//! The driver: it plans each step from the reports of those before, and writes the manifest.

use std::cell::RefCell;
use std::io::{BufRead, Write};
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::json;

use super::read::DedupReport;
use super::{Step, TaskContext, TaskRequest, Work, parts};
use crate::base::diagnostic::{Diagnostic, Doing, Error, Result};
use crate::cluster::exchange::Channel;
use crate::job::build::{MANIFEST, REJECTS, beside};
use crate::manifest::{Manifest, VERSIONS};
use crate::matrix::Hashes;
use crate::matrix::hash::Digest;
use crate::matrix::staged::{self, Staged};
use crate::pipeline::folded::wanted;
use crate::pipeline::stats::MatrixStats;
use crate::pipeline::{Job, Request, completeness};
use crate::plan::Plan;
use crate::source::files::{self, DataFile};
use crate::source::{Catalog, Log, Ties};
use crate::spec::{Source, document};
use crate::storage;

/// What runs the steps. It gets a line of JSON for each, and answers with a line that lists the tasks' reports.
pub struct Scheduler<'a> {
    pub tasks: usize,
    pub requests: &'a mut dyn Write,
    pub answers: &'a mut dyn BufRead,
    /// The steps so far. A step's output goes by its number.
    pub steps: usize,
}

/// Some bags of earlier steps.
type Inputs = Vec<(usize, Channel)>;

impl Scheduler<'_> {
    /// Gives the step's number and its reports. With `is_last_use`, all earlier outputs can go once it is done.
    fn run<R: DeserializeOwned>(
        &mut self,
        tasks: usize,
        work: Work,
        inputs: Inputs,
        is_last_use: bool,
    ) -> Result<(usize, Vec<R>)> {
        let order = json!(TaskRequest { versions: VERSIONS.clone(), tasks, work }).to_string();
        let request = json!({ "order": order, "tasks": tasks, "inputs": inputs, "is_last_use": is_last_use });
        let (mut line, talking) = (String::new(), || "talk to the scheduler".to_string());
        writeln!(self.requests, "{request}").and_then(|()| self.requests.flush()).doing(talking)?;
        self.answers.read_line(&mut line).doing(talking)?;
        let reports: Vec<Result<R, Vec<Diagnostic>>> = serde_json::from_str(&line).doing(talking)?;
        self.steps += 1;
        Ok((self.steps - 1, reports.into_iter().collect::<Result<_, _>>().map_err(Error)?))
    }

    fn step<R: DeserializeOwned>(
        &mut self,
        context: &TaskContext,
        step: Step,
        inputs: Inputs,
    ) -> Result<(usize, Vec<R>)> {
        let is_last_use = !matches!(step, Step::Scan { .. } | Step::Rejects(_) | Step::Away(_));
        let tasks = if matches!(step, Step::Rejects(_)) { 1 } else { self.tasks };
        self.run(tasks, Work::Build(context.clone().into(), step), inputs, is_last_use)
    }

    fn fields(&mut self, source: &Source, files: &[&DataFile]) -> Result<Vec<Vec<String>>> {
        let work = Work::Fields {
            paths: files.iter().map(|file| storage::anchored(&file.path)).collect(),
            encoding: source.reading.encoding.map(|encoding| encoding.name().into()),
            skip_rows: source.reading.skip_rows,
        };
        Ok(self.run::<Vec<_>>(self.tasks.min(files.len()), work, Vec::new(), false)?.1.concat())
    }
}

/// Spans of time that hold about as many rows each, from a sample of times with their weights.
fn bounds(mut times: Vec<(i64, f64)>, tasks: usize) -> Vec<i64> {
    times.sort_by_key(|(time, _)| *time);
    let mut rows = 0.0;
    times.iter_mut().for_each(|(_, weight)| (*weight, rows) = (rows, rows + *weight));
    let start =
        |task: usize| times.get(times.partition_point(|(_, before)| *before < rows * task as f64 / tasks as f64));
    (1..tasks).map(|task| start(task).map_or(i64::MAX, |(time, _)| *time)).collect()
}

/// Writes a folder of Parquet parts, and beside it the manifest that a build on one machine would write.
pub fn build(
    request: &Request,
    out: &Path,
    mut scheduler: Scheduler<'_>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Manifest> {
    let mut errors = Vec::new();
    let mut open =
        |source: &Source, root: &Path| Catalog::open_with(source, root, &mut |files| scheduler.fields(source, files));
    let job = Job::with(document::load(&request.spec, &mut errors)?, errors, request, &mut open)?;
    [parts::path(out, 0), beside(out, MANIFEST), beside(out, REJECTS)]
        .iter()
        .try_for_each(|path| job.refuse_input(path))?;
    parts::earlier(out)?;
    staged::clear_leftovers(out);
    let manifest_file = Staged::new(&beside(out, MANIFEST))?;
    let context = TaskContext {
        spec: toml::to_string(&job.unread_spec()).doing(|| "write the spec for the tasks".into())?,
        paths: job
            .spec
            .sources
            .iter()
            .map(|source| source.paths.iter().map(|path| files::anchored(path, &job.root)).collect())
            .collect(),
        cut: job.cut,
        most_snapshot_rows: job.settings.most_snapshot_rows,
        catalogs: job.catalogs.iter().map(|catalog| (catalog.schema.clone(), catalog.version)).collect(),
        sources: Vec::new(),
        bounds: Vec::new(),
    };
    let mut driver = Driver { job: &job, out, scheduler, context, warnings };
    let (plan, mut logs, settled) = driver.read()?;
    let (folded, stats_of_parts) = driver.fold(&plan, &mut logs, settled)?;
    let (stats, hashes) = driver.write(&plan, folded, stats_of_parts)?;
    let manifest = job.manifest(&plan, &logs, &stats, &hashes, false);
    warnings.extend(manifest.warnings.iter().map(Diagnostic::from));
    manifest_file.fill(|file| manifest.write(file))?;
    staged::commit([manifest_file]).map(|()| manifest)
}

struct Driver<'a, 's> {
    job: &'a Job,
    out: &'a Path,
    scheduler: Scheduler<'s>,
    context: TaskContext,
    warnings: &'a mut Vec<Diagnostic>,
}

impl Driver<'_, '_> {
    /// The plan, logs with no rows, and the step that sent each row home.
    fn read(&mut self) -> Result<(Plan, Vec<Log>, usize)> {
        let (job, tasks, context) = (self.job, self.scheduler.tasks, &self.context);
        let state = RefCell::new((&mut self.scheduler, Vec::new(), Vec::new()));
        let read = |reader: &crate::source::Reader<'_>| {
            let (scheduler, scans, times) = &mut *state.borrow_mut();
            let (mut last, shares, listing) = (0, reader.catalog.splits(tasks), reader.catalog.listing());
            let (log, sample) = reader.read_splits(|pass| {
                let step = Step::Scan {
                    source: reader.index,
                    listing: listing.clone(),
                    shares: shares.clone(),
                    pass: pass.clone(),
                };
                let reports;
                (last, reports) = scheduler.step(context, step, Vec::new())?;
                Ok(reports)
            })?;
            scans.push(last);
            times.extend(sample);
            Ok(log)
        };
        let mut logs = job.read(read, self.warnings);
        let (_, scans, times) = state.into_inner();
        let (rejects, bags) =
            (storage::anchored(&beside(self.out, REJECTS)), |channel| scans.iter().map(move |scan| (*scan, channel)));
        let has_rejects = logs.iter().any(|log| log.rejects.count > 0);
        if has_rejects {
            self.scheduler.step::<()>(context, Step::Rejects(rejects.clone()), bags(Channel::Rejects).collect())?;
        } else {
            storage::remove(&rejects).doing(|| format!("remove {}", rejects.display()))?;
        }
        let plan = job
            .plan(&logs)
            .map_err(|error| error.note(has_rejects.then(|| format!("every reject is in {}", rejects.display()))))?;
        let known =
            |logs: &[Log]| logs.iter().enumerate().map(|(source, log)| job.reader(source).summary(log)).collect();
        (self.context.sources, self.context.bounds) = (known(&logs), bounds(times, tasks));
        let inputs = bags(Channel::Sent).chain(bags(Channel::Kept)).collect();
        let (settled, shares) = self.scheduler.step::<Vec<DedupReport>>(&self.context, Step::Settle, inputs)?;
        for (source, log) in logs.iter_mut().enumerate() {
            job.reader(source).note_dedup(log, shares.iter().map(|share| &share[source]));
        }
        self.context.sources = known(&logs);
        self.warnings.extend(completeness(&plan, &logs));
        Ok((plan, logs, settled))
    }

    /// The step that has the matrix's rows, and each task's tally of its own.
    fn fold(&mut self, plan: &Plan, logs: &mut [Log], settled: usize) -> Result<(usize, Vec<MatrixStats>)> {
        let (mut inputs, rounds) =
            (vec![(settled, Channel::Sent)], self.job.rounds(plan, &wanted(plan), self.scheduler.tasks).count());
        for round in 0.. {
            let (home, reports) = self.scheduler.step::<(Vec<Option<Ties>>, Option<MatrixStats>)>(
                &self.context,
                Step::Home(round),
                inputs,
            )?;
            for (source, log) in logs.iter_mut().enumerate() {
                let ties = reports.iter().filter_map(|(ties, _)| ties[source]).reduce(Ties::with);
                let warning = ties.map(|ties| self.job.reader(source).unordered(ties));
                self.warnings.extend(warning.clone());
                log.warnings.extend(warning);
            }
            if round == rounds {
                return Ok((home, reports.into_iter().filter_map(|(_, stats)| stats).collect()));
            }
            let (away, _) = self.scheduler.step::<()>(&self.context, Step::Away(round), vec![(home, Channel::Sent)])?;
            inputs = vec![(home, Channel::Kept), (away, Channel::Sent)];
        }
        unreachable!("the rounds are counted")
    }

    fn write(&mut self, plan: &Plan, folded: usize, stats_of_parts: Vec<MatrixStats>) -> Result<(MatrixStats, Hashes)> {
        let counts = stats_of_parts.iter().map(|stats| stats.rows).collect();
        let stats =
            stats_of_parts.into_iter().reduce(MatrixStats::with).unwrap_or_else(|| unreachable!("there is a task"));
        let (cut, _) = self.scheduler.step::<()>(&self.context, Step::Cut(counts), vec![(folded, Channel::Kept)])?;
        // Each task read the tables again.
        self.job.catalogs.iter().flat_map(Catalog::files).try_for_each(DataFile::check_unchanged)?;
        parts::clear(self.out)?;
        storage::make_folder(self.out).doing(|| format!("write into {}", self.out.display()))?;
        let step = Step::Write(storage::anchored(self.out), stats.rows);
        let written = self.scheduler.step::<Vec<Vec<Digest>>>(&self.context, step, vec![(cut, Channel::Sent)]);
        let (_, written) = written.inspect_err(|_| drop(parts::clear(self.out)))?;
        let of_column = |column: usize| written.iter().filter_map(|part| part.get(column)).flatten().copied().collect();
        let columns = plan.outputs.iter().map(|output| &output.name).zip(stats.columns.iter().map(|column| &column.ty));
        let hashes = Hashes::new(columns, stats.rows, &Vec::from_iter((0..plan.outputs.len()).map(of_column)));
        Ok((stats, hashes))
    }
}
