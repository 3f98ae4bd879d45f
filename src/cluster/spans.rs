//! Runs a plan span by span: each task reads its span of time with the [margins](super::margins), and runs the engine of
//! one machine.
//!
//! What a lookup of any age needs of earlier spans is a thinned [`Past`]. Each task thins its own span's rows of it and
//! sends them by key. The task that has a key joins what is left of the spans, one after another, and sends each span
//! the past as it stands at that span's start. So no span waits for the one before it.

use std::ops::Range;

use super::exchange::{self, Exchange};
use super::layout::Layout;
use super::margins::{Offsets, unbounded_pasts};
use crate::base::diagnostic::Result;
use crate::base::progress::Silent;
use crate::engine::{self, Settings, Wanted};
use crate::log::LogData;
use crate::plan::{Id, Plan};
use crate::series::{Partitioner, Series, reorder, scatter};
use crate::source::intern::share_one_dictionary;
use crate::state::{Loaded, Past, Rewriter, Thinning, end_to_end, saved_rows};
use crate::time;
use crate::workflow::Job;
use crate::workflow::folded::wanted;

/// One task's part in a build by spans.
pub struct Spans<'a> {
    settings: Settings,
    has_plans: bool,
    /// In the last step, its matrix is cut to the task's span.
    plan: &'a Plan,
    layout: &'a Layout,
    pasts: Vec<Past>,
    nodes: Vec<Id>,
}

fn thinned_tag(past: &Past) -> String {
    format!("thinned {}", past.name)
}

fn handed_tag(past: &Past) -> String {
    format!("handed {}", past.name)
}

impl<'a> Spans<'a> {
    pub fn new(job: &Job, plan: &'a Plan, layout: &'a Layout) -> Spans<'a> {
        let (pasts, nodes) = unbounded_pasts(plan);
        Spans { settings: job.settings, has_plans: job.spec.has_plans(), plan, layout, pasts, nodes }
    }

    pub fn sources_behind_pasts(&self) -> Vec<usize> {
        self.pasts.iter().flat_map(|past| past.sources(&self.plan.graph)).collect()
    }

    /// The times of the rows that a task adds to a past.
    fn times_in(&self, past: &Past, task: usize) -> Range<i64> {
        Offsets::exactly(self.layout.margins.seams[&past.name]).around(&self.layout.span(task))
    }

    fn thinned(&self, past: &Past, columns: Vec<Series>, horizon: i64) -> Vec<Series> {
        Thinning { past, horizon, has_plans: self.has_plans }.thin(columns)
    }

    fn rewritten(&self, resumed: &[(&Past, &Loaded)], task: usize) -> Rewriter {
        let ticks = self.layout.margins.ticks.around(&self.layout.span(task));
        let mut rewriter = Rewriter::new(&self.plan.graph, self.layout.deliveries.len(), *time::RANGE.start());
        rewriter.rewrite(&self.nodes, resumed, ticks.start..=ticks.end);
        rewriter
    }

    /// The first step, for every task but the last.
    pub fn thin(&self, logs: Vec<LogData>, exchange: &mut Exchange) -> Result<()> {
        let Exchange { task, tasks, .. } = *exchange;
        let mut rewriter = self.rewritten(&[], task);
        let mut to_save = Vec::new();
        for past in &self.pasts {
            let times = self.times_in(past, task);
            to_save.push(rewriter.rows_to_save(past, (task > 0).then_some(times.start), times.end));
        }
        let wanted = Vec::from_iter(to_save.iter().flatten().flatten().map(|id| Wanted { column: *id, beside: *id }));
        let values = engine::values_of(&rewriter.graph, logs, &wanted, self.settings, &Silent)?;
        for (past, ids) in self.pasts.iter().zip(&to_save) {
            let columns = self.thinned(past, saved_rows(&values, past, ids)?, self.times_in(past, task).end);
            // With no key, the times still count the rows.
            let keys = Vec::from_iter(past.keys.iter().map(|key| columns[past.place_of(*key)].clone()));
            let as_words = vec![true; keys.len()];
            let assign = |_, keys: Vec<_>| exchange::by_key(&keys, &as_words, 0, tasks);
            let partitioner = Partitioner { partitions: tasks, keys: keys.len().max(1), assign: &assign };
            for (to, scattered) in scatter([keys, columns].concat(), partitioner).iter().enumerate() {
                exchange.send(to, &thinned_tag(past), &scattered.columns[past.keys.len()..], 0..scattered.rows);
            }
        }
        Ok(())
    }

    /// The second step. It gives up, and tells so, once it would send more than so many rows.
    pub fn hand_over(&self, most_rows: u64, exchange: &mut Exchange) -> bool {
        let mut rows_sent = 0;
        for past in &self.pasts {
            let (columns, by_sender) = exchange.take_each(&thinned_tag(past));
            let of_span =
                |task: usize| Vec::from_iter(columns.iter().map(|series| series.part(by_sender[task].clone())));
            let mut so_far = of_span(0);
            for task in 1..exchange.tasks {
                if task > 1 {
                    so_far =
                        self.thinned(past, end_to_end(&so_far, &of_span(task - 1)), self.times_in(past, task).start);
                }
                rows_sent += so_far[0].len() as u64;
                if rows_sent > most_rows {
                    exchange.outbox.clear();
                    return false;
                }
                exchange.send(task, &handed_tag(past), &so_far, 0..so_far[0].len());
            }
        }
        true
    }

    /// The last step, which gives the task's rows of the [`wanted`] columns.
    pub fn fold(&self, mut logs: Vec<LogData>, exchange: &mut Exchange) -> Result<Vec<Series>> {
        let task = exchange.task;
        let mut loaded = Vec::new();
        for past in self.pasts.iter().filter(|_| task > 0) {
            let columns = reorder::sort(exchange.take(&handed_tag(past)), 1);
            loaded.push(Loaded { seam: self.times_in(past, task).start, columns });
        }
        let mut rewriter = self.rewritten(&Vec::from_iter(self.pasts.iter().zip(&loaded)), task);
        logs.append(&mut rewriter.logs);
        if !loaded.is_empty() {
            drop(loaded);
            share_one_dictionary(logs.iter_mut().flat_map(|log| log.fields.values_mut()));
        }
        engine::run(&rewriter.graph, logs, &rewriter.moved_wanted(&wanted(self.plan)), self.settings, &Silent)
    }
}
