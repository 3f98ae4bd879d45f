//! A server's start from the state. History is folded as a build would fold it, and saved. The live engine then takes
//! only the pasts and the last rows.

use std::path::PathBuf;

use super::folder::index_path;
use super::ids::{Fingerprint, SavedIds, fingerprints};
use super::run::Run;
use super::{Purpose, ServerClock, Setback, State, not_saved};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::progress::Meter;
use crate::identity::IdSchema;
use crate::plan::{Field, Plan};
use crate::source::Log;
use crate::spec::Source;
use crate::value::Column;
use crate::workflow::Job;

/// What a server starts from, in place of its whole logs and their plan.
pub struct Resumed {
    /// After those of the spec's sources come those of the pasts.
    pub logs: Vec<Log>,
    pub plan: Plan,
    /// As the spec gives it.
    pub original_plan: Plan,
    /// For each source that has an `id`.
    pub ids: Vec<Option<LoggedIds>>,
    /// No stamp may be before this.
    pub earliest_stamp: i64,
}

/// The ids of a source's rows that are not replayed.
pub struct LoggedIds {
    ids: SavedIds,
    index: PathBuf,
}

impl LoggedIds {
    /// For posted rows, whose columns `column` gives.
    pub fn fingerprints(schema: &IdSchema, column: &dyn Fn(&Field) -> Option<Column>) -> Vec<Fingerprint> {
        let cells = Vec::from_iter(schema.columns.iter().filter_map(|compared| column(&compared.field)));
        fingerprints(&Vec::from_iter(schema.id.iter().filter_map(column)), &cells)
    }

    /// Whether a row repeats the old one with its id. `None` if there is none.
    pub fn is_repeated_by(&mut self, row: Fingerprint) -> Result<Option<bool>> {
        let old_rows = self.ids.find(row.id).map_err(|setback| {
            drop(crate::storage::remove(&self.index));
            Diagnostic::new(format!("the state cannot be used: {}", setback.reason()))
                .help("start again, which starts it over")
        })?;
        Ok((!old_rows.is_empty()).then(|| old_rows.iter().any(|old| old.row.content == row.content)))
    }
}

impl State {
    /// Saves all that the job's logs hold. Gives what there is to say of that.
    pub fn save(mut self, job: &Job, clock: ServerClock, meter: &dyn Meter) -> Vec<Diagnostic> {
        if let Err(error) = self.advance(job, Purpose::Save(clock), meter) {
            self.warnings.push(not_saved(&error));
        }
        self.warnings
    }

    /// `None` if the server must fold its whole logs.
    pub fn serve(
        mut self,
        job: &Job,
        clock: ServerClock,
        meter: &dyn Meter,
        warnings: &mut Vec<Diagnostic>,
    ) -> Option<Resumed> {
        let resumed = self.catch_up(job, clock, meter).and_then(|is_ready| {
            let resumed = is_ready.then(|| self.resume(job, clock, meter, warnings)).transpose();
            resumed.map_err(|setback| Diagnostic::new(setback.reason()).into())
        });
        warnings.append(&mut self.warnings);
        resumed.unwrap_or_else(|error| {
            let why = error.to_string();
            warnings
                .push(Diagnostic::new(format!("the state is not used, and all history is folded: {}", why.trim_end())));
            None
        })
    }

    /// Tells whether the server can start from the state.
    fn catch_up(&mut self, job: &Job, clock: ServerClock, meter: &dyn Meter) -> Result<bool> {
        let Some(finished) = self.advance(job, Purpose::Start(clock), meter)? else { return Ok(true) };
        self.saved = finished.next;
        // A replay may start at any time, unless it was given a state to go on from.
        Ok(self.saved.is_some() && (clock.now.is_some() || finished.usage.resumed))
    }

    fn resume(
        &self,
        job: &Job,
        clock: ServerClock,
        meter: &dyn Meter,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Resumed, Setback> {
        let mut run = Run::read(self.start(job, Purpose::Serve(clock), meter))?;
        let open_ids = |source: &Source| {
            let saved = self.saved.as_ref().and_then(|saved| saved.sources.get(&source.title()));
            let ids = saved.filter(|saved| !saved.ids.is_empty()).map(|saved| SavedIds::open(&self.folder, &saved.ids));
            Ok(ids.transpose()?.map(|ids| LoggedIds { ids, index: index_path(&self.folder.path) }))
        };
        let ids = job.spec.sources.iter().map(open_ids).collect::<Result<_, Setback>>()?;
        let loaded = run.load_pasts()?;
        let rewriter = run.rewritten(&loaded, i64::MAX);
        let mut plan = run.plan.clone();
        for output in plan.outputs.iter_mut().filter(|output| output.role.is_served()) {
            output.whole = rewriter.moved(output.whole);
        }
        plan.graph = rewriter.graph;
        warnings.extend(run.take_reasons());
        warnings.append(&mut run.warnings);
        run.logs.extend(rewriter.logs.into_iter().map(|data| Log { data, ..Log::default() }));
        let earliest_stamp = clock.now.unwrap_or(run.settled);
        Ok(Resumed { logs: run.logs, plan, original_plan: run.plan, ids, earliest_stamp })
    }
}
