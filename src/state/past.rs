//! What a plan needs of earlier rows. A *past* is the table of the rows of one stream that are looked up by one key,
//! with every column that those lookups read, chain values included.

use std::collections::{BTreeMap, BTreeSet};

use super::names::{Name, Names, digest};
use crate::base::lists::{group_by, place_of};
use crate::fold::Call;
use crate::plan::{CALENDAR_SLACK, Fold, Graph, Id, Op, Reach, Ticks, View};
use crate::spec::{Closed, Window};
use crate::time::duration::Calendar;
use crate::value::Type;

pub struct Past {
    /// It is the same for two pasts only if each can stand for the other.
    pub name: String,
    pub rows: Id,
    pub keys: Vec<Id>,
    /// The folds and snapshots that read it, or else one `distinct`.
    pub readers: Vec<Id>,
    /// A `distinct` has none.
    pub demands: Vec<Demand>,
    pub distinct: Option<Distinct>,
    /// The rows' time comes first.
    pub columns: Vec<PastColumn>,
    /// All that its rows and columns are computed from.
    pub behind: Vec<Id>,
}

/// The lookups that share one state over one window.
pub struct Demand {
    /// Any of them. A snapshot asks as a fold does that takes no argument.
    pub fold: Fold,
    pub calls: Vec<Call>,
    pub readers: Vec<Id>,
    /// The place among the columns of its [`Fold::summary`], if it has one.
    pub summary: Option<usize>,
}

#[derive(Clone, Copy)]
pub struct Distinct {
    /// Whether a row is the first of its key.
    pub is_first: Id,
    pub keep: Option<Id>,
    pub known: Id,
}

#[derive(Clone)]
pub struct PastColumn {
    /// A column of summaries has none.
    pub node: Option<Id>,
    pub ty: Type,
}

/// What a node looks up among earlier rows.
struct Lookup {
    reader: Id,
    rows: Id,
    keys: Vec<Id>,
    fold: Option<Fold>,
    distinct: Option<Distinct>,
}

/// A key is active at a tick if a window that ends there holds any of its events.
fn as_fold(ticks: &Ticks) -> Fold {
    let reach = Reach::Back { offset: Default::default() };
    Fold {
        events: ticks.events.clone(),
        call: Call::LAST,
        args: Vec::new(),
        filter: None,
        view: View { closed: Closed::LEFT, reach, calendar: Calendar::dated(ticks.zone) },
        window: ticks.within.map_or(Window::All, Window::Duration),
        at: Id::BLANK,
        lookup_keys: Vec::new(),
        probe: None,
        summary: None,
    }
}

impl Lookup {
    fn of(graph: &Graph, reader: Id) -> Option<Lookup> {
        let of_fold = |fold: Fold| {
            let rows = graph.rows(fold.events.window_time);
            Some(Lookup { reader, rows, keys: fold.events.keys.clone(), fold: Some(fold), distinct: None })
        };
        match &graph[reader].op {
            Op::Fold(fold) => match fold.view.reach {
                Reach::Back { .. } => of_fold((**fold).clone()),
                Reach::Ahead { .. } => None,
            },
            Op::Ticks(ticks) => of_fold(as_fold(ticks)),
            Op::FirstKnown { keys, keep, known, fills: _ } => {
                let distinct = Some(Distinct { is_first: reader, keep: *keep, known: *known });
                Some(Lookup { reader, rows: graph.rows(reader), keys: keys.clone(), fold: None, distinct })
            }
            Op::Source(_) | Op::Merge(_) | Op::Const(_) | Op::CompleteUntil(_) | Op::Scan(_) | Op::Project(_) => None,
            Op::Tick | Op::Place | Op::Item(_) | Op::Call(..) | Op::Reduce(_) => None,
            Op::JoinIndex { .. } | Op::Take { .. } => None,
        }
    }
}

impl Demand {
    fn name(&self, names: &Names) -> Name {
        let Fold { events, args, filter, view, window, .. } = &self.fold;
        let args = Vec::from_iter(args.iter().map(|arg| names.of(*arg)));
        let calls = BTreeSet::from_iter(self.calls.iter().map(digest));
        digest((names.of_events(events), args, filter.map(|filter| names.of(filter)), view, window, calls))
    }

    fn slack(&self) -> i64 {
        if self.fold.view.is_fixed(self.fold.window) { 0 } else { CALENDAR_SLACK }
    }

    /// No window of a lookup from an instant on starts before this.
    pub fn earliest_start(&self, instant: i64) -> i64 {
        self.fold.view.start(self.fold.window, instant).saturating_sub(self.slack())
    }

    /// Nor does any end before this.
    pub fn earliest_end(&self, instant: i64) -> i64 {
        self.fold.view.end(self.fold.window, instant) - self.slack()
    }
}

impl Past {
    /// The pasts that some nodes read, and those nodes with all that they are computed from.
    pub fn all(graph: &Graph, roots: &[Id]) -> (Vec<Past>, Vec<Id>) {
        Past::of_readers(graph, roots, |_| true)
    }

    /// The same for only some of the nodes that read one.
    pub fn of_readers(graph: &Graph, roots: &[Id], is_reader: impl Fn(Id) -> bool) -> (Vec<Past>, Vec<Id>) {
        let needed = graph.closure(roots.iter().copied(), |_| true);
        let lookups =
            Vec::from_iter(needed.iter().filter(|id| is_reader(**id)).filter_map(|id| Lookup::of(graph, *id)));
        let times = lookups.iter().filter_map(|lookup| graph.time_of(lookup.rows));
        let nodes = graph.closure(needed.iter().copied().chain(times), |_| true);
        let names = Names::new(graph, &nodes);
        let groups = group_by(lookups, |own| (own.rows, own.keys.clone(), own.distinct.map(|_| own.reader)));
        (groups.iter().map(|lookups| Past::new(graph, lookups, &nodes, &names)).collect(), nodes)
    }

    fn new(graph: &Graph, lookups: &[Lookup], nodes: &[Id], names: &Names) -> Past {
        let Lookup { rows, ref keys, distinct, .. } = lookups[0];
        let time = graph.time_of(rows).unwrap_or_else(|| unreachable!("a stream's rows have a time"));
        let readers = Vec::from_iter(lookups.iter().map(|lookup| lookup.reader));
        let mut demands = demands_of(lookups);

        let mut by_name: BTreeMap<Name, PastColumn> = BTreeMap::new();
        let mut add =
            |name: Name, node: Id| by_name.insert(name, PastColumn { node: Some(node), ty: graph[node].ty.clone() });
        for Demand { fold, .. } in &demands {
            add(names.of_known(fold.events.known), fold.events.known);
            let others = [fold.events.keep, fold.events.until, fold.filter, Some(fold.events.window_time)];
            for id in others.into_iter().flatten().chain(fold.args.iter().copied()) {
                add(names.of(id), id);
            }
        }
        if let Some(Distinct { is_first, known, .. }) = distinct {
            add(names.of(is_first), is_first);
            add(names.of_known(known), known);
        }
        let of_ticks = nodes.iter().filter(|id| graph[**id].rows.is_some_and(|rows| readers.contains(&rows)));
        let projected =
            of_ticks.filter_map(|id| if let Op::Project(parts) = &graph[*id].op { Some(parts[0]) } else { None });
        for id in keys.iter().copied().chain(projected) {
            add(names.of(id), id);
        }
        by_name.remove(&names.of(time));

        demands.sort_by_cached_key(|demand| demand.name(names));
        let name = digest((names.of(time), by_name.keys(), Vec::from_iter(demands.iter().map(|own| own.name(names)))));
        let mut columns = vec![PastColumn { node: Some(time), ty: Type::Time }];
        columns.extend(by_name.into_values());
        for demand in &mut demands {
            if demand.fold.window == Window::All && demand.fold.call.needs_summaries() {
                demand.summary = Some(columns.len());
                columns.push(PastColumn { node: None, ty: Type::list(Type::Int) });
            }
        }
        let behind = graph.closure(columns.iter().filter_map(|column| column.node), |_| true);
        Past { name: format!("{name:032x}"), rows, keys: keys.clone(), readers, demands, distinct, columns, behind }
    }

    pub fn time(&self) -> Id {
        self.columns[0].node.unwrap_or(Id::BLANK)
    }

    /// The place among its columns of one that its readers read.
    pub fn place_of(&self, node: Id) -> usize {
        let place = self.columns.iter().position(|column| column.node == Some(node));
        place.unwrap_or_else(|| unreachable!("a past has all that its readers read"))
    }

    /// The sources and tables behind it.
    pub fn sources(&self, graph: &Graph) -> impl Iterator<Item = usize> {
        self.behind.iter().filter_map(|id| if let Op::Source(source) = graph[*id].op { Some(source) } else { None })
    }

    /// Whether any of its values are looked up in another past.
    pub fn reads(&self, other: &Past) -> bool {
        other.readers.iter().any(|reader| self.behind.binary_search(reader).is_ok())
    }

    /// A time before which no row matters to any lookup from an instant on. `None` if a row of any age can.
    pub fn reach(&self, instant: i64) -> Option<i64> {
        let start = |demand: &Demand| {
            let has_length = demand.fold.view.lookback(demand.fold.window).micros().is_some();
            (has_length && demand.fold.events.window_time == self.time()).then(|| demand.earliest_start(instant))
        };
        self.demands.iter().map(start).min().flatten().map(|start| start.min(instant))
    }

    /// How far back the longest of its windows that have a length reaches.
    pub fn longest_window(&self) -> i64 {
        self.demands
            .iter()
            .filter_map(|demand| demand.fold.view.lookback(demand.fold.window).micros())
            .max()
            .unwrap_or(0)
    }
}

fn demands_of(lookups: &[Lookup]) -> Vec<Demand> {
    let folds = lookups.iter().filter_map(|lookup| Some((lookup.reader, lookup.fold.as_ref()?)));
    let alike = group_by(folds, |(_, fold)| (&fold.events, fold.view, fold.window, fold.state_key()));
    let demand = |folds: Vec<(Id, &Fold)>| {
        let mut calls = Vec::new();
        for (_, fold) in &folds {
            place_of(&mut calls, fold.call);
        }
        Demand {
            fold: folds[0].1.clone(),
            calls,
            readers: folds.iter().map(|(reader, _)| *reader).collect(),
            summary: None,
        }
    };
    alike.into_iter().map(demand).collect()
}

/// The most by which a row set's rows can be later than the rows of sources and snapshots that they come from.
pub fn lag_of(graph: &Graph, rows: Id) -> i64 {
    let Op::Merge(inputs) = &graph[rows].op else { return 0 };
    let lags = inputs.iter().map(|input| {
        let delay = input.passage.shift().map_or(0, |shift| shift.by.micros() + shift.leeway());
        delay + graph[input.time].rows.map_or(0, |rows| lag_of(graph, rows))
    });
    lags.max().unwrap_or(0)
}
