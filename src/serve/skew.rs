//! Finds the lookups that see more in a build of the logs than they can in a server.
//!
//! A lookup with a closed right edge sees the events of its own instant, such as all the lines of an invoice. Inside a
//! chain, that instant is an event's own time. But a posted event is known no earlier than its stamp, which is later.

use std::collections::BTreeMap;

use super::Model;
use crate::base::diagnostic::{Diagnostic, listed};
use crate::plan::{Field, Fold, Graph, Id, Op};

/// Whether the window can hold a posted event of the asking instant.
fn sees_its_instant(graph: &Graph, fold: &Fold) -> bool {
    fold.view.holds_instant(fold.window) && is_posted_time(graph, fold.events.window_time)
}

/// A tick has no stamp, and a dated event's window time is its day's end, where nothing asks.
fn is_posted_time(graph: &Graph, window_time: Id) -> bool {
    match &graph[window_time].op {
        Op::Project(parts) => parts.iter().any(|part| is_posted_time(graph, *part)),
        Op::Tick | Op::Scan(Field::WindowTime) => false,
        Op::Source(_) | Op::Merge(_) | Op::Ticks(_) | Op::Const(_) | Op::CompleteUntil(_) | Op::Scan(_) => true,
        Op::Call(..) | Op::Fold(_) | Op::JoinIndex { .. } | Op::Take { .. } | Op::FirstKnown { .. } => true,
        Op::Place | Op::Item(_) | Op::Reduce(_) => true,
    }
}

impl Model<'_> {
    /// A warning for each group that has such lookups.
    pub fn skew_warnings(&self) -> Vec<Diagnostic> {
        let graph = &self.plan.graph;
        let served = graph.closure(self.request_paths.iter().flat_map(|path| path.answer.iter().copied()), |_| true);
        let is_chained = |id: Id| self.request_paths.iter().all(|path| graph[id].rows != Some(path.rows));
        let mut by_group: BTreeMap<usize, Vec<Id>> = BTreeMap::new();
        for id in served.iter().copied().filter(|id| is_chained(*id)) {
            if graph.fold(id).is_some_and(|fold| sees_its_instant(graph, fold))
                && let Some(group) = self.plan.groups.get(&id)
            {
                by_group.entry(*group).or_default().push(id);
            }
        }
        by_group.into_iter().map(|(group, lookups)| self.skew_warning(group, &lookups, &served)).collect()
    }

    fn skew_warning(&self, group: usize, lookups: &[Id], served: &[Id]) -> Diagnostic {
        let graph = &self.plan.graph;
        let group = &self.spec.groups[group];
        let reads_them = |fold: &Fold| {
            let inputs = fold.events.keys.iter().copied().chain(fold.of_events());
            inputs.flat_map(|input| graph.leaves(input)).any(|leaf| lookups.contains(&leaf))
        };
        let readers = Vec::from_iter(served.iter().copied().filter(|id| graph.fold(*id).is_some_and(reads_them)));
        let entries = self.entries_of(lookups);
        let entries = if entries.is_empty() { listed([group.title()]) } else { listed(entries) };
        let chain = self.entries_of(&readers);
        let chain = if chain.is_empty() { "a chain".into() } else { listed(chain) };
        Diagnostic::new(format!("inside {chain}, {entries} will see less when served than in training"))
            .at(&graph[lookups[0]].span, "its window is closed on the right")
            .note("in the logs, an event's lookup sees all the events of its own instant, as the lines of an invoice")
            .note("posted events are known only from their stamps, so it will miss them, and even the event itself")
            .help(format!("set closed = \"left\" in [{}], or post the instant's total as a column", group.title()))
    }

    /// The names of the entries in which some folds are written, as `features.invoice.total`.
    fn entries_of(&self, folds: &[Id]) -> Vec<String> {
        let mut names = Vec::new();
        for group in &self.spec.groups {
            for entry in &group.select {
                let holds = |fold: &Id| {
                    let span = &self.plan.graph[*fold].span;
                    entry.span.range.contains(&span.range.start) && entry.span.text == span.text
                };
                if let Some(alias) = &entry.alias
                    && folds.iter().any(holds)
                {
                    names.push(format!("{}.{}", group.title(), alias.text));
                }
            }
        }
        names
    }
}
