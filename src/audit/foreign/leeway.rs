//! How another tool stores a column: in single precision, rounded, or with its nulls filled.
//!
//! Each makes a cell a function of its point-in-time value, so none can leak. A mistake is still named behind them.

use super::agree::{agree, both_empty};
use crate::audit::stats::sample;
use crate::series::Series;
use crate::time::Zone;
use crate::value::Value;

/// The rows from which precision is judged, and the nulls from which the filler is.
const JUDGED: usize = 2000;
/// A few roundings of a float32, relative.
const SINGLE: f64 = 1e-6;
const MOST_DECIMALS: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Excuse {
    Float32,
    Rounded,
    Filled,
}

pub struct Leeway {
    zone: Zone,
    is_single: bool,
    /// The most that any of their values has, if that is few.
    pub decimals: Option<usize>,
    pub filler: Option<Filler>,
}

/// Their commonest value where ours is null.
pub struct Filler {
    pub value: Value,
    /// Whether it stands in all such cells. If only in some, then which ones may tell of the future.
    pub is_everywhere: bool,
    pub cells: usize,
}

/// The value as a float32 prints, if it is one. A text file holds those digits, and a typed file its exact value.
fn as_single(x: f64) -> Option<String> {
    let digits = (x as f32).to_string();
    (f64::from(x as f32) == x || digits.parse() == Ok(x)).then_some(digits)
}

impl Leeway {
    /// `nulls` are their values in the matched rows where ours is null.
    pub fn new(theirs: &Series, mut nulls: impl Iterator<Item = Value>, zone: Zone) -> Leeway {
        let judged = theirs.take(&sample(theirs.len(), JUDGED));
        let numbers = Vec::from_iter(judged.values().filter_map(|value| value.as_f64()));
        let singles: Option<Vec<String>> = numbers.iter().map(|x| as_single(*x)).collect();
        let is_single = singles.is_some();
        let digits = singles.unwrap_or_else(|| numbers.iter().map(f64::to_string).collect());
        let decimals = digits.iter().map(|digits| digits.split_once('.').map_or(0, |(_, after)| after.len())).max();

        let mut first = Vec::from_iter(nulls.by_ref().take(JUDGED));
        first.sort();
        let commonest = first.chunk_by(|a, b| a == b).max_by_key(|run| run.len()).filter(|run| !run[0].is_null());
        let filler = commonest.map(|run| Filler {
            value: run[0].clone(),
            is_everywhere: run.len() == first.len() && nulls.all(|value| value == run[0]),
            cells: run.len(),
        });
        Leeway { zone, is_single, decimals: decimals.filter(|decimals| *decimals <= MOST_DECIMALS), filler }
    }

    /// Why two values that do not agree are the same all the same.
    pub fn excuse(&self, ours: &Value, theirs: &Value) -> Option<Excuse> {
        match (ours, theirs) {
            (Value::Null, _) => self.is_blank(theirs).then_some(Excuse::Filled),
            (Value::Float(_) | Value::Int(_), Value::Float(_)) | (Value::Float(_), Value::Int(_)) => {
                let ours = ours.as_f64().filter(|ours| ours.is_finite())?;
                let gap = (ours - theirs.as_f64()?).abs();
                let noise = ours.abs() * if self.is_single { SINGLE } else { 1e-12 };
                if gap <= noise && matches!(theirs, Value::Float(_)) {
                    return Some(Excuse::Float32);
                }
                (gap <= 0.5 * libm::pow(0.1, self.decimals? as f64) + noise).then_some(Excuse::Rounded)
            }
            _ => None,
        }
    }

    /// Whether their value stands for none.
    pub fn is_blank(&self, theirs: &Value) -> bool {
        theirs.is_null() || self.filler.as_ref().is_some_and(|filler| filler.is_everywhere && filler.value == *theirs)
    }

    /// Whether a value that was computed with some mistake could have been stored as theirs.
    pub fn allows(&self, value: &Value, theirs: &Value) -> bool {
        agree(value, theirs, self.zone)
            || both_empty(value, theirs)
            || self.excuse(value, theirs).is_some()
            || value.is_null() && self.filler.as_ref().is_some_and(|filler| filler.value == *theirs)
    }
}

impl Filler {
    /// Whether it has the digits of a mean, and not of a number that someone typed.
    pub fn looks_computed(&self) -> bool {
        matches!(self.value, Value::Float(x) if ((10.0 * x).round() - 10.0 * x).abs() > 1e-5)
    }

    /// Whether it is in so few cells that they could have been filled one by one.
    pub fn may_be_chance(&self) -> bool {
        self.cells < 10 && self.value.as_f64().is_none_or(|x| x > 0.0)
    }
}
