//! Streams: what each is made from, the entries that it adds, and the rows that it keeps.
//!
//! A filter is a condition on the rows of the stream before it, so that a late column can decide it. Only the
//! [`layers`](super::layers) of a section, a snapshot and the matrix make new rows.

use std::rc::Rc;

use hashbrown::HashMap;

use super::expression::{Place, Scope};
use super::sources::EVENT_TIME;
use super::{Resolver, Task};
use crate::base::diagnostic::{Diagnostic, Span};
use crate::plan::{Field, Id, Op};
use crate::spec::Events;
use crate::spec::sql::{Expr, Item, Kind, Name, Selected, joined};
use crate::value::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stream {
    Source(usize),
    Events(usize),
    Snapshots(usize),
    /// `matrix.from`, at the asking instants.
    Asking,
    /// The rows of that which `matrix.where` keeps. Its entries are `select` and then `labels`.
    Matrix,
    /// A name that is reported as wrong. It has every column.
    Broken,
}

/// A stream with only so many of its `select` entries.
#[derive(Clone, Copy)]
pub struct Within {
    pub stream: Stream,
    pub entries: usize,
}

impl Within {
    pub fn all(stream: Stream) -> Within {
        Within { stream, entries: usize::MAX }
    }
}

/// One column that a `select` list adds.
pub struct Entry<'a> {
    pub name: Name,
    pub what: What<'a>,
    pub span: &'a Span,
    pub is_label: bool,
}

pub enum What<'a> {
    Expr(&'a Expr),
    /// One output of a `.*`.
    Output {
        group: &'a Name,
        keys: Option<&'a [Expr]>,
        output: Name,
    },
}

#[derive(Default)]
pub struct Entries<'a> {
    pub list: Vec<Entry<'a>>,
    /// For each name in folded case, the entries that have it.
    pub places: HashMap<String, Vec<usize>>,
    /// Whether an entry or a `.*` could not be named, so that no name is known to be wrong.
    pub incomplete: bool,
}

impl<'a> Resolver<'a> {
    pub fn stream_named(&mut self, name: Option<&Name>) -> Stream {
        let Some(name) = name else { return Stream::Broken };
        self.streams.get(&name.key()).copied().unwrap_or_else(|| {
            let mut known: Vec<&str> = self.streams.values().map(|stream| self.stream_name(*stream)).collect();
            known.sort_unstable();
            let error = Diagnostic::new(format!("unknown stream `{}`", name.text))
                .at(&name.span, "expected a source, events or snapshots section");
            self.error(error.suggest(&name.text, known));
            Stream::Broken
        })
    }

    pub fn stream_name(&self, stream: Stream) -> &'a str {
        match stream {
            Stream::Source(source) => &self.spec.sources[source].name.text,
            Stream::Events(events) => &self.spec.events[events].name.text,
            Stream::Snapshots(snapshots) => &self.spec.snapshots[snapshots].name.text,
            Stream::Asking | Stream::Matrix => self.stream_name(self.inputs[&Stream::Asking][0]),
            Stream::Broken => "",
        }
    }

    /// Settles every `from`, and expands every `select`.
    pub fn link_streams(&mut self) {
        let spec = self.spec;
        (0..spec.events.len()).for_each(|events| self.link(Stream::Events(events), &mut Vec::new()));
        (0..spec.snapshots.len()).for_each(|snapshots| self.link(Stream::Snapshots(snapshots), &mut Vec::new()));
        let from = self.stream_named(spec.matrix.as_ref().and_then(|matrix| matrix.from.as_ref()));
        self.inputs.extend([(Stream::Asking, vec![from]), (Stream::Matrix, vec![Stream::Asking])]);
        if let Some(matrix) = &spec.matrix {
            self.expand(Stream::Matrix, &matrix.select, &matrix.labels);
        }
    }

    fn link(&mut self, stream: Stream, path: &mut Vec<Stream>) {
        let from: &[Name] = match stream {
            Stream::Events(events) if !self.inputs.contains_key(&stream) => &self.spec.events[events].from,
            Stream::Snapshots(snapshots) if !self.inputs.contains_key(&stream) => {
                self.spec.snapshots[snapshots].from.as_slice()
            }
            _ => return,
        };
        path.push(stream);
        let mut inputs = Vec::new();
        for name in from {
            let mut input = self.stream_named(Some(name));
            if let Some(start) = path.iter().position(|earlier| *earlier == input) {
                let names: Vec<&str> =
                    path[start..].iter().chain([&input]).map(|stream| self.stream_name(*stream)).collect();
                self.error(
                    Diagnostic::new(format!("a cycle of streams: {}", names.join(" → ")))
                        .at(&name.span, "is made from this stream"),
                );
                input = Stream::Broken;
            } else if path.len() > super::LONGEST_CHAIN {
                self.chain_too_long(&name.span);
                input = Stream::Broken;
            }
            self.link(input, path);
            inputs.push(input);
        }
        path.pop();
        self.inputs.insert(stream, if inputs.is_empty() { vec![Stream::Broken] } else { inputs });
        if let Stream::Events(events) = stream {
            self.expand(stream, &self.spec.events[events].select, &[]);
        }
    }

    fn expand(&mut self, stream: Stream, select: &'a [Item], labels: &'a [Item]) {
        let mut entries = Entries::default();
        for (item, is_label) in select.iter().map(|item| (item, false)).chain(labels.iter().map(|item| (item, true))) {
            let named: Option<Vec<(Name, What<'a>)>> = match &item.what {
                Selected::Expr(expr) => self.entry_name(item, expr, stream).map(|name| vec![(name, What::Expr(expr))]),
                Selected::Star { group, keys, excluded } => self.star_outputs(group, excluded).map(|outputs| {
                    let prefix = &item.alias.as_ref().unwrap_or(group).text;
                    let name = |text| Name { text, span: item.span.clone() };
                    let entry = |output| {
                        (
                            name(format!("{prefix}_{output}")),
                            What::Output { group, keys: keys.as_deref(), output: name(output) },
                        )
                    };
                    outputs.into_iter().map(entry).collect()
                }),
            };
            entries.incomplete |= named.is_none();
            for (name, what) in named.into_iter().flatten() {
                if entries.list.len() == super::MOST_COLUMNS {
                    self.error(
                        Diagnostic::new("the spec is past the limit of 20,000 columns").at(&item.span, "reached here"),
                    );
                    self.entries.insert(stream, Rc::new(Entries { incomplete: true, ..Entries::default() }));
                    return;
                }
                if stream != Stream::Matrix && name.key() == EVENT_TIME {
                    let error = Diagnostic::new("`event_time` cannot be replaced")
                        .at(&name.span, "an event's time is fixed by its source");
                    self.error(error.help("change the source's `time`, or use another name"));
                    continue;
                }
                entries.places.entry(name.key()).or_default().push(entries.list.len());
                entries.list.push(Entry { name, what, span: &item.span, is_label });
            }
        }
        self.entries.insert(stream, Rc::new(entries));
    }

    fn entry_name(&mut self, item: &Item, expr: &'a Expr, stream: Stream) -> Option<Name> {
        let lookup = |group: &Name, output: &Name| Name {
            text: format!("{}_{}", group.text, output.text),
            span: expr.span.clone(),
        };
        match (&item.alias, &expr.kind) {
            (Some(alias), _) => Some(alias.clone()),
            (_, Kind::Path(parts)) if self.is_lookup(parts, Within { stream, entries: 0 }) => {
                Some(lookup(&parts[0], &parts[1]))
            }
            (_, Kind::Path(parts)) => Some(joined(parts)),
            (_, Kind::Lookup { group, output, .. }) => Some(lookup(group, output)),
            (_, Kind::Broken) => None,
            _ => {
                self.error(super::groups::unnamed(item));
                None
            }
        }
    }

    pub fn inputs_of(&self, stream: Stream) -> &[Stream] {
        self.inputs.get(&stream).map_or(&[], Vec::as_slice)
    }

    /// The stream and all that it is made from, each once.
    pub fn streams_behind(&self, stream: Stream) -> Vec<Stream> {
        self.streams_giving(stream, |_| true)
    }

    pub fn streams_giving(&self, stream: Stream, passes: impl Fn(Stream) -> bool) -> Vec<Stream> {
        let mut streams = vec![stream];
        let mut next = 0;
        while let Some(&stream) = streams.get(next) {
            next += 1;
            for input in self.inputs_of(stream).iter().filter(|_| passes(stream)) {
                if !streams.contains(input) {
                    streams.push(*input);
                }
            }
        }
        streams
    }

    fn section_title(&self, stream: Stream, is_label: bool) -> String {
        match stream {
            Stream::Matrix => if is_label { "matrix.labels" } else { "matrix.select" }.into(),
            Stream::Snapshots(_) => format!("snapshots.{}", self.stream_name(stream)),
            _ => format!("events.{}", self.stream_name(stream)),
        }
    }

    pub fn entry(&mut self, stream: Stream, index: usize) -> Id {
        let entries = self.entries[&stream].clone();
        let entry = &entries.list[index];
        let title = self.section_title(stream, entries.list[index].is_label);
        let scope = Scope::Events(
            Within { stream, entries: index },
            Place { sees_labels: entry.is_label, ..Place::new(&title) },
        );
        let full_title = || format!("{title}.{}", entry.name.text);
        let resolved = self.once(Task::Entry(stream, index), full_title, entry.span, |this| {
            let id = match &entry.what {
                What::Expr(expr) => this.term(expr, scope).id,
                What::Output { group, keys, output } => this.lookup(group, *keys, output, scope, entry.span),
            };
            this.lateness.name(id, full_title(), entry.span);
            vec![id]
        });
        resolved.map_or_else(|| self.typer.broken(entry.span), |ids| ids[0])
    }

    /// The condition for a row to be one of the stream's events, unless all are.
    pub fn keep(&mut self, stream: Stream) -> Option<Id> {
        match stream {
            Stream::Source(source) => {
                let deleted =
                    self.spec.sources[source].timing.as_ref().filter(|timing| timing.versions)?.deleted.as_ref()?;
                Some(self.scan(source, Field::Exists, Type::Bool, &deleted.span))
            }
            Stream::Events(index) => {
                let events = &self.spec.events[index];
                let title = format!("events.{}.where", events.name.text);
                let span = events.filter.as_ref().map_or(&events.name.span, |filter| &filter.span);
                self.once(
                    Task::Keep(stream),
                    || title.clone(),
                    span,
                    |this| this.events_keep(stream, events, &title).into_iter().collect(),
                )?
                .first()
                .copied()
            }
            _ => None,
        }
    }

    fn events_keep(&mut self, stream: Stream, events: &'a Events, title: &str) -> Option<Id> {
        let span = &events.name.span;
        let inherited = if self.shares_rows(stream, events) {
            self.keep(self.inputs_of(stream)[0])
        } else {
            self.layers(stream).keep
        };
        let own = events.filter.as_ref().map(|filter| {
            let id = self.condition(filter, Scope::over(stream, title));
            self.lateness.name(id, title.into(), &filter.span);
            id
        });
        let keep = self.typer.all(inherited.into_iter().chain(own), span);
        let Some(first) = events.distinct.first() else { return keep };
        let axis = self.axis(stream);
        let keys = self.key_columns(Within::all(stream), &events.distinct);
        let late = keys.iter().chain(&keep).any(|id| !self.delays(*id).is_empty());
        if late || axis.until.is_some() {
            let error = Diagnostic::new(format!(
                "`distinct` cannot be used over {}",
                if late { "late columns" } else { "versions" }
            ));
            self.error(
                error
                    .at(&first.span, "which row is the first would change after it had been read")
                    .help("count(DISTINCT x) works there"),
            );
        }
        if axis.planned {
            let reads = Vec::from_iter(keys.iter().copied().chain(keep));
            self.refuse_lookups_of_plans(&format!("events.{}.distinct", events.name.text), &reads, &axis, &first.span);
        }
        let first = Op::FirstKnown { keys, keep, known: axis.known, fills: axis.fills };
        Some(self.typer.graph.add(first, Type::Bool, Some(axis.rows), span))
    }

    /// Resolves all of a stream, and gives the nodes of its own entries and conditions.
    pub fn compile_stream(&mut self, stream: Stream) -> Vec<Id> {
        self.axis(stream);
        let entries = 0..self.entries.get(&stream).map_or(0, |entries| entries.list.len());
        let mut ids: Vec<Id> = entries.map(|entry| self.entry(stream, entry)).collect();
        ids.extend(self.keep(stream));
        ids
    }
}
