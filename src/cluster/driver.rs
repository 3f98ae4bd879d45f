//! The driver: it plans each step from the reports of those before, and writes the manifest.
//!
//! It scans each source, compiles the plan for the types that were found, has the repeats dropped, runs the rounds, and
//! has the parts written. No row passes through it.

use std::cell::RefCell;
use std::path::Path;

use super::exchange::Channel;
use super::read::DedupReport;
use super::scheduler::{Scheduler, StepId, StepOutput, StepResult};
use super::{AnchoredPath, CatalogHeader, RoundReport, Step, TaskContext, parts, plan_rounds};
use crate::base::diagnostic::{Diagnostic, Doing, Result};
use crate::manifest::Manifest;
use crate::matrix::Hashes;
use crate::matrix::hash::Digest;
use crate::matrix::staged::{self, Staged};
use crate::matrix::{MANIFEST, REJECTS, beside};
use crate::plan::Plan;
use crate::source::files::{self, DataFile};
use crate::source::format::Fields;
use crate::source::{Catalog, Log, Reader, Ties};
use crate::spec::{Source, document};
use crate::storage;
use crate::workflow::stats::MatrixStats;
use crate::workflow::{Job, Request};

/// Writes a folder of Parquet parts, and beside it the manifest that a build on one machine would write.
pub fn build(
    request: &Request,
    out: &Path,
    mut scheduler: Scheduler<'_>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Manifest> {
    let mut errors = Vec::new();
    let mut open = |source: &Source, root: &Path| {
        crate::source::files::refuse_pipes(source, root, "each task of a cluster opens its own files")?;
        Catalog::open_with(source, root, crate::source::files::NO_RECALL, &mut |files| {
            Ok(scheduler.fields(source, files)?.into_iter().map(Fields::uncounted).collect())
        })
    };
    let job = Job::with(document::load(&request.spec, &mut errors)?, errors, request, &mut open)?;
    for path in [parts::path(out, 0), beside(out, MANIFEST), beside(out, REJECTS)] {
        job.refuse_input(&path)?;
    }
    // A folder that holds anything else is refused before any work is done.
    parts::earlier(out)?;
    staged::clear_leftovers(out);
    let manifest_file = Staged::new(&beside(out, MANIFEST))?;

    let mut driver = Driver { job: &job, out, scheduler, context: TaskContext::new(&job)?, warnings };
    let (mut logs, scans) = driver.scan();
    let plan = driver.plan(&logs, &scans)?;
    let deduplicated = driver.dedup(&plan, &mut logs, scans)?;
    driver.warnings.extend(job.completeness(&plan, &logs));
    let folded = driver.fold(&plan, &mut logs, deduplicated)?;
    let (stats, hashes) = driver.write(&plan, folded)?;

    let manifest = job.manifest(&plan, &logs, &stats, &hashes, false);
    warnings.extend(manifest.warnings.iter().map(Diagnostic::from));
    manifest_file.fill(|file| manifest.write(file))?;
    staged::commit([manifest_file])?;
    Ok(manifest)
}

impl TaskContext {
    /// Before any source is scanned.
    fn new(job: &Job) -> Result<TaskContext> {
        let anchored = |path| {
            let (folder, pattern) = files::anchored(path, &job.root);
            AnchoredPath { folder, pattern }
        };
        let header = |catalog: &Catalog| CatalogHeader { schema: catalog.schema.clone(), version: catalog.version };
        Ok(TaskContext {
            spec: toml::to_string(&job.unread_spec()).doing(|| "write the spec for the tasks".into())?,
            paths: job.spec.sources.iter().map(|source| source.paths.iter().map(anchored).collect()).collect(),
            cut: job.cut,
            most_rows: job.settings.most_rows,
            catalogs: job.catalogs.iter().map(header).collect(),
            sources: Vec::new(),
            bounds: Vec::new(),
        })
    }
}

struct Driver<'a, 's> {
    job: &'a Job,
    out: &'a Path,
    scheduler: Scheduler<'s>,
    context: TaskContext,
    warnings: &'a mut Vec<Diagnostic>,
}

/// What the scans leave for later steps.
#[derive(Default)]
struct Scans {
    /// Each source's last pass, which has its rows.
    steps: Vec<StepId>,
    /// A sample of all sources' times, each with the rows that it stands for.
    times: Vec<(i64, f64)>,
}

impl Scans {
    /// Scans one more source, and gives its log with no rows.
    fn add(&mut self, reader: &Reader<'_>, scheduler: &mut Scheduler<'_>, context: &TaskContext) -> Result<Log> {
        let splits = reader.catalog.splits(scheduler.tasks);
        let listing = reader.catalog.listing();
        let mut last_pass = StepId::default();
        let (log, times) = reader.read_splits(|pass| {
            let step = Step::Scan {
                source: reader.index,
                listing: listing.clone(),
                splits: splits.clone(),
                pass: pass.clone(),
            };
            let scanned = scheduler.step(context, step, &[])?;
            last_pass = scanned.id;
            Ok(scanned.reports)
        })?;
        self.steps.push(last_pass);
        self.times.extend(times);
        Ok(log)
    }

    fn outputs(&self, channels: &[Channel]) -> Vec<StepOutput> {
        channels.iter().flat_map(|channel| self.steps.iter().map(|step| step.output(*channel))).collect()
    }
}

impl Driver<'_, '_> {
    /// The logs have no rows.
    fn scan(&mut self) -> (Vec<Log>, Scans) {
        let scans = RefCell::new(Scans::default());
        let scheduler = RefCell::new(&mut self.scheduler);
        let scan = |reader: &Reader<'_>| scans.borrow_mut().add(reader, &mut scheduler.borrow_mut(), &self.context);
        let logs = self.job.read(scan, self.warnings);
        (logs, scans.into_inner())
    }

    /// Has the rejects written first, so that they are there to look at if the plan fails for them.
    fn plan(&mut self, logs: &[Log], scans: &Scans) -> Result<Plan> {
        let rejects = storage::anchored(&beside(self.out, REJECTS));
        let has_rejects = logs.iter().any(|log| log.rejects.count > 0);
        if has_rejects {
            let inputs = scans.outputs(&[Channel::Rejects]);
            self.scheduler.step::<()>(&self.context, Step::Rejects(rejects.clone()), &inputs)?;
        } else {
            storage::remove(&rejects).doing(|| format!("remove {}", rejects.display()))?;
        }
        let note = has_rejects.then(|| format!("every reject is in {}", rejects.display()));
        self.job.plan(logs).map_err(|error| error.note(note))
    }

    /// Gives the step that sent each row to the task that has its time.
    fn dedup(&mut self, plan: &Plan, logs: &mut [Log], mut scans: Scans) -> Result<StepId> {
        let inputs = scans.outputs(&[Channel::Sent, Channel::Kept]);
        // A delayed row stays with its task. So streams of different delays can be merged only if one task has all time.
        if plan
            .graph
            .closure(plan.outputs.iter().map(|output| output.node), |_| true)
            .iter()
            .any(|id| plan.graph.mixes_delays(*id))
        {
            scans.times.clear();
        }
        self.context.bounds = time_bounds(scans.times, self.scheduler.tasks);
        self.tell_tasks_of(logs);
        let StepResult { id, reports } =
            self.scheduler.step::<Vec<DedupReport>>(&self.context, Step::Dedup, &inputs)?;
        for (source, log) in logs.iter_mut().enumerate() {
            self.job.reader(source).note_dedup(log, reports.iter().map(|report| &report[source]));
        }
        self.tell_tasks_of(logs);
        Ok(id)
    }

    fn tell_tasks_of(&mut self, logs: &[Log]) {
        self.context.sources =
            logs.iter().enumerate().map(|(source, log)| self.job.reader(source).summary(log)).collect();
    }

    /// Runs the rounds. Gives the step that has the matrix's rows, with each task's statistics of its own.
    fn fold(&mut self, plan: &Plan, logs: &mut [Log], deduplicated: StepId) -> Result<StepResult<MatrixStats>> {
        let rounds = plan_rounds(self.job, plan, self.scheduler.tasks).count();
        let mut by_time = self.step_by_time(0, &[deduplicated.output(Channel::Sent)], logs)?;
        for round in 0..rounds {
            let sent = [by_time.id.output(Channel::Sent)];
            let by_key = self.scheduler.step::<()>(&self.context, Step::ByKey(round), &sent)?;
            let inputs = [by_time.id.output(Channel::Kept), by_key.id.output(Channel::Sent)];
            by_time = self.step_by_time(round + 1, &inputs, logs)?;
        }
        Ok(by_time)
    }

    /// Warns of the ties that the tasks report, and gives any statistics.
    fn step_by_time(
        &mut self,
        round: usize,
        inputs: &[StepOutput],
        logs: &mut [Log],
    ) -> Result<StepResult<MatrixStats>> {
        let StepResult { id, reports } =
            self.scheduler.step::<RoundReport>(&self.context, Step::ByTime(round), inputs)?;
        for (source, log) in logs.iter_mut().enumerate() {
            if let Some(ties) = reports.iter().filter_map(|report| report.ties[source]).reduce(Ties::with) {
                let warning = self.job.reader(source).unordered(ties);
                self.warnings.push(warning.clone());
                log.warnings.push(warning);
            }
        }
        Ok(StepResult { id, reports: reports.into_iter().filter_map(|report| report.stats).collect() })
    }

    fn write(&mut self, plan: &Plan, folded: StepResult<MatrixStats>) -> Result<(MatrixStats, Hashes)> {
        let counts = folded.reports.iter().map(|stats| stats.rows).collect();
        let stats = folded.reports.into_iter().reduce(MatrixStats::with);
        let stats = stats.unwrap_or_else(|| unreachable!("there is a task"));
        let matrix_rows = [folded.id.output(Channel::Kept)];
        let rebalanced = self.scheduler.step::<()>(&self.context, Step::Rebalance(counts), &matrix_rows)?;
        // Each task read the tables again.
        self.job.catalogs.iter().flat_map(Catalog::files).try_for_each(DataFile::check_unchanged)?;

        parts::clear(self.out)?;
        storage::make_folder(self.out).doing(|| format!("write into {}", self.out.display()))?;
        let step = Step::Write(storage::anchored(self.out), stats.rows);
        let written =
            self.scheduler.step::<Vec<Vec<Digest>>>(&self.context, step, &[rebalanced.id.output(Channel::Sent)]);
        let by_part = written.inspect_err(|_| drop(parts::clear(self.out)))?.reports;

        let of_column = |column: usize| by_part.iter().filter_map(|part| part.get(column)).flatten().copied().collect();
        let block_hashes: Vec<Vec<Digest>> = (0..plan.outputs.len()).map(of_column).collect();
        let names = plan.outputs.iter().map(|output| &output.name);
        let types = stats.columns.iter().map(|column| &column.ty);
        let hashes = Hashes::new(names.zip(types), stats.rows, &block_hashes);
        Ok((stats, hashes))
    }
}

/// Where each task's span of time starts, but for the first task's. The spans hold about as many rows each.
fn time_bounds(mut sample: Vec<(i64, f64)>, tasks: usize) -> Vec<i64> {
    sample.sort_by_key(|(time, _)| *time);
    let mut rows_before = Vec::with_capacity(sample.len());
    let mut all_rows = 0.0;
    for (_, rows) in &sample {
        rows_before.push(all_rows);
        all_rows += rows;
    }
    let start_of = |task: usize| {
        let first_row = all_rows * task as f64 / tasks as f64;
        sample.get(rows_before.partition_point(|before| *before < first_row)).map_or(i64::MAX, |(time, _)| *time)
    };
    (1..tasks).map(start_of).collect()
}
