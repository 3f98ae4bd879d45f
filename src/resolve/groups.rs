//! Lookups: from `group(key).output` to the nodes that answer it for the asking rows.

use std::rc::Rc;

use hashbrown::{HashMap, HashSet};

use super::axis::Axis;
use super::current::ASKED_AT;
use super::expression::{Place, Scope};
use super::names;
use super::streams::{Stream, Within};
use super::typing::Term;
use super::{Resolver, Target};
use crate::base::diagnostic::{Diagnostic, Span, counted};
use crate::expr::Func;
use crate::fold::{self, Probe};
use crate::plan::{Id, Op, Output, Role};
use crate::spec::sql::{Expr, Item, Kind, Name, Selected, fold_case, quote};
use crate::spec::{Group, Looks, NamedWindow, Spec};
use crate::value::Type;

/// One lookup of a group, for one of its windows.
pub struct Asked {
    pub group: usize,
    /// A place in the group's `windows`, or 0 if it has none.
    pub window: usize,
    pub axis: Rc<Axis>,
    pub keys: Vec<Id>,
}

/// A group's outputs: entry by entry, and within each window by window.
#[derive(Default)]
struct Outputs {
    list: Vec<(String, usize, usize)>,
    /// By name in folded case, places in `list` and in `select`.
    places: HashMap<String, usize>,
    entries: HashMap<String, usize>,
}

/// A group, an entry, a window, the asking instant, whether it has a calendar, and the keys.
type Question = (usize, usize, usize, Id, bool, Vec<Id>);

pub struct Memory {
    outputs: Vec<Outputs>,
    answers: HashMap<Question, Id>,
}

impl Memory {
    pub fn new(spec: &Spec) -> Memory {
        Memory { outputs: spec.groups.iter().map(|_| Outputs::default()).collect(), answers: HashMap::new() }
    }
}

pub fn unnamed(item: &Item) -> Diagnostic {
    let error = Diagnostic::new("this entry needs a name").at(&item.span, "expected `AS name` after it");
    error.help(format!("write: {} AS some_name", item.span.as_str()))
}

fn suffixes(group: &Group) -> Vec<String> {
    match &group.looks {
        Looks::Back { windows, .. } if !windows.is_empty() => windows.iter().map(NamedWindow::suffix).collect(),
        _ => vec![String::new()],
    }
}

/// Whether an entry is a sketch, or just the name of an earlier one that is.
fn is_sketch(group: &Group, entry: usize, outputs: &Outputs) -> bool {
    let Selected::Expr(expr) = &group.select[entry].what else { return false };
    match &expr.kind {
        Kind::Call(call) => {
            fold::all().any(|(_, fold)| matches!(fold.probe, Probe::Reader(_)) && fold.name() == names::called(call))
        }
        Kind::Path(parts) => outputs
            .entries
            .get(&parts[0].key())
            .is_some_and(|earlier| *earlier < entry && is_sketch(group, *earlier, outputs)),
        _ => false,
    }
}

impl<'a> Resolver<'a> {
    /// Names every group's outputs. False if there are too many to go on.
    pub fn check_groups(&mut self) -> bool {
        let mut total = 0;
        for (index, group) in self.spec.groups.iter().enumerate() {
            let mut outputs = Outputs::default();
            let suffixes = suffixes(group);
            total += group.select.len() * suffixes.len();
            if total > super::MOST_COLUMNS {
                self.error(
                    Diagnostic::new("the spec is past the limit of 20,000 columns")
                        .at(&group.name.span, "reached here"),
                );
                return false;
            }
            for (entry, item) in group.select.iter().enumerate() {
                let name = match (&item.what, &item.alias) {
                    (Selected::Expr(_), Some(name)) => name,
                    (Selected::Expr(Expr { kind: Kind::Broken, .. }), None) => continue,
                    (Selected::Expr(_), None) => {
                        self.error(unnamed(item));
                        continue;
                    }
                    (Selected::Star { .. }, _) => {
                        self.error(
                            Diagnostic::new("`.*` cannot stand in a group")
                                .at(&item.span, "expected `fold(…) AS name`"),
                        );
                        continue;
                    }
                };
                if let Some(first) = outputs.entries.get(&name.key()) {
                    let error = Diagnostic::new(format!("`{}` has two entries named `{}`", group.title(), name.text));
                    self.error(error.at(&name.span, "again here").at(&group.select[*first].span, "first here"));
                    continue;
                }
                outputs.entries.insert(name.key(), entry);
                for (window, suffix) in suffixes.iter().enumerate() {
                    outputs.places.insert(fold_case(&format!("{}{suffix}", name.text)), outputs.list.len());
                    outputs.list.push((format!("{}{suffix}", name.text), entry, window));
                }
            }
            self.groups.outputs[index] = outputs;
        }
        true
    }

    pub fn has_output(&self, target: Target, name: &str) -> bool {
        match target {
            Target::Folds(group) => self.groups.outputs[group].places.contains_key(&fold_case(name)),
            Target::Table(table) => self.schemas[table].get(name).is_some(),
        }
    }

    /// Whether a mistake already reported may be why an output is missing.
    fn may_lack_outputs(&self, target: Target) -> bool {
        match target {
            Target::Folds(group) => {
                !self.spec.groups[group].sound
                    || self.groups.outputs[group].entries.len() < self.spec.groups[group].select.len()
            }
            Target::Table(table) => self.schemas[table].unreadable,
        }
    }

    fn output_names(&self, target: Target) -> Vec<String> {
        match target {
            Target::Folds(group) => self.groups.outputs[group].list.iter().map(|(name, ..)| name.clone()).collect(),
            Target::Table(table) => self.schemas[table].columns.iter().map(|column| column.name.clone()).collect(),
        }
    }

    pub fn unknown_group(&mut self, name: &Name) {
        let tables = self.spec.sources.iter().filter(|source| source.timing.is_none()).map(|table| &table.name.text);
        let error = Diagnostic::new(format!("unknown group `{}`", name.text))
            .at(&name.span, "expected a features, labels or tables section");
        self.error(match self.streams.contains_key(&name.key()) {
            true => error
                .help(format!("`{}` is a stream: write its columns bare, or fold it in a [features] group", name.text)),
            false => error.suggest(&name.text, self.spec.groups.iter().map(|group| &group.name.text).chain(tables)),
        });
    }

    fn target_named(&mut self, name: &Name) -> Option<Target> {
        let target = self.targets.get(&name.key()).copied();
        if target.is_none() {
            self.unknown_group(name);
        }
        self.named_targets.extend(target);
        target
    }

    /// The places of the outputs that a name in `EXCLUDE` stands for: one, or those of an entry over all its windows.
    fn outputs_named(&mut self, target: Target, group: &Name, name: &Name) -> Vec<usize> {
        let mut names = self.output_names(target);
        let mut places = Vec::from_iter((0..names.len()).filter(|place| fold_case(&names[*place]) == name.key()));
        if let Target::Folds(index) = target {
            let outputs = &self.groups.outputs[index];
            let entry = outputs.entries.get(&name.key());
            places.extend((0..names.len()).filter(|place| Some(&outputs.list[*place].1) == entry));
            names.extend(
                self.spec.groups[index].select.iter().filter_map(|item| Some(item.alias.as_ref()?.text.clone())),
            );
        }
        if places.is_empty() && !self.may_lack_outputs(target) {
            let error = Diagnostic::new(format!("`{}` has no output `{}` to exclude", group.text, name.text));
            self.error(error.at(&name.span, "no such output").suggest(&name.text, names));
        }
        places
    }

    /// The outputs that `group.*` stands for.
    pub fn star_outputs(&mut self, group: &Name, excluded: &[Name]) -> Option<Vec<String>> {
        let target = self.target_named(group)?;
        let excluded =
            HashSet::<usize>::from_iter(excluded.iter().flat_map(|name| self.outputs_named(target, group, name)));
        let hidden = |(place, name): &(usize, String)| {
            name.starts_with('_')
                || excluded.contains(place)
                || match target {
                    Target::Folds(group) => is_sketch(
                        &self.spec.groups[group],
                        self.groups.outputs[group].list[*place].1,
                        &self.groups.outputs[group],
                    ),
                    Target::Table(table) => {
                        name.is_empty() || self.spec.sources[table].id.iter().any(|key| key.key() == fold_case(name))
                    }
                }
        };
        Some(
            self.output_names(target)
                .into_iter()
                .enumerate()
                .filter(|output| !hidden(output))
                .map(|(_, name)| name)
                .collect(),
        )
    }

    pub fn lookup(
        &mut self,
        group: &Name,
        keys: Option<&'a [Expr]>,
        output: &Name,
        scope: Scope<'_>,
        span: &Span,
    ) -> Id {
        let (within, place) = match scope {
            Scope::Events(within, place) => (within, place),
            Scope::Raw { .. } => {
                let error = Diagnostic::new("a source's expressions hold no lookups")
                    .at(span, "expected a column of the source");
                return self.typer.fail(error.help("put it in an [events] section over the source"), span);
            }
            Scope::Outputs(_) => return self.refuse_in_sample(span),
            Scope::Around { .. } => {
                let error = Diagnostic::new("a lookup cannot stand around a fold")
                    .at(span, "expected a fold or an earlier entry");
                return self
                    .typer
                    .fail(error.help("move it inside the fold, or combine the two groups in matrix.select"), span);
            }
        };
        let Some(target) = self.target_named(group) else { return self.typer.broken(span) };
        let Some(keys) = self.lookup_keys(target, group, keys, within, place, span) else {
            return self.typer.broken(span);
        };
        if !self.has_output(target, &output.text) {
            if !self.may_lack_outputs(target) {
                let error = Diagnostic::new(format!("`{}` has no output `{}`", group.text, output.text))
                    .at(&output.span, "no such output");
                self.error(error.suggest(&output.text, self.output_names(target)));
            }
            return self.typer.broken(span);
        }
        self.note_lookup(target);
        let axis = place.pairing.map_or_else(|| self.axis(within.stream), |pairing| pairing.axis.clone());
        match target {
            Target::Table(table) => self.table_lookup(table, keys, output, &axis, span),
            Target::Folds(index) if self.spec.groups[index].is_label() && !place.sees_labels => {
                self.refuse_label_read(index, place, span)
            }
            Target::Folds(index) => {
                let outputs = &self.groups.outputs[index];
                let (_, entry, window) = outputs.list[outputs.places[&output.key()]];
                self.answer(&Asked { group: index, window, axis, keys }, entry, span)
            }
        }
    }

    fn lookup_keys(
        &mut self,
        target: Target,
        group: &Name,
        given: Option<&'a [Expr]>,
        within: Within,
        place: Place<'_>,
        span: &Span,
    ) -> Option<Vec<Id>> {
        let own: &[Name] = match target {
            Target::Folds(group) => &self.spec.groups[group].key,
            Target::Table(table) => &self.spec.sources[table].id,
        };
        let listed = || own.iter().map(|name| quote(&name.text)).collect::<Vec<_>>().join(", ");
        let terms = match given {
            Some(given) => self.terms(given, Scope::Events(within, place)),
            None => {
                let key = |name: &Name| {
                    let id = self.column(within, &name.text, span)?;
                    Some(Term { id: place.pairing.map_or(id, |pairing| self.paired(id, pairing, span)), span })
                };
                own.iter().map_while(key).collect()
            }
        };
        if terms.len() == own.len() {
            return Some(terms.into_iter().map(|term| self.typer.key(term)).collect());
        }
        if given.is_some() && !self.may_lack_outputs(target) {
            let error = Diagnostic::new(format!(
                "`{}` takes {}, not {}",
                group.text,
                counted(own.len() as u64, "key"),
                terms.len()
            ));
            self.error(error.at(span, format!("expected {}({})", group.text, listed())));
        } else if given.is_none() && !self.may_lack_columns(within.stream) && self.group_has(target, &own[terms.len()])
        {
            let stream = self.stream_name(within.stream);
            let missing = &own[terms.len()].text;
            let error = Diagnostic::new(format!("`{stream}` has no column `{missing}` to look `{}` up by", group.text))
                .at(&group.span, format!("its key is {}", listed()));
            self.error(
                error
                    .help(format!("give the key: {}(some_column).…", group.text))
                    .suggest(missing, self.column_names(within)),
            );
        }
        None
    }

    /// False if a group's key is misspelt, which is reported at the group.
    fn group_has(&mut self, target: Target, key: &Name) -> bool {
        match target {
            Target::Folds(group) => {
                let stream = self.stream_named(self.spec.groups[group].from.as_ref());
                self.has_column(Within::all(stream), &key.text)
            }
            Target::Table(_) => self.has_output(target, &key.text),
        }
    }

    fn table_lookup(&mut self, table: usize, lookup_keys: Vec<Id>, output: &Name, axis: &Axis, span: &Span) -> Id {
        let keys = self.spec.sources[table]
            .id
            .iter()
            .filter_map(|name| self.file_column(table, &name.text, &name.span))
            .collect();
        let find = Op::JoinIndex { table: self.source_rows(table), keys, lookup_keys };
        let row = self.typer.graph.add(find, Type::Int, Some(axis.rows), span);
        let Some(column) = self.file_column(table, &output.text, span) else { return self.typer.broken(span) };
        self.typer.graph.add(Op::Take { row, column }, self.typer.ty(column).clone(), Some(axis.rows), span)
    }

    /// An entry's value, which is null wherever a key is, whatever stands around its folds.
    fn answer(&mut self, asked: &Asked, entry: usize, span: &Span) -> Id {
        let value = self.group_entry(asked, entry);
        let ty = self.typer.ty(value).clone();
        if matches!(self.typer.graph[value].op, Op::Fold(_)) || ty == Type::Sketch || asked.keys.is_empty() {
            return value;
        }
        let any_null = self.typer.call(Func::NoKey, asked.keys.clone(), Type::Bool, span);
        let null = self.typer.null(ty.clone(), span);
        self.typer.call(Func::If, vec![any_null, null, value], ty, span)
    }

    fn group_entry(&mut self, asked: &Asked, entry: usize) -> Id {
        let key = (
            asked.group,
            entry,
            asked.window,
            asked.axis.time,
            asked.axis.calendar(self.spec.zone).is_dated,
            asked.keys.clone(),
        );
        if let Some(answer) = self.groups.answers.get(&key) {
            return *answer;
        }
        let item = &self.spec.groups[asked.group].select[entry];
        let Selected::Expr(expr) = &item.what else { return self.typer.broken(&item.span) };
        let answer = self.term(expr, Scope::Around { asked, entry }).id;
        self.groups.answers.insert(key, answer);
        answer
    }

    /// A bare name around a fold.
    pub fn earlier_entry(&mut self, asked: &Asked, entry: usize, name: &Name) -> Id {
        let group = &self.spec.groups[asked.group];
        let found = self.groups.outputs[asked.group].entries.get(&name.key()).copied();
        if let Some(earlier) = found.filter(|earlier| *earlier < entry) {
            return self.group_entry(asked, earlier);
        }
        let stream = self.stream_named(group.from.as_ref());
        if self.is_asked_at(std::slice::from_ref(name), Within::all(stream)) {
            return if group.is_label() { self.refuse_asker(ASKED_AT, &name.span) } else { asked.axis.time };
        }
        let error = if self.has_column(Within::all(stream), &name.text) {
            let error = Diagnostic::new(format!("the column `{}` stands outside any fold", name.text))
                .at(&name.span, "a group has many values of it");
            error.help(format!("say which, as in last({0}) or avg({0})", quote(&name.text)))
        } else {
            let error = Diagnostic::new(format!("`{}` has no earlier entry `{}`", group.title(), name.text))
                .at(&name.span, "expected a fold or an earlier entry");
            error.suggest(&name.text, group.select[..entry].iter().filter_map(|item| Some(&item.alias.as_ref()?.text)))
        };
        self.typer.fail(error, &name.span)
    }

    /// Resolves a group as its own stream would ask it, so that it is checked even if nothing looks it up.
    pub fn compile_group(&mut self, index: usize) -> Vec<Output> {
        let group = &self.spec.groups[index];
        let stream: Stream = self.stream_named(group.from.as_ref());
        let axis = self.axis(stream);
        let keys = self.key_columns(Within::all(stream), &group.key);
        self.group_events(index);
        let asked = |window| Asked { group: index, window, axis: axis.clone(), keys: keys.clone() };
        for window in 0..suffixes(group).len() {
            for entry in 0..group.select.len() {
                self.group_entry(&asked(window), entry);
            }
        }
        let role = if group.is_label() { Role::Label } else { Role::Feature };
        let mut outputs = Vec::new();
        for (name, entry, window) in self.groups.outputs[index].list.clone() {
            let node = self.group_entry(&asked(window), entry);
            outputs.push(Output::new(format!("{}.{name}", group.name.text), role, node, &group.select[entry].span));
        }
        outputs
    }

    pub fn outputs_of_groups(&mut self) -> Vec<Output> {
        (0..self.spec.groups.len()).flat_map(|group| self.compile_group(group)).collect()
    }
}
