//! When each value is known. Most come with their row. One that is computed from a late column or a label group has
//! a [`Delay`] for each.

use std::collections::BTreeMap;
use std::rc::Rc;

use hashbrown::HashMap;

use super::axis::Axis;
use super::sources::EVENT_TIME;
use super::{Resolver, Schema};
use crate::base::diagnostic::Span;
use crate::expr::{Comparison, Func};
use crate::plan::{Events, Field, FillStamps, Fold, Id, Lateness, Op, Reach};
use crate::spec::sql::{Expr, Name};
use crate::spec::{Source, Spec};
use crate::value::{Type, Value};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Delay {
    /// When the value is known. Null means never.
    pub known: Id,
    /// Whether that is within the time that `sources` are complete until.
    pub mature: Id,
    pub sources: Vec<usize>,
}

pub struct Memory {
    /// Each source's [`late_columns`].
    pub columns: Vec<BTreeMap<String, Vec<usize>>>,
    delays: HashMap<Id, Rc<[Delay]>>,
    /// The first entry or condition that each node is the value of.
    names: HashMap<Id, (String, Span)>,
}

impl Memory {
    pub fn new(spec: &Spec, schemas: &[Schema]) -> Memory {
        let columns = spec.sources.iter().zip(schemas).map(|(source, schema)| late_columns(source, schema)).collect();
        Memory { columns, delays: HashMap::new(), names: HashMap::new() }
    }

    pub fn name(&mut self, id: Id, title: String, span: &Span) {
        self.names.entry(id).or_insert_with(|| (title, span.clone()));
    }
}

/// For each late column, by its key, the `known_later` lines that delay it.
pub fn late_columns(source: &Source, schema: &Schema) -> BTreeMap<String, Vec<usize>> {
    let Some(timing) = &source.timing else { return BTreeMap::new() };
    let key_of = |name: &Name| schema.keys.of(&name.text);
    let lines = || timing.known_later.iter().enumerate();
    let own: BTreeMap<String, Vec<usize>> = lines().map(|(line, (name, _))| (key_of(name), vec![line])).collect();
    let on_time = timing
        .time
        .names()
        .into_iter()
        .chain(timing.known_at.iter().flat_map(Expr::names))
        .chain(timing.known_now.clone());
    let on_time: Vec<String> = on_time.map(|name| key_of(&name)).chain([EVENT_TIME.into()]).collect();
    let mut late = own.clone();
    for (line, key) in
        lines().flat_map(|(line, (_, expr))| expr.names().into_iter().map(move |name| (line, key_of(&name))))
    {
        if !own.contains_key(&key) && !on_time.contains(&key) {
            late.entry(key).or_default().push(line);
        }
    }
    // The fields of a late list or object are late, and so is the text of whatever holds a late field.
    let stated = late.clone();
    for (key, lines) in &stated {
        for related in schema.fields_of(key).into_iter().chain(schema.texts_holding(key)) {
            late.entry(related).or_default().extend(lines);
        }
    }
    late
}

impl Resolver<'_> {
    pub fn delays(&mut self, id: Id) -> Rc<[Delay]> {
        if let Some(delays) = self.lateness.delays.get(&id) {
            return delays.clone();
        }
        let node = self.typer.graph[id].clone();
        let mut delays = match node.op.lateness() {
            Lateness::OnTime => Vec::new(),
            Lateness::OfColumn(key) => {
                let source = self.typer.graph.scanned(id).map(|(source, _)| source);
                source.map_or_else(Vec::new, |source| self.column_delays(source, key, &node.span))
            }
            Lateness::AsInputs(inputs) => self.all_delays(inputs),
            Lateness::AsBeforeMerge(parts) => self.projected_delays(self.typer.graph.rows(id), parts, &node.span),
            Lateness::OfLookup(fold) => {
                let mut delays = self.all_delays(fold.asked_with());
                delays.extend(self.label_delay(id, fold, &node.span));
                delays
            }
        };
        delays.sort();
        delays.dedup();
        self.lateness.delays.entry(id).or_insert(delays.into()).clone()
    }

    fn all_delays(&mut self, ids: impl IntoIterator<Item = Id>) -> Vec<Delay> {
        ids.into_iter().flat_map(|id| self.delays(id).to_vec()).collect()
    }

    pub fn delay(&mut self, known: Id, sources: Vec<usize>, span: &Span) -> Delay {
        let in_time = |source: &usize| {
            let complete = self.typer.graph.add(Op::CompleteUntil(*source), Type::Time, None, span);
            self.typer.call(Func::Compare(Comparison::LessOrEqual), vec![known, complete], Type::Bool, span)
        };
        let conditions: Vec<Id> = sources.iter().map(in_time).collect();
        let mature = self.typer.all(conditions, span).unwrap_or_else(|| self.typer.broken(span));
        Delay { known, mature, sources }
    }

    fn column_delays(&mut self, source: usize, key: &str, span: &Span) -> Vec<Delay> {
        let Some((lines, timing)) =
            self.lateness.columns[source].get(key).cloned().zip(self.spec.sources[source].timing.as_ref())
        else {
            return Vec::new();
        };
        let delay = |line: usize| {
            let known = self.scan(source, Field::Later(timing.known_later[line].0.text.clone()), Type::Time, span);
            self.delay(known, vec![source], span)
        };
        lines.into_iter().map(delay).collect()
    }

    fn projected_delays(&mut self, rows: Id, parts: &[Id], span: &Span) -> Vec<Delay> {
        // A snapshot's keys were known at its tick.
        let Op::Merge(inputs) = self.typer.graph[rows].op.clone() else { return Vec::new() };
        let delays: Vec<Rc<[Delay]>> = parts.iter().map(|part| self.delays(*part)).collect();
        if delays.iter().all(|delays| delays.is_empty()) {
            return Vec::new();
        }
        let always = self.typer.literal(Value::Bool(true), span);
        let mut united: Vec<Option<Delay>> = delays.iter().map(|delays| self.latest_delay(delays, span)).collect();
        if let (Some(shift), Some(before)) = (inputs[0].passage.shift(), &mut united[0]) {
            let known = self.delayed_end(before.known, shift, span);
            *before = self.delay(known, before.sources.clone(), span);
        }
        let known = united
            .iter()
            .zip(&inputs)
            .map(|(delay, input)| delay.as_ref().map_or(input.time, |delay| delay.known))
            .collect();
        let mature = united.iter().map(|delay| delay.as_ref().map_or(always, |delay| delay.mature)).collect();
        let sources = united.into_iter().flatten().flat_map(|delay| delay.sources).collect();
        vec![Delay { known: self.project_to(rows, known, span), mature: self.project_to(rows, mature, span), sources }]
    }

    fn label_delay(&mut self, id: Id, fold: &Fold, span: &Span) -> Option<Delay> {
        let Reach::Ahead { gap, horizon, grace, dated } = fold.view.reach else { return None };
        let calendar = fold.view.calendar;
        let steps = [gap, horizon, grace].into_iter().filter(|by| !by.is_zero());
        let end = steps.fold(fold.at, |time, by| {
            self.typer.call(Func::Shift { by, back: false, calendar }, vec![time], Type::Time, span)
        });
        let known = self.nudge(end, -i64::from(dated) - i64::from(!fold.view.closed.right), span);
        let stream = self.stream_named(self.spec.groups[self.typer.groups[&id]].from.as_ref());
        let sources = self.axis(stream).sources.clone();
        Some(self.delay(known, sources, span))
    }

    /// The one delay that waits for all of these.
    pub fn latest_delay(&mut self, delays: &[Delay], span: &Span) -> Option<Delay> {
        let mut sources: Vec<usize> = delays.iter().flat_map(|delay| delay.sources.clone()).collect();
        sources.sort_unstable();
        sources.dedup();
        let known = self.typer.join(
            &Func::Latest,
            &delays.iter().map(|delay| delay.known).collect::<Vec<_>>(),
            &Type::Time,
            span,
        )?;
        Some(Delay { known, mature: self.typer.all(delays.iter().map(|delay| delay.mature), span)?, sources })
    }

    /// When an event is known to something that reads these of its values.
    pub fn known_with(&mut self, axis: &Axis, reads: impl Iterator<Item = Id>, span: &Span) -> Id {
        let mut times: Vec<Id> = self.all_delays(reads).iter().map(|delay| delay.known).collect();
        times.sort_unstable();
        times.dedup();
        // A source's `known_later` times already wait for their row.
        if times.iter().all(|time| self.typer.graph.scanned(*time).is_none()) {
            times.push(axis.known);
        }
        self.typer.join(&Func::Latest, &times, &Type::Time, span).unwrap_or(axis.known)
    }

    /// Events as something that reads these of their values sees them, where late cells can be filled in: if it reads
    /// any, each fill replaces the row before it from its stamp on, and otherwise fills are left out.
    pub fn follow_fills(&mut self, events: Events, axis: &Axis, reads: &[Id], span: &Span) -> Events {
        let Some(FillStamps { filled, refilled }) = axis.fills else { return events };
        if reads.iter().all(|id| self.delays(*id).is_empty()) {
            let is_event = self.typer.call(Func::IsNull, vec![filled], Type::Bool, span);
            return Events { keep: self.typer.all(events.keep.into_iter().chain([is_event]), span), ..events };
        }
        let mut time = |func: Func, a: Id, b: Id| self.typer.call(func, vec![a, b], Type::Time, span);
        let since = time(Func::Coalesce, filled, events.known);
        let known = time(Func::Latest, events.known, since);
        let until = time(Func::Latest, refilled, known);
        Events {
            known,
            until: Some(events.until.map_or(until, |version| time(Func::Coalesce, until, version))),
            ..events
        }
    }

    /// The way from a late column to a node that is late through it, which is the last on it.
    fn late_path(&mut self, id: Id) -> Vec<Id> {
        let mut path = Vec::new();
        let mut next = Some(id);
        while let Some(id) = next {
            path.push(id);
            let inputs = self.typer.graph[id].op.lateness().inputs();
            next = inputs.into_iter().find(|input| !self.delays(*input).is_empty());
        }
        path.reverse();
        path
    }

    /// The late column behind a node, and the line that makes it late.
    pub fn late_column(&mut self, id: Id) -> (String, Span) {
        let origin = self.late_path(id)[0];
        let line = self.typer.graph.scanned(origin).and_then(|(source, field)| {
            let (Field::Column(key), Some(timing)) = (field, &self.spec.sources[source].timing) else { return None };
            let name = self.schemas[source].get(key).map_or(key, |column| &column.name);
            Some((
                format!("{}.{name}", self.spec.sources[source].name.text),
                timing.known_later[self.lateness.columns[source][key][0]].1.span.clone(),
            ))
        });
        line.unwrap_or_else(|| ("a label".into(), self.typer.graph[origin].span.clone()))
    }

    pub fn late_cause(&mut self, id: Id) -> (Span, String) {
        let (column, span) = self.late_column(id);
        (span, format!("`{column}` is known only then"))
    }

    /// The entries and conditions through which a node is late, from the column on.
    pub fn late_trail(&mut self, id: Id) -> Vec<(String, Span)> {
        self.late_path(id).iter().filter_map(|id| self.lateness.names.get(id).cloned()).collect()
    }
}
