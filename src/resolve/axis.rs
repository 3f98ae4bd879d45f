//! The rows of each stream, and the times that go with them.

use std::rc::Rc;

use super::Resolver;
use super::streams::{Stream, Within};
use crate::base::diagnostic::{Diagnostic, Span};
use crate::plan::{Events, FillStamps, Id, Input, Op, Passage, Ticks};
use crate::spec::Snapshots;
use crate::spec::sql::Name;
use crate::time::calendar::Period;
use crate::time::duration::Calendar;
use crate::time::{self, Zone};
use crate::value::{Type, Value};

/// A stream's rows and their times. The fields are those of [`crate::plan::Field`].
#[derive(Clone)]
pub struct Axis {
    pub rows: Id,
    pub time: Id,
    pub window_time: Id,
    pub known: Id,
    pub until: Option<Id>,
    pub first: Option<Id>,
    pub fills: Option<FillStamps>,
    /// `None` until the types are known.
    pub dated: Option<bool>,
    /// What each of its dates stands for.
    pub period: Period,
    pub snapshot: bool,
    /// Whether a row can be known before its time.
    pub planned: bool,
    /// The logs behind it.
    pub sources: Vec<usize>,
}

/// One input of a merge.
pub struct Part {
    pub axis: Rc<Axis>,
    pub keep: Option<Id>,
    pub passage: Passage,
}

impl Part {
    pub fn new(axis: Rc<Axis>, keep: Option<Id>) -> Part {
        Part { axis, keep, passage: Passage::Once }
    }
}

impl Axis {
    /// Rows that are known at their time, and never change.
    pub fn on_time(rows: Id, time: Id) -> Axis {
        Axis {
            rows,
            time,
            window_time: time,
            known: time,
            until: None,
            first: None,
            fills: None,
            dated: None,
            period: Period::Day,
            snapshot: false,
            planned: false,
            sources: Vec::new(),
        }
    }

    /// How its lookups count their durations.
    pub fn calendar(&self, zone: Zone) -> Calendar {
        Calendar { zone, is_dated: self.snapshot || self.dated != Some(false) }
    }
}

impl Resolver<'_> {
    /// The matrix sets its own two axes before anything asks for them.
    pub fn axis(&mut self, stream: Stream) -> Rc<Axis> {
        if let Some(axis) = self.axes.get(&stream) {
            return axis.clone();
        }
        let spec = self.spec;
        let axis = match (stream, &self.inputs_of(stream).to_vec()[..]) {
            (Stream::Source(source), _) if let Some(timing) = &spec.sources[source].timing => {
                self.source_axis(source, timing)
            }
            (Stream::Snapshots(snapshots), [input]) => self.snapshot_axis(stream, &spec.snapshots[snapshots], *input),
            (Stream::Events(events), inputs) if self.shares_rows(stream, &spec.events[events]) => {
                (*self.axis(inputs[0])).clone()
            }
            (Stream::Events(events), _) => self.layered_axis(stream, &spec.events[events]),
            _ => {
                let id = self.typer.broken(&Span::whole("", ""));
                Axis::on_time(id, id)
            }
        };
        self.axes.entry(stream).or_insert(Rc::new(axis)).clone()
    }

    /// Refuses a merge of streams whose times mean different things.
    pub fn refuse_unlike(&mut self, names: &[Name], parts: &[Part]) {
        let named =
            || names.iter().zip(parts.iter().map(|part| &part.axis)).filter(|(_, axis)| !axis.sources.is_empty());
        let find = |planned| named().find(|(_, axis)| axis.planned == planned).map(|(name, _)| name);
        if let (Some(planned), Some(other)) = (find(true), find(false)) {
            let error = Diagnostic::new("a planned stream cannot be merged with one that is not")
                .at(&planned.span, "its rows can be known before their time")
                .at(&other.span, "its rows cannot");
            self.error(error.help("fold each on its own, and combine the lookups"));
        }
        let find = |dated| named().find(|(_, axis)| axis.dated == Some(dated)).map(|(name, _)| name);
        if let (Some(dated), Some(timed)) = (find(true), find(false)) {
            let error = Diagnostic::new("a dated stream cannot be merged with a timed one")
                .at(&dated.span, "its `time` is a date");
            self.error(
                error
                    .at(&timed.span, "its `time` has hours")
                    .help("make both dates, with time = \"date(t)\", or fold each on its own"),
            );
        }
        let mut dated = named().filter(|(_, axis)| axis.dated == Some(true));
        let Some((first, own)) = dated.next() else { return };
        if let Some((name, other)) = dated.find(|(_, axis)| axis.period != own.period) {
            let error = Diagnostic::new("streams that are dated by different periods cannot be merged")
                .at(&first.span, format!("its `time` is a {}", own.period.name()))
                .at(&name.span, format!("its `time` is a {}", other.period.name()));
            self.error(error.help("fold each on its own, and combine the lookups"));
        }
    }

    /// The kept rows of each part, as new rows.
    pub fn merge(&mut self, parts: &[Part], span: &Span) -> Axis {
        let inputs =
            parts.iter().map(|part| Input { time: part.axis.time, keep: part.keep, passage: part.passage }).collect();
        let rows = self.typer.graph.add(Op::Merge(inputs), Type::Null, None, span);
        let never = self.typer.null(Type::Time, span);
        let always = self.typer.literal(Value::Bool(true), span);
        let axes = || parts.iter().map(|part| &part.axis);
        let versions = axes().any(|axis| axis.until.is_some());
        let mut project =
            |field: &dyn Fn(&Axis) -> Id| self.project_to(rows, axes().map(|axis| field(axis)).collect(), span);
        let mut sources: Vec<usize> = axes().flat_map(|axis| axis.sources.clone()).collect();
        sources.sort_unstable();
        sources.dedup();
        Axis {
            rows,
            time: project(&|axis| axis.time),
            window_time: project(&|axis| axis.window_time),
            known: project(&|axis| axis.known),
            until: versions.then(|| project(&|axis| axis.until.unwrap_or(never))),
            first: axes().any(|axis| axis.first.is_some()).then(|| project(&|axis| axis.first.unwrap_or(always))),
            fills: axes().any(|axis| axis.fills.is_some()).then(|| FillStamps {
                filled: project(&|axis| axis.fills.map_or(never, |fills| fills.filled)),
                refilled: project(&|axis| axis.fills.map_or(never, |fills| fills.refilled)),
            }),
            dated: axes().find_map(|axis| axis.dated),
            period: axes().map(|axis| axis.period).max().unwrap_or(Period::Day),
            snapshot: axes().all(|axis| axis.snapshot),
            planned: axes().any(|axis| axis.planned),
            sources,
        }
    }

    /// Whether any group or snapshot reads a stream's rows, so that more of them matter than the matrix keeps.
    fn is_folded(&self, stream: Stream) -> bool {
        let spec = self.spec;
        let of_snapshots = spec.snapshots.iter().map(|snapshots| &snapshots.from);
        let has_distinct = spec.events.iter().filter(|events| !events.distinct.is_empty()).map(|events| &events.name);
        let names = spec.groups.iter().map(|group| &group.from).chain(of_snapshots).flatten().chain(has_distinct);
        let read = names.filter_map(|name| self.streams.get(&name.key()));
        read.flat_map(|read| self.streams_behind(*read)).any(|behind| behind == stream)
    }

    fn snapshot_axis(&mut self, stream: Stream, snapshots: &Snapshots, input: Stream) -> Axis {
        let from = self.axis(input);
        let span = &snapshots.name.span;
        let keys = self.key_columns(Within::all(input), &snapshots.key);
        let keep = self.keep(input);
        let reads = Vec::from_iter(keys.iter().copied().chain(keep));
        let known = self.known_with(&from, reads.iter().copied(), span);
        let events = Events { keys, keep, window_time: from.window_time, known, until: from.until };
        let events = self.once_happened(events, &from, span);
        let last = snapshots.end.unwrap_or(*time::RANGE.end()).min(self.cut.as_of.map_or(i64::MAX, |as_of| as_of - 1));
        let at = self.cut.at.filter(|_| self.streams_behind(Stream::Asking).contains(&stream));
        let first = at.filter(|_| !self.is_folded(stream)).unwrap_or(snapshots.start);
        let waited_for = from.sources.iter().filter(|_| snapshots.end.is_none());
        let complete = |source: &usize| self.typer.graph.add(Op::CompleteUntil(*source), Type::Time, None, span);
        let ticks = Ticks {
            complete_until: waited_for.map(complete).collect(),
            events: self.follow_fills(events, &from, &reads, span),
            every: snapshots.every,
            span: (first, last),
            at,
            within: snapshots.active_within.as_ref().map(|within| within.value),
            zone: self.spec.zone,
        };
        let rows = self.typer.graph.add(Op::Ticks(ticks.into()), Type::Null, None, span);
        let time = self.typer.graph.add(Op::Tick, Type::Time, Some(rows), span);
        Axis { dated: Some(false), snapshot: true, sources: from.sources.clone(), ..Axis::on_time(rows, time) }
    }
}
