//! One task of one step: its request and messages come in, and its messages and report go out.

use std::io::{BufRead, BufWriter, Write};
use std::path::{Path, PathBuf};

use serde_json::{Value as Json, json};

use super::exchange::{Channel, Exchange};
use super::layout::Delivery;
use super::read::SpanLog;
use super::spans::Spans;
use super::splits::{self, FieldSearch, FileStretch};
use super::{FoldReport, Step, TaskContext, TaskRequest, Work, plan_rounds, wire};
use crate::base::diagnostic::{Diagnostic, Doing, Result, Span};
use crate::base::progress::Silent;
use crate::engine::Settings;
use crate::manifest::{VERSIONS, Versions};
use crate::matrix::staged::{self, Staged};
use crate::plan::Plan;
use crate::resolve::Cut;
use crate::series::Series;
use crate::source::{Catalog, Log, Pass, Reader, SourceRows};
use crate::spec::document::{self, Base};
use crate::workflow::folded::Folded;
use crate::workflow::stats::MatrixStats;
use crate::workflow::{Job, Request};

fn reading() -> String {
    "read the task's input".into()
}

/// A mistake in the spec or the logs is the task's report, since trying again would not mend it. Only a failure of its
/// own input or output is an error.
pub fn run_task(mut input: impl BufRead, out: impl Write) -> Result<()> {
    let mut out = BufWriter::new(out);
    let first = wire::read_frame(&mut input).doing(reading)?.ok_or("it is empty").doing(reading)?;
    let task = first.to;
    let request: Json = serde_json::from_slice(&first.body).doing(reading)?;
    // Another release's request may not parse, so its versions are read first.
    let drivers: Versions = serde_json::from_value(request["versions"].clone()).doing(reading)?;
    let report = if drivers == *VERSIONS {
        run_request(task, serde_json::from_value(request).doing(reading)?, &mut input, &mut out)?
    } else {
        let error = Diagnostic::new(format!("an executor has {}, and the driver has {drivers}", *VERSIONS));
        Err(error.help("install one release of backfold on all machines").into())
    };
    let report = json!(report.map_err(|error| error.0)).to_string();
    wire::write_frame(&mut out, task, Channel::Reports, report.as_bytes())
        .and_then(|()| out.flush())
        .doing(|| "write the task's report".into())
}

/// What a task tells the driver.
type Report = Result<Json>;

fn run_request(task: usize, request: TaskRequest, input: &mut impl BufRead, out: &mut impl Write) -> Result<Report> {
    let TaskRequest { tasks, work, .. } = request;
    match work {
        Work::Fields(searches) => {
            let found: Result<Vec<_>> = splits::share(&searches, task, tasks).iter().map(FieldSearch::run).collect();
            Ok(found.map(|found| json!(found)))
        }
        Work::Build(context, step) => {
            let spec = Span::whole("the resolved spec", &context.spec);
            let mut exchange = Exchange::new(task, tasks);
            wire::read_inbox(input, &spec, &mut exchange).doing(reading)?;
            let report = context
                .job(&spec)
                .and_then(|job| BuildTask { job, context: &context, exchange: &mut exchange }.run(step));
            wire::write_outbox(exchange, &spec, out).doing(|| "write the task's output".into())?;
            Ok(report)
        }
    }
}

impl TaskContext {
    /// The driver's job, with no file open.
    fn job(&self, spec: &Span) -> Result<Job> {
        let settings = Settings { most_rows: self.most_rows, ..Settings::default() };
        let request = Request { settings, ..Request::default() };
        let mut catalogs =
            self.catalogs.iter().map(|header| Catalog::without_files(header.schema.clone(), header.version));
        let mut open = |_: &_, _: &_| Ok(catalogs.next().unwrap_or_else(Catalog::unreadable));
        let mut job = Job::with(document::parse(spec, &Base::Spec(PathBuf::new()))?, Vec::new(), &request, &mut open)?;
        let paths = job.spec.sources.iter_mut().flat_map(|source| &mut source.paths);
        for (path, anchored) in paths.zip(self.paths.concat()) {
            path.base = Base::Spec(anchored.folder);
            path.pattern = anchored.pattern;
        }
        Ok(Job { cut: self.cut, ..job })
    }
}

struct BuildTask<'a> {
    job: Job,
    context: &'a TaskContext,
    exchange: &'a mut Exchange,
}

impl<'a> BuildTask<'a> {
    fn plan(&self) -> Result<Plan> {
        self.job.plan(&Vec::from_iter(self.context.sources.iter().map(|known| known.log())))
    }

    fn run(mut self, step: Step) -> Report {
        let Exchange { task, tasks, .. } = *self.exchange;
        match step {
            Step::FindEnds { source, chunks } => {
                let job = &self.job;
                let listing = &self.context.catalogs[source].listing;
                let own = splits::share(&chunks, task, tasks);
                Ok(json!(job.catalogs[source].find_ends(&job.spec.sources[source], &job.root, listing, own)?))
            }
            Step::Scan { source, pass } => self.scan(source, &pass),
            Step::Rejects(path) => self.write_rejects(&path),
            Step::Dedup => self.dedup(),
            Step::Spread => self.spread(),
            Step::Thin => self.thin(),
            Step::HandOver { most_rows } => {
                let plan = self.plan()?;
                Ok(json!(Spans::new(&self.job, &plan, &self.context.layout).hand_over(most_rows, self.exchange)))
            }
            Step::Fold => self.fold(),
            Step::ByTime(round) => self.step_by_time(round),
            Step::ByKey(round) => {
                let plan = self.plan()?;
                let bounds = &self.context.layout.bounds;
                plan_rounds(&self.job, &plan, self.context).step_by_key(round, bounds, self.exchange)?;
                Ok(Json::Null)
            }
            Step::Publish(publication) => Ok(json!(publication.publish(&self.context.drafts, task)?)),
        }
    }

    fn own_split(&self, source: usize) -> &'a [FileStretch] {
        splits::split(&self.context.catalogs[source].stretches, self.exchange.task, self.exchange.tasks)
    }

    fn open(&self, source: usize, stretches: &[FileStretch]) -> Result<Catalog> {
        let job = &self.job;
        let listing = &self.context.catalogs[source].listing;
        job.catalogs[source].open_stretches(&job.spec.sources[source], &job.root, listing, stretches)
    }

    fn scan(&mut self, source: usize, pass: &Pass) -> Report {
        let split = self.own_split(source);
        let catalog = self.open(source, split)?;
        Ok(json!(self.job.reader_of(source, &catalog).scan_split(pass, split, self.exchange)?))
    }

    /// For a source that is surveyed.
    fn read_again(&self, source: usize, stretches: &[FileStretch]) -> Result<SourceRows> {
        let mut catalog = self.open(source, stretches)?;
        catalog.files.iter_mut().for_each(|opened| opened.needs_digest = false);
        self.job.reader_of(source, &catalog).read_stretches(&self.context.sources[source])
    }

    fn write_rejects(&mut self, path: &Path) -> Report {
        let mut pieces = Vec::new();
        for source in 0..self.job.catalogs.len() {
            pieces.extend(self.job.reader(source).take_rejects(self.exchange));
        }
        let mut texts = pieces.into_iter().map(|piece| piece.value(0).to_string());
        let file = Staged::new(path)?;
        file.fill(|mut file| texts.try_for_each(|text| file.write_all(text.as_bytes())))?;
        staged::commit([file])?;
        Ok(Json::Null)
    }

    fn dedup(&mut self) -> Report {
        let mut reports = Vec::new();
        for (source, summary) in self.context.sources.iter().enumerate() {
            reports.push(self.job.reader(source).dedup_partition(summary, &self.context.layout, self.exchange)?);
        }
        Ok(json!(reports))
    }

    fn spread(&mut self) -> Report {
        let layout = &self.context.layout;
        for (source, summary) in self.context.sources.iter().enumerate() {
            if layout.deliveries[source] == Delivery::Spread {
                let rows = self.read_again(source, self.own_split(source))?;
                self.job.reader(source).send_to_spans(&rows, &summary.schema, layout, self.exchange)?;
            }
        }
        Ok(Json::Null)
    }

    /// All of a table, or the task's rows of a log.
    fn read_source(&mut self, source: usize) -> Result<SpanLog> {
        let task = self.exchange.task;
        let layout = &self.context.layout;
        let summary = &self.context.sources[source];
        let reader = self.job.reader(source);
        let rows = match layout.deliveries[source] {
            Delivery::Whole => return Ok(SpanLog { log: read_table(&self.job, &reader)?, ties: None }),
            Delivery::Reread => {
                let stretches = self.context.catalogs[source].stretches.iter().zip(&summary.stretch_times);
                let needed = stretches.filter(|(_, times)| layout.readers(source, (*times).clone()).contains(&task));
                self.read_again(source, &Vec::from_iter(needed.map(|(stretch, _)| stretch.clone())))?
            }
            Delivery::Spread | Delivery::Linked => reader.take_sent_rows(summary, self.exchange)?,
        };
        reader.span_log(rows, summary, layout, task)
    }

    /// A log for each source, which has no rows unless it `is_read`.
    fn read_sources(&mut self, is_read: impl Fn(usize) -> bool) -> Result<(Vec<Log>, FoldReport)> {
        let mut logs = Vec::new();
        let mut report = FoldReport::default();
        for (source, summary) in self.context.sources.iter().enumerate() {
            let SpanLog { log, ties } =
                if is_read(source) { self.read_source(source)? } else { SpanLog { log: summary.log(), ties: None } };
            logs.push(log);
            report.ties.push(ties);
        }
        Ok((logs, report))
    }

    fn thin(&mut self) -> Report {
        if self.exchange.task + 1 < self.exchange.tasks {
            let plan = self.plan()?;
            let spans = Spans::new(&self.job, &plan, &self.context.layout);
            let behind_pasts = spans.sources_behind_pasts();
            let (mut logs, _) = self.read_sources(|source| behind_pasts.contains(&source))?;
            spans.thin(logs.iter_mut().map(Log::take_columns).collect(), self.exchange)?;
        }
        Ok(Json::Null)
    }

    fn fold(&mut self) -> Report {
        let span = self.context.layout.span(self.exchange.task);
        let cut = self.job.cut;
        let since = [cut.since, Some(span.start).filter(|start| *start > i64::MIN)].into_iter().flatten().max();
        let until = [cut.until, Some(span.end).filter(|end| *end < i64::MAX)].into_iter().flatten().min();
        self.job.cut = Cut { since, until, ..cut };
        let plan = self.plan()?;
        let (mut logs, mut report) = self.read_sources(|_| true)?;
        let spans = Spans::new(&self.job, &plan, &self.context.layout);
        let columns = spans.fold(logs.iter_mut().map(Log::take_columns).collect(), self.exchange)?;
        report.stats = Some(self.write_draft(&plan, &logs, columns)?);
        Ok(json!(report))
    }

    /// A log that was sent has its columns in the first round, and only its origins afterwards. Any other source is read
    /// in each round that needs it.
    fn step_by_time(&mut self, round: usize) -> Report {
        let plan = self.plan()?;
        let context = self.context;
        let rounds = plan_rounds(&self.job, &plan, context);
        let is_sent = |source: usize| context.layout.deliveries[source].is_sent();
        let mut read_now = rounds.sources_in(round);
        read_now.retain(|source| !is_sent(*source));
        if round == 0 {
            // Conflicts and ties are found only by reading.
            let is_checked = |source: usize| {
                !self.job.spec.sources[source].id.is_empty() || context.catalogs[source].version.is_some()
            };
            let logs =
                (0..context.sources.len()).filter(|source| context.layout.deliveries[*source] != Delivery::Whole);
            read_now.extend(logs.filter(|source| is_sent(*source) || is_checked(*source)));
        }
        let (mut logs, mut report) = self.read_sources(|source| read_now.contains(&source))?;
        if round > 0 {
            for source in rounds.sources_from(round).into_iter().filter(|source| is_sent(*source)) {
                logs[source] = self.job.reader(source).take_origins(&context.sources[source], self.exchange);
            }
        }
        if round < rounds.count() {
            for source in rounds.sources_from(round + 1).into_iter().filter(|source| is_sent(*source)) {
                self.job.reader(source).keep_origins(&logs[source], self.exchange);
            }
        }
        if let Some(columns) = rounds.step_by_time(round, &Log::data_of(&logs), self.exchange)? {
            report.stats = Some(self.write_draft(&plan, &logs, columns)?);
        }
        report.has_kept = self.exchange.outbox.iter().any(|message| message.channel == Channel::Kept);
        Ok(json!(report))
    }

    fn write_draft(&self, plan: &Plan, logs: &[Log], columns: Vec<Series>) -> Result<MatrixStats> {
        let folded = Folded::new(plan, columns);
        self.context.drafts.write(self.exchange.task, &folded.matrix)?;
        Ok(MatrixStats::new(plan, logs, &folded))
    }
}

/// `reader` has no files.
fn read_table(job: &Job, reader: &Reader<'_>) -> Result<Log> {
    let catalog = Catalog::open(reader.source, &job.root)?;
    let log = job.reader_of(reader.index, &catalog).read(&Silent)?;
    log.error.clone().map_or(Ok(log), Err)
}
