//! Rows to score: the matrix without its labels, from sources that are read as in training.

use super::Job;
use crate::base::diagnostic::{Diagnostic, Error, Result};
use crate::plan::Plan;
use crate::resolve::{self, Needs, Schema};
use crate::source::{Catalog, Log};
use crate::spec::document::Node;
use crate::spec::{self, Source, Spec, When};
use crate::time;
use crate::timeliness::Staleness;

#[derive(Clone, Copy, Default)]
pub struct Scoring {
    pub at: Option<When>,
    pub no_labels: bool,
    pub allow_stale: bool,
}

impl Scoring {
    pub fn leaves_out_labels(self) -> bool {
        self.no_labels || self.at.is_some()
    }
}

/// Opens only the sources that a spec's matrix is computed from. A table's columns can lead to more.
pub(super) fn open_reached(spec: &Spec, open: &mut dyn FnMut(&Source) -> Catalog) -> Vec<Catalog> {
    let mut catalogs = Vec::from_iter(spec.sources.iter().map(Catalog::left_out));
    loop {
        let schemas = Vec::from_iter(catalogs.iter().map(|catalog| catalog.schema.clone()));
        let reached = resolve::sources_reached(spec, &schemas);
        let to_open =
            Vec::from_iter((0..catalogs.len()).filter(|source| reached[*source] && catalogs[*source].is_left_out));
        if to_open.is_empty() {
            return catalogs;
        }
        for source in to_open {
            catalogs[source] = open(&spec.sources[source]);
        }
    }
}

/// A column's uses decide its type, and the columns that are read decide a row's fate. So the labels count for those,
/// unless they read a column that no file has yet.
pub(super) fn needs_in_training(document: &Node, schemas: &[Schema]) -> Result<Vec<Needs>> {
    let spec = spec::read(document, true, &mut Vec::new());
    resolve::survey(&spec, schemas, None).or_else(|_| {
        let mut lenient = schemas.to_vec();
        for schema in &mut lenient {
            schema.unreadable = true;
        }
        let mut all = resolve::survey(&spec, &lenient, None)?;
        for (needs, schema) in all.iter_mut().zip(schemas) {
            needs.columns.retain(|key, _| schema.has(key));
            needs.kept.retain(|key| schema.has(key));
        }
        Ok(all)
    })
}

impl Job {
    /// With `--at`, a stalled feed would have every row scored as if nothing had happened lately.
    pub fn refuse_stale(&self, plan: &Plan, logs: &[Log]) -> Result<()> {
        let Some(at) = self.cut.at.filter(|_| !self.scoring.allow_stale) else { return Ok(()) };
        let error = |staleness: Staleness| {
            let source = &self.spec.sources[staleness.source];
            let message =
                format!("`{}` is stale at {}, so its silence would pass for no events", source.title(), time::show(at));
            let help = "if the feed has stalled, add the later logs; to score all the same, give --allow-stale";
            Staleness::explain(Diagnostic::new(message), source, &logs[staleness.source], help.into())
        };
        let stale = Staleness::of(plan, logs).into_iter().filter(|staleness| staleness.from <= at);
        let errors = Vec::from_iter(stale.map(error));
        if errors.is_empty() { Ok(()) } else { Err(Error(errors)) }
    }

    /// One row with a wrong year would keep a stalled feed from ever being stale.
    pub(super) fn silences_before_scoring(&self, plan: &Plan, logs: &[Log]) -> Vec<Diagnostic> {
        let Some(at) = self.cut.at.filter(|_| !self.scoring.allow_stale) else { return Vec::new() };
        let warning = |Staleness { source, .. }| {
            let pause = logs[source].pauses.stale_but_for_later(at)?;
            let title = self.spec.sources[source].title();
            let [last, next] = [pause.start, pause.end].map(time::show);
            let warning =
                Diagnostic::new(format!("`{title}` would be stale at {}, but for later rows", time::show(at)))
                    .note(format!("it has no row between {last} and {next}"))
                    .help("if the later times are wrong, the feed may have stalled: leave those rows out with `where`")
                    .help(format!("if nothing happened, add to [{title}]: complete_until = \"DATE\""));
            Some(warning)
        };
        Staleness::of(plan, logs).into_iter().filter_map(warning).collect()
    }
}
