//! `check`: compiles a spec, and tells what each column is made of.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;

use crate::base::diagnostic::{Diagnostic, Error, Result, Topic};
use crate::base::progress::Meter;
use crate::plan::{Field, Id, Output, Plan};
use crate::source::{Catalog, Log};
use crate::spec::document::{self, Node};
use crate::spec::sql::Name;
use crate::spec::{self, Source};
use crate::time;
use crate::workflow::{Job, Request};

#[derive(Serialize)]
pub struct ColumnFacts {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: String,
    pub role: &'static str,
    /// The columns of sources and tables behind it.
    pub reads: BTreeSet<String>,
    /// What can make it wait for an event that has already happened.
    pub delayed_by: BTreeSet<String>,
    /// How long before its row's instant the earliest event behind it can be. It is empty if it reads only that row.
    pub looks_back: String,
    /// The same, where it has a bound.
    pub looks_back_seconds: Option<f64>,
}

/// A file that others include may fold their streams. Each of those becomes a source of which nothing is known.
fn add_missing_streams(document: &mut Node) -> Vec<String> {
    let spec = spec::read(document, false, &mut Vec::new());
    let defined = spec.sources.iter().map(|source| &source.name);
    let defined =
        defined.chain(spec.events.iter().map(|own| &own.name)).chain(spec.snapshots.iter().map(|own| &own.name));
    let mut seen = BTreeSet::from_iter(defined.map(Name::key));
    let read = spec.groups.iter().flat_map(|group| &group.from).chain(spec.snapshots.iter().flat_map(|own| &own.from));
    let read = read.chain(spec.events.iter().flat_map(|events| &events.from)).filter(|_| spec.matrix.is_none());
    let mut missing = Vec::from_iter(read.filter(|name| seen.insert(name.key())).map(|name| name.text.clone()));
    missing.retain(|name| {
        let setting = format!("sources.{}={{ path = 'unknown', time = 't' }}", toml::Value::from(name.as_str()));
        document::set(document, &setting).is_ok()
    });
    missing
}

/// Opens a spec for review, where its logs may not be at hand. With `no_data`, they are not even looked for.
pub fn open(request: &Request, no_data: bool, warnings: &mut Vec<Diagnostic>) -> Result<Job> {
    let mut errors = Vec::new();
    open_document(document::load(&request.spec, &mut errors)?, errors, request, no_data, warnings)
}

/// `errors` holds the mistakes that were found in loading the document.
pub fn open_document(
    mut document: Node,
    errors: Vec<Diagnostic>,
    request: &Request,
    no_data: bool,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Job> {
    let missing = add_missing_streams(&mut document);
    let mut catalog = |source: &Source, root: &Path| {
        if missing.contains(&source.name.text) {
            let warning = Diagnostic::new(format!(
                "this file has no stream `{}`, so its columns are not checked",
                source.name.text
            ));
            warnings.push(warning.help("to have them checked, check a spec that includes this file"));
            return Ok(Catalog::left_out(source));
        }
        if no_data {
            return Ok(Catalog::declared(source));
        }
        Catalog::open(source, root).or_else(|Error(mut errors)| {
            if errors[0].topic.as_deref() != Some(&Topic::NoFiles) {
                return Err(Error(errors));
            }
            if source.reading.types.is_empty() {
                errors[0]
                    .help
                    .push(format!("to check with no data, give each column a type in `{}.types`", source.title()));
                return Err(Error(errors));
            }
            let warning =
                Diagnostic::new(format!("`{}` is checked by its `types` alone: {}", source.title(), errors[0].message));
            warnings.push(warning.help("if that is meant, give --no-data"));
            Ok(Catalog::declared(source))
        })
    };
    Job::with(document, errors, &Request { may_lack_matrix: true, ..request.clone() }, &mut catalog)
}

impl Job {
    pub fn check(&self, meter: &dyn Meter, warnings: &mut Vec<Diagnostic>) -> Result<Plan> {
        self.plan(&self.read_types(meter, warnings))
    }

    pub fn read_types(&self, meter: &dyn Meter, warnings: &mut Vec<Diagnostic>) -> Vec<Log> {
        self.read(|reader| reader.read_types(meter), warnings)
    }

    pub fn facts(&self, plan: &Plan) -> Vec<ColumnFacts> {
        let scans = plan.graph.scans_behind();
        let lookbacks = plan.graph.lookbacks();
        let facts = |output: &Output| {
            let lookback = lookbacks[output.node.index()];
            let scans = || scans[output.node.index()].iter().filter_map(|id: &Id| plan.graph.scanned(*id));
            let waits = output
                .waits_for
                .iter()
                .map(|source| format!("{}: complete_until", self.spec.sources[*source].name.text));
            ColumnFacts {
                name: output.name.clone(),
                ty: plan.graph[output.node].ty.to_string(),
                role: output.role.name(),
                reads: scans().filter_map(|(source, field)| self.column_read(source, field)).collect(),
                delayed_by: scans().filter_map(|(source, field)| self.delay(source, field)).chain(waits).collect(),
                looks_back: lookback.to_string(),
                looks_back_seconds: lookback.micros().map(time::seconds),
            }
        };
        plan.outputs.iter().map(facts).collect()
    }

    fn column_name<'j>(&'j self, source: usize, key: &'j str) -> &'j str {
        self.catalogs[source].schema.get(key).map_or(key, |column| &column.name)
    }

    fn column_read(&self, source: usize, field: &Field) -> Option<String> {
        let column = match field {
            Field::Column(key) => self.column_name(source, key),
            Field::Time | Field::WindowTime => "event_time",
            _ => return None,
        };
        Some(format!("{}.{column}", self.spec.sources[source].name.text))
    }

    fn delay(&self, source: usize, field: &Field) -> Option<String> {
        let written = &self.spec.sources[source];
        let cause = match field {
            Field::Later(key) => format!("known_later.{}", self.column_name(source, key)),
            Field::Known if written.timing.as_ref()?.known_at.is_some() => "known_at".into(),
            Field::Known if self.catalogs[source].schema.stamped => "the journal's stamps".into(),
            Field::Known | Field::WindowTime => "end of day".into(),
            Field::Until => "versions".into(),
            _ => return None,
        };
        Some(format!("{}: {cause}", written.name.text))
    }
}
