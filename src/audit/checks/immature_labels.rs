//! Labels that count as settled too soon.

use crate::audit::build::{Build, names};
use crate::audit::finding::{Finding, Outcome};
use crate::audit::stats::{Study, sample};
use crate::base::diagnostic::{Result, part_of};
use crate::expr::{Comparison, Func};
use crate::plan::{Fold, Id, Output, Reach, Role};
use crate::series::Marks;
use crate::time::duration::Duration;
use crate::timeliness::Overtaking;
use crate::value::{Type, Value, key};

/// Of the rows with any event, the share that has only late ones.
const LEAST_MISSED: f64 = 0.05;

pub fn run(build: &Build<'_>, study: &Study<'_>, outcome: &mut Outcome) -> Result<()> {
    outcome.findings.extend(overtaking(build)?);
    super::label_shift::run(study, outcome);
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
