//! A column whose fill rate or power steps from one level to another, as when older rows were filled in with hindsight.
//!
//! The rows are cut into equal stretches of time. The step must be large, and far larger than the differences among
//! the stretches on either side of it, which is what chance and the seasons make.

use std::ops::Range;

use crate::audit::finding::{Finding, Outcome};
use crate::audit::stats::Study;
use crate::base::diagnostic::percent;
use crate::base::parallel::par_map;

const STRETCHES: usize = 10;
const LEAST_STEP: f64 = 0.3;
const TIMES_THE_SPREAD: f64 = 4.0;

/// The early and the late rows of the clearest step in a measure. The stretch that holds the step is in neither.
fn step(rows: usize, falls_only: bool, measure: impl Fn(Range<usize>) -> f64) -> Option<[Range<usize>; 2]> {
    let start = |stretch: usize| stretch * rows / STRETCHES;
    let levels: Vec<f64> = (0..STRETCHES).map(|stretch| measure(start(stretch)..start(stretch + 1))).collect();
    let clarity = |between: usize| {
        let sides = [&levels[..between], &levels[between + 1..]];
        let means = sides.map(|side| side.iter().sum::<f64>() / side.len() as f64);
        let squares = sides
            .iter()
            .zip(means)
            .flat_map(|(side, mean)| side.iter().map(move |level| (level - mean) * (level - mean)));
        let spread = libm::sqrt(squares.sum::<f64>() / (STRETCHES - 3) as f64);
        let step = if falls_only { means[0] - means[1] } else { (means[0] - means[1]).abs() };
        (step > LEAST_STEP && step > TIMES_THE_SPREAD * spread).then_some((step / spread, between))
    };
    let (_, between) = (1..STRETCHES - 1).filter_map(clarity).max_by(|a, b| a.0.total_cmp(&b.0))?;
    Some([0..start(between), start(between + 1)..rows])
}

pub fn run(study: &Study<'_>, outcome: &mut Outcome) {
    let Some(time) = study.frame.time() else {
        return outcome.unchecked.push(super::NO_TIME.into());
    };
    let times = study.column(time);
    let surety = study.surety(STRETCHES);
    let compare = |early: String, late: String, last: u32, first: u32| {
        format!("{early} up to {}, and {late} from {}", times.get(last as usize), times.get(first as usize))
    };
    let examine = |(column, powers): &(usize, Vec<_>)| {
        // Folds start empty and gain as the log grows, so only their falls count.
        let member = study.member(*column);
        let ranked = &study.ranked[*column];
        let filled = |rows: &Range<usize>| ranked.ranks[rows.clone()].iter().filter(|rank| **rank > 0).count() as f64;
        let rate = |rows: &Range<usize>| filled(rows) / rows.len() as f64;
        let surely_above = |high: &Range<usize>, low: &Range<usize>| {
            surety.least_rate(filled(high), high.len() as f64) > surety.greatest_rate(filled(low), low.len() as f64)
        };
        let fill = step(study.rows.len(), member.folded, |rows| rate(&rows))
            .filter(|[early, late]| surely_above(early, late) || surely_above(late, early))
            .map(|[early, late]| {
                let [last, first] = [early.end - 1, late.start].map(|row| row as u32);
                let evidence = compare(percent(rate(&early)), percent(rate(&late)), last, first);
                ("how often it is filled".to_string(), evidence, [last, first], None)
            });
        let power = || {
            let (target, _) = study.best(powers)?;
            let scores = target.predict(ranked).0;
            let sides = step(scores.len(), member.folded, |rows| target.power(&scores, rows).value)?;
            let [early, late] = sides.clone().map(|rows| target.power(&scores, rows));
            let [last, first] = [sides[0].end - 1, sides[1].start].map(|at| target.rows[at]);
            let evidence = compare(early.to_string(), late.to_string(), last, first);
            (early.exceeds(&late, surety.sigmas()) || late.exceeds(&early, surety.sigmas())).then(|| {
                (format!("how well it predicts `{}`", target.title), evidence, [last, first], Some(target.label))
            })
        };
        let (what, evidence, rows, label) = fill.or_else(power)?;
        let finding = Finding::warn(
            [&member.name],
            format!("`{}` differs between early and late rows in {what}", member.name),
        )
        .evidence([evidence])
        .examples(study.examples(rows, &[*column].into_iter().chain(label).collect::<Vec<_>>()))
        .fix("find out what changed then: if older rows were filled in afterwards, train only on those recorded live");
        Some(finding.at(member.span.as_ref()))
    };
    outcome.findings.extend(par_map(&study.features, examine).into_iter().flatten());
}
