//! What a server and the check of its journal share: the plan for requests, and how rows come in and answers go out.

use serde_json::json;

use super::Options;
use super::posted::{self, Intake, Refusal};
use crate::base::diagnostic::{Diagnostic, Result, excerpt, listed};
use crate::live::{Engine, MOST_INLETS};
use crate::plan::{Field, Plan, RequestPath};
use crate::source::{Log, Reader};
use crate::spec::Spec;
use crate::spec::sql::{Name, fold_case};
use crate::value::Value;

const EVENT_SOURCE: &str = "event_source";

pub struct Model<'a> {
    pub spec: &'a Spec,
    pub plan: Plan,
    pub request_paths: Vec<RequestPath>,
    /// For each entrance, the inputs of merges that it comes through, from the matrix on. With no merge, its stream.
    pub names: Vec<String>,
    /// One for each source that is a log. Those come before the tables.
    pub intakes: Vec<Intake<'a>>,
    /// Each source's columns that are read, with their types.
    columns: Vec<Vec<(String, String)>>,
    /// What stands before each value of an answer.
    keys: Vec<String>,
}

/// The names of the ways from a stream to its sources, in the order of the `from` lists.
fn ways(spec: &Spec, stream: &Name) -> Vec<Vec<String>> {
    let is_it = |name: &Name| name.key() == stream.key();
    let Some(events) = spec.events.iter().find(|events| is_it(&events.name)) else {
        return spec
            .sources
            .iter()
            .filter(|source| source.timing.is_some() && is_it(&source.name))
            .map(|_| Vec::new())
            .collect();
    };
    let through = |input: &Name| {
        let step = Vec::from_iter((events.from.len() > 1).then(|| input.text.clone()));
        Vec::from_iter(ways(spec, input).into_iter().map(|rest| [step.clone(), rest].concat()))
    };
    events.from.iter().flat_map(through).collect()
}

impl<'a> Model<'a> {
    /// Fails if no request could be a row of the matrix.
    pub fn names(spec: &Spec) -> Result<Vec<String>> {
        let Some(from) = spec.matrix.as_ref().and_then(|matrix| matrix.from.as_ref()) else { return Ok(Vec::new()) };
        let name = |way: Vec<String>| if way.is_empty() { from.text.clone() } else { way.join("/") };
        let names = Vec::from_iter(ways(spec, from).into_iter().map(name));
        let error = Diagnostic::new("a matrix over snapshots cannot be served")
            .at(&from.span, "its rows are made at ticks, and a request comes at any instant")
            .help(
                "to score at each tick, run `build` with --since; to score on request, take the matrix from a source",
            );
        if names.is_empty() { Err(error.into()) } else { Ok(names) }
    }

    /// `reader` gives the one that read a log.
    pub fn new(
        spec: &'a Spec,
        mut plan: Plan,
        logs: &[Log],
        reader: impl Fn(usize) -> Reader<'a>,
    ) -> Result<Model<'a>> {
        let sources = (0..logs.len()).take_while(|source| spec.sources[*source].timing.is_some());
        let key = |(place, output): (usize, &crate::plan::Output)| {
            format!("{}{}:", if place == 0 { '{' } else { ',' }, json!(output.name))
        };
        let columns = |log: &Log| log.types.iter().map(|(name, how)| (name.clone(), how.to_string())).collect();
        let request_paths = plan.add_request_paths(logs.len());
        if logs.len() + request_paths.len() > MOST_INLETS {
            let error =
                Diagnostic::new("the spec is past the limit of 32,767 sources and ways from them to the matrix");
            return Err(error.help("merge fewer streams").into());
        }
        Ok(Model {
            spec,
            names: Model::names(spec)?,
            request_paths,
            intakes: sources.map(|source| Intake::new(reader(source), &logs[source])).collect::<Result<_>>()?,
            columns: logs.iter().map(columns).collect(),
            keys: plan.served().enumerate().map(key).collect(),
            plan,
        })
    }

    pub(super) fn engine(&self, logs: &[Log], options: Options) -> Engine<'_> {
        let late = Vec::from_iter(self.intakes.iter().map(|intake| intake.identity.late().cloned().collect()));
        let max_delay = options.max_delay + self.intakes.iter().map(Intake::longest_period).max().unwrap_or(0);
        Engine::new(&self.plan.graph, &self.request_paths, &Log::data_of(logs), &late, max_delay, options.pace)
    }

    /// The entrance that a request names, where there is a choice.
    pub(super) fn request_path(&self, (number, line): (u64, &[u8])) -> Result<usize, Refusal> {
        let Some(named) = (self.names.len() > 1).then(|| posted::field(line, EVENT_SOURCE)) else { return Ok(0) };
        let (names, key) =
            (Vec::from_iter(self.names.iter().map(|name| fold_case(name))), named.as_deref().map(fold_case));
        let is_on_way = |place: &usize| {
            let source = self.spec.sources[self.request_paths[*place].source].name.key();
            names[*place].split('/').chain([&*source]).any(|part| Some(part) == key.as_deref())
        };
        let exact = names.iter().position(|name| Some(name) == key.as_ref());
        match (exact, &Vec::from_iter((0..names.len()).filter(is_on_way))[..]) {
            (Some(place), _) | (_, &[place]) => Ok(place),
            _ => {
                let found = named.as_deref().map_or("none".into(), excerpt);
                let reason = format!(
                    "the matrix's stream is a merge: expected `{EVENT_SOURCE}` to name one input, found {found}"
                );
                Err(Refusal::new(number, reason, &format!("its inputs are {}", listed(&self.names))))
            }
        }
    }

    /// Appends an answer as a JSON object, unless a value is a fault. Then it gives that with its column's name.
    pub fn write_answer<'v>(&self, values: impl Iterator<Item = &'v Value>, out: &mut String) -> Result<(), String> {
        for ((key, value), output) in self.keys.iter().zip(values).zip(self.plan.served()) {
            if let Value::Fault(fault) = value {
                return Err(format!("`{}` cannot be computed: {fault}", output.name));
            }
            out.push_str(key);
            value.write_json(out);
        }
        out.push('}');
        Ok(())
    }

    /// The columns of its source that an entrance reads.
    pub fn reads(&self, request_path: usize) -> Vec<Field> {
        let (graph, request_path) = (&self.plan.graph, &self.request_paths[request_path]);
        let scans =
            graph.ids().filter(|id| graph[*id].rows == Some(request_path.rows)).filter_map(|id| graph.scanned(id));
        scans.map(|(_, field)| field.clone()).filter(|field| *field != Field::Time).collect()
    }

    pub(super) fn schema(&self, options: Options) -> serde_json::Value {
        let column = |(name, ty): &(String, String)| json!({ "name": name, "type": ty });
        let source = |source: usize| {
            let (written, columns) =
                (&self.spec.sources[source], Vec::from_iter(self.columns[source].iter().map(column)));
            json!({ "name": written.name.text, "id": Vec::from_iter(written.id.iter().map(|name| &name.text)), "columns": columns })
        };
        let request = |(place, (name, request_path)): (usize, (&String, &RequestPath))| {
            let (reads, columns) = (self.reads(place), self.columns[request_path.source].iter());
            let columns =
                columns.filter(|(name, _)| reads.contains(&self.intakes[request_path.source].field(name))).map(column);
            json!({ "stream": name, "source": self.spec.sources[request_path.source].name.text, "columns": Vec::from_iter(columns) })
        };
        let output = |output: &crate::plan::Output| json!({ "name": output.name, "type": self.plan.graph[output.whole].ty.to_string(), "role": output.role.name() });
        json!({
            "format": crate::manifest::FORMAT,
            "replay": options.clock.is_none(),
            "max_delay_seconds": crate::time::seconds(options.max_delay),
            "sources": Vec::from_iter((0..self.intakes.len()).map(source)),
            "requests": Vec::from_iter(self.names.iter().zip(&self.request_paths).enumerate().map(request)),
            "answer": Vec::from_iter(self.plan.served().map(output)),
        })
    }
}
