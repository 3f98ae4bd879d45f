//! How far beyond a span of time a plan reads, to compute the matrix's rows within that span.
//!
//! Each row of any stream comes from one row of a source, or from one tick, whose time is its *root time*. Going
//! forward through the plan tells how far each column of times can lie from its row's root time. Going back from the
//! matrix then tells, for each node, the root times for which it must be right. A task computes other rows too, from
//! too few events, and nothing that matters reads those.
//!
//! A lookup with no limit on its events' age has no margin. It reads a [`Past`], which is handed from span to span.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::engine::Wanted;
use crate::expr::{Arithmetic, Func};
use crate::plan::{CALENDAR_SLACK, Events, Field, Fold, Graph, Id, Op, Plan, Reach, Ticks};
use crate::spec::Window;
use crate::state::Past;
use crate::time::DAY;
use crate::time::duration::{Calendar, Duration};
use crate::workflow::folded::wanted;

/// The least and the most by which one time is later than another, in microseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Offsets {
    pub least: i64,
    pub most: i64,
}

impl Offsets {
    pub const ZERO: Offsets = Offsets { least: 0, most: 0 };

    pub fn exactly(micros: i64) -> Offsets {
        Offsets { least: micros, most: micros }
    }

    fn of_duration(by: Duration, calendar: Calendar) -> Offsets {
        Offsets { least: by.least_micros(), most: by.micros() }.widened(slack(calendar.is_fixed(by)))
    }

    pub fn or(self, other: Offsets) -> Offsets {
        Offsets { least: self.least.min(other.least), most: self.most.max(other.most) }
    }

    fn plus(self, other: Offsets) -> Offsets {
        Offsets { least: self.least.saturating_add(other.least), most: self.most.saturating_add(other.most) }
    }

    fn minus(self, other: Offsets) -> Offsets {
        Offsets { least: self.least.saturating_sub(other.most), most: self.most.saturating_sub(other.least) }
    }

    fn widened(self, by: i64) -> Offsets {
        self.plus(Offsets { least: -by, most: by })
    }

    /// The times that lie so far from any in a span. An open end stays open.
    pub fn around(self, span: &Range<i64>) -> Range<i64> {
        let moved =
            |time: i64, by: i64| if matches!(time, i64::MIN | i64::MAX) { time } else { time.saturating_add(by) };
        moved(span.start, self.least)..moved(span.end, self.most)
    }
}

fn slack(is_fixed: bool) -> i64 {
    if is_fixed { 0 } else { CALENDAR_SLACK }
}

/// How far the other times of a source's rows were found to lie from their own.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct FieldOffsets {
    window_time: Offsets,
    known: Offsets,
    later: Offsets,
}

impl FieldOffsets {
    /// `None` for a field that no window goes by.
    pub fn of(&mut self, field: &Field) -> Option<&mut Offsets> {
        match field {
            Field::WindowTime => Some(&mut self.window_time),
            Field::Known => Some(&mut self.known),
            Field::Later(_) => Some(&mut self.later),
            Field::Column(_) | Field::Text(_) | Field::Id(_) | Field::Ceiling(_) | Field::Time | Field::Until => None,
            Field::Exists | Field::First | Field::Order | Field::Stamp | Field::Filled | Field::Refilled => None,
            Field::Written | Field::Turn => None,
        }
    }

    pub fn or(self, other: FieldOffsets) -> FieldOffsets {
        FieldOffsets {
            window_time: self.window_time.or(other.window_time),
            known: self.known.or(other.known),
            later: self.later.or(other.later),
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Margins {
    /// For each source, the times of the rows that a span needs. They take in the span itself.
    pub sources: Vec<Offsets>,
    /// The same for the ticks of all snapshots.
    pub ticks: Offsets,
    /// For each past by its name, how long after a span's start the first lookup in it can be made.
    pub seams: BTreeMap<String, i64>,
}

/// The pasts of the lookups that have no margin, and all nodes that those and the matrix are computed from.
pub fn unbounded_pasts(plan: &Plan) -> (Vec<Past>, Vec<Id>) {
    let graph = &plan.graph;
    let is_unbounded = |id: Id| match Lookup::of(graph, id) {
        Some(lookup) => lookup.window == LookupWindow::AnyAge,
        None => false,
    };
    Past::of_readers(graph, &Wanted::roots(&wanted(plan)), is_unbounded)
}

impl Margins {
    /// Those of a build in rounds, where a task reads only its own span.
    pub fn none(sources: usize) -> Margins {
        Margins { sources: vec![Offsets::ZERO; sources], ..Margins::default() }
    }

    /// `None` if the plan cannot be run span by span. `fields` has an entry for each source.
    pub fn of(plan: &Plan, fields: &[FieldOffsets]) -> Option<Margins> {
        let graph = &plan.graph;
        let (pasts, nodes) = unbounded_pasts(plan);
        // Such a past could be made only once the one before it is.
        if pasts.iter().any(|past| pasts.iter().any(|other| past.reads(other))) {
            return None;
        }
        let mut walk = Walk { graph, offsets: offsets_of(graph, fields), needs: vec![None; graph.len()] };
        let in_matrix = Offsets::ZERO.minus(walk.offset(plan.outputs[0].node)?);
        walk.need(Wanted::roots(&wanted(plan)), in_matrix);
        walk.go_back(&nodes)?;

        let mut margins = Margins::none(fields.len());
        for past in &pasts {
            let instants = walk.instants_of_lookups(past)?;
            if margins.seams.insert(past.name.clone(), instants.least).is_some() {
                return None;
            }
            let window_times = past.demands.iter().map(|demand| demand.fold.events.window_time);
            for time in window_times.chain([past.time()]) {
                let rows = instants.widened(1).minus(walk.offset(time)?);
                walk.need(past.columns.iter().filter_map(|column| column.node), rows);
            }
        }
        walk.go_back(&nodes)?;

        for id in nodes {
            let Some(need) = walk.needs[id.index()] else { continue };
            if let Op::Source(source) = graph[id].op {
                margins.sources[source] = margins.sources[source].or(need);
            } else if let Op::Ticks(_) = graph[id].op {
                margins.ticks = margins.ticks.or(need);
            }
        }
        Some(margins)
    }
}

/// For each node that is a column of times, how far they lie from their rows' root times, if that can be told.
fn offsets_of(graph: &Graph, fields: &[FieldOffsets]) -> Vec<Option<Offsets>> {
    let mut all: Vec<Option<Offsets>> = Vec::with_capacity(graph.len());
    for id in graph.ids() {
        all.push(match &graph[id].op {
            Op::Tick | Op::Scan(Field::Time) => Some(Offsets::ZERO),
            Op::Scan(_) => graph.scanned(id).and_then(|(source, field)| { fields[source] }.of(field).copied()),
            // A null is in no window.
            Op::Const(value) => value.is_null().then_some(Offsets::ZERO),
            Op::Project(_) if ticks_of(graph, id).is_some() => None,
            Op::Project(parts) => any_of(parts, &all),
            Op::Call(func, args) => offsets_of_call(graph, func, args, &all),
            Op::Source(_) | Op::Merge(_) | Op::Ticks(_) | Op::CompleteUntil(_) | Op::Place | Op::Item(_) => None,
            Op::Fold(_) | Op::Reduce(_) | Op::JoinIndex { .. } | Op::Take { .. } | Op::FirstKnown { .. } => None,
        });
    }
    all
}

fn any_of(columns: &[Id], offsets: &[Option<Offsets>]) -> Option<Offsets> {
    let each: Option<Vec<Offsets>> = columns.iter().map(|id| offsets[id.index()]).collect();
    each?.into_iter().reduce(Offsets::or)
}

/// Only for the functions by which the resolver makes the times of rows and lookups.
fn offsets_of_call(graph: &Graph, func: &Func, args: &[Id], offsets: &[Option<Offsets>]) -> Option<Offsets> {
    let first = || offsets[args[0].index()];
    let up_to_the_end = |length: i64| Offsets { least: 0, most: length + CALENDAR_SLACK };
    match func {
        Func::Latest | Func::Coalesce => any_of(args, offsets),
        Func::If => any_of(&args[1..], offsets),
        Func::Shift { by, back: false, calendar } => Some(first()?.plus(Offsets::of_duration(*by, *calendar))),
        Func::Shift { by, back: true, calendar } => Some(first()?.minus(Offsets::of_duration(*by, *calendar))),
        Func::ShiftEnd(shift) => Some(first()?.plus(Offsets::of_duration(shift.by, shift.calendar))),
        Func::PeriodEnd(period, _) => Some(first()?.plus(up_to_the_end(period.longest().max(DAY)))),
        Func::Arithmetic(Arithmetic::Add) => {
            let Op::Const(added) = &graph[args[1]].op else { return None };
            Some(first()?.plus(Offsets::exactly(added.word()?)))
        }
        Func::Arithmetic(_) | Func::Scale | Func::Compare(_) | Func::And | Func::Or | Func::Not | Func::IsNull => None,
        Func::NoKey | Func::Among(_) | Func::Cast(_) | Func::DayEnd(_) | Func::AsWritten | Func::Length => None,
        Func::Drawn(_) | Func::KeyText | Func::Named(_) => None,
    }
}

/// The snapshot that a column belongs to.
fn ticks_of(graph: &Graph, column: Id) -> Option<&Ticks> {
    if let Op::Ticks(ticks) = &graph[graph[column].rows?].op { Some(ticks) } else { None }
}

/// How a node reads the events of a stream.
struct Lookup<'a> {
    events: &'a Events,
    /// All that it reads of them.
    columns: Vec<Id>,
    /// The column of its instants. A snapshot's are its root times.
    at: Option<Id>,
    /// What it reads of its own rows.
    own: Vec<Id>,
    window: LookupWindow,
}

#[derive(Clone, Copy, PartialEq)]
enum LookupWindow {
    /// From the asking instant to the events.
    Within(Offsets),
    AnyAge,
    /// It has no end.
    AllPlans,
}

impl LookupWindow {
    fn of_fold(fold: &Fold) -> LookupWindow {
        let Some(back) = fold.view.lookback(fold.window).micros() else { return LookupWindow::AnyAge };
        let to_anchor = match fold.view.reach {
            Reach::Back { .. } => 0,
            Reach::Ahead { gap, horizon, .. } => gap.micros() + horizon.micros(),
        };
        let past_anchor = match fold.window {
            Window::Next(None) => return LookupWindow::AllPlans,
            Window::Next(Some(length)) => length.micros(),
            Window::Duration(_) | Window::Range { .. } | Window::This(_) | Window::Previous(_) | Window::Instant => 0,
            Window::All | Window::Last(_) | Window::Session(_) => 0,
        };
        // An edge that is closed, or dated, moves by a microsecond.
        let edges = 1 + slack(fold.view.is_fixed(fold.window));
        LookupWindow::Within(Offsets { least: -back, most: to_anchor + past_anchor }.widened(edges))
    }

    fn of_ticks(ticks: &Ticks) -> LookupWindow {
        let within = |length: Duration| Offsets { least: -length.micros(), most: 0 }.widened(CALENDAR_SLACK);
        ticks.within.map_or(LookupWindow::AnyAge, |length| LookupWindow::Within(within(length)))
    }
}

impl<'a> Lookup<'a> {
    fn of(graph: &'a Graph, id: Id) -> Option<Lookup<'a>> {
        let node = &graph[id];
        let of_ticks = |ticks: &'a Ticks, columns: Vec<Id>| Lookup {
            events: &ticks.events,
            columns,
            at: None,
            own: Vec::from_iter(node.rows),
            window: LookupWindow::of_ticks(ticks),
        };
        match &node.op {
            Op::Fold(fold) => Some(Lookup {
                events: &fold.events,
                columns: fold.events.keys.iter().copied().chain(fold.of_events()).collect(),
                at: Some(fold.at),
                own: fold.asked_with().chain([fold.at]).chain(node.rows).collect(),
                window: LookupWindow::of_fold(fold),
            }),
            Op::Ticks(ticks) => Some(of_ticks(ticks, node.inputs())),
            Op::Project(parts) => Some(of_ticks(ticks_of(graph, id)?, parts.clone())),
            Op::Source(_) | Op::Merge(_) | Op::Const(_) | Op::CompleteUntil(_) | Op::Scan(_) | Op::Tick => None,
            Op::Place | Op::Item(_) | Op::Call(..) | Op::Reduce(_) | Op::JoinIndex { .. } | Op::Take { .. } => None,
            Op::FirstKnown { .. } => None,
        }
    }
}

/// The way back through a plan.
struct Walk<'a> {
    graph: &'a Graph,
    offsets: Vec<Option<Offsets>>,
    /// For each node, from the span to the root times for which it must be right.
    needs: Vec<Option<Offsets>>,
}

impl Walk<'_> {
    fn offset(&self, time: Id) -> Option<Offsets> {
        self.offsets[time.index()]
    }

    fn need(&mut self, nodes: impl IntoIterator<Item = Id>, more: Offsets) {
        for id in nodes {
            let need = &mut self.needs[id.index()];
            *need = Some(need.map_or(more, |need| need.or(more)));
        }
    }

    /// From the span to the instants at which a node looks up.
    fn instants(&self, id: Id, lookup: &Lookup<'_>) -> Option<Offsets> {
        let from_root = lookup.at.map_or(Some(Offsets::ZERO), |at| self.offset(at))?;
        Some(self.needs[id.index()]?.plus(from_root))
    }

    fn instants_of_lookups(&self, past: &Past) -> Option<Offsets> {
        let of_reader = |id: &Id| self.instants(*id, &Lookup::of(self.graph, *id)?);
        past.readers.iter().map(of_reader).collect::<Option<Vec<_>>>()?.into_iter().reduce(Offsets::or)
    }

    /// Hands each node's need on to its inputs, but not into a past. `None` if some need has no limit.
    fn go_back(&mut self, nodes: &[Id]) -> Option<()> {
        let graph = self.graph;
        for id in nodes.iter().copied().rev() {
            let Some(need) = self.needs[id.index()] else { continue };
            // Whether a row is the first of its kind depends on all others, as a past's values must not.
            if let Op::FirstKnown { .. } = graph[id].op {
                return None;
            }
            let Some(lookup) = Lookup::of(graph, id) else {
                self.need(graph[id].inputs(), need);
                continue;
            };
            match lookup.window {
                LookupWindow::Within(window) => {
                    let events =
                        self.instants(id, &lookup)?.plus(window).minus(self.offset(lookup.events.window_time)?);
                    self.need(lookup.columns, events);
                }
                LookupWindow::AnyAge => {}
                LookupWindow::AllPlans => return None,
            }
            self.need(lookup.own, need);
        }
        Some(())
    }
}
