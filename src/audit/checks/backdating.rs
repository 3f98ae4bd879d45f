//! A feature that loses most of its power when its lookups move back by a second or a minute.

use crate::audit::build::Build;
use crate::audit::finding::{Finding, Outcome};
use crate::audit::stats::{Power, Ranked, Study};
use crate::base::diagnostic::Result;
use crate::plan::{Field, Fold};
use crate::time::{DAY, HOUR, MINUTE, SECOND, lasting};

/// Only the first two can warn: real bursts also fade within an hour.
const SHIFTS: [i64; 4] = [SECOND, MINUTE, HOUR, DAY];
const MOST_KEPT: f64 = 0.5;
/// Weaker features have too little to lose.
const LEAST_POWER: f64 = 0.1;
const MOST_NOTES: usize = 3;

pub fn run(build: &Build<'_>, study: &Study<'_>, outcome: &mut Outcome) -> Result<()> {
    outcome.unchecked.extend(study.lacks_targets());
    let sigmas = study.surety(2).sigmas();
    let powerful =
        study.features.iter().filter(|(column, _)| study.member(*column).folded).filter_map(|(column, powers)| {
            let (target, power) =
                study.best(powers).filter(|(_, power)| power.value > LEAST_POWER && power.least(sigmas) > 0.0)?;
            Some((&build.plan.outputs[*column], target, power, Vec::<Power>::new(), Vec::new()))
        });
    let mut powerful: Vec<_> = powerful.collect();
    // A lookup that moves back loses the asking event itself, and a whole day of dated events, which is no backdating.
    let is_dated = |fold: &Fold| {
        build
            .graph
            .leaves(fold.events.known)
            .iter()
            .any(|leaf| matches!(build.graph.scanned(*leaf), Some((_, Field::WindowTime))))
    };
    let asking = build.graph.rows(build.plan.outputs[0].whole);
    let movable = |fold: &Fold| {
        build.graph.descends(asking, build.graph.rows(fold.at)) && !build.holds_asker(fold) && !is_dated(fold)
    };
    for shift in SHIFTS {
        let changes =
            build.changes(build.graph.clone(), powerful.iter().map(|(output, ..)| *output), |graph, id, fold| {
                if build.graph.fold(id).is_some_and(movable) {
                    fold.at = graph.nudged(fold.at, -shift);
                }
            })?;
        for (output, target, power, shifted, examples) in &mut powerful {
            let change = changes.iter().find(|change| change.output.node == output.node);
            shifted.push(
                change.map_or(*power, |change| target.predict(&Ranked::new(&change.supposed.take(&study.rows))).1),
            );
            if let Some(change) = change.filter(|_| examples.is_empty()) {
                *examples = build.describe(std::slice::from_ref(change), &format!("{} earlier", lasting(shift))).1;
            }
        }
    }
    powerful.sort_by(|a, b| b.2.value.total_cmp(&a.2.value));
    for (output, target, power, shifted, examples) in powerful {
        let lost =
            shifted.iter().position(|after| after.value < MOST_KEPT * power.value && power.exceeds(after, sigmas));
        let scores = SHIFTS
            .iter()
            .zip(&shifted)
            .map(|(shift, after)| format!(", {:.3} from {} earlier", after.score(), lasting(*shift)));
        let scores = format!("{power} as built{}", scores.collect::<String>());
        match lost.map(|shift| SHIFTS[shift]) {
            Some(shift) if shift <= MINUTE => {
                let message = format!(
                    "`{}` predicts `{}` mostly from events in the last {} before the row",
                    output.name,
                    target.title,
                    lasting(shift)
                );
                let finding = Finding::warn([&output.name], message)
                    .evidence([scores])
                    .examples(examples)
                    .fix("if those events are written afterwards and dated back, give their source a `known_at`")
                    .fix("if it has no such column, keep them out with an `offset` on the group");
                outcome.findings.push(finding.at(&output.span));
            }
            Some(_) if outcome.notes.len() < MOST_NOTES => {
                outcome.notes.push(format!("`{}` fades quickly: {scores}", output.name))
            }
            _ => {}
        }
    }
    Ok(())
}
