//! Saved state: what later runs need of the past, so that their cost follows what is new. It is only a cache.
//!
//! The state *stands* at an instant. For each stream that is folded it has a [`past`]: the rows before that instant,
//! with their chain values. Those before the *horizon*, which lies one longest window earlier, are [`thin`]ned to what
//! lookups can still need. For each source it has its [`files`], the [`ids`] of all its rows, and the [`tail`] of its
//! rows from the horizon on.
//!
//! A [`run`] reads each source's [`arrivals`], and finds the earliest time at which anything differs (`reuse`). It
//! makes logs of the rows from there on (`source`), and [`rewrite`]s the plan to merge them with the pasts. Where that
//! time is before the horizon, the source is read again and the pasts that depend on it are made again.

mod arrivals;
mod files;
mod folder;
mod ids;
mod index;
mod names;
mod past;
mod reuse;
mod rewrite;
mod run;
mod served;
mod source;
mod table;
mod tail;
mod thin;

use std::path::{Path, PathBuf};

use folder::Folder;
pub use ids::Fingerprint;
use index::Index;
pub use past::Past;
pub use rewrite::{Loaded, Rewriter, saved_rows};
use run::{Computed, Run, Start};
use serde::Serialize;
pub use served::{LoggedIds, Resumed};
pub use table::end_to_end;
pub use thin::Thinning;

use crate::base::diagnostic::{Diagnostic, Error, Result};
use crate::base::progress::Meter;
use crate::engine::Wanted;
use crate::plan::Plan;
use crate::series::Series;
use crate::source::files::{NO_RECALL, Recall};
use crate::source::{Catalog, Log, Reader};
use crate::spec::Source;
use crate::time;
use crate::workflow::Job;
use crate::workflow::folded::{Folded, wanted};

#[derive(Clone)]
pub struct Options {
    pub folder: PathBuf,
    /// How long the tail is, if not by the windows. It changes no value.
    pub tail: Option<i64>,
}

/// Why a run could not go on from the state.
pub enum Setback {
    /// What is saved does not fit the files, the spec or the run, for this reason.
    Unusable(String),
    Damaged(String),
    Failed(Error),
}

impl Setback {
    fn reason(self) -> String {
        match self {
            Setback::Unusable(why) | Setback::Damaged(why) => why,
            Setback::Failed(error) => error.to_string().trim_end().into(),
        }
    }
}

impl From<Error> for Setback {
    fn from(error: Error) -> Setback {
        Setback::Failed(error)
    }
}

/// What a run is for.
#[derive(Clone, Copy)]
enum Purpose {
    Build,
    /// To save what a running server has journaled.
    Save(ServerClock),
    /// The same before a server starts, unless the live engine would be quicker to fold what is new.
    Start(ServerClock),
    /// To make the logs and the plan of the live engine.
    Serve(ServerClock),
}

#[derive(Clone, Copy)]
pub struct ServerClock {
    /// No later stamp is before this. A replay has none until its first stamp.
    pub now: Option<i64>,
    pub max_delay: i64,
}

impl Purpose {
    /// From when on the run makes lookups or takes new rows. `None` is from the start.
    fn first_instant(self, job: &Job, saved: Option<&Index>) -> Option<i64> {
        match self {
            Purpose::Build => job.cut.start(),
            Purpose::Save(clock) | Purpose::Start(clock) | Purpose::Serve(clock) => {
                let now = clock.now.or(saved.map(|saved| saved.settled))?;
                Some((now - clock.max_delay).max(*time::RANGE.start()))
            }
        }
    }

    /// Where the next state should stand.
    fn stands_at(self, first_instant: Option<i64>, saved: Option<&Index>, logs_end: i64) -> i64 {
        let own = first_instant.unwrap_or(logs_end);
        match self {
            Purpose::Build => own,
            Purpose::Save(_) | Purpose::Start(_) | Purpose::Serve(_) => {
                own.max(saved.map_or(own, |saved| saved.settled))
            }
        }
    }

    /// A posted row can replace one of any age, which the live engine must then hold.
    fn needs_all_of(self, reader: &Reader<'_>) -> bool {
        matches!(self, Purpose::Serve(_)) && (reader.has_versions() || reader.has_fills())
    }
}

/// What a run did with the state, for its summary.
#[derive(Clone, Serialize)]
pub struct Usage {
    /// Whether anything was taken from it.
    pub resumed: bool,
    /// The files of sources, and those of them that were read.
    pub files: usize,
    pub files_read: usize,
    /// Where it stands now, unless it could not be saved.
    pub stands_at: Option<String>,
}

/// A build's work, up to the writing of its matrix.
pub struct Build {
    pub logs: Vec<Log>,
    pub plan: Plan,
    pub folded: Folded,
    pub usage: Usage,
}

/// A state's folder, which no other run has while this does.
pub struct State {
    options: Options,
    folder: Folder,
    saved: Option<Index>,
    warnings: Vec<Diagnostic>,
}

/// Opens a source, given the data root and what is remembered of its files.
pub type OpenSource<'a> = &'a dyn Fn(&Source, &Path, Recall<'_>) -> Result<Catalog>;

/// Opens a job, given what opens each of its sources.
pub type OpenJob<'a> = &'a dyn Fn(&mut dyn FnMut(&Source, &Path) -> Result<Catalog>) -> Result<Job>;

/// A run that has folded.
struct Finished {
    logs: Vec<Log>,
    plan: Plan,
    wanted: Vec<Series>,
    usage: Usage,
    next: Option<Index>,
    of_logs: Vec<Diagnostic>,
    of_state: Vec<Diagnostic>,
}

impl State {
    pub fn open(options: &Options, meter: &dyn Meter) -> Result<State> {
        let folder = Folder::lock(&options.folder, meter)?;
        let index = Index::read(&folder);
        let mut state = State { options: options.clone(), folder, saved: None, warnings: Vec::new() };
        match index {
            Ok(saved) => state.saved = saved,
            Err(setback) => state.start_over(setback),
        }
        Ok(state)
    }

    fn start_over(&mut self, setback: Setback) {
        let why = setback.reason();
        self.warnings.push(Diagnostic::new(format!("the state in {} starts over: {why}", self.folder.path.display())));
        self.saved = None;
    }

    /// Opens a job without opening the files that the state remembers, unless it is the state of another spec.
    pub fn open_job(&mut self, open_job: OpenJob<'_>, open_source: OpenSource<'_>) -> Result<Job> {
        let open = |saved: Option<&Index>| {
            open_job(&mut |source, root| match saved.and_then(|saved| saved.sources.get(&source.title())) {
                Some(saved) => open_source(source, root, &saved.recall(root)),
                None => open_source(source, root, NO_RECALL),
            })
        };
        let job = match open(self.saved.as_ref()) {
            Ok(job) if self.saved.as_ref().is_none_or(|saved| saved.mismatch(&job).is_none()) => job,
            Err(error) if self.saved.is_none() => return Err(error),
            Ok(_) | Err(_) => open(None)?,
        };
        if let Some(why) = self.saved.as_ref().and_then(|saved| saved.mismatch(&job)) {
            self.start_over(Setback::Unusable(why));
        }
        job.refuse_input(&folder::index_path(&self.folder.path))?;
        Ok(job)
    }

    /// Whether a build of the same files would leave it standing where it does.
    pub fn suits(&self, job: &Job) -> bool {
        self.saved.as_ref().is_some_and(|saved| job.cut.start().is_none_or(|start| start == saved.settled))
    }

    fn start<'a>(&'a self, job: &'a Job, purpose: Purpose, meter: &'a dyn Meter) -> Start<'a> {
        // With no first instant, all rows are wanted.
        let saved = self.saved.as_ref().filter(|_| purpose.first_instant(job, self.saved.as_ref()).is_some());
        Start { job, options: &self.options, folder: &self.folder, saved, purpose, meter }
    }

    /// Reads, folds and saves. If that fails, the build must be run without the state, which then tells why.
    pub fn build(mut self, job: &Job, meter: &dyn Meter, warnings: &mut Vec<Diagnostic>) -> Result<Build> {
        let finished = self.advance(job, Purpose::Build, meter);
        warnings.append(&mut self.warnings);
        let Finished { logs, plan, wanted, usage, of_logs, .. } =
            finished?.unwrap_or_else(|| unreachable!("a build is never left undone"));
        warnings.extend(of_logs);
        Ok(Build { folded: Folded::new(&plan, wanted), logs, plan, usage })
    }

    /// Goes on from the state, or else from nothing. `None` if that is not worth doing.
    fn advance(&mut self, job: &Job, purpose: Purpose, meter: &dyn Meter) -> Result<Option<Finished>> {
        loop {
            let finished = Run::read(self.start(job, purpose, meter)).and_then(|run| {
                let is_worth_it = !matches!(purpose, Purpose::Start(_)) || run.is_far_behind();
                is_worth_it.then(|| State::finish(run, purpose)).transpose()
            });
            match finished {
                Ok(mut finished) => {
                    self.warnings.extend(finished.iter_mut().flat_map(|finished| finished.of_state.drain(..)));
                    return Ok(finished);
                }
                Err(Setback::Failed(error)) => return Err(error),
                Err(setback) if self.saved.is_some() => self.start_over(setback),
                Err(setback) => return Err(Diagnostic::new(setback.reason()).into()),
            }
        }
    }

    fn finish(mut run: Run<'_>, purpose: Purpose) -> Result<Finished, Setback> {
        let wanted: Vec<Wanted> = if matches!(purpose, Purpose::Build) { wanted(&run.plan) } else { Vec::new() };
        let loaded = run.load_pasts()?;
        let sources = run.save_sources();
        let Computed { wanted, new_rows } = run.fold(&loaded, &wanted).map_err(|error| match run.is_resumed {
            // The rows that are replayed only to be filtered out can have faults of their own.
            true => Setback::Unusable("an expression fails for a row that is replayed".into()),
            false => Setback::Failed(error),
        })?;
        let mut of_state = run.take_reasons();
        let next = match sources.and_then(|sources| run.commit(sources, loaded, new_rows)) {
            Ok(next) => Some(next),
            Err(Setback::Failed(error)) => {
                of_state.push(not_saved(&error));
                None
            }
            Err(other) => return Err(other),
        };
        let usage = Usage {
            resumed: run.is_resumed,
            files: run.files,
            files_read: run.files_read,
            stands_at: next.as_ref().map(|next| time::show(next.settled)),
        };
        Ok(Finished { logs: run.logs, plan: run.plan, wanted, usage, next, of_logs: run.warnings, of_state })
    }
}

pub fn not_saved(error: &Error) -> Diagnostic {
    Diagnostic::new(format!("the state was not saved: {}", error.to_string().trim_end()))
        .note("no result depends on it, but the next run will have more to read")
}
