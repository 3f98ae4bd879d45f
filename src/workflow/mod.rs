//! A spec that is opened on its logs, and the steps that commands share: read, plan, fold and record.

pub mod definitions;
pub mod folded;
mod manifest;
pub mod recorded;
mod scoring;
pub mod stats;
mod up_to_date;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub use scoring::Scoring;

use crate::base::diagnostic::{Diagnostic, Error, Result, Span};
use crate::base::parallel::par_map;
use crate::engine::Settings;
use crate::plan::Plan;
use crate::resolve::{self, Cut, Needs, Schema};
use crate::source::files::DataFile;
use crate::source::{Catalog, Log, Reader};
use crate::spec::document::{self, Node};
use crate::spec::sql::Name;
use crate::spec::{self, Source, Spec, When};
use crate::state;

/// A spec, and the options that it is run with.
#[derive(Clone, Default)]
pub struct Request {
    pub spec: PathBuf,
    /// Each is `KEY=VALUE`.
    pub overrides: Vec<String>,
    /// The keys to remove, before any is overridden.
    pub removals: Vec<String>,
    /// Sources and tables that are in memory, each with the Arrow file that carries it.
    pub given: Vec<(String, PathBuf)>,
    pub data_dir: Option<PathBuf>,
    pub as_of: Option<When>,
    pub since: Option<When>,
    pub until: Option<When>,
    pub scoring: Scoring,
    pub settings: Settings,
    /// Only `build` and `serve` use it.
    pub state: Option<state::Options>,
    /// The stream or table to give in place of the matrix.
    pub shown: Option<String>,
    /// Whether the spec may be one that others include, and so lack a matrix.
    pub may_lack_matrix: bool,
}

/// A spec with no mistake that shows without reading rows.
pub struct Job {
    pub spec: Spec,
    pub document: Node,
    /// Where the spec's data paths start from.
    pub root: PathBuf,
    pub catalogs: Vec<Catalog>,
    pub needs: Vec<Needs>,
    pub cut: Cut,
    pub scoring: Scoring,
    pub settings: Settings,
    pub shown: Option<Name>,
}

impl Job {
    pub fn open(request: &Request) -> Result<Job> {
        let mut errors = Vec::new();
        Job::new(document::load(&request.spec, &mut errors)?, errors, request)
    }

    /// `errors` holds the mistakes that were found in loading the document.
    pub fn new(document: Node, errors: Vec<Diagnostic>, request: &Request) -> Result<Job> {
        Job::with(document, errors, request, &mut Catalog::open)
    }

    /// `catalog` opens each source in turn, given the data root.
    pub fn with(
        mut document: Node,
        mut errors: Vec<Diagnostic>,
        request: &Request,
        catalog: &mut dyn FnMut(&Source, &Path) -> Result<Catalog>,
    ) -> Result<Job> {
        let shown =
            request.shown.as_ref().map(|name| Name { text: name.clone(), span: Span::whole("the command line", name) });
        errors.extend(request.removals.iter().filter_map(|key| document::unset(&mut document, key).err()));
        errors.extend(request.overrides.iter().filter_map(|setting| document::set(&mut document, setting).err()));
        errors.extend(request.given.iter().filter_map(|(name, file)| document::give(&mut document, name, file).err()));
        let mut spec = spec::read(&document, shown.is_none() && !request.may_lack_matrix, &mut errors);
        let root = request.data_dir.clone().unwrap_or_else(|| request.spec.parent().unwrap_or(Path::new("")).into());
        let mut open = |source: &Source| {
            catalog(source, &root).unwrap_or_else(|Error(found)| {
                errors.extend(found);
                Catalog::unreadable()
            })
        };
        let is_scoring = request.scoring.leaves_out_labels();
        let catalogs: Vec<Catalog> = if is_scoring {
            spec.remove_labels();
            scoring::open_reached(&spec, &mut open)
        } else {
            spec.sources.iter().map(open).collect()
        };
        let schemas: Vec<Schema> = catalogs.iter().map(|catalog| catalog.schema.clone()).collect();
        let mut needs = resolve::survey(&spec, &schemas, shown.as_ref());
        if is_scoring {
            needs = needs.and_then(|_| scoring::needs_in_training(&document, &schemas));
        }
        let needs = needs.unwrap_or_else(|Error(found)| {
            errors.extend(found);
            Vec::new()
        });
        let [as_of, since, until, at] = [request.as_of, request.since, request.until, request.scoring.at]
            .map(|when| when.map(|when| when.start(spec.zone)));
        if since.zip(until).is_some_and(|(since, until)| since > until) {
            errors.push(Diagnostic::new("--since is after --until, which leaves no row"));
        }
        if at.zip(as_of).is_some_and(|(at, as_of)| at > as_of) {
            errors.push(Diagnostic::new("--at is after --as-of, when nothing could be known of it"));
        }
        if !errors.is_empty() {
            return Err(resolve::tidy(errors));
        }
        Ok(Job {
            spec,
            document,
            root,
            catalogs,
            needs,
            cut: Cut { as_of, since, until, at },
            scoring: request.scoring,
            settings: request.settings,
            shown,
        })
    }

    pub fn reader(&self, source: usize) -> Reader<'_> {
        self.reader_of(source, &self.catalogs[source])
    }

    /// The same for other files than its own.
    pub fn reader_of<'a>(&'a self, source: usize, catalog: &'a Catalog) -> Reader<'a> {
        Reader::new(&self.spec, source, catalog, &self.needs[source], self.cut.as_of)
    }

    /// Reads every source, even after one has failed, so that one run shows all that is wrong.
    pub fn read(&self, mut how: impl FnMut(&Reader<'_>) -> Result<Log>, warnings: &mut Vec<Diagnostic>) -> Vec<Log> {
        let read = |index: usize| {
            if self.catalogs[index].is_left_out || self.shown.is_some() && !self.needs[index].reached {
                return Log { schema: self.catalogs[index].schema.clone(), ..Log::default() };
            }
            let log = how(&self.reader(index));
            // A file that changed may also have failed to parse, and the change is the cause to name.
            let checks = par_map(self.catalogs[index].files(), DataFile::check_unchanged);
            let log = checks.into_iter().collect::<Result<()>>().and(log);
            let mut log =
                log.unwrap_or_else(|error| Log { schema: Schema::unreadable(), error: Some(error), ..Log::default() });
            let source = &self.spec.sources[index];
            if log.rejects.count > 0 && !self.too_many_rejects(source, &log) {
                log.warnings.push(log.rejects.report(source, log.counts().rows));
            }
            warnings.extend_from_slice(&log.warnings);
            log
        };
        (0..self.catalogs.len()).map(read).collect()
    }

    /// Compiles the spec for the logs' types. It fails too if a log did, or has more rejects than it may.
    pub fn plan(&self, logs: &[Log]) -> Result<Plan> {
        let errors = self.errors_of(logs);
        match resolve::plan(
            &self.spec,
            &logs.iter().map(|log| log.schema.clone()).collect::<Vec<_>>(),
            self.cut,
            self.shown.as_ref(),
        ) {
            Ok(plan) if errors.is_empty() => Ok(plan),
            planned => {
                Err(resolve::tidy([errors, planned.err().map(|Error(found)| found).unwrap_or_default()].concat()))
            }
        }
    }

    /// Why some of the logs cannot be used.
    pub fn errors_of(&self, logs: &[Log]) -> Vec<Diagnostic> {
        let mut errors = Vec::new();
        for (source, log) in self.spec.sources.iter().zip(logs) {
            errors.extend(log.error.iter().flat_map(|Error(found)| found.clone()));
            errors.extend(self.too_many_rejects(source, log).then(|| log.rejects.report(source, log.counts().rows)));
        }
        errors
    }

    /// A stream is shown whatever its rejects, since looking at it is how they get mended.
    fn too_many_rejects(&self, source: &Source, log: &Log) -> bool {
        self.shown.is_none() && !source.max_rejects.allows(log.rejects.count, log.counts().rows)
    }

    /// The doubts about how far each source is complete that a label waits for, or that is scored.
    pub fn completeness(&self, plan: &Plan, logs: &[Log]) -> Vec<Diagnostic> {
        let waited_for: BTreeSet<&usize> = plan.outputs.iter().flat_map(|output| &output.waits_for).collect();
        let of_labels = waited_for.into_iter().flat_map(|source| logs[*source].completeness.clone());
        of_labels.chain(self.silences_before_scoring(plan, logs)).collect()
    }
}
