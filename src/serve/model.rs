//! What a server and the check of its journal share: the plan for requests, and how rows come in and answers go out.

use serde_json::json;

use super::Options;
use super::paths::{merge_paths, refuse_unservable_matrix};
use super::posted::{self, Intake, Refusal};
use crate::base::diagnostic::{Diagnostic, Result, excerpt, listed};
use crate::live::{Engine, MOST_INPUTS};
use crate::plan::{Field, Plan, RequestPath};
use crate::source::{Log, Reader};
use crate::spec::Spec;
use crate::spec::sql::fold_case;
use crate::value::Value;

pub(super) const EVENT_SOURCE: &str = "event_source";

pub struct Model<'a> {
    pub spec: &'a Spec,
    pub plan: Plan,
    pub request_paths: Vec<RequestPath>,
    /// For each request path, as [`super::paths::MergePath::name`].
    pub names: Vec<String>,
    /// One for each source that is a log. Those come before the tables.
    pub intakes: Vec<Intake<'a>>,
    /// Each source's columns that are read.
    pub(super) columns: Vec<Vec<ColumnType>>,
    /// The JSON before each value of an answer: `{"a":`, `,"b":` and so on.
    answer_keys: Vec<String>,
}

pub(super) struct ColumnType {
    pub name: String,
    /// As a spec's `types` would give it.
    pub ty: String,
}

fn column_types(log: &Log) -> Vec<ColumnType> {
    log.types.iter().map(|(name, ty)| ColumnType { name: name.clone(), ty: ty.to_string() }).collect()
}

fn answer_keys(plan: &Plan) -> Vec<String> {
    let mut keys = Vec::new();
    for output in plan.served() {
        let opening = if keys.is_empty() { '{' } else { ',' };
        keys.push(format!("{opening}{}:", json!(output.name)));
    }
    keys
}

impl<'a> Model<'a> {
    /// `reader` gives the one that read a log.
    pub fn new(
        spec: &'a Spec,
        mut plan: Plan,
        logs: &[Log],
        reader: impl Fn(usize) -> Reader<'a>,
    ) -> Result<Model<'a>> {
        let sources = (0..spec.sources.len()).take_while(|source| spec.sources[*source].timing.is_some());
        let paths = merge_paths(spec);
        let request_paths = plan.add_request_paths(logs.len(), paths.iter().map(|path| &path.branches[..]));
        if logs.len() + request_paths.len() > MOST_INPUTS {
            let error =
                Diagnostic::new("the spec is past the limit of 32,767 sources and ways from them to the matrix");
            return Err(error.help("merge fewer streams").into());
        }
        refuse_unservable_matrix(spec)?;
        Ok(Model {
            spec,
            names: paths.into_iter().map(|path| path.name).collect(),
            request_paths,
            intakes: sources.map(|source| Intake::new(reader(source), &logs[source])).collect::<Result<_>>()?,
            columns: logs.iter().map(column_types).collect(),
            answer_keys: answer_keys(&plan),
            plan,
        })
    }

    pub(super) fn engine(&self, logs: &[Log], options: Options) -> Engine<'_> {
        let late = Vec::from_iter(self.intakes.iter().map(|intake| intake.identity.late().cloned().collect()));
        let max_delay = options.max_delay + self.intakes.iter().map(Intake::longest_period).max().unwrap_or(0);
        Engine::new(&self.plan.graph, &self.request_paths, &Log::data_of(logs), &late, max_delay, options.tuning)
    }

    /// The request path that a request names, where there is a choice. `number` is that of its line.
    pub(super) fn request_path(&self, number: u64, line: &[u8]) -> Result<usize, Refusal> {
        if self.names.len() <= 1 {
            return Ok(0);
        }
        let named = posted::field(line, EVENT_SOURCE);
        if let Some(request_path) = named.as_deref().and_then(|name| self.find_request_path(name)) {
            return Ok(request_path);
        }
        let found = named.as_deref().map_or("none".into(), excerpt);
        let reason =
            format!("the matrix's stream is a merge: expected `{EVENT_SOURCE}` to name one input, found {found}");
        Err(Refusal::new(number, reason, &format!("its inputs are {}", listed(&self.names))))
    }

    /// By the name that a journal has for it.
    pub fn request_path_named(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|own| own == name)
    }

    /// The path that has this name, or else the only one that passes a stream or source of this name.
    fn find_request_path(&self, name: &str) -> Option<usize> {
        let key = fold_case(name);
        let names = Vec::from_iter(self.names.iter().map(|name| fold_case(name)));
        if let Some(exact) = names.iter().position(|name| *name == key) {
            return Some(exact);
        }
        let passes_it = |path: &usize| {
            let source = &self.spec.sources[self.request_paths[*path].source];
            source.name.key() == key || names[*path].split('/').any(|stream| stream == key)
        };
        let mut candidates = (0..names.len()).filter(passes_it);
        let first = candidates.next()?;
        candidates.next().is_none().then_some(first)
    }

    /// Appends an answer as a JSON object, unless a value is a fault. Then it gives that with its column's name.
    pub fn write_answer<'v>(&self, values: impl Iterator<Item = &'v Value>, out: &mut String) -> Result<(), String> {
        for ((key, value), output) in self.answer_keys.iter().zip(values).zip(self.plan.served()) {
            if let Value::Fault(fault) = value {
                return Err(format!("`{}` cannot be computed: {fault}", output.name));
            }
            out.push_str(key);
            value.write_json(out);
        }
        out.push('}');
        Ok(())
    }

    /// The columns of its source that a request path reads.
    pub fn reads(&self, request_path: usize) -> Vec<Field> {
        let graph = &self.plan.graph;
        let rows = self.request_paths[request_path].rows;
        let scans = graph.ids().filter(|id| graph[*id].rows == Some(rows)).filter_map(|id| graph.scanned(id));
        scans.map(|(_, field)| field.clone()).filter(|field| *field != Field::Time).collect()
    }
}
