//! The matrix's features for rows that only ask: the requests of a server.
//!
//! A request is a row of a source, but no event of it. So each way from a source to the matrix gets rows of its own,
//! and a copy of the nodes that are computed along that way. The folds among them still read the real events.

use hashbrown::HashMap;

use super::{Field, Graph, Id, Op, Output, Plan, Role, column_ops};
use crate::expr::Func;
use crate::time::Zone;
use crate::time::duration::Duration;
use crate::value::Type;

/// One way from a source to the matrix.
pub struct RequestPath {
    /// The source whose columns its requests have.
    pub source: usize,
    /// The requests. Their `Source` is numbered after the spec's, and their time is the asking instant.
    pub rows: Id,
    /// A node for each of [`Plan::served`].
    pub answer: Vec<Id>,
    /// How long before its own time a row asks, and on which calendar.
    pub lead: Option<(Duration, Option<Zone>)>,
}

impl Plan {
    /// `event_time`, the ids and the features.
    pub fn served(&self) -> impl Iterator<Item = &Output> {
        self.outputs.iter().filter(|output| matches!(output.role, Role::Time | Role::Id | Role::Feature))
    }

    /// The entrances, in the order of the `from` lists. `sources` counts the spec's. A snapshot has none.
    pub fn add_request_paths(&mut self, sources: usize) -> Vec<RequestPath> {
        let (outputs, graph) = (Vec::from_iter(self.served().map(|output| output.whole)), &mut self.graph);
        let paths = paths(graph, graph.rows(outputs[0]));
        let Op::Project(asking) = &graph[outputs[0]].op else { unreachable!("the matrix's rows are a merge") };
        let asking = asking[0];
        let lead = if let Op::Call(Func::Shift { by, calendar, .. }, _) = graph[asking].op {
            Some((by, calendar))
        } else {
            None
        };
        let request_path = |(number, (source, path)): (usize, (usize, MergePath))| {
            let span = graph[asking].span.clone();
            let rows = graph.add(Op::Source(sources + number), Type::Null, None, &span);
            let instant = graph.add(Op::Scan(Field::Time), Type::Time, Some(rows), &span);
            let shift = |(by, calendar)| graph.call(Func::Shift { by, back: false, calendar }, &[instant], Type::Time);
            let time = lead.map_or(instant, shift);
            let mut copier = Copier { graph, path, rows, time, copies: HashMap::from([(asking, instant)]) };
            RequestPath { source, rows, answer: outputs.iter().map(|id| copier.copy(*id)).collect(), lead }
        };
        paths.into_iter().enumerate().map(request_path).collect()
    }
}

/// For each merge on a way, the place of the input that it comes through.
type MergePath = HashMap<Id, usize>;

fn paths(graph: &Graph, rows: Id) -> Vec<(usize, MergePath)> {
    match &graph[rows].op {
        Op::Source(source) => vec![(*source, MergePath::new())],
        Op::Merge(inputs) => {
            let through = |(place, input): (usize, &super::Input)| {
                let mut paths = paths(graph, graph.rows(input.time));
                paths.iter_mut().for_each(|(_, path)| _ = path.insert(rows, place));
                paths
            };
            inputs.iter().enumerate().flat_map(through).collect()
        }
        Op::Ticks(_) | column_ops!() => Vec::new(),
    }
}

struct Copier<'a> {
    graph: &'a mut Graph,
    path: MergePath,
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
        let asked: Vec<&mut Id> = match &mut op {
            Op::Project(parts) => return self.copy(parts[self.path[&rows]]),
            Op::Scan(Field::Column(_) | Field::Text(_)) => Vec::new(),
            Op::Scan(Field::Time) => return self.time,
            Op::Call(_, args) | Op::JoinIndex { lookup_keys: args, .. } => args.iter_mut().collect(),
            Op::Fold(fold) => fold.lookup_keys.iter_mut().chain(&mut fold.probe).chain([&mut fold.at]).collect(),
            Op::Take { row, .. } => vec![row],
            other => unreachable!("no feature reads {other:?} of its own row"),
        };
        asked.into_iter().for_each(|input| *input = self.copy(*input));
        // A merge's constants, such as `event_source`, can leave a call with nothing that varies.
        let is_constant = matches!(&op, Op::Call(_, args) if args.iter().all(|arg| self.graph[*arg].rows.is_none()));
        let copy = self.graph.add(op, node.ty, (!is_constant).then_some(self.rows), &node.span);
        self.copies.insert(id, copy);
        copy
    }
}
