//! A table, or a source with one row for each key, that was written after the rows that read it.

use super::future_time::LEAST_SHARE;
use crate::audit::build::{Build, names};
use crate::audit::finding::{Finding, Outcome};
use crate::audit::stats::Study;
use crate::base::diagnostic::{Result, part_of};
use crate::fold::Form;
use crate::plan::{Id, Op};

const KEEP_HISTORY: &str = "read its history: a source with `id`, `known_at` and versions = true, folded with last(x)";

pub fn run(build: &Build<'_>, _: &Study<'_>, outcome: &mut Outcome) -> Result<()> {
    for table in (0..build.logs.len()).filter(|source| build.spec.sources[*source].timing.is_none()) {
        let rows = build.graph.source(table);
        let is_lookup = |id: &&Id| matches!(build.graph[**id].op, Op::JoinIndex { table, .. } if table == rows);
        let lookups: Vec<Id> = build.behind.iter().filter(is_lookup).copied().collect();
        if !lookups.is_empty() {
            examine(build, table, &lookups, outcome)?;
        }
    }
    for arrival in build.arrivals()?.iter().filter(|arrival| arrival.overwrites) {
        let source = &build.spec.sources[arrival.source].name.text;
        let name = &arrival.column.name;
        let message =
            format!("`{source}` has one row for each key, rewritten at `{name}`, and rows read it before that");
        outcome.findings.push(
            arrival.finding(build, message).fix(KEEP_HISTORY).fix(format!("or else {}", arrival.declaration(build))),
        );
    }
    for index in build.folded_sources().into_iter().filter(|source| build.logs[*source].data.rows > 1) {
        let source = &build.spec.sources[index];
        let mut folds = build.folds().filter(|(_, fold)| build.sources(fold.events.window_time).contains(&index));
        let as_state = folds.any(|(_, fold)| fold.call.entry.args == [Form::Carried]) && build.has_one_row_a_key(index);
        let undated = source.timing.as_ref().is_some_and(|timing| timing.known_at.is_none());
        if as_state
            && undated
            && !build.time_columns(&mut build.graph.clone(), index).iter().any(|column| column.is_update())
        {
            assume(&source.title(), outcome);
        }
    }
    Ok(())
}

fn assume(title: &str, outcome: &mut Outcome) {
    outcome.unchecked.push(format!("`{title}` does not say when its rows were written: export an update time with it"));
    outcome.assumptions.push(format!("The rows of `{title}` never changed."));
}

fn examine(build: &Build<'_>, table: usize, lookups: &[Id], outcome: &mut Outcome) -> Result<()> {
    let mut graph = build.graph.clone();
    let source = &build.spec.sources[table];
    let mut columns = build.time_columns(&mut graph, table);
    columns.retain(|column| !column.is_planned());
    columns.sort_by_key(|column| !column.is_update());
    for (column, lookup) in columns.iter().flat_map(|column| lookups.iter().map(move |lookup| (column, *lookup))) {
        let rows = graph.rows(lookup);
        let written = graph.take(lookup, column.earliest);
        let Some(instant) = graph.time_of(rows) else { continue };
        let later = build.after(&mut graph, written, instant)?;
        let count = build.trace.count(rows);
        if later.count as f64 > if column.is_update() { 0.0 } else { LEAST_SHARE * count as f64 } {
            let written = build.one(&graph, written)?;
            let name = &column.name;
            let message = format!("`{}` holds the state of a time after the rows that read it", source.title());
            let finding = Finding::warn(names(build.features_reading(|id| lookups.contains(&id))), message)
                .evidence([format!(
                    "its `{name}` is after the asking instant in {}",
                    part_of(later.count, count, "lookup")
                )])
                .examples(later.first.iter().map(|row| build.example(rows, *row, &[(name, &written)])))
                .fix(KEEP_HISTORY)
                .fix("or waive this for the columns that never change");
            outcome.findings.push(finding.at(&source.name.span));
            return Ok(());
        }
    }
    match columns.first().filter(|column| column.is_update()) {
        Some(column) => outcome.assumptions.push(format!(
            "`{}` is set whenever a row of `{}` changes.",
            column.name,
            source.title()
        )),
        None => assume(&source.title(), outcome),
    }
    Ok(())
}
