//! A seeded sample of the table, ranked and scored once for all the statistical checks.

pub mod bounds;
mod ranked;
mod target;

use bounds::Surety;
pub use ranked::Ranked;
pub use target::{PARTS, Power, Target, without};

use super::finding::Example;
use super::frame::{Frame, Member};
use crate::base::parallel::par_map;
use crate::plan::Role;
use crate::value::{Column, key};

/// The sample has this many rows, or more if that is needed to hold [`RARE_ROWS`] of a label's rarest class, or fewer
/// if it would have more than [`MOST_CELLS`]. None of these depends on the machine, so neither does a report.
const ROWS: usize = 100_000;
const RARE_ROWS: f64 = 1000.0;
const MOST_CELLS: usize = 1 << 24;
const MOST_ROWS: usize = 1 << 20;

pub struct Study<'a> {
    pub frame: &'a Frame<'a>,
    /// The sampled rows of the frame, in time order.
    pub rows: Vec<u32>,
    /// For each column of the frame.
    pub ranked: Vec<Ranked>,
    pub targets: Vec<Target>,
    /// For each feature, its place in the frame and its power for each target.
    pub features: Vec<(usize, Vec<Power>)>,
}

/// One seeded row from each of so many equal stretches, or all rows if there are no more.
pub fn sample(rows: usize, size: usize) -> Vec<u32> {
    let size = size.min(rows) as u64;
    let start = |stretch: u64| stretch * rows as u64 / size;
    (0..size).map(|at| (start(at) + key::mix(at + 1) % (start(at + 1) - start(at))) as u32).collect()
}

impl<'a> Study<'a> {
    pub fn new(frame: &'a Frame<'a>) -> Study<'a> {
        let draw = |size: usize| {
            let mut rows = sample(frame.rows, size.min(MOST_ROWS).min(MOST_CELLS / frame.columns.len().max(1)));
            if let Some(time) = frame.time() {
                let mut timed: Vec<_> = frame.columns[time].series.take(&rows).values().zip(rows).collect();
                timed.sort();
                rows = timed.into_iter().map(|(_, row)| row).collect();
            }
            let of_label =
                |label: usize| Target::all(label, &frame.columns[label].name, &frame.columns[label].series.take(&rows));
            (frame.of_role(Role::Label).flat_map(of_label).collect::<Vec<_>>(), rows)
        };
        let (mut targets, mut rows) = draw(ROWS);
        let classes = targets.iter().filter(|target| target.is_class);
        let rarest = classes.map(|class| class.mean * class.rows.len() as f64).reduce(f64::min);
        let rarest = rarest.unwrap_or(if targets.is_empty() { 1.0 } else { RARE_ROWS });
        if rarest < RARE_ROWS && rows.len() < frame.rows && frame.of_role(Role::Label).next().is_some() {
            (targets, rows) = draw((rows.len() as f64 * RARE_ROWS / rarest) as usize);
        }
        let ranked: Vec<Ranked> = par_map(&frame.columns, |column| Ranked::new(&column.series.take(&rows)));
        let powers = |column: usize| (column, targets.iter().map(|target| target.predict(&ranked[column]).1).collect());
        let features = par_map(Vec::from_iter(frame.of_role(Role::Feature)), powers);
        Study { frame, rows, ranked, targets, features }
    }

    pub fn member(&self, column: usize) -> &'a Member {
        &self.frame.columns[column]
    }

    /// A column in the sampled rows.
    pub fn column(&self, column: usize) -> Column {
        self.member(column).series.take(&self.rows)
    }

    /// For a check that makes so many tests of each feature against each target.
    pub fn surety(&self, tests_each: usize) -> Surety {
        Surety::among(self.features.len() * self.targets.len().max(1) * tests_each)
    }

    /// The target that a feature is surest to predict.
    pub fn best(&self, powers: &[Power]) -> Option<(&Target, Power)> {
        let sure = |power: &Power| power.value - 2.0 * power.error_at(power.value);
        self.targets.iter().zip(powers.iter().copied()).max_by(|a, b| sure(&a.1).total_cmp(&sure(&b.1)))
    }

    /// The rows at some places in the sample.
    pub fn examples(&self, places: impl IntoIterator<Item = u32>, columns: &[usize]) -> Vec<Example> {
        places
            .into_iter()
            .take(3)
            .map(|place| self.frame.example(self.rows[place as usize] as usize, columns))
            .collect()
    }

    /// Why there is nothing to predict, if that is so.
    pub fn lacks_targets(&self) -> Option<String> {
        let why = match self.frame.of_role(Role::Label).next() {
            None => "there is no label: add one to matrix.labels",
            Some(_) => "no label has two different values in the mature rows",
        };
        self.targets.is_empty().then(|| why.into())
    }
}
