//! One column that predicts the label too well.

use crate::audit::finding::{Finding, Level, Outcome};
use crate::audit::stats::{Power, Study, Target};
use crate::base::diagnostic::counted;

/// A score above this is suspect if it is also surely above [`HONEST`], which the best honest columns reach.
const SUSPECT: f64 = 0.925;
const HONEST: f64 = 0.88;
const CERTAIN: f64 = 0.99;
/// For 99%. Few columns come near these scores, so the count of columns matters only against chance itself.
const SIGMAS: f64 = 2.33;

pub fn run(study: &Study<'_>, outcome: &mut Outcome) {
    outcome.unchecked.extend(study.lacks_targets());
    let against_chance = study.surety(1).sigmas();
    let suspect = |(_, power): &(&Target, &Power)| {
        power.score() > SUSPECT && power.scaled(power.least(SIGMAS)) > HONEST && power.least(against_chance) > 0.0
    };
    for (column, powers) in &study.features {
        let strongest = study.targets.iter().zip(powers).filter(suspect).max_by(|a, b| a.1.value.total_cmp(&b.1.value));
        let Some((target, power)) = strongest else { continue };
        let member = study.member(*column);
        let (level, how) = match power.scaled(power.value - SIGMAS * power.error_at(power.value)) > CERTAIN {
            true => (Level::Fail, "all but perfectly"),
            false => (Level::Warn, "better than an honest column is likely to"),
        };
        let scores = target.predict(&study.ranked[*column]).0;
        let mut order: Vec<usize> = (0..scores.len()).collect();
        order.sort_by(|a, b| scores[*b].total_cmp(&scores[*a]));
        let ends = [order[0], order[1], order[order.len() - 1]].map(|at| target.rows[at]);
        let message = format!("`{}` alone predicts `{}` {how}", member.name, target.title);
        let finding = Finding::new(level, [&member.name], message)
            .evidence([format!("{power} on {}, each held out in turn", counted(target.rows.len() as u64, "row"))])
            .examples(study.examples(ends, &[*column, target.label]))
            .fix(study.frame.remedy());
        outcome.findings.push(finding.at(member.span.as_ref()));
    }
}
