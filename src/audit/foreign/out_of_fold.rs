//! An encoding that is fitted on the other parts of a cross-validation, however the rows were dealt into them.
//!
//! The rows of one key and one part get the same value, so their values tell the parts. A cell is then reproduced by
//! folding all events of its key but those whose rows have its value. Several parts have the same value where they
//! hold the same labels; one of them is then every second or third of those events, in the order of their values.

use hashbrown::HashMap;

use super::pick::Line;
use super::trial::{Asked, Fit, Trial};
use crate::audit::build::Build;
use crate::series::Series;
use crate::value::{Column, Value};

const MOST_ALIKE: usize = 10;
/// Parts with other labels can have the same value too, which hides them.
const LEAST_RIGHT: f64 = 0.8;
const LEAST_CELLS: usize = 20;

/// `all` is their column in the matrix's rows, and `theirs` in the rows of the trial.
pub fn fit(build: &Build<'_>, trial: &Trial<'_>, all: &Series, theirs: &Column) -> Option<Fit> {
    if !trial.folds().any(|asked| asked.own.iter().any(Option::is_some)) {
        return None;
    }
    let row_of: HashMap<_, u32> =
        (0..build.count()).map(|row| (build.trace.root(build.rows, row), row as u32)).collect();
    let of_events = |asked: &Asked<'_>| {
        let events = build.graph.rows(asked.replay.fold.events.window_time);
        let row = |event: &u32| row_of.get(&build.trace.root(events, *event as usize)).copied();
        let rows = Vec::from_iter(asked.replay.rows.iter().map(row));
        let values = all.take(&Vec::from_iter(rows.iter().map(|row| row.unwrap_or(0))));
        Vec::from_iter(rows.iter().zip(values.values()).map(|(row, value)| row.map(|_| value).into()))
    };
    let of_events: Vec<Vec<Value>> = trial.folds().map(of_events).collect();
    let mut fit = Fit { right: 0, tried: 0 };
    let mut skipped = 0;
    for at in trial.usable().filter(|at| theirs.is_valid(*at)) {
        let value = |alike: usize| {
            trial.value(at, |fold, asked| without_part(asked, at, &of_events[fold], &theirs.get(at), alike))
        };
        // A key that is in one part only has no value, and gets some default.
        if value(1).is_null() {
            skipped += 1;
            continue;
        }
        fit.tried += 1;
        fit.right += usize::from((1..=MOST_ALIKE).any(|alike| trial.leeway.allows(&value(alike), &theirs.get(at))));
        if fit.tried >= LEAST_CELLS && 2 * fit.right < fit.tried {
            return None;
        }
    }
    (fit.tried >= LEAST_CELLS.max(skipped) && fit.right as f64 >= LEAST_RIGHT * fit.tried as f64).then_some(fit)
}

/// The fold of all events but one of so many `alike` parts, whose rows have the value `own`.
fn without_part(asked: &Asked<'_>, at: usize, of_events: &[Value], own: &Value, alike: usize) -> Value {
    let replay = &asked.replay;
    let lookup = &replay.lookups[at];
    let events = Line::new(replay, lookup, None, true).events.into_iter().map(|event| event.place);
    let (mut parts, mut kept): (Vec<usize>, Vec<usize>) = events.partition(|event| of_events[*event] == *own);
    if parts.is_empty() || !parts.len().is_multiple_of(alike) {
        return Value::Null;
    }
    parts.sort_by_cached_key(|event| Vec::from_iter(replay.args.iter().map(|arg| arg.get(*event))));
    kept.extend(parts.chunks(alike).flat_map(|run| &run[1..]));
    kept.sort_unstable();
    super::mistake::fold_of(replay, lookup, kept)
}
