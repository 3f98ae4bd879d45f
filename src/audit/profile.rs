//! The label against the column that a finding accuses, for the report to draw.
//!
//! The rows are put in bins by the column's value, and each bin gets the rate of a class or the median of a number. Of
//! several targets, the one that the bins tell most about is taken.

use hashbrown::{HashMap, HashSet};

use super::finding::Finding;
use super::stats::{Study, Target};
use crate::base::lists::place_of;
use crate::base::parallel::par_map;
use crate::plan::Role;
use crate::value::{Column, Type, Value};

const MOST_PROFILES: usize = 100;
/// With no more values than this, each has a bin.
const MOST_VALUES: usize = 12;
/// Where ranges end, in thousandths of the rows. They are finer in the tails, where a leak is often confined.
const CUTS: [usize; 13] = [10, 50, 100, 200, 300, 400, 500, 600, 700, 800, 900, 950, 990];
const LEAST_IN_RANGE: usize = 10;

#[derive(Default)]
pub struct Profiles {
    pub all: Vec<Profile>,
    /// For each finding, its place in `all`.
    pub of_finding: Vec<Option<usize>>,
}

pub struct Profile {
    /// Those that make the bins.
    pub columns: Vec<String>,
    pub target: String,
    pub measure: Measure,
    pub bins: Vec<Bin>,
    /// The measure of all rows.
    pub overall: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Measure {
    Rate,
    Median,
    /// From 0 to 1, for a label that has an order and is no number.
    MeanRank,
}

pub struct Bin {
    pub values: Values,
    pub rows: usize,
    pub measured: f64,
}

pub enum Values {
    One(Value),
    /// The least and the greatest.
    Range(Value, Value),
    /// So many that have no bin of their own.
    Others(usize),
}

#[derive(Clone, Copy, PartialEq)]
enum Against {
    Column(usize),
    /// Stretches of time, each cut by a feature.
    Both {
        time: usize,
        feature: usize,
    },
}

impl Profiles {
    pub fn new(study: &Study<'_>, findings: &[Finding]) -> Profiles {
        if study.targets.is_empty() {
            return Profiles::default();
        }
        let places = study.frame.columns.iter().enumerate().map(|(place, member)| (member.name.as_str(), place));
        let places: HashMap<&str, usize> = places.collect();
        let mut wanted = Vec::new();
        let mut of_finding = Vec::new();
        for finding in findings {
            let against = against(study, &places, finding);
            let against = against.filter(|against| wanted.len() < MOST_PROFILES || wanted.contains(against));
            of_finding.push(against.map(|against| place_of(&mut wanted, against)));
        }
        let all: Option<Vec<Profile>> =
            par_map(wanted, |against| Axis::new(study, against).profile(study)).into_iter().collect();
        all.map(|all| Profiles { all, of_finding }).unwrap_or_default()
    }
}

fn against(study: &Study<'_>, places: &HashMap<&str, usize>, finding: &Finding) -> Option<Against> {
    let first = finding.columns.first()?;
    let column = *places.get(first.as_str())?;
    let time = study.frame.time();
    match study.member(column).role {
        Role::Label => time.map(Against::Column),
        Role::Feature if finding.is_about_time() => time.map(|time| Against::Both { time, feature: column }),
        Role::Feature | Role::Time | Role::Id | Role::Split | Role::Weight => Some(Against::Column(column)),
    }
}

/// A column in the sampled rows.
struct Axis {
    names: Vec<String>,
    values: Column,
    /// From 1, and 0 for null.
    ranks: Vec<u32>,
    /// Whether its bins are ranges, and not the values that stand out.
    has_ranges: bool,
}

/// The rows of one rank or bin, and by how much their targets exceed the mean in all.
#[derive(Clone, Copy, Default)]
struct Tally {
    rows: usize,
    excess: f64,
}

impl Tally {
    /// Its part of the sum of squares between bins.
    fn weight(&self) -> f64 {
        self.excess * self.excess / self.rows.max(1) as f64
    }
}

impl Axis {
    fn new(study: &Study<'_>, against: Against) -> Axis {
        match against {
            Against::Column(column) => Axis::of_column(study, column),
            Against::Both { time, feature } => Axis::over_time(study, time, feature),
        }
    }

    /// The sample is in time order, so a stretch of time is a run of it.
    fn over_time(study: &Study<'_>, time: usize, feature: usize) -> Axis {
        let ranked = &study.ranked[feature];
        let mut filled = Vec::from_iter(ranked.ranks.iter().copied().filter(|rank| *rank > 0));
        filled.sort_unstable();
        let highest_low = filled.get(filled.len() / 2).map_or(0, |middle| (*middle).min(ranked.distinct as u32 - 1));
        let parts = ["null", if ranked.ordered { "low" } else { "filled" }, "high"];
        let part = |rank: u32| u32::from(rank > 0) + u32::from(ranked.ordered && rank > highest_low);
        let times = study.column(time);
        let stretches = MOST_VALUES / parts.len();
        let length = study.rows.len().div_ceil(stretches);
        let starts = Vec::from_iter((0..times.len()).step_by(length).map(|start| times.get(start).shown()));
        // Dates are enough where they tell the stretches apart.
        let dates = Vec::from_iter(starts.iter().map(|start| start.split('T').next().unwrap_or_default().to_string()));
        let starts = if dates.windows(2).all(|pair| pair[0] != pair[1]) { dates } else { starts };
        let titles = starts.iter().flat_map(|start| parts.map(|part| Value::text(&format!("from {start}, {part}"))));
        let titles = Vec::from_iter(titles);
        let rank = |(place, rank): (usize, &u32)| (place / length * parts.len()) as u32 + part(*rank) + 1;
        let ranks = Vec::from_iter(ranked.ranks.iter().enumerate().map(rank));
        Axis {
            names: [time, feature].map(|column| study.member(column).name.clone()).into(),
            values: Column::from_values(Type::Text, ranks.iter().map(|rank| titles[*rank as usize - 1].clone())),
            ranks,
            has_ranges: false,
        }
    }

    fn of_column(study: &Study<'_>, column: usize) -> Axis {
        let ranked = &study.ranked[column];
        let filled = ranked.ranks.iter().filter(|rank| **rank > 0).count();
        Axis {
            names: vec![study.member(column).name.clone()],
            values: study.column(column),
            ranks: ranked.ranks.clone(),
            // Text that is nearly unique can tell something only by its order.
            has_ranges: ranked.ordered || 2 * ranked.distinct > filled,
        }
    }

    fn profile(&self, study: &Study<'_>) -> Option<Profile> {
        let binned = study.targets.iter().map(|target| Binned::new(self, target));
        let Binned { target, bin_of, .. } =
            binned.reduce(|best, next| if next.explained > best.explained { next } else { best })?;
        let labels = study.column(target.label);
        let numbers: Option<Vec<f64>> = target.rows.iter().map(|row| labels.get(*row as usize).as_f64()).collect();
        let (measure, outcomes) = match numbers {
            Some(numbers) if !target.is_class => (Measure::Median, numbers),
            _ => (
                if target.is_class { Measure::Rate } else { Measure::MeanRank },
                target.y.iter().map(|y| f64::from(*y)).collect(),
            ),
        };
        let rank = |at: &usize| self.ranks[target.rows[*at] as usize];
        let value = |at: usize| self.values.get(target.rows[at] as usize);
        let mut members = vec![Vec::new(); bin_of.iter().max()? + 1];
        for at in 0..target.rows.len() {
            members[bin_of[rank(&at) as usize]].push(at);
        }
        let bin = |members: &Vec<usize>| {
            let least = members.iter().copied().min_by_key(rank)?;
            let greatest = members.iter().copied().max_by_key(rank)?;
            let values = if rank(&least) == rank(&greatest) {
                Values::One(value(least))
            } else if self.has_ranges {
                Values::Range(value(least), value(greatest))
            } else {
                Values::Others(HashSet::<u32>::from_iter(members.iter().map(rank)).len())
            };
            let measured = measure.of(members.iter().map(|at| outcomes[*at]).collect());
            Some(Bin { values, rows: members.len(), measured })
        };
        Some(Profile {
            columns: self.names.clone(),
            target: target.title.clone(),
            measure,
            bins: members.iter().filter_map(bin).collect(),
            overall: measure.of(outcomes.clone()),
        })
    }
}

impl Measure {
    fn of(self, mut outcomes: Vec<f64>) -> f64 {
        let rows = outcomes.len();
        match self {
            Measure::Median => *outcomes.select_nth_unstable_by(rows / 2, f64::total_cmp).1,
            Measure::Rate | Measure::MeanRank => outcomes.iter().sum::<f64>() / rows as f64,
        }
    }
}

struct Binned<'t> {
    target: &'t Target,
    /// For each rank. Null has bin 0 to itself.
    bin_of: Vec<usize>,
    /// The share of the target's variance that lies between the bins.
    explained: f64,
}

impl<'t> Binned<'t> {
    fn new(axis: &Axis, target: &'t Target) -> Binned<'t> {
        let mut tallies = vec![Tally::default(); axis.ranks.iter().max().map_or(1, |last| *last as usize + 1)];
        let mut squares = 0.0;
        for (row, y) in target.rows.iter().zip(&target.y) {
            let excess = f64::from(*y) - target.mean;
            let tally = &mut tallies[axis.ranks[*row as usize] as usize];
            tally.rows += 1;
            tally.excess += excess;
            squares += excess * excess;
        }
        let bin_of = match &tallies[1..] {
            values if values.len() <= MOST_VALUES => (0..tallies.len()).collect(),
            values if axis.has_ranges => ranges(values),
            values => outstanding(values),
        };
        let mut bins = vec![Tally::default(); bin_of.iter().max().map_or(0, |last| last + 1)];
        for (bin, tally) in bin_of.iter().zip(&tallies) {
            bins[*bin].rows += tally.rows;
            bins[*bin].excess += tally.excess;
        }
        Binned { target, bin_of, explained: bins.iter().map(Tally::weight).sum::<f64>() / squares }
    }
}

/// The bin of null, and then of each value. A value that has a tenth of the rows, as 0 often does, is a range by itself.
fn ranges(values: &[Tally]) -> Vec<usize> {
    let rows: usize = values.iter().map(|value| value.rows).sum();
    let stretch = |before: usize| CUTS.partition_point(|cut| cut * rows <= 1000 * before);
    let mut bin_of = vec![0];
    let mut bin = 0;
    let mut start = 0;
    let mut before = 0;
    let mut follows_heavy = true;
    for value in values {
        let is_heavy = 10 * value.rows >= rows;
        let is_full = stretch(before) > stretch(start) && (before - start).min(rows - before) >= LEAST_IN_RANGE;
        if is_heavy || follows_heavy || is_full {
            bin += 1;
            start = before;
        }
        bin_of.push(bin);
        before += value.rows;
        follows_heavy = is_heavy;
    }
    bin_of
}

/// The bin of null, and then of each value. Those that depart most from the mean have their own, and the rest share one.
fn outstanding(values: &[Tally]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..values.len()).collect();
    order.sort_by(|a, b| values[*b].weight().total_cmp(&values[*a].weight()));
    let mut bin_of = vec![MOST_VALUES; values.len() + 1];
    bin_of[0] = 0;
    for (bin, value) in (1..MOST_VALUES).zip(order) {
        bin_of[value + 1] = bin;
    }
    bin_of
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(rows: &[usize]) -> Vec<usize> {
        let bin_of = ranges(&Vec::from_iter(rows.iter().map(|rows| Tally { rows: *rows, excess: 0.0 })));
        let mut sizes = vec![0; bin_of[rows.len()]];
        for (bin, rows) in bin_of[1..].iter().zip(rows) {
            sizes[bin - 1] += rows;
        }
        sizes
    }

    #[test]
    fn ranges_are_finer_in_the_tails_and_a_common_value_stands_alone() {
        assert_eq!(sizes(&[1; 1000]), [10, 40, 50, 100, 100, 100, 100, 100, 100, 100, 100, 50, 40, 10]);
        assert_eq!(sizes(&[&[1, 1, 898][..], &[1; 100]].concat()), [2, 898, 50, 40, 10]);
    }
}
