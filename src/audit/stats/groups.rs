//! Rows that belong together: those of one entity, or of one stretch of time.
//!
//! Where such rows share their label, any column that tells the groups apart can learn it by heart, and a thousand
//! rows may say no more than twenty. So whole groups are held out, and counts are cut to what they are worth.

use libm::sqrt;

use super::ranked::Ranked;
use crate::audit::frame::Frame;
use crate::base::parallel::par_map;
use crate::plan::Role;
use crate::value::{Column, key};

/// Fewer groups cannot be dealt into parts.
const LEAST_GROUPS: usize = 10;
/// Time is cut coarsely for seasons and trends, and finely for days that stand out.
const STRETCHES: [usize; 2] = [40, 400];
/// Below this correlation of the label within groups, there is nothing to learn by heart.
const LEAST_CORRELATION: f64 = 0.05;
/// A column is taken for the key of snapshots if chance would have put one value twice at one time this often.
const LEAST_CLASHES: f64 = 10.0;
const MOST_GUESSED_KEYS: usize = 3;

#[derive(Clone)]
pub struct Groups {
    /// What one group is, such as "the rows of one `card`".
    pub title: String,
    /// Each row's group, below `count`.
    pub of: Vec<u32>,
    pub count: usize,
}

/// How alike some values are within groups.
#[derive(Clone, Copy, Default)]
pub struct Likeness {
    /// The intraclass correlation, or 0 if chance explains it.
    pub correlation: f64,
    /// The size of the average row's group.
    pub size: f64,
}

impl Groups {
    /// The ways to group the sampled rows, which are in time order.
    pub fn all(frame: &Frame<'_>, rows: &[u32], ranked: &[Ranked]) -> Vec<Groups> {
        let mut entities = frame.keys();
        let time = frame.time().map(|time| &ranked[time]);
        if let Some(time) = time.filter(|_| frame.from_file) {
            let keys = frame.of_role(Role::Feature).filter(|column| is_snapshot_key(&ranked[*column], time));
            entities.extend(keys.take(MOST_GUESSED_KEYS).map(|column| frame.entity(column)));
        }
        let mut all = par_map(&entities, |entity| {
            let parts: Vec<Column> = entity.key.iter().map(|part| part.take(rows)).collect();
            let numbered = key::number_alone(&parts, rows.len(), false);
            let mut count = numbered.count;
            // A row with no key is a group of its own.
            let group = |own: &u32| {
                count += u32::from(*own >= numbered.count);
                if *own < numbered.count { *own } else { count - 1 }
            };
            let of = numbered.own.iter().map(group).collect();
            Groups { title: format!("the rows of one {}", entity.title), of, count: count as usize }
        });
        all.extend(time.into_iter().flat_map(|time| STRETCHES.map(|count| Groups::stretches(time, count))));
        all
    }

    /// Rows of one instant stay together.
    fn stretches(time: &Ranked, count: usize) -> Groups {
        let mut of = Vec::with_capacity(time.ranks.len());
        for instant in time.ranks.chunk_by(|a, b| a == b) {
            let stretch = of.len() * count / time.ranks.len();
            of.resize(of.len() + instant.len(), stretch as u32);
        }
        Groups { title: "the rows of one stretch of time".into(), of, count }
    }

    pub fn take(&self, rows: &[u32]) -> Groups {
        let of = rows.iter().map(|row| self.of[*row as usize]).collect();
        Groups { title: self.title.clone(), of, count: self.count }
    }

    /// The grouping in which a label is most alike, and of several that come near that, the coarsest.
    pub fn likest(all: &[Groups], rows: &[u32], y: &[f32]) -> Option<(Groups, Likeness)> {
        let measure = |groups: &Groups| {
            let groups = groups.take(rows);
            let likeness = groups.likeness(y);
            (groups, likeness)
        };
        let mut measured: Vec<_> = all.iter().map(measure).collect();
        let best = measured.iter().map(|(_, likeness)| likeness.correlation).fold(0.0, f64::max);
        measured.retain(|(_, likeness)| likeness.correlation >= LEAST_CORRELATION.max(best / 2.0));
        measured.into_iter().max_by(|a, b| a.1.size.total_cmp(&b.1.size))
    }

    /// For each group, its rows and the sum of their values.
    pub fn totals(&self, values: &[f32]) -> Vec<(f64, f64)> {
        let mut totals = vec![(0.0, 0.0); self.count];
        for (group, value) in self.of.iter().zip(values) {
            totals[*group as usize].0 += 1.0;
            totals[*group as usize].1 += f64::from(*value);
        }
        totals
    }

    /// By one-way analysis of variance.
    pub fn likeness(&self, values: &[f32]) -> Likeness {
        let mut totals = self.totals(values);
        totals.retain(|(rows, _)| *rows > 0.0);
        if totals.len() < LEAST_GROUPS || totals.len() == values.len() {
            return Likeness::default();
        }
        let rows = values.len() as f64;
        let groups = totals.len() as f64;
        let sum: f64 = totals.iter().map(|(_, sum)| sum).sum();
        let squares: f64 = values.iter().map(|value| f64::from(*value) * f64::from(*value)).sum();
        let explained: f64 = totals.iter().map(|(rows, sum)| sum * sum / rows).sum();
        let between = (explained - sum * sum / rows) / (groups - 1.0);
        let within = (squares - explained).max(0.0) / (rows - groups);
        let size = totals.iter().map(|(rows, _)| rows * rows).sum::<f64>() / rows;
        let usual_size = (rows - size) / (groups - 1.0);
        let is_sure = between > within * (1.0 + 3.0 * sqrt(2.0 / (groups - 1.0) + 2.0 / (rows - groups)));
        let correlation = (between - within) / (between + (usual_size - 1.0) * within);
        Likeness { correlation: if is_sure { correlation } else { 0.0 }, size }
    }
}

/// Whether each value comes back at many times, and never twice at one.
fn is_snapshot_key(column: &Ranked, time: &Ranked) -> bool {
    let rows = column.ranks.len();
    if column.distinct < LEAST_GROUPS || 2 * column.distinct > rows || 2 * time.distinct > rows {
        return false;
    }
    let mut last_seen = vec![u32::MAX; column.distinct + 1];
    let mut filled = column.ranks.iter().zip(&time.ranks).filter(|(rank, _)| **rank > 0);
    if filled.any(|(rank, time)| std::mem::replace(&mut last_seen[*rank as usize], *time) == *time) {
        return false;
    }
    let pairs = |counts: &[u32]| counts.iter().map(|count| f64::from(*count) * (f64::from(*count) - 1.0)).sum::<f64>();
    let all_pairs = rows as f64 * (rows as f64 - 1.0);
    pairs(&time.counts()) / 2.0 * pairs(&column.counts()[1..]) / all_pairs >= LEAST_CLASHES
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tens() -> Groups {
        Groups { title: String::new(), of: (0..1000).map(|row| row / 10).collect(), count: 100 }
    }

    #[test]
    fn values_that_go_by_group_are_wholly_alike_and_noise_is_not() {
        let coin = |seed: u64| (key::mix(seed + 1) % 2) as f32;
        let by_group = tens().likeness(&Vec::from_iter((0..1000).map(|row| coin(row / 10))));
        assert_eq!((by_group.correlation, by_group.size), (1.0, 10.0));
        assert_eq!(tens().likeness(&Vec::from_iter((0..1000).map(coin))).correlation, 0.0);
        assert_eq!(tens().likeness(&[1.0; 1000]).correlation, 0.0);
    }
}
