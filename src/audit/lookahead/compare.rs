//! Holds the output of one run against that of the run on the whole logs.

use std::ops::Range;

use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};

use crate::audit::foreign::{agree, both_empty};
use crate::audit::stats::sample;
use crate::base::parallel::par_map;
use crate::series::Series;
use crate::source::table::LooseTable;
use crate::time::Zone;
use crate::value::{Column, NONE, Type, Value};

/// What a run wrote, with its rows in the order of their askers.
pub struct Output {
    pub table: LooseTable,
    /// The rows that have an asker.
    rows: Vec<u32>,
    /// Where each asker's rows start in `rows`, and where the last one's end.
    starts: Vec<u32>,
}

impl Output {
    pub fn new(table: LooseTable, asker_of: &[u32], askers: usize) -> Output {
        let mut rows: Vec<u32> = (0..table.rows as u32).filter(|row| asker_of[*row as usize] != NONE).collect();
        rows.sort_by_key(|row| asker_of[*row as usize]);
        let mut starts = vec![0; askers + 1];
        for row in &rows {
            starts[asker_of[*row as usize] as usize + 1] += 1;
        }
        for asker in 0..askers {
            starts[asker + 1] += starts[asker];
        }
        Output { table, rows, starts }
    }

    pub fn matched(&self) -> usize {
        self.rows.len()
    }

    pub fn rows_of(&self, asker: usize) -> &[u32] {
        &self.rows[self.starts[asker] as usize..self.starts[asker + 1] as usize]
    }
}

/// How far two floats of one column may be apart by rounding alone, as when sums are taken in another order.
#[derive(Clone, Copy, Default)]
struct Noise {
    relative: f64,
    /// A sum that should come back to 0 keeps a trace of the column's usual values.
    absolute: f64,
}

impl Noise {
    fn of(series: &Series) -> Noise {
        if series.ty != Type::Float {
            return Noise::default();
        }
        let sampled = series.take(&sample(series.len(), 1024));
        let mut values: Vec<f64> = sampled.values().filter_map(|value| value.as_f64()).collect();
        values.retain(|value| value.is_finite());
        values.sort_by(f64::total_cmp);
        // Each value counts once, so that one which stands for "none" in many rows is still an outlier.
        let mut distinct = values.clone();
        distinct.dedup();
        let outliers = distinct.len().div_ceil(10);
        let usual = distinct.get(outliers..distinct.len() - outliers).unwrap_or_default();
        let spread = usual.first().zip(usual.last()).map_or(0.0, |(low, high)| high - low);
        let fits_32_bits =
            |value: &f64| f64::from(*value as f32) == *value || (*value as f32).to_string() == value.to_string();
        // Short decimals fit too, and are never the result of a long sum.
        let fills_32_bits = |value: &f64| format!("{:e}", *value as f32).find('e').is_some_and(|digits| digits >= 8);
        let is_single = values.iter().all(fits_32_bits)
            && 2 * values.iter().filter(|value| fills_32_bits(value)).count() > values.len();
        match is_single {
            true => Noise { relative: 2e-6, absolute: 2e-6 * spread },
            false => Noise { relative: 1e-9, absolute: 1e-7 * spread },
        }
    }

    fn same(self, whole: &Value, other: &Value, zone: Zone) -> bool {
        match (whole.as_f64(), other.as_f64()) {
            (Some(a), Some(b)) if matches!(whole, Value::Float(_)) || matches!(other, Value::Float(_)) => {
                // Counts and epoch times have no noise, even where nulls made floats of them.
                let are_whole = a.fract() == 0.0 && b.fract() == 0.0 && self.relative <= 1e-9 && a.abs() < 9e15;
                let allowed = self.relative.max(1e-9) * a.abs().min(b.abs()) + self.absolute;
                a == b || !are_whole && (a - b).abs() <= allowed
            }
            // A column's type can differ between runs, since nulls and the rows at hand decide it.
            _ => agree(whole, other, zone) || agree(other, whole, zone),
        }
    }
}

/// A cell that differs.
#[derive(Clone)]
pub struct Difference {
    pub asker: usize,
    pub whole: Value,
    pub other: Value,
}

pub struct Changes {
    /// By asker.
    pub changed: BooleanBuffer,
    pub first: Vec<Difference>,
}

pub struct Comparison {
    /// The askers that have as many rows in both outputs, and were compared.
    pub compared: BooleanBuffer,
    /// Those with more rows in the whole output, and those with fewer.
    pub come: Vec<usize>,
    pub go: Vec<usize>,
    /// For each of the columns that were asked about, if any cell differs.
    pub columns: Vec<Option<Changes>>,
}

/// The rows to compare, side by side.
#[derive(Default)]
struct Pairs {
    whole: Vec<u32>,
    other: Vec<u32>,
    /// Each asker, with its places in those.
    groups: Vec<(usize, Range<usize>)>,
}

/// Compares the rows of the askers that are `due`, in the columns that have these names.
pub fn compare(whole: &Output, other: &Output, due: &BooleanBuffer, columns: &[String], zone: Zone) -> Comparison {
    let mut compared = BooleanBufferBuilder::new(due.len());
    compared.append_n(due.len(), false);
    let mut pairs = Pairs::default();
    let mut come = Vec::new();
    let mut go = Vec::new();
    for asker in due.set_indices() {
        let ours = whole.rows_of(asker);
        let theirs = other.rows_of(asker);
        if ours.len() > theirs.len() {
            come.push(asker);
        } else if ours.len() < theirs.len() {
            go.push(asker);
        } else if !ours.is_empty() {
            compared.set_bit(asker, true);
            pairs.groups.push((asker, pairs.whole.len()..pairs.whole.len() + ours.len()));
            pairs.whole.extend(ours);
            pairs.other.extend(theirs);
        }
    }
    let column = |name: &String| changes(whole.table.find(name)?, other.table.find(name), &pairs, due.len(), zone);
    Comparison { compared: compared.finish(), come, go, columns: par_map(columns, column) }
}

/// A column that the other run lacks is the same where it holds nothing, as one for a category not yet seen does.
fn changes(whole: &Series, other: Option<&Series>, pairs: &Pairs, askers: usize, zone: Zone) -> Option<Changes> {
    if pairs.groups.is_empty() {
        return None;
    }
    let noise = Noise::of(whole);
    let ours = whole.take(&pairs.whole);
    let theirs =
        other.map_or_else(|| Column::all_null(ours.ty.clone(), pairs.other.len()), |other| other.take(&pairs.other));
    let unequal = ours.differs_from(&theirs);
    let same = |a: &Value, b: &Value| if other.is_some() { noise.same(a, b, zone) } else { both_empty(a, b) };
    let mut changed = BooleanBufferBuilder::new(askers);
    changed.append_n(askers, false);
    let mut first = Vec::new();
    for (asker, places) in pairs.groups.iter().filter(|(_, places)| places.clone().any(|place| unequal.value(place))) {
        // Rows that share a key may come in any order.
        let sorted = |column: &Column| {
            let mut values: Vec<Value> = places.clone().map(|place| column.get(place)).collect();
            values.sort();
            values
        };
        let mut cells = sorted(&ours).into_iter().zip(sorted(&theirs));
        if let Some((whole, other)) = cells.find(|(whole, other)| !same(whole, other)) {
            changed.set_bit(*asker, true);
            if first.len() < 3 {
                first.push(Difference { asker: *asker, whole, other });
            }
        }
    }
    (!first.is_empty()).then(|| Changes { changed: changed.finish(), first })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn noise(values: impl Iterator<Item = f64>) -> impl Fn(f64, f64) -> bool {
        let noise = Noise::of(&Column::from_values(Type::Float, values.map(Value::Float)).into());
        move |a, b| noise.same(&Value::Float(a), &Value::Float(b), Zone::UTC)
    }

    #[test]
    fn rounding_is_no_change_and_a_small_shift_is() {
        let doubles = noise((1..100).map(|n| f64::from(n) / 7.0));
        assert!(doubles(0.3, 0.1 + 0.2) && doubles(0.0, 1e-8) && !doubles(3.0001, 3.0002));
        let singles = noise((1..100).map(|n| f64::from(n as f32 / 7.0)));
        assert!(singles(f64::from(1.1_f32), f64::from(1.1_f32.next_up())) && !singles(3.0001, 3.0002));
        let epochs = noise((1..100).map(|n| 1.7e9 + f64::from(n) * 1e6));
        let with_sentinel = noise((1..100).map(|n| if n % 3 == 0 { 1e12 } else { f64::from(n) / 7.0 }));
        assert!(!with_sentinel(3.0001, 3.0002));
        assert!(!epochs(1.7e9, 1.7e9 + 1.0) && !epochs(1.0, f64::INFINITY));
    }
}
