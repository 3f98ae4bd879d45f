//! Compiles a spec to a plan: what each name means, its type, when it is known, and what is refused.
//!
//! It runs twice. Before the logs are read only their columns' names are known, which is enough for nearly every
//! mistake and tells what is needed of each column. Once the types are known it runs again, and gives the plan.

mod as_written;
mod axis;
mod calls;
mod columns;
mod current;
mod expression;
mod folds;
mod groups;
mod lateness;
mod layers;
mod matrix;
mod names;
mod need;
mod needs;
mod operators;
mod overlap;
mod planned;
mod refusals;
mod sample;
mod schema;
mod shown;
mod sketches;
mod sources;
mod streams;
mod typing;
mod unknown;

use std::collections::BTreeSet;
use std::rc::Rc;

use axis::Axis;
use hashbrown::HashMap;
pub use lateness::late_columns;
#[cfg(test)]
pub use names::ALIASES;
pub use need::Need;
pub use schema::{Hint, Needs, Schema, field_path};
pub use sources::SourcePlan;
use streams::Stream;
use typing::Typer;

use crate::base::diagnostic::{Diagnostic, Error, Result, Span};
use crate::plan::{Graph, Id, Output, Plan, Settling};
use crate::spec::Spec;
use crate::spec::sql::Name;

const MOST_COLUMNS: usize = 20_000;
const LONGEST_CHAIN: usize = 512;

/// The options that choose rows.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Cut {
    pub as_of: Option<i64>,
    pub since: Option<i64>,
    pub until: Option<i64>,
    /// The one tick that is wanted of a matrix of snapshots.
    pub at: Option<i64>,
}

impl Cut {
    /// No row of the matrix is before this.
    pub fn start(self) -> Option<i64> {
        self.at.or(self.since)
    }
}

/// For each source, whether the matrix's expressions lead to it. More may, once the schemas of those are known.
///
/// It is not enough to follow the outputs' nodes: an expression over a source that is not open may be a bare null.
pub fn sources_reached(spec: &Spec, schemas: &[Schema]) -> Vec<bool> {
    let mut resolver = Resolver::new(spec, schemas, Cut::default());
    resolver.resolve(Extent::Used);
    let mut reached = vec![false; schemas.len()];
    let mut streams = vec![Stream::Matrix];
    for target in resolver.named_targets.clone() {
        match target {
            Target::Table(table) => reached[table] = true,
            Target::Folds(group) => streams.push(resolver.stream_named(spec.groups[group].from.as_ref())),
        }
    }
    for stream in streams.into_iter().flat_map(|stream| resolver.streams_behind(stream)) {
        if let Stream::Source(source) = stream {
            reached[source] = true;
        }
    }
    reached
}

/// Finds the mistakes that need no data, and for each source the columns to read and what they must parse as.
/// With `shown`, here and in [`plan`], the outputs are that stream's or table's columns in place of the matrix's.
pub fn survey(spec: &Spec, schemas: &[Schema], shown: Option<&Name>) -> Result<Vec<Needs>> {
    let mut checker = Resolver::new(spec, schemas, Cut::default());
    checker.resolve(Extent::Everything);
    if let Some(name) = shown {
        checker.shown(name);
    }
    checker.typer.finish()?;

    let mut resolver = Resolver::new(spec, schemas, Cut::default());
    let outputs = resolver.resolve(Extent::Used);
    let mut needs = resolver.needs(&outputs);
    if let Some(name) = shown {
        let outputs = resolver.shown(name);
        needs = resolver.needs(&outputs).into_iter().zip(needs).map(|(all, own)| all.beyond(&own)).collect();
        // A field of a list's items is among a stream's columns only once it has been read.
        for (needs, schema) in needs.iter_mut().zip(schemas) {
            needs.kept.extend(needs.columns.keys().filter(|key| schema.may_be_field(key)).cloned());
        }
    }
    // What one column must be can tell what another must: in `a - b`, `b` is a time once `a` is.
    loop {
        let assumed: Vec<Schema> = schemas.iter().zip(&needs).map(|(schema, needs)| schema.assuming(needs)).collect();
        let mut resolver = Resolver::new(spec, &assumed, Cut::default());
        resolver.resolve(Extent::Used);
        let grew: Vec<bool> =
            needs.iter_mut().zip(resolver.needs(&[])).map(|(needs, more)| needs.absorb(&more)).collect();
        if !grew.contains(&true) {
            return Ok(needs);
        }
    }
}

/// For a spec that has passed its [`survey`]. If it has no matrix, the outputs are those of its groups.
pub fn plan(spec: &Spec, schemas: &[Schema], cut: Cut, shown: Option<&Name>) -> Result<Plan> {
    let mut resolver = Resolver::new(spec, schemas, cut);
    let outputs = resolver.resolve(Extent::Used);
    let outputs = match shown {
        Some(name) => resolver.shown(name),
        None if spec.matrix.is_none() => resolver.outputs_of_groups(),
        None => outputs,
    };
    Ok(Plan {
        outputs,
        known: resolver.axes.get(&Stream::Matrix).map(|axis| axis.known),
        settling: resolver.settling.filter(|_| shown.is_none()),
        groups: std::mem::take(&mut resolver.typer.groups),
        lookups: resolver.lookups,
        graph: resolver.typer.finish()?,
    })
}

/// One source's own expressions, for the given types of its columns.
pub fn source_plan(spec: &Spec, source: usize, schema: &Schema) -> Result<(Graph, SourcePlan)> {
    let mut schemas = vec![Schema::unreadable(); spec.sources.len()];
    schemas[source] = schema.clone();
    let mut resolver = Resolver::new(spec, &schemas, Cut::default());
    let plan = resolver.source_plan(source);
    Ok((resolver.typer.finish()?, plan))
}

/// How much of a spec is resolved.
#[derive(Clone, Copy, PartialEq)]
enum Extent {
    /// Every section and entry, for its mistakes.
    Everything,
    /// What the matrix is computed from. The rest reads no column, and so decides no type, repeat or reject.
    Used,
}

/// What a lookup can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Target {
    Folds(usize),
    Table(usize),
}

/// A piece of the spec that is resolved on demand, and so can turn out to need itself.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Task {
    Entry(Stream, usize),
    Keep(Stream),
    /// A group's `key` and `where`.
    Group(usize),
    /// A fold's arguments, by its group and the address of its call.
    Fold(usize, usize),
}

struct Resolver<'a> {
    spec: &'a Spec,
    schemas: &'a [Schema],
    cut: Cut,
    typer: Typer,
    streams: HashMap<String, Stream>,
    targets: HashMap<String, Target>,
    inputs: HashMap<Stream, Vec<Stream>>,
    entries: HashMap<Stream, Rc<streams::Entries<'a>>>,
    axes: HashMap<Stream, Rc<Axis>>,
    layers: HashMap<Stream, layers::Layers>,
    columns: HashMap<(Stream, String), Id>,
    done: HashMap<Task, Rc<[Id]>>,
    under_way: Vec<(Task, String, Span)>,
    /// How deep the expression being resolved is, counting through the entries that it reads.
    depth: usize,
    groups: groups::Memory,
    lateness: lateness::Memory,
    lookups: BTreeSet<(String, String)>,
    settling: Option<Settling>,
    /// The groups and tables that a lookup or a `.*` has named.
    named_targets: hashbrown::HashSet<Target>,
}

impl<'a> Resolver<'a> {
    fn new(spec: &'a Spec, schemas: &'a [Schema], cut: Cut) -> Resolver<'a> {
        Resolver {
            spec,
            schemas,
            cut,
            typer: Typer::new(spec.zone),
            streams: HashMap::new(),
            targets: HashMap::new(),
            inputs: HashMap::new(),
            entries: HashMap::new(),
            axes: HashMap::new(),
            layers: HashMap::new(),
            columns: HashMap::new(),
            done: HashMap::new(),
            under_way: Vec::new(),
            depth: 0,
            groups: groups::Memory::new(spec),
            lateness: lateness::Memory::new(spec, schemas),
            lookups: BTreeSet::new(),
            settling: None,
            named_targets: hashbrown::HashSet::new(),
        }
    }

    fn error(&mut self, error: Diagnostic) {
        self.typer.errors.push(error);
    }

    fn resolve(&mut self, extent: Extent) -> Vec<Output> {
        let spec = self.spec;
        let sources = spec.sources.iter().enumerate();
        let logs = sources
            .clone()
            .filter(|(_, source)| source.timing.is_some())
            .map(|(i, source)| (&source.name, Stream::Source(i)));
        let events = spec.events.iter().enumerate().map(|(i, events)| (&events.name, Stream::Events(i)));
        let snapshots = spec.snapshots.iter().enumerate().map(|(i, snapshots)| (&snapshots.name, Stream::Snapshots(i)));
        self.streams = self.namespace("sources, events and snapshots", logs.chain(events).chain(snapshots));
        let tables =
            sources.filter(|(_, source)| source.timing.is_none()).map(|(i, source)| (&source.name, Target::Table(i)));
        let groups = spec.groups.iter().enumerate().map(|(i, group)| (&group.name, Target::Folds(i)));
        self.targets = self.namespace("features, labels and tables", groups.chain(tables));
        if !self.check_groups() {
            return Vec::new();
        }
        self.link_streams();
        for source in 0..spec.sources.len() {
            self.source_plan(source);
        }
        if extent == Extent::Everything || spec.matrix.is_none() {
            (0..spec.groups.len()).for_each(|group| drop(self.compile_group(group)));
            (0..spec.events.len()).for_each(|events| drop(self.compile_stream(Stream::Events(events))));
            (0..spec.snapshots.len()).for_each(|snapshots| drop(self.compile_stream(Stream::Snapshots(snapshots))));
            spec.matrix.iter().filter_map(|matrix| matrix.lead.as_ref()).for_each(|lead| self.refuse_lead(lead));
        }
        let outputs = spec.matrix.as_ref().map(|matrix| self.matrix(matrix)).unwrap_or_default();
        let depths = self.typer.graph.levels(crate::plan::Runtime::Batch);
        if let Some(id) = self.typer.graph.ids().find(|id| depths[id.index()] > LONGEST_CHAIN) {
            let span = self.typer.graph[id].span.clone();
            self.chain_too_long(&span);
        }
        outputs
    }

    fn chain_too_long(&mut self, span: &Span) {
        const MESSAGE: &str = "lookups are chained past the limit of 512 deep";
        if self.typer.errors.iter().all(|error| error.message != MESSAGE) {
            self.error(Diagnostic::new(MESSAGE).at(span, "reached here"));
        }
    }

    fn namespace<T>(&mut self, kinds: &str, names: impl Iterator<Item = (&'a Name, T)>) -> HashMap<String, T> {
        let mut found: HashMap<String, (&Name, T)> = HashMap::new();
        for (name, value) in names {
            if let Some((first, _)) = found.get(&name.key()) {
                let error = Diagnostic::new(format!("`{}` is defined twice", name.text)).at(&name.span, "again here");
                self.error(
                    error
                        .at(&first.span, "first here")
                        .note(format!("{kinds} share one set of names, and names ignore case")),
                );
            } else {
                found.insert(name.key(), (name, value));
            }
        }
        found.into_iter().map(|(key, (_, value))| (key, value)).collect()
    }

    /// Resolves a task once. If it needs itself the cycle is reported, and there is no result.
    fn once(
        &mut self,
        task: Task,
        title: impl FnOnce() -> String,
        span: &Span,
        run: impl FnOnce(&mut Self) -> Vec<Id>,
    ) -> Option<Rc<[Id]>> {
        if let Some(done) = self.done.get(&task) {
            return Some(done.clone());
        }
        if let Some(start) = self.under_way.iter().position(|(other, ..)| *other == task) {
            let cycle = &self.under_way[start..];
            let titles: Vec<&str> = cycle.iter().chain(&cycle[..1]).map(|(_, title, _)| title.as_str()).collect();
            let mut error = Diagnostic::new(format!("a cycle: {}", titles.join(" → ")));
            error.places.extend(
                cycle
                    .iter()
                    .zip(&titles[1..])
                    .take(8)
                    .map(|((.., span), next)| (span.clone(), format!("needs {next}"))),
            );
            self.error(error.help("an entry may look up its own group, but nothing that is computed from itself"));
            return None;
        }
        if self.under_way.len() > 4 * LONGEST_CHAIN {
            self.chain_too_long(span);
            return None;
        }
        self.under_way.push((task, title(), span.clone()));
        let result: Rc<[Id]> = run(self).into();
        self.under_way.pop();
        self.done.insert(task, result.clone());
        Some(result)
    }

    /// Notes that the section being resolved looks a group up.
    fn note_lookup(&mut self, target: Target) {
        let reader = match self.under_way.last().map(|(task, ..)| *task) {
            Some(Task::Group(group) | Task::Fold(group, _)) => self.spec.groups[group].title(),
            Some(Task::Entry(stream @ Stream::Events(_), _) | Task::Keep(stream)) => {
                format!("events.{}", self.stream_name(stream))
            }
            _ => "matrix".into(),
        };
        let read = match target {
            Target::Folds(group) => self.spec.groups[group].title(),
            Target::Table(table) => self.spec.sources[table].title(),
        };
        self.lookups.insert((read, reader));
    }
}

/// Orders a spec's mistakes by their place, each once.
pub fn tidy(mut errors: Vec<Diagnostic>) -> Error {
    let place = |error: &Diagnostic| error.places.first().map(|(span, _)| (span.text.name.clone(), span.range.start));
    errors.sort_by_cached_key(|error| (place(error), error.message.clone()));
    errors.dedup_by(|a, b| a.message == b.message && place(a) == place(b));
    // Of all the errors that one line would mend, the first is enough.
    let mut lines = hashbrown::HashSet::new();
    errors.retain(|error| match error.topic.as_deref() {
        Some(crate::base::diagnostic::Topic::LacksOption(line)) => lines.insert(line.clone()),
        _ => true,
    });
    Error(errors)
}
