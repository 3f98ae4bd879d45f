//! Logs that are a regular calendar, as a forecast's are: a row for each shop and day.

use std::collections::BTreeMap;

use super::askers::Askers;
use super::copies::Input;
use crate::matrix::pairing::fingerprints;
use crate::plan::Field;
use crate::series::Series;
use crate::spec::Spec;
use crate::spec::sql::Expr;
use crate::time::{DAY, HOUR};

/// Whether rows ask at a fixed step. The calendar may skip some, such as weekends.
pub fn is_regular(askers: &Askers) -> bool {
    let steps = askers.all.windows(2).map(|pair| pair[1].instant - pair[0].instant).filter(|step| *step > 0);
    let mut steps: Vec<i64> = steps.collect();
    steps.sort_unstable();
    let Some(&usual) = steps.get(steps.len() / 2) else { return true };
    // Months differ in length, and so do days where the clocks change.
    let slack = match usual {
        _ if usual >= 27 * DAY => 3 * DAY + HOUR,
        _ if usual >= DAY - HOUR => HOUR,
        _ => 0,
    };
    4 * steps.iter().filter(|step| (**step - usual).abs() <= slack).count() >= 3 * steps.len()
}

/// Whether most instants have the very values that the one before had, as a column of shops does.
fn repeats_each_instant(series: &Series, instants: &[i64]) -> bool {
    let prints = (0..series.block_count()).flat_map(|block| fingerprints(&[(series, true)], block));
    let mut sums: BTreeMap<i64, u64> = BTreeMap::new();
    for (instant, print) in instants.iter().zip(prints) {
        let sum = sums.entry(*instant).or_default();
        *sum = sum.wrapping_add(print);
    }
    let repeats = sums.values().zip(sums.values().skip(1)).filter(|(earlier, later)| earlier == later).count();
    2 * repeats >= sums.len()
}

/// The keys of the columns that say what happened in a row, and not which row it is. Late columns have times of their
/// own, and are left out.
pub fn measures(input: &Input<'_>, spec: &Spec, askers: &Askers) -> Vec<String> {
    let keys = &input.log.schema.keys;
    let Some(timing) = &input.source.timing else { return Vec::new() };
    let in_times = timing.time.names().into_iter().chain(timing.known_at.iter().flat_map(Expr::names));
    let ids = input.source.id.iter().chain(spec.matrix.iter().flat_map(|matrix| &matrix.ids)).cloned();
    let mut others: Vec<String> = in_times.chain(ids).map(|name| keys.of(&name.text)).collect();
    others.extend(askers.key.iter().map(|part| keys.of(&part.name)));
    others.extend(input.times.late.iter().map(|column| column.key.clone()));
    let is_measure = |key: &String| {
        let series = input.log.data.fields.get(&Field::Column(key.clone())).filter(|_| !others.contains(key));
        series.is_some_and(|series| !repeats_each_instant(series, &input.times.window_time))
    };
    input.log.schema.columns.iter().map(|column| keys.of(&column.name)).filter(is_measure).collect()
}
