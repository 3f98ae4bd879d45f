//! The driver: it plans each step from the reports of those before, and writes the manifest.
//!
//! It surveys each source, compiles the plan for the types that were found, has it run by spans or else in rounds, and
//! has the parts published. No row passes through it.

use std::path::Path;

use super::exchange::Channel;
use super::layout::{Delivery, FEW_ROWS, Forced, Layout};
use super::parts::{self, Drafts, Publication};
use super::scheduler::{Scheduler, StepId, StepOutput, StepResult};
use super::splits::FieldSearch;
use super::survey::{DedupReport, Survey};
use super::{AnchoredPath, CatalogHeader, FoldReport, Step, TaskContext, plan_rounds};
use crate::base::diagnostic::{Diagnostic, Doing, Result};
use crate::manifest::Manifest;
use crate::matrix::Hashes;
use crate::matrix::hash::Digest;
use crate::matrix::staged::{self, Staged};
use crate::matrix::{MANIFEST, REJECTS, beside};
use crate::plan::Plan;
use crate::source::files::{self, DataFile};
use crate::source::{Catalog, Log, Reader, Ties};
use crate::spec::{Source, document};
use crate::storage;
use crate::workflow::stats::MatrixStats;
use crate::workflow::{Job, Request};

/// Pasts are handed over until they make for so many times the logs' rows, since rounds send about as many.
const MOST_HANDED: u64 = 2;

/// Writes a folder of Parquet parts, and beside it the manifest that a build on one machine would write.
pub fn build(
    request: &Request,
    out: &Path,
    mut scheduler: Scheduler<'_>,
    forced: Forced,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Manifest> {
    let mut errors = Vec::new();
    let mut open = |source: &Source, root: &Path| {
        files::refuse_pipes(source, root, "each task of a cluster opens its own files")?;
        Catalog::open_with(source, root, files::NO_RECALL, &mut |files| {
            FieldSearch::all(files, source, scheduler.tasks, |searches| scheduler.search_fields(searches))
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

    let context = TaskContext::new(&job, Drafts::beside(out))?;
    let mut driver = Driver {
        job: &job,
        out,
        scheduler,
        context,
        forced,
        logs: Vec::new(),
        surveys: Vec::new(),
        scans: Vec::new(),
        has_counted_repeats: false,
        warnings,
    };
    let built = driver.run();
    if let Err(error) = driver.context.drafts.remove() {
        let warning = Diagnostic::new("the drafts of the parts are left, for the next build to remove");
        warnings.push(warning.note(error.to_string().trim()));
    }
    let manifest = built?;
    warnings.extend(manifest.warnings.iter().map(Diagnostic::from));
    manifest_file.fill(|file| manifest.write(file))?;
    staged::commit([manifest_file])?;
    Ok(manifest)
}

impl TaskContext {
    /// Before any source is surveyed.
    fn new(job: &Job, drafts: Drafts) -> Result<TaskContext> {
        let anchored = |path| {
            let (folder, pattern) = files::anchored(path, &job.root);
            AnchoredPath { folder, pattern }
        };
        let header = |catalog: &Catalog| CatalogHeader {
            schema: catalog.schema.clone(),
            version: catalog.version,
            listing: catalog.listing(),
            stretches: Vec::new(),
        };
        Ok(TaskContext {
            spec: toml::to_string(&job.unread_spec()).doing(|| "write the spec for the tasks".into())?,
            paths: job.spec.sources.iter().map(|source| source.paths.iter().map(anchored).collect()).collect(),
            cut: job.cut,
            most_rows: job.settings.most_rows,
            catalogs: job.catalogs.iter().map(header).collect(),
            sources: Vec::new(),
            layout: Layout::default(),
            drafts,
        })
    }
}

struct Driver<'a, 's> {
    job: &'a Job,
    out: &'a Path,
    scheduler: Scheduler<'s>,
    context: TaskContext,
    forced: Forced,
    /// For each source. They have no rows.
    logs: Vec<Log>,
    surveys: Vec<Survey>,
    /// The step of each source's last pass.
    scans: Vec<StepId>,
    has_counted_repeats: bool,
    warnings: &'a mut Vec<Diagnostic>,
}

impl Driver<'_, '_> {
    fn run(&mut self) -> Result<Manifest> {
        let job = self.job;
        let mut warnings = Vec::new();
        self.logs = job.read(|reader| self.survey(reader), &mut warnings);
        self.warnings.append(&mut warnings);
        let plan = self.plan()?;
        self.context.drafts.make_folder()?;
        let reports = match self.fold_by_spans(&plan)? {
            Some(reports) => reports,
            None => self.fold_in_rounds(&plan)?,
        };
        self.warnings.extend(job.completeness(&plan, &self.logs));
        let (stats, hashes) = self.publish(&plan, reports)?;
        Ok(job.manifest(&plan, &self.logs, &stats, &hashes, false))
    }

    fn survey(&mut self, reader: &Reader<'_>) -> Result<Log> {
        let source = reader.index;
        let find_ends = |scheduler: &mut Scheduler<'_>, chunks| {
            let found = scheduler.step::<Vec<_>>(&self.context, Step::FindEnds { source, chunks }, &[])?;
            Ok(found.reports.into_iter().flatten().collect())
        };
        let tasks = self.scheduler.tasks;
        let stretches =
            reader.catalog.stretches(reader.source, tasks, |chunks| find_ends(&mut self.scheduler, chunks))?;
        self.context.catalogs[source].stretches = stretches;
        let mut last_pass = StepId::default();
        let (log, survey) = reader.survey(|pass| {
            let scanned = self.scheduler.step(&self.context, Step::Scan { source, pass: pass.clone() }, &[])?;
            last_pass = scanned.id;
            Ok(scanned.reports)
        })?;
        self.scans.push(last_pass);
        self.surveys.push(survey);
        Ok(log)
    }

    /// Has the rejects written first, so that they are there to look at if the plan fails for them.
    fn plan(&mut self) -> Result<Plan> {
        let rejects = storage::anchored(&beside(self.out, REJECTS));
        let has_rejects = self.logs.iter().any(|log| log.rejects.count > 0);
        if has_rejects {
            let inputs = Vec::from_iter(self.scans.iter().map(|scan| scan.output(Channel::Rejects)));
            self.scheduler.step::<()>(&self.context, Step::Rejects(rejects.clone()), &inputs)?;
        } else {
            storage::remove(&rejects).doing(|| format!("remove {}", rejects.display()))?;
        }
        let note = has_rejects.then(|| format!("every reject is in {}", rejects.display()));
        self.job.plan(&self.logs).map_err(|error| error.note(note))
    }

    fn tell_tasks_of_sources(&mut self) {
        let summary = |(source, log)| self.job.reader(source).summary(log, &self.surveys[source], self.scheduler.tasks);
        self.context.sources = self.logs.iter().enumerate().map(summary).collect();
    }

    /// Has the repeats counted, and the rows sent that tasks cannot read themselves. Gives the outputs that hold those.
    fn deliver(&mut self, layout: Layout) -> Result<Vec<StepOutput>> {
        let is_any_linked = layout.deliveries.contains(&Delivery::Linked);
        let is_any_spread = layout.deliveries.contains(&Delivery::Spread);
        self.context.layout = layout;
        self.tell_tasks_of_sources();
        let sources = &self.job.spec.sources;
        let with_ids = Vec::from_iter((0..sources.len()).filter(|source| !sources[*source].id.is_empty()));
        let has_uncounted_repeats = !with_ids.is_empty() && !self.has_counted_repeats;
        let mut sent = Vec::new();
        if has_uncounted_repeats || is_any_linked {
            let inputs = Vec::from_iter(with_ids.iter().map(|source| self.scans[*source].output(Channel::Sent)));
            let step = self.scheduler.step::<Vec<DedupReport>>(&self.context, Step::Dedup, &inputs)?;
            for source in with_ids.into_iter().filter(|_| has_uncounted_repeats) {
                let reports = step.reports.iter().map(|report| &report[source]);
                self.job.reader(source).note_dedup(&mut self.logs[source], reports);
            }
            self.has_counted_repeats = true;
            self.tell_tasks_of_sources();
            sent.extend(is_any_linked.then(|| step.id.output(Channel::Sent)));
        }
        if is_any_spread {
            sent.push(self.scheduler.step::<()>(&self.context, Step::Spread, &[])?.id.output(Channel::Sent));
        }
        Ok(sent)
    }

    /// `None` if the plan is to run in rounds. So is one that fails here: a margin's rows are computed from too few events,
    /// and can have a fault that the true rows lack.
    fn fold_by_spans(&mut self, plan: &Plan) -> Result<Option<Vec<FoldReport>>> {
        let tasks = self.scheduler.tasks;
        let Some(layout) = Layout::of_spans(plan, &self.surveys, tasks, self.forced) else { return Ok(None) };
        let has_pasts = tasks > 1 && !layout.margins.seams.is_empty();
        let mut inputs = self.deliver(layout)?;
        if has_pasts {
            let Ok(thinned) = self.scheduler.attempt::<()>(&self.context, Step::Thin, &inputs)? else {
                return Ok(None);
            };
            let all_rows: u64 = self.surveys.iter().map(Survey::rows).sum();
            let step = Step::HandOver { most_rows: (MOST_HANDED * all_rows / tasks as u64).max(FEW_ROWS) };
            let handed = self.scheduler.step::<bool>(&self.context, step, &[thinned.id.output(Channel::Sent)])?;
            if handed.reports.contains(&false) {
                return Ok(None);
            }
            inputs.push(handed.id.output(Channel::Sent));
        }
        let Ok(folded) = self.scheduler.attempt(&self.context, Step::Fold, &inputs)? else { return Ok(None) };
        self.warn_of_ties(&folded.reports);
        Ok(Some(folded.reports))
    }

    fn fold_in_rounds(&mut self, plan: &Plan) -> Result<Vec<FoldReport>> {
        let sent = self.deliver(Layout::of_rounds(plan, &self.surveys, self.scheduler.tasks, self.forced))?;
        let mut by_time: StepResult<FoldReport> = self.scheduler.step(&self.context, Step::ByTime(0), &sent)?;
        self.warn_of_ties(&by_time.reports);
        for round in 0..plan_rounds(self.job, plan, &self.context).count() {
            let by_key =
                self.scheduler.step::<()>(&self.context, Step::ByKey(round), &[by_time.id.output(Channel::Sent)])?;
            let mut inputs = vec![by_key.id.output(Channel::Sent)];
            if by_time.reports.iter().any(|report| report.has_kept) {
                inputs.push(by_time.id.output(Channel::Kept));
            }
            by_time = self.scheduler.step(&self.context, Step::ByTime(round + 1), &inputs)?;
        }
        Ok(by_time.reports)
    }

    fn warn_of_ties(&mut self, reports: &[FoldReport]) {
        for (source, log) in self.logs.iter_mut().enumerate() {
            if let Some(ties) = reports.iter().filter_map(|report| report.ties[source]).reduce(Ties::with) {
                let warning = self.job.reader(source).unordered(ties);
                self.warnings.push(warning.clone());
                log.warnings.push(warning);
            }
        }
    }

    fn publish(&mut self, plan: &Plan, reports: Vec<FoldReport>) -> Result<(MatrixStats, Hashes)> {
        let of_tasks = Vec::from_iter(reports.into_iter().filter_map(|report| report.stats));
        let rows = of_tasks.iter().map(|stats| stats.rows).collect();
        let stats = of_tasks.into_iter().reduce(MatrixStats::with).unwrap_or_else(|| unreachable!("there is a task"));
        // The tasks have read the files again.
        self.job.catalogs.iter().flat_map(Catalog::files).try_for_each(DataFile::check_unchanged)?;

        parts::clear(self.out)?;
        storage::make_folder(self.out).doing(|| format!("write into {}", self.out.display()))?;
        let names = Vec::from_iter(plan.outputs.iter().map(|output| output.name.clone()));
        let types = Vec::from_iter(stats.columns.iter().map(|column| column.ty.clone()));
        let publication =
            Publication { folder: storage::anchored(self.out), rows, names: names.clone(), types: types.clone() };
        let published = self.scheduler.step::<Vec<Vec<Digest>>>(&self.context, Step::Publish(publication), &[]);
        let by_part = published.inspect_err(|_| drop(parts::clear(self.out)))?.reports;

        let of_column = |column: usize| by_part.iter().flat_map(|part| &part[column]).copied().collect();
        let block_hashes: Vec<Vec<Digest>> = (0..names.len()).map(of_column).collect();
        let hashes = Hashes::new(names.iter().zip(&types), stats.rows, &block_hashes);
        Ok((stats, hashes))
    }
}
