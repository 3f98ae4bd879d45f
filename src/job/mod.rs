//! What the commands do, from a spec's path to a report as data. Nothing here prints.

pub mod build;
pub mod check;
#[cfg(test)]
mod properties;
mod record;

use std::path::{Path, PathBuf};

use crate::diagnostic::{Diagnostic, Error, Result};
use crate::engine::Settings;
use crate::plan::Plan;
use crate::resolve::{self, Cut, Needs, Schema};
use crate::source::{Catalog, Log, Reader};
use crate::spec::document::{self, Node};
use crate::spec::{self, Spec, When};

/// A spec, and the options that it is run with.
#[derive(Default)]
pub struct Request {
    pub spec: PathBuf,
    /// Each is `KEY=VALUE`.
    pub overrides: Vec<String>,
    pub data_dir: Option<PathBuf>,
    pub as_of: Option<When>,
    pub since: Option<When>,
    pub until: Option<When>,
    pub settings: Settings,
}

/// A spec with no mistake that shows without reading rows.
pub struct Job {
    pub spec: Spec,
    document: Node,
    /// Where the spec's data paths start from.
    root: PathBuf,
    catalogs: Vec<Catalog>,
    needs: Vec<Needs>,
    cut: Cut,
    settings: Settings,
}

impl Job {
    pub fn open(request: &Request) -> Result<Job> {
        let mut errors = Vec::new();
        let mut document = document::load(&request.spec, &mut errors)?;
        errors.extend(request.overrides.iter().filter_map(|setting| document::set(&mut document, setting).err()));
        let spec = spec::read(&document, &mut errors);
        let root = request.data_dir.clone().unwrap_or_else(|| request.spec.parent().unwrap_or(Path::new("")).into());
        let open = |source| {
            Catalog::open(source, &root).unwrap_or_else(|Error(found)| {
                errors.extend(found);
                Catalog::unreadable()
            })
        };
        let catalogs: Vec<Catalog> = spec.sources.iter().map(open).collect();
        let schemas: Vec<Schema> = catalogs.iter().map(|catalog| catalog.schema.clone()).collect();
        let needs = resolve::survey(&spec, &schemas).unwrap_or_else(|Error(found)| {
            errors.extend(found);
            Vec::new()
        });
        let [as_of, since, until] = [request.as_of, request.since, request.until].map(|when| when.map(|when| when.start(spec.zone)));
        if since.zip(until).is_some_and(|(since, until)| since > until) {
            errors.push(Diagnostic::new("--since is after --until, which leaves no row"));
        }
        if !errors.is_empty() {
            return Err(resolve::tidy(errors));
        }
        Ok(Job { spec, document, root, catalogs, needs, cut: Cut { as_of, since, until }, settings: request.settings })
    }

    /// Reads every source, even after one has failed, so that one run shows all that is wrong.
    fn read(&self, how: impl Fn(&Reader<'_>) -> Result<Log>, warnings: &mut Vec<Diagnostic>) -> Vec<Log> {
        let read = |(index, (catalog, needs))| {
            let log = how(&Reader::new(&self.spec, index, catalog, needs, self.cut.as_of));
            let mut log = log.unwrap_or_else(|error| Log { schema: Schema::unreadable(), error: Some(error), ..Log::default() });
            warnings.append(&mut log.warnings);
            log
        };
        self.catalogs.iter().zip(&self.needs).enumerate().map(read).collect()
    }

    /// Compiles the spec for the logs' types. It fails too if a log did, or has more rejects than it may.
    fn plan(&self, logs: &[Log]) -> Result<Plan> {
        let mut errors = Vec::new();
        for (source, log) in self.spec.sources.iter().zip(logs) {
            errors.extend(log.error.iter().flat_map(|Error(found)| found.clone()));
            errors.extend(log.rejects.past_quota(source, log.counts().rows));
        }
        match resolve::plan(&self.spec, &logs.iter().map(|log| log.schema.clone()).collect::<Vec<_>>(), self.cut) {
            Ok(plan) if errors.is_empty() => Ok(plan),
            planned => Err(resolve::tidy([errors, planned.err().map(|Error(found)| found).unwrap_or_default()].concat())),
        }
    }

    /// Warns of the rejects that are within their limits.
    fn reject_warnings(&self, logs: &[Log]) -> impl Iterator<Item = Diagnostic> {
        self.spec.sources.iter().zip(logs).filter_map(|(source, log)| log.rejects.within_quota(source, log.counts().rows))
    }
}
