//! Pairs of columns that may tell together what neither tells alone, found without trying all pairs.
//!
//! If `a - b` decides the label, then either `a` or `b` goes with the label too, or both vary so much more than their
//! difference that they go with each other. So each column is paired with the few strongest, and with the few whose
//! order is most like its own or its reverse. Those are found by sorting signatures, a bit for each of some rows. Each
//! pair is then tried on a few hundred rows. The cost is `n log n` in the columns, and does not grow with the rows.

use libm::sqrt;

use super::{Study, Target, sample};
use crate::base::parallel::par_map;
use crate::plan::Role;
use crate::value::{Column, Type, Value};

/// The trial has this many rows, and some more of each class.
const ROWS: usize = 256;
const ROWS_OF_A_CLASS: usize = 32;
/// So many of the strongest columns are paired with every other, and so many with each other.
const LEADERS: usize = 4;
const STRONG: usize = 16;
/// Signatures are sorted in this many ways, and each is compared with this many that follow it.
const SORTS: u32 = 16;
const NEIGHBOURS: usize = 8;
const PARTNERS: usize = 4;
/// Partners differ in at most this many of their 128 bits, as a correlation of 0.7 would have it.
const MOST_DIFFERENT: u32 = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Formula {
    Difference,
    Distance,
    Sum,
    Ratio,
    Product,
}

/// What a column measures. Only columns of one kind are paired.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Number,
    Instant,
    Length,
}

/// A pair, and how it did in the trial.
pub struct Candidate {
    /// Places in the frame.
    pub columns: [usize; 2],
    pub formula: Formula,
    /// Its place among the study's targets.
    pub target: usize,
    pub score: f64,
}

struct Operand {
    column: usize,
    kind: Kind,
    /// In the trial's rows.
    values: Vec<f64>,
    /// For each of some rows, whether the value is above the median.
    signature: u128,
}

impl Formula {
    /// NaN stands for null.
    pub fn apply(self, a: f64, b: f64) -> f64 {
        match self {
            Formula::Difference => a - b,
            Formula::Distance => (a - b).abs(),
            Formula::Sum => a + b,
            Formula::Ratio => a / b,
            Formula::Product => a * b,
        }
    }

    pub fn written(self, a: &str, b: &str) -> String {
        match self {
            Formula::Difference => format!("{a} - {b}"),
            Formula::Distance => format!("abs({a} - {b})"),
            Formula::Sum => format!("{a} + {b}"),
            Formula::Ratio => format!("{a} / {b}"),
            Formula::Product => format!("{a} * {b}"),
        }
    }
}

impl Kind {
    fn of(ty: &Type) -> Option<Kind> {
        match ty {
            Type::Int | Type::Float => Some(Kind::Number),
            Type::Time | Type::Date => Some(Kind::Instant),
            Type::Interval => Some(Kind::Length),
            _ => None,
        }
    }

    fn formulas(self) -> &'static [Formula] {
        match self {
            Kind::Number => &[Formula::Difference, Formula::Sum, Formula::Ratio, Formula::Product, Formula::Distance],
            Kind::Instant => &[Formula::Difference, Formula::Distance],
            Kind::Length => &[Formula::Difference, Formula::Sum, Formula::Ratio],
        }
    }
}

/// Numbers as they are, times and dates in microseconds, and null as NaN.
pub fn magnitudes(column: &Column) -> Vec<f64> {
    let magnitude = |value: Value| match value {
        Value::Date(days) => Some(days as f64 * crate::time::DAY as f64),
        Value::Time(micros) | Value::Interval(micros) => Some(micros as f64),
        other => other.as_f64(),
    };
    column.values().map(|value| magnitude(value).unwrap_or(f64::NAN)).collect()
}

/// For each likely pair, the formula and the target with which it does best, if `is_promising` keeps any.
pub fn screen(study: &Study<'_>, is_promising: impl Fn(&Candidate) -> bool + Sync) -> Vec<Candidate> {
    let places = trial_places(study);
    let operands = operands(study, &places);
    let answers: Vec<Vec<f32>> = study.targets.iter().map(|target| answers(target, &places)).collect();
    let best = |[a, b]: [usize; 2]| {
        let [a, b] = [&operands[a], &operands[b]];
        let mut best: Option<Candidate> = None;
        for formula in a.kind.formulas() {
            let ranks = mid_ranks(a.values.iter().zip(&b.values).map(|(a, b)| formula.apply(*a, *b)));
            for (target, answers) in answers.iter().enumerate() {
                let score = score(&ranks, answers, study.targets[target].is_class);
                let candidate = Candidate { columns: [a.column, b.column], formula: *formula, target, score };
                if best.as_ref().is_none_or(|best| score > best.score) && is_promising(&candidate) {
                    best = Some(candidate);
                }
            }
        }
        best
    };
    par_map(likely_pairs(&operands), best).into_iter().flatten().collect()
}

fn trial_places(study: &Study<'_>) -> Vec<u32> {
    let some_of =
        |places: &[u32], size| Vec::from_iter(sample(places.len(), size).iter().map(|at| places[*at as usize]));
    let mut places = Vec::new();
    for targets in study.targets.chunk_by(|a, b| a.label == b.label) {
        places.extend(some_of(&targets[0].rows, ROWS));
    }
    for class in study.targets.iter().filter(|target| target.is_class) {
        let members = class.rows.iter().zip(&class.y).filter(|(_, y)| **y > 0.0).map(|(place, _)| *place);
        places.extend(some_of(&members.collect::<Vec<_>>(), ROWS_OF_A_CLASS));
    }
    places.sort_unstable();
    places.dedup();
    places
}

/// A target in the trial's rows, and NaN where it has no label.
fn answers(target: &Target, places: &[u32]) -> Vec<f32> {
    places.iter().map(|place| target.rows.binary_search(place).map_or(f32::NAN, |at| target.y[at])).collect()
}

/// The features that can be reckoned with, strongest first, and then the time.
fn operands(study: &Study<'_>, places: &[u32]) -> Vec<Operand> {
    let rows: Vec<u32> = places.iter().map(|place| study.rows[*place as usize]).collect();
    let strength = |powers: &[super::Power]| powers.iter().map(|power| power.value).fold(0.0, f64::max);
    let mut features: Vec<_> = study.features.iter().map(|(column, powers)| (*column, strength(powers))).collect();
    features.sort_by(|a, b| b.1.total_cmp(&a.1));
    let columns = features.into_iter().map(|(column, _)| column).chain(study.frame.of_role(Role::Time));
    let operand = |column: usize| {
        let series = &study.member(column).series;
        let kind = Kind::of(&series.ty).filter(|_| study.ranked[column].distinct > 1)?;
        let values = magnitudes(&series.take(&rows));
        Some(Operand { column, kind, signature: signature(&values), values })
    };
    par_map(Vec::from_iter(columns), operand).into_iter().flatten().collect()
}

fn signature(values: &[f64]) -> u128 {
    let mut sorted: Vec<f64> = values.iter().copied().filter(|value| !value.is_nan()).collect();
    sorted.sort_unstable_by(f64::total_cmp);
    let median = sorted.get(sorted.len() / 2).copied().unwrap_or(0.0);
    // The rows are in time order, and any run of bits should span it.
    let mut rows = sample(values.len(), u128::BITS as usize);
    rows.sort_by_key(|row| crate::value::key::mix(u64::from(*row)));
    let bits = rows.iter().cycle().take(u128::BITS as usize);
    bits.fold(0, |bits, row| bits << 1 | u128::from(values[*row as usize] > median))
}

/// As places among the operands, the stronger first.
fn likely_pairs(operands: &[Operand]) -> Vec<[usize; 2]> {
    let mut pairs = Vec::new();
    for kind in [Kind::Number, Kind::Instant, Kind::Length] {
        let own: Vec<usize> = (0..operands.len()).filter(|at| operands[*at].kind == kind).collect();
        for (standing, strong) in own.iter().enumerate().take(STRONG) {
            let end = if standing < LEADERS { own.len() } else { own.len().min(STRONG) };
            pairs.extend(own[standing + 1..end].iter().map(|other| [*strong, *other]));
        }
        let signatures: Vec<u128> = own.iter().map(|at| operands[*at].signature).collect();
        pairs.extend(alike(&signatures).into_iter().map(|pair| pair.map(|at| own[at])));
    }
    pairs.sort_unstable();
    pairs.dedup();
    pairs
}

/// Each signature with the few that are nearest to it or to its complement.
fn alike(signatures: &[u128]) -> Vec<[usize; 2]> {
    let mut near = vec![Vec::new(); signatures.len()];
    let mut order: Vec<usize> = (0..signatures.len()).collect();
    for sort in 0..SORTS {
        order.sort_by_key(|at| {
            let turned = signatures[*at].rotate_left(sort * u128::BITS / SORTS);
            turned.min(!turned)
        });
        for (place, a) in order.iter().enumerate() {
            for b in order[place + 1..].iter().take(NEIGHBOURS) {
                let different = signatures[*a] ^ signatures[*b];
                let distance = different.count_ones().min(different.count_zeros());
                if distance <= MOST_DIFFERENT {
                    near[*a].push((distance, *b));
                    near[*b].push((distance, *a));
                }
            }
        }
    }
    let nearest = |(own, mut others): (usize, Vec<(u32, usize)>)| {
        others.sort_unstable();
        others.dedup();
        others.into_iter().take(PARTNERS).map(move |(_, other)| [own.min(other), own.max(other)])
    };
    near.into_iter().enumerate().flat_map(nearest).collect()
}

/// The rows that have a value, each with its rank.
fn mid_ranks(values: impl Iterator<Item = f64>) -> Vec<(usize, f64)> {
    let mut sorted: Vec<(usize, f64)> = values.enumerate().filter(|(_, value)| !value.is_nan()).collect();
    sorted.sort_unstable_by(|a, b| a.1.total_cmp(&b.1).then(a.0.cmp(&b.0)));
    let mut before = 0.0;
    for tie in sorted.chunk_by_mut(|a, b| a.1 == b.1) {
        let size = tie.len() as f64;
        tie.iter_mut().for_each(|(_, rank)| *rank = before + size / 2.0);
        before += size;
    }
    sorted
}

/// The AUC or the rank correlation, whichever way the ranks point.
fn score(ranks: &[(usize, f64)], answers: &[f32], is_class: bool) -> f64 {
    let mut rows = 0.0;
    let mut sums = [0.0; 2];
    let mut squares = [0.0; 2];
    let mut products = 0.0;
    for (row, rank) in ranks {
        let y = f64::from(answers[*row]);
        if !y.is_nan() {
            rows += 1.0;
            sums = [sums[0] + rank, sums[1] + y];
            squares = [squares[0] + rank * rank, squares[1] + y * y];
            products += rank * y;
        }
    }
    let joint = (products - sums[0] * sums[1] / rows).abs();
    let [of_ranks, of_y] = [0, 1].map(|side| squares[side] - sums[side] * sums[side] / rows);
    let score = if is_class { 0.5 + joint / (of_y * ranks.len() as f64) } else { joint / sqrt(of_ranks * of_y) };
    if score.is_finite() && ranks.len() >= ROWS_OF_A_CLASS { score } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::key::mix;

    #[test]
    fn a_near_copy_and_a_near_complement_are_found_among_thousands() {
        let noise = |seed: u64| u128::from(mix(2 * seed + 1)) << 64 | u128::from(mix(2 * seed + 2));
        let mut signatures: Vec<u128> = (0..3000).map(noise).collect();
        let few_bits = noise(5000) & noise(5001) & noise(5002) & noise(5003);
        signatures[2900] = signatures[17] ^ few_bits;
        signatures[1500] = !signatures[40] ^ few_bits;
        let mut pairs = alike(&signatures);
        pairs.sort_unstable();
        pairs.dedup();
        assert!(pairs.contains(&[17, 2900]) && pairs.contains(&[40, 1500]), "{pairs:?}");
        assert!(pairs.len() < 5, "chance makes few others: {pairs:?}");
    }

    #[test]
    fn the_trial_scores_as_the_study_does_in_either_direction() {
        let answers = [0.0, 0.0, 1.0, 1.0, 0.0, 0.0, 1.0].repeat(5);
        for sign in [1.0, -1.0] {
            let values = [0.1, 0.4, 0.4, 0.8, 0.3, 0.9, 0.2].repeat(5);
            let ranks = mid_ranks(values.into_iter().map(|value| sign * value));
            assert!((score(&ranks, &answers, true) - 6.5 / 12.0).abs() < 1e-9);
        }
    }
}
