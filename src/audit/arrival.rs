//! Undeclared columns that look like the time at which a row was written, and what declaring each would change.

use super::build::{Build, Change};
use super::finding::Finding;
use super::stats::sample;
use super::times::TimeColumn;
use crate::base::diagnostic::{Result, part_of};
use crate::expr::Func;
use crate::plan::{Field, Graph, Id, Role};
use crate::spec::sql::quote;
use crate::time::lasting;
use crate::value::Type;

/// Every row has an arrival time, and but for clocks that are off it is not before the row's own.
const LEAST_FILLED: f64 = 0.9;
const MOST_EARLY: f64 = 0.01;

pub struct Arrival {
    pub source: usize,
    pub column: TimeColumn,
    /// Whether it is the update time of a source that keeps only one row for each key.
    pub overwrites: bool,
    changes: Vec<Change>,
    later: usize,
    median_lag: i64,
}

impl<'a> Build<'a> {
    pub fn arrivals(&self) -> Result<&[Arrival]> {
        let find = || {
            let mut arrivals = Vec::new();
            for source in self.folded_sources() {
                let mut graph = self.graph.clone();
                let timing = self.spec.sources[source].timing.as_ref();
                if timing.is_some_and(|timing| timing.known_at.is_none()) {
                    for column in
                        self.time_columns(&mut graph, source).into_iter().filter(|column| !column.is_planned())
                    {
                        arrivals.extend(self.arrival(graph.clone(), source, column)?);
                    }
                }
            }
            Ok(arrivals)
        };
        self.arrivals.get_or_init(find).as_deref().map_err(Clone::clone)
    }

    /// The logs whose events the features fold.
    pub fn folded_sources(&self) -> std::collections::BTreeSet<usize> {
        self.folds().flat_map(|(_, fold)| self.sources(fold.events.window_time)).collect()
    }

    fn arrival(&self, mut graph: Graph, source: usize, column: TimeColumn) -> Result<Option<Arrival>> {
        let rows = self.logs[source].data.rows;
        let time = graph.scan(source, Field::Time, Type::Time);
        let known = self.known(&mut graph, source);
        let sampled = sample(rows, 4096);
        let [written, stamped] =
            [self.one(&graph, column.earliest)?, self.one(&graph, time)?].map(|series| series.take(&sampled));
        let pairs =
            || written.values().zip(stamped.values()).filter_map(|(written, time)| written.word().zip(time.word()));
        let mut lags: Vec<i64> = pairs().map(|(written, time)| written - time).collect();
        lags.sort_unstable();
        let overwrites = column.is_update() && self.has_one_row_a_key(source);
        // One value in every row is the time of an export.
        let varies = rows < 2 || pairs().any(|(written, _)| Some(written) != pairs().next().map(|first| first.0));
        let filled = lags.len() as f64 >= LEAST_FILLED * sampled.len() as f64;
        if lags.is_empty()
            || !(overwrites || filled && varies)
            || self.after(&mut graph, time, column.latest)?.count as f64 > MOST_EARLY * rows as f64
        {
            return Ok(None);
        }
        let later = self.after(&mut graph, column.earliest, known)?.count;
        let changes = match later {
            0 => Vec::new(),
            _ => self.known_no_sooner(graph, column.earliest, |_| true)?,
        };
        lags.retain(|lag| *lag > 0);
        let median_lag = lags.get(lags.len() / 2).copied().unwrap_or(0);
        Ok((!changes.is_empty()).then_some(Arrival { source, column, overwrites, changes, later, median_lag }))
    }

    /// What would change if the chosen folds knew a source's rows no sooner than a time in each.
    pub fn known_no_sooner(&self, graph: Graph, time: Id, mut chosen: impl FnMut(Id) -> bool) -> Result<Vec<Change>> {
        self.changes(graph, self.outputs(Role::Feature), |graph, id, fold| {
            if let Some(time) = graph.projected(time, graph.rows(fold.events.window_time)).filter(|_| chosen(id)) {
                let time = graph.call(Func::Coalesce, &[time, fold.events.known], Type::Time);
                fold.events.known = graph.call(Func::Latest, &[time, fold.events.known], Type::Time);
            }
        })
    }

    /// Whether every group that folds a source finds at most one event for each key.
    pub fn has_one_row_a_key(&self, source: usize) -> bool {
        let mut folds = self.folds().filter(|(_, fold)| self.sources(fold.events.window_time).contains(&source));
        folds.all(|(_, fold)| self.history(fold).most_events() == 1)
    }
}

impl Arrival {
    pub fn finding(&self, build: &Build<'_>, message: String) -> Finding {
        let source = &build.spec.sources[self.source];
        let name = &self.column.name;
        let (changes, examples) = build.describe(&self.changes, "if declared");
        let later = part_of(self.later, build.logs[self.source].data.rows, "row");
        Finding::warn(self.changes.iter().map(|change| &change.output.name), message)
            .evidence([format!(
                "`{name}` is after the row's time in {later}, typically by {}",
                lasting(self.median_lag)
            )])
            .evidence(changes)
            .examples(examples)
            .at(source.timing.as_ref().map(|timing| &timing.time.span))
    }

    /// The line that declares it.
    pub fn declaration(&self, build: &Build<'_>) -> String {
        let known_at = toml::Value::from(quote(&self.column.name).to_string());
        format!("add to [{}]: known_at = {known_at}", build.spec.sources[self.source].title())
    }
}
