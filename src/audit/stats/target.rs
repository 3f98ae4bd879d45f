//! What there is to predict, and how well one column does so on rows that it has not seen.
//!
//! A label gives one or more targets: each class against the rest, or the rank of a number. Both are scored by how
//! the label goes with the rank of a prediction, which is the AUC for a class and Spearman's correlation for a number.

use std::ops::Range;

use libm::sqrt;

use super::groups::{Groups, Likeness};
use super::power::Power;
use super::ranked::Ranked;
use crate::value::{Column, Type, Value, key};

/// Each row is scored by what the other parts say of its value.
pub const PARTS: usize = 5;
const MOST_CLASSES: usize = 20;
/// A smaller class cannot be in every part, and some column would sort its rows to one end by luck.
const LEAST_CLASS: u32 = PARTS as u32;

pub struct Target {
    /// The label's place in the frame.
    pub label: usize,
    /// `fraud = true`, or the label's name if the target is its rank.
    pub title: String,
    pub is_class: bool,
    /// The places in the sample that have a label, in time order. All that follows goes by these.
    pub rows: Vec<u32>,
    /// 1 for the class, which is never the majority, and else 0; or the rank from 0 to 1.
    pub y: Vec<f32>,
    pub parts: Vec<u8>,
    pub mean: f64,
    /// The groups of rows that share much of their target, if there are any.
    groups: Option<(Groups, Likeness)>,
}

impl Target {
    pub fn all(label: usize, name: &str, column: &Column) -> Vec<Target> {
        let ranked = Ranked::new(column);
        let rows: Vec<u32> = column.valid().set_indices_u32().collect();
        let counts = ranked.counts();
        let target = |title, is_class, y: &dyn Fn(usize) -> f32| {
            let y: Vec<f32> = rows.iter().map(|row| y(ranked.ranks[*row as usize] as usize)).collect();
            let mean = y.iter().map(|y| f64::from(*y)).sum::<f64>() / y.len() as f64;
            Target { label, title, is_class, rows: rows.clone(), parts: scatter(&y), y, mean, groups: None }
        };
        let value = |rank| column.get(ranked.ranks.iter().position(|own| *own as usize == rank).unwrap_or(0));
        let class = |rank: usize| {
            let is_minority = 2 * counts[rank] as usize <= rows.len();
            let title = format!("{name} {} {}", if is_minority { "=" } else { "<>" }, value(rank).shown());
            target(title, true, &|own| f32::from((own == rank) == is_minority))
        };
        let mut common: Vec<usize> = (1..=ranked.distinct).rev().collect();
        common.sort_by_key(|rank| std::cmp::Reverse(counts[*rank]));
        let classes = match column.ty {
            _ if ranked.distinct < 2 => return Vec::new(),
            _ if ranked.distinct == 2 && counts[1].min(counts[2]) < 2 => return Vec::new(),
            _ if ranked.distinct == 2 => return vec![class(if counts[1] < counts[2] { 1 } else { 2 })],
            // Small integers may be counts or the codes of classes.
            Type::Int if ranked.distinct <= MOST_CLASSES => ranked.distinct,
            _ if !ranked.ordered => MOST_CLASSES,
            // Where an amount is often nothing, whether it is nothing is half of the question.
            _ => usize::from(
                value(common[0]).as_f64() == Value::Int(0).as_f64() && 10 * counts[common[0]] as usize > rows.len(),
            ),
        };
        let middles: Vec<f32> = counts[1..]
            .iter()
            .scan(0, |before, count| {
                Some((std::mem::replace(before, *before + count) as f32 + *count as f32 / 2.0) / rows.len() as f32)
            })
            .collect();
        let number = ranked.ordered.then(|| target(name.into(), false, &|rank| middles[rank - 1]));
        let classes = common.into_iter().take(classes).filter(|rank| {
            let is_large = |size: u32| size >= LEAST_CLASS;
            is_large(counts[*rank]) && is_large(rows.len() as u32 - counts[*rank])
        });
        number.into_iter().chain(classes.map(class)).collect()
    }

    /// Deals whole groups into the parts, if the target is alike within those of any grouping.
    pub fn grouped(self, groupings: &[Groups]) -> Target {
        let Some((groups, likeness)) = Groups::likest(groupings, &self.rows, &self.y) else { return self };
        let totals = groups.totals(&self.y);
        let means: Vec<f32> =
            totals.iter().map(|(rows, sum)| if *rows > 0.0 { sum / rows } else { 2.0 } as f32).collect();
        let part_of = scatter(&means);
        let parts = groups.of.iter().map(|group| part_of[*group as usize]).collect();
        Target { parts, groups: Some((groups, likeness)), ..self }
    }

    pub fn held_out_together(&self) -> Option<&str> {
        self.groups.as_ref().map(|(groups, _)| groups.title.as_str())
    }

    /// How many rows say only as much as one independent row, of how something goes with the target. This is
    /// Moulton's factor, which is 1 unless both are alike within groups. `value` takes a place in the sample.
    pub fn repeats(&self, value: impl Fn(usize) -> f32) -> f64 {
        let Some((groups, own)) = &self.groups else { return 1.0 };
        let values: Vec<f32> = self.rows.iter().map(|place| value(*place as usize)).collect();
        1.0 + (own.size - 1.0) * own.correlation * groups.likeness(&values).correlation
    }

    pub fn repeats_of(&self, column: &Ranked) -> f64 {
        self.repeats(|place| column.ranks[place] as f32)
    }

    /// The places in the sample of two rows with the highest score, and of one with the lowest.
    pub fn ends(&self, scores: &[f32]) -> [u32; 3] {
        let mut order: Vec<usize> = (0..scores.len()).collect();
        order.sort_by(|a, b| scores[*b].total_cmp(&scores[*a]));
        [order[0], order[1], order[order.len() - 1]].map(|at| self.rows[at])
    }

    /// The better of two predictions: by the mean of the row's value or range in the other parts, or by its rank.
    pub fn predict(&self, column: &Ranked) -> (Vec<f32>, Power) {
        let scored = |scores: Vec<f32>| (self.power(&scores, 0..scores.len()), scores);
        let (power, scores) = match column.ordered {
            false => scored(self.by_value(column)),
            true => {
                let both = [scored(self.by_value(&column.ranges())), scored(self.by_rank(column))];
                both.into_iter().max_by(|a, b| a.0.value.total_cmp(&b.0.value)).unwrap_or_default()
            }
        };
        (scores, power)
    }

    /// For each rank and part, its rows and the sum of their targets.
    pub fn tally(&self, column: &Ranked) -> Vec<[(f32, f32); PARTS]> {
        let mut tally = vec![[(0.0, 0.0); PARTS]; column.distinct + 1];
        for ((row, y), part) in self.rows.iter().zip(&self.y).zip(&self.parts) {
            let cell = &mut tally[column.ranks[*row as usize] as usize][*part as usize];
            *cell = (cell.0 + 1.0, cell.1 + y);
        }
        tally
    }

    fn by_value(&self, column: &Ranked) -> Vec<f32> {
        let tally = self.tally(column);
        let score = |(row, part): (&u32, &u8)| {
            let (rows, sum) = without(&tally[column.ranks[*row as usize] as usize], *part as usize);
            (sum + self.mean as f32) / (rows + 1.0)
        };
        self.rows.iter().zip(&self.parts).map(score).collect()
    }

    /// All that is fitted here is two signs: which way the column points, and at which end null belongs.
    fn by_rank(&self, column: &Ranked) -> Vec<f32> {
        let ranks = || self.rows.iter().map(|row| column.ranks[*row as usize]);
        let mut slope = 0.0;
        let mut null = 0.0;
        let middle = ranks().map(f64::from).sum::<f64>() / ranks().filter(|rank| *rank > 0).count() as f64;
        for (rank, y) in ranks().zip(&self.y) {
            let excess = f64::from(*y) - self.mean;
            if rank == 0 { null += excess } else { slope += excess * (f64::from(rank) - middle) }
        }
        let [slope, null] = [slope, null].map(|lean| lean.signum() as f32);
        ranks().map(|rank| if rank == 0 { null * f32::MAX } else { slope * rank as f32 }).collect()
    }

    /// How well the scores predict in a stretch of the rows.
    pub fn power(&self, scores: &[f32], stretch: Range<usize>) -> Power {
        let mut pairs: Vec<(f32, f32)> = stretch.map(|row| (scores[row], self.y[row])).collect();
        pairs.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let rows = pairs.len() as f64;
        let mean = pairs.iter().map(|pair| f64::from(pair.1)).sum::<f64>() / rows;
        let mut before = 0.0;
        let mut joint = 0.0;
        let mut of_ranks = 0.0;
        let mut of_y = 0.0;
        for tie in pairs.chunk_by(|a, b| a.0 == b.0) {
            let rank = (before + tie.len() as f64 / 2.0) / rows - 0.5;
            for excess in tie.iter().map(|pair| f64::from(pair.1) - mean) {
                (joint, of_ranks, of_y) = (joint + rank * excess, of_ranks + rank * rank, of_y + excess * excess);
            }
            before += tie.len() as f64;
        }
        let value = if self.is_class { 2.0 * joint / of_y } else { joint / sqrt(of_ranks * of_y) };
        Power {
            value: if value.is_finite() { value } else { 0.0 },
            rows,
            positives: self.is_class.then_some(mean * rows),
        }
    }
}

/// The rows and the sum of all parts but one.
pub fn without(parts: &[(f32, f32); PARTS], left_out: usize) -> (f32, f32) {
    let others = parts.iter().enumerate().filter(|(part, _)| *part != left_out);
    others.fold((0.0, 0.0), |all, (_, part)| (all.0 + part.0, all.1 + part.1))
}

/// Deals the rows into parts, in a seeded order and so that each part has the same mix of labels.
fn scatter(y: &[f32]) -> Vec<u8> {
    let mut order: Vec<(u32, u64, usize)> =
        y.iter().enumerate().map(|(row, y)| (y.to_bits(), key::mix(row as u64), row)).collect();
    order.sort_unstable();
    let mut parts = vec![0; y.len()];
    order.iter().enumerate().for_each(|(turn, (.., row))| parts[*row] = (turn % PARTS) as u8);
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ints(values: impl IntoIterator<Item = i64>) -> Column {
        Column::from_values(Type::Int, values.into_iter().map(Value::Int))
    }

    #[test]
    fn the_score_of_a_class_is_the_share_of_pairs_in_the_right_order() {
        let scores = [0.1, 0.4, 0.4, 0.8, 0.3, 0.9, 0.2];
        let labels = [0, 0, 1, 1, 0, 0, 1];
        let target = Target::all(0, "y", &ints(labels)).remove(0);
        // The positives beat 2 and a tie, 3, and 1 of the 4 negatives.
        assert!((target.power(&scores, 0..7).score() - 6.5 / 12.0).abs() < 1e-9);
    }

    #[test]
    fn the_score_of_a_number_is_spearmans() {
        let target = Target::all(0, "y", &ints([10, 20, 30, 40, 500])).remove(0);
        assert!((target.power(&[2.0, 1.0, 3.0, 5.0, 4.0], 0..5).score() - 0.8).abs() < 1e-6);
    }

    #[test]
    fn a_value_that_only_names_its_row_predicts_nothing() {
        let target =
            Target::all(0, "y", &ints((0..2000).map(|row| i64::from(key::mix(row).is_multiple_of(4))))).remove(0);
        let names = Column::from_values(Type::Text, (0..2000).map(|row| Value::text(&format!("r{row}"))));
        assert_eq!(target.predict(&Ranked::new(&names)).1.value, 0.0);
    }

    #[test]
    fn a_band_in_the_middle_is_found() {
        let target = Target::all(0, "y", &ints((0..6400).map(|row| i64::from((3000..3500).contains(&row))))).remove(0);
        assert!(target.predict(&Ranked::new(&ints(0..6400))).1.score() > 0.99);
    }
}
