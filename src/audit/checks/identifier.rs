//! Ranges of an id that predict the label beyond what time explains.
//!
//! A model never sees a row's position, so a sorted file is only noted, unless a column carries its order.

use crate::audit::finding::{Finding, Outcome};
use crate::audit::stats::{Power, Ranked, Study, Target};
use crate::base::naming;
use crate::base::parallel::par_map;
use crate::plan::Role;
use crate::value::{Column, Type};

/// The least power beyond that of time: 0.1 of AUC.
const BEYOND_TIME: f64 = 0.2;
/// With no time, a file's order may just be that of time. Only a file that is sorted by its label gets this far.
const UNTIMED: f64 = 0.5;

/// An id mostly names one row. With fewer values, its ranges are customers or shops, which differ honestly.
fn is_id(study: &Study<'_>, column: usize) -> bool {
    let member = study.member(column);
    let share = study.ranked[column].distinct as f64 / study.rows.len() as f64;
    let named = member.role == Role::Id || naming::suggests_id(&member.name);
    matches!(member.role, Role::Id | Role::Feature)
        && !member.folded
        && match member.series.ty {
            Type::Int | Type::Text if named => share > 0.5,
            Type::Int => share > 0.999 && study.rows.len() > 1000 || study.counts_rows(column),
            Type::Text => share > 0.9,
            _ => false,
        }
}

pub fn run(study: &Study<'_>, outcome: &mut Outcome) {
    outcome.unchecked.extend(study.lacks_targets());
    let by_ranges = |ranked: &Ranked| {
        let ranges = ranked.ranges();
        study.targets.iter().map(|target| target.predict(&ranges).1).collect::<Vec<Power>>()
    };
    let of_time = study.frame.time().map(|time| by_ranges(&study.ranked[time]));
    let sigmas = study.surety(1).sigmas();
    let beyond = |ranked: &Ranked, least: f64| -> Option<(&Target, String)> {
        by_ranges(ranked).iter().enumerate().find_map(|(target, power)| {
            let time = of_time.as_ref().map(|powers| powers[target]);
            let explained = time.map_or(0.0, |time| time.value.max(0.0));
            let against =
                time.map_or("no time is given to set against it".into(), |time| format!("ranges of time reach {time}"));
            (power.value - explained > least && power.least(sigmas) > explained)
                .then(|| (&study.targets[target], format!("its ranges reach {power} on held-out rows; {against}")))
        })
    };
    let telling = |target: &Target, ranked: &Ranked| {
        let scores = target.predict(&ranked.ranges()).0;
        let mut order: Vec<usize> = (0..scores.len()).collect();
        order.sort_by(|a, b| (scores[*b] * target.y[*b]).total_cmp(&(scores[*a] * target.y[*a])));
        order.into_iter().map(|at| target.rows[at]).take(3).collect::<Vec<_>>()
    };
    let of_order = if of_time.is_some() { BEYOND_TIME } else { UNTIMED };
    let examine = |column: usize| {
        let member = study.member(column);
        let ranked = &study.ranked[column];
        let counts_rows = study.counts_rows(column);
        let (target, evidence) = beyond(ranked, if counts_rows { of_order } else { BEYOND_TIME })?;
        let finding = Finding::warn(
            [&member.name],
            format!("ranges of the id `{}` predict `{}`", member.name, target.title),
        )
        .evidence([evidence])
        .evidence(counts_rows.then(|| "it follows the order of the file, and so carries that into the model".into()))
        .examples(study.examples(telling(target, ranked), &[column, target.label]))
        .fix(
            "keep it out of the features, and find out whether some rows were entered or collected after their outcome",
        );
        Some(finding.at(member.span.as_ref()))
    };
    let ids = (0..study.ranked.len()).filter(|column| is_id(study, *column));
    outcome.findings.extend(par_map(Vec::from_iter(ids), examine).into_iter().flatten());
    if !study.frame.from_file {
        return;
    }
    let position =
        Ranked::new(&Column::from_words(Type::Int, study.rows.iter().map(|row| i64::from(*row)).collect(), None));
    outcome.notes.extend(beyond(&position, of_order).map(|(target, _)| {
        format!("a row's position in the file predicts `{}`, so a row number would leak it", target.title)
    }));
}
