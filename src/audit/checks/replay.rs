//! Recomputes a sample of cells the slow way, one node at a time from the engine's values of its inputs.

use crate::audit::build::{Build, names};
use crate::audit::finding::{Example, Finding, Level, Outcome};
use crate::audit::replay::{Pairs, Replay};
use crate::audit::stats::{Study, sample};
use crate::base::diagnostic::{Result, counted, part_of};
use crate::base::parallel::par_map;
use crate::plan::{Id, Recompute};
use crate::value::{Column, Value};

/// The events that all folds together may go through, and the bounds on one fold's share.
const EVENTS: usize = 1 << 22;
const FEWEST_EVENTS_EACH: usize = 1 << 12;
const MOST_EVENTS_EACH: usize = 1 << 18;
const CALLS: usize = 256;

/// A row of a node, with its value by the definition.
struct Replayed {
    row: u32,
    value: Value,
}

struct Mismatch {
    built: Value,
    replayed: Replayed,
}

/// What the sample of one node showed.
struct Comparison {
    tried: usize,
    mismatches: Vec<Mismatch>,
}

fn recompute(build: &Build<'_>, id: Id, events: usize) -> Vec<Replayed> {
    let node = &build.graph[id];
    let trace = &build.trace;
    match node.op.recompute() {
        Recompute::Fold(fold) => {
            let history = build.history(fold);
            let replay = Replay::new(trace, fold, history, &history.within(events));
            let lookups = replay.lookups.iter();
            lookups
                .map(|lookup| Replayed { row: lookup.row, value: replay.value(lookup, replay.classify(lookup)) })
                .collect()
        }
        Recompute::Call(func, args) => {
            let Some(rows) = node.rows else { return Vec::new() };
            let rows = sample(trace.count(rows), CALLS);
            let args: Vec<Column> = args.iter().map(|arg| trace.take(*arg, &rows)).collect();
            let apply = |at: usize| func.apply(&node.ty, &args.iter().map(|arg| arg.get(at)).collect::<Vec<_>>());
            rows.iter().enumerate().map(|(at, row)| Replayed { row: *row, value: apply(at) }).collect()
        }
        Recompute::Reduce(reduce) => {
            let mut room = events;
            let mut replayed = Vec::new();
            for row in sample(trace.count(build.graph.rows(id)), CALLS) {
                let pairs = Pairs::of(trace, reduce, row as usize);
                replayed.push(Replayed { row, value: pairs.value() });
                room = room.saturating_sub(pairs.rows.len());
                if room == 0 {
                    break;
                }
            }
            replayed
        }
        Recompute::Never => Vec::new(),
    }
}

fn compare(build: &Build<'_>, id: Id, events: usize) -> Comparison {
    // A cell that fails where nothing reads it has no value to compare.
    let is_fault = |value: &Value| matches!(value, Value::Fault(_));
    let mut cells = recompute(build, id, events);
    cells.retain(|cell| !is_fault(&cell.value));
    let rows: Vec<u32> = cells.iter().map(|cell| cell.row).collect();
    let built = if rows.is_empty() { Vec::new() } else { build.trace.take(id, &rows).values().collect() };
    let pairs = built.into_iter().zip(cells).map(|(built, replayed)| Mismatch { built, replayed });
    let mismatches = pairs.filter(|pair| pair.built != pair.replayed.value && !is_fault(&pair.built)).collect();
    Comparison { tried: rows.len(), mismatches }
}

fn finding(build: &Build<'_>, id: Id, comparison: &Comparison) -> Finding {
    let reaches = build.graph.reaching(|other| other == id);
    let span = &build.graph[id].span;
    let columns = names(build.plan.outputs.iter().filter(|output| reaches[output.node.index()]));
    let example = |Mismatch { built, replayed }: &Mismatch| Example {
        values: vec![("built".into(), built.clone()), ("replayed".into(), replayed.value.clone())],
        ..build.example(build.graph.rows(id), replayed.row as usize, &[])
    };
    let share = part_of(comparison.mismatches.len(), comparison.tried, "sampled cell");
    Finding::new(Level::Fail, columns, format!("`{}` is not what its definition gives", span.as_str()))
        .evidence([format!("it differs in {share}")])
        .examples(comparison.mismatches.iter().map(example))
        .fix(super::OUR_BUG)
        .at(span)
}

pub fn run(build: &Build<'_>, _: &Study<'_>, outcome: &mut Outcome) -> Result<()> {
    let nodes = build.graph.closure(build.plan.outputs.iter().map(|output| output.node), |_| true);
    let folds: Vec<_> = nodes.iter().filter_map(|id| build.graph.fold(*id)).collect();
    // The histories are gathered before the threads want them.
    folds.first().map(|fold| build.history(fold));
    let events = (EVENTS / folds.len().max(1)).clamp(FEWEST_EVENTS_EACH, MOST_EVENTS_EACH);
    let comparisons = par_map(&nodes, |id| compare(build, *id, events));
    for (id, comparison) in nodes.iter().zip(&comparisons) {
        if !comparison.mismatches.is_empty() {
            outcome.findings.push(finding(build, *id, comparison));
        }
    }
    let cells = comparisons.iter().map(|comparison| comparison.tried as u64).sum();
    outcome.notes.push(format!("{} recomputed from the definitions", counted(cells, "cell")));
    Ok(())
}
