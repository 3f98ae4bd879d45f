//! Which times each task has, and how the rows of those times get to it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::margins::{Margins, Offsets};
use super::survey::{SampledTime, Survey};
use crate::plan::Plan;

/// Spans pay until their margins make for so many times the rows, since rounds cost about as much.
const MOST_OVERLAP: f64 = 6.0;
/// To send a row costs about as much as to read so many.
const READS_PER_SEND: f64 = 6.0;
/// So many rows take a task less time than one more step would.
pub const FEW_ROWS: u64 = 1 << 20;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Layout {
    /// Where each task's span of time starts, but for the first task's.
    pub bounds: Vec<i64>,
    pub margins: Margins,
    /// For each source.
    pub deliveries: Vec<Delivery>,
}

/// How a task comes by its rows of a source.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Delivery {
    /// It reads all of a table.
    Whole,
    /// It reads the stretches that have any of its times.
    Reread,
    /// The files are not clustered by time, so the tasks read their splits once more and send the rows.
    Spread,
    /// The versions or fills of an id can have any times. They are sent by the task that linked them.
    Linked,
}

impl Delivery {
    pub fn is_sent(self) -> bool {
        matches!(self, Delivery::Spread | Delivery::Linked)
    }
}

/// Choices that tests make in place of the driver. They change no value.
#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct Forced {
    /// Run any plan in rounds
    #[arg(long)]
    pub rounds: bool,
    /// Send the rows of any log
    #[arg(long)]
    pub spread: bool,
}

impl Layout {
    /// `None` if the plan cannot be run span by span, or if that would cost more than rounds do.
    pub fn of_spans(plan: &Plan, surveys: &[Survey], tasks: usize, forced: Forced) -> Option<Layout> {
        let fields = Vec::from_iter(surveys.iter().map(|survey| survey.offsets));
        let margins = Margins::of(plan, &fields).filter(|_| !forced.rounds)?;
        let layout = Layout::new(time_bounds(surveys, tasks), margins, surveys, forced);
        let rows: f64 = surveys.iter().flat_map(|survey| &survey.sample).map(|sampled| sampled.rows).sum();
        let needed: f64 = surveys.iter().enumerate().map(|(source, survey)| layout.rows_needed(source, survey)).sum();
        (needed <= (MOST_OVERLAP * rows).max(layout.few_rows())).then_some(layout)
    }

    pub fn of_rounds(plan: &Plan, surveys: &[Survey], tasks: usize, forced: Forced) -> Layout {
        let needed = plan.graph.closure(plan.outputs.iter().map(|output| output.node), |_| true);
        // A delayed row stays with its task. So streams of different delays can be merged only if one task has all time.
        let is_one_span = needed.iter().any(|id| plan.graph.mixes_delays(*id));
        let bounds = if is_one_span { vec![i64::MAX; tasks - 1] } else { time_bounds(surveys, tasks) };
        Layout::new(bounds, Margins::none(surveys.len()), surveys, forced)
    }

    fn new(bounds: Vec<i64>, margins: Margins, surveys: &[Survey], forced: Forced) -> Layout {
        let mut layout = Layout { bounds, margins, deliveries: Vec::new() };
        for (source, survey) in surveys.iter().enumerate() {
            let affordable = (READS_PER_SEND * layout.rows_needed(source, survey)).max(layout.few_rows());
            let is_spread = forced.spread || layout.rows_reread(source, survey) > affordable;
            let by_cost = if is_spread { Delivery::Spread } else { Delivery::Reread };
            layout.deliveries.push(survey.only_delivery.unwrap_or(by_cost));
        }
        layout
    }

    pub fn tasks(&self) -> usize {
        self.bounds.len() + 1
    }

    fn few_rows(&self) -> f64 {
        self.tasks() as f64 * FEW_ROWS as f64
    }

    /// Over all tasks.
    fn rows_needed(&self, source: usize, survey: &Survey) -> f64 {
        let copies = |sampled: &SampledTime| self.readers(source, sampled.time..sampled.time + 1).len() as f64;
        survey.sample.iter().map(|sampled| sampled.rows * copies(sampled)).sum()
    }

    fn rows_reread(&self, source: usize, survey: &Survey) -> f64 {
        let stretches = survey.stretches.iter();
        stretches.map(|stretch| stretch.rows as f64 * self.readers(source, stretch.times.clone()).len() as f64).sum()
    }

    /// The first and the last are open.
    pub fn span(&self, task: usize) -> Range<i64> {
        let start = task.checked_sub(1).map_or(i64::MIN, |before| self.bounds[before]);
        start..self.bounds.get(task).copied().unwrap_or(i64::MAX)
    }

    /// A task's span with a source's margins.
    pub fn times(&self, source: usize, task: usize) -> Range<i64> {
        self.margins.sources[source].around(&self.span(task))
    }

    /// The tasks that need any rows of a source within some times.
    pub fn readers(&self, source: usize, times: Range<i64>) -> Range<usize> {
        if times.is_empty() {
            return 0..0;
        }
        let Offsets { least, most } = self.margins.sources[source];
        let moved = |bound: &i64, by: i64| Offsets::exactly(by).around(&(*bound..*bound)).start;
        let first = self.bounds.partition_point(|end| moved(end, most) <= times.start);
        first..1 + self.bounds.partition_point(|start| moved(start, least) < times.end)
    }
}

/// The spans hold about as many rows each.
fn time_bounds(surveys: &[Survey], tasks: usize) -> Vec<i64> {
    let mut sample = Vec::from_iter(surveys.iter().flat_map(|survey| &survey.sample));
    sample.sort_by_key(|sampled| sampled.time);
    let mut rows_before = Vec::with_capacity(sample.len());
    let mut all_rows = 0.0;
    for sampled in &sample {
        rows_before.push(all_rows);
        all_rows += sampled.rows;
    }
    let start_of = |task: usize| {
        let first_row = all_rows * task as f64 / tasks as f64;
        let first = sample.get(rows_before.partition_point(|before| *before < first_row));
        first.or(sample.last()).map_or(0, |sampled| sampled.time)
    };
    (1..tasks).map(start_of).collect()
}
