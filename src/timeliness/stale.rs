//! The rows whose features read a source at an instant at which it is stale. To them, nothing has happened lately.

use std::collections::BTreeMap;

use arrow_buffer::BooleanBuffer;

use crate::base::diagnostic::{Diagnostic, part_of};
use crate::plan::{Fold, Id, Op, Plan, Reach};
use crate::series::{Marks, Series};
use crate::source::Log;
use crate::spec::{Source, Window};
use crate::time;

pub struct Staleness {
    pub source: usize,
    /// The first instant at which a row is affected.
    pub from: i64,
    /// The folds and snapshots that read the source.
    pub readers: Vec<Id>,
}

/// The first asking instant at which a fold's window ends at or after another instant.
fn first_reaching(fold: &Fold, instant: i64) -> i64 {
    let window_end = |at: i64| match fold.window {
        Window::Previous(_) => fold.view.end(fold.window, at),
        Window::Range { near, .. } => near.before(at, fold.view.calendar),
        _ => fold.view.anchor(at),
    };
    if instant <= *time::RANGE.start() {
        return instant;
    }
    let mut low = instant;
    let mut high = *time::RANGE.end() + 1;
    while low < high {
        let middle = low.midpoint(high).min(high - 1);
        if window_end(middle) >= instant { high = middle } else { low = middle + 1 }
    }
    low
}

impl Staleness {
    /// One for each log that a feature, a label or a filter looks back over, whether or not any row is affected.
    pub fn of(plan: &Plan, logs: &[Log]) -> Vec<Staleness> {
        let graph = &plan.graph;
        let mut by_source: BTreeMap<usize, Staleness> = BTreeMap::new();
        for id in graph.closure(plan.outputs.iter().map(|output| output.node), |_| true) {
            // A fold that looks ahead waits for `complete_until` instead.
            let fold = graph.fold(id).filter(|fold| matches!(fold.view.reach, Reach::Back { .. }));
            let ticks = if let Op::Ticks(ticks) = &graph[id].op { Some(ticks) } else { None };
            let of_ticks = ticks.filter(|ticks| ticks.within.is_some()).map(|ticks| &ticks.events);
            let Some(events) = fold.map(|fold| &fold.events).or(of_ticks) else { continue };
            for (source, _) in graph.leaves(events.window_time).into_iter().filter_map(|leaf| graph.scanned(leaf)) {
                let Some(stale_from) = logs[source].stale_from else { continue };
                // A delayed stream is fresh for that much longer.
                let roots = graph.roots(graph.rows(events.window_time));
                let lag = roots.iter().find(|(root, _)| graph[**root].op == Op::Source(source));
                let stale_from = stale_from + lag.map_or(0, |(_, lag)| lag.least);
                let from = fold.map_or(stale_from, |fold| first_reaching(fold, stale_from));
                let staleness = by_source.entry(source).or_insert(Staleness { source, from, readers: Vec::new() });
                staleness.from = staleness.from.min(from);
                staleness.readers.push(id);
            }
        }
        by_source.into_values().collect()
    }

    /// How many of the matrix's instants are affected.
    pub fn count(&self, times: &Series) -> u64 {
        let affected = |block: usize| {
            let times = times.block(block);
            let words = times.words();
            BooleanBuffer::collect_bool(words.len(), |row| words[row] >= self.from)
        };
        Marks::find(times, affected).count as u64
    }

    /// For so many affected rows among all of the matrix's.
    pub fn warning(&self, source: &Source, log: &Log, affected: u64, rows: u64) -> Diagnostic {
        let title = source.title();
        let share = part_of(affected as usize, rows as usize, "row");
        let warning =
            Diagnostic::new(format!("`{title}` is stale in {share}, whose features take its silence for no events"));
        let if_stalled = format!(
            "if the feed has stalled, add the later logs, or leave those rows out with --until {}",
            time::show(self.from)
        );
        Staleness::explain(warning, source, log, if_stalled)
    }

    /// Adds why a source counts as stale, and what to do. `if_stalled` is for when it really is.
    pub fn explain(diagnostic: Diagnostic, source: &Source, log: &Log, if_stalled: String) -> Diagnostic {
        let title = source.title();
        let is_declared = source.complete_until().is_some();
        let if_quiet =
            format!("if nothing happened, say how far it is complete: add to [{title}]: complete_until = \"DATE\"");
        match log.data.complete_until.map(time::show) {
            None => diagnostic.note("it has no rows").help(if_quiet),
            Some(until) if is_declared => diagnostic.note(format!("it is complete until {until}")).help(if_stalled),
            Some(until) => diagnostic
                .note(format!(
                    "its last row is known at {until}, and the matrix asks more than twice its longest pause later"
                ))
                .help(if_stalled)
                .help(if_quiet),
        }
    }
}
