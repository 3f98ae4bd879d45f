//! One column that predicts the label too well.

use crate::audit::finding::{Finding, Level, Outcome};
use crate::audit::stats::{HONEST, Power, Study, Target};
use crate::base::diagnostic::counted;
use crate::base::parallel::par_map;

/// A score above this is suspect if it is also surely above [`HONEST`].
const SUSPECT: f64 = 0.925;
/// Text with more values than this may name entities.
const MANY_VALUES: usize = 50;

/// The target that a feature predicts too well, if there is one.
pub fn suspicion<'s>(study: &'s Study<'_>, column: usize, powers: &[Power]) -> Option<(&'s Target, Power)> {
    let sigmas = study.surety(1).sigmas();
    let beats_chance = |target: &Target, power: &Power| {
        let repeats = if power.is_certain() { 1.0 } else { target.repeats_of(&study.ranked[column]) };
        power.least(sigmas * libm::sqrt(repeats)) > 0.0
    };
    let suspect = |(target, power): &(&Target, Power)| {
        power.score() > SUSPECT
            && power.sure_score() > HONEST
            && !study.is_in_crowd(column, target.label)
            && beats_chance(target, power)
    };
    study.targets.iter().zip(powers.iter().copied()).filter(suspect).max_by(|a, b| a.1.value.total_cmp(&b.1.value))
}

pub fn run(study: &Study<'_>, outcome: &mut Outcome) {
    outcome.unchecked.extend(study.lacks_targets());
    outcome.notes.extend(study.crowds.iter().filter_map(|crowd| crowd.note(study)));
    let mut held_out: Vec<&str> = study.targets.iter().filter_map(Target::held_out_together).collect();
    held_out.sort_unstable();
    held_out.dedup();
    outcome.notes.extend(held_out.iter().map(|rows| format!("{rows} have like labels, and are held out together")));
    let examine = |(column, powers): &(usize, Vec<Power>)| {
        let (target, power) = suspicion(study, *column, powers)?;
        let member = study.member(*column);
        let ranked = &study.ranked[*column];
        let (level, how) = match power.is_certain() {
            true => (Level::Fail, "all but perfectly"),
            false => (Level::Warn, "better than an honest column is likely to"),
        };
        let message = format!("`{}` alone predicts `{}` {how}", member.name, target.title);
        let mut finding = Finding::new(level, [&member.name], message)
            .evidence([format!("{power} on {}, each held out in turn", counted(target.rows.len() as u64, "row"))])
            .examples(study.examples(target.ends(&target.predict(ranked).0), &[*column, target.label]))
            .fix(study.frame.remedy(*column));
        if study.frame.from_file && !ranked.ordered && ranked.distinct > MANY_VALUES && study.frame.keys().is_empty() {
            finding = finding.fix("if it only tells whose row this is, name the entity's column with --key");
        }
        Some(finding.at(member.span.as_ref()))
    };
    outcome.findings.extend(par_map(&study.features, examine).into_iter().flatten());
}
