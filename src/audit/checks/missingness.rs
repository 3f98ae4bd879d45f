//! Null or zero that all but decides the label, or that tells that the label is never known.

use crate::audit::finding::{Finding, Outcome};
use crate::audit::stats::Study;
use crate::audit::stats::bounds::{Surety, odds};
use crate::base::diagnostic::percent;
use crate::plan::Role;
use crate::value::{Type, Value};

const ODDS_RATIO: f64 = 30.0;
/// The side with the higher rate holds at least this share of the hits.
const LEAST_SHARE: f64 = 0.03;

/// Something that holds or not in some of the sampled rows.
struct Question {
    label: usize,
    title: String,
    rows: Vec<(u32, bool)>,
}

fn questions(study: &Study<'_>) -> Vec<Question> {
    let mut questions = Vec::new();
    for target in &study.targets {
        let mut ask = |title, holds: &dyn Fn(f32) -> bool| {
            let rows = target.rows.iter().zip(&target.y).map(|(row, y)| (*row, holds(*y))).collect();
            questions.push(Question { label: target.label, title, rows });
        };
        match target.is_class {
            true => ask(format!("`{}` holds", target.title), &|y| y > 0.0),
            false => {
                ask(format!("`{}` is in its top tenth", target.title), &|y| y > 0.9);
                ask(format!("`{}` is above its median", target.title), &|y| y > 0.5);
                ask(format!("`{}` is in its bottom tenth", target.title), &|y| y < 0.1);
            }
        }
    }
    for label in study.frame.of_role(Role::Label) {
        let mature = study.member(label).mature.as_ref().map(|mature| mature.take(&study.rows));
        let settled = |row: &usize| mature.as_ref().is_none_or(|mature| mature.get(*row) != Value::Bool(false));
        let rows = (0..study.rows.len()).filter(settled).map(|row| (row as u32, study.ranked[label].ranks[row] == 0));
        questions.push(Question {
            label,
            title: format!("`{}` is never known", study.member(label).name),
            rows: rows.collect(),
        });
    }
    questions
}

/// The side of `marked` on which the answer is yes at far higher odds, with the rates on that side and the other.
fn decides(marked: &[bool], question: &Question, surety: Surety) -> Option<(bool, [f64; 2])> {
    let mut counts = [[0.0; 2]; 2];
    question.rows.iter().for_each(|(row, yes)| counts[usize::from(marked[*row as usize])][usize::from(*yes)] += 1.0);
    [true, false].into_iter().find_map(|side| {
        let [high, low] = [side, !side].map(|side| counts[usize::from(side)]).map(|[no, yes]| (yes, no + yes));
        let least = surety.least_rate(high.0, high.1);
        let greatest = surety.greatest_rate(low.0, low.1);
        // A class that is merely absent from a minor segment, as fraud is from free orders, is no leak.
        let telling = high.0 >= LEAST_SHARE * (high.0 + low.0) && (least > 0.5 || low.1 >= high.1);
        (telling && odds(least) > ODDS_RATIO * odds(greatest)).then(|| (side, [high.0 / high.1, low.0 / low.1]))
    })
}

pub fn run(study: &Study<'_>, outcome: &mut Outcome) {
    let questions = questions(study);
    outcome.unchecked.extend(study.lacks_targets());
    for (column, _) in study.features.iter().filter(|(column, _)| !study.member(*column).folded) {
        let member = study.member(*column);
        let values = study.column(*column);
        let mut marks = vec![("null", values.values().map(|value| value.is_null()).collect::<Vec<_>>())];
        if matches!(values.ty, Type::Int | Type::Float) {
            marks.push(("0", values.values().map(|value| value.as_f64() == Some(0.0)).collect()));
        }
        let mut pairs = marks.iter().flat_map(|mark| questions.iter().map(move |question| (mark, question)));
        let found = pairs.find_map(|((what, marked), question)| {
            Some((what, marked, question, decides(marked, question, study.surety(2))?))
        });
        let Some((what, marked, question, (side, [high, low]))) = found else { continue };
        let state = format!("{}{what}", if side { "" } else { "not " });
        let telling = question.rows.iter().filter(|(row, yes)| *yes && marked[*row as usize] == side);
        let message = format!("whether `{}` is {what} all but decides whether {}", member.name, question.title);
        let finding = Finding::warn([&member.name], message)
            .evidence([format!(
                "{} in {} of the rows where it is {state}, and in {} of the others",
                question.title,
                percent(high),
                percent(low)
            )])
            .examples(study.examples(telling.map(|(row, _)| *row), &[*column, question.label]))
            .fix(study.frame.remedy());
        outcome.findings.push(finding.at(member.span.as_ref()));
    }
}
