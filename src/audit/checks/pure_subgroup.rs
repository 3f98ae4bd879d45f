//! Values or a tail of one column in which nearly every row is of a minority class.
//!
//! The subgroup is chosen on four parts of the rows and counted on the fifth, in turn, so trying many costs no surety.

use crate::audit::finding::{Finding, Outcome};
use crate::audit::stats::bounds::odds;
use crate::audit::stats::{PARTS, Study, Target, without};
use crate::base::diagnostic::{grouped, listed, percent};
use crate::base::parallel::par_map;

const PURE: f64 = 0.8;
/// Where the class is common, honest columns reach [`PURE`]. So the odds must also be this many times the usual.
const LIFT: f64 = 20.0;
/// The least share of its class that a subgroup holds.
const LEAST_SHARE: f64 = 0.03;

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    High,
    Low,
    Values,
}

struct Subgroup<'s> {
    column: usize,
    target: &'s Target,
    shape: Shape,
    /// For each rank, whether it is in the subgroup that all rows choose.
    ranks: Vec<bool>,
    /// Held out.
    hits: f64,
    rows: f64,
}

fn least_rate(target: &Target) -> f64 {
    PURE.max(1.0 - 1.0 / (1.0 + LIFT * odds(target.mean)))
}

/// The ranks of a shape that hold the most hits beyond a rate, given each rank's rows and hits.
fn choose(shape: Shape, tally: &[(f32, f32)], rate: f32) -> Vec<bool> {
    let last = tally.len() - 1;
    let from_end = |rank: usize| if shape == Shape::High { last + 1 - rank } else { rank };
    if shape == Shape::Values {
        return tally.iter().map(|(rows, hits)| *hits > rate * (rows + 1.0)).collect();
    }
    let mut gain = 0.0;
    let mut best = (0.0, 0);
    for length in 1..=last {
        let (rows, hits) = tally[from_end(length)];
        gain += hits - rate * rows;
        best = if gain > best.0 { (gain, length) } else { best };
    }
    (0..=last).map(|rank| rank > 0 && from_end(rank) <= best.1).collect()
}

fn find<'s>(study: &Study<'_>, column: usize, target: &'s Target) -> Option<Subgroup<'s>> {
    let ranked = &study.ranked[column];
    let rate = least_rate(target);
    let tally = target.tally(ranked);
    let others: Vec<Vec<_>> =
        (0..=PARTS).map(|part| tally.iter().map(|parts| without(parts, part)).collect()).collect();
    let subgroup = |shape: Shape| {
        let mut rows = 0.0;
        let mut hits = 0.0;
        for part in 0..PARTS {
            for (parts, _) in tally.iter().zip(choose(shape, &others[part], rate as f32)).filter(|(_, chosen)| *chosen)
            {
                (rows, hits) = (rows + f64::from(parts[part].0), hits + f64::from(parts[part].1));
            }
        }
        let pure =
            study.surety(3).least_rate(hits, rows) > rate && hits >= LEAST_SHARE * target.mean * target.y.len() as f64;
        let ranks = pure.then(|| choose(shape, &others[PARTS], rate as f32))?;
        let repeats = target.repeats(|place| f32::from(ranks[ranked.ranks[place] as usize]));
        let is_sure = study.surety(3).least_rate(hits / repeats, rows / repeats) > rate;
        is_sure.then_some(Subgroup { column, target, shape, ranks, hits, rows })
    };
    let shapes =
        [Shape::High, Shape::Low, Shape::Values].into_iter().filter(|shape| ranked.ordered || *shape == Shape::Values);
    shapes.filter_map(subgroup).max_by(|a, b| a.hits.total_cmp(&b.hits))
}

impl Subgroup<'_> {
    /// Its rows of the class, as places in the sample.
    fn members(&self, study: &Study<'_>) -> impl Iterator<Item = u32> {
        let ranks = &study.ranked[self.column].ranks;
        let rows = self.target.rows.iter().zip(&self.target.y);
        rows.filter(|(row, y)| **y > 0.0 && self.ranks[ranks[**row as usize] as usize]).map(|(row, _)| *row)
    }

    fn describe(&self, study: &Study<'_>) -> String {
        let column = study.column(self.column);
        let mut values: Vec<_> = self.members(study).map(|row| column.get(row as usize)).collect();
        values.sort();
        values.dedup();
        match (self.shape, &values[..]) {
            (Shape::High, [least, _, ..]) => format!("is {} or more", least.shown()),
            (Shape::Low, [.., _, greatest]) => format!("is {} or less", greatest.shown()),
            (_, [only]) => format!("is {}", only.shown()),
            _ => format!("is one of {}", listed(values.iter().map(|value| value.shown()))),
        }
    }
}

pub fn run(study: &Study<'_>, outcome: &mut Outcome) {
    let classes: Vec<&Target> = study.targets.iter().filter(|target| target.is_class).collect();
    if classes.is_empty() {
        outcome.unchecked.push(study.lacks_targets().unwrap_or("no label has classes".into()));
    }
    let of_column = |(column, _): &(usize, _)| {
        // In an easy problem, every strong column has a pure end.
        let classes = classes.iter().filter(|target| !study.is_in_crowd(*column, target.label));
        classes.filter_map(|target| find(study, *column, target)).max_by(|a, b| a.hits.total_cmp(&b.hits))
    };
    let mut found: Vec<Subgroup<'_>> = par_map(&study.features, of_column).into_iter().flatten().collect();
    // A fold of a telling column often echoes it. The column itself comes first.
    found.sort_by(|a, b| {
        (study.member(a.column).folded.cmp(&study.member(b.column).folded)).then(b.hits.total_cmp(&a.hits))
    });
    while !found.is_empty() {
        let group = found.remove(0);
        let member = study.member(group.column);
        let target = group.target;
        let mut covered = vec![false; study.rows.len()];
        group.members(study).for_each(|row| covered[row as usize] = true);
        let is_echo = |other: &mut Subgroup<'_>| {
            let fresh = other.members(study).filter(|row| !covered[*row as usize]).count();
            study.member(other.column).folded
                && other.target.label == target.label
                && 2 * fresh < other.members(study).count()
        };
        let echoes: Vec<_> = found.extract_if(.., is_echo).map(|other| &study.member(other.column).name).collect();
        let message =
            format!("where `{}` {}, `{}` nearly always holds", member.name, group.describe(study), target.title);
        let finding = Finding::warn([&member.name], message)
            .evidence([
                format!(
                    "it holds in {} of {} such rows held out ({}), against {} of all rows",
                    grouped(group.hits as u64),
                    grouped(group.rows as u64),
                    percent(group.hits / group.rows),
                    percent(target.mean)
                ),
                format!(
                    "these are {} of the rows in which it holds",
                    percent(group.hits / (target.mean * target.y.len() as f64).round())
                ),
            ])
            .evidence((!echoes.is_empty()).then(|| format!("mostly the same rows stand out in {}", listed(echoes))))
            .examples(study.examples(group.members(study), &[group.column, target.label]))
            .fix(study.frame.remedy(group.column));
        outcome.findings.push(finding.at(member.span.as_ref()));
    }
}
