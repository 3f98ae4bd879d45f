//! A build that is kept whole, with every column of its logs, for the checks to ask questions of.

use std::sync::OnceLock;

use super::arrival::Arrival;
use super::finding::Example;
use super::frame::{Entity, Frame, Member};
use super::history::Histories;
use crate::base::diagnostic::{Result, listed, part_of};
use crate::base::lists::group_by;
use crate::engine::Trace;
use crate::plan::{Field, Fold, Graph, Id, Op, Output, Plan, Role};
use crate::series::{Marks, Series};
use crate::source::Log;
use crate::spec::sql::fold_case;
use crate::spec::{Group, Spec};
use crate::time::Zone;

pub struct Build<'a> {
    pub spec: &'a Spec,
    pub plan: &'a Plan,
    pub graph: &'a Graph,
    pub logs: &'a [Log],
    pub trace: Trace<'a>,
    /// The matrix's row set.
    pub rows: Id,
    /// The nodes that features are computed from, inputs first.
    pub behind: Vec<Id>,
    pub(super) histories: OnceLock<Histories>,
    pub(super) arrivals: OnceLock<Result<Vec<Arrival>>>,
}

/// A feature, as it would be under some supposition.
pub struct Change {
    pub output: Output,
    pub supposed: Series,
    pub cells: Marks,
}

impl<'a> Build<'a> {
    pub fn new(spec: &'a Spec, plan: &'a Plan, logs: &'a [Log], trace: Trace<'a>) -> Build<'a> {
        let features = plan.outputs.iter().filter(|output| output.role == Role::Feature);
        let graph = &plan.graph;
        let behind = plan.graph.behind(features.map(|output| output.node));
        let rows = graph.rows(plan.outputs[0].node);
        Build { spec, plan, graph, logs, trace, rows, behind, histories: OnceLock::new(), arrivals: OnceLock::new() }
    }

    pub fn frame(&self) -> Result<Frame<'_>> {
        let mut graph = self.graph.clone();
        let folded = self.graph.reaching(|id| self.graph.fold(id).is_some());
        let mut member = |output: &Output| {
            let mature = output.mature.and_then(|mature| graph.projected(mature, self.rows));
            Ok(Member {
                name: output.name.clone(),
                role: output.role,
                series: self.series(output),
                folded: folded[output.node.index()],
                mature: self.trace.suppose(&graph, mature.as_slice())?.pop(),
                span: Some(output.span.clone()),
            })
        };
        Ok(Frame {
            rows: self.count(),
            columns: self.plan.outputs.iter().map(&mut member).collect::<Result<_>>()?,
            from_file: false,
            entities: self.entities()?,
            place: Box::new(|row| self.trace.origin(self.rows, row)),
        })
    }

    /// The keys that the matrix's rows look folds up by.
    fn entities(&self) -> Result<Vec<Entity>> {
        let mut graph = self.graph.clone();
        let asking = self.graph.rows(self.plan.outputs[0].whole);
        let asked = self.folds().filter(|(_, fold)| self.graph.rows(fold.at) == asking && !fold.lookup_keys.is_empty());
        let mut entities = Vec::new();
        for folds in group_by(asked, |(_, fold)| &fold.lookup_keys) {
            let (id, fold) = folds[0];
            let key: Option<Vec<Id>> = fold.lookup_keys.iter().map(|part| graph.projected(*part, self.rows)).collect();
            let Some(key) = key else { continue };
            let title = listed(self.group(id).key.iter().map(|name| &name.text));
            entities.push(Entity { title, key: self.trace.suppose(&graph, &key)? });
        }
        Ok(entities)
    }

    /// The matrix's rows.
    pub fn count(&self) -> usize {
        self.trace.count(self.rows)
    }

    pub fn series(&self, output: &Output) -> Series {
        self.trace.series(output.node, self.rows)
    }

    pub fn outputs(&self, role: Role) -> impl Iterator<Item = &'a Output> + Clone + use<'a> {
        self.plan.outputs.iter().filter(move |output| output.role == role)
    }

    /// The features that depend on any of some nodes.
    pub fn features_reading(&self, is_origin: impl Fn(Id) -> bool) -> Vec<&'a Output> {
        let reaches = self.graph.reaching(is_origin);
        self.outputs(Role::Feature).filter(|output| reaches[output.node.index()]).collect()
    }

    /// The folds behind the features.
    pub fn folds(&self) -> impl Iterator<Item = (Id, &'a Fold)> {
        self.behind.iter().filter_map(|id| Some((*id, self.graph.fold(*id)?)))
    }

    pub fn group(&self, fold: Id) -> &'a Group {
        &self.spec.groups[self.plan.groups[&fold]]
    }

    /// The sources that a column is read from, in its own row.
    pub fn sources(&self, column: Id) -> Vec<usize> {
        let scans = self.graph.leaves(column).into_iter().filter_map(|leaf| self.graph.scanned(leaf));
        scans.map(|(source, _)| source).collect()
    }

    /// The log that the labeled events come from, if it is just one.
    pub fn labeled_source(&self) -> Option<usize> {
        let sources = self.sources(self.plan.outputs[0].node);
        sources.first().copied().filter(|first| sources.iter().all(|source| source == first))
    }

    /// The zone of the labeled events' times that give none.
    pub fn labeled_zone(&self) -> Zone {
        self.labeled_source().map_or(self.spec.zone, |source| self.spec.sources[source].reading.zone)
    }

    /// A column of the matrix, or else of the labeled events' log.
    pub fn column_named(&self, name: &str) -> Result<Option<Series>> {
        let key = fold_case(name);
        if let Some(output) = self.plan.outputs.iter().find(|output| fold_case(&output.name) == key) {
            return Ok(Some(self.series(output)));
        }
        let mut graph = self.graph.clone();
        let projected = self.labeled_source().and_then(|source| self.in_rows(&mut graph, source, key));
        Ok(self.trace.suppose(&graph, projected.as_slice())?.pop())
    }

    /// A column of a source, in the matrix's rows. `graph` has grown from the plan's.
    pub fn in_rows(&self, graph: &mut Graph, source: usize, key: String) -> Option<Id> {
        let field = Field::Column(key);
        let scan = graph.scan(source, field.clone(), self.logs[source].data.fields.get(&field)?.ty.clone());
        graph.projected(scan, self.rows)
    }

    /// The scan of a source's column that the plan has, if it has one.
    pub fn is_scan_of(&self, id: Id, source: usize, key: &str) -> bool {
        matches!(self.graph.scanned(id), Some((own, Field::Column(name))) if own == source && name == key)
    }

    /// Whether a fold holds the very event that asks.
    pub fn holds_asker(&self, fold: &Fold) -> bool {
        let within = |own: &Id, of_events: &Id| {
            let leaves = self.graph.leaves(*of_events);
            self.graph.leaves(*own).iter().any(|leaf| leaves.contains(leaf))
        };
        let mut keys = fold.lookup_keys.iter().zip(&fold.events.keys);
        let same_time = within(&fold.at, &fold.events.window_time) && !matches!(self.graph[fold.at].op, Op::Call(..));
        fold.view.holds_instant(fold.window) && same_time && keys.all(|(lookup_keys, key)| within(lookup_keys, key))
    }

    /// The features that would have other cells if the folds behind them were edited. `graph` has grown from the plan's.
    pub fn changes(
        &self,
        mut graph: Graph,
        features: impl Iterator<Item = &'a Output>,
        edit: impl FnMut(&mut Graph, Id, &mut Fold),
    ) -> Result<Vec<Change>> {
        let features: Vec<&Output> = features.collect();
        let edited = graph.rewrite(&features.iter().map(|output| output.node).collect::<Vec<_>>(), edit);
        let (features, edited): (Vec<_>, Vec<_>) =
            features.into_iter().zip(edited).filter(|(output, id)| output.node != *id).unzip();
        let change = |(output, supposed): (&'a Output, Series)| {
            let cells = Marks::where_different(&self.series(output), &supposed);
            (cells.count > 0).then(|| Change { output: output.clone(), supposed, cells })
        };
        Ok(features.into_iter().zip(self.trace.suppose(&graph, &edited)?).filter_map(change).collect())
    }

    /// A row of any stream, with its time and some values.
    pub fn example(&self, rows: Id, row: usize, values: &[(&str, &Series)]) -> Example {
        let time =
            self.graph.time_of(rows).filter(|time| self.trace.has(*time)).map(|time| self.trace.series(time, rows));
        let time = if rows == self.rows { Some(self.series(&self.plan.outputs[0])) } else { time };
        let values = time.iter().map(|time| ("event_time", time)).chain(values.iter().copied());
        Example {
            row: (rows == self.rows).then_some(row + 1),
            place: self.trace.origin(rows, row),
            values: values.map(|(name, series)| (name.into(), series.value(row))).collect(),
        }
    }

    /// How many cells of each feature would change, and the first rows of the one that changes most.
    pub fn describe(&self, changes: &[Change], otherwise: &str) -> (Vec<String>, Vec<Example>) {
        const MOST_LISTED: usize = 4;
        let mut changes: Vec<&Change> = changes.iter().collect();
        changes.sort_by_key(|change| std::cmp::Reverse(change.cells.count));
        let (listed_alone, rest) = changes.split_at(changes.len().min(MOST_LISTED));
        let line = |change: &&Change| {
            format!("`{}` would change in {}", change.output.name, part_of(change.cells.count, self.count(), "row"))
        };
        let rest =
            (!rest.is_empty()).then(|| format!("so would {}", listed(rest.iter().map(|change| &change.output.name))));
        let examples = changes.iter().take(1).flat_map(|Change { output, supposed, cells }| {
            cells.first.iter().map(|row| {
                self.example(self.rows, *row, &[(&output.name, &self.series(output)), (otherwise, supposed)])
            })
        });
        (listed_alone.iter().map(line).chain(rest).collect(), examples.collect())
    }
}

pub fn names<'o>(outputs: impl IntoIterator<Item = &'o Output>) -> Vec<&'o str> {
    outputs.into_iter().map(|output| output.name.as_str()).collect()
}
