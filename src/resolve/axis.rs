//! The rows of each stream, and the times that go with them.

use std::rc::Rc;

use super::Resolver;
use super::streams::{Stream, Within};
use crate::base::diagnostic::{Diagnostic, Span};
use crate::plan::{Events, Id, Input, Op, Ticks};
use crate::spec::{At, Snapshots};
use crate::time::calendar::Period;
use crate::time::duration::Duration;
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
    /// The logs behind it.
    pub sources: Vec<usize>,
}

/// When a row's late cells were filled in, in a stream that a server journaled.
#[derive(Clone, Copy)]
pub struct FillStamps {
    pub filled: Id,
    pub refilled: Id,
}

impl Axis {
    /// Whether its lookups count days and months on the calendar.
    pub fn has_calendar(&self) -> bool {
        self.snapshot || self.dated != Some(false)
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
            (Stream::Snapshots(snapshots), [input]) => self.snapshot_axis(&spec.snapshots[snapshots], *input),
            (Stream::Events(_), [input]) => (*self.axis(*input)).clone(),
            (Stream::Events(events), inputs) => {
                let parts: Vec<_> = inputs.iter().map(|input| (self.axis(*input), self.keep(*input))).collect();
                self.refuse_mixed_dates(&spec.events[events].from, &parts);
                self.merge(&parts, &spec.events[events].name.span)
            }
            _ => {
                let id = self.typer.broken(&Span::whole("", ""));
                Axis {
                    rows: id,
                    time: id,
                    window_time: id,
                    known: id,
                    until: None,
                    first: None,
                    fills: None,
                    dated: None,
                    period: Period::Day,
                    snapshot: false,
                    sources: Vec::new(),
                }
            }
        };
        self.axes.entry(stream).or_insert(Rc::new(axis)).clone()
    }

    fn refuse_mixed_dates(&mut self, names: &[crate::spec::sql::Name], parts: &[(Rc<Axis>, Option<Id>)]) {
        let find =
            |dated| names.iter().zip(parts).find(|(_, (axis, _))| axis.dated == Some(dated)).map(|(name, _)| name);
        if let (Some(dated), Some(timed)) = (find(true), find(false)) {
            let error = Diagnostic::new("a dated stream cannot be merged with a timed one")
                .at(&dated.span, "its `time` is a date");
            self.error(
                error
                    .at(&timed.span, "its `time` has hours")
                    .help("make both dates, with time = \"date(t)\", or fold each on its own"),
            );
        }
        let mut dated = names.iter().zip(parts).filter(|(_, (axis, _))| axis.dated == Some(true));
        let Some((first, (own, _))) = dated.next() else { return };
        if let Some((name, (other, _))) = dated.find(|(_, (axis, _))| axis.period != own.period) {
            let error = Diagnostic::new("streams that are dated by different periods cannot be merged")
                .at(&first.span, format!("its `time` is a {}", own.period.name()))
                .at(&name.span, format!("its `time` is a {}", other.period.name()));
            self.error(error.help("fold each on its own, and combine the lookups"));
        }
    }

    /// The kept rows of each part, as new rows.
    pub fn merge(&mut self, parts: &[(Rc<Axis>, Option<Id>)], span: &Span) -> Axis {
        let inputs = parts.iter().map(|(axis, keep)| Input { time: axis.time, keep: *keep }).collect();
        let rows = self.typer.graph.add(Op::Merge(inputs), Type::Null, None, span);
        let never = self.typer.null(Type::Time, span);
        let always = self.typer.literal(Value::Bool(true), span);
        let axes = || parts.iter().map(|(axis, _)| axis);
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
            sources,
        }
    }

    fn snapshot_axis(&mut self, snapshots: &Snapshots, input: Stream) -> Axis {
        let from = self.axis(input);
        let span = &snapshots.name.span;
        let keys = self.key_columns(Within::all(input), &snapshots.key);
        let keep = self.keep(input);
        let reads = Vec::from_iter(keys.iter().copied().chain(keep));
        let known = self.known_with(&from, reads.iter().copied(), span);
        let events = Events { keys, keep, window_time: from.window_time, known, until: from.until };
        let ticks = Ticks {
            events: self.follow_fills(events, &from, &reads, span),
            every: snapshots.every,
            span: (snapshots.span.0, snapshots.span.1.min(self.cut.as_of.map_or(i64::MAX, |as_of| as_of - 1))),
            within: snapshots.active_within.as_ref().map(|within| within.value),
            zone: self.spec.zone,
        };
        let rows = self.typer.graph.add(Op::Ticks(ticks.into()), Type::Null, None, span);
        let time = self.typer.graph.add(Op::Tick, Type::Time, Some(rows), span);
        Axis {
            rows,
            time,
            window_time: time,
            known: time,
            until: None,
            first: None,
            fills: None,
            dated: Some(false),
            period: Period::Day,
            snapshot: true,
            sources: from.sources.clone(),
        }
    }

    /// A duration that is counted from a stream's instants, or nothing if none is given.
    pub fn counted_from(&mut self, calendar: bool, duration: Option<&At<Duration>>) -> Duration {
        let Some(At { value, span }) = duration else { return Duration::default() };
        if value.needs_calendar() && !calendar {
            let error =
                Diagnostic::new(format!("`{value}` has no fixed length")).at(span, "asked by a stream of times");
            let error =
                error.note("months and years count on the calendar, which only dated streams and snapshots ask by");
            self.error(error.help("give it in days, such as `30d`, or use `this_month` or `prev_month`"));
        }
        *value
    }
}
