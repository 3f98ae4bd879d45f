//! One run that goes on from a state, or from nothing: it reads what it must, folds, and saves the next state.

use std::collections::BTreeMap;

use super::arrivals::Arrivals;
use super::folder::Folder;
use super::index::{Index, SavedPast, SavedSource, release, spec_digest};
use super::past::{Past, lag_of};
use super::reuse::{Intake, Needed, Reuse, margin};
use super::rewrite::{Loaded, Rewriter, saved_rows};
use super::source::UnsavedSource;
use super::table::{Pick, Table, end_to_end};
use super::thin::Thinning;
use super::{Options, Purpose, Setback};
use crate::base::diagnostic::{Diagnostic, Error, Result};
use crate::base::progress::Meter;
use crate::engine::{self, Wanted};
use crate::log::LogData;
use crate::plan::{Field, Id, Plan};
use crate::resolve::{self, Schema};
use crate::series::Series;
use crate::source::intern::share_one_dictionary;
use crate::source::{Log, Reader};
use crate::time::{self, DAY};
use crate::value::NONE;
use crate::workflow::Job;
use crate::workflow::folded::wanted;

/// A late row is folded in for at least so long, whatever the windows.
const LEAST_TAIL: i64 = 3 * DAY;

/// What a run starts from.
#[derive(Clone, Copy)]
pub struct Start<'a> {
    pub job: &'a Job,
    pub options: &'a Options,
    pub folder: &'a Folder,
    pub saved: Option<&'a Index>,
    pub purpose: Purpose,
    pub meter: &'a dyn Meter,
}

/// A run whose logs are read.
pub struct Run<'a> {
    start: Start<'a>,
    pub logs: Vec<Log>,
    pub plan: Plan,
    pub warnings: Vec<Diagnostic>,
    /// Why sources that the state has were read again, by their titles.
    reasons: Vec<(String, String)>,
    /// Whether it takes anything from the state.
    pub is_resumed: bool,
    pub files: usize,
    pub files_read: usize,
    is_any_read_whole: bool,
    pub settled: i64,
    horizon: i64,
    replay_from: i64,
    nodes: Vec<Id>,
    pasts: Vec<Past>,
    /// For each past, whether the state's is used.
    resumes: Vec<bool>,
    sources: Vec<Option<UnsavedSource>>,
}

/// The columns that a run has computed.
pub struct Computed {
    pub wanted: Vec<Series>,
    /// For each past, its rows from the seam on.
    pub new_rows: Vec<Vec<Series>>,
}

fn table_digest(log: &Log) -> String {
    let files =
        Vec::from_iter(log.inputs.iter().map(|input| (&input.digest, &input.file.partitions, input.counts.kept())));
    let types = Vec::from_iter(log.types.iter().map(|(name, how)| (name, how.to_string())));
    let revisions = format!("{:?}", (files, types));
    blake3::hash(revisions.as_bytes()).to_string()
}

impl Start<'_> {
    /// Reads what is new of a source, or else all of it. A table is always read.
    fn intake(&self, reader: &Reader<'_>, table: &mut Option<Log>) -> Result<Intake, Setback> {
        let title = reader.source.title();
        if reader.catalog.is_left_out {
            return Ok(Intake { arrivals: None, has_changed: false, reason: None });
        }
        if reader.source.timing.is_none() {
            let digest = table_digest(table.insert(reader.read(self.meter)?));
            let has_changed = self.saved.and_then(|saved| saved.tables.get(&title)) != Some(&digest);
            return Ok(Intake { arrivals: None, has_changed, reason: None });
        }
        let resumed = match self.saved.and_then(|saved| saved.sources.get(&title)) {
            Some(saved) if saved.has_ties => {
                Some(Err(Setback::Unusable("it has rows that tie, and no `order`".into())))
            }
            Some(saved) => Some(Arrivals::since(saved, reader, &self.job.root, self.folder, self.meter)),
            None => None,
        };
        let reason = match resumed {
            Some(Ok(arrivals)) => return Ok(Intake { arrivals: Some(arrivals), has_changed: false, reason: None }),
            Some(Err(Setback::Unusable(reason))) => Some(reason),
            Some(Err(other)) => return Err(other),
            None => None,
        };
        Ok(Intake { arrivals: Some(Arrivals::whole(reader, &self.job.root, self.meter)?), has_changed: true, reason })
    }

    /// Reads again each source of which more is needed than has arrived, and gives the reasons.
    fn read_again(&self, needed: Needed<'_>, reuse: &Reuse, intakes: &mut [Intake]) -> Result<Vec<(String, String)>> {
        let sources = &self.job.spec.sources;
        let remade = || needed.pasts.iter().zip(&reuse.is_resumed).filter(|(_, is_resumed)| !**is_resumed);
        let has_changed = Vec::from_iter(intakes.iter().map(|intake| intake.has_changed));
        let mut reasons = Vec::new();
        for (source, intake) in intakes.iter_mut().enumerate() {
            let Some(arrivals) = &mut intake.arrivals else { continue };
            let reader = self.job.reader(source);
            let is_in_remade = remade().any(|(past, _)| past.sources(needed.graph).any(|own| own == source));
            let needs_all = self.purpose.needs_all_of(&reader);
            if !arrivals.is_whole && (intake.has_changed || is_in_remade || needs_all) {
                *arrivals = Arrivals::whole(&reader, &self.job.root, self.meter)?;
                let behind_remade = remade().flat_map(|(past, _)| past.sources(needed.graph));
                let cause = behind_remade
                    .filter(|own| has_changed[*own] || self.purpose.needs_all_of(&self.job.reader(*own)))
                    .min();
                intake.reason.get_or_insert_with(|| match cause {
                    _ if needs_all => "a server must hold every row that a posted one can correct or fill in".into(),
                    Some(other) => format!("it is folded with `{}`, which is read anew", sources[other].title()),
                    None => "this run folds it in ways that the last one did not".into(),
                });
            }
            reasons.extend(intake.reason.take().map(|reason| (sources[source].title(), reason)));
        }
        Ok(reasons)
    }

    /// The longest time that a dated row of any source stands for.
    fn longest_period(&self, schemas: &[Schema]) -> Result<Option<i64>> {
        let mut periods = Vec::new();
        for source in (0..schemas.len()).filter(|source| !self.job.catalogs[*source].is_left_out) {
            let timing = self.job.reader(source).compile(&schemas[source])?.plan.timing;
            periods.extend(
                timing.filter(|timing| timing.window_time != timing.time).map(|timing| timing.period.longest()),
            );
        }
        Ok(periods.into_iter().max())
    }
}

impl<'a> Run<'a> {
    pub fn read(start: Start<'a>) -> Result<Run<'a>, Setback> {
        let Start { job, folder, saved, purpose, .. } = start;
        let count = job.spec.sources.len();
        let mut logs: Vec<Option<Log>> = (0..count).map(|_| None).collect();
        let mut intakes = Vec::with_capacity(count);
        for (source, table) in logs.iter_mut().enumerate() {
            intakes.push(start.intake(&job.reader(source), table)?);
        }
        let schema = |source: usize| {
            let log = intakes[source].arrivals.as_ref().map(|arrivals| &arrivals.added.log).or(logs[source].as_ref());
            log.map_or(&job.catalogs[source].schema, |log| &log.schema).clone()
        };
        let schemas = Vec::from_iter((0..count).map(schema));
        let plan = resolve::plan(&job.spec, &schemas, job.cut, None)?;
        let served = plan.served().map(|output| output.whole);
        let (pasts, nodes) =
            Past::all(&plan.graph, &Vec::from_iter(Wanted::roots(&wanted(&plan)).into_iter().chain(served)));
        let margin = margin(&plan.graph, &nodes, start.longest_period(&schemas)?);
        let needed = Needed { job, graph: &plan.graph, pasts: &pasts, margin };
        let since = purpose.first_instant(job, saved);
        let reuse = match saved.zip(since) {
            Some((saved, since)) => needed.decide(saved, &mut intakes, since, purpose, folder)?,
            None => Reuse { replay_from: *time::RANGE.start(), is_resumed: vec![false; pasts.len()] },
        };
        let reasons = start.read_again(needed, &reuse, &mut intakes)?;

        let all_arrivals = || intakes.iter().flat_map(|intake| &intake.arrivals);
        let is_resumed = all_arrivals().any(|own| !own.is_whole) || reuse.is_resumed.contains(&true);
        let files = all_arrivals().map(|own| own.files.len()).sum();
        let files_read = all_arrivals().flat_map(|own| &own.files).filter(|file| file.portion.is_read()).count();
        let is_any_read_whole = all_arrivals().any(|own| own.is_whole);
        let mut sources = Vec::with_capacity(count);
        for ((source, intake), log) in intakes.into_iter().enumerate().zip(&mut logs) {
            let make_log = |arrivals: Arrivals| {
                let earliest = reuse.replay_from.min(arrivals.earliest).min(arrivals.earliest_touched);
                let from = earliest.max(saved.map_or(i64::MIN, |saved| saved.horizon));
                let (unsaved, own) = UnsavedSource::new(arrivals, &job.reader(source), from, folder)?;
                *log = Some(own);
                Ok::<_, Setback>(unsaved)
            };
            sources.push(intake.arrivals.map(make_log).transpose()?);
        }
        let mut warnings = Vec::new();
        let logs = job.read(|reader| Ok(logs[reader.index].take().unwrap_or_default()), &mut warnings);
        refuse_faults(job, &logs)?;

        let latest = |source: usize| sources[source].as_ref().and_then(UnsavedSource::latest_known);
        let folded_ends = (0..count).filter(|source| needed.is_behind_a_past(*source)).filter_map(latest).min();
        let logs_end = folded_ends.or((0..count).filter_map(latest).min()).unwrap_or(*time::RANGE.start());
        let settled = purpose.stands_at(since, saved, logs_end);
        let settled = settled.min(needed.ticks_settled(|source| logs[source].data.complete_until));
        let longest_window = pasts.iter().map(Past::longest_window).max().unwrap_or(0);
        let tail = start.options.tail.unwrap_or(longest_window.max(LEAST_TAIL));
        let horizon = (settled - margin - tail).max(saved.map_or(*time::RANGE.start() - margin, |saved| saved.horizon));

        let Reuse { replay_from, is_resumed: resumes } = reuse;
        Ok(Run {
            start,
            logs,
            plan,
            warnings,
            reasons,
            is_resumed,
            files,
            files_read,
            is_any_read_whole,
            settled,
            horizon,
            replay_from,
            nodes,
            pasts,
            resumes,
            sources,
        })
    }

    /// Whether it is quicker to fold and save the rows before the state's next instant than to leave them to the live
    /// engine, which takes some ten times as long for a row. To fold at all, every past must be gone through.
    pub fn is_far_behind(&self) -> bool {
        let times = self.logs.iter().filter_map(|log| log.data.fields.get(&Field::Time));
        let behind: usize = times.map(|times| times.partition_point(|time| time < self.settled)).sum();
        let in_pasts: usize =
            self.start.saved.iter().flat_map(|saved| saved.pasts.values()).map(|past| past.table.rows()).sum();
        self.is_any_read_whole || self.resumes.contains(&false) || 30 * behind > in_pasts
    }

    /// For each past that is resumed.
    pub fn load_pasts(&self) -> Result<Vec<Option<Loaded>>, Setback> {
        let load = |(past, is_resumed): (&Past, &bool)| {
            let Some(saved) = self.start.saved.filter(|_| *is_resumed) else { return Ok(None) };
            let seam = self.replay_from + lag_of(&self.plan.graph, past.rows);
            let picks = Pick::all(past.columns.iter().map(|column| column.ty.clone()));
            let times = past.reach(self.replay_from).unwrap_or(i64::MIN)..seam;
            Ok(Some(Loaded { seam, columns: saved.pasts[&past.name].table.load(self.start.folder, &picks, times)? }))
        };
        self.pasts.iter().zip(&self.resumes).map(load).collect()
    }

    pub fn take_reasons(&mut self) -> Vec<Diagnostic> {
        let warning = |(title, reason)| Diagnostic::new(format!("`{title}` is read again from its start: {reason}"));
        std::mem::take(&mut self.reasons).into_iter().map(warning).collect()
    }

    /// No snapshot has a tick after `last_tick`.
    pub fn rewritten(&self, loaded: &[Option<Loaded>], last_tick: i64) -> Rewriter {
        let resumed = self.pasts.iter().zip(loaded).filter_map(|(past, loaded)| Some((past, loaded.as_ref()?)));
        let mut rewriter = Rewriter::new(&self.plan.graph, self.logs.len(), self.replay_from);
        rewriter.rewrite(&self.nodes, &Vec::from_iter(resumed), i64::MIN..=last_tick);
        rewriter
    }

    /// Computes some columns of the plan, and the rows that the pasts gain.
    pub fn fold(&mut self, loaded: &[Option<Loaded>], wanted: &[Wanted]) -> Result<Computed> {
        let mut rewriter = self.rewritten(loaded, if wanted.is_empty() { self.settled } else { i64::MAX });
        let wanted = rewriter.moved_wanted(wanted);
        let to_save = |(past, loaded): (&Past, &Option<Loaded>)| {
            let from = loaded.as_ref().map(|loaded| loaded.seam).or(past.reach(self.horizon));
            rewriter.rows_to_save(past, from, self.settled)
        };
        let to_save = Vec::from_iter(self.pasts.iter().zip(loaded).map(to_save));
        let for_pasts = to_save.iter().flatten().flatten().map(|id| Wanted { column: *id, beside: *id });
        let all = Vec::from_iter(wanted.iter().copied().chain(for_pasts));
        let Rewriter { graph, logs: added_logs, .. } = rewriter;
        let mut logs: Vec<LogData> = self.logs.iter_mut().map(Log::take_columns).chain(added_logs).collect();
        if !self.is_any_read_whole {
            share_one_dictionary(logs.iter_mut().flat_map(|log| log.fields.values_mut()));
        }
        let values = engine::values_of(&graph, logs, &all, self.start.job.settings, self.start.meter)?;

        let new_rows = self.pasts.iter().zip(&to_save).map(|(past, ids)| saved_rows(&values, past, ids));
        let new_rows = new_rows.collect::<Result<_>>()?;
        Ok(Computed { wanted: values.finished(&wanted)?, new_rows })
    }

    /// Writes the pieces of each source. It is done before the fold, which can then free their columns.
    pub fn save_sources(&mut self) -> Result<BTreeMap<String, SavedSource>, Setback> {
        let Start { job, folder, saved, .. } = self.start;
        let mut all = BTreeMap::new();
        for (source, unsaved) in std::mem::take(&mut self.sources).into_iter().enumerate() {
            let title = job.spec.sources[source].title();
            let next = match unsaved {
                Some(unsaved) => Some(unsaved.save(&job.reader(source), &self.logs[source], self.horizon, folder)?),
                None => saved.and_then(|saved| saved.sources.get(&title)).cloned(),
            };
            all.extend(next.map(|next| (title, next)));
        }
        Ok(all)
    }

    /// Writes the pasts, and makes them and `sources` the state.
    pub fn commit(
        &self,
        sources: BTreeMap<String, SavedSource>,
        loaded: Vec<Option<Loaded>>,
        new_rows: Vec<Vec<Series>>,
    ) -> Result<Index, Setback> {
        let Start { job, folder, .. } = self.start;
        let mut pasts = BTreeMap::new();
        for ((past, loaded), new_rows) in self.pasts.iter().zip(loaded).zip(new_rows) {
            pasts.insert(past.name.clone(), self.save_past(past, loaded, new_rows)?);
        }
        let tables = job.spec.sources.iter().zip(&self.logs).filter(|(source, _)| source.timing.is_none());
        let index = Index {
            release: release(),
            spec: spec_digest(job),
            as_of: job.cut.as_of,
            settled: self.settled,
            horizon: self.horizon,
            sources,
            tables: tables.map(|(table, log)| (table.title(), table_digest(log))).collect(),
            pasts,
        };
        folder.commit(&index, index.blobs())?;
        Ok(index)
    }

    /// Thinning rewrites a whole past, so it waits until it would take a good part of it away.
    fn save_past(&self, past: &Past, loaded: Option<Loaded>, new_rows: Vec<Series>) -> Result<SavedPast, Setback> {
        let Start { job, folder, saved, .. } = self.start;
        let horizon = self.horizon;
        let thinned = |columns: Vec<Series>| {
            let has_plans = job.spec.has_plans();
            let is_sliced = past.reach(horizon).is_some();
            let columns = if is_sliced { columns } else { Thinning { past, horizon, has_plans }.thin(columns) };
            Ok(SavedPast { table: Table::default().replaced_from(folder, i64::MIN, &columns)?, thinned_at: horizon })
        };
        let Some((saved, loaded)) = saved.zip(loaded) else { return thinned(new_rows) };
        let SavedPast { mut table, thinned_at } = saved.pasts[&past.name].clone();
        if let Some(reach) = past.reach(horizon) {
            table.drop_pieces_before(reach);
        } else {
            let all = end_to_end(&loaded.columns, &new_rows);
            let [thin, old] = [thinned_at, horizon].map(|edge| all[0].partition_point(|time| time < edge));
            if old - thin > (thin / 4).max((all[0].len() - old) / 8) {
                return thinned(all);
            }
        }
        Ok(SavedPast { table: table.replaced_from(folder, loaded.seam, &new_rows)?, thinned_at })
    }
}

/// A run without the state would fail as well, and says why.
fn refuse_faults(job: &Job, logs: &[Log]) -> Result<()> {
    let rows: u64 = logs.iter().map(|log| log.counts().kept() + log.counts().repeated).sum();
    let mut errors = job.errors_of(logs);
    if rows >= NONE.into() {
        errors.push(Diagnostic::new("the logs together are past its limit of 4,294,967,294 rows"));
    }
    if errors.is_empty() { Ok(()) } else { Err(Error(errors)) }
}
