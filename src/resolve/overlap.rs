//! The fourth refusal: a label and a feature that can both hold one event of a source.
//!
//! Without delays that can only be an event at the asking instant. A label over a delayed stream holds older ones too.

use std::collections::BTreeMap;

use super::Resolver;
use super::refusals::Use;
use crate::base::diagnostic::Diagnostic;
use crate::plan::{Graph, Id, Op, Passage, Reach};
use crate::time;

const DELAYED: &str = "its stream is delayed, so it holds events from before the asking instant";

/// A length in words, with the microsecond that each open edge takes off.
fn rounded(micros: i64) -> String {
    time::lasting((micros + 2) / 1000 * 1000)
}

/// How near to the asking instant a fold gets in the rows of a source or a snapshot stream.
struct Nearest {
    fold: Id,
    /// That stream's row set.
    root: Id,
    /// For a feature, the least age of its latest event. For a label, the greatest age of its earliest.
    age: i64,
}

/// For each fold that some features are computed from, and each root of its events.
fn of_features(graph: &Graph, uses: &[Use]) -> Vec<Nearest> {
    let mut nearest = Vec::new();
    // With the least age of the rows in which each is read. A node comes after its inputs, so all its readers are done.
    let mut pending = BTreeMap::from_iter(uses.iter().map(|used| (used.id, 0_i64)));
    while let Some((id, age)) = pending.pop_last() {
        let mut read = |inputs: &mut dyn Iterator<Item = Id>, older: i64| {
            for input in inputs {
                let least = pending.entry(input).or_insert(i64::MAX);
                *least = age.saturating_add(older).min(*least);
            }
        };
        let node = &graph[id];
        if let Some(fold) = graph.fold(id) {
            read(&mut fold.asked_with().chain(node.rows), 0);
            let Some(older) = fold.view.least_age(fold.window) else { continue };
            read(&mut fold.events.keys.iter().copied().chain(fold.of_events()), older);
            let roots = graph[fold.events.window_time].rows.into_iter().flat_map(|rows| graph.roots(rows));
            let age = age.saturating_add(older);
            nearest.extend(roots.map(|(root, lag)| Nearest { fold: id, root, age: age.saturating_add(lag.least) }));
        } else if matches!(node.op, Op::Merge(_) | Op::Project(_)) {
            let rows = node.rows.unwrap_or(id);
            let delay = graph.passage(rows).and_then(Passage::shift).map_or(0, |shift| shift.by.micros());
            read(&mut node.rows.into_iter(), 0);
            if !matches!(graph[rows].op, Op::Ticks(_)) {
                read(&mut node.inputs().into_iter().filter(|input| *input != rows), delay);
            }
        } else if !matches!(node.op, Op::Ticks(_)) {
            read(&mut node.inputs().into_iter(), 0);
        }
    }
    nearest
}

fn of_labels(graph: &Graph, uses: &[Use]) -> Vec<Nearest> {
    let mut nearest = Vec::new();
    for id in graph.closure(uses.iter().map(|used| used.id), |_| true) {
        let Some(fold) = graph.fold(id) else { continue };
        let Reach::Ahead { gap, .. } = fold.view.reach else { continue };
        let start = gap.least_micros() + i64::from(!fold.view.closed.left);
        let roots = graph[fold.events.window_time].rows.into_iter().flat_map(|rows| graph.roots(rows));
        nearest.extend(roots.map(|(root, lag)| Nearest { fold: id, root, age: lag.most - start }));
    }
    nearest
}

impl Resolver<'_> {
    pub fn refuse_shared_events(&mut self, labels: &[Use], inputs: &[Use]) {
        let mut labels = of_labels(&self.typer.graph, labels);
        labels.retain(|label| label.age >= 0);
        if labels.is_empty() {
            return;
        }
        self.refuse_own_events(&labels, inputs);
        let graph = &self.typer.graph;
        // For each pair of groups, the root whose events they share most of.
        let mut overlaps = BTreeMap::new();
        for feature in of_features(graph, inputs) {
            for label in labels.iter().filter(|label| label.root == feature.root && label.age >= feature.age) {
                let groups = [feature.fold, label.fold].map(|fold| self.typer.groups[&fold]);
                let own = Overlap { length: label.age - feature.age, root: label.root };
                let longest = overlaps.entry(groups).or_insert(own);
                *longest = own.max(*longest);
            }
        }
        for (groups, overlap) in overlaps {
            let error = self.overlap_error(groups, overlap);
            let reaches = self.typer.graph.reaching(|id| self.typer.groups.get(&id) == Some(&groups[0]));
            self.error(error.leaking(inputs.iter().filter(|used| reaches[used.id.index()]).filter_map(Use::column)));
        }
    }

    /// A label that reaches back past the asking row's own event, whose columns are features.
    fn refuse_own_events(&mut self, labels: &[Nearest], inputs: &[Use]) {
        let graph = &self.typer.graph;
        let mut errors = BTreeMap::new();
        for used in inputs.iter().filter(|used| used.column().is_some()) {
            let lags = graph[used.id].rows.map(|rows| graph.roots(rows)).unwrap_or_default();
            for (scan, ..) in self.own_columns(used.id) {
                let root = graph.rows(scan);
                let Some(lag) = lags.get(&root) else { continue };
                for label in labels.iter().filter(|label| label.root == root && label.age > lag.least) {
                    let group = self.typer.groups[&label.fold];
                    let label_group = &self.spec.groups[group];
                    let error = Diagnostic::new(format!(
                        "leak: `{}` holds the very event that `{}` is read from",
                        label_group.title(),
                        used.title
                    ))
                    .at(&used.span, "reads the asking row")
                    .at(&label_group.name.span, DELAYED)
                    .help(format!("lengthen the label's `gap` by {}", rounded(label.age - lag.least)));
                    errors.entry(group).or_insert(error.leaking(used.column()));
                }
            }
        }
        self.typer.errors.extend(errors.into_values());
    }

    fn overlap_error(&self, groups: [usize; 2], overlap: Overlap) -> Diagnostic {
        let [feature, label] = groups.map(|group| &self.spec.groups[group]);
        let root = &self.typer.graph[overlap.root];
        let source =
            if let Op::Source(source) = root.op { &self.spec.sources[source].name.text } else { root.span.as_str() };
        let both = format!("leak: `{}` and `{}` both hold the events of `{source}`", feature.title(), label.title());
        let path = format!("path: {} ← {source} → {}", label.title(), feature.title());
        if overlap.length == 0 {
            return Diagnostic::new(format!("{both} at the asking instant"))
                .at(&feature.name.span, "its right edge is closed")
                .at(&label.name.span, "its left edge is closed")
                .note(path)
                .help("set closed = \"left\" on the feature group, or closed = \"right\" on the label group");
        }
        let length = rounded(overlap.length);
        Diagnostic::new(format!("{both} of the same {length}"))
            .at(&feature.name.span, "reads them with less delay")
            .at(&label.name.span, DELAYED)
            .note(path)
            .help(format!("lengthen the label's `gap`, or the feature's `offset`, by {length}"))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Overlap {
    /// In microseconds, from the first event that both can hold to the last.
    length: i64,
    root: Id,
}
