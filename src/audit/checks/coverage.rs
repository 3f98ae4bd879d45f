//! Features that say less than they seem to.

use crate::audit::build::{Build, names};
use crate::audit::finding::{Finding, Outcome};
use crate::audit::stats::Study;
use crate::base::diagnostic::{Result, listed, percent};
use crate::base::lists::group_by;
use crate::engine::rule::Edges;
use crate::expr::{Arithmetic, Func};
use crate::plan::{Fold, Id, Op, Output, Reach, Role};
use crate::series::{Marks, Series};
use crate::time::{self, duration::Duration};
use crate::timeliness::Staleness;
use crate::value::Value;

/// Every log starts somewhere. This share of rows with a window cut short is worth a warning.
const LEAST_CUT_SHORT: f64 = 0.1;

pub fn run(build: &Build<'_>, study: &Study<'_>, outcome: &mut Outcome) -> Result<()> {
    outcome.findings.extend(cut_short(build, study));
    outcome
        .findings
        .extend(Staleness::of(build.plan, build.logs).iter().filter_map(|staleness| stale(build, staleness)));
    let unmatched = unmatched(build)?;
    let explained: Vec<String> = unmatched.iter().flat_map(|finding| finding.columns.clone()).collect();
    outcome.findings.extend(unmatched);
    let flat = |(column, output): &(usize, &Output)| {
        matches!(output.role, Role::Feature | Role::Label)
            && !explained.contains(&output.name)
            && is_flat(&study.member(*column).series)
    };
    let flat: Vec<&Output> = build.plan.outputs.iter().enumerate().filter(flat).map(|(_, output)| output).collect();
    if let Some(first) = flat.first() {
        let value = |output: &&Output| format!("`{}` is always {}", output.name, build.series(output).value(0).shown());
        let finding = Finding::warn(names(flat.iter().copied()), format!("nothing can be learnt from {}", listed(names(flat.iter().copied()))))
            .evidence(flat.iter().take(6).map(value))
            .fix("look for a filter, key or window that is not what was meant; `backfold explain` shows the events behind a cell");
        outcome.findings.push(finding.at(&first.span));
    }
    if build.count() == 0 {
        outcome.findings.push(
            Finding::warn(None::<String>, "the matrix has no rows".into())
                .fix("check matrix.where, --since and --until"),
        );
    }
    outcome.findings.extend(build.behind.iter().filter_map(|id| uneven_ratio(build, *id)));
    Ok(())
}

fn is_flat(series: &Series) -> bool {
    series.len() > 1 && series.blocks().all(|block| !block.differs_from(&series.take(&vec![0; block.len()])).has_true())
}

fn stale(build: &Build<'_>, staleness: &Staleness) -> Option<Finding> {
    let affected = Some(staleness.count(&build.series(&build.plan.outputs[0]))).filter(|rows| *rows > 0)?;
    let source = &build.spec.sources[staleness.source];
    let warning = staleness.warning(source, &build.logs[staleness.source], affected, build.count() as u64);
    let columns = names(build.features_reading(|id| staleness.readers.contains(&id)));
    Some(Finding::of_warning(columns, warning).at(&source.name.span))
}

fn cut_short(build: &Build<'_>, study: &Study<'_>) -> Option<Finding> {
    let instants: Vec<i64> = study.column(study.frame.time()?).values().filter_map(|time| time.word()).collect();
    let asking = build.graph.rows(build.plan.outputs[0].whole);
    let short = |(id, fold): (Id, &Fold)| {
        let starts =
            build.sources(fold.events.window_time).into_iter().filter(|source| build.logs[*source].data.rows > 0);
        let (start, source) = starts
            .filter_map(|source| {
                Some((build.logs[source].data.fields[&crate::plan::Field::Time].value(0).word()?, source))
            })
            .min()?;
        let rows = instants.partition_point(|at| (i64::MIN + 1..start).contains(&Edges::of(fold, *at).start));
        (rows as f64 > LEAST_CUT_SHORT * instants.len() as f64).then_some((rows, id, source, start))
    };
    let found: Vec<_> = build
        .folds()
        .filter(|(_, fold)| build.graph.descends(asking, build.graph.rows(fold.at)))
        .filter_map(short)
        .collect();
    let (rows, id, source, start) = *found.iter().max()?;
    let share = percent(rows as f64 / instants.len() as f64);
    let group = build.group(id);
    let columns = names(build.features_reading(|id| found.iter().any(|(_, own, ..)| *own == id)));
    let finding =
        Finding::warn(columns, "windows reach back before the log starts, so early rows see too few events".into())
            .evidence([format!(
                "`{}` starts at {}, which cuts `{}` short in {share} of the rows",
                build.spec.sources[source].name.text,
                time::show(start),
                group.title()
            )])
            .fix(match instants.get(rows) {
                Some(first) => format!("add earlier logs, or leave those rows out with --since {}", time::show(*first)),
                None => "add earlier logs, or shorten the window".into(),
            });
    Some(finding.at(&group.name.span))
}

/// The groups and tables in which no row's key is ever found.
fn unmatched(build: &Build<'_>) -> Result<Vec<Finding>> {
    let finding = |title: String, ids: &[Id], own: &[Id], lookup_keys: &[Id]| {
        let first = |ids: &[Id]| {
            let rows = ids.iter().find_map(|id| build.graph[*id].rows).filter(|rows| build.trace.count(*rows) > 0);
            rows.map_or("nothing".into(), |_| listed(ids.iter().map(|id| build.trace.take(*id, &[0]).get(0).shown())))
        };
        Finding::warn(
            names(build.features_reading(|id| ids.contains(&id))),
            format!("lookups of `{title}` never find their key"),
        )
        .evidence([format!("the first row asks for {}, and the first key there is {}", first(lookup_keys), first(own))])
        .fix("keys match by their text: look for another column, letter case, a prefix or leading zeros")
        .at(&build.graph[ids[0]].span)
    };
    let mut findings = Vec::new();
    let asked = |id: Id| build.trace.count(build.graph.rows(id)) > 0;
    for folds in group_by(
        build.folds().filter(|(id, fold)| asked(*id) && build.history(fold).most_events() == 0),
        |(id, fold)| (build.plan.groups[id], &fold.lookup_keys),
    ) {
        // The sample found none. This asks all rows, over all of time.
        let id = folds[0].0;
        let mut ever = folds[0].1.clone();
        let mut graph = build.graph.clone();
        ever.at = graph.nudged(ever.at, Duration::CENTURY.micros());
        (ever.window, ever.view.reach, ever.events.keep) =
            (crate::spec::Window::All, Reach::Back { offset: Duration::default() }, None);
        let count = graph.count(id, Fold { filter: None, ..ever });
        if build
            .one(&graph, count)?
            .blocks()
            .all(|block| block.values().all(|count| count.is_null() || count == Value::Int(0)))
        {
            let ids: Vec<Id> = folds.iter().map(|(id, _)| *id).collect();
            findings.push(finding(build.group(id).title(), &ids, &folds[0].1.events.keys, &folds[0].1.lookup_keys));
        }
    }
    for id in &build.behind {
        if let Op::JoinIndex { table, keys, lookup_keys } = &build.graph[*id].op
            && let (Op::Source(table), found) =
                (&build.graph[*table].op, build.trace.series(*id, build.graph.rows(*id)))
            && asked(*id)
            && Marks::find(&found, |block| found.block(block).valid()).count == 0
        {
            findings.push(finding(build.spec.sources[*table].title(), &[*id], keys, lookup_keys));
        }
    }
    Ok(findings)
}

/// `sum(fraud) / count(*)` counts recent events below the line that cannot yet be above it.
fn uneven_ratio(build: &Build<'_>, id: Id) -> Option<Finding> {
    let Op::Call(Func::Arithmetic(Arithmetic::Divide), sides) = &build.graph[id].op else { return None };
    let [above, below] = [sides[0], sides[1]].map(|side| build.graph.asked(side));
    let mut pairs = above.iter().flat_map(|above| below.iter().map(move |below| (above, below)));
    let ((above, _), (below, _)) = pairs.find(|((a, above), (b, below))| {
        build.plan.groups[a] == build.plan.groups[b]
            && above.window == below.window
            && above.events.known != below.events.known
    })?;
    let [above, below] = [above, below].map(|id| build.graph[*id].span.as_str());
    let finding = Finding::warn(
        names(build.features_reading(|other| other == id)),
        format!("`{above}` is divided by `{below}`, which sees events at another delay"),
    )
    .evidence(["an event counts on one side of the line while its late column is still unknown on the other".into()])
    .fix("read the late column on both sides, as in sum(x) / count(x), or use avg(x)");
    Some(finding.at(&build.graph[id].span))
}
