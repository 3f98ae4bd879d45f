//! What there is to predict, and how well one column does so on rows that it has not seen.
//!
//! A label gives one or more targets: each class against the rest, or the rank of a number. Both are scored by how
//! the label goes with the rank of a prediction, which is the AUC for a class and Spearman's correlation for a number.

use std::ops::Range;

use libm::sqrt;

use super::bounds::least_where;
use super::ranked::Ranked;
use crate::value::{Column, Type, Value, key};

/// Each row is scored by what the other parts say of its value.
pub const PARTS: usize = 5;
const MOST_CLASSES: usize = 20;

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
}

/// 0 for no better than chance and 1 for perfect: the Gini coefficient `2 AUC - 1`, or the rank correlation.
#[derive(Clone, Copy, Default)]
pub struct Power {
    pub value: f64,
    rows: f64,
    /// `None` for a number.
    positives: Option<f64>,
}

impl Target {
    pub fn all(label: usize, name: &str, column: &Column) -> Vec<Target> {
        let ranked = Ranked::new(column);
        let rows: Vec<u32> = column.valid().set_indices_u32().collect();
        let counts = ranked.counts();
        let target = |title, is_class, y: &dyn Fn(usize) -> f32| {
            let y: Vec<f32> = rows.iter().map(|row| y(ranked.ranks[*row as usize] as usize)).collect();
            let mean = y.iter().map(|y| f64::from(*y)).sum::<f64>() / y.len() as f64;
            Target { label, title, is_class, rows: rows.clone(), parts: scatter(&y), y, mean }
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
        number.into_iter().chain(common.into_iter().take(classes).map(class)).collect()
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

impl Power {
    /// The standard error, were the true power this. For a class it is Hanley and McNeil's.
    pub fn error_at(&self, power: f64) -> f64 {
        let power = power.clamp(0.0, 1.0);
        let Some(positives) = self.positives else {
            return (1.0 - power * power) * sqrt(1.06 / (self.rows - 3.0).max(1e-9));
        };
        let auc = power.midpoint(1.0);
        let negatives = self.rows - positives;
        let spread = 1.0 + (positives - 1.0) * (1.0 - auc) / (2.0 - auc) + (negatives - 1.0) * auc / (1.0 + auc);
        2.0 * sqrt(auc * (1.0 - auc) * spread.max(1.0) / (positives * negatives).max(1e-9))
    }

    /// The least true power that lies within so many of its own standard errors.
    pub fn least(&self, sigmas: f64) -> f64 {
        match self.value > sigmas * self.error_at(0.0) {
            true => least_where(0.0, self.value, |power| self.value - power <= sigmas * self.error_at(power)),
            false => 0.0,
        }
    }

    /// Whether it is above another by so many standard errors.
    pub fn exceeds(&self, other: &Power, sigmas: f64) -> bool {
        self.value - other.value > sigmas * libm::hypot(self.error_at(self.value), other.error_at(other.value))
    }

    pub fn measure(&self) -> &'static str {
        if self.positives.is_some() { "AUC" } else { "rank correlation" }
    }

    /// A power on the scale of [`Power::measure`].
    pub fn scaled(&self, power: f64) -> f64 {
        if self.positives.is_some() { power.midpoint(1.0) } else { power }
    }

    pub fn score(&self) -> f64 {
        self.scaled(self.value.max(0.0))
    }
}

impl std::fmt::Display for Power {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {:.3}", self.measure(), self.score())
    }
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
