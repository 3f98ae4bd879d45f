//! Rows that stand in more than one split.
//!
//! Where few combinations of values exist, rows repeat by chance. Such repeats are as common within the training
//! split as across splits, and their labels differ as any rows' do. Copies break one rule or the other.

use std::collections::BTreeMap;

use hashbrown::{HashMap, HashSet};

use crate::audit::finding::{Finding, Outcome};
use crate::audit::frame::Entity;
use crate::audit::stats::Study;
use crate::audit::stats::bounds::Surety;
use crate::base::diagnostic::{counted, part_of, percent};
use crate::base::parallel::par_map;
use crate::matrix::pairing::fingerprints;
use crate::plan::Role;
use crate::series::{BLOCK_ROWS, Series};
use crate::value::{Value, key};

/// The splits that a build writes, in order, and its word for a row that is in none.
const BUILT: [&str; 3] = ["train", "valid", "test"];
const PURGED: &str = "purged";
/// The most rows that are remembered. Of a longer matrix, a share is chosen by fingerprint, so copies stay together.
const MOST_ROWS: usize = 1 << 21;
/// Repeats across splits are suspect if they are this many times as common as those within the first predict.
const TIMES_CHANCE: f64 = 3.0;
const MOST_CHANCE: f64 = 0.1;
/// Or else if they are this share of the later rows, and their labels differ this many times less than any two rows'.
const LEAST_SHARE: f64 = 0.01;
const TIMES_AS_ALIKE: f64 = 20.0;
/// With a smaller share of distinct rows, the features just have few combinations.
const LEAST_DISTINCT: f64 = 0.2;

/// The split of each row, as a number from 0, which is the one to train on.
struct Splits<'a> {
    series: &'a Series,
    numbers: HashMap<u64, u32>,
    first: Value,
    purged: usize,
}

/// A row that is in a split. The order of the fields brings repeats together, the earliest split first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Row {
    features: u64,
    split: u32,
    row: u32,
    labels: u64,
}

#[derive(Default)]
struct Overlap {
    first_rows: usize,
    later_rows: usize,
    /// The pairs of a later row and a row of any split before its own.
    pairs_across: f64,
    distinct: usize,
    /// The rows of the first split that repeat another of its rows.
    repeats: usize,
    /// Each row that repeats one of an earlier split, and that one.
    copies: Vec<(u32, u32)>,
    /// Of the sets of equal rows that span splits, all and those with two labels.
    spanning: usize,
    differing: usize,
}

impl<'a> Splits<'a> {
    /// Splits with other names than a build's go by size.
    fn new(series: &'a Series) -> Splits<'a> {
        let mut sizes = HashMap::<u64, (Value, usize)>::new();
        for (block, names) in series.blocks().enumerate() {
            for (at, print) in fingerprints(&[(series, true)], block).into_iter().enumerate() {
                sizes.entry(print).or_insert_with(|| (names.get(at), 0)).1 += 1;
            }
        }
        let is_purged = |name: &Value| name.is_null() || name.as_str() == Some(PURGED);
        let (purged, mut kept): (Vec<_>, Vec<_>) = sizes.into_iter().partition(|(_, (name, _))| is_purged(name));
        kept.sort_by_key(|(_, (name, size))| {
            let built = BUILT.iter().position(|built| name.as_str() == Some(built));
            (built != Some(0), built, std::cmp::Reverse(*size), name.clone())
        });
        Splits {
            series,
            numbers: kept.iter().map(|(print, _)| *print).zip(0..).collect(),
            first: kept.first().map_or(Value::Null, |(_, (name, _))| name.clone()),
            purged: purged.iter().map(|(_, (_, size))| size).sum(),
        }
    }

    /// The rows that are in a split, or a share of them, with the fingerprints of two sets of columns.
    fn rows(&self, features: &[&Series], labels: &[&Series]) -> Vec<Row> {
        let one_in = self.series.len().div_ceil(MOST_ROWS).max(1) as u64;
        let of_block = |block: usize| {
            let prints = |columns: &[&Series]| {
                fingerprints(&columns.iter().map(|series| (*series, true)).collect::<Vec<_>>(), block)
            };
            let labels = prints(labels);
            let rows = prints(features).into_iter().zip(prints(&[self.series])).enumerate();
            let chosen = rows.filter(|(_, (features, _))| key::mix(*features).is_multiple_of(one_in));
            let row = |(at, (features, split)): (usize, (u64, u64))| {
                let row = (block * BLOCK_ROWS + at) as u32;
                Some(Row { features, split: *self.numbers.get(&split)?, row, labels: *labels.get(at).unwrap_or(&0) })
            };
            chosen.filter_map(row).collect::<Vec<_>>()
        };
        par_map(0..self.series.block_count(), of_block).into_iter().flatten().collect()
    }
}

impl Overlap {
    fn new(mut rows: Vec<Row>) -> Overlap {
        rows.sort_unstable();
        let mut overlap = Overlap::default();
        let mut sizes = BTreeMap::<u32, f64>::new();
        for row in &rows {
            *sizes.entry(row.split).or_default() += 1.0;
        }
        let mut earlier_rows = 0.0;
        for size in sizes.into_values() {
            overlap.pairs_across += earlier_rows * size;
            earlier_rows += size;
        }
        for equal in rows.chunk_by(|a, b| a.features == b.features) {
            let origin = &equal[0];
            let (own, later) = equal.split_at(equal.partition_point(|row| row.split == origin.split));
            let in_first = if origin.split == 0 { own.len() } else { 0 };
            overlap.distinct += 1;
            overlap.first_rows += in_first;
            overlap.later_rows += equal.len() - in_first;
            overlap.repeats += in_first.saturating_sub(1);
            overlap.copies.extend(later.iter().map(|copy| (copy.row, origin.row)));
            overlap.spanning += usize::from(!later.is_empty());
            overlap.differing += usize::from(later.first().is_some_and(|copy| copy.labels != origin.labels));
        }
        overlap.copies.sort_unstable();
        overlap
    }

    fn is_beyond_chance(&self) -> bool {
        let first_rows = self.first_rows.max(1) as f64;
        let chance_of_a_pair = 2.0 * self.repeats as f64 / (first_rows * first_rows);
        let expected = chance_of_a_pair * self.pairs_across;
        let chance = expected / self.later_rows.max(1) as f64;
        // A few repeats within a small first split may be missing by luck.
        let least = Surety::among(1).least_rate(self.copies.len() as f64, self.later_rows as f64);
        chance < MOST_CHANCE && self.copies.len() as f64 > TIMES_CHANCE * expected && least > chance
    }

    /// `unlike` is the chance that any two rows have different labels.
    fn keeps_labels(&self, unlike: f64) -> bool {
        let differing = Surety::among(1).greatest_rate(self.differing as f64, self.spanning as f64);
        self.copies.len() as f64 >= LEAST_SHARE * self.later_rows as f64
            && self.distinct as f64 >= LEAST_DISTINCT * (self.first_rows + self.later_rows) as f64
            && differing < unlike
            && TIMES_AS_ALIKE * (self.differing as f64) < unlike * self.spanning as f64
    }
}

/// The chance that two rows differ in the label that varies most.
fn chance_of_unlike_labels(study: &Study<'_>) -> f64 {
    let unlike = |label: usize| {
        let shares = study.ranked[label].counts().into_iter().map(|count| f64::from(count) / study.rows.len() as f64);
        1.0 - shares.map(|share| share * share).sum::<f64>()
    };
    study.frame.of_role(Role::Label).map(unlike).fold(0.0, f64::max)
}

pub fn run(study: &Study<'_>, outcome: &mut Outcome) {
    let frame = study.frame;
    let Some(column) = frame.of_role(Role::Split).next() else {
        return outcome.unchecked.push(match frame.from_file {
            true => "the rows have no splits: name their column with --split".into(),
            false => "the matrix has no splits: set matrix.split".into(),
        });
    };
    let member = study.member(column);
    let splits = Splits::new(&member.series);
    if frame.from_file && splits.numbers.len() < 2 {
        return outcome.unchecked.push(format!("`{}` names fewer than two splits", member.name));
    }
    let series = |column: usize| &study.member(column).series;
    // A copy gets a row number of its own.
    let features: Vec<_> = frame.of_role(Role::Feature).filter(|own| !study.counts_rows(*own)).map(series).collect();
    let labels: Vec<_> = frame.of_role(Role::Label).map(series).collect();
    let overlap = Overlap::new(splits.rows(&features, &labels));
    let first = &splits.first;
    let share = part_of(overlap.copies.len(), overlap.later_rows, "later row");
    let share = format!("the features of an earlier split's row recur in {share}");
    let keeps_labels = overlap.keeps_labels(chance_of_unlike_labels(study));
    if features.len() > 1 && (keeps_labels || overlap.is_beyond_chance()) {
        let example = |(row, origin): &(u32, u32)| {
            let mut example = frame.example(*row as usize, &[column]);
            example.values.push(("same as row".into(), Value::Int(i64::from(*origin) + 1)));
            example
        };
        let finding = Finding::warn(None::<String>, "the same rows stand in more than one split".into())
            .evidence([
                share,
                format!("within {first}, {} repeat", part_of(overlap.repeats, overlap.first_rows, "row")),
            ])
            .evidence(keeps_labels.then(|| "their labels repeat too, as they would not by chance".into()))
            .examples(overlap.copies.iter().map(example))
            .fix(match frame.from_file {
                true => "drop repeated rows before the split, and oversample only after it, within the training rows",
                false => "if events are logged twice, give the source an `id`, or use `distinct`",
            });
        outcome.findings.push(finding.at(member.span.as_ref()));
    } else if !overlap.copies.is_empty() {
        outcome.notes.push(format!("{share}, as they do within {first}"));
    }
    if !frame.from_file {
        let purged = counted(splits.purged as u64, "row");
        outcome.notes.push(format!("{purged} purged, since their labels settle in the next split"));
    }
    let entities = if frame.from_file { frame.keys() } else { frame.entities.clone() };
    outcome.notes.extend(entities.iter().filter_map(|entity| shared_keys(&splits, entity)));
}

/// A model that is to meet new customers is flattered by a test on the old ones.
fn shared_keys(splits: &Splits<'_>, entity: &Entity) -> Option<String> {
    let rows = splits.rows(&entity.key.iter().collect::<Vec<_>>(), &[]);
    let trained: HashSet<u64> = rows.iter().filter(|row| row.split == 0).map(|row| row.features).collect();
    let later = || rows.iter().filter(|row| row.split > 0);
    later().next()?;
    let share = later().filter(|row| trained.contains(&row.features)).count() as f64 / later().count() as f64;
    Some(format!("{} of the later rows share their {} with {}", percent(share), entity.title, splits.first))
}
