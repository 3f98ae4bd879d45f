//! One task of one step: its order and mail come in, and its mail and report go out.

use std::io::{BufRead, BufWriter, Write};
use std::path::PathBuf;

use serde_json::{Value as Json, json};

use super::rounds::Rounds;
use super::{Step, TaskContext, TaskRequest, Work, parts, wire};
use crate::base::diagnostic::{Diagnostic, Doing, Result, Span};
use crate::base::progress::Silent;
use crate::cluster::exchange::{Channel, Exchange};
use crate::engine::Settings;
use crate::manifest::{VERSIONS, Versions};
use crate::matrix::staged::{self, Staged};
use crate::matrix::{Format, Hashes, Matrix};
use crate::pipeline::folded::{Folded, wanted};
use crate::pipeline::stats::MatrixStats;
use crate::pipeline::{Job, Request};
use crate::plan::Plan;
use crate::source::{Catalog, Log, Reader};
use crate::spec::document::{self, Base};

const MATRIX: &str = "matrix";

/// A mistake in the spec or the logs is the task's report, since trying again would not mend it.
pub fn run_task(mut input: impl BufRead, out: impl Write) -> Result<()> {
    let reading = || "read the task's input".to_string();
    let (task, order) = wire::read_frame(&mut input).doing(reading)?.ok_or("it is empty").doing(reading)?;
    let (order, mut out): (Json, _) = (serde_json::from_slice(&order).doing(reading)?, BufWriter::new(out));
    let theirs: Versions = serde_json::from_value(order["versions"].clone()).doing(reading)?;
    let report = if theirs == *VERSIONS {
        let TaskRequest { tasks, work, .. } = serde_json::from_value(order).doing(reading)?;
        match work {
            Work::Fields { paths, encoding, skip_rows } => {
                let own = &paths[task * paths.len() / tasks..(task + 1) * paths.len() / tasks];
                super::splits::fields_of(own, encoding.as_deref(), skip_rows).map(|fields| json!(fields))
            }
            Work::Build(context, step) => {
                let spec = Span::whole("the resolved spec", &context.spec);
                let mut exchange = Exchange { task, tasks, inbox: Default::default(), outbox: Vec::new() };
                wire::read_mail(&mut input, &spec, &mut exchange).doing(reading)?;
                let report = context
                    .job(&spec)
                    .and_then(|job| Task { job, context: &context, exchange: &mut exchange }.run(step));
                wire::write_mail(exchange, &spec, &mut out).doing(|| "write the task's output".into())?;
                report
            }
        }
    } else {
        let error = Diagnostic::new(format!("an executor has {}, and the driver has {theirs}", *VERSIONS));
        Err(error.help("install one release of backfold on all machines").into())
    };
    let report = json!(report.map_err(|error| error.0)).to_string();
    wire::write_frame(&mut out, task, Channel::Reports, report.as_bytes())
        .and_then(|()| out.flush())
        .doing(|| "write the task's report".into())
}

impl TaskContext {
    /// The driver's job, with no file open.
    fn job(&self, spec: &Span) -> Result<Job> {
        let settings = Settings { most_snapshot_rows: self.most_snapshot_rows, ..Settings::default() };
        let request = Request { settings, ..Request::default() };
        let mut catalogs =
            self.catalogs.iter().map(|(schema, version)| Catalog::without_files(schema.clone(), *version));
        let mut open = |_: &_, _: &_| Ok(catalogs.next().unwrap_or_else(Catalog::unreadable));
        let mut job = Job::with(document::parse(spec, &Base::Spec(PathBuf::new()))?, Vec::new(), &request, &mut open)?;
        let paths = job.spec.sources.iter_mut().flat_map(|source| &mut source.paths);
        for (path, (folder, pattern)) in paths.zip(self.paths.concat()) {
            (path.base, path.pattern) = (Base::Spec(folder), pattern);
        }
        Ok(Job { cut: self.cut, ..job })
    }
}

struct Task<'a> {
    job: Job,
    context: &'a TaskContext,
    exchange: &'a mut Exchange,
}

impl Task<'_> {
    fn plan(&self) -> Result<Plan> {
        self.job.plan(&Vec::from_iter(self.context.sources.iter().map(|known| known.log())))
    }

    fn run(mut self, step: Step) -> Result<Json> {
        let (job, context, task) = (&self.job, self.context, self.exchange.task);
        match step {
            Step::Scan { source, listing, shares, pass } => {
                let catalog =
                    job.catalogs[source].open_split(&job.spec.sources[source], &job.root, &shares[task], &listing)?;
                let reader = Reader::new(&job.spec, source, &catalog, &job.needs[source], job.cut.as_of);
                Ok(json!(reader.scan_split(&pass, self.exchange)?))
            }
            Step::Rejects(path) => {
                let pieces = (0..job.catalogs.len()).flat_map(|source| job.reader(source).take_rejects(self.exchange));
                let mut texts = Vec::from_iter(pieces).into_iter().map(|piece| piece.value(0).to_string());
                let file = Staged::new(&path)?;
                file.fill(|mut file| texts.try_for_each(|text| file.write_all(text.as_bytes())))?;
                staged::commit([file]).map(|()| Json::Null)
            }
            Step::Settle => {
                let settle =
                    |(source, known)| job.reader(source).dedup_partition(known, &context.bounds, self.exchange);
                Ok(json!(context.sources.iter().enumerate().map(settle).collect::<Result<Vec<_>>>()?))
            }
            Step::Home(round) => self.at_home(round),
            Step::Away(round) => {
                let plan = self.plan()?;
                job.rounds(&plan, &wanted(&plan), self.exchange.tasks)
                    .away(round, &context.bounds, self.exchange)
                    .map(|()| Json::Null)
            }
            Step::Cut(counts) => {
                let (columns, first) = (self.exchange.take(MATRIX), counts[..task].iter().sum::<u64>());
                for to in 0..self.exchange.tasks {
                    let part = parts::rows_of(to, self.exchange.tasks, counts.iter().sum());
                    let [start, end] =
                        [part.start, part.end].map(|row| row.saturating_sub(first).min(counts[task]) as usize);
                    self.exchange.send(to, MATRIX, &columns, start..end);
                }
                Ok(Json::Null)
            }
            Step::Write(_, rows) if task > 0 && parts::rows_of(task, self.exchange.tasks, rows).is_empty() => {
                Ok(json!([]))
            }
            Step::Write(folder, _) => {
                let names = self.plan()?.outputs.into_iter().map(|output| output.name).collect();
                let matrix = Matrix { names, columns: self.exchange.take(MATRIX) };
                let (blocks, path) = (matrix.block_hashes(), parts::path(&folder, task));
                let types = matrix.columns.iter().map(|column| &column.ty);
                let hashes = Hashes::new(matrix.names.iter().zip(types), matrix.rows() as u64, &blocks);
                staged::clear_leftovers(&path);
                let file = Staged::new(&path)?;
                file.fill(|file| matrix.write(Format::Parquet, &|| hashes.matrix, file, &Silent))?;
                staged::commit([file]).map(|()| json!(blocks))
            }
        }
    }

    /// It reports each source's ties in the first round, and the matrix's tally after the last.
    fn at_home(&mut self, round: usize) -> Result<Json> {
        let (job, plan) = (&self.job, self.plan()?);
        let wanted = wanted(&plan);
        let (rounds, mut logs, mut ties) = (job.rounds(&plan, &wanted, self.exchange.tasks), Vec::new(), Vec::new());
        let (now, later) = (rounds.sources(round), (round < rounds.count()).then(|| rounds.sources(round + 1)));
        for (index, (source, known)) in job.spec.sources.iter().zip(&self.context.sources).enumerate() {
            let reader = job.reader(index);
            let (log, tied) = match (&source.timing, now.contains(&index)) {
                (Some(_), _) if round == 0 => reader.sort_span(known, self.exchange)?,
                (Some(_), true) => (reader.take_origins(known, self.exchange), None),
                (None, true) => (job.whole_table(index)?, None),
                (_, false) => (known.log(), None),
            };
            if source.timing.is_some() && later.as_ref().is_some_and(|later| later.contains(&index)) {
                reader.keep_origins(&log, self.exchange);
            }
            logs.push(log);
            ties.push(tied);
        }
        let stats = rounds.at_home(round, &crate::source::Log::data_of(&logs), self.exchange)?.map(|columns| {
            let folded = Folded::new(&plan, columns);
            self.exchange.keep(MATRIX, folded.matrix.columns.clone());
            MatrixStats::new(&plan, &logs, &folded)
        });
        Ok(json!((ties, stats)))
    }
}

impl Job {
    pub(super) fn rounds<'a>(
        &self,
        plan: &'a Plan,
        wanted: &'a [(crate::plan::Id, crate::plan::Id)],
        tasks: usize,
    ) -> Rounds<'a> {
        Rounds::new(&plan.graph, wanted, |source| self.spec.sources[source].timing.is_some(), tasks, self.settings)
    }

    fn whole_table(&self, index: usize) -> Result<Log> {
        let catalog = Catalog::open(&self.spec.sources[index], &self.root)?;
        let log = Reader::new(&self.spec, index, &catalog, &self.needs[index], self.cut.as_of).read(&Silent)?;
        log.error.clone().map_or(Ok(log), Err)
    }
}
