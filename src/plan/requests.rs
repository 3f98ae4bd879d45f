//! The matrix's features for rows that only ask: the requests of a server.
//!
//! A request is a row of a source, but no event of it. So each path from a source to the matrix gets rows of its own,
//! and a copy of the nodes that are computed along it. The folds among them still read the real events.

use hashbrown::HashMap;

use super::{Field, Graph, Id, Op, Output, Plan, Role, column_ops};
use crate::expr::Func;
use crate::time::Zone;
use crate::time::duration::Duration;
use crate::value::Type;

/// One path from a source to the matrix.
pub struct RequestPath {
    /// The source whose columns its requests have.
    pub source: usize,
    /// The requests. Their `Source` is numbered after the spec's, and their time is the asking instant.
    pub rows: Id,
    /// A node for each of [`Plan::served`].
    pub answer: Vec<Id>,
    lead: Option<Lead>,
}

/// How long before its own time a row asks.
#[derive(Clone, Copy)]
struct Lead {
    by: Duration,
    calendar: Option<Zone>,
}

impl RequestPath {
    /// The instant at which a row of that time asks.
    pub fn asking_instant(&self, time: i64) -> i64 {
        self.lead.map_or(time, |lead| lead.by.before(time, lead.calendar))
    }
}

impl Plan {
    /// `event_time`, the ids and the features.
    pub fn served(&self) -> impl Iterator<Item = &Output> {
        self.outputs.iter().filter(|output| matches!(output.role, Role::Time | Role::Id | Role::Feature))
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
    let Route { source, merge_inputs } = Route::follow(graph, graph.rows(outputs[0]), branches);
    let Op::Project(parts) = &graph[outputs[0]].op else { unreachable!("the matrix's rows are a merge") };
    let asking = parts[0];
    let lead = if let Op::Call(Func::Shift { by, calendar, .. }, _) = graph[asking].op {
        Some(Lead { by, calendar })
    } else {
        None
    };
    let span = graph[asking].span.clone();
    let rows = graph.add(Op::Source(number), Type::Null, None, &span);
    let instant = graph.add(Op::Scan(Field::Time), Type::Time, Some(rows), &span);
    let time = match lead {
        Some(Lead { by, calendar }) => graph.call(Func::Shift { by, back: false, calendar }, &[instant], Type::Time),
        None => instant,
    };
    let mut copier = Copier { graph, merge_inputs, rows, time, copies: HashMap::from([(asking, instant)]) };
    RequestPath { source, rows, answer: outputs.iter().map(|id| copier.copy(*id)).collect(), lead }
}

/// A path in the graph's terms, where a filter is a merge too.
struct Route {
    source: usize,
    /// For each merge on it, the index of the input that it comes through.
    merge_inputs: HashMap<Id, usize>,
}

impl Route {
    fn follow(graph: &Graph, mut rows: Id, mut branches: &[usize]) -> Route {
        let mut merge_inputs = HashMap::new();
        loop {
            match &graph[rows].op {
                Op::Source(source) => return Route { source: *source, merge_inputs },
                Op::Merge(inputs) => {
                    let mut input = 0;
                    if inputs.len() > 1 {
                        input = branches[0];
                        branches = &branches[1..];
                    }
                    merge_inputs.insert(rows, input);
                    rows = graph.rows(inputs[input].time);
                }
                Op::Ticks(_) | column_ops!() => unreachable!("a request path ends at a source"),
            }
        }
    }
}

/// Copies the columns along one route into the rows of its requests.
struct Copier<'a> {
    graph: &'a mut Graph,
    merge_inputs: HashMap<Id, usize>,
    /// The requests.
    rows: Id,
    /// The time that the event would have.
    time: Id,
    copies: HashMap<Id, Id>,
}

impl Copier<'_> {
    fn copy(&mut self, id: Id) -> Id {
        if let Some(copy) = self.copies.get(&id) {
            return *copy;
        }
        let node = self.graph[id].clone();
        let Some(rows) = node.rows else { return id };
        let mut op = node.op;
        let of_own_row: Vec<&mut Id> = match &mut op {
            Op::Project(parts) => return self.copy(parts[self.merge_inputs[&rows]]),
            Op::Scan(Field::Column(_) | Field::Text(_)) => Vec::new(),
            Op::Scan(Field::Time) => return self.time,
            Op::Call(_, args) | Op::JoinIndex { lookup_keys: args, .. } => args.iter_mut().collect(),
            Op::Fold(fold) => fold.lookup_keys.iter_mut().chain(&mut fold.probe).chain([&mut fold.at]).collect(),
            Op::Take { row, .. } => vec![row],
            other @ (Op::Source(_)
            | Op::Merge(_)
            | Op::Ticks(_)
            | Op::Const(_)
            | Op::CompleteUntil(_)
            | Op::Scan(_)
            | Op::Tick
            | Op::FirstKnown { .. }) => unreachable!("no feature reads {other:?} of its own row"),
        };
        for input in of_own_row {
            *input = self.copy(*input);
        }
        // A merge's constants, such as `event_source`, can leave a call with nothing that varies.
        let is_constant = matches!(&op, Op::Call(_, args) if args.iter().all(|arg| self.graph[*arg].rows.is_none()));
        let copy = self.graph.add(op, node.ty, (!is_constant).then_some(self.rows), &node.span);
        self.copies.insert(id, copy);
        copy
    }
}
