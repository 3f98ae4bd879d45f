//! Finds a stream's column by name, through the streams that it is made from.

use super::Resolver;
use super::layers::index_name;
use super::sources::EVENT_TIME;
use super::streams::{Stream, Within};
use super::typing::Term;
use crate::base::diagnostic::{Diagnostic, Span, Topic};
use crate::expr::Func;
use crate::plan::{Id, Op};
use crate::spec::sql::{Name, fold_case};
use crate::value::{Type, Value};

const EVENT_SOURCE: &str = "event_source";

impl<'a> Resolver<'a> {
    /// The streams whose own columns this one has.
    fn column_givers(&self, stream: Stream) -> Vec<Stream> {
        self.streams_giving(stream, |stream| !matches!(stream, Stream::Snapshots(_)))
    }

    /// Whether any source tells this spelling from others of the same name.
    fn is_exact(&self, name: &str) -> bool {
        self.schemas.iter().any(|schema| schema.keys.is_exact(name))
    }

    fn is_same_name(&self, a: &str, b: &str) -> bool {
        a == b || fold_case(a) == fold_case(b) && !(self.is_exact(a) && self.is_exact(b))
    }

    fn entry_named(&self, within: Within, name: &str) -> Option<usize> {
        let entries = self.entries.get(&within.stream)?;
        let is_it = |entry: &usize| *entry < within.entries && self.is_same_name(&entries.list[*entry].name.text, name);
        entries.places.get(&fold_case(name))?.iter().copied().rfind(is_it)
    }

    /// The columns that a section gets by merging and by unnesting.
    fn added_names(&self, stream: Stream) -> Vec<String> {
        let of_merge = (self.inputs_of(stream).len() > 1).then(|| EVENT_SOURCE.into());
        of_merge.into_iter().chain(self.unnested(stream).map(index_name)).collect()
    }

    fn snapshot_key(&self, snapshots: usize, name: &str) -> Option<&'a Name> {
        self.spec.snapshots[snapshots].key.iter().find(|key| self.is_same_name(&key.text, name))
    }

    pub fn has_column(&self, within: Within, name: &str) -> bool {
        let gives = |stream| match stream {
            Stream::Source(source) => self.schemas[source].has(name),
            Stream::Snapshots(snapshots) => self.snapshot_key(snapshots, name).is_some(),
            _ => {
                self.added_names(stream).iter().any(|own| fold_case(own) == fold_case(name))
                    || self
                        .entry_named(if stream == within.stream { within } else { Within::all(stream) }, name)
                        .is_some()
            }
        };
        fold_case(name) == EVENT_TIME || self.column_givers(within.stream).into_iter().any(gives)
    }

    pub fn column_names(&self, within: Within) -> Vec<String> {
        let mut names = Vec::new();
        for stream in self.column_givers(within.stream).into_iter().rev() {
            match stream {
                Stream::Source(source) => {
                    names.extend(self.schemas[source].columns.iter().map(|column| column.name.clone()))
                }
                Stream::Snapshots(snapshots) => {
                    names.extend(self.spec.snapshots[snapshots].key.iter().map(|name| name.text.clone()))
                }
                _ => {
                    let entries = self.entries.get(&stream).into_iter().flat_map(|entries| &entries.list);
                    names.extend(
                        entries
                            .take(if stream == within.stream { within.entries } else { usize::MAX })
                            .map(|entry| entry.name.text.clone()),
                    );
                    names.extend(self.added_names(stream));
                }
            }
        }
        names.push(EVENT_TIME.into());
        let mut seen = hashbrown::HashSet::new();
        names.retain(|name| seen.insert(if self.is_exact(name) { name.clone() } else { fold_case(name) }));
        names
    }

    /// Whether a mistake already reported may be why a column is missing.
    pub fn may_lack_columns(&self, stream: Stream) -> bool {
        self.column_givers(stream).into_iter().any(|giver| match giver {
            Stream::Source(source) => self.schemas[source].unreadable,
            Stream::Broken => true,
            _ => giver != Stream::Matrix && self.entries.get(&giver).is_some_and(|entries| entries.incomplete),
        })
    }

    pub fn unknown_column(&mut self, name: &Name, within: Within) {
        if self.may_lack_columns(within.stream) {
            return;
        }
        let error = Diagnostic::new(format!("`{}` has no column `{}`", self.stream_name(within.stream), name.text));
        let mut error = error.at(&name.span, "no such column");
        if self.entry_named(Within::all(within.stream), &name.text).is_some_and(|entry| entry > within.entries) {
            error = error.help("an entry can use only the entries before it");
        } else if self.depth > 1 && name.span.as_str().ends_with('"') {
            error = error.help("double quotes make a name; text goes in single quotes");
        }
        if let Some((list, _)) = name.text.split_once('.').filter(|(list, _)| self.has_column(within, list)) {
            error =
                error.help(format!("if `{list}` holds arrays of objects, unnest it, or set types.{list} = \"list\""));
        }
        for giver in self.column_givers(within.stream) {
            if let Stream::Source(source) = giver {
                let hints = &self.schemas[source].hints;
                error.help.extend(hints.iter().map(|hint| hint.text.clone()));
                if let Some(line) = hints.iter().find_map(|hint| hint.line.as_ref()) {
                    error = error.about(Topic::LacksOption(format!("{}.{line}", self.spec.sources[source].title())));
                }
            }
        }
        let names = self.column_names(within).into_iter().filter(|name| !name.is_empty());
        self.error(error.suggest(&name.text, names));
    }

    /// A plain column name, as `key` and `ids` take them.
    pub fn named_column<'n>(&mut self, within: Within, name: &'n Name) -> Term<'n> {
        let id = self.column(within, &name.text, &name.span).unwrap_or_else(|| {
            self.unknown_column(name, within);
            self.typer.broken(&name.span)
        });
        Term { id, span: &name.span }
    }

    pub fn key_columns(&mut self, within: Within, names: &[Name]) -> Vec<Id> {
        let key = |name| {
            let term = self.named_column(within, name);
            self.typer.key(term)
        };
        names.iter().map(key).collect()
    }

    pub fn column(&mut self, within: Within, name: &str, span: &Span) -> Option<Id> {
        let stream = within.stream;
        if fold_case(name) == EVENT_TIME {
            return Some(self.axis(stream).time);
        }
        if let Some(entry) = self.entry_named(within, name) {
            return Some(self.entry(stream, entry));
        }
        if let Some(id) = self.columns.get(&(stream, name.to_string())) {
            return Some(*id);
        }
        let id = match (stream, &self.inputs_of(stream).to_vec()[..]) {
            (Stream::Source(source), _) => self.file_column(source, name, span)?,
            (Stream::Snapshots(snapshots), [input]) => {
                self.snapshot_key(snapshots, name)?;
                let column = self.column(Within::all(*input), name, span)?;
                // `42` and `42.0` are one key, and which of them came first must not show.
                let ty = self.typer.ty(column).clone();
                let column =
                    if ty == Type::Text { self.typer.call(Func::KeyText, vec![column], ty, span) } else { column };
                self.project(stream, vec![column], span)
            }
            (Stream::Matrix, [input]) => {
                let column = self.column(Within::all(*input), name, span)?;
                self.project(stream, vec![column], span)
            }
            (Stream::Events(events), _) if !self.shares_rows(stream, &self.spec.events[events]) => {
                self.layered_column(stream, name, span)?
            }
            _ => self.input_column(stream, None, name, span)?,
        };
        self.columns.insert((stream, name.into()), id);
        Some(id)
    }

    /// A column of a stream's input, or of its inputs in the rows that they are `merged` to.
    pub fn input_column(&mut self, stream: Stream, merged: Option<Id>, name: &str, span: &Span) -> Option<Id> {
        match (&self.inputs_of(stream).to_vec()[..], merged) {
            ([input], _) => self.column(Within::all(*input), name, span),
            (inputs, Some(rows)) => self.merged_column(stream, rows, inputs, name, span),
            (_, None) => Some(self.typer.broken(span)),
        }
    }

    fn merged_column(&mut self, stream: Stream, rows: Id, inputs: &[Stream], name: &str, span: &Span) -> Option<Id> {
        let part = |input: &Stream| match &*fold_case(name) {
            EVENT_SOURCE => Some(self.typer.literal(Value::text(self.stream_name(*input)), span)),
            _ => self.column(Within::all(*input), name, span),
        };
        let parts: Vec<Option<Id>> = inputs.iter().map(part).collect();
        let types: Vec<(Stream, Type)> = inputs
            .iter()
            .zip(&parts)
            .filter_map(|(input, part)| Some((*input, self.typer.ty((*part)?).clone())))
            .collect();
        let ty =
            types[1.min(types.len())..].iter().try_fold(types.first()?.1.clone(), |united, (_, ty)| united.unite(ty));
        let Some(ty) = ty else {
            let found: Vec<String> = types
                .iter()
                .map(|(input, ty)| format!("{} in `{}`", ty.with_article(), self.stream_name(*input)))
                .collect();
            let error = Diagnostic::new(format!("`{}` cannot merge the column `{name}`", self.stream_name(stream)))
                .at(span, format!("it is {}", found.join(" and ")));
            return Some(self.typer.fail(error.help("give it one type with `types` in the sources"), span));
        };
        let widen = |part: Option<Id>| match part {
            Some(part) => self.typer.convert(part, &ty, span),
            None => self.typer.null(ty.clone(), span),
        };
        let parts = parts.into_iter().map(widen).collect();
        Some(self.project_to(rows, parts, span))
    }

    pub fn project(&mut self, stream: Stream, parts: Vec<Id>, span: &Span) -> Id {
        let rows = self.axis(stream).rows;
        self.project_to(rows, parts, span)
    }

    /// The parts have one type, or it is not known yet.
    pub fn project_to(&mut self, rows: Id, parts: Vec<Id>, span: &Span) -> Id {
        let ty = parts
            .iter()
            .try_fold(Type::Null, |united, part| united.unite(self.typer.ty(*part)))
            .unwrap_or(Type::Unknown);
        self.typer.graph.add(Op::Project(parts), ty, Some(rows), span)
    }
}
