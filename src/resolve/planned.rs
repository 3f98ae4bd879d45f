//! Streams of plans, whose rows can be known before their time.

use super::Resolver;
use super::axis::Axis;
use crate::base::diagnostic::{Diagnostic, Span};
use crate::expr::{Comparison, Func};
use crate::plan::{Events, Id};
use crate::value::{Type, Value};

impl Resolver<'_> {
    /// Events as a window into the past sees them: a plan counts once it has happened.
    pub fn once_happened(&mut self, events: Events, from: &Axis, span: &Span) -> Events {
        if !from.planned {
            return events;
        }
        let mut latest = |a: Id, b: Id| self.typer.call(Func::Latest, vec![a, b], Type::Time, span);
        let known = latest(events.known, events.window_time);
        Events { known, until: events.until.map(|until| latest(until, known)), ..events }
    }

    /// Refuses any lookup of features behind what `reader` sees of a plan before its time.
    pub fn refuse_lookups_of_plans(&mut self, reader: &str, reads: &[Id], from: &Axis, span: &Span) {
        let graph = &self.typer.graph;
        let behind = graph.closure(reads.iter().copied().chain([from.rows]), |_| true);
        let Some(lookup) = behind.into_iter().rfind(|id| graph.fold(*id).is_some()) else { return };
        let group = self.spec.groups[self.typer.groups[&lookup]].title();
        let error = Diagnostic::new(format!(
            "leak: `{reader}` reads a lookup of `{group}` that is answered at a plan's own time"
        ))
        .at(span, "sees the plan before then")
        .at(&graph[lookup].span, "would read the future")
        .note(format!("path: {group} → {reader}"))
        .help("write the lookup in the fold, inside current(…), which answers it at the asking instant");
        self.error(error.leaking([]));
    }

    /// The conditions for a state of a plan to stand at the instant at which its row asks.
    pub fn stands(&mut self, axis: &Axis, span: &Span) -> Vec<Id> {
        let mut by_then =
            |time: Id| self.typer.call(Func::Compare(Comparison::LessOrEqual), vec![time, axis.time], Type::Bool, span);
        let mut conditions = vec![by_then(axis.known)];
        if let Some(is_replaced) = axis.until.map(by_then) {
            let stays = self.typer.call(Func::Not, vec![is_replaced], Type::Bool, span);
            let is_last = self.typer.literal(Value::Bool(true), span);
            conditions.push(self.typer.call(Func::Coalesce, vec![stays, is_last], Type::Bool, span));
        }
        conditions.extend(self.before_as_of(axis.time, span));
        conditions
    }
}
