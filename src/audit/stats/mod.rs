//! A seeded sample of the table, ranked and scored once for all the statistical checks.

pub mod bounds;
mod groups;
pub mod pairs;
mod power;
mod ranked;
mod strength;
mod target;

use bounds::Surety;
use groups::Groups;
pub use power::Power;
pub use ranked::Ranked;
use strength::Crowd;
pub use strength::{HONEST, stands_apart, strongest};
pub use target::{PARTS, Target, without};

use super::finding::Example;
use super::frame::{Frame, Member};
use crate::base::parallel::par_map;
use crate::plan::Role;
use crate::value::{Column, Type, key};

/// The sample has this many rows, or more if that is needed to hold [`RARE_ROWS`] of a label's rarest class, or fewer
/// if it would have more than [`MOST_CELLS`]. None of these depends on the machine, so neither does a report.
const ROWS: usize = 100_000;
const RARE_ROWS: f64 = 1000.0;
const MOST_CELLS: usize = 1 << 24;
const MOST_ROWS: usize = 1 << 20;
/// A column that counts the rows steps the same way in this share of them, which allows for files that were joined.
const IN_ORDER: f64 = 0.95;

pub struct Study<'a> {
    pub frame: &'a Frame<'a>,
    /// The sampled rows of the frame, in time order.
    pub rows: Vec<u32>,
    /// For each column of the frame.
    pub ranked: Vec<Ranked>,
    pub targets: Vec<Target>,
    /// For each feature, its place in the frame and its power for each target.
    pub features: Vec<(usize, Vec<Power>)>,
    /// For each label that is easy to predict.
    pub crowds: Vec<Crowd>,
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
        let groupings = Groups::all(frame, &rows, &ranked);
        let targets = par_map(targets, |target| target.grouped(&groupings));
        let powers = |column: usize| (column, targets.iter().map(|target| target.predict(&ranked[column]).1).collect());
        let features = par_map(Vec::from_iter(frame.of_role(Role::Feature)), powers);
        let study = Study { frame, rows, ranked, targets, features, crowds: Vec::new() };
        Study { crowds: Crowd::all(&study), ..study }
    }

    /// A column's power for each target, if it is a feature.
    pub fn powers(&self, column: usize) -> Option<&[Power]> {
        let at = self.features.binary_search_by_key(&column, |(own, _)| *own).ok()?;
        Some(&self.features[at].1)
    }

    pub fn crowd(&self, label: usize) -> Option<&Crowd> {
        self.crowds.iter().find(|crowd| crowd.label == label)
    }

    /// Whether a column is one of the many that predict an easy label.
    pub fn is_in_crowd(&self, column: usize, label: usize) -> bool {
        self.crowd(label).is_some_and(|crowd| crowd.columns.contains(&column))
    }

    /// Whether a column is a whole number, another in each row, that rises or falls with the rows of a file.
    pub fn counts_rows(&self, column: usize) -> bool {
        let ranked = &self.ranked[column];
        if !self.frame.from_file || self.member(column).series.ty != Type::Int || ranked.distinct < self.rows.len() {
            return false;
        }
        let mut in_file: Vec<(u32, u32)> = self.rows.iter().copied().zip(ranked.ranks.iter().copied()).collect();
        in_file.sort_unstable();
        let steps = in_file.len().saturating_sub(1);
        let rises = in_file.windows(2).filter(|pair| pair[0].1 < pair[1].1).count();
        rises.max(steps - rises) as f64 > IN_ORDER * steps as f64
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
        self.targets.iter().zip(powers.iter().copied()).max_by(|a, b| a.1.by_surety(&b.1))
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
            Some(label) if self.ranked[label].distinct > 1 => "no label has classes of more than a few mature rows",
            Some(_) => "no label has two different values in the mature rows",
        };
        self.targets.is_empty().then(|| why.into())
    }
}
