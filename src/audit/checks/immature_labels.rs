//! Labels that count as settled too soon.

use crate::audit::build::{Build, names};
use crate::audit::finding::{Finding, Outcome};
use crate::audit::stats::bounds::Surety;
use crate::audit::stats::{Study, Target, sample};
use crate::base::diagnostic::{Result, counted, part_of, percent};
use crate::expr::{Comparison, Func};
use crate::plan::{Fold, Id, Output, Reach, Role};
use crate::series::Marks;
use crate::time::duration::Duration;
use crate::timeliness::Overtaking;
use crate::value::{Type, Value, key};

/// The ends of the log that are tried, as one part in so many.
const ENDS: [usize; 4] = [5, 10, 20, 50];
/// The end's rate must be surely below this share of the rest's, and below this share of any earlier stretch as long.
const OF_THE_REST: f64 = 0.6;
const OF_THE_LOWEST: f64 = 0.8;
/// Of the rows with any event, the share that has only late ones.
const LEAST_MISSED: f64 = 0.05;

pub fn run(build: &Build<'_>, study: &Study<'_>, outcome: &mut Outcome) -> Result<()> {
    outcome.unchecked.extend(study.lacks_targets());
    outcome.findings.extend(overtaking(build)?);
    for targets in study.targets.chunk_by(|a, b| a.label == b.label) {
        outcome.findings.extend(targets.iter().find_map(|target| fall(study, target)));
    }
    for label in build.outputs(Role::Label) {
        for (id, fold) in build.graph.asked(label.whole).into_iter().filter(|(_, fold)| names_one_row(build, fold)) {
            if let Some(finding) = stragglers(build, label, id, fold)? {
                outcome.findings.push(finding);
                break;
            }
        }
        for source in &label.waits_for {
            let until = build.logs[*source].data.complete_until.map(Value::Time).into();
            outcome.assumptions.push(format!(
                "`{}` is complete until {}.",
                build.spec.sources[*source].name.text,
                Value::shown(&until)
            ));
        }
    }
    Ok(())
}

fn overtaking(build: &Build<'_>) -> Result<Option<Finding>> {
    let Some(settling) = &build.plan.settling else { return Ok(None) };
    let columns = build.trace.suppose(build.graph, &settling.wanted().map(|wanted| wanted.column))?;
    let labels = || build.outputs(Role::Label).filter(|label| label.mature.is_some());
    let finding = |warning| Finding::of_warning(names(labels()), warning).at(labels().next().map(|label| &label.span));
    Ok(Overtaking::new(settling, &columns).warning().map(finding))
}

fn fall(study: &Study<'_>, target: &Target) -> Option<Finding> {
    let surety = Surety::among(study.targets.len() * ENDS.len());
    let hits = |stretch: &[f32]| stretch.iter().filter(|y| **y > 0.5).count() as f64;
    let (rest, end) =
        ENDS.iter().map(|parts| target.y.split_at(target.y.len() - target.y.len() / parts)).find(|(rest, end)| {
            surety.greatest_rate(hits(end), end.len() as f64) < OF_THE_REST * hits(rest) / rest.len() as f64
                && rest.rchunks_exact(end.len()).skip(1).all(|earlier| hits(end) < OF_THE_LOWEST * hits(earlier))
        })?;
    let label = study.member(target.label);
    let what = if target.is_class { "holds" } else { "is above its median" };
    let since = study.member(study.frame.time()?).series.value(study.rows[target.rows[rest.len()] as usize] as usize);
    let [late, usual] = [end, rest].map(|stretch| percent(hits(stretch) / stretch.len() as f64));
    let finding = Finding::warn(
        [&label.name],
        format!("`{}` {what} ever less often toward the end of the log", target.title),
    )
    .evidence([format!(
        "it {what} in {late} of the {} from {since} on, against {usual} before",
        counted(end.len() as u64, "labeled row")
    )])
    .examples(study.examples(target.rows.iter().rev().copied(), &[target.label]))
    .fix("if outcomes take longer to come in than the spec allows, lengthen `known_later`, or `horizon` and `grace`")
    .fix("if the log stops short, set its `complete_until`");
    Some(finding.at(label.span.as_ref()))
}

/// Whether no two of the sampled rows ask with one key. Then a late event can only be about the row that asked.
fn names_one_row(build: &Build<'_>, fold: &Fold) -> bool {
    let rows = sample(build.trace.count(build.graph.rows(fold.at)), 1 << 16);
    let parts: Vec<_> = fold.lookup_keys.iter().map(|part| build.trace.take(*part, &rows)).collect();
    let mut seen = hashbrown::HashSet::new();
    let mut keyed = (0..rows.len()).filter(|row| parts.iter().all(|part| part.is_valid(*row)));
    !parts.is_empty()
        && keyed.all(|row| seen.insert(parts.iter().map(|part| key::text(&part.get(row))).collect::<Vec<_>>()))
}

fn stragglers(build: &Build<'_>, label: &Output, id: Id, fold: &Fold) -> Result<Option<Finding>> {
    let (Reach::Ahead { gap, grace, dated, .. }, Some(mature)) = (fold.view.reach, label.mature) else {
        return Ok(None);
    };
    let mut graph = build.graph.clone();
    let mut patient = fold.clone();
    patient.view.reach = Reach::Ahead { gap, horizon: Duration::CENTURY, grace, dated };
    let [in_time, ever] = [fold.clone(), patient].map(|fold| graph.count(id, fold));
    let none = graph.constant(id, Value::Int(0), Type::Int);
    let mut mature_and = |condition: Id, comparison, count: Id| {
        let holds = graph.call(Func::Compare(comparison), &[count, none], Type::Bool);
        graph.call(Func::And, &[condition, holds], Type::Bool)
    };
    let any = mature_and(mature, Comparison::Greater, ever);
    let missed = mature_and(any, Comparison::Equal, in_time);
    let found = build.trace.suppose(&graph, &[any, missed])?;
    let any = Marks::where_true(&found[0]);
    let missed = Marks::where_true(&found[1]);
    let group = build.group(id);
    let values = build.trace.series(label.whole, graph.rows(id));
    let finding = Finding::warn(
        [&label.name],
        format!("events of `{}` come after its `horizon` and `grace`, and are not counted", group.title()),
    )
    .evidence([format!(
        "of the mature rows that ever get an event, it comes too late for {}",
        part_of(missed.count, any.count, "row")
    )])
    .examples(missed.first.iter().map(|row| build.example(graph.rows(id), *row, &[(&label.name, &values)])))
    .fix("lengthen `horizon` or `grace`, unless the label is meant to end there");
    Ok((missed.count as f64 > LEAST_MISSED * any.count as f64).then(|| finding.at(&group.name.span)))
}
