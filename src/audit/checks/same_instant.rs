//! Cells that read other events at their own instant, or that hang on the order of a tie.

use crate::audit::build::{Build, names};
use crate::audit::finding::{Example, Finding, Outcome};
use crate::audit::replay::Replay;
use crate::audit::stats::Study;
use crate::base::diagnostic::{Result, part_of};
use crate::base::lists::group_by;
use crate::expr::{Comparison, Func};
use crate::fold::{Call, Form};
use crate::plan::{Fold, Id, View};
use crate::series::Marks;
use crate::spec::{Closed, Window};
use crate::value::{Type, Value};

/// A log that is stamped to the second has a few ties by chance.
const LEAST_SHARE: f64 = 0.001;
const LEAST_SAMPLED_SHARE: f64 = 0.01;
const EVENTS_EACH: usize = 1 << 17;

pub fn run(build: &Build<'_>, _: &Study<'_>, outcome: &mut Outcome) -> Result<()> {
    // A fold that fetches the members of a window stands beside one that counts them.
    let written = || build.folds().filter(|(_, fold)| fold.call != Call::MEMBER);
    // A tick's rows are all there at once, from the events before it.
    let is_of_peers = |fold: &Fold| fold.window == Window::Instant && build.sources(fold.events.window_time).is_empty();
    let closed = written().filter(|(_, fold)| fold.view.holds_instant(fold.window) && !is_of_peers(fold));
    for folds in group_by(closed, |(_, fold)| (&fold.events, fold.at, &fold.lookup_keys)) {
        company(build, &folds, outcome)?;
    }
    // `order` says how ties go, and for most folds it does not matter.
    let minds_order =
        |fold: &Fold| matches!(fold.window, Window::Last(_)) || fold.call.entry.args.first() == Some(&Form::Carried);
    let unordered =
        |source: &usize| build.spec.sources[*source].timing.as_ref().is_some_and(|timing| timing.order.is_none());
    let ordered =
        written().filter(|(_, fold)| minds_order(fold) && build.sources(fold.events.window_time).iter().any(unordered));
    outcome
        .findings
        .extend(group_by(ordered, |(id, _)| build.plan.groups[id]).iter().filter_map(|folds| ties(build, folds)));
    Ok(())
}

/// Counts the events at each lookup's very instant.
fn company(build: &Build<'_>, folds: &[(Id, &Fold)], outcome: &mut Outcome) -> Result<()> {
    let (id, fold) = folds[0];
    let mut graph = build.graph.clone();
    let view = View { closed: Closed { left: true, right: true }, ..fold.view };
    let count = graph.count(id, Fold { view, window: Window::Duration(Default::default()), ..fold.clone() });
    let own = graph.constant(id, Value::Int(build.holds_asker(fold).into()), Type::Int);
    let others = graph.call(Func::Compare(Comparison::Greater), &[count, own], Type::Bool);
    let found = build.trace.suppose(&graph, &[others, count])?;
    let marks = Marks::where_true(&found[0]);
    let rows = graph.rows(id);
    let group = build.group(id);
    let message = format!("`{}` reads other events at the asking instant", group.title());
    let share = part_of(marks.count, found[0].len(), "lookup");
    if marks.count as f64 > LEAST_SHARE * found[0].len() as f64 {
        let finding =
            Finding::warn(names(build.features_reading(|id| folds.iter().any(|(own, _)| *own == id))), message)
                .evidence([format!("its right edge is closed, and there are such events in {share}")])
                .examples(
                    marks.first.iter().map(|row| build.example(rows, *row, &[("events at that instant", &found[1])])),
                )
                .fix(match fold.window {
                    Window::Instant => "unless they are sure to be there when the model is asked, wait with `delay`",
                    _ => "unless they are sure to be there when the model is asked, set closed = \"left\"",
                });
        outcome.findings.push(finding.at(&group.name.span));
    } else if marks.count > 0 {
        outcome.notes.push(format!("{message} in only {share}"));
    }
    Ok(())
}

/// Folds a sample of lookups again, with the events of each instant in reverse.
fn ties<'a>(build: &Build<'a>, folds: &[(Id, &'a Fold)]) -> Option<Finding> {
    let fickle = |(id, fold): &(Id, &'a Fold)| {
        let history = build.history(fold);
        let replay = Replay::new(&build.trace, fold, history, &history.within(EVENTS_EACH));
        let differences = replay.lookups.iter().filter_map(|lookup| {
            let mut events: Vec<usize> = lookup.events.clone()?.collect();
            events
                .chunk_by_mut(|a, b| replay.moments[*a].window_time == replay.moments[*b].window_time)
                .for_each(<[usize]>::reverse);
            let moments: Vec<_> = events.iter().map(|event| replay.moments[*event]).collect();
            let verdicts = crate::engine::rule::Edges::of(fold, lookup.at).classify(fold.window, &moments);
            let values =
                [replay.value(lookup, replay.classify(lookup)), replay.value(lookup, events.into_iter().zip(verdicts))];
            (values[0] != values[1]).then_some((lookup.row as usize, values))
        });
        let differences: Vec<_> = differences.collect();
        (differences.len() as f64 > LEAST_SAMPLED_SHARE * replay.lookups.len() as f64).then_some((
            *id,
            differences,
            replay.lookups.len(),
        ))
    };
    let found: Vec<_> = folds.iter().filter_map(fickle).collect();
    let (id, differences, tried) = found.first()?;
    let call = build.graph[*id].span.as_str();
    let group = build.group(*id);
    let example = |(row, values): &(usize, [Value; 2])| {
        let example = build.example(build.graph.rows(*id), *row, &[]);
        let values = [call.into(), "with ties reversed".into()].into_iter().zip(values.clone());
        Example { values: example.values.iter().cloned().chain(values).collect(), ..example }
    };
    let columns = names(build.features_reading(|id| found.iter().any(|(own, ..)| *own == id)));
    let finding = Finding::warn(columns, format!("`{}` hangs on the order of events at one instant", group.title()))
        .evidence([format!(
            "with ties reversed, `{call}` changes in {}",
            part_of(differences.len(), *tried, "sampled lookup")
        )])
        .examples(differences.iter().map(example))
        .fix("give the source an `order`, such as a sequence number: without one, the order of the file decides");
    Some(finding.at(&build.graph[*id].span))
}
