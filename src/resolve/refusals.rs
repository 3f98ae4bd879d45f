//! The ways to write a leak, each refused with the path from the outcome to the place that reads it. The fourth
//! is in [`overlap`](super::overlap).

use super::Resolver;
use super::expression::Place;
use super::streams::Stream;
use crate::base::diagnostic::{Diagnostic, Span};
use crate::expr::Func;
use crate::plan::{Field, Id, Lineage, Op};
use crate::spec::sql::{Name, quote};

/// A node of the matrix, and the place in the spec that asks for it.
pub struct Use {
    pub id: Id,
    pub title: String,
    pub span: Span,
}

impl Use {
    pub fn column(&self) -> Option<String> {
        self.title.strip_prefix("matrix.select.").map(String::from)
    }
}

impl Resolver<'_> {
    /// A label group read anywhere but in `matrix.labels`.
    pub fn refuse_label_read(&mut self, group: usize, place: Place<'_>, span: &Span) -> Id {
        let group = &self.spec.groups[group];
        let error = Diagnostic::new(format!("leak: `{}` reads the label group `{}`", place.title, group.name.text))
            .at(span, "reads the future")
            .at(&group.name.span, "looks ahead of the asking instant")
            .note(format!("path: {} → {}", group.title(), place.title))
            .help("only matrix.labels may read a label group; for past outcomes, fold the same stream in a [features] group");
        let entries = self.under_way.iter().filter_map(|(_, title, _)| title.strip_prefix("matrix.select."));
        let error = error.leaking(entries.map(String::from));
        self.typer.fail(error, span)
    }

    /// A late column reaching the matrix other than through a fold.
    pub fn refuse_late(&mut self, used: &Use) {
        if self.delays(used.id).is_empty() {
            return;
        }
        let (column, line) = self.late_column(used.id);
        let mut trail = self.late_trail(used.id);
        trail.retain(|(title, _)| *title != used.title && !title.starts_with("matrix.labels"));
        let steps: Vec<&str> = trail.iter().map(|(title, _)| title.as_str()).collect();
        let mut error = Diagnostic::new(format!(
            "leak: `{}` depends on `{column}`, which is known only later",
            used.title
        ))
        .at(&used.span, "needed at the asking instant")
        .at(&line, "known only then")
        .note(format!("path: {}", [&[column.as_str()], &steps[..], &[&used.title]].concat().join(" → ")))
        .help("fold it in a [features] group, which sees each value once it is known, or move it to matrix.labels");
        error.places.extend(trail.iter().take(4).map(|(_, span)| (span.clone(), "by way of this".into())));
        self.error(error.leaking(used.column()));
    }

    /// A label's own column, which nothing says is late, also read for a feature or to choose rows.
    pub fn refuse_shared_columns(&mut self, labels: &[Use], inputs: &[Use]) {
        let graph = &self.typer.graph;
        let mut readers: Vec<(Id, String, &Span)> =
            inputs.iter().map(|used| (used.id, used.title.clone(), &used.span)).collect();
        let mut folds: Vec<_> =
            self.typer.groups.iter().filter(|(_, group)| !self.spec.groups[**group].is_label()).collect();
        folds.sort_unstable();
        for (id, group) in folds {
            // The keys that a group is looked up with count at the place that gives them.
            let Op::Fold(fold) = &graph[*id].op else { continue };
            let read = fold.args.iter().chain(&fold.filter).chain(&fold.events.keys).chain(&fold.events.keep);
            readers.extend(read.map(|input| (*input, self.spec.groups[*group].title(), &graph[*id].span)));
        }
        let behind = self.streams_behind(Stream::Matrix);
        let mut errors = Vec::new();
        for label in labels {
            for (scan, source, key) in self.own_columns(label.id) {
                let written = &self.spec.sources[source];
                let graph = &self.typer.graph;
                let Some(timing) = &written.timing else { continue };
                let is_it = |name: &Name| self.schemas[source].keys.of(&name.text) == key;
                let vouched = timing.time.names().iter().chain(&timing.known_now).any(is_it);
                if vouched || self.lateness.columns[source].contains_key(&key) {
                    continue;
                }
                let mut reaches = vec![false; graph.len()];
                graph.ids().for_each(|id| {
                    reaches[id.index()] = id == scan || graph[id].inputs().iter().any(|input| reaches[input.index()])
                });
                let filter = written
                    .filter
                    .as_ref()
                    .filter(|filter| behind.contains(&Stream::Source(source)) && filter.names().iter().any(is_it));
                let reader =
                    readers.iter().find(|(id, ..)| reaches[id.index()]).map(|(_, title, span)| (title.clone(), *span));
                let Some((title, span)) =
                    reader.or(filter.map(|filter| (format!("{}.where", written.title()), &filter.span)))
                else {
                    continue;
                };
                let name = self.schemas[source].get(&key).map_or(key.as_str(), |column| &column.name);
                errors.push(
                    Diagnostic::new(format!(
                        "leak: `{title}` reads `{name}`, which is also a label, and nothing says when it became known"
                    ))
                    .at(span, "reads it as if it came with its row")
                    .at(&label.span, "the label")
                    .note(format!("path: {} ← {}.{name} → {title}", label.title, written.name.text))
                    .help(format!(
                        "add to [{}], with the true delay: known_later.{} = \"event_time + interval '7d'\"",
                        written.title(),
                        quote(name)
                    ))
                    .help(format!("or, if it does come with its row: known_now = [\"{name}\"]"))
                    .leaking(inputs.iter().filter(|used| reaches[used.id.index()]).filter_map(Use::column)),
                );
            }
        }
        self.typer.errors.extend(errors);
    }

    /// The source columns that a node reads outside any lookup.
    pub(super) fn own_columns(&self, id: Id) -> Vec<(Id, usize, String)> {
        let graph = &self.typer.graph;
        let column = |id| match graph.scanned(id)? {
            (source, Field::Column(key)) => Some((id, source, key.clone())),
            _ => None,
        };
        let is_own = |id: Id| match graph[id].op.lineage() {
            Lineage::Function(_) => !matches!(graph[id].op, Op::Call(Func::NoKey, _)),
            Lineage::Scan | Lineage::Projection(_) => true,
            Lineage::Lookup(_) | Lineage::Pairs(_) | Lineage::TableCell { .. } => false,
            Lineage::Source(_) | Lineage::Filter | Lineage::Structure => false,
        };
        graph.closure([id], is_own).into_iter().filter_map(column).collect()
    }
}
