//! The matrix's features for rows that only ask: the requests of a server.
//!
//! A request is a row of a source, but no event of it. So each path from a source to the matrix gets rows of its own,
//! and a copy of the nodes that are computed along it. The folds among them still read the real events.

use hashbrown::HashMap;

use super::{Copier, Field, Given, Graph, Id, Op, Output, Plan, column_ops};
use crate::expr::Func;
use crate::time::duration::Shift;
use crate::value::Type;

/// One path from a source to the matrix.
pub struct RequestPath {
    /// The source whose columns its requests have.
    pub source: usize,
    /// The requests. Their `Source` is numbered after the spec's, and their time is the asking instant.
    pub rows: Id,
    /// A node for each of [`Plan::served`].
    pub answer: Vec<Id>,
    /// How long before its own time a row asks.
    lead: Option<Shift>,
    /// The delays on the way, from the source on.
    delays: Vec<Shift>,
}

impl RequestPath {
    /// The instant at which a row of that time asks.
    pub fn asking_instant(&self, time: i64) -> i64 {
        let delayed = self.delays.iter().fold(time, |time, delay| delay.by.after(time, delay.calendar));
        self.lead.map_or(delayed, |lead| lead.by.before(delayed, lead.calendar))
    }

    /// How long before the asking instant a lookup on the way may be made.
    pub fn longest_lag(&self) -> i64 {
        self.delays.iter().map(|delay| delay.by.micros() + delay.leeway()).sum()
    }
}

impl Plan {
    /// `event_time`, the ids and the features.
    pub fn served(&self) -> impl Iterator<Item = &Output> {
        self.outputs.iter().filter(|output| output.role.is_served())
    }

    /// Adds the nodes of each path's requests. `sources` counts the spec's.
    ///
    /// A path is given by its *branches*: from the matrix on, the index of the input that it takes at each merge of
    /// several. It must end at a source.
    pub fn add_request_paths<'p>(
        &mut self,
        sources: usize,
        paths: impl Iterator<Item = &'p [usize]>,
    ) -> Vec<RequestPath> {
        let outputs = Vec::from_iter(self.served().map(|output| output.whole));
        let mut request_paths = Vec::new();
        for branches in paths {
            request_paths.push(add_request_path(&mut self.graph, &outputs, branches, sources + request_paths.len()));
        }
        request_paths
    }
}

/// `outputs` start with the matrix's time. `number` is for the requests' `Source`.
fn add_request_path(graph: &mut Graph, outputs: &[Id], branches: &[usize], number: usize) -> RequestPath {
    let route = Route::follow(graph, graph.rows(outputs[0]), branches);
    let Op::Project(parts) = &graph[outputs[0]].op else { unreachable!("the matrix's rows are a merge") };
    let asking = parts[0];
    let lead = if let Op::Call(Func::Shift { by, calendar, .. }, _) = graph[asking].op {
        Some(Shift { by, calendar })
    } else {
        None
    };
    let span = graph[asking].span.clone();
    let rows = graph.add(Op::Source(number), Type::Null, None, &span);
    let instant = graph.add(Op::Scan(Field::Time), Type::Time, Some(rows), &span);
    let mut moved = |time: Id, Shift { by, calendar }: Shift, back: bool| {
        graph.call(Func::Shift { by, back, calendar }, &[time], Type::Time)
    };
    // From the asking instant back to the time that the event would have in its source.
    let mut copies = HashMap::from([(asking, instant)]);
    let mut time = lead.map_or(instant, |lead| moved(instant, lead, false));
    for delay in &route.delays {
        copies.insert(delay.new_time, time);
        time = moved(time, delay.shift, true);
    }
    let requests = Requests { merge_inputs: route.merge_inputs, time };
    let mut copier = Copier { graph, rows, copies };
    RequestPath {
        source: route.source,
        rows,
        answer: outputs.iter().map(|id| copier.copy(*id, &requests)).collect(),
        lead,
        delays: route.delays.iter().rev().map(|delay| delay.shift).collect(),
    }
}

/// A path in the graph's terms, where a filter is a merge too.
struct Route {
    source: usize,
    /// For each merge on it, the index of the input that it comes through.
    merge_inputs: HashMap<Id, usize>,
    /// From the matrix on.
    delays: Vec<RouteDelay>,
}

struct RouteDelay {
    shift: Shift,
    new_time: Id,
}

impl Route {
    fn follow(graph: &Graph, mut rows: Id, mut branches: &[usize]) -> Route {
        let mut merge_inputs = HashMap::new();
        let mut delays = Vec::new();
        loop {
            match &graph[rows].op {
                Op::Source(source) => return Route { source: *source, merge_inputs, delays },
                Op::Merge(inputs) => {
                    let mut branch = 0;
                    if inputs.len() > 1 {
                        branch = branches[0];
                        branches = &branches[1..];
                    }
                    let input = &inputs[branch];
                    merge_inputs.insert(rows, branch);
                    delays.extend(input.passage.shift().map(|shift| RouteDelay { shift, new_time: input.time }));
                    rows = graph.rows(input.time);
                }
                Op::Ticks(_) | column_ops!() => unreachable!("a request path ends at a source"),
            }
        }
    }
}

/// A request stands for its row in each stream on a route.
struct Requests {
    merge_inputs: HashMap<Id, usize>,
    /// The time that the event would have.
    time: Id,
}

impl Given for Requests {
    fn column(&self, copier: &mut Copier<'_>, id: Id) -> Option<Id> {
        let op = &copier.graph[id].op;
        if *op == Op::Scan(Field::Time) {
            return Some(self.time);
        }
        let Op::Project(parts) = op else { return None };
        let part = parts[self.merge_inputs[&copier.graph.rows(id)]];
        Some(copier.copy(part, self))
    }
}
