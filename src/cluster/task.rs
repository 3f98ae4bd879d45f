//! One task of one step: its request and messages come in, and its messages and report go out.

use std::io::{BufRead, BufWriter, Write};
use std::path::{Path, PathBuf};

use serde_json::{Value as Json, json};

use super::exchange::{Channel, Exchange};
use super::{RoundReport, Step, TaskContext, TaskRequest, Work, parts, plan_rounds, wire};
use crate::base::diagnostic::{Diagnostic, Doing, Result, Span};
use crate::base::progress::Silent;
use crate::engine::Settings;
use crate::manifest::{VERSIONS, Versions};
use crate::matrix::staged::{self, Staged};
use crate::matrix::{Format, Matrix};
use crate::plan::Plan;
use crate::source::{Catalog, Log, Reader, Ties};
use crate::spec::document::{self, Base};
use crate::workflow::folded::Folded;
use crate::workflow::stats::MatrixStats;
use crate::workflow::{Job, Request};

/// The tag of the matrix's rows.
const MATRIX: &str = "matrix";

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
        Work::Fields { paths, encoding, skip_rows } => {
            let own = &paths[task * paths.len() / tasks..(task + 1) * paths.len() / tasks];
            Ok(super::splits::fields_of(own, encoding.as_deref(), skip_rows).map(|fields| json!(fields)))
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

impl BuildTask<'_> {
    fn plan(&self) -> Result<Plan> {
        self.job.plan(&Vec::from_iter(self.context.sources.iter().map(|known| known.log())))
    }

    fn run(mut self, step: Step) -> Report {
        match step {
            Step::Scan { source, listing, splits, pass } => {
                let job = &self.job;
                let split = &splits[self.exchange.task];
                let catalog = job.catalogs[source].open_split(&job.spec.sources[source], &job.root, split, &listing)?;
                let reader = Reader::new(&job.spec, source, &catalog, &job.needs[source], job.cut.as_of);
                Ok(json!(reader.scan_split(&pass, self.exchange)?))
            }
            Step::Rejects(path) => self.write_rejects(&path),
            Step::Dedup => self.dedup(),
            Step::ByTime(round) => self.step_by_time(round),
            Step::ByKey(round) => self.step_by_key(round),
            Step::Rebalance(counts) => self.rebalance(&counts),
            Step::Write(folder, rows) => self.write_part(&folder, rows),
        }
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
        for (source, known) in self.context.sources.iter().enumerate() {
            reports.push(self.job.reader(source).dedup_partition(known, &self.context.bounds, self.exchange)?);
        }
        Ok(json!(reports))
    }

    fn step_by_time(&mut self, round: usize) -> Report {
        let plan = self.plan()?;
        let rounds = plan_rounds(&self.job, &plan, self.exchange.tasks);
        let read_now = rounds.sources(round);
        let read_later = if round < rounds.count() { rounds.sources(round + 1) } else { Vec::new() };
        let mut logs = Vec::new();
        let mut report = RoundReport { ties: Vec::new(), stats: None };
        for source in 0..self.job.spec.sources.len() {
            let (log, ties) = self.take_source(source, round, read_now.contains(&source))?;
            if self.is_log(source) && read_later.contains(&source) {
                self.job.reader(source).keep_origins(&log, self.exchange);
            }
            logs.push(log);
            report.ties.push(ties);
        }
        if let Some(columns) = rounds.step_by_time(round, &Log::data_of(&logs), self.exchange)? {
            let folded = Folded::new(&plan, columns);
            self.exchange.keep(MATRIX, folded.matrix.columns.clone());
            report.stats = Some(MatrixStats::new(&plan, &logs, &folded));
        }
        Ok(json!(report))
    }

    fn is_log(&self, source: usize) -> bool {
        self.job.spec.sources[source].timing.is_some()
    }

    /// What a round has of a source. A log has its columns in the first round, and only its origins afterwards.
    fn take_source(&mut self, source: usize, round: usize, is_read: bool) -> Result<(Log, Option<Ties>)> {
        let known = &self.context.sources[source];
        let reader = self.job.reader(source);
        if self.is_log(source) && round == 0 {
            return reader.sort_span(known, self.exchange);
        }
        let log = if !is_read {
            known.log()
        } else if self.is_log(source) {
            reader.take_origins(known, self.exchange)
        } else {
            self.read_table(source)?
        };
        Ok((log, None))
    }

    fn read_table(&self, source: usize) -> Result<Log> {
        let job = &self.job;
        let catalog = Catalog::open(&job.spec.sources[source], &job.root)?;
        let log = Reader::new(&job.spec, source, &catalog, &job.needs[source], job.cut.as_of).read(&Silent)?;
        log.error.clone().map_or(Ok(log), Err)
    }

    fn step_by_key(&mut self, round: usize) -> Report {
        let plan = self.plan()?;
        plan_rounds(&self.job, &plan, self.exchange.tasks).step_by_key(round, &self.context.bounds, self.exchange)?;
        Ok(Json::Null)
    }

    /// `counts` has the rows of the matrix that each task holds.
    fn rebalance(&mut self, counts: &[u64]) -> Report {
        let Exchange { task, tasks, .. } = *self.exchange;
        let columns = self.exchange.take(MATRIX);
        let all_rows = counts.iter().sum();
        let first_row: u64 = counts[..task].iter().sum();
        let own_row = |row: u64| row.saturating_sub(first_row).min(counts[task]) as usize;
        for to in 0..tasks {
            let part = parts::rows_of(to, tasks, all_rows);
            self.exchange.send(to, MATRIX, &columns, own_row(part.start)..own_row(part.end));
        }
        Ok(Json::Null)
    }

    /// Reports the hashes of its part's blocks, for each column.
    fn write_part(&mut self, folder: &Path, all_rows: u64) -> Report {
        let Exchange { task, tasks, .. } = *self.exchange;
        if task > 0 && parts::rows_of(task, tasks, all_rows).is_empty() {
            return Ok(json!([]));
        }
        let names = self.plan()?.outputs.into_iter().map(|output| output.name).collect();
        let matrix = Matrix { names, columns: self.exchange.take(MATRIX) };
        let hashing = matrix.hashing();
        let path = parts::path(folder, task);
        staged::clear_leftovers(&path);
        let file = Staged::new(&path)?;
        file.fill(|file| hashing.write(Format::Parquet, file, &Silent))?;
        staged::commit([file])?;
        Ok(json!(hashing.block_hashes()))
    }
}
